"""A model's constraints as dense matrices with exact derivatives: what every question about one pose starts from."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, TypeAlias

import casadi as ca
import numpy as np

from holonom.analysis.linear_contact import LinearContact
from holonom.assembly.model import assemble_model
from holonom.codegen.symbols import Symbol
from holonom.contact.compliant import compliance_of
from holonom.equations.control_laws import trace_law
from holonom.equations.state import Extras
from holonom.errors import InputError
from holonom.linalg.dense import independent_rows
from holonom.model.columns import find_column, is_kinematic
from holonom.model.model import Model
from holonom.system.symbolic import Symbolic
from holonom.system.system import System

MOST_SPEEDS = 1500
Numeric: TypeAlias = Callable[..., list[np.ndarray]]
# Of a state: the values of some position columns, and how each changes with a move along each speed.
Measure: TypeAlias = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class Split(NamedTuple):
    """The moves at one pose, parted into those that the rows decide and those that they leave free."""

    inverse: np.ndarray  # (speeds, rows) the least move for a unit change of each row
    free: np.ndarray  # (speeds, freedoms) the moves that change no row
    scales: np.ndarray  # (rows,) how much each row changes in a typical move
    weakest: float  # the least singular value of the rows, which is zero at a singular pose


class Freedoms:
    """In Cartesian coordinates. Moves are measured in typical ones: a part's size, or a radian."""

    def __init__(self, model: Model, with_contact: bool = False, varied: Sequence[str] = ()) -> None:
        """`with_contact`, the forces include compliant contact, with its slopes by the `varied` parameters too."""
        self.assembled = assembled = assemble_model(model)
        self.model = assembled.model
        self.start = assembled.start
        self.unit = assembled.cartesian.weights.unit  # a typical move along each speed
        if len(self.unit) > MOST_SPEEDS:
            raise InputError(f"This takes models of up to {MOST_SPEEDS} speeds, and {model.name} has {len(self.unit)}.")
        compliance = compliance_of(assembled) if with_contact else None
        self.system = system = System(assembled, "unrolled", Extras(compliance=compliance))
        self.state = system.equations.state
        self.s = Symbolic(system.equations, system.parameters)
        self.contact = LinearContact(system, self.s, compliance, varied) if compliance else None
        self.inputs = system.equations.inputs.copy()
        self.active = assembled.redundancy.mask > 0  # the rows that repeat no others
        self.holonomic = system.equations.numbering.holonomic
        self.rows = ca.jacobian(self.s.row_rates, self.s.v)  # G
        self._residuals = self.function([self.s.residuals])
        self._rows = self.function([self.rows])
        move = ca.SX.sym("move", len(self.unit))
        self._moved = self.function([self.s.moved(move)], move)

    def function(self, values: Sequence[Symbol], *extra: Symbol) -> Numeric:
        """Expressions as a NumPy function of t, y and the `extra` symbols. Columns come back as matrices too."""
        s = self.s
        if (contact := self.contact) and contact.enters(values):
            linear = ca.Function("f", [s.t, s.y, s.inputs, s.p, contact.symbols, *extra], list(values), {"cse": True})
            return lambda t, y, *more: [
                x.full() for x in linear.call([t, y, self.inputs, self.system.values, contact.numbers(y), *more])
            ]
        graph = ca.Function("f", [s.t, s.y, s.inputs, s.p, *extra], list(values), {"cse": True})
        return lambda t, y, *more: [x.full() for x in graph.call([t, y, self.inputs, self.system.values, *more])]

    def measure(self, names: Sequence[str]) -> Measure:
        for name in names:
            part, suffix = find_column(self.model, name)[1:]
            if not is_kinematic(part, suffix):
                raise InputError(f"{name} is not a position. Name a column such as tip.x or pivot.position.")
        values = self.s.columns(names)
        for name, value in zip(names, ca.vertsplit(values) if names else (), strict=True):
            if ca.depends_on(value, self.s.v):
                raise InputError(f"{name} is not a position. Name a column such as tip.x or pivot.position.")
        function = self.function([values, self.s.slopes(values)])

        def measured(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            found, slopes = function(0.0, y)
            return found.ravel(), slopes

        return measured

    def set_efforts(self, efforts: Mapping[str, float]) -> None:
        layout = self.system.equations.layout
        for joint, effort in efforts.items():
            self.inputs[layout.efforts.index + layout.actuated[joint]] = effort

    def moved(self, y: np.ndarray, move: np.ndarray) -> np.ndarray:
        return self._moved(0.0, y, move)[0].ravel()

    def size(self, move: np.ndarray) -> float:
        return float(np.abs(move / self.unit).max())

    def residuals(self, y: np.ndarray) -> np.ndarray:
        """Φ of the holonomic rows."""
        return self._residuals(0.0, y)[0].ravel()[self.holonomic]

    def split(self, y: np.ndarray, rolling: bool = False, t: float = 0.0, damping: float = 0.0) -> Split:
        """By the holonomic rows, or with `rolling` by all. Their rank is taken as known, since off the manifold a
        redundant row turns independent.
        """
        chosen = self.holonomic | rolling
        rows = self._rows(t, y)[0][chosen] * self.unit
        rank = np.count_nonzero(self.active & chosen)
        scales = np.linalg.norm(rows, axis=1) + 1e-150
        if not rank or not np.isfinite(rows).all():
            return Split(np.full(rows.T.shape, np.nan if rank else 0.0), np.diag(self.unit), scales, 1.0)
        left, values, right = np.linalg.svd(rows / scales[:, None])
        moves = right.T * self.unit[:, None]
        gains = values[:rank] / (values[:rank] ** 2 + damping + 1e-18)
        inverse = (moves[:, :rank] * gains) @ left[:, :rank].T / scales
        return Split(inverse, moves[:, rank:], scales, values[rank - 1])

    @cached_property
    def scalar_joints(self) -> list[str]:
        return [name for name, joint in self.model.joints.items() if joint.has_position]

    def independent_joints(self, first: Sequence[str] = (), rolling: bool = False) -> list[str]:
        """As many joints as can move freely of each other at the start, with the `first` ones preferred."""
        names = list(dict.fromkeys([*first, *self.scalar_joints]))
        slopes = self.measure([f"{name}.position" for name in names])(self.start)[1]
        return [names[i] for i in independent(slopes, self.split(self.start, rolling).free, self.unit)]


def independent(slopes: np.ndarray, free: np.ndarray, unit: np.ndarray) -> list[int]:
    """The rows that are independent along the `free` moves."""
    return independent_rows(slopes @ free / (np.linalg.norm(slopes * unit, axis=1, keepdims=True) + 1e-150))


def without_held_controllers(model: Model) -> tuple[Model, list[str]]:
    """A copy with only the controllers that are part of the equations, and a note on the others."""
    twin = model.copy()
    held = [name for name, c in model.controllers.items() if c.is_sampled or isinstance(trace_law(name, c), str)]
    for name in held:
        twin.remove(f"controllers.{name}")
    return twin, [f"controllers.{name} is left out, since it is sampled or called in Python." for name in held]


def undriven(model: Model, hold: bool = False) -> Model:
    """A copy in which no joint has a motion. They start where it starts, and with `hold` stay there."""
    twin = model.copy()
    names = [name for name, joint in model.joints.items() if joint.motion is not None]
    if not names:
        return twin
    assembled = assemble_model(model)
    values = assembled.read([f"{name}.position" for name in names], assembled.start)
    for name, value in zip(names, values.tolist(), strict=True):
        twin.update("joints", name, {"motion": value} if hold else {"motion": None, "position": value})
    return twin


def rigid_only(model: Model) -> Model:
    """The same model, unless it has a beam."""
    for name in model.beams:
        raise InputError(
            f"beams.{name}: kinematics can't tell where a flexible body is, since forces decide that. Put a rigid body "
            "in its place, or use equilibrium."
        )
    return model


def kinematic(model: Model) -> Model:
    """A copy with no controllers, which play no part in kinematics."""
    twin = model.copy()
    twin._controllers = {}
    return twin


def in_mesh(model: Model) -> Model:
    """The same model, or a copy in which gears have no backlash, and keep the play that they start with."""
    names = [name for name, part in model.constraints.items() if getattr(part, "backlash", None)]
    if not names:
        return model
    assembled, twin = assemble_model(model), model.copy()
    plays = assembled.read([f"{name}.play" for name in names], assembled.start).tolist()
    for name, play in zip(names, plays, strict=True):
        offset = assembled.mechanism.by_path[f"constraints.{name}"].data["offset"] + play
        twin.update("constraints", name, {"backlash": None, "restitution": None, "offset": offset})
    # Velocities that were stated for both gears need not agree.
    twin._start = ([node.name for node in assembled.mechanism.nodes], assembled.start, "start")
    return twin
