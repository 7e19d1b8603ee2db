"""The lowest eigenvalues of K x = λ M x with G x = 0, by subspace iteration on a sparse factorisation.

A block of vectors finds every copy of a repeated eigenvalue, as a free body and a round section have them. A Lanczos or
Arnoldi iteration from one vector may miss some.
"""

from typing import NamedTuple

import numpy as np

from holonom.analysis.sparse_equations import Solve, Sparse, factored
from holonom.errors import SimulationError

ROUNDING = 2.2e-16
_MOST_SWEEPS = 300
_SETTLED = 1e-11  # the relative change of an eigenvalue in a sweep
_WIDEST = 1e6  # the ratio of the shifted eigenvalues, beyond which the highest would lose their digits


class Modes(NamedTuple):
    squares: np.ndarray  # (count,) of the frequencies in rad/s, lowest first; complex where a mode flutters
    shapes: np.ndarray  # (speeds, count) with xᴴ M x = 1
    noise: np.ndarray  # (count,) what rounding leaves open of each square

    @property
    def flutters(self) -> bool:
        return bool((np.abs(self.squares.imag) > 1e-6 * np.abs(self.squares) + self.noise).any())

    @property
    def stability(self) -> str:
        if self.flutters or (self.squares.real < -self.noise).any():
            return "unstable"
        return "neutral" if (self.squares.real < self.noise).any() else "stable"


def lowest_modes(stiffness: Sparse, mass: Sparse, rows: Sparse, unit: np.ndarray, count: int) -> Modes:
    """`unit` is a typical move along each speed. The rows must be independent."""
    from scipy.linalg import eig, qr

    freedoms = mass.shape[0] - rows.shape[0]
    count = min(count, freedoms)
    if count <= 0:
        return Modes(np.zeros(0), np.zeros((len(unit), 0)), np.zeros(0))
    weights = np.sqrt(mass.diagonal() + 1e-12 * (mass.diagonal() * unit**2).max() / unit**2)[:, None]
    shift = _shift_below_all(stiffness, mass, rows, unit)
    respond = _response(stiffness + shift * mass, rows)
    block = respond(np.random.default_rng(0).normal(size=(len(unit), min(2 * count + 8, freedoms))) * weights)
    last = np.full(count, np.inf)
    for _ in range(_MOST_SWEEPS):
        basis = qr(block * weights, mode="economic")[0] / weights
        momenta = mass @ basis
        block = respond(momenta)
        inverses, mixes = eig(momenta.T @ block, momenta.T @ basis)
        order = np.argsort(-np.abs(inverses))[:count]
        shifted = 1 / inverses[order]
        if np.abs(shifted[-1]) > _WIDEST * np.abs(shifted[0]):
            shift += 10 * min(np.abs(shifted[-1]), 1e12 * np.abs(shifted[0])) / _WIDEST
            respond = _response(stiffness + shift * mass, rows)
            continue
        change, last = np.abs(np.abs(shifted) / last - 1).max(), np.abs(shifted)
        shapes = block @ mixes[:, order]
        shapes /= np.sqrt(np.sum(shapes.conj() * (mass @ shapes), axis=0).real)
        noise = 4 * ROUNDING * np.sum(np.abs(shapes) * (abs(stiffness) @ np.abs(shapes)), axis=0) + 1e-10 * shift
        if change < _SETTLED + 100 * ROUNDING * last[-1] / last[0] + 1e-3 * (noise / last).max():
            order = np.argsort(shifted.real)
            return Modes(shifted[order] - shift, shapes[:, order], noise[order])
    raise SimulationError("The lowest modes did not settle, since very many lie close together. Use fewer elements.")


def _response(matrix: Sparse, rows: Sparse) -> Solve:
    """From forces to the moves that the rows allow."""
    from scipy.sparse import block_array

    count = rows.shape[0]
    solve = factored(block_array([[matrix, -rows.T], [rows, None]]) if count else matrix, count)
    return lambda forces: solve(np.pad(forces, ((0, count), (0, 0))))[: len(forces)]


def _shift_below_all(stiffness: Sparse, mass: Sparse, rows: Sparse, unit: np.ndarray) -> float:
    """An s for which K + s M is positive on the moves that the rows allow, so that no eigenvalue lies below −s.

    The rows count as stiff springs, and by Sylvester's law the signs of the pivots then tell.
    """
    from scipy.sparse import csc_array, diags_array
    from scipy.sparse.linalg import norm, splu

    scale = diags_array(unit)
    symmetric, inertia, rows = scale @ (stiffness + stiffness.T) @ scale / 2, scale @ mass @ scale, rows @ scale
    stiffest, heaviest = abs(symmetric).max(), inertia.diagonal().max()
    if rows.shape[0]:
        rows = diags_array(1 / norm(rows, axis=1)) @ rows
    shift = ROUNDING * stiffest / heaviest or 1.0
    for _ in range(40):
        held = symmetric + shift * inertia + 10 * (stiffest + shift * heaviest) * (rows.T @ rows)
        try:
            factors = splu(csc_array(held), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
            if (factors.U.diagonal() > 0).all() and np.array_equal(factors.perm_r, factors.perm_c):
                break
        except RuntimeError:  # a pivot is exactly zero
            pass
        shift *= 10
    return 2 * shift
