"""The distance of two convex shapes (Gilbert, Johnson and Keerthi 1988), or their depth (van den Bergen 2001).

Both are exact for polytopes. On a curved shape they leave about 1e-9 of its size in the gap, and the root of that in
the normal.
"""

import numpy as np

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import Floats
from holonom.collision.convex_records import MOST_TRIANGLES, MOST_VERTICES, Convex
from holonom.collision.records import Scene
from holonom.collision.simplex import Triple, area_normal, keep, nearest_on_triangle, point_on_second, vertex_at
from holonom.collision.support import place_vertex, tangents
from holonom.collision.vectors import cross, dot, int64, load, load_index, norm, scale, store, sub, unit_or

_TOLERANCE = 1e-9  # of the smaller shape's size
_TOUCHING = 1e3  # tolerances: a shorter vector from the origin has lost its direction
_MOST_STEPS = 100
_BEYOND_MARGIN, _APART, _TOUCHES = range(3)


@kernel
def _holds_origin(c: Convex) -> bool:
    """Whether the tetrahedron of the first four vertices does: the origin cuts it into four of its own handedness."""
    apex = vertex_at(c, int64(3))
    p, q, r = sub(load(c.vertices, 0), apex), sub(vertex_at(c, int64(1)), apex), sub(vertex_at(c, int64(2)), apex)
    volume = -dot(p, cross(q, r))
    x, y, z = dot(apex, cross(q, r)) / volume, dot(apex, cross(r, p)) / volume, dot(apex, cross(p, q)) / volume
    return abs(volume) > 1e-14 * norm(p) * norm(q) * norm(r) and min(x, y, z) >= 0 and x + y + z <= 1


@kernel
def _approach(s: Scene, tolerance: float) -> int:
    """GJK. It leaves the vertices of its last simplex, and for shapes that are apart their gap and their normal."""
    c = s.convex
    n = unit_or(sub(load(s.frames, 12 * s.pair.second), load(s.frames, 12 * s.pair.first)), 0.0, (0.0, 0.0, 1.0))
    c.count = 0
    distance, lower_bound = np.inf, -np.inf
    for _ in range(_MOST_STEPS):
        last = c.count
        lower_bound = max(lower_bound, -dot(n, place_vertex(s, last, n)))
        if not lower_bound < s.pair.margin + c.radius:
            return _BEYOND_MARGIN
        if distance - lower_bound <= tolerance:
            break
        if last == 3 and _holds_origin(c):
            c.count = 4
            return _TOUCHES
        # Only the triangles at the new vertex can be nearer than before.
        corners = (int64(0), min(int64(1), last), last)
        point, weights = nearest_on_triangle(c, corners)
        for first in range(2 if last == 3 else 0):
            other = (first, int64(2), last)
            other_point, other_weights = nearest_on_triangle(c, other)
            if norm(other_point) < norm(point):
                corners, point, weights = other, other_point, other_weights
        if not norm(point) < distance + c.rounding:
            break
        keep(c, corners, weights)
        distance = norm(point)
        if distance < _TOUCHING * tolerance:
            return _TOUCHES
        n = scale(-1 / distance, point)
    c.gap = distance
    store(c.normal, 0, n)
    return _APART if lower_bound > 0 else _TOUCHES


@kernel
def _fill_tetrahedron(s: Scene) -> None:
    """Each new vertex lies as far as it can from those before, along either of the ways that are square to them."""
    c = s.convex
    while c.count < 4:
        origin = load(c.vertices, 0)
        edge = unit_or(sub(vertex_at(c, min(int64(1), c.count - 1)), origin), 0.0, (0.0, 0.0, 1.0))
        ways = tangents(edge)
        if c.count == 3:
            normal = unit_or(cross(edge, sub(vertex_at(c, int64(2)), origin)), 0.0, ways[0])
            ways = (normal, normal)
        best, reach = ways[0], -np.inf
        for k in range(2 if c.count == 3 else 4):
            way = scale(1.0 if k % 2 == 0 else -1.0, ways[k // 2])
            height = dot(way, sub(place_vertex(s, c.count, way), origin))
            if height > reach:
                best, reach = way, height
        place_vertex(s, c.count, best)
        c.count += 1


@kernel
def _corners(c: Convex, triangle: int) -> Triple:
    at = 3 * triangle
    return load_index(c.triangles, at), load_index(c.triangles, at + 1), load_index(c.triangles, at + 2)


@kernel
def _set_triangle(c: Convex, at: int, corners: Triple) -> None:
    """One that has no area is put out of reach."""
    p, q, r = vertex_at(c, corners[0]), vertex_at(c, corners[1]), vertex_at(c, corners[2])
    normal = unit_or(area_normal(p, q, r), 0.0, (0.0, 0.0, 0.0))
    for k in range(3):
        c.triangles[3 * at + k] = corners[k]
    store(c.planes, 4 * at, normal)
    c.planes[4 * at + 3] = dot(normal, p) if dot(normal, normal) > 0 else np.inf


@kernel
def _take_in(c: Convex, triangles: int) -> int:
    """Grow the polytope to hold the next vertex. Returns its count of triangles."""
    point, edges = vertex_at(c, c.count), 0
    for triangle in range(triangles - 1, -1, -1):
        if dot(load(c.planes, 4 * triangle), point) - c.planes[4 * triangle + 3] <= c.rounding:
            continue
        corners = _corners(c, triangle)
        for k in range(3):
            start, end = corners[k], corners[(k + 1) % 3]
            # An edge between two triangles that go is met twice, and goes too.
            twin = 0
            while twin < edges and (c.horizon[2 * twin] != end or c.horizon[2 * twin + 1] != start):
                twin += 1
            if twin < edges:
                edges -= 1
                start, end = load_index(c.horizon, 2 * edges), load_index(c.horizon, 2 * edges + 1)
            else:
                edges += 1
            c.horizon[2 * twin] = start
            c.horizon[2 * twin + 1] = end
        triangles -= 1
        for k in range(3):
            c.triangles[3 * triangle + k] = c.triangles[3 * triangles + k]
        for k in range(4):
            c.planes[4 * triangle + k] = c.planes[4 * triangles + k]
    edges = min(edges, MOST_TRIANGLES - triangles)
    for k in range(edges):
        _set_triangle(c, triangles + k, (load_index(c.horizon, 2 * k), load_index(c.horizon, 2 * k + 1), c.count))
    c.count += 1
    return triangles + edges


@kernel
def _expand(s: Scene, tolerance: float) -> None:
    """EPA. The origin may lie a little outside, and then the gap is that along the first face that shows it to."""
    c = s.convex
    _fill_tetrahedron(s)
    p, q, r = load(c.vertices, 0), vertex_at(c, int64(1)), vertex_at(c, int64(2))
    is_right_handed = dot(cross(sub(q, p), sub(r, p)), sub(vertex_at(c, int64(3)), p)) > 0
    for k in range(4):
        one, other = (k + 2) % 4, (k + 3) % 4
        if is_right_handed == (k % 2 == 1):
            one, other = other, one
        _set_triangle(c, k, ((k + 1) % 4, one, other))
    triangles, least_height, last_depth = int64(4), np.inf, -np.inf
    while triangles > 0:
        nearest = 0
        for triangle in range(triangles):
            if c.planes[4 * triangle + 3] < c.planes[4 * nearest + 3]:
                nearest = triangle
        n, depth = load(c.planes, 4 * nearest), c.planes[4 * nearest + 3]
        # From within, the depth can only grow, unless rounding has folded the polytope.
        if last_depth > tolerance and depth < last_depth - tolerance:
            break
        last_depth = depth
        height = dot(n, place_vertex(s, c.count, n))
        if height < least_height:
            least_height = height
            c.gap = -depth if height - depth <= tolerance else -height
            store(c.normal, 0, n)
        if not least_height - depth > tolerance or c.count == MOST_VERTICES - 1:
            break
        triangles = _take_in(c, triangles)
    _keep_nearest_triangle(c, triangles)


@kernel
def _keep_nearest_triangle(c: Convex, triangles: int) -> None:
    """Several may lie in the nearest plane, and only one of them holds the nearest point."""
    best, least, weights = int64(0), np.inf, (1.0, 0.0, 0.0)
    for triangle in range(triangles):
        if c.planes[4 * triangle + 3] < least:
            point, own_weights = nearest_on_triangle(c, _corners(c, triangle))
            if norm(point) < least:
                best, least, weights = triangle, norm(point), own_weights
    keep(c, _corners(c, best), weights)


@kernel
def find_nearest(s: Scene, _t: float, _y: Floats, _out: Floats) -> int:
    """See `Convex.nearest`. It leaves up to three vertices, whose weights give the point."""
    c = s.convex
    tolerance = _TOLERANCE * c.size + 4 * c.rounding
    outcome = _approach(s, tolerance)
    if outcome == _BEYOND_MARGIN:
        return 0
    if outcome == _TOUCHES:
        _expand(s, tolerance)
    store(c.point, 0, point_on_second(c))
    return 1
