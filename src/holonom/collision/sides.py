"""Which side of a surface a shape is on.

Triangles have two sides, so holes and flipped normals do no harm. Each faces the shape's viewpoint. That is the shape's
centre, unless the centre has passed through the surface since the last step. Then it stays on the side it came from.
"""

from holonom.codegen.kernels import kernel
from holonom.collision.records import Scene
from holonom.collision.surface_records import MOST_POINTS, NO_SIDE, TRACKS_PER_SHAPE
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
def follows_track(s: Scene) -> bool:
    """Whether the shape has come here from where its track is, and hasn't jumped."""
    u = s.surfaces
    return u.track != NO_TRACK and norm(sub(load(u.center, 0), load(u.tracks.center, 3 * u.track))) <= 2 * u.margin


@kernel
def last_depth(s: Scene) -> float:
    """By how much the shape had sunk at the last step, in m."""
    u, depth = s.surfaces, 0.0
    if follows_track(s):
        for old in range(MOST_POINTS * u.track, MOST_POINTS * u.track + u.tracks.count[u.track]):
            depth = max(depth, -u.tracks.gap[old])
    return depth


@kernel
def _first_crossed(s: Scene, start: Vec3, end: Vec3) -> int:
    """A side of the first triangle that a segment passes through, or NO_SIDE."""
    u = s.surfaces
    first_share, first = NOT_CROSSED, NO_SIDE
    for k in range(probe(s, start, end, 1e-9 * u.extent[4 * u.shape + 3])):
        side = 3 * load_index(u.probed, k)
        share = crossing(corners_from(s, side), start, end)
        if share < first_share:
            first_share, first = share, side
    return first


@kernel
def _brought_back(s: Scene, anchor: Vec3, center: Vec3) -> Vec3:
    """The centre, moved in front of each triangle that hides it from the anchor."""
    u = s.surfaces
    clearance = _CLEARANCE * u.extent[4 * u.shape + 3]
    point = center
    for _ in range(_MOST_WALLS):
        first = _first_crossed(s, anchor, point)
        if first == NO_SIDE:
            return point
        corners = corners_from(s, first)
        normal = normal_towards(corners, anchor)
        point = add_scaled(point, clearance - dot(normal, sub(point, corners[0])), normal)
    return anchor


@kernel
def place_viewpoint(s: Scene) -> None:
    """A shape that has jumped has no past. On a terrain it then comes from above."""
    u = s.surfaces
    center = load(u.center, 0)
    viewpoint = center
    if follows_track(s):
        viewpoint = _brought_back(s, load(u.tracks.viewpoint, 3 * u.track), center)
    elif u.meshes.is_terrain[s.hull[u.surface]]:
        up = load(s.frames, 12 * u.surface + 9)
        viewpoint = _brought_back(s, add_scaled(center, u.extent[4 * u.shape + 3] + u.margin, up), center)
    store(u.viewpoint, 0, viewpoint)


@kernel
def has_sunk(s: Scene, corners: Corners, normal: Vec3, tip: Vec3) -> bool:
    """Whether a tip of the shape, which lies behind a triangle, has gone in through it.

    The way from the viewpoint to the tip must pass through the surface. If it first meets a table's top, then the
    tip hasn't gone in through the table's side, which lies behind the top.
    """
    u = s.surfaces
    viewpoint = load(u.viewpoint, 0)
    side = _first_crossed(s, viewpoint, tip)
    if side == NO_SIDE:
        return False
    crossed = corners_from(s, side)
    way_out = normal_towards(crossed, viewpoint)
    highest = max(dot(way_out, corners[0]), dot(way_out, corners[1]), dot(way_out, corners[2]))
    return dot(way_out, normal) > _ALIKE or highest > dot(way_out, crossed[0]) + 1e-6 * u.extent[4 * u.shape + 3]
