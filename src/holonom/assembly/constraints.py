"""What the assembly needs to know of a set of constraint equations Φ(y) = targets.

Every array has a row for each run of a batch: states are (runs, size), moves (runs, speeds) and values (runs, rows).
A typical move is a part's size along a slide, and a radian about a hinge.
"""

from abc import ABC, abstractmethod
from typing import Protocol, Self

import numpy as np


class Linearized(Protocol):
    """The equations about one state of each run. G is the slope of Φ along the speeds, and M the mass matrix."""

    @property
    def scales(self) -> np.ndarray | float:
        """How much each row changes in a typical move."""

    def solve(self, rows: np.ndarray, forces: np.ndarray | None = None) -> np.ndarray:
        """The move u of M u = forces + Gᵀ λ, G u = rows."""


class Constraints(ABC):
    unit: np.ndarray  # (speeds,) a typical move along each speed, in m or rad
    position_unit: np.ndarray  # (positions,) the same for each position, with which the state begins
    turning: np.ndarray | slice  # the speeds along which Φ may be far from linear, so that a step must be short

    @abstractmethod
    def values(self, y: np.ndarray) -> np.ndarray:
        """Φ(y)."""

    @abstractmethod
    def linearize(self, y: np.ndarray, damping: float | np.ndarray = 0.0) -> Linearized:
        """With Levenberg and Marquardt's `damping`, a solve meets nearly dependent rows only in part."""

    @abstractmethod
    def moved(self, y: np.ndarray, move: np.ndarray) -> np.ndarray:
        """y ⊕ move."""

    @abstractmethod
    def difference(self, y: np.ndarray, base: np.ndarray) -> np.ndarray:
        """y ⊖ base: the move that leads from `base` to y."""

    def select(self, runs: np.ndarray) -> Self:
        """The equations of some of the runs. Those that are the same for all runs return themselves."""
        return self

    def size(self, move: np.ndarray) -> np.ndarray:
        """The largest entry of each move, in typical moves."""
        return largest(move / self.unit)

    def magnitude(self, y: np.ndarray) -> np.ndarray:
        """How large the positions are, in typical moves. Rounding errors grow in proportion."""
        return 1 + largest(y[:, : len(self.position_unit)] / self.position_unit)


def largest(rows: np.ndarray) -> np.ndarray:
    """The largest magnitude in each row."""
    # NumPy reduces along a short last axis many times slower than across rows.
    return np.abs(rows.T, order="C").max(axis=0, initial=0.0)
