"""A model's constraints as dense matrices with exact derivatives: what every question about one pose starts from."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import casadi as ca
import numpy as np

from holonom.assembly.model import assemble_model
from holonom.equations.control_laws import trace_law
from holonom.errors import InputError
from holonom.linalg.dense import independent_rows, least
from holonom.model import parts
from holonom.model.columns import find_column, is_kinematic
from holonom.model.model import Model
from holonom.system.symbolic import Symbolic
from holonom.system.system import System

MOST_SPEEDS = 1500
Numeric = Callable[..., list[np.ndarray]]


class Split(NamedTuple):
    """`correction` closes the rows, and the columns of `free` are the moves that they allow."""

    correction: np.ndarray
    free: np.ndarray
    weakest: float  # the least singular value of the rows, which is zero at a singular pose


class Freedoms:
    """In Cartesian coordinates. Moves are measured in typical ones: a part's size, or a radian."""

    def __init__(self, model: Model) -> None:
        self.assembled = assembled = assemble_model(model)
        self.model, self.start, self.unit = assembled.model, assembled.start, assembled.cartesian.weights.unit
        if len(self.unit) > MOST_SPEEDS:
            raise InputError(f"This takes models of up to {MOST_SPEEDS} speeds, and {model.name} has {len(self.unit)}.")
        self.system = system = System(assembled, "unrolled")
        self.s, self.inputs = Symbolic(system.equations, system.parameters), system.equations.inputs.copy()
        self.active, self.holonomic = assembled.redundancy.mask > 0, system.equations.numbering.holonomic
        self.rows = ca.jacobian(self.s.row_rates, self.s.v)
        self._geometry = self.function([self.s.residuals, self.rows])
        self._moved = self.function([self.s.moved(move := ca.SX.sym("move", len(self.unit)))], move)

    def function(self, values: Sequence[Any], *extra: Any) -> Numeric:
        """Expressions as a NumPy function of t, y and the `extra` symbols. Columns come back as matrices too."""
        s = self.s
        graph = ca.Function("f", [s.t, s.y, s.inputs, s.p, *extra], list(values), {"cse": True})
        return lambda t, y, *more: [x.full() for x in graph.call([t, y, self.inputs, self.system.values, *more])]

    def measure(self, names: Sequence[str]) -> Numeric:
        """Gives the values of position columns, and how each changes with a move."""
        for name in names:
            part, suffix = find_column(self.model, name)[1:]
            if not is_kinematic(part, suffix):
                raise InputError(f"{name} is not a position. Name a column such as tip.x or pivot.position.")
        values = self.s.columns(names)
        for name, value in zip(names, ca.vertsplit(values) if names else (), strict=True):
            if ca.depends_on(value, self.s.v):
                raise InputError(f"{name} is not a position. Name a column such as tip.x or pivot.position.")
        function = self.function([values, self.s.slopes(values)])
        return lambda y: [(found := function(0.0, y))[0].ravel(), found[1]]

    def set_efforts(self, efforts: Mapping[str, float]) -> None:
        layout = self.system.equations.layout
        for joint, effort in efforts.items():
            self.inputs[layout.efforts.index + layout.actuated[joint]] = effort

    def moved(self, y: np.ndarray, move: np.ndarray) -> np.ndarray:
        return self._moved(0.0, y, move)[0].ravel()

    def size(self, move: np.ndarray) -> float:
        return float(np.abs(move / self.unit).max())

    def split(self, y: np.ndarray, rolling: bool = False, t: float = 0.0) -> Split:
        """By the holonomic rows, or with `rolling` by all. Their rank is taken as known, since off the manifold a
        redundant row turns independent.
        """
        residual, rows = self._geometry(t, y)
        chosen = self.holonomic | rolling
        rows, rank = rows[chosen] * self.unit, int((self.active & chosen).sum())
        if not rank or not np.isfinite(rows).all():
            return Split(np.full(len(self.unit), np.nan if rank else 0.0), np.diag(self.unit), 1.0)
        scales = np.linalg.norm(rows, axis=1) + 1e-150
        left, values, right = np.linalg.svd(rows / scales[:, None])
        along = left[:, :rank].T @ (residual.ravel()[chosen] / scales) * values[:rank] / (values[:rank] ** 2 + 1e-18)
        return Split(-(along @ right[:rank]) * self.unit, right[rank:].T * self.unit[:, None], values[rank - 1])

    def close(
        self, y: np.ndarray, held: Callable[[np.ndarray], Sequence[np.ndarray]] | None = None
    ) -> np.ndarray | None:
        """Newton's method on the joints and on the (misfits, slopes) that `held` gives. None if it fails."""
        last, rounding = (
            np.inf,
            1 + np.abs(y[: self.s.q.numel()] / self.assembled.cartesian.unit[: self.s.q.numel()]).max(),
        )
        for _ in range(40):
            move, free, _ = self.split(y)
            if held is not None and np.isfinite(move).all():
                misfits, slopes = held(y)
                move = move + free @ least(slopes @ free, -misfits - slopes @ move)
            size = self.size(move)
            if size < 1e-13 * rounding or not size < 0.9 * last:
                break
            y, last = self.moved(y, move), size
        residual, rows = self._geometry(0.0, y)
        misfits, slopes = (
            (residual.ravel(), rows)
            if held is None
            else map(np.concatenate, zip((residual.ravel(), rows), held(y), strict=True))
        )
        return y if (np.abs(misfits) <= 1e-11 * rounding * np.linalg.norm(slopes * self.unit, axis=1)).all() else None

    @cached_property
    def scalar_joints(self) -> list[str]:
        return [name for name, joint in self.model.joints.items() if joint.type in parts.SCALAR_JOINTS]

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


def kinematic(model: Model) -> Model:
    """A copy with no controllers, which play no part in kinematics."""
    twin = model.copy()
    twin._controllers = {}
    return twin
