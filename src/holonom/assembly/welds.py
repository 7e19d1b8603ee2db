"""Beams as rigid bodies, for the assembly: a joint that is set to a position or a speed takes its beam along whole."""

import itertools

import numpy as np

from holonom.equations.layout import Layout
from holonom.equations.mechanism import Mechanism
from holonom.linalg import algebra as alg
from holonom.parts.element import Element
from holonom.parts.registry import JOINTS
from holonom.system import poses


def welds_at(mechanism: Mechanism, layout: Layout, y: np.ndarray) -> list[Element]:
    """A joint between each two nodes of a beam, which keeps them as they are in this state."""
    kind, placed, welds = next(kind for kind in JOINTS if kind.welds), poses.read_poses(layout, y), []
    for mesh in mechanism.meshes.values():
        for first, second in itertools.pairwise(mesh.indices):
            relative = placed[first].inverse() @ placed[second]
            triads = (alg.IDENTITY, alg.rotation_of(relative.quaternion))  # the rows are the first's axes in the second
            data = {"arms": (relative.point, alg.ZERO), "triads": triads, "offset": 0.0, "twist": relative.angle}
            welds.append(Element(mechanism.nodes[first].name, "joints", "joint", (first, second), data, kind=kind))
    return welds


def disturbed_beams(mechanism: Mechanism, layout: Layout, before: np.ndarray, y: np.ndarray) -> list[str]:
    """The paths of those in which a node has another pose or speed than it had, by more than rounding."""
    changes = np.abs(poses.difference(layout, y, before)) + np.abs((y - before)[layout.state.speeds])
    starts, least = layout.velocity_start, 1e-13 * min(1.0, mechanism.length)
    spans = {name: slice(starts[x.indices.start], starts[x.indices.stop]) for name, x in mechanism.meshes.items()}
    return [f"beams.{name}" for name, own in spans.items() if changes[own].max() > least]
