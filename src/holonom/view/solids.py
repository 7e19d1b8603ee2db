"""The meshes that pictures are made of. Each is of unit size about its centre, and runs along z."""

from collections.abc import Iterable, Sequence
from functools import cache, lru_cache

import numpy as np
from numpy.typing import ArrayLike

from holonom.parts.shapes.kind import Geometry
from holonom.parts.shapes.mesh_files import MeshFile, mesh_file
from holonom.parts.shapes.surface import Triangles, hull_of
from holonom.parts.shapes.triangles import triangles_of
from holonom.view.geometry import unit

_AROUND = 24


class Solid:
    """Faces that share a vertex are shaded smoothly. They run anticlockwise."""

    def __init__(self, vertices: ArrayLike, faces: ArrayLike) -> None:
        self.vertices, self.faces = np.asarray(vertices, float), np.asarray(faces, np.int32)
        self.two_sided = False  # whether the backs of its faces may show
        low, high = self.vertices.min(axis=0), self.vertices.max(axis=0)
        self.corners = np.where(np.indices((2, 2, 2)).reshape(3, -1).T, high, low)

    def normals(self) -> np.ndarray:
        a, b, c = self.vertices[self.faces.T]
        across, places = np.repeat(np.cross(b - a, c - a), 3, axis=0), self.faces.ravel()
        return unit(np.column_stack([np.bincount(places, axis, len(self.vertices)) for axis in across.T]))


def joined(*solids: Solid) -> Solid:
    starts = np.cumsum([0, *(len(solid.vertices) for solid in solids)])
    faces = [solid.faces + start for solid, start in zip(solids, starts, strict=False)]
    return Solid(np.concatenate([solid.vertices for solid in solids]), np.concatenate(faces))


def _tube(rings: np.ndarray) -> Solid:
    k = np.arange(rings.shape[0] * rings.shape[1]).reshape(rings.shape[:2])
    a, b, c, d = k[:-1], np.roll(k, -1, 1)[:-1], np.roll(k, -1, 1)[1:], k[1:]
    return Solid(rings.reshape(-1, 3), np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3))


def _lathe(*outlines: Iterable[Sequence[float]], around: int = _AROUND) -> Solid:
    """Outlines of (radius, z) turned about z, with a sharp edge between each two."""
    turn = np.linspace(0, 2 * np.pi, around, endpoint=False)
    rings = ([np.c_[r * np.cos(turn), r * np.sin(turn), 0 * turn + z] for r, z in outline] for outline in outlines)
    return joined(*(_tube(np.array(own)) for own in rings))


@cache
def sphere(around: int = _AROUND) -> Solid:
    angles = np.linspace(0, np.pi, around // 2 + 1)
    return _lathe(np.c_[np.sin(angles), -np.cos(angles)], around=around)


@cache
def cylinder(around: int = _AROUND) -> Solid:
    return _lathe([(0, -0.5), (1, -0.5)], [(1, -0.5), (1, 0.5)], [(1, 0.5), (0, 0.5)], around=around)


@cache
def thread() -> Solid:
    return _lathe([(1, -0.5), (1, 0.5)], around=4)


@cache
def cone() -> Solid:
    return _lathe([(0, -0.5), (1, -0.5)], [(1, -0.5), (0, 0.5)], around=12)


@cache
def tyre() -> Solid:
    angles = np.linspace(0, 2 * np.pi, 11)
    return _lathe(np.c_[0.95 + 0.05 * np.cos(angles), 0.05 * np.sin(angles)], around=48)


@cache
def sheave() -> Solid:
    """A pulley, with the bottom of its groove at the unit radius."""
    rim = [(1.06, -0.5), (0.97, -0.2), (0.97, 0.2), (1.06, 0.5)]
    return _lathe([(0, -0.5), (1.06, -0.5)], rim, [(1.06, 0.5), (0, 0.5)], around=48)


def washer(inner: np.ndarray, outer: np.ndarray) -> Solid:
    """Between two outlines in the x-y plane, which run anticlockwise and have a point for each of the other's."""
    loops = [np.c_[outline, np.full(len(outline), z)] for outline, z in ((inner, -0.5), (outer, -0.5))]
    loops += [loop * [1, 1, -1] for loop in loops[::-1]]
    return joined(*(_tube(np.array([loops[k - 1], loops[k]])) for k in range(4)))


@cache
def box() -> Solid:
    square = np.array([[-1, -1, 1], [1, -1, 1], [1, 1, 1], [-1, 1, 1]]) / 2
    sides = [np.roll(square * [sign, 1, sign], k, axis=1) for k in range(3) for sign in (1, -1)]
    return joined(*(Solid(side, [[0, 1, 2], [0, 2, 3]]) for side in sides))


@cache
def coil(turns: int = 9) -> Solid:
    """A helix between two straight ends."""
    share = np.linspace(0, 1, 14 * turns + 1)
    angle, radius = 2 * np.pi * turns * share, np.clip(3 * turns * np.minimum(share, 1 - share), 0, 1)
    path = np.c_[radius * np.cos(angle), radius * np.sin(angle), 0.76 * (share - 0.5)]
    out, wire = np.c_[np.cos(angle), np.sin(angle), 0 * angle], np.linspace(0, 2 * np.pi, 6, endpoint=False)[:, None]
    helix = _tube(path[:, None] + 0.17 * out[:, None] * np.cos(wire) - np.sin(wire) * [0, 0, 0.011])
    return joined(helix, _lathe([(0.17, -0.5), (0.17, -0.375)], [(0.17, 0.375), (0.17, 0.5)], around=6))


@cache
def tiles(across: int, deep: int, parity: int) -> Solid:
    """Every other square of a board in the x-y plane, about the origin."""
    square = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]]) - [across / 2, deep / 2, 0]
    places = [(i, j, 0) for i in range(across) for j in range(deep) if (i + j) % 2 == parity]
    return joined(*(Solid(square + place, [[0, 1, 2], [0, 2, 3]]) for place in places))


def from_file(file: str) -> Solid:
    return _from_mesh(mesh_file(file))


@lru_cache(maxsize=64)
def _from_mesh(mesh: MeshFile) -> Solid:
    solid = _creased(mesh.written)
    one, other = mesh.written.neighbours()
    start, _ = mesh.written.sides()
    is_closed = 2 * np.count_nonzero(start[one] != start[other]) == len(start)
    solid.two_sided = not is_closed or bool(mesh.written.cone_volumes().sum() < 0)
    return solid


def terrain(geometry: Geometry) -> Solid:
    """A height field at its true size."""
    return _creased(triangles_of(geometry), least_cosine=0.8)


def hull(points: np.ndarray) -> Solid:
    """At the size of the points."""
    return _creased(hull_of(points), least_cosine=0.9)


def _creased(surface: Triangles, least_cosine: float = 0.93) -> Solid:
    """A vertex is split where its faces meet at a sharp edge."""
    corners, facing = surface.faces.ravel(), np.repeat(unit(surface.area_vectors()), 3, axis=0)
    sharp = (Solid(*surface).normals()[corners] * facing).sum(axis=1) < least_cosine
    if not sharp.any():
        return Solid(*surface)
    kinds = sharp * (1 + (np.round(3 * facing) + 3).astype(int) @ [1, 7, 49])
    kept, faces = np.unique(corners * 512 + kinds, return_inverse=True)
    return Solid(surface.vertices[kept // 512], faces.reshape(-1, 3))
