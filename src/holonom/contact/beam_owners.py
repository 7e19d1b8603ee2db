"""The nodes of beams as owners of shapes: which a name stands for, and which can't touch each other."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from holonom.equations.mechanism import Mechanism


def neighbours(mechanism: Mechanism) -> Iterator[tuple[int, int]]:
    """The nodes of one beam that are so near along it that they touch before it has bent back on itself."""
    for mesh in (mesh for mesh in mechanism.meshes.values() if mechanism.model.beams[mesh.name].collide):
        reach = math.pi * max(mesh.beam.thickness(mechanism.number) or (0.0,))
        # Each node's shape ends in the middle of the element ahead of it.
        ends = (np.cumsum(mesh.spans) - np.array(mesh.spans) / 2).tolist()
        for first, last in enumerate(np.searchsorted(ends, np.add(ends, reach), "right").tolist()):
            yield from ((mesh.indices[first], second) for second in mesh.indices[first + 1 : last + 1])


def owners_named(mechanism: Mechanism, name: str) -> Sequence[int]:
    """The owners of shapes that a name in `contact.pairs` stands for. The planes follow the nodes."""
    if name in mechanism.model.planes:
        return [mechanism.node_count + list(mechanism.model.planes).index(name)]
    return mechanism.meshes[name].indices if name in mechanism.meshes else [mechanism.index[name]]
