"""The convex hull of listed points."""

from collections.abc import Mapping
from typing import Annotated

import numpy as np

from holonom.errors import InputError
from holonom.parts.element import Datum
from holonom.parts.keys import Evaluate, Grid
from holonom.parts.shapes.kind import Geometry, MassProperties, Primitive, Shape
from holonom.parts.stages import Checking


class Hull(Shape):
    """The convex hull of points, in 3D only."""

    name = "hull"

    vertices: Annotated[Grid, "local; four or more"] = None

    @classmethod
    def needs(cls, dimensions: int) -> set[str]:
        return {"vertices"}

    def check(self, where: str, values: Mapping[str, Datum], model: Checking) -> None:
        super().check(where, values, model)
        if model.dimensions == 2:
            raise InputError(f"{where}: a hull needs dimensions = 3.")
        if not spans_a_volume(np.array(self.vertices)):
            raise InputError(f"{where}.vertices: need three entries each, and can't all lie in one plane.")

    def solid(self, dimensions: int, value: Evaluate) -> MassProperties:
        from holonom.parts.shapes.mesh_files import moments_of
        from holonom.parts.shapes.surface import hull_of

        return moments_of(hull_of(np.array(self.vertices))).solid()

    def geometry(self, dimensions: int, value: Evaluate) -> Geometry:
        return Geometry(Primitive.TRIANGLES, convex=True, vertices=self.vertices)


def spans_a_volume(points: np.ndarray) -> bool:
    return points.shape[1] == 3 and np.linalg.matrix_rank(points - points[0], rtol=1e-9) == 3
