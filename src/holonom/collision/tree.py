"""Bounding-volume trees over triangles: how they are built, and how they are searched."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import Floats, Ints
from holonom.collision.surface_records import NO_SIDE, Meshes
from holonom.collision.vectors import Vec3, dot, load, load_index, scale, sub
from holonom.linalg.pattern import offsets
from holonom.parts.shapes.box_tree import box_tree
from holonom.parts.shapes.surface import Triangles


class Tree(NamedTuple):
    """One mesh, with the fields of `Meshes`."""

    vertices: np.ndarray
    faces: np.ndarray
    across: np.ndarray
    boxes: np.ndarray
    spans: np.ndarray
    is_terrain: bool


def tree_of(triangles: Triangles, is_terrain: bool) -> Tree:
    vertices = triangles.vertices
    order, boxes, spans = box_tree(triangles)
    faces = triangles.faces[order]
    one, other = Triangles(vertices, faces).neighbours()
    across = np.full(faces.size, NO_SIDE, np.int32)
    across[one] = other
    across[other] = one
    return Tree(vertices, faces.astype(np.int32), across, boxes, spans, is_terrain)


def pack(trees: Sequence[Tree]) -> Meshes:
    vertex_start = offsets(np.array([len(tree.vertices) for tree in trees])).tolist()
    face_start = offsets(np.array([len(tree.faces) for tree in trees])).tolist()
    placed = list(zip(trees, vertex_start, face_start, strict=False))
    return Meshes(
        vertices=np.concatenate([tree.vertices for tree in trees]).ravel(),
        faces=np.concatenate([tree.faces + vertex for tree, vertex, _ in placed]).ravel(),
        across=np.concatenate([np.where(t.across == NO_SIDE, NO_SIDE, t.across + 3 * face) for t, _, face in placed]),
        is_terrain=[tree.is_terrain for tree in trees],
        node_start=offsets(np.array([len(tree.boxes) for tree in trees])),
        boxes=np.concatenate([tree.boxes for tree in trees]).ravel(),
        spans=np.concatenate([tree.spans + face for tree, _, face in placed]).ravel(),
    )


@kernel
def magnitudes(a: Vec3) -> Vec3:
    return abs(a[0]), abs(a[1]), abs(a[2])


@kernel
def _misses_bounds(bounds: Floats, between: Vec3, half: Vec3) -> bool:
    """Whether a node's box lies outside the ball, or beyond a face of the turned box."""
    beyond = sub(magnitudes(between), half)
    outside = (max(beyond[0], 0.0), max(beyond[1], 0.0), max(beyond[2], 0.0))
    misses = dot(outside, outside) > bounds[15] ** 2
    for k in range(3):
        axis = load(bounds, 3 + 3 * k)
        misses |= abs(dot(axis, between)) > bounds[12 + k] + dot(magnitudes(axis), half)
    return misses


@kernel
def _triangle_misses(m: Meshes, triangle: int, center: Vec3, bounds: Floats) -> bool:
    """Its own box is far smaller than its leaf's, and this test far cheaper than a collision."""
    a = load(m.vertices, 3 * m.faces[3 * triangle])
    b = load(m.vertices, 3 * m.faces[3 * triangle + 1])
    c = load(m.vertices, 3 * m.faces[3 * triangle + 2])
    low = (min(a[0], b[0], c[0]), min(a[1], b[1], c[1]), min(a[2], b[2], c[2]))
    high = (max(a[0], b[0], c[0]), max(a[1], b[1], c[1]), max(a[2], b[2], c[2]))
    half = scale(0.5, sub(high, low))
    return _misses_bounds(bounds, sub(sub(high, half), center), half)


@kernel
def gather(m: Meshes, mesh: int, center: Vec3, extent: Vec3, bounds: Floats, is_bounded: bool, found: Ints) -> int:
    """List the triangles of the leaves that meet a box along the mesh's axes. Returns their count.

    If it `is_bounded`, they must also meet the turned box and the ball of `bounds`, which have the same centre.
    """
    start = load_index(m.node_start, mesh)
    leaves = (m.node_start[mesh + 1] - start) // 2
    count = 0
    node = 1
    while True:
        between = sub(load(m.boxes, 6 * (start + node)), center)
        half = load(m.boxes, 6 * (start + node) + 3)
        beyond = sub(sub(magnitudes(between), half), extent)
        meets = beyond[0] <= 0 and beyond[1] <= 0 and beyond[2] <= 0
        if meets and is_bounded:
            meets = not _misses_bounds(bounds, between, half)
        if meets and node < leaves:
            node *= 2
            continue
        if meets:
            for triangle in range(m.spans[2 * (start + node)], m.spans[2 * (start + node) + 1]):
                if not (is_bounded and _triangle_misses(m, triangle, center, bounds)):
                    found[count] = triangle
                    count += 1
        # Climb out of the right children, and go on with the next sibling.
        while node % 2 == 1:
            node //= 2
        if node == 0:
            return count
        node += 1
