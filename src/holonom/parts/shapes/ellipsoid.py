"""The ellipsoid."""

import math
from collections.abc import Sequence
from typing import Annotated

from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.parts.keys import Edges, Evaluate, Written
from holonom.parts.shapes.convex import ConvexShape
from holonom.parts.shapes.kind import Geometry, MassProperties, centred
from holonom.parts.stages import Dice


class Ellipsoid(ConvexShape):
    """In 3D only."""

    name = "ellipsoid"

    size: Annotated[Edges, "the full axes"] = None

    @classmethod
    def needs(cls, dimensions: int) -> set[str]:
        return {"size"}

    def solid(self, dimensions: int, value: Evaluate) -> MassProperties:
        size = value(self.size)
        x, y, z = (axis * axis / 20 for axis in size)
        return centred(math.pi / 6 * math.prod(size), (y + z, x + z, x + y))

    def geometry(self, dimensions: int, value: Evaluate) -> Geometry:
        return super().geometry(dimensions, value)._replace(half_axes=alg.scale(0.5, value(self.size)))

    def support(self, direction: Vec, value: Evaluate) -> Sequence[Vec]:
        """With the half axes on the diagonal of A, that is A² d / |A d|."""
        halves = alg.scale(0.5, value(self.size))
        stretched = tuple(half * d for half, d in zip(halves, direction, strict=True))
        return [tuple(half * x for half, x in zip(halves, alg.unit(stretched), strict=True))]

    @classmethod
    def example(cls, dice: Dice) -> dict[str, Written] | None:
        return {"size": [dice.number(0.3, 1) for _ in range(3)]} if dice.dimensions == 3 else None
