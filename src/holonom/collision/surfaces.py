"""A convex shape on a fixed surface of triangles.

The contacts are the local minima of their distance. On a face, those are the shape's points on the face's plane that
lie over the face. On an edge or a corner, they are the shape's points on that edge, where no triangle rises along the
normal. So an edge within a flat or a concave stretch gives no contact, and nothing trips on it.
"""

import numpy as np

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import Floats, shifted
from holonom.collision.narrow_phase import collide_pair
from holonom.collision.records import EDGE, END, FACE, FEATURE_KINDS, KEYS_PER_PAIR, ROUND, SIDE, VERTEX, Scene
from holonom.collision.sides import find_track, has_sunk, place_viewpoint
from holonom.collision.surface_manifold import add_manifold, propose
from holonom.collision.surface_records import NO_SIDE
from holonom.collision.tree import gather, magnitudes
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
    load,
    load_index,
    norm,
    scale,
    store,
    sub,
    to_local,
    to_world,
    unit_or,
    unrotated,
)

_FLAT = 1e-4  # in rad: a fold below this is the rounding of a file in single precision
_TOUCHING = 1e-6  # of the shape's radius
# The slope at which a triangle may rise along the normal of a contact on its edge. Where the shape is straight, such a
# point is the next to land as the shape rocks. Where it is curved, the point would trip it.
_RISE_IF_STRAIGHT = 0.1
_RISE_IF_CURVED = 1e-6
_NORMAL_STEPS = 10_000  # into which a unit of a normal is cut for a plane's identity
_PLANE_IDENTITIES = 1_000_003  # the edges' follow these


@kernel
def _gather_near(s: Scene, margin: float) -> int:
    """List the triangles that may lie within a margin of the shape's box and ball. Returns their count."""
    u = s.surfaces
    frame = shifted(s.frames, 12 * u.surface)
    extent = (margin, margin, margin)
    for k in range(3):
        axis = unrotated(frame, load(s.frames, 12 * u.shape + 3 + 3 * k))
        store(u.bounds, 3 + 3 * k, axis)
        u.bounds[12 + k] = u.extent[4 * u.shape + k] + margin
        extent = add_scaled(extent, u.extent[4 * u.shape + k], magnitudes(axis))
    u.bounds[15] = u.extent[4 * u.shape + 3] + margin
    center = to_local(frame, load(u.center, 0))
    return gather(u.meshes, load_index(s.hull, u.surface), center, extent, u.bounds, True, u.near)


@kernel
def _collide_spare(s: Scene, spare: int, origin: Vec3, axis: Vec3) -> None:
    """Add the shape's points on a spare shape, which is placed with its z along `axis`."""
    helper = (1.0, 0.0, 0.0) if abs(axis[0]) < 0.7 else (0.0, 1.0, 0.0)
    x = unit_or(add_scaled(helper, -dot(helper, axis), axis), 0.0, helper)
    store(s.frames, 12 * spare, origin)
    store(s.frames, 12 * spare + 3, x)
    store(s.frames, 12 * spare + 6, cross(axis, x))
    store(s.frames, 12 * spare + 9, axis)
    s.pair.first = s.surfaces.shape
    s.pair.second = spare
    s.pair.margin = s.surfaces.margin
    collide_pair(s)


@kernel
def _fold(s: Scene, side: int, corners: Corners, normal: Vec3) -> tuple[float, float]:
    """The sine at which the neighbour across a side rises along the normal, and how far that neighbour reaches, in m.

    The corners begin with the side's ends. A rim, or a neighbour that is folded back below, falls by −1.
    """
    other = load_index(s.surfaces.meshes.across, side)
    if other == NO_SIDE:
        return -1.0, 0.0
    wing = square_to_edge(corners[0], corners[1], corners_from(s, other)[2])
    width = norm(wing)
    rise = dot(wing, normal) / width
    if rise < _FLAT and dot(wing, square_to_edge(corners[0], corners[1], corners[2])) > 0:
        return -1.0, width
    return rise, width


@kernel
def _lies_over(s: Scene, triangle: int, corners: Corners, normal: Vec3, tip: Vec3, lead: float) -> bool:
    """Whether a tip lies over a triangle. Beyond a valley the plane runs below the surface, and counts for `lead`."""
    radius = s.surfaces.extent[4 * s.surfaces.shape + 3]
    winding = cross(sub(corners[1], corners[0]), sub(corners[2], corners[0]))
    for k in range(3):
        start, end = corners[k], corners[(k + 1) % 3]
        outward = cross(sub(end, start), winding)
        beyond = dot(outward, sub(tip, start)) / norm(outward)
        if beyond <= 1e-9 * radius:
            continue
        if beyond > lead + _FLAT * radius:
            return False
        rise, width = _fold(s, 3 * triangle + k, (start, end, corners[(k + 2) % 3]), normal)
        if rise < -_FLAT or beyond > _FLAT * radius + (min(lead, width) if rise > _FLAT else 0.0):
            return False
    return True


@kernel
def _plane_identity(normal: Vec3) -> int:
    """A hash of the normal, with the primes of Teschner et al. (2003)."""
    x, y, z = np.rint(_NORMAL_STEPS * normal[0]), np.rint(_NORMAL_STEPS * normal[1]), np.rint(_NORMAL_STEPS * normal[2])
    return (int(x) * 73856093 + int(y) * 19349663 + int(z) * 83492791) % _PLANE_IDENTITIES


@kernel
def _propose_faces(s: Scene, near: int, depth: float) -> int:
    """The centre has sunk by `depth`. Triangles whose planes lie too far off are struck from the list.

    Returns how many are left.
    """
    u, points = s.surfaces, s.points
    radius, is_round = u.extent[4 * u.shape + 3], s.kind[u.shape] == ROUND
    # A point or a rod keeps its skin between itself and the surface, so that it is always on one side.
    skin = s.size[3 * u.shape + 2] if is_round else 0.0
    # A ball touches both faces of a valley before it gets there, but a corner gives no such notice.
    lead = max(u.margin - (s.size[3 * u.shape] if is_round else 0.0), 0.0) + depth
    first_tip, left = points.count, 0
    plane_normal, plane_point = (0.0, 0.0, 0.0), (0.0, 0.0, 0.0)
    for i in range(near):
        triangle = load_index(u.near, i)
        corners = corners_from(s, 3 * triangle)
        normal = normal_towards(corners, load(u.viewpoint, 0))
        turn = sub(normal, plane_normal)
        if dot(turn, turn) > 1e-24 or abs(dot(normal, sub(corners[0], plane_point))) > 1e-12 * radius:
            plane_normal, plane_point = normal, corners[0]
            points.count = first_tip
            _collide_spare(s, u.plane, add_scaled(plane_point, skin, normal), normal)
        if points.count > first_tip:
            u.near[left] = triangle
            left += 1
        for k in range(first_tip, points.count):
            tip, gap = load(points.point, 3 * k), points.gap[k]
            if not _lies_over(s, triangle, corners, normal, tip, lead):
                continue
            if gap < -_TOUCHING * radius and not has_sunk(s, corners, normal, add_scaled(tip, -skin, normal)):
                continue
            identity = KEYS_PER_PAIR * _plane_identity(normal) + points.key[k] % KEYS_PER_PAIR
            propose(u, identity, gap, normal, tip, (np.int64(FACE), load_index(points.second_feature, k)))
    points.count = first_tip
    return left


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
    tolerance = _TOUCHING * (u.extent[4 * u.shape + 3] + norm(sub(end, start)))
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
def _propose_on_edge(
    s: Scene, side: int, corners: Corners, label: int, gap: float, normal: Vec3, point: Vec3, on_shape: int
) -> None:
    u = s.surfaces
    foot = nearest_on_edge(corners[0], corners[1], add_scaled(point, -gap, normal))
    if dot(normal, sub(load(u.viewpoint, 0), foot)) > 0 and _is_summit(s, side, corners, foot, normal, on_shape):
        identity = float(KEYS_PER_PAIR * (_PLANE_IDENTITIES + side) + label)
        propose(u, identity, gap, normal, point, (np.int64(EDGE), on_shape))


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
        _propose_on_edge(s, side, corners, np.int64(0), norm(away) - radius, normal, point, np.int64(END))
        return
    span = sub(corners[1], corners[0])
    s.size[3 * u.rod + 1] = s.reach[u.rod] = norm(span) / 2
    first = points.count
    _collide_spare(s, u.rod, add_scaled(corners[0], 0.5, span), scale(1 / norm(span), span))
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
def _propose_ridges(s: Scene, near: int) -> None:
    """Each edge that is a rim, or a ridge as the shape sees one of its faces."""
    u = s.surfaces
    viewpoint = load(u.viewpoint, 0)
    for i in range(near):
        for side in range(3 * load_index(u.near, i), 3 * load_index(u.near, i) + 3):
            other = load_index(u.meshes.across, side)
            if other != NO_SIDE and other < side:
                continue
            corners = corners_from(s, side)
            normal = normal_towards(corners, viewpoint)
            rise, _ = _fold(s, side, corners, normal)
            is_ridge = rise < -_FLAT
            if rise > _FLAT:
                # From beyond a sharp ridge, its far face is seen from behind, and looks like the side of a valley.
                wing = corners_from(s, other)
                is_ridge = dot(normal_towards(wing, viewpoint), sub(corners[2], corners[0])) < 0
            if is_ridge:
                _propose_edge(s, side, corners)


@kernel
def collide_surface(s: Scene, _t: float, _y: Floats, _out: Floats) -> int:
    u = s.surfaces
    u.surface = s.pair.first
    u.shape = s.pair.second
    u.margin = s.pair.margin
    u.candidates.count = 0
    store(u.center, 0, to_world(shifted(s.frames, 12 * u.shape), load(u.middle, 3 * u.shape)))
    track = find_track(s)
    place_viewpoint(s, track)
    depth = norm(sub(load(u.viewpoint, 0), load(u.center, 0)))
    near = _gather_near(s, u.margin + depth)
    near = _propose_faces(s, near, depth)
    _propose_ridges(s, near)
    add_manifold(s, track)
    return 0
