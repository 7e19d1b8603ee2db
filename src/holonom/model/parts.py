"""The parts of a model as frozen records. Each attribute is a key of the model file; None means not stated."""

import math
import numbers
from collections.abc import Callable
from typing import Annotated, Any, Literal, cast

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainValidator

from holonom.model.expressions import parse
from holonom.model.names import GROUND

SYNONYMS = {"hinge": "revolute", "slider": "prismatic", "ball": "spherical", "weld": "fixed"}


def to_number(value: Any) -> float | str:
    """A finite float, or the text of an expression that uses names."""
    if isinstance(value, str):
        expression = parse(value)
        return value if expression.names else expression.number(float)
    if type(value) is not float and (isinstance(value, bool) or not isinstance(value, numbers.Real)):
        raise ValueError(f"{_shown(value)} is not a number. Write a number, or an expression in quotes.")
    if not -1e300 < cast(float, value) < 1e300:
        raise ValueError(f"{_shown(value)} is not a finite number. Write a finite one.")
    return float(value)


def _shown(value: Any) -> str:
    if isinstance(value, int) and abs(value) > 1e300:
        return str(math.inf)
    return repr(value)[:60]


def _to_tuple(value: Any, entry: Callable[[Any], Any]) -> tuple[Any, ...]:
    if isinstance(value, str | dict) or not hasattr(value, "__iter__") or getattr(value, "ndim", 1) == 0:
        raise ValueError(f"{_shown(value)} is not a list. Write its entries in square brackets.")
    return tuple(map(entry, value))


def to_vector(value: Any) -> tuple[float | str, ...]:
    return _to_tuple(value, to_number)


def _to_tensor(value: Any, depth: int) -> Any:
    """A number, a vector or a matrix."""
    if depth == 0 or isinstance(value, str) or not hasattr(value, "__iter__"):
        return to_number(value)
    return _to_tuple(value, lambda entry: _to_tensor(entry, depth - 1))


def _pair_of(entry: Callable[[Any], Any]) -> PlainValidator:
    def convert(value: Any) -> tuple[Any, ...]:
        pair = _to_tuple(value, entry)
        if len(pair) != 2:
            raise ValueError(f"needs two entries, not {len(pair)}.")
        return pair

    return PlainValidator(convert)


def _to_name(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{_shown(value)} is not a name. Write the name in quotes.")
    return GROUND if value.lower() == GROUND else value


def _fold(value: Any) -> Any:
    return SYNONYMS.get(value.strip().lower(), value.strip().lower()) if isinstance(value, str) else value


def _to_shapes(value: Any) -> Any:
    return tuple(value) if isinstance(value, list | tuple) else (value,)


Number = Annotated[Any, PlainValidator(to_number)]
Vector = Annotated[Any, PlainValidator(to_vector)]
Tensor = Annotated[Any, PlainValidator(lambda value: _to_tensor(value, 2))]
Live = Annotated[Any, PlainValidator(lambda value: value if callable(value) else to_number(value))]
LiveTensor = Annotated[Any, PlainValidator(lambda value: value if callable(value) else _to_tensor(value, 1))]
Name = Annotated[str, PlainValidator(_to_name)]
Names = Annotated[Any, _pair_of(_to_name)]
Vectors = Annotated[Any, _pair_of(to_vector)]
Range = Annotated[Any, _pair_of(to_number)]
Word = BeforeValidator(_fold)
Frame = Annotated[Literal["world", "local"], Word]
JointType = Literal[
    "revolute", "prismatic", "cylindrical", "screw", "spherical", "universal", "planar", "fixed", "distance", "rope"
]


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def stated(self) -> dict[str, Any]:
        """The keys that were given, with their values."""
        return {key: value for key, value in self.__dict__.items() if key in self.model_fields_set}


class Shape(Part):
    """A solid, placed in its body's local axes. It may carry its own mass or density."""

    type: Annotated[Literal["box", "sphere", "cylinder", "capsule", "rod", "mesh"], Word]
    size: Vector = None
    radius: Number = None
    length: Number = None
    file: str | None = None
    scale: Tensor = None
    position: Vector = None
    angle: Number = None
    quaternion: Vector = None
    rpy: Vector = None
    mass: Number = None
    density: Number = None
    color: Vector = None


Shapes = Annotated[tuple[Shape, ...], BeforeValidator(_to_shapes)]


class Surface(Part):
    friction: Number = None
    restitution: Number = None


class Solid(Surface):
    collide: bool = True


class Particle(Solid):
    mass: Number
    position: Vector = None
    velocity: Vector = None
    radius: Number = None


class Body(Solid):
    mass: Number = None
    density: Number = None
    shape: Shapes = ()
    visual: Shapes = ()  # drawn in place of `shape`, with no mass and no contact
    inertia: Tensor = None
    check_inertia: bool = True  # if false, a negative principal moment is only a warning
    center_of_mass: Vector = None
    position: Vector = None
    velocity: Vector = None
    angle: Number = None
    quaternion: Vector = None
    rpy: Vector = None
    angular_velocity: Tensor = None


class Joint(Part):
    type: Annotated[JointType, Word]
    between: Names
    at: Vector = None
    points: Vectors = None
    axis: Vector = None
    axes: Vectors = None
    pitch: Number = None
    length: Number = None
    max_length: Number = None
    min_length: Number = None
    grip: bool = False  # a rope that snaps taut also stops the motion across it
    position: Number = None
    velocity: Number = None
    limits: Range = None
    restitution: Number = None
    friction: Number = None
    armature: Number = None
    stiffness: Number = None
    rest_position: Number = None
    damping: Number = None
    effort: Live = None
    motion: Live = None


class Spring(Part):
    type: Annotated[Literal["spring"], Word] = "spring"
    between: Names
    points: Vectors = None
    stiffness: Number = None
    damping: Number = None
    rest_length: Number = None


class Force(Part):
    type: Annotated[Literal["force"], Word] = "force"
    on: Name
    point: Vector = None
    value: LiveTensor
    frame: Frame = "world"


class Torque(Part):
    type: Annotated[Literal["torque"], Word] = "torque"
    on: Name
    value: LiveTensor
    frame: Frame = "world"


class Drag(Part):
    type: Annotated[Literal["drag"], Word] = "drag"
    on: Name
    linear: Number = None
    quadratic: Number = None
    wind: LiveTensor = None


class Equation(Part):
    type: Annotated[Literal["equation"], Word] = "equation"
    equation: Live


class Rolling(Part):
    type: Annotated[Literal["rolling"], Word] = "rolling"
    on: Name
    radius: Number
    center: Vector = None
    axis: Vector = None
    point: Vector = None
    normal: Vector


class Gear(Part):
    """Couples two joints: second position = ratio * first position + offset."""

    type: Annotated[Literal["gear"], Word] = "gear"
    between: Names
    ratio: Number
    offset: Number = None


class Pair(Surface):
    between: Names
    collide: bool = True


class Contact(Surface):
    """The default friction and restitution, and the pairs that have their own."""

    pairs: tuple[Pair, ...] = ()


class Plane(Surface):
    normal: Vector
    point: Vector = None


class Probe(Part):
    on: Name
    point: Vector = None


class Event(Part):
    when: Live
    direction: Number = 0.0
    stop: bool = False


class RunSettings(Part):
    until: Number = None
    every: Number = None
    method: Annotated[str | None, Word] = None
    stabilize: Annotated[Literal["none", "baumgarte", "projection"] | None, Word] = None
    coordinates: Annotated[Literal["auto", "cartesian", "joint"] | None, Word] = None
    dt: Number = None
    tol: Number = None
    options: dict[str, Any] | None = None


FORCES: dict[str, type[Part]] = {"spring": Spring, "force": Force, "torque": Torque, "drag": Drag}
CONSTRAINTS: dict[str, type[Part]] = {"equation": Equation, "rolling": Rolling, "gear": Gear}
SCALAR_JOINTS = ("revolute", "prismatic", "screw")
LIVE_KEYS = frozenset({"effort", "motion", "value", "wind", "equation", "when"})
TEXT_KEYS = frozenset(
    {"type", "between", "on", "frame", "file", "collide", "grip", "check_inertia", "stop", "method", "stabilize"}
)
