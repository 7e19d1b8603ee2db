"""The torque on a body."""

from collections.abc import Mapping
from typing import Annotated

from holonom.parts.element import Datum, Element
from holonom.parts.keys import (
    Axes,
    LiveSpin,
    Name,
    Written,
)
from holonom.parts.kind import Force
from holonom.parts.stages import Checking, Context, Dice, Placing
from holonom.parts.terms import Load, Terms


class Torque(Force):
    """A torque on a body."""

    name = "torque"

    on: Name
    value: Annotated[LiveSpin, "a number in 2D"]
    frame: Axes = "world"

    def check(self, where: str, values: Mapping[str, Datum], model: Checking) -> None:
        model.check_on(where, self.on, turns=True)

    def place(self, element: Element, mechanism: Placing) -> None:
        mechanism.place_on(element, self.on)
        mechanism.set_live(element, "value", self.value)
        element.variant += (self.frame,)

    @classmethod
    def law(cls, c: Context) -> Terms:
        (frame,) = c.frames
        value = (0.0, 0.0, c.live("value")) if c.flat else c.live("value", 3)
        world = frame.turned(value) if "local" in c.variant else value
        return Terms(loads=[Load(speed, drive=twist) for speed, twist in zip(frame.spin, world, strict=True)])

    @classmethod
    def example(cls, dice: Dice) -> dict[str, Written] | None:
        return {"on": dice.body, "value": dice.number(-1, 1) if dice.dimensions == 2 else dice.vector()}
