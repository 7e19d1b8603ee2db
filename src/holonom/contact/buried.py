"""The parts that start wholly under a height field. They touch nothing, and so would fall without a word."""

import numpy as np

from holonom.contact.scene import SceneBuilder
from holonom.linalg import algebra as alg
from holonom.names import listing
from holonom.parts.shapes.kind import Primitive
from holonom.parts.shapes.triangles import heights_at


def buried_notes(builder: SceneBuilder, centers: np.ndarray) -> list[str]:
    """`centers` are the nodes' centres of mass, (nodes, 3) in the world."""
    terrains = [collider for collider in builder.colliders if collider.geometry.primitive is Primitive.HEIGHTS]
    if not terrains:
        return []
    extents = np.zeros(builder.count)
    for shape in builder.shapes[len(builder.model.planes) :]:
        extents[shape.owner] = max(extents[shape.owner], alg.norm(tuple(shape.frame[:3])) + shape.reach)
    may_fall = (extents > 0) & ~builder.fixed_nodes()
    notes = []
    for terrain in terrains:
        node = builder.mechanism.nodes[terrain.node]
        arms = (centers - node.to_world(node.center)) @ np.array(node.rotation)
        local = (arms - terrain.center) @ np.transpose(terrain.axes)
        is_under = local[:, 2] + extents < heights_at(terrain.geometry, local[:, :2])
        if names := [builder.names[k] for k in np.flatnonzero(is_under & may_fall)]:
            notes.append(
                f"These start wholly under the height field of {builder.names[terrain.node]}, which doesn't hold "
                f"them: {listing(names)}. Raise them above it."
            )
    return notes
