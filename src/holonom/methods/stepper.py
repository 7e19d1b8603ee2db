"""What every method gives the driver, and the control of the step that they share."""

import math
from dataclasses import dataclass
from typing import cast

import numpy as np

from holonom.codegen.callbacks import Callback
from holonom.codegen.kernels import kernel
from holonom.codegen.structs import Code, Floats, Function, Struct, aligned
from holonom.methods.method import Method as Method  # users' own methods import these two from here
from holonom.methods.method import Option as Option
from holonom.system.flow import Flow

# How a step ended.
OK = 0
DIVERGED = -1
STEP_TOO_SMALL = -2
LEFT_MANIFOLD = -3
NO_CONVERGENCE = -4
NEEDS_CODE = 7  # the step has not been taken, and will be once Python has called `compile_rest`
JAMMED = -7  # a motion drives a joint into a stop

ROUNDING = 2.2e-16
SAME_TIME = 1e-7  # times that differ by less than this share of a fixed step are the same


@dataclass(frozen=True)
class StepSettings:
    dt: float | None  # the fixed step, in s
    tol: float | None  # the relative error that a controlled step may make
    span: float  # the length of the run, in s
    max_step: float  # in s
    time_scale: float = math.inf  # of the motion, in s. With it, the first step doesn't depend on when the run ends


class Stepper(Struct):
    """A method at work on one Flow. Times are in s."""

    step: Code  # step(limit) takes one step that doesn't pass the time `limit`, and returns how it ended
    interpolate: Code  # interpolate(t, out=) gives y at a time within the last step
    flow: Flow
    t: float  # the end of the last step
    y: Floats  # (size,) the state at t
    t_before: float  # the start of the last step
    y_before: Floats  # (size,) the state at t_before
    restarted: int  # 1 if y was set from outside, so that nothing that was worked out from it still holds
    dt: float  # the fixed step, or 0 under error control
    origin: float  # fixed steps count from this time, so that their ends gather no rounding
    taken: int  # whole fixed steps since the origin
    h: float  # the next step to try under error control
    max_step: float  # the longest step under error control
    tol: float  # the relative error that a step may make
    peak: Floats  # (size,) the largest size that each velocity has had, over its unit, in 1/s
    weight: Floats  # (size,) one over the error that each state may have in this step
    lands_on_rows: int  # 1 if steps must end at the rows' times, since the interpolant can't resolve what they show
    steps: int  # accepted so far
    rejected: int  # attempts that were thrown away
    evaluations: int  # of the equations
    culprit: int  # the index of the state that limited or spoilt the last attempt

    callback = cast(Callback | None, None)  # the Python that it calls. An annotation would make this a field

    def start(self, t: float, y: np.ndarray, settings: StepSettings) -> None:
        """Begin a run at (t, y)."""
        if self.y is None:
            self.y, self.y_before, self.peak, self.weight = (aligned(self.flow.size) for _ in range(4))
        self.dt = settings.dt or 0.0
        self.tol = settings.tol or 0.0
        self.max_step = settings.max_step
        self.h = min(1e-4 * min(settings.span, settings.time_scale), settings.max_step)
        self.steps = self.rejected = self.evaluations = 0
        self.peak[:] = 0.0
        self.place(t, y)

    def compile_rest(self) -> None:
        """Compile what only some runs need."""

    def observing(self, columns: Function) -> Function:
        """The function that writes a row, given that of the equations."""
        return columns

    def place(self, t: float, y: np.ndarray) -> None:
        """Set the time and the state from outside."""
        self.t = self.t_before = self.origin = t
        self.y[:] = y
        self.taken = 0
        self.restarted = 1


@kernel
def next_time(s: Stepper, limit: float) -> float:
    """Where the next attempt ends. A step that would all but reach the limit is stretched to it."""
    if s.dt > 0:
        t = s.origin + (s.taken + 1) * s.dt
        return limit if t > limit - SAME_TIME * s.dt else t
    h = min(s.h, s.max_step)
    return limit if s.t + 1.01 * h > limit else s.t + h


@kernel
def accept(s: Stepper, t: float) -> None:
    """Move the clock to t, the end of a step whose state is in y."""
    s.t_before = s.t
    s.t = t
    s.steps += 1
    # A step that was cut short leaves the fixed times as they are.
    if t >= s.origin + (s.taken + 1 - SAME_TIME) * s.dt:
        s.taken += 1


@kernel
def reach_of(flow: Flow, y: Floats) -> float:
    """max(1, maxᵢ |qᵢ| / unitᵢ − 20): how many times coarser the positions' rounding is than near the origin."""
    reach = 1.0
    for i in range(flow.positions):
        reach = max(reach, abs(y[i]) / flow.unit[i] - 20)
    return reach


@kernel
def weigh(s: Stepper, h: float, tol: float, noise: float, reach: float) -> None:
    """weightᵢ = 1 / (tol · scaleᵢ + roundingᵢ), for the step of length h from `y_before` to `y`.

    A position's scale is its unit, and that of a velocity or a user's state the largest that it has been. Nothing is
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
    negligible = noise * reach / h if flow.positions else 0.0
    for i in range(flow.positions, flow.controlled):
        scale = max(abs(y[i]), flow.unit[i] * max(s.peak[i], least))
        s.weight[i] = 1 / (max(tol, noise) * scale + negligible * flow.unit[i] + 1e-300)
    for k in range(flow.user_states):
        i = flow.user_index[k]
        scale = max(abs(y[i]), flow.unit[i] * s.peak[i])
        s.weight[i] = 1 / (max(tol, noise) * scale + 4 * noise * reach * flow.user_size[k] + 1e-300)


@kernel
def weighted_norm(s: Stepper, error: Floats) -> float:
    """maxᵢ |errorᵢ| weightᵢ, or infinity if any is not a number. That i becomes the culprit."""
    largest = 0.0
    for i in range(s.flow.controlled):
        size = abs(error[i]) * s.weight[i]
        if not size <= largest:
            largest = size
            s.culprit = i
            if np.isnan(size):
                return np.inf
    return largest


@kernel
def step_too_small(s: Stepper) -> bool:
    """Whether t + h can hardly be told from t."""
    return s.h < 8 * ROUNDING * abs(s.t) or s.h < 1e-100


@kernel
def check_bounds(s: Stepper) -> int:
    """DIVERGED if maxᵢ |yᵢ| / unitᵢ passes the flow's bound, and otherwise OK. That i becomes the culprit."""
    largest = 0.0
    for i in range(s.flow.controlled):
        size = abs(s.y[i]) / s.flow.unit[i]
        if np.isnan(size):
            # NaN spreads to every state, so among those blame the one that was largest before the step.
            size = 1e305 + min(abs(s.y_before[i]) / s.flow.unit[i], 1e12) * 1e292
        if size > largest:
            largest = size
            s.culprit = i
    return DIVERGED if largest > s.flow.bound else OK
