"""The heights of a height field, as a key or from a file."""

import numpy as np


def read_heights(file: str) -> np.ndarray:
    return (
        np.load(file) if file.endswith(".npy") else np.loadtxt(file, delimiter="," if file.endswith(".csv") else None)
    )
