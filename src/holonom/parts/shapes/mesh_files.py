"""Mesh files, read by trimesh."""

import io
import os
import re
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from holonom import limits
from holonom.datafiles.text import read_text
from holonom.errors import InputError
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.parts.shapes import surface
from holonom.parts.shapes.kind import MassProperties
from holonom.parts.shapes.repair import NoSolid, Repaired, has_overlapping_shells, repaired
from holonom.parts.shapes.surface import Triangles


class Moments(NamedTuple):
    volume: float
    center: list[float]
    spread: list[list[float]]  # the mean of r rᵀ about the centre

    def solid(self, k: Vec = (1.0, 1.0, 1.0)) -> MassProperties:
        """As `Shape.solid` gives it, when stretched by these factors."""
        spread = [[k[i] * k[j] * self.spread[i][j] for j in range(3)] for i in range(3)]
        trace = spread[0][0] + spread[1][1] + spread[2][2]
        inertia = tuple(tuple((trace if i == j else 0.0) - spread[i][j] for j in range(3)) for i in range(3))
        stretch = alg.sqrt((k[0] * k[1] * k[2]) ** 2)
        return MassProperties(self.volume * stretch, tuple(a * b for a, b in zip(k, self.center, strict=True)), inertia)


class MeshFile:
    """What a file holds, in metres. Each finding is worked out when it is first asked for."""

    def __init__(self, file: str) -> None:
        self.file = file
        vertices, faces, self.unit = _read(file)  # the unit is the file's own, in m
        self.written = surface.welded(vertices * self.unit, faces)
        if not len(self.written.faces):
            raise InputError(f'the mesh file "{file}" holds only triangles with no area. Export it again.')

    @cached_property
    def surface(self) -> Triangles:
        """With no doubled or empty face. One that is closed is turned outwards."""
        if self.has_rim or self.solid is None or self.solid.had_holes:
            return surface.without_empty_faces(self._single_faces)
        return surface.without_empty_faces(surface.without_doubled_faces(self.solid.surface))

    @cached_property
    def has_rim(self) -> bool:
        """Whether some edge has only one face. That is quick to tell, and spares a large terrain the repairs."""
        return bool((np.unique(self._single_faces.edges(), return_counts=True)[1] == 1).any())

    @cached_property
    def _single_faces(self) -> Triangles:
        return surface.without_doubled_faces(self.written)

    @cached_property
    def is_flat(self) -> bool:
        return surface.is_flat(self.written)

    def check_not_flat(self) -> None:
        if self.is_flat:
            raise InputError(f'the mesh "{self.file}" is flat. Give it a thickness, or use a box or a plane.')

    @property
    def solid(self) -> Repaired | None:
        """None if what it encloses can't be known."""
        return self._repair if isinstance(self._repair, Repaired) else None

    @cached_property
    def encloses_its_hull(self) -> bool:
        return self.solid is not None and surface.encloses_its_hull(self.solid.surface)

    @property
    def is_convex(self) -> bool:
        """One with holes is not, since things may pass through those."""
        return not self.has_rim and self.encloses_its_hull

    @cached_property
    def moments(self) -> Moments:
        self.check_not_flat()
        if self.solid is None:
            raise InputError(
                f'the mesh "{self.file}" {self._repair}, so its mass can\'t be known. Close it, or state mass and '
                "inertia."
            )
        moments = moments_of(self.solid.surface)
        if not np.linalg.eigvalsh(moments.solid().inertia).min() > -1e-9 * self.solid.surface.size**2:
            raise InputError(
                f'the mesh "{self.file}" passes through itself, so that its inertia comes out negative. Export it '
                "again, or state mass and inertia."
            )
        return moments

    @cached_property
    def hull_moments(self) -> Moments:
        self.check_not_flat()
        return moments_of(surface.hull_of(self.written.vertices))

    @cached_property
    def mass_remarks(self) -> list[str]:
        said = []
        if self.solid is not None and self.solid.repairs:
            said.append(f'the mesh "{self.file}" was repaired to be weighed: {"; ".join(self.solid.repairs)}.')
        if self.solid is not None and has_overlapping_shells(self.solid.surface):
            said.append(
                f'the mesh "{self.file}" is made of solids that overlap, and what they share is weighed twice. Unite '
                "them, or state mass and inertia."
            )
        return said

    @cached_property
    def _repair(self) -> Repaired | str:
        """Or else what is wrong with it."""
        if self.is_flat:
            return "is flat"
        try:
            return repaired(self.written)
        except NoSolid as flaw:
            return str(flaw)


def mesh_file(file: str) -> MeshFile:
    if not os.path.isfile(file):
        raise InputError(f'the mesh file "{file}" does not exist. Correct its path, or state mass and inertia.')
    status = Path(file).stat()
    if status.st_size > limits.DATA_BYTES:
        raise InputError(
            f'the mesh file "{file}" is over {limits.DATA_BYTES // 10**6} MB. Export it with fewer triangles.'
        )
    return _mesh_file(os.path.abspath(file), status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=128)
def _mesh_file(file: str, _modified: int, _size: int) -> MeshFile:
    return MeshFile(file)


def _read(file: str) -> tuple[np.ndarray, np.ndarray, float]:
    """The vertices, the faces, and the file's unit in m, which is 1 if it states none. Its up axis is ignored."""
    import trimesh
    from trimesh.resolvers import FilePathResolver

    try:
        with np.errstate(all="ignore"):  # vertices that aren't finite are refused below
            if Path(file).suffix.lower() == ".obj":
                scene = trimesh.load_scene(_tidy_obj(file), "obj", FilePathResolver(file), process=False)
            else:
                scene = trimesh.load_scene(file, process=False)
        pieces = [scene.graph[node] for node in scene.graph.nodes_geometry]
        meshes = [(scene.geometry[name], pose) for pose, name in pieces]
        placed = [_placed(m.vertices, m.faces, pose) for m, pose in meshes if isinstance(m, trimesh.Trimesh)]
        unit = trimesh.units.unit_conversion(scene.units or "meters", "meters")
    except Exception as error:  # each of trimesh's readers fails in its own way
        raise InputError(f'the mesh file "{file}" can\'t be read ({error}). Export it as STL or OBJ.') from None
    if not any(len(piece.faces) for piece in placed):
        raise InputError(f'the mesh file "{file}" holds no triangles. Export it again as STL or OBJ.')
    if any(((faces < 0) | (faces >= len(vertices))).any() for vertices, faces in placed):
        raise InputError(f'the mesh file "{file}" has faces whose vertices are missing. Export it again.')
    vertices, faces = trimesh.util.append_faces(*zip(*placed, strict=True))
    if not (np.abs(vertices) < limits.NUMBER).all():
        raise InputError(f'the mesh file "{file}" has vertices that are NaN or infinite. Export it again.')
    return vertices, faces, unit


def _tidy_obj(file: str) -> io.StringIO:
    """trimesh skips a vertex after a byte order mark or an indent, or before a tab, and then joins the wrong ones.

    It also can't read a comment that follows numbers.
    """
    text = read_text(Path(file), [], limits.DATA_BYTES).replace("\t", " ").replace("\xa0", " ")
    return io.StringIO(re.sub(r"\n +", "\n", re.sub(r" #.*", "", text)))


def _placed(vertices: np.ndarray, faces: np.ndarray, pose: np.ndarray) -> Triangles:
    """One of a file's meshes, under its 4 × 4 transform. trimesh's own way copies and hashes it several times."""
    faces = np.asarray(faces, np.int64).reshape(-1, 3)
    with np.errstate(all="ignore"):
        moved = np.asarray(vertices, float).reshape(-1, 3) @ pose[:3, :3].T + pose[:3, 3]
    return Triangles(moved, faces if np.linalg.det(pose[:3, :3]) > 0 else faces[:, ::-1])


def moments_of(solid: Triangles) -> Moments:
    from trimesh.triangles import mass_properties

    middle = solid.vertices.mean(axis=0)  # far from the origin, the integrals would lose their digits
    size = solid.size
    found = mass_properties(((solid.vertices - middle) / size)[solid.faces])
    inertia = np.array(found.inertia) / found.volume * size**2
    spread = np.trace(inertia) / 2 * np.eye(3) - inertia
    return Moments(float(found.volume) * size**3, (middle + found.center_mass * size).tolist(), spread.tolist())
