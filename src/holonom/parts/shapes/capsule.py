"""The capsule."""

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


class Capsule(Shape):
    """It lies along local z, and in 2D along local x."""

    name = "capsule"

    radius: Annotated[Amount, LENGTH] = None
    length: Annotated[Positive, LENGTH, "between the caps' centres"] = None

    @classmethod
    def needs(cls, dimensions: int) -> set[str]:
        return {"radius", "length"}

    def solid(self, dimensions: int, value: Evaluate) -> MassProperties:
        r, length = value(self.radius), value(self.length)
        if dimensions == 2:
            middle, ends = 2 * r * length, math.pi * r**2  # a rectangle between two half discs
            moment = middle * (length**2 + 4 * r**2) / 12
            moment += ends * (r**2 / 2 + length**2 / 4 + 4 * r * length / (3 * math.pi))
            return centred(middle + ends, (0.0, 0.0, moment / (middle + ends)))
        tube, ball = math.pi * r**2 * length, 4 / 3 * math.pi * r**3
        volume = tube + ball
        across = tube * (r**2 / 4 + length**2 / 12) + ball * (0.4 * r**2 + length**2 / 4 + 3 * length * r / 8)
        return centred(volume, (across / volume, across / volume, (tube / 2 + 0.4 * ball) * r**2 / volume))

    def geometry(self, dimensions: int, value: Evaluate) -> Geometry:
        axis = 0 if dimensions == 2 else 2
        return Geometry(Primitive.ROUND, radius=value(self.radius), half_length=value(self.length) / 2, axis=axis)

    @classmethod
    def example(cls, dice: Dice) -> dict[str, Written] | None:
        return {"radius": dice.number(0.15, 0.4), "length": dice.number(0.3, 1)}
