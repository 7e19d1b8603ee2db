"""The screw joint."""

import math
from typing import Annotated

from holonom.parts.element import Element
from holonom.parts.joints.geometry import JointGeometry
from holonom.parts.joints.kind import Freedom
from holonom.parts.joints.scalar import ScalarJoint
from holonom.parts.keys import (
    LENGTH,
    Number,
    Written,
)
from holonom.parts.picture import Piece, Pin, Rail
from holonom.parts.stages import Dice, Placing
from holonom.parts.terms import Row


class Screw(ScalarJoint):
    """It advances as it turns, right-handed. Its position is its angle."""

    name = "screw"
    turns = True

    pitch: Annotated[Number, LENGTH, "in metres a turn"] = None

    @classmethod
    def needs(cls, dimensions: int) -> set[str]:
        return {"axis", "pitch"}

    def place(self, element: Element, mechanism: Placing) -> None:
        super().place(element, mechanism)
        element.data["pitch"] = mechanism.value(self.pitch)

    @classmethod
    def rows(cls, g: JointGeometry) -> list[Row]:
        (distance, _), (angle, _) = g.slide(), g.turn()
        return [*g.on_line(), *g.same_axis(), Row(distance - g.data.pitch / math.tau * angle)]

    @classmethod
    def freedoms(cls, element: Element, flat: bool) -> list[Freedom]:
        lead = element.data["pitch"] / math.tau
        return [Freedom("turn", element.axes[2], lead, start=element.data["offset"])]

    @classmethod
    def picture(cls, element: Element, flat: bool) -> list[Piece]:
        first, second = element.data["triads"]
        return [Rail(first[2]), Pin(1, second[2], radius=1.7, length=5)]

    @classmethod
    def example_keys(cls, dice: Dice) -> dict[str, Written]:
        return super().example_keys(dice) | {"pitch": 0.5}
