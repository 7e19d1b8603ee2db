"""The height field."""

from collections.abc import Mapping
from typing import Annotated

from holonom.errors import InputError
from holonom.parts.element import Datum
from holonom.parts.keys import Evaluate, Extent, Grid, Positive
from holonom.parts.shapes.kind import Geometry, MassProperties, Primitive, Shape, centred
from holonom.parts.stages import Checking


class Heightfield(Shape):
    """Terrain, in 3D only, on a body that is fixed to the ground. Its mass is that of a flat sheet."""

    name = "heightfield"
    has_volume = False
    may_move = False

    heights: Annotated[Grid, "along local z, in rows along local y and columns along local x"] = None
    file: Annotated[str | None, "of the heights, relative to the model file"] = None
    size: Annotated[Extent, "along local x and y, centred on its origin"] = None
    scale: Annotated[Positive, "multiplies the heights; in an image, the height of white"] = None

    @classmethod
    def needs(cls, dimensions: int) -> set[str]:
        return {"size"}

    def check(self, where: str, values: Mapping[str, Datum], model: Checking) -> None:
        from holonom.parts.shapes.height_files import read_heights

        super().check(where, values, model)
        if model.dimensions == 2:
            raise InputError(f"{where}: a heightfield needs dimensions = 3. In 2D, build the ground from boxes.")
        self.at_most_one(where, "heights", "file")
        if self.heights is None and not self.file:
            raise InputError(f"{where}: the type heightfield needs heights or file. Add one.")
        if self.file:
            try:
                read_heights(self.file)
            except InputError as error:
                raise InputError(f"{where}: {error}") from None

    def solid(self, dimensions: int, value: Evaluate) -> MassProperties:
        x, y = value(self.size)
        return centred(x * y, (y * y / 12, x * x / 12, (x * x + y * y) / 12))

    def geometry(self, dimensions: int, value: Evaluate) -> Geometry:
        half_edges = tuple(edge / 2 for edge in value(self.size))
        scale = (1.0, 1.0, 1.0 if self.scale is None else value(self.scale))
        return Geometry(Primitive.HEIGHTS, half_edges, file=self.file or "", scale=scale, heights=self.heights or ())
