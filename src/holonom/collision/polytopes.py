"""Two convex polytopes: the axis of least overlap, and then one face clipped by the other, or two crossed edges."""

import numpy as np

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import Floats, shifted
from holonom.collision.records import BOX, HULL, Scene, add_point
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
    unturned,
)

MOST_CORNERS = 256  # of a clipped polygon
_PREFERENCE = 1e-9  # of the size: by so much an axis must beat the one before it, so that ties don't flicker


@kernel
def deepest_face(s: Scene, a: int, b: int) -> tuple[float, int]:
    """The face of a that b is farthest in front of."""
    h, own, other = s.hulls, shifted(s.frames, 12 * a), shifted(s.frames, 12 * b)
    best, chosen, center = -np.inf, 0, to_local(own, load(other, 0))
    for face in range(h.face_start[s.hull[a]], h.face_start[s.hull[a] + 1]):
        normal = load(h.planes, 4 * face)
        way, least = unturned(other, turned(own, normal)), np.inf
        if s.kind[b] == BOX:
            least = -dot((abs(way[0]), abs(way[1]), abs(way[2])), load(s.size, 3 * b))
        for corner in range(h.corner_start[s.hull[b]], h.corner_start[s.hull[b] + 1] if s.kind[b] != BOX else 0):
            least = min(least, dot(way, load(h.corners, 3 * corner)))
        if least + dot(normal, center) - h.planes[4 * face + 3] > best:
            best, chosen = least + dot(normal, center) - h.planes[4 * face + 3], face
    return best, chosen


@kernel
def box_edges(s: Scene, beat: float) -> tuple[float, V, V, V, V, V]:
    """As `hull_edges`, for two boxes."""
    own, other = shifted(s.frames, 12 * s.a), shifted(s.frames, 12 * s.b)
    between, best, first, second, axis = sub(load(other, 0), load(own, 0)), beat, 0, 0, (0.0, 0.0, 0.0)
    for i in range(3):
        for j in range(3):
            way = cross(load(own, 3 + 3 * i), load(other, 3 + 3 * j))
            if dot(way, way) > 1e-10:
                gap = abs(dot(way, between))
                for k in range(3):
                    gap -= s.size[3 * s.a + k] * abs(dot(way, load(own, 3 + 3 * k)))
                    gap -= s.size[3 * s.b + k] * abs(dot(way, load(other, 3 + 3 * k)))
                if gap / norm(way) > best:
                    best, first, second = gap / norm(way), i, j
                    axis = scale(np.copysign(1 / norm(way), dot(way, between)), way)
    p, q = load(own, 0), load(other, 0)
    for k in range(3):
        x, y = load(own, 3 + 3 * k), load(other, 3 + 3 * k)
        p = onward(p, s.size[3 * s.a + k] * (-1.0 if k == first or dot(axis, x) < 0 else 1.0), x)
        q = onward(q, s.size[3 * s.b + k] * (-1.0 if k == second or dot(axis, y) > 0 else 1.0), y)
    along = scale(2 * s.size[3 * s.a + first], load(own, 3 + 3 * first))
    return best, axis, p, along, q, scale(2 * s.size[3 * s.b + second], load(other, 3 + 3 * second))


@kernel
def hull_edges(s: Scene, beat: float) -> tuple[float, V, V, V, V, V]:
    """The pair of edges with the widest gap above `beat`: that gap, its axis, and the start and span of each edge."""
    h, own, other, zero = s.hulls, shifted(s.frames, 12 * s.a), shifted(s.frames, 12 * s.b), (0.0, 0.0, 0.0)
    best = (beat, zero, zero, zero, zero, zero)
    for j in range(h.edge_start[s.hull[s.b]], h.edge_start[s.hull[s.b] + 1]):
        q = to_local(own, to_world(other, load(h.corners, 3 * h.edges[4 * j])))
        span = sub(to_local(own, to_world(other, load(h.corners, 3 * h.edges[4 * j + 1]))), q)
        c = unturned(own, turned(other, load(h.planes, 4 * h.edges[4 * j + 2])))
        d = unturned(own, turned(other, load(h.planes, 4 * h.edges[4 * j + 3])))
        for i in range(h.edge_start[s.hull[s.a]], h.edge_start[s.hull[s.a] + 1]):
            m, n = load(h.planes, 4 * h.edges[4 * i + 2]), load(h.planes, 4 * h.edges[4 * i + 3])
            p = load(h.corners, 3 * h.edges[4 * i])
            along = sub(load(h.corners, 3 * h.edges[4 * i + 1]), p)
            # Only edges whose arcs cross on the Gauss map can touch.
            if dot(m, span) * dot(n, span) < 0 and dot(c, along) * dot(d, along) < 0:
                way = cross(along, span)
                way = scale(np.copysign(1 / norm(way), dot(way, onward(m, 1.0, n))), way)
                if dot(way, onward(c, 1.0, d)) < 0 and dot(way, sub(q, p)) > best[0]:
                    ends = to_world(own, p), turned(own, along), to_world(own, q), turned(own, span)
                    best = (dot(way, sub(q, p)), turned(own, way), ends[0], ends[1], ends[2], ends[3])
    return best


@kernel
def nearest_on_segments(p: V, along: V, q: V, span: V) -> tuple[float, float]:
    """The shares of the way along each segment at which they are nearest."""
    r = sub(p, q)
    a, b, c, e, f = dot(along, along), dot(along, span), dot(along, r), dot(span, span), dot(span, r)
    s = min(max((b * f - c * e) / (a * e - b * b), 0.0), 1.0) if a * e - b * b > 1e-14 * a * e else 0.5
    t = min(max((b * s + f) / e, 0.0), 1.0) if e > 0 else 0.0
    return (min(max((b * t - c) / a, 0.0), 1.0) if a > 0 else 0.0), t


@kernel
def clip(source: Floats, count: int, target: Floats, way: V, limit: float, side: int) -> int:
    """Keep the part of a polygon with way · x ≤ limit. Each corner is x, y, z, its own number and its next edge's."""
    kept = 0
    for k in range(count):
        here, there = 5 * k, 5 * (k + 1 if k + 1 < count else 0)
        d0, d1 = dot(way, load(source, here)) - limit, dot(way, load(source, there)) - limit
        if d0 <= 0 and kept < MOST_CORNERS:
            for i in range(5):
                target[5 * kept + i] = source[here + i]
            kept += 1
        if (d0 <= 0) != (d1 <= 0) and kept < MOST_CORNERS:
            start = load(source, here)
            store(target, 5 * kept, onward(start, d0 / (d0 - d1), sub(load(source, there), start)))
            target[5 * kept + 3] = 64 * (side + 1) + source[here + 4]
            target[5 * kept + 4] = 32 + side if d0 <= 0 else source[here + 4]
            kept += 1
    return kept


@kernel
def face_contact(s: Scene, a: int, b: int, face: int, taken: V, room: float) -> int:
    """Clip the face of b that most opposes this face of a. Returns how many points are left.

    None is added within `room` of the point that is `taken`.
    """
    h, own, other = s.hulls, shifted(s.frames, 12 * a), shifted(s.frames, 12 * b)
    normal, incident, least = load(h.planes, 4 * face), 0, np.inf
    way = unturned(other, turned(own, normal))
    for candidate in range(h.face_start[s.hull[b]], h.face_start[s.hull[b] + 1]):
        if dot(way, load(h.planes, 4 * candidate)) < least:
            least, incident = dot(way, load(h.planes, 4 * candidate)), candidate
    source, target = s.polygon, shifted(s.polygon, 5 * MOST_CORNERS)
    count = min(h.ring_start[incident + 1] - h.ring_start[incident], MOST_CORNERS)
    for k in range(count):
        corner = h.rings[h.ring_start[incident] + k]
        store(source, 5 * k, to_local(own, to_world(other, load(h.corners, 3 * corner))))
        source[5 * k + 3] = source[5 * k + 4] = (corner - h.corner_start[s.hull[b]]) % 32
    ring, sides = shifted(h.rings, h.ring_start[face]), h.ring_start[face + 1] - h.ring_start[face]
    for side in range(sides):
        start = load(h.corners, 3 * ring[side])
        edge = sub(load(h.corners, 3 * ring[side + 1 if side + 1 < sides else 0]), start)
        outward = cross(edge, normal)
        # The slack keeps a corner that lies on a side from splitting in two.
        count = clip(source, count, target, outward, dot(outward, start) + 1e-7 * dot(edge, edge), side)
        source, target = target, source
    world, deepest = turned(own, normal), 0
    for k in range(count):
        deepest = k if dot(normal, load(source, 5 * k)) < dot(normal, load(source, 5 * deepest)) else deepest
    for k in range(count):
        # A many-sided face is held well enough by eight or so of its corners.
        if k % (count // 9 + 1) == 0 or k == deepest:
            gap, point = dot(normal, load(source, 5 * k)) - h.planes[4 * face + 3], to_world(own, load(source, 5 * k))
            if room > 0 and (gap < 0 or norm(sub(point, taken)) < room):
                continue
            if a == s.a:
                add_point(s, int(source[5 * k + 3]), gap, world, point)
            else:
                add_point(s, 2048 + int(source[5 * k + 3]), gap, scale(-1.0, world), onward(point, -gap, world))
    if s.kind[b] == HULL and room == 0:
        least = dot(normal, load(source, 5 * deepest)) if count else np.inf
        count += add_lowest_corner(s, a, b, face, least - _PREFERENCE * s.reach[b])
    return count


@kernel
def add_lowest_corner(s: Scene, a: int, b: int, face: int, height: float) -> int:
    """The corner of b that lies lowest over this face of a, if it is below `height` along the face's normal.

    On an irregular hull that corner need not belong to the face that opposes most. Returns how many were added.
    """
    h, own, other = s.hulls, shifted(s.frames, 12 * a), shifted(s.frames, 12 * b)
    normal, lowest = load(h.planes, 4 * face), -1
    ring, sides = shifted(h.rings, h.ring_start[face]), h.ring_start[face + 1] - h.ring_start[face]
    way, base = unturned(other, turned(own, normal)), dot(normal, to_local(own, load(other, 0)))
    for corner in range(h.corner_start[s.hull[b]], h.corner_start[s.hull[b] + 1]):
        if base + dot(way, load(h.corners, 3 * corner)) < height:
            local, over = to_local(own, to_world(other, load(h.corners, 3 * corner))), True
            for side in range(sides):
                start = load(h.corners, 3 * ring[side])
                edge = sub(load(h.corners, 3 * ring[side + 1 if side + 1 < sides else 0]), start)
                over &= dot(cross(edge, normal), sub(local, start)) <= 0
            if over:
                lowest, height = corner, dot(normal, local)
    if lowest < 0:
        return 0
    gap, world = height - h.planes[4 * face + 3], turned(own, normal)
    point, feature = to_world(other, load(h.corners, 3 * lowest)), 1024 + (lowest - h.corner_start[s.hull[b]]) % 1000
    if a == s.a:
        add_point(s, feature, gap, world, point)
    else:
        add_point(s, 2048 + feature, gap, scale(-1.0, world), onward(point, -gap, world))
    return 1


@kernel
def collide_polytopes(s: Scene) -> V:
    """Returns the axis, from the first to the second."""
    gap, face = deepest_face(s, s.a, s.b)
    slack, a, b = _PREFERENCE * min(s.reach[s.a], s.reach[s.b]), s.a, s.b
    axis = turned(shifted(s.frames, 12 * a), load(s.hulls.planes, 4 * face))
    if gap > s.within:
        return axis
    other_gap, other_face = deepest_face(s, b, a)
    if other_gap > gap + slack:
        gap, face, a, b = other_gap, other_face, b, a
        axis = scale(-1.0, turned(shifted(s.frames, 12 * a), load(s.hulls.planes, 4 * face)))
    if gap > s.within:
        return axis
    if not s.flat:
        both_boxes = s.kind[s.a] == BOX and s.kind[s.b] == BOX
        edge_gap, way, p, along, q, span = box_edges(s, gap + slack) if both_boxes else hull_edges(s, gap + slack)
        if edge_gap > s.within:
            return way
        if edge_gap > gap + slack:
            # Where faces all but lie on each other, one point would let them rock.
            point = onward(q, nearest_on_segments(p, along, q, span)[1], span)
            if dot(way, axis) < 0.9999 or face_contact(s, a, b, face, point, 0.0) == 0:
                add_point(s, 4095, edge_gap, way, point)
                # The corners that would land next.
                face_contact(s, a, b, face, point, 0.1 * min(s.reach[a], s.reach[b]))
            return way
    face_contact(s, a, b, face, axis, 0.0)
    return axis
