"""How much regularisation the loops of a large model can bear.

Each refinement leaves ε / (ε + σ) of the error, where σ is the least eigenvalue of G M⁻¹ Gᵀ over its diagonal. In a
truss of n bays σ falls as n⁻⁴, and it falls with the ratio of the masses too. So ε has to stay below it.
"""

import numpy as np

from holonom.linalg.saddle_kernels import REGULARIZATION
from holonom.system.manifold import Manifold
from holonom.system.redundancy import Redundancy

_SHARES = (REGULARIZATION, 1e-11, 1e-13, 1e-15, 1e-17)  # the values of ε to try. The largest is safest when singular
_FEWEST_ROWS = 50  # in a smaller model a small σ means a singular pose nearby, which is what ε is for
_QUICK = 1e-3  # the share of the error that a refinement may leave
_TOO_SLOW = 0.3  # and the share at which all the refinements of a solve leave a millionth
_POWER_STEPS = 4

ILL_CONDITIONED = (
    "The constraints are too ill-conditioned to be solved accurately: distrust the reactions and the accelerations. "
    "The structure is too slender, or its masses too unequal. Merge rigid stretches of it into single bodies."
)


def fit_regularization(manifold: Manifold, redundancy: Redundancy) -> list[str]:
    """Give the equations the largest ε that refinement quickly takes out. Returns a warning if none will do."""
    equations = manifold.equations
    if not equations.saddle.data.loop_count or equations.rows < _FEWEST_ROWS:
        return []
    pose = redundancy.poses[-1] if redundancy.singular_start else redundancy.poses[0]
    left = {}
    for share in _SHARES:
        left[share] = _error_left(manifold, pose, share)
        if left[share] < _QUICK:
            break
    best = min(left, key=left.__getitem__)
    equations.weights.regularization = best
    equations.saddle.regularize(best)
    manifold.factor(redundancy.poses[0])
    return [] if left[best] < _TOO_SLOW else [ILL_CONDITIONED]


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
