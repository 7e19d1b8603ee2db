"""A mechanism's shapes, and the rules for their pairs, laid out for the kernels."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from holonom.codegen.kernels import compiled
from holonom.collision import hulls
from holonom.collision.detection import detect
from holonom.collision.records import BOX, CYLINDER, HULL, PLANE, ROUND, Points, Scene
from holonom.equations.mechanism import GROUND_INDEX, Mechanism
from holonom.equations.topology import Components
from holonom.errors import InputError
from holonom.linalg import algebra as alg
from holonom.linalg.pose import turn_onto
from holonom.model.inertia import orientation
from holonom.model.names import listing

SKIN = 1e-5  # of a typical part's size, on rods and points, which could otherwise pass through each other unseen
_ALONG_X = ((0.0, 0.0, 1.0), (1.0, 0.0, 0.0), (0.0, 1.0, 0.0))  # turns z onto x


class _Shape(NamedTuple):
    kind: int
    owner: int
    frame: list[float]
    size: tuple[float, ...]
    reach: float
    thickness: float
    hull: int = 0


class SceneBuilder:
    def __init__(self, mechanism: Mechanism) -> None:
        self.mechanism, self.model, self.count = mechanism, mechanism.model, mechanism.node_count
        self.parts: list[Any] = [
            *self.model.particles.values(),
            *self.model.bodies.values(),
            *self.model.planes.values(),
        ]
        self.names = [node.name for node in mechanism.nodes[:-1]] + list(self.model.planes)
        self._polytopes: dict[Any, tuple[int, hulls.Polytope]] = {}
        self._concave: list[str] = []
        self.shapes = [self._plane(i, plane) for i, plane in enumerate(self.model.planes.values(), self.count)]
        for i, part in enumerate(self.parts[: self.count]):
            if part.collide and (self.model.contact is not None or self.model.planes):
                shapes = getattr(part, "shape", None)
                self.shapes += [self._particle(i, part)] if shapes is None else [self._shape(i, s) for s in shapes]
        self.welds = Components(self.count)
        for joint in mechanism.elements:
            if joint.variant[:1] == ("fixed",) and all(mechanism.nodes[n].kind != "particle" for n in joint.nodes):
                self.welds.join(*joint.nodes)
        self.notes = [f"Concave meshes collide as their convex hulls: {listing(self._concave)}."] * bool(self._concave)

    @property
    def thinnest_pair(self) -> float:
        """How far two shapes may move between two looks without passing through each other."""
        thinnest = sorted(shape.thickness for shape in self.shapes if shape.kind != PLANE)[:2]
        return sum(thinnest) if len(thinnest) == 2 else self.mechanism.length

    def reaches(self) -> np.ndarray:
        """How far each node's shapes extend from its centre of mass."""
        reach = np.zeros(self.count)
        for shape in self.shapes[len(self.model.planes) :]:
            round_about = shape.kind == ROUND and shape.size[1] == 0
            reach[shape.owner] = max(
                reach[shape.owner], alg.norm(tuple(shape.frame[:3])) + shape.reach * (not round_about)
            )
        return reach

    def build(self) -> Scene:
        count, planes = len(self.shapes), len(self.model.planes)
        scene = Scene(flat=self.mechanism.flat, shapes=count, planes=planes, owners=len(self.parts))
        capacity = 64 + 40 * count
        scene.points = points = Points(capacity=capacity, first=np.zeros(capacity), second=np.zeros(capacity))
        points.key, points.gap, points.friction, points.restitution = np.zeros((4, capacity))
        points.normal, points.point = np.zeros((2, 3 * capacity))
        if not count:
            return scene
        scene.code, scene.hulls = compiled(detect), hulls.pack([polytope for _, polytope in self._polytopes.values()])
        scene.kind, scene.owner, scene.local, scene.size, scene.reach, _, scene.hull = zip(*self.shapes, strict=True)
        scene.node = np.where(scene.owner < self.count, scene.owner, GROUND_INDEX)
        scene.cluster = [self.welds.find(node) for node in scene.node.tolist()]
        scene.friction, scene.restitution = np.array([self._surface(owner) for owner in scene.owner.tolist()]).T
        rules = sorted(self._rules().items())
        scene.rules, scene.rule_values = len(rules), [values for _, values in rules]
        scene.rule_key = [a * len(self.parts) + b for (a, b), _ in rules]
        scene.frames, scene.margin, scene.polygon = scene.local.copy(), np.zeros(count), np.zeros(4096 + 24)
        reach = scene.reach[planes:]
        scene.cell = 2.2 * reach[reach <= 2 * np.median(reach)].max() if len(reach) else 1.0
        scene.buckets = 1 << (2 * count).bit_length()
        scene.bucket_head, scene.bucket_next, scene.cells = (
            np.zeros(scene.buckets),
            np.zeros(count),
            np.zeros(3 * count),
        )
        return scene

    def _surface(self, owner: int) -> list[float]:
        own = [
            (getattr(self.parts[owner], key), getattr(self.model.contact, key, None))
            for key in ("friction", "restitution")
        ]
        return [self.mechanism.number(default if value is None else value) or 0.0 for value, default in own]

    def _rules(self) -> dict[tuple[int, int], tuple[float, float]]:
        """Bodies don't collide if a joint connects them, or what is welded to them, or a massless link between them."""
        shaped = sorted({shape.owner for shape in self.shapes if shape.kind != PLANE})
        members: dict[int, list[int]] = {}
        for node in shaped:
            members.setdefault(self.welds.find(node), []).append(node)
        solid = {
            self.welds.find(i) for i, node in enumerate(self.mechanism.nodes) if node.mass or node.kind == "ground"
        }
        joints = [e.nodes for e in self.mechanism.elements if e.law == "joint" and GROUND_INDEX not in e.nodes]
        through, around = Components(self.count + len(joints)), dict[int, set[int]]()
        for k, ends in enumerate(joints, self.count):
            for cluster in {self.welds.find(node) for node in ends} - solid - members.keys():
                through.join(k, cluster)
        for k, ends in enumerate(joints, self.count):
            around.setdefault(through.find(k), set()).update(self.welds.find(node) for node in ends)
        rules = {}
        for one, other in (pair for clusters in around.values() for pair in itertools.combinations(clusters, 2)):
            for a, b in itertools.product(members.get(one, ()), members.get(other, ())):
                rules[min(a, b), max(a, b)] = (-1.0, 0.0)
        index = {name: i for i, name in enumerate(self.names)}
        for pair in self.model.contact.pairs if self.model.contact else ():
            a, b = sorted(index[name] for name in pair.between)
            usual, stated = np.minimum(self._surface(a), self._surface(b)), (pair.friction, pair.restitution)
            friction, restitution = (
                x if y is None else self.mechanism.number(y) for x, y in zip(usual, stated, strict=True)
            )
            exempt = (a, b) in rules and "collide" not in pair.model_fields_set
            rules[a, b] = (friction if pair.collide and not exempt else -1.0, restitution)
        return rules

    def _plane(self, owner: int, plane: Any) -> _Shape:
        point, normal = (alg.pad(self.mechanism.number(value)) for value in (plane.point, plane.normal))
        axes = alg.transpose(alg.rotation_of(turn_onto(alg.unit(normal))))
        return _Shape(PLANE, owner, [*point, *axes[0], *axes[1], *alg.unit(normal)], alg.ZERO, 0.0, np.inf)

    def _round(self, owner: int, frame: list[float], radius: float, half: float) -> _Shape:
        skin = 0.0 if radius else SKIN * self.mechanism.length
        return _Shape(ROUND, owner, frame, (radius, half, skin), radius + half + skin, max(radius, 100 * skin))

    def _particle(self, owner: int, particle: Any) -> _Shape:
        return self._round(
            owner, [*alg.ZERO, *sum(alg.IDENTITY, ())], self.mechanism.number(particle.radius) or 0.0, 0.0
        )

    def _shape(self, owner: int, shape: Any) -> _Shape:
        number, flat, kind = self.mechanism.number, self.mechanism.flat, shape.type
        rotation = alg.rotation_of(orientation(shape, number))
        rotation = alg.product(rotation, _ALONG_X) if kind == "rod" or (flat and kind == "capsule") else rotation
        frame = [*self.mechanism.nodes[owner].arm(alg.pad(number(shape.position))), *sum(alg.transpose(rotation), ())]
        radius, half = number(shape.radius) or 0.0, (number(shape.length) or 0.0) / 2
        if kind == "box":
            size = alg.scale(0.5, number(shape.size))
            thickness, reach, size = min(size), alg.norm(size), (*size, self.mechanism.length)[:3]
            return _Shape(BOX, owner, frame, size, reach, thickness, self._hull(size, lambda: hulls.box(size, flat))[0])
        if kind == "cylinder" and not flat:
            hull = self._hull((radius, half), lambda: hulls.cylinder(radius, half))[0]
            return _Shape(CYLINDER, owner, frame, (radius, half, 0.0), np.hypot(radius, half), min(radius, half), hull)
        if kind != "mesh":
            return self._round(owner, frame, radius, 0.0 if kind == "cylinder" else half)
        hull, (corners, _) = self._hull((shape.file, number(shape.scale)), lambda: self._mesh(owner, shape))
        return _Shape(
            HULL, owner, frame, alg.ZERO, np.linalg.norm(corners, axis=1).max(), np.ptp(corners, axis=0).min() / 4, hull
        )

    def _hull(self, key: Any, make: Any) -> tuple[int, hulls.Polytope]:
        if key not in self._polytopes:
            self._polytopes[key] = (len(self._polytopes), make())
        return self._polytopes[key]

    def _mesh(self, owner: int, shape: Any) -> hulls.Polytope:
        from scipy.spatial import QhullError

        from holonom.parts.shapes.mesh_files import load_mesh

        scale = np.broadcast_to(self.mechanism.number(shape.scale) or 1.0, 3)
        try:
            mesh = load_mesh(shape.file)
            polytope, volume = hulls.convex_hull(np.array(mesh.vertices) * scale)
        except (InputError, QhullError) as error:
            cause = error if isinstance(error, InputError) else "its mesh is flat."
            raise InputError(
                f"bodies.{self.names[owner]}: contact needs its shape, but {cause} Or set collide = false."
            ) from None
        if not mesh.is_watertight or abs(mesh.volume * scale.prod()) < 0.999 * volume:
            self._concave.append(self.names[owner])
        return polytope
