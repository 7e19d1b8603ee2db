"""From an island's rows to its dense problem, with the Delassus matrix W = J M⁻¹ Jᵀ."""

from holonom.codegen.kernels import call, fill, kernel
from holonom.codegen.structs import Ints, shifted
from holonom.collision.vectors import load_index, store
from holonom.contact.dense import DenseProblem, set_effective_masses
from holonom.contact.gauss_seidel import TANGENT_MASS, GaussSeidel, prepare
from holonom.contact.nodes import NO_SPEED
from holonom.contact.response import Response
from holonom.contact.rows import Rows, add_generalized_force, row_velocity, wide_entries
from holonom.parts.element import GROUND_INDEX


@kernel
def _free_column(free: GaussSeidel, members: Ints, column: int, problem: DenseProblem) -> None:
    """One column of W on free bodies, where two contacts are coupled only through a node that they share."""
    rows, n = free.rows, problem.size
    pushing = members[column // 3]
    unit_response = shifted(free.unit_response, 36 * pushing + 12 * (column % 3))
    for row in range(n):
        i = members[row // 3]
        total = 0.0
        for side in range(2):
            node = rows.first[i] if side == 0 else rows.second[i]
            if node == GROUND_INDEX or (node != rows.first[pushing] and node != rows.second[pushing]):
                continue
            jacobian = shifted(rows.jacobian, 36 * i + 12 * (row % 3) + 6 * side)
            twist = shifted(unit_response, 6 if node == rows.second[pushing] else 0)
            for k in range(6):
                total += jacobian[k] * twist[k]
        problem.delassus[row * n + column] = total


@kernel
def _jointed_column(rows: Rows, response: Response, members: Ints, column: int, problem: DenseProblem) -> None:
    """One column of W, from the mechanism's response to a unit impulse on that row."""
    n, axis = problem.size, column % 3
    unit = (1.0 if axis == 0 else 0.0, 1.0 if axis == 1 else 0.0, 1.0 if axis == 2 else 0.0)
    fill(response.load, response.load_size)
    add_generalized_force(rows, load_index(members, column // 3), unit, response.load)
    call(response.respond, 0.0, response.load, response.load)
    for row in range(n):
        i = members[row // 3]
        total = 0.0
        for side in range(2):
            node = rows.first[i] if side == 0 else rows.second[i]
            jacobian = shifted(rows.jacobian, 36 * i + 12 * (row % 3) + 6 * side)
            for k in range(6):
                at = rows.nodes.speed_index[6 * node + k]
                if at != NO_SPEED:
                    total += jacobian[k] * response.load[at]
        start, end = wide_entries(rows, i)
        for entry in range(start, end):
            for k in range(6):
                at = rows.nodes.speed_index[6 * rows.wide_node[entry] + k]
                if at != NO_SPEED:
                    total += rows.wide_jacobian[18 * entry + 6 * (row % 3) + k] * response.load[at]
        problem.delassus[row * n + column] = total


@kernel
def _is_formed_at_once(response: Response, members: Ints, count: int, problem: DenseProblem) -> bool:
    """Have the response write all of W, if it can."""
    if not response.has_delassus:
        return False
    for m in range(count):
        response.members[m] = members[m]
    return call(response.delassus, 0.0, problem.delassus, problem.delassus) != 0


@kernel
def pose_island(
    free: GaussSeidel, response: Response, members: Ints, count: int, jointed: bool, problem: DenseProblem
) -> None:
    """W, and b = J v + offset. The twists v must be without the island's impulses, which become the first guess."""
    rows, n = free.rows, 3 * count
    problem.size = n
    for m in range(count):
        i = load_index(members, m)
        prepare(free, i)
        problem.friction[m] = rows.friction[i]
        problem.dry_friction[m] = rows.dry_friction[i] * rows.duration + rows.dry_impulse[i]
        for row in range(3):
            problem.free_velocity[3 * m + row] = row_velocity(rows, i, row) + rows.offset[3 * i + row]
            problem.impulse[3 * m + row] = rows.impulse[3 * i + row]
    if not (jointed and _is_formed_at_once(response, members, count, problem)):
        for column in range(n):
            if jointed:
                _jointed_column(rows, response, members, column, problem)
            else:
                _free_column(free, members, column, problem)
    set_effective_masses(problem)
    # Dry friction acts even where motions leave it nothing to slow down. It is then judged as on free bodies.
    for m in range(count):
        across = max(problem.delassus[(3 * m + 1) * (n + 1)], problem.delassus[(3 * m + 2) * (n + 1)])
        free_mass = free.block[4 * members[m] + TANGENT_MASS]
        if problem.dry_friction[m] > 0 and across * free_mass < 1e-9:
            store(problem.effective_mass, 3 * m, (free_mass, free_mass, free_mass))
