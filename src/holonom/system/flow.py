"""`Flow`: a first-order system y' = f(t, y) on a manifold, which is all that an explicit stepper sees of a model.

A flow holds one run, or several in lanes: entry i of lane k lies at i * lanes + k. Each lane is treated just as it
would be alone, so a run's result doesn't depend on its neighbours.
"""

import numpy as np

from holonom.codegen.kernels import call, copy, kernel
from holonom.codegen.structs import Floats, Function, Ints, Struct, aligned, shifted

MOST_PROJECTIONS = 10
CONVERGED = 1e-5  # a correction, in units. Newton's next would be the square of this
NEARLY_CLOSED = 1e-6  # a violation of the constraints, over a typical part's size
RECHOOSE_DISTANCE = 0.05  # in units
DIVERGED_BEYOND = 1e12  # in units
USER_STATE_UNIT = 1e18  # so large that a user's state, whose true unit is unknown, never counts among the speeds


class RowChooser(Function):
    """Switches off the redundant rows of the constraints. No one choice suits every pose, so it follows the motion."""

    lanes: int
    positions: int  # of one lane, and so for the next two
    rows: int  # of the constraints
    entries: int  # nonzeros of M and G
    unit: Floats  # (positions,) a typical move of each position, in m or rad
    chosen_at: Floats  # (positions, lanes) the pose of the last choice
    matrices: Function  # writes `values` for the state y
    values: Floats  # (entries, lanes) the nonzeros of M and G
    masks: Floats  # (rows, lanes) which rows are switched off, as the equations read it
    choose: Function  # writes `lane_mask` for the `lane_values` that it is given
    lane_values: Floats  # (entries,) of one lane
    lane_mask: Floats  # (rows,) of one lane


class Flow(Struct):
    """The sizes count all lanes. A state's unit is a typical move in m or rad; a velocity has that of its position."""

    lanes: int
    size: int  # of the state y
    positions: int  # these come first in y
    controlled: int  # the states after these follow from the others, and are left out of the error
    unit: Floats  # (controlled,)
    length: float  # a typical part's size, in m
    least_speed: float  # the scale of the velocities, in units per second, is never taken below this
    share: float  # nor below this share of the fastest one's
    bound: float  # a state of more units than this has diverged
    rate: Function  # out = y'
    position_rate: Function  # out = q', for the methods that split
    projects: int  # 1 if there is a `project`
    project: Function  # one Newton step of y towards the constraints, in place; out = `report`
    normalizes: int  # 1 if there is a `normalize`
    normalize: Function  # scales the quaternions of y to unit length, and updates the hinges' counts of turns
    has_redundant_rows: int  # 1 if there is a `row_chooser`
    row_chooser: RowChooser
    report: Floats  # (2, lanes) the size of the last Newton step in units, and the violation before it in m
    converged: Ints  # (lanes,) 1 where the present projection is done
    saved: Floats  # (size,) y before a Newton step that some lanes don't take
    dropped: Ints  # (lanes,) 1 for each of several lanes that can't go on with the rest, and must be run alone
    user_states: int  # each is judged by its own size
    user_index: Ints  # (user_states,) their places in y
    user_size: Floats  # (user_states,) a rough size of each, for its rounding
    user_step: Function  # takes them through the time out[0] with q and v held, in place; for the methods that split
    user_span: Floats  # (1,) that time, in s


def blank_flow(size: int, positions: int, controlled: int, lanes: int = 1) -> Flow:
    """A flow with its scratch memory, and no functions yet. The sizes are those of one lane."""
    flow = Flow(lanes=lanes, size=size * lanes, positions=positions * lanes, controlled=controlled * lanes)
    flow.report = np.zeros(2 * lanes)
    flow.converged = np.zeros(lanes, np.int32)
    flow.dropped = np.zeros(lanes, np.int32)
    flow.saved = aligned(flow.size)
    flow.user_index, flow.user_size, flow.user_span = np.zeros(0, np.int32), np.zeros(0), np.zeros(1)
    return flow


def add_user_states(flow: Flow, places: np.ndarray, sizes: np.ndarray) -> None:
    flow.user_states, flow.user_index, flow.user_size = len(places), places, sizes
    flow.unit[places] = USER_STATE_UNIT


@kernel
def step_user_states(flow: Flow, t: float, h: float, y: Floats) -> None:
    """From t to t + h. Half a step of this on each side of a step of q and v is Strang's splitting."""
    if flow.user_states:
        flow.user_span[0] = h
        call(flow.user_step, t + h / 2, y, flow.user_span)


@kernel
def project_state(flow: Flow, t: float, y: Floats) -> bool:
    """Put y back on the manifold. False if that can't be done."""
    closed = True
    if flow.projects:
        closed = close_constraints(flow, t, y)
    if flow.normalizes:
        call(flow.normalize, t, y, y)
    return closed


@kernel
def close_constraints(flow: Flow, t: float, y: Floats) -> bool:
    """Newton's method on g(q, t) = 0 and G v + ∂g/∂t = 0, by the least change of y in the metric of the masses.

    False if a single run fails. One of several lanes that fails is dropped, and the rest go on.
    """
    lanes = flow.lanes
    correction = flow.report
    violation = shifted(flow.report, lanes)
    unconverged = lanes
    for lane in range(lanes):
        flow.converged[lane] = 0
    for _ in range(MOST_PROJECTIONS):
        if unconverged < lanes:
            copy(y, flow.saved, flow.size)
        call(flow.project, t, y, flow.report)
        for lane in range(lanes):
            if flow.converged[lane]:
                copy_lane(flow.saved, y, flow.size // lanes, lanes, lane)
            elif correction[lane] < CONVERGED or flow.dropped[lane]:
                flow.converged[lane] = 1
                unconverged -= 1
        if unconverged == 0:
            return True
    for lane in range(lanes):
        # At a singular pose the corrections shrink slowly, though the joints are all but closed.
        if not (flow.converged[lane] or violation[lane] < NEARLY_CLOSED * flow.length):
            if lanes == 1:
                return False
            flow.dropped[lane] = 1
    return True


@kernel
def rechoose_rows(flow: Flow, t: float, y: Floats) -> None:
    """Choose again which redundant rows are off, if there are any and the pose has moved."""
    if flow.has_redundant_rows:
        choose_rows(flow.row_chooser, t, y, y)


@kernel
def choose_rows(chooser: RowChooser, t: float, y: Floats, _out: Floats) -> int:
    """Choose the rows of each lane that has moved since its last choice."""
    lanes = chooser.lanes
    has_matrices = False
    for lane in range(lanes):
        if has_moved(chooser, y, lane):
            if not has_matrices:
                call(chooser.matrices, t, y, y)
                has_matrices = True
            read_lane(chooser.values, chooser.lane_values, chooser.entries, lanes, lane)
            read_lane(chooser.masks, chooser.lane_mask, chooser.rows, lanes, lane)
            call(chooser.choose, t, chooser.lane_values, y)
            write_lane(chooser.lane_mask, chooser.masks, chooser.rows, lanes, lane)
            copy_lane(y, chooser.chosen_at, chooser.positions, lanes, lane)
    return 0


@kernel
def has_moved(chooser: RowChooser, y: Floats, lane: int) -> bool:
    """Whether |qᵢ − chosen_atᵢ| > RECHOOSE_DISTANCE · unitᵢ for any i."""
    for i in range(chooser.positions):
        at = i * chooser.lanes + lane
        if abs(y[at] - chooser.chosen_at[at]) > RECHOOSE_DISTANCE * chooser.unit[i]:
            return True
    return False


@kernel
def read_lane(source: Floats, target: Floats, size: int, lanes: int, lane: int) -> None:
    """target = source[:, lane], with source (size, lanes)."""
    for i in range(size):
        target[i] = source[i * lanes + lane]


@kernel
def write_lane(source: Floats, target: Floats, size: int, lanes: int, lane: int) -> None:
    """target[:, lane] = source, with target (size, lanes)."""
    for i in range(size):
        target[i * lanes + lane] = source[i]


@kernel
def copy_lane(source: Floats, target: Floats, size: int, lanes: int, lane: int) -> None:
    """target[:, lane] = source[:, lane], with both (size, lanes)."""
    for i in range(size):
        target[i * lanes + lane] = source[i * lanes + lane]
