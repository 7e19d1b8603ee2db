"""What a beam touches with: each node carries the half of each element beside it."""

from holonom.linalg import algebra as alg
from holonom.parts.beams.mesh import Mesh
from holonom.parts.keys import Evaluate
from holonom.parts.shapes.kind import Geometry, Primitive
from holonom.parts.stages import PlacedShape

_X, _Y, _Z = alg.IDENTITY


def shapes_of(mesh: Mesh, value: Evaluate) -> list[PlacedShape]:
    """Capsules, or boxes for a rectangle in space. A beam of no known thickness touches as a line."""
    across, shapes = mesh.beam.thickness(value) or (0.0, 0.0), []
    for index, node, behind, ahead in zip(
        mesh.indices, mesh.nodes, (0.0, *mesh.spans), (*mesh.spans, 0.0), strict=True
    ):
        half, center = (behind + ahead) / 4, node.arm(((ahead - behind) / 4, 0.0, 0.0))
        if mesh.flat or mesh.beam.is_round:
            capsule = Geometry(Primitive.ROUND, radius=across[0], half_length=half, axis=0)
            shapes.append(PlacedShape(index, capsule, capsule, center, (_Y, _Z, _X)))
        else:
            box = Geometry(Primitive.CUBOID, half_edges=(half, *across))
            shapes.append(PlacedShape(index, box, box, center, alg.IDENTITY))
    return shapes
