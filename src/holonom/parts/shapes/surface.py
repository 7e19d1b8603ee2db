"""A surface of triangles as arrays, and what can be said of it as a whole."""

from typing import NamedTuple

import numpy as np

_GRID = 2**21 - 2  # steps across a mesh within which vertices are one; three such numbers fit an int64
_DENT = 1e-4  # of a mesh's size: the deepest fold that a convex one may have
_PROBES = 2000  # places on a mesh whose depth under its hull is measured


class Triangles(NamedTuple):
    vertices: np.ndarray  # (vertices, 3) in m
    faces: np.ndarray  # (faces, 3) vertices, anticlockwise from outside, or from above on a height field

    @property
    def size(self) -> float:
        """The longest edge of its bounding box."""
        return float(np.ptp(self.vertices, axis=0).max())

    def area_vectors(self) -> np.ndarray:
        """Each face's normal times its area."""
        a, b, c = (self.vertices[corner] for corner in self.faces.T)
        return np.cross(b - a, c - a) / 2

    def cone_volumes(self) -> np.ndarray:
        """The signed volume between each face and the middle of the vertices."""
        arms = self.vertices[self.faces[:, 0]] - self.vertices.mean(axis=0)
        return np.einsum("ij,ij->i", arms, self.area_vectors()) / 3

    def sides(self) -> tuple[np.ndarray, np.ndarray]:
        """The vertices at which each side starts and ends. Side k of face i has the index 3 i + k."""
        return self.faces.ravel(), np.roll(self.faces, -1, axis=1).ravel()

    def edges(self) -> np.ndarray:
        """For each side, its lower vertex times the number of vertices, plus its higher one."""
        start, end = self.sides()
        return np.minimum(start, end) * len(self.vertices) + np.maximum(start, end)

    def neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        """The two sides of each edge that just two faces share."""
        edge = self.edges()
        order = np.argsort(edge)
        first = np.flatnonzero(np.diff(edge[order], prepend=-1))
        shared = first[np.diff(first, append=len(edge)) == 2]
        return order[shared], order[shared + 1]

    def scaled(self, factors: tuple[float, ...]) -> "Triangles":
        """A mirror image keeps its faces turned outwards."""
        faces = self.faces if np.prod(factors) > 0 else np.ascontiguousarray(self.faces[:, ::-1])
        return Triangles(self.vertices * factors, faces)


def welded(vertices: np.ndarray, faces: np.ndarray) -> Triangles:
    """With doubled vertices merged, and without unused vertices or faces that have two corners in one place."""
    used = np.flatnonzero(np.bincount(faces.ravel(), minlength=len(vertices)))
    points = vertices[used]
    step = max(np.ptp(along) for along in points.T) / _GRID or 1.0
    cells = np.zeros(len(points), np.int64)
    for along in points.T:
        cells = (cells << 21) + np.rint((along - along.min()) / step).astype(np.int64)
    _, first, merged = np.unique(cells, return_index=True, return_inverse=True)
    renumbered = np.zeros(len(vertices), np.int64)
    renumbered[used] = merged
    faces = renumbered[faces]
    return Triangles(points[first], faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)])


def without_doubled_faces(surface: Triangles) -> Triangles:
    """Of the faces that have the same three corners, the first is kept."""
    corners = np.sort(surface.faces, axis=1)
    order = np.lexsort((corners[:, 2], corners[:, 0] * len(surface.vertices) + corners[:, 1]))
    is_first = np.diff(corners[order], axis=0, prepend=-1).any(axis=1)
    return Triangles(surface.vertices, surface.faces[np.sort(order[is_first])])


def without_empty_faces(surface: Triangles) -> Triangles:
    """Without those whose corners lie on a line."""
    areas = np.linalg.norm(surface.area_vectors(), axis=1)
    return Triangles(surface.vertices, surface.faces[areas > 1e-15 * surface.size**2])


def is_flat(surface: Triangles) -> bool:
    """Whether it lies in one plane, within the rounding of a file in single precision."""
    arms = surface.vertices - surface.vertices.mean(axis=0)
    _, axes = np.linalg.eigh(arms.T @ arms)
    return bool(np.ptp(arms @ axes[:, 0]) <= 3e-7 * surface.size)


def hull_of(points: np.ndarray) -> Triangles:
    from scipy.spatial import ConvexHull

    hull = ConvexHull(points)
    corners, faces = np.unique(hull.simplices, return_inverse=True)
    surface = Triangles(points[corners], faces.reshape(-1, 3).astype(np.int64))
    inward = np.einsum("ij,ij->i", surface.area_vectors(), hull.equations[:, :3]) < 0
    surface.faces[inward] = surface.faces[inward, ::-1]
    return surface


def encloses_its_hull(solid: Triangles) -> bool:
    """Whether a closed surface is convex: it has no fold inwards, fills its hull, and nowhere lies deep in that."""
    from scipy.spatial import ConvexHull

    one, other = solid.neighbours()
    vectors = solid.area_vectors()
    areas = np.linalg.norm(vectors, axis=1)
    start, _ = solid.sides()
    far_corner = solid.faces[other // 3, (other + 2) % 3]
    rise = np.einsum("ij,ij->i", solid.vertices[far_corner] - solid.vertices[start[one]], vectors[one // 3])
    # A fold is measured from the larger of its faces, since a sliver has no reliable normal.
    if (rise > _DENT * solid.size * np.maximum(areas[one // 3], areas[other // 3])).any():
        return False
    hull = ConvexHull(solid.vertices)
    if abs(solid.cone_volumes().sum()) < 0.999 * hull.volume:
        return False
    # A gentle hollow takes little from the volume, and solids that overlap count theirs twice.
    probes = np.delete(solid.vertices, hull.vertices, axis=0)
    is_one_shell = 2 * len(one) == 3 * len(solid.faces) and len(solid.faces) == 2 * len(solid.vertices) - 4  # Euler
    if not is_one_shell:
        probes = np.vstack([probes, solid.vertices[solid.faces].mean(axis=1)])
    probes = np.random.default_rng(0).permutation(probes)[:_PROBES]
    normals, offsets = hull.equations[:, :3], hull.equations[:, 3]
    deepest = -_DENT * solid.size
    return all((normals @ probe + offsets).max() >= deepest for probe in probes)
