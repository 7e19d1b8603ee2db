"""Kernels for the saddle-point system [M Gᵀ; G 0], with redundant rows and singular poses.

All but `choose_rows` also run on symbols, which is how a small model gets its solve unrolled.
"""

from holonom.codegen.kernels import fill, kernel
from holonom.codegen.structs import Floats, Function, Ints, Struct
from holonom.linalg.ldl import factor_ldl, substitute_ldl
from holonom.linalg.pattern import Pattern

REGULARIZATION = 1e-9  # of diag(G M⁻¹ Gᵀ), on the rows that close loops
MOST_REFINEMENTS = 12
RANK_THRESHOLD = 1e-11  # the squared sine of the angle between a row and the span of the others
FACTOR, SOLVE, ROUGH_SOLVE, LEAST_NORM = 0, 1, 2, 3


class SaddleData(Struct):
    """Unknowns are numbered by their place in the elimination, except in `mobility` and `metric`."""

    pattern: Pattern
    velocities: int
    numeric: int  # 0 while on symbols, which can't be compared
    regularization: float
    refinements: int
    redundant: int
    mass_entries: int
    mass_value: Ints
    mass_address: Ints
    row_count: int
    row_place: Ints
    row_start: Ints  # G by rows: where each entry's value is, its column, and its place in the panels
    entry_value: Ints
    entry_column: Ints
    entry_address: Ints
    diagonal: Ints
    loop_count: int
    loop_rows: Ints
    stiff_count: int
    stiff_rows: Ints  # rows that add ρ GᵀG to a mass matrix which is singular on its own
    pair_address: Ints
    mask: Floats
    mobility: Floats  # about 1 / diag(M); on the rows, a floor under diag(G M⁻¹ Gᵀ)
    metric: Floats  # the same, made of lengths alone
    preference: Floats
    stiffness: Floats
    panels: Floats
    active: Floats
    inverse: Floats
    wanted: Floats
    x: Floats
    change: Floats
    residual: Floats
    direction: Floats
    image: Floats
    gram: Floats


class SaddleCall(Function):
    data: SaddleData
    operation: int


@kernel
def run_saddle(call: SaddleCall, t: float, values: Floats, x: Floats) -> int:
    if call.operation == FACTOR:
        factor(call.data, values)
    elif call.operation == LEAST_NORM:
        least_norm(call.data, values, x)
    else:
        solve(call.data, values, x, call.data.refinements if call.operation == SOLVE else 0)
    return 0


@kernel
def load_rows(s: SaddleData, values: Floats) -> None:
    fill(s.panels, s.pattern.stored)
    for e in range(s.row_start[s.row_count]):
        s.panels[s.entry_address[e]] += values[s.entry_value[e]]


@kernel
def row_times(s: SaddleData, values: Floats, row: int, x: Floats) -> float:
    total = 0.0
    for e in range(s.row_start[row], s.row_start[row + 1]):
        total += values[s.entry_value[e]] * x[s.entry_column[e]]
    return total


@kernel
def add_row(s: SaddleData, values: Floats, row: int, weight: float, x: Floats) -> None:
    for e in range(s.row_start[row], s.row_start[row + 1]):
        x[s.entry_column[e]] += values[s.entry_value[e]] * weight


@kernel
def row_weight(s: SaddleData, values: Floats, row: int, weights: Floats) -> float:
    total = 0.0
    for e in range(s.row_start[row], s.row_start[row + 1]):
        value = values[s.entry_value[e]]
        total += value * value * weights[s.pattern.unknown[s.entry_column[e]]]
    return total + weights[s.velocities + row] + 1e-200


@kernel
def factor(s: SaddleData, values: Floats) -> None:
    load_rows(s, values)
    for e in range(s.mass_entries):
        s.panels[s.mass_address[e]] += values[s.mass_value[e]]
    for row in range(s.row_count):
        s.active[s.row_place[row]] = s.mask[row]
    for i in range(s.loop_count):
        row = s.loop_rows[i]
        s.panels[s.diagonal[s.row_place[row]]] -= s.regularization * row_weight(s, values, row, s.mobility)
    pair = 0
    for i in range(s.stiff_count):
        row = s.stiff_rows[i]
        s.stiffness[i] = s.mask[row] / row_weight(s, values, row, s.mobility)
        for a in range(s.row_start[row], s.row_start[row + 1]):
            for b in range(s.row_start[row], s.row_start[row + 1]):
                if s.entry_column[a] >= s.entry_column[b]:
                    term = s.stiffness[i] * values[s.entry_value[a]] * values[s.entry_value[b]]
                    s.panels[s.pair_address[pair]] += term
                    pair += 1
    factor_ldl(s.pattern, s.panels, s.active, s.inverse, s.change)


@kernel
def substitute(s: SaddleData, values: Floats, x: Floats) -> None:
    for i in range(s.stiff_count):
        add_row(s, values, s.stiff_rows[i], s.stiffness[i] * x[s.row_place[s.stiff_rows[i]]], x)
    substitute_ldl(s.pattern, s.panels, s.inverse, x)


@kernel
def refined(s: SaddleData, values: Floats, refinements: int) -> None:
    """Solve for `s.x` in place, and refine away what the regularisation let slip."""
    size = s.pattern.size
    for i in range(s.loop_count):
        s.wanted[i] = s.x[s.row_place[s.loop_rows[i]]]
    substitute(s, values, s.x)
    for _ in range(refinements if s.loop_count else 0):
        fill(s.change, size)
        for i in range(s.loop_count):
            s.change[s.row_place[s.loop_rows[i]]] = s.wanted[i] - row_times(s, values, s.loop_rows[i], s.x)
        substitute(s, values, s.change)
        moved, whole = 0.0, 0.0
        for k in range(size):
            s.x[k] += s.change[k]
            moved += s.change[k] * s.change[k]
            whole += s.x[k] * s.x[k]
        # The next change would be as much smaller again.
        if s.numeric and not moved > 1e-16 * whole:
            break


@kernel
def solve(s: SaddleData, values: Floats, x: Floats, refinements: int) -> None:
    unknown = s.pattern.unknown
    for k in range(s.pattern.size):
        s.x[k] = x[unknown[k]]
    refined(s, values, refinements)
    for k in range(s.pattern.size):
        x[unknown[k]] = s.x[k]


@kernel
def express_masked(s: SaddleData, values: Floats, out: Floats) -> None:
    """The rows that are off are Cᵀ times those that are on. With x = λ on the rows, this gives Cᵀ λ."""
    refined(s, values, s.refinements)
    for i in range(s.loop_count):
        out[i] = (1.0 - s.mask[s.loop_rows[i]]) * row_times(s, values, s.loop_rows[i], s.x)


@kernel
def least_norm(s: SaddleData, values: Floats, x: Floats) -> None:
    """Share the multipliers λ with the rows that are off: least |λ − C μ|² + |μ|², by conjugate gradients."""
    unknown, size = s.pattern.unknown, s.pattern.size
    fill(s.x, size)
    for row in range(s.row_count):
        s.x[s.row_place[row]] = x[unknown[s.row_place[row]]]
    express_masked(s, values, s.residual)
    fill(s.direction, s.loop_count)
    before, first = 1.0, 0.0
    for iteration in range(s.redundant + 5 * s.numeric):
        left = 0.0
        for i in range(s.loop_count):
            left += s.residual[i] * s.residual[i]
        first = left if iteration == 0 else first
        if s.numeric and not left > 1e-28 * first:
            break
        fill(s.x, size)
        for i in range(s.loop_count):
            s.direction[i] = s.residual[i] + s.direction[i] * (left / before)
            add_row(s, values, s.loop_rows[i], s.direction[i], s.x)
        before = left + 1e-300
        refined(s, values, s.refinements)
        curvature = 1e-300
        for i in range(s.loop_count):
            curvature += s.direction[i] * s.direction[i]
        for row in range(s.row_count):
            curvature += s.x[s.row_place[row]] * s.x[s.row_place[row]]
        length = left / curvature
        for row in range(s.row_count):
            x[unknown[s.row_place[row]]] -= length * s.x[s.row_place[row]]
        for e in range(s.row_start[s.row_count]):
            s.x[s.entry_column[e]] = 0.0
        express_masked(s, values, s.image)
        for i in range(s.loop_count):
            x[unknown[s.row_place[s.loop_rows[i]]]] += length * s.direction[i]
            s.residual[i] -= length * (s.direction[i] + s.image[i])


@kernel
def loop_gram(s: SaddleData, values: Floats) -> None:
    """The cosines between the loop rows, on the null space of the tree's rows. Masses play no part."""
    p, count = s.pattern, s.loop_count
    load_rows(s, values)
    for k in range(p.size):
        s.active[k] = 1.0
        if p.unknown[k] < s.velocities:
            s.panels[s.diagonal[k]] = 1 / s.metric[p.unknown[k]]
    for i in range(count):
        s.active[s.row_place[s.loop_rows[i]]] = 0.0
        s.wanted[i] = row_weight(s, values, s.loop_rows[i], s.metric) ** -0.5
    factor_ldl(p, s.panels, s.active, s.inverse, s.change)
    for i in range(count):
        fill(s.x, p.size)
        add_row(s, values, s.loop_rows[i], s.wanted[i], s.x)
        substitute_ldl(p, s.panels, s.inverse, s.x)
        for j in range(count):
            s.gram[i * count + j] = row_times(s, values, s.loop_rows[j], s.x) * s.wanted[j]


@kernel
def choose_rows(call: SaddleCall, t: float, values: Floats, out: Floats) -> int:
    """Mask all but the most independent loop rows, by pivoted Cholesky, and return how many are masked.

    If `redundant` is not negative, just so many are masked; at a singular pose the mask then stays as it was.
    """
    s = call.data
    count, gram, chosen, rank = s.loop_count, s.gram, s.image, 0
    loop_gram(s, values)
    fill(chosen, count)
    while rank < count - max(s.redundant, 0):
        best, score = -1, 0.0
        for i in range(count):
            pivot = gram[i * count + i]
            if chosen[i] == 0 and pivot > RANK_THRESHOLD and pivot * s.preference[i] > score:
                best, score = i, pivot * s.preference[i]
        if best < 0:
            break
        chosen[best] = 1.0
        rank += 1
        for i in range(count):
            ratio = gram[i * count + best] / gram[best * count + best]
            for j in range(count if chosen[i] == 0 and ratio != 0 else 0):
                gram[i * count + j] -= ratio * gram[best * count + j]
    for i in range(count if s.redundant < 0 or rank == count - s.redundant else 0):
        s.mask[s.loop_rows[i]] = chosen[i]
    return count - rank
