"""What every method gives the driver, and the control of the step that they share."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

import numpy as np

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import Code, Floats, Function, Struct, aligned
from holonom.system.flow import Flow

OK, DIVERGED, STEP_TOO_SMALL, LEFT_MANIFOLD, NO_CONVERGENCE = 0, -1, -2, -3, -4
ROUNDING = 2.2e-16


class Stepper(Struct):
    """`step(limit)` takes one step that doesn't pass `limit`. `interpolate(t, out=)` gives y within that step."""

    step: Code
    interpolate: Code
    flow: Flow
    t: float
    y: Floats
    t_before: float
    y_before: Floats
    restarted: int  # y was set from outside, so nothing that was worked out from it still holds
    dt: float  # 0 under error control
    origin: float  # fixed steps count from here, so that their times gather no rounding
    taken: int
    h: float  # the next step to try
    max_step: float
    tol: float
    peak: Floats  # the largest size that each velocity has had, in its unit
    weight: Floats
    lands_on_rows: int  # its interpolant can't resolve what the rows show
    steps: int
    rejected: int
    evaluations: int
    culprit: int  # the state that limited or spoilt the last attempt

    callback = cast(Any, None)  # the Python that it calls, if any

    def start(self, t: float, y: np.ndarray, settings: "StepSettings") -> None:
        flow = self.flow
        if self.y is None:
            self.y, self.y_before, self.peak, self.weight = (aligned(flow.size) for _ in range(4))
        self.dt, self.tol = settings.dt or 0.0, settings.tol or 0.0
        self.h, self.max_step = (
            min(1e-4 * min(settings.span, settings.time_scale), settings.max_step),
            settings.max_step,
        )
        self.steps = self.rejected = self.evaluations = 0
        self.peak[:] = 0.0
        self.place(t, y)

    def observing(self, columns: Function) -> Function:
        """The function that writes a row, given that of the equations."""
        return columns

    def place(self, t: float, y: np.ndarray) -> None:
        self.t = self.t_before = self.origin = t
        self.y[:], self.taken, self.restarted = y, 0, 1


@dataclass(frozen=True)
class StepSettings:
    dt: float | None
    tol: float | None
    span: float
    max_step: float
    time_scale: float = math.inf  # of the motion. With it, the first step doesn't depend on when the run ends


class Option(NamedTuple):
    """A number from `low` to `high`, or one of `choices`."""

    meaning: str
    low: float = 0.0
    high: float = math.inf
    choices: tuple[float, ...] = ()
    whole: bool = False


@dataclass(frozen=True)
class Method:
    """`orders` are those of positions, velocities and reactions, on a constrained model with the default options.

    `build` gets the problem (a System, or a plain ODE), the Flow and the options. `lacks` names what it can't honour.
    """

    name: str
    family: str
    orders: tuple[int, int, int]
    adaptive: bool
    build: Callable[[Any, Flow, dict[str, Any]], Stepper]
    options: Mapping[str, Option] = field(default_factory=dict)
    splits: bool = False  # it treats positions and velocities apart
    solves_odes: bool = False
    lacks: tuple[str, ...] = ()
    doubts: Callable[[Any, dict[str, Any]], list[str]] = lambda _system, _options: []  # warnings for the user

    @property
    def order(self) -> int:
        return self.orders[0]


@kernel
def next_time(s: Stepper, limit: float) -> float:
    """Where the next attempt ends. A step that would all but reach the limit is stretched to it."""
    if s.dt > 0:
        t = s.origin + (s.taken + 1) * s.dt
        return limit if t > limit - 1e-7 * s.dt else t
    h = min(s.h, s.max_step)
    return limit if s.t + 1.01 * h > limit else s.t + h


@kernel
def accept(s: Stepper, t: float) -> None:
    s.t_before, s.t = s.t, t
    s.steps += 1
    # A step that was cut short leaves the fixed times as they are.
    if t >= s.origin + (s.taken + 1 - 1e-7) * s.dt:
        s.taken += 1


@kernel
def reach_of(flow: Flow, y: Floats) -> float:
    """How far the positions are from zero, in typical moves, which is how many times coarser their rounding is."""
    reach = 1.0
    for i in range(flow.positions):
        reach = max(reach, abs(y[i]) / flow.unit[i] - 20)
    return reach


@kernel
def weigh(s: Stepper, h: float, tol: float, noise: float, reach: float) -> None:
    """One over the error that each state may have in the step from `y_before` to `y`.

    Positions are judged by the size of a typical part, and velocities by the largest that they have had. Nothing is
    asked below the relative `noise`, which in positions that constraints tie together is `reach` times as large.
    """
    flow, y = s.flow, s.y
    fastest = 0.0
    for i in range(flow.positions, flow.controlled):
        s.peak[i] = max(s.peak[i], abs(s.y_before[i]) / flow.unit[i])
        fastest = max(fastest, s.peak[i], abs(y[i]) / flow.unit[i])
    least = max(flow.least_speed, flow.share * fastest)
    for i in range(flow.positions):
        s.weight[i] = 1 / ((tol + noise * (reach - 1)) * flow.unit[i] + noise * abs(y[i]))
    # A velocity's error counts for nothing if it can't move a position by more than rounding within the step.
    unseen = noise * reach / h if flow.positions else 0.0
    for i in range(flow.positions, flow.controlled):
        s.weight[i] = 1 / (
            max(tol, noise) * max(abs(y[i]), flow.unit[i] * max(s.peak[i], least)) + unseen * flow.unit[i] + 1e-300
        )


@kernel
def weighted_norm(s: Stepper, error: Floats) -> float:
    """The largest weighted error, or infinity if any is not a number. It notes whose that is."""
    largest = 0.0
    for i in range(s.flow.controlled):
        size = abs(error[i]) * s.weight[i]
        if not size <= largest:
            largest, s.culprit = size, i
            if size != size:
                return np.inf
    return largest


@kernel
def step_too_small(s: Stepper) -> bool:
    return s.h < 8 * ROUNDING * abs(s.t) or s.h < 1e-100


@kernel
def check_bounds(s: Stepper) -> int:
    largest = 0.0
    for i in range(s.flow.controlled):
        size = abs(s.y[i]) / s.flow.unit[i]
        size = size if size == size else 1e305 + min(abs(s.y_before[i]) / s.flow.unit[i], 1e12) * 1e292
        if size > largest:
            largest, s.culprit = size, i
    return DIVERGED if largest > s.flow.bound else OK
