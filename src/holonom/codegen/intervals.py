"""Interval arithmetic on a CasADi graph: bounds of its outputs that hold wherever its inputs lie within theirs.

The bounds are symbols themselves, so they compile like any other graph. They are not rounded outwards, which can hide
only what lies within rounding.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import casadi as ca

from holonom.codegen.graphs import apply, walk
from holonom.codegen.lookup_calls import FETCH, SEARCH
from holonom.codegen.symbols import Scalar

HUGE = 1e150  # stands for no bound. Its square is finite, so that no product of bounds is NaN


class Interval(NamedTuple):
    low: Scalar
    high: Scalar

    @classmethod
    def point(cls, value: Scalar) -> "Interval":
        return cls(value, value)

    @property
    def is_point(self) -> bool:
        return self.low is self.high


_EVERYTHING = Interval(ca.SX(-HUGE), ca.SX(HUGE))
_TRUTH = Interval(ca.SX(0), ca.SX(1))
_RISING_NAMES = "EXP EXPM1 TANH ATAN SINH ASINH ERF SIGN FLOOR CEIL TWICE ASSIGN"
_RISING = {getattr(ca, f"OP_{name}") for name in _RISING_NAMES.split()}
# Monotonic on a domain, from its lower end to its upper one.
_DOMAINS = {
    ca.OP_SQRT: (0.0, HUGE),
    ca.OP_LOG: (1e-300, HUGE),
    ca.OP_LOG1P: (-1 + 1e-16, HUGE),
    ca.OP_ASIN: (-1.0, 1.0),
    ca.OP_ACOS: (-1.0, 1.0),
    ca.OP_ACOSH: (1.0, HUGE),
    ca.OP_ATANH: (-1 + 1e-16, 1 - 1e-16),
}
_LOGICAL = {ca.OP_LT, ca.OP_LE, ca.OP_EQ, ca.OP_NE, ca.OP_NOT, ca.OP_AND, ca.OP_OR}


def enclose(function: ca.Function, arguments: Sequence[Interval]) -> list[Interval]:
    """The bounds of a function of one column."""
    return walk(function, arguments, lambda number: Interval.point(ca.SX(number)), _operate)


def magnitude(x: Interval) -> Interval:
    """The bounds of |x|."""
    return Interval(ca.fmax(ca.fmax(x.low, -x.high), 0), ca.fmax(-x.low, x.high))


def _operate(operation: int, arguments: Sequence[Interval]) -> Interval:
    if all(x.is_point for x in arguments):
        return Interval.point(apply(operation, [x.low for x in arguments]))
    x, y = arguments[0], arguments[-1]
    if operation in _RULES:
        return _RULES[operation](x, y)
    if operation in _RISING:
        return _clamped(apply(operation, [x.low]), apply(operation, [x.high]))
    if operation in _DOMAINS:
        first, last = _DOMAINS[operation]
        return _hull([apply(operation, [ca.fmin(ca.fmax(end, first), last)]) for end in x])
    return _TRUTH if operation in _LOGICAL else _EVERYTHING


def _clamped(low: Scalar, high: Scalar) -> Interval:
    return Interval(ca.fmin(ca.fmax(low, -HUGE), HUGE), ca.fmax(ca.fmin(high, HUGE), -HUGE))


def _hull(values: Sequence[Scalar]) -> Interval:
    low = high = values[0]
    for value in values[1:]:
        low, high = ca.fmin(low, value), ca.fmax(high, value)
    return _clamped(low, high)


def _ends(x: Interval) -> Sequence[Scalar]:
    return x[:1] if x.is_point else x


def _product(x: Interval, y: Interval) -> Interval:
    return _hull([a * b for a in _ends(x) for b in _ends(y)])


def _reciprocal(x: Interval) -> Interval:
    if x.is_point:
        return Interval.point(1 / x.low)
    holds_zero = ca.logic_and(x.low <= 0, x.high >= 0)
    return _clamped(ca.if_else(holds_zero, -HUGE, 1 / x.high), ca.if_else(holds_zero, HUGE, 1 / x.low))


def _even(law: Callable[[Scalar], Scalar], x: Interval) -> Interval:
    """Of an even function that rises with |x|."""
    return _clamped(*map(law, magnitude(x)))


def _sine(x: Interval, phase: float) -> Interval:
    """Of sin(x + phase)."""

    def passes(angle: float) -> Scalar:
        return ca.floor((x.high + phase - angle) / math.tau) > ca.floor((x.low + phase - angle) / math.tau)

    low, high = _hull([ca.sin(end + phase) for end in x])
    return Interval(ca.if_else(passes(-math.pi / 2), -1, low), ca.if_else(passes(math.pi / 2), 1, high))


def _power(x: Interval, y: Interval) -> Interval:
    """A negative base has a real power only if the exponent is whole, and that is odd or even."""
    of_size = _hull([ca.power(size, exponent) for size in magnitude(x) for exponent in _ends(y)])
    return Interval(ca.if_else(x.low < 0, -of_size.high, of_size.low), of_size.high)


def _if_else_zero(condition: Interval, x: Interval) -> Interval:
    if condition.is_point:
        return Interval(ca.if_else(condition.low, x.low, 0), ca.if_else(condition.low, x.high, 0))
    return Interval(ca.fmin(x.low, 0), ca.fmax(x.high, 0))


def _fetched(key: Interval, index: Interval) -> Interval:
    """An entry is known only while the index stays within one piece."""
    entry, is_known = apply(FETCH, [key.low, index.low]), index.low == index.high
    return Interval(ca.if_else(is_known, entry, -HUGE), ca.if_else(is_known, entry, HUGE))


_RULES: dict[int, Callable[[Interval, Interval], Interval]] = {
    ca.OP_ADD: lambda x, y: Interval(x.low + y.low, x.high + y.high),
    ca.OP_SUB: lambda x, y: Interval(x.low - y.high, x.high - y.low),
    ca.OP_NEG: lambda x, _: Interval(-x.high, -x.low),
    ca.OP_MUL: _product,
    ca.OP_DIV: lambda x, y: _product(x, _reciprocal(y)),
    ca.OP_INV: lambda x, _: _reciprocal(x),
    ca.OP_SQ: lambda x, _: _even(lambda size: size * size, x),
    ca.OP_COSH: lambda x, _: _even(ca.cosh, x),
    ca.OP_FABS: lambda x, _: magnitude(x),
    ca.OP_SIN: lambda x, _: _sine(x, 0.0),
    ca.OP_COS: lambda x, _: _sine(x, math.pi / 2),
    ca.OP_TAN: lambda x, _: _product(_sine(x, 0.0), _reciprocal(_sine(x, math.pi / 2))),
    ca.OP_ATAN2: lambda _x, _y: Interval(ca.SX(-math.pi), ca.SX(math.pi)),
    ca.OP_POW: _power,
    ca.OP_CONSTPOW: _power,
    ca.OP_FMIN: lambda x, y: Interval(ca.fmin(x.low, y.low), ca.fmin(x.high, y.high)),
    ca.OP_FMAX: lambda x, y: Interval(ca.fmax(x.low, y.low), ca.fmax(x.high, y.high)),
    ca.OP_IF_ELSE_ZERO: _if_else_zero,
    SEARCH: lambda key, x: Interval(*(apply(SEARCH, [key.low, end]) for end in x)),
    FETCH: _fetched,
}
