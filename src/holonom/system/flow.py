"""`Flow`: a first-order system y' = f(t, y) on a manifold, which is all that an explicit stepper sees of a model."""

from holonom.codegen.kernels import call, copy, kernel
from holonom.codegen.structs import Floats, Function, Struct

MOST_PROJECTIONS = 10
CONVERGED = 1e-5  # Newton's next correction would be the square of this
NEARLY_CLOSED = 1e-6  # of a typical part's size
REVIEW_DISTANCE = 0.05  # in typical moves


class Flow(Struct):
    size: int
    positions: int
    controlled: int  # the states after these follow the others, and are left out of the error
    unit: Floats  # of each controlled state; for a velocity, that of its position
    length: float
    least_speed: float  # the scale of the velocities, in units, is never taken below this
    share: float  # nor below this share of the fastest one's
    bound: float  # a state of more units than this has diverged
    rate: Function
    position_rate: Function
    projects: int
    project: Function
    tidies: int
    tidy: Function
    reviews: int
    matrices: Function
    choose: Function
    values: Floats
    reviewed: Floats
    report: Floats


@kernel
def project_state(flow: Flow, t: float, y: Floats) -> bool:
    """Put y back on the manifold. False if that can't be done."""
    closed = True
    for _ in range(MOST_PROJECTIONS if flow.projects else 0):
        call(flow.project, t, y, flow.report)
        if flow.report[0] < CONVERGED:
            break
    if flow.projects:
        # At a singular pose the corrections shrink slowly, though the joints are all but closed.
        closed = flow.report[0] < CONVERGED or flow.report[1] < NEARLY_CLOSED * flow.length
    if flow.tidies:
        call(flow.tidy, t, y, y)
    return closed


@kernel
def rechoose_rows(flow: Flow, t: float, y: Floats) -> None:
    """Choose again which redundant rows are off, if the pose has moved: no one choice suits every pose."""
    for i in range(flow.positions if flow.reviews else 0):
        if abs(y[i] - flow.reviewed[i]) > REVIEW_DISTANCE * flow.unit[i]:
            call(flow.matrices, t, y, y)
            call(flow.choose, t, flow.values, y)
            copy(y, flow.reviewed, flow.positions)
            break


class Review(Function):
    flow: Flow


@kernel
def run_review(owner: Review, t: float, y: Floats, _out: Floats) -> int:
    rechoose_rows(owner.flow, t, y)
    return 0
