"""Rows that repeat each other, and the reactions that they leave open."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from holonom.equations.outputs import Columns
from holonom.system.manifold import Manifold


@dataclass
class Redundancy:
    count: int | None  # None if there are too many loops to tell
    mask: np.ndarray
    poses: list[np.ndarray]  # the start and, if rows repeat, a pose nearby
    singular_start: bool = False


def not_unique(manifold: Manifold, redundancy: Redundancy, columns: Sequence[str]) -> list[str]:
    """The columns that change with a self-stress: multipliers that load the joints and move nothing."""
    equations, velocities = manifold.equations, manifold.layout.velocities
    plan = Columns(equations, columns, spare=len(columns))
    if not redundancy.count or not plan.needs_forces:
        return []
    stages, changed = equations.frames + plan.from_solution(), np.zeros(len(columns), bool)
    for y in redundancy.poses[-1:] if redundancy.singular_start else redundancy.poses:
        manifold.mask[:] = redundancy.mask
        manifold.factor(y)
        idle = (1 - redundancy.mask) * np.random.default_rng(0).uniform(1, 2, equations.rows) / manifold.scales
        entries = manifold.entries
        forces = np.bincount(entries.b, manifold.values * np.r_[np.zeros(velocities), idle][entries.a], velocities)
        manifold.solve(0.0, forces)
        results = np.zeros((2, len(columns) + 1))
        for result, stress in zip(results, (idle + manifold.multipliers, 0.0), strict=True):
            manifold.x[:velocities], manifold.x[velocities:] = 0.0, stress
            manifold.run(stages, y, result)
        effect = np.abs(results[0] - results[1])[:-1]
        changed |= effect > 1e-5 * min(1.0, 1 / equations.weights.length)
    return [name for name, differs in zip(columns, changed, strict=True) if differs]
