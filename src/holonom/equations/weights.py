"""How heavy each speed is, for regularising and for telling which bodies have a singular mass matrix."""

import statistics

import numpy as np

from holonom.equations.layout import Layout
from holonom.equations.mechanism import Mechanism
from holonom.linalg.pattern import ranges
from holonom.linalg.saddle_kernels import REGULARIZATION


class Weights:
    """Made from a mechanism of plain numbers."""

    def __init__(self, mechanism: Mechanism, layout: Layout) -> None:
        nodes, bodies = mechanism.nodes[:-1], np.flatnonzero(layout.is_body)
        self.length = mechanism.length
        mass = np.array([node.mass for node in nodes], float)
        inertia = np.array([nodes[i].inertia for i in bodies], float).reshape(-1, 3, 3)
        moments = inertia[:, 2, 2:] if mechanism.flat else np.linalg.eigvalsh(inertia)
        self.deficient = mass == 0
        mass[mass == 0] = statistics.median(mass[mass > 0].tolist()) if mass.any() else 1.0
        point_like = moments[:, -1] < 1e-9 * mass[bodies] * self.length**2
        is_rigid = np.array([not nodes[i].beam for i in bodies], bool)  # a beam's elements hold its thinnest nodes
        point_like &= is_rigid
        turning = np.where(point_like, mass[bodies] * self.length**2, moments[:, -1])
        # Such a body is best held up by its joints, even where its own matrix could just be inverted.
        self.deficient[bodies] |= (moments[:, 0] <= 1e-6 * turning) & is_rigid
        self.negative = np.zeros(len(nodes))  # how far each node's least moment lies below zero
        self.negative[bodies] = np.where(moments[:, 0] < -1e-9 * turning, -moments[:, 0], 0)
        counts = np.diff(layout.velocity_start)
        spins = ranges(layout.velocity_start[bodies] + layout.dimensions, counts[bodies] - layout.dimensions)
        self.mobility = np.repeat(1 / mass, counts)
        self.mobility[spins] = np.repeat(1 / turning, counts[bodies] - layout.dimensions)
        self.unit = np.full(layout.velocities, self.length)  # a typical move along each speed
        self.unit[spins] = 1.0
        self.spins = spins
        self.regularization = REGULARIZATION  # ε, once the redundant rows are off. Assembly lowers it if it must
