"""The triangle mesh."""

from collections.abc import Mapping
from typing import Annotated

from holonom.errors import InputError
from holonom.linalg.algebra import Vec
from holonom.parts.element import Datum
from holonom.parts.keys import (
    Evaluate,
    Factors,
)
from holonom.parts.shapes.kind import Geometry, MassProperties, Primitive, Shape
from holonom.parts.stages import Checking


class Mesh(Shape):
    """In 3D only. It collides as it is, concave or not. To give a mass it must be closed, but for small holes."""

    name = "mesh"

    file: Annotated[str | None, "relative to the model file; in its own unit, or else in metres"] = None
    scale: Factors = None
    convex: Annotated[bool, "if true, it collides as its convex hull"] = False

    @classmethod
    def needs(cls, dimensions: int) -> set[str]:
        return {"file"}

    def check(self, where: str, values: Mapping[str, Datum], model: Checking) -> None:
        super().check(where, values, model)
        if model.dimensions == 2:
            raise InputError(f"{where}: a mesh needs dimensions = 3. In 2D, build the body from boxes and discs.")

    def solid(self, dimensions: int, value: Evaluate) -> MassProperties:
        from holonom.parts.shapes.mesh_files import mesh_file

        return mesh_file(str(self.file)).moments.solid(self._factors(value))

    def mass_remarks(self) -> list[str]:
        from holonom.parts.shapes.mesh_files import mesh_file

        mesh = mesh_file(str(self.file))
        if mesh.unit != 1 and self.scale in (mesh.unit, (mesh.unit,) * 3):
            twice = f'"{self.file}" states its own unit of {mesh.unit:g} m, and scale applies that again. Remove scale.'
            return [twice, *mesh.mass_remarks]
        return mesh.mass_remarks

    def geometry(self, dimensions: int, value: Evaluate) -> Geometry:
        return Geometry(Primitive.TRIANGLES, file=str(self.file), scale=self._factors(value), convex=self.convex)

    def _factors(self, value: Evaluate) -> Vec:
        factors = value(1.0 if self.scale is None else self.scale)
        return factors if isinstance(factors, tuple) else (factors,) * 3
