"""The spring and damper between two points."""

from collections.abc import Mapping
from typing import Annotated

from holonom.codegen.symbols import Scalar
from holonom.errors import InputError
from holonom.linalg import algebra as alg
from holonom.parts.element import Datum, Element
from holonom.parts.keys import (
    DAMPING,
    FORCE,
    LENGTH,
    STIFFNESS,
    Amount,
    Live,
    Names,
    Points,
    Resistance,
    Written,
)
from holonom.parts.kind import Force
from holonom.parts.picture import Coil, Piece
from holonom.parts.pulleys import Pulleys, check_route, place_route, route_of
from holonom.parts.stages import Checking, Context, Dice, Placing
from holonom.parts.terms import TINY, Guard, Load, Terms


class Spring(Force):
    """A spring and a damper along the line between two points."""

    name = "spring"
    is_spring = True
    geometric_columns = ("length", "rate")

    between: Names
    points: Annotated[Points, "local"] = None
    stiffness: Annotated[Resistance, STIFFNESS] = None
    damping: Annotated[Resistance, DAMPING] = None
    rest_length: Annotated[Amount, LENGTH, "by default as written"] = None
    tension: Annotated[Live, FORCE, "added to the linear part"] = None
    over: Pulleys = ()

    def check(self, where: str, values: Mapping[str, Datum], model: Checking) -> None:
        if self.over:
            check_route(where, self.between, self.points, self.over, model)
        else:
            model.check_between(where, self.between, self.points)
        if self.stiffness is None and self.damping is None and self.tension is None:
            raise InputError(f"{where}: has neither stiffness nor damping. Add one of them, or a tension.")

    def place(self, element: Element, mechanism: Placing) -> None:
        span = mechanism.place_between(element, self.between, self.points)
        if self.over:
            place_route(element, mechanism, self.over, self.rest_length)
        else:
            element.data["length"] = alg.norm(span) if self.rest_length is None else mechanism.value(self.rest_length)
        element.data["stiffness"] = mechanism.or_zero(self.stiffness)
        element.data["damping"] = mechanism.or_zero(self.damping)
        mechanism.set_live(element, "tension", self.tension)

    @classmethod
    def law(cls, c: Context) -> Terms:
        length, rate, guards = _over_pulleys(c) if c.elements[0].others else _straight(c)
        stretch = length - c.data.length
        load = Load(
            rate, -c.data.stiffness * stretch, -c.data.damping * rate, -c.live("tension"), carried=c.spring_force()
        )
        columns = {"length": length, "rate": rate, "tension": -load.force}
        return Terms(loads=[load], potential=c.data.stiffness * stretch**2 / 2, columns=columns, guards=guards)

    @classmethod
    def columns(cls, dimensions: int) -> list[str]:
        return ["length", "tension", "rate"]

    @classmethod
    def picture(cls, element: Element, flat: bool) -> list[Piece]:
        return [Coil(element.data["length"])]

    @classmethod
    def example(cls, dice: Dice) -> dict[str, Written] | None:
        return {"between": dice.bodies, "points": [dice.vector(), dice.vector()], "stiffness": 9, "damping": 0.2}


def _straight(c: Context) -> tuple[Scalar, Scalar, list[Guard]]:
    """Its length, the rate of that, and its guards."""
    (first, second), (a, b) = c.frames, c.data.arms
    span = alg.sub(second.point(b), first.point(a))
    length = alg.sqrt(alg.dot(span, span) + TINY)
    return length, alg.dot(alg.scale(1 / length, span), alg.sub(second.point_velocity(b), first.point_velocity(a))), []


def _over_pulleys(c: Context) -> tuple[Scalar, Scalar, list[Guard]]:
    route = route_of(c)
    return route.length, c.rate([route.length])[0], route.guards
