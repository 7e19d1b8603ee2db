"""`ConvexShape`: a solid that collision and drawing know only by its support function."""

import math
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from holonom.codegen.symbols import Scalar
from holonom.errors import InputError
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.parts.element import Datum
from holonom.parts.keys import Evaluate
from holonom.parts.shapes.kind import Geometry, Primitive, Shape
from holonom.parts.stages import Checking


class ConvexShape(Shape):
    """The convex hull of a few pieces, in 3D. A piece is a point, a flat oval, or a solid with no flat or edge."""

    required_methods: ClassVar[tuple[str, ...]] = ("solid", "support")

    def support(self, direction: Vec, value: Evaluate) -> Sequence[Vec]:
        """For each piece, its point that lies farthest along a unit direction, in the shape's own axes."""
        raise NotImplementedError

    def geometry(self, dimensions: int, value: Evaluate) -> Geometry:
        return Geometry(Primitive.SUPPORT, support=self.support)

    def check(self, where: str, values: Mapping[str, Datum], model: Checking) -> None:
        super().check(where, values, model)
        if model.dimensions == 2:
            raise InputError(f'{where}: the type "{self.name}" needs dimensions = 3. In 2D, use boxes and discs.')

    @staticmethod
    def on_circle(direction: Vec, radius: Scalar, height: Scalar) -> Vec:
        """The farthest point of a circle about the z axis. Along that axis, where all tie, it is the centre."""
        x, y, _ = direction
        factor = radius / alg.sqrt(x * x + y * y + 1e-300)
        return factor * x, factor * y, height


def spread_directions(count: int) -> np.ndarray:
    """(count, 3) unit vectors that cover the sphere evenly, on Fibonacci's spiral."""
    z = 1 - (2 * np.arange(count) + 1) / count
    angle = math.pi * (3 - math.sqrt(5)) * np.arange(count)
    return np.column_stack([np.sqrt(1 - z**2) * np.cos(angle), np.sqrt(1 - z**2) * np.sin(angle), z])


def support_points(geometry: Geometry, value: Evaluate, count: int = 600) -> np.ndarray:
    """Points of each piece in so many directions, as (points, 3). Their hull is a picture of the shape."""
    assert geometry.support is not None
    directions = spread_directions(count).tolist()
    return np.array([geometry.support(tuple(way), value) for way in directions], float).reshape(-1, 3)
