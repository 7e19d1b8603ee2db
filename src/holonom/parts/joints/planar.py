"""The planar joint."""

from holonom.linalg import algebra as alg
from holonom.parts.element import Element
from holonom.parts.joints.geometry import JointGeometry
from holonom.parts.joints.kind import AxialJoint, Freedom
from holonom.parts.picture import Piece, Pin
from holonom.parts.terms import Row


class Planar(AxialJoint):
    """It slides in the plane whose normal is its axis, and turns about that."""

    name = "planar"
    freedom_count = 3

    @classmethod
    def rows(cls, g: JointGeometry) -> list[Row]:
        return [Row(alg.dot(g.triads[0][2], g.span)), *g.same_axis()]

    @classmethod
    def freedoms(cls, element: Element, flat: bool) -> list[Freedom]:
        along, across, normal = element.axes
        return [Freedom("slide", along), Freedom("slide", across), Freedom("turn", normal)]

    @classmethod
    def picture(cls, element: Element, flat: bool) -> list[Piece]:
        return [Pin(1, element.data["triads"][1][2], radius=4, length=0.5)]
