"""The force at a point."""

from collections.abc import Mapping
from typing import Annotated

from holonom.linalg import algebra as alg
from holonom.parts.element import Datum, Element
from holonom.parts.keys import (
    Axes,
    LiveVector,
    Name,
    Vector,
    Written,
)
from holonom.parts.kind import Force
from holonom.parts.stages import Checking, Context, Dice, Placing
from holonom.parts.terms import Load, Terms


class PointForce(Force):
    """A force at a point of a body."""

    name = "force"
    arrow = "value"

    on: Name
    point: Annotated[Vector, "local"] = None
    value: LiveVector
    frame: Axes = "world"

    def check(self, where: str, values: Mapping[str, Datum], model: Checking) -> None:
        model.check_on(where, self.on, self.point)

    def place(self, element: Element, mechanism: Placing) -> None:
        mechanism.place_on(element, self.on, self.point)
        mechanism.set_live(element, "value", self.value)
        element.variant += (self.frame,)

    @classmethod
    def law(cls, c: Context) -> Terms:
        (frame,) = c.frames
        velocity = frame.point_velocity(c.data.arm)
        value = alg.pad(c.live("value", 2 if c.flat else 3))
        world = frame.turned(value) if "local" in c.variant else value
        return Terms(loads=[Load(speed, drive=push) for speed, push in zip(velocity, world, strict=True)])

    @classmethod
    def example(cls, dice: Dice) -> dict[str, Written] | None:
        return {"on": dice.body, "point": dice.vector(), "value": dice.vector(), "frame": "local"}
