"""Mesh files, read by trimesh."""

import os
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from holonom import limits
from holonom.errors import InputError
from holonom.parts.shapes import surface
from holonom.parts.shapes.surface import Triangles


class MeshFile:
    """What a file holds, in metres. Each finding is worked out when it is first asked for."""

    def __init__(self, file: str) -> None:
        self.file = file
        self.written = surface.welded(*_read(file))

    @cached_property
    def surface(self) -> Triangles:
        """With no doubled or empty face."""
        return surface.without_empty_faces(surface.without_doubled_faces(self.written))

    @cached_property
    def is_convex(self) -> bool:
        is_closed = 2 * len(self.written.neighbours()[0]) == self.written.faces.size
        return is_closed and not surface.is_flat(self.written) and surface.encloses_its_hull(self.written)


def mesh_file(file: str) -> MeshFile:
    if not os.path.isfile(file):
        raise InputError(f'the mesh file "{file}" does not exist. Correct its path, or state mass and inertia.')
    status = Path(file).stat()
    return _mesh_file(file, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=128)
def _mesh_file(file: str, _modified: int, _size: int) -> MeshFile:
    return MeshFile(file)


def _read(file: str) -> tuple[np.ndarray, np.ndarray]:
    mesh = load_mesh(file)
    return np.array(mesh.vertices), np.array(mesh.faces)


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
    mesh = load_mesh(file).convex_hull if hull else load_mesh(file)
    if not (mesh.is_watertight and mesh.is_winding_consistent) or mesh.volume == 0:
        raise InputError(f'the mesh "{file}" is not closed, so it has no volume. Close it, or state mass and inertia.')
    inertia = mesh.moment_inertia / mesh.volume
    second = np.trace(inertia) / 2 * np.eye(3) - inertia
    return abs(float(mesh.volume)), mesh.center_mass.tolist(), second.tolist()
