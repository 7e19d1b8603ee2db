"""The cylinder."""

import math
from typing import Annotated

from holonom.parts.keys import (
    LENGTH,
    Amount,
    Evaluate,
    Positive,
    Written,
)
from holonom.parts.shapes.kind import Geometry, MassProperties, Primitive, Shape, centred
from holonom.parts.stages import Dice


class Cylinder(Shape):
    """It lies along local z. In 2D it is a disc."""

    name = "cylinder"

    radius: Annotated[Amount, LENGTH] = None
    length: Annotated[Positive, LENGTH] = None

    @classmethod
    def needs(cls, dimensions: int) -> set[str]:
        return {"radius"} if dimensions == 2 else {"radius", "length"}

    def solid(self, dimensions: int, value: Evaluate) -> MassProperties:
        r, length = value(self.radius), value(self.length)
        if dimensions == 2:
            return centred(math.pi * r**2, (0.0, 0.0, r**2 / 2))
        across = r**2 / 4 + length**2 / 12
        return centred(math.pi * r**2 * length, (across, across, r**2 / 2))

    def geometry(self, dimensions: int, value: Evaluate) -> Geometry:
        if dimensions == 2:
            return Geometry(Primitive.ROUND, radius=value(self.radius))
        return Geometry(Primitive.CYLINDER, radius=value(self.radius), half_length=value(self.length) / 2)

    @classmethod
    def example(cls, dice: Dice) -> dict[str, Written] | None:
        return {"radius": dice.number(0.15, 0.4), "length": dice.number(0.3, 1)}
