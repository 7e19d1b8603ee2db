"""The fixed meshes and height fields of a scene, laid out as triangles for the collision kernels."""

import itertools
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from holonom.codegen.kernels import compiled
from holonom.collision import tree
from holonom.collision.outline_records import OUTLINE
from holonom.collision.records import BOX, CYLINDER, PLANE, POLYTOPES, ROUND, SUPPORT, Scene
from holonom.collision.surface_records import (
    MOST_CANDIDATES,
    MOST_POINTS,
    NO_SURFACE,
    SURFACE,
    TRACKS_PER_SHAPE,
    Candidates,
    Meshes,
    Surfaces,
    Tracks,
)
from holonom.collision.surfaces import collide_surface
from holonom.contact.colliders import Collider
from holonom.contact.scene_shapes import SceneShape
from holonom.errors import InputError
from holonom.linalg import algebra as alg
from holonom.parts.shapes.kind import Geometry, Primitive
from holonom.parts.shapes.triangles import is_convex, triangles_of

_AT_ORIGIN = [*alg.ZERO, *itertools.chain(*alg.IDENTITY)]


class SurfaceMaker:
    """It makes the surfaces of one scene, and keeps the trees that they share."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names  # of the owners
        self._trees: dict[Geometry, tuple[int, tree.Tree]] = {}

    def surface(self, collider: Collider) -> SceneShape | None:
        """Of a fixed collider, unless that is convex."""
        geometry = collider.geometry
        if geometry.primitive not in (Primitive.TRIANGLES, Primitive.HEIGHTS):
            return None
        try:
            if is_convex(geometry):
                return None
            if geometry not in self._trees:
                is_terrain = geometry.primitive is Primitive.HEIGHTS
                self._trees[geometry] = (len(self._trees), tree.tree_of(triangles_of(geometry), is_terrain))
        except InputError as error:
            where = f"bodies.{self.names[collider.node]}"
            raise InputError(f"{where}: contact needs its shape, but {error} Or set collide = false.") from None
        mesh, made = self._trees[geometry]
        frame = [*collider.center, *itertools.chain(*collider.axes)]
        reach = np.linalg.norm(made.vertices, axis=1).max()
        return SceneShape(SURFACE, collider.node, frame, alg.ZERO, reach, 0.0, mesh)

    @cached_property
    def _meshes(self) -> Meshes:
        """Packed once, so that the scenes of one mechanism share them."""
        return tree.pack([made for _, made in self._trees.values()])

    def spares(self) -> list[SceneShape]:
        """The plane and the rod that stand for a triangle's face and edge. They follow the scene's own shapes."""
        kinds = (PLANE, ROUND) if self._trees else ()
        return [SceneShape(kind, 0, _AT_ORIGIN, alg.ZERO, 0.0, np.inf) for kind in kinds]

    def equip(self, scene: Scene) -> None:
        """Give a scene that has its convex shapes the surfaces' kernel, triangles and memory."""
        if not self._trees:
            return
        trees = [made for _, made in self._trees.values()]
        u = Surfaces(collide=compiled(collide_surface), meshes=self._meshes, plane=scene.shapes)
        u.rod = scene.shapes + 1
        u.candidates = _candidates()
        u.tracks = _tracks(TRACKS_PER_SHAPE * scene.shapes)
        bounds = [_bounds(scene, shape) for shape in range(scene.shapes)]
        u.middle = np.concatenate([middle for middle, _ in bounds])
        u.extent = np.concatenate([extent for _, extent in bounds])
        u.center, u.viewpoint = np.zeros((2, 3))
        u.refused = np.zeros(6)
        u.bounds = np.zeros(16)
        u.near, u.probed = np.zeros((2, max(len(made.faces) for made in trees)), np.int32)
        scene.surfaces = u


def convex_kinds(shapes: Sequence[SceneShape]) -> list[int]:
    """The kinds that the convex kernels must serve. A ball or a box needs none of them on an edge."""
    convex = [shape for shape in shapes if shape.kind != SURFACE]
    kinds = [shape.kind for shape in convex if shape.kind != OUTLINE]
    if len(convex) < len(shapes):
        kinds.append(PLANE)
        if not all(shape.kind in (PLANE, BOX) or (shape.kind == ROUND and shape.size[1] == 0) for shape in convex):
            kinds.append(ROUND)
    return kinds


def corners_of(scene: Scene, shape: int) -> np.ndarray:
    """Of a polytope, or of the box about a surface, in the shape's own axes."""
    index = scene.hull[shape]
    if scene.kind[shape] == SURFACE:
        meshes = scene.surfaces.meshes
        center, half = meshes.boxes.reshape(-1, 2, 3)[meshes.node_start[index] + 1]
        return center + half * np.array(list(itertools.product((-1, 1), repeat=3)))
    start = scene.hulls.corner_start
    return scene.hulls.corners.reshape(-1, 3)[start[index] : start[index + 1]]


def _bounds(scene: Scene, shape: int) -> tuple[np.ndarray, np.ndarray]:
    """A shape's `middle` and `extent`."""
    kind, reach = scene.kind[shape], scene.reach[shape]
    radius, half, skin = scene.size.reshape(-1, 3)[shape]
    if kind in POLYTOPES:
        corners = corners_of(scene, shape)
        middle = corners.mean(axis=0)
        return middle, np.append(np.abs(corners - middle).max(axis=0), np.linalg.norm(corners - middle, axis=1).max())
    if kind == ROUND:
        return np.zeros(3), np.array([radius + skin, radius + skin, reach, reach])
    if kind == CYLINDER:
        return np.zeros(3), np.array([radius, radius, half, reach])
    if kind == SUPPORT:
        return np.zeros(3), np.append(scene.size.reshape(-1, 3)[shape], reach)
    return np.zeros(3), np.full(4, reach)


def _candidates() -> Candidates:
    candidates = Candidates(normal=np.zeros(3 * MOST_CANDIDATES), point=np.zeros(3 * MOST_CANDIDATES))
    for name in ("gap", "on_surface", "on_shape", "identity", "label", "room"):
        setattr(candidates, name, np.zeros(MOST_CANDIDATES))
    return candidates


def _tracks(count: int) -> Tracks:
    tracks = Tracks(surface=np.full(count, NO_SURFACE), written=np.zeros(count), count=np.zeros(count))
    tracks.center, tracks.viewpoint = np.zeros((2, 3 * count))
    tracks.identity, tracks.label, tracks.gap = np.zeros((3, MOST_POINTS * count))
    tracks.normal, tracks.arm = np.zeros((2, 3 * MOST_POINTS * count))
    return tracks
