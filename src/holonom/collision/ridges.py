"""A convex shape on the ridges, rims and corners of a surface."""

from holonom.codegen.kernels import kernel
from holonom.collision.box_on_edge import box_on_edge
from holonom.collision.narrow_phase import collide_pair
from holonom.collision.records import BOX, EDGE, END, FACE, FEATURE_KINDS, KEYS_PER_PAIR, ROUND, SIDE, VERTEX, Scene
from holonom.collision.sides import follows_track
from holonom.collision.surface_manifold import propose
from holonom.collision.surface_records import MOST_POINTS, NO_SIDE
from holonom.collision.triangles import (
    Corners,
    corners_from,
    holds,
    nearest_on_edge,
    normal_towards,
    probe,
    square_to_edge,
)
from holonom.collision.vectors import (
    Vec3,
    add_scaled,
    cross,
    dot,
    int64,
    load,
    load_index,
    norm,
    scale,
    store,
    sub,
    unit_or,
)

FLAT = 1e-4  # in rad: a fold below this is the rounding of a file in single precision
TOUCHING = 1e-6  # of the shape's radius
# The slope at which a triangle may rise along the normal of a contact on its edge. Where the shape is straight, such a
# point is the next to land as the shape rocks. Where it is curved, the point would trip it.
_RISE_IF_STRAIGHT = 0.1
_RISE_IF_CURVED = 1e-6
PLANE_IDENTITIES = 1_000_003  # the identities of points on edges follow these
_TURNS = 8  # rounds of projection, which bring a normal among those that a corner allows
_OPPOSITE = -0.7  # the cosine between a normal and the last, once a thin shape has passed over the edge


@kernel
def collide_spare(s: Scene, spare: int, origin: Vec3, axis: Vec3) -> None:
    """Add the shape's points on a spare shape, which is placed with its z along `axis`."""
    helper = (1.0, 0.0, 0.0) if abs(axis[0]) < 0.7 else (0.0, 1.0, 0.0)
    x = unit_or(add_scaled(helper, -dot(helper, axis), axis), 0.0, helper)
    store(s.frames, 12 * spare, origin)
    store(s.frames, 12 * spare + 3, x)
    store(s.frames, 12 * spare + 6, cross(axis, x))
    store(s.frames, 12 * spare + 9, axis)
    s.pair.first = s.surfaces.shape
    s.pair.second = spare
    collide_pair(s)


@kernel
def fold(s: Scene, side: int, corners: Corners, normal: Vec3) -> tuple[float, float]:
    """The sine at which the neighbour across a side rises along the normal, and how far that neighbour reaches, in m.

    The corners begin with the side's ends. A rim, or a neighbour that is folded back below, falls by −1.
    """
    other = load_index(s.surfaces.meshes.across, side)
    if other == NO_SIDE:
        return -1.0, 0.0
    wing = square_to_edge(corners[0], corners[1], corners_from(s, other)[2])
    width = norm(wing)
    rise = dot(wing, normal) / width
    if rise < FLAT and dot(wing, square_to_edge(corners[0], corners[1], corners[2])) > 0:
        return -1.0, width
    return rise, width


@kernel
def _rises(s: Scene, way: Vec3, normal: Vec3, on_shape: int) -> bool:
    """Whether the surface rises too steeply along a contact's normal, as it leaves the contact this way."""
    length, kind = norm(way), on_shape % FEATURE_KINDS
    allowed = _RISE_IF_CURVED * length
    if kind in (FACE, EDGE, VERTEX):
        allowed = _RISE_IF_STRAIGHT * length
    elif kind == SIDE and s.size[3 * s.surfaces.shape + 1] > 0:
        along_axis = dot(way, load(s.frames, 12 * s.surfaces.shape + 9))
        allowed += _RISE_IF_STRAIGHT * along_axis**2 / length
    return dot(way, normal) > allowed


@kernel
def _is_summit(s: Scene, side: int, corners: Corners, foot: Vec3, normal: Vec3, on_shape: int) -> bool:
    """Whether no triangle rises along the normal from a point of a side. The corners begin with the side's ends."""
    u = s.surfaces
    start, end, own_wing = corners
    if _rises(s, square_to_edge(start, end, own_wing), normal, on_shape):
        return False
    other = load_index(u.meshes.across, side)
    tolerance = TOUCHING * (u.extent[4 * u.shape + 3] + norm(sub(end, start)))
    if other != NO_SIDE:
        if _rises(s, square_to_edge(start, end, corners_from(s, other)[2]), normal, on_shape):
            return False
        if min(norm(sub(foot, start)), norm(sub(foot, end))) > tolerance:
            return True
    # At a corner, or where the mesh isn't joined up, the tree says which triangles meet.
    for k in range(probe(s, foot, foot, tolerance)):
        met = corners_from(s, 3 * load_index(u.probed, k))
        if holds(met, foot, tolerance):
            for corner in met:
                if norm(sub(corner, foot)) > 10 * tolerance and _rises(s, sub(corner, foot), normal, on_shape):
                    return False
    return True


@kernel
def _has_passed_over(s: Scene, foot: Vec3, normal: Vec3) -> bool:
    """Whether the shape was on the other side of an edge near here at the last step."""
    u, tracks = s.surfaces, s.surfaces.tracks
    if not follows_track(s):
        return False
    passed = False
    for old in range(MOST_POINTS * u.track, MOST_POINTS * u.track + tracks.count[u.track]):
        point = add_scaled(load(tracks.center, 3 * u.track), 1.0, load(tracks.arm, 3 * old))
        is_near = norm(sub(point, foot)) < 2 * u.margin + abs(tracks.gap[old])
        is_on_edge = tracks.identity[old] >= KEYS_PER_PAIR * PLANE_IDENTITIES
        passed |= is_on_edge and is_near and dot(normal, load(tracks.normal, 3 * old)) < _OPPOSITE
    return passed


@kernel
def _lowest(s: Scene, foot: Vec3, normal: Vec3) -> float:
    """The least height of the shape over a plane."""
    points = s.points
    first, lowest = points.count, s.surfaces.margin
    collide_spare(s, s.surfaces.plane, foot, normal)
    for k in range(first, points.count):
        lowest = min(lowest, points.gap[k])
    points.count = first
    return lowest - (s.size[3 * s.surfaces.shape + 2] if s.kind[s.surfaces.shape] == ROUND else 0.0)


@kernel
def _propose_on_edge(
    s: Scene, side: int, corners: Corners, label: int, gap: float, normal: Vec3, point: Vec3, on_shape: int
) -> None:
    u = s.surfaces
    foot = nearest_on_edge(corners[0], corners[1], add_scaled(point, -gap, normal))
    identity, features = float(KEYS_PER_PAIR * (PLANE_IDENTITIES + side) + label), (int64(EDGE), on_shape)
    if dot(normal, sub(load(u.viewpoint, 0), foot)) > 0 and _is_summit(s, side, corners, foot, normal, on_shape):
        propose(u, identity, gap, normal, point, features)
        return
    back = scale(-1.0, normal)
    lies_across = on_shape % FEATURE_KINDS in (FACE, EDGE, SIDE)
    if lies_across and _has_passed_over(s, foot, normal) and _is_summit(s, side, corners, foot, back, on_shape):
        lowest = _lowest(s, foot, back)
        if lowest > -2 * u.margin:
            propose(u, identity, lowest, back, add_scaled(foot, lowest, back), features)
            return
    if gap < u.refused_gap:
        u.refused_gap = gap
        u.refused_side = side
        store(u.refused, 0, foot)
        store(u.refused, 3, normal)


@kernel
def _propose_refused(s: Scene) -> None:
    """An overlap must have a contact. If the deepest on an edge has none, its normal is turned until nothing rises.

    That happens where a corner of the surface has sunk in beside an edge of the shape.
    """
    u = s.surfaces
    for i in range(u.candidates.count):
        if u.candidates.gap[i] < u.refused_gap / 2:
            return
    foot, normal = load(u.refused, 0), load(u.refused, 3)
    corners = corners_from(s, u.refused_side)
    tolerance = TOUCHING * (u.extent[4 * u.shape + 3] + norm(sub(corners[1], corners[0])))
    count = probe(s, foot, foot, tolerance)
    for _ in range(_TURNS):
        for k in range(count):
            met = corners_from(s, 3 * load_index(u.probed, k))
            if holds(met, foot, tolerance):
                for corner in met:
                    way = unit_or(sub(corner, foot), 10 * tolerance, (0.0, 0.0, 0.0))
                    normal = add_scaled(normal, -max(dot(normal, way), 0.0), way)
    if norm(normal) < 0.1 or dot(normal, sub(load(u.viewpoint, 0), foot)) <= 0:
        normal = normal_towards(corners, load(u.viewpoint, 0))
    normal = scale(1 / norm(normal), normal)
    identity = float(KEYS_PER_PAIR * (PLANE_IDENTITIES + u.refused_side + 1) - 1)
    point = add_scaled(foot, u.refused_gap, normal)
    propose(u, identity, u.refused_gap, normal, point, (int64(EDGE), int64(EDGE)))


@kernel
def _propose_edge(s: Scene, side: int, corners: Corners) -> None:
    """The shape's points on a side, whose ends are the first two corners."""
    u, points = s.surfaces, s.points
    center, radius = load(u.center, 0), u.extent[4 * u.shape + 3]
    away = sub(center, nearest_on_edge(corners[0], corners[1], center))
    if norm(away) >= radius + u.margin:
        return
    if s.kind[u.shape] == ROUND and s.size[3 * u.shape + 1] == 0:
        normal = unit_or(away, 0.0, (0.0, 0.0, 0.0))
        point = add_scaled(center, -radius, normal)
        _propose_on_edge(s, side, corners, int64(0), norm(away) - radius, normal, point, int64(END))
        return
    first = points.count
    if s.kind[u.shape] == BOX:
        s.pair.first = u.shape
        s.pair.second = u.rod
        box_on_edge(s, corners[0], corners[1])
    else:
        span = sub(corners[1], corners[0])
        s.size[3 * u.rod + 1] = s.reach[u.rod] = norm(span) / 2
        collide_spare(s, u.rod, add_scaled(corners[0], 0.5, span), scale(1 / norm(span), span))
    for k in range(first, points.count):
        gap, normal, point = points.gap[k], load(points.normal, 3 * k), load(points.point, 3 * k)
        on_shape = load_index(points.second_feature, k)
        if points.first[k] == u.shape:
            point = add_scaled(point, -gap, normal)
            normal = scale(-1.0, normal)
            on_shape = load_index(points.first_feature, k)
        _propose_on_edge(s, side, corners, int(points.key[k] % KEYS_PER_PAIR), gap, normal, point, on_shape)
    points.count = first


@kernel
def propose_ridges(s: Scene, near: int) -> None:
    """Each edge that is a rim, or a ridge as the shape sees one of its faces."""
    u = s.surfaces
    viewpoint = load(u.viewpoint, 0)
    u.refused_gap = -TOUCHING * u.extent[4 * u.shape + 3]
    u.refused_side = NO_SIDE
    for i in range(near):
        for side in range(3 * load_index(u.near, i), 3 * load_index(u.near, i) + 3):
            other = load_index(u.meshes.across, side)
            if other != NO_SIDE and other < side:
                continue
            corners = corners_from(s, side)
            normal = normal_towards(corners, viewpoint)
            rise, _ = fold(s, side, corners, normal)
            is_ridge = rise < -FLAT
            if rise > FLAT:
                # From beyond a sharp ridge, its far face is seen from behind, and looks like the side of a valley.
                wing = corners_from(s, other)
                is_ridge = dot(normal_towards(wing, viewpoint), sub(corners[2], corners[0])) < 0
            if is_ridge:
                _propose_edge(s, side, corners)
    if u.refused_side != NO_SIDE:
        _propose_refused(s)
