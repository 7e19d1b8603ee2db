"""What a key of a part may hold. Its annotation converts what was written, and carries the `Rule` that checks it.

Text after the type is the key's meaning in the reference: `axis: Annotated[Axis, "world, as written"] = None`.
"""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Annotated, Any, Literal, TypeAlias, cast

from pydantic import BeforeValidator, PlainValidator

from holonom.expressions import as_term, parse
from holonom.names import GROUND
from holonom.units import are_alike

# As the user wrote it: a number, an expression, a function, or nested tuples of those. None if it was left out.
Written: TypeAlias = Any
# Turns what was written into numbers or symbols, with the same nesting.
Evaluate: TypeAlias = Callable[[Written], Any]


class Form(Enum):
    NUMBER = auto()
    VECTOR = auto()  # an entry for each dimension
    AXIS = auto()  # a vector, which in the plane may have a z too
    SPIN = auto()  # one number in the plane, and a vector in space
    VECTORS = auto()  # two vectors
    ACROSS = auto()  # one number, or one for each of a section's y and z
    INTERVAL = auto()
    EXTENT = auto()  # along x and y
    ANGLE = auto()  # in the plane only
    RPY = auto()
    QUATERNION = auto()
    COLOR = auto()
    FACTORS = auto()  # one number, or in space one for each axis
    INERTIA = auto()  # the same, or in space a matrix
    PER_AXIS = auto()  # one number, or one for each dimension
    NAMES = auto()  # two names
    OUTLINE = auto()  # any number of points in the plane
    OUTLINES = auto()  # a list of those
    WAYPOINTS = auto()  # two or more points


class Bounds(Enum):
    ANY = auto()
    POSITIVE = auto()
    NOT_NEGATIVE = auto()
    RESISTING = auto()  # a negative value is allowed, with a warning
    DIRECTION = auto()  # not of zero length
    SHARE = auto()  # from 0 to 1
    SIGN = auto()  # -1, 0 or 1


@dataclass(frozen=True)
class Rule:
    form: Form = Form.NUMBER
    bounds: Bounds = Bounds.ANY
    live: bool = False  # it may use t and columns, or be a Python function
    of_time_only: bool = False  # live, but with no columns
    defaults_to_zero: bool = True  # if not, a key that was left out has no value to vary
    is_free: bool = False  # a vector that is no point, so it turns with its frame but doesn't shift
    may_be_huge: bool = False  # as a way to say that there is no limit


@dataclass(frozen=True)
class Unit:
    """The kind of a key's value, as its SI unit: `radius: Annotated[Positive, LENGTH]`. A key with none takes any."""

    si: str  # empty for a plain number
    turning: str | None = None  # in its place, on a joint that turns. A constraint goes by its second joint
    per_size: bool = False  # it is per volume, per area in the plane, or per length for a shape that has no volume


PLAIN, LENGTH, ANGLE, TIME, MASS = Unit(""), Unit("m"), Unit("rad"), Unit("s"), Unit("kg")
SPEED, ANGULAR_SPEED, FORCE, TORQUE = Unit("m/s"), Unit("rad/s"), Unit("N"), Unit("N m")
STIFFNESS, DAMPING, DENSITY = Unit("N/m"), Unit("N s/m"), Unit("kg", per_size=True)
JOINT_POSITION, JOINT_SPEED, JOINT_EFFORT = Unit("m", "rad"), Unit("m/s", "rad/s"), Unit("N", "N m")


def to_number(value: object) -> float | str:
    """A finite float, or the text of an expression that uses names, tables or units."""
    if isinstance(value, str):
        expression = parse(value)
        if expression.names or expression.tables:
            return value
        number = expression.number(float)
        return value if expression.has_units else number
    if type(value) is not float and (isinstance(value, bool) or not isinstance(value, numbers.Real)):
        raise ValueError(f"{_shown(value)} is not a number. Write a number, or an expression in quotes.")
    if not -1e300 < cast(float, value) < 1e300:
        raise ValueError(f"{_shown(value)} is not a finite number, or is too large. Write one below 1e300.")
    return float(cast(float, value))


def to_plain(value: object) -> float | str:
    """The same where any kind of unit will do, so that only the number in SI is kept."""
    number = to_number(value)
    if isinstance(number, str) and not (parse(number).names or parse(number).tables):
        return parse(number).number(float)
    return number


def _shown(value: object) -> str:
    if isinstance(value, int) and abs(value) > 1e300:
        return str(math.inf)
    return repr(value)[:60]


def _to_tuple(value: Written, entry: Callable[[Written], Written]) -> tuple[Written, ...]:
    if isinstance(value, str | dict) or not hasattr(value, "__iter__") or getattr(value, "ndim", 1) == 0:
        raise ValueError(f"{_shown(value)} is not a list. Write its entries in square brackets.")
    return tuple(map(entry, value))


def to_vector(value: Written) -> tuple[float | str, ...]:
    return _to_tuple(value, to_number)


def _to_tensor(value: Written, depth: int) -> Written:
    """A number, a vector or a matrix."""
    if depth == 0 or isinstance(value, str) or not hasattr(value, "__iter__"):
        return to_number(value)
    return _to_tuple(value, lambda entry: _to_tensor(entry, depth - 1))


def _pair_of(entry: Callable[[Written], Written]) -> PlainValidator:
    def convert(value: Written) -> tuple[Written, ...]:
        pair = _to_tuple(value, entry)
        if len(pair) != 2:
            raise ValueError(f"needs two entries, not {len(pair)}.")
        return pair

    return PlainValidator(convert)


def _to_grid(value: Written) -> tuple[Written, ...]:
    """At least two rows of at least two plain numbers."""
    rows = _to_tuple(value.tolist() if hasattr(value, "tolist") else value, _to_plain_row)
    for number, row in enumerate(rows, 1):
        if len(row) != len(rows[0]):
            raise ValueError(f"row {number} has {len(row)} entries, but row 1 has {len(rows[0])}. Make them equal.")
    if len(rows) < 2 or len(rows[0]) < 2:
        raise ValueError("needs at least two rows of two numbers, as in [[0, 0], [0, 0.1]].")
    return rows


def _to_plain_row(value: Written) -> tuple[float | str, ...]:
    row = _to_tuple(value, to_plain)
    if str in set(map(type, row)):
        raise ValueError("its entries can't use parameters. Write numbers.")
    return row


def _to_series(value: Written) -> tuple[float | str, ...]:
    """Plain numbers or expressions of parameters, of which there may be very many."""
    listed = value.tolist() if hasattr(value, "tolist") else value
    entries = tuple(listed) if isinstance(listed, list | tuple) else _to_tuple(listed, lambda entry: entry)
    if set(map(type, entries)) == {float} and math.isfinite(sum(entries)):
        return entries
    found = []
    for place, entry in enumerate(entries, 1):
        try:
            number = to_plain(entry)
        except ValueError as error:
            raise ValueError(f"entry {place}: {error}") from None
        if isinstance(number, str) and parse(number).tables:
            raise ValueError(f"entry {place} calls a table. Use only numbers and parameters.")
        found.append(number)
    _check_one_kind(entries)
    return tuple(found)


def _check_one_kind(entries: tuple[Written, ...]) -> None:
    units = [unit for x in entries if isinstance(x, str) and as_term(x) for unit in parse(x).units]
    for unit in dict.fromkeys(units):
        if not are_alike(unit, units[0]):
            raise ValueError(f'has entries in "{units[0]}" and in "{unit}", which are of two kinds. Correct the unit.')


def _to_header(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{_shown(value)} is not a header. Write the column's name in quotes.")
    return value.strip()


def _to_outline(value: Written) -> tuple[Written, ...]:
    points = _to_tuple(value.tolist() if hasattr(value, "tolist") else value, to_vector)
    for number, point in enumerate(points, 1):
        if len(point) != 2:
            raise ValueError(f"point {number} has {len(point)} entries. Write each as [x, y].")
    if len(points) < 3:
        raise ValueError(f"an outline has {len(points)} points. Give it at least three.")
    return points


def _to_outlines(value: Written) -> tuple[Written, ...]:
    lists = _to_tuple(value, lambda entry: _to_tensor(entry, 2))
    if any(not isinstance(entry, tuple) or (entry and not isinstance(entry[0], tuple)) for entry in lists):
        raise ValueError("needs a list of outlines, each a list of points, as in [[[0, 0], [1, 0], [0, 1]]].")
    return tuple(map(_to_outline, lists))


def _to_waypoints(value: Written) -> tuple[Written, ...]:
    points = _to_tuple(value.tolist() if hasattr(value, "tolist") else value, to_vector)
    for text in (x for point in points for x in point if isinstance(x, str)):
        if isinstance(to_plain(text), str):
            raise ValueError(f'its points can\'t use parameters, as "{text}" does. Write numbers.')
    if len(points) < 2:
        raise ValueError("needs at least two points, as in [[0, 0], [1, 0.5]].")
    return points


def _to_name(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{_shown(value)} is not a name. Write the name in quotes.")
    return GROUND if value.lower() == GROUND else value


def fold(value: Written) -> Written:
    """Fixed words ignore letter case."""
    return value.strip().lower() if isinstance(value, str) else value


def _or_function(convert: Callable[[Written], Written]) -> PlainValidator:
    return PlainValidator(lambda value: value if callable(value) else convert(value))


_NUMBER = PlainValidator(to_number)
_VECTOR = PlainValidator(to_vector)
_TENSOR = PlainValidator(lambda value: _to_tensor(value, 2))
_LIVE_TENSOR = _or_function(lambda value: _to_tensor(value, 1))
Word = BeforeValidator(fold)

Number = Annotated[Written, _NUMBER, Rule()]
Positive = Annotated[Written, _NUMBER, Rule(bounds=Bounds.POSITIVE, defaults_to_zero=False)]
Longest = Annotated[Written, _NUMBER, Rule(bounds=Bounds.POSITIVE, defaults_to_zero=False, may_be_huge=True)]
NotNegative = Annotated[Written, _NUMBER, Rule(bounds=Bounds.NOT_NEGATIVE)]
Amount = Annotated[Written, _NUMBER, Rule(bounds=Bounds.NOT_NEGATIVE, defaults_to_zero=False)]
Resistance = Annotated[Written, _NUMBER, Rule(bounds=Bounds.RESISTING)]
Share = Annotated[Written, _NUMBER, Rule(bounds=Bounds.SHARE), PLAIN]
Sign = Annotated[Written, _NUMBER, Rule(bounds=Bounds.SIGN), PLAIN]
Angle = Annotated[Written, _NUMBER, Rule(Form.ANGLE), ANGLE]

Vector = Annotated[Written, _VECTOR, Rule(Form.VECTOR), LENGTH]  # a point
FreeVector = Annotated[Written, _VECTOR, Rule(Form.VECTOR, is_free=True)]
Edges = Annotated[Written, _VECTOR, Rule(Form.VECTOR, Bounds.POSITIVE), LENGTH]
Direction = Annotated[Written, _VECTOR, Rule(Form.VECTOR, Bounds.DIRECTION)]
Axis = Annotated[Written, _VECTOR, Rule(Form.AXIS, Bounds.DIRECTION)]
Rpy = Annotated[Written, _VECTOR, Rule(Form.RPY), ANGLE]
Quaternion = Annotated[Written, _VECTOR, Rule(Form.QUATERNION, Bounds.DIRECTION), PLAIN]
Color = Annotated[Written, _VECTOR, Rule(Form.COLOR), PLAIN]
Spin = Annotated[Written, _TENSOR, Rule(Form.SPIN)]
Factors = Annotated[Written, _TENSOR, Rule(Form.FACTORS, defaults_to_zero=False)]
PerAxis = Annotated[Written, _TENSOR, Rule(Form.PER_AXIS, Bounds.NOT_NEGATIVE)]
PerTurn = Annotated[Written, _TENSOR, Rule(Form.FACTORS, Bounds.NOT_NEGATIVE)]
Inertia = Annotated[Written, _TENSOR, Rule(Form.INERTIA, defaults_to_zero=False), Unit("kg m^2")]

Across = Annotated[Written, _TENSOR, Rule(Form.ACROSS, Bounds.POSITIVE, defaults_to_zero=False)]
Moments = Annotated[Written, _TENSOR, Rule(Form.SPIN, Bounds.POSITIVE, defaults_to_zero=False)]
Points = Annotated[Written, _pair_of(to_vector), Rule(Form.VECTORS), LENGTH]
Directions = Annotated[Written, _pair_of(to_vector), Rule(Form.VECTORS, Bounds.DIRECTION)]
Interval = Annotated[Written, _pair_of(to_number), Rule(Form.INTERVAL, defaults_to_zero=False, may_be_huge=True)]
Extent = Annotated[Written, _pair_of(to_number), Rule(Form.EXTENT, Bounds.POSITIVE), LENGTH]
Corners = Annotated[Written, PlainValidator(_to_outline), Rule(Form.OUTLINE, defaults_to_zero=False), LENGTH]
CornerLists = Annotated[Written, PlainValidator(_to_outlines), Rule(Form.OUTLINES, defaults_to_zero=False), LENGTH]
Waypoints = Annotated[Written, PlainValidator(_to_waypoints), Rule(Form.WAYPOINTS, defaults_to_zero=False), LENGTH]
Grid = Annotated[Written, PlainValidator(_to_grid)]
Series = Annotated[Written, PlainValidator(_to_series)]
Headers = Annotated[Written, _pair_of(_to_header)]

Live = Annotated[Written, _or_function(to_number), Rule(live=True)]
OfTime = Annotated[Written, _or_function(to_number), Rule(live=True, of_time_only=True)]
LiveVector = Annotated[Written, _LIVE_TENSOR, Rule(Form.VECTOR, live=True)]
LiveSpin = Annotated[Written, _LIVE_TENSOR, Rule(Form.SPIN, live=True)]

Name = Annotated[str, PlainValidator(_to_name)]
Names = Annotated[Written, _pair_of(_to_name), Rule(Form.NAMES)]
Axes = Annotated[Literal["world", "local"], Word]
