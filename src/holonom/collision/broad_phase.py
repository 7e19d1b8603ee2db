"""The broad phase: bounding spheres in a hashed grid. The few shapes that don't fit a cell are tried against all."""

import numpy as np

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import Floats, invoke, shifted
from holonom.collision.narrow_phase import collide_pair
from holonom.collision.outline_records import OUTLINE
from holonom.collision.pair_records import is_left_out
from holonom.collision.records import FROM_SHAPES, NO_CONTACT, PLANE, ROUND, Grid, PairRules, Scene
from holonom.collision.round_pairs import round_on_round
from holonom.collision.surface_records import SURFACE
from holonom.collision.vectors import Vec3, dot, load, load_index, rotated, store, sub, to_world

VECTORIZE = True
_FEWEST_FOR_A_GRID = 24
_NONE = -1


@kernel
def _find_rule(rules: PairRules, key: int) -> int:
    """By bisection. Returns _NONE if the pair has no rule."""
    low, high = 0, rules.count
    while low < high:
        middle = (low + high) // 2
        if rules.key[middle] < key:
            low = middle + 1
        else:
            high = middle
    return low if low < rules.count and rules.key[low] == key else _NONE


@kernel
def _rule_of(s: Scene, a: int, b: int) -> int:
    return _find_rule(s.rules, min(s.owner[a], s.owner[b]) * s.owners + max(s.owner[a], s.owner[b]))


@kernel
def _rule_of_shapes(s: Scene, a: int, b: int) -> int:
    return _find_rule(s.shape_rules, min(a, b) * s.shapes + max(a, b))


@kernel
def has_rule(s: Scene, a: int, b: int) -> bool:
    return _rule_of(s, a, b) != _NONE or _rule_of_shapes(s, a, b) != _NONE


@kernel
def admit_pair(s: Scene, a: int, b: int) -> bool:
    """Whether two shapes may collide. If so, the scene's pair has their coefficients."""
    if s.cluster[a] == s.cluster[b] or is_left_out(s.left_out, a, b):
        return False
    pair = s.pair
    rules, rule = s.shape_rules, _rule_of_shapes(s, a, b)
    if rule == _NONE:
        rules, rule = s.rules, _rule_of(s, a, b)
    pair.friction = min(s.friction[a], s.friction[b])
    pair.restitution = min(s.restitution[a], s.restitution[b])
    if rule != _NONE and rules.friction[rule] != FROM_SHAPES:
        pair.friction = rules.friction[rule]
    if rule != _NONE and rules.restitution[rule] != FROM_SHAPES:
        pair.restitution = rules.restitution[rule]
    return pair.friction != NO_CONTACT


@kernel
def find_points(s: Scene) -> None:
    """Hand the scene's pair to the narrow phase."""
    if s.kind[s.pair.first] == SURFACE:
        invoke(s.surfaces.collide, s, 0.0, s.frames, s.frames)
    elif s.kind[s.pair.second] == OUTLINE:
        invoke(s.outlines.collide, s, 0.0, s.frames, s.frames)
    elif s.kind[s.pair.first] == ROUND:
        round_on_round(s, 0.0, s.frames, s.frames)
    else:
        collide_pair(s)


@kernel
def _try_pair(s: Scene, a: int, b: int) -> None:
    """Hand two shapes to the narrow phase, if their bounds overlap and they may collide."""
    if s.kind[a] > s.kind[b] or (s.kind[a] == s.kind[b] and a > b):
        a, b = b, a
    between = sub(load(s.frames, 12 * b), load(s.frames, 12 * a))
    margin = s.margin[a] + s.margin[b]
    if s.kind[a] == PLANE:
        apart = dot(between, load(s.frames, 12 * a + 9)) > s.reach[b] + margin
    else:
        apart = dot(between, between) > (s.reach[a] + s.reach[b] + margin) ** 2
    if apart or not admit_pair(s, a, b):
        return
    s.pair.first = a
    s.pair.second = b
    s.pair.margin = margin
    find_points(s)


@kernel
def _are_near(s: Scene, center: Vec3, reach: float, j: int) -> bool:
    """Whether shape j's bound meets a sphere. Most pairs end here, which spares them the call of `_try_pair`."""
    between = sub(load(s.frames, 12 * j), center)
    return dot(between, between) <= (reach + s.reach[j] + s.margin[j]) ** 2


@kernel
def _try_against_all(s: Scene, i: int) -> None:
    """Two shapes that are both too large for the grid are tried once, when the later one's turn comes."""
    center, reach = load(s.frames, 12 * i), s.reach[i] + s.margin[i]
    for j in range(s.shapes):
        if (j < s.planes or _are_near(s, center, reach, j)) and (j < i or s.grid.fits[j]):
            _try_pair(s, i, j)


@kernel
def place_shape(s: Scene, i: int, frames: Floats, travel: Floats) -> None:
    """Its frame in the world, and its margin."""
    node = shifted(frames, 12 * s.node[i])
    local = shifted(s.local, 12 * i)
    store(s.frames, 12 * i, to_world(node, load(local, 0)))
    for k in range(3, 12, 3):
        store(s.frames, 12 * i + k, rotated(node, load(local, k)))
    s.margin[i] = travel[s.node[i]]


@kernel
def _bucket(grid: Grid, x: int, y: int, z: int) -> int:
    """With the primes of Teschner et al. (2003)."""
    return (x * 73856093 + y * 19349663 + z * 83492791) & (grid.buckets - 1)


@kernel
def _place_shapes(s: Scene, frames: Floats, travel: Floats) -> None:
    """Each shape's frame in the world, its margin, and its cell in an empty grid."""
    grid, mean_margin = s.grid, 0.0
    for i in range(s.planes, s.shapes):
        place_shape(s, i, frames, travel)
        mean_margin += s.margin[i] / (s.shapes - s.planes)
    edge = grid.least_cell + 6 * mean_margin
    for k in range(grid.buckets):
        grid.head[k] = _NONE
        grid.seen_by[k] = _NONE
    for i in range(s.planes, s.shapes):
        center = load(s.frames, 12 * i)
        is_small = 2 * (s.reach[i] + s.margin[i]) <= edge
        has_cell_number = dot(center, center) < 1e18 * edge**2
        grid.fits[i] = s.shapes >= _FEWEST_FOR_A_GRID and is_small and has_cell_number
        if grid.fits[i]:
            for k in range(3):
                grid.cell[3 * i + k] = int(np.floor(center[k] / edge))


@kernel
def _try_neighbours(s: Scene, i: int) -> None:
    """The earlier shapes in the 27 cells about shape i. Lists are written at each turn, and counted with no branch."""
    grid = s.grid
    head, following, queue, near, seen_by = grid.head, grid.following, grid.queue, grid.near, grid.seen_by
    x, y, z = load_index(grid.cell, 3 * i), load_index(grid.cell, 3 * i + 1), load_index(grid.cell, 3 * i + 2)
    queued = 0
    for up in range(-1, 2):
        for across in range(-1, 2):
            for along in range(-1, 2):
                # Two of the cells may share a bucket.
                bucket = _bucket(grid, x + along, y + across, z + up)
                queue[queued] = head[bucket]
                queued += int(head[bucket] != _NONE) & int(seen_by[bucket] != i)
                seen_by[bucket] = i
    center, reach = load(s.frames, 12 * i), s.reach[i] + s.margin[i]
    done, found = 0, 0
    while done < queued:
        j = load_index(queue, done)
        done += 1
        queue[queued] = following[j]
        queued += int(following[j] != _NONE)
        near[found] = j
        found += int(_are_near(s, center, reach, j))
    for k in range(found):
        _try_pair(s, i, load_index(near, k))


@kernel
def detect(s: Scene, _t: float, frames: Floats, travel: Floats) -> int:
    grid, points = s.grid, s.points
    points.count = 0
    _place_shapes(s, frames, travel)
    for i in range(s.planes, s.shapes):
        if points.overflowed and points.count == points.capacity:
            break
        if not grid.fits[i]:
            _try_against_all(s, i)
            continue
        for plane in range(s.planes):
            _try_pair(s, i, plane)
        _try_neighbours(s, i)
        bucket = _bucket(grid, grid.cell[3 * i], grid.cell[3 * i + 1], grid.cell[3 * i + 2])
        grid.following[i] = grid.head[bucket]
        grid.head[bucket] = i
    if s.seams.mend != 0:
        invoke(s.seams.mend, s, 0.0, frames, travel)
    return 0
