"""Newton's method with the Jacobian kept for as long as it converges well."""

import numpy as np

from holonom.codegen.kernels import call, copy, kernel
from holonom.codegen.structs import Floats, Function, Struct
from holonom.equations.residuals import BY_POSITION, BY_RATE, BY_VELOCITY, LOOSE_POSITION, LOOSE_VELOCITY, PLAIN
from holonom.linalg.lu import ComplexFactors, RealFactors, factor_lu, factors_for, solve_lu
from holonom.system.implicit_form import Dae, follow_mask

MOST_ITERATIONS = 10
CONVERGED, GOING, FAILED = 1, 0, -1


class Newton(Struct):
    """Solves R(t, w(u), w'(u)) = 0 for the unknowns u."""

    dae: Dae
    factors: RealFactors  # of the iteration matrix
    place: Function  # out = the w and w' that the unknowns y stand for
    u: Floats  # (size,) the iterate, and in the end the solution
    guess: Floats  # (size,) where the iteration starts
    state: Floats  # (2, size) w and w', and then whatever else `place` writes
    change: Floats  # (size,) the last correction, which is taken off u
    weight: Floats  # (size,) one over the tolerance of each unknown
    noise: float  # a weighted change below this may be rounding
    stale: int  # 1 if the Jacobian must be worked out again
    factored: int  # 1 if the factors are those of the Jacobian and the coefficients at hand
    evaluations: int  # of the residual
    culprit: int  # the unknown with the largest weighted change


def make_newton(dae: Dae, state_size: int) -> Newton:
    newton = Newton(dae=dae, factors=factors_for(dae.matrix, RealFactors), state=np.zeros(state_size), stale=1)
    newton.u, newton.guess, newton.change, newton.weight = np.zeros((4, dae.size))
    return newton


@kernel
def set_first_order(f: RealFactors | ComplexFactors, c: complex) -> None:
    """The coefficients for w' = c w + a constant."""
    inverse = c.conjugate() * (1 / (c.real**2 + c.imag**2))
    f.coefficient[PLAIN] = f.coefficient[BY_VELOCITY] = f.coefficient[BY_POSITION] = 1.0
    f.coefficient[BY_RATE] = c
    f.coefficient[LOOSE_VELOCITY] = inverse
    f.coefficient[LOOSE_POSITION] = inverse * inverse


@kernel
def convergence(iteration: int, size: float, last: float, noise: float) -> int:
    """CONVERGED, GOING or FAILED, from the sizes of this change and the last, in tolerances.

    At the rate θ = size / last, the error that remains is size θ / (1 − θ).
    """
    if size <= 0.1:
        return CONVERGED
    if iteration > 0:
        is_rounding = last / 2 < size < noise
        remainder_is_small = size < last and size * size <= last - size
        if is_rounding or remainder_is_small:
            return CONVERGED
    # With constraints the second change may be larger than the first.
    return GOING if size < 1e300 and (iteration < 2 or size < 0.9 * last) else FAILED


@kernel
def is_worse(size: float, worst: float) -> bool:
    """size > worst, where NaN is the worst of all."""
    return not size <= worst and not np.isnan(worst)


@kernel
def iterate(n: Newton, t: float) -> bool:
    """Solve from `guess`, with the Jacobian at hand if that will do, and otherwise with a new one."""
    dae = n.dae
    if follow_mask(dae):
        n.factored = 0
    for _ in range(2):
        has_new_jacobian = n.stale
        last = 0.0
        copy(n.guess, n.u, dae.size)
        for iteration in range(MOST_ITERATIONS):
            call(n.place, t, n.u, n.state)
            # Far from the solution even a new Jacobian goes out of date, and Newton's method proper takes over.
            if n.stale or (has_new_jacobian and iteration >= 3):
                call(dae.jacobian, t, n.state, dae.matrix.values)
                n.stale = n.factored = 0
            if not n.factored:
                factor_lu(dae.matrix, n.factors)
                n.factored = 1
            size = newton_step(n, t)
            verdict = convergence(iteration, size, last, n.noise)
            if verdict == CONVERGED:
                n.stale = iteration > 2 and not has_new_jacobian
                return True
            if verdict == FAILED:
                break
            last = size
        n.stale = 1
        if has_new_jacobian:
            break
    return False


@kernel
def newton_step(n: Newton, t: float) -> float:
    """u ← u − J⁻¹ R. Returns the largest weighted change."""
    pattern = n.dae.matrix.pattern
    call(n.dae.residual, t, n.state, n.change)
    solve_lu(pattern, n.factors, n.change)
    n.evaluations += 1
    largest = 0.0
    for k in range(pattern.size):
        i = pattern.unknown[k]
        n.u[i] -= n.change[i]
        size = abs(n.change[i]) * n.weight[i]
        if is_worse(size, largest):
            largest = size
            n.culprit = i
    return largest
