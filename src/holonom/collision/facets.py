"""The face and the line that a convex shape turns towards another."""

import numpy as np

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import shifted
from holonom.collision.convex_records import NO_INDEX, Facet
from holonom.collision.records import CYLINDER, ROUND, Hulls, Scene
from holonom.collision.support import farthest, other_end, piece_count, tip
from holonom.collision.vectors import (
    Vec3,
    cross,
    dot,
    int64,
    load,
    load_index,
    norm,
    rotated,
    scale,
    store,
    sub,
    to_world,
    unrotated,
)

FLAT = 1e-5  # in rad: a face or an oval that is tilted by less has no lowest point to speak of
_LEAST_FACING = 0.5  # the cosine between a face's normal and the pair's, below which nothing lands on it


@kernel
def _flattest_spoke(h: Hulls, corner: int, way: Vec3) -> int:
    """Of the edges that leave a polytope's top corner. If a whole edge touches, it is this one."""
    best, least = load_index(h.spoke_start, corner), np.inf
    for spoke in range(h.spoke_start[corner], h.spoke_start[corner + 1]):
        edge = sub(load(h.corners, 3 * corner), load(h.corners, 3 * other_end(h, int64(spoke), corner)))
        fall = dot(way, edge) / norm(edge)
        if fall < least:
            best, least = int64(spoke), fall
    return best


@kernel
def _flattest_piece(s: Scene, facet: Facet, way: Vec3) -> int:
    best, least = int64(NO_INDEX), np.inf
    for piece in range(piece_count(s, facet.shape)):
        edge = sub(load(facet.line, 0), tip(s, facet.shape, piece, way))
        if norm(edge) > FLAT * s.reach[facet.shape] and dot(way, edge) / norm(edge) < least:
            best, least = piece, dot(way, edge) / norm(edge)
    return best


@kernel
def _place_face(s: Scene, facet: Facet, face: int, way: Vec3) -> None:
    h, shape = s.hulls, facet.shape
    frame, hull = shifted(s.frames, 12 * shape), s.hull[shape]
    normal = rotated(frame, load(h.planes, 4 * face))
    if dot(normal, way) < _LEAST_FACING:
        return
    facet.face = face - h.face_start[hull]
    facet.is_flat = norm(cross(normal, way)) < FLAT
    store(facet.normal, 0, normal)
    store(facet.origin, 0, to_world(frame, scale(h.planes[4 * face + 3], load(h.planes, 4 * face))))
    facet.count = h.ring_start[face + 1] - h.ring_start[face]
    # A polytope's corners are its pieces. Those of another shape only sample its faces.
    first_name = 0 if s.kind[shape] < CYLINDER else piece_count(s, shape)
    for k in range(facet.count):
        corner = load_index(h.rings, h.ring_start[face] + k)
        store(facet.corners, 3 * k, to_world(frame, load(h.corners, 3 * corner)))
        facet.names[k] = first_name + corner - h.corner_start[hull]
        facet.is_over[k] = False


@kernel
def place_facet(s: Scene, facet: Facet, shape: int) -> None:
    """For the pair's normal."""
    h, hull = s.hulls, s.hull[shape]
    way = scale(facet.sign, load(s.convex.normal, 0))
    own_way = unrotated(shifted(s.frames, 12 * shape), way)
    top, point = farthest(s, shape, way)
    facet.shape = shape
    facet.top = top
    store(facet.line, 0, point)
    facet.face = NO_INDEX
    facet.is_flat = False
    facet.count = 0
    face, facing = int64(NO_INDEX), -np.inf
    if s.kind[shape] < CYLINDER:
        corner = h.corner_start[hull] + top
        spoke = _flattest_spoke(h, corner, own_way)
        facet.beside = other_end(h, spoke, corner) - h.corner_start[hull]
        one, other = load_index(h.edges, 4 * h.spokes[spoke] + 2), load_index(h.edges, 4 * h.spokes[spoke] + 3)
        face = one if dot(own_way, sub(load(h.planes, 4 * one), load(h.planes, 4 * other))) >= 0 else other
    else:
        facet.beside = _flattest_piece(s, facet, way)
    if s.kind[shape] >= CYLINDER and s.kind[shape] != ROUND:
        for own in range(h.face_start[hull], h.face_start[hull + 1]):
            if dot(own_way, load(h.planes, 4 * own)) > facing:
                face, facing = int64(own), dot(own_way, load(h.planes, 4 * own))
    if facet.beside != NO_INDEX:
        store(facet.line, 3, tip(s, shape, facet.beside, way))
    if face != NO_INDEX:
        _place_face(s, facet, face, way)


@kernel
def is_flat_oval(s: Scene, shape: int, piece: int, way: Vec3) -> bool:
    """Whether a piece of a shape that is no polytope is an oval which lies square to a unit vector."""
    if s.kind[shape] == ROUND:
        return False
    axis = load(s.supports.piece_axis, 3 * (s.supports.piece_start[s.hull[shape]] + piece))
    return dot(axis, axis) > 0 and norm(cross(axis, unrotated(shifted(s.frames, 12 * shape), way))) < FLAT
