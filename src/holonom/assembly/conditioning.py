"""How much regularisation the loops of a large model can bear.

Each refinement leaves ε / (ε + σ) of the error, where σ is the least eigenvalue of G M⁻¹ Gᵀ over its diagonal. In a
truss of n bays σ falls as n⁻⁴, and it falls with the ratio of the masses too. So ε has to stay below it.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from holonom.equations.cartesian import Cartesian
from holonom.linalg.fronts import fronts_of
from holonom.linalg.saddle_kernels import REGULARIZATION
from holonom.system.manifold import Manifold

_SHARES = (REGULARIZATION, 1e-11, 1e-13, 1e-15, 1e-17)  # the values of ε to try. The largest is safest when singular
_FEWEST_ROWS = 50  # in a smaller model a small σ means a singular pose nearby, which is what ε is for
_UNEQUAL = 1e4  # unless the ratio of its masses is greater than this
_QUICK = 1e-3  # the share of the error that a refinement may leave
_TOO_SLOW = 0.3  # and the share at which all the refinements of a solve leave a millionth
_POWER_STEPS = 4


def may_be_ill_conditioned(equations: Cartesian) -> bool:
    """Whether it has loops, and is either large or has very unequal masses."""
    if not equations.saddle.data.loop_count:
        return False
    mobility = equations.weights.mobility[equations.layout.velocity_start[:-1]]
    return equations.rows >= _FEWEST_ROWS or mobility.max() > _UNEQUAL * mobility.min()


def fit_regularization(manifold: Manifold, y: np.ndarray) -> bool:
    """Give the equations the largest ε that refinement quickly takes out at y. False if none will do.

    The redundant rows must be off.
    """
    left = {}
    for share in _SHARES:
        left[share] = _error_left(manifold, y, share)
        if left[share] < _QUICK:
            break
    best = min(left, key=left.__getitem__)
    manifold.equations.saddle.regularize(best)
    manifold.factor(y)
    return left[best] < _TOO_SLOW


@contextmanager
def sharpened(manifold: Manifold, y: np.ndarray) -> Iterator[None]:
    """For a while, switch off the rows that repeat others at y, and fit ε to the rest."""
    saddle, mask = manifold.equations.saddle, manifold.mask.copy()
    manifold.run(manifold.equations.matrices, y)
    # A row of zeros counts as redundant, so the rows that are off stay off.
    values = manifold.values * np.r_[np.ones(manifold.layout.velocities), mask][manifold.entries.a]
    data = saddle.data.clone()
    data.redundant = -1
    data.preference = np.ones(len(mask))
    fronts_of(data)(0.0, values)
    manifold.mask[:] = data.mask[: len(mask)]
    fit_regularization(manifold, y)
    try:
        yield
    finally:
        manifold.mask[:] = mask
        saddle.regularize(REGULARIZATION)


def _error_left(manifold: Manifold, y: np.ndarray, share: float) -> float:
    """The share of the worst error in λ that one unrefined solve leaves, by the power method.

    Forces Gᵀλ move nothing, so the solve should return just that λ.
    """
    manifold.factor(y, damping=share)
    scales = np.sqrt(manifold.row_weights(manifold.equations.weights.mobility)) + 1e-150
    error = np.random.default_rng(0).normal(size=len(scales)) * manifold.mask
    left = np.linalg.norm(error)
    for _ in range(_POWER_STEPS):
        multipliers = error / (left * scales)
        manifold.solve(0.0, manifold.row_forces(multipliers))
        error = (multipliers + manifold.multipliers) * scales
        left = np.linalg.norm(error)
        if not np.isfinite(left):
            return np.inf
        if left < 1e-12:
            break
    return float(left)
