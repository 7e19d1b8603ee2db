"""A model with its geometry worked out: world points and axes become local ones, and defaults are filled in."""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from holonom.codegen.symbols import Scalar
from holonom.equations.control_laws import trace_law
from holonom.errors import InputError
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Mat, Vec
from holonom.model import parts
from holonom.model.inertia import Evaluate, mass_properties, orientation
from holonom.model.model import Model
from holonom.model.names import GROUND
from holonom.model.parameters import evaluate

GROUND_INDEX = -1


@dataclass(slots=True)
class Node:
    """A body, a particle or the ground, in its pose as written."""

    name: str
    kind: str
    mass: Scalar = 0.0
    center: Vec = alg.ZERO  # of mass, in local axes
    inertia: Mat = (alg.ZERO, alg.ZERO, alg.ZERO)
    origin: Vec = alg.ZERO
    quaternion: Vec = alg.NO_TURN
    rotation: Mat = alg.IDENTITY
    angle: Scalar = 0.0

    def to_world(self, local: Vec) -> Vec:
        return self.origin if local is alg.ZERO else alg.add(self.origin, alg.apply(self.rotation, local))

    def to_local(self, world: Vec) -> Vec:
        return alg.tidy(alg.unapply(self.rotation, alg.offset(self.origin, world)))

    def arm(self, local: Vec) -> Vec:
        """From the centre of mass to a local point."""
        return local if self.center is alg.ZERO else alg.sub(local, self.center)

    def direction(self, world: Vec) -> Vec:
        return alg.tidy(alg.unapply(self.rotation, world))


@dataclass(slots=True)
class Element:
    """One part as its law sees it. Elements with equal `law`, `variant`, `live` and kinds of nodes share code."""

    name: str
    table: str
    law: str
    nodes: tuple[int, ...]
    data: dict[str, Any]
    variant: tuple[str, ...] = ()
    live: dict[str, Any] = field(default_factory=dict)
    ends: tuple[Vec, ...] = ()  # a joint's two points and its axes, in the world as written
    axes: tuple[Vec, ...] = ()

    @property
    def stops(self) -> list[str]:
        """The one-sided rows and the dry friction of a joint, in the order in which its law gives them."""
        kinds = {"limits": ["low", "high"], "friction": ["friction"], "max_length": ["taut"], "min_length": ["short"]}
        return [name for key, names in kinds.items() if key in self.variant and self.law == "joint" for name in names]

    @property
    def path(self) -> str:
        return f"{self.table}.{self.name}"


class Mechanism:
    """With `symbols`, every number is an expression of them, so that the compiled code takes parameters as inputs."""

    def __init__(
        self, model: Model, symbols: tuple[dict[str, Scalar], Evaluate] | None = None, laws: Any = None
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
        self.nodes += [self._body(name, part) for name, part in model.bodies.items()]
        self.index = {node.name: i for i, node in enumerate(self.nodes)} | {GROUND: GROUND_INDEX}
        self.node_count = len(self.nodes)
        self.nodes.append(Node(GROUND, "ground"))  # at GROUND_INDEX
        self.elements = [self._inertial(i) for i in range(self.node_count)]
        for table, name, part in model.parts():
            if table not in ("particles", "bodies", "planes"):
                resolver = "joint" if table == "joints" else getattr(part, "type", table[:-1])
                element = Element(name, table, resolver, (), {})
                getattr(self, f"_{resolver}")(element, part)
                self.elements.append(element)

    @cached_property
    def by_path(self) -> dict[str, Element]:
        return {element.path: element for element in self.elements}

    def element_of(self, name: str, part: Any) -> Element:
        tables = ["joints"] if isinstance(part, parts.Joint) else ["bodies", "particles", "probes", "forces"]
        paths = (f"{table}.{name}" for table in (*tables, "constraints"))
        return next(self.by_path[path] for path in paths if path in self.by_path)

    @cached_property
    def length(self) -> float:
        """The size of a typical part, by which errors in position are judged. Needs plain numbers."""
        bodies = [node for node in self.nodes if node.kind == "body" and node.mass > 0]
        sizes = [math.sqrt(12 * max(node.inertia[i][i] for i in range(3)) / node.mass) for node in bodies]
        for element in self.elements[self.node_count :]:
            data = element.data
            sizes += [data[key] for key in ("length", "radius") if key in data]
            if element.table == "joints":
                sizes += [2 * math.hypot(*data["arms"][i]) for i in (0, 1) if element.nodes[i] != GROUND_INDEX]
        sizes = [size for size in sizes if size > 1e-9 * max(sizes)] if len(sizes) < 50 else list(filter(None, sizes))
        return statistics.median(sizes) if sizes else max(math.hypot(*node.origin) for node in self.nodes) or 1.0

    def _particle(self, name: str, part: parts.Particle) -> Node:
        return Node(name, "particle", self.value(part.mass), origin=alg.pad(self.value(part.position)))

    def _body(self, name: str, part: parts.Body) -> Node:
        mass, center, inertia = mass_properties(part, self.model.dimensions, self.value)
        quaternion = orientation(part, self.value)
        rotation = alg.rotation_of(quaternion)
        rotation = rotation if rotation is alg.IDENTITY else tuple(map(alg.tidy, rotation))
        origin = alg.pad(self.value(part.position))
        return Node(name, "body", mass, center, inertia, origin, quaternion, rotation, self._or_zero(part.angle))

    def _inertial(self, index: int) -> Element:
        node = self.nodes[index]
        data = {"mass": node.mass, "gravity": self.gravity}
        if node.kind == "body":
            data |= {"inertia": node.inertia, "arm": node.arm(alg.ZERO)}
        return Element(node.name, "bodies" if node.kind == "body" else "particles", node.kind, (index,), data)

    def _or_zero(self, written: Any) -> Scalar:
        return 0.0 if written is None else self.value(written)

    def _set_live(self, element: Element, key: str, written: Any, default: Any = 0.0) -> None:
        """A live key that holds plain numbers is data like any other."""
        written = default if written is None else written
        if callable(written) or any(isinstance(x, str) for x in (written if type(written) is tuple else (written,))):
            element.live[key] = written
        else:
            element.data[key] = written

    def _ends(self, element: Element, part: Any, at: Any = None) -> Vec:
        """Place the two ends, and return the vector from the first to the second as written."""
        element.nodes = (self.index[part.between[0]], self.index[part.between[1]])
        first, second = self.nodes[element.nodes[0]], self.nodes[element.nodes[1]]
        points: Any = (alg.ZERO, alg.ZERO) if part.points is None else map(alg.pad, self.value(part.points))
        if at is not None:
            at = alg.pad(self.value(at))
            points = (alg.ZERO if node.kind == "particle" else node.to_local(at) for node in (first, second))
        a, b = points
        element.data["arms"] = (first.arm(a), second.arm(b))
        pinned = at is not None and "particle" not in (first.kind, second.kind)
        element.ends = (at, at) if pinned else (first.to_world(a), second.to_world(b))
        return alg.ZERO if pinned else alg.sub(element.ends[1], element.ends[0])

    def _joint(self, element: Element, joint: parts.Joint) -> None:
        span, data = self._ends(element, joint, joint.at), element.data
        ends = [self.nodes[i] for i in element.nodes]
        element.variant = (
            joint.type,
            *(key for key in ("stiffness", "armature", "friction", "grip") if getattr(joint, key)),
        )
        element.variant += tuple(key for key in ("motion", "limits", "min_length") if getattr(joint, key) is not None)
        if joint.type in ("distance", "rope"):
            length = joint.max_length if joint.type == "rope" else joint.length
            data["length"], data["least"] = (
                alg.norm(span) if length is None else self.value(length),
                self._or_zero(joint.min_length),
            )
            element.variant += ("max_length",) * (
                joint.type == "rope" and (length is not None or joint.min_length is None)
            )
            if alg.is_number(data["length"]) and data["length"] == 0:
                raise InputError(f"{element.path}: its two ends coincide. Give it a length, or use a spherical joint.")
        elif joint.type == "universal":
            element.axes = axes = tuple(alg.unit(axis) for axis in self.value(joint.axes))
            data["axes"] = tuple(node.direction(axis) for node, axis in zip(ends, axes, strict=True))
            data["cosine"] = alg.dot(*axes)
        elif joint.type != "spherical":
            element.axes = triad = self._triad(joint.axis)
            data["triads"] = tuple(tuple(map(node.direction, triad)) for node in ends)
            data["offset"], data["twist"] = alg.dot(triad[2], span), ends[1].angle - ends[0].angle
        if joint.type in parts.SCALAR_JOINTS:
            for key in ("pitch", "stiffness", "rest_position", "damping", "armature"):
                data[key] = self._or_zero(getattr(joint, key))
            data["limits"] = (0.0, 0.0) if joint.limits is None else self.value(joint.limits)
            self._set_live(element, "effort", joint.effort)
            self._set_live(element, "motion", joint.motion)
            element.variant += ("actuated",) * (element.name in self.actuated)
            if element.name in self._controlled:
                element.live["controller"] = self._controlled[element.name]

    def _triad(self, written: Any) -> tuple[Vec, Vec, Vec]:
        """Two normals and the axis. In the plane, the first normal lies in the plane too."""
        if written is None:
            return alg.IDENTITY[0], alg.IDENTITY[1], alg.IDENTITY[2]
        axis, near = alg.unit(alg.pad(self.value(written))), alg.pad(self.number(written))
        if self.flat and near[2] == 0:
            return alg.cross(alg.IDENTITY[2], axis), alg.IDENTITY[2], axis
        return (*alg.normals(axis, near), axis)

    def _spring(self, element: Element, spring: parts.Spring) -> None:
        span, data = self._ends(element, spring), element.data
        data["length"] = alg.norm(span) if spring.rest_length is None else self.value(spring.rest_length)
        data["stiffness"], data["damping"] = self._or_zero(spring.stiffness), self._or_zero(spring.damping)

    def _on(self, element: Element, name: str, point: Any = None) -> None:
        element.nodes = (self.index[name],)
        element.data["arm"] = self.nodes[element.nodes[0]].arm(alg.pad(self.value(point)))

    def _force(self, element: Element, force: Any) -> None:
        self._on(element, force.on, getattr(force, "point", None))
        self._set_live(element, "value", force.value)
        element.variant = (force.frame,)

    _torque: Callable[..., None] = _force

    def _drag(self, element: Element, drag: parts.Drag) -> None:
        element.nodes = (self.index[drag.on],)
        element.data = {"linear": self._or_zero(drag.linear), "quadratic": self._or_zero(drag.quadratic)}
        self._set_live(element, "wind", drag.wind, alg.ZERO[: self.model.dimensions])

    def _equation(self, element: Element, constraint: parts.Equation) -> None:
        self._set_live(element, "equation", constraint.equation)

    def _rolling(self, element: Element, disc: parts.Rolling) -> None:
        self._on(element, disc.on, disc.center)
        axis = alg.IDENTITY[2] if self.flat else alg.unit(self.value(disc.axis))
        element.data |= {"radius": self.value(disc.radius), "axis": axis, "point": alg.pad(self.value(disc.point))}
        element.data["triad"] = self._triad(disc.normal)

    def _gear(self, element: Element, gear: parts.Gear) -> None:
        element.data = {"ratio": self.value(gear.ratio), "offset": self._or_zero(gear.offset)}
        element.variant = gear.between

    def _probe(self, element: Element, probe: parts.Probe) -> None:
        self._on(element, probe.on, probe.point)

    def _event(self, element: Element, event: parts.Event) -> None:
        self._set_live(element, "when", event.when)
