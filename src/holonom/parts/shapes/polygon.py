"""The polygon, with straight sides or as a spline."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated

from holonom.errors import InputError
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.parts.element import Datum
from holonom.parts.keys import CornerLists, Corners, Evaluate, Positive, Written
from holonom.parts.shapes.kind import Geometry, MassProperties, Primitive, Shape
from holonom.parts.shapes.outline import Outline, distinct, moments
from holonom.parts.shapes.outline_files import read_outline
from holonom.parts.stages import Checking, Dice


class Polygon(Shape):
    """A plate with any outline, in 2D only. Its outlines may be concave, and may wind either way."""

    name = "polygon"

    points: Annotated[Corners, "local, in order around the outline"] = None
    file: Annotated[str | None, "of the points, with an x and a y on each line; relative to the model file"] = None
    holes: Annotated[CornerLists, "a list of outlines"] = None
    smooth: Annotated[bool, "if true, each outline is the periodic cubic spline through its points"] = False
    scale: Annotated[Positive, "multiplies the points and the holes"] = None

    def check(self, where: str, values: Mapping[str, Datum], model: Checking) -> None:
        from holonom.parts.shapes.outline_faults import find_fault

        super().check(where, values, model)
        if model.dimensions == 3:
            raise InputError(f"{where}: a polygon needs dimensions = 2. In 3D, use a mesh.")
        self.at_most_one(where, "points", "file")
        if self.points is None and not self.file:
            raise InputError(f"{where}: the type polygon needs points or file. Add one.")
        try:
            outlines = [read_outline(self.file) if self.file else values["points"], *values.get("holes", ())]
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        kept = tuple(tuple(distinct(outline, outline)) for outline in outlines)
        cleaned = tuple(tuple(outline[k] for k in own) for outline, own in zip(outlines, kept, strict=True))
        if fault := find_fault(cleaned, kept, self.smooth):
            outer = f'file: the outline in "{self.file}"' if self.file else "points: the outline"
            raise InputError(f"{where}.{f'holes: hole {fault.outline}' if fault.outline else outer} {fault.words}")

    def solid(self, dimensions: int, value: Evaluate) -> MassProperties:
        outlines = self._outlines(value)
        # About a point of the plate, since far from the origin the centroid's share would swamp the inertia.
        corner = outlines[0][0]
        shifted = [tuple((x - corner[0], y - corner[1]) for x, y in outline) for outline in outlines]
        whole, *holes = (moments(outline, self.smooth) for outline in shifted)
        area, x, y, polar = (whole[k] - sum(hole[k] for hole in holes) for k in range(4))
        x, y = x / area, y / area
        spread = polar / area - x * x - y * y
        factor = self._factor(value)
        center = (factor * (corner[0] + x), factor * (corner[1] + y), 0.0)
        inertia = alg.diagonal(alg.scale(factor * factor * spread, (0.5, 0.5, 1.0)))
        return MassProperties(factor * factor * area, center, inertia)

    def geometry(self, dimensions: int, value: Evaluate) -> Geometry:
        factor = self._factor(value)
        outlines = tuple(tuple((factor * x, factor * y) for x, y in outline) for outline in self._outlines(value))
        return Geometry(Primitive.OUTLINES, outlines=outlines, smooth=self.smooth)

    def _factor(self, value: Evaluate) -> Datum:
        return 1.0 if self.scale is None else value(self.scale)

    def _outlines(self, value: Evaluate) -> list[Outline]:
        """The outer one, and then the holes."""

        def cleaned(written: Sequence[Vec]) -> Outline:
            points = value(written)
            return tuple(points[k] for k in distinct(written, points))

        return list(map(cleaned, [read_outline(self.file) if self.file else self.points, *(self.holes or ())]))

    @classmethod
    def example(cls, dice: Dice) -> dict[str, Written] | None:
        if dice.dimensions == 3:
            return None
        rays = [(dice.number(0.2, 0.5), math.tau * k / 5) for k in range(5)]
        return {"points": [[radius * math.cos(angle), radius * math.sin(angle)] for radius, angle in rays]}
