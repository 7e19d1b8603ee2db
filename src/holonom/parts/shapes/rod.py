"""The slender rod."""

from typing import Annotated

from holonom.parts.keys import LENGTH, Evaluate, Positive, Written
from holonom.parts.shapes.kind import Geometry, MassProperties, Primitive, Shape, centred
from holonom.parts.stages import Dice


class Rod(Shape):
    """It has no thickness, and lies along local x."""

    name = "rod"
    has_volume = False

    length: Annotated[Positive, LENGTH] = None

    @classmethod
    def needs(cls, dimensions: int) -> set[str]:
        return {"length"}

    def solid(self, dimensions: int, value: Evaluate) -> MassProperties:
        length = value(self.length)
        return centred(length, (0.0, length**2 / 12, length**2 / 12))

    def geometry(self, dimensions: int, value: Evaluate) -> Geometry:
        return Geometry(Primitive.ROUND, half_length=value(self.length) / 2, axis=0)

    @classmethod
    def example(cls, dice: Dice) -> dict[str, Written] | None:
        return {"length": dice.number(0.3, 1)}
