"""Radau IIA of order 5, after Hairer and Wanner's RADAU5 (Solving Ordinary Differential Equations II, IV.8)."""

from typing import Any

import numpy as np

from holonom.codegen.kernels import call, compiled, copy, fill, kernel
from holonom.codegen.structs import Floats, shifted
from holonom.linalg.lu import ComplexFactors, RealFactors, factor_lu, factors_for, solve_lu, substitute_lu
from holonom.methods.implicit import INDEX, Implicit, commit, implicit_method, prepare_implicit, weigh_for_newton
from holonom.methods.newton import CONVERGED, FAILED, MOST_ITERATIONS, judge, set_first_order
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
from holonom.system.implicit_form import follow_mask


class Radau(Implicit):
    """`z` holds the three stages less w₀. T⁻¹ A⁻¹ T is γ beside the block [α −β; β α]."""

    real: RealFactors
    pair: ComplexFactors
    gamma: float
    alpha: float
    beta: float
    nodes: Floats
    tableau: Floats  # A
    rates: Floats  # A⁻¹
    to_modes: Floats
    from_modes: Floats
    embedded: Floats
    w: Floats
    z: Floats
    start_before: Floats  # the last accepted step, whose collocation polynomial is the interpolant and the next guess
    z_before: Floats
    time_before: float
    h_before: float
    state: Floats
    residuals: Floats
    newton_weight: Floats
    has_loops: int
    direct: int  # this step is taken on the ODE that is left once the multipliers are solved for
    stale: int
    factored_for: float
    iterations: int
    last_error: float


@kernel
def collocate(s: Radau, t: float, size: int, out: Floats) -> None:
    x = (t - s.time_before) / s.h_before
    copy(s.start_before, out, size)
    for j in range(3):
        weight, z = x / s.nodes[j], shifted(s.z_before, j * s.dae.size)
        for m in range(3):
            weight *= (x - s.nodes[m]) / (s.nodes[j] - s.nodes[m]) if m != j else 1.0
        for i in range(size):
            out[i] += weight * z[i]


@kernel
def place(s: Radau, stage: int, row: Floats, h: float) -> None:
    """w and w' at a stage, or at the start if `stage` is negative."""
    n, z = s.dae.size, s.z
    for i in range(n):
        s.state[i] = s.w[i] + (z[stage * n + i] if stage >= 0 else 0.0)
        s.state[n + i] = (row[0] * z[i] + row[1] * z[n + i] + row[2] * z[2 * n + i]) / h


@kernel
def newton_change(s: Radau, t: float, h: float) -> float:
    """One iteration, as one real and one complex system. Returns the size of the change."""
    n, p, r, a, b = s.dae.size, s.dae.matrix.pattern, s.residuals, s.to_modes, s.from_modes
    for stage in range(3):
        place(s, stage, shifted(s.rates, 3 * stage), h)
        call(s.dae.residual, t + s.nodes[stage] * h, s.state, shifted(r, stage * n))
    s.evaluations += 3
    for k in range(n):
        r0, r1, r2 = r[p.unknown[k]], r[n + p.unknown[k]], r[2 * n + p.unknown[k]]
        s.real.x[k] = a[0] * r0 + a[1] * r1 + a[2] * r2
        s.pair.x[k] = complex(a[3] * r0 + a[4] * r1 + a[5] * r2, a[6] * r0 + a[7] * r1 + a[8] * r2)
    substitute_lu(p, s.real)
    substitute_lu(p, s.pair)
    size = 0.0
    for k in range(n):
        i = p.unknown[k]
        for j in range(3):
            change = b[3 * j] * s.real.x[k] + b[3 * j + 1] * s.pair.x[k].real + b[3 * j + 2] * s.pair.x[k].imag
            s.z[j * n + i] -= change
            if not abs(change) * s.newton_weight[i] <= size and size == size:
                size, s.culprit = abs(change) * s.newton_weight[i], i
    return size


@kernel
def direct_change(s: Radau, t: float, h: float) -> float:
    """One fixed-point iteration. It carries a step across a singular pose, where a row of G changes its sign."""
    n, r, size = s.dae.size, s.residuals, 0.0
    for stage in range(3):
        place(s, stage, s.rates, h)
        call(s.flow.rate, t + s.nodes[stage] * h, s.state, shifted(r, stage * n))
    s.evaluations += 3
    for j in range(3):
        a = shifted(s.tableau, 3 * j)
        for i in range(s.flow.size):
            z = h * (a[0] * r[i] + a[1] * r[n + i] + a[2] * r[2 * n + i])
            change, s.z[j * n + i] = abs(z - s.z[j * n + i]) * s.newton_weight[i], z
            size = change if not change <= size and size == size else size
    return size


@kernel
def solve_stages(s: Radau, t: float, h: float) -> bool:
    n = s.dae.size
    if follow_mask(s.dae):
        s.factored_for = 0.0
    noise = weigh_for_newton(s, h, s.newton_weight)
    for _ in range(2):
        fresh, last = s.stale, 0.0
        fill(s.z, 3 * n)
        for j in range(3 if s.h_before > 0 else 0):
            collocate(s, t + s.nodes[j] * h, n, s.state)
            for i in range(n):
                s.z[j * n + i] = s.state[i] - s.w[i]
        if s.stale and not s.direct:
            # Taken in the middle of the step, it is nearest to all three stages.
            place(s, 1, shifted(s.rates, 3), h)
            call(s.dae.jacobian, t + s.nodes[1] * h, s.state, s.dae.matrix.values)
            s.stale, s.factored_for = 0, 0.0
        if abs(h - s.factored_for) > 1e-6 * h and not s.direct:
            set_first_order(s.real, s.gamma / h)
            set_first_order(s.pair, complex(s.alpha / h, s.beta / h))
            factor_lu(s.dae.matrix, s.real)
            factor_lu(s.dae.matrix, s.pair)
            s.factored_for = h
        for iteration in range(MOST_ITERATIONS if s.dt == 0 and not s.direct else 4 * MOST_ITERATIONS):
            size = direct_change(s, t, h) if s.direct else newton_change(s, t, h)
            verdict, last = judge(iteration, size, last, noise), size
            if verdict == CONVERGED:
                s.iterations, s.stale = min(iteration + 1, MOST_ITERATIONS), iteration > 2 or s.direct
                return True
            if verdict == FAILED:
                break
        s.stale = 1
        if fresh or s.direct:
            break
    return False


@kernel
def estimate(s: Radau, h: float) -> float:
    """The embedded formula's error, filtered by the real factors so that stiff parts don't count."""
    n = s.dae.size
    for i in range(s.flow.size):
        s.y[i] = s.w[i] + s.z[2 * n + i]
    # The estimate is of order 3 and the solution of order 5. RADAU5 allows for that in the same way.
    weigh(s, h, max(s.tol, 0.03 * s.tol**0.75), 50 * ROUNDING, reach_of(s.flow, s.y_before))
    place(s, -1, s.embedded, h)
    if s.direct:
        call(s.flow.rate, s.t, s.state, s.residuals)
        for i in range(s.flow.controlled):
            s.residuals[i] = (s.state[n + i] - s.residuals[i]) * h / s.gamma
        return weighted_norm(s, s.residuals)
    for again in range(2):
        call(s.dae.residual, s.t, s.state, s.residuals)
        solve_lu(s.dae.matrix.pattern, s.real, s.residuals)
        for i in range(n if again == 0 else 0):
            s.state[i] -= s.residuals[i]
        # At index 3 the velocities are one order behind, so they are judged by how far they move the positions.
        for i in range(s.flow.positions, s.flow.controlled if s.dae.index == 3 else 0):
            s.weight[i] = min(s.weight[i], h / (s.tol**0.75 * 0.03 * s.flow.unit[i]))
        error = weighted_norm(s, s.residuals)
        if error <= 1 or s.last_error > 0:
            break
    return error


@kernel
def advance(s: Radau, t: float, h: float) -> None:
    n = s.dae.size
    copy(s.w, s.start_before, n)
    copy(s.z, s.z_before, 3 * n)
    s.time_before, s.h_before = t, h
    for i in range(n):
        s.w[i] += s.z[2 * n + i]


@kernel
def renew_multipliers(s: Radau, t: float) -> None:
    n = s.dae.size
    call(s.dae.initial, t, s.y, s.state)
    for i in range(s.flow.size, n):
        s.w[i] = s.start_before[i] = s.state[i]
        s.z_before[i] = s.z_before[n + i] = s.z_before[2 * n + i] = 0.0


@kernel
def step(s: Radau, limit: float, _y: Floats, _out: Floats) -> int:
    rechoose_rows(s.flow, s.t, s.y)
    if s.restarted:
        call(s.dae.initial, s.t, s.y, s.state)
        copy(s.state, s.w, s.dae.size)
        s.h_before, s.stale, s.last_error, s.restarted = 0.0, 1, 0.0, 0
    copy(s.y, s.y_before, s.flow.size)
    status, s.direct = OK, 0
    while status == OK:
        t = next_time(s, limit)
        h, error = t - s.t, np.inf
        if solve_stages(s, s.t, h):
            error = estimate(s, h) if s.dt == 0 else 0.0
        if error <= 1:
            break
        s.direct = s.has_loops and not s.direct
        if s.direct:
            continue
        s.rejected, s.last_error = s.rejected + 1, 0.0
        s.h = h * (max(0.1, 0.8 * error**-0.25) if error < np.inf else 0.4)
        if s.dt > 0:
            limit = s.t + h / 2
        status = (NO_CONVERGENCE if s.dt > 0 else STEP_TOO_SMALL) if step_too_small(s) or h < 1e-9 * s.dt else OK
    if status == OK:
        gain = 0.9 * (2 * MOST_ITERATIONS + 1) / (2 * MOST_ITERATIONS + s.iterations) * max(error, 1e-10) ** -0.25
        if s.last_error > 0:
            gain *= min(1.0, h / s.h_before * (s.last_error / max(error, 1e-10)) ** 0.25)
        if t < limit or gain * h > s.h:
            # A small gain isn't worth new factors.
            s.h = h if 1 <= gain <= 1.2 and not s.stale else h * min(max(gain, 0.2), 6.0)
        s.last_error = max(error, 1e-2)
        advance(s, s.t, h)
        status = commit(s, t, s.w, s.direct != 0)
        if s.direct:
            renew_multipliers(s, t)
    if status != OK:
        copy(s.y_before, s.y, s.flow.size)
        s.restarted = 1
        return status
    accept(s, t)
    return OK


@kernel
def interpolate(s: Radau, t: float, _y: Floats, out: Floats) -> int:
    collocate(s, t, s.flow.size, out)
    return 0


def _build(problem: Any, flow: Flow, options: dict[str, Any]) -> Radau:
    s = Radau(step=compiled(step), interpolate=compiled(interpolate))
    dae, root = prepare_implicit(s, problem, flow, options, 0.1), np.sqrt(6)
    s.real, s.pair = factors_for(dae.matrix, RealFactors), factors_for(dae.matrix, ComplexFactors)
    s.nodes, powers = np.array([(4 - root) / 10, (4 + root) / 10, 1]), np.arange(1, 4)
    # The derivative at each node of the polynomial that is 0 at the start and z at the nodes.
    s.rates = powers * s.nodes[:, None] ** (powers - 1) @ np.linalg.inv(s.nodes[:, None] ** powers)
    s.tableau, s.has_loops = np.linalg.inv(s.rates), dae.has_loops and not s.lands_on_rows
    values, vectors = np.linalg.eig(s.rates)
    real, pair = abs(values.imag).argmin(), values.imag.argmax()
    s.gamma, s.alpha, s.beta = values[real].real, values[pair].real, values[pair].imag
    s.from_modes = np.column_stack([vectors[:, real].real, vectors[:, pair].real, -vectors[:, pair].imag])
    s.to_modes, s.embedded = np.linalg.inv(s.from_modes), np.array([13 + 7 * root, 13 - 7 * root, 1]) / 3
    s.w, s.start_before, s.newton_weight = np.zeros((3, dae.size))
    s.z, s.z_before, s.residuals, s.state = np.zeros((4, 3 * dae.size))
    return s


RADAU = implicit_method("radau", 5, _build, {"index": INDEX}, adaptive=True)
