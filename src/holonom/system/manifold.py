"""The constraints and their saddle-point solve, for the work that is done once before a run. Nothing is compiled."""

from functools import cached_property

import numpy as np

from holonom.codegen.program import Stage, interpret
from holonom.equations.cartesian import Cartesian
from holonom.linalg.saddle_kernels import MOST_REFINEMENTS


class Manifold:
    """The poses that meet the rows which `mask` leaves on, at the time `t`."""

    def __init__(self, equations: Cartesian) -> None:
        self.equations = equations
        self.layout = equations.layout
        self.t = 0.0
        self.mask = equations.mask  # (rows,) 1 for a row that is on
        self.unit = equations.weights.unit  # (speeds,) a typical move along each, in m or rad
        self.scales = np.ones(equations.rows)  # how much each row changes in a typical move, at the last factorisation
        self.multipliers = np.zeros(equations.rows)  # λ of the last solve
        self.entries = equations.saddle.entries  # where the entries of M and G belong
        self.values = _view(equations.work, self.entries.values.index, len(self.entries.a))  # and what they are
        # The right-hand side of the saddle-point system, which a solve overwrites with its solution.
        self.x = _view(equations.work, equations.x.index, self.layout.velocities + equations.rows)
        self.on_speeds = self.x[: self.layout.velocities]
        self.on_rows = self.x[self.layout.velocities :]
        self._row_values = equations.frames + equations.row_sides(False)
        self._row_rates = equations.frames + equations.row_sides(True)
        self._factor = equations.matrices + equations.saddle.factor()
        self._solve = equations.saddle.solve(equations.x)

    @cached_property
    def is_bound(self) -> np.ndarray:
        """For each speed, whether its node goes through the saddle-point solve."""
        return np.repeat(self.equations.bound, np.diff(self.layout.velocity_start))

    def run(self, stages: list[Stage], y: np.ndarray, out: np.ndarray | None = None) -> None:
        arrays = {"t": np.array([self.t]), "y": y, "work": self.equations.work, "inputs": self.equations.inputs}
        if out is not None:
            arrays["out"] = out
        with np.errstate(all="ignore"):
            interpret(stages, arrays)

    def row_values(self, y: np.ndarray) -> np.ndarray:
        """Φ."""
        self.run(self._row_values, y)
        return -self.on_rows

    def row_rates(self, y: np.ndarray) -> np.ndarray:
        """G v + g."""
        self.run(self._row_rates, y)
        return -self.on_rows

    def residual(self, y: np.ndarray, targets: np.ndarray | float = 0.0) -> np.ndarray:
        return (self.row_values(y) - targets) * self.mask

    def factor(self, y: np.ndarray, damping: float = 0.0) -> None:
        """Factor at y, and measure how much each row changes in a typical move."""
        saddle = self.equations.saddle
        data = saddle.data
        data.regularization = damping or saddle.regularization
        data.refinements = 0 if damping else MOST_REFINEMENTS  # refinement would take the damping out again
        self.run(self._factor, y)
        data.regularization = saddle.regularization
        self.scales = np.sqrt(self.row_weights(self.unit**2)) + 1e-150

    def row_weights(self, weights: np.ndarray) -> np.ndarray:
        """diag(G W Gᵀ), with the G of the last factorisation."""
        entries = self.entries
        return np.bincount(entries.a, self.values**2 * weights[entries.b], len(self.x))[self.layout.velocities :]

    def row_forces(self, multipliers: np.ndarray) -> np.ndarray:
        """Gᵀ λ, with the G of the last factorisation."""
        entries, velocities = self.entries, self.layout.velocities
        return np.bincount(entries.b, self.values * np.r_[np.zeros(velocities), multipliers][entries.a], velocities)

    def solve(self, rows: np.ndarray | float, forces: np.ndarray | float = 0.0) -> np.ndarray:
        """The u of M u = forces + Gᵀ λ, G u = rows. `multipliers` then holds λ."""
        self.on_speeds[:] = forces
        self.on_rows[:] = rows
        self.run(self._solve, self.x)
        self.multipliers = -self.on_rows
        return self.on_speeds.copy()

    def momenta(self, u: np.ndarray) -> np.ndarray:
        """M u, with the M of the last factorisation, of which one triangle is stored."""
        of_mass = self.entries.a < len(u)
        a, b, values = self.entries.a[of_mass], self.entries.b[of_mass], self.values[of_mass]
        off_diagonal = np.where(a == b, 0.0, values)
        return np.bincount(a, values * u[b], len(u)) + np.bincount(b, off_diagonal * u[a], len(u))

    def moved(self, y: np.ndarray, move: np.ndarray) -> np.ndarray:
        """y ⊕ move."""
        y = y.copy()
        self.on_speeds[:] = move
        self.run(self._displace, y)
        return y

    def size(self, move: np.ndarray) -> float:
        """The largest entry of a move, in typical moves."""
        return float(np.abs(move / self.unit).max())

    @cached_property
    def _displace(self) -> list[Stage]:
        return self.equations.displacement() + self.equations.normalization()


def _view(work: np.ndarray, start: int | np.ndarray, count: int) -> np.ndarray:
    return work[int(start) : int(start) + count]
