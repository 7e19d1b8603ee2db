"""What a mechanism looks like: its shapes, or else links that are inferred from its joints, and all that joins them."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from holonom.equations.mechanism import GROUND_INDEX, Element, Mechanism
from holonom.errors import InputError
from holonom.linalg import algebra as alg
from holonom.linalg.pose import quaternion_of
from holonom.model.inertia import orientation
from holonom.model.parts import Shape
from holonom.view import solids
from holonom.view.geometry import inverse, rotate, z_to
from holonom.view.motion import Frame
from holonom.view.pieces import Color, Pieces, Point

PALETTE: list[Color] = [(66, 133, 200), (240, 145, 60), (84, 170, 110), (214, 90, 85), (148, 115, 195), (70, 178, 185)]
DARK, STEEL, PROBE = (62, 68, 78), (150, 157, 168), (205, 50, 110)
_X, _Y, _Z = np.eye(3)
_MOST_COILS, _MOST_THREADS_ON_CLOTH, _MOST_ROUND = 60, 1500, 200


class Drawing:
    """`gauge` is the radius of a link. The frames show how far each slider goes."""

    def __init__(self, mechanism: Mechanism, gauge: float, frames: Sequence[Frame]) -> None:
        self.mechanism, self.gauge, self.flat, self._frames = mechanism, gauge, mechanism.flat, frames
        self.pieces, self.notes = Pieces(), list[str]()
        self.ropes: list[tuple[Point, Point, float]] = []
        self.traced: list[Point] = []
        self._held: dict[int, list[Any]] = defaultdict(list)  # the points of each node that something is tied to
        self._parts: list[Any] = [*mechanism.model.particles.values(), *mechanism.model.bodies.values()]
        self._is_robot = any(
            shape.type == "mesh" or shape.color
            for b in mechanism.model.bodies.values()
            for shape in b.visual or b.shape
        )
        self._ball = solids.sphere(24 if len(self._parts) < _MOST_ROUND else 8)
        springs = [e for e in mechanism.elements if e.law == "spring"]
        self.cloth = (
            _cloth([self._ends(e) for e in springs], len(mechanism.model.particles))
            if len(springs) > _MOST_COILS
            else None
        )
        self._add_springs(springs)
        for element in mechanism.elements:
            if element.law in ("joint", "rolling", "probe"):
                getattr(self, f"_add_{element.law}")(element)
        self._add_particles()
        for node in range(len(mechanism.model.particles), mechanism.node_count):
            self._add_body(node)
        for point in {tuple(point) for point in self._held[GROUND_INDEX]}:
            size = np.array([6, 6, 1] if self.flat else [4.2] * 3) * gauge * (0.4 if self.cloth else 1)
            self.pieces.fix(solids.box(), (GROUND_INDEX, point - 3 * gauge * _Z * self.flat), size, DARK)

    def _ends(self, element: Element) -> list[Point]:
        arms = element.data.get("arms") or (element.data["arm"],)
        return [(i, alg.add(arm, self.mechanism.nodes[i].center)) for i, arm in zip(element.nodes, arms, strict=True)]

    def _tie(self, element: Element) -> list[Point]:
        for node, point in (ends := self._ends(element)):
            self._held[node].append(point)
        return ends

    def _color(self, node: int) -> Color:
        shapes = (*getattr(self._parts[node], "visual", ()), *getattr(self._parts[node], "shape", ()))
        return (205, 208, 214) if any(shape.type == "mesh" for shape in shapes) else PALETTE[node % len(PALETTE)]

    def _add_springs(self, springs: Sequence[Element]) -> None:
        for spring in springs:
            first, second = self._tie(spring)
            if len(springs) <= _MOST_COILS:
                radius = min(2.2 * self.gauge, 0.12 * spring.data["length"] or np.inf)
                self.pieces.span(solids.coil(), first, second, radius, (105, 113, 126))
            elif not self.cloth or len(springs) <= _MOST_THREADS_ON_CLOTH:
                self.pieces.span(solids.thread(), first, second, 0.25 * self.gauge, (40, 85, 135))

    def _add_joint(self, joint: Element) -> None:
        kind, g = joint.variant[0], self.gauge
        if self._is_robot and kind not in ("distance", "rope"):
            return
        first, second = self._tie(joint)
        if kind == "distance":
            self.pieces.span(solids.cylinder(12), first, second, 0.45 * g, STEEL)
        elif kind == "rope":
            self.ropes.append((first, second, joint.data["length"]))
        elif kind in ("prismatic", "cylindrical", "screw"):
            self._add_rail(first, second, np.array(joint.data["triads"][0][2]))
            self._pin(second, joint.data["triads"][1][2], 1.7 * g, 5 * g)
        elif kind == "revolute" or (self.flat and kind == "spherical"):
            self._pin(second, _Z if self.flat else joint.data["triads"][1][2], 1.35 * g, (16 if self.flat else 6) * g)
        elif kind == "universal":
            for end, axis in zip((first, second), joint.data["axes"], strict=True):
                self._pin(end, axis, 0.9 * g, 6 * g)
        elif kind == "planar":
            self._pin(second, joint.data["triads"][1][2], 4 * g, 0.5 * g)
        elif kind == "spherical":
            self.pieces.fix(self._ball, second, 1.9 * g, (225, 228, 232))

    def _pin(self, at: Point, axis: Any, radius: float, length: float) -> None:
        self.pieces.fix(solids.cylinder(), at, (radius, radius, length), (225, 228, 232), z_to(axis))
        self.pieces.fix(solids.cylinder(), at, (0.55 * radius, 0.55 * radius, 1.15 * length), DARK, z_to(axis))

    def _add_rail(self, first: Point, second: Point, axis: np.ndarray) -> None:
        def along(frame: Frame) -> float:
            point = frame.world(np.array(second[0]), np.array(second[1])) - frame.origins[first[0]]
            return float((rotate(inverse(frame.turns[first[0]]), point) - first[1]) @ axis)

        reach = [along(frame) for frame in self._frames]
        ends = [first[1] + axis * x for x in (min(reach) - 10 * self.gauge, max(reach) + 10 * self.gauge)]
        self.pieces.bar(solids.cylinder(12), first[0], ends[0], ends[1], 0.6 * self.gauge, STEEL)
        self._held[first[0]][-1:] = ends if first[0] == GROUND_INDEX else [first[1]]

    def _add_rolling(self, disc: Element) -> None:
        (node, center), radius, turn = self._ends(disc)[0], disc.data["radius"], z_to(disc.data["axis"])
        self._held[node].append(None)
        if not (self._parts[node].visual or self._parts[node].shape):
            self.pieces.fix(solids.tyre(), (node, center), radius, DARK, turn)
            for angle in np.linspace(0, np.pi, 3, endpoint=False):
                spoke = 0.92 * radius * rotate(turn, np.cos(angle) * _X + np.sin(angle) * _Y)
                self.pieces.bar(
                    solids.cylinder(12), node, center - spoke, center + spoke, 0.025 * radius, self._color(node)
                )

    def _add_probe(self, probe: Element) -> None:
        if probe.nodes[0] != GROUND_INDEX:
            (node, point), lift = self._tie(probe)[0], 4 * self.gauge * _Z * self.flat
            self.pieces.fix(self._ball, (node, point + lift), 1.3 * self.gauge, PROBE)
            self.traced.append((node, point))

    def _add_particles(self) -> None:
        masses = [node.mass for node in self.mechanism.nodes[: len(self.mechanism.model.particles)]]
        usual, few = np.median(masses or [1.0]), len(masses) <= 6
        for node, mass in enumerate(masses):
            size = self.gauge * (3.6 if len(masses) < 30 else 1.5) * np.clip(np.cbrt(mass / usual), 0.6, 2)
            if (radius := self.mechanism.value(self._parts[node].radius)) or not self.cloth:
                self.pieces.fix(self._ball, (node, alg.ZERO), radius or size, self._color(node * few))
            self.traced += [(node, alg.ZERO)] * (len(masses) <= 3 and not self.mechanism.model.probes)

    def _add_body(self, node: int) -> None:
        part, center, held = self._parts[node], self.mechanism.nodes[node].center, self._held[node]
        shapes = [shape for shape in part.visual or part.shape if self._add_shape(node, shape)]
        shapes = shapes or [shape for shape in part.shape if part.visual and self._add_shape(node, shape)]
        points, g = [point for point in held if point is not None], self.gauge
        if self._is_robot and (shapes or not (part.shape or part.visual)):
            return
        depth = g * _Z * (node % 3) * self.flat  # in the plane, links lie in layers
        for start, end in self._links(center, points, shapes):
            radius = g * (0.6 if shapes else 1)
            self.pieces.bar(solids.cylinder(), node, start + depth, end + depth, radius, self._color(node))
            self.pieces.fix(self._ball, (node, end + depth), radius, self._color(node))
        if not shapes:
            self.pieces.fix(self._ball, (node, center + depth), 1.8 * g, self._color(node))
            if (
                len(points) == len(held)
                and len({tuple(p) for p in points} - {tuple(p) for n, p in self.traced if n == node}) < 2
            ):
                self._add_inertia(node)

    def _add_inertia(self, node: int) -> None:
        """The uniform box that has the body's inertia."""
        own = self.mechanism.nodes[node]
        moments, axes = np.linalg.eigh(np.array(own.inertia, float))
        squares = np.array([moments[2], moments[2], 0]) if self.flat else moments.sum() - 2 * moments
        edges = np.maximum(np.sqrt(np.maximum(6 * squares / (own.mass or np.inf), 0)), 1.5 * self.gauge)
        turn = alg.NO_TURN if self.flat else quaternion_of(tuple(axes[:, 0]), tuple(axes[:, 1]))
        self.pieces.fix(solids.box(), (node, own.center), edges, self._color(node), turn)

    def _placement(self, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
        value = self.mechanism.value
        return np.array(alg.pad(value(shape.position)), float), np.array(orientation(shape, value), float)

    def _links(self, center: Any, points: Sequence[Any], shapes: Sequence[Shape]) -> list[tuple[Any, Any]]:
        """From the shape that holds the centre of mass to each point outside all shapes, or else from that centre."""

        def holders(point: Any) -> list[Shape]:
            return [shape for shape in shapes if np.linalg.norm(self._within(shape, point) - point) <= 1.5 * self.gauge]

        outside = [point for point in points if not holders(point)]
        if main := holders(center):
            return [(self._within(main[0], point, 0.7), point) for point in outside]
        return [(center, point) for point in (*(self._placement(shape)[0] for shape in shapes), *outside)]

    def _within(self, shape: Shape, point: Any, share: float = 1.0) -> np.ndarray:
        """The nearest point in this share of the shape's bounding box."""
        (at, turn), value = self._placement(shape), self.mechanism.value
        half = np.divide(alg.pad(value(shape.size)), 2) + (value(shape.radius) or 0.0)
        half[0 if shape.type == "rod" or self.flat else 2] += (value(shape.length) or 0.0) / 2
        return at + rotate(turn, np.clip(rotate(inverse(turn), point - at), -share * half, share * half))

    def _add_shape(self, node: int, shape: Shape) -> bool:
        value, (at, turn), g, fix = self.mechanism.value, self._placement(shape), self.gauge, self.pieces.fix
        color: Any = self._color(node) if shape.color is None else tuple(255 * np.clip(value(shape.color)[:3], 0, 1))
        radius, length = value(shape.radius) or g, value(shape.length) or 0.0
        at, thick = at + g * _Z * (node % 3) * self.flat, 2 * g * self.flat
        if shape.type == "mesh":
            try:
                fix(solids.from_file(str(shape.file)), (node, at), value(shape.scale) or 1.0, color, turn)
            except InputError as error:
                self.notes.append(f"{self.mechanism.nodes[node].name} is drawn without a mesh: {error}")
                return False
        elif shape.type == "box":
            fix(solids.box(), (node, at - thick * _Z), np.add(alg.pad(value(shape.size)), thick * _Z), color, turn)
        elif shape.type in ("rod", "capsule"):
            half = rotate(turn, _X if shape.type == "rod" or self.flat else _Z) * length / 2
            self.pieces.bar(solids.cylinder(), node, at - half, at + half, radius, color)
            for end in (at - half, at + half):
                fix(self._ball, (node, end), radius, color)
        else:
            round_ = shape.type == "sphere" and not self.flat
            fix(
                self._ball if round_ else solids.cylinder(),
                (node, at),
                (radius, radius, radius if round_ else thick or length),
                color,
                turn,
            )
            if not self._is_robot and len(self._parts) < _MOST_ROUND:
                self._add_stripe((node, at), turn, radius, None if round_ else thick or length)
        return True

    def _add_stripe(self, at: Point, turn: np.ndarray, radius: float, length: float | None) -> None:
        """It shows that a round thing spins."""
        if length is None:
            self.pieces.fix(
                solids.cylinder(),
                at,
                (1.012 * radius, 1.012 * radius, 0.16 * radius),
                (245, 245, 245),
                z_to(rotate(turn, _X)),
            )
        else:
            middle = (at[0], at[1] + rotate(turn, 0.5 * radius * _X))
            self.pieces.fix(solids.box(), middle, (0.9 * radius, 0.1 * radius, 1.04 * length), (245, 245, 245), turn)


def _cloth(springs: Sequence[list[Point]], particles: int) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """The nodes and local points of the corners, and the triangles that the springs between particles form."""
    corners: dict[Any, int] = {}
    around: dict[int, set[int]] = defaultdict(set)
    for ends in springs:
        if all(node < particles for node, _ in ends):
            a, b = (corners.setdefault((node, tuple(point)), len(corners)) for node, point in ends)
            around[min(a, b)].add(max(a, b))
    faces = [
        (a, b, c)
        for a, near in around.items()
        for b, c in itertools.combinations(sorted(near), 2)
        if c in around.get(b, ())
    ]
    if len(faces) < len(corners) / 2:
        return None
    return np.array([node for node, _ in corners]), np.array([point for _, point in corners], float), np.array(faces)
