"""The cylindrical joint."""

from holonom.parts.element import Element
from holonom.parts.joints.geometry import JointGeometry
from holonom.parts.joints.kind import AxialJoint, Freedom
from holonom.parts.picture import Piece, Pin, Rail
from holonom.parts.terms import Row


class Cylindrical(AxialJoint):
    """It slides along its axis and turns about it."""

    name = "cylindrical"
    freedom_count = 2

    @classmethod
    def rows(cls, g: JointGeometry) -> list[Row]:
        return g.on_line() + g.same_axis()

    @classmethod
    def freedoms(cls, element: Element, flat: bool) -> list[Freedom]:
        return [Freedom("slide", element.axes[2]), Freedom("turn", element.axes[2])]

    @classmethod
    def picture(cls, element: Element, flat: bool) -> list[Piece]:
        first, second = element.data["triads"]
        return [Rail(first[2]), Pin(1, second[2], radius=1.7, length=5)]
