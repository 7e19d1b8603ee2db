"""Newton's method on the constraints, for the work that is done once before a run. Nothing here is compiled."""

from functools import cached_property
from typing import Any

import numpy as np

from holonom.codegen.program import Stage, interpret
from holonom.equations.cartesian import Cartesian
from holonom.linalg.saddle_kernels import MOST_REFINEMENTS, REGULARIZATION

CLOSED = 1e-9  # a residual, in typical moves, below which a joint counts as closed


class Manifold:
    """The poses that meet the rows which `mask` leaves on. `targets` are the values at which the rows are held."""

    def __init__(self, equations: Cartesian) -> None:
        self.equations, self.layout, self.unit = equations, equations.layout, equations.weights.unit
        self.mask = equations.mask
        self.x = equations.work[equations.x.index :][: self.layout.velocities + equations.rows]
        self.entries = equations.saddle.entries
        self.values = equations.work[self.entries.values.index :][: len(self.entries.a)]
        self.targets, self.scales, self.t = np.zeros(equations.rows), np.ones(equations.rows), 0.0
        self._sides = [equations.frames + equations.row_sides(level) for level in (False, True)]
        self._factor = equations.matrices + equations.saddle.factor()
        self._solve = equations.saddle.solve(equations.x)

    def run(self, stages: list[Stage], y: np.ndarray, out: Any = None) -> None:
        arrays = {"work": self.equations.work, "inputs": self.equations.inputs}
        with np.errstate(all="ignore"):
            interpret(stages, {"t": np.array([self.t]), "y": y, "out": out, **arrays})

    def row_values(self, y: np.ndarray, velocity_level: bool = False) -> np.ndarray:
        self.run(self._sides[velocity_level], y)
        return -self.x[self.layout.velocities :]

    def residual(self, y: np.ndarray) -> np.ndarray:
        return (self.row_values(y) - self.targets) * self.mask

    def factor(self, y: np.ndarray, damping: float = 0.0) -> None:
        """Factor at y, and measure how much each row changes in a typical move."""
        data = self.equations.saddle.data
        data.regularization, data.refinements = damping or REGULARIZATION, 0 if damping else MOST_REFINEMENTS
        self.run(self._factor, y)
        data.regularization = REGULARIZATION
        self.scales = np.sqrt(self.row_weights(self.unit**2)) + 1e-150

    def row_weights(self, weights: np.ndarray) -> np.ndarray:
        """diag(G W Gᵀ), with the G of the last factorisation."""
        entries = self.entries
        return np.bincount(entries.a, self.values**2 * weights[entries.b], len(self.x))[self.layout.velocities :]

    def solve(self, rows: Any, forces: Any = 0.0) -> np.ndarray:
        """The u of M u = forces + Gᵀ λ, G u = rows. `multipliers` then holds λ."""
        velocities = self.layout.velocities
        self.x[:velocities], self.x[velocities:] = forces, rows
        self.run(self._solve, self.x)
        self.multipliers = -self.x[velocities:]
        return self.x[:velocities].copy()

    def momenta(self, u: np.ndarray) -> np.ndarray:
        """M u, with the M of the last factorisation."""
        of_mass = self.entries.a < len(u)
        a, b, values = self.entries.a[of_mass], self.entries.b[of_mass], self.values[of_mass]
        return np.bincount(a, values * u[b], len(u)) + np.bincount(b, values * u[a] * (a != b), len(u))

    def moved(self, y: np.ndarray, move: np.ndarray) -> np.ndarray:
        y = y.copy()
        self.x[: len(move)] = move
        self.run(self._displace, y)
        return y

    def size(self, move: np.ndarray) -> float:
        return float(np.abs(move / self.unit).max())

    def misfit(self, residual: np.ndarray) -> float:
        return float(np.linalg.norm(residual / self.scales)) / max(1, len(residual)) ** 0.5

    def close(self, y: np.ndarray, enough: float = 1e-15, tries: int = 200) -> tuple[np.ndarray, bool]:
        """The pose that damped Newton steps reach from y, and whether it meets the rows."""
        residual, damping, reach = self.residual(y), 0.0, 1.0
        turning = self.equations.weights.spins
        rounding = 1 + np.abs(y[: self.layout.positions] / self.equations.unit[: self.layout.positions]).max()
        for _ in range(tries):
            self.factor(y, damping)
            misfit = self.misfit(residual)
            if not misfit > enough * rounding:
                break
            move = self.solve(-residual)
            trial = self.moved(y, move * min(reach, 0.4 / np.abs(move[turning]).max(initial=1e-9)))
            after = self.residual(trial)
            if self.misfit(after) < misfit * (1 - 1e-7):
                y, residual, reach = trial, after, min(1.0, 2 * reach)
                damping = damping / 5 if damping > 1e-6 else 0.0
            elif misfit < 1e-12 * rounding or reach < 1e-4:
                break
            else:
                damping, reach = min(max(10 * damping, 1e-3), 1.0), reach / 2
        return y, bool(np.abs(residual / self.scales).max(initial=0) <= max(CLOSED, 100 * enough * rounding))

    @cached_property
    def _displace(self) -> list[Stage]:
        return self.equations.displacement() + self.equations.tidying()
