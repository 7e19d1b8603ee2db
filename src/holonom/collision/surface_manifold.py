"""From the many points of a shape on a surface to a few, each with a label that it keeps from triangle to triangle."""

import numpy as np

from holonom.codegen.kernels import kernel
from holonom.collision.records import KEYS_PER_PAIR, Scene, add_point
from holonom.collision.sides import NO_TRACK
from holonom.collision.surface_records import MOST_CANDIDATES, MOST_POINTS, TRACKS_PER_SHAPE, Candidates, Surfaces
from holonom.collision.vectors import Vec3, add_scaled, dot, load, load_index, norm, store, sub

# Lengths are in units of the shape's radius.
_SAME = 1e-3  # two points this near, whose normals differ by no more, are one
_GAP_WEIGHT = 1e3  # a point is worth its distance from those that are chosen, less so many times its gap
_SUCCESSOR = 0.5  # the farthest that a point may lie from the one whose label it takes over
_SUCCESSOR_GAP = 0.02  # and the most by which their gaps may differ
_UNLABELLED = -1


@kernel
def _separation(radius: float, point: Vec3, normal: Vec3, other_point: Vec3, other_normal: Vec3) -> float:
    """Of two contacts, in m. A turn of the normal counts as an arc of the shape's radius."""
    return norm(sub(point, other_point)) + radius * norm(sub(normal, other_normal))


@kernel
def _swap(c: Candidates, i: int, j: int) -> None:
    c.gap[i], c.gap[j] = c.gap[j], c.gap[i]
    c.on_surface[i], c.on_surface[j] = c.on_surface[j], c.on_surface[i]
    c.on_shape[i], c.on_shape[j] = c.on_shape[j], c.on_shape[i]
    c.identity[i], c.identity[j] = c.identity[j], c.identity[i]
    c.room[i], c.room[j] = c.room[j], c.room[i]
    for k in range(3):
        c.normal[3 * i + k], c.normal[3 * j + k] = c.normal[3 * j + k], c.normal[3 * i + k]
        c.point[3 * i + k], c.point[3 * j + k] = c.point[3 * j + k], c.point[3 * i + k]


@kernel
def _keep_best(u: Surfaces) -> None:
    """Keep MOST_POINTS: the deepest, and then each time the one that is low and far from those before it."""
    c, radius = u.candidates, u.extent[4 * u.shape + 3]
    for i in range(c.count):
        c.room[i] = 4 * radius
    for chosen in range(MOST_POINTS):
        best = chosen
        for i in range(chosen + 1, c.count):
            if c.room[i] - _GAP_WEIGHT * c.gap[i] > c.room[best] - _GAP_WEIGHT * c.gap[best] + _SAME * radius:
                best = i
        _swap(c, chosen, best)
        point, normal = load(c.point, 3 * chosen), load(c.normal, 3 * chosen)
        for i in range(chosen + 1, c.count):
            c.room[i] = min(c.room[i], _separation(radius, point, normal, load(c.point, 3 * i), load(c.normal, 3 * i)))
    c.count = MOST_POINTS


@kernel
def propose(u: Surfaces, identity: float, gap: float, normal: Vec3, point: Vec3, features: tuple[int, int]) -> None:
    """Add a candidate, with the surface's feature and the shape's. Of two that are one, the deeper stays."""
    c, radius = u.candidates, u.extent[4 * u.shape + 3]
    if c.count == MOST_CANDIDATES:
        _keep_best(u)
    at = c.count
    for i in range(c.count):
        if _separation(radius, point, normal, load(c.point, 3 * i), load(c.normal, 3 * i)) < _SAME * radius:
            at = i
            break
    if at == c.count:
        c.count += 1
    elif gap > c.gap[at] - 1e-12 * radius:
        return
    c.identity[at] = identity
    c.gap[at] = gap
    c.on_surface[at] = features[0]
    c.on_shape[at] = features[1]
    store(c.normal, 3 * at, normal)
    store(c.point, 3 * at, point)


@kernel
def _lies_between_two(c: Candidates, i: int, radius: float) -> bool:
    """Whether two others with its normal have a point on the line between them, so that it adds no constraint."""
    point, normal = load(c.point, 3 * i), load(c.normal, 3 * i)
    for j in range(c.count):
        if j == i or dot(normal, load(c.normal, 3 * j)) < 1 - 1e-12:
            continue
        for k in range(j):
            if k == i or dot(normal, load(c.normal, 3 * k)) < 1 - 1e-12:
                continue
            start = load(c.point, 3 * j)
            span = sub(load(c.point, 3 * k), start)
            share = dot(sub(point, start), span) / dot(span, span)
            is_on_line = 0 < share < 1 and norm(sub(add_scaled(start, share, span), point)) < 1e-6 * radius
            if is_on_line and c.gap[i] > c.gap[j] + share * (c.gap[k] - c.gap[j]) - 1e-7 * radius:
                return True
    return False


@kernel
def _is_taken(u: Surfaces, track: int, label: int) -> bool:
    """Whether a candidate has this label, or a point of the track had it."""
    taken = False
    for i in range(u.candidates.count):
        taken |= u.candidates.label[i] == label
    if track != NO_TRACK:
        for old in range(MOST_POINTS * track, MOST_POINTS * track + u.tracks.count[track]):
            taken |= u.tracks.label[old] == label
    return taken


@kernel
def _hand_on_label(u: Surfaces, old: int, by_identity: bool) -> None:
    """Give the label of a track's point to the candidate with its features, or else to the nearest that has none."""
    c, tracks, radius = u.candidates, u.tracks, u.extent[4 * u.shape + 3]
    point = add_scaled(load(u.center, 0), 1.0, load(tracks.arm, 3 * old))
    normal = load(tracks.normal, 3 * old)
    successor, least = _UNLABELLED, np.inf
    for i in range(c.count):
        if c.label[i] == tracks.label[old]:
            return
        separation = _separation(radius, point, normal, load(c.point, 3 * i), load(c.normal, 3 * i))
        if by_identity:
            fits = c.identity[i] == tracks.identity[old]
        else:
            fits = separation < _SUCCESSOR * radius and abs(c.gap[i] - tracks.gap[old]) < _SUCCESSOR_GAP * radius
        if fits and c.label[i] == _UNLABELLED and separation < least:
            successor, least = i, separation
    if successor != _UNLABELLED:
        c.label[successor] = tracks.label[old]


@kernel
def _label(u: Surfaces, track: int) -> None:
    c = u.candidates
    for i in range(c.count):
        c.label[i] = _UNLABELLED
    if track != NO_TRACK:
        for by_identity in (True, False):
            for old in range(MOST_POINTS * track, MOST_POINTS * track + u.tracks.count[track]):
                _hand_on_label(u, old, by_identity)
    for i in range(c.count):
        if c.label[i] == _UNLABELLED:
            identity = int(c.identity[i])
            label = (identity + 67 * (identity // KEYS_PER_PAIR)) % KEYS_PER_PAIR
            while _is_taken(u, track, label):
                label = (label + 1) % KEYS_PER_PAIR
            c.label[i] = label


@kernel
def _write_track(u: Surfaces, known: int) -> None:
    """A pair that has no track takes the shape's oldest."""
    c, tracks = u.candidates, u.tracks
    track = known
    if known == NO_TRACK:
        track = TRACKS_PER_SHAPE * u.shape
        for other in range(track + 1, track + TRACKS_PER_SHAPE):
            if tracks.written[other] < tracks.written[track]:
                track = other
    tracks.clock += 1
    tracks.written[track] = tracks.clock
    tracks.surface[track] = u.surface
    tracks.count[track] = c.count
    center = load(u.center, 0)
    store(tracks.center, 3 * track, center)
    store(tracks.viewpoint, 3 * track, load(u.viewpoint, 0))
    for i in range(c.count):
        at = MOST_POINTS * track + i
        tracks.identity[at] = c.identity[i]
        tracks.label[at] = c.label[i]
        tracks.gap[at] = c.gap[i]
        store(tracks.normal, 3 * at, load(c.normal, 3 * i))
        store(tracks.arm, 3 * at, sub(load(c.point, 3 * i), center))


@kernel
def add_manifold(s: Scene, track: int) -> None:
    """The best of the candidates become the points of the pair in hand."""
    u = s.surfaces
    c = u.candidates
    if c.count > MOST_POINTS:
        _keep_best(u)
    for i in range(c.count - 1, -1, -1):
        if _lies_between_two(c, i, u.extent[4 * u.shape + 3]):
            c.count -= 1
            _swap(c, i, c.count)
    _label(u, track)
    if s.advances:
        _write_track(u, track)
    s.pair.first = u.surface
    s.pair.second = u.shape
    for i in range(c.count):
        normal, point = load(c.normal, 3 * i), load(c.point, 3 * i)
        on_surface, on_shape = load_index(c.on_surface, i), load_index(c.on_shape, i)
        add_point(s, load_index(c.label, i), c.gap[i], normal, point, on_surface, on_shape)
