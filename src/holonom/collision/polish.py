"""Newton's method on the normal of two curved shapes, which makes their gap and its normal exact to rounding.

Each pair of pieces k gives a point wₖ(n) of the Minkowski difference, and the normal minimises the greatest n · wₖ.
A step δ in the tangent plane minimises max(hₖ + tₖ · δ) + δᵀ H δ / 2. There hₖ and tₖ are the normal and the tangential
part of wₖ, and H holds the radii of curvature plus the gap. At most three pairs share the maximum.
"""

import numpy as np

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import Floats, shifted
from holonom.collision.convex_records import FIRST_PIECE, ON_SECOND, SECOND_PIECE, VERTEX_SIZE, WEIGHT, Convex
from holonom.collision.records import Scene
from holonom.collision.simplex import Triple, keep, point_on_second, vertex_at
from holonom.collision.support import place_vertex, tangents, tip
from holonom.collision.vectors import Vec3, add_scaled, dot, load, norm, scale, store, sub

_MOST_STEPS = 16
_DIFFERENCE = 1e-7  # the turn of the normal by which curvature is measured, in rad
_SETTLED = 1e-10  # in rad: the step after one so short would be rounding
_LONGEST = 0.5  # in rad
_REFUSED = (-1.0, -1.0, -1.0)  # as weights


@kernel
def _merge_alike(c: Convex) -> None:
    """Of the vertices that come from the same two pieces, one stays."""
    for k in range(c.count - 1, 0, -1):
        own = shifted(c.vertices, VERTEX_SIZE * k)
        for j in range(k):
            other = shifted(c.vertices, VERTEX_SIZE * j)
            if own[FIRST_PIECE] == other[FIRST_PIECE] and own[SECOND_PIECE] == other[SECOND_PIECE]:
                other[WEIGHT] += own[WEIGHT]
                c.count -= 1
                for i in range(VERTEX_SIZE):
                    own[i] = c.vertices[VERTEX_SIZE * c.count + i]
                break


@kernel
def _move_vertices(s: Scene, n: Vec3) -> Vec3:
    """Each becomes wₖ(n). Returns their weighted mean."""
    mean = (0.0, 0.0, 0.0)
    for k in range(s.convex.count):
        vertex = shifted(s.convex.vertices, VERTEX_SIZE * k)
        b = tip(s, s.pair.second, int(vertex[SECOND_PIECE]), scale(-1.0, n))
        w = sub(tip(s, s.pair.first, int(vertex[FIRST_PIECE]), n), b)
        store(vertex, 0, w)
        store(vertex, ON_SECOND, b)
        mean = add_scaled(mean, vertex[WEIGHT], w)
    return mean


@kernel
def _times(H: Vec3, x: float, y: float) -> tuple[float, float]:
    """H is symmetric, and given as (H₁₁, H₁₂, H₂₂)."""
    return H[0] * x + H[1] * y, H[1] * x + H[2] * y


@kernel
def _step_on(c: Convex, corners: Triple, H: Vec3) -> tuple[float, float, Vec3]:
    """The step at which these vertices share the maximum, and their weights. A vertex that repeats counts once."""
    p = vertex_at(c, corners[0])
    e, f = sub(vertex_at(c, corners[1]), p), sub(vertex_at(c, corners[2]), p)
    if corners[1] == corners[0]:
        determinant = H[0] * H[2] - H[1] * H[1]
        x, y = (H[1] * p[1] - H[2] * p[0]) / determinant, (H[1] * p[0] - H[0] * p[1]) / determinant
        return x, y, (1.0, 0.0, 0.0) if determinant > 0 and H[0] > 0 else _REFUSED
    if corners[2] == corners[1]:
        squared = e[0] * e[0] + e[1] * e[1]
        x, y = -e[2] * e[0] / squared, -e[2] * e[1] / squared
        bend_x, bend_y = _times(H, -e[1], e[0])
        curvature = e[0] * bend_y - e[1] * bend_x
        across = (e[1] * p[0] - e[0] * p[1] - bend_x * x - bend_y * y) / curvature
        x, y = x - across * e[1], y + across * e[0]
        moved_x, moved_y = _times(H, x, y)
        share = -(e[0] * (p[0] + moved_x) + e[1] * (p[1] + moved_y)) / squared
        return x, y, (1 - share, share, 0.0) if curvature > 0 else _REFUSED
    area = e[0] * f[1] - e[1] * f[0]
    x, y = (f[2] * e[1] - e[2] * f[1]) / area, (e[2] * f[0] - f[2] * e[0]) / area
    moved_x, moved_y = _times(H, x, y)
    slope_x, slope_y = p[0] + moved_x, p[1] + moved_y
    second, third = (slope_y * f[0] - slope_x * f[1]) / area, (slope_x * e[1] - slope_y * e[0]) / area
    return x, y, (1 - second - third, second, third)


@kernel
def _best_step(c: Convex, H: Vec3) -> tuple[float, float]:
    """The vertices are given as (t, h). Those that share the maximum are kept. The step is NaN if there is none."""
    least, step, weights = np.inf, (np.nan, np.nan), _REFUSED
    best = (c.count, c.count, c.count)
    for i in range(c.count):
        for j in range(i, c.count):
            for k in range(j, c.count if j > i else j + 1):
                x, y, own = _step_on(c, (i, j, k), H)
                if not (x * x + y * y < _LONGEST**2 and min(own[0], own[1], own[2]) > -1e-9):
                    continue
                excess = 0.0
                for other in range(c.count):
                    excess = max(excess, dot(sub(vertex_at(c, other), vertex_at(c, i)), (x, y, 1.0)))
                # Where rounding can't tell, fewer vertices are better: three on a line give no normal.
                excess += c.rounding * ((j > i) + (k > j))
                if excess < least:
                    least, step, best, weights = excess, (x, y), (i, j, k), own
    if least < np.inf:
        keep(c, best, weights)
    return step


@kernel
def polish(s: Scene, _t: float, _y: Floats, _out: Floats) -> int:
    """See `Convex.polish`. It starts from the normal and the vertices, and changes the result only if it succeeds."""
    c = s.convex
    n, first_height, height = load(c.normal, 0), np.inf, -np.inf
    is_settled = False
    for k in range(_MOST_STEPS):
        if c.may_grow:
            height = dot(n, place_vertex(s, c.count, n))
            first_height = height if k == 0 else first_height
            c.count += 1
        _merge_alike(c)
        along, across = tangents(n)
        turned_along = _move_vertices(s, add_scaled(n, _DIFFERENCE, along))
        turned_across = _move_vertices(s, add_scaled(n, _DIFFERENCE, across))
        mean = _move_vertices(s, n)
        gap, slack = -dot(n, mean), 1e-11 * c.size + 10 * c.rounding
        if is_settled and height + gap < slack:
            if height > first_height + slack:
                return 0
            c.gap = gap
            store(c.normal, 0, n)
            store(c.point, 0, point_on_second(c))
            return 1
        by_along = scale(1 / _DIFFERENCE, sub(turned_along, mean))
        by_across = scale(1 / _DIFFERENCE, sub(turned_across, mean))
        mixed = (dot(across, by_along) + dot(along, by_across)) / 2
        for i in range(c.count):
            w = vertex_at(c, i)
            store(c.vertices, VERTEX_SIZE * i, (dot(along, w), dot(across, w), dot(n, w)))
        x, y = _best_step(c, (dot(along, by_along) + gap, mixed, dot(across, by_across) + gap))
        if np.isnan(x):
            return 0
        is_settled = abs(x) + abs(y) < _SETTLED + 10 * c.rounding / c.size
        n = add_scaled(add_scaled(n, x, along), y, across)
        n = scale(1 / norm(n), n)
    return 0
