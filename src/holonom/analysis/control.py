"""Control laws for `Model.add_controller`. A target is a number, an expression of t and parameters, or a function of t.

A law that rests on a model keeps the model as it was given, so it can be tried on a plant that differs from it.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

import casadi as ca
import numpy as np

from holonom.analysis.charts import state_from_columns, state_of
from holonom.analysis.freedoms import in_mesh, kinematic
from holonom.analysis.kinematics import WRAPPED
from holonom.analysis.linearization import Linearization
from holonom.analysis.pose import Pose
from holonom.assembly.model import assemble_model
from holonom.codegen.program import column, entries
from holonom.codegen.symbols import Scalar, Symbol
from holonom.equations.tracing import ADVICE, Untraceable, on_symbols, trace_function
from holonom.equations.tree import Tree
from holonom.errors import InputError, tell
from holonom.linalg.dense import least
from holonom.model import parts
from holonom.model.columns import find_column, is_kinematic
from holonom.model.controllers import as_names, check_drivable, for_each
from holonom.model.model import Model, require_model
from holonom.model.validation import drivable_joints
from holonom.names import listing, suggest
from holonom.parts.keys import Written
from holonom.simulation.arguments import finite_values
from holonom.system.joint_system import JointSystem
from holonom.system.symbolic import Symbolic
from holonom.system.system import System


class Readable(Protocol):
    """What a law is handed as the state: columns and parameters by name."""

    def __getitem__(self, name: str, /) -> Scalar: ...


class Law:
    """A function `law(t, state)` that knows its `joints`."""

    def __init__(self, joints: Sequence[str], build: Callable[["_Reads"], Symbol]) -> None:
        reads = _Reads()
        efforts = build(reads)
        self.joints = tuple(joints)
        self._names = list(reads.symbols)
        self._function = ca.Function("law", [column(list(reads.symbols.values()))], [efforts], {"cse": True})

    def __call__(self, t: Scalar, state: Readable) -> list[Scalar]:
        return entries(self._function(column([t, *(state[name] for name in self._names[1:])])))


class _Reads:
    """A symbol for each column or parameter that a law reads."""

    def __init__(self) -> None:
        self.symbols = {"t": ca.SX.sym("t")}

    def __call__(self, name: str) -> Symbol:
        return self.symbols.setdefault(name, ca.SX.sym("column"))

    def value(self, where: str, written: Written) -> Symbol:
        try:
            if callable(written):
                return trace_function(lambda t, _: written(t))[1](self("t"))
            return ca.SX(on_symbols(parts.to_number(written), self))
        except Untraceable as error:
            raise InputError(f"{where}: the function can't be differentiated ({error}). {ADVICE}") from None
        except ValueError as error:
            raise InputError(f"{where}: {error}") from None

    def targets(self, targets: Mapping[str, Written]) -> list[Symbol]:
        """Their values, rates and accelerations."""
        found = [column([self.value(f"targets.{name}", written) for name, written in targets.items()])]
        for _ in range(2):
            found.append(ca.jacobian(found[-1], self("t")))
        return found


def pd(targets: Mapping[str, Written], stiffness: Written, damping: Written) -> Law:
    """stiffness × (target − position) + damping × (its rate − velocity), on each joint. Gains may be by joint."""
    joints = _keys(targets, '{"elbow": 0.3}')

    def build(read: _Reads) -> Symbol:
        gains = {"stiffness": stiffness, "damping": damping}
        kp, kd = (column([read.value(key, x) for x in for_each(key, gains[key], joints)]) for key in gains)
        position, velocity = (column([read(f"{name}.{key}") for name in joints]) for key in ("position", "velocity"))
        wanted, rate, _ = read.targets(targets)
        return kp * (wanted - position) + kd * (rate - velocity)

    return Law(joints, build)


def computed_torque(model: Model, targets: Mapping[str, Written], frequency: Written = 20.0) -> Law:
    """The efforts that give each joint's error e'' + 2 ω e' + ω² e = 0, with ω the `frequency` in rad/s."""
    joints = _keys(targets, '{"elbow": "sin(t)"}')
    return operational_space(model, {f"{name}.position": x for name, x in targets.items()}, joints, frequency=frequency)


def operational_space(
    model: Model,
    targets: Mapping[str, Written],
    joints: Sequence[str] | None = None,
    *,
    null: Mapping[str, Written] | None = None,
    frequency: Written = 20.0,
) -> Law:
    """Khatib's control of position columns, such as {"tip.x": "0.1 * cos(t)"}, with the loops' constraints in it.

    The `null` targets are met as far as they can be without disturbing the first. By default they are the joints'
    starting positions. Errors decay as for `computed_torque`, those of the null space at half the frequency.
    """
    require_model(model)
    _keys(targets, '{"tip.x": 0.3}')
    plant = _Plant(model, drivable_joints(model) if joints is None else as_names(joints, "joints"))
    names = [f"{name}.position" for name in plant.joints]
    rest = dict(zip(names, plant.assembled.read(names, plant.assembled.start).tolist(), strict=True))
    if len(targets) > plant.authority:
        raise InputError(f"targets: {listing(plant.joints)} can steer {plant.authority} value(s), not {len(targets)}.")
    if null and len(targets) == len(names):
        tell([f"null has no effect, since the targets take all of {listing(plant.joints)}."])

    def build(read: _Reads) -> Symbol:
        plant.attach(read)
        omega = read.value("frequency", frequency)
        _, rates, free, response = plant.task(names)
        inertia = _inverse(response, plant.authority < len(names))
        efforts = inertia @ (-omega * rates - free) if null else ca.SX.zeros(len(names))
        # The later task overrides the earlier, which has room only if there are joints to spare.
        tasks = [(targets, omega)]
        if len(targets) != len(names):
            tasks.insert(0, (null or rest, omega / 2))
        for task, pace in tasks:
            values, rates, free, response = plant.task(list(task))
            wanted, rate, acceleration = read.targets(task)
            off = wanted - values
            for k, name in enumerate(task):
                if name.endswith(WRAPPED):
                    off[k] -= math.tau * ca.floor(off[k] / math.tau + 0.5)
            lacking = acceleration + 2 * pace * (rate - rates) + pace**2 * off - free - response @ efforts
            # With L the task's response and W the joints', J = L W⁻¹, and Λ = (L W⁻¹ Lᵀ)⁻¹ is the task's inertia.
            transposed = inertia @ response.T
            efforts += transposed @ _inverse(response @ transposed, task is not targets) @ lacking
        return efforts

    return Law(plant.joints, build)


def _inverse(matrix: Symbol, may_be_singular: bool) -> Symbol:
    """Of a symmetric matrix. If need be, a damped pseudo-inverse."""
    eye = ca.SX.eye(matrix.size1())
    square = matrix @ matrix + 1e-14 * ca.trace(matrix) ** 2 * eye if may_be_singular else matrix
    diagonal, upper, order = ca.ldl(ca.tril2symm(ca.tril(ca.densify(square))), False)
    return ca.ldl_solve(matrix if may_be_singular else ca.densify(eye), diagonal, upper, order)


class _Plant:
    """Forward dynamics on the columns that a law reads. They are affine in the efforts."""

    def __init__(self, model: Model, joints: Sequence[str]) -> None:
        check_drivable("joints", model.joints, joints)
        self.joints = joints
        model = in_mesh(kinematic(model))
        model._actuated = tuple(joints)
        self.assembled = assembled = assemble_model(model)
        self._tree = tree = Tree(assembled.mechanism)
        self.system = (
            JointSystem(assembled, tree)
            if tree.links and all(link.joint for link in tree.links)
            else System(assembled, "unrolled")
        )
        self.system.reset()
        self.s = Symbolic(self.system.equations, self.system.parameters)
        self.authority = min(len(joints), assembled.freedoms or 0)

    def attach(self, read: _Reads) -> None:
        s, eq = self.s, self.system.equations
        if isinstance(self.system, JointSystem):
            links = self._tree.links
            positions = [read(f"{link.joint}.position") for link in links]
            speeds = [read(f"{link.joint}.velocity") for link in links]
            state = state_of(eq.state, positions, speeds, read)
        else:
            state = state_from_columns(self.assembled.mechanism, eq.layout, read)
        self._arguments = [read("t"), column(state), eq.inputs, self.system.values]
        self._efforts = column([s.effort(name) for name in self.joints])

    def task(self, names: Sequence[str]) -> list[Symbol]:
        """The columns' values and rates, their accelerations with no effort, and those for a unit of each effort."""
        s = self.s
        for name in names:
            if not is_kinematic(*find_column(self.system.model, name)[1:]) or ca.depends_on(s.columns([name]), s.v):
                raise InputError(f"targets: {name} is not a position. Name a column such as tip.x or hand.yaw.")
        values = s.columns(names)
        rates = s.change(values)
        accelerations = s.change(rates, s.rate[s.equations.state.speeds])
        found = [values, rates, accelerations, ca.jacobian(accelerations, self._efforts)]
        return ca.Function("task", [s.t, s.y, s.inputs, s.p], found).call([ca.SX(x) for x in self._arguments])


class Regulator(Law):
    """efforts = `offset` − `gain` z, where z is the change of the `states` from where it was designed."""

    gain: np.ndarray
    offset: np.ndarray
    states: list[str]


def lqr(
    model: Model, joints: str | Sequence[str], Q: Written = 1.0, R: Written = 1.0, *, about: Pose | None = None
) -> Regulator:
    """The regulator that holds the starting state, or a pose, at the least ∫ zᵀ Q z + uᵀ R u dt.

    A weight is a number, a matrix, or a dictionary of those entries on its diagonal that are not 1.
    """
    from scipy.linalg import solve_continuous_are

    require_model(model)
    if not (names := as_names(joints, "joints")):
        raise InputError('joints: name at least one that the regulator drives, such as "pivot".')
    problem = Linearization(kinematic(model), [f"{name}.effort" for name in names], None, about)
    freedoms, chart, count = problem.freedoms, problem.chart, len(problem.chart.coordinates)
    freedoms.set_efforts(dict.fromkeys(names, 0.0))
    whole, rates, *_ = problem.at(0.0, freedoms.start)
    offset = least(whole[count:, len(rates) :], -rates[count:])
    freedoms.set_efforts(dict(zip(names, offset.tolist(), strict=True)))
    linear = problem.linear()
    tell(linear.notes)
    weights = _weights("Q", Q, linear.states), _weights("R", R, names)
    try:
        with np.errstate(all="ignore"):
            gain = np.linalg.solve(weights[1], linear.B.T @ solve_continuous_are(linear.A, linear.B, *weights))
    except (np.linalg.LinAlgError, ValueError):
        gain = np.zeros_like(linear.B.T)
    if not np.linalg.eigvals(linear.A - linear.B @ gain).real.max() < -1e-9:
        raise InputError(
            f"{listing(names)} can't stabilise all of {listing(linear.states)}. Drive more joints, or check Q and R."
        )
    s = freedoms.s
    function = ca.Function("states", [s.t, s.y, s.p], [chart.values])

    def build(read: _Reads) -> Symbol:
        y = column(state_from_columns(freedoms.assembled.mechanism, freedoms.system.equations.layout, read))
        now, then = (function(0.0, state, freedoms.system.values) for state in (y, freedoms.start))
        return ca.DM(offset) - ca.DM(gain) @ (now - then)

    law = Regulator(names, build)
    law.gain = gain
    law.offset = offset
    law.states = linear.states
    return law


def _weights(name: str, given: Written, names: Sequence[str]) -> np.ndarray:
    if isinstance(given, Mapping):
        for key in set(given) - set(names):
            raise InputError(f'{name}: there is no "{key}" to weigh. {suggest(key, names)}')
        given = [given.get(key, 1.0) for key in names]
    matrix = finite_values(name, given, 2)
    matrix = np.diag(np.resize(matrix, len(names))) if matrix.shape in ((1, 1), (1, len(names))) else matrix
    if matrix.shape != (len(names),) * 2:
        raise InputError(f"{name}: needs a row and a column for each of {listing(names)}.")
    return matrix


def _keys(targets: object, example: str) -> tuple[str, ...]:
    if not isinstance(targets, Mapping) or not targets:
        raise InputError(f"targets: give them as a dictionary, such as {example}.")
    return as_names(targets, "targets")
