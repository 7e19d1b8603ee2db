"""`Search`: fills the rows from the joints' stops, and from the points that collision finds."""

import numpy as np

from holonom.codegen.kernels import call, compiled, copy, kernel
from holonom.codegen.structs import Floats, Function, shifted
from holonom.collision.records import Scene
from holonom.collision.vectors import Vec3, add_scaled, cross, dot, load, scale, store, sub
from holonom.contact.nodes import NO_SPEED, surface_speed, with_ground
from holonom.contact.rows import Rows
from holonom.equations.stepping import STOP_GAP, STOP_JACOBIAN, STOP_RECORD, STOP_VELOCITY_AT_REST, WIDE_RECORD

VECTORIZE = True
_SEAM = -0.3141  # the tangents jump where the normal's z has this value, which no common slope has


class Search(Function):
    """Called with a Cartesian state as `y`, once the twists are read. Returns whether the points outgrew their room."""

    rows: Rows
    scene: Scene
    find_stops: Function  # from a Cartesian state to `stop_records`
    stop_records: Floats  # (stops, STOP_RECORD), and then what the rows keep as `wide_jacobian`
    lookahead: float  # the shapes are taken where their twists would bring them in so long, in s
    horizon: float  # points are found that could close within so long, in s
    margin: float  # and so are all whose shapes each lie within this of touching, in m
    approach_speed: Floats  # (nodes,) a speed that a neighbour may give the node within the horizon, in m/s
    frames: Floats  # (nodes, 12) each node's centre of mass and axes
    travel: Floats  # (nodes,) how far each node's shapes may move, in m


def make_search(rows: Rows, scene: Scene, find_stops: Function) -> Search:
    count = rows.nodes.count
    return Search(
        code=compiled(fill_rows),
        rows=rows,
        scene=scene,
        find_stops=find_stops,
        stop_records=np.zeros(STOP_RECORD * rows.stops + len(rows.wide_jacobian)),
        approach_speed=with_ground(np.zeros(count)),
        frames=with_ground(np.zeros((count, 12)), [0, 0, 0, *np.eye(3).ravel()]),
        travel=with_ground(np.zeros(count)),
    )


@kernel
def _attitude(search: Search, node: int, pose: Floats) -> tuple[float, Vec3]:
    """The quaternion (w, e) after the lookahead τ, not normalised: (w, e) ⊗ (1, τ ω / 2)."""
    nodes = search.rows.nodes
    spin = load(nodes.twist, 6 * node + 3)
    if nodes.speed_index[6 * node + 5] == NO_SPEED:
        return 1.0, (0.0, 0.0, 0.0)
    if search.scene.flat:
        angle = pose[2] + search.lookahead * spin[2]
        return np.cos(angle / 2), (0.0, 0.0, np.sin(angle / 2))
    w, e = pose[3], load(pose, 4)
    half = scale(search.lookahead / 2, spin)
    turned_w = w - e[0] * half[0] - e[1] * half[1] - e[2] * half[2]
    return turned_w, add_scaled(add_scaled(e, w, half), 1.0, cross(e, half))


@kernel
def _place_node(search: Search, node: int, y: Floats) -> None:
    """Its frame after the lookahead, with R a = a + 2 e × (e × a + w a) / (w² + e²), and its travel."""
    nodes = search.rows.nodes
    pose = shifted(y, nodes.pose_start[node])
    frame = shifted(search.frames, 12 * node)
    center = (pose[0], pose[1], 0.0 if search.scene.flat else pose[2])
    store(frame, 0, add_scaled(center, search.lookahead, load(nodes.twist, 6 * node)))
    w, e = _attitude(search, node, pose)
    factor = 2 / (w * w + e[0] * e[0] + e[1] * e[1] + e[2] * e[2])
    for k in range(3):
        axis = (1.0 if k == 0 else 0.0, 1.0 if k == 1 else 0.0, 1.0 if k == 2 else 0.0)
        store(frame, 3 + 3 * k, add_scaled(axis, factor, cross(e, add_scaled(cross(e, axis), w, axis))))
    speed = max(surface_speed(nodes, node), search.approach_speed[node])
    search.travel[node] = speed * search.horizon + search.margin


@kernel
def store_axes(n: Vec3, flat: int, axes: Floats) -> None:
    """The normal and two tangents (Duff et al. 2017). A plane model has only the first tangent."""
    store(axes, 0, n)
    if flat:
        store(axes, 3, (-n[1], n[0], 0.0))
        store(axes, 6, (0.0, 0.0, 0.0))
    else:
        sign = np.copysign(1.0, n[2] - _SEAM)
        a = -1 / (sign + n[2])
        store(axes, 3, (1 + sign * n[0] * n[0] * a, sign * n[0] * n[1] * a, -sign * n[0]))
        store(axes, 6, (n[0] * n[1] * a, sign + n[1] * n[1] * a, -n[1]))


@kernel
def _store_jacobian(frame: Floats, point: Vec3, sign: float, axes: Floats, jacobian: Floats) -> None:
    """One node's part of the three rows: ± [dᵀ, (Rᵀ (r × d))ᵀ] for each axis d, with r from its centre to the point."""
    lever = sub(point, load(frame, 0))
    x, y, z = load(frame, 3), load(frame, 6), load(frame, 9)
    for row in range(3):
        direction = scale(sign, load(axes, 3 * row))
        torque = cross(lever, direction)
        store(jacobian, 12 * row, direction)
        store(jacobian, 12 * row + 3, (dot(x, torque), dot(y, torque), dot(z, torque)))


@kernel
def add_point_row(search: Search, k: int) -> None:
    rows, scene = search.rows, search.scene
    points = scene.points
    i = rows.stops + k
    rows.first[i] = scene.node[points.first[k]]
    rows.second[i] = scene.node[points.second[k]]
    rows.key[i] = rows.stops + points.key[k]
    rows.gap[i] = points.gap[k]
    rows.friction[i] = points.friction[k]
    rows.restitution[i] = points.restitution[k]
    normal = load(points.normal, 3 * k)
    on_second = load(points.point, 3 * k)
    on_first = add_scaled(on_second, -points.gap[k], normal)
    axes = shifted(rows.axes, 9 * i)
    jacobian = shifted(rows.jacobian, 36 * i)
    store_axes(normal, scene.flat, axes)
    _store_jacobian(shifted(search.frames, 12 * rows.first[i]), on_first, -1.0, axes, jacobian)
    _store_jacobian(shifted(search.frames, 12 * rows.second[i]), on_second, 1.0, axes, shifted(jacobian, 6))


@kernel
def fill_rows(search: Search, t: float, y: Floats, _out: Floats) -> int:
    rows, scene = search.rows, search.scene
    call(search.find_stops, t, y, search.stop_records)
    for i in range(rows.stops):
        record = shifted(search.stop_records, STOP_RECORD * i)
        rows.gap[i] = record[STOP_GAP]
        store(rows.velocity_at_rest, 3 * i, load(record, STOP_VELOCITY_AT_REST))
        copy(shifted(record, STOP_JACOBIAN), shifted(rows.jacobian, 36 * i), 36)
    wide = shifted(search.stop_records, STOP_RECORD * rows.stops)
    copy(wide, rows.wide_jacobian, WIDE_RECORD * rows.wide_start[rows.stops])
    if scene.shapes > 0:
        for node in range(rows.nodes.count):
            _place_node(search, node, y)
        scene.advances = search.horizon > 0 and search.lookahead == 0
        call(scene, t, search.frames, search.travel)
        for k in range(scene.points.count):
            add_point_row(search, k)
    rows.count = rows.stops + scene.points.count
    return scene.points.overflowed
