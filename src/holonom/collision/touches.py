"""The places where two facets may touch, and the choice of at most four of them.

Each is one feature against another, with a gap and a normal of its own. So it is a smooth function of the poses, and
its label stays the same, whichever of them is the deepest.
"""

import numpy as np

from holonom.codegen.kernels import kernel
from holonom.collision.convex_records import MOST_TOUCHES, NO_INDEX, POINT, Convex, Facet, Touches
from holonom.collision.facets import is_flat_oval
from holonom.collision.records import (
    CYLINDER,
    EDGE,
    END,
    FACE,
    KEYS_PER_PAIR,
    PATCH,
    RIM,
    ROUND,
    VERTEX,
    Scene,
    add_point,
    feature,
)
from holonom.collision.support import piece_count, tip
from holonom.collision.vectors import Vec3, add_scaled, cross, dot, int64, load, load_index, norm, scale, store, sub

Touch = tuple[float, Vec3, Vec3]  # a gap, a normal, and a point on the second shape
Features = tuple[int, int]
# Lengths are in units of the smaller shape's size.
SLACK = 1e-7  # gaps within this are equal, and a corner so far beside a face is over it
_LOW = 1e-5  # a point that lies higher than the deepest by a few times this isn't closed with it
_SAME_NORMAL = 1e-3  # in rad
_LEAST_GAIN = 1e-4  # of a point's distance from those that are chosen
_LEAST_SPARE_GAIN = 0.1
_BETTER = 1.001  # by this factor a point must beat the one before it, so that ties don't flicker
_NEAREST = KEYS_PER_PAIR - 1  # the label of the nearest points, if they are none of the touches


@kernel
def add_touch(s: Scene, label: int, touch: Touch, features: Features, is_spare: bool) -> None:
    t = s.convex.touches
    at = t.count
    # The last place is kept for the nearest points.
    if not touch[0] < s.pair.margin + s.convex.radius or at >= MOST_TOUCHES - (label != _NEAREST):
        return
    t.count += 1
    t.gap[at] = touch[0]
    store(t.normal, 3 * at, touch[1])
    store(t.point, 3 * at, touch[2])
    t.label[at] = label % KEYS_PER_PAIR
    t.features[2 * at] = features[0]
    t.features[2 * at + 1] = features[1]
    t.is_spare[at] = is_spare


@kernel
def piece_label(facet: Facet, name: int) -> int:
    return (2 * name + (1 if facet.sign > 0 else 0)) % _NEAREST


@kernel
def piece_feature(s: Scene, shape: int, piece: int) -> int:
    kind = VERTEX
    if s.kind[shape] == ROUND:
        kind = END
    elif s.kind[shape] == CYLINDER:
        kind = RIM
    elif s.kind[shape] > CYLINDER and s.supports.piece_kind[s.supports.piece_start[s.hull[shape]] + piece] != POINT:
        kind = PATCH
    return feature(int64(kind), piece)


@kernel
def _add_over_face(s: Scene, base: Facet, point: Vec3, label: int, own_feature: int, is_spare: bool) -> bool:
    """Add a point of the other shape if its foot lies within the base's face. Returns whether it does."""
    normal = load(base.normal, 0)
    for k in range(base.count):
        start = load(base.corners, 3 * k)
        edge = sub(load(base.corners, 3 * (k + 1) if k + 1 < base.count else 0), start)
        beyond = dot(cross(edge, normal), sub(point, start))
        if beyond > 0 and beyond > SLACK * s.convex.size * norm(edge):
            return False
    gap, face = dot(normal, sub(point, load(base.origin, 0))), feature(int64(FACE), base.face)
    if base.sign > 0:
        add_touch(s, label, (gap, normal, point), (face, own_feature), is_spare)
    else:
        add_touch(s, label, (gap, scale(-1.0, normal), add_scaled(point, -gap, normal)), (own_feature, face), is_spare)
    return True


@kernel
def is_sampled(s: Scene, facet: Facet) -> bool:
    """Whether its face's outline lies above where the shape really touches."""
    return s.kind[facet.shape] >= CYLINDER and not facet.is_flat


@kernel
def add_corners(s: Scene, base: Facet, other: Facet) -> None:
    """The other shape's pieces, and the corners of its face, over the base's face."""
    if base.face == NO_INDEX:
        return
    shape, down = other.shape, scale(-1.0, load(base.normal, 0))
    for piece in range(piece_count(s, shape) if s.kind[shape] >= CYLINDER else 0):
        if not is_flat_oval(s, shape, piece, down):
            point, label = tip(s, shape, piece, down), piece_label(other, piece)
            _add_over_face(s, base, point, label, piece_feature(s, shape, piece), bool(0))
    for k in range(other.count):
        name, point = load_index(other.names, k), load(other.corners, 3 * k)
        corner = feature(int64(VERTEX), name)
        other.is_over[k] = _add_over_face(s, base, point, piece_label(other, name), corner, is_sampled(s, other))


@kernel
def _add_nearest(s: Scene, nearest: Touch) -> None:
    """Add the shapes' nearest points, unless they are among the touches. No touch stays deeper than they are."""
    c = s.convex
    t, (gap, normal, _) = c.touches, nearest
    slack, is_known = SLACK * c.size + 10 * c.rounding, False
    for k in range(t.count):
        if norm(sub(load(t.normal, 3 * k), normal)) < _SAME_NORMAL:
            is_known |= t.gap[k] < gap + slack and not t.is_spare[k]
        elif t.gap[k] < gap + 2 * slack:
            t.gap[k] = gap + 2 * slack
    if is_known:
        return
    first, second = c.first, c.second
    on_first = int64(EDGE) if s.kind[first.shape] < CYLINDER else int64(PATCH)
    on_second = int64(EDGE) if s.kind[second.shape] < CYLINDER else int64(PATCH)
    label = int64(_NEAREST)
    if first.count == 0 and first.face != NO_INDEX:
        on_first, on_second = int64(FACE), piece_feature(s, second.shape, second.top)
    add_touch(s, label, nearest, (on_first, on_second), bool(0))
    # A shape of one piece has one point, which keeps its label as it rolls over an edge.
    for facet in (first, second):
        if facet.beside == NO_INDEX and facet.count == 0 and facet.face == NO_INDEX and t.count > 0:
            t.label[t.count - 1] = piece_label(facet, facet.top)


@kernel
def _gain(t: Touches, chosen: int, normal: Vec3, point: Vec3) -> float:
    """How far a point lies outside the point, the segment or the triangle that is chosen, as seen along the normal."""
    first = load(t.point, 3 * load_index(t.chosen, 0))
    if chosen == 1:
        return norm(cross(normal, sub(point, first)))
    gain = -np.inf
    for k in range(chosen):
        start = load(t.point, 3 * load_index(t.chosen, k))
        outward = cross(normal, sub(load(t.point, 3 * load_index(t.chosen, (k + 1) % chosen)), start))
        if dot(outward, sub(load(t.point, 3 * load_index(t.chosen, (k + 2) % chosen)), start)) > 0 and chosen == 3:
            outward = scale(-1.0, outward)
        gain = max(gain, dot(outward, sub(point, start)) / norm(outward))
    return gain


@kernel
def _choose_next(c: Convex, chosen: int, normal: Vec3, least_gap: float) -> int:
    """The deepest comes first. Then come those that are closed with it, and among equals the one that gains most."""
    t, best, best_worth = c.touches, int64(NO_INDEX), 0.0
    for k in range(t.count):
        height = (t.gap[k] - least_gap) / c.size
        if chosen == 0:
            worth = (2.0 - t.is_spare[k]) if height < SLACK else 0.0
        else:
            gain = _gain(t, chosen, normal, load(t.point, 3 * k)) / c.size
            worth = gain if gain > (_LEAST_SPARE_GAIN if t.is_spare[k] else _LEAST_GAIN) else 0.0
            closeness = 0.0 if t.is_spare[k] else 1 / (1 + (height / _LOW) ** 4)
            worth *= closeness + _LEAST_GAIN / (1 + height)
        if worth > _BETTER * best_worth:
            best, best_worth = k, worth
    return best


@kernel
def add_best_touches(s: Scene, nearest: Touch) -> None:
    """At most four become the pair's points."""
    c = s.convex
    t, least_gap = c.touches, np.inf
    _add_nearest(s, nearest)
    for k in range(t.count):
        least_gap = min(least_gap, t.gap[k])
    for chosen in range(4):
        k = _choose_next(c, chosen, nearest[1], least_gap)
        if k == NO_INDEX:
            return
        t.chosen[chosen] = k
        for _ in range(chosen):
            for earlier in range(chosen):
                if t.label[t.chosen[earlier]] == t.label[k]:
                    t.label[k] = (t.label[k] + 1) % KEYS_PER_PAIR
        normal = load(t.normal, 3 * k)
        point = add_scaled(load(t.point, 3 * k), -c.radius, normal)
        on_first, on_second = load_index(t.features, 2 * k), load_index(t.features, 2 * k + 1)
        add_point(s, load_index(t.label, k), t.gap[k] - c.radius, normal, point, on_first, on_second)
