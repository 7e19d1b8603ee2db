"""A few vertices of the Minkowski difference, and the point among them that is nearest to the origin."""

from holonom.codegen.kernels import copy, kernel
from holonom.codegen.structs import shifted
from holonom.collision.convex_records import MOST_VERTICES, ON_SECOND, VERTEX_SIZE, WEIGHT, Convex
from holonom.collision.vectors import Vec3, add_scaled, cross, dot, int64, load, scale, sub

Triple = tuple[int, int, int]


@kernel
def vertex_at(c: Convex, k: int) -> Vec3:
    return load(c.vertices, VERTEX_SIZE * k)


@kernel
def area_normal(p: Vec3, q: Vec3, r: Vec3) -> Vec3:
    """(q − p) × (r − p), from the shortest edge, since the two long edges of a sliver would cancel."""
    x, y, z = sub(q, p), sub(r, q), sub(p, r)
    return cross(x, y) if min(dot(x, x), dot(y, y)) <= dot(z, z) else cross(z, x)


@kernel
def _nearest_on_segment(a: Vec3, b: Vec3) -> tuple[Vec3, float]:
    """The point, and the weight of b in it."""
    edge = sub(b, a)
    if dot(a, edge) >= 0:
        return a, 0.0
    if dot(b, edge) <= 0:
        return b, 1.0
    share = -dot(a, edge) / dot(edge, edge)
    point = add_scaled(a, share, edge)
    # Projected again, so that rounding doesn't tilt a short vector along a long edge.
    return add_scaled(point, -dot(point, edge) / dot(edge, edge), edge), share


@kernel
def nearest_on_triangle(c: Convex, corners: Triple) -> tuple[Vec3, Vec3]:
    """The point, and the weights of the three vertices in it. They need not differ."""
    p, q, r = vertex_at(c, corners[0]), vertex_at(c, corners[1]), vertex_at(c, corners[2])
    along, across = sub(q, p), sub(r, p)
    normal = area_normal(p, q, r)
    area = dot(normal, normal)
    if area > 1e-26 * dot(along, along) * dot(across, across):
        second, third = dot(normal, cross(across, p)) / area, dot(normal, cross(p, along)) / area
        if min(second, third) >= 0 and second + third <= 1:
            return scale(dot(normal, p) / area, normal), (1 - second - third, second, third)
    best, share = _nearest_on_segment(p, q)
    weights = (1 - share, share, 0.0)
    point, share = _nearest_on_segment(p, r)
    if dot(point, point) < dot(best, best):
        best, weights = point, (1 - share, 0.0, share)
    point, share = _nearest_on_segment(q, r)
    if dot(point, point) < dot(best, best):
        best, weights = point, (0.0, 1 - share, share)
    return best, weights


@kernel
def keep(c: Convex, corners: Triple, weights: Vec3) -> None:
    """Those of the three vertices that have a weight become the only ones."""
    scratch = shifted(c.vertices, VERTEX_SIZE * MOST_VERTICES)
    c.count = 0
    for k in range(3):
        if weights[k] > 0:
            copy(shifted(c.vertices, VERTEX_SIZE * corners[k]), shifted(scratch, VERTEX_SIZE * c.count), int64(WEIGHT))
            scratch[VERTEX_SIZE * c.count + WEIGHT] = weights[k]
            c.count += 1
    copy(scratch, c.vertices, VERTEX_SIZE * c.count)


@kernel
def point_on_second(c: Convex) -> Vec3:
    """Σ λ b, with the vertices' weights λ."""
    point = (0.0, 0.0, 0.0)
    for k in range(c.count):
        vertex = shifted(c.vertices, VERTEX_SIZE * k)
        point = add_scaled(point, vertex[WEIGHT], load(vertex, ON_SECOND))
    return point
