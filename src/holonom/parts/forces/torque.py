"""The torque on a body."""

from collections.abc import Mapping
from typing import Annotated

from holonom.errors import InputError
from holonom.linalg import algebra as alg
from holonom.parts.element import Datum, Element
from holonom.parts.forces.applied import applied_terms, check_against, place_against
from holonom.parts.keys import (
    TORQUE,
    Axes,
    LiveSpin,
    Name,
    Written,
)
from holonom.parts.kind import Force, torque_columns
from holonom.parts.stages import Checking, Context, Dice, Placing
from holonom.parts.terms import Terms


class Torque(Force):
    """A torque on a body."""

    name = "torque"

    on: Name
    value: Annotated[LiveSpin, TORQUE, "a number in 2D"]
    frame: Axes = "world"
    against: Annotated[Name | None, "the body that takes the reaction"] = None

    def check(self, where: str, values: Mapping[str, Datum], model: Checking) -> None:
        model.check_on(where, self.on, turns=True)
        check_against(where, self.on, self.against, model)
        if self.against in model.particles:
            raise InputError(f"{where}.against: {self.against} is a particle, which can't turn. Make it a body.")

    def place(self, element: Element, mechanism: Placing) -> None:
        mechanism.place_on(element, self.on)
        place_against(element, self.against, mechanism)
        mechanism.set_live(element, "value", self.value)
        element.variant += (self.frame,)

    @classmethod
    def law(cls, c: Context) -> Terms:
        frame, *others = c.frames
        value = (0.0, 0.0, c.live("value")) if c.flat else c.live("value", 3)
        world = frame.turned(value) if "local" in c.variant else value
        return applied_terms("t", world, alg.sub(frame.spin, others[0].spin) if others else frame.spin)

    @classmethod
    def columns(cls, dimensions: int) -> list[str]:
        return [*torque_columns(dimensions), "power"]

    @classmethod
    def example(cls, dice: Dice) -> dict[str, Written] | None:
        return {"on": dice.body, "value": dice.number(-1, 1) if dice.dimensions == 2 else dice.vector()}
