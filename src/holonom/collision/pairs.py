"""The contact points of one pair of shapes, by their kinds."""

import numpy as np

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import shifted
from holonom.collision.polytopes import collide_polytopes, nearest_on_segments
from holonom.collision.records import CYLINDER, PLANE, ROUND, Scene, add_point
from holonom.collision.vectors import (
    V,
    cross,
    dot,
    load,
    norm,
    onward,
    scale,
    store,
    sub,
    to_local,
    to_world,
    turned,
    unit_or,
)

_FLAT = 1e-3  # a segment that is this near to parallel lies on a face, and gets a point at each end of the stretch


@kernel
def segment(s: Scene, shape: int) -> tuple[V, V]:
    """The start and the span of a shape's axis."""
    axis, half = load(s.frames, 12 * shape + 9), s.size[3 * shape + 1]
    return onward(load(s.frames, 12 * shape), -half, axis), scale(2 * half, axis)


@kernel
def on_plane(s: Scene) -> None:
    h, frame = s.hulls, shifted(s.frames, 12 * s.b)
    origin, n = load(s.frames, 12 * s.a), load(s.frames, 12 * s.a + 9)
    if s.kind[s.b] < CYLINDER:
        for corner in range(h.corner_start[s.hull[s.b]], h.corner_start[s.hull[s.b] + 1]):
            point = to_world(frame, load(h.corners, 3 * corner))
            add_point(s, corner - h.corner_start[s.hull[s.b]], dot(n, sub(point, origin)), n, point)
        return
    (start, span), radius, axis = segment(s, s.b), s.size[3 * s.b], load(frame, 9)
    down = onward(scale(-1.0, n), dot(n, axis), axis)
    for end in range(2 if s.size[3 * s.b + 1] > 0 else 1):
        center = onward(start, end, span)
        if s.kind[s.b] == ROUND or norm(down) > 1e-7:
            point = onward(center, radius, scale(-1.0, n) if s.kind[s.b] == ROUND else unit_or(down, 0.0, n))
            add_point(s, end, dot(n, sub(point, origin)), n, point)
        # A cylinder on its end stands on points that are fixed to its rim.
        for k in range(8 if s.kind[s.b] == CYLINDER and norm(down) < 0.1 else 0):
            point = onward(center, radius, turned(frame, (np.cos(k * np.pi / 4), np.sin(k * np.pi / 4), 0.0)))
            add_point(s, 2 + 8 * end + k, dot(n, sub(point, origin)), n, point)


@kernel
def distance(s: Scene, world: V) -> tuple[float, V]:
    """The signed distance of a point from the first shape, and the way in which it grows."""
    h, frame, radius, half = s.hulls, shifted(s.frames, 12 * s.a), s.size[3 * s.a], s.size[3 * s.a + 1]
    x = to_local(frame, world)
    if s.kind[s.a] == ROUND:
        away = (x[0], x[1], x[2] - min(max(x[2], -half), half))
        return norm(away) - radius - s.size[3 * s.a + 2], turned(frame, unit_or(away, 0.0, (1.0, 0.0, 0.0)))
    if s.kind[s.a] == CYLINDER:
        outward, up = unit_or((x[0], x[1], 0.0), 0.0, (1.0, 0.0, 0.0)), (0.0, 0.0, np.copysign(1.0, x[2]))
        side, end = dot(outward, x) - radius, abs(x[2]) - half
        if min(side, end) <= 0:
            return max(side, end), turned(frame, outward if side > end else up)
        away = onward(scale(side, outward), end, up)
        return norm(away), turned(frame, unit_or(away, 0.0, up))
    gap, face = -np.inf, 0
    for candidate in range(h.face_start[s.hull[s.a]], h.face_start[s.hull[s.a] + 1]):
        if dot(load(h.planes, 4 * candidate), x) - h.planes[4 * candidate + 3] > gap:
            gap, face = dot(load(h.planes, 4 * candidate), x) - h.planes[4 * candidate + 3], candidate
    normal, beside = load(h.planes, 4 * face), False
    for k in range(h.ring_start[face], h.ring_start[face + 1] if gap > 0 else 0):
        start = load(h.corners, 3 * h.rings[k])
        edge = sub(load(h.corners, 3 * h.rings[k + 1 if k + 1 < h.ring_start[face + 1] else h.ring_start[face]]), start)
        beside |= dot(cross(edge, normal), sub(x, start)) > 0
    gap = np.inf if beside else gap
    for e in range(h.edge_start[s.hull[s.a]], h.edge_start[s.hull[s.a] + 1] if beside else 0):
        start = load(h.corners, 3 * h.edges[4 * e])
        edge = sub(load(h.corners, 3 * h.edges[4 * e + 1]), start)
        away = sub(x, onward(start, min(max(dot(sub(x, start), edge) / dot(edge, edge), 0.0), 1.0), edge))
        if norm(away) < gap:
            gap, normal = norm(away), unit_or(away, 0.0, normal)
    return gap, turned(frame, normal)


@kernel
def round_on_convex(s: Scene) -> None:
    """The distance is convex along the segment. Its ends count, and so do the ends of the stretch where it is least."""
    (start, span), radius = segment(s, s.b), s.size[3 * s.b] + s.size[3 * s.b + 2]
    axis, last = load(s.frames, 12 * s.b + 9), -1.0
    for feature in range(4 if s.size[3 * s.b + 1] > 0 else 1):
        low, high = 0.0, 1.0
        for _ in range(48 if feature > 1 else 0):
            slope = dot(distance(s, onward(start, (low + high) / 2, span))[1], axis)
            low, high = ((low + high) / 2, high) if slope < (2 * feature - 5) * _FLAT else (low, (low + high) / 2)
        share = feature if feature < 2 else (low + high) / 2
        if feature > 1 and (low == 0 or high == 1):
            continue
        if feature == 3 and last > 0 and share - last < 0.02 and s.points.count > 0:
            # The stretch is a single point, which lies between the two.
            share, s.points.count = (share + last) / 2, s.points.count - 1
        center, count = onward(start, share, span), s.points.count
        gap, normal = distance(s, center)
        normal = unit_or(onward(normal, -dot(normal, axis), axis), 0.1, normal) if feature > 1 else normal
        add_point(s, feature, gap - radius, normal, onward(center, -radius, normal))
        last = share if feature == 2 and s.points.count > count else -1.0


@kernel
def side_to_side(s: Scene) -> bool:
    """Two cylinders that meet on their curved sides, where they are like capsules."""
    (p, along), (q, span) = segment(s, s.a), segment(s, s.b)
    shares, first, last = nearest_on_segments(p, along, q, span), 0.0, 0.0
    away = sub(onward(q, shares[1], span), onward(p, shares[0], along))
    n, radius = unit_or(away, 1e-9 * norm(span), along), s.size[3 * s.b]
    if abs(dot(n, along)) > _FLAT * norm(along) or abs(dot(n, span)) > _FLAT * norm(span):
        return False
    parallel = norm(cross(along, span)) < _FLAT * norm(along) * norm(span)
    if parallel:
        first, last = dot(sub(p, q), span) / dot(span, span), dot(sub(onward(p, 1.0, along), q), span) / dot(span, span)
    for end in range(2 if parallel else 1):
        center = onward(q, min(max(last if end else first, 0.0), 1.0) if parallel else shares[1], span)
        add_point(s, 3000 + end, dot(n, sub(center, p)) - radius - s.size[3 * s.a], n, onward(center, -radius, n))
    return True


@kernel
def face_towards(s: Scene, shape: int, way: V) -> None:
    """Spin a cylinder's prism so that one of its edges is the cylinder's farthest line along `way`."""
    axis = load(s.frames, 12 * shape + 9)
    if s.kind[shape] == CYLINDER and norm(cross(axis, way)) > 1e-4:
        store(s.frames, 12 * shape + 6, unit_or(cross(axis, way), 0.0, axis))
        store(s.frames, 12 * shape + 3, cross(load(s.frames, 12 * shape + 6), axis))


@kernel
def collide_pair(s: Scene) -> None:
    if s.kind[s.a] == PLANE:
        on_plane(s)
    elif s.kind[s.b] == ROUND:
        round_on_convex(s)
    elif not (s.kind[s.a] == CYLINDER and side_to_side(s)):
        kept, count = shifted(s.polygon, 4096), s.points.count
        for i in range(24):
            kept[i] = s.frames[12 * (s.a if i < 12 else s.b) + i % 12]
        for remaining in range(2 if s.kind[s.b] == CYLINDER else 0, -1, -1):
            s.points.count = count
            axis = collide_polytopes(s)
            if remaining:
                face_towards(s, s.a, axis)
                face_towards(s, s.b, scale(-1.0, axis))
        for i in range(24 if s.kind[s.b] == CYLINDER else 0):
            s.frames[12 * (s.a if i < 12 else s.b) + i % 12] = kept[i]
