"""Drag in a fluid."""

from collections.abc import Mapping
from typing import Annotated

from holonom.errors import InputError
from holonom.linalg import algebra as alg
from holonom.parts.element import Datum, Element
from holonom.parts.keys import (
    DAMPING,
    SPEED,
    LiveVector,
    Name,
    Resistance,
    Unit,
    Written,
)
from holonom.parts.kind import Force
from holonom.parts.stages import Checking, Context, Dice, Placing
from holonom.parts.terms import TINY, Load, Terms


class Drag(Force):
    """With u the centre of mass's velocity less the wind, the force is −(linear + quadratic ‖u‖) u."""

    name = "drag"

    on: Name
    linear: Annotated[Resistance, DAMPING] = None
    quadratic: Annotated[Resistance, Unit("kg/m")] = None
    wind: Annotated[LiveVector, SPEED] = None

    def check(self, where: str, values: Mapping[str, Datum], model: Checking) -> None:
        model.check_on(where, self.on)
        if self.linear is None and self.quadratic is None:
            raise InputError(f"{where}: has neither linear nor quadratic. Add one of them.")

    def place(self, element: Element, mechanism: Placing) -> None:
        mechanism.place_on(element, self.on)
        element.data["linear"] = mechanism.or_zero(self.linear)
        element.data["quadratic"] = mechanism.or_zero(self.quadratic)
        mechanism.set_live(element, "wind", self.wind, alg.ZERO[: 2 if mechanism.flat else 3])

    @classmethod
    def law(cls, c: Context) -> Terms:
        velocity = c.frames[0].velocity
        through_air = alg.sub(velocity, alg.pad(c.live("wind", 2 if c.flat else 3)))
        resistance = c.data.linear + c.data.quadratic * alg.sqrt(alg.dot(through_air, through_air) + TINY)
        return Terms(loads=[Load(v, damper=-resistance * u) for v, u in zip(velocity, through_air, strict=True)])

    @classmethod
    def example(cls, dice: Dice) -> dict[str, Written] | None:
        return {"on": dice.body, "linear": 0.1, "quadratic": 0.1, "wind": dice.vector()}
