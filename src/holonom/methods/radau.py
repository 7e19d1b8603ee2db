"""Radau IIA of order 5, after Hairer and Wanner's RADAU5 (Solving Ordinary Differential Equations II, IV.8)."""

import numpy as np

from holonom.codegen.kernels import call, compiled, copy, fill, kernel
from holonom.codegen.structs import Floats, shifted
from holonom.linalg.lu import ComplexFactors, RealFactors, factor_lu, factors_for, solve_lu, substitute_lu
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
from holonom.methods.method import Options
from holonom.methods.newton import CONVERGED, FAILED, MOST_ITERATIONS, convergence, is_worse, set_first_order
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

_START = -1  # in place of a stage


class Radau(Implicit):
    """Solves R(t + cᵢ h, w + zᵢ, (A⁻¹ z)ᵢ / h) = 0 for the three stages. The size n is the Dae's.

    T⁻¹ A⁻¹ T is γ beside the block [α −β; β α], so an iteration is one real and one complex system of size n.
    """

    real: RealFactors  # of the iteration matrix at γ / h
    pair: ComplexFactors  # and at (α + i β) / h
    gamma: float
    alpha: float
    beta: float
    nodes: Floats  # (3,) c
    tableau: Floats  # (3, 3) A
    rates: Floats  # (3, 3) A⁻¹
    to_modes: Floats  # (3, 3) T⁻¹
    from_modes: Floats  # (3, 3) T
    embedded: Floats  # (3,) the weights of z in the embedded formula's w' at the start
    w: Floats  # (n,) at the start of the step
    z: Floats  # (3, n) the stages, less w
    # The last accepted step, whose collocation polynomial is the interpolant and the next guess:
    start_before: Floats  # (n,) its w
    z_before: Floats  # (3, n) its z
    time_before: float  # its start, in s
    h_before: float  # its length in s, or 0 if there is none
    state: Floats  # (2, n) w and w' at one stage
    residuals: Floats  # (3, n)
    newton_weight: Floats  # (n,) one over the tolerance of each unknown
    has_loops: int  # 1 if a step that fails is tried again as `direct`
    direct: int  # 1 if this step is taken on the ODE that is left once the multipliers are solved for
    stale: int  # 1 if the Jacobian must be worked out again
    factored_for: float  # the step of the present factors in s, or 0 if there are none
    iterations: int  # that the last attempt took
    last_error: float  # of the last step in tolerances, or 0 after a start or a rejection


@kernel
def collocate(s: Radau, t: float, size: int, out: Floats) -> None:
    """out = w + Σⱼ Lⱼ(t) zⱼ, the collocation polynomial of the last step."""
    x = (t - s.time_before) / s.h_before
    copy(s.start_before, out, size)
    for j in range(3):
        z = shifted(s.z_before, j * s.dae.size)
        weight = x / s.nodes[j]
        for m in range(3):
            if m != j:
                weight *= (x - s.nodes[m]) / (s.nodes[j] - s.nodes[m])
        for i in range(size):
            out[i] += weight * z[i]


@kernel
def place(s: Radau, stage: int, row: Floats, h: float) -> None:
    """state = (w + z_stage, row · z / h), which are w and w' at a stage or at the _START."""
    n, z = s.dae.size, s.z
    for i in range(n):
        s.state[i] = s.w[i] + (z[stage * n + i] if stage != _START else 0.0)
        s.state[n + i] = (row[0] * z[i] + row[1] * z[n + i] + row[2] * z[2 * n + i]) / h


@kernel
def newton_change(s: Radau, t: float, h: float) -> float:
    """z ← z − T J⁻¹ T⁻¹ R, as one real and one complex system. Returns the weighted size of the change."""
    n, p = s.dae.size, s.dae.matrix.pattern
    r = s.residuals
    a, b = s.to_modes, s.from_modes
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
            if is_worse(abs(change) * s.newton_weight[i], size):
                size = abs(change) * s.newton_weight[i]
                s.culprit = i
    return size


@kernel
def direct_change(s: Radau, t: float, h: float) -> float:
    """z ← h A f(w + z). This carries a step across a singular pose, where a row of G changes its sign."""
    n, r = s.dae.size, s.residuals
    size = 0.0
    for stage in range(3):
        place(s, stage, s.rates, h)
        call(s.flow.rate, t + s.nodes[stage] * h, s.state, shifted(r, stage * n))
    s.evaluations += 3
    for j in range(3):
        a = shifted(s.tableau, 3 * j)
        for i in range(s.flow.size):
            z = h * (a[0] * r[i] + a[1] * r[n + i] + a[2] * r[2 * n + i])
            change = abs(z - s.z[j * n + i]) * s.newton_weight[i]
            s.z[j * n + i] = z
            if is_worse(change, size):
                size = change
    return size


@kernel
def guess_stages(s: Radau, t: float, h: float) -> None:
    """z from the last step's polynomial, or zero if there is none."""
    n = s.dae.size
    fill(s.z, 3 * n)
    if s.h_before > 0:
        for j in range(3):
            collocate(s, t + s.nodes[j] * h, n, s.state)
            for i in range(n):
                s.z[j * n + i] = s.state[i] - s.w[i]


@kernel
def update_factors(s: Radau, t: float, h: float) -> None:
    """Work out the Jacobian if it is stale, and factor the two matrices if that or the step has changed."""
    if s.stale:
        # Taken in the middle of the step, it is nearest to all three stages.
        place(s, 1, shifted(s.rates, 3), h)
        call(s.dae.jacobian, t + s.nodes[1] * h, s.state, s.dae.matrix.values)
        s.stale = 0
        s.factored_for = 0.0
    if abs(h - s.factored_for) > 1e-6 * h:
        set_first_order(s.real, s.gamma / h)
        set_first_order(s.pair, complex(s.alpha / h, s.beta / h))
        factor_lu(s.dae.matrix, s.real)
        factor_lu(s.dae.matrix, s.pair)
        s.factored_for = h


@kernel
def solve_stages(s: Radau, t: float, h: float) -> bool:
    """Solve for z, with the Jacobian at hand if that will do, and otherwise with a new one."""
    if follow_mask(s.dae):
        s.factored_for = 0.0
    noise = weigh_for_newton(s, h, s.newton_weight)
    # Where a shorter step is no way out, it pays to iterate for longer.
    most_iterations = MOST_ITERATIONS if s.dt == 0 and not s.direct else 4 * MOST_ITERATIONS
    for _ in range(2):
        has_new_jacobian = s.stale
        guess_stages(s, t, h)
        if not s.direct:
            update_factors(s, t, h)
        last = 0.0
        for iteration in range(most_iterations):
            size = direct_change(s, t, h) if s.direct else newton_change(s, t, h)
            verdict = convergence(iteration, size, last, noise)
            if verdict == CONVERGED:
                s.iterations = min(iteration + 1, MOST_ITERATIONS)
                s.stale = iteration > 2 or s.direct
                return True
            if verdict == FAILED:
                break
            last = size
        s.stale = 1
        if has_new_jacobian or s.direct:
            break
    return False


@kernel
def estimate(s: Radau, h: float) -> float:
    """The embedded formula's error in tolerances, filtered by the real factors so that stiff parts don't count."""
    n = s.dae.size
    for i in range(s.flow.size):
        s.y[i] = s.w[i] + s.z[2 * n + i]
    # The estimate is of order 3 and the solution of order 5. RADAU5 allows for that in the same way.
    weigh(s, h, max(s.tol, 0.03 * s.tol**0.75), 50 * ROUNDING, reach_of(s.flow, s.y_before))
    place(s, _START, s.embedded, h)
    if s.direct:
        call(s.flow.rate, s.t, s.state, s.residuals)
        for i in range(s.flow.controlled):
            s.residuals[i] = (s.state[n + i] - s.residuals[i]) * h / s.gamma
        return weighted_norm(s, s.residuals)
    if s.dae.index == 3:
        # The velocities are one order behind, so they are judged by how far they move the positions.
        for i in range(s.flow.positions, s.flow.controlled - s.flow.user_states):
            s.weight[i] = min(s.weight[i], h / (s.tol**0.75 * 0.03 * s.flow.unit[i]))
    error = filtered_error(s)
    if not (error <= 1 or s.last_error > 0):
        # After a start or a rejection, stiff parts may need the filter twice.
        for i in range(n):
            s.state[i] -= s.residuals[i]
        error = filtered_error(s)
    return error


@kernel
def filtered_error(s: Radau) -> float:
    """residuals = J⁻¹ R(t, state), with the real factors. Returns their weighted norm."""
    call(s.dae.residual, s.t, s.state, s.residuals)
    solve_lu(s.dae.matrix.pattern, s.real, s.residuals)
    error = weighted_norm(s, s.residuals)
    return max(error, work_error(s, s.residuals[s.drive_work])) if s.inertia else error


@kernel
def advance(s: Radau, t: float, h: float) -> None:
    """w ← w + z₃, and keep the step's polynomial."""
    n = s.dae.size
    copy(s.w, s.start_before, n)
    copy(s.z, s.z_before, 3 * n)
    s.time_before, s.h_before = t, h
    for i in range(n):
        s.w[i] += s.z[2 * n + i]


@kernel
def renew_multipliers(s: Radau, t: float) -> None:
    """A direct step leaves the multipliers behind, so work them out from y."""
    n = s.dae.size
    call(s.dae.initial, t, s.y, s.state)
    for i in range(s.flow.size, n):
        s.w[i] = s.start_before[i] = s.state[i]
        s.z_before[i] = s.z_before[n + i] = s.z_before[2 * n + i] = 0.0


@kernel
def plan_next_step(s: Radau, h: float, error: float, cut_short: bool) -> None:
    """h ← 0.9 h error^−¼, less if Newton was slow or the error is on the rise (Gustafsson's predictive control)."""
    gain = 0.9 * (2 * MOST_ITERATIONS + 1) / (2 * MOST_ITERATIONS + s.iterations) * max(error, 1e-10) ** -0.25
    if s.last_error > 0:
        gain *= min(1.0, h / s.h_before * (s.last_error / max(error, 1e-10)) ** 0.25)
    if not cut_short or gain * h > s.h:
        # A small gain isn't worth new factors.
        s.h = h if 1 <= gain <= 1.2 and not s.stale else h * min(max(gain, 0.2), 6.0)
    s.last_error = max(error, 1e-2)


@kernel
def step(s: Radau, limit: float, _y: Floats, _out: Floats) -> int:
    """Attempt ever shorter steps until one converges and is within the tolerance."""
    rechoose_rows(s.flow, s.t, s.y)
    if s.restarted:
        call(s.dae.initial, s.t, s.y, s.state)
        copy(s.state, s.w, s.dae.size)
        s.h_before = s.last_error = 0.0
        s.stale = 1
        s.restarted = 0
    copy(s.y, s.y_before, s.flow.size)
    s.direct = 0
    status = OK
    while status == OK:
        t = next_time(s, limit)
        h = t - s.t
        error = np.inf
        if solve_stages(s, s.t, h):
            error = estimate(s, h) if s.dt == 0 else 0.0
        if error <= 1:
            break
        if s.has_loops and not s.direct:
            s.direct = 1  # the step may cross a singular pose, so try it that way before a shorter one
            continue
        s.direct = 0
        s.rejected += 1
        s.last_error = 0.0
        s.h = h * (max(0.1, 0.8 * error**-0.25) if error < np.inf else 0.4)
        if s.dt > 0:
            limit = s.t + h / 2
        if step_too_small(s) or h < 1e-9 * s.dt:
            status = NO_CONVERGENCE if s.dt > 0 else STEP_TOO_SMALL
    if status == OK:
        plan_next_step(s, h, error, t >= limit)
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


def _build(problem: Problem, flow: Flow, options: Options) -> Radau:
    s = Radau(step=compiled(step), interpolate=compiled(interpolate))
    dae = prepare_implicit(s, problem, flow, options, 0.1)
    s.has_loops = dae.has_loops and not s.lands_on_rows
    s.real = factors_for(dae.matrix, RealFactors)
    s.pair = factors_for(dae.matrix, ComplexFactors)
    s.w, s.start_before, s.newton_weight = np.zeros((3, dae.size))
    s.z, s.z_before, s.residuals, s.state = np.zeros((4, 3 * dae.size))

    root = np.sqrt(6)
    s.nodes = np.array([(4 - root) / 10, (4 + root) / 10, 1])
    s.embedded = np.array([13 + 7 * root, 13 - 7 * root, 1]) / 3
    # The derivative at each node of the polynomial that is 0 at the start and z at the nodes.
    powers = np.arange(1, 4)
    s.rates = powers * s.nodes[:, None] ** (powers - 1) @ np.linalg.inv(s.nodes[:, None] ** powers)
    s.tableau = np.linalg.inv(s.rates)
    values, vectors = np.linalg.eig(s.rates)
    real, pair = abs(values.imag).argmin(), values.imag.argmax()
    s.gamma, s.alpha, s.beta = values[real].real, values[pair].real, values[pair].imag
    s.from_modes = np.column_stack([vectors[:, real].real, vectors[:, pair].real, -vectors[:, pair].imag])
    s.to_modes = np.linalg.inv(s.from_modes)
    return s


RADAU = implicit_method("radau", 5, _build, {"index": INDEX}, adaptive=True)
