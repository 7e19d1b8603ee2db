"""The rope."""

import math
from collections.abc import Mapping
from typing import Annotated

from holonom.codegen.symbols import Scalar
from holonom.errors import InputError
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.parts.element import Datum, Element, StopSetting
from holonom.parts.joints.geometry import JointGeometry
from holonom.parts.joints.kind import Joint
from holonom.parts.keys import (
    LENGTH,
    Longest,
    NotNegative,
    Share,
)
from holonom.parts.picture import Cord, Piece
from holonom.parts.pulleys import Pulleys, check_route, place_route, route_of
from holonom.parts.stages import Checking, Context, Placing
from holonom.parts.terms import TINY, Stop, Terms, components


class Rope(Joint):
    """It pulls when it is taut, and with `min_length` it also pushes. It needs a contact method."""

    name = "rope"
    freedom_count = 6
    in_plane = True
    holds_particles = True
    ends_apart = True

    max_length: Annotated[Longest, LENGTH, "by default as written"] = None
    min_length: Annotated[NotNegative, LENGTH] = None
    restitution: Share = None
    grip: Annotated[bool, "snapping taut also stops the motion across it"] = False
    over: Pulleys = ()

    def needs_contact(self) -> list[str]:
        return [" (a rope)"]

    def check(self, where: str, values: Mapping[str, Datum], model: Checking) -> None:
        if self.over:
            check_route(where, self.between, self.points, self.over, model)
        else:
            super().check(where, values, model)
        if self.over and self.grip:
            raise InputError(f"{where}.grip: a rope over pulleys has no one direction to grip across. Remove grip.")
        if values.get("min_length", 0) > values.get("max_length", math.inf):
            raise InputError(f"{where}: min_length is above max_length. Swap them.")

    def place(self, element: Element, mechanism: Placing) -> None:
        if self.over:
            self.place_ends(element, mechanism)
            place_route(element, mechanism, self.over, self.max_length)
        else:
            self.place_length(element, mechanism, self.max_length)
        data, restitution = element.data, mechanism.or_zero(self.restitution)
        data["least"] = mechanism.or_zero(self.min_length)
        if self.max_length is not None or self.min_length is None:
            element.stop_settings += (
                StopSetting("taut", "length", -1.0, data["length"], restitution, grips=self.grip),
            )
        if self.min_length is not None:
            element.stop_settings += (StopSetting("short", "length", 1.0, data["least"], restitution),)
        if self.grip:
            element.variant += ("grip",)

    @classmethod
    def law(cls, c: Context) -> Terms:
        if c.elements[0].others:
            return _over_pulleys(c)
        g = JointGeometry(c)
        length = alg.sqrt(alg.dot(g.span, g.span) + TINY)
        along = alg.scale(1 / length, g.span)
        velocity = tuple(c.rate(g.span))
        rate = alg.dot(along, velocity)
        across = [alg.dot(way, velocity) for way in _across(along, c.flat)] if "grip" in c.variant else [0.0, 0.0]
        terms = Terms(point=g.point, columns={"length": alg.norm(g.span)})
        _add_stops(c, terms, length, rate, across)
        return terms

    @classmethod
    def columns(cls, dimensions: int) -> list[str]:
        return ["length", "tension", *super().columns(dimensions)]

    @classmethod
    def picture(cls, element: Element, flat: bool) -> list[Piece]:
        return [Cord(element.data["length"])]


def _over_pulleys(c: Context) -> Terms:
    """Its reaction is the pull on its second end alone, though that body may carry pulleys too."""
    route = route_of(c)
    terms = Terms(columns={"length": route.length}, guards=route.guards)
    _add_stops(c, terms, route.length, c.rate([route.length])[0], [0.0, 0.0])
    back = alg.sub(*route.spans[-1])
    pull = alg.scale(terms.columns["tension"] / alg.sqrt(alg.dot(back, back) + TINY), back)
    terms.columns |= components("f", pull) | components("t", alg.ZERO)
    return terms


def _add_stops(c: Context, terms: Terms, length: Scalar, rate: Scalar, across: list[Scalar]) -> None:
    stops = {
        "taut": Stop(c.data.length - length, (-rate, *across)),
        "short": Stop(length - c.data.least, (rate, 0.0, 0.0)),
    }
    settings = c.elements[0].stop_settings
    forces = c.add_stops(terms, [stops[setting.name] for setting in settings])
    terms.columns["tension"] = sum(-setting.side * force for setting, force in zip(settings, forces, strict=False))


def _across(along: Vec, flat: bool) -> list[Vec]:
    """Two directions across a unit vector, with no branch (Duff et al. 2017)."""
    import casadi

    x, y, z = along
    if flat:
        return [(-y, x, 0.0), alg.ZERO]
    sign = casadi.copysign(1, z)
    k = -1 / (sign + z)
    return [(1 + sign * x * x * k, sign * x * y * k, -sign * x), (x * y * k, sign + y * y * k, -y)]
