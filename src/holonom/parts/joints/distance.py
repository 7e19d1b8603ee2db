"""The distance joint."""

from typing import Annotated

from holonom.linalg import algebra as alg
from holonom.parts.element import Element
from holonom.parts.joints.geometry import JointGeometry
from holonom.parts.joints.kind import Joint
from holonom.parts.keys import LENGTH, Positive
from holonom.parts.picture import Piece, Strut
from holonom.parts.stages import Context, Placing
from holonom.parts.terms import Row, Terms


class Distance(Joint):
    """A massless bar with a ball joint at each end."""

    name = "distance"
    freedom_count = 5
    in_plane = True
    holds_particles = True
    ends_apart = True

    length: Annotated[Positive, LENGTH, "by default as written"] = None

    def place(self, element: Element, mechanism: Placing) -> None:
        self.place_length(element, mechanism, self.length)

    @classmethod
    def law(cls, c: Context) -> Terms:
        g = JointGeometry(c)
        length = alg.norm(g.span)
        return Terms(rows=[Row(length - c.data.length)], point=g.point, columns={"length": length})

    @classmethod
    def columns(cls, dimensions: int) -> list[str]:
        return ["length", "tension", *super().columns(dimensions)]

    @classmethod
    def picture(cls, element: Element, flat: bool) -> list[Piece]:
        return [Strut(radius=0.45)]
