"""A joint taken through its range on one assembly branch."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from holonom.analysis.freedoms import Freedoms, in_mesh, kinematic, rigid_only, undriven
from holonom.analysis.holding import Holding
from holonom.analysis.kinematics import limits_of
from holonom.errors import InputError
from holonom.linalg.dense import least
from holonom.model.columns import all_columns, find_column, is_kinematic, unit_of
from holonom.model.controllers import check_scalar
from holonom.model.model import Model, require_model
from holonom.simulation.arguments import finite_values
from holonom.simulation.table import Table
from holonom.system import poses

_STRIDE = 0.08  # in typical moves
_FARTHEST = 200.0  # a slide is followed for so many typical moves
_ROWS = 361
_UP, _DOWN = 1, -1
SINGULAR = "the pose is singular, and the mechanism may change branch"


class Landmark(NamedTuple):
    position: float
    cause: str


class Travel(Table):
    """The position columns against the joint's, and the velocities for a unit rate of it. Rows out of reach are NaN.

    `limits` holds the low and the high end of the travel, or None where none was met. `dead_points` are the singular
    poses on the way, and those where another joint reverses, so that it could not drive the mechanism.
    """

    limits: tuple[Landmark | None, Landmark | None]
    dead_points: list[Landmark]

    def __repr__(self) -> str:
        def shown(mark: Landmark) -> str:
            degrees = f" ({math.degrees(mark.position):.4f}°)" if self._units[0] == "rad" else ""
            return f"{mark.position:.7g} {self._units[0]}{degrees}: {mark.cause}"

        ends = zip(("low end", "high end"), self.limits, strict=True)
        lines = [(end, shown(mark) if mark else "none in the range") for end, mark in ends]
        lines += [("dead point", shown(mark)) for mark in self.dead_points]
        return "\n".join([f"{self.name}: {self.columns[0]}", *(f"{label:<11} {text}" for label, text in lines)])


def travel(model: Model, joint: str, positions: Sequence[float] | None = None) -> Travel:
    """Move a joint through `positions`, or through a whole turn or all its travel. Other freedoms stay put."""
    require_model(model)
    check_scalar("joint", model.joints, joint)
    model = in_mesh(kinematic(rigid_only(model)))
    freedoms = Freedoms(undriven(model))
    branch = _Branch(freedoms, joint)
    wanted = None if positions is None else finite_values("positions", positions)
    here = branch.points[0].position
    repeats = model.joints[joint].repeats
    span = math.tau if repeats else _FARTHEST * freedoms.assembled.mechanism.length
    if wanted is not None and np.abs(wanted - here).max(initial=0) > 100 * span:
        raise InputError(
            f"positions: they lie more than {100 * span:.3g} from the start. Are they in radians and metres?"
        )
    if wanted is not None:
        high = branch.extend(wanted.max(initial=here), _UP)
        low = branch.extend(wanted.min(initial=here), _DOWN)
    else:
        high = branch.extend(here + span, _UP)
        made_whole_turn = repeats and high is None
        low = None if made_whole_turn else branch.extend(here - span, _DOWN)
        if not (repeats or (low and high)):
            raise InputError(f"joints.{joint}: nothing ends its travel. Give the positions to go through, or limits.")
        wanted = np.linspace(branch.points[0].position, branch.points[-1].position, _ROWS)
    names = [name for name in all_columns(model) if is_kinematic(*find_column(model, name)[1:])]
    names = list(dict.fromkeys([f"{joint}.position", *(name for name in names if not name.startswith("drift."))]))
    row = freedoms.function([freedoms.s.columns(names)])
    data = np.full((len(wanted), len(names)), np.nan)
    for values, position in zip(data, wanted.tolist(), strict=True):
        if (y := branch.at(position)) is not None:
            values[:] = row(0.0, y)[0].ravel()
    data[:, 0] = wanted
    found = Travel(model.name, names, data, [unit_of(*find_column(model, name)[1:]) for name in names])
    found.limits = (low, high)
    found.dead_points = branch.dead_points()
    return found


class _Point(NamedTuple):
    position: float
    y: np.ndarray
    tangent: np.ndarray  # the move for a unit of the position, by the secant, which carries it through a singular pose


class _Branch:
    """`points` lie on one assembly branch, in the order of the joint's position. Other freedoms are held."""

    def __init__(self, freedoms: Freedoms, joint: str) -> None:
        self.freedoms = freedoms
        self.layout = freedoms.assembled.cartesian.layout
        held = freedoms.independent_joints([joint])
        if joint not in held:
            held = [joint, *held[1:]]
        self.measure = freedoms.measure([f"{name}.position" for name in held])
        self.holding = Holding(freedoms, self.measure)
        self.limited, self.low, self.high = limits_of(freedoms)
        self.at_start = self.measure(freedoms.start)[0]
        tangent = self._tangent(freedoms.start)
        if not tangent.any() or freedoms.size(tangent) > 1e6 / min(1, freedoms.unit.min()):
            raise InputError(
                f"joints.{joint}: can't drive the mechanism from its start. Start it away from a dead point."
            )
        self.points = [_Point(float(self.at_start[0]), freedoms.start, tangent)]
        self.locks: list[float] = []  # the positions at which the mechanism locks

    def extend(self, end: float, way: int) -> Landmark | None:
        """Follow the branch up or down to `end`, and return what ends the travel before that."""
        freedoms = self.freedoms
        last = self.points[-1] if way == _UP else self.points[0]
        stride = math.inf
        while (left := (end - last.position) * way) > 0:
            stride = min(stride, left, _STRIDE / freedoms.size(last.tangent))
            position = end if stride == left else last.position + way * stride
            y = self._from(last, position)
            if y is None or (passed := self._passed(last.y, y)):
                stride /= 2
                if stride >= 1e-11 * self._scale(last.position):
                    continue
                if y is not None:
                    return Landmark(last.position, f"{passed} reaches its limit")
                self.locks.append(last.position)
                return Landmark(last.position, "the mechanism locks")
            secant = poses.difference(self.layout, y, last.y) / (position - last.position)
            last = _Point(position, y, secant if stride > 1e-7 else last.tangent)
            stride *= 2
            if way == _UP:
                self.points.append(last)
            else:
                self.points.insert(0, last)
        return None

    def at(self, position: float) -> np.ndarray | None:
        """The state there, at a unit rate."""
        if not self.points[0].position <= position <= self.points[-1].position:
            return None
        near = min(self.points, key=lambda point: abs(point.position - position))
        if (y := self._from(near, position)) is not None:
            singular = self.freedoms.split(y).weakest < 1e-6
            y[self.layout.state.speeds] = near.tangent if singular else self._tangent(y)
            return y
        # Newton's method stalls right at a singular pose, through which the branch itself is smooth.
        step = 3e-5 / self.freedoms.size(near.tangent)
        below, above = self._from(near, position - step), self._from(near, position + step)
        if below is None or above is None:
            return None
        y = (below + above) / 2
        y[self.layout.state.speeds] = poses.difference(self.layout, above, below) / (2 * step)
        return y

    def dead_points(self) -> list[Landmark]:
        from scipy.optimize import brentq

        freedoms = self.freedoms
        points = [point for point in self.points if not self._at_lock(point.position)] or self.points[:1]
        places = np.array([point.position for point in points])

        def weakest(position: float) -> float:
            return 0.0 if (y := self.at(position)) is None else freedoms.split(y).weakest

        singular = vanishing_points(places, np.array([freedoms.split(p.y).weakest for p in points]), weakest)
        found = [Landmark(place, SINGULAR) for place in singular]
        joints = freedoms.scalar_joints
        function = freedoms.function([freedoms.s.columns([f"{name}.velocity" for name in joints])])

        def ratios(position: float) -> np.ndarray:
            return np.zeros(len(joints)) if (y := self.at(position)) is None else function(0.0, y)[0].ravel()

        table = np.array([ratios(place) for place in places])
        table[np.abs(table) < 1e-7 * np.median(np.abs(table).max(axis=1))] = 0.0
        for k, name in enumerate(joints):
            moving = np.flatnonzero(table[:, k])
            whole_turn = len(moving) and abs(places[-1] - places[0] - math.tau) < 1e-9
            if whole_turn and not table[[0, -1], k].any() and table[moving[0], k] * table[moving[-1], k] < 0:
                found.append(Landmark(float(places[0]), f"{name} reverses"))
            for i, j in itertools.pairwise(moving):
                if table[i, k] * table[j, k] < 0:
                    place = brentq(lambda x, k=k: ratios(x)[k], places[i], places[j], xtol=1e-12)
                    found.append(Landmark(float(place), f"{name} reverses"))
        return sorted(found)

    def _scale(self, position: float) -> float:
        return max(abs(position), min(1.0, self.freedoms.unit.min()))

    def _at_lock(self, position: float) -> bool:
        """There two branches meet, and rounding decides which way the other joints seem to move."""
        return any(abs(position - lock) < 1e-8 * self._scale(lock) for lock in self.locks)

    def _tangent(self, y: np.ndarray) -> np.ndarray:
        free = self.freedoms.split(y).free
        return free @ least(self.measure(y)[1] @ free, np.eye(len(self.at_start))[0])

    def _from(self, point: _Point, position: float) -> np.ndarray | None:
        values = np.r_[position, self.at_start[1:]]
        return self.holding.stride(point.y, point.tangent * (position - point.position), values)

    def _passed(self, before: np.ndarray, y: np.ndarray) -> str:
        """A joint that goes beyond a limit in this step, or further beyond it."""
        was, now = (np.maximum(self.low - x, x - self.high) for x in (self.limited(before)[0], self.limited(y)[0]))
        names = [name for name, joint in self.freedoms.model.joints.items() if joint.limits]
        return next((names[k] for k in np.flatnonzero((now > 1e-12) & (now > was))), "")


def vanishing_points(
    places: np.ndarray, values: np.ndarray, function: Callable[[float], float] | None = None
) -> list[float]:
    """Where samples of |f| show a root of f: the lines from both sides meet at zero. `function` refines them."""
    found: list[float] = []
    for i in range(len(places) - 1):
        low, high = places[i : i + 2]
        a, b = values[i : i + 2]
        slope = (a + b) / (high - low)
        beside = [
            (values[j] - values[k]) / abs(places[j] - places[k])
            for j, k in ((i - 1, i), (i + 2, i + 1))
            if 0 <= j < len(places)
        ]
        if not beside or not all(0.8 * slope < other < 1.25 * slope for other in beside):
            continue
        if function is not None:
            for _ in range(3):
                middle = low + (high - low) * a / (a + b)
                half = 0.05 * (high - low)
                low, high = max(middle - half, places[0]), min(middle + half, places[-1])
                a, b = function(low) + 1e-300, function(high) + 1e-300
        root = float(low + (high - low) * a / (a + b))
        real = function is None or a + b < 2 * slope * (high - low)
        if real and not (found and root - found[-1] < places[i + 1] - places[i]):
            found.append(root)
    return found
