"""The forces of compliant contact, after Hertz and after Hunt and Crossley (1975), and their slopes.

A pair of shapes whose greatest depth is Δ has the elastic force k Δⁿ. Its points share that in proportion to their own
δⁿ, each share is multiplied by max(0, 1 + c δ'), and friction is μ tanh(slip / slip speed) times the result.
"""

import numpy as np

from holonom.codegen.kernels import call, fill, kernel
from holonom.codegen.structs import Floats, Function, Ints, Struct, shifted
from holonom.collision.vectors import (
    Vec3,
    add_scaled,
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
    unrotated,
)
from holonom.contact.forces import Forces, add_to_pairs
from holonom.contact.nodes import FIXED, NO_SPEED
from holonom.contact.response import Response, read_speeds
from holonom.contact.search import Search
from holonom.equations.compliance import BLOCK_SIZE, FIRST_FORCE, LOSS_POWER, STORED_ENERGY

STIFFNESS, EXPONENT, DISSIPATION, SLIP_SPEED = range(4)
LAW_SIZE = 4
NOT_WATCHING = -1


class Patches(Struct):
    """The pairs of shapes that overlap. The convex pieces of a mesh count as one shape."""

    count: int
    key: Floats  # (count,) see `pair_key`
    law: Ints  # (count,)
    depth: Floats  # (count,) the greatest, in m
    deepest: Ints  # (count,) the point that has it
    weight: Floats  # (count,) Σ δⁿ over its points
    of_point: Ints  # (points,) its patch


class Compliant(Function):
    """Called with a Cartesian state, it writes what `equations.compliance` lays out, or the blocks of slopes."""

    search: Search  # of the compliant pairs
    response: Response  # which only reads the speeds
    whole: Ints  # (shapes,) the first piece of its mesh, or else itself
    patches: Patches
    listed: int  # the pairs of owners that have laws of their own
    listed_key: Floats  # (listed,) the lower owner times the number of owners, plus the higher one; sorted
    laws: Floats  # (listed + 1, LAW_SIZE) the last is that of all other pairs
    columns: Forces  # of the planes and the named pairs, which follow the forces on the speeds
    blocks: int
    block_key: Floats  # (blocks,) the loaded node times the number of nodes, plus the moved one; sorted
    first_overlap: float  # the earliest time at which the forces were asked for with an overlap that is not `known`
    first_pair: int  # which that was
    known: int  # pairs of shapes, or NOT_WATCHING
    known_key: Floats  # (known,) see `pair_key`


@kernel
def _place_of(keys: Floats, count: int, key: int) -> int:
    """By bisection. Returns `count` if the key is not among them."""
    low, high = 0, count
    while low < high:
        middle = (low + high) // 2
        if keys[middle] < key:
            low = middle + 1
        else:
            high = middle
    return low if low < count and keys[low] == key else count


@kernel
def find_points(c: Compliant, t: float, y: Floats, margin: float) -> int:
    """Those whose shapes each lie within the margin of touching. Returns whether they outgrew their room."""
    read_speeds(c.response, y)
    c.search.margin = margin
    c.search.scene.points.overflowed = False
    return call(c.search, t, y, y)


@kernel
def pair_key(c: Compliant, k: int) -> int:
    """One number for the two shapes of point k."""
    scene = c.search.scene
    a, b = c.whole[scene.points.first[k]], c.whole[scene.points.second[k]]
    return min(a, b) * scene.shapes + max(a, b)


@kernel
def is_known(c: Compliant, key: int) -> bool:
    k = c.known - 1
    while k >= 0 and c.known_key[k] != key:
        k -= 1
    return k >= 0


@kernel
def gather_patches(c: Compliant) -> None:
    scene, patches = c.search.scene, c.patches
    points = scene.points
    patches.count = 0
    for k in range(points.count):
        key, p = pair_key(c, k), patches.count - 1
        while p >= 0 and patches.key[p] != key:
            p -= 1
        if p < 0:
            p = patches.count
            patches.count += 1
            a, b = scene.owner[points.first[k]], scene.owner[points.second[k]]
            patches.key[p] = key
            patches.law[p] = _place_of(c.listed_key, c.listed, min(a, b) * scene.owners + max(a, b))
            patches.depth[p] = patches.weight[p] = 0.0
        patches.of_point[k] = p
        patches.weight[p] += (-points.gap[k]) ** c.laws[LAW_SIZE * patches.law[p] + EXPONENT]
        if -points.gap[k] > patches.depth[p]:
            patches.depth[p] = -points.gap[k]
            patches.deepest[p] = k


@kernel
def _nodes_of(c: Compliant, k: int) -> tuple[int, int]:
    scene = c.search.scene
    return int64(scene.node[scene.points.first[k]]), int64(scene.node[scene.points.second[k]])


@kernel
def _spot(c: Compliant, k: int) -> Vec3:
    """Where the force acts on both: in the middle of the overlap, or on the surface of the one that isn't fixed."""
    points, component = c.search.scene.points, c.search.rows.nodes.component
    first, second = _nodes_of(c, k)
    share = 0.0 if component[first] == FIXED else (1.0 if component[second] == FIXED else 0.5)
    return add_scaled(load(points.point, 3 * k), -share * points.gap[k], load(points.normal, 3 * k))


@kernel
def _velocity_at(c: Compliant, node: int, spot: Vec3) -> Vec3:
    frame, twist = shifted(c.search.frames, 12 * node), shifted(c.search.rows.nodes.twist, 6 * node)
    return add_scaled(load(twist, 0), 1.0, cross(rotated(frame, load(twist, 3)), sub(spot, load(frame, 0))))


@kernel
def relative_velocity(c: Compliant, k: int) -> Vec3:
    """Of the second shape at point k, less the first's."""
    first, second = _nodes_of(c, k)
    spot = _spot(c, k)
    return sub(_velocity_at(c, second, spot), _velocity_at(c, first, spot))


@kernel
def _load_node(c: Compliant, node: int, spot: Vec3, force: Vec3, target: Floats) -> None:
    frame, index = shifted(c.search.frames, 12 * node), shifted(c.search.rows.nodes.speed_index, 6 * node)
    torque = unrotated(frame, cross(sub(spot, load(frame, 0)), force))
    for axis in range(3):
        if index[axis] != NO_SPEED:
            target[index[axis]] += force[axis]
        if index[3 + axis] != NO_SPEED:
            target[index[3 + axis]] += torque[axis]


@kernel
def _normal_force(c: Compliant, k: int, u: Vec3) -> tuple[float, float]:
    """At point k: its share of the elastic force, and the whole of it with the dissipation."""
    points, patches = c.search.scene.points, c.patches
    p = patches.of_point[k]
    law = shifted(c.laws, LAW_SIZE * patches.law[p])
    share = (-points.gap[k]) ** law[EXPONENT] / (patches.weight[p] + 1e-300)
    elastic = law[STIFFNESS] * patches.depth[p] ** law[EXPONENT] * share
    return elastic, elastic * max(0.0, 1 - law[DISSIPATION] * dot(u, load(points.normal, 3 * k)))


@kernel
def patch_force(c: Compliant, p: int) -> float:
    """The sum of the normal forces at the points of patch p."""
    total = 0.0
    for k in range(c.search.scene.points.count):
        if c.patches.of_point[k] == p:
            total += _normal_force(c, k, relative_velocity(c, k))[1]
    return total


@kernel
def _slip(c: Compliant, k: int, u: Vec3) -> tuple[Vec3, float, float]:
    """The direction of the slip s at point k, its speed, and tanh(|s| / slip speed)."""
    normal = load(c.search.scene.points.normal, 3 * k)
    slip = add_scaled(u, -dot(u, normal), normal)
    speed = norm(slip) + 1e-100
    slip_speed = c.laws[LAW_SIZE * c.patches.law[c.patches.of_point[k]] + SLIP_SPEED]
    return scale(1 / speed, slip), speed, np.tanh(speed / slip_speed)


@kernel
def compliant_forces(c: Compliant, t: float, y: Floats, out: Floats) -> int:
    scene, patches, speeds = c.search.scene, c.patches, c.response.places.speed_count
    points = scene.points
    forces, columns = shifted(out, FIRST_FORCE), shifted(out, FIRST_FORCE + speeds)
    fill(out, FIRST_FORCE + speeds + c.columns.size)
    if find_points(c, t, y, 0.0):
        # With points missing the forces would be wrong, so the step must fail.
        for k in range(FIRST_FORCE + speeds):
            out[k] = np.nan
        return 0
    gather_patches(c)
    for k in range(points.count):
        u, normal, spot = relative_velocity(c, k), load(points.normal, 3 * k), _spot(c, k)
        _, pressing = _normal_force(c, k, u)
        heading, _, grip = _slip(c, k, u)
        force = scale(pressing, add_scaled(normal, -points.friction[k] * grip, heading))
        first, second = _nodes_of(c, k)
        _load_node(c, second, spot, force, forces)
        _load_node(c, first, spot, scale(-1.0, force), forces)
        out[LOSS_POWER] += dot(force, u)
        if points.first[k] < scene.planes:
            at = c.columns.of_planes + 3 * points.first[k]
            store(columns, at, add_scaled(load(columns, at), 1.0, force))
        add_to_pairs(c.columns, scene, k, force, pressing, columns)
    for p in range(patches.count):
        law, k = shifted(c.laws, LAW_SIZE * patches.law[p]), load_index(patches.deepest, p)
        elastic = law[STIFFNESS] * patches.depth[p] ** law[EXPONENT]
        out[STORED_ENERGY] += elastic * patches.depth[p] / (law[EXPONENT] + 1)
        out[LOSS_POWER] -= elastic * dot(relative_velocity(c, k), load(points.normal, 3 * k))
        if c.known != NOT_WATCHING and t < c.first_overlap and not is_known(c, pair_key(c, k)):
            c.first_overlap, c.first_pair = t, pair_key(c, k)
    return 0


@kernel
def _motion_at(c: Compliant, node: int, speed: int, spot: Vec3) -> Vec3:
    """The velocity of a spot for a unit of one of the six speeds of a node's twist."""
    if speed < 3:
        return 1.0 if speed == 0 else 0.0, 1.0 if speed == 1 else 0.0, 1.0 if speed == 2 else 0.0
    frame = shifted(c.search.frames, 12 * node)
    return cross(load(frame, 3 * speed - 6), sub(spot, load(frame, 0)))


@kernel
def _add_block(c: Compliant, k: int, loaded: int, moved: int, block: Floats) -> None:
    """With f = F g and g = n − μ tanh(|s| / slip speed) s / |s|, for a change d of the relative place or velocity."""
    points = c.search.scene.points
    law = shifted(c.laws, LAW_SIZE * c.patches.law[c.patches.of_point[k]])
    u, normal, spot = relative_velocity(c, k), load(points.normal, 3 * k), _spot(c, k)
    elastic, pressing = _normal_force(c, k, u)
    heading, speed, grip = _slip(c, k, u)
    way = add_scaled(normal, -points.friction[k] * grip, heading)
    stiffness = law[EXPONENT] * pressing / -points.gap[k]
    damping = law[DISSIPATION] * elastic if pressing > 0 else 0.0
    along = points.friction[k] * pressing * (1 - grip * grip) / law[SLIP_SPEED]
    across = points.friction[k] * pressing * grip / speed
    sign = -1.0 if loaded == moved else 1.0
    for j in range(6):
        d = _motion_at(c, moved, j, spot)
        opening = dot(d, normal)
        by_speed = add_scaled(scale(damping * opening, way), across, add_scaled(d, -opening, normal))
        by_speed = add_scaled(by_speed, (along - across) * dot(d, heading), heading)
        for i in range(6):
            lever = _motion_at(c, loaded, i, spot)
            block[6 * i + j] += sign * stiffness * opening * dot(lever, way)
            block[BLOCK_SIZE // 2 + 6 * i + j] += sign * dot(lever, by_speed)


@kernel
def compliant_slopes(c: Compliant, t: float, y: Floats, out: Floats) -> int:
    """Each point counts as a spring and a damper of its own."""
    fill(out, BLOCK_SIZE * c.blocks)
    find_points(c, t, y, 0.0)
    gather_patches(c)
    for k in range(c.search.scene.points.count):
        for loaded in _nodes_of(c, k):
            for moved in _nodes_of(c, k):
                block = _place_of(c.block_key, c.blocks, loaded * c.search.rows.nodes.count + moved)
                if block < c.blocks and min(loaded, moved) >= 0:
                    _add_block(c, k, loaded, moved, shifted(out, BLOCK_SIZE * block))
    return 0
