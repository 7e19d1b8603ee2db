"""The joints together with some position columns that are held, as constraints for the assembly's own iteration."""

from typing import NamedTuple

import numpy as np

from holonom.analysis.freedoms import Freedoms, Measure, Split
from holonom.assembly.constraints import Constraints
from holonom.assembly.newton import Newton
from holonom.assembly.stages import predict_and_correct
from holonom.linalg.dense import least
from holonom.system import poses


class _Linearized(NamedTuple):
    joints: Split
    slopes: np.ndarray  # (held columns, speeds)
    scales: np.ndarray

    def solve(self, rows: np.ndarray, forces: np.ndarray | None = None) -> np.ndarray:
        """The joints come first, and the columns are met by least squares along the moves that they leave free."""
        of_joints, of_columns = np.split(rows[0], [len(self.joints.scales)])
        move = self.joints.inverse @ of_joints
        if np.isfinite(move).all():
            free = self.joints.free
            move += free @ least(self.slopes @ free, of_columns - self.slopes @ move)
        return move[None]


class Holding(Constraints):
    """The holonomic rows, and then those columns of `measure` that are `held`. A batch holds one run."""

    def __init__(self, freedoms: Freedoms, measure: Measure, held: np.ndarray | slice = slice(None)) -> None:
        self._freedoms, self._measure, self._held = freedoms, measure, held
        cartesian = freedoms.assembled.cartesian
        self.unit = freedoms.unit
        self.position_unit = cartesian.unit[cartesian.state.positions]
        self.turning = cartesian.weights.spins

    def close(self, y: np.ndarray, values: np.ndarray) -> np.ndarray | None:
        """The closed pose near y in which the held columns have their `values`, if there is one."""
        (pose,), (closed,) = self._newton(y).close(self, y[None], self._targets(values))
        return pose if closed else None

    def stride(self, y: np.ndarray, move: np.ndarray, values: np.ndarray) -> np.ndarray | None:
        """The same from y ⊕ move, unless that leaves the assembly branch."""
        (pose,), (kept,) = predict_and_correct(self, y[None], move[None], self._targets(values), self._newton(y))
        return pose if kept else None

    def values(self, y: np.ndarray) -> np.ndarray:
        (state,) = y
        return np.concatenate([self._freedoms.residuals(state), self._measure(state)[0][self._held]])[None]

    def linearize(self, y: np.ndarray, damping: float | np.ndarray = 0.0) -> _Linearized:
        (state,) = y
        joints = self._freedoms.split(state, damping=np.asarray(damping).item())
        slopes = self._measure(state)[1][self._held]
        scales = np.linalg.norm(slopes * self.unit, axis=1) + 1e-150
        return _Linearized(joints, slopes, np.concatenate([joints.scales, scales]))

    def moved(self, y: np.ndarray, move: np.ndarray) -> np.ndarray:
        return self._freedoms.moved(y[0], move[0])[None]

    def difference(self, y: np.ndarray, base: np.ndarray) -> np.ndarray:
        return poses.difference(self._freedoms.assembled.cartesian.layout, y[0], base[0])[None]

    def _targets(self, values: np.ndarray) -> np.ndarray:
        return np.concatenate([np.zeros(np.count_nonzero(self._freedoms.holonomic)), values[self._held]])[None]

    def _newton(self, y: np.ndarray) -> Newton:
        """It gives up early, since a search that fails to close a pose tries a shorter step."""
        return Newton(tolerance=1e-11 * self.magnitude(y[None]).item(), least_share=0.3)
