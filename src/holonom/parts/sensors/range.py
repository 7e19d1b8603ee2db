"""A range finder."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Annotated

from holonom.codegen.symbols import Scalar
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.names import GROUND
from holonom.parts.element import Datum, Element
from holonom.parts.keys import LENGTH, Direction, Name, Positive, Vector, Written
from holonom.parts.kind import Sensor
from holonom.parts.sensors import facets, rays
from holonom.parts.sensors.facets import Facets
from holonom.parts.shapes.convex import support_points
from holonom.parts.shapes.kind import Geometry, Primitive
from holonom.parts.shapes.surface import hull_of
from holonom.parts.shapes.triangles import triangles_of
from holonom.parts.stages import Checking, Context, Dice, PlacedShape, Placing
from holonom.parts.terms import Terms

_FORMS = {Primitive.CUBOID: "cuboid", Primitive.CYLINDER: "drum", Primitive.ROUND: "round"}
_DIRECTIONS = 20_000  # at which a user's convex shape is sampled, which leaves about 2e-4 of its size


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
        element.data["solids"] = tuple((s.center, s.axes, _sizes(s)) for s in solids)
        element.variant = tuple(f"{_form(solid.geometry)} {solid.node}" for solid in solids)
        element.extra = tuple(_facets_of(solid, mechanism) for solid in solids)

    @classmethod
    def law(cls, c: Context) -> Terms:
        (frame,) = c.frames
        start, way = frame.point(c.data.arm), frame.turned(c.data.direction)
        found = [rays.on_half_space(alg.sub(start, point), way, normal) for point, normal in c.data.planes]
        for label, (center, axes, sizes), own in zip(c.variant, c.data.solids, c.elements[0].extra, strict=True):
            form, node = label.split()
            other = c.frame_of(int(node))
            o = alg.apply(axes, alg.sub(alg.unapply(other.rotation, alg.sub(start, other.center)), center))
            d = alg.apply(axes, alg.unapply(other.rotation, way))
            found.append(_on_solid(form, o, d, sizes, c.flat) if own is None else _on_facets(own, o, d, sizes, c.flat))
        return Terms(columns={"distance": rays.nearest([c.data.max, *found])})

    @classmethod
    def columns(cls, dimensions: int) -> list[str]:
        return ["distance"]

    @classmethod
    def example(cls, dice: Dice) -> dict[str, Written] | None:
        return {"on": dice.body, "direction": dice.vector(), "max": 5}


def _form(geometry: Geometry) -> str:
    """Which closed form serves, if any does."""
    if geometry.half_axes:
        return "oval"
    return _FORMS.get(geometry.primitive, "facets")


def _sizes(solid: PlacedShape) -> Vec:
    """Facets are laid out in floats, so theirs are the factors by which the parameters have stretched them since."""
    own, plain, form = solid.geometry, solid.plain, _form(solid.geometry)
    if form != "facets":
        return own.half_axes or own.half_edges or (own.radius, own.half_length)
    if own.primitive is Primitive.OUTLINES:
        return (_spread(own.outlines[0]) / _spread(plain.outlines[0]),) * 3
    sizes = [(*(x.half_edges or x.scale[:2]), x.scale[2]) for x in (own, plain)]
    return tuple(size / first for size, first in zip(*sizes, strict=True))


def _spread(points: Sequence[Vec]) -> Scalar:
    return alg.sqrt(sum(x * x + y * y for x, y in points))


def _facets_of(solid: PlacedShape, mechanism: Placing) -> Facets | None:
    if _form(solid.geometry) != "facets":
        return None
    if solid.plain.primitive is Primitive.SUPPORT:
        return facets.of_triangles(hull_of(support_points(solid.plain, mechanism.number, _DIRECTIONS)))
    return _shared_facets(solid.plain)


@lru_cache(maxsize=8)
def _shared_facets(geometry: Geometry) -> Facets:
    """All the rays of a scanner search the same."""
    if geometry.primitive is Primitive.OUTLINES:
        return facets.of_outlines(geometry)
    surface = triangles_of(geometry)
    return facets.of_triangles(hull_of(surface.vertices) if geometry.convex else surface)


def _on_solid(form: str, o: Vec, d: Vec, sizes: Vec, flat: bool) -> Scalar:
    if form == "cuboid":
        return rays.on_cuboid(o, d, sizes)
    if form == "oval":
        return rays.on_ellipsoid(o, d, sizes)
    if form == "drum":
        return rays.on_cylinder(o, d, sizes[0], sizes[1])
    return rays.on_capsule(o, d, sizes[0], sizes[1], flat)


def _on_facets(own: Facets, o: Vec, d: Vec, stretch: Vec, flat: bool) -> Scalar:
    o, d = (tuple(x / factor for x, factor in zip(vector, stretch, strict=True)) for vector in (o, d))
    return facets.on_outlines(own, o, d) if flat else facets.on_triangles(own, o, d)
