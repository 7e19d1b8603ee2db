"""A table's curve on symbols. Its piece is looked up and its polynomial stays symbolic, for its own derivatives."""

from collections.abc import Callable, Mapping
from functools import partial

import casadi as ca

from holonom.codegen.lookup_calls import fetch, search
from holonom.codegen.lookups import Lookup
from holonom.codegen.symbols import Scalar, is_number
from holonom.model.curves import FIRST_COEFFICIENT, ORIGIN, AnyCurve, Curve


def symbolic_tables(
    curves: Mapping[str, AnyCurve], value_of: Callable[[str], Scalar]
) -> dict[str, Callable[[Scalar], Scalar]]:
    """`value_of` works out a point that is written with parameters."""

    def table(curve: AnyCurve, x: Scalar) -> Scalar:
        if isinstance(curve, Curve):
            return value_at(curve, x)
        return value_at(curve.fixed, x) + sum(value_of(y) * value_at(term, x) for y, term in curve.terms.items())

    return {name: partial(table, curve) for name, curve in curves.items()}


def value_at(curve: Curve, x: Scalar) -> Scalar:
    if is_number(x):
        return curve(x)
    if curve.repeats:
        period = curve.last - curve.first
        return _polynomial(curve.pieces, x - period * ca.floor((x - curve.first) / period))
    if curve.is_linear:
        return _polynomial(curve.pieces, x)
    # With fmin and fmax, the slope just at an end would be half of the curve's.
    is_before, is_after = x < curve.first, x > curve.last
    inside = ca.if_else(is_before, curve.first, ca.if_else(is_after, curve.last, x))
    before, after = curve.end_slopes
    beyond = ca.if_else(is_before, before * (x - curve.first), 0) + ca.if_else(is_after, after * (x - curve.last), 0)
    return _polynomial(curve.pieces, inside) + beyond


def _polynomial(pieces: Lookup, x: Scalar) -> Scalar:
    row = pieces.rows[0].tolist()
    if len(pieces.knots):
        piece = search(pieces, x)
        row = [fetch(pieces, piece, k) for k in range(len(row))]
    value = 0.0
    for coefficient in reversed(row[FIRST_COEFFICIENT:]):
        value = value * (x - row[ORIGIN]) + coefficient
    return value


def stair_at(stairs: Lookup, x: Scalar) -> Scalar:
    """The function of `Marks.stairs`, whose floor is the piece that x lies in."""
    piece = search(stairs, x)
    origin, per_width, start, bend = (fetch(stairs, piece, k) for k in range(4))
    s = (x - origin) * per_width
    return piece + start + s / (1 + bend * ca.if_else(s < 0, -s, s))
