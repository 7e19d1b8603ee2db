"""Any two convex shapes, or one on a plane: their nearest points, and then the touches of the facets around those."""

import numpy as np

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import Floats, invoke, shifted
from holonom.collision.convex_records import FIRST_PIECE, NO_INDEX, SECOND_PIECE, VERTEX_SIZE, WEIGHT, Facet
from holonom.collision.facets import is_flat_oval, place_facet
from holonom.collision.records import CYLINDER, EDGE, ROUND, SIDE, SUPPORT, Scene
from holonom.collision.touches import (
    SLACK,
    Features,
    add_best_touches,
    add_corners,
    add_touch,
    is_sampled,
    piece_feature,
    piece_label,
)
from holonom.collision.vectors import Vec3, add_scaled, cross, dot, load, norm, scale, store, sub

_PARALLEL = 0.05  # the sine below which two edges don't cross, but may lie along each other
_LEAST_FACING = 0.99  # the cosine between the normal of two edges and the pair's


@kernel
def _begin(s: Scene, size: float) -> None:
    c, a, b = s.convex, s.pair.first, s.pair.second
    c.size = size
    c.rounding = 1e-15 * (s.reach[a] + s.reach[b] + norm(load(s.frames, 12 * b)))
    c.radius = s.size[3 * b] + s.size[3 * b + 2] if s.kind[b] == ROUND else 0.0
    c.touches.count = c.first.top = c.second.top = 0


@kernel
def _line_feature(s: Scene, facet: Facet) -> int:
    return SIDE if s.kind[facet.shape] == CYLINDER or s.kind[facet.shape] == ROUND else EDGE


@kernel
def _edge_of(s: Scene, facet: Facet, k: int) -> tuple[int, Vec3, Vec3]:
    """The name, the start and the span of side k of the face, or for k = −1 of the line.

    The name is NO_INDEX if it can cross nothing, or if another edge stands for it.
    """
    if k < 0:
        has_line = facet.beside != NO_INDEX and (is_sampled(s, facet) or facet.count == 0)
        name = (facet.top + 1) * (facet.beside + 1) + facet.top + facet.beside if has_line else NO_INDEX
        return name, load(facet.line, 0), sub(load(facet.line, 3), load(facet.line, 0))
    end = k + 1 if k + 1 < facet.count else 0
    name = (facet.names[k] + 1) * (facet.names[end] + 1) + facet.names[k] + facet.names[end]
    if facet.is_over[k] and facet.is_over[end]:
        name = NO_INDEX
    return name, load(facet.corners, 3 * k), sub(load(facet.corners, 3 * end), load(facet.corners, 3 * k))


@kernel
def _add_crossings(s: Scene, n: Vec3) -> None:
    """Where an edge of one facet passes over an edge of the other."""
    first, second = s.convex.first, s.convex.second
    for i in range(-1, first.count):
        own_name, p, along = _edge_of(s, first, i)
        for j in range(-1, second.count if own_name != NO_INDEX else -1):
            name, q, span = _edge_of(s, second, j)
            if name == NO_INDEX:
                continue
            way, between = cross(along, span), sub(q, p)
            squared = dot(way, way)
            own_share, share = dot(cross(between, span), way), dot(cross(between, along), way)
            if min(own_share, share) < 0 or max(own_share, share) > squared:
                continue
            if not squared > _PARALLEL**2 * dot(along, along) * dot(span, span):
                continue
            way = scale(np.copysign(1 / np.sqrt(squared), dot(way, n)), way)
            if dot(way, n) > _LEAST_FACING:
                features = (_line_feature(s, first) if i < 0 else EDGE, _line_feature(s, second) if j < 0 else EDGE)
                is_spare = (i >= 0 and is_sampled(s, first)) or (j >= 0 and is_sampled(s, second))
                touch = (dot(way, between), way, add_scaled(q, share / squared, span))
                add_touch(s, (613 * own_name + 97 * name) % 4093, touch, features, is_spare)


@kernel
def _add_end(s: Scene, base: Facet, other: Facet, end: int, n: Vec3) -> None:
    """One end of the other's line, if it lies beside the base's line."""
    c, start = s.convex, load(base.line, 0)
    span = sub(load(base.line, 3), start)
    share = dot(sub(load(other.line, 3 * end), start), span) / dot(span, span)
    if not -SLACK < share < 1 + SLACK:
        return
    piece = other.top if end == 0 else other.beside
    for k in range(2):
        vertex = shifted(c.vertices, VERTEX_SIZE * k)
        vertex[FIRST_PIECE if base.sign > 0 else SECOND_PIECE] = base.top if k == 0 else base.beside
        vertex[SECOND_PIECE if base.sign > 0 else FIRST_PIECE] = piece
        vertex[WEIGHT] = 1 - share if k == 0 else share
    c.count = 2
    c.may_grow = False
    store(c.normal, 0, n)
    if invoke(c.polish, s, 0.0, s.frames, s.frames):
        features: Features = (_line_feature(s, base), piece_feature(s, other.shape, piece))
        features = features if base.sign > 0 else (features[1], features[0])
        add_touch(s, piece_label(other, piece), (c.gap, load(c.normal, 0), load(c.point, 0)), features, bool(0))


@kernel
def _add_ends(s: Scene, n: Vec3) -> None:
    """Two lines that lie along each other touch at the ends of what they share."""
    first, second = s.convex.first, s.convex.second
    if first.beside == NO_INDEX or second.beside == NO_INDEX or first.is_flat or second.is_flat:
        return
    along, span = sub(load(first.line, 3), load(first.line, 0)), sub(load(second.line, 3), load(second.line, 0))
    if norm(cross(along, span)) > _PARALLEL * norm(along) * norm(span) or abs(dot(n, span)) > _PARALLEL * norm(span):
        return
    for base, other in ((first, second), (second, first)):
        for end in range(2):
            _add_end(s, base, other, end, n)


@kernel
def _lies_on_oval(s: Scene) -> bool:
    """Whether the normal is that of an oval which touches. Newton's method would find no curvature there."""
    c, is_on_oval = s.convex, False
    for k in range(c.count):
        for shape, at in ((s.pair.first, FIRST_PIECE), (s.pair.second, SECOND_PIECE)):
            if s.kind[shape] >= CYLINDER:
                is_on_oval |= is_flat_oval(s, shape, int(c.vertices[VERTEX_SIZE * k + at]), load(c.normal, 0))
    return is_on_oval


@kernel
def collide_convex(s: Scene, _t: float, _y: Floats, _out: Floats) -> int:
    c, a, b = s.convex, s.pair.first, s.pair.second
    _begin(s, min(s.reach[a], s.reach[b]))
    if not invoke(c.nearest, s, 0.0, s.frames, s.frames):
        return 0
    is_curved = CYLINDER <= s.kind[a] <= SUPPORT or CYLINDER <= s.kind[b] <= SUPPORT
    if is_curved and not _lies_on_oval(s):
        c.may_grow = True
        invoke(c.polish, s, 0.0, s.frames, s.frames)
    n = load(c.normal, 0)
    nearest = (c.gap, n, load(c.point, 0))
    place_facet(s, c.first, a)
    place_facet(s, c.second, b)
    add_corners(s, c.first, c.second)
    add_corners(s, c.second, c.first)
    _add_crossings(s, n)
    if c.polish != 0 and s.kind[b] >= CYLINDER:
        _add_ends(s, n)
    add_best_touches(s, nearest)
    return 0


@kernel
def convex_on_plane(s: Scene, _t: float, _y: Floats, _out: Floats) -> int:
    """The plane is a face with no sides."""
    c, plane = s.convex, s.convex.first
    _begin(s, s.reach[s.pair.second])
    origin, n = load(s.frames, 12 * s.pair.first), load(s.frames, 12 * s.pair.first + 9)
    plane.shape = s.pair.first
    plane.face = plane.count = 0
    store(plane.origin, 0, origin)
    store(plane.normal, 0, n)
    store(c.normal, 0, n)
    place_facet(s, c.second, s.pair.second)
    lowest = load(c.second.line, 0)
    gap = dot(n, sub(lowest, origin))
    if gap < s.pair.margin:
        add_corners(s, plane, c.second)
        add_best_touches(s, (gap, n, lowest))
    return 0
