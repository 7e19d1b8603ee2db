"""The sphere."""

import math
from typing import Annotated

from holonom.parts.keys import (
    LENGTH,
    Amount,
    Evaluate,
    Written,
)
from holonom.parts.shapes.kind import Geometry, MassProperties, Primitive, Shape, centred
from holonom.parts.stages import Dice


class Sphere(Shape):
    """In 2D it is a disc."""

    name = "sphere"

    radius: Annotated[Amount, LENGTH] = None

    @classmethod
    def needs(cls, dimensions: int) -> set[str]:
        return {"radius"}

    def solid(self, dimensions: int, value: Evaluate) -> MassProperties:
        r = value(self.radius)
        if dimensions == 2:
            return centred(math.pi * r**2, (0.0, 0.0, r**2 / 2))
        return centred(4 / 3 * math.pi * r**3, (0.4 * r**2,) * 3)

    def geometry(self, dimensions: int, value: Evaluate) -> Geometry:
        return Geometry(Primitive.ROUND, radius=value(self.radius))

    @classmethod
    def example(cls, dice: Dice) -> dict[str, Written] | None:
        return {"radius": dice.number(0.2, 0.5)}
