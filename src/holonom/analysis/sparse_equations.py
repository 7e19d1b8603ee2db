"""The equations of motion and their exact slopes as sparse matrices, for the statics and the modes of large models.

They are the implicit methods' own programs, run by CasADi's virtual machine, so nothing is compiled.
"""

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from holonom.codegen.program import Stage, interpret
from holonom.equations.cartesian import Cartesian
from holonom.equations.residuals import BY_POSITION, BY_RATE, BY_VELOCITY, PLAIN, Residuals
from holonom.equations.state import indices

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Sparse: TypeAlias = "csr_array"
Solve: TypeAlias = Callable[[np.ndarray], np.ndarray]
_LOOSE = 1e-15  # on the diagonal of the scaled rows, so that rows which repeat each other share their load


class Slopes(NamedTuple):
    """Of the residual, with the unknowns in the order of `SparseEquations.unknowns`."""

    stiffness: Sparse  # by a move along each speed and by the forces: K, and the rows' G and −Gᵀ
    damping: Sparse  # of the speeds' equations alone
    mass: Sparse


class SparseEquations:
    """`w` holds the state and then the multipliers, and `rates` their time derivatives. Both are set by the caller."""

    def __init__(self, equations: Cartesian) -> None:
        self.equations, self.speeds = equations, equations.velocities
        self._form = form = Residuals(equations, 3, second_order=True)
        self._y = np.zeros(int(form.tangents[-1]))
        self.w, self.rates = self._y[: 2 * form.size].reshape(2, -1)
        self._y[2 * form.size :] = np.resize(np.eye(3), len(self._y) - 2 * form.size)  # no body has moved from w
        self.multipliers = self.w[equations.size :]

    @property
    def unknowns(self) -> np.ndarray:
        """The places in `w` of the speeds, of the forces that the state carries, and of the rows that are on."""
        eq = self.equations
        return np.r_[
            indices(eq.state.speeds), indices(eq.state.spring_forces), eq.size + np.flatnonzero(eq.mask)
        ].astype(int)

    def residual(self) -> np.ndarray:
        """In the places of `w`: M v' − f − Gᵀ λ on the speeds, and Φ on the rows, be they on or off."""
        return self.run(self._form.residual, self._form.size)

    def slopes(self) -> Slopes:
        from scipy.sparse import csr_array

        form, unknowns = self._form, self.unknowns
        values = self.run(form.jacobian, len(form.rows) + form.size)[: len(form.rows)]
        place = np.full(form.size, -1)
        place[unknowns] = np.arange(len(unknowns))
        rows, columns = place[form.rows], place[form.columns]

        def matrix(kinds: Collection[int], size: int, also: np.ndarray | bool = False) -> Sparse:
            is_inside = (rows >= 0) & (columns >= 0) & (rows < size) & (columns < size)
            kept = (np.isin(form.kinds, list(kinds)) | also) & is_inside & (values != 0)
            return csr_array((values[kept], (rows[kept], columns[kept])), shape=(size, size))

        # A row on the velocities binds a small move just as it does them.
        rolling = (form.kinds == BY_VELOCITY) & (form.rows >= self.equations.size)
        stiffness = matrix((PLAIN, BY_POSITION), len(unknowns), rolling)
        return Slopes(stiffness, matrix([BY_VELOCITY], self.speeds), matrix([BY_RATE], self.speeds))

    def run(self, stages: list[Stage], size: int) -> np.ndarray:
        eq, out = self.equations, np.zeros(size)
        with np.errstate(all="ignore"):
            interpret(stages, {"t": np.zeros(1), "y": self._y, "work": eq.work, "inputs": eq.inputs, "out": out})
        return out


def factored(matrix: Sparse, rows: int) -> Solve:
    """Solves for one right side or a column of each. The last `rows` equations are constraints.

    The matrix is scaled first (Ruiz 2001), since its entries are in all manner of units.
    """
    from scipy.sparse import csc_array, diags_array
    from scipy.sparse.linalg import splu

    entries, size = matrix.tocoo(), matrix.shape[0]
    values, left, right = entries.data.copy(), np.ones(size), np.ones(size)
    for _ in range(3):
        for scales, index in ((left, entries.row), (right, entries.col)):
            sums = np.bincount(index, np.abs(values), size)
            change = 1 / np.sqrt(np.where(sums > 0, sums, 1.0))
            scales *= change
            values *= change[index]
    loose = diags_array(np.r_[np.zeros(size - rows), np.full(rows, _LOOSE)])
    factors = splu(csc_array(csc_array((values, (entries.row, entries.col)), shape=matrix.shape) + loose))
    return lambda sides: (factors.solve((sides.T * left).T).T * right).T
