"""Block Gauss-Seidel on u = W λ + b, in which each contact in turn is solved on the exact round cone.

With the other impulses held, a contact that presses has uₙ = 0, and uₜ = −γ λₜ for some γ ≥ 0. So

    λₜ = −(S + γ)⁻¹ c,    S = Wₜₜ − w wᵀ / Wₙₙ,    c = bₜ − w bₙ / Wₙₙ,    λₙ = −(bₙ + w · λₜ) / Wₙₙ

where w couples the tangents with the normal. It sticks if γ = 0 leaves λ within the cone. If not, γ brings λ onto the
cone. Slow sweeps are helped by the direct solves of `active_set.py`. Where they still stall, the Newton solver of
`coulomb.py` takes over, and after it that of `smoothing.py`.
"""

import numpy as np

from holonom.codegen.kernels import call, kernel
from holonom.codegen.structs import Floats, Struct, aligned, shifted
from holonom.collision.vectors import Vec3, load, load_index, store
from holonom.contact.active_set import ActiveSet, make_active_set
from holonom.contact.coulomb import RoundCone, make_round_cone
from holonom.contact.dense import set_effective_masses
from holonom.contact.smoothing import Smoothing, make_smoothing
from holonom.contact.tree_rows import TreeRows
from holonom.linalg.quads import add_quad, load_quad, store_quad

_LEAST_SWEEPS, _MOST_SWEEPS = 40, 400
_FEWEST_SPEEDS = 12  # a smaller mechanism with no dry friction doesn't repay compiling `ActiveSet` and `Smoothing`
_MOST_DIRECT = 4  # calls of `ActiveSet` in one solve
_WORTH_SMOOTHING = 50  # tolerances of residual
_WORTH_PROXIMAL = 1e3  # tolerances of residual
_MOST_SHARED = 16  # contacts
_SOFTNESS = 1e-10  # of a contact's mobility. It keeps S regular, and is centred on the last λ, so it leaves no trace
_RIGID = 1e-14  # a normal with less than this of the contact's mobility can't be moved
# What is kept of each contact's own block of W.
_NORMAL, _NORMAL_MASS, _COUPLING, _SCHUR, _BLOCK = 0, 1, 2, 4, 8


class TreeSolver(Struct):
    rows: TreeRows
    friction: Floats  # (contacts,) μ
    dry_friction: Floats  # (contacts,) in N s
    free_velocity: Floats  # (contacts, 3) b, in m/s
    impulse: Floats  # (contacts, 3) λ: a first guess, and then the solution, in N s
    delassus: Floats  # (columns, width) W, in 1/kg
    width: int  # the columns, rounded up to whole quads
    velocity: Floats  # (width,) u, in m/s
    block: Floats  # (contacts, _BLOCK) Wₙₙ, one over it or 0, w, and S₁₁, S₁₂, S₂₂ and 1 / S₁₁
    has_aids: int  # whether it has the next two
    active_set: ActiveSet
    smoothing: Smoothing
    newton: RoundCone


def make_tree_solver(rows: TreeRows, has_dry_friction: bool) -> TreeSolver:
    p = TreeSolver(rows=rows, newton=make_round_cone(rows.most))
    p.friction, p.dry_friction = np.zeros((2, rows.most))
    p.free_velocity, p.impulse = np.zeros((2, 3 * rows.most))
    p.delassus = aligned(rows.stride**2)
    p.velocity = aligned(rows.stride)
    p.block = np.zeros(_BLOCK * rows.most)
    p.has_aids = has_dry_friction or rows.speeds >= _FEWEST_SPEEDS
    if p.has_aids:
        p.active_set = make_active_set(rows, p.friction, p.dry_friction, p.impulse)
        p.smoothing = make_smoothing(p.newton)
    return p


@kernel
def form_delassus(p: TreeSolver) -> None:
    """W = Yᵀ Y, and each contact's block."""
    t = p.rows
    stride, columns = t.stride, t.columns
    p.width = width = 4 * ((t.start[t.count] + 3) // 4)
    for i in range(t.count):
        first, support = load_index(t.start, i), shifted(t.support, i * t.speeds)
        size, count = t.start[i + 1] - first, t.support_size[i]
        own = shifted(p.delassus, first * width)
        for at in range(0, width, 4):
            normal = along = across = (0.0, 0.0, 0.0, 0.0)
            for m in range(count):
                row = shifted(columns, support[m] * stride)
                others = load_quad(row, at)
                normal = add_quad(normal, row[first], others)
                along = add_quad(along, row[first + 1], others)
                across = add_quad(across, row[first + 2], others)
            # The next contact writes over the rows that this one doesn't have.
            store_quad(own, at, normal)
            store_quad(own, width + at, along)
            store_quad(own, 2 * width + at, across)
        _keep_block(shifted(own, first), width, size, t.mobility[i], shifted(p.block, _BLOCK * i))


@kernel
def _keep_block(w: Floats, width: int, size: int, mobility: float, block: Floats) -> None:
    mass = 1 / w[0] if w[0] > _RIGID * mobility else 0.0
    block[_NORMAL] = w[0]
    block[_NORMAL_MASS] = mass
    if size == 1:
        return
    softness = _SOFTNESS * mobility + 1e-100
    block[_COUPLING] = w[1]
    block[_SCHUR] = max(w[width + 1] - mass * w[1] ** 2, 0.0) + softness
    if size == 2:
        block[_SCHUR + 3] = 1 / block[_SCHUR]
    else:
        block[_COUPLING + 1] = w[2]
        block[_SCHUR + 1] = w[width + 2] - mass * w[1] * w[2]
        block[_SCHUR + 2] = max(w[2 * width + 2] - mass * w[2] ** 2, 0.0) + softness


@kernel
def _in_plane(block: Floats, friction: float, dry: float, u: Floats, old: Vec3) -> Vec3:
    """The impulse of a contact with one tangent."""
    mass, w = block[_NORMAL_MASS], block[_COUPLING]
    along = old[1] - block[_SCHUR + 3] * (u[1] - w * mass * u[0])
    if dry > 0:
        return 0.0, min(max(along, -dry), dry), 0.0
    pressing = block[_NORMAL] * old[0] + w * old[1] - u[0]  # −bₙ
    if pressing <= 0 or mass == 0:
        return 0.0, 0.0, 0.0
    normal = mass * (pressing - w * along)
    if abs(along) <= friction * normal:
        return normal, along, 0.0
    ratio = np.copysign(friction, along)
    normal = pressing / (block[_NORMAL] + ratio * w)
    return normal, ratio * normal, 0.0


@kernel
def _in_space(block: Floats, friction: float, u: Floats, old: Vec3) -> Vec3:
    """The impulse of a contact with two tangents. If it slips, this is one Newton step on γ from the last λ."""
    mass, w1, w2 = block[_NORMAL_MASS], block[_COUPLING], block[_COUPLING + 1]
    pressing = block[_NORMAL] * old[0] + w1 * old[1] + w2 * old[2] - u[0]  # −bₙ
    if pressing <= 0 or mass == 0:
        return 0.0, 0.0, 0.0
    s11, s12, s22 = block[_SCHUR], block[_SCHUR + 1], block[_SCHUR + 2]
    # With e = −c and a = adj(S) e, λₜ = (a + γ e) / (γ² + γ tr S + det S).
    e1 = s11 * old[1] + s12 * old[2] - (u[1] - w1 * mass * u[0])
    e2 = s12 * old[1] + s22 * old[2] - (u[2] - w2 * mass * u[0])
    a1, a2 = s22 * e1 - s12 * e2, s11 * e2 - s12 * e1
    determinant = s11 * s22 - s12 * s12
    radius = friction * mass * (pressing * determinant - w1 * a1 - w2 * a2)  # μ λₙ det S
    if radius > 0 and a1 * a1 + a2 * a2 <= radius * radius:
        along, across = a1 / determinant, a2 / determinant
        return mass * (pressing - w1 * along - w2 * across), along, across
    # With d the direction of λₜ, d · λₜ = μ λₙ is a quadratic in γ.
    d1, d2, length = old[1], old[2], np.sqrt(old[1] ** 2 + old[2] ** 2)
    if not d1 * a1 + d2 * a2 > max(radius, 0.0) * length:
        d1, d2, length = a1, a2, np.sqrt(a1 * a1 + a2 * a2)
    square = length * friction * mass * pressing
    linear = square * (s11 + s22) - length * friction * mass * (w1 * e1 + w2 * e2) - d1 * e1 - d2 * e2
    constant = length * radius - d1 * a1 - d2 * a2
    root = np.sqrt(linear * linear - 4 * square * constant)
    if linear < 0:
        d1, d2 = 2 * square * a1 + (root - linear) * e1, 2 * square * a2 + (root - linear) * e2
    else:
        d1, d2 = (root + linear) * a1 - 2 * constant * e1, (root + linear) * a2 - 2 * constant * e2
    length = np.sqrt(d1 * d1 + d2 * d2) + 1e-300
    resisting = max(block[_NORMAL] * length + friction * (w1 * d1 + w2 * d2), 0.01 * block[_NORMAL] * length)
    share = pressing / resisting
    return share * length, share * friction * d1, share * friction * d2


@kernel
def _sweep(p: TreeSolver) -> float:
    """Returns the largest change that a contact made to its own velocity."""
    t, width, velocity = p.rows, p.width, p.velocity
    largest = 0.0
    for i in range(t.count):
        first = load_index(t.start, i)
        size = t.start[i + 1] - first
        block, u, old = shifted(p.block, _BLOCK * i), shifted(velocity, first), load(p.impulse, 3 * i)
        if size == 1:
            new = (max(0.0, old[0] - block[_NORMAL_MASS] * u[0]), 0.0, 0.0)
        elif size == 2:
            new = _in_plane(block, p.friction[i], p.dry_friction[i], u, old)
        else:
            new = _in_space(block, p.friction[i], u, old)
        change = (new[0] - old[0], new[1] - old[1], new[2] - old[2])
        moved = abs(change[0]) * block[_NORMAL] + (abs(change[1]) + abs(change[2])) * t.mobility[i]
        if moved != 0:
            largest = moved if not moved <= largest else largest
            store(p.impulse, 3 * i, new)
            _push(shifted(p.delassus, first * width), width, size, change, velocity)
    return largest


@kernel
def _push(w: Floats, width: int, size: int, impulse: Vec3, velocity: Floats) -> None:
    """u += W λ for one contact."""
    if size == 1:
        for at in range(0, width, 4):
            store_quad(velocity, at, add_quad(load_quad(velocity, at), impulse[0], load_quad(w, at)))
        return
    for at in range(0, width, 4):
        total = add_quad(load_quad(velocity, at), impulse[0], load_quad(w, at))
        total = add_quad(total, impulse[1], load_quad(w, width + at))
        store_quad(velocity, at, add_quad(total, impulse[2], load_quad(w, 2 * width + at)))


@kernel
def _by_newton(p: TreeSolver, tolerance: float) -> float:
    t, dense = p.rows, p.newton
    dense.size = n = 3 * t.count
    for row in range(n):
        i = row // 3
        has_row = t.start[i] + row % 3 < t.start[i + 1]
        own = shifted(p.delassus, (t.start[i] + row % 3) * p.width)
        for column in range(n):
            at = t.start[column // 3] + column % 3
            dense.delassus[row * n + column] = own[at] if has_row and at < t.start[column // 3 + 1] else 0.0
        dense.free_velocity[row] = p.free_velocity[row] if has_row else 0.0
        dense.impulse[row] = p.impulse[row]
        dense.friction[i] = p.friction[i]
        dense.dry_friction[i] = p.dry_friction[i]
    set_effective_masses(dense)
    dense.tolerance = tolerance
    dense.most_iterations = 30
    may_smooth = p.has_aids and not dense.shares_evenly
    dense.acceptable = np.inf if may_smooth else _WORTH_PROXIMAL * tolerance
    call(dense, 0.0, dense.impulse, dense.impulse)
    if may_smooth and dense.residual > _WORTH_SMOOTHING * tolerance:
        call(p.smoothing, _WORTH_SMOOTHING * tolerance, dense.impulse, dense.impulse)
        dense.acceptable = _WORTH_PROXIMAL * tolerance
        call(dense, 0.0, dense.impulse, dense.impulse)
    for row in range(n):
        p.impulse[row] = dense.impulse[row] if t.start[row // 3] + row % 3 < t.start[row // 3 + 1] else 0.0
    return dense.residual


@kernel
def _first_take_load(p: TreeSolver) -> bool:
    """Redundant contacts leave their shares open. The first solve sets those, and warm starts keep them."""
    pressing = 0
    for i in range(p.rows.count):
        if p.impulse[3 * i] != 0:
            return False
        pressing += p.free_velocity[3 * i] < 0
    return 2 < pressing <= p.rows.count <= _MOST_SHARED


@kernel
def _is_slow(residual: float, last: float, tolerance: float) -> bool:
    """Whether the sweeps would not be done, at their present rate, in the eight that a direct solve is worth."""
    return residual * (residual / last) ** 8 > tolerance


@kernel
def solve_contacts(p: TreeSolver, tolerance: float) -> float:
    """From the guess in `impulse`, with W formed. Returns the residual, in m/s."""
    t, width = p.rows, p.width
    p.newton.shares_evenly = _first_take_load(p)
    if p.newton.shares_evenly:
        _by_newton(p, tolerance)
        p.newton.shares_evenly = False
    store_quad(p.velocity, width - 4, (0.0, 0.0, 0.0, 0.0))
    for i in range(t.count):
        store(p.velocity, load_index(t.start, i), load(p.free_velocity, 3 * i))
    for i in range(t.count):
        first, guess = load_index(t.start, i), load(p.impulse, 3 * i)
        if guess[0] != 0 or guess[1] != 0:
            _push(shifted(p.delassus, first * width), width, t.start[i + 1] - first, guess, p.velocity)
    last, direct_solves = np.inf, 0
    # Newton's method costs about as much as count² sweeps, so those are tried first.
    for _ in range(min(_LEAST_SWEEPS + t.count**2, _MOST_SWEEPS)):
        residual = _sweep(p)
        if residual <= tolerance:
            return residual
        if t.count == 1 and t.start[1] < 3:
            return 0.0
        if p.has_aids and direct_solves < _MOST_DIRECT and _is_slow(residual, last, tolerance):
            call(p.active_set, float(width), p.delassus, p.velocity)
            last, direct_solves = np.inf, direct_solves + 1
        else:
            last = residual
    return _by_newton(p, tolerance)


@kernel
def is_immovable(p: TreeSolver, i: int) -> bool:
    """Whether no impulse changes this contact's normal velocity, since loops and motions decide it."""
    return p.block[_BLOCK * i + _NORMAL_MASS] == 0


@kernel
def add_impulses(p: TreeSolver, z: Floats) -> None:
    """z += Y λ."""
    t = p.rows
    for i in range(t.count):
        impulse = load(p.impulse, 3 * i)
        if impulse[0] == 0 and impulse[1] == 0:
            continue
        own, support = shifted(t.columns, load_index(t.start, i)), shifted(t.support, i * t.speeds)
        for m in range(t.support_size[i]):
            entry = shifted(own, support[m] * t.stride)
            z[support[m]] += entry[0] * impulse[0] + entry[1] * impulse[1] + entry[2] * impulse[2]
