"""Sparse LU without pivoting, real or complex, on the pattern of `ldl`. The panels of Uᵀ follow those of L."""

from typing import TypeVar

import numpy as np

from holonom.codegen.kernels import fill, kernel
from holonom.codegen.structs import Complexes, Floats, Ints, Struct, shifted
from holonom.linalg.ldl import match_rows
from holonom.linalg.pattern import Pattern, addresses


class Combination(Struct):
    """The matrices Aₖ of a sum Σ cₖ Aₖ. Each set of factors has its own coefficients c."""

    pattern: Pattern  # holds the entries of every Aₖ and of its transpose
    kinds: int  # the number of matrices
    kind_start: Ints  # (kinds + 1,) where the entries of each matrix start
    source: Ints  # (entries,) each entry's place in `values`
    target: Ints  # (entries,) each entry's place in the panels
    values: Floats  # (entries,) in the caller's order
    active: Floats  # (size,) 0 for an unknown that is left out and 1 otherwise, in the order of elimination


class RealFactors(Struct):
    """A = L D U, where L and U have ones on their diagonals."""

    coefficient: Floats  # (kinds,) the cₖ of A = Σ cₖ Aₖ
    panels: Floats  # (2 stored,) L D, and then (D U)ᵀ
    inverse: Floats  # (size,) 1 / D, and 0 for an unknown that is left out
    x: Floats  # (size,) the right side and then the solution, in the order of elimination


class ComplexFactors(Struct):
    """As `RealFactors`, for complex coefficients."""

    coefficient: Complexes  # (kinds,)
    panels: Complexes  # (2 stored,)
    inverse: Complexes  # (size,)
    x: Complexes  # (size,)


Factors = TypeVar("Factors", RealFactors, ComplexFactors)


def combination(pattern: Pattern, rows: np.ndarray, columns: np.ndarray, kinds: np.ndarray, count: int) -> Combination:
    """Value k lies at (rows[k], columns[k]) of the matrix kinds[k]."""
    place = np.zeros(pattern.unknown.max() + 1, np.int64)
    place[pattern.unknown] = np.arange(pattern.size)
    order = np.argsort(kinds, kind="stable")
    row, column = place[rows[order]], place[columns[order]]
    address = addresses(pattern, row, column)
    return Combination(
        pattern=pattern,
        kinds=count,
        kind_start=np.searchsorted(kinds[order], np.arange(count + 1)),
        source=order,
        target=np.where(row < column, pattern.stored + address, address),
        values=np.zeros(len(order)),
        active=np.ones(pattern.size),
    )


def factors_for(matrix: Combination, kind: type[Factors]) -> Factors:
    """Room for the factors of one sum of the matrices."""
    pattern = matrix.pattern
    return kind(
        coefficient=np.zeros(matrix.kinds),
        panels=np.zeros(2 * pattern.stored),
        inverse=np.zeros(pattern.size),
        x=np.zeros(pattern.size),
    )


@kernel
def factor_lu(matrix: Combination, f: RealFactors | ComplexFactors) -> None:
    """A = Σ cₖ Aₖ = L D U: for each pivot k, Aᵢⱼ −= Aᵢₖ Aₖⱼ / Aₖₖ for i, j > k."""
    p = matrix.pattern
    panels = f.panels
    fill(panels, 2 * p.stored)
    for kind in range(matrix.kinds):
        for e in range(matrix.kind_start[kind], matrix.kind_start[kind + 1]):
            panels[matrix.target[e]] += f.coefficient[kind] * matrix.values[matrix.source[e]]
    for block in range(p.blocks):
        first = p.first[block]
        width = p.first[block + 1] - first
        height = p.row_start[block + 1] - p.row_start[block]
        rows = shifted(p.rows, p.row_start[block])
        lower = shifted(panels, p.panel_start[block])
        upper = shifted(panels, p.stored + p.panel_start[block])
        # Eliminate within the block's own panels.
        for k in range(width):
            pivot = lower[k * height + k]
            # Numba's complex division raises on a zero, where a real one gives infinity.
            scale = 1 / (pivot.real**2 + pivot.imag**2) if matrix.active[first + k] else 0.0
            inverse = pivot.conjugate() * scale
            f.inverse[first + k] = inverse
            for j in range(k + 1, width):
                right = upper[k * height + j] * inverse
                left = lower[k * height + j] * inverse
                if right != 0 or left != 0:
                    for i in range(j, height):
                        lower[j * height + i] -= lower[k * height + i] * right
                        upper[j * height + i] -= upper[k * height + i] * left
        # Subtract the Schur complement from the later panels, a column and a row at a time.
        relative = p.relative
        target = -1
        for j in range(width, height):
            if p.block_of[rows[j]] != target:
                target = p.block_of[rows[j]]
                match_rows(p, block, j, target)
            target_height = p.row_start[target + 1] - p.row_start[target]
            start = p.panel_start[target] + (rows[j] - p.first[target]) * target_height
            into_lower = shifted(panels, start)
            into_upper = shifted(panels, p.stored + start)
            for k in range(width):
                right = upper[k * height + j] * f.inverse[first + k]
                left = lower[k * height + j] * f.inverse[first + k]
                if right != 0 or left != 0:
                    for i in range(j, height):
                        into_lower[relative[i]] -= lower[k * height + i] * right
                        into_upper[relative[i]] -= upper[k * height + i] * left


@kernel
def substitute_lu(p: Pattern, f: RealFactors | ComplexFactors) -> None:
    """f.x ← U⁻¹ D⁻¹ L⁻¹ f.x, in the order of elimination."""
    x = f.x
    for block in range(p.blocks):
        first = p.first[block]
        height = p.row_start[block + 1] - p.row_start[block]
        lower = shifted(f.panels, p.panel_start[block])
        rows = shifted(p.rows, p.row_start[block])
        for k in range(p.first[block + 1] - first):
            value = x[first + k] * f.inverse[first + k]
            for i in range(k + 1, height):
                x[rows[i]] -= lower[k * height + i] * value
    for block in range(p.blocks - 1, -1, -1):
        first = p.first[block]
        height = p.row_start[block + 1] - p.row_start[block]
        upper = shifted(f.panels, p.stored + p.panel_start[block])
        rows = shifted(p.rows, p.row_start[block])
        for k in range(p.first[block + 1] - first - 1, -1, -1):
            total = x[first + k]
            for i in range(height - 1, k, -1):
                total -= upper[k * height + i] * x[rows[i]]
            x[first + k] = total * f.inverse[first + k]


@kernel
def solve_lu(p: Pattern, f: RealFactors, x: Floats) -> None:
    """x ← A⁻¹ x, with x in the caller's order."""
    for k in range(p.size):
        f.x[k] = x[p.unknown[k]]
    substitute_lu(p, f)
    for k in range(p.size):
        x[p.unknown[k]] = f.x[k]
