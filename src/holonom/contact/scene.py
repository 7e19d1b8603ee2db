"""A mechanism's shapes, laid out for the collision kernels."""

import statistics

import numpy as np

from holonom.codegen.kernels import compiled
from holonom.collision.broad_phase import detect
from holonom.collision.pair_list import detect_listed
from holonom.collision.pair_records import LeftOut, PairList
from holonom.collision.records import (
    PLANE,
    ROUND,
    Grid,
    Points,
    Scene,
)
from holonom.collision.surface_records import SURFACE
from holonom.contact.colliders import colliders_of, materials_of
from holonom.contact.mesh_pieces import remarks_on_meshes
from holonom.contact.pair_rules import Rules, pair_rules, rules_record, shape_rules
from holonom.contact.scene_outlines import outlines_of
from holonom.contact.scene_pairs import MOST_LISTED, list_pairs, make_left_out
from holonom.contact.scene_seams import seams_of
from holonom.contact.scene_shapes import ShapeMaker
from holonom.contact.scene_surfaces import SurfaceMaker, convex_kinds
from holonom.equations.mechanism import Mechanism
from holonom.equations.topology import Components
from holonom.linalg import algebra as alg
from holonom.names import listing
from holonom.parts.element import GROUND_INDEX
from holonom.parts.keys import Evaluate


class SceneBuilder:
    def __init__(self, mechanism: Mechanism, only: tuple[int, ...] = (), surfaces: SurfaceMaker | None = None) -> None:
        """With `only`, the scene has just the planes and the shapes of these nodes. `surfaces` may be another's."""
        self.mechanism = mechanism
        self.model = model = mechanism.model
        self.count = mechanism.node_count
        self.names = [*model.particles, *model.bodies, *model.planes]  # of the owners
        self.maker = ShapeMaker(mechanism, self.names)
        self.surface_maker = surfaces or SurfaceMaker(self.names)
        self.welds = Components(self.count)
        for element in mechanism.elements:
            welds = element.is_joint and element.joint.welds
            if welds and all(mechanism.nodes[node].kind != "particle" for node in element.nodes):
                self.welds.join(*element.nodes)
        self.shapes = [self.maker.plane(owner) for owner in range(self.count, len(self.names))]
        self.colliders = [c for c in colliders_of(mechanism, mechanism.number) if not only or c.node in only]
        fixed = self.fixed_nodes()
        for collider in self.colliders:
            surface = self.surface_maker.surface(collider) if fixed[collider.node] else None
            self.shapes.append(surface or self.maker.shape(collider))
        self.notes, self.warnings = remarks_on_meshes(mechanism)
        if self.maker.concave:
            self.notes.append(f"Concave meshes collide as their convex hulls: {listing(self.maker.concave)}.")

    @property
    def thinnest_pair(self) -> float:
        """How far two shapes may move between two searches without passing through each other."""
        thinnest = sorted(shape.thickness for shape in self.shapes if shape.kind not in (PLANE, SURFACE))[:2]
        if thinnest and any(shape.kind == SURFACE for shape in self.shapes):
            return thinnest[0]
        return sum(thinnest) if len(thinnest) == 2 else self.mechanism.length

    def fixed_nodes(self) -> np.ndarray:
        """Whether each node is welded to the ground."""
        ground = self.welds.find(GROUND_INDEX)
        return np.array([self.welds.find(node) == ground for node in range(self.count)])

    def node_radii(self) -> np.ndarray:
        """How far each node's shapes extend from its centre of mass. Only the centre of a ball counts."""
        radii = np.zeros(self.count)
        for shape in self.shapes[len(self.model.planes) :]:
            radius = alg.norm(tuple(shape.frame[:3]))
            is_ball = shape.kind == ROUND and shape.size[1] == 0
            if not is_ball:
                radius += shape.reach
            radii[shape.owner] = max(radii[shape.owner], radius)
        return radii

    def rules(self, value: Evaluate, compliant: bool = False) -> tuple[Rules, Rules]:
        """Those of pairs of owners and of pairs of shapes, each in the order of the scene's record."""
        shaped = {collider.node for collider in self.colliders}
        of_owners = pair_rules(self.mechanism, self.names, shaped, self.welds, compliant, value)
        return of_owners, shape_rules(self.model, self.names, self.colliders, of_owners, compliant, value)

    def build(self, most_listed: int = MOST_LISTED, compliant: bool = False) -> Scene:
        """With more shapes than `most_listed` it uses the grid, which reads the clusters and rules at each search.

        Only its hard pairs collide, or only its `compliant` ones.
        """
        count, planes = len(self.shapes), len(self.model.planes)
        scene = Scene(flat=self.mechanism.flat, shapes=count, planes=planes, owners=len(self.names))
        scene.points = _points(64 + 40 * count)
        scene.pair_list, scene.left_out = PairList(), LeftOut()
        if not count:
            return scene
        scene.code = compiled(detect_listed if count <= most_listed else detect)
        self.maker.equip(scene, convex_kinds(self.shapes))
        columns = map(np.array, zip(*self.shapes, *self.surface_maker.spares(), strict=True))
        scene.kind, scene.owner, scene.local, scene.size, scene.reach, _, scene.hull = columns
        scene.node = np.where(scene.owner < self.count, scene.owner, GROUND_INDEX)
        scene.cluster = np.array([self.welds.find(node) for node in scene.node.tolist()])
        scene.friction, scene.restitution = np.array(materials_of(self.model, self.colliders, self.mechanism.number)).T
        scene.frames = scene.local.copy()
        scene.margin = np.zeros(len(scene.kind))
        of_owners, of_shapes = self.rules(self.mechanism.number, compliant)
        scene.rules, scene.shape_rules = rules_record(of_owners, len(self.names)), rules_record(of_shapes, count)
        scene.grid = _grid(count, scene.reach[planes:count])
        self.surface_maker.equip(scene)
        if outlines := outlines_of(scene, self.colliders):
            scene.outlines = outlines
        fixed = scene.cluster[:count] == self.welds.find(GROUND_INDEX)
        scene.seams = seams_of(scene, fixed, self.mechanism)
        scene.left_out = make_left_out(scene, self.mechanism, self.colliders)
        if count <= most_listed:
            list_pairs(scene, self.mechanism)
        return scene


def _points(capacity: int) -> Points:
    points = Points(capacity=capacity, normal=np.zeros(3 * capacity), point=np.zeros(3 * capacity))
    for name in ("first", "second", "first_feature", "second_feature", "key", "gap", "friction", "restitution"):
        setattr(points, name, np.zeros(capacity))
    return points


def _grid(shapes: int, reaches: np.ndarray) -> Grid:
    """Its cells hold any shape of up to twice the median size."""
    grid = Grid(buckets=1 << (2 * shapes).bit_length(), cell=np.zeros(3 * shapes))
    grid.least_cell = 2.2 * reaches[reaches <= 2 * statistics.median(reaches.tolist())].max() if len(reaches) else 1.0
    grid.head, grid.seen_by = np.zeros((2, grid.buckets))
    grid.following, grid.fits, grid.queue, grid.near = np.zeros((4, shapes))
    return grid
