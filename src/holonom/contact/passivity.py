"""`Passivity`: keeps the impulses of an island from adding energy.

A solver that stops early, the undoing of an overlap, and a bounce against a contact that is opening can each do
positive work. The island's impulses are then scaled down together, which keeps its momentum and Coulomb's cones.
Undoing an overlap may give back what was taken out as the overlap arose, which the nodes keep as a credit.

Scaled impulses no longer hold their contacts, so a rolling rim would slip and sink. So a small or exact island is
solved again with its overlaps left as they are, and only the difference of the two solutions is scaled.
"""

import numpy as np

from holonom.codegen.kernels import fill, kernel
from holonom.codegen.structs import Floats, Ints, Struct
from holonom.collision.vectors import add_scaled, dot, load, load_index, norm, scale, store, sub
from holonom.contact.gauss_seidel import GaussSeidel, apply_impulses
from holonom.contact.nodes import FIXED
from holonom.contact.response import Response, apply_load
from holonom.contact.rows import Rows, add_generalized_force, carries_load, velocity

_LEAST_OVERLAP = 1e-7  # of a typical part's size
_SPARE_DEPTH = 1e-3  # of that size: credit is kept for an overlap that the next step may show
_DEEPEST_DEBT = 1e-3  # of that size: beyond this overlap, friction spends no credit
_ROUNDING = 1e-9  # of the work in play


class Passivity(Struct):
    rows: Rows
    response: Response
    gauss_seidel: GaussSeidel
    length: float  # of a typical part, in m
    credit: Floats  # (nodes,) the work that its contacts may still do, in J. It is infinite in a starting overlap
    at_start: int  # whether the overlaps of this step were given by the user
    allowed: float  # the credit of the island in hand, in J
    full_impulse: Floats  # (contacts, 3) λ of the solution that undoes the overlaps, in N s
    full_velocity: Floats  # (contacts, 3) and its u, in m/s


def make_passivity(rows: Rows, response: Response, gauss_seidel: GaussSeidel, length: float) -> Passivity:
    p = Passivity(rows=rows, response=response, gauss_seidel=gauss_seidel, length=length)
    p.credit = np.zeros(rows.nodes.count)
    p.full_impulse, p.full_velocity = np.zeros((2, 3 * rows.capacity))
    return p


@kernel
def forget_credit(p: Passivity) -> None:
    fill(p.credit, p.rows.nodes.count)
    p.at_start = True


@kernel
def _apply_share(p: Passivity, members: Ints, count: int, jointed: bool, share: float) -> None:
    """v += share M⁻¹ Jᵀ λ."""
    if not jointed:
        apply_impulses(p.gauss_seidel, members, count, share)
        return
    fill(p.response.load, p.response.load_size)
    for m in range(count):
        i = load_index(members, m)
        add_generalized_force(p.rows, i, scale(share, load(p.rows.impulse, 3 * i)), p.response.load)
    apply_load(p.response)


@kernel
def _scale_to_work(p: Passivity, members: Ints, count: int, jointed: bool, work: float, allowed: float) -> None:
    """λ ← θ λ, where a θ + (work − a) θ² = allowed, and a = λ · (u⁻ + u) / 2 at the velocities u without λ."""
    rows = p.rows
    _apply_share(p, members, count, jointed, -1.0)
    linear = 0.0
    for m in range(count):
        i = load_index(members, m)
        impulse = load(rows.impulse, 3 * i)
        linear += (dot(impulse, load(rows.velocity_before, 3 * i)) + dot(impulse, velocity(rows, i))) / 2
    quadratic = work - linear
    share = 1.0
    if quadratic > 0:
        share = min((np.sqrt(linear * linear + 4 * quadratic * allowed) - linear) / (2 * quadratic), 1.0)
    for m in range(count):
        i = load_index(members, m)
        store(rows.impulse, 3 * i, scale(share, load(rows.impulse, 3 * i)))
    _apply_share(p, members, count, jointed, 1.0)


@kernel
def _rebound(rows: Rows, i: int) -> float:
    return -rows.restitution[i] * min(rows.velocity_before[3 * i], 0.0)


@kernel
def _undoes_overlap(rows: Rows, i: int) -> bool:
    """Whether a contact in an overlap is asked to open faster than it would bounce."""
    return rows.gap[i] < 0 and rows.offset[3 * i] < rows.velocity_at_rest[3 * i] - _rebound(rows, i)


@kernel
def _put_off_recovery(p: Passivity, members: Ints, count: int, jointed: bool) -> None:
    """Keep the island's solution, take it out of the twists, and pose the island with its overlaps left as they are."""
    rows = p.rows
    for m in range(count):
        i = load_index(members, m)
        store(p.full_impulse, 3 * i, load(rows.impulse, 3 * i))
        store(p.full_velocity, 3 * i, velocity(rows, i))
        if _undoes_overlap(rows, i):
            rows.offset[3 * i] = rows.velocity_at_rest[3 * i] - _rebound(rows, i)
    _apply_share(p, members, count, jointed, -1.0)


@kernel
def resume_recovery(p: Passivity, members: Ints, count: int, jointed: bool) -> None:
    """λ ← λ + θ (λ₁ − λ), towards the full solution λ₁, until the work w + a θ + b θ² has used up the credit."""
    rows = p.rows
    left, linear, quadratic = p.allowed, 0.0, 0.0
    for m in range(count):
        i = load_index(members, m)
        impulse, after = load(rows.impulse, 3 * i), velocity(rows, i)
        more, faster = sub(load(p.full_impulse, 3 * i), impulse), sub(load(p.full_velocity, 3 * i), after)
        both = add_scaled(after, 1.0, load(rows.velocity_before, 3 * i))
        left -= dot(impulse, both) / 2
        linear += (dot(more, both) + dot(impulse, faster)) / 2
        quadratic += dot(more, faster) / 2
    if not (left > 0 and quadratic > 0):
        return
    share = min((np.sqrt(linear * linear + 4 * quadratic * left) - linear) / (2 * quadratic), 1.0)
    for m in range(count):
        i = load_index(members, m)
        impulse = load(rows.impulse, 3 * i)
        more = scale(share, sub(load(p.full_impulse, 3 * i), impulse))
        store(p.full_impulse, 3 * i, add_scaled(impulse, 1.0, more))
        store(rows.impulse, 3 * i, more)
    _apply_share(p, members, count, jointed, 1.0)
    for m in range(count):
        i = load_index(members, m)
        store(rows.impulse, 3 * i, load(p.full_impulse, 3 * i))


@kernel
def _moving_node(rows: Rows, i: int) -> int:
    return rows.first[i] if rows.nodes.component[rows.second[i]] == FIXED else rows.second[i]


@kernel
def limit_work(p: Passivity, members: Ints, count: int, jointed: bool, is_exact: bool, may_repeat: bool) -> bool:
    """Hold the work λ · (u⁻ + u⁺) / 2 of an island, whose impulses are in the twists, to its credit.

    An exact solution that pushes no contact open is a projection, and is left alone. So is the gain of a bounce that
    comes from its friction, which belongs to the laws.

    Returns whether the island must be solved again. After that, call `resume_recovery` and then this once more.
    """
    rows = p.rows
    work, normal_work, in_play = 0.0, 0.0, 0.0
    credit, lifting, deepest = 0.0, 0.0, 0.0
    loaded, node = 0, 0
    pushes_open = False
    recovers = False
    starts_inside = False
    for m in range(count):
        i = load_index(members, m)
        if rows.dry_friction[i] == 0:
            deepest = max(deepest, -rows.gap[i])
            # The gap may be that of the step's middle, which an approach has already closed.
            first_gap = rows.gap[i] - rows.duration * min(rows.velocity_before[3 * i], 0.0) / 2
            starts_inside |= p.at_start != 0 and rows.duration > 0 and first_gap < -_LEAST_OVERLAP * p.length
        if not carries_load(rows, i):
            continue
        impulse, before, after = load(rows.impulse, 3 * i), load(rows.velocity_before, 3 * i), velocity(rows, i)
        work += (dot(impulse, before) + dot(impulse, after)) / 2
        normal_work += impulse[0] * (before[0] + after[0]) / 2
        in_play += impulse[0] * norm(before)
        lifting += impulse[0] * (2 * max(-rows.gap[i], 0.0) + _SPARE_DEPTH * p.length)
        pushes_open |= rows.offset[3 * i] < rows.velocity_at_rest[3 * i]
        recovers |= _undoes_overlap(rows, i)
        node = _moving_node(rows, i)
        credit += p.credit[node]
        p.credit[node] = 0.0
        loaded += 1
    if starts_inside or (credit == np.inf and deepest > _LEAST_OVERLAP * p.length):
        for m in range(count):
            p.credit[_moving_node(rows, load_index(members, m))] = np.inf
        return False
    if credit == np.inf:
        credit = max(work, 0.0)
    gain = min(work, normal_work) if is_exact else work
    # A rolling rim's friction does work by the step's error. Paying for that by sinking must have an end.
    spent = gain if deepest > _DEEPEST_DEBT * p.length else work
    if gain > credit + _ROUNDING * in_play and (pushes_open or not is_exact):
        if may_repeat and recovers:
            p.credit[node] = credit
            p.allowed = credit + (work - spent)
            _put_off_recovery(p, members, count, jointed)
            return True
        _scale_to_work(p, members, count, jointed, work, credit)
    credit = max(credit - spent, 0.0)
    if rows.duration > 0:
        credit = min(credit, lifting / rows.duration)
    for m in range(count):
        i = load_index(members, m)
        if carries_load(rows, i):
            p.credit[_moving_node(rows, i)] += credit / loaded
    return False
