"""Where a ray first meets a solid. The ray is o + t d with t ≥ 0 and d of length 1, in the solid's own axes."""

import functools

import casadi as ca

from holonom.codegen.symbols import Scalar
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.parts.terms import TINY

Span = tuple[Scalar, Scalar]  # the t at which the ray's line enters, and at which it leaves. It is empty if it misses
MISSED = 1e100  # m
_PARALLEL = 1e-30  # the least slope, so that a ray along a face has a finite span


def on_half_space(o: Vec, d: Vec, normal: Vec) -> Scalar:
    """The solid lies behind a plane through its origin."""
    height = ca.fmax(alg.dot(normal, o), 0.0)
    return height / ca.fmax(-alg.dot(normal, d), _PARALLEL)


def on_cuboid(o: Vec, d: Vec, half_edges: Vec) -> Scalar:
    return _first(*(_between_planes(o[k], d[k], half) for k, half in enumerate(half_edges)))


def on_cylinder(o: Vec, d: Vec, radius: Scalar, half_length: Scalar) -> Scalar:
    """It lies along z."""
    around = _within((o[0], o[1], 0.0), (d[0], d[1], 0.0), radius)
    return _first(around, _between_planes(o[2], d[2], half_length))


def on_capsule(o: Vec, d: Vec, radius: Scalar, half_length: Scalar, flat: bool) -> Scalar:
    """It lies along z. In a plane model its middle is a rectangle, so that even a bare rod is met."""
    if alg.is_zero(half_length):
        return _first(_within(o, d, radius))
    ends = [_first(_within((o[0], o[1], o[2] - z), d, radius)) for z in (-half_length, half_length)]
    middle = on_cuboid(o, d, (radius, 1.0, half_length)) if flat else on_cylinder(o, d, radius, half_length)
    return nearest([middle, *ends])


def on_ellipsoid(o: Vec, d: Vec, half_axes: Vec) -> Scalar:
    o, d = (tuple(x / half for x, half in zip(vector, half_axes, strict=True)) for vector in (o, d))
    return _first(_within(o, d, 1.0))


def nearest(distances: list[Scalar]) -> Scalar:
    return functools.reduce(ca.fmin, distances)


def _between_planes(o: Scalar, d: Scalar, half: Scalar) -> Span:
    per_slope = 1 / ca.fmax(ca.fabs(d), _PARALLEL)
    ahead = ca.if_else(ca.SX(d) < 0, o, -o)
    return (ahead - half) * per_slope, (ahead + half) * per_slope


def _within(o: Vec, d: Vec, radius: Scalar) -> Span:
    """|o + t d| ≤ radius. It is worked out from the nearest point of the line, which keeps its digits from afar."""
    square = alg.dot(d, d) + _PARALLEL**2
    middle = -alg.dot(o, d) / square
    aside = alg.add(o, alg.scale(middle, d))
    room = ca.SX(radius * radius - alg.dot(aside, aside))
    half = ca.sqrt(ca.fmax(room, 0.0) / square + TINY)
    return middle - half, ca.if_else(room > 0, middle + half, -MISSED)


def _first(*spans: Span) -> Scalar:
    """The first t that lies in all the spans. A ray that starts within the solid meets it at once."""
    enters = functools.reduce(ca.fmax, [span[0] for span in spans], 0.0)
    leaves = functools.reduce(ca.fmin, [span[1] for span in spans])
    return ca.if_else(ca.SX(enters) <= leaves, enters, MISSED)
