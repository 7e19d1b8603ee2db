"""Gauss-Seidel with Nesterov's momentum, which starts afresh wherever a sweep turns against it.

A load then passes down a stack of n bodies in about 10 n sweeps, where Gauss-Seidel alone needs a multiple of n².
"""

import numpy as np

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import Floats, Ints, Struct
from holonom.collision.vectors import add_scaled, dot, load, load_index, scale, store, sub
from holonom.contact.gauss_seidel import NORMAL_MASS, GaussSeidel, apply_impulse, sweep_contacts


class Accelerated(Struct):
    gauss_seidel: GaussSeidel
    last_impulse: Floats  # (contacts, 3) λ before the sweep, in N s
    momentum: Floats  # (contacts, 3) p, the last extrapolation of λ, in N s


def make_accelerated(gauss_seidel: GaussSeidel) -> Accelerated:
    size = 3 * gauss_seidel.rows.capacity
    return Accelerated(gauss_seidel=gauss_seidel, last_impulse=np.zeros(size), momentum=np.zeros(size))


@kernel
def _turns_back(solver: Accelerated, members: Ints, count: int) -> bool:
    """Whether Σ Wₙₙ Δλ · (p + Δλ) < 0, for the sweep's change Δλ."""
    rows, block = solver.gauss_seidel.rows, solver.gauss_seidel.block
    total = 0.0
    for m in range(count):
        i = load_index(members, m)
        change = sub(load(rows.impulse, 3 * i), load(solver.last_impulse, 3 * i))
        if block[4 * i + NORMAL_MASS] > 0:
            total += dot(change, add_scaled(change, 1.0, load(solver.momentum, 3 * i))) / block[4 * i + NORMAL_MASS]
    return total < 0


@kernel
def _extrapolate(solver: Accelerated, members: Ints, count: int, beta: float) -> None:
    """p ← β (p + Δλ) and λ ← λ + p, at the contacts that are pressed."""
    rows = solver.gauss_seidel.rows
    for m in range(count):
        i = load_index(members, m)
        impulse = load(rows.impulse, 3 * i)
        momentum = (0.0, 0.0, 0.0)
        if beta > 0 and impulse[0] > 0:
            change = sub(impulse, load(solver.last_impulse, 3 * i))
            momentum = scale(beta, add_scaled(change, 1.0, load(solver.momentum, 3 * i)))
            apply_impulse(solver.gauss_seidel, i, momentum[0], momentum[1], momentum[2])
            store(rows.impulse, 3 * i, add_scaled(impulse, 1.0, momentum))
        store(solver.momentum, 3 * i, momentum)
        store(solver.last_impulse, 3 * i, load(rows.impulse, 3 * i))


@kernel
def converge(solver: Accelerated, members: Ints, count: int, most_sweeps: int, tolerance: float) -> float:
    """From impulses that are in the twists. Returns the largest change of a velocity in the last sweep."""
    largest = 0.0
    run = 0  # sweeps since the momentum last started afresh
    for _ in range(most_sweeps):
        _extrapolate(solver, members, count, run / (run + 3))
        largest = sweep_contacts(solver.gauss_seidel, members, count)
        if largest <= tolerance:
            break
        run = 0 if _turns_back(solver, members, count) else run + 1
    return largest
