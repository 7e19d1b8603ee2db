"""Sparse LU without pivoting, real or complex, on the pattern of `ldl`. The panels of Uᵀ follow those of L."""

from typing import Any

import numpy as np

from holonom.codegen.kernels import fill, kernel
from holonom.codegen.structs import Complexes, Floats, Ints, Struct, shifted
from holonom.linalg.ldl import match_rows
from holonom.linalg.pattern import Pattern, addresses


class Combination(Struct):
    """The matrix Σ coefficient[k] Aₖ. The entries of Aₖ are those from `kind_start[k]` to `kind_start[k + 1]`."""

    pattern: Pattern
    kinds: int
    kind_start: Ints
    source: Ints
    target: Ints
    values: Floats
    active: Floats


class RealFactors(Struct):
    coefficient: Floats
    panels: Floats
    inverse: Floats
    x: Floats


class ComplexFactors(Struct):
    coefficient: Complexes
    panels: Complexes
    inverse: Complexes
    x: Complexes


def combination(pattern: Pattern, rows: np.ndarray, columns: np.ndarray, kinds: np.ndarray, count: int) -> Combination:
    """Value k lies at (rows[k], columns[k]) of the matrix kinds[k]."""
    place, order = np.zeros(pattern.unknown.max() + 1, np.int64), np.argsort(kinds, kind="stable")
    place[pattern.unknown] = np.arange(pattern.size)
    a, b = place[rows[order]], place[columns[order]]
    matrix = Combination(pattern=pattern, kinds=count, kind_start=np.searchsorted(kinds[order], np.arange(count + 1)))
    matrix.source, matrix.target = order, addresses(pattern, a, b) + pattern.stored * (a < b)
    matrix.values, matrix.active = np.zeros(len(order)), np.ones(pattern.size)
    return matrix


def factors_for(matrix: Combination, kind: Any) -> Any:
    sizes = (matrix.kinds, 2 * matrix.pattern.stored, matrix.pattern.size, matrix.pattern.size)
    return kind(**{name: np.zeros(size) for name, size in zip(kind.fields, sizes, strict=True)})


@kernel
def factor_lu(matrix: Combination, f: RealFactors | ComplexFactors) -> None:
    p, panels = matrix.pattern, f.panels
    fill(panels, 2 * p.stored)
    for kind in range(matrix.kinds):
        for e in range(matrix.kind_start[kind], matrix.kind_start[kind + 1]):
            panels[matrix.target[e]] += f.coefficient[kind] * matrix.values[matrix.source[e]]
    for block in range(p.blocks):
        first, width = p.first[block], p.first[block + 1] - p.first[block]
        height, rows = p.row_start[block + 1] - p.row_start[block], shifted(p.rows, p.row_start[block])
        lower, upper = shifted(panels, p.panel_start[block]), shifted(panels, p.stored + p.panel_start[block])
        for k in range(width):
            d = lower[k * height + k]
            inverse = d.conjugate() * (1 / (d.real**2 + d.imag**2) if matrix.active[first + k] else 0.0)
            f.inverse[first + k] = inverse
            for j in range(k + 1, width):
                right, left = upper[k * height + j] * inverse, lower[k * height + j] * inverse
                for i in range(j, height if right != 0 or left != 0 else 0):
                    lower[j * height + i] -= lower[k * height + i] * right
                    upper[j * height + i] -= upper[k * height + i] * left
        target = -1
        for j in range(width, height):
            if p.block_of[rows[j]] != target:
                target = p.block_of[rows[j]]
                match_rows(p, block, j, target)
            start = p.panel_start[target] + (rows[j] - p.first[target]) * (
                p.row_start[target + 1] - p.row_start[target]
            )
            into_lower, into_upper, relative = shifted(panels, start), shifted(panels, p.stored + start), p.relative
            for k in range(width):
                right, left = upper[k * height + j] * f.inverse[first + k], lower[k * height + j] * f.inverse[first + k]
                for i in range(j, height if right != 0 or left != 0 else 0):
                    into_lower[relative[i]] -= lower[k * height + i] * right
                    into_upper[relative[i]] -= upper[k * height + i] * left


@kernel
def substitute_lu(p: Pattern, f: RealFactors | ComplexFactors) -> None:
    """Solve for `f.x` in place. It is in the order of elimination."""
    x = f.x
    for block in range(p.blocks):
        first, height = p.first[block], p.row_start[block + 1] - p.row_start[block]
        lower, rows = shifted(f.panels, p.panel_start[block]), shifted(p.rows, p.row_start[block])
        for k in range(p.first[block + 1] - first):
            value = x[first + k] * f.inverse[first + k]
            for i in range(k + 1, height):
                x[rows[i]] -= lower[k * height + i] * value
    for block in range(p.blocks - 1, -1, -1):
        first, height = p.first[block], p.row_start[block + 1] - p.row_start[block]
        upper, rows = shifted(f.panels, p.stored + p.panel_start[block]), shifted(p.rows, p.row_start[block])
        for k in range(p.first[block + 1] - first - 1, -1, -1):
            total = x[first + k]
            for i in range(height - 1, k, -1):
                total -= upper[k * height + i] * x[rows[i]]
            x[first + k] = total * f.inverse[first + k]


@kernel
def solve_lu(p: Pattern, f: RealFactors, x: Floats) -> None:
    for k in range(p.size):
        f.x[k] = x[p.unknown[k]]
    substitute_lu(p, f)
    for k in range(p.size):
        x[p.unknown[k]] = f.x[k]
