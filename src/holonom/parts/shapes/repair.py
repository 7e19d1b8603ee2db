"""From triangles as CAD programs export them to the closed surface of a solid, where that can be known."""

from typing import NamedTuple

import numpy as np

from holonom.parts.shapes.surface import Triangles, without_doubled_faces

_LARGEST_HOLE, _ALL_HOLES = 0.1, 0.25  # of the closed surface's area. A larger opening may be meant, as a cup's is
_DOUBT = 1e-3  # of the volume: how much of it may depend on how the holes are closed
_SHELLS_TRIED = 20  # the largest, for overlaps


class Repaired(NamedTuple):
    surface: Triangles  # closed, with its faces turned outwards
    repairs: list[str]  # such as "2 doubled faces were dropped"
    had_holes: bool


class NoSolid(Exception):
    """Its text goes on from "the mesh"."""


def repaired(written: Triangles) -> Repaired:
    surface, repairs, holes = written, [], 0
    flipped = np.zeros(len(written.faces), bool)
    if not _is_sound(written):
        surface = without_doubled_faces(written)
        if doubled := len(written.faces) - len(surface.faces):
            repairs.append(f"{_counted(doubled, 'doubled face')} dropped")
        flipped = _against_their_neighbours(surface)
        surface, holes = _with_holes_closed(_turned(surface, flipped))
    inside_out = _inside_out(surface)
    if turned := np.count_nonzero(flipped != inside_out[: len(flipped)]):
        repairs.append(f"{_counted(int(turned), 'flipped face')} turned outwards")
    if holes:
        repairs.append(f"{_counted(holes, 'hole')} closed flat")
    surface = _turned(surface, inside_out)
    if not _has_volume(surface):
        raise NoSolid("encloses no volume")
    return Repaired(surface, repairs, holes > 0)


def has_overlapping_shells(solid: Triangles) -> bool:
    """Whether some place just under the surface lies within two of its separate shells."""
    shells = _shells(solid)
    if shells.max() == 0:
        return False
    vectors = solid.area_vectors()
    areas = np.linalg.norm(vectors, axis=1)
    for shell in np.argsort(-np.bincount(shells, areas))[:_SHELLS_TRIED]:
        faces = np.flatnonzero((shells == shell) & (areas > 0))
        for face in faces[:: 1 + len(faces) // 16]:
            under = solid.vertices[solid.faces[face]].mean(axis=0) - 1e-5 * solid.size * vectors[face] / areas[face]
            if winding_number(solid, under) > 1.5:
                return True
    return False


def winding_number(surface: Triangles, point: np.ndarray) -> float:
    """The faces' solid angle over 4π, which is 1 inside and 0 outside (Van Oosterom and Strackee 1983)."""
    arms = surface.vertices - point
    ways = arms / np.maximum(np.linalg.norm(arms, axis=1, keepdims=True), 1e-300)
    a, b, c = (ways[corner] for corner in surface.faces.T)
    half_angles = np.arctan2(np.vecdot(a, np.cross(b, c)), 1 + np.vecdot(a, b) + np.vecdot(b, c) + np.vecdot(c, a))
    return float(half_angles.sum() / (2 * np.pi))


def _counted(count: int, thing: str) -> str:
    return f"1 {thing} was" if count == 1 else f"{count:,} {thing}s were"


def _turned(surface: Triangles, which: np.ndarray) -> Triangles:
    return Triangles(surface.vertices, np.where(which[:, None], surface.faces[:, ::-1], surface.faces))


def _has_volume(surface: Triangles) -> bool:
    volumes = np.bincount(_shells(surface), surface.cone_volumes())
    return bool(np.abs(volumes).sum() > 1e-12 * surface.size**3)


def _is_sound(surface: Triangles) -> bool:
    """Closed as written. Two solids that touch may share a face, which each has turned its own way."""
    if len(_open_sides(surface)):
        return False
    from_least = (surface.faces.argmin(axis=1)[:, None] + np.arange(3)) % 3
    faces = np.take_along_axis(surface.faces, from_least, axis=1)
    is_repeated = (np.diff(faces[np.lexsort(faces.T)], axis=0) == 0).all(axis=1)
    return not is_repeated.any() and _has_volume(surface)


def _open_sides(surface: Triangles) -> np.ndarray:
    """(sides, 2) the ends of each side that no other side runs back along."""
    start, end = surface.sides()
    count = len(surface.vertices)
    edges, edge_of_side = np.unique(surface.edges(), return_inverse=True)
    surplus = np.bincount(edge_of_side, np.sign(end - start)).astype(int)
    ends = np.column_stack(np.divmod(edges, count))
    return np.repeat(np.where(surplus[:, None] > 0, ends, ends[:, ::-1]), np.abs(surplus), axis=0)


def _components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    return connected_components(links, directed=False)[1]


def _shells(surface: Triangles) -> np.ndarray:
    """The connected piece that each face belongs to."""
    of_vertices = _components(len(surface.vertices), *surface.sides())
    return np.unique(of_vertices[surface.faces[:, 0]], return_inverse=True)[1]


def _against_their_neighbours(surface: Triangles) -> np.ndarray:
    """Which faces to turn so that neighbours agree, with as little area turned as can be.

    Each face is two nodes of a graph, as written and turned, and an edge links the nodes that agree across it.
    """
    count = len(surface.faces)
    one, other = surface.neighbours()
    start, _ = surface.sides()
    agreeing = np.where(start[one] == start[other], other // 3 + count, other // 3)
    first = np.concatenate([one // 3, one // 3 + count])
    second = np.concatenate([agreeing, (agreeing + count) % (2 * count)])
    as_written, turned = _components(2 * count, first, second).reshape(2, count)
    if (as_written == turned).any():
        raise NoSolid("has no inside and outside, as a Möbius strip has none")
    area = np.bincount(as_written, np.linalg.norm(surface.area_vectors(), axis=1), minlength=2 * count)
    return (area[turned] > area[as_written]) | ((area[turned] == area[as_written]) & (turned < as_written))


def _with_holes_closed(surface: Triangles) -> tuple[Triangles, int]:
    """Each hole gets a fan of faces about its middle. Also returns how many there were."""
    rims = _rims(surface.vertices, _open_sides(surface))
    if not rims:
        return surface, 0
    middles, fans, hole_areas = list[np.ndarray](), list[np.ndarray](), list[float]()
    doubt = 0.0
    for rim in map(np.array, rims):
        middle = surface.vertices[rim].mean(axis=0)
        arms = surface.vertices[rim] - middle
        area = np.linalg.norm(np.cross(arms, np.roll(arms, -1, axis=0)), axis=1).sum() / 2
        normal = np.linalg.eigh(arms.T @ arms)[1][:, 0]
        doubt += area * np.ptp(arms @ normal) / 3
        hole_areas.append(area)
        fans.append(np.column_stack([np.roll(rim, -1), rim, np.full(len(rim), len(surface.vertices) + len(middles))]))
        middles.append(middle)
    closed = Triangles(np.vstack([surface.vertices, middles]), np.vstack([surface.faces, *fans]))
    shares = np.array(hole_areas) / np.linalg.norm(closed.area_vectors(), axis=1).sum()
    if shares.max() > _LARGEST_HOLE or shares.sum() > _ALL_HOLES:
        raise NoSolid(f"is not closed: {shares.sum():.0%} of its surface is missing")
    if doubt > _DOUBT * np.abs(np.bincount(_shells(closed), closed.cone_volumes())).sum():
        raise NoSolid("is not closed, and its holes are too bent to tell what they should enclose")
    return closed, len(rims)


def _rims(vertices: np.ndarray, sides: np.ndarray) -> list[list[int]]:
    """The loops that the open sides form. At a fork a loop turns back most sharply, and so stays in a crack."""
    onward: dict[int, list[int]] = {}
    for start, end in sides.tolist():
        onward.setdefault(start, []).append(end)
    rims = []
    for start, ends in onward.items():
        path, places = [start], {start: 0}
        while ends or len(path) > 1:
            choices = onward[path[-1]]
            choice = 0
            if len(choices) > 1 and len(path) > 1:
                ways = vertices[choices] - vertices[path[-1]]
                back = vertices[path[-2]] - vertices[path[-1]]
                choice = int(np.argmax(ways @ back / np.linalg.norm(ways, axis=1)))
            vertex = choices.pop(choice)
            if vertex in places:
                rims.append(path[places[vertex] :])
                while path[-1] != vertex:
                    del places[path.pop()]
            else:
                places[vertex] = len(path)
                path.append(vertex)
    return rims


def _inside_out(closed: Triangles) -> np.ndarray:
    """Which faces belong to shells that face the wrong way. One that faces inwards within another is a cavity."""
    shells = _shells(closed)
    volumes = np.bincount(shells, closed.cone_volumes())
    is_wrong = np.zeros(len(volumes), bool)
    if volumes[np.abs(volumes).argmax()] < 0:
        is_wrong[:] = True
    for shell in np.argsort(-np.abs(volumes))[1:]:
        faces_inwards = (volumes[shell] < 0) != is_wrong[shell]
        if faces_inwards:
            is_larger = np.abs(volumes[shells]) > abs(volumes[shell])
            larger = _turned(Triangles(closed.vertices, closed.faces[is_larger]), is_wrong[shells[is_larger]])
            own = closed.vertices[closed.faces[shells == shell].ravel()]
            extremes = own[[*own.argmin(axis=0), *own.argmax(axis=0)]]
            if not all(winding_number(larger, point) > 0.75 for point in extremes):
                is_wrong[shell] = not is_wrong[shell]
    return is_wrong[shells]
