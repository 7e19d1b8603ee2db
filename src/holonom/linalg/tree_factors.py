"""A = Lᵀ D L on symbols, eliminated from the last row to the first.

A tree's speeds are numbered from its root outwards, so its mass matrix gets no fill (Featherstone 2005).
"""

from collections.abc import Callable, Mapping, Sequence

from holonom.codegen.symbols import Scalar, is_zero
from holonom.linalg import algebra as alg

NO_PARENT = -1


class TreeFactors:
    """`lower` holds A's lower triangle. `pivot` may raise each pivot as its turn comes, given its row and its value."""

    def __init__(
        self, size: int, lower: Mapping[tuple[int, int], Scalar], pivot: Callable[[int, Scalar], Scalar]
    ) -> None:
        matrix: list[dict[int, Scalar]] = [{} for _ in range(size)]
        for (i, j), value in lower.items():
            matrix[i][j] = value
        self.rows: list[dict[int, Scalar]] = [{} for _ in range(size)]  # of L, without its ones and zeros
        self.inverse_roots: list[Scalar] = [0.0] * size  # D^−½
        self.parent = [NO_PARENT] * size  # in the elimination tree: a row of L is zero but at its ancestors
        for k in reversed(range(size)):
            # CasADi turns each product with 1 / D back into a division, but leaves −1 / D alone.
            inverse = -(-1 / pivot(k, matrix[k].pop(k, 0.0)))
            self.inverse_roots[k] = alg.sqrt(inverse)
            self.parent[k] = max(matrix[k], default=NO_PARENT)
            ratios = {j: alg.times(value, inverse) for j, value in matrix[k].items()}
            for i, ratio in ratios.items():
                for j, value in matrix[k].items():
                    if j <= i:
                        matrix[i][j] = alg.minus(matrix[i].get(j, 0.0), alg.times(ratio, value))
            self.rows[k] = {j: ratios[j] for j in sorted(ratios, reverse=True) if not is_zero(ratios[j])}

    def reduced(self, force: Mapping[int, Scalar]) -> list[Scalar]:
        """D^−½ L⁻ᵀ f."""
        x = [force.get(k, 0.0) for k in range(len(self.rows))]
        for k in reversed(range(len(x))):
            for j, ratio in self.rows[k].items():
                x[j] = alg.minus(x[j], alg.times(ratio, x[k]))
        return [alg.times(root, value) for root, value in zip(self.inverse_roots, x, strict=True)]

    def support(self, speeds: Sequence[int]) -> list[int]:
        """Where `reduced` is not zero for a force along these speeds, from the last to the first."""
        found: set[int] = set()
        for k in speeds:
            while k != NO_PARENT and k not in found:
                found.add(k)
                k = self.parent[k]
        return sorted(found, reverse=True)


def expanded(
    rows: Sequence[Mapping[int, Scalar]], inverse_roots: Sequence[Scalar], z: Sequence[Scalar]
) -> list[Scalar]:
    """L⁻¹ D^−½ z."""
    x: list[Scalar] = []
    for row, root, value in zip(rows, inverse_roots, z, strict=True):
        total = alg.times(root, value)
        for j in sorted(row):
            total = alg.minus(total, alg.times(row[j], x[j]))
        x.append(total)
    return x
