"""The gear."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Annotated

from holonom.codegen.symbols import Scalar
from holonom.errors import InputError
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.parts.element import Datum, Element, StopSetting
from holonom.parts.keys import ANGLE, JOINT_POSITION, Amount, Extent, Names, NotNegative, Number, Share, Written
from holonom.parts.kind import Constraint
from holonom.parts.picture import Piece, Teeth
from holonom.parts.stages import Checking, Context, Dice, Placing
from holonom.parts.terms import Row, Stop, Terms

_PRESSURE_ANGLE = math.radians(20)
_MISFIT = 5e-3  # of the distance between the axes, which allows for rounded digits


class Gear(Constraint):
    """It couples two joints: second = `ratio` × first + `offset`. Its multiplier is the effort on the second.
    With `radii` it is a pair of spur gears, whose tooth force loads the bearings.
    """

    name = "gear"

    between: Annotated[Names, "two joints"]
    ratio: Number = None
    offset: Annotated[Number, JOINT_POSITION] = None
    radii: Annotated[Extent, "of the pitch circles, in place of `ratio`"] = None
    pressure_angle: Annotated[Amount, ANGLE, "20° by default"] = None
    internal: Annotated[bool, "the larger gear is a ring"] = False
    backlash: Annotated[NotNegative, JOINT_POSITION, "the second joint's whole free play"] = None
    restitution: Share = None

    def needs_contact(self) -> list[str]:
        return [".backlash"] if self.backlash else []

    def not_linear(self) -> str:
        if not self.backlash:
            return ""
        return (
            f"{' and '.join(self.between)} are not coupled in the linear model, since the teeth lie within their "
            "backlash. Remove that to have them in mesh."
        )

    def check_keys(self, where: str, dimensions: int) -> None:
        super().check_keys(where, dimensions)
        self.at_most_one(where, "ratio", "radii")
        if self.ratio is None and self.radii is None:
            raise InputError(f"{where}: ratio is missing. Add it, or the radii of two spur gears.")
        if self.radii is None and (self.internal or self.pressure_angle is not None):
            key = "internal" if self.internal else "pressure_angle"
            raise InputError(f"{where}.{key}: is for spur gears. Give their radii in place of ratio, or remove it.")
        if self.restitution is not None and self.backlash is None:
            raise InputError(f"{where}.restitution: teeth bounce only across a backlash. Add one, or remove this.")

    def check(self, where: str, values: Mapping[str, Datum], model: Checking) -> None:
        for name in self.between:
            model.check_scalar_joint(f"{where}.between", name)
        if self.between[0] == self.between[1]:
            raise InputError(f'{where}.between: couples "{self.between[0]}" to itself. Name two different joints.')
        if self.radii is not None:
            self._check_spur_gears(where, values, model)

    def _check_spur_gears(self, where: str, values: Mapping[str, Datum], model: Checking) -> None:
        first, second = joints = [model.joints[name] for name in self.between]
        for name, joint in zip(self.between, joints, strict=True):
            if not joint.repeats:
                raise InputError(
                    f"{where}.radii: {name} is a {joint.name} joint, and a spur gear only turns. Use ratio."
                )
        if first.between[0] != second.between[0]:
            raise InputError(
                f"{where}.radii: the gears need one carrier, but {self.between[0]} is on {first.between[0]} and "
                f"{self.between[1]} on {second.between[0]}. Write both joints as between = [carrier, gear]."
            )
        if values.get("pressure_angle", 0.0) > math.radians(60):
            angle = values["pressure_angle"]
            raise InputError(f'{where}.pressure_angle: is {angle:g} rad, which is over 60°. Write it as "20 deg".')
        if self.internal and values["radii"][0] == values["radii"][1]:
            raise InputError(f"{where}.radii: are equal, so neither gear fits inside the other. Make the ring larger.")

    def place(self, element: Element, mechanism: Placing) -> None:
        element.couples = self.between
        element.variant = self.between
        element.data["offset"] = mechanism.or_zero(self.offset)
        if self.radii is None:
            element.data["ratio"] = mechanism.value(self.ratio)
        else:
            self._place_spur_gears(element, mechanism)
        if self.backlash:
            element.others = tuple(node for name in self.between for node in mechanism.joint(name).nodes)
            element.data["half_play"] = half = mechanism.value(self.backlash) / 2
            restitution = mechanism.or_zero(self.restitution)
            element.stop_settings = (
                StopSetting("low", "play", 1.0, -half, restitution),
                StopSetting("high", "play", -1.0, half, restitution),
            )

    def _place_spur_gears(self, element: Element, mechanism: Placing) -> None:
        """The teeth meet midway between the joints' points along the axes. Vectors are kept in the carrier's axes."""
        first, second = joints = [mechanism.joint(name) for name in self.between]
        (r1, r2), axis = mechanism.value(self.radii), second.axes[2]
        apart = alg.sub(second.ends[0], first.ends[0])
        rise = alg.dot(apart, axis)
        across = alg.sub(apart, alg.scale(rise, axis))
        alike = alg.dot(first.axes[2], axis)
        _check_mesh(element, alike, alg.norm(across), r1 - r2 if self.internal else r1 + r2)
        onward = alg.unit(across)
        # The teeth meet on the side of the second gear that faces the first's axis, unless that is a ring's.
        side = (r1 - r2) / alg.norm((r1 - r2,)) if self.internal else -1.0
        carrier = mechanism.nodes[second.nodes[0]]
        lever = alg.scale(side * r2, onward)
        pitch_point = alg.add(second.ends[0], alg.sub(lever, alg.scale(rise / 2, axis)))
        angle = _PRESSURE_ANGLE if self.pressure_angle is None else mechanism.value(self.pressure_angle)
        parting = alg.sin(angle) / alg.cos(angle) / r2
        element.nodes = (second.nodes[0],)
        element.variant += ("spur",)
        element.data |= {
            "ratio": alike / alg.norm((alike,)) * (r1 if self.internal else -r1) / r2,
            "arm": carrier.arm(carrier.to_local(pitch_point)),
            "axis": carrier.direction(axis),
            "driving": carrier.direction(alg.scale(1 / r2**2, alg.cross(axis, lever))),
            "parting": carrier.direction(alg.scale(-parting if self.internal else parting, onward)),
        }
        ring = (
            (0 if mechanism.number(self.radii[0]) > mechanism.number(self.radii[1]) else 1) if self.internal else None
        )
        element.extra = Teeth(tuple(joints), (r1, r2), ring)

    @classmethod
    def law(cls, c: Context) -> Terms:
        first, second = map(c.joint_columns, c.elements[0].couples)
        position, rate = (second[key] - c.data.ratio * first[key] for key in ("position", "velocity"))
        play, terms = position - c.data.offset, Terms()
        if c.elements[0].stop_settings:
            stops = [Stop(c.data.half_play + side * play, (side * rate, 0.0, 0.0)) for side in (1.0, -1.0)]
            low, high = c.add_stops(terms, stops) or (0.0, 0.0)
            terms.columns |= {"play": play, "multiplier": low - high}
        else:
            terms.rows.append(Row(play, rate, unit=""))
        if "spur" in c.variant[2:]:
            (carrier,) = c.frames
            terms.point, terms.axis = carrier.point(c.data.arm), carrier.turned(c.data.axis)
            terms.tooth_force = partial(_tooth_force, carrier.turned(c.data.driving), carrier.turned(c.data.parting))
        return terms

    @classmethod
    def columns(cls, dimensions: int) -> list[str]:
        return ["multiplier"]

    def own_columns(self, dimensions: int) -> list[str]:
        optional = {"force": self.radii, "play": self.backlash}
        return self.columns(dimensions) + [column for column, key in optional.items() if key]

    @classmethod
    def picture(cls, element: Element, flat: bool) -> list[Piece]:
        return [element.extra] if element.extra else []

    @classmethod
    def example(cls, dice: Dice) -> dict[str, Written] | None:
        if len(dice.scalar_joints) < 2:
            return None
        return {"between": dice.scalar_joints[:2], "ratio": dice.number(0.5, 2)}


def _tooth_force(driving: Vec, parting: Vec, torque: Scalar) -> Vec:
    """On the second gear: torque / r along the pitch line, and tan φ of that apart, whichever flank bears."""
    return alg.add(alg.scale(torque, driving), alg.scale(alg.larger(torque, -torque), parting))


def _check_mesh(element: Element, alike: Scalar, distance: Scalar, needed: Scalar) -> None:
    """`alike` is the cosine between the axes."""
    joints = " and ".join(element.couples)
    parallel = alike**2 - (1 - 1e-6) ** 2
    fit = (_MISFIT * needed) ** 2 - (distance - alg.norm((needed,))) ** 2
    element.margins = (parallel, fit)
    if alg.is_number(parallel) and parallel < 0:
        raise InputError(f"{element.path}.radii: the axes of {joints} are not parallel. Make them so, or use ratio.")
    if alg.is_number(fit) and fit < 0:
        raise InputError(
            f"{element.path}.radii: these gears mesh with their axes {abs(needed):.6g} m apart, but those of {joints} "
            f"are {distance:.6g} m apart. Change the radii, or move a joint."
        )
