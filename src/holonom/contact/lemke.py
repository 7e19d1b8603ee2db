"""The contact problem with a polyhedral cone, as a linear complementarity problem solved by Lemke's pivoting.

Each contact has a normal impulse, one impulse β along each facet, and a slip speed σ (Stewart and Trinkle 1996):

    0 ≤ uₙ ⟂ λₙ ≥ 0,    0 ≤ σ + d · uₜ ⟂ β ≥ 0,    0 ≤ μ λₙ + bound − Σ β ⟂ σ ≥ 0
"""

import numpy as np

from holonom.codegen.kernels import fill, kernel
from holonom.codegen.structs import Floats, shifted
from holonom.contact.coulomb import Dense

_SOFTNESS = 1e-10  # of the diagonal, which makes redundant contacts share their load


@kernel
def direction(d: Dense, part: int) -> tuple[float, float, float]:
    """In a contact's three rows, for its normal (0), a facet, or its slip speed (the last)."""
    if part == 0 or part > d.facets:
        return (1.0 if part == 0 else 0.0), 0.0, 0.0
    angle = 2 * np.pi * (part - 1) / d.facets
    return 0.0, np.cos(angle), np.sin(angle) if d.facets > 2 else 0.0


@kernel
def fill_tableau(d: Dense, seed: int) -> float:
    """Rows of [−M, −cover, q] for w = M z + cover z₀ + q, scaled to a diagonal near one. Returns the scale of q."""
    each, t, ways = d.facets + 2, d.matrix, d.trial
    n, largest = d.size // 3 * each, 1e-300
    for part in range(each):
        ways[3 * part], ways[3 * part + 1], ways[3 * part + 2] = direction(d, part)
    fill(t, n * (n + 2))
    for i in range(n):
        a, part, row = 3 * (i // each), i % each, shifted(t, i * (n + 2))
        e = shifted(ways, 3 * part)
        for b in range(0, d.size, 3):
            w0 = e[0] * d.w[a * d.size + b] + e[1] * d.w[(a + 1) * d.size + b] + e[2] * d.w[(a + 2) * d.size + b]
            w1 = (
                e[0] * d.w[a * d.size + b + 1]
                + e[1] * d.w[(a + 1) * d.size + b + 1]
                + e[2] * d.w[(a + 2) * d.size + b + 1]
            )
            w2 = (
                e[0] * d.w[a * d.size + b + 2]
                + e[1] * d.w[(a + 1) * d.size + b + 2]
                + e[2] * d.w[(a + 2) * d.size + b + 2]
            )
            for k in range(each):
                row[b // 3 * each + k] = -(w0 * ways[3 * k] + w1 * ways[3 * k + 1] + w2 * ways[3 * k + 2]) * d.gain[b]
        own = shifted(row, a // 3 * each)
        own[part] -= _SOFTNESS * 8.0 ** float(seed)
        row[n], row[n + 1] = (
            -1 - 0.5 * ((i + 1) * (0.618034 + 0.1 * seed) % 1),
            e[0] * d.b[a] + e[1] * d.b[a + 1] + e[2] * d.b[a + 2],
        )
        largest = max(largest, -row[n + 1])
        if part == each - 1:
            for k in range(each - 1):
                own[k] = 1.0 if k else -d.friction[a // 3]
            row[n + 1] = d.bound[a // 3] / d.gain[a]
        elif part:
            own[each - 1] = -1.0
    return largest


@kernel
def pivot(t: Floats, n: int, row: int, column: int) -> None:
    """Exchange a basic variable and one that is not, in the condensed tableau."""
    top = shifted(t, row * (n + 2))
    inverse, top[column] = 1 / top[column], 1.0
    for j in range(n + 2):
        top[j] *= inverse
    for i in range(n):
        other = shifted(t, i * (n + 2))
        if i != row and other[column] != 0:
            ratio, other[column] = other[column], 0.0
            for j in range(n + 2):
                other[j] -= ratio * top[j]


@kernel
def run_lemke(d: Dense, n: int, scale: float) -> bool:
    """Variable k is wₖ, n + k is zₖ, and 2 n is z₀. `basis` lists those of the rows, and then those of the columns."""
    t, basis, row, column = d.matrix, d.basis, 0, n
    for i in range(2 * n + 1):
        basis[i] = i
    for i in range(n):
        row = (
            i if t[i * (n + 2) + n + 1] / t[i * (n + 2) + n] > t[row * (n + 2) + n + 1] / t[row * (n + 2) + n] else row
        )
    if t[row * (n + 2) + n + 1] >= 0:
        return True
    artificial = row
    for _ in range(50 * n):
        pivot(t, n, row, column)
        left, basis[row], basis[n + column] = basis[row], basis[n + column], basis[row]
        if left == 2 * n or t[artificial * (n + 2) + n + 1] < 1e-13 * scale:
            return True
        for j in range(n + 1):
            column = j if basis[n + j] == (left + n) % (2 * n) else column
        row, least = -1, np.inf
        for i in range(n):
            entry = t[i * (n + 2) + column]
            # The slack breaks ties in favour of the largest pivot.
            if entry > 1e-12 and (max(t[i * (n + 2) + n + 1], 0.0) + 1e-15 * scale) / entry < least:
                row, least = i, (max(t[i * (n + 2) + n + 1], 0.0) + 1e-15 * scale) / entry
        if row < 0:
            break
    return False


@kernel
def solve_lemke(d: Dense) -> float:
    """Returns 0, or by what velocity it misses the normal conditions. A failure is tried again, and softer."""
    each, error = d.facets + 2, np.inf
    n = d.size // 3 * each
    for seed in range(6):
        scale = fill_tableau(d, seed)
        solved, error = run_lemke(d, n, scale), 0.0
        fill(d.x, d.size)
        for i in range(n):
            k = d.basis[i] - n
            for axis in range(3 if 0 <= k < n else 0):
                a = 3 * (k // each)
                d.x[a + axis] += max(d.matrix[i * (n + 2) + n + 1], 0.0) * d.gain[a] * d.trial[3 * (k % each) + axis]
        for a in range(0, d.size, 3):
            u = d.b[a]
            for j in range(d.size):
                u += d.w[a * d.size + j] * d.x[j]
            error = max(error, abs(min(u, d.x[a] / d.gain[a])))
        if solved and error < 1e-5 * scale + 1e-200:
            return 0.0
    return error + 1e-100
