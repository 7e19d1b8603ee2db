"""How heavy each speed is, for regularising and for telling which bodies have a singular mass matrix."""

import numpy as np

from holonom.equations.layout import Layout
from holonom.equations.mechanism import Mechanism
from holonom.numerics.pattern import ranges


class Weights:
    """Made from a mechanism of plain numbers."""

    def __init__(self, mechanism: Mechanism, layout: Layout) -> None:
        nodes, bodies = mechanism.nodes[:-1], np.flatnonzero(layout.is_body)
        self.length = mechanism.length
        mass = np.array([node.mass for node in nodes], float)
        inertia = np.array([nodes[i].inertia for i in bodies], float).reshape(-1, 3, 3)
        moments = inertia[:, 2, 2:] if mechanism.flat else np.linalg.eigvalsh(inertia)
        self.deficient = mass == 0
        # Such a body is best held up by its joints, even where its own matrix could just be inverted.
        self.deficient[bodies] |= moments[:, 0] <= 1e-6 * moments[:, -1]
        mass[mass == 0] = np.median(mass[mass > 0]) if mass.any() else 1.0
        turning = np.where(moments[:, -1] > 0, moments[:, -1], mass[bodies] * self.length**2)
        counts = np.diff(layout.velocity_start)
        spins = ranges(layout.velocity_start[bodies] + layout.dimensions, counts[bodies] - layout.dimensions)
        self.mobility = np.repeat(1 / mass, counts)
        self.mobility[spins] = np.repeat(1 / turning, counts[bodies] - layout.dimensions)
        self.unit = np.full(layout.velocities, self.length)  # a typical move along each speed
        self.unit[spins] = 1.0
        self.spins = spins
