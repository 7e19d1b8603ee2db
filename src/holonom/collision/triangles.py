"""The triangles of the surface in hand, in the world, and what a point or a segment meets among them."""

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import shifted
from holonom.collision.records import Scene
from holonom.collision.tree import gather, magnitudes
from holonom.collision.vectors import (
    Vec3,
    add_scaled,
    cross,
    dot,
    load,
    load_index,
    norm,
    scale,
    sub,
    to_local,
    to_world,
    unit_or,
)

Corners = tuple[Vec3, Vec3, Vec3]
NOT_CROSSED = 2.0  # as a share of a segment
_INSIDE = 1e-9  # of a triangle's size: by so much a segment may miss it, so that none slips between two


@kernel
def corners_from(s: Scene, side: int) -> Corners:
    """Of a side's triangle, beginning with the side's two ends."""
    m, frame = s.surfaces.meshes, shifted(s.frames, 12 * s.surfaces.surface)
    first = side - side % 3
    a = to_world(frame, load(m.vertices, 3 * load_index(m.faces, side)))
    b = to_world(frame, load(m.vertices, 3 * load_index(m.faces, first + (side + 1) % 3)))
    c = to_world(frame, load(m.vertices, 3 * load_index(m.faces, first + (side + 2) % 3)))
    return a, b, c


@kernel
def normal_towards(corners: Corners, point: Vec3) -> Vec3:
    """A triangle's unit normal, on the side of a point. The order of its corners doesn't count."""
    a, b, c = corners
    normal = unit_or(cross(sub(b, a), sub(c, a)), 0.0, (0.0, 0.0, 1.0))
    return normal if dot(normal, sub(point, a)) >= 0 else scale(-1.0, normal)


@kernel
def square_to_edge(start: Vec3, end: Vec3, point: Vec3) -> Vec3:
    """From the line of an edge to a point, by the shortest way."""
    edge, arm = sub(end, start), sub(point, start)
    return add_scaled(arm, -dot(arm, edge) / dot(edge, edge), edge)


@kernel
def nearest_on_edge(start: Vec3, end: Vec3, point: Vec3) -> Vec3:
    edge = sub(end, start)
    return add_scaled(start, min(max(dot(sub(point, start), edge) / dot(edge, edge), 0.0), 1.0), edge)


@kernel
def holds(corners: Corners, point: Vec3, tolerance: float) -> bool:
    """Whether a point lies within this distance of a triangle."""
    a, b, c = corners
    normal = cross(sub(b, a), sub(c, a))
    if abs(dot(normal, sub(point, a))) > tolerance * norm(normal):
        return False
    inside = True
    for k in range(3):
        start, end = corners[k], corners[(k + 1) % 3]
        if norm(sub(nearest_on_edge(start, end, point), point)) <= tolerance:
            return True
        inside &= dot(cross(sub(end, start), sub(point, start)), normal) >= 0
    return inside


@kernel
def crossing(corners: Corners, start: Vec3, end: Vec3) -> float:
    """The share of a segment at which it passes through a triangle, or NOT_CROSSED."""
    a, b, c = corners
    normal = cross(sub(b, a), sub(c, a))
    before, after = dot(normal, sub(start, a)), dot(normal, sub(end, a))
    if before == 0 or before * after > 0:
        return NOT_CROSSED
    share = before / (before - after)
    point = add_scaled(start, share, sub(end, start))
    for k in range(3):
        edge = sub(corners[(k + 1) % 3], corners[k])
        if dot(cross(edge, sub(point, corners[k])), normal) < -_INSIDE * dot(normal, normal):
            return NOT_CROSSED
    return share


@kernel
def probe(s: Scene, start: Vec3, end: Vec3, tolerance: float) -> int:
    """List the triangles that may lie within a distance of a segment, in `probed`. Returns their count."""
    u = s.surfaces
    frame = shifted(s.frames, 12 * u.surface)
    first = to_local(frame, start)
    half = scale(0.5, sub(to_local(frame, end), first))
    extent = add_scaled(magnitudes(half), tolerance, (1.0, 1.0, 1.0))
    mesh = load_index(s.hull, u.surface)
    return gather(u.meshes, mesh, add_scaled(first, 1.0, half), extent, u.bounds, False, u.probed)
