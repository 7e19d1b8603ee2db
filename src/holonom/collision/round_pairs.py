"""Two round shapes, in closed form. Each is a segment with a radius.

The distance from the first is convex along the second's segment. The ends of that segment count as points, and so do
the ends of the stretch where the distance is least, so that a capsule that lies along another doesn't rock.
"""

import numpy as np

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import Floats
from holonom.collision.records import END, SIDE, Scene, add_point, feature
from holonom.collision.vectors import Vec3, add_scaled, cross, dot, load, norm, scale, sub, unit_or

_FLAT = 1e-3  # the slope of the distance at the ends of the stretch
_SHORTEST = 0.02  # of the segment: a stretch that is shorter is one point


@kernel
def _place_of_slope(offset: Vec3, own_axis: Vec3, own_half: float, axis: Vec3, slope: float) -> float:
    """The x at which the distance of offset + x axis from a segment about the origin has this slope w.

    From the segment's line, at an angle θ and a least distance D at x₀, that is x₀ + w D / (sin θ √(sin²θ − w²)).
    From an end of the segment, it is the same with sin θ = 1.
    """
    across = cross(own_axis, axis)
    sine_squared = dot(across, across)
    foot = np.copysign(np.inf, slope * dot(own_axis, axis))
    if sine_squared > slope**2:
        least = -dot(cross(own_axis, offset), across)
        x = (least + slope * abs(dot(offset, across)) / np.sqrt(sine_squared - slope**2)) / sine_squared
        foot = dot(own_axis, add_scaled(offset, x, axis))
        if abs(foot) < own_half:
            return x
    from_end = add_scaled(offset, -np.copysign(own_half, foot), own_axis)
    return -dot(from_end, axis) + slope * norm(cross(from_end, axis)) / np.sqrt(1 - slope**2)


@kernel
def _normal_where_crossed(s: Scene, offset: Vec3) -> Vec3:
    """A way out for a point on the first segment, at this offset from its middle."""
    own_axis, axis = load(s.frames, 12 * s.pair.first + 9), load(s.frames, 12 * s.pair.second + 9)
    if not s.flat:
        return unit_or(cross(own_axis, axis), 1e-9, load(s.frames, 12 * s.pair.first + 3))
    aside = unit_or((-axis[1], axis[0], 0.0), 0.0, (1.0, 0.0, 0.0))
    return scale(np.copysign(1.0, dot(aside, offset)), aside)


@kernel
def _add_at(s: Scene, label: int, x: float, on_second: int) -> None:
    """The point of the ball that lies at x along the second segment, from its middle."""
    a, b = s.pair.first, s.pair.second
    own_axis, own_half = load(s.frames, 12 * a + 9), s.size[3 * a + 1]
    axis, radius = load(s.frames, 12 * b + 9), s.size[3 * b] + s.size[3 * b + 2]
    center = add_scaled(load(s.frames, 12 * b), x, axis)
    offset = sub(center, load(s.frames, 12 * a))
    foot = dot(offset, own_axis)
    away = add_scaled(offset, -min(max(foot, -own_half), own_half), own_axis)
    distance = norm(away)
    gap = distance - s.size[3 * a] - s.size[3 * a + 2] - radius
    if not gap < s.pair.margin:
        return
    normal = scale(1 / distance, away) if distance > 1e-12 * s.reach[a] else _normal_where_crossed(s, offset)
    if on_second == SIDE:
        normal = unit_or(add_scaled(normal, -dot(normal, axis), axis), 0.1, normal)
    end = 1 if foot > 0 and own_half > 0 else 0
    on_first = SIDE if abs(foot) < own_half else feature(END, end)
    add_point(s, label, gap, normal, add_scaled(center, -radius, normal), on_first, on_second)


@kernel
def round_on_round(s: Scene, _t: float, _y: Floats, _out: Floats) -> int:
    """The labels 0 and 1 are the ends of the second segment, and 2 and 3 are the stretch's. A ball has only 0."""
    a, b = s.pair.first, s.pair.second
    half = s.size[3 * b + 1]
    for end in range(2 if half > 0 else 1):
        _add_at(s, end, (2 * end - 1) * half, feature(END, end))
    if half == 0:
        return 0
    offset = sub(load(s.frames, 12 * b), load(s.frames, 12 * a))
    own_axis, axis = load(s.frames, 12 * a + 9), load(s.frames, 12 * b + 9)
    low = _place_of_slope(offset, own_axis, s.size[3 * a + 1], axis, -_FLAT)
    high = _place_of_slope(offset, own_axis, s.size[3 * a + 1], axis, _FLAT)
    if -half < low and high < half and high - low < 2 * _SHORTEST * half:
        _add_at(s, 3, (low + high) / 2, SIDE)
        return 0
    if abs(low) < half:
        _add_at(s, 2, low, SIDE)
    if abs(high) < half:
        _add_at(s, 3, high, SIDE)
    return 0
