"""Projected Gauss-Seidel on free bodies, which keeps the twists up to date and never forms the Delassus matrix W."""

import numpy as np

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import Floats, Ints, Struct, shifted
from holonom.collision.vectors import Vec3, add_scaled, dot, load, load_index, scale, store
from holonom.contact.nodes import with_ground
from holonom.contact.rows import Rows, row_product, row_velocity, wide_entries
from holonom.linalg.quads import add_quad, load_quad, scale_quad, store_quad
from holonom.parts.element import GROUND_INDEX

# What is kept of a contact's own 3 × 3 block of W.
NORMAL_MASS = 0  # 1 / Wₙₙ, in kg. It is 0 until the contact is prepared
TANGENT_MASS = 1  # one over the larger of the tangents' diagonal entries, in kg
_COUPLING = 2  # and 3: the entries of each tangent with the normal, in 1/kg


class GaussSeidel(Struct):
    rows: Rows
    unit_response: Floats  # (contacts, 3, 2, 6) M⁻¹ Jᵀ, with the two nodes taken as free
    block: Floats  # (contacts, 4) see NORMAL_MASS
    last_woken: Ints  # (nodes,) the last sweep that changed the node's twist by much
    pair_count: int
    pairs: Ints  # (pair_count + 1, 3) where each stretch of `list_pairs` starts among the members, and its two nodes


def make_gauss_seidel(rows: Rows) -> GaussSeidel:
    return GaussSeidel(
        rows=rows,
        unit_response=np.zeros(36 * rows.capacity),
        block=np.zeros(4 * rows.capacity),
        last_woken=with_ground(np.zeros(rows.nodes.count), 0, np.int32),
        pairs=np.zeros(3 * rows.capacity + 1),
    )


@kernel
def begin_contact(solver: GaussSeidel, i: int) -> None:
    """Mark contact i as not prepared."""
    solver.block[4 * i + NORMAL_MASS] = 0.0


@kernel
def _delassus_entry(jacobian: Floats, response: Floats, row: int, column: int) -> float:
    return row_product(shifted(jacobian, 12 * row), shifted(response, 12 * column), shifted(response, 12 * column + 6))


@kernel
def _wide_response(rows: Rows, entry: int) -> tuple[Vec3, Vec3]:
    """M⁻¹ Jᵀ on one node of a wide stop. Such a stop has only its normal row."""
    inverse = shifted(rows.nodes.inverse_mass, 10 * rows.wide_node[entry])
    torque = load(rows.wide_jacobian, 18 * entry + 3)
    spin = (dot(load(inverse, 1), torque), dot(load(inverse, 4), torque), dot(load(inverse, 7), torque))
    return scale(inverse[0], load(rows.wide_jacobian, 18 * entry)), spin


@kernel
def _wide_mobility(rows: Rows, i: int) -> float:
    """Wₙₙ of a wide stop, which may list a node more than once."""
    start, end = wide_entries(rows, i)
    total = 0.0
    for entry in range(start, end):
        velocity, spin = _wide_response(rows, entry)
        for other in range(start, end):
            if rows.wide_node[other] == rows.wide_node[entry]:
                jacobian = shifted(rows.wide_jacobian, 18 * other)
                total += dot(load(jacobian, 0), velocity) + dot(load(jacobian, 3), spin)
    return total


@kernel
def _apply_wide_impulse(rows: Rows, i: int, normal: float) -> None:
    for entry in range(rows.wide_start[i], rows.wide_start[i + 1]):
        velocity, spin = _wide_response(rows, entry)
        twist = shifted(rows.nodes.twist, 6 * rows.wide_node[entry])
        store(twist, 0, add_scaled(load(twist, 0), normal, velocity))
        store(twist, 3, add_scaled(load(twist, 3), normal, spin))


@kernel
def prepare(solver: GaussSeidel, i: int) -> None:
    """M⁻¹ Jᵀ and the block of W = J M⁻¹ Jᵀ for contact i, if that isn't done. Most contacts never need them."""
    rows = solver.rows
    block = shifted(solver.block, 4 * i)
    if block[NORMAL_MASS] != 0:
        return
    jacobian = shifted(rows.jacobian, 36 * i)
    response = shifted(solver.unit_response, 36 * i)
    for side in range(2):
        node = rows.first[i] if side == 0 else rows.second[i]
        inverse = shifted(rows.nodes.inverse_mass, 10 * node)
        mobility, x, y, z = inverse[0], load(inverse, 1), load(inverse, 4), load(inverse, 7)
        for row in range(3):
            at = 12 * row + 6 * side
            force, torque = load(jacobian, at), load(jacobian, at + 3)
            store(response, at, scale(mobility, force))
            store(response, at + 3, add_scaled(add_scaled(scale(torque[0], x), torque[1], y), torque[2], z))
    across = max(_delassus_entry(jacobian, response, 1, 1), _delassus_entry(jacobian, response, 2, 2))
    block[NORMAL_MASS] = 1 / (_delassus_entry(jacobian, response, 0, 0) + _wide_mobility(rows, i) + 1e-100)
    block[TANGENT_MASS] = 1 / (across + 1e-100)
    block[_COUPLING] = _delassus_entry(jacobian, response, 1, 0)
    block[_COUPLING + 1] = _delassus_entry(jacobian, response, 2, 0)


@kernel
def _add_response(response: Floats, impulse: Vec3, twist: Floats) -> None:
    """For one node. All is read before anything is written, or the six entries could not share vectors."""
    normal, along, across = impulse
    most = add_quad(scale_quad(normal, load_quad(response, 0)), along, load_quad(response, 12))
    most = add_quad(load_quad(twist, 0), 1.0, add_quad(most, across, load_quad(response, 24)))
    fifth = twist[4] + (response[4] * normal + response[16] * along + response[28] * across)
    sixth = twist[5] + (response[5] * normal + response[17] * along + response[29] * across)
    store_quad(twist, 0, most)
    twist[4], twist[5] = fifth, sixth


@kernel
def apply_impulse(solver: GaussSeidel, i: int, normal: float, along: float, across: float) -> None:
    """v += M⁻¹ Jᵀ λ, for a contact that is prepared."""
    rows = solver.rows
    response = shifted(solver.unit_response, 36 * i)
    first = shifted(rows.nodes.twist, 6 * rows.first[i])
    second = shifted(rows.nodes.twist, 6 * rows.second[i])
    _add_response(response, (normal, along, across), first)
    _add_response(shifted(response, 6), (normal, along, across), second)
    if i < rows.stops:
        _apply_wide_impulse(rows, i, normal)


@kernel
def apply_impulses(solver: GaussSeidel, members: Ints, count: int, sign: float) -> None:
    """v += sign M⁻¹ Jᵀ λ, with the rows' own impulses."""
    for m in range(count):
        i = load_index(members, m)
        impulse = shifted(solver.rows.impulse, 3 * i)
        if impulse[0] != 0 or impulse[1] != 0 or impulse[2] != 0:
            prepare(solver, i)
            apply_impulse(solver, i, sign * impulse[0], sign * impulse[1], sign * impulse[2])


@kernel
def _relax(solver: GaussSeidel, i: int, first: Floats, second: Floats, separating: float) -> float:
    """λₙ ← max(0, λₙ − uₙ / Wₙₙ), and then λₜ ← λₜ − uₜ / Wₜₜ projected on its disc. Returns the change of velocity."""
    rows = solver.rows
    block, impulse, offset = shifted(solver.block, 4 * i), shifted(rows.impulse, 3 * i), shifted(rows.offset, 3 * i)
    if block[NORMAL_MASS] == 0:
        prepare(solver, i)
    jacobian = shifted(rows.jacobian, 36 * i)
    slip_along = row_product(shifted(jacobian, 12), first, second) + offset[1]
    slip_across = row_product(shifted(jacobian, 24), first, second) + offset[2]
    if i < rows.stops:
        slip_along, slip_across = row_velocity(rows, i, 1) + offset[1], row_velocity(rows, i, 2) + offset[2]
    old = load(impulse, 0)
    normal = max(0.0, old[0] - block[NORMAL_MASS] * separating)
    pressed = normal - old[0]
    along = old[1] - block[TANGENT_MASS] * (slip_along + block[_COUPLING] * pressed)
    across = old[2] - block[TANGENT_MASS] * (slip_across + block[_COUPLING + 1] * pressed)
    radius = rows.friction[i] * normal + rows.dry_friction[i] * rows.duration
    square = along * along + across * across
    if square > radius * radius:
        shrink = radius / np.sqrt(square)
        along *= shrink
        across *= shrink
    change, response = (pressed, along - old[1], across - old[2]), shifted(solver.unit_response, 36 * i)
    _add_response(response, change, first)
    _add_response(shifted(response, 6), change, second)
    if i < rows.stops:
        _apply_wide_impulse(rows, i, pressed)
    store(impulse, 0, (normal, along, across))
    return (abs(change[0]) + abs(change[1]) + abs(change[2])) / block[NORMAL_MASS]


@kernel
def sweep_contacts(solver: GaussSeidel, members: Ints, count: int) -> float:
    """Relax each contact in turn. Returns the largest change of a velocity."""
    rows = solver.rows
    largest = 0.0
    for m in range(count):
        i = load_index(members, m)
        first, second = shifted(rows.nodes.twist, 6 * rows.first[i]), shifted(rows.nodes.twist, 6 * rows.second[i])
        separating = row_product(shifted(rows.jacobian, 36 * i), first, second) + rows.offset[3 * i]
        if i < rows.stops:
            separating = row_velocity(rows, i, 0) + rows.offset[3 * i]
        if not (rows.impulse[3 * i] == 0 and separating >= 0 and rows.dry_friction[i] == 0):
            largest = max(largest, _relax(solver, i, first, second, separating))
    return largest


@kernel
def list_pairs(solver: GaussSeidel, members: Ints, count: int) -> None:
    """Cut the members into stretches between the same two nodes, and wake those."""
    rows, pairs = solver.rows, solver.pairs
    found = 0
    for m in range(count):
        first, second = rows.first[members[m]], rows.second[members[m]]
        if m == 0 or first != pairs[3 * found - 2] or second != pairs[3 * found - 1]:
            pairs[3 * found], pairs[3 * found + 1], pairs[3 * found + 2] = m, first, second
            solver.last_woken[first] = solver.last_woken[second] = 0
            found += 1
    pairs[3 * found] = count
    solver.pair_count = found


@kernel
def sweep_awake(solver: GaussSeidel, members: Ints, sweep: int, wake_speed: float) -> float:
    """Sweep the listed pairs. Returns the largest change of a velocity.

    A pair is skipped unless this sweep or the last changed a velocity at one of its nodes by `wake_speed`.
    """
    pairs, last_woken = solver.pairs, solver.last_woken
    largest = 0.0
    for k in range(solver.pair_count):
        pair = shifted(pairs, 3 * k)
        if max(last_woken[pair[1]], last_woken[pair[2]]) >= sweep - 1:
            change = sweep_contacts(solver, shifted(members, pair[0]), int(pair[3] - pair[0]))
            largest = max(largest, change)
            if change >= wake_speed:
                last_woken[pair[1]] = last_woken[pair[2]] = sweep
                last_woken[GROUND_INDEX] = 0
    return largest
