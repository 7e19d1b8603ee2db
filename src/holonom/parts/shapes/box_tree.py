"""A complete binary tree of boxes over triangles. Node 1 is its root, and node n has the children 2 n and 2 n + 1."""

import numpy as np

from holonom.parts.shapes.surface import Triangles

_LEAF = 4  # the most triangles in a leaf


def box_tree(triangles: Triangles) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The order of the faces, each node's centre and half edges, and the span in that order of each leaf.

    Each node's triangles are halved at the median of their centroids, along the axis of widest spread.
    """
    from scipy.spatial import KDTree

    vertices, faces = triangles
    centroids = (vertices[faces[:, 0]] + vertices[faces[:, 1]] + vertices[faces[:, 2]]) / 3
    # On a grid many centroids tie, and the k-d tree would split beside the median.
    centroids += np.random.default_rng(0).random(centroids.shape) * (1e-9 * triangles.size)
    order = KDTree(centroids, leafsize=_LEAF).indices
    bounds = np.array([0, len(faces)])
    while np.diff(bounds).max() > _LEAF:
        bounds = np.sort(np.concatenate([bounds, (bounds[:-1] + bounds[1:]) // 2]))
    leaves = len(bounds) - 1
    spans = np.zeros((2 * leaves, 2), np.int32)
    spans[leaves:] = np.column_stack([bounds[:-1], bounds[1:]])
    return order, _boxes(vertices[faces[order].ravel()], 3 * bounds[:-1]), spans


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
