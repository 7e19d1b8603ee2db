"""Boxes and the convex hulls of meshes, with their faces and edges. Curved shapes keep their flat faces here too."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from holonom.collision.convex_records import CELLS, MOST_CORNERS
from holonom.collision.records import Hulls
from holonom.linalg.pattern import offsets

# In the order of `box`: the signs of each corner's coordinates, and each face's axis and side.
BOX_CORNERS = tuple((x, y, z) for z in (-1, 1) for x, y in ((-1, -1), (1, -1), (1, 1), (-1, 1)))
BOX_FACES = ((1, -1), (0, 1), (1, 1), (0, -1), (2, -1), (2, 1))
_BOX_RINGS = [[0, 1, 5, 4], [1, 2, 6, 5], [2, 3, 7, 6], [3, 0, 4, 7], [3, 2, 1, 0], [4, 5, 6, 7]]
_COPLANAR = 2e-7  # of a hull's size: the rounding of a file in single precision


class Polytope(NamedTuple):
    corners: np.ndarray  # (corners, 3)
    rings: list[list[int]]  # each face's corners, anticlockwise from outside
    planes: np.ndarray  # (faces, 4) as in `Hulls`
    edges: np.ndarray  # (edges, 4) as in `Hulls`

    @property
    def is_fine(self) -> bool:
        """Whether it pays to climb along its edges, and not to try every corner."""
        return len(self.corners) > MOST_CORNERS and len(self.edges) > 0


def box(halves: Sequence[float], flat: bool) -> Polytope:
    """From its half edges. In a plane model it is open at the top and the bottom."""
    count = 4 if flat else 6
    planes = np.zeros((count, 4))
    sides: dict[tuple[int, int], list[int]] = {}
    for face, ((axis, side), ring) in enumerate(zip(BOX_FACES[:count], _BOX_RINGS, strict=False)):
        planes[face, axis] = side
        planes[face, 3] = halves[axis]
        for a, b in itertools.pairwise([*ring, ring[0]]):
            sides.setdefault((min(a, b), max(a, b)), []).append(face)
    edges = np.array([[*ends, *faces] for ends, faces in sides.items() if len(faces) == 2])
    return Polytope(np.multiply(BOX_CORNERS, halves), _BOX_RINGS[:count], planes, edges)


def convex_hull(points: np.ndarray) -> Polytope:
    """With the triangles of one plane merged into a face. Edges within a face stay, so that a climb can cross it."""
    from scipy.spatial import ConvexHull

    hull = ConvexHull(points)
    corners, triangles = points[hull.vertices], np.searchsorted(hull.vertices, hull.simplices)
    planes = hull.equations * [1, 1, 1, -1]
    faces = _coplanar(corners, triangles, hull.neighbors, planes)
    face_of = np.empty(len(triangles), int)
    face_of[list(itertools.chain(*faces))] = np.repeat(np.arange(len(faces)), [len(members) for members in faces])
    p, q, r = corners[triangles].transpose(1, 0, 2)
    is_clockwise = (np.cross(q - p, r - p) * planes[:, :3]).sum(axis=1) < 0
    wound = np.where(is_clockwise[:, None], triangles[:, ::-1], triangles).tolist()
    rings = []
    for members in faces:
        own = np.unique(triangles[members]) if len(members) > 1 else None
        rings.append(wound[members[0]] if own is None else own[outline(corners[own], planes[members[0], :3])].tolist())
    # A triangle's neighbour k lies opposite its corner k.
    one, k = np.nonzero(hull.neighbors > np.arange(len(triangles))[:, None])
    ends = triangles[one, (k + 1) % 3], triangles[one, (k + 2) % 3]
    edges = np.column_stack([*ends, face_of[one], face_of[hull.neighbors[one, k]]])
    return Polytope(corners, rings, planes[[members[0] for members in faces]], edges)


def _coplanar(
    corners: np.ndarray, triangles: np.ndarray, neighbours: np.ndarray, planes: np.ndarray
) -> list[list[int]]:
    """The triangles of each face. A face grows from its largest, since rounding tilts the slivers."""
    p, q, r = corners[triangles].transpose(1, 0, 2)
    tolerance = _COPLANAR * np.ptp(corners, axis=0).max()
    heights = np.einsum("tkcx,tx->tkc", corners[triangles[neighbours]], planes[:, :3]) - planes[:, 3, None, None]
    may_grow = (heights.min(axis=2) > -tolerance).any(axis=1).tolist()
    faces, is_taken = [], [False] * len(triangles)
    for seed in np.argsort(-np.linalg.norm(np.cross(q - p, r - p), axis=1), kind="stable").tolist():
        if is_taken[seed]:
            continue
        is_taken[seed] = True
        members, normal, lowest = [seed], planes[seed, :3], planes[seed, 3] - tolerance
        for member in members if may_grow[seed] else ():
            for other in neighbours[member].tolist():
                if not is_taken[other] and (corners[triangles[other]] @ normal).min() > lowest:
                    is_taken[other] = True
                    members.append(other)
        faces.append(members)
    return faces


def ways_around(normal: np.ndarray) -> np.ndarray:
    """(MOST_CORNERS, 3) unit vectors that are square to a normal, evenly and anticlockwise about it."""
    helper = np.eye(3)[np.abs(normal).argmin()]
    along = helper - (helper @ normal) * normal
    along /= np.linalg.norm(along)
    angles = np.arange(MOST_CORNERS)[:, None] * 2 * np.pi / MOST_CORNERS
    return np.cos(angles) * along + np.sin(angles) * np.cross(normal, along)


def outline(points: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Which of these points of a face are its corners, anticlockwise. Of too many, those that bulge most are kept."""
    from scipy.spatial import ConvexHull

    ways = ways_around(normal)
    ring = ConvexHull(points @ ways[[0, MOST_CORNERS // 4]].T, qhull_options="QbB").vertices
    if len(ring) > MOST_CORNERS:
        ring = ring[np.unique((points[ring] @ ways.T).argmax(axis=0))]
    return ring


def cell_directions() -> np.ndarray:
    """(6 CELLS², 3) the middles of the cells on a cube about the origin: by axis, by side, and by the next two axes."""
    middles = (2 * np.arange(CELLS) + 1) / CELLS - 1
    on_x = np.array(list(itertools.product((-1.0, 1.0), middles, middles)))
    return np.concatenate([np.roll(on_x, axis, axis=1) for axis in range(3)])


def _summits(corners: np.ndarray) -> np.ndarray:
    """The highest corner in each cell's direction, once the hull is stretched to fill a cube."""
    stretched = corners / np.ptp(corners, axis=0)
    return np.concatenate([(ways @ stretched.T).argmax(axis=1) for ways in np.split(cell_directions(), 6 * CELLS)])


def pack(polytopes: Sequence[Polytope]) -> Hulls:
    corner_start = offsets(np.array([len(p.corners) for p in polytopes], int))
    face_start = offsets(np.array([len(p.rings) for p in polytopes], int))
    rings, edges, summits = [], [np.zeros((0, 4), int)], []
    for polytope, first, first_face in zip(polytopes, corner_start.tolist(), face_start.tolist(), strict=False):
        rings += [[first + corner for corner in ring] for ring in polytope.rings]
        edges.append(polytope.edges + np.array([first, first, first_face, first_face]))
        summits.append((first + _summits(polytope.corners)).tolist() if polytope.is_fine else [])
    ends = np.concatenate(edges)[:, :2].ravel()
    return Hulls(
        corner_start=corner_start,
        corners=np.concatenate([np.zeros((0, 3)), *(p.corners for p in polytopes)]),
        face_start=face_start,
        planes=np.concatenate([np.zeros((0, 4)), *(p.planes for p in polytopes)]),
        ring_start=offsets(np.array([len(ring) for ring in rings], int)),
        rings=list(itertools.chain(*rings)),
        edge_start=offsets(np.array([len(p.edges) for p in polytopes], int)),
        edges=np.concatenate(edges),
        spoke_start=offsets(np.bincount(ends, minlength=corner_start[-1])),
        spokes=np.argsort(ends, kind="stable") // 2,
        summit_start=offsets(np.array([len(own) for own in summits], int)),
        summits=list(itertools.chain(*summits)),
    )
