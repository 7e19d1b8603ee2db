"""The broad phase of a small scene: a list of the pairs that may collide, each tested by two bounding capsules.

A pair that was a distance d apart is skipped until its shapes have moved by d, less their margin. The motion is
measured on the frames of successive searches. So a skipped pair would have failed its test, and the points never
depend on history.
"""

import numpy as np

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import Floats, invoke, shifted
from holonom.collision.broad_phase import admit_pair, find_points, place_shape
from holonom.collision.pair_records import CAPSULE_SIZE, PairList
from holonom.collision.records import END, FACE, PLANE, ROUND, Scene, add_point, feature
from holonom.collision.vectors import Vec3, add_scaled, dot, load, load_index, norm, rotated, store, sub, to_world

_HALF_ROOT = 0.7072  # just above √½
# Shares of a typical part's size. An odometer is set back before a sum can round away as much as the least move.
_LEAST_MOVE = 1e-11
_LONGEST_WAY = 1e4
_ROUNDING = 1e-8  # of a distance


@kernel
def select_pairs(s: Scene, _t: float, _y: Floats, _out: Floats) -> int:
    """List the candidates that may collide, with their coefficients."""
    pairs, pair = s.pair_list, s.pair
    pairs.count = 0
    for candidate in range(pairs.candidates):
        a = load_index(pairs.candidate_shapes, 2 * candidate)
        b = load_index(pairs.candidate_shapes, 2 * candidate + 1)
        if not admit_pair(s, a, b):
            continue
        k = pairs.count
        pairs.count += 1
        pairs.shapes[2 * k] = a
        pairs.shapes[2 * k + 1] = b
        pairs.nodes[2 * k] = s.node[a]
        pairs.nodes[2 * k + 1] = s.node[b]
        pairs.friction[k] = pair.friction
        pairs.restitution[k] = pair.restitution
        pairs.apart_until[k] = -np.inf
    return 0


@kernel
def _change_squared(frame: Floats, last: Floats, at: int) -> float:
    change = sub(load(frame, at), load(last, at))
    return dot(change, change)


@kernel
def _advance_odometers(pairs: PairList, frames: Floats, travel: Floats) -> None:
    """Within r of the origin, a point moves by at most |Δp| + r ‖ΔR‖₂. For two rotations, ‖ΔR‖₂ = ‖ΔR‖_F / √2."""
    carrier, radius, last_frames = pairs.carrier, pairs.radius, pairs.last_frames
    odometer, ahead = pairs.odometer, pairs.ahead
    least_move = _LEAST_MOVE * pairs.length
    total = 0.0
    for k in range(pairs.carriers):
        node = carrier[k]
        frame, last = shifted(frames, 12 * node), shifted(last_frames, 12 * node)
        shift = _change_squared(frame, last, 0)
        turn = _change_squared(frame, last, 3) + _change_squared(frame, last, 6) + _change_squared(frame, last, 9)
        origin, x, y, z = load(frame, 0), load(frame, 3), load(frame, 6), load(frame, 9)
        store(last, 0, origin)
        store(last, 3, x)
        store(last, 6, y)
        store(last, 9, z)
        reading = odometer[node] + least_move + np.sqrt(shift) + _HALF_ROOT * radius[node] * np.sqrt(turn)
        odometer[node] = reading
        ahead[node] = reading + travel[node]
        total += reading
    # This also clears what a frame that was not a number has left.
    if not total < _LONGEST_WAY * pairs.length:
        for k in range(pairs.carriers):
            odometer[carrier[k]] = 0.0
            ahead[carrier[k]] = travel[carrier[k]]
        for k in range(pairs.count):
            pairs.apart_until[k] = -np.inf


@kernel
def _gather_due(pairs: PairList) -> int:
    """List the pairs whose distance may be used up. Returns their count."""
    nodes, ahead, apart_until, due = pairs.nodes, pairs.ahead, pairs.apart_until, pairs.due
    count = 0
    for k in range(pairs.count):
        # Writing every pair, and counting only those that are due, takes no branch.
        due[count] = k
        if not ahead[nodes[2 * k]] + ahead[nodes[2 * k + 1]] < apart_until[k]:
            count += 1
    return count


@kernel
def _capsule(s: Scene, shape: int, frames: Floats) -> tuple[Vec3, Vec3, float]:
    """The start and the span of its segment in the world, and its radius."""
    frame, capsule = shifted(frames, 12 * s.node[shape]), shifted(s.pair_list.capsules, CAPSULE_SIZE * shape)
    return to_world(frame, load(capsule, 0)), rotated(frame, load(capsule, 3)), capsule[6]


@kernel
def _clamped(share: float) -> float:
    """To [0, 1]. It is 0 for 0 / 0, which is the share along a segment of no length."""
    return min(share, 1.0) if share > 0 else 0.0


@kernel
def _segment_distance(p: Vec3, along: Vec3, q: Vec3, span: Vec3) -> float:
    """A lower bound, which is the distance unless the segments are all but parallel.

    It is their gap along the line through their nearest points (Ericson 2005, 5.1.9).
    """
    r = sub(p, q)
    a, b, c, e, f = dot(along, along), dot(along, span), dot(along, r), dot(span, span), dot(span, r)
    own_share = _clamped((b * f - c * e) / (a * e - b * b))
    share = _clamped((b * own_share + f) / e)
    own_share = _clamped((b * share - c) / a)
    way = add_scaled(add_scaled(r, own_share, along), -share, span)
    gap = dot(way, r) + min(dot(way, along), 0.0) - max(dot(way, span), 0.0)
    return gap / norm(way) if gap > 0 else 0.0


@kernel
def _hand_over(s: Scene, k: int, margin: float) -> None:
    """Make listed pair k the scene's pair."""
    pairs, pair = s.pair_list, s.pair
    pair.first = pairs.shapes[2 * k]
    pair.second = pairs.shapes[2 * k + 1]
    pair.friction = pairs.friction[k]
    pair.restitution = pairs.restitution[k]
    pair.margin = margin


@kernel
def _round_on_plane(s: Scene, normal: Vec3, start: Vec3, span: Vec3, height: float) -> None:
    """The lowest point of the ball at each end. The segment starts at this height above the plane."""
    shape = s.pair.second
    radius = s.size[3 * shape]
    ends = 2 if s.size[3 * shape + 1] > 0 else 1
    for end in range(ends):
        point = add_scaled(add_scaled(start, float(end), span), -radius, normal)
        add_point(s, end, height + end * dot(normal, span) - radius, normal, point, FACE, feature(END, end))


@kernel
def _test_pair(s: Scene, k: int, frames: Floats, travel: Floats) -> float:
    """Add the points of listed pair k. Returns a lower bound on the distance of its shapes."""
    pairs = s.pair_list
    a, b = load_index(pairs.shapes, 2 * k), load_index(pairs.shapes, 2 * k + 1)
    start, span, radius = _capsule(s, b, frames)
    margin = travel[s.node[b]]
    if s.kind[a] == PLANE:
        normal = load(s.frames, 12 * a + 9)
        height = dot(normal, sub(start, load(s.frames, 12 * a)))
        distance = height + min(dot(normal, span), 0.0) - radius
        if distance > margin:
            return distance
        _hand_over(s, k, margin)
        if s.kind[b] == ROUND:
            _round_on_plane(s, normal, start, span, height)
            return distance
    else:
        own_start, own_span, own_radius = _capsule(s, a, frames)
        margin += travel[s.node[a]]
        distance = _segment_distance(own_start, own_span, start, span) - own_radius - radius
        if distance > margin:
            return distance
        _hand_over(s, k, margin)
        place_shape(s, a, frames, travel)
    place_shape(s, b, frames, travel)
    find_points(s)
    return distance


@kernel
def detect_listed(s: Scene, _t: float, frames: Floats, travel: Floats) -> int:
    pairs = s.pair_list
    nodes, odometer = pairs.nodes, pairs.odometer
    rounding = _ROUNDING * pairs.length
    s.points.count = 0
    _advance_odometers(pairs, frames, travel)
    for i in range(_gather_due(pairs)):
        k = load_index(pairs.due, i)
        distance = _test_pair(s, k, frames, travel)
        pairs.apart_until[k] = odometer[nodes[2 * k]] + odometer[nodes[2 * k + 1]] + distance - rounding
    if s.seams.mend != 0:
        for shape in range(s.planes, s.shapes):
            place_shape(s, shape, frames, travel)
        invoke(s.seams.mend, s, 0.0, frames, travel)
    return 0
