"""Mesh files, read by trimesh."""

import os
from functools import lru_cache
from pathlib import Path
from typing import Any

from holonom import limits
from holonom.errors import InputError


def load_mesh(file: str) -> Any:
    import trimesh

    if not os.path.isfile(file):
        raise InputError(f'the mesh file "{file}" does not exist. Correct its path, or state mass and inertia.')
    if Path(file).stat().st_size > limits.DATA_BYTES:
        raise InputError(
            f'the mesh file "{file}" is over {limits.DATA_BYTES // 10**6} MB. Export it with fewer triangles.'
        )
    try:
        mesh: Any = trimesh.load(file, force="mesh")
        mesh.merge_vertices(merge_tex=True, merge_norm=True)
    except Exception as error:  # each of trimesh's readers fails in its own way
        raise InputError(f'the mesh file "{file}" can\'t be read ({error}). Export it as STL or OBJ.') from None
    if len(mesh.faces) == 0:
        raise InputError(f'the mesh file "{file}" holds no triangles. Export it again as STL or OBJ.')
    return mesh


def mesh_moments(file: str, hull: bool = False) -> tuple[float, list[float], list[list[float]]]:
    """The volume, the centroid, and the mean of r rᵀ about the centroid."""
    return _moments(file, Path(file).stat().st_mtime_ns if os.path.isfile(file) else 0, hull)


@lru_cache(maxsize=256)
def _moments(file: str, _modified: int, hull: bool) -> tuple[float, list[float], list[list[float]]]:
    import numpy as np

    mesh = load_mesh(file).convex_hull if hull else load_mesh(file)
    if not (mesh.is_watertight and mesh.is_winding_consistent) or mesh.volume == 0:
        raise InputError(f'the mesh "{file}" is not closed, so it has no volume. Close it, or state mass and inertia.')
    inertia = mesh.moment_inertia / mesh.volume
    second = np.trace(inertia) / 2 * np.eye(3) - inertia
    return abs(float(mesh.volume)), mesh.center_mass.tolist(), second.tolist()
