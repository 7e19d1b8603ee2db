"""Projected Gauss-Seidel on free bodies, which keeps the twists up to date and never forms the Delassus matrix W."""

import numpy as np

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import Floats, Ints, Struct, shifted
from holonom.collision.vectors import Vec3, add_scaled, dot, load, load_index, scale, store
from holonom.contact.nodes import with_ground
from holonom.contact.rows import Rows, row_velocity, wide_entries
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


def make_gauss_seidel(rows: Rows) -> GaussSeidel:
    return GaussSeidel(
        rows=rows,
        unit_response=np.zeros(36 * rows.capacity),
        block=np.zeros(4 * rows.capacity),
        last_woken=with_ground(np.zeros(rows.nodes.count), 0, np.int32),
    )


@kernel
def begin_contact(solver: GaussSeidel, i: int) -> None:
    """Mark contact i as not prepared, and wake its nodes."""
    solver.block[4 * i + NORMAL_MASS] = 0.0
    solver.last_woken[solver.rows.first[i]] = 0
    solver.last_woken[solver.rows.second[i]] = 0


@kernel
def _delassus_entry(jacobian: Floats, response: Floats, row: int, column: int) -> float:
    total = 0.0
    for k in range(12):
        total += jacobian[12 * row + k] * response[12 * column + k]
    return total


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
        for row in range(3):
            at = 12 * row + 6 * side
            torque = load(jacobian, at + 3)
            spin = (dot(load(inverse, 1), torque), dot(load(inverse, 4), torque), dot(load(inverse, 7), torque))
            store(response, at, scale(inverse[0], load(jacobian, at)))
            store(response, at + 3, spin)
    across = max(_delassus_entry(jacobian, response, 1, 1), _delassus_entry(jacobian, response, 2, 2))
    block[NORMAL_MASS] = 1 / (_delassus_entry(jacobian, response, 0, 0) + _wide_mobility(rows, i) + 1e-100)
    block[TANGENT_MASS] = 1 / (across + 1e-100)
    block[_COUPLING] = _delassus_entry(jacobian, response, 1, 0)
    block[_COUPLING + 1] = _delassus_entry(jacobian, response, 2, 0)


@kernel
def apply_impulse(solver: GaussSeidel, i: int, normal: float, along: float, across: float) -> None:
    """v += M⁻¹ Jᵀ λ, for a contact that is prepared."""
    rows = solver.rows
    response = shifted(solver.unit_response, 36 * i)
    first = shifted(rows.nodes.twist, 6 * rows.first[i])
    second = shifted(rows.nodes.twist, 6 * rows.second[i])
    for k in range(6):
        first[k] += response[k] * normal + response[12 + k] * along + response[24 + k] * across
    for k in range(6):
        second[k] += response[6 + k] * normal + response[18 + k] * along + response[30 + k] * across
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
def sweep_contacts(solver: GaussSeidel, members: Ints, count: int, sweep: int, wake_speed: float) -> float:
    """For each contact in turn, λₙ ← max(0, λₙ − uₙ / Wₙₙ), and then λₜ ← λₜ − uₜ / Wₜₜ projected on its disc.

    A contact is skipped unless this sweep or the last changed a velocity at one of its nodes by `wake_speed`.
    Returns the largest change of a velocity.
    """
    rows, last_woken = solver.rows, solver.last_woken
    largest = 0.0
    for m in range(count):
        i = load_index(members, m)
        if max(last_woken[rows.first[i]], last_woken[rows.second[i]]) < sweep - 1:
            continue
        impulse = shifted(rows.impulse, 3 * i)
        offset = shifted(rows.offset, 3 * i)
        separating = row_velocity(rows, i, 0) + offset[0]
        if separating >= 0 and impulse[0] == 0 and rows.dry_friction[i] == 0:
            continue
        block = shifted(solver.block, 4 * i)
        if block[NORMAL_MASS] == 0:
            prepare(solver, i)
        normal = max(0.0, impulse[0] - block[NORMAL_MASS] * separating)
        normal_change = normal - impulse[0]
        slip_along = row_velocity(rows, i, 1) + offset[1] + block[_COUPLING] * normal_change
        slip_across = row_velocity(rows, i, 2) + offset[2] + block[_COUPLING + 1] * normal_change
        along = impulse[1] - block[TANGENT_MASS] * slip_along
        across = impulse[2] - block[TANGENT_MASS] * slip_across
        radius = rows.friction[i] * normal + rows.dry_friction[i] * rows.duration
        square = along * along + across * across
        if square > radius * radius:
            shrink = radius / np.sqrt(square)
            along *= shrink
            across *= shrink
        change = (abs(normal_change) + abs(along - impulse[1]) + abs(across - impulse[2])) / block[NORMAL_MASS]
        largest = max(largest, change)
        if change >= wake_speed:
            last_woken[rows.first[i]] = sweep
            last_woken[rows.second[i]] = sweep
            last_woken[GROUND_INDEX] = 0
        apply_impulse(solver, i, normal_change, along - impulse[1], across - impulse[2])
        store(impulse, 0, (normal, along, across))
    return largest
