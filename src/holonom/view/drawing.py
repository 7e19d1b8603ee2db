"""What a mechanism looks like: its shapes, or else links that are inferred from its joints, and all that joins them."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from holonom.equations.mechanism import Mechanism
from holonom.errors import InputError
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.linalg.pose import quaternion_of
from holonom.model.inertia import orientation
from holonom.model.parts import Shape
from holonom.parts import picture
from holonom.parts.element import GROUND_INDEX, Element
from holonom.parts.shapes.convex import support_points
from holonom.parts.shapes.kind import Geometry, Primitive
from holonom.view import solids
from holonom.view.geometry import Vector, inverse, rotate, z_to
from holonom.view.motion import Frame
from holonom.view.pieces import Color, Pieces, Point
from holonom.view.plates import plate
from holonom.view.teeth import drawn_gears

PALETTE: list[Color] = [(66, 133, 200), (240, 145, 60), (84, 170, 110), (214, 90, 85), (148, 115, 195), (70, 178, 185)]
DARK, STEEL, PROBE = (62, 68, 78), (150, 157, 168), (205, 50, 110)
TERRAIN, COIL, _PULLEY = (176, 186, 150), (105, 113, 126), (196, 202, 212)
_X, _Y, _Z = np.eye(3)
_MOST_COILS, _MOST_THREADS_ON_CLOTH, _MOST_ROUND = 60, 1500, 200


class Drawing:
    """`gauge` is the radius of a link. The frames show how far each slider goes."""

    def __init__(self, mechanism: Mechanism, gauge: float, frames: Sequence[Frame]) -> None:
        self.mechanism, self.gauge, self.flat, self._frames = mechanism, gauge, mechanism.flat, frames
        self._depth = _Z if self.flat else np.zeros(3)  # in the plane, pieces lie in layers along this
        self.rope_layer = 8 * gauge * self._depth  # of a rope or a spring that runs over pulleys
        self.pieces, self.notes = Pieces(), list[str]()
        self.ropes: list[tuple[Element, float]] = []
        self.tendons: list[Element] = []  # springs over pulleys
        self.traced: list[Point] = []
        self._held: dict[int, list[Any]] = defaultdict(list)  # the points of each node that something is tied to
        self._parts: list[Any] = [*mechanism.model.particles.values(), *mechanism.model.bodies.values()]
        shapes = [shape for body in mechanism.model.bodies.values() for shape in body.visual or body.shape]
        self._is_robot = any(self._is_mesh(shape) or shape.color for shape in shapes)
        self._hulls: dict[str, solids.Solid] = {}
        self._ball = solids.sphere(24 if len(self._parts) < _MOST_ROUND else 8)
        pictures = [(e, e.kind.picture(e, self.flat)) for e in mechanism.elements if e.kind is not None]
        coils = [self._ends(e) for e, pieces in pictures for piece in pieces if isinstance(piece, picture.Coil)]
        self._coil_count = len(coils)
        self.cloth = _cloth(coils, len(mechanism.model.particles)) if len(coils) > _MOST_COILS else None
        for element, pieces in pictures:
            self._add_part(element, pieces)
        self._add_gears([piece for _, pieces in pictures for piece in pieces if isinstance(piece, picture.Teeth)])
        for element in mechanism.elements:
            if element.table == "probes":
                self._add_probe(element)
        self._add_particles()
        for node in range(len(mechanism.model.particles), mechanism.node_count):
            (self._add_beam_node if mechanism.nodes[node].beam else self._add_body)(node)
        for point in {tuple(point) for point in self._held[GROUND_INDEX]}:
            size = np.array([6, 6, 1] if self.flat else [4.2] * 3) * gauge * (0.4 if self.cloth else 1)
            self.pieces.fix(solids.box(), (GROUND_INDEX, point - 3 * gauge * self._depth), size, DARK)

    def _ends(self, element: Element) -> list[Point]:
        arms = element.arms
        return [(i, alg.add(arm, self.mechanism.nodes[i].center)) for i, arm in zip(element.nodes, arms, strict=True)]

    def _tie(self, element: Element) -> list[Point]:
        for node, point in (ends := self._ends(element)):
            self._held[node].append(point)
        return ends

    def _geometry(self, shape: Shape) -> Geometry:
        return shape.geometry(self.mechanism.model.dimensions, self.mechanism.value)

    def _is_mesh(self, shape: Shape) -> bool:
        return self._geometry(shape).primitive is Primitive.TRIANGLES

    def _is_terrain(self, node: int) -> bool:
        """Terrain is drawn with nothing that holds it."""
        return node != GROUND_INDEX and any(not shape.may_move for shape in getattr(self._parts[node], "shape", ()))

    def _hull(self, shape: Shape) -> solids.Solid:
        """Of a shape that gives only its support function. Those that differ only as any shape may share one."""
        key = repr((type(shape), {key: x for key, x in shape.stated().items() if key not in Shape.model_fields}))
        if key not in self._hulls:
            directions = 1500 if len(self._parts) < _MOST_ROUND else 100
            self._hulls[key] = solids.hull(support_points(self._geometry(shape), self.mechanism.value, directions))
        return self._hulls[key]

    def _color(self, node: int) -> Color:
        shapes = (*getattr(self._parts[node], "visual", ()), *getattr(self._parts[node], "shape", ()))
        return (205, 208, 214) if any(map(self._is_mesh, shapes)) else PALETTE[node % len(PALETTE)]

    def _add_part(self, element: Element, pieces: Sequence[picture.Piece]) -> None:
        """A robot's own shapes show its joints."""
        if element.is_joint and self._is_robot and not element.joint.ends_apart:
            return
        if element.is_joint and GROUND_INDEX in element.nodes and any(map(self._is_terrain, element.nodes)):
            return
        if not element.is_joint and not pieces:
            return
        ends, gauge = self._tie(element) if len(element.nodes) == 2 else self._ends(element), self.gauge
        for piece in pieces:
            match piece:
                case picture.Pin(end, axis, radius, length):
                    self._pin(ends[end], axis, radius * gauge, length * gauge)
                case picture.Ball(end, radius):
                    self.pieces.fix(self._ball, ends[end], radius * gauge, (225, 228, 232))
                case picture.Sleeve(axis):
                    self._sleeve(ends[0], axis)
                case picture.Rail(axis):
                    self._add_rail(ends[0], ends[1], np.array(axis))
                case picture.Wire(points):
                    self._add_wire(ends[0][0], points)
                case picture.Strut(radius):
                    self.pieces.span(solids.cylinder(12), ends[0], ends[1], radius * gauge, STEEL)
                case picture.Cord(length):
                    self.ropes.append((element, length))
                    self._add_pulleys(element)
                case picture.Coil() if element.others:
                    self.tendons.append(element)
                    self._add_pulleys(element)
                case picture.Coil(length):
                    self._add_coil(ends[0], ends[1], length)
                case picture.Wheel(axis, radius):
                    self._add_wheel(ends[0], axis, radius)

    def _add_pulleys(self, element: Element) -> None:
        """In the plane they lie in front of the gears, and just behind their rope."""
        g, keys = self.gauge, ("pulley_arms", "pulley_radii", "pulley_axes")
        for node, arm, radius, axis in zip(element.others, *(element.data.get(key, ()) for key in keys), strict=True):
            point = np.add(arm, self.mechanism.nodes[node].center)
            self._held[node].append(tuple(point.tolist()))
            if not radius:
                self.pieces.fix(self._ball, (node, point + self.rope_layer), 1.1 * g, STEEL)
                continue
            self._held[node] += [None] * (node != GROUND_INDEX)
            if self.flat:
                self.pieces.fix(
                    solids.cylinder(48), (node, point + self.rope_layer - g * _Z), (radius, radius, g), _PULLEY
                )
            else:
                self.pieces.fix(solids.sheave(), (node, point), (radius, radius, 2 * g), _PULLEY, z_to(axis))
            self._pin((node, point), axis, min(1.35 * g, 0.3 * radius), (16 if self.flat else 4) * g)

    def _add_gears(self, meshes: Sequence[picture.Teeth]) -> None:
        """In the plane each train has its own layer, in front of the shapes."""
        for solid, (node, point), turn, radius, module, train in drawn_gears(self.mechanism, meshes):
            lift = (4 + 1.2 * (train % 3)) * self.gauge * self._depth
            width = self.gauge if self.flat else 5 * module
            color = STEEL if node == GROUND_INDEX else self._color(node)
            self.pieces.fix(solid, (node, point + lift), (radius, radius, width), color, turn)
            self._held[node] += [None] * (node != GROUND_INDEX)

    def _add_coil(self, first: Point, second: Point, length: float) -> None:
        if self._coil_count <= _MOST_COILS:
            radius = min(2.2 * self.gauge, 0.12 * length or np.inf)
            self.pieces.span(solids.coil(), first, second, radius, COIL)
        elif not self.cloth or self._coil_count <= _MOST_THREADS_ON_CLOTH:
            self.pieces.span(solids.thread(), first, second, 0.25 * self.gauge, (40, 85, 135))

    def _pin(self, at: Point, axis: Vector, radius: float, length: float) -> None:
        self.pieces.fix(solids.cylinder(), at, (radius, radius, length), (225, 228, 232), z_to(axis))
        self.pieces.fix(solids.cylinder(), at, (0.55 * radius, 0.55 * radius, 1.15 * length), DARK, z_to(axis))

    def _sleeve(self, at: Point, axis: Vector) -> None:
        gauge = self.gauge
        length = (16 if self.flat else 5) * gauge
        self.pieces.fix(solids.cylinder(), at, (2.4 * gauge, 2.4 * gauge, length), (38, 38, 42), z_to(axis))
        self.pieces.fix(solids.cylinder(), at, (gauge, gauge, 1.2 * length), (225, 228, 232), z_to(axis))

    def _add_rail(self, first: Point, second: Point, axis: np.ndarray) -> None:
        def along(frame: Frame) -> float:
            point = frame.world(np.array(second[0]), np.array(second[1])) - frame.origins[first[0]]
            return float((rotate(inverse(frame.turns[first[0]]), point) - first[1]) @ axis)

        reach = [along(frame) for frame in self._frames]
        ends = [first[1] + axis * x for x in (min(reach) - 10 * self.gauge, max(reach) + 10 * self.gauge)]
        self.pieces.bar(solids.cylinder(12), first[0], ends[0], ends[1], 0.6 * self.gauge, STEEL)
        self._held[first[0]][-1:] = ends if first[0] == GROUND_INDEX else [first[1]]

    def _add_wire(self, node: int, points: Sequence[Vec]) -> None:
        for start, end in itertools.pairwise(points):
            self.pieces.bar(solids.cylinder(12), node, start, end, 0.6 * self.gauge, STEEL)
        self._held[node][-1:] = [points[0], points[-1]] if node == GROUND_INDEX else [points[0], None]

    def _add_wheel(self, at: Point, axis: Vec, radius: float) -> None:
        (node, center), turn = at, z_to(axis)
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
            (node, point), lift = self._tie(probe)[0], 4 * self.gauge * self._depth
            self.pieces.fix(self._ball, (node, point + lift), 1.3 * self.gauge, PROBE)
            self.traced.append((node, point))

    def _add_particles(self) -> None:
        masses = [node.mass for node in self.mechanism.nodes[: len(self.mechanism.model.particles)]]
        usual, few = np.median(masses or [1.0]), len(masses) <= 6
        for node, mass in enumerate(masses):
            size = self.gauge * (3.6 if len(masses) < 30 else 1.5) * np.clip(np.cbrt(mass / usual), 0.6, 2)
            if (radius := self.mechanism.value(self._parts[node].radius)) or not self.cloth:
                self.pieces.fix(self._ball, (node, alg.ZERO), radius or size, self._color(node if few else 0))
            if len(masses) <= 3 and not self.mechanism.model.probes:
                self.traced.append((node, alg.ZERO))

    def _add_body(self, node: int) -> None:
        part, center, held = self._parts[node], self.mechanism.nodes[node].center, self._held[node]
        shapes = [shape for shape in part.visual or part.shape if self._add_shape(node, shape)]
        shapes = shapes or [shape for shape in part.shape if part.visual and self._add_shape(node, shape)]
        points, g = [point for point in held if point is not None], self.gauge
        if self._is_robot and (shapes or not (part.shape or part.visual)):
            return
        if self._is_terrain(node):
            return
        depth = g * self._depth * (node % 3)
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

    def _add_beam_node(self, node: int) -> None:
        """The beam itself is drawn apart. A node shows only an arm to what is tied beside it."""
        for point in self._held.get(node, ()):
            if point is not None and np.linalg.norm(point) > self.gauge:
                self.pieces.bar(solids.cylinder(), node, alg.ZERO, point, 0.6 * self.gauge, STEEL)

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

    def _links(self, center: Vector, points: Sequence[Vector], shapes: Sequence[Shape]) -> list[tuple[Vector, Vector]]:
        """From the shape that holds the centre of mass to each point outside all shapes, or else from that centre."""

        def holders(point: Vector) -> list[Shape]:
            return [shape for shape in shapes if np.linalg.norm(self._within(shape, point) - point) <= 1.5 * self.gauge]

        outside = [point for point in points if not holders(point)]
        if main := holders(center):
            return [(self._within(main[0], point, 0.7), point) for point in outside]
        return [(center, point) for point in (*(self._placement(shape)[0] for shape in shapes), *outside)]

    def _within(self, shape: Shape, point: Vector, share: float = 1.0) -> np.ndarray:
        """The nearest point in this share of the shape's bounding box."""
        (at, turn), geometry = self._placement(shape), self._geometry(shape)
        half = np.array(alg.pad(geometry.half_edges or None)) + geometry.radius
        half[geometry.axis] += geometry.half_length
        if geometry.primitive is Primitive.SUPPORT:
            half = np.abs(self._hull(shape).corners).max(axis=0)
        if geometry.primitive is Primitive.OUTLINES:
            corners = plate(geometry).corners * [1, 1, 0]
            at, half = at + rotate(turn, corners.mean(axis=0)), np.ptp(corners, axis=0) / 2
        return at + rotate(turn, np.clip(rotate(inverse(turn), point - at), -share * half, share * half))

    def _add_shape(self, node: int, shape: Shape) -> bool:
        """False if it can't be drawn."""
        (at, turn), geometry, fix = self._placement(shape), self._geometry(shape), self.pieces.fix
        color = self._color(node)
        if shape.color is not None:
            color = tuple(255 * np.clip(self.mechanism.value(shape.color)[:3], 0, 1))
        radius, thickness = geometry.radius or self.gauge, 0.0
        if self.flat:
            at, thickness = at + self.gauge * _Z * (node % 3), 2 * self.gauge
        if geometry.vertices:
            fix(solids.hull(np.array(geometry.vertices)), (node, at), 1.0, color, turn)
        elif geometry.primitive is Primitive.TRIANGLES:
            try:
                fix(solids.from_file(geometry.file), (node, at), geometry.scale, color, turn)
            except InputError as error:
                self.notes.append(f"{self.mechanism.nodes[node].name} is drawn without a mesh: {error}")
                return False
        elif geometry.primitive is Primitive.HEIGHTS:
            fix(solids.terrain(geometry), (node, at), 1.0, TERRAIN if shape.color is None else color, turn)
        elif geometry.primitive is Primitive.SUPPORT:
            fix(self._hull(shape), (node, at), 1.0, color, turn)
        elif geometry.primitive is Primitive.OUTLINES:
            fix(plate(geometry), (node, at - thickness * _Z), (1.0, 1.0, thickness), color, turn)
        elif geometry.primitive is Primitive.CUBOID:
            edges = 2 * np.array(alg.pad(geometry.half_edges)) + thickness * _Z
            fix(solids.box(), (node, at - thickness * _Z), edges, color, turn)
        elif geometry.primitive is Primitive.ROUND and geometry.half_length:
            half = rotate(turn, np.eye(3)[geometry.axis]) * geometry.half_length
            self.pieces.bar(solids.cylinder(), node, at - half, at + half, radius, color)
            for end in (at - half, at + half):
                fix(self._ball, (node, end), radius, color)
        elif geometry.primitive is Primitive.ROUND and not self.flat:
            fix(self._ball, (node, at), radius, color, turn)
            self._add_stripe((node, at), turn, radius, None)
        else:
            length = thickness or 2 * geometry.half_length
            fix(solids.cylinder(), (node, at), (radius, radius, length), color, turn)
            self._add_stripe((node, at), turn, radius, length)
        return True

    def _add_stripe(self, at: Point, turn: np.ndarray, radius: float, length: float | None) -> None:
        """It shows that a round thing spins."""
        if self._is_robot or len(self._parts) >= _MOST_ROUND:
            return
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
    corners: dict[tuple[int, tuple[float, ...]], int] = {}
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
