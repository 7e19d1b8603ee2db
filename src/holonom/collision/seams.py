"""Fixed shapes that are flush collide as one solid.

A contact on one of them is a ghost if a neighbour covers that spot and rises from it along the normal. The side of a
tile gives such contacts to a box that slides towards it over the tile before.
"""

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import Floats, shifted
from holonom.collision.records import FACE, FEATURE_KINDS, KEYS_PER_PAIR, PLANE, ROUND, Points, Scene, feature
from holonom.collision.surface_records import ALONE, SURFACE
from holonom.collision.vectors import (
    Vec3,
    add_scaled,
    dot,
    int64,
    load,
    load_index,
    norm,
    rotated,
    scale,
    store,
    sub,
    to_local,
    unrotated,
)

_PARALLEL = 1e-6  # in rad
_NO_FACE = -1
_DEEPEST = 0.1  # of a fixed shape's size: how far another's centre may have sunk into it
_LABEL_STRIDE = 613  # between the labels of the shapes of one floor


@kernel
def _covers(s: Scene, shape: int, spot: Vec3, normal: Vec3, tolerance: float) -> bool:
    """Whether a plane or a polytope holds a spot, and reaches beyond it along the normal."""
    h, frame = s.hulls, shifted(s.frames, 12 * shape)
    x, way = to_local(frame, spot), unrotated(frame, normal)
    if s.kind[shape] == PLANE:
        return x[2] <= tolerance and norm(sub(way, (0.0, 0.0, 1.0))) > _PARALLEL
    hull = s.hull[shape]
    for face in range(h.face_start[hull], h.face_start[hull + 1]):
        if dot(load(h.planes, 4 * face), x) > h.planes[4 * face + 3] + tolerance:
            return False
    rises = False
    for corner in range(h.corner_start[hull], h.corner_start[hull + 1]):
        rises |= dot(way, sub(load(h.corners, 3 * corner), x)) > tolerance
    return rises


@kernel
def _is_covered(s: Scene, shape: int, spot: Vec3, normal: Vec3) -> bool:
    seams = s.seams
    for k in range(seams.neighbour_start[shape], seams.neighbour_start[shape + 1]):
        neighbour = load_index(seams.neighbours, k)
        if _covers(s, neighbour, spot, normal, max(seams.tolerance[shape], seams.tolerance[neighbour])):
            return True
    return False


@kernel
def _face_with(s: Scene, shape: int, normal: Vec3) -> int:
    """Which of a polytope's faces has this normal, or _NO_FACE."""
    h, way = s.hulls, unrotated(shifted(s.frames, 12 * shape), normal)
    first = load_index(h.face_start, s.hull[shape])
    for face in range(first, h.face_start[s.hull[shape] + 1]):
        if norm(sub(load(h.planes, 4 * face), way)) < _PARALLEL:
            return face - first
    return _NO_FACE


@kernel
def _along_face(s: Scene, shape: int, spot: Vec3, normal: Vec3, goal: Vec3) -> Vec3:
    """From a spot on a polytope's face, half the way towards the foot of a goal, or as far as the face goes."""
    h, frame = s.hulls, shifted(s.frames, 12 * shape)
    move = add_scaled(sub(goal, spot), -dot(sub(goal, spot), normal), normal)
    x, way = to_local(frame, spot), unrotated(frame, move)
    share = 0.5
    for face in range(h.face_start[s.hull[shape]], h.face_start[s.hull[shape] + 1]):
        outward = load(h.planes, 4 * face)
        if dot(outward, way) > 10 * _PARALLEL * norm(way):
            share = min(share, max(h.planes[4 * face + 3] - dot(outward, x), 0.0) / dot(outward, way))
    return add_scaled(spot, share, move)


@kernel
def _turn_to_open_face(s: Scene, k: int, fixed: int, other: int, point: Vec3, normal: Vec3) -> bool:
    """Give point k, which has sunk into the fixed shape, the nearest open face. False if there is none."""
    h, points, frame = s.hulls, s.points, shifted(s.frames, 12 * fixed)
    radius = s.size[3 * other] + s.size[3 * other + 2] if s.kind[other] == ROUND else 0.0
    core = add_scaled(point, radius, normal)
    first_face = load_index(h.face_start, s.hull[fixed])
    gap, nearest = -(s.reach[other] + _DEEPEST * s.reach[fixed]), _NO_FACE
    for face in range(first_face, h.face_start[s.hull[fixed] + 1]):
        height = dot(load(h.planes, 4 * face), to_local(frame, core)) - h.planes[4 * face + 3]
        outward = rotated(frame, load(h.planes, 4 * face))
        if height - radius > gap and not _is_covered(s, fixed, add_scaled(core, -height, outward), outward):
            gap, nearest = height - radius, face
    if nearest == _NO_FACE:
        return False
    outward = rotated(frame, load(h.planes, 4 * nearest))
    tip = add_scaled(core, -radius, outward)
    points.gap[k] = gap
    if fixed == points.first[k]:
        points.first_feature[k] = feature(FACE, nearest - first_face)
        store(points.normal, 3 * k, outward)
        store(points.point, 3 * k, tip)
    else:
        points.second_feature[k] = feature(FACE, nearest - first_face)
        store(points.normal, 3 * k, scale(-1.0, outward))
        store(points.point, 3 * k, add_scaled(tip, -gap, outward))
    return True


@kernel
def _mend_point(s: Scene, k: int) -> bool:
    """Returns whether point k stays."""
    points, start = s.points, s.seams.neighbour_start
    fixed, other = load_index(points.first, k), load_index(points.second, k)
    gap, normal, point = points.gap[k], load(points.normal, 3 * k), load(points.point, 3 * k)
    spot = add_scaled(point, -gap, normal)
    if start[fixed] == start[fixed + 1]:
        fixed, other = other, fixed
        spot, point = point, spot
        normal = scale(-1.0, normal)
    if not _is_covered(s, fixed, spot, normal):
        return True
    if s.kind[fixed] == SURFACE:
        return points.first_feature[k] % FEATURE_KINDS == FACE
    if _face_with(s, fixed, normal) == _NO_FACE:
        return False
    # The foot of a wall lies in the floor too, but the wall is open above it.
    if not _is_covered(s, fixed, _along_face(s, fixed, spot, normal, load(s.frames, 12 * other)), normal):
        return True
    return gap < 0 and _turn_to_open_face(s, k, fixed, other, point, normal)


@kernel
def _join_floor(s: Scene, k: int) -> None:
    """Faces that continue each other give their points the keys of one pair, so a contact stays closed across them."""
    points, seams = s.points, s.seams
    fixed, other = load_index(points.first, k), load_index(points.second, k)
    normal = load(points.normal, 3 * k)
    if seams.face_start[fixed] == seams.face_start[fixed + 1]:
        fixed, other = other, fixed
        normal = scale(-1.0, normal)
    if seams.face_start[fixed] == seams.face_start[fixed + 1] or s.kind[fixed] == PLANE:
        return
    face = _face_with(s, fixed, normal)
    leader = ALONE if face == _NO_FACE else seams.leader[seams.face_start[fixed] + face]
    if leader != ALONE:
        label = (points.key[k] + _LABEL_STRIDE * (fixed - leader)) % KEYS_PER_PAIR
        points.key[k] = (leader * s.shapes + other) * KEYS_PER_PAIR + label


@kernel
def _move_point(points: Points, k: int, to: int) -> None:
    points.first[to] = points.first[k]
    points.second[to] = points.second[k]
    points.first_feature[to] = points.first_feature[k]
    points.second_feature[to] = points.second_feature[k]
    points.key[to] = points.key[k]
    points.gap[to] = points.gap[k]
    points.friction[to] = points.friction[k]
    points.restitution[to] = points.restitution[k]
    store(points.normal, 3 * to, load(points.normal, 3 * k))
    store(points.point, 3 * to, load(points.point, 3 * k))


@kernel
def mend_seams(s: Scene, _t: float, _y: Floats, _out: Floats) -> int:
    """Drop each ghost among the scene's points, or turn it to the face that it has sunk through."""
    kept = int64(0)
    for k in range(s.points.count):
        if _mend_point(s, k):
            _join_floor(s, k)
            _move_point(s.points, k, kept)
            kept += 1
    s.points.count = kept
    return 0
