"""The rolling disc."""

from collections.abc import Mapping
from typing import Annotated

from holonom.errors import InputError
from holonom.linalg import algebra as alg
from holonom.parts.element import Datum, Element
from holonom.parts.keys import (
    LENGTH,
    Amount,
    Axis,
    Direction,
    Name,
    Vector,
    Written,
)
from holonom.parts.kind import Constraint, force_columns
from holonom.parts.picture import Floor, Piece, Wheel
from holonom.parts.stages import Checking, Context, Dice, Placing
from holonom.parts.terms import Row, Terms


class Rolling(Constraint):
    """A thin disc on a body rolls without slip on a plane."""

    name = "rolling"

    on: Name
    radius: Annotated[Amount, LENGTH]
    center: Annotated[Vector, "local"] = None
    axis: Annotated[Axis, "local"] = None
    point: Annotated[Vector, "on the plane"] = None
    normal: Direction

    def check(self, where: str, values: Mapping[str, Datum], model: Checking) -> None:
        model.check_on(where, self.on, turns=True)
        if values["radius"] == 0 or (model.dimensions == 3 and self.axis is None):
            raise InputError(f"{where}: needs a radius above zero and, in 3D, the disc's local axis.")

    def place(self, element: Element, mechanism: Placing) -> None:
        mechanism.place_on(element, self.on, self.center)
        element.data["radius"] = mechanism.value(self.radius)
        element.data["axis"] = alg.IDENTITY[2] if mechanism.flat else alg.unit(mechanism.value(self.axis))
        element.data["point"] = alg.pad(mechanism.value(self.point))
        element.data["triad"] = mechanism.triad(self.normal)

    @classmethod
    def law(cls, c: Context) -> Terms:
        (frame,), (along, across, normal) = c.frames, c.data.triad
        axle = frame.turned(c.data.axis)
        up = normal if c.flat else alg.unit(alg.sub(normal, alg.scale(alg.dot(normal, axle), axle)))
        lever = alg.sub(frame.turned(c.data.arm), alg.scale(c.data.radius, up))  # to the point that touches
        slip = alg.add(frame.velocity, alg.cross(frame.spin, lever))
        height = alg.dot(normal, alg.sub(alg.add(frame.center, lever), c.data.point))
        tangents = [along] if c.flat else [along, across]
        return Terms(rows=[Row(height, alg.dot(normal, slip)), *(Row(rate=alg.dot(way, slip)) for way in tangents)])

    @classmethod
    def columns(cls, dimensions: int) -> list[str]:
        return force_columns(dimensions)

    @classmethod
    def picture(cls, element: Element, flat: bool) -> list[Piece]:
        data = element.data
        return [Wheel(data["axis"], data["radius"]), Floor(data["point"], data["triad"][2])]

    @classmethod
    def example(cls, dice: Dice) -> dict[str, Written] | None:
        normal = [0.0, 1.0, 0.0][: dice.dimensions]
        return {"on": dice.body, "radius": dice.number(0.3, 0.6), "axis": [0, 0, 1], "normal": normal}
