"""The backward differentiation formulas of orders 1 to 5, with coefficients from the true times of the past steps."""

import numpy as np

from holonom.codegen.kernels import call, compiled, copy, fill, kernel
from holonom.codegen.lowering import Compiled
from holonom.codegen.program import Place, Reader, Stage, Store
from holonom.codegen.structs import Floats, shifted
from holonom.equations.residuals import BY_RATE
from holonom.methods.implicit import (
    INDEX,
    Implicit,
    Problem,
    commit,
    implicit_method,
    prepare_implicit,
    weigh_for_newton,
    work_error,
)
from holonom.methods.method import Option, Options
from holonom.methods.newton import Newton, iterate, make_newton, set_first_order
from holonom.methods.stepper import (
    NO_CONVERGENCE,
    OK,
    ROUNDING,
    STEP_TOO_SMALL,
    accept,
    next_time,
    reach_of,
    step_too_small,
    weigh,
    weighted_norm,
)
from holonom.system.flow import Flow, rechoose_rows

HIGHEST = 5
KEPT = HIGHEST + 2  # past points
_SAFETY = 0.05  # the formula whose error is estimated is also the one that is kept, unlike in the other methods
_RAMP = 1.15  # the growth of the first, short steps at a fixed dt


class Bdf(Implicit):
    """The size is the Dae's."""

    newton: Newton
    highest: int  # the highest order that it may use
    order: int  # of the next step
    used_order: int  # of the last step
    known: int  # past points
    steady: int  # steps since the last change of step or order
    times: Floats  # (KEPT,) of the past points, the newest first, in s
    history: Floats  # (KEPT, size) w at those times
    formula: Floats  # (1 + size,) c and then r, where the formula is w' = c (w − w_newest) + r
    error: Floats  # (size,) scratch


@kernel
def lagrange(s: Bdf, points: int, j: int, t: float, factor: float) -> float:
    """factor · Πₘ (t − tₘ) / (tⱼ − tₘ), over the newest `points` but j."""
    for m in range(points):
        if m != j:
            factor *= (t - s.times[m]) / (s.times[j] - s.times[m])
    return factor


@kernel
def extrapolate(s: Bdf, points: int, t: float, size: int, out: Floats) -> None:
    """out = w₀ + Σⱼ Lⱼ(t) (wⱼ − w₀): the polynomial through the newest `points`, in a form that keeps its digits."""
    copy(s.history, out, size)
    for j in range(1, points):
        weight = lagrange(s, points, j, t, 1.0)
        past = shifted(s.history, j * s.dae.size)
        for i in range(size):
            out[i] += weight * (past[i] - s.history[i])


@kernel
def correct(s: Bdf, t: float) -> bool:
    """Solve R(t, w, p'(t)) = 0, where p is the polynomial through w and the last `order` points."""
    newton, size = s.newton, s.dae.size
    c = 0.0
    for j in range(s.order):
        c += 1 / (t - s.times[j])
    s.formula[0] = c
    rest = shifted(s.formula, 1)
    fill(rest, size)
    for j in range(1, s.order):
        weight = lagrange(s, s.order, j, t, 1 / (s.times[j] - t))
        past = shifted(s.history, j * size)
        for i in range(size):
            rest[i] += weight * (past[i] - s.history[i])
    if abs(c - newton.factors.coefficient[BY_RATE]) > 0.01 * c:
        set_first_order(newton.factors, c)
        newton.factored = 0
    extrapolate(s, min(s.order + 1, s.known), t, size, newton.guess)
    copy(newton.guess, s.y, s.flow.size)
    newton.noise = weigh_for_newton(s, t - s.times[0], newton.weight)
    converged = iterate(newton, t)
    s.evaluations = newton.evaluations
    s.culprit = newton.culprit
    return converged


@kernel
def estimate(s: Bdf, order: int, t: float) -> float:
    """The error that a formula of this order would have made, in tolerances: (w − prediction) h / (t − t_oldest)."""
    points = min(order + 1, s.known)
    size = s.drive_work + 1 if s.inertia else s.flow.controlled
    extrapolate(s, points, t, size, s.error)
    share = (t - s.times[0]) / (t - s.times[points - 1])
    for i in range(size):
        s.error[i] = (s.newton.u[i] - s.error[i]) * share
    error = weighted_norm(s, s.error)
    return max(error, work_error(s, s.error[s.drive_work])) if s.inertia else error


@kernel
def remember(s: Bdf, t: float) -> None:
    """Put Newton's solution at the front of the history."""
    size = s.dae.size
    for j in range(min(s.known, KEPT - 1), 0, -1):
        s.times[j] = s.times[j - 1]
        copy(shifted(s.history, (j - 1) * size), shifted(s.history, j * size), size)
    copy(s.newton.u, s.history, size)
    s.times[0] = t
    s.known = min(s.known + 1, KEPT)
    s.used_order = s.order


@kernel
def restart(s: Bdf) -> None:
    """Forget the past, and begin at order 1 from y."""
    size = s.dae.size
    call(s.dae.initial, s.t, s.y, s.newton.state)
    copy(s.newton.state, s.history, size)
    s.times[0] = s.t
    s.known = s.order = 1
    s.steady = s.restarted = 0
    s.newton.stale = 1
    s.newton.evaluations = s.evaluations
    if s.dt > 0:
        s.h = s.dt if s.highest == 1 else 1e-4 * s.dt
    else:
        # A point on the tangent lets the first step be judged as the others are.
        s.times[1] = s.t - s.h
        s.known = 2
        for i in range(size):
            rate = s.newton.state[size + i] if i < s.flow.size else 0.0
            s.history[size + i] = s.history[i] - s.h * rate


@kernel
def step(s: Bdf, limit: float, _y: Floats, _out: Floats) -> int:
    rechoose_rows(s.flow, s.t, s.y)
    if s.restarted:
        restart(s)
    copy(s.y, s.y_before, s.flow.size)
    status = fixed_step(s, next_time(s, limit)) if s.dt > 0 else controlled_step(s, limit)
    if status == OK:
        status = commit(s, s.times[0], s.history, s.highest == 1)
    if status != OK:
        copy(s.y_before, s.y, s.flow.size)
        s.restarted = 1
        return status
    accept(s, s.times[0])
    return OK


@kernel
def fixed_step(s: Bdf, end: float) -> int:
    """The formula needs a past, so the order and the step are raised together from a short first step."""
    for _ in range(10_000):
        pieces = np.ceil((end - s.times[0]) / s.h - 1e-6)
        t = end if pieces <= 1 else s.times[0] + (end - s.times[0]) / pieces
        if correct(s, t):
            remember(s, t)
            s.order = min(s.known, s.highest)
            s.h = min(s.dt, s.h * (2.0 if s.highest == 1 else _RAMP))
            if t == end:
                return OK
        else:
            s.rejected += 1
            s.h = (t - s.times[0]) / 4
            if s.h < 1e-9 * s.dt:
                break
    return NO_CONVERGENCE


@kernel
def controlled_step(s: Bdf, limit: float) -> int:
    """Attempt ever shorter steps until one is within the tolerance, and then plan the next."""
    while True:
        t = next_time(s, limit)
        if t < limit < 2 * t - s.t:
            t = (s.t + limit) / 2  # two even steps disturb the formula less than a whole one and a sliver
        h = t - s.t
        error = np.inf
        if correct(s, t):
            copy(s.newton.u, s.y, s.flow.size)
            weigh(s, h, _SAFETY * s.tol, 50 * ROUNDING, reach_of(s.flow, s.y_before))
            error = estimate(s, s.order, t)
        if error <= 1:
            break
        s.h = h * (max(0.1, 0.8 * error ** (-1 / (s.order + 1))) if error < np.inf else 0.25)
        if s.steady == 0:
            s.order = max(1, s.order - 1)
        s.rejected += 1
        s.steady = 0
        if step_too_small(s):
            return STEP_TOO_SMALL
    # The next step may be error^(−1 / (order + 1)) times this one, at whichever order gains the most.
    best_order = s.order
    best_gain = (2 * error + 1e-12) ** (-1 / (s.order + 1))
    s.steady += 1
    if s.steady > s.order:
        for order in range(max(1, s.order - 1), min(s.highest, s.order + 1, s.known - 1) + 1):
            margin = 2 if order <= s.order else 4
            gain = (margin * estimate(s, order, t) + 1e-12) ** (-1 / (order + 1))
            if gain > best_gain:
                best_gain, best_order = gain, order
    remember(s, t)
    # Each change of step costs factorisations and some stability, so small gains are passed over.
    if best_gain < 0.95 or (s.steady > s.order and (best_gain > 1.3 or best_order != s.order)):
        s.h = h * min(0.95 * best_gain, 2.0 if best_order > 2 else 4.0)
        s.order = best_order
        s.steady = 1
    return OK


@kernel
def interpolate(s: Bdf, t: float, _y: Floats, out: Floats) -> int:
    extrapolate(s, min(s.used_order + 1, s.known), t, s.flow.size, out)
    return 0


def _build(problem: Problem, flow: Flow, options: Options) -> Bdf:
    s = Bdf(step=compiled(step), interpolate=compiled(interpolate), highest=options.get("order", HIGHEST))
    size = prepare_implicit(s, problem, flow, options, 0.02 * _SAFETY).size
    s.times = np.zeros(KEPT)
    s.history = np.zeros(KEPT * size)
    s.formula = np.zeros(1 + size)
    s.error = np.zeros(size)
    s.newton = make_newton(s.dae, 2 * size)
    s.newton.place = Compiled(_placing(size)).bind(s.formula, s.history)
    return s


def _placing(size: int) -> list[Stage]:
    """From w in `y`, the formula in `work` and the history in `inputs`, to w and w' in `out`."""
    reader, entries = Reader(size), np.arange(size)
    w = reader.read(Place("y", entries))
    newest = reader.read(Place("inputs", entries))
    rest = reader.read(Place("work", 1 + entries))
    rate = reader.read(Place("work", 0)) * (w - newest) + rest
    return reader.block([Store(w, Place("out", entries)), Store(rate, Place("out", size + entries))])


def _build_euler(problem: Problem, flow: Flow, options: Options) -> Bdf:
    return _build(problem, flow, {**options, "order": 1})


_ORDER = Option("the highest order", choices=(1, 2, 3, 4, 5))
_LOW_INDEX = INDEX._replace(choices=(1, 2))
BDF_METHODS = (
    implicit_method("implicit-euler", 1, _build_euler, {"index": INDEX}, adaptive=False),
    implicit_method("bdf", 5, _build, {"index": _LOW_INDEX, "order": _ORDER}, adaptive=True),
)
