"""Rotations of many things at once. Quaternions are [w, x, y, z] along the last axis."""

import numpy as np

NO_TURN = np.array([1.0, 0.0, 0.0, 0.0])

Vector = np.ndarray | tuple[float, ...]  # one vector or quaternion, or an array with those along its last axis


def unit(vectors: Vector) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-300)


def rotate(q: np.ndarray, vectors: Vector) -> np.ndarray:
    twice = 2 * np.cross(q[..., 1:], vectors)
    return vectors + q[..., :1] * twice + np.cross(q[..., 1:], twice)


def inverse(q: np.ndarray) -> np.ndarray:
    return q * [1, -1, -1, -1]


def compose(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    w = a[..., :1] * b[..., :1] - (a[..., 1:] * b[..., 1:]).sum(axis=-1, keepdims=True)
    return np.concatenate([w, a[..., :1] * b[..., 1:] + b[..., :1] * a[..., 1:] + np.cross(a[..., 1:], b[..., 1:])], -1)


def about_z(angles: np.ndarray) -> np.ndarray:
    return np.stack([np.cos(angles / 2), 0 * angles, 0 * angles, np.sin(angles / 2)], axis=-1)


def z_to(directions: Vector) -> np.ndarray:
    """The shortest turn from the z axis to each direction."""
    x, y, z = np.moveaxis(unit(np.asarray(directions, float)), -1, 0)
    return unit(np.stack([1 + z, -y + (z < -1 + 1e-12), x, 0 * z], axis=-1))


def matrices(q: np.ndarray) -> np.ndarray:
    """The rotated x, y and z axes, as rows."""
    return rotate(q[..., None, :], np.eye(3))
