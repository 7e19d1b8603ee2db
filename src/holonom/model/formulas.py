"""Arithmetic on what the user wrote. Numbers give numbers, and expressions give longer expressions."""

import math
from functools import partialmethod

from holonom.codegen.symbols import Scalar
from holonom.expressions import as_term, parse
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.parts.keys import Written


class Formula:
    """An expression, on which arithmetic writes a longer one."""

    def __init__(self, text: str) -> None:
        self.text = text

    def _before(self, sign: str, other: Scalar) -> "Formula":
        return Formula(f"({self} {sign} {other})")

    def _after(self, sign: str, other: Scalar) -> "Formula":
        return Formula(f"(({other}) {sign} {self})")

    __add__, __radd__ = partialmethod(_before, "+"), partialmethod(_after, "+")
    __sub__, __rsub__ = partialmethod(_before, "-"), partialmethod(_after, "-")
    __mul__, __rmul__ = partialmethod(_before, "*"), partialmethod(_after, "*")
    __truediv__, __rtruediv__ = partialmethod(_before, "/"), partialmethod(_after, "/")

    def __neg__(self) -> "Formula":
        return Formula(f"(-{self})")

    def __str__(self) -> str:
        return self.text

    def is_zero(self) -> bool:
        return False


def call(function: str, *arguments: Scalar) -> Scalar:
    """A function that both `math` and the expressions have."""
    if all(map(alg.is_number, arguments)):
        return getattr(math, function)(*arguments)
    return Formula(f"{function}({', '.join(map(str, arguments))})")


def value_of(written: Written) -> Scalar:
    if not isinstance(written, str):
        return written or 0.0
    term = as_term(written) if parse(written).has_units else None
    return Formula(f"({term or written})")


def values_of(written: Written) -> Vec:
    return alg.ZERO if written is None else tuple(map(value_of, written))


def as_written(values: Vec) -> Written:
    if len(values) > 2 and all(map(alg.is_number, values)):
        return alg.tidy(values)
    return tuple(x if alg.is_number(x) else str(x) for x in values)


def turn_about(axis: Vec, angle: Scalar) -> Vec:
    return (call("cos", angle / 2), *alg.scale(call("sin", angle / 2), axis))


def attitude_of(quaternion: Written, rpy: Written) -> Vec:
    """The quaternion, of any length, that one of the two keys gives."""
    if rpy is None:
        return alg.NO_TURN if quaternion is None else values_of(quaternion)
    x, y, z = (turn_about(axis, angle) for axis, angle in zip(alg.IDENTITY, values_of(rpy), strict=True))
    return alg.compose(z, alg.compose(y, x))


def angles_of(quaternion: Vec) -> Vec:
    """Roll, pitch and yaw. Where roll and yaw share an axis, the half angle that is in doubt has no effect."""
    w, x, y, z = quaternion
    a, b, c, d = w - y, x + z, w + y, z - x
    half_sum, half_difference = call("atan2", b, a), call("atan2", d, c)
    pitch = 2 * call("atan2", call("sqrt", c * c + d * d), call("sqrt", a * a + b * b)) - math.pi / 2
    return half_sum - half_difference, pitch, half_sum + half_difference
