"""Kernels for the saddle-point system [M Gᵀ; G 0], with redundant rows and singular poses.

All but `choose_rows` also run on symbols, which is how a small model gets its solve unrolled.
"""

from holonom.codegen.kernels import copy, fill, kernel
from holonom.codegen.structs import Floats, Function, Ints, Struct
from holonom.linalg.ldl import factor_ldl, substitute_ldl
from holonom.linalg.pattern import Pattern

REGULARIZATION = 1e-9  # of diag(G M⁻¹ Gᵀ), on the rows that close loops
MOST_REFINEMENTS = 12
SPARE_ITERATIONS = 5  # of conjugate gradients, beyond those that exact arithmetic would need
RANK_THRESHOLD = 1e-11  # the squared sine of the angle between a row and the span of the others
FACTOR, SOLVE, ROUGH_SOLVE, LEAST_NORM = 0, 1, 2, 3


class SaddleData(Struct):
    """Unknowns are numbered by their place in the elimination, except in `mobility` and `metric`."""

    pattern: Pattern  # of the whole matrix, whose `size` is velocities + row_count
    velocities: int  # the order of M
    numeric: int  # 1 on numbers, and 0 on symbols, which can't be compared
    regularization: float  # ε, as a share of diag(G M⁻¹ Gᵀ)
    refinements: int  # the most steps of iterative refinement in a solve
    refines_all: int  # 1 if refinement takes the residual of every equation, and 0 if only that of the loop rows
    shortfall: float  # the largest relative error that such a refinement has left
    redundant: int  # the number of spare rows that are off, or −1 while `choose_rows` is to find it
    mass_entries: int  # the number of entries in the lower triangle of M
    mass_value: Ints  # (mass_entries,) each one's place among the values
    mass_address: Ints  # (mass_entries,) and in the panels
    mass_row: Ints  # (mass_entries,) the unknown of each one's row
    mass_column: Ints  # (mass_entries,) and of its column
    row_count: int  # the number of rows of G
    row_place: Ints  # (row_count,) the unknown that is each row's multiplier
    row_start: Ints  # (row_count + 1,) where each row's entries start
    entry_value: Ints  # (entries of G,) each entry's place among the values
    entry_column: Ints  # (entries of G,) the unknown that it multiplies
    entry_address: Ints  # (entries of G,) its place in the panels
    diagonal: Ints  # (size,) the place of each diagonal entry in the panels
    loop_count: int  # the number of rows that close loops, which are regularised
    loop_rows: Ints  # (loop_count,)
    spare_count: int  # the number of rows that may be switched off: the loop rows, or in a large system all
    spare_rows: Ints  # (spare_count,)
    stiff_count: int  # the number of rows g that add ρ gᵀg to a mass matrix which is singular on its own
    stiff_rows: Ints  # (stiff_count,)
    pair_address: Ints  # the place in the panels of each entry in the lower triangle of each gᵀg
    mask: Floats  # (row_count,) 1 for a row that is on, and 0 for one that is off
    mobility: Floats  # (size,) about 1 / diag(M); on the rows, a floor under diag(G M⁻¹ Gᵀ)
    metric: Floats  # (size,) the same, made of lengths alone
    preference: Floats  # (spare_count,) the weight of each row's claim to stay on
    stiffness: Floats  # (stiff_count,) ρ
    panels: Floats  # (stored,) L D
    active: Floats  # (size,) `mask` by unknown, with 1 for each velocity
    inverse: Floats  # (size,) 1 / D
    wanted: Floats  # (loop_count,) scratch: the right side of the loop rows
    x: Floats  # (size,) the right side, and then the solution
    right: Floats  # (size,) scratch: the whole right side
    change: Floats  # (size,) scratch: a refinement's correction
    residual: Floats  # (spare_count,) the residual of conjugate gradients
    direction: Floats  # (spare_count,) their search direction
    image: Floats  # (spare_count,) CᵀC times that direction
    gram: Floats  # (loop_count, loop_count) see `loop_gram`; made when first needed


class SaddleCall(Function):
    """One operation on the system, as a function that generated code can call."""

    data: SaddleData  # shared by all the operations
    operation: int  # FACTOR, SOLVE, ROUGH_SOLVE or LEAST_NORM


@kernel
def run_saddle(call: SaddleCall, t: float, values: Floats, x: Floats) -> int:
    """Do the call's operation, on the matrix whose entries are `values` and on x (size,) in the caller's order."""
    if call.operation == FACTOR:
        factor(call.data, values)
    elif call.operation == LEAST_NORM:
        least_norm(call.data, values, x)
    else:
        refinements = call.data.refinements if call.operation == SOLVE else 0
        solve(call.data, values, x, refinements)
    return 0


@kernel
def load_rows(s: SaddleData, values: Floats) -> None:
    """Set the panels to [0 Gᵀ; G 0]."""
    fill(s.panels, s.pattern.stored)
    for e in range(s.row_start[s.row_count]):
        s.panels[s.entry_address[e]] += values[s.entry_value[e]]


@kernel
def row_times(s: SaddleData, values: Floats, row: int, x: Floats) -> float:
    """g · x, for the row g of G."""
    total = 0.0
    for e in range(s.row_start[row], s.row_start[row + 1]):
        total += values[s.entry_value[e]] * x[s.entry_column[e]]
    return total


@kernel
def add_row(s: SaddleData, values: Floats, row: int, weight: float, x: Floats) -> None:
    """x += weight gᵀ, for the row g of G."""
    for e in range(s.row_start[row], s.row_start[row + 1]):
        x[s.entry_column[e]] += values[s.entry_value[e]] * weight


@kernel
def row_weight(s: SaddleData, values: Floats, row: int, weights: Floats) -> float:
    """Σⱼ gⱼ² wⱼ + the row's floor: an estimate of g M⁻¹ gᵀ that is never zero."""
    total = 0.0
    for e in range(s.row_start[row], s.row_start[row + 1]):
        value = values[s.entry_value[e]]
        total += value * value * weights[s.pattern.unknown[s.entry_column[e]]]
    return total + weights[s.velocities + row] + 1e-200


@kernel
def factor(s: SaddleData, values: Floats) -> None:
    """L D Lᵀ = [M + Σ ρ gᵀg, Gᵀ; G, −ε diag(G M⁻¹ Gᵀ)], with ρ on the stiff rows and ε on the loop rows."""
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
    """(f, c) ← (L D Lᵀ)⁻¹ (f + Σ ρ gᵀc, c) in x. Since g v = c, the terms in ρ leave the solution as it is."""
    for i in range(s.stiff_count):
        add_row(s, values, s.stiff_rows[i], s.stiffness[i] * x[s.row_place[s.stiff_rows[i]]], x)
    substitute_ldl(s.pattern, s.panels, s.inverse, x)


@kernel
def refined(s: SaddleData, values: Floats, refinements: int) -> None:
    """Solve K x = b for `s.x` in place, and refine away the regularisation: x += (L D Lᵀ)⁻¹ (b − K x)."""
    if s.refines_all:
        refined_in_all(s, values, refinements)
        return
    size = s.pattern.size
    for i in range(s.loop_count):
        s.wanted[i] = s.x[s.row_place[s.loop_rows[i]]]
    substitute(s, values, s.x)
    if s.loop_count == 0:
        return
    for _ in range(refinements):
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
def refined_in_all(s: SaddleData, values: Floats, refinements: int) -> None:
    """As `refined`, but with the whole of b − K x, which also takes out the rounding of ill-conditioned factors."""
    size = s.pattern.size
    copy(s.x, s.right, size)
    substitute(s, values, s.x)
    whole, previous, left = 0.0, 0.0, 0.0  # squared lengths: of x, of the change before, and of the error left
    for step in range(refinements):
        whole_residual(s, values)
        substitute(s, values, s.change)
        moved, whole = 0.0, 0.0
        for k in range(size):
            s.x[k] += s.change[k]
            moved += s.change[k] * s.change[k]
            whole += s.x[k] * s.x[k]
        if s.numeric:
            # The next change would be as much smaller again. One that has stopped shrinking has met rounding.
            shrinkage = moved / ((previous if step else whole) + 1e-300)
            left = moved * min(shrinkage, 1.0)
            if not left > 1e-26 * whole or (step and shrinkage > 0.8):
                break
            previous = moved
    if s.numeric and left > s.shortfall**2 * whole:
        s.shortfall = (left / whole) ** 0.5


@kernel
def whole_residual(s: SaddleData, values: Floats) -> None:
    """change = right − [M Gᵀ; G 0] x."""
    copy(s.right, s.change, s.pattern.size)
    for e in range(s.mass_entries):
        i, j = s.mass_row[e], s.mass_column[e]
        s.change[i] -= values[s.mass_value[e]] * s.x[j]
        if i != j:
            s.change[j] -= values[s.mass_value[e]] * s.x[i]
    for row in range(s.row_count):
        s.change[s.row_place[row]] -= row_times(s, values, row, s.x)
        add_row(s, values, row, -s.x[s.row_place[row]], s.change)


@kernel
def solve(s: SaddleData, values: Floats, x: Floats, refinements: int) -> None:
    """(f, c) ← (v, λ) in x, in the caller's order, where M v + Gᵀλ = f and G v = c."""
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
    # The mask is a factor since it may be a symbol, which can't branch.
    for i in range(s.spare_count):
        out[i] = (1.0 - s.mask[s.spare_rows[i]]) * row_times(s, values, s.spare_rows[i], s.x)


@kernel
def least_norm(s: SaddleData, values: Floats, x: Floats) -> None:
    """Share the multipliers λ with the rows that are off: least |λ − C μ|² + |μ|², by conjugate gradients."""
    unknown = s.pattern.unknown
    size = s.pattern.size
    fill(s.x, size)
    for row in range(s.row_count):
        s.x[s.row_place[row]] = x[unknown[s.row_place[row]]]
    express_masked(s, values, s.residual)
    fill(s.direction, s.spare_count)
    iterations = s.redundant
    if s.numeric:
        iterations += SPARE_ITERATIONS
    previous_square = 1.0
    first_square = 0.0
    for iteration in range(iterations):
        square = 0.0  # of the residual
        for i in range(s.spare_count):
            square += s.residual[i] * s.residual[i]
        if iteration == 0:
            first_square = square
        if s.numeric and not square > 1e-28 * first_square:
            break
        fill(s.x, size)
        for i in range(s.spare_count):
            s.direction[i] = s.residual[i] + s.direction[i] * (square / previous_square)
            add_row(s, values, s.spare_rows[i], s.direction[i], s.x)
        previous_square = square + 1e-300
        refined(s, values, s.refinements)
        curvature = 1e-300
        for i in range(s.spare_count):
            curvature += s.direction[i] * s.direction[i]
        for row in range(s.row_count):
            curvature += s.x[s.row_place[row]] * s.x[s.row_place[row]]
        length = square / curvature
        for row in range(s.row_count):
            x[unknown[s.row_place[row]]] -= length * s.x[s.row_place[row]]
        for e in range(s.row_start[s.row_count]):
            s.x[s.entry_column[e]] = 0.0
        express_masked(s, values, s.image)
        for i in range(s.spare_count):
            x[unknown[s.row_place[s.spare_rows[i]]]] += length * s.direction[i]
            s.residual[i] -= length * (s.direction[i] + s.image[i])


@kernel
def loop_gram(s: SaddleData, values: Floats) -> None:
    """gramᵢⱼ = gᵢ P gⱼᵀ / (|gᵢ| |gⱼ|) for the loop rows, where P projects on the null space of the tree's rows.

    Both P and the norms are those of `metric`, so masses play no part.
    """
    p = s.pattern
    count = s.loop_count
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
    count = s.loop_count
    gram = s.gram
    chosen = s.image  # free outside `least_norm`
    rank = 0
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
            if chosen[i] == 0 and ratio != 0:
                for j in range(count):
                    gram[i * count + j] -= ratio * gram[best * count + j]
    if s.redundant < 0 or rank == count - s.redundant:
        for i in range(count):
            s.mask[s.loop_rows[i]] = chosen[i]
    return count - rank
