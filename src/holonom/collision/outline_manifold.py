"""The points of a pair of outlines: the nearest are kept, and each takes the label that it last had."""

import numpy as np

from holonom.codegen.kernels import kernel
from holonom.collision.outline_pieces import dot2, length2
from holonom.collision.outline_records import MOST_TOUCHES, Outlines, Touches
from holonom.collision.vectors import int64

_NO_LABEL = -1


@kernel
def _store(touches: Touches, at: int, point: complex, normal: complex, gap: float, pieces: float, label: int) -> None:
    touches.point[at] = point
    touches.normal[at] = normal
    touches.gap[at] = gap
    touches.pieces[at] = pieces
    touches.label[at] = label


@kernel
def keep_touch(found: Touches, point: complex, normal: complex, gap: float, pieces: float, same: float) -> None:
    """Of two points that lie within `same` of each other and face the same way, the deeper stays."""
    at = int64(found.count[0])
    for k in range(found.count[0]):
        if length2(found.point[k] - point) < same and dot2(found.normal[k], normal) > 0.99:
            at = k
    if at == MOST_TOUCHES:
        at = 0
        for k in range(MOST_TOUCHES):
            if found.gap[k] > found.gap[at]:
                at = k
    if at == found.count[0]:
        found.count[0] += 1
    elif found.gap[at] <= gap:
        return
    _store(found, at, point, normal, gap, pieces, _NO_LABEL)


@kernel
def _is_taken(found: Touches, label: int) -> bool:
    taken = False
    for k in range(found.count[0]):
        taken |= found.label[k] == label
    return taken


@kernel
def _inherit_nearest(found: Touches, tracks: Touches, slot: int) -> bool:
    """Match the nearest two among the new points and the old that are left. False if either has none left."""
    least, heir, source = np.inf, 0, 0
    for old in range(MOST_TOUCHES * slot, MOST_TOUCHES * slot + tracks.count[slot]):
        for k in range(found.count[0] if tracks.label[old] != _NO_LABEL else 0):
            distance = length2(found.point[k] - tracks.point[old]) + 10 * abs(found.gap[k] - tracks.gap[old])
            if found.label[k] == _NO_LABEL and distance < least:
                least, heir, source = distance, k, old
    if least == np.inf:
        return False
    found.label[heir] = tracks.label[source]
    tracks.label[source] = _NO_LABEL
    return True


@kernel
def label_touches(o: Outlines, pair: int) -> None:
    """A point inherits from one that had the same pieces, or else from the nearest, or takes the lowest free label."""
    found, tracks, slot = o.found, o.tracks, pair % o.slots
    if tracks.pair[slot] != pair:
        tracks.count[slot] = 0
    for old in range(MOST_TOUCHES * slot, MOST_TOUCHES * slot + tracks.count[slot]):
        for k in range(found.count[0]):
            if found.pieces[k] == tracks.pieces[old] and found.label[k] == _NO_LABEL:
                found.label[k] = tracks.label[old]
                tracks.label[old] = _NO_LABEL
    while _inherit_nearest(found, tracks, slot):
        pass
    for k in range(found.count[0]):
        label = int64(found.label[k])
        if label == _NO_LABEL:
            label = 0
            while _is_taken(found, label):
                label += 1
            found.label[k] = label
        _store(tracks, MOST_TOUCHES * slot + k, found.point[k], found.normal[k], found.gap[k], found.pieces[k], label)
    tracks.pair[slot] = pair
    tracks.count[slot] = found.count[0]
