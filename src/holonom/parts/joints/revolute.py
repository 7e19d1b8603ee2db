"""The revolute joint."""

from collections.abc import Mapping

from holonom.errors import InputError
from holonom.linalg import algebra as alg
from holonom.parts.element import Datum, Element
from holonom.parts.joints.bearing import BearingJoint
from holonom.parts.joints.geometry import JointGeometry
from holonom.parts.joints.kind import Freedom
from holonom.parts.picture import Piece, Pin
from holonom.parts.stages import Checking
from holonom.parts.terms import Row


class Revolute(BearingJoint):
    """It turns about its axis. In 2D it needs none."""

    name = "revolute"
    synonyms = ("hinge",)
    in_plane = True
    pins_points = True
    turns = True
    repeats = True

    @classmethod
    def needs(cls, dimensions: int) -> set[str]:
        return set() if dimensions == 2 else {"axis"}

    def check(self, where: str, values: Mapping[str, Datum], model: Checking) -> None:
        super().check(where, values, model)
        if model.dimensions == 2 and any(values.get("axis", ())[:2]):
            raise InputError(
                f"{where}.axis: would take the body out of the plane. In 2D, leave axis out: it turns about z."
            )

    @classmethod
    def rows(cls, g: JointGeometry) -> list[Row]:
        return g.same_point() + g.same_axis()

    @classmethod
    def freedoms(cls, element: Element, flat: bool) -> list[Freedom]:
        return [Freedom("turn", element.axes[2])]

    @classmethod
    def picture(cls, element: Element, flat: bool) -> list[Piece]:
        if flat:
            return [Pin(1, alg.IDENTITY[2], radius=1.35, length=16)]
        return [Pin(1, element.data["triads"][1][2], radius=1.35, length=6)]
