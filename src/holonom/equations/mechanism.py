"""A model with its geometry worked out: world points and axes become local ones, and defaults are filled in."""

import math
import statistics
from collections.abc import Mapping, Sequence
from functools import cached_property

from holonom.codegen.symbols import Scalar
from holonom.equations.control_laws import TracedLaw, trace_law
from holonom.equations.live_keys import CONTROLLER, LiveKeys
from holonom.equations.placed_shapes import placed_planes, placed_shapes
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.model import parts
from holonom.model.inertia import Evaluate, mass_properties, orientation
from holonom.model.model import Model
from holonom.model.parameters import evaluate
from holonom.model.validation import fixed_bodies
from holonom.names import GROUND
from holonom.parts.beams.element import BeamElement
from holonom.parts.beams.mesh import Mesh
from holonom.parts.beams.shapes import shapes_of
from holonom.parts.element import GROUND_INDEX, Datum, Element, Node
from holonom.parts.keys import Written
from holonom.parts.kind import Kind
from holonom.parts.shapes.kind import Primitive
from holonom.parts.stages import PlacedShape
from holonom.parts.terms import TINY

_WITHOUT_ELEMENTS = ("particles", "bodies", "beams", "planes", "tables")  # the nodes and meshes have theirs already


class Mechanism:
    """With `symbols`, every number is an expression of them, so that the compiled code takes parameters as inputs.

    The kinds see it as `parts.stages.Placing`.
    """

    def __init__(
        self,
        model: Model,
        symbols: tuple[dict[str, Scalar], Evaluate] | None = None,
        laws: dict[str, TracedLaw | str] | None = None,
    ) -> None:
        self.model, self.flat = model, model.dimensions == 2
        self.laws = laws or {name: trace_law(name, controller) for name, controller in model.controllers.items()}
        # A continuous law that can be traced is part of the equations. The others' efforts are inputs.
        self.inline = [
            n for n, c in model.controllers.items() if not c.is_sampled and not isinstance(self.laws[n], str)
        ]
        held = [joint for n, c in model.controllers.items() if n not in self.inline for joint in c.joints]
        self.actuated = {joint: slot for slot, joint in enumerate(dict.fromkeys([*held, *model._actuated]))}
        self._controlled = {j: (n, k) for n in self.inline for k, j in enumerate(model.controllers[n].joints)}
        numbers = model.parameter_values()
        self.number: Evaluate = lambda written: evaluate(written, numbers)
        self.parameters: dict[str, Scalar] = symbols[0] if symbols else numbers
        self.value: Evaluate = symbols[1] if symbols else self.number
        self.gravity = alg.pad(self.value(model.gravity))
        self.nodes = [self._particle(name, part) for name, part in model.particles.items()]
        self.nodes += [self._body(name, part) for name, part in model._tables["bodies"].items()]
        self.meshes = {name: self._add_mesh(name, beam) for name, beam in model.beams.items()}
        self.index = {node.name: i for i, node in enumerate(self.nodes)} | {GROUND: GROUND_INDEX}
        self._aliases = model._beam_parts.aliases if model.beams else {}
        self.index |= {alias: self.index[name] for alias, name in self._aliases.items()}
        self.node_count = len(self.nodes)
        self.nodes.append(Node(GROUND, "ground"))  # at GROUND_INDEX
        self._per_mass = 1 / (sum(node.mass for node in self.nodes) + TINY)
        self.elements = [self._inertial(i) for i in range(self.node_count)]
        self.elements += [self._element(*entry) for entry in model.parts() if entry[0] not in _WITHOUT_ELEMENTS]
        self.elements += [element for mesh in self.meshes.values() for element in mesh.elements]
        self.live_keys = LiveKeys(self.elements, self.laws, numbers)

    @cached_property
    def by_path(self) -> dict[str, Element]:
        return {element.path: element for element in self.elements}

    @cached_property
    def roots(self) -> list[int]:
        """The nodes in the order in which others hang from them. A robot's base comes before its limbs in any file."""
        limbs = self.model._imported & {joint.between[1] for joint in self.model.joints.values()}
        return [GROUND_INDEX, *sorted(range(self.node_count), key=lambda i: self.nodes[i].name in limbs)]

    def element_of(self, name: str, part: object) -> Element:
        if isinstance(part, BeamElement):
            return self.by_path[f"forces.{name}"]
        name = self._aliases.get(name, name)
        tables = ["joints"] if isinstance(part, parts.Joint) else ["bodies", "particles", "probes", "forces"]
        paths = (f"{table}.{name}" for table in (*tables, "constraints", "sensors", "states"))
        return next(self.by_path[path] for path in paths if path in self.by_path)

    @cached_property
    def length(self) -> float:
        """The size of a typical part, by which errors in position are judged. Needs plain numbers."""
        scenery = self._scenery()
        bodies = [node for node in self.nodes if node.kind == "body" and node.mass > 0 and node.name not in scenery]
        sizes = [math.sqrt(12 * max(x.inertia[i][i] for i in range(3)) / x.mass) for x in bodies if not x.beam]
        sizes += [sum(mesh.spans) for mesh in self.meshes.values()]
        for element in self.elements[self.node_count :]:
            data = element.data
            sizes += [data[key] for key in ("length", "radius") if key in data]
            if element.table == "joints":
                ends = [i for i in (0, 1) if self.nodes[element.nodes[i]].name not in scenery]
                sizes += [2 * math.hypot(*data["arms"][i]) for i in ends if not self.nodes[element.nodes[i]].beam]
        sizes = [size for size in sizes if size > 1e-9 * max(sizes)] if len(sizes) < 50 else list(filter(None, sizes))
        return statistics.median(sizes) if sizes else max(math.hypot(*node.origin) for node in self.nodes) or 1.0

    @property
    def state_starts(self) -> list[Scalar]:
        """The starting value of each of the user's states."""
        return [self.or_zero(state.start) for state in self.model.states.values()]

    def _scenery(self) -> set[str]:
        """The ground, and the terrains and meshes that are fixed to it for others to touch. They may have any size."""
        model, names = self.model, {GROUND}
        if model.contact is not None or model.planes:
            for name in fixed_bodies(model) & model.bodies.keys():
                shapes = model.bodies[name].colliding_shapes()
                primitives = {shape.geometry(model.dimensions, self.number).primitive for shape in shapes}
                if primitives & {Primitive.TRIANGLES, Primitive.HEIGHTS}:
                    names.add(name)
        return names

    def _particle(self, name: str, part: parts.Particle) -> Node:
        return Node(name, "particle", self.value(part.mass), origin=alg.pad(self.value(part.position)))

    def _body(self, name: str, part: parts.Body) -> Node:
        mass, center, inertia = mass_properties(part, self.model.dimensions, self.value)
        quaternion = orientation(part, self.value)
        rotation = alg.rotation_of(quaternion)
        rotation = rotation if rotation is alg.IDENTITY else tuple(map(alg.tidy, rotation))
        origin = alg.pad(self.value(part.position))
        return Node(name, "body", mass, center, inertia, origin, quaternion, rotation, self.or_zero(part.angle))

    def _add_mesh(self, name: str, beam: parts.Beam) -> Mesh:
        names = self.model._beam_parts.nodes[name]
        mesh = Mesh(name, beam, names, len(self.nodes), self.flat, self.value, self.number)
        self.nodes += mesh.nodes
        return mesh

    def _inertial(self, index: int) -> Element:
        node = self.nodes[index]
        data = {"mass": node.mass, "gravity": self.gravity, "share": node.mass * self._per_mass}
        if node.kind == "body":
            data |= {"inertia": node.inertia, "arm": node.arm(alg.ZERO)}
        return Element(node.name, "bodies" if node.kind == "body" else "particles", node.kind, (index,), data)

    def or_zero(self, written: Written) -> Scalar:
        return 0.0 if written is None else self.value(written)

    def set_live(self, element: Element, key: str, written: Written, default: Datum = 0.0) -> None:
        """A live key that holds plain numbers is data like any other."""
        written = default if written is None else written
        if callable(written) or any(isinstance(x, str) for x in (written if type(written) is tuple else (written,))):
            element.live[key] = written
        else:
            element.data[key] = written

    def place_between(self, element: Element, between: Sequence[str], points: Written, at: Written = None) -> Vec:
        """Place the two ends, and return the vector from the first to the second as written."""
        element.nodes = (self.index[between[0]], self.index[between[1]])
        first, second = self.nodes[element.nodes[0]], self.nodes[element.nodes[1]]
        points = (alg.ZERO, alg.ZERO) if points is None else map(alg.pad, self.value(points))
        if at is not None:
            at = alg.pad(self.value(at))
            points = (alg.ZERO if node.kind == "particle" else node.to_local(at) for node in (first, second))
        a, b = points
        element.data["arms"] = (first.arm(a), second.arm(b))
        pinned = at is not None and "particle" not in (first.kind, second.kind)
        element.ends = (at, at) if pinned else (first.to_world(a), second.to_world(b))
        return alg.ZERO if pinned else alg.sub(element.ends[1], element.ends[0])

    @property
    def joints(self) -> Mapping[str, parts.Joint]:
        return self.model.joints

    def joint(self, name: str) -> Element:
        return self._element("joints", name, self.model.joints[name])

    def place_on(self, element: Element, name: str, point: Written = None) -> None:
        element.nodes = (self.index[name],)
        element.data["arm"] = self.nodes[element.nodes[0]].arm(alg.pad(self.value(point)))

    def placed_shapes(self) -> list[PlacedShape]:
        of_beams = [shape for mesh in self.meshes.values() for shape in shapes_of(mesh, self.value)]
        return placed_shapes(self.model, self.nodes, self.value, self.number) + of_beams

    def placed_planes(self) -> tuple[tuple[Vec, Vec], ...]:
        return placed_planes(self.model, self.value)

    def triad(self, axis: Written) -> tuple[Vec, Vec, Vec]:
        """Two normals and the axis. In the plane, the first normal lies in the plane too."""
        if axis is None:
            return alg.IDENTITY[0], alg.IDENTITY[1], alg.IDENTITY[2]
        unit, near = alg.unit(alg.pad(self.value(axis))), alg.pad(self.number(axis))
        if self.flat and near[2] == 0:
            return alg.cross(alg.IDENTITY[2], unit), alg.IDENTITY[2], unit
        return (*alg.normals(unit, near), unit)

    def _element(self, table: str, name: str, part: parts.Part) -> Element:
        element = Element(name, table, table[:-1], (), {})
        if isinstance(part, Kind):
            element.kind = type(part)
            part.place(element, self)
        elif isinstance(part, parts.Probe):
            self.place_on(element, part.on, part.point)
        elif isinstance(part, parts.Event):
            self.set_live(element, "when", part.when)
        elif isinstance(part, parts.State):
            self.set_live(element, "rate", part.rate)
        if element.is_joint and name in self.actuated:
            element.variant += ("actuated",)
        if element.is_joint and name in self._controlled:
            element.live[CONTROLLER] = self._controlled[name]
        return element
