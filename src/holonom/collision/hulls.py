"""Boxes, prisms and the convex hulls of meshes, with their faces and edges."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from holonom.collision.records import Hulls
from holonom.linalg.pattern import offsets

PRISM_SIDES = 32  # that stand for a cylinder against a polytope
# In the order of `box`: the signs of each corner's coordinates, and each face's axis and side.
BOX_CORNERS = tuple((x, y, z) for z in (-1, 1) for x, y in ((-1, -1), (1, -1), (1, 1), (-1, 1)))
BOX_FACES = ((1, -1), (0, 1), (1, 1), (0, -1), (2, -1), (2, 1))


class Polytope(NamedTuple):
    corners: np.ndarray
    rings: list[list[int]]  # each face's corners, anticlockwise from outside


def prism(outline: Sequence[tuple[float, float]], half: float) -> Polytope:
    n = len(outline)
    corners = np.array([(*point, z) for z in (-half, half) for point in outline])
    sides = [[i, (i + 1) % n, n + (i + 1) % n, n + i] for i in range(n)]
    return Polytope(corners, [*sides, list(range(n))[::-1], list(range(n, 2 * n))])


def box(halves: Sequence[float], flat: bool) -> Polytope:
    """From its half edges. In a plane model it is open at the top and the bottom."""
    x, y, z = halves
    corners, rings = prism([(-x, -y), (x, -y), (x, y), (-x, y)], z)
    return Polytope(corners, rings[:4] if flat else rings)


def cylinder(radius: float, half: float) -> Polytope:
    angles = np.arange(PRISM_SIDES) * 2 * np.pi / PRISM_SIDES
    return prism(list(zip(radius * np.cos(angles), radius * np.sin(angles), strict=True)), half)


def convex_hull(points: np.ndarray) -> tuple[Polytope, float]:
    """With triangles of one plane merged into a face. Also returns the volume."""
    from scipy.spatial import ConvexHull

    hull = ConvexHull(points)
    planes = np.round(hull.equations / [1, 1, 1, np.ptp(points)], 6) + 0.0
    faces: dict[bytes, list[int]] = {}
    for k, plane in enumerate(planes):
        faces.setdefault(plane.tobytes(), []).append(k)
    rings = []
    for members in faces.values():
        ring, normal = np.unique(hull.simplices[members]), hull.equations[members[0], :3]
        spokes = points[ring] - points[ring].mean(axis=0)
        angles = np.arctan2(spokes @ np.cross(normal, spokes[0]), spokes @ spokes[0])
        rings.append(np.searchsorted(hull.vertices, ring[angles.argsort()]).tolist())
    return Polytope(points[hull.vertices], rings), float(hull.volume)


def pack(polytopes: Sequence[Polytope]) -> Hulls:
    corner_start = offsets(np.array([len(p.corners) for p in polytopes], int))
    face_start = offsets(np.array([len(p.rings) for p in polytopes], int))
    planes, rings, edges, edge_start = [], [], [], [0]
    for (corners, own), first, first_face in zip(polytopes, corner_start.tolist(), face_start.tolist(), strict=False):
        sides: dict[tuple[int, int], list[int]] = {}
        for face, ring in enumerate(own, first_face):
            spokes = corners[ring] - corners[ring[0]]
            normal = np.cross(spokes, np.roll(spokes, -1, axis=0)).sum(axis=0)
            normal /= np.linalg.norm(normal)
            planes.append([*normal, normal @ corners[ring[0]]])
            rings.append([first + corner for corner in ring])
            for a, b in itertools.pairwise([*rings[-1], rings[-1][0]]):
                sides.setdefault((min(a, b), max(a, b)), []).append(face)
        edges += [[*ends, *faces] for ends, faces in sides.items() if len(faces) == 2]
        edge_start.append(len(edges))
    return Hulls(
        corner_start=corner_start,
        corners=np.concatenate([np.zeros((0, 3)), *(p.corners for p in polytopes)]),
        face_start=face_start,
        planes=planes,
        ring_start=offsets(np.array([len(ring) for ring in rings], int)),
        rings=list(itertools.chain(*rings)),
        edge_start=edge_start,
        edges=edges,
    )
