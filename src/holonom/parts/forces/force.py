"""The force at a point."""

from collections.abc import Mapping
from typing import Annotated

from holonom.linalg import algebra as alg
from holonom.parts.element import Datum, Element
from holonom.parts.forces.applied import applied_terms, check_against, place_against
from holonom.parts.keys import (
    FORCE,
    Axes,
    LiveVector,
    Name,
    Vector,
    Written,
)
from holonom.parts.kind import Force, force_columns
from holonom.parts.stages import Checking, Context, Dice, Placing
from holonom.parts.terms import Terms


class PointForce(Force):
    """A force at a point of a body."""

    name = "force"

    on: Name
    point: Annotated[Vector, "local"] = None
    value: Annotated[LiveVector, FORCE]
    frame: Axes = "world"
    against: Annotated[Name | None, "the body that takes the reaction, at the same point in space"] = None

    def check(self, where: str, values: Mapping[str, Datum], model: Checking) -> None:
        model.check_on(where, self.on, self.point)
        check_against(where, self.on, self.against, model)

    def place(self, element: Element, mechanism: Placing) -> None:
        mechanism.place_on(element, self.on, self.point)
        place_against(element, self.against, mechanism)
        mechanism.set_live(element, "value", self.value)
        element.variant += (self.frame,)

    @classmethod
    def law(cls, c: Context) -> Terms:
        frame, *others = c.frames
        velocity = frame.point_velocity(c.data.arm)
        for other in others:
            lever = alg.sub(frame.point(c.data.arm), other.center)
            velocity = alg.sub(velocity, alg.add(other.velocity, alg.cross(other.spin, lever)))
        value = alg.pad(c.live("value", 2 if c.flat else 3))
        world = frame.turned(value) if "local" in c.variant else value
        return applied_terms("f", world, velocity)

    @classmethod
    def columns(cls, dimensions: int) -> list[str]:
        return [*force_columns(dimensions), "power"]

    @classmethod
    def example(cls, dice: Dice) -> dict[str, Written] | None:
        return {"on": dice.body, "point": dice.vector(), "value": dice.vector(), "frame": "local"}
