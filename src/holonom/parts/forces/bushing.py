"""The bushing: a spring and a damper along and about each of three axes."""

from collections.abc import Mapping
from typing import Annotated

from holonom.codegen.symbols import Scalar
from holonom.errors import InputError
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.parts.element import Datum, Element
from holonom.parts.frame import Frame
from holonom.parts.keys import DAMPING, STIFFNESS, Angle, Names, PerAxis, PerTurn, Points, Rpy, Unit, Vector, Written
from holonom.parts.kind import Force, Gains, force_columns, torque_columns
from holonom.parts.picture import Piece, Sleeve
from holonom.parts.stages import Checking, Context, Dice, Placing
from holonom.parts.terms import Load, Terms, components
from holonom.parts.turns import rotation_vector

_GAINS = ("stiffness", "damping", "angular_stiffness", "angular_damping")


class Bushing(Force):
    """A rubber mount. Its energy is ½ dᵀ K d + ½ φᵀ Kφ φ, with d the second point's offset and φ the second body's
    rotation vector, both in its axes. Each stiffness and damping is one number, or one for each axis.
    """

    name = "bushing"

    between: Names
    at: Annotated[Vector, "world, as written"] = None
    points: Annotated[Points, "local"] = None
    angle: Annotated[Angle, "of its axes in 2D"] = None
    rpy: Annotated[Rpy, "of its axes; world, as written; they stay on the first body"] = None
    stiffness: Annotated[PerAxis, STIFFNESS] = None
    damping: Annotated[PerAxis, DAMPING] = None
    angular_stiffness: Annotated[PerTurn, Unit("N m/rad")] = None
    angular_damping: Annotated[PerTurn, Unit("N m s/rad")] = None

    def check(self, where: str, values: Mapping[str, Datum], model: Checking) -> None:
        model.check_between(where, self.between, self.points)
        self.at_most_one(where, "at", "points")
        if values.keys().isdisjoint(_GAINS):
            raise InputError(f"{where}: has no stiffness or damping. Add one of: {', '.join(_GAINS)}.")
        for name in self.between:
            if name in model.particles and not values.keys().isdisjoint(_GAINS[2:]):
                raise InputError(
                    f"{where}: {name} is a particle, which can't turn. Make it a body, or drop the angular keys."
                )

    def place(self, element: Element, mechanism: Placing) -> None:
        mechanism.place_between(element, self.between, self.points, self.at)
        first, second = (mechanism.nodes[i] for i in element.nodes)
        axes = alg.NO_TURN
        angles = (0.0, 0.0, mechanism.or_zero(self.angle)) if self.rpy is None else mechanism.value(self.rpy)
        for axis, angle in zip(alg.IDENTITY, angles, strict=True):
            axes = alg.compose(alg.turn(axis, angle), axes)
        # The bushing's axes in each body's own, as quaternions. They coincide in the pose as written.
        element.data["turns"] = tuple(alg.compose(alg.conjugate(node.quaternion), axes) for node in (first, second))
        element.data["axes"] = tuple(map(first.direction, alg.transpose(alg.rotation_of(axes))))
        element.data["twist"] = second.angle - first.angle
        for key in _GAINS:
            gain = mechanism.or_zero(getattr(self, key))
            element.data[key] = alg.pad(gain) if isinstance(gain, tuple) else (gain,) * 3

    @classmethod
    def law(cls, c: Context) -> Terms:
        (first, second), (a, b), data = c.frames, c.data.arms, c.data
        axes = tuple(map(first.turned, data.axes))[: 2 if c.flat else 3]
        span = alg.sub(second.point(b), first.point(a))
        terms = Terms()
        forces = _resist(c, terms, [alg.dot(axis, span) for axis in axes], data.stiffness, data.damping)
        if c.flat:
            twist = second.attitude[0] - first.attitude[0] - data.twist
            torque = (0.0, 0.0, *_resist(c, terms, [twist], data.angular_stiffness, data.angular_damping))
        else:
            turns = [_attitude(frame, turn) for frame, turn in zip(c.frames, data.turns, strict=True)]
            phi, bend = rotation_vector(alg.compose(alg.conjugate(turns[0]), turns[1]))
            moment = _resist(c, terms, list(phi), data.angular_stiffness, data.angular_damping)
            # φ' = ω − ½ φ × ω + bend φ × (φ × ω), so by virtual power this is the torque along ω.
            across = alg.cross(phi, moment)
            own = alg.add(alg.add(moment, alg.scale(0.5, across)), alg.scale(bend, alg.cross(phi, across)))
            torque = _in_world(axes, own)
        terms.columns = components("f", _in_world(axes, forces)) | components("t", torque)
        return terms

    @classmethod
    def columns(cls, dimensions: int) -> list[str]:
        return force_columns(dimensions) + torque_columns(dimensions)

    @classmethod
    def gains(cls, element: Element) -> list[Gains]:
        stiffness, damping, angular_stiffness, angular_damping = (max(element.data[key]) for key in _GAINS)
        return [Gains(stiffness, damping, False), Gains(angular_stiffness, angular_damping, True)]

    @classmethod
    def picture(cls, element: Element, flat: bool) -> list[Piece]:
        return [Sleeve(element.data["axes"][2])]

    @classmethod
    def example(cls, dice: Dice) -> dict[str, Written] | None:
        axes = {"angle": dice.number(-1, 1)} if dice.dimensions == 2 else {"rpy": dice.vector()}
        stiffness = [10 + 5 * x for x in dice.vector()]
        gains = {"stiffness": stiffness, "damping": 0.2, "angular_stiffness": 3, "angular_damping": 0.05}
        return {"between": dice.bodies, "at": dice.vector()} | axes | gains


def _resist(c: Context, terms: Terms, strains: list[Scalar], stiffness: Vec, damping: Vec) -> Vec:
    """Add a spring and a damper along each strain. Returns their forces."""
    loads = [
        Load(rate, -k * x, -d * rate)
        for x, rate, k, d in zip(strains, c.rate(strains), stiffness, damping, strict=False)
    ]
    terms.loads += loads
    terms.potential += sum(k * x * x for x, k in zip(strains, stiffness, strict=False)) / 2
    return tuple(load.force for load in loads)


def _in_world(axes: tuple[Vec, ...], along: Vec) -> Vec:
    return tuple(sum(alg.times(x, axis[i]) for x, axis in zip(along, axes, strict=True)) for i in range(3))


def _attitude(frame: Frame, turn: Vec) -> Vec:
    return alg.compose(frame.attitude, turn) if frame.turns else turn
