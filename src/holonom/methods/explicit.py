"""The stepper of the explicit Runge-Kutta methods, which also serves any other method at a fixed step."""

from functools import lru_cache
from typing import cast

import numpy as np

from holonom.codegen.kernels import call, compiled, copy, kernel
from holonom.codegen.structs import Floats, Function, Struct, aligned, shifted
from holonom.methods.explicit_programs import Programs
from holonom.methods.method import Method
from holonom.methods.stepper import (
    DIVERGED,
    LEFT_MANIFOLD,
    OK,
    ROUNDING,
    STEP_TOO_SMALL,
    Stepper,
    accept,
    check_bounds,
    next_time,
    step_too_small,
    weigh,
    weighted_norm,
)
from holonom.methods.tableaus import DOP853 as DOP853
from holonom.methods.tableaus import DOPRI5, EULER, RK4, SEMI_IMPLICIT_EULER
from holonom.methods.tableaus import Tableau as Tableau
from holonom.system.flow import Flow, project_state, rechoose_rows

VECTORIZE = True

_MOST_GROWTH = 8.0  # of the step, from one to the next


class StepRequest(Struct):
    """What a method's own attempt is told."""

    h: float  # the step to take, in s
    restarted: int  # 1 if y was set from outside, so that nothing that the method remembers still holds


class Explicit(Stepper):
    attempt: Function  # out = the state one step on from y; returns its count of further evaluations, or a failure
    own_attempt: int  # 1 if that is not a tableau's. The interpolant is then the cubic Hermite one
    request: StepRequest
    prepare: Function  # fits the interpolant between y and out
    evaluate: Function  # out = the interpolant at the share t of the step
    program_h: Floats  # (1,) the step, where the generated code reads it, in s
    squares: Floats  # (1,) Σ y² after a tableau's attempt
    first_rate: Floats  # (size,) y' at the start of the step
    last_rate: Floats  # (size,) and at its end
    errors: Floats  # (estimates, size) of the last attempt
    estimates: int  # 0, 1, or 2 for DOP853
    exponent: float  # one over the power of h in the error
    attempt_cost: int  # evaluations in an attempt
    dense_cost: int  # and in preparing the interpolant
    ends_with_rate: int  # 1 if an attempt works out `last_rate`
    has_last_rate: int  # 1 if `last_rate` is that of the present y
    prepared: int  # 1 if the interpolant is that of the last step
    last_log_error: float  # of the last step, with the error in tolerances

    tableau = cast(Tableau | None, None)  # unless it has an attempt of its own. An annotation would make this a field


@kernel
def step(s: Explicit, limit: float, _y: Floats, _out: Floats) -> int:
    """Attempt ever shorter steps until one is within the tolerance and can be projected."""
    flow = s.flow
    rechoose_rows(flow, s.t, s.y)
    copy(s.y, s.y_before, flow.size)
    if s.has_last_rate and not s.restarted:
        copy(s.last_rate, s.first_rate, flow.size)
    elif not s.own_attempt:
        call(flow.rate, s.t, s.y, s.first_rate)
        s.evaluations += 1
    s.request.restarted = s.restarted
    if s.restarted:
        s.last_log_error = 0.0
    s.restarted = s.prepared = s.has_last_rate = 0
    was_rejected = False
    while True:
        t = next_time(s, limit)
        h = s.request.h = s.program_h[0] = t - s.t
        outcome = call(s.attempt, s.t, s.y_before, s.y)
        s.evaluations += s.attempt_cost + max(outcome, 0)
        error = estimate(s, h) if s.dt == 0 else 0.0
        status = OK if error <= 1 else STEP_TOO_SMALL
        if outcome < 0:
            status = outcome
        if status == OK and (s.own_attempt or not s.squares[0] < flow.bound * flow.bound):
            status = check_bounds(s)
        if status == OK and not project_state(flow, t, s.y):
            status = LEFT_MANIFOLD
        if status == OK:
            break
        was_rejected = True
        s.rejected += 1
        s.h = h * (max(0.1, 0.9 * error**-s.exponent) if error > 1 else 0.25)
        if s.dt > 0 or status == DIVERGED or step_too_small(s):
            copy(s.y_before, s.y, flow.size)
            return status
    # A step that the limit cut short says nothing of how long the next may be.
    if s.dt == 0 and (t < limit or h > s.h):
        plan_next_step(s, h, error, was_rejected)
    accept(s, t)
    s.has_last_rate = s.ends_with_rate and not flow.projects
    return OK


@kernel
def plan_next_step(s: Explicit, h: float, error: float, was_rejected: bool) -> None:
    """h ← 0.8 h (error · (error / last error)^0.4)^−exponent, which is Gustafsson's predictive control.

    The second factor counts only where the error is on the rise. After a rejection the step doesn't grow.
    """
    log_error = np.log(max(error, 1e-12))
    rise = 0.0
    if error > 0.01 and not was_rejected:
        rise = min(max(0.4 * (log_error - s.last_log_error), 0.0), 1.6)
    most_growth = 1.0 if was_rejected else _MOST_GROWTH
    s.h = h * min(most_growth, 0.8 * np.exp(-s.exponent * (log_error + rise)))
    s.last_log_error = log_error


@kernel
def estimate(s: Explicit, h: float) -> float:
    """The error of the attempt, in tolerances. DOP853's is e₅² / √(e₅² + 0.01 e₃²), from those of orders 5 and 3."""
    weigh(s, h, s.tol, 4 * ROUNDING, 1.0)
    coarse = weighted_norm(s, shifted(s.errors, s.flow.size)) if s.estimates == 2 else 0.0
    error = weighted_norm(s, s.errors)
    if s.estimates == 2 and 0 < error < 1e100:
        # As a ratio, since the squares underflow where a motion has come to rest.
        error /= np.sqrt(1 + 0.01 * min(coarse / error, 1e100) ** 2)
    return np.inf if np.isnan(s.squares[0]) else error


@kernel
def interpolate(s: Explicit, t: float, _y: Floats, out: Floats) -> int:
    """out = y(t). The interpolant is fitted when it is first needed, since most steps hold no row."""
    if not s.prepared:
        if s.own_attempt:
            call(s.flow.rate, s.t_before, s.y_before, s.first_rate)
        if not s.has_last_rate:
            call(s.flow.rate, s.t, s.y, s.last_rate)
            s.evaluations += 1
        call(s.prepare, s.t_before, s.y_before, s.y)
        s.evaluations += s.dense_cost
        s.prepared = s.has_last_rate = 1
    return call(s.evaluate, (t - s.t_before) / (s.t - s.t_before), s.y_before, out)


_programs = lru_cache(maxsize=32)(Programs)


def explicit_stepper(tableau: Tableau, flow: Flow, lanes: int = 0) -> Explicit:
    """With `lanes`, the code is vectorised over so many runs, which the flow holds."""
    positions = 0
    if tableau.splits:
        # A plain ODE has no positions of its own: the first half of its state is taken for them.
        positions = flow.positions or flow.size // 2
    programs = _programs(tableau, flow.size, positions, lanes)
    work = aligned(programs.work.size, programs.rates[0].index)
    rate = flow.position_rate if tableau.splits else flow.rate

    s = Explicit(step=compiled(step), interpolate=compiled(interpolate), flow=flow, request=StepRequest())
    s.tableau = tableau
    s.attempt, s.prepare, s.evaluate = (
        code.bind(work, work, (), [rate] * len(code.targets))
        for code in (programs.attempt, programs.prepare, programs.evaluate)
    )
    s.program_h = work[programs.h.index :]
    s.squares = work[programs.squares.index :][:1]
    s.first_rate = work[programs.rates[0].index :]
    s.last_rate = work[programs.rates[programs.last_stage].index :]
    s.errors = work[programs.errors.index :]
    s.estimates = len(tableau.errors)
    s.exponent = 1 / max(tableau.error_order, 1)
    s.ends_with_rate = programs.ends_with_rate
    s.attempt_cost = programs.last_stage if programs.ends_with_rate else len(tableau.stages)
    s.dense_cost = len(tableau.dense_stages)
    return s


def with_attempt(flow: Flow, attempt: Function) -> Explicit:
    """A stepper around `attempt(t, y, out)`, which returns its count of evaluations or a failure.

    The attempt must be given the stepper's `request`, from which it learns its step.
    """
    s = explicit_stepper(EULER, flow)
    s.tableau = None
    s.own_attempt = 1
    s.attempt = attempt
    return s


def _method(name: str, order: int, tableau: Tableau) -> Method:
    def build(_problem: object, flow: Flow, _options: object) -> Stepper:
        return explicit_stepper(tableau, flow)

    orders = (order, order, order)
    return Method(name, "explicit", orders, bool(tableau.errors), build, splits=tableau.splits, kernels=(step,))


EXPLICIT_METHODS = (
    _method("euler", 1, EULER),
    _method("semi-implicit-euler", 1, SEMI_IMPLICIT_EULER),
    _method("rk4", 4, RK4),
    _method("dopri5", 5, DOPRI5),
    _method("dop853", 8, DOP853),
)
