"""Three-vectors as tuples, for kernels. A frame is twelve floats: its origin, and then its x, y and z axes."""

from collections.abc import Callable
from typing import cast

import numpy as np

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import Floats, Ints

Vec3 = tuple[float, float, float]
# Numba would compile a kernel again for each constant that it is called with, unless that is converted first.
int64 = cast(Callable[[int], int], np.int64)


@kernel
def load(array: Floats, at: int) -> Vec3:
    return array[at], array[at + 1], array[at + 2]


@kernel
def load_index(array: Ints, at: int) -> int:
    """As 64 bits, since Numba would compile a kernel a second time for an argument of 32."""
    return np.int64(array[at])  # type: ignore[return-value]


@kernel
def store(array: Floats, at: int, a: Vec3) -> None:
    array[at], array[at + 1], array[at + 2] = a


@kernel
def sub(a: Vec3, b: Vec3) -> Vec3:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@kernel
def scale(k: float, a: Vec3) -> Vec3:
    return k * a[0], k * a[1], k * a[2]


@kernel
def add_scaled(a: Vec3, k: float, b: Vec3) -> Vec3:
    """a + k b."""
    return a[0] + k * b[0], a[1] + k * b[1], a[2] + k * b[2]


@kernel
def dot(a: Vec3, b: Vec3) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def cross(a: Vec3, b: Vec3) -> Vec3:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@kernel
def norm(a: Vec3) -> float:
    return np.sqrt(dot(a, a))


@kernel
def unit_or(a: Vec3, least: float, otherwise: Vec3) -> Vec3:
    """a / |a|, or `otherwise` if a is no longer than `least`."""
    length = norm(a)
    return scale(1 / length, a) if length > least else otherwise


@kernel
def rotated(frame: Floats, a: Vec3) -> Vec3:
    """R a: from the frame's axes to the world's."""
    return add_scaled(add_scaled(scale(a[0], load(frame, 3)), a[1], load(frame, 6)), a[2], load(frame, 9))


@kernel
def unrotated(frame: Floats, a: Vec3) -> Vec3:
    """Rᵀ a: from the world's axes to the frame's."""
    return dot(load(frame, 3), a), dot(load(frame, 6), a), dot(load(frame, 9), a)


@kernel
def to_world(frame: Floats, a: Vec3) -> Vec3:
    """origin + R a."""
    return add_scaled(load(frame, 0), 1.0, rotated(frame, a))


@kernel
def to_local(frame: Floats, a: Vec3) -> Vec3:
    """Rᵀ (a − origin)."""
    return unrotated(frame, sub(a, load(frame, 0)))
