"""The geometry of single pieces of outlines: the foot of a point, and where two pieces are tangent.

A pose is an origin and a turn of unit length, and takes a point x to origin + turn x.
"""

import numpy as np

from holonom.codegen.kernels import kernel
from holonom.collision.outline_records import CORNER, CURVED, NO_NODE, STRAIGHT, Outlines, OutlineTrees
from holonom.collision.vectors import load_index

Pose2 = tuple[complex, complex]
NO_ROOT = -1.0
ANY_WAY = -2.0
_AT_KNOT = 1e-11  # a slope below this counts for the pieces on both sides of a knot, so that neither misses it
_LONGEST_WALK = 4096  # pieces


@kernel
def dot2(a: complex, b: complex) -> float:
    return a.real * b.real + a.imag * b.imag


@kernel
def length2(a: complex) -> float:
    return np.sqrt(dot2(a, a))


@kernel
def unit2(a: complex) -> complex:
    return a * (1 / (length2(a) + 1e-300))


@kernel
def inverse(pose: Pose2) -> Pose2:
    back = pose[1].conjugate()
    return -pose[0] * back, back


@kernel
def point_at(trees: OutlineTrees, piece: int, s: float) -> complex:
    c, at = trees.cubic, 4 * piece
    return c[at] + s * (c[at + 1] + s * (c[at + 2] + s * c[at + 3]))


@kernel
def tangent_at(trees: OutlineTrees, piece: int, s: float) -> complex:
    c, at = trees.cubic, 4 * piece
    return c[at + 1] + s * (2 * c[at + 2] + 3 * s * c[at + 3])


@kernel
def normal_at(trees: OutlineTrees, piece: int, s: float) -> complex:
    return -1j * unit2(tangent_at(trees, piece, s))


@kernel
def receding(trees: OutlineTrees, piece: int, s: float, x: complex) -> float:
    """(c − x) · c', which is positive where the piece leads away from x."""
    return dot2(point_at(trees, piece, s) - x, tangent_at(trees, piece, s))


@kernel
def foot_on(trees: OutlineTrees, piece: int, x: complex) -> float:
    """The share of a piece that is nearest to x, by Newton's method within a bracket. It may be an end."""
    first, last = receding(trees, piece, 0.0, x), receding(trees, piece, 1.0, x)
    if first >= 0 or last <= 0:
        return 0.0 if first >= 0 else 1.0
    low, high, s = 0.0, 1.0, first / (first - last)
    for _ in range(60):
        away, tangent = point_at(trees, piece, s) - x, tangent_at(trees, piece, s)
        bend = 2 * trees.cubic[4 * piece + 2] + 6 * s * trees.cubic[4 * piece + 3]
        value = dot2(away, tangent)
        low, high = (s, high) if value < 0 else (low, s)
        step = value / (dot2(tangent, tangent) + dot2(away, bend))
        if abs(step) < 1e-9:
            return s - step
        s = s - step if low < s - step < high else (low + high) / 2
    return s


@kernel
def holds_foot(trees: OutlineTrees, piece: int, x: complex) -> bool:
    """Whether the distance from x has a minimum within a curved piece."""
    first, last = receding(trees, piece, 0.0, x), receding(trees, piece, 1.0, x)
    span = length2(trees.cubic[4 * piece + 1])
    slack = _AT_KNOT * span * (span + length2(x) + length2(trees.cubic[4 * piece]))
    return first <= slack and last >= -slack and first < last


@kernel
def walk_to_foot(trees: OutlineTrees, piece: int, x: complex) -> tuple[complex, complex]:
    """The point and the normal where the distance from x has a minimum, downhill from a piece.

    A straight piece stands for its whole line.
    """
    if trees.form[piece] == STRAIGHT:
        normal = trees.facing[piece]
        return x - dot2(x - trees.cubic[4 * piece], normal) * normal, normal
    at = piece
    for _ in range(_LONGEST_WALK):
        if receding(trees, at, 0.0, x) <= 0:
            break
        at = load_index(trees.before, at)
    for _ in range(_LONGEST_WALK):
        if receding(trees, at, 1.0, x) >= 0:
            break
        at = load_index(trees.after, at)
    s = foot_on(trees, at, x)
    return point_at(trees, at, s), normal_at(trees, at, s)


@kernel
def _rise(trees: OutlineTrees, piece: int, s: float, other: int, pose: Pose2) -> float:
    """The slope of the signed distance from the other piece, along a curved one whose pose there is given."""
    normal = walk_to_foot(trees, other, pose[0] + pose[1] * point_at(trees, piece, s))[1]
    return dot2(pose[1] * unit2(tangent_at(trees, piece, s)), normal)


@kernel
def tangency(trees: OutlineTrees, piece: int, other: int, pose: Pose2) -> float:
    """The share of a curved piece where that distance has a minimum, or NO_ROOT. It is found by the Illinois rule."""
    below = _rise(trees, piece, 0.0, other, pose)
    if below > _AT_KNOT:
        return NO_ROOT
    above = _rise(trees, piece, 1.0, other, pose)
    if above < -_AT_KNOT:
        return NO_ROOT
    if below >= 0 or above <= 0:
        return 0.0 if abs(below) < abs(above) else 1.0
    low, high, s, moved = 0.0, 1.0, 0.5, 0
    for _ in range(60):
        s = (low * above - high * below) / (above - below)
        value = _rise(trees, piece, s, other, pose)
        if abs(value) < 1e-15 or high - low < 1e-13:
            break
        if value < 0:
            above *= 0.5 if moved < 0 else 1.0
            low, below, moved = s, value, -1
        else:
            below *= 0.5 if moved > 0 else 1.0
            high, above, moved = s, value, 1
    return s


@kernel
def _signed_distance(trees: OutlineTrees, piece: int, x: complex) -> tuple[float, complex]:
    """From one piece, with its gradient. Beyond the end of a side, x is inside only if the corner there is concave."""
    s = 0.0 if trees.form[piece] == CORNER else foot_on(trees, piece, x)
    away = x - point_at(trees, piece, s)
    if trees.form[piece] == CORNER:
        return length2(away), unit2(away)
    normal = normal_at(trees, piece, s)
    is_inside = dot2(away, normal) < 0
    if trees.form[piece] != CURVED and not 0 < s < 1:
        is_inside = trees.form[trees.before[piece] if s <= 0 else trees.after[piece]] != CORNER
        normal = unit2(-away if is_inside else away)
    return (-length2(away) if is_inside else length2(away)), normal


@kernel
def nearest_piece(o: Outlines, shape: int, x: complex, facing: complex, cosine: float) -> tuple[int, float, complex]:
    """Of a shape's outline to a point in its axes, with the signed distance and its gradient.

    Unless the cosine is ANY_WAY, only the sides and curves count whose normals are so near to `facing`.
    """
    trees, stack = o.trees, o.near_stack
    nearest, least, gradient = NO_NODE, np.inf, 0j
    stack[0] = o.root[shape]
    waiting = 1
    while waiting:
        waiting -= 1
        node = load_index(stack, waiting)
        if length2(x - trees.center[node]) - trees.radius[node] >= abs(least):
            continue
        near, far = load_index(trees.left, node), load_index(trees.right, node)
        if near == NO_NODE:
            distance, normal = _signed_distance(trees, node, x)
            counts = cosine == ANY_WAY or (trees.form[node] != CORNER and dot2(trees.facing[node], facing) >= cosine)
            if counts and abs(distance) < abs(least):
                nearest, least, gradient = node, distance, normal
            continue
        if length2(x - trees.center[far]) < length2(x - trees.center[near]):
            near, far = far, near
        stack[waiting] = far
        stack[waiting + 1] = near
        waiting += 2
    return nearest, least, gradient
