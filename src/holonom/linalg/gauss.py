"""A small dense solve, for kernels."""

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import Floats, shifted


@kernel
def eliminate(a: Floats, x: Floats, n: int) -> None:
    """x ← A⁻¹ x with A (n, n), by Gauss's elimination with partial pivoting. It overwrites A."""
    for k in range(n):
        largest = k
        for i in range(k + 1, n):
            if abs(a[i * n + k]) > abs(a[largest * n + k]):
                largest = i
        top = shifted(a, k * n)
        if largest != k:
            other = shifted(a, largest * n)
            for j in range(k, n):
                top[j], other[j] = other[j], top[j]
            x[k], x[largest] = x[largest], x[k]
        for i in range(k + 1, n):
            row = shifted(a, i * n)
            if row[k] != 0:
                ratio = row[k] / top[k]
                x[i] -= ratio * x[k]
                for j in range(k + 1, n):
                    row[j] -= ratio * top[j]
    for k in range(n - 1, -1, -1):
        for j in range(k + 1, n):
            x[k] -= a[k * n + j] * x[j]
        x[k] /= a[k * n + k]
