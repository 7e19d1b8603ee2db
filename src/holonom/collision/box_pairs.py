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
_PARALLEL = 1e-10  # the squared sine within which two edges have no normal
_MOST_CORNERS = 16  # of a clipped polygon
# After its x, y and z, a polygon's corner has its label, its next edge's label, and where it comes from: the incident
# hull's corner or else _CUT, and the side of the reference face that cut it.
_LABEL, _EDGE_LABEL, _CORNER, _CUT_BY, _WIDTH = 3, 4, 5, 6, 7
_CUT = -1
POLYGONS_SIZE = 2 * _WIDTH * _MOST_CORNERS
_PREFERENCE = 1e-9  # of the size: by so much an axis must beat the one before it, so that ties don't flicker


@kernel
def _magnitudes(a: Vec3) -> Vec3:
    return abs(a[0]), abs(a[1]), abs(a[2])


@kernel
def _axes_within(own: Floats, other: Floats) -> tuple[Vec3, Vec3, Vec3]:
    """The other frame's axes, in this one's."""
    return unrotated(own, load(other, 3)), unrotated(own, load(other, 6)), unrotated(own, load(other, 9))


@kernel
def _face_gaps(s: Scene) -> tuple[Vec3, Vec3]:
    """For each box of the pair, the gap along each of its axes. A plane model has none along z."""
    own, other = shifted(s.frames, 12 * s.pair.first), shifted(s.frames, 12 * s.pair.second)
    size, half = load(s.size, 3 * s.pair.first), load(s.size, 3 * s.pair.second)
    between = sub(load(other, 0), load(own, 0))
    x, y, z = _axes_within(own, other)
    x, y, z = _magnitudes(x), _magnitudes(y), _magnitudes(z)
    extent = add_scaled(add_scaled(add_scaled(size, half[0], x), half[1], y), half[2], z)
    first = sub(_magnitudes(unrotated(own, between)), extent)
    second = sub(sub(_magnitudes(unrotated(other, between)), half), (dot(x, size), dot(y, size), dot(z, size)))
    if s.flat:
        return (first[0], first[1], -np.inf), (second[0], second[1], -np.inf)
    return first, second


@kernel
def _deepest_face(s: Scene, a: int, b: int, gaps: Vec3) -> int:
    """The face of box a that box b is farthest in front of, given the gaps along a's axes."""
    h = s.hulls
    center = to_local(shifted(s.frames, 12 * a), load(s.frames, 12 * b))
    best, chosen = -np.inf, 0
    for face in range(h.face_start[s.hull[a]], h.face_start[s.hull[a] + 1]):
        normal = load(h.planes, 4 * face)
        gap = gaps[int(abs(normal[1]) > 0.5) + 2 * int(abs(normal[2]) > 0.5)] + 2 * min(dot(normal, center), 0.0)
        chosen += (face - chosen) * int(gap > best)
        best = max(best, gap)
    return chosen


@kernel
def _edge_gaps(center: Vec3, size: Vec3, edge: Vec3, across: Vec3) -> Vec3:
    """g |g| for the gap g along each of a box's axes crossed with another box's edge, all in the first one's axes.

    `across` is how far the other box extends along each of those products.
    """
    x, y, z = _magnitudes(edge)
    own = (size[1] * z + size[2] * y, size[2] * x + size[0] * z, size[0] * y + size[1] * x)
    gaps = sub(sub(_magnitudes(cross(edge, center)), own), across)
    squares = (y * y + z * z, z * z + x * x, x * x + y * y)
    return (
        gaps[0] * abs(gaps[0]) / squares[0] if squares[0] > _PARALLEL else -np.inf,
        gaps[1] * abs(gaps[1]) / squares[1] if squares[1] > _PARALLEL else -np.inf,
        gaps[2] * abs(gaps[2]) / squares[2] if squares[2] > _PARALLEL else -np.inf,
    )


@kernel
def _widest_edges(s: Scene) -> tuple[float, int, int]:
    """The widest gap across an edge of each box, and the axes that those lie along (Gottschalk et al. 1996)."""
    own, other = shifted(s.frames, 12 * s.pair.first), shifted(s.frames, 12 * s.pair.second)
    center, size, half = to_local(own, load(other, 0)), load(s.size, 3 * s.pair.first), load(s.size, 3 * s.pair.second)
    x, y, z = _axes_within(own, other)
    of_x = _edge_gaps(center, size, x, add_scaled(scale(half[1], _magnitudes(z)), half[2], _magnitudes(y)))
    of_y = _edge_gaps(center, size, y, add_scaled(scale(half[2], _magnitudes(x)), half[0], _magnitudes(z)))
    of_z = _edge_gaps(center, size, z, add_scaled(scale(half[0], _magnitudes(y)), half[1], _magnitudes(x)))
    squares = (of_x[0], of_y[0], of_z[0], of_x[1], of_y[1], of_z[1], of_x[2], of_y[2], of_z[2])
    best, chosen = -np.inf, 0
    for k in range(9):
        chosen += (k - chosen) * int(squares[k] > best)
        best = max(best, squares[k])
    return np.copysign(np.sqrt(abs(best)), best), chosen // 3, chosen % 3


@kernel
def _crossed_edges(s: Scene, first: int, second: int) -> tuple[Vec3, Vec3, Vec3, Vec3, Vec3]:
    """Of the nearest edges along these two axes: their normal, and the start and span of each."""
    own, other = shifted(s.frames, 12 * s.pair.first), shifted(s.frames, 12 * s.pair.second)
    way = cross(load(own, 3 + 3 * first), load(other, 3 + 3 * second))
    axis = scale(np.copysign(1 / norm(way), dot(way, sub(load(other, 0), load(own, 0)))), way)
    p, q = load(own, 0), load(other, 0)
    for k in range(3):
        x, y = load(own, 3 + 3 * k), load(other, 3 + 3 * k)
        p = add_scaled(p, s.size[3 * s.pair.first + k] * (-1.0 if k == first or dot(axis, x) < 0 else 1.0), x)
        q = add_scaled(q, s.size[3 * s.pair.second + k] * (-1.0 if k == second or dot(axis, y) > 0 else 1.0), y)
    along = scale(2 * s.size[3 * s.pair.first + first], load(own, 3 + 3 * first))
    return axis, p, along, q, scale(2 * s.size[3 * s.pair.second + second], load(other, 3 + 3 * second))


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
def _near_part(corners: Floats, normal: Vec3, level: float, is_whole: bool) -> tuple[Vec3, Vec3, Vec3, Vec3]:
    """A rectangle about the part of a face with normal · x < level. A side that it doesn't pass needs no clip.

    From the deepest corner, that part reaches along each edge as far as that edge stays below the level.
    """
    a, b, c, d = load(corners, 0), load(corners, _WIDTH), load(corners, 2 * _WIDTH), load(corners, 3 * _WIDTH)
    if is_whole:
        return a, b, c, d
    along, across = sub(b, a), sub(d, a)
    rise, other_rise = dot(normal, along), dot(normal, across)
    back, other_back = 1.0 if rise < 0 else 0.0, 1.0 if other_rise < 0 else 0.0
    deepest = add_scaled(add_scaled(a, back, along), other_back, across)
    depth = max(level - dot(normal, deepest), 0.0) + 1e-9 * abs(level)
    along = scale((1 - 2 * back) * min(depth / (abs(rise) + 1e-300), 1.0), along)
    across = scale((1 - 2 * other_back) * min(depth / (abs(other_rise) + 1e-300), 1.0), across)
    first = add_scaled(deepest, 1.0, along)
    return deepest, first, add_scaled(first, 1.0, across), add_scaled(deepest, 1.0, across)


@kernel
def face_contact(s: Scene, a: int, b: int, face: int, taken: Vec3, room: float, is_whole: bool) -> int:
    """Clip the incident face of b, which most opposes this reference face of a. Returns how many points are left.

    None is added within `room` of the point that is `taken`. Unless `is_whole`, the count may take in points beyond
    the margin that are not over the face.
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
    rim = _near_part(source, normal, h.planes[4 * face + 3] + s.pair.margin, is_whole)
    ring, sides = shifted(h.rings, h.ring_start[face]), h.ring_start[face + 1] - h.ring_start[face]
    for side in range(sides):
        start = load(h.corners, 3 * ring[side])
        edge = sub(load(h.corners, 3 * ring[side + 1 if side + 1 < sides else 0]), start)
        outward = cross(edge, normal)
        # The slack keeps a corner that lies on a side from splitting in two.
        limit = dot(outward, start) + 1e-7 * dot(edge, edge)
        if max(dot(outward, rim[0]), dot(outward, rim[1]), dot(outward, rim[2]), dot(outward, rim[3])) > limit:
            count = clip(source, count, target, outward, limit, side)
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
    gaps, other_gaps = _face_gaps(s)
    gap, other_gap = max(gaps[0], gaps[1], gaps[2]), max(other_gaps[0], other_gaps[1], other_gaps[2])
    if not max(gap, other_gap) <= pair.margin:
        return 0
    edge_gap, first, second = (-np.inf, 0, 0) if s.flat else _widest_edges(s)
    if edge_gap > pair.margin:
        return 0
    slack, sign = _PREFERENCE * min(s.reach[a], s.reach[b]), 1.0
    if other_gap > gap + slack:
        a, b, sign = b, a, -1.0
        gap, gaps = other_gap, other_gaps
    face = _deepest_face(s, a, b, gaps)
    axis = scale(sign, rotated(shifted(s.frames, 12 * a), load(s.hulls.planes, 4 * face)))
    if edge_gap > gap + slack:
        way, p, along, q, span = _crossed_edges(s, first, second)
        # Where faces all but lie on each other, one point would let them rock.
        point = add_scaled(q, nearest_on_segments(p, along, q, span)[1], span)
        if dot(way, axis) < _ALMOST_PARALLEL or face_contact(s, a, b, face, point, 0.0, True) == 0:
            add_point(s, 4095, edge_gap, way, point, EDGE, EDGE)
            # The corners that would land next.
            face_contact(s, a, b, face, point, 0.1 * min(s.reach[a], s.reach[b]), False)
        return 0
    face_contact(s, a, b, face, axis, 0.0, False)
    return 0
