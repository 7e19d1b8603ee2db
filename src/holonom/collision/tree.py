"""Bounding-volume trees over triangles: how they are built, and how they are searched."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import Floats, Ints
from holonom.collision.surface_records import NO_SIDE, Meshes
from holonom.collision.vectors import Vec3, dot, load, load_index, sub
from holonom.linalg.pattern import offsets
from holonom.parts.shapes.surface import Triangles

_LEAF = 4  # the most triangles in a leaf


class Tree(NamedTuple):
    """One mesh, with the fields of `Meshes`."""

    vertices: np.ndarray
    faces: np.ndarray
    across: np.ndarray
    boxes: np.ndarray
    spans: np.ndarray
    is_terrain: bool


def tree_of(triangles: Triangles, is_terrain: bool) -> Tree:
    """Each node's triangles are halved at the median of their centroids, along the axis of widest spread."""
    from scipy.spatial import KDTree

    vertices, faces = triangles
    centroids = sum(vertices[corner] for corner in faces.T) / 3
    # On a grid many centroids tie, and the k-d tree would split beside the median.
    centroids += np.random.default_rng(0).random(centroids.shape) * (1e-9 * triangles.size)
    faces = faces[KDTree(centroids, leafsize=_LEAF).indices]
    one, other = Triangles(vertices, faces).neighbours()
    across = np.full(faces.size, NO_SIDE, np.int32)
    across[one] = other
    across[other] = one
    bounds = np.array([0, len(faces)])
    while np.diff(bounds).max() > _LEAF:
        bounds = np.sort(np.concatenate([bounds, (bounds[:-1] + bounds[1:]) // 2]))
    leaves = len(bounds) - 1
    spans = np.zeros((2 * leaves, 2), np.int32)
    spans[leaves:] = np.column_stack([bounds[:-1], bounds[1:]])
    boxes = _boxes(vertices[faces.ravel()], 3 * bounds[:-1])
    return Tree(vertices, faces.astype(np.int32), across, boxes, spans, is_terrain)


def _boxes(corners: np.ndarray, leaf_start: np.ndarray) -> np.ndarray:
    """Of all nodes, from the corners that the leaves hold."""
    level = len(leaf_start)
    low, high = np.zeros((2, 2 * level, 3))
    low[level:] = np.minimum.reduceat(corners, leaf_start)
    high[level:] = np.maximum.reduceat(corners, leaf_start)
    while level > 1:
        left, right = slice(level, 2 * level, 2), slice(level + 1, 2 * level, 2)
        low[level // 2 : level] = np.minimum(low[left], low[right])
        high[level // 2 : level] = np.maximum(high[left], high[right])
        level //= 2
    return np.hstack([low + high, high - low]) / 2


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
                found[count] = triangle
                count += 1
        # Climb out of the right children, and go on with the next sibling.
        while node % 2 == 1:
            node //= 2
        if node == 0:
            return count
        node += 1
