"""A box on an edge of a surface, by separating axes. All is worked out in the box's axes."""

import numpy as np

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import shifted
from holonom.collision.records import EDGE, FACE, SIDE, Scene, add_point
from holonom.collision.tree import magnitudes
from holonom.collision.vectors import (
    Vec3,
    add_scaled,
    cross,
    dot,
    int64,
    load,
    norm,
    rotated,
    scale,
    sub,
    to_local,
    to_world,
)

_PREFERENCE = 1e-9  # of the box's size: by so much the axis of two edges must beat a face's
_NEAREST = 2  # the label of a point that is no end of the stretch under a face


@kernel
def _unit(k: int) -> Vec3:
    return 1.0 if k == 0 else 0.0, 1.0 if k == 1 else 0.0, 1.0 if k == 2 else 0.0


@kernel
def _separation(half: Vec3, start: Vec3, span: Vec3, axis: Vec3) -> tuple[float, Vec3]:
    """The gap along a unit axis, and that axis turned from the box to the edge."""
    middle = dot(axis, add_scaled(start, 0.5, span))
    gap = abs(middle) - abs(dot(axis, span)) / 2 - dot(magnitudes(axis), half)
    return gap, scale(np.copysign(1.0, middle), axis)


@kernel
def _stretch_within(half: Vec3, start: Vec3, span: Vec3, face_axis: int) -> tuple[float, float]:
    """The shares of the edge between which it lies over a face. The first is the greater if it never does."""
    low, high = 0.0, 1.0
    for k in range(3):
        limit = (1 + _PREFERENCE) * half[k]
        if k != face_axis and span[k] != 0:
            one, other = (-limit - start[k]) / span[k], (limit - start[k]) / span[k]
            low = max(low, min(one, other))
            high = min(high, max(one, other))
        elif k != face_axis and abs(start[k]) > limit:
            return 1.0, 0.0
    return low, high


@kernel
def _beyond_box(half: Vec3, x: Vec3) -> Vec3:
    """From the box's nearest point to x."""
    nearest = min(max(x[0], -half[0]), half[0]), min(max(x[1], -half[1]), half[1]), min(max(x[2], -half[2]), half[2])
    return sub(x, nearest)


@kernel
def _nearest_share(half: Vec3, start: Vec3, span: Vec3) -> float:
    """Of an edge that lies outside the box. The slope of the squared distance is linear between the faces' planes."""
    low, high = 0.0, 1.0
    falling = dot(span, _beyond_box(half, start))
    rising = dot(span, _beyond_box(half, add_scaled(start, 1.0, span)))
    if falling >= 0 or rising <= 0:
        return low if falling >= 0 else high
    for k in range(3):
        for limit in (-half[k], half[k]):
            share = (limit - start[k]) / span[k]
            if low < share < high:
                slope = dot(span, _beyond_box(half, add_scaled(start, share, span)))
                if slope < 0:
                    low, falling = share, slope
                else:
                    high, rising = share, slope
    return low + (high - low) * falling / (falling - rising)


@kernel
def _crossing_share(half: Vec3, start: Vec3, span: Vec3, box_axis: int, way: Vec3) -> float:
    """Where the edge crosses the box's edge along `box_axis` that lies farthest this way, as seen along that way."""
    corner = np.copysign(half[0], way[0]), np.copysign(half[1], way[1]), np.copysign(half[2], way[2])
    aside = cross(way, _unit(box_axis))
    return min(max(dot(aside, sub(corner, start)) / dot(aside, span), 0.0), 1.0)


@kernel
def _add(s: Scene, label: int, gap: float, way: Vec3, point: Vec3, on_box: int) -> None:
    frame = shifted(s.frames, 12 * s.pair.first)
    add_point(s, label, gap, rotated(frame, way), to_world(frame, point), on_box, int64(SIDE))


@kernel
def box_on_edge(s: Scene, edge_start: Vec3, edge_end: Vec3) -> None:
    """Add the nearest point, and the ends of the stretch that lies over a face. The box is the pair's first."""
    frame, half = shifted(s.frames, 12 * s.pair.first), load(s.size, 3 * s.pair.first)
    start = to_local(frame, edge_start)
    span = sub(to_local(frame, edge_end), start)
    tolerance = _PREFERENCE * norm(half)
    gap, way, crossed_axis = -np.inf, (0.0, 0.0, 0.0), -1
    for k in range(3):
        face_gap, face_way = _separation(half, start, span, _unit(k))
        if face_gap > gap:
            gap, way = face_gap, face_way
    for k in range(3):
        square = cross(_unit(k), span)
        if norm(square) > 1e-6 * norm(span):
            edge_gap, edge_way = _separation(half, start, span, scale(1 / norm(square), square))
            if edge_gap > gap + tolerance:
                gap, way, crossed_axis = edge_gap, edge_way, k
    if gap >= s.pair.margin:
        return
    size = magnitudes(way)
    face_axis = 0 if size[0] >= max(size[1], size[2]) else 1 if size[1] >= size[2] else 2
    outward = scale(np.copysign(1.0, way[face_axis]), _unit(face_axis))
    stretch = _stretch_within(half, start, span, face_axis)
    lower_end = 0 if dot(outward, span) >= 0 else 1
    has_nearest = False
    for end in range(2):
        point = add_scaled(start, stretch[end], span)
        height = dot(outward, point) - half[face_axis]
        # Where two edges cross, that point stands for the lower end.
        if stretch[0] <= stretch[1] and (crossed_axis < 0 or (end != lower_end and height > max(gap, 0.0))):
            _add(s, end, height, outward, point, int64(FACE))
            has_nearest |= crossed_axis < 0 and height < gap + tolerance
    if has_nearest:
        return
    share = stretch[lower_end]
    if gap > 100 * tolerance:
        share = _nearest_share(half, start, span)
        away = _beyond_box(half, add_scaled(start, share, span))
        # The axis is the more exact normal, if it is the right one.
        if norm(away) > gap + tolerance:
            gap, way = norm(away), scale(1 / norm(away), away)
    elif crossed_axis >= 0:
        share = _crossing_share(half, start, span, crossed_axis, way)
    else:
        return
    _add(s, int64(_NEAREST), gap, way, add_scaled(start, share, span), int64(EDGE))
