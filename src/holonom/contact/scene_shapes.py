"""From a collider's geometry to the shape that the narrow phase works on."""

import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from holonom.codegen.kernels import compile_ahead, compiled
from holonom.collision import hulls
from holonom.collision.box_pairs import POLYGONS_SIZE, collide_boxes
from holonom.collision.convex_pairs import collide_convex, convex_on_plane
from holonom.collision.gjk import find_nearest
from holonom.collision.narrow_phase import is_simple
from holonom.collision.outline_records import OUTLINE
from holonom.collision.pairs import on_plane, round_on_convex
from holonom.collision.polish import polish
from holonom.collision.records import (
    BOX,
    CYLINDER,
    FINE_HULL,
    HULL,
    PLANE,
    ROUND,
    SUPPORT,
    Manifolds,
    Pair,
    Scene,
)
from holonom.contact.colliders import Collider
from holonom.contact.scene_outlines import reach_and_thickness
from holonom.contact.scene_supports import (
    CYLINDER_PIECES,
    Pieces,
    Sampled,
    cylinder_faces,
    make_convex,
    pack_supports,
    sample,
    traced,
)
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
        self._pieces: dict[int, Pieces] = {}  # by hull
        self._sampled: dict[Hashable, Sampled] = {}

    def equip(self, scene: Scene, kinds: Sequence[int]) -> None:
        """Give the scene its polytopes, and the narrow phase's kernels and memory for shapes of these kinds."""
        scene.manifolds = manifolds = _manifolds_for(kinds)
        scene.hulls = hulls.pack([polytope for _, polytope in self._polytopes.values()])
        scene.pair = Pair(polygons=np.zeros(POLYGONS_SIZE))
        if manifolds.convex or manifolds.convex_on_plane:
            scene.supports = pack_supports(self._pieces, len(self._polytopes))
            scene.convex = make_convex()
        if manifolds.convex:
            scene.convex.nearest = compiled(find_nearest)
            if CYLINDER in kinds or SUPPORT in kinds:
                scene.convex.polish = compiled(polish)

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
            hull, _ = self.hull((radius, half), lambda: cylinder_faces(radius, half))
            self._pieces[hull] = CYLINDER_PIECES
            return SceneShape(
                CYLINDER, owner, frame, (radius, half, 0.0), np.hypot(radius, half), min(radius, half), hull
            )
        if geometry.primitive is Primitive.SUPPORT:
            return self._by_support(collider)
        hull, polytope = self.hull(geometry, lambda: self._mesh(owner, geometry))
        kind, corners = FINE_HULL if polytope.is_fine else HULL, polytope.corners
        reach = np.linalg.norm(corners, axis=1).max()
        halves = tuple((np.ptp(corners, axis=0) / 2).tolist())
        return SceneShape(kind, owner, frame, halves, reach, min(halves) / 2, hull)

    def hull(self, key: Hashable, make: Callable[[], hulls.Polytope]) -> tuple[int, hulls.Polytope]:
        if key not in self._polytopes:
            self._polytopes[key] = (len(self._polytopes), make())
        return self._polytopes[key]

    def _by_support(self, collider: Collider) -> SceneShape:
        """Its frame is moved to its middle."""
        owner, support = collider.node, collider.geometry.support
        assert support is not None
        try:
            formula = traced(lambda direction: support(direction, self.mechanism.number))
            key = (formula.function.serialize(), *formula.numbers)
            if key not in self._sampled:
                self._sampled[key] = sample(formula)
        except InputError as error:
            raise InputError(f"bodies.{self.names[owner]}.shape: {error}") from None
        made = self._sampled[key]
        hull, _ = self.hull(key, lambda: made.faces)
        self._pieces[hull] = made.pieces
        center = alg.add(collider.center, alg.unapply(collider.axes, tuple(made.middle.tolist())))
        frame = [*center, *itertools.chain(*collider.axes)]
        return SceneShape(SUPPORT, owner, frame, made.half_edges, made.reach, made.thickness, hull)

    def _mesh(self, owner: int, geometry: Geometry) -> hulls.Polytope:
        from scipy.spatial import QhullError

        from holonom.parts.shapes.triangles import is_convex, triangles_of

        try:
            polytope = hulls.convex_hull(triangles_of(geometry).vertices)
        except (InputError, QhullError) as error:
            cause = error if isinstance(error, InputError) else "its mesh is flat."
            raise InputError(
                f"bodies.{self.names[owner]}: contact needs its shape, but {cause} Or set collide = false."
            ) from None
        if not is_convex(geometry):
            self.concave.append(self.names[owner])
        return polytope


def _manifolds_for(kinds: Sequence[int]) -> Manifolds:
    """Those that `collide_pair` may choose among shapes of these kinds."""
    needed: dict[str, Callable[..., int]] = {}
    at_most_twice = [kind for kind in sorted(set(kinds)) for _ in range(min(kinds.count(kind), 2))]
    for first, second in itertools.combinations(at_most_twice, 2):
        if second == PLANE:
            continue
        if first == PLANE and is_simple(second):
            needed["on_plane"] = on_plane
        elif first == PLANE:
            needed["convex_on_plane"] = convex_on_plane
        elif second == BOX:
            needed["boxes"] = collide_boxes
        elif second == ROUND and is_simple(first):
            needed["round_on_convex"] = round_on_convex
        else:
            needed["convex"] = collide_convex
    compile_ahead(*needed.values())
    return Manifolds(**{name: compiled(entry) for name, entry in needed.items()})
