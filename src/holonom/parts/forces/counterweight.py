"""Gravity compensation."""

from typing import Annotated

from holonom.linalg import algebra as alg
from holonom.parts.element import Element
from holonom.parts.keys import PLAIN, Name, Number, Written
from holonom.parts.kind import Force
from holonom.parts.stages import Context, Dice, Placing
from holonom.parts.terms import Load, Terms


class Counterweight(Force):
    """It bears a share of a body's weight, at its centre of mass, and has no inertia of its own."""

    name = "counterweight"

    on: Name
    share: Annotated[Number, PLAIN, "1 bears all of it"]

    def place(self, element: Element, mechanism: Placing) -> None:
        mechanism.place_on(element, self.on)
        borne = mechanism.value(self.share) * mechanism.nodes[element.nodes[0]].mass
        element.data["lift"] = alg.scale(-borne, mechanism.gravity)

    @classmethod
    def law(cls, c: Context) -> Terms:
        (frame,) = c.frames
        loads = [Load(speed, elastic=lift) for speed, lift in zip(frame.velocity, c.data.lift, strict=True)]
        return Terms(loads=loads, potential=-alg.dot(c.data.lift, frame.center))

    @classmethod
    def example(cls, dice: Dice) -> dict[str, Written] | None:
        return {"on": dice.body, "share": dice.number(0.2, 1)}
