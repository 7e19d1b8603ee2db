"""Jacobians and inverse kinematics, with the loops closed."""

import math
from collections.abc import Mapping, Sequence

import casadi as ca
import numpy as np

from holonom.analysis.freedoms import Freedoms, Measure, in_mesh, independent, kinematic, rigid_only, undriven
from holonom.analysis.holding import Holding
from holonom.analysis.pose import Pose
from holonom.errors import InputError
from holonom.linalg.dense import least
from holonom.model import parts
from holonom.model.columns import all_columns, find_column, is_kinematic, main_positions, unit_of
from holonom.model.controllers import as_names, check_scalar
from holonom.model.model import Model
from holonom.model.parameters import evaluate
from holonom.names import listing
from holonom.simulation.setup import starting_at

WRAPPED = (".roll", ".pitch", ".yaw")
_RESTARTS = 30


def jacobian(
    model: Model, of: str | Sequence[str], joints: Sequence[str] | None = None, *, at: Pose | None = None
) -> np.ndarray:
    """How fast things move for a unit rate of each joint, with a row for each column and a column for each joint.

    `of` names position or velocity columns, or a probe or particle (vx, vy, vz), or a body (those, and wx, wy, wz).
    `joints` are by default the first in the model that are independent.
    """
    freedoms = Freedoms(undriven(in_mesh(kinematic(rigid_only(starting_at(model, at, "at"))))))
    s, model = freedoms.s, freedoms.model
    names = [column for name in as_names(of, "of") for column in _velocities_of(model, name)]
    if not names:
        raise InputError('of: name a probe, a body or a column, such as "tip".')
    chosen = freedoms.independent_joints(rolling=True) if joints is None else list(as_names(joints, "joints"))
    for name in chosen:
        check_scalar("joints", model.joints, name)
    values = ca.vertsplit(s.columns(names))
    rows = [ca.jacobian(x, s.v) if ca.depends_on(x, s.v) else s.slopes(x) for x in values]
    (slopes,) = freedoms.function([ca.vertcat(*rows)])(0.0, freedoms.start)
    free = freedoms.split(freedoms.start, rolling=True).free
    _, driving = freedoms.measure([f"{name}.position" for name in chosen])(freedoms.start)
    if len(independent(driving, free, freedoms.unit)) < len(chosen):
        raise InputError(f"joints: {listing(chosen)} can't move independently in this pose. Name fewer, or others.")
    found = least((driving @ free).T, (slopes @ free).T).T
    if not np.allclose(found @ driving @ free, slopes @ free, rtol=0, atol=1e-7 * np.abs(slopes * freedoms.unit).max()):
        raise InputError(
            f"{listing(names)} can move while {listing(chosen) or 'all joints'} stand still. Name more joints."
        )
    return found


def _velocities_of(model: Model, name: str) -> list[str]:
    along, about = ("xy", "z") if model.dimensions == 2 else ("xyz", "xyz")
    if name in model.probes or name in model.particles or name in model.bodies:
        return [f"{name}.v{axis}" for axis in along] + [f"{name}.w{axis}" for axis in about if name in model.bodies]
    if not is_kinematic(*find_column(model, name)[1:]):
        raise InputError(f"{name} depends on the forces. Name a position or a velocity.")
    return [name]


def inverse_kinematics(model: Model, targets: Mapping[str, float | str], *, start: Pose | None = None) -> Pose:
    """A pose in which position columns have these values, such as {"tip.x": 0.3, "hand.yaw": "90 deg"}.

    It is reached from the start by a continuous motion that keeps the loops closed and the joints within their limits.
    """
    if not isinstance(targets, Mapping) or not targets:
        raise InputError('targets: give the wanted values by column, as in {"tip.x": 0.3}.')
    freedoms = Freedoms(in_mesh(kinematic(rigid_only(starting_at(model, start)))))
    search = _Search(freedoms, targets)
    rng = np.random.default_rng(0)
    first = search.within_limits(freedoms.start)
    if first is None:
        raise InputError("The start can't be brought within the joints' limits. Give the joints a position.")
    best = search.descend(first)
    for attempt in range(_RESTARTS):
        if search.misfit(best) < 1e-10:
            break
        # A stretched arm is a saddle of the distance, and a limit can make a false minimum.
        y = first
        shove = rng.normal(size=len(freedoms.unit))
        for _ in range(1 + attempt):
            free = freedoms.split(y).free
            move = free @ (free.T @ (shove / freedoms.unit))
            trial = search.within_limits(freedoms.moved(y, move * 0.25 / (freedoms.size(move) + 1e-9)))
            y = y if trial is None else trial
        best = min(best, search.descend(y), key=search.misfit)
    if not search.misfit(best) < 1e-10:
        reached = (f"{name} = {value:.4g}" for name, value in zip(targets, search.measure(best)[0], strict=True))
        raise InputError(
            f"The targets are out of reach: the nearest pose found has {listing(reached)}. Choose targets within the "
            "mechanism's travel and limits, and no more of them than it has freedoms."
        )
    best[freedoms.state.speeds] = 0.0
    names = [name for name in all_columns(freedoms.model) if is_kinematic(*find_column(freedoms.model, name)[1:])]
    values = dict(zip(names, freedoms.assembled.read(names, best).tolist(), strict=True))
    return Pose(freedoms.assembled, best, values, main_positions(freedoms.model))


class _Search:
    """Levenberg and Marquardt's method on the manifold, with the joints that press on a limit held there."""

    def __init__(self, freedoms: Freedoms, targets: Mapping[str, float | str]) -> None:
        self.freedoms = freedoms
        model = freedoms.model
        names = list(as_names(targets, "targets"))
        self.measure = freedoms.measure(names)
        self.wrapped = np.array([name.endswith(WRAPPED) for name in names])
        try:
            self.wanted = np.array([evaluate(parts.to_number(x), model.parameter_values()) for x in targets.values()])
        except ValueError as error:
            raise InputError(f"targets: {error}") from None
        length = freedoms.assembled.mechanism.length
        self.scales = np.array([length if unit_of(*find_column(model, name)[1:]) == "m" else 1.0 for name in names])
        self.limited, self.low, self.high = limits_of(freedoms)

    def residual(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, slopes = self.measure(y)
        off = values - self.wanted
        off[self.wrapped] -= math.tau * np.round(off[self.wrapped] / math.tau)
        return off / self.scales, slopes / self.scales[:, None]

    def misfit(self, y: np.ndarray) -> float:
        return float(np.linalg.norm(self.residual(y)[0]))

    def within_limits(self, y: np.ndarray) -> np.ndarray | None:
        """A closed pose near y, with each joint that would pass a limit held at it."""
        held = np.zeros(len(self.low), bool)
        targets = np.zeros(len(self.low))
        values, _ = self.limited(y)
        for _attempt in range(100):
            outside = self._outside(values)
            # A joint far outside comes back in short steps, which keep the mechanism on its branch.
            back = np.clip(np.clip(values, self.low, self.high), values - 0.29, values + 0.29)
            targets[outside] = back[outside]
            held |= outside
            closed = Holding(self.freedoms, self.limited, held).close(y, targets)
            if closed is None:
                return None
            y = closed
            values, _ = self.limited(y)
            if not self._outside(values).any():
                return y
        return None

    def _outside(self, values: np.ndarray) -> np.ndarray:
        return (values < self.low - 1e-11) | (values > self.high + 1e-11)

    def descend(self, y: np.ndarray) -> np.ndarray:
        damping = 1e-2
        for _ in range(200):
            off, slopes = self.residual(y)
            if np.linalg.norm(off) < 1e-13 or damping > 1e4:
                break
            move = self._step(y, off, slopes, damping)
            move *= min(1.0, 0.3 / (self.freedoms.size(move) + 1e-30))
            trial = self.within_limits(self.freedoms.moved(y, move))
            if trial is not None and self.misfit(trial) < np.linalg.norm(off) * (1 - 1e-4):
                y = trial
                damping /= 5
            else:
                damping = max(30 * damping, 1e-4)
        return y

    def _step(self, y: np.ndarray, off: np.ndarray, slopes: np.ndarray, damping: float) -> np.ndarray:
        free = self.freedoms.split(y).free
        values, limited = self.limited(y)
        while True:
            along = slopes @ free
            move = -free @ along.T @ np.linalg.solve(along @ along.T + (damping + 1e-14) * np.eye(len(off)), off)
            change = limited @ move
            at_limit = np.where(change < 0, values < self.low + 1e-9, values > self.high - 1e-9)
            pressing = np.where(at_limit, np.abs(change), 0.0)
            if pressing.max(initial=0) <= 1e-12 or not free.size:
                return move
            free = free @ np.linalg.svd(limited[[pressing.argmax()]] @ free)[2][1:].T


def limits_of(freedoms: Freedoms) -> tuple[Measure, np.ndarray, np.ndarray]:
    """The measure of the joints that have limits, in the model's order, and their low and high ones."""
    joints = {name: joint.limits for name, joint in freedoms.model.joints.items() if joint.limits}
    low, high = np.array([freedoms.assembled.mechanism.number(pair) for pair in joints.values()]).reshape(-1, 2).T
    return freedoms.measure([f"{name}.position" for name in joints]), low, high
