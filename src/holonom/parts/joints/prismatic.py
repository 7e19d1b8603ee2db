"""The prismatic joint."""

from collections.abc import Mapping

from holonom.errors import InputError
from holonom.parts.element import Datum, Element
from holonom.parts.joints.bearing import BearingJoint
from holonom.parts.joints.geometry import JointGeometry
from holonom.parts.joints.kind import Freedom
from holonom.parts.picture import Piece, Pin, Rail
from holonom.parts.stages import Checking
from holonom.parts.terms import Row


class Prismatic(BearingJoint):
    """It slides along its axis."""

    name = "prismatic"
    synonyms = ("slider",)
    in_plane = True

    def check(self, where: str, values: Mapping[str, Datum], model: Checking) -> None:
        super().check(where, values, model)
        if model.dimensions == 2 and any(values["axis"][2:]):
            raise InputError(f"{where}.axis: would take the body out of the plane. In 2D, give x and y only.")

    @classmethod
    def rows(cls, g: JointGeometry) -> list[Row]:
        return g.on_line() + g.same_axis() + g.no_twist()

    @classmethod
    def freedoms(cls, element: Element, flat: bool) -> list[Freedom]:
        return [Freedom("slide", element.axes[2], start=element.data["offset"])]

    @classmethod
    def picture(cls, element: Element, flat: bool) -> list[Piece]:
        first, second = element.data["triads"]
        return [Rail(first[2]), Pin(1, second[2], radius=1.7, length=5)]
