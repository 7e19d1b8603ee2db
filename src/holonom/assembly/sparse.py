"""The constraints of a model of any size, in Cartesian coordinates and on sparse factors. A batch holds one run."""

import numpy as np

from holonom.assembly.constraints import Constraints
from holonom.assembly.newton import TO_ROUNDING, Newton
from holonom.system import poses
from holonom.system.manifold import Manifold


class SparseConstraints(Constraints):
    """The rows that the manifold's mask leaves on. It keeps the last factors, so this is `Linearized` too."""

    def __init__(self, manifold: Manifold) -> None:
        self.manifold = manifold
        self.unit = manifold.unit
        self.position_unit = manifold.equations.unit[manifold.layout.state.positions]
        self.turning = manifold.equations.weights.spins

    def values(self, y: np.ndarray) -> np.ndarray:
        (state,) = y
        return (self.manifold.row_values(state) * self.manifold.mask)[None]

    def linearize(self, y: np.ndarray, damping: float | np.ndarray = 0.0) -> "SparseConstraints":
        (state,) = y
        self.manifold.factor(state, np.asarray(damping).item())
        return self

    @property
    def scales(self) -> np.ndarray:
        return self.manifold.scales

    def solve(self, rows: np.ndarray, forces: np.ndarray | None = None) -> np.ndarray:
        if forces is None:
            return self.manifold.solve(rows[0])[None]
        # A node that no row touches is not in the factors, and the solve hands its force back unchanged.
        return (self.manifold.solve(rows[0], forces[0]) * self.manifold.is_bound)[None]

    def moved(self, y: np.ndarray, move: np.ndarray) -> np.ndarray:
        return self.manifold.moved(y[0], move[0])[None]

    def difference(self, y: np.ndarray, base: np.ndarray) -> np.ndarray:
        return poses.difference(self.manifold.layout, y[0], base[0])[None]


class SparseRates(SparseConstraints):
    """The same rows at the level of velocities, G v + g. A move changes the speeds."""

    def values(self, y: np.ndarray) -> np.ndarray:
        (state,) = y
        return (self.manifold.row_rates(state) * self.manifold.mask)[None]

    def moved(self, y: np.ndarray, move: np.ndarray) -> np.ndarray:
        y = y.copy()
        y[:, self.manifold.layout.state.speeds] += move
        return y

    def difference(self, y: np.ndarray, base: np.ndarray) -> np.ndarray:
        return (y - base)[:, self.manifold.layout.state.speeds]


def close_pose(
    manifold: Manifold, y: np.ndarray, targets: np.ndarray | float = 0.0, newton: Newton = TO_ROUNDING
) -> tuple[np.ndarray, bool]:
    """The pose that Newton's method reaches from one state, and whether it meets the rows that are on."""
    states, closed = newton.close(SparseConstraints(manifold), y[None], targets)
    return states[0], bool(closed[0])
