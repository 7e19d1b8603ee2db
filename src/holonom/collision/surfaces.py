"""A convex shape on a fixed surface of triangles.

The contacts are the local minima of their distance. On a face, those are the shape's points on the face's plane that
lie over the face. On an edge or a corner, they are the shape's points on that edge, where no triangle rises along the
normal. So an edge within a flat or a concave stretch gives no contact, and nothing trips on it.
"""

import numpy as np

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import Floats, shifted
from holonom.collision.records import FACE, KEYS_PER_PAIR, ROUND, Scene
from holonom.collision.ridges import FLAT, PLANE_IDENTITIES, TOUCHING, collide_spare, fold, propose_ridges
from holonom.collision.sides import find_track, has_sunk, last_depth, place_viewpoint
from holonom.collision.surface_manifold import add_manifold, propose
from holonom.collision.tree import gather, magnitudes
from holonom.collision.triangles import (
    Corners,
    corners_from,
    normal_towards,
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
    store,
    sub,
    to_local,
    to_world,
    unrotated,
)

_NORMAL_STEPS = 10_000  # into which a unit of a normal is cut for a plane's identity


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
        if beyond > lead + FLAT * radius:
            return False
        rise, width = fold(s, 3 * triangle + k, (start, end, corners[(k + 2) % 3]), normal)
        if rise < -FLAT or beyond > FLAT * radius + (min(lead, width) if rise > FLAT else 0.0):
            return False
    return True


@kernel
def _plane_identity(normal: Vec3) -> int:
    """A hash of the normal, with the primes of Teschner et al. (2003)."""
    x, y, z = np.rint(_NORMAL_STEPS * normal[0]), np.rint(_NORMAL_STEPS * normal[1]), np.rint(_NORMAL_STEPS * normal[2])
    return (int(x) * 73856093 + int(y) * 19349663 + int(z) * 83492791) % PLANE_IDENTITIES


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
            collide_spare(s, u.plane, add_scaled(plane_point, skin, normal), normal)
        if points.count > first_tip:
            u.near[left] = triangle
            left += 1
        for k in range(first_tip, points.count):
            tip, gap = load(points.point, 3 * k), points.gap[k]
            if not _lies_over(s, triangle, corners, normal, tip, lead):
                continue
            if gap < -TOUCHING * radius and not has_sunk(s, corners, normal, add_scaled(tip, -skin, normal)):
                continue
            identity = KEYS_PER_PAIR * _plane_identity(normal) + points.key[k] % KEYS_PER_PAIR
            propose(u, identity, gap, normal, tip, (int64(FACE), load_index(points.second_feature, k)))
    points.count = first_tip
    return left


@kernel
def collide_surface(s: Scene, _t: float, _y: Floats, _out: Floats) -> int:
    u = s.surfaces
    u.surface = s.pair.first
    u.shape = s.pair.second
    u.margin = s.pair.margin
    u.candidates.count = 0
    store(u.center, 0, to_world(shifted(s.frames, 12 * u.shape), load(u.middle, 3 * u.shape)))
    u.track = find_track(s)
    place_viewpoint(s)
    # An edge that a thin shape has passed over lies beyond it, as far off as the shape has sunk.
    u.margin += last_depth(s)
    s.pair.margin = u.margin
    depth = norm(sub(load(u.viewpoint, 0), load(u.center, 0)))
    near = _gather_near(s, u.margin + depth)
    near = _propose_faces(s, near, depth)
    propose_ridges(s, near)
    add_manifold(s, u.track)
    return 0
