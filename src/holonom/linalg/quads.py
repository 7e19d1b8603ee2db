"""Four numbers as a tuple, which LLVM keeps in one vector register."""

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import Floats

Quad = tuple[float, float, float, float]


@kernel
def load_quad(array: Floats, at: int) -> Quad:
    return array[at], array[at + 1], array[at + 2], array[at + 3]


@kernel
def store_quad(array: Floats, at: int, a: Quad) -> None:
    array[at], array[at + 1], array[at + 2], array[at + 3] = a


@kernel
def scale_quad(k: float, a: Quad) -> Quad:
    return k * a[0], k * a[1], k * a[2], k * a[3]


@kernel
def add_quad(a: Quad, k: float, b: Quad) -> Quad:
    """a + k b."""
    return a[0] + k * b[0], a[1] + k * b[1], a[2] + k * b[2], a[3] + k * b[3]
