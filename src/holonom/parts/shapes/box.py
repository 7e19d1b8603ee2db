"""The box."""

import math
from typing import Annotated

from holonom.linalg import algebra as alg
from holonom.parts.keys import (
    Edges,
    Evaluate,
    Written,
)
from holonom.parts.shapes.kind import Geometry, MassProperties, Primitive, Shape, centred
from holonom.parts.stages import Dice


class Box(Shape):
    """In 2D it is a rectangle."""

    name = "box"

    size: Annotated[Edges, "the full edges"] = None

    @classmethod
    def needs(cls, dimensions: int) -> set[str]:
        return {"size"}

    def solid(self, dimensions: int, value: Evaluate) -> MassProperties:
        size = value(self.size)
        x, y, z = (edge * edge / 12 for edge in alg.pad(size))
        return centred(math.prod(size), (y + z, x + z, x + y))

    def geometry(self, dimensions: int, value: Evaluate) -> Geometry:
        return Geometry(Primitive.CUBOID, half_edges=alg.scale(0.5, value(self.size)))

    @classmethod
    def example(cls, dice: Dice) -> dict[str, Written] | None:
        return {"size": [dice.number(0.2, 1) for _ in range(dice.dimensions)]}
