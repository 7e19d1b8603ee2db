"""The records of the tables that have no kinds. Each attribute is a key of the model file; None means not stated."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import PlainValidator

from holonom.errors import InputError
from holonom.names import GROUND
from holonom.parts.beams.beam import BeamKeys
from holonom.parts.beams.section import Section as Section
from holonom.parts.joints.kind import Joint as Joint
from holonom.parts.keys import (
    ANGULAR_SPEED,
    DENSITY,
    LENGTH,
    MASS,
    PLAIN,
    SPEED,
    TIME,
    Amount,
    Angle,
    Direction,
    FreeVector,
    Inertia,
    Live,
    Name,
    Names,
    NotNegative,
    Number,
    Positive,
    Quaternion,
    Rpy,
    Share,
    Sign,
    Spin,
    Unit,
    Vector,
    Word,
    Written,
)
from holonom.parts.keys import to_number as to_number
from holonom.parts.keys import to_vector as to_vector
from holonom.parts.record import NestedError
from holonom.parts.record import Part as Part
from holonom.parts.registry import SHAPES
from holonom.parts.shapes.kind import Shape as Shape


def _to_shapes(value: Written) -> tuple[Shape, ...]:
    shapes = []
    for entry in value if isinstance(value, list | tuple) else (value,):
        if not isinstance(entry, Shape | Mapping):
            raise ValueError('write it as a table, such as { type = "sphere", radius = 0.1 }.')
        try:
            shapes.append(entry if isinstance(entry, Shape) else SHAPES.make("", entry))
        except InputError as error:
            raise NestedError(str(error)) from None
    return tuple(shapes)


Shapes = Annotated[tuple[Shape, ...], PlainValidator(_to_shapes)]


class Surface(Part):
    friction: Annotated[NotNegative, PLAIN] = None
    restitution: Share = None


class Solid(Surface):
    collide: bool = True


class Particle(Solid):
    mass: Annotated[Amount, MASS]
    position: Vector = None
    velocity: Annotated[FreeVector, SPEED] = None
    radius: Annotated[Amount, LENGTH] = None


class Body(Solid):
    mass: Annotated[Amount, MASS] = None
    density: Annotated[Amount, DENSITY] = None
    shape: Shapes = ()
    visual: Shapes = ()  # drawn in place of `shape`, with no mass and no contact
    inertia: Inertia = None
    check_inertia: bool = True  # if false, a negative principal moment is only a warning
    center_of_mass: Annotated[Vector, "local"] = None
    position: Vector = None
    velocity: Annotated[FreeVector, SPEED] = None
    angle: Angle = None
    quaternion: Quaternion = None
    rpy: Rpy = None
    angular_velocity: Annotated[Spin, ANGULAR_SPEED] = None

    def colliding_shapes(self) -> list[Shape]:
        """A shape's own `collide` wins over its body's."""
        return [shape for shape in self.shape if (self.collide if shape.collide is None else shape.collide)]


class Beam(Solid, BeamKeys):
    """Its nodes count among the bodies of the model."""


def _to_places(value: Written) -> tuple[int, int]:
    if not isinstance(value, list | tuple) or [type(x) for x in value] != [int, int] or min(value) < 0:
        raise ValueError("write the place of each shape in its body's list, counted from 0, as in [0, 2].")
    return value[0], value[1]


class Compliant(Surface):
    """With a stiffness, contact is compliant."""

    stiffness: Positive = None
    exponent: Annotated[Positive, PLAIN] = None
    dissipation: Annotated[NotNegative, Unit("s/m")] = None
    slip_speed: Annotated[Positive, SPEED] = None


class Pair(Compliant):
    name: str | None = None  # gives it columns
    between: Names
    shapes: Annotated[tuple[int, int] | None, PlainValidator(_to_places)] = None  # if only one shape of each is meant
    collide: bool = True


class Contact(Compliant):
    """The default coefficients, and the pairs that have their own."""

    pairs: tuple[Pair, ...] = ()


class Plane(Surface):
    normal: Direction
    point: Vector = None


class Probe(Part):
    on: Name
    point: Annotated[Vector, "local"] = None


class Event(Part):
    when: Live
    direction: Sign = 0.0
    stop: bool = False


class Assembly(Part):
    """Another file's parts, under a prefix."""

    file: str
    parameters: dict[str, Written] | None = None
    position: Vector = None
    angle: Angle = None
    rpy: Rpy = None
    on: Name = GROUND  # the body that stands for its ground
    floating: bool = False
    keyframe: str | int | None = None


class State(Part):
    """A first-order state, such as a motor's current. Its name is its column."""

    rate: Live
    start: Number = None


class RunSettings(Part):
    until: Annotated[Positive, TIME] = None
    every: Annotated[Positive, TIME] = None
    method: Annotated[str | None, Word] = None
    stabilize: Annotated[Literal["none", "baumgarte", "projection"] | None, Word] = None
    coordinates: Annotated[Literal["auto", "cartesian", "joint"] | None, Word] = None
    dt: Annotated[Positive, TIME] = None
    tol: Annotated[Positive, PLAIN] = None
    options: dict[str, Written] | None = None


# A pickle of release 0.1 looks for these kinds here. `pickles.py` then makes the parts again from their keys.
Spring = Force = Torque = Drag = Equation = Rolling = Gear = Part
