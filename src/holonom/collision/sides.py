"""Which side of a surface a shape is on.

Triangles have two sides, so holes and flipped normals do no harm. Each faces the shape's viewpoint. That is the shape's
centre, unless the centre has passed through the surface since the last step. Then it stays on the side it came from.
"""

from holonom.codegen.kernels import kernel
from holonom.collision.records import Scene
from holonom.collision.surface_records import TRACKS_PER_SHAPE
from holonom.collision.triangles import NOT_CROSSED, Corners, corners_from, crossing, normal_towards, probe
from holonom.collision.vectors import Vec3, add_scaled, dot, load, load_index, norm, store, sub

NO_TRACK = -1
_CLEARANCE = 1e-3  # of the shape's radius: how far a viewpoint is kept from the surface
_MOST_WALLS = 4  # that a centre is brought back through, in a corner
_ALIKE = 0.7  # the cosine between the normals of two triangles that belong to one slope


@kernel
def find_track(s: Scene) -> int:
    """That of the pair in hand, or NO_TRACK."""
    u = s.surfaces
    for track in range(TRACKS_PER_SHAPE * u.shape, TRACKS_PER_SHAPE * (u.shape + 1)):
        if u.tracks.surface[track] == u.surface:
            return track
    return NO_TRACK


@kernel
def _brought_back(s: Scene, anchor: Vec3, center: Vec3) -> Vec3:
    """The centre, moved in front of each triangle that hides it from the anchor."""
    u = s.surfaces
    clearance = _CLEARANCE * u.extent[4 * u.shape + 3]
    point = center
    for _ in range(_MOST_WALLS):
        first_share, first = NOT_CROSSED, 0
        for k in range(probe(s, anchor, point, 1e-6 * clearance)):
            side = 3 * load_index(u.probed, k)
            share = crossing(corners_from(s, side), anchor, point)
            if share < first_share:
                first_share, first = share, side
        if first_share == NOT_CROSSED:
            return point
        corners = corners_from(s, first)
        normal = normal_towards(corners, anchor)
        point = add_scaled(point, clearance - dot(normal, sub(point, corners[0])), normal)
    return anchor


@kernel
def place_viewpoint(s: Scene, track: int) -> None:
    """A shape that has jumped has no past. On a terrain it then comes from above."""
    u = s.surfaces
    center = load(u.center, 0)
    viewpoint = center
    if track != NO_TRACK and norm(sub(center, load(u.tracks.center, 3 * track))) <= 2 * u.margin:
        viewpoint = _brought_back(s, load(u.tracks.viewpoint, 3 * track), center)
    elif u.meshes.is_terrain[s.hull[u.surface]]:
        up = load(s.frames, 12 * u.surface + 9)
        viewpoint = _brought_back(s, add_scaled(center, u.extent[4 * u.shape + 3] + u.margin, up), center)
    store(u.viewpoint, 0, viewpoint)


@kernel
def has_sunk(s: Scene, corners: Corners, normal: Vec3, tip: Vec3) -> bool:
    """Whether a tip of the shape, which lies behind a triangle, has gone in through it.

    The way from the viewpoint to the tip must pass through the surface. If it passes through a table's top, then the
    tip hasn't gone in through the table's side, which lies behind the top.
    """
    u = s.surfaces
    viewpoint = load(u.viewpoint, 0)
    if crossing(corners, viewpoint, tip) != NOT_CROSSED:
        return True
    tolerance = 1e-6 * u.extent[4 * u.shape + 3]
    for k in range(probe(s, viewpoint, tip, tolerance)):
        crossed = corners_from(s, 3 * load_index(u.probed, k))
        if crossing(crossed, viewpoint, tip) == NOT_CROSSED:
            continue
        way_out = normal_towards(crossed, viewpoint)
        highest = max(dot(way_out, corners[0]), dot(way_out, corners[1]), dot(way_out, corners[2]))
        if dot(way_out, normal) > _ALIKE or highest > dot(way_out, crossed[0]) + tolerance:
            return True
    return False
