"""The point of a convex shape that lies farthest in a direction."""

import numpy as np

from holonom.codegen.kernels import call, kernel
from holonom.codegen.structs import Floats, shifted
from holonom.collision.convex_records import CELLS, FIRST_PIECE, ON_SECOND, SECOND_PIECE, VERTEX_SIZE, WEIGHT
from holonom.collision.records import CYLINDER, FINE_HULL, ROUND, SUPPORT, Hulls, Scene
from holonom.collision.vectors import (
    Vec3,
    cross,
    dot,
    int64,
    load,
    load_index,
    norm,
    scale,
    store,
    sub,
    to_world,
    unrotated,
)


@kernel
def piece_count(s: Scene, shape: int) -> int:
    if s.kind[shape] == ROUND:
        return 2 if s.size[3 * shape + 1] > 0 else 1
    start = s.hulls.corner_start if s.kind[shape] < CYLINDER else s.supports.piece_start
    return load_index(start, s.hull[shape] + 1) - load_index(start, s.hull[shape])


@kernel
def _own_tips(s: Scene, shape: int, way: Vec3) -> Floats:
    """(pieces, 3) the farthest point of each piece along a unit vector, in the shape's axes, until the next call."""
    kind, u = s.kind[shape], s.supports
    if kind < CYLINDER:
        return shifted(s.hulls.corners, 3 * s.hulls.corner_start[s.hull[shape]])
    if kind == SUPPORT:
        arguments = shifted(u.arguments, u.width * s.hull[shape])
        store(arguments, 0, way)
        call(u.function, 0.0, arguments, u.tips)
        return shifted(u.tips, 3 * u.tip_start[s.hull[shape]])
    aside, half = np.sqrt(way[0] * way[0] + way[1] * way[1]), s.size[3 * shape + 1]
    factor = s.size[3 * shape] / aside if kind == CYLINDER and aside > 0 else 0.0
    store(u.tips, 0, (factor * way[0], factor * way[1], -half))
    store(u.tips, 3, (factor * way[0], factor * way[1], half))
    return u.tips


@kernel
def tip(s: Scene, shape: int, piece: int, way: Vec3) -> Vec3:
    """One piece's farthest point along a unit vector, in the world."""
    frame = shifted(s.frames, 12 * shape)
    return to_world(frame, load(_own_tips(s, shape, unrotated(frame, way)), 3 * piece))


@kernel
def _cell_of(way: Vec3) -> int:
    """On a cube about the origin, in the order of `hulls.cell_directions`."""
    x, y, z = abs(way[0]), abs(way[1]), abs(way[2])
    axis = 0 if x >= max(y, z) else 1 if y >= z else 2
    cell = 2 * axis + (1 if way[axis] > 0 else 0)
    for k in range(1, 3):
        share = (1 + way[(axis + k) % 3] / abs(way[axis])) / 2
        cell = CELLS * cell + (min(int(CELLS * share), CELLS - 1) if share > 0 else 0)
    return cell


@kernel
def other_end(h: Hulls, spoke: int, corner: int) -> int:
    edge = 4 * load_index(h.spokes, spoke)
    return load_index(h.edges, edge) + load_index(h.edges, edge + 1) - corner


@kernel
def _climb(s: Scene, shape: int, way: Vec3) -> int:
    """On a convex hull, a corner that has no higher neighbour is the highest.

    The climb starts at the summit of the direction's cell, or where this pair's last one ended, if that is higher.
    """
    h, hull = s.hulls, s.hull[shape]
    facet = s.convex.first if shape == s.pair.first else s.convex.second
    half = load(s.size, 3 * shape)
    cell = _cell_of((half[0] * way[0], half[1] * way[1], half[2] * way[2]))
    corner, known = load_index(h.summits, h.summit_start[hull] + cell), h.corner_start[hull] + facet.top
    if dot(way, load(h.corners, 3 * known)) > dot(way, load(h.corners, 3 * corner)):
        corner = known
    height, last = dot(way, load(h.corners, 3 * corner)), -1
    while corner != last:
        last = corner
        for spoke in range(h.spoke_start[last], h.spoke_start[last + 1]):
            neighbour = other_end(h, int64(spoke), last)
            if dot(way, load(h.corners, 3 * neighbour)) > height:
                corner, height = neighbour, dot(way, load(h.corners, 3 * neighbour))
    facet.top = corner - h.corner_start[hull]
    return facet.top


@kernel
def farthest(s: Scene, shape: int, way: Vec3) -> tuple[int, Vec3]:
    """The piece that reaches farthest along a unit vector, and its point, in the world."""
    frame = shifted(s.frames, 12 * shape)
    own_way = unrotated(frame, way)
    tips, best = _own_tips(s, shape, own_way), int64(0)
    if s.kind[shape] == FINE_HULL:
        best = _climb(s, shape, own_way)
    else:
        height = -np.inf
        for piece in range(piece_count(s, shape)):
            if dot(own_way, load(tips, 3 * piece)) > height:
                best, height = piece, dot(own_way, load(tips, 3 * piece))
    return best, to_world(frame, load(tips, 3 * best))


@kernel
def place_vertex(s: Scene, at: int, n: Vec3) -> Vec3:
    """Write the Minkowski difference's farthest point along n among the vertices, and return it."""
    vertex = shifted(s.convex.vertices, VERTEX_SIZE * at)
    first_piece, a = farthest(s, s.pair.first, n)
    second_piece, b = farthest(s, s.pair.second, scale(-1.0, n))
    store(vertex, 0, sub(a, b))
    store(vertex, ON_SECOND, b)
    vertex[FIRST_PIECE] = first_piece
    vertex[SECOND_PIECE] = second_piece
    vertex[WEIGHT] = 0.0
    return sub(a, b)


@kernel
def tangents(n: Vec3) -> tuple[Vec3, Vec3]:
    """Two unit vectors that are square to each other and to the unit vector n."""
    along = cross(n, (1.0, 0.0, 0.0) if abs(n[0]) < 0.7 else (0.0, 1.0, 0.0))
    along = scale(1 / norm(along), along)
    return along, cross(n, along)
