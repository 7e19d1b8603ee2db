"""The ball joint that has a spring, a damper, armature and a stop."""

import math
from collections.abc import Mapping
from typing import Annotated

from holonom.errors import InputError
from holonom.linalg import algebra as alg
from holonom.parts.element import Datum, Element, StopSetting
from holonom.parts.joints.geometry import JointGeometry
from holonom.parts.joints.kind import IN_TREE
from holonom.parts.joints.spherical import Spherical
from holonom.parts.keys import ANGLE, FreeVector, NotNegative, Positive, Resistance, Share, Unit, Written
from holonom.parts.kind import Gains
from holonom.parts.stages import Checking, Context, Dice, Placing
from holonom.parts.terms import TINY, Load, Stop, Terms
from holonom.parts.turns import rotation_vector


class Socket(Spherical):
    """A ball joint that resists turning, alike about every axis. Its column `.turn` is its angle from rest."""

    name = "socket"
    synonyms = ()
    in_plane = False
    holds_particles = False
    acts_in_tree = True

    stiffness: Annotated[Resistance, Unit("N m/rad")] = None
    damping: Annotated[Resistance, Unit("N m s/rad")] = None
    armature: Annotated[NotNegative, Unit("kg m^2")] = None
    rest_turn: Annotated[
        FreeVector, ANGLE, "the rotation vector that brings the second body to rest; world, as written"
    ] = None
    max_turn: Annotated[Positive, ANGLE, "where a stop ends its turn from rest"] = None
    restitution: Share = None

    def has_limits(self) -> bool:
        return self.max_turn is not None

    def check(self, where: str, values: Mapping[str, Datum], model: Checking) -> None:
        super().check(where, values, model)
        if values.get("max_turn", 0.0) >= math.pi:
            raise InputError(f"{where}.max_turn: no turn from rest is above π. Write it in radians, or leave it out.")

    def place(self, element: Element, mechanism: Placing) -> None:
        super().place(element, mechanism)
        first, second = (mechanism.nodes[node].quaternion for node in element.nodes)
        if self.rest_turn is not None:
            turn = mechanism.value(self.rest_turn)
            angle = alg.sqrt(alg.dot(turn, turn) + TINY)
            second = alg.compose(alg.turn(alg.scale(1 / angle, turn), angle), second)
        element.data["rest"] = alg.compose(alg.conjugate(first), second)
        for key in ("stiffness", "damping", "armature", "max_turn"):
            element.data[key] = mechanism.or_zero(getattr(self, key))
        element.variant += tuple(key for key in ("armature", "max_turn") if getattr(self, key))
        if self.max_turn is not None:
            restitution = mechanism.or_zero(self.restitution)
            element.stop_settings += (StopSetting("high", "turn", -1.0, element.data["max_turn"], restitution),)

    @classmethod
    def law(cls, c: Context) -> Terms:
        g, data = JointGeometry(c), c.data
        terms = Terms(rows=[] if IN_TREE in c.variant else cls.rows(g), point=g.point)
        first, second = (frame.attitude if frame.turns else alg.NO_TURN for frame in c.frames)
        turn, _ = rotation_vector(alg.compose(alg.conjugate(alg.compose(first, data.rest)), second))
        spin = alg.sub(g.second.local_spin, alg.unapply(g.second.rotation, g.first.spin))  # in the second's axes
        inertial = alg.ZERO
        if "armature" in c.variant:
            terms.inertias += [(data.armature * rate, rate) for rate in spin]
            inertial = alg.ZERO if IN_TREE in c.variant else alg.scale(-data.armature, tuple(c.rate(spin)))
        for angle, rate, bias in zip(turn, spin, inertial, strict=True):
            terms.loads.append(Load(rate, -data.stiffness * angle, -data.damping * rate, inertial=bias))
        terms.potential = data.stiffness * alg.dot(turn, turn) / 2
        terms.columns["turn"] = angle = alg.sqrt(alg.dot(turn, turn) + TINY)
        if "max_turn" in c.variant:
            stop = Stop(data.max_turn - angle, (-alg.dot(turn, spin) / angle, 0.0, 0.0))
            if not c.add_stops(terms, [stop]):
                terms.gaps.append(stop.gap)
        return terms

    @classmethod
    def columns(cls, dimensions: int) -> list[str]:
        return ["turn", *super().columns(dimensions)]

    @classmethod
    def gains(cls, element: Element) -> list[Gains]:
        return [Gains(element.data["stiffness"], element.data["damping"], True)]

    @classmethod
    def example_keys(cls, dice: Dice) -> dict[str, Written]:
        keys = {"stiffness": 2, "damping": 0.1, "armature": dice.number(0.01, 0.05), "rest_turn": dice.vector()}
        return super().example_keys(dice) | keys
