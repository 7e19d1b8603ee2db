"""Small dense linear algebra that several analyses share."""

import numpy as np

INDEPENDENT = 1e-6  # the size that a row must have outside the span of the others


def least(matrix: np.ndarray, wanted: np.ndarray, cutoff: float = 1e-10) -> np.ndarray:
    """The least-norm least-squares solution."""
    if not matrix.size:
        return np.zeros((matrix.shape[1], *wanted.shape[1:]))
    return np.linalg.lstsq(matrix, wanted, cutoff)[0]


def independent_rows(rows: np.ndarray) -> list[int]:
    """Of rows whose size is about 1 or less. Earlier ones win, unless they are nearly dependent."""
    chosen: list[int] = []
    for _ in range(min(rows.shape)):
        sizes = np.linalg.norm(rows, axis=1)
        if not sizes.max() > INDEPENDENT:
            break
        chosen.append(int(np.argmax(sizes > max(0.03 * sizes.max(), INDEPENDENT))))
        way = rows[chosen[-1]] / sizes[chosen[-1]]
        rows = rows - np.outer(rows @ way, way)
    return sorted(chosen)
