"""The pairs that have a closed form: a simple shape on a plane, or a round shape on a simple one."""

import numpy as np

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import Floats, shifted
from holonom.collision.records import (
    CYLINDER,
    EDGE,
    END,
    FACE,
    RIM,
    ROUND,
    SIDE,
    VERTEX,
    Scene,
    add_point,
    feature,
)
from holonom.collision.vectors import (
    Vec3,
    add_scaled,
    cross,
    dot,
    load,
    norm,
    rotated,
    scale,
    sub,
    to_local,
    to_world,
    unit_or,
)

VECTORIZE = True
_FLAT = 1e-3  # a segment that is this near to parallel lies on a face, and gets a point at each end of the stretch
_SHARPEST = 0.1  # the sine of half an edge's angle, below which its two faces count as opposite


@kernel
def segment(s: Scene, shape: int) -> tuple[Vec3, Vec3]:
    """The start and the span of a shape's axis."""
    axis, half = load(s.frames, 12 * shape + 9), s.size[3 * shape + 1]
    return add_scaled(load(s.frames, 12 * shape), -half, axis), scale(2 * half, axis)


@kernel
def on_plane(s: Scene, _t: float, _y: Floats, _out: Floats) -> int:
    """The gap of a point x is n · (x − origin)."""
    h, b = s.hulls, s.pair.second
    frame = shifted(s.frames, 12 * b)
    origin, n = load(s.frames, 12 * s.pair.first), load(s.frames, 12 * s.pair.first + 9)
    if s.kind[b] < CYLINDER:
        first = h.corner_start[s.hull[b]]
        for corner in range(h.corner_start[s.hull[b] + 1] - first):
            point = to_world(frame, load(h.corners, 3 * (first + corner)))
            add_point(s, corner, dot(n, sub(point, origin)), n, point, FACE, feature(VERTEX, corner))
        return 0
    start, span = segment(s, b)
    radius, axis = s.size[3 * b], load(frame, 9)
    is_round = s.kind[b] == ROUND
    down = scale(-1.0, n)
    down_the_rim = add_scaled(down, dot(n, axis), axis)
    ends = 2 if s.size[3 * b + 1] > 0 else 1
    for end in range(ends):
        center = add_scaled(start, float(end), span)
        if is_round or norm(down_the_rim) > 1e-7:
            point = add_scaled(center, radius, down if is_round else unit_or(down_the_rim, 0.0, n))
            add_point(s, end, dot(n, sub(point, origin)), n, point, FACE, feature(END if is_round else RIM, end))
        # A cylinder on its end stands on points that are fixed to its rim.
        if not is_round and norm(down_the_rim) < 0.1:
            for k in range(8):
                point = add_scaled(center, radius, rotated(frame, (np.cos(k * np.pi / 4), np.sin(k * np.pi / 4), 0.0)))
                add_point(s, 2 + 8 * end + k, dot(n, sub(point, origin)), n, point, FACE, VERTEX)
    return 0


@kernel
def polytope_distance(s: Scene, x: Vec3) -> tuple[float, Vec3, int]:
    """As `distance`, in the axes of the first shape, which is a polytope."""
    h, hull = s.hulls, s.hull[s.pair.first]
    gap, face = -np.inf, 0
    for candidate in range(h.face_start[hull], h.face_start[hull + 1]):
        height = dot(load(h.planes, 4 * candidate), x) - h.planes[4 * candidate + 3]
        if height > gap:
            gap, face = height, candidate
    normal, beside = load(h.planes, 4 * face), False
    if gap > 0:
        for k in range(h.ring_start[face], h.ring_start[face + 1]):
            following = k + 1 if k + 1 < h.ring_start[face + 1] else h.ring_start[face]
            start = load(h.corners, 3 * h.rings[k])
            edge = sub(load(h.corners, 3 * h.rings[following]), start)
            beside |= dot(cross(edge, normal), sub(x, start)) > 0
    if not beside:
        return gap, normal, feature(FACE, face - h.face_start[hull])
    gap, nearest, nearest_share = np.inf, 0, 0.0
    for e in range(h.edge_start[hull], h.edge_start[hull + 1]):
        start = load(h.corners, 3 * h.edges[4 * e])
        edge = sub(load(h.corners, 3 * h.edges[4 * e + 1]), start)
        share = min(max(dot(sub(x, start), edge) / dot(edge, edge), 0.0), 1.0)
        away = sub(x, add_scaled(start, share, edge))
        if norm(away) < gap:
            gap, normal = norm(away), unit_or(away, 0.0, normal)
            nearest, nearest_share = e, share
    # In a plane model, each edge of the prism is a corner of the outline.
    if 0 < nearest_share < 1 and not s.flat:
        return gap, normal, EDGE
    corner = h.edges[4 * nearest] if nearest_share == 0 else h.edges[4 * nearest + 1]
    return gap, normal, feature(VERTEX, corner - h.corner_start[hull])


@kernel
def distance(s: Scene, world: Vec3) -> tuple[float, Vec3, int]:
    """The signed distance of a point from the first shape, its gradient, and the nearest feature."""
    a = s.pair.first
    frame, radius, half = shifted(s.frames, 12 * a), s.size[3 * a], s.size[3 * a + 1]
    x = to_local(frame, world)
    end = 1 if x[2] > 0 and half > 0 else 0
    if s.kind[a] == ROUND:
        away = (x[0], x[1], x[2] - min(max(x[2], -half), half))
        gap, normal = norm(away) - radius - s.size[3 * a + 2], unit_or(away, 0.0, (1.0, 0.0, 0.0))
        nearest = SIDE if abs(x[2]) < half else feature(END, end)
    elif s.kind[a] == CYLINDER:
        outward, up = unit_or((x[0], x[1], 0.0), 0.0, (1.0, 0.0, 0.0)), (0.0, 0.0, np.copysign(1.0, x[2]))
        beside, above = dot(outward, x) - radius, abs(x[2]) - half
        if min(beside, above) > 0:
            away = add_scaled(scale(beside, outward), above, up)
            gap, normal, nearest = norm(away), unit_or(away, 0.0, up), feature(RIM, end)
        elif beside > above:
            gap, normal, nearest = beside, outward, SIDE
        else:
            gap, normal, nearest = above, up, FACE
    else:
        gap, normal, nearest = polytope_distance(s, x)
    return gap, rotated(frame, normal), nearest


@kernel
def under_edge(s: Scene, center: Vec3, span: Vec3) -> Vec3:
    """For the deepest point of a segment within the first shape, where the distance has a kink under an edge.

    Returns the mean m of the gradients on both sides that is square to the segment. The way out is along m, and it is
    1 / |m| times as long as that point is deep.
    """
    before = distance(s, add_scaled(center, -1e-9, span))[1]
    after = distance(s, add_scaled(center, 1e-9, span))[1]
    falling, rising = dot(before, span), dot(after, span)
    if not falling < 0 < rising:
        return 0.0, 0.0, 0.0
    return add_scaled(before, falling / (falling - rising), sub(after, before))


@kernel
def round_on_convex(s: Scene, _t: float, _y: Floats, _out: Floats) -> int:
    """The distance is convex along the segment. Its ends count, and so do the ends of the stretch where it is least."""
    b, points = s.pair.second, s.points
    start, span = segment(s, b)
    radius, axis = s.size[3 * b] + s.size[3 * b + 2], load(s.frames, 12 * b + 9)
    stretch_start = -1.0
    # The labels 0 and 1 are the segment's ends, and 2 and 3 are the stretch's. A ball has only the first.
    labels = 4 if s.size[3 * b + 1] > 0 else 1
    for label in range(labels):
        is_end = label < 2
        if is_end:
            share = float(label)
        else:
            wanted_slope = -_FLAT if label == 2 else _FLAT
            low, high = 0.0, 1.0
            for _ in range(48):
                middle = (low + high) / 2
                if dot(distance(s, add_scaled(start, middle, span))[1], axis) < wanted_slope:
                    low = middle
                else:
                    high = middle
            if low == 0 or high == 1:
                continue
            # Within the stretch, since in an overlap the distance has a kink at its end.
            share = high if label == 2 else low
        if stretch_start > 0 and share - stretch_start < 0.02:
            # The stretch is a single point, which lies between the two.
            share = (share + stretch_start) / 2
            points.count -= 1
        center, count = add_scaled(start, share, span), points.count
        gap, normal, nearest = distance(s, center)
        if not is_end:
            normal = unit_or(add_scaled(normal, -dot(normal, axis), axis), 0.1, normal)
        if not is_end and gap < 0 and s.kind[s.pair.first] != ROUND:
            mean = under_edge(s, center, span)
            if norm(mean) > _SHARPEST:
                gap, normal, nearest = gap / norm(mean), scale(1 / norm(mean), mean), EDGE
        own = feature(END, label) if is_end else SIDE
        add_point(s, label, gap - radius, normal, add_scaled(center, -radius, normal), nearest, own)
        if label == 2 and points.count > count:
            stretch_start = share
    return 0
