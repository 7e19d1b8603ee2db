"""The broad phase: bounding spheres in a hashed grid. The few shapes that don't fit a cell are tried against all."""

import numpy as np

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import Floats, shifted
from holonom.collision.pairs import collide_pair
from holonom.collision.records import PLANE, Scene
from holonom.collision.vectors import dot, load, store, sub, to_world, turned

VECTORIZE = True
_FEWEST_FOR_A_GRID = 24


@kernel
def find_rule(s: Scene, key: float) -> int:
    low, high = 0, s.rules
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if s.rule_key[middle] < key else (low, middle)
    return low if low < s.rules and s.rule_key[low] == key else -1


@kernel
def try_pair(s: Scene, i: int, j: int) -> None:
    a, b = (i, j) if s.kind[i] < s.kind[j] or (s.kind[i] == s.kind[j] and i < j) else (j, i)
    between, within = sub(load(s.frames, 12 * b), load(s.frames, 12 * a)), s.margin[a] + s.margin[b]
    if s.kind[a] == PLANE:
        apart = dot(between, load(s.frames, 12 * a + 9)) > s.reach[b] + within
    else:
        apart = dot(between, between) > (s.reach[a] + s.reach[b] + within) ** 2
    if apart or s.cluster[a] == s.cluster[b]:
        return
    rule = find_rule(s, min(s.owner[a], s.owner[b]) * s.owners + max(s.owner[a], s.owner[b]))
    s.pair_friction = min(s.friction[a], s.friction[b]) if rule < 0 else s.rule_values[2 * rule]
    s.pair_restitution = min(s.restitution[a], s.restitution[b]) if rule < 0 else s.rule_values[2 * rule + 1]
    if s.pair_friction >= 0:
        s.a, s.b, s.within = a, b, within
        collide_pair(s)


@kernel
def bucket(s: Scene, x: int, y: int, z: int) -> int:
    return (x * 73856093 + y * 19349663 + z * 83492791) & (s.buckets - 1)


@kernel
def detect(s: Scene, _t: float, frames: Floats, moves: Floats) -> int:
    s.points.count, moved = 0, 0.0
    for i in range(s.planes, s.shapes):
        own, local = shifted(frames, 12 * s.node[i]), shifted(s.local, 12 * i)
        store(s.frames, 12 * i, to_world(own, load(local, 0)))
        for k in range(3, 12, 3):
            store(s.frames, 12 * i + k, turned(own, load(local, k)))
        s.margin[i] = moves[s.node[i]]
        moved += s.margin[i] / (s.shapes - s.planes)
    cell = s.cell + 6 * moved
    for k in range(s.buckets):
        s.bucket_head[k] = -1
    for i in range(s.planes, s.shapes):
        center = load(s.frames, 12 * i)
        fits = (
            s.shapes >= _FEWEST_FOR_A_GRID
            and 2 * (s.reach[i] + s.margin[i]) <= cell
            and dot(center, center) < 1e18 * cell**2
        )
        s.bucket_next[i] = -1 if fits else -2
        for k in range(3 if fits else 0):
            s.cells[3 * i + k] = int(np.floor(center[k] / cell))
    for i in range(s.planes, s.shapes):
        if s.points.overflowed and s.points.count == s.points.capacity:
            break
        x, y, z, fits = s.cells[3 * i], s.cells[3 * i + 1], s.cells[3 * i + 2], s.bucket_next[i] != -2
        for j in range(s.planes if fits else s.shapes):
            if j < s.planes or s.bucket_next[j] != -2 or j < i:
                try_pair(s, i, j)
        for near in range(27 if fits else 0):
            cx, cy, cz = x + near % 3 - 1, y + near // 3 % 3 - 1, z + near // 9 - 1
            j = s.bucket_head[bucket(s, cx, cy, cz)]
            while j >= 0:
                if s.cells[3 * j] == cx and s.cells[3 * j + 1] == cy and s.cells[3 * j + 2] == cz:
                    try_pair(s, i, j)
                j = s.bucket_next[j]
        if fits:
            s.bucket_next[i], s.bucket_head[bucket(s, x, y, z)] = s.bucket_head[bucket(s, x, y, z)], i
    return 0
