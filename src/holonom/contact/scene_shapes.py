"""From a collider's geometry to the shape that the narrow phase works on."""

import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from holonom.collision import hulls
from holonom.collision.outline_records import OUTLINE
from holonom.collision.pairs import manifolds_for
from holonom.collision.polytopes import POLYGONS_SIZE
from holonom.collision.records import (
    BOX,
    CYLINDER,
    HULL,
    PLANE,
    ROUND,
    Pair,
    Scene,
)
from holonom.contact.colliders import Collider
from holonom.contact.scene_outlines import reach_and_thickness
from holonom.equations.mechanism import Mechanism
from holonom.errors import InputError
from holonom.linalg import algebra as alg
from holonom.linalg.pose import turn_onto
from holonom.parts.shapes.kind import Geometry, Primitive

SKIN = 1e-5  # of a typical part's size, on rods and points, which could otherwise pass through each other unseen


class SceneShape(NamedTuple):
    """Its fields are those of `Scene`."""

    kind: int
    owner: int
    frame: list[float]
    size: tuple[float, ...]
    reach: float
    thickness: float  # half its least width, in m
    hull: int = 0


class ShapeMaker:
    """It makes the shapes of one scene, and keeps the polytopes that they share."""

    def __init__(self, mechanism: Mechanism, names: Sequence[str]) -> None:
        self.mechanism = mechanism
        self.names = names  # of the owners
        self.concave: list[str] = []  # the owners of meshes that are not their own hulls
        self._polytopes: dict[Hashable, tuple[int, hulls.Polytope]] = {}

    def equip(self, scene: Scene, kinds: Sequence[int]) -> None:
        """Give the scene its polytopes, and the narrow phase's kernels and memory for shapes of these kinds."""
        scene.manifolds = manifolds_for(kinds)
        scene.hulls = hulls.pack([polytope for _, polytope in self._polytopes.values()])
        scene.pair = Pair(axis=np.zeros(3), polygons=np.zeros(POLYGONS_SIZE), saved_frames=np.zeros(24))

    def plane(self, owner: int) -> SceneShape:
        plane = self.mechanism.model.planes[self.names[owner]]
        point, normal = (alg.pad(self.mechanism.number(value)) for value in (plane.point, plane.normal))
        axes = alg.transpose(alg.rotation_of(turn_onto(alg.unit(normal))))
        return SceneShape(PLANE, owner, [*point, *axes[0], *axes[1], *alg.unit(normal)], alg.ZERO, 0.0, np.inf)

    def shape(self, collider: Collider) -> SceneShape:
        owner, geometry, length = collider.node, collider.geometry, self.mechanism.length
        frame = [*collider.center, *itertools.chain(*collider.axes)]
        radius, half = geometry.radius, geometry.half_length
        if geometry.primitive is Primitive.ROUND:
            skin = 0.0 if radius else SKIN * length
            return SceneShape(ROUND, owner, frame, (radius, half, skin), radius + half + skin, max(radius, 100 * skin))
        if geometry.primitive is Primitive.OUTLINES:
            return SceneShape(OUTLINE, owner, frame, alg.ZERO, *reach_and_thickness(geometry))
        if geometry.primitive is Primitive.CUBOID:
            halves = geometry.half_edges
            size = (*halves, length) if self.mechanism.flat else halves
            hull, _ = self.hull(size, lambda: hulls.box(size, self.mechanism.flat))
            return SceneShape(BOX, owner, frame, size, alg.norm(halves), min(halves), hull)
        if geometry.primitive is Primitive.CYLINDER:
            hull, _ = self.hull((radius, half), lambda: hulls.cylinder(radius, half))
            return SceneShape(
                CYLINDER, owner, frame, (radius, half, 0.0), np.hypot(radius, half), min(radius, half), hull
            )
        hull, (corners, _) = self.hull(geometry, lambda: self._mesh(owner, geometry))
        reach = np.linalg.norm(corners, axis=1).max()
        return SceneShape(HULL, owner, frame, alg.ZERO, reach, np.ptp(corners, axis=0).min() / 4, hull)

    def hull(self, key: Hashable, make: Callable[[], hulls.Polytope]) -> tuple[int, hulls.Polytope]:
        if key not in self._polytopes:
            self._polytopes[key] = (len(self._polytopes), make())
        return self._polytopes[key]

    def _mesh(self, owner: int, geometry: Geometry) -> hulls.Polytope:
        from scipy.spatial import QhullError

        from holonom.parts.shapes.triangles import is_convex, triangles_of

        try:
            polytope, _ = hulls.convex_hull(triangles_of(geometry).vertices)
        except (InputError, QhullError) as error:
            cause = error if isinstance(error, InputError) else "its mesh is flat."
            raise InputError(
                f"bodies.{self.names[owner]}: contact needs its shape, but {cause} Or set collide = false."
            ) from None
        if not is_convex(geometry):
            self.concave.append(self.names[owner])
        return polytope
