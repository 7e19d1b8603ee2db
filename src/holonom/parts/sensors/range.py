"""A range finder."""

from collections.abc import Mapping
from typing import Annotated

from holonom.codegen.symbols import Scalar
from holonom.errors import InputError
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.names import GROUND
from holonom.parts.element import Datum, Element
from holonom.parts.keys import LENGTH, Direction, Name, Positive, Vector, Written
from holonom.parts.kind import Sensor
from holonom.parts.sensors import rays
from holonom.parts.shapes.kind import Geometry, Primitive
from holonom.parts.stages import Checking, Context, Dice, Placing
from holonom.parts.terms import Terms


class Range(Sensor):
    """It reads the distance along a ray to the nearest plane or shape of another body, or `max` if there is none."""

    name = "range"

    on: Name
    point: Annotated[Vector, "local"] = None
    direction: Annotated[Direction, "local"] = None
    max: Annotated[Positive, LENGTH] = None

    @classmethod
    def needs(cls, dimensions: int) -> set[str]:
        return {"direction", "max"}

    def check(self, where: str, values: Mapping[str, Datum], model: Checking) -> None:
        if self.on != GROUND:
            model.check_on(where, self.on, self.point)

    def place(self, element: Element, mechanism: Placing) -> None:
        mechanism.place_on(element, self.on, self.point)
        solids = [solid for solid in mechanism.placed_shapes() if solid.node != element.nodes[0]]
        element.data["direction"] = alg.unit(alg.pad(mechanism.value(self.direction)))
        element.data["max"] = mechanism.value(self.max)
        element.data["planes"] = mechanism.placed_planes()
        element.data["solids"] = tuple((s.center, s.axes, _sizes(element.path, s.geometry)) for s in solids)
        element.variant = tuple(f"{solid.geometry.primitive.name} {solid.node}" for solid in solids)

    @classmethod
    def law(cls, c: Context) -> Terms:
        (frame,) = c.frames
        start, way = frame.point(c.data.arm), frame.turned(c.data.direction)
        found = [rays.on_half_space(alg.sub(start, point), way, normal) for point, normal in c.data.planes]
        for label, (center, axes, sizes) in zip(c.variant, c.data.solids, strict=True):
            primitive, node = label.split()
            other = c.frame_of(int(node))
            o = alg.apply(axes, alg.sub(alg.unapply(other.rotation, alg.sub(start, other.center)), center))
            d = alg.apply(axes, alg.unapply(other.rotation, way))
            found.append(_distance(Primitive[primitive], o, d, sizes, c.flat))
        return Terms(columns={"distance": rays.nearest([c.data.max, *found])})

    @classmethod
    def columns(cls, dimensions: int) -> list[str]:
        return ["distance"]

    @classmethod
    def example(cls, dice: Dice) -> dict[str, Written] | None:
        return {"on": dice.body, "direction": dice.vector(), "max": 5}


def _sizes(where: str, geometry: Geometry) -> Vec:
    if geometry.primitive is Primitive.CUBOID:
        return geometry.half_edges
    if geometry.primitive in (Primitive.ROUND, Primitive.CYLINDER):
        return geometry.radius, geometry.half_length
    raise InputError(f"{where}: the model has a shape that a ray can't meet. Remove the sensor, or the shape.")


def _distance(primitive: Primitive, o: Vec, d: Vec, sizes: Vec, flat: bool) -> Scalar:
    if primitive is Primitive.CUBOID:
        return rays.on_cuboid(o, d, sizes)
    if primitive is Primitive.CYLINDER:
        return rays.on_cylinder(o, d, sizes[0], sizes[1])
    return rays.on_capsule(o, d, sizes[0], sizes[1], flat)
