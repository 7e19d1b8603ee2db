"""`linearize`: the implicit function theorem on the constraints and the equations of motion."""

from collections.abc import Sequence
from typing import NamedTuple

import casadi as ca
import numpy as np

from holonom.analysis.charts import Chart
from holonom.analysis.corners import corners_at
from holonom.analysis.freedoms import MOST_SPEEDS, Freedoms, without_held_controllers
from holonom.analysis.linear import Linear, Origin, essential
from holonom.analysis.modal import in_modes, why_not_in_modes
from holonom.analysis.pose import Pose
from holonom.analysis.singular_slopes import is_absurd, parts_at_fault
from holonom.assembly.model import assemble_model
from holonom.codegen.program import column
from holonom.codegen.symbols import Symbol
from holonom.contact.compliant import pressed_together
from holonom.contact.problem import touching
from holonom.errors import InputError, tell
from holonom.model.columns import find_column
from holonom.model.controllers import as_names, check_drivable
from holonom.model.model import Model
from holonom.model.varying import with_parameters
from holonom.names import listing
from holonom.simulation.arguments import whole_number
from holonom.simulation.setup import starting_at
from holonom.system.assembled import AssembledModel

_MOST_IN_FULL = 300  # speeds, in a model with beams
_USUAL_MODES, _MOST_MODES = 30, 1000
_NOT_STEADY = (
    "The state is not steady: {}. The linear model holds only for this instant, and its eigenvalues don't tell "
    "stability. Find a pose with equilibrium, and pass it as about."
)


def linearize(
    model: Model,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] | None = None,
    *,
    about: Pose | None = None,
    modes: int | None = None,
) -> Linear:
    """The linear model about the starting state, or about a pose with the efforts that it holds.

    An input is a joint's effort, such as "pivot.effort", or a parameter. An output is any column, and by default the
    outputs are the states. With `modes`, the states are so many of the lowest modes of a model at rest. A large model
    with beams gets 30 of them unless it is told.
    """
    request = _request(model, inputs, outputs, about)
    count = None if modes is None else whole_number("modes", modes, 1, _MOST_MODES)
    speeds = len(request.model.bodies) * (3 if request.model.dimensions == 2 else 6)
    linear = None
    if count or (request.model.beams and speeds > _MOST_IN_FULL):
        assembled = assemble_model(request.model)
        cause = "its compliant contact is closed" if pressed_together(assembled, assembled.start) else ""
        if not (cause := cause or why_not_in_modes(assembled, request.outputs)):
            linear = _in_lowest_modes(assembled, request, count)
        elif count or speeds > MOST_SPEEDS:
            remedy = "Leave modes out." if speeds <= MOST_SPEEDS else f"With up to {MOST_SPEEDS} speeds it needs none."
            raise InputError(f"{request.model.name} can't be given in its lowest modes, since {cause}. {remedy}")
    if linear is None:
        linear = Linearization(model, inputs, outputs, about).linear()
        if linear.steady and request.model.beams and _sags(request):
            linear.steady = False
            linear.notes.append(_NOT_STEADY.format("the forces are not in balance"))
    tell(linear.notes)
    return linear


class _Request(NamedTuple):
    model: Model  # with what the inputs need
    inputs: dict[str, str]  # the joint or the parameter of each
    outputs: list[str]
    efforts: dict[str, float]  # that hold the pose, by joint
    notes: list[str]


def _request(model: Model, inputs: Sequence[str], outputs: Sequence[str] | None, about: Pose | None) -> _Request:
    model, notes = without_held_controllers(starting_at(model, about, "about"))
    names = as_names(inputs, "inputs")
    columns = list(as_names(outputs, "outputs")) if outputs else []
    efforts = [name for name in names if name.endswith(".effort") and name not in model.parameters]
    joints = {name: name.removesuffix(".effort") for name in efforts}
    check_drivable("inputs", model.joints, [joints[name] for name in efforts])
    others = [name for name in names if name not in joints]
    model, parameters = with_parameters(model, others)
    holding = {name: effort for name, effort in (about._holding if about else {}).items() if name in model.joints}
    controlled = {joint for controller in model.controllers.values() for joint in controller.joints}
    model._actuated = (*joints.values(), *holding)
    for name in columns:
        find_column(model, name)
    sources = joints | dict(zip(others, parameters, strict=True))
    added = {name: effort for name, effort in holding.items() if name not in controlled}
    return _Request(model, {name: sources[name] for name in names}, columns, added, notes)


def _in_lowest_modes(assembled: AssembledModel, request: _Request, count: int | None) -> Linear:
    notes = request.notes + _check_smooth(assembled)
    linear = in_modes(assembled, count or _USUAL_MODES, request.inputs, request.outputs, request.efforts)
    linear.notes = notes + ([] if linear.steady else [_NOT_STEADY.format("the forces are not in balance")])
    return linear


def _sags(request: _Request) -> bool:
    """Whether loads move the lowest modes of a model at rest. Beside a beam's highest, a load looks like rounding."""
    assembled = assemble_model(request.model)
    if pressed_together(assembled, assembled.start) or why_not_in_modes(assembled, []):
        return False
    try:
        return not in_modes(assembled, _USUAL_MODES, {}, [], request.efforts).steady
    except InputError:  # it flutters, and has no such modes
        return False


def _check_smooth(assembled: AssembledModel) -> list[str]:
    """Refuse a state that has no linear model, and return notes on what one leaves out."""
    notes = []
    if names := touching(assembled, assembled.start, stops=True):
        raise InputError(
            f"A contact or a stop is closed at {listing(names)}, so the motion there has no linear model. "
            "Put a joint or a rolling constraint in its place."
        )
    if assembled.redundancy.singular_start:
        raise InputError("The pose is singular, so it has no one linear model. Start a little to one side of it.")
    if rough := [name for name, joint in assembled.model.joints.items() if joint.friction or joint.bearing]:
        notes.append(f"The dry friction of {listing(rough)} has no linear model, and is left out.")
    doubts = {name: part.not_linear() for name, part in assembled.model.constraints.items()}
    notes += [f"constraints.{name}: {doubt}" for name, doubt in doubts.items() if doubt]
    jumps, kinks = corners_at(assembled, assembled.start)
    if jumps:
        notes.append(f"The jump of {listing(jumps)} in this state has no linear model, and is left out.")
    if kinks:
        notes.append(
            f"The corner of {listing(kinks)} in this state has a slope on each side, so the linear model may fit "
            "neither. Start a little to one side of it."
        )
    return notes


class Linearization:
    """The unknowns are a move, and the changes of v, the user's states, v' and λ. The equations are the rows at each
    level, the chart, and the balance of forces.
    """

    def __init__(self, model: Model, inputs: Sequence[str], outputs: Sequence[str] | None, about: Pose | None) -> None:
        model, sources, self.outputs, efforts, self.notes = _request(model, inputs, outputs, about)
        self.inputs = list(sources)
        parameters = [x for name, x in sources.items() if name != f"{x}.effort"]
        self.freedoms = freedoms = Freedoms(model, with_contact=True, varied=parameters)
        if freedoms.contact and len(freedoms.contact.compliance.depths(freedoms.start)):
            self.notes.append("The slopes of compliant contact are central differences, good to about six digits.")
        freedoms.set_efforts(efforts)
        self.notes += _check_smooth(freedoms.assembled)
        if open_ended := freedoms.system.not_unique(tuple(self.outputs)):
            self.notes.append(
                f"Redundant constraints leave {listing(open_ended)} open, so these are one choice of many."
            )
        symbols = freedoms.assembled.in_symbols[1]
        self.chart = Chart(freedoms)
        u = [freedoms.s.effort(x) if name == f"{x}.effort" else symbols[x] for name, x in sources.items()]
        self._build(column(u))

    def _build(self, u: Symbol) -> None:
        freedoms, chart, s = self.freedoms, self.chart, self.freedoms.s
        active = np.flatnonzero(freedoms.active).tolist()
        a = ca.SX.sym("a", s.v.numel())
        pulls = ca.SX.sym("λ", len(active))
        multipliers = ca.SX(len(freedoms.active), 1)
        multipliers[active, :] = pulls
        rates = s.row_rates[active, :]
        closing = s.residuals[np.flatnonzero(freedoms.active & freedoms.holonomic).tolist(), :]
        balance = ca.vertcat(s.mass @ a - s.forces - freedoms.rows.T @ multipliers, s.change(rates, a))
        equations = ca.vertcat(chart.values, closing, rates, balance)
        outputs = s.columns_given(self.outputs, a, multipliers)
        wanted = ca.vertcat(chart.rates, s.change(chart.speeds, a), s.state_rates, outputs)
        solved = ca.vertcat(a, pulls)

        def slopes(values: Symbol) -> list[Symbol]:
            by_others = ca.jacobian(values, ca.vertcat(s.v, s.z, solved))
            return [ca.horzcat(s.slopes(values), by_others), ca.jacobian(values, u)]

        self._balance = freedoms.function([balance, ca.jacobian(balance, solved)], solved)
        self._slopes = freedoms.function([*slopes(equations), *slopes(wanted), wanted, s.mass, s.position_rate], solved)
        self._unknowns = solved.numel()
        self._u = u

    def at(self, t: float, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """[A B; C D], the states' rates, the unknowns' slopes, the mass matrix, and the rate of q and v."""
        off, matrix = self._balance(t, y, np.zeros(self._unknowns))
        self._check_slopes(t, y, off, matrix)
        solved = -_solve(matrix, off).ravel()
        count = len(self.chart.states)
        by_unknown, by_input, wanted, direct, values, mass, moving = self._slopes(t, y, solved)
        self._check_slopes(t, y, by_unknown, by_input, wanted[:count], direct[:count])
        self._check_outputs(np.hstack([wanted, direct])[count:])
        changes = _solve(by_unknown, np.hstack([np.eye(len(by_unknown), count), -by_input]))
        whole = wanted @ changes
        # Large forces that cancel, such as a preload and its reaction, leave their rounding in what is wanted.
        balance = np.abs(by_unknown[-len(solved) :])
        response = np.abs(wanted @ _solve(by_unknown, np.eye(len(by_unknown))[:, -len(solved) :]))
        rounding = 1e-13 * (np.abs(wanted) @ np.abs(changes)) + 4e-15 * (response @ (balance @ np.abs(changes)))
        whole[:, count:] += direct
        whole[np.abs(whole) < rounding] = 0.0
        forces = balance[:, : len(mass)] @ self.freedoms.unit + balance[:, -len(solved) :] @ np.abs(solved)
        rates = values.ravel()[:count]
        # The terms of a state's rate cancel too, where it is steady.
        own = np.abs(wanted[:count, 2 * len(mass) : -len(solved)]) @ np.abs(y[self.freedoms.state.user_states])
        rates[np.abs(rates) < 1e-13 * (response[:count] @ forces + own)] = 0.0
        return whole, rates, changes, mass, np.concatenate([moving.ravel(), solved[: len(mass)]])

    def _check_slopes(self, t: float, y: np.ndarray, *matrices: np.ndarray) -> None:
        if any(is_absurd(matrix).any() for matrix in matrices):
            paths = parts_at_fault(self.freedoms, t, y, self._u)
            raise InputError(
                f"{listing(paths) or self.freedoms.model.name}: its law has no finite derivative in this state, as a "
                "root has none at zero, so there is no linear model. Start a little to one side, or round the law off."
            )

    def _check_outputs(self, slopes: np.ndarray) -> None:
        if names := [name for name, row in zip(self.outputs, slopes, strict=True) if is_absurd(row).any()]:
            raise InputError(f"outputs: {listing(names)} has no finite derivative in this state. Leave it out.")

    def linear(self) -> Linear:
        freedoms, chart, y = self.freedoms, self.chart, self.freedoms.start
        whole, rates, changes, mass, motion = self.at(0.0, y)
        count = len(chart.states)
        speeds, positions = len(mass), len(chart.coordinates)
        moves = changes[:speeds, :positions]
        of_speeds = slice(positions, positions + len(chart.free))
        twists = changes[speeds : 2 * speeds, of_speeds]
        # Each state's typical size, so that what is only rounding can be told in any units.
        sizes = 1 / np.abs(np.hstack([moves, twists]) / freedoms.unit[:, None]).max(axis=0, initial=1e-150)
        pace = max(freedoms.assembled.pace, np.abs(np.linalg.eigvals(whole[:count, :count])).max(initial=0)) or 1.0
        sizes[of_speeds] *= pace
        rough = list(freedoms.assembled.state_sizes.values())
        sizes = np.concatenate([sizes, np.abs(y[freedoms.state.user_states]) + rough])
        system = whole[:count, :count]
        system[np.abs(system) * sizes < 1e-14 * pace * sizes[:, None]] = 0.0
        seen = whole[count:] if self.outputs else np.eye(count, whole.shape[1])
        blocks = (system, whole[:count, count:], seen[:, :count], seen[:, count:])
        linear = Linear(*blocks, chart.states, self.inputs, self.outputs or chart.states, twists.T @ mass @ twists)
        linear._free, linear._user_states = chart.free, len(rough)
        linear._has_beams = bool(freedoms.model.beams)
        linear._origin = Origin(freedoms.model, y, moves)
        # At rest, a skew part of the damping under a controller is its feedback, and no gyroscopic term.
        linear._may_whirl = bool(y[freedoms.state.speeds].any()) or not freedoms.model.controllers
        linear.notes = self.notes
        if unsteady := self._unsteady(system, rates / (pace * sizes), sizes, pace, motion):
            linear.steady = False
            linear.notes.append(_NOT_STEADY.format(unsteady))
        return linear

    def _unsteady(
        self, system: np.ndarray, rates: np.ndarray, sizes: np.ndarray, pace: float, motion: np.ndarray
    ) -> str:
        """Steady motion has constant speeds, and a constant A apart from the ignorable coordinates."""
        states = self.chart.states
        positions = len(self.chart.coordinates)
        # Beside a stiff spring's pace, a slow fall would pass for rest.
        slow = (pace / (self.freedoms.assembled.pace or pace)) ** 2
        if np.abs(rates[positions:]).max(initial=0) > max(1e-6 / slow, 1e-13):
            return f"{states[positions + np.abs(rates[positions:]).argmax()]} is changing"
        y, h = self.freedoms.start, 1e-4 / pace
        step = np.zeros(len(y))
        step[self.freedoms.state.motion] = motion * h
        first_user_state = len(states) - len(self.freedoms.model.states)
        step[self.freedoms.state.user_states] = (rates * pace * sizes)[first_user_state:] * h
        try:
            later, soon, *_ = self.at(h, y + step)
            earlier, was, *_ = self.at(-h, y - step)
        except InputError:
            return "a law or the pose is singular just beside it"
        core = essential(system)
        change = (later - earlier)[np.ix_(core, core)] * sizes[core] / sizes[core, None]
        jerk = ((soon - was) / sizes)[positions:]
        if max(np.abs(x).max(initial=0) for x in (change, jerk)) > 1e-9 * pace:
            return "the forces change as it moves"
        return ""


def _solve(matrix: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """With the rows and columns scaled alike, since they are in all manner of units, and one refinement."""
    rows = 1 / (np.abs(matrix).max(axis=1, keepdims=True, initial=0) + 1e-300)
    try:
        found = np.linalg.solve(matrix * rows, sides * rows)
        return found + np.linalg.solve(matrix * rows, (sides - matrix @ found) * rows)
    except np.linalg.LinAlgError:
        raise InputError("The constraints are singular in this pose. Start a little to one side of it.") from None
