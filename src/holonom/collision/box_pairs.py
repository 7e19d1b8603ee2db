"""Two boxes: the axis of least overlap, and then one face clipped by the other, or two crossed edges."""

import numpy as np

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import Floats, shifted
from holonom.collision.records import EDGE, FACE, VERTEX, Scene, add_point, feature
from holonom.collision.vectors import (
    Vec3,
    add_scaled,
    cross,
    dot,
    load,
    load_index,
    norm,
    rotated,
    scale,
    store,
    sub,
    to_local,
    to_world,
    unrotated,
)

VECTORIZE = True
_ALMOST_PARALLEL = 0.9999  # the cosine within which a face's normal serves in place of that of two edges
_MOST_CORNERS = 16  # of a clipped polygon
# After its x, y and z, a polygon's corner has its label, its next edge's label, and where it comes from: the incident
# hull's corner or else _CUT, and the side of the reference face that cut it.
_LABEL, _EDGE_LABEL, _CORNER, _CUT_BY, _WIDTH = 3, 4, 5, 6, 7
_CUT = -1
POLYGONS_SIZE = 2 * _WIDTH * _MOST_CORNERS
_PREFERENCE = 1e-9  # of the size: by so much an axis must beat the one before it, so that ties don't flicker


@kernel
def deepest_face(s: Scene, a: int, b: int) -> tuple[float, int]:
    """The face of a that b is farthest in front of."""
    h, own, other = s.hulls, shifted(s.frames, 12 * a), shifted(s.frames, 12 * b)
    best, chosen, center = -np.inf, 0, to_local(own, load(other, 0))
    for face in range(h.face_start[s.hull[a]], h.face_start[s.hull[a] + 1]):
        normal = load(h.planes, 4 * face)
        way = unrotated(other, rotated(own, normal))
        least = -dot((abs(way[0]), abs(way[1]), abs(way[2])), load(s.size, 3 * b))
        gap = least + dot(normal, center) - h.planes[4 * face + 3]
        if gap > best:
            best, chosen = gap, face
    return best, chosen


@kernel
def box_edges(s: Scene, beat: float) -> tuple[float, Vec3, Vec3, Vec3, Vec3, Vec3]:
    """The pair of edges with the widest gap above `beat`: that gap, its axis, and the start and span of each edge."""
    own, other = shifted(s.frames, 12 * s.pair.first), shifted(s.frames, 12 * s.pair.second)
    between, best, first, second, axis = sub(load(other, 0), load(own, 0)), beat, 0, 0, (0.0, 0.0, 0.0)
    for i in range(3):
        for j in range(3):
            way = cross(load(own, 3 + 3 * i), load(other, 3 + 3 * j))
            if dot(way, way) > 1e-10:
                gap = abs(dot(way, between))
                for k in range(3):
                    gap -= s.size[3 * s.pair.first + k] * abs(dot(way, load(own, 3 + 3 * k)))
                    gap -= s.size[3 * s.pair.second + k] * abs(dot(way, load(other, 3 + 3 * k)))
                if gap / norm(way) > best:
                    best, first, second = gap / norm(way), i, j
                    axis = scale(np.copysign(1 / norm(way), dot(way, between)), way)
    p, q = load(own, 0), load(other, 0)
    for k in range(3):
        x, y = load(own, 3 + 3 * k), load(other, 3 + 3 * k)
        p = add_scaled(p, s.size[3 * s.pair.first + k] * (-1.0 if k == first or dot(axis, x) < 0 else 1.0), x)
        q = add_scaled(q, s.size[3 * s.pair.second + k] * (-1.0 if k == second or dot(axis, y) > 0 else 1.0), y)
    along = scale(2 * s.size[3 * s.pair.first + first], load(own, 3 + 3 * first))
    return best, axis, p, along, q, scale(2 * s.size[3 * s.pair.second + second], load(other, 3 + 3 * second))


@kernel
def nearest_on_segments(p: Vec3, along: Vec3, q: Vec3, span: Vec3) -> tuple[float, float]:
    """The shares of the way along each segment at which they are nearest."""
    r = sub(p, q)
    a, b, c, e, f = dot(along, along), dot(along, span), dot(along, r), dot(span, span), dot(span, r)
    s = min(max((b * f - c * e) / (a * e - b * b), 0.0), 1.0) if a * e - b * b > 1e-14 * a * e else 0.5
    t = min(max((b * s + f) / e, 0.0), 1.0) if e > 0 else 0.0
    return (min(max((b * t - c) / a, 0.0), 1.0) if a > 0 else 0.0), t


@kernel
def clip(source: Floats, count: int, target: Floats, way: Vec3, limit: float, side: int) -> int:
    """Keep the part of a polygon with way · x ≤ limit (Sutherland and Hodgman 1974). Returns its count of corners."""
    kept = 0
    for k in range(count):
        here = shifted(source, _WIDTH * k)
        start, end = load(here, 0), load(source, _WIDTH * (k + 1 if k + 1 < count else 0))
        d0, d1 = dot(way, start) - limit, dot(way, end) - limit
        if d0 <= 0 and kept < _MOST_CORNERS:
            for i in range(_WIDTH):
                target[_WIDTH * kept + i] = here[i]
            kept += 1
        if (d0 <= 0) != (d1 <= 0) and kept < _MOST_CORNERS:
            cut = shifted(target, _WIDTH * kept)
            store(cut, 0, add_scaled(start, d0 / (d0 - d1), sub(end, start)))
            cut[_LABEL] = 64 * (side + 1) + here[_EDGE_LABEL]
            cut[_EDGE_LABEL] = 32 + side if d0 <= 0 else here[_EDGE_LABEL]
            cut[_CORNER] = _CUT
            cut[_CUT_BY] = side
            kept += 1
    return kept


@kernel
def clipped_features(s: Scene, a: int, b: int, face: int, incident: int, corner: Floats) -> tuple[int, int]:
    """The features of a and of b at a corner of the incident face, once that is clipped by a's face."""
    h = s.hulls
    if corner[_CORNER] != _CUT:
        index = int(corner[_CORNER]) - h.corner_start[s.hull[b]]
        return feature(FACE, face - h.face_start[s.hull[a]]), feature(VERTEX, index)
    first, sides = h.ring_start[face], h.ring_start[face + 1] - h.ring_start[face]
    for end in range(2):
        own = load_index(h.rings, first + (int(corner[_CUT_BY]) + end) % sides)
        aside = cross(sub(load(corner, 0), load(h.corners, 3 * own)), load(h.planes, 4 * face))
        if dot(aside, aside) < (1e-5 * s.reach[a]) ** 2:
            return feature(VERTEX, own - h.corner_start[s.hull[a]]), feature(FACE, incident - h.face_start[s.hull[b]])
    return EDGE, EDGE


@kernel
def add_over_face(
    s: Scene, a: int, label: int, gap: float, normal: Vec3, point: Vec3, features: tuple[int, int]
) -> None:
    """A point of the other shape over a face of a, which may be either of the pair. The features are a's first."""
    if a == s.pair.first:
        add_point(s, label, gap, normal, point, features[0], features[1])
    else:
        add_point(s, 2048 + label, gap, scale(-1.0, normal), add_scaled(point, -gap, normal), features[1], features[0])


@kernel
def face_contact(s: Scene, a: int, b: int, face: int, taken: Vec3, room: float) -> int:
    """Clip the incident face of b, which most opposes this reference face of a. Returns how many points are left.

    None is added within `room` of the point that is `taken`.
    """
    h, own, other = s.hulls, shifted(s.frames, 12 * a), shifted(s.frames, 12 * b)
    normal, incident, least = load(h.planes, 4 * face), 0, np.inf
    way = unrotated(other, rotated(own, normal))
    for candidate in range(h.face_start[s.hull[b]], h.face_start[s.hull[b] + 1]):
        if dot(way, load(h.planes, 4 * candidate)) < least:
            least, incident = dot(way, load(h.planes, 4 * candidate)), candidate
    source, target = s.pair.polygons, shifted(s.pair.polygons, _WIDTH * _MOST_CORNERS)
    count = load_index(h.ring_start, incident + 1) - h.ring_start[incident]
    for k in range(count):
        corner = h.rings[h.ring_start[incident] + k]
        store(source, _WIDTH * k, to_local(own, to_world(other, load(h.corners, 3 * corner))))
        source[_WIDTH * k + _LABEL] = source[_WIDTH * k + _EDGE_LABEL] = corner - h.corner_start[s.hull[b]]
        source[_WIDTH * k + _CORNER] = corner
    ring, sides = shifted(h.rings, h.ring_start[face]), h.ring_start[face + 1] - h.ring_start[face]
    for side in range(sides):
        start = load(h.corners, 3 * ring[side])
        edge = sub(load(h.corners, 3 * ring[side + 1 if side + 1 < sides else 0]), start)
        outward = cross(edge, normal)
        # The slack keeps a corner that lies on a side from splitting in two.
        count = clip(source, count, target, outward, dot(outward, start) + 1e-7 * dot(edge, edge), side)
        source, target = target, source
    for k in range(count):
        clipped = shifted(source, _WIDTH * k)
        gap = dot(normal, load(clipped, 0)) - h.planes[4 * face + 3]
        if gap >= s.pair.margin:
            continue
        point = to_world(own, load(clipped, 0))
        if room > 0 and (gap < 0 or norm(sub(point, taken)) < room):
            continue
        features = clipped_features(s, a, b, face, incident, clipped)
        add_over_face(s, a, int(clipped[_LABEL]), gap, rotated(own, normal), point, features)
    return count


@kernel
def collide_boxes(s: Scene, _t: float, _y: Floats, _out: Floats) -> int:
    """The reference face is one of a's."""
    pair = s.pair
    a, b = pair.first, pair.second
    slack = _PREFERENCE * min(s.reach[a], s.reach[b])
    gap, face = deepest_face(s, a, b)
    axis = rotated(shifted(s.frames, 12 * a), load(s.hulls.planes, 4 * face))
    if gap <= pair.margin:
        other_gap, other_face = deepest_face(s, b, a)
        if other_gap > gap + slack:
            a, b = b, a
            gap, face = other_gap, other_face
            axis = scale(-1.0, rotated(shifted(s.frames, 12 * a), load(s.hulls.planes, 4 * face)))
    if gap > pair.margin:
        return 0
    if not s.flat:
        edge_gap, way, p, along, q, span = box_edges(s, gap + slack)
        if edge_gap > pair.margin:
            return 0
        if edge_gap > gap + slack:
            # Where faces all but lie on each other, one point would let them rock.
            point = add_scaled(q, nearest_on_segments(p, along, q, span)[1], span)
            if dot(way, axis) < _ALMOST_PARALLEL or face_contact(s, a, b, face, point, 0.0) == 0:
                add_point(s, 4095, edge_gap, way, point, EDGE, EDGE)
                # The corners that would land next.
                face_contact(s, a, b, face, point, 0.1 * min(s.reach[a], s.reach[b]))
            return 0
    face_contact(s, a, b, face, axis, 0.0)
    return 0
