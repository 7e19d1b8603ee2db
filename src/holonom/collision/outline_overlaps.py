"""Outlines that overlap so deeply that their distance may have no smooth minimum. They still get one point."""

import numpy as np

from holonom.codegen.kernels import kernel
from holonom.collision.outline_manifold import keep_touch
from holonom.collision.outline_pieces import ANY_WAY, Pose2, dot2, inverse, length2, nearest_piece, point_at
from holonom.collision.outline_records import NO_NODE, STRAIGHT, Outlines, OutlineTrees
from holonom.collision.vectors import load_index

_SAMPLES = 4  # on each piece
_NO_PIECES = -1.0


@kernel
def push_children(o: Outlines, waiting: int, a: int, b: int) -> None:
    """Put two pairs on the stack in place of one, by splitting the larger node."""
    trees, stack = o.trees, o.stack
    splits_a = trees.left[b] == NO_NODE or (trees.left[a] != NO_NODE and trees.radius[a] > trees.radius[b])
    stack[waiting] = trees.right[a] if splits_a else a
    stack[waiting + 1] = b if splits_a else trees.right[b]
    stack[waiting + 2] = trees.left[a] if splits_a else a
    stack[waiting + 3] = b if splits_a else trees.left[b]


@kernel
def _heights(trees: OutlineTrees, piece: int, base: int, pose: Pose2) -> tuple[float, float]:
    """The lesser and the greater of a piece's ends above the chord of another, times that chord's length."""
    start = trees.cubic[4 * base]
    up = -1j * (point_at(trees, base, 1.0) - start)
    first = dot2(pose[0] + pose[1] * trees.cubic[4 * piece] - start, up)
    last = dot2(pose[0] + pose[1] * point_at(trees, piece, 1.0) - start, up)
    return min(first, last), max(first, last)


@kernel
def _crossing(o: Outlines, first: int, second: int, pose: Pose2) -> tuple[int, int]:
    """A piece of each shape whose chords cross, or NO_NODE."""
    trees, stack = o.trees, o.stack
    stack[0] = o.root[first]
    stack[1] = o.root[second]
    waiting = 2
    while waiting:
        waiting -= 2
        a, b = load_index(stack, waiting), load_index(stack, waiting + 1)
        if length2(pose[0] + pose[1] * trees.center[a] - trees.center[b]) > trees.radius[a] + trees.radius[b]:
            continue
        if trees.left[a] != NO_NODE or trees.left[b] != NO_NODE:
            push_children(o, waiting, a, b)
            waiting += 4
            continue
        low, high = _heights(trees, a, b, pose)
        own_low, own_high = _heights(trees, b, a, inverse(pose))
        if low < 0 < high and own_low < 0 < own_high:
            return a, b
    return NO_NODE, NO_NODE


@kernel
def _deepest(o: Outlines, tip: int, base: int, pose: Pose2, thorough: bool) -> tuple[float, complex, complex]:
    """Among samples of the tip's outline, or at just one: the least signed distance, its point and its gradient."""
    trees = o.trees
    least, point, normal = np.inf, 0j, 0j
    piece = load_index(o.root, tip)
    while trees.left[piece] != NO_NODE:
        piece = load_index(trees.left, piece)
    while o.is_solid[base] and piece <= o.root[tip] and trees.left[piece] == NO_NODE:
        for k in range(_SAMPLES):
            x = pose[0] + pose[1] * point_at(trees, piece, k / _SAMPLES)
            _, distance, gradient = nearest_piece(o, base, x, 0j, ANY_WAY)
            if distance < least:
                least, point, normal = distance, x, gradient
            if not thorough:
                return least, point, normal
        piece += 1
    return least, point, normal


@kernel
def find_deep_overlap(o: Outlines, first: int, second: int, pose: Pose2) -> None:
    """`pose` is that of the first shape in the second's axes."""
    trees, back = o.trees, inverse(pose)
    a, b = _crossing(o, first, second, pose)
    for thorough in (False, True):
        gap, x, outward = _deepest(o, first, second, pose, thorough)
        own_gap, own_x, normal = _deepest(o, second, first, back, thorough)
        if a == NO_NODE and not min(gap, own_gap) < 0:
            return
    point, normal = pose[0] + pose[1] * own_x, pose[1] * normal
    if gap < own_gap:
        point, normal = x - gap * outward, -outward
    gap = min(gap, own_gap)
    if not gap < 0 and trees.form[a] == STRAIGHT and trees.form[b] == STRAIGHT:
        # Thin shapes cross between the samples.
        point, normal = trees.center[b], -trees.facing[b]
        gap = _heights(trees, a, b, pose)[0] / length2(trees.cubic[4 * b + 1])
    if gap < 0:
        keep_touch(o.found, point, normal, gap - o.skin[first], _NO_PIECES, 0.0)
