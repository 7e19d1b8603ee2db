"""Where a ray first meets a shape that is made of many facets: a mesh, a terrain or an outline.

Compiled code searches for the facet, and the graph meets the ray with it, so that the distance has its derivatives.
"""

from typing import NamedTuple

import casadi as ca
import numpy as np

from holonom.codegen import lookup_calls
from holonom.codegen.kernels import compiled, kernel
from holonom.codegen.lookups import Lookup, Query
from holonom.codegen.structs import Floats, Function, Ints, shifted
from holonom.codegen.symbols import Scalar
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.parts.sensors.rays import MISSED
from holonom.parts.shapes.box_tree import box_tree
from holonom.parts.shapes.kind import Geometry
from holonom.parts.shapes.outline import flattened, pieces
from holonom.parts.shapes.surface import Triangles

NO_FACET = -1
_OVERLAP = 1e-9  # of a triangle's edges, so that no ray slips between two


class _Caster(Function):
    """Called with a ray's start and direction as y, it writes the first triangle that the ray meets, or NO_FACET."""

    leaves: int
    boxes: Floats  # (2 leaves, 6) as `box_tree` gives them
    spans: Ints  # (2 leaves, 2)
    corners: Floats  # (triangles, 3, 3)


class Facets(NamedTuple):
    query: Query
    rows: Lookup  # for each triangle, its plane (n, d); or for an outline, s at its chord's ends and its cubic


@kernel
def _meets_box(box: Floats, ray: Floats, farthest: float) -> bool:
    enters, leaves = 0.0, farthest
    for k in range(3):
        per_slope = 1 / np.copysign(max(abs(ray[3 + k]), 1e-30), ray[3 + k])
        middle, half = (box[k] - ray[k]) * per_slope, (box[3 + k] + 1e-9 * abs(box[k]) + 1e-12) * abs(per_slope)
        enters, leaves = max(enters, middle - half), min(leaves, middle + half)
    return enters <= leaves


@kernel
def _volume(ray: Floats, a: Floats, b: Floats, along: Floats) -> float:
    """((a − o) × (b − o)) · along."""
    a0, a1, a2 = a[0] - ray[0], a[1] - ray[1], a[2] - ray[2]
    b0, b1, b2 = b[0] - ray[0], b[1] - ray[1], b[2] - ray[2]
    return (a1 * b2 - a2 * b1) * along[0] + (a2 * b0 - a0 * b2) * along[1] + (a0 * b1 - a1 * b0) * along[2]


@kernel
def _distance_to(corners: Floats, ray: Floats) -> float:
    """From either side. The volumes that the ray spans with the three edges give the barycentric coordinates."""
    a, b, c, way = corners, shifted(corners, 3), shifted(corners, 6), shifted(ray, 3)
    u, v, w = _volume(ray, b, c, way), _volume(ray, c, a, way), _volume(ray, a, b, way)
    whole = u + v + w
    if whole == 0 or min(u / whole, v / whole, w / whole) < -_OVERLAP:
        return np.inf
    along = square = 0.0
    for k in range(3):
        along += ((u * a[k] + v * b[k] + w * c[k]) / whole - ray[k]) * way[k]
        square += way[k] ** 2
    return along / square if along >= 0 else np.inf


@kernel
def cast(c: _Caster, _t: float, ray: Floats, out: Floats) -> int:
    nearest, node = MISSED, 1
    out[0] = NO_FACET
    while node:
        meets = _meets_box(shifted(c.boxes, 6 * node), ray, nearest)
        if meets and node < c.leaves:
            node *= 2
            continue
        if meets:
            for triangle in range(c.spans[2 * node], c.spans[2 * node + 1]):
                distance = _distance_to(shifted(c.corners, 9 * triangle), ray)
                if distance < nearest:
                    nearest, out[0] = distance, triangle
        # Climb out of the right children, and go on with the next sibling.
        while node % 2 == 1:
            node //= 2
        node += 1 if node else 0
    return 0


def _facets(triangles: Triangles, rows: np.ndarray) -> Facets:
    order, boxes, spans = box_tree(triangles)
    corners = triangles.vertices[triangles.faces[order]]
    caster = _Caster(code=compiled(cast), leaves=len(boxes) // 2, boxes=boxes, spans=spans, corners=corners)
    return Facets(Query(caster, corners), Lookup(np.arange(1.0, len(rows)), rows[order]))


def of_triangles(triangles: Triangles) -> Facets:
    normals = triangles.area_vectors()
    heights = (normals * triangles.vertices[triangles.faces[:, 0]]).sum(axis=1)
    return _facets(triangles, np.column_stack([normals, heights]))


def of_outlines(geometry: Geometry) -> Facets:
    """Each chord stands across the plane as one triangle, which the plane cuts along just that chord."""
    corners, rows = [], []
    for outline in geometry.outlines:
        start, piece = flattened(outline, geometry.smooth)
        end, counts = np.roll(start, -1, axis=0), np.bincount(piece)
        rise = np.linalg.norm(end - start, axis=1)
        tips = ((start, rise), (start, -rise), (2 * end - start, rise))
        corners.append(np.stack([np.column_stack(tip) for tip in tips], axis=1))
        first = (np.arange(len(piece)) - (np.cumsum(counts) - counts)[piece]) / counts[piece]
        cubics = pieces(outline, geometry.smooth)[piece]
        rows.append(np.column_stack([first, first + 1 / counts[piece], cubics.real, cubics.imag]))
    vertices = np.concatenate(corners).reshape(-1, 3)
    return _facets(Triangles(vertices, np.arange(len(vertices)).reshape(-1, 3)), np.concatenate(rows))


def _first_row(facets: Facets, o: Vec, d: Vec) -> tuple[Scalar, list[Scalar]]:
    """Whether the ray meets a facet, and that one's row."""
    found = lookup_calls.call(lookup_calls.ASK, facets.query.key, *o, *d)
    row = [lookup_calls.fetch(facets.rows, ca.fmax(found, 0), k) for k in range(facets.rows.rows.shape[1])]
    return found != NO_FACET, row


def on_triangles(facets: Facets, o: Vec, d: Vec) -> Scalar:
    meets, (*normal, height) = _first_row(facets, o, d)
    slope = ca.if_else(meets, alg.dot(tuple(normal), d), 1.0)
    return ca.if_else(meets, (height - alg.dot(tuple(normal), o)) / slope, MISSED)


def on_outlines(facets: Facets, o: Vec, d: Vec) -> Scalar:
    """Newton's method on d × (p(s) − o) = 0, from the chord that the ray meets to the cubic p itself."""
    meets, (low, high, *cubic) = _first_row(facets, o, d)
    x, y = [cubic[0] - o[0], *cubic[1:4]], [cubic[4] - o[1], *cubic[5:]]
    aside = [d[0] * b - d[1] * a for a, b in zip(x, y, strict=True)]
    ahead = [d[0] * a + d[1] * b for a, b in zip(x, y, strict=True)]
    s = (low + high) / 2
    for _ in range(4):
        slope = aside[1] + s * (2 * aside[2] + 3 * s * aside[3])
        s -= _at(aside, s) * slope / (slope * slope + 1e-100)
        s = ca.fmin(ca.fmax(s, 2 * low - high), 2 * high - low)
    return ca.if_else(meets, ca.fmax(_at(ahead, s), 0) / (d[0] ** 2 + d[1] ** 2), MISSED)


def _at(cubic: list[Scalar], s: Scalar) -> Scalar:
    return cubic[0] + s * (cubic[1] + s * (cubic[2] + s * cubic[3]))
