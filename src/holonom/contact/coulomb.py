"""The dense frictional contact problem u = W λ + b, with three rows to a contact: its normal and two tangents.

0 ≤ uₙ ⟂ λₙ ≥ 0,    |λₜ| ≤ μ λₙ + bound,    λₜ opposes uₜ on the rim
"""

import numpy as np

from holonom.codegen.kernels import copy, fill, kernel
from holonom.codegen.structs import Floats, Ints, Struct, shifted

MOST_FOR_NEWTON = 450  # rows
_MOST_SOFT_STEPS = 400


class Dense(Struct):
    size: int
    capacity: int
    w: Floats
    b: Floats
    x: Floats
    friction: Floats
    bound: Floats
    gain: Floats  # for each row, about one over its diagonal
    u: Floats
    f: Floats
    step: Floats
    trial: Floats
    best: Floats
    softness: float  # W gains this share of its diagonal, for the change of x from `center`
    center: Floats
    matrix: Floats
    room: int  # of `matrix`
    basis: Ints
    facets: int


@kernel
def row_velocity(d: Dense, row: int, x: Floats) -> float:
    total, w = (
        d.b[row] + (d.softness * (x[row] - d.center[row]) / d.gain[row] if d.softness else 0.0),
        shifted(d.w, row * d.size),
    )
    for j in range(d.size):
        total += w[j] * x[j]
    return total


@kernel
def sweep(d: Dense) -> None:
    x = d.x
    for i in range(0, d.size, 3):
        x[i] = max(0.0, x[i] - d.gain[i] * row_velocity(d, i, x))
        z1, z2 = (
            x[i + 1] - d.gain[i + 1] * row_velocity(d, i + 1, x),
            x[i + 2] - d.gain[i + 1] * row_velocity(d, i + 2, x),
        )
        share = min(1.0, (d.friction[i // 3] * x[i] + d.bound[i // 3]) / np.sqrt(z1 * z1 + z2 * z2 + 1e-300))
        x[i + 1], x[i + 2] = share * z1, share * z2


@kernel
def misfit(d: Dense, x: Floats) -> float:
    """Alart and Curnier's function, into `f`. Returns its length as a velocity."""
    total = 0.0
    for i in range(0, d.size, 3):
        for k in range(i, i + 3):
            d.u[k] = x[k] - d.gain[k] * row_velocity(d, k, x)
        normal = max(0.0, d.u[i])
        share = (d.friction[i // 3] * normal + d.bound[i // 3]) / np.sqrt(d.u[i + 1] ** 2 + d.u[i + 2] ** 2 + 1e-300)
        for k in range(i, i + 3):
            d.f[k] = x[k] - (normal if k == i else min(1.0, share) * d.u[k])
            total += (d.f[k] / d.gain[k]) ** 2
    return np.sqrt(total)


@kernel
def linearize(d: Dense, softness: float) -> None:
    """The Jacobian of `f`, with `softness` times the diagonal added to W, since contacts are often redundant."""
    n = d.size
    for i in range(0, n, 3):
        pressed, length = d.u[i] > 0, np.sqrt(d.u[i + 1] ** 2 + d.u[i + 2] ** 2 + 1e-300)
        radius = d.friction[i // 3] * max(d.u[i], 0.0) + d.bound[i // 3]
        sticks, s1, s2 = length < radius, d.u[i + 1] / length, d.u[i + 2] / length
        for j in range(n):
            z0 = (1 - softness) * (j == i) - d.gain[i] * d.w[i * n + j] if pressed else 0.0
            z1 = (1 - softness) * (j == i + 1) - d.gain[i + 1] * d.w[(i + 1) * n + j]
            z2 = (1 - softness) * (j == i + 2) - d.gain[i + 1] * d.w[(i + 2) * n + j]
            if not sticks:
                across, along = radius / length * (s1 * z2 - s2 * z1), d.friction[i // 3] * z0
                z1, z2 = s1 * along - s2 * across, s2 * along + s1 * across
            d.matrix[i * n + j], d.matrix[(i + 1) * n + j] = (j == i) - z0, (j == i + 1) - z1
            d.matrix[(i + 2) * n + j] = (j == i + 2) - z2


@kernel
def eliminate(a: Floats, x: Floats, n: int) -> None:
    """Solve in place, by Gauss's elimination with partial pivoting."""
    for k in range(n):
        best = k
        for i in range(k + 1, n):
            best = i if abs(a[i * n + k]) > abs(a[best * n + k]) else best
        top, other = shifted(a, k * n), shifted(a, best * n)
        for j in range(k, n if best != k else 0):
            top[j], other[j] = other[j], top[j]
        x[k], x[best] = x[best], x[k]
        for i in range(k + 1, n):
            row = shifted(a, i * n)
            if row[k] != 0:
                ratio = row[k] / top[k]
                x[i] -= ratio * x[k]
                for j in range(k + 1, n):
                    row[j] -= ratio * top[j]
    for k in range(n - 1, -1, -1):
        for j in range(k + 1, n):
            x[k] -= a[k * n + j] * x[j]
        x[k] /= a[k * n + k]


@kernel
def solve_coulomb(d: Dense, tolerance: float, tries: int) -> float:
    """Proximal semismooth Newton steps, with sweeps of Gauss-Seidel where they stall. Returns the misfit."""
    n, softness, least = d.size, 1e-5, np.inf
    for attempt in range(tries + 1):
        error = misfit(d, d.x)
        if error < least:
            least = error
            copy(d.x, d.best, n)
        if error <= tolerance or attempt == tries:
            break
        length = 1.0 if n <= MOST_FOR_NEWTON and attempt > 0 else 0.0
        if length > 0:
            linearize(d, softness)
            copy(d.f, d.step, n)
            eliminate(d.matrix, d.step, n)
        while length > 0.01:
            for i in range(n):
                d.trial[i] = d.x[i] - length * d.step[i]
            if misfit(d, d.trial) < error * (1 - 0.01 * length):
                copy(d.trial, d.x, n)
                break
            length /= 3
        softness = max(softness / 30, 1e-11) if length == 1 else min(softness * 30, 0.1)
        for _ in range(0 if length > 0.1 else 10 if attempt else 2):
            sweep(d)
    if least < np.inf:
        copy(d.best, d.x, n)
    else:
        fill(d.x, n)
    return least


@kernel
def solve_by_softening(d: Dense, tolerance: float, least: float) -> float:
    """The proximal point method, for where masses differ so much that a line search stalls.

    Each softened problem is solved by whole Newton steps, and the next is harder. `best` must hold a solution whose
    misfit is `least`. It stays unless this finds a better one.
    """
    n, softness, steps = d.size, 0.01, 0
    fill(d.x, n)
    error = misfit(d, d.x)
    while steps < _MOST_SOFT_STEPS and least > tolerance:
        copy(d.x, d.center, n)
        d.softness, solved = softness, False
        for _ in range(12):
            solved = misfit(d, d.x) < 0.01 * error
            if solved:
                break
            linearize(d, softness)
            eliminate(d.matrix, d.f, n)
            for i in range(n):
                d.x[i] -= d.f[i]
            steps += 1
        if not solved:
            copy(d.center, d.x, n)
        d.softness, softness = 0.0, max(softness / 30, 1e-11) if solved else min(7 * softness, 10.0)
        error, steps = misfit(d, d.x), steps + 1
        if error < least:
            least = error
            copy(d.x, d.best, n)
    copy(d.best, d.x, n)
    return least
