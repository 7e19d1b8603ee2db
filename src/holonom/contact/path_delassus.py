"""`PathDelassus`: W = Yᵀ D⁻¹ Y with Y = L⁻¹ Jᵀ, for a large mechanism in Cartesian coordinates.

A contact's columns of Y are zero off its way to the root of the elimination. So all columns take one pass together,
where each would otherwise cost a whole solve. A system whose solves need refinement is left to those.
"""

import numpy as np

from holonom.codegen.kernels import compiled, fill, kernel
from holonom.codegen.structs import Floats, Function, Ints, shifted
from holonom.collision.vectors import load_index
from holonom.contact.dense import DenseProblem
from holonom.contact.gauss_seidel import GaussSeidel
from holonom.contact.nodes import NO_SPEED
from holonom.contact.rows import wide_entries
from holonom.contact.solver import Solver
from holonom.linalg.saddle_kernels import SaddleData

VECTORIZE = True
FEWEST_UNKNOWNS = 600  # a smaller mechanism doesn't repay the compiling
_MOST_ENTRIES = 2_000_000  # of Y
_FREE = -1  # in `place`: no joint holds the node


class PathDelassus(Function):
    """A call writes the `delassus` of the problem, whose contacts must be prepared. It returns whether it could."""

    saddle: SaddleData
    free: GaussSeidel
    problem: DenseProblem
    members: Ints  # (contacts,) the problem's
    place: Ints  # (velocities,) of each speed in the elimination, or _FREE
    room: int  # in `reduced`
    reduced: Floats  # (unknowns, columns) Y. It is zero between calls
    low: Ints  # (blocks,) the first column of Y that isn't zero in this block
    high: Ints  # (blocks,) and the one after the last


def add_path_delassus(solver: Solver, saddle: SaddleData) -> None:
    """Give it to the solver's response, if the mechanism suits it."""
    pattern, problem, response = saddle.pattern, solver.dense, solver.response
    if pattern.size < FEWEST_UNKNOWNS or saddle.loop_count or saddle.refines_all:
        return
    p = PathDelassus(code=compiled(form_delassus), saddle=saddle, free=solver.gauss_seidel, problem=problem)
    p.members = np.zeros(problem.most_contacts)
    p.place = np.full(saddle.velocities + saddle.row_count, _FREE)
    p.place[pattern.unknown] = np.arange(pattern.size)
    p.room = min(3 * problem.most_contacts * pattern.size, _MOST_ENTRIES)
    p.reduced = np.zeros(p.room)
    p.low, p.high = np.zeros((2, pattern.blocks))
    response.has_delassus, response.delassus, response.members = True, p, p.members


@kernel
def _add_multiple(target: Floats, factor: float, source: Floats, count: int) -> None:
    for k in range(count):
        target[k] += factor * source[k]


@kernel
def _add_free_node(p: PathDelassus, m: int, side: int, node: int) -> None:
    """What a node that no joint holds adds to the columns of contact m."""
    rows, n = p.free.rows, p.problem.size
    response = shifted(p.free.unit_response, 36 * p.members[m] + 6 * side)
    for row in range(n):
        i = p.members[row // 3]
        if node == rows.first[i] or node == rows.second[i]:
            jacobian = shifted(rows.jacobian, 36 * i + 12 * (row % 3) + (0 if node == rows.first[i] else 6))
            for axis in range(3):
                for k in range(6):
                    p.problem.delassus[row * n + 3 * m + axis] += jacobian[k] * response[12 * axis + k]


@kernel
def _enter_contact(p: PathDelassus, m: int) -> None:
    """Its columns of Jᵀ."""
    rows, n, i = p.free.rows, p.problem.size, load_index(p.members, m)
    for side in range(2):
        node = load_index(rows.first if side == 0 else rows.second, i)
        speeds = shifted(rows.nodes.speed_index, 6 * node)
        if speeds[0] != NO_SPEED and p.place[speeds[0]] == _FREE:
            _add_free_node(p, m, side, node)
            continue
        for k in range(6):
            if speeds[k] != NO_SPEED:
                unknown = p.place[speeds[k]]
                block = p.saddle.pattern.block_of[unknown]
                p.low[block] = min(p.low[block], 3 * m)
                p.high[block] = 3 * m + 3
                for axis in range(3):
                    p.reduced[unknown * n + 3 * m + axis] += rows.jacobian[36 * i + 12 * axis + 6 * side + k]


@kernel
def _eliminate_block(p: PathDelassus, block: int) -> None:
    """The forward substitution of `substitute_ldl`. Each finished row y of Y adds yᵀ y / D to W's lower triangle."""
    pattern, n = p.saddle.pattern, p.problem.size
    low, count = load_index(p.low, block), load_index(p.high, block) - p.low[block]
    first, width = pattern.first[block], pattern.first[block + 1] - pattern.first[block]
    height = pattern.row_start[block + 1] - pattern.row_start[block]
    panel, below = shifted(p.saddle.panels, pattern.panel_start[block]), shifted(pattern.rows, pattern.row_start[block])
    for k in range(width):
        y, inverse = shifted(p.reduced, (first + k) * n + low), p.saddle.inverse[first + k]
        for i in range(k + 1, height):
            _add_multiple(shifted(p.reduced, below[i] * n + low), -panel[k * height + i] * inverse, y, count)
        for column in range(count):
            if y[column] != 0:
                _add_multiple(shifted(p.problem.delassus, (low + column) * n + low), y[column] * inverse, y, column + 1)
        fill(y, count)
    if height > width:
        parent = pattern.block_of[below[width]]
        p.low[parent] = min(p.low[parent], low)
        p.high[parent] = max(p.high[parent], low + count)


@kernel
def form_delassus(p: PathDelassus, _t: float, _y: Floats, _out: Floats) -> int:
    pattern, n = p.saddle.pattern, p.problem.size
    if n * pattern.size > p.room:
        return 0
    for m in range(n // 3):
        start, end = wide_entries(p.free.rows, load_index(p.members, m))
        if end > start:
            return 0
    fill(p.problem.delassus, n * n)
    for block in range(pattern.blocks):
        p.low[block], p.high[block] = n, 0
    for m in range(n // 3):
        _enter_contact(p, m)
    for block in range(pattern.blocks):
        if p.high[block] > 0:
            _eliminate_block(p, block)
    for row in range(n):
        for column in range(row):
            p.problem.delassus[column * n + row] = p.problem.delassus[row * n + column]
    return 1
