"""Three-vectors as tuples, for kernels. A frame is twelve floats: its origin, and then its x, y and z axes."""

import numpy as np

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import Floats

V = tuple[float, float, float]


@kernel
def load(array: Floats, at: int) -> V:
    return array[at], array[at + 1], array[at + 2]


@kernel
def store(array: Floats, at: int, a: V) -> None:
    array[at], array[at + 1], array[at + 2] = a


@kernel
def sub(a: V, b: V) -> V:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@kernel
def scale(k: float, a: V) -> V:
    return k * a[0], k * a[1], k * a[2]


@kernel
def onward(a: V, k: float, b: V) -> V:
    """a + k b."""
    return a[0] + k * b[0], a[1] + k * b[1], a[2] + k * b[2]


@kernel
def dot(a: V, b: V) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def cross(a: V, b: V) -> V:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@kernel
def norm(a: V) -> float:
    return np.sqrt(dot(a, a))


@kernel
def unit_or(a: V, least: float, otherwise: V) -> V:
    length = norm(a)
    return scale(1 / length, a) if length > least else otherwise


@kernel
def turned(frame: Floats, a: V) -> V:
    return onward(onward(scale(a[0], load(frame, 3)), a[1], load(frame, 6)), a[2], load(frame, 9))


@kernel
def unturned(frame: Floats, a: V) -> V:
    return dot(load(frame, 3), a), dot(load(frame, 6), a), dot(load(frame, 9), a)


@kernel
def to_world(frame: Floats, a: V) -> V:
    return onward(load(frame, 0), 1.0, turned(frame, a))


@kernel
def to_local(frame: Floats, a: V) -> V:
    return unturned(frame, sub(a, load(frame, 0)))
