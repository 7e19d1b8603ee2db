"""The backward differentiation formulas of orders 1 to 5, with coefficients from the true times of the past steps."""

from typing import Any

import numpy as np

from holonom.codegen.kernels import call, compiled, copy, fill, kernel
from holonom.codegen.lowering import Compiled
from holonom.codegen.program import Place, Reader, Store
from holonom.codegen.structs import Floats, shifted
from holonom.equations.residuals import BY_RATE
from holonom.methods.implicit import INDEX, Implicit, commit, implicit_method, prepare_implicit, weigh_for_newton
from holonom.methods.method import (
    Option,
)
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
KEPT = HIGHEST + 2
_SAFETY = 0.05  # the formula whose error is estimated is also the one that is kept, unlike in the other methods
_RAMP = 1.15  # the growth of the first, short steps at a fixed dt


class Bdf(Implicit):
    newton: Newton
    highest: int
    order: int
    used_order: int
    known: int  # past points; the newest is first
    steady: int  # steps since the last change of step or order
    times: Floats
    history: Floats
    rest: Floats  # c and then the rest of w' = c w + rest
    error: Floats


@kernel
def extrapolate(s: Bdf, points: int, t: float, size: int, out: Floats) -> None:
    """The polynomial through the newest `points` of the history, as a change from the newest to keep its digits."""
    copy(s.history, out, size)
    for j in range(1, points):
        weight, past = 1.0, shifted(s.history, j * s.dae.size)
        for m in range(points):
            weight *= (t - s.times[m]) / (s.times[j] - s.times[m]) if m != j else 1.0
        for i in range(size):
            out[i] += weight * (past[i] - s.history[i])


@kernel
def correct(s: Bdf, t: float) -> bool:
    """Solve R(t, w, p'(t)) = 0, where p is the polynomial through w and the last `order` points."""
    n, size, c = s.newton, s.dae.size, 0.0
    fill(s.rest, size + 1)
    for j in range(s.order):
        c += 1 / (t - s.times[j])
        weight, past = 1 / (s.times[j] - t), shifted(s.history, j * size)
        for m in range(s.order):
            weight *= (t - s.times[m]) / (s.times[j] - s.times[m]) if m != j else 1.0
        for i in range(size if j else 0):
            s.rest[1 + i] += weight * (past[i] - s.history[i])
    s.rest[0] = c
    if abs(c - n.factors.coefficient[BY_RATE]) > 0.01 * c:
        set_first_order(n.factors, c)
        n.factored = 0
    extrapolate(s, min(s.order + 1, s.known), t, size, n.guess)
    copy(n.guess, s.y, s.flow.size)
    n.noise = weigh_for_newton(s, t - s.times[0], n.weight)
    converged = iterate(n, t)
    s.evaluations, s.culprit = n.evaluations, n.culprit
    return converged


@kernel
def estimate(s: Bdf, order: int, t: float) -> float:
    """The error that a formula of this order would have made, from how far the solution is from its prediction."""
    points = min(order + 1, s.known)
    extrapolate(s, points, t, s.flow.controlled, s.error)
    share = (t - s.times[0]) / (t - s.times[points - 1])
    for i in range(s.flow.controlled):
        s.error[i] = (s.newton.u[i] - s.error[i]) * share
    return weighted_norm(s, s.error)


@kernel
def remember(s: Bdf, t: float) -> None:
    size = s.dae.size
    for j in range(min(s.known, KEPT - 1), 0, -1):
        s.times[j] = s.times[j - 1]
        copy(shifted(s.history, (j - 1) * size), shifted(s.history, j * size), size)
    copy(s.newton.u, s.history, size)
    s.times[0], s.known, s.used_order = t, min(s.known + 1, KEPT), s.order


@kernel
def step(s: Bdf, limit: float, _y: Floats, _out: Floats) -> int:
    rechoose_rows(s.flow, s.t, s.y)
    if s.restarted:
        call(s.dae.initial, s.t, s.y, s.newton.state)
        copy(s.newton.state, s.history, s.dae.size)
        s.times[0], s.known, s.order, s.steady, s.newton.stale, s.restarted = s.t, 1, 1, 0, 1, 0
        s.newton.evaluations = s.evaluations
        if s.dt > 0:
            s.h = s.dt * (1.0 if s.highest == 1 else 1e-4)
        else:
            # A point on the tangent lets the first step be judged as the others are.
            s.times[1], s.known = s.t - s.h, 2
            for i in range(s.dae.size):
                rate = s.newton.state[s.dae.size + i] if i < s.flow.size else 0.0
                s.history[s.dae.size + i] = s.history[i] - s.h * rate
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
            s.order, s.h = min(s.known, s.highest), min(s.dt, s.h * (2.0 if s.highest == 1 else _RAMP))
            if t == end:
                return OK
        else:
            s.rejected, s.h = s.rejected + 1, (t - s.times[0]) / 4
            if s.h < 1e-9 * s.dt:
                break
    return NO_CONVERGENCE


@kernel
def controlled_step(s: Bdf, limit: float) -> int:
    while True:
        t = next_time(s, limit)
        # Two even steps to a limit disturb the formula less than a whole one and a sliver.
        t = (s.t + limit) / 2 if t < limit < 2 * t - s.t else t
        h, error = t - s.t, np.inf
        if correct(s, t):
            copy(s.newton.u, s.y, s.flow.size)
            weigh(s, h, _SAFETY * s.tol, 50 * ROUNDING, reach_of(s.flow, s.y_before))
            error = estimate(s, s.order, t)
        if error <= 1:
            break
        s.h = h * (max(0.1, 0.8 * error ** (-1 / (s.order + 1))) if error < np.inf else 0.25)
        s.order = max(1, s.order - 1) if s.steady == 0 else s.order
        s.rejected, s.steady = s.rejected + 1, 0
        if step_too_small(s):
            return STEP_TOO_SMALL
    best, order = (2 * error + 1e-12) ** (-1 / (s.order + 1)), s.order
    s.steady += 1
    if s.steady > s.order:
        for other in range(max(1, s.order - 1), min(s.highest, s.order + 1, s.known - 1) + 1):
            gain = ((2 if other <= s.order else 4) * estimate(s, other, t) + 1e-12) ** (-1 / (other + 1))
            if gain > best:
                best, order = gain, other
    remember(s, t)
    # Each change of step costs factorisations and some stability, so small gains are passed over.
    if best < 0.95 or (s.steady > s.order and (best > 1.3 or order != s.order)):
        s.h, s.order, s.steady = h * min(0.95 * best, 2.0 if order > 2 else 4.0), order, 1
    return OK


@kernel
def interpolate(s: Bdf, t: float, _y: Floats, out: Floats) -> int:
    extrapolate(s, min(s.used_order + 1, s.known), t, s.flow.size, out)
    return 0


def _build(problem: Any, flow: Flow, options: dict[str, Any]) -> Bdf:
    s = Bdf(step=compiled(step), interpolate=compiled(interpolate), highest=options.get("order", HIGHEST))
    size = prepare_implicit(s, problem, flow, options, 0.02 * _SAFETY).size
    s.newton, s.times, s.history = make_newton(s.dae, 2 * size), np.zeros(KEPT), np.zeros(KEPT * size)
    s.rest, s.error, reader, steps = np.zeros(size + 1), np.zeros(size), Reader(size), np.arange(size)
    w, newest, rest = (
        reader.read(Place(array, steps + start)) for array, start in (("y", 0), ("inputs", 0), ("work", 1))
    )
    rate = reader.read(Place("work", 0)) * (w - newest) + rest
    stores = [Store(w, Place("out", steps)), Store(rate, Place("out", size + steps))]
    s.newton.place = Compiled(reader.block(stores)).bind(s.rest, s.history)
    return s


def _build_euler(problem: Any, flow: Flow, options: dict[str, Any]) -> Bdf:
    return _build(problem, flow, options | {"order": 1})


_ORDER = Option("the highest order", choices=(1, 2, 3, 4, 5))
_LOW_INDEX = INDEX._replace(choices=(1, 2))
BDF_METHODS = (
    implicit_method("implicit-euler", 1, _build_euler, {"index": INDEX}, adaptive=False),
    implicit_method("bdf", 5, _build, {"index": _LOW_INDEX, "order": _ORDER}, adaptive=True),
)
