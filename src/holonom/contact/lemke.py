"""A dense problem on a polyhedral cone, as a linear complementarity problem solved by Lemke's pivoting.

Each contact has a normal impulse, one impulse β along each facet's direction d, and a slip speed σ (Stewart and
Trinkle 1996):

    0 ≤ uₙ ⟂ λₙ ≥ 0,    0 ≤ σ + d · uₜ ⟂ β ≥ 0,    0 ≤ μ λₙ + dry friction − Σ β ⟂ σ ≥ 0

Together these are 0 ≤ w = M z + q ⟂ z ≥ 0, in n unknowns. Each impulse in z is over its contact's effective mass.
"""

import numpy as np

from holonom.codegen.kernels import compiled, fill, kernel
from holonom.codegen.structs import Floats, Ints, shifted
from holonom.collision.vectors import add_scaled, dot, load, store
from holonom.contact.dense import DenseProblem

VECTORIZE = True
_MOST_UNKNOWNS = 1500
_SOFTNESS = 1e-10  # of the diagonal, which makes redundant contacts share their load
_ATTEMPTS = 6


class PolyhedralCone(DenseProblem):
    facets: int
    directions: Floats  # (facets + 2, 3) of a contact's unknowns in its rows: the normal, each facet, and zero for σ
    tableau: Floats  # (n, n + 2) condensed. It starts as [−M, −cover, q], for w = M z + cover z₀ + q
    basis: Ints  # (2 n + 1,) the variable of each row, and then of each column: k is wₖ, n + k is zₖ, and 2 n is z₀


def make_polyhedral_cone(contacts: int, facets: int) -> PolyhedralCone:
    """Two facets serve a plane model. There may be room for fewer contacts than are asked for."""
    contacts = min(contacts, _MOST_UNKNOWNS // (facets + 2))
    n = contacts * (facets + 2)
    angles = 2 * np.pi * np.arange(facets) / facets
    directions = np.zeros((facets + 2, 3))
    directions[0, 0] = 1.0
    directions[1:-1, 1] = np.cos(angles)
    if facets > 2:
        directions[1:-1, 2] = np.sin(angles)
    problem = PolyhedralCone(code=compiled(solve_polyhedral_cone), facets=facets, directions=directions.ravel())
    problem.tableau = np.zeros(n * (n + 2))
    problem.basis = np.zeros(2 * n + 1)
    problem.allocate(contacts)
    return problem


@kernel
def _fill_tableau(p: PolyhedralCone, n: int, attempt: int) -> float:
    """Each attempt has more softness and another covering vector. Returns the scale of q, a velocity."""
    each, size = p.facets + 2, p.size
    slip = each - 1  # σ is the last of a contact's unknowns
    largest = 1e-300
    for i in range(n):
        contact, unknown = i // each, i % each
        row = shifted(p.tableau, i * (n + 2))
        direction = load(p.directions, 3 * unknown)
        w = shifted(p.delassus, 3 * contact * size)
        for j in range(0, size, 3):
            coupling = (
                dot(direction, (w[j], w[size + j], w[2 * size + j])),
                dot(direction, (w[j + 1], w[size + j + 1], w[2 * size + j + 1])),
                dot(direction, (w[j + 2], w[size + j + 2], w[2 * size + j + 2])),
            )
            for k in range(each):
                row[j // 3 * each + k] = -dot(coupling, load(p.directions, 3 * k)) * p.effective_mass[j]
        own = shifted(row, contact * each)
        own[unknown] -= _SOFTNESS * 8.0 ** float(attempt)
        # An uneven covering vector avoids ties.
        row[n] = -1 - 0.5 * ((i + 1) * (0.618034 + 0.1 * attempt) % 1)
        row[n + 1] = dot(direction, load(p.free_velocity, 3 * contact))
        largest = max(largest, -row[n + 1])
        if unknown == slip:
            own[0] = -p.friction[contact]
            for k in range(1, slip):
                own[k] = 1.0
            row[n + 1] = p.dry_friction[contact] / p.effective_mass[3 * contact]
        elif unknown > 0:
            own[slip] = -1.0
    return largest


@kernel
def _pivot(tableau: Floats, n: int, row: int, column: int) -> None:
    """Exchange the basic variable of a row for the variable of a column."""
    top = shifted(tableau, row * (n + 2))
    inverse = 1 / top[column]
    top[column] = 1.0
    for j in range(n + 2):
        top[j] *= inverse
    for i in range(n):
        other = shifted(tableau, i * (n + 2))
        ratio = other[column]
        if i != row and ratio != 0:
            other[column] = 0.0
            for j in range(n + 2):
                other[j] -= ratio * top[j]


@kernel
def _blocking_row(tableau: Floats, n: int, column: int, scale: float) -> int:
    """The minimum ratio test: the row whose variable first falls to zero as that of the column grows, or −1."""
    row, least = -1, np.inf
    for i in range(n):
        entry = tableau[i * (n + 2) + column]
        if entry > 1e-12:
            # The slack breaks ties in favour of the largest pivot.
            ratio = (max(tableau[i * (n + 2) + n + 1], 0.0) + 1e-15 * scale) / entry
            if ratio < least:
                row, least = i, ratio
    return row


@kernel
def _run_lemke(p: PolyhedralCone, n: int, scale: float) -> bool:
    """Bring z₀ in, and then the complement of each variable that leaves, until z₀ is zero. False if it never is."""
    tableau, basis, width = p.tableau, p.basis, n + 2
    cover, q = shifted(tableau, n), shifted(tableau, n + 1)
    for i in range(2 * n + 1):
        basis[i] = i
    row, column = 0, n
    for i in range(n):
        if q[i * width] / cover[i * width] > q[row * width] / cover[row * width]:
            row = i
    if q[row * width] >= 0:
        return True
    artificial_row = row
    for _ in range(50 * n):
        _pivot(tableau, n, row, column)
        leaving = basis[row]
        basis[row] = basis[n + column]
        basis[n + column] = leaving
        if leaving == 2 * n or q[artificial_row * width] < 1e-13 * scale:
            return True
        complement = (leaving + n) % (2 * n)
        for j in range(n + 1):
            if basis[n + j] == complement:
                column = j
        row = _blocking_row(tableau, n, column, scale)
        if row < 0:
            break
    return False


@kernel
def _read_impulses(p: PolyhedralCone, n: int) -> float:
    """λ = ρ Σ z d over the basic unknowns. Returns the largest |min(uₙ, λₙ / ρ)|."""
    each = p.facets + 2
    fill(p.impulse, p.size)
    for i in range(n):
        k = p.basis[i] - n
        if 0 <= k < n:
            at = 3 * (k // each)
            amount = max(p.tableau[i * (n + 2) + n + 1], 0.0) * p.effective_mass[at]
            store(p.impulse, at, add_scaled(load(p.impulse, at), amount, load(p.directions, 3 * (k % each))))
    residual = 0.0
    for row in range(0, p.size, 3):
        velocity = p.free_velocity[row]
        for j in range(p.size):
            velocity += p.delassus[row * p.size + j] * p.impulse[j]
        residual = max(residual, abs(min(velocity, p.impulse[row] / p.effective_mass[row])))
    return residual


@kernel
def solve_polyhedral_cone(p: PolyhedralCone, _t: float, _y: Floats, _out: Floats) -> int:
    """The residual is 0 if it is solved, and else the velocity by which it misses the normal conditions."""
    n = p.size // 3 * (p.facets + 2)
    for attempt in range(_ATTEMPTS):
        scale = _fill_tableau(p, n, attempt)
        ended = _run_lemke(p, n, scale)
        residual = _read_impulses(p, n)
        if ended and residual < 1e-5 * scale + 1e-200:
            p.residual = 0.0
            break
        p.residual = residual + 1e-100
    return 0
