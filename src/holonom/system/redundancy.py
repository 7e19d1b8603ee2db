"""Rows that repeat each other, and the reactions that they leave open."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from holonom.equations.outputs import Columns
from holonom.system.manifold import Manifold


@dataclass
class Redundancy:
    count: int  # of the rows that repeat others
    mask: np.ndarray  # (rows,) 0 for each of those, and 1 for the rest
    poses: list[np.ndarray]  # the start and, if rows repeat, a pose nearby
    singular_start: bool = False


def not_unique(manifold: Manifold, redundancy: Redundancy, columns: Sequence[str]) -> list[str]:
    """The columns that change with a self-stress: multipliers that load the joints and move nothing."""
    equations = manifold.equations
    if not redundancy.count or not (plan := Columns(equations, columns, spare=len(columns))).needs_forces:
        return []
    stages = equations.frames + plan.from_solution()

    def read(y: np.ndarray, multipliers: np.ndarray | float) -> np.ndarray:
        out = np.zeros(len(columns) + 1)
        manifold.on_speeds[:] = 0.0
        manifold.on_rows[:] = multipliers
        manifold.run(stages, y, out)
        return out[:-1]

    changed = np.zeros(len(columns), bool)
    for y in redundancy.poses[-1:] if redundancy.singular_start else redundancy.poses:
        manifold.mask[:] = redundancy.mask
        manifold.factor(y)
        # Random multipliers on the rows that are off, and those on the others that balance them.
        random = np.random.default_rng(0).uniform(1, 2, equations.rows) / manifold.scales
        idle = np.where(redundancy.mask == 0, random, 0.0)
        manifold.solve(0.0, manifold.row_forces(idle))
        effect = np.abs(read(y, idle + manifold.multipliers) - read(y, 0.0))
        changed |= effect > 1e-5 * min(1.0, 1 / equations.weights.length)
    return [name for name, differs in zip(columns, changed, strict=True) if differs]
