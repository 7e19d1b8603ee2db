"""A polygon against any shape in the plane. The contact points are the local minima of the outlines' distance.

The two trees are searched together for pieces that face each other along a common normal. Such pieces also lie on the
far sides of two shapes that touch, so a negative gap counts only if it is a true overlap.
"""

import numpy as np

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import Floats, shifted
from holonom.collision.outline_manifold import keep_touch, label_touches
from holonom.collision.outline_overlaps import find_deep_overlap, push_children
from holonom.collision.outline_pieces import (
    ANY_WAY,
    NO_ROOT,
    Pose2,
    dot2,
    foot_on,
    holds_foot,
    inverse,
    length2,
    nearest_piece,
    normal_at,
    point_at,
    tangency,
    unit2,
    walk_to_foot,
)
from holonom.collision.outline_records import CORNER, CURVED, NO_NODE, STRAIGHT, OutlineTrees
from holonom.collision.outline_tree import REFLEX_OVERRUN
from holonom.collision.records import EDGE, PLANE, Scene, add_point
from holonom.collision.vectors import load_index

# A corner counts against a side that one of its own sides is about to lie flat on, to within these angles in rad.
_TILT, _TILT_IN_OVERLAP = 0.05, 0.3
_OVERHANG = 0.05  # of its depth: how far a corner may lie beyond a side's end, so that flush shapes find each other
_NEARLY_INSIDE = 0.1  # of its depth: how far outside a shape a point may lie that overlaps with it
_ROUNDING = 1e-7  # of the polygon's size

Side = tuple[int, int]  # a shape, and a node or a piece of its tree


@kernel
def _pose(s: Scene, shape: int) -> Pose2:
    frame, along = shifted(s.frames, 12 * shape), s.outlines.along[shape]
    return complex(frame[0], frame[1]), complex(frame[along], frame[along + 1])


@kernel
def _first_in_second(s: Scene, second: Pose2) -> Pose2:
    """The pose of the pair's first shape in the axes of its second. A plane's side is centred below the polygon."""
    origin, turn = _pose(s, s.pair.first)
    if s.kind[s.pair.first] == PLANE:
        turn = -1j * turn
        origin += turn * dot2(second[0] - origin, turn)
    return (origin - second[0]) * second[1].conjugate(), turn * second[1].conjugate()


@kernel
def _tolerance(s: Scene) -> float:
    return _ROUNDING * s.reach[s.pair.second]


@kernel
def _farthest(s: Scene) -> float:
    """The greatest gap that counts between the outlines, which lie within the skins."""
    return s.pair.margin + s.outlines.skin[s.pair.first]


@kernel
def _within_sector(trees: OutlineTrees, node: int, way: complex, slack: float) -> bool:
    angle = trees.spread[node] + slack
    return angle >= np.pi or dot2(trees.facing[node], way) >= np.cos(angle)


@kernel
def _looks_at(facing: complex, spread: float, between: complex, radius: float) -> bool:
    """Whether a line along a normal of this sector can pass within a radius of the point `between`."""
    return spread > 1 or abs(dot2(1j * facing, between)) <= radius + spread * length2(between)


@kernel
def _may_overlap(s: Scene, a: int, b: int, pose: Pose2, between: complex, radius: float) -> bool:
    """Whether either node comes as near to the other shape's bounding circle as `_is_overlap` asks."""
    o = s.outlines
    trees, first, second = o.trees, o.root[s.pair.first], o.root[s.pair.second]
    allowed = _NEARLY_INSIDE * (length2(between) + radius)
    a_outside = length2(pose[0] + pose[1] * trees.center[a] - trees.center[second]) - trees.radius[second]
    b_outside = length2(pose[0] + pose[1] * trees.center[first] - trees.center[b]) - trees.radius[first]
    b_may_be_in = o.is_solid[s.pair.first] != 0 and b_outside - trees.radius[b] <= allowed
    return a_outside - trees.radius[a] <= allowed or b_may_be_in


@kernel
def _may_touch(s: Scene, a: int, b: int, pose: Pose2) -> bool:
    """Whether pieces below a node of the first shape and one of the second could have a common normal."""
    o = s.outlines
    trees = o.trees
    a_is_smooth, b_is_smooth = o.is_smooth[s.pair.first] != 0, o.is_smooth[s.pair.second] != 0
    between = trees.center[b] - (pose[0] + pose[1] * trees.center[a])
    radius = trees.radius[a] + trees.radius[b] + 2 * _tolerance(s)
    facing = pose[1] * trees.facing[a]
    tilt = 1e-7 if a_is_smooth and b_is_smooth else _TILT_IN_OVERLAP
    if not _within_sector(trees, b, -facing, trees.spread[a] + tilt):
        return False
    if length2(between) - radius > _farthest(s):
        # Only an overlap could count.
        lies_ahead = dot2(facing, between) - trees.spread[a] * length2(between) > radius
        if lies_ahead or (s.kind[s.pair.first] != PLANE and not _may_overlap(s, a, b, pose, between, radius)):
            return False
    from_a = _looks_at(facing, trees.spread[a] + (0.0 if a_is_smooth else _OVERHANG), between, radius)
    from_b = _looks_at(trees.facing[b], trees.spread[b] + (0.0 if b_is_smooth else _OVERHANG), between, radius)
    # A smooth outline gives the normal of all its contacts. Between others, either may.
    if a_is_smooth or b_is_smooth:
        return (from_a or not a_is_smooth) and (from_b or not b_is_smooth)
    return from_a or from_b


@kernel
def _is_overlap(s: Scene, tip: Side, base: Side, pose: Pose2, x: complex, foot: complex, depth: float) -> bool:
    """Whether the point x of a tip, so far behind its foot on a base, has truly sunk in there.

    Each point must lie in the other shape, or all but, and a corner must have no shorter way out.
    """
    o = s.outlines
    trees = o.trees
    if depth < _tolerance(s) or s.kind[base[0]] == PLANE:
        return True
    inside = -_OVERHANG * depth
    may_be_flush = o.is_solid[tip[0]] and o.is_solid[base[0]] and trees.form[base[1]] == STRAIGHT
    allowed = _NEARLY_INSIDE * depth if may_be_flush else inside
    distance = nearest_piece(o, base[0], x, 0j, ANY_WAY)[1] if o.is_solid[base[0]] else np.nan
    if distance > allowed:
        return False
    # A sharp corner may sink in at a slant, which leaves its foot outside its own shape.
    if o.is_solid[tip[0]] and not (distance < inside and trees.form[tip[1]] == CORNER):
        foot_in_tip = (foot - pose[0]) * pose[1].conjugate()
        if nearest_piece(o, tip[0], foot_in_tip, 0j, ANY_WAY)[1] > allowed:
            return False
    if trees.form[tip[1]] != CORNER:
        return True
    cosine = np.cos(min(trees.spread[tip[1]] + _TILT_IN_OVERLAP, np.pi))
    piece, distance, _ = nearest_piece(o, base[0], x, -pose[1] * trees.facing[tip[1]], cosine)
    # Two sides that meet at a concave corner both hold.
    is_own = piece == base[1] or piece == trees.before[base[1]] or piece == trees.after[base[1]]
    return is_own or abs(distance) > 0.999 * depth


@kernel
def _offer(s: Scene, tip: Side, base: Side, pose: Pose2, x: complex, foot: complex, normal: complex) -> None:
    """A point x of the tip, its foot on the base and the base's normal there, all in the base's axes."""
    gap = dot2(x - foot, normal)
    if not gap < _farthest(s) or not _is_overlap(s, tip, base, pose, x, foot, -gap):
        return
    skin = s.outlines.skin[s.pair.first]
    if tip[0] == s.pair.second:
        back = pose[1].conjugate()
        point, way, pieces = (x - pose[0]) * back, normal * back, base[1] * 2.0**26 + tip[1]
    else:
        point, way, pieces = foot, -normal, tip[1] * 2.0**26 + base[1]
    same = 10 * _tolerance(s) + 2 * _OVERHANG * max(-gap, 0.0)
    keep_touch(s.outlines.found, point, way, gap - skin, pieces, same)


@kernel
def _lies_along(s: Scene, side: int, x: complex, depth: float) -> bool:
    """Whether the foot of x lies on a straight piece."""
    trees = s.outlines.trees
    span = trees.cubic[4 * side + 1]
    length = length2(span)
    place = dot2(x - trees.cubic[4 * side], span) / length
    end = trees.before[side] if place < 0 else trees.after[side]
    beyond = _tolerance(s) + _OVERHANG * max(depth, 0.0) if trees.form[end] == CORNER else REFLEX_OVERRUN * length
    return -beyond <= place <= length + beyond


@kernel
def _corner_on_piece(s: Scene, tip: Side, base: Side, pose: Pose2) -> None:
    trees, piece = s.outlines.trees, base[1]
    x = pose[0] + pose[1] * trees.cubic[4 * tip[1]]
    if trees.form[piece] == CORNER:
        foot = trees.cubic[4 * piece]
        normal, tilt = unit2(x - foot), 1e-7
        if length2(x - foot) < _tolerance(s) or not _within_sector(trees, piece, normal, tilt):
            return
    else:
        if trees.form[piece] == STRAIGHT:
            foot, normal = walk_to_foot(trees, piece, x)
            if not _lies_along(s, piece, x, dot2(foot - x, normal)):
                return
        elif holds_foot(trees, piece, x):
            share = foot_on(trees, piece, x)
            foot, normal = point_at(trees, piece, share), normal_at(trees, piece, share)
        else:
            return
        is_deep = dot2(foot - x, normal) > -s.outlines.skin[s.pair.first]
        tilt = _TILT_IN_OVERLAP if is_deep else _TILT
    if _within_sector(trees, tip[1], -normal * pose[1].conjugate(), tilt):
        _offer(s, tip, base, pose, x, foot, normal)


@kernel
def _curve_on_piece(s: Scene, tip: Side, base: Side, pose: Pose2) -> None:
    trees = s.outlines.trees
    share = tangency(trees, tip[1], base[1], pose)
    if share == NO_ROOT:
        return
    x = pose[0] + pose[1] * point_at(trees, tip[1], share)
    foot, normal = walk_to_foot(trees, base[1], x)
    if dot2(pose[1] * normal_at(trees, tip[1], share), normal) > -0.999:
        return
    if trees.form[base[1]] == CURVED or _lies_along(s, base[1], x, 0.0):
        _offer(s, tip, base, pose, x, foot, normal)


@kernel
def _collide_pieces(s: Scene, a: int, b: int, pose: Pose2) -> None:
    """A corner or else a curve is the tip, and the other piece gives the normal. Sides meet only at their corners."""
    forms = s.outlines.trees.form
    tip, base = (s.pair.first, a), (s.pair.second, b)
    if forms[a] != CORNER and (forms[b] == CORNER or forms[a] == STRAIGHT):
        tip, base, pose = base, tip, inverse(pose)
    if forms[tip[1]] == CORNER:
        _corner_on_piece(s, tip, base, pose)
    elif forms[tip[1]] == CURVED:
        _curve_on_piece(s, tip, base, pose)


@kernel
def _search(s: Scene, pose: Pose2) -> None:
    """Down both trees at once."""
    o = s.outlines
    trees, stack = o.trees, o.stack
    stack[0] = o.root[s.pair.first]
    stack[1] = o.root[s.pair.second]
    waiting = 2
    while waiting:
        waiting -= 2
        a, b = load_index(stack, waiting), load_index(stack, waiting + 1)
        if not _may_touch(s, a, b, pose):
            continue
        if trees.left[a] == NO_NODE and trees.left[b] == NO_NODE:
            _collide_pieces(s, a, b, pose)
        else:
            push_children(o, waiting, a, b)
            waiting += 4


@kernel
def collide_outlines(s: Scene, _t: float, _y: Floats, _out: Floats) -> int:
    o = s.outlines
    found = o.found
    second = _pose(s, s.pair.second)
    pose = _first_in_second(s, second)
    if not length2(pose[0]) < np.inf:
        return 0
    found.count[0] = 0
    _search(s, pose)
    touches = s.kind[s.pair.first] == PLANE
    for k in range(found.count[0]):
        touches |= found.gap[k] < 10 * _tolerance(s)
    if not touches:
        find_deep_overlap(o, s.pair.first, s.pair.second, pose)
    label_touches(o, s.pair.first * s.shapes + s.pair.second)
    for k in range(found.count[0]):
        n, x = second[1] * found.normal[k], second[0] + second[1] * found.point[k]
        add_point(s, load_index(found.label, k), found.gap[k], (n.real, n.imag, 0.0), (x.real, x.imag, 0.0), EDGE, EDGE)
    return 0
