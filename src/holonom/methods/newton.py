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
    """`place` puts the w and w' that the unknowns `u` stand for at `state`."""

    dae: Dae
    factors: RealFactors
    place: Function
    u: Floats
    guess: Floats
    state: Floats
    change: Floats
    weight: Floats
    noise: float
    stale: int
    factored: int
    evaluations: int
    culprit: int


def make_newton(dae: Dae, state_size: int) -> Newton:
    newton = Newton(dae=dae, factors=factors_for(dae.matrix, RealFactors), state=np.zeros(state_size), stale=1)
    newton.u, newton.guess, newton.change, newton.weight = np.zeros((4, dae.size))
    return newton


@kernel
def set_first_order(f: RealFactors | ComplexFactors, c: complex) -> None:
    """The coefficients for w' = c w + a constant."""
    over = c.conjugate() * (1 / (c.real**2 + c.imag**2))
    f.coefficient[PLAIN] = f.coefficient[BY_VELOCITY] = f.coefficient[BY_POSITION] = 1.0
    f.coefficient[BY_RATE], f.coefficient[LOOSE_VELOCITY], f.coefficient[LOOSE_POSITION] = c, over, over * over


@kernel
def judge(iteration: int, size: float, last: float, noise: float) -> int:
    """From the sizes of the last two changes, in tolerances. With constraints the second may be the larger.

    Changes that have stopped shrinking below `noise` are rounding.
    """
    if (
        size <= 0.1
        or (iteration > 0 and last / 2 < size < noise)
        or (iteration > 0 and size < last and size * size <= last - size)
    ):
        return CONVERGED
    return GOING if size < 1e300 and (iteration < 2 or size < 0.9 * last) else FAILED


@kernel
def iterate(n: Newton, t: float) -> bool:
    """Solve from `guess`, with the Jacobian at hand if that will do, and otherwise with a new one."""
    dae = n.dae
    if follow_mask(dae):
        n.factored = 0
    for _ in range(2):
        fresh, last = n.stale, 0.0
        copy(n.guess, n.u, dae.size)
        for iteration in range(MOST_ITERATIONS):
            call(n.place, t, n.u, n.state)
            # Far from the solution even a new Jacobian goes out of date, and Newton's method proper takes over.
            if n.stale or (fresh and iteration >= 3):
                call(dae.jacobian, t, n.state, dae.matrix.values)
                n.stale = n.factored = 0
            if not n.factored:
                factor_lu(dae.matrix, n.factors)
                n.factored = 1
            call(dae.residual, t, n.state, n.change)
            solve_lu(dae.matrix.pattern, n.factors, n.change)
            n.evaluations += 1
            size = 0.0
            for k in range(dae.matrix.pattern.size):
                i = dae.matrix.pattern.unknown[k]
                n.u[i] -= n.change[i]
                if not abs(n.change[i]) * n.weight[i] <= size and size == size:
                    size, n.culprit = abs(n.change[i]) * n.weight[i], i
            verdict = judge(iteration, size, last, n.noise)
            if verdict == CONVERGED:
                n.stale = iteration > 2 and not fresh
                return True
            if verdict == FAILED:
                break
            last = size
        n.stale = 1
        if fresh:
            break
    return False
