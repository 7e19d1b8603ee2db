"""`Contacts`: the contact points and the joints' stops at one state, each as three rows on the speeds of two nodes.

Every node has six speeds here, whatever it has in the state, and the ground is node −1 of each array.
"""

import numpy as np

from holonom.codegen.kernels import call, copy, fill, kernel
from holonom.codegen.structs import Code, Floats, Function, Ints, Struct, shifted
from holonom.collision.records import Scene
from holonom.collision.vectors import V, cross, load, norm, onward, scale, store, sub, unturned
from holonom.contact.coulomb import Dense
from holonom.equations.stepping import STOP_RECORD

VECTORIZE = True
EVENT_KINDS = ("impact", "lift-off", "slip", "stick")
IMPACT, LIFT_OFF, SLIP, STICK = range(4)


class Contacts(Struct):
    """The stops come first. `gather(t, y)` finds the contacts, and `solve` gives the impulses of the `chosen` ones."""

    gather: Code
    solve: Code
    scene: Scene
    dense: Dense
    smooth: Function  # the rate with no contact, which leaves its factors for `respond`
    respond: Function  # from forces at `x` to accelerations that keep the joints
    driven: int  # some rows depend on time
    row_power: Function
    displace: Function
    find_stops: Function
    x: Floats
    nodes: int
    positions: int  # of the state
    speeds: int
    step: Floats  # the move that `displace` makes, and what `respond` finds, along the state's speeds
    velocities: int  # in Cartesian coordinates, as `x` has them
    size: int
    # In joint coordinates, shapes and stops are taken at the Cartesian state that `lift` gives.
    lifted: int
    lift: Function
    lift_rates: Function
    mirror: Floats
    mirror_speeds: Floats
    change: Floats  # what impulses have added to the state's speeds since they were read
    length: float
    pace: float
    pose_start: Ints
    speed: Ints  # the index in v of each node's six speeds, or −1
    family: Ints  # nodes that joints connect share one. Those welded to the ground have −1
    jointed: Ints
    mobility: Floats  # one over the mass, and the inverse of the inertia
    reach: Floats
    frames: Floats
    moves: Floats
    threat: Floats  # a speed that a neighbour may give the node within the step
    stirred: Ints  # the last sweep that changed its velocity much
    v: Floats
    lead: float  # the shapes are taken where they would be after so long
    span: float  # contacts are found that could close within so long
    slack: float
    stops: int
    records: Floats
    count: int
    first: Ints
    second: Ints
    chosen: Ints
    key: Floats
    gap: Floats
    friction: Floats
    restitution: Floats
    bound: Floats  # of dry friction in a joint
    grip: Floats
    axes: Floats
    jacobian: Floats
    drift: Floats  # the velocity with v = 0
    before: Floats
    offset: Floats
    impulse: Floats
    # The solver's settings and memory.
    duration: float  # an impulse over this is a force. 0 for an impact, which is neither warm-started nor remembered
    sweeps: int
    hurried: int
    calm: float  # in a crowd, a change of velocity below this share of gravity's in a step wakes no neighbour
    misfit: float
    push: Floats
    pivots: Floats
    island: Ints
    order: Ints
    counts: Ints
    table_size: int
    table_key: Floats
    table_force: Floats
    # What the rows and the summary show.
    forces: Floats
    force_count: int
    unconverged: int
    worst_misfit: float
    deepest: float
    log: Floats  # time, kind, the two parts, and the speed
    log_capacity: int
    logged: int


@kernel
def take_twists(c: Contacts, source: Floats) -> None:
    for k in range(6 * c.nodes):
        c.v[k] = source[c.speed[k]] if c.speed[k] >= 0 else 0.0
    fill(c.change, c.speeds * c.lifted)


@kernel
def read_speeds(c: Contacts, y: Floats) -> None:
    if c.lifted:
        call(c.lift, 0.0, y, c.mirror)
    take_twists(c, c.mirror_speeds if c.lifted else shifted(y, c.positions))


@kernel
def read_accelerations(c: Contacts, y: Floats, rate: Floats) -> None:
    if c.lifted:
        copy(shifted(rate, c.positions), c.step, c.speeds)
        call(c.lift_rates, 0.0, y, c.x)
    take_twists(c, c.x if c.lifted else shifted(rate, c.positions))


@kernel
def write_speeds(c: Contacts, y: Floats) -> None:
    """Into the state, or the rate, that they were read from."""
    for k in range(c.speeds * c.lifted):
        y[c.positions + k] += c.change[k]
    for k in range(0 if c.lifted else 6 * c.nodes):
        if c.speed[k] >= 0:
            y[c.positions + c.speed[k]] = c.v[k]


@kernel
def add_response(c: Contacts) -> None:
    """`v` gains what the impulses at `x` bring about through the joints."""
    call(c.respond, 0.0, c.x, c.x)
    for k in range(6 * c.nodes):
        c.v[k] += c.x[c.speed[k]] if c.speed[k] >= 0 else 0.0
    for k in range(c.speeds * c.lifted):
        c.change[k] += c.step[k]


@kernel
def node_speed(c: Contacts, node: int) -> float:
    """A bound on the speed of any point of its shapes."""
    return norm(load(c.v, 6 * node)) + norm(load(c.v, 6 * node + 3)) * c.reach[node]


@kernel
def velocity(c: Contacts, i: int, row: int) -> float:
    """J v for one row."""
    j, a, b = shifted(c.jacobian, 36 * i + 12 * row), shifted(c.v, 6 * c.first[i]), shifted(c.v, 6 * c.second[i])
    first, second = 0.0, 0.0
    for k in range(6):
        first += j[k] * a[k]
        second += j[6 + k] * b[k]
    return first + second


@kernel
def velocities(c: Contacts, i: int) -> V:
    return onward(load(c.drift, 3 * i), 1.0, (velocity(c, i, 0), velocity(c, i, 1), velocity(c, i, 2)))


@kernel
def in_world(c: Contacts, i: int, a: V) -> V:
    return onward(
        onward(scale(a[0], load(c.axes, 9 * i)), a[1], load(c.axes, 9 * i + 3)), a[2], load(c.axes, 9 * i + 6)
    )


@kernel
def place_node(c: Contacts, node: int, y: Floats) -> None:
    q, frame, spin = shifted(y, c.pose_start[node]), shifted(c.frames, 12 * node), load(c.v, 6 * node + 3)
    store(frame, 0, onward((q[0], q[1], 0.0 if c.scene.flat else q[2]), c.lead, load(c.v, 6 * node)))
    w, e = 1.0, (0.0, 0.0, 0.0)
    if c.speed[6 * node + 5] >= 0 and c.scene.flat:
        w, e = np.cos((q[2] + c.lead * spin[2]) / 2), (0.0, 0.0, np.sin((q[2] + c.lead * spin[2]) / 2))
    elif c.speed[6 * node + 5] >= 0:
        half, e = scale(c.lead / 2, spin), load(q, 4)
        w, e = (
            q[3] - e[0] * half[0] - e[1] * half[1] - e[2] * half[2],
            onward(onward(e, q[3], half), 1.0, cross(e, half)),
        )
    twice = 2 / (w * w + e[0] * e[0] + e[1] * e[1] + e[2] * e[2])
    for k in range(3):
        axis = (1.0 if k == 0 else 0.0, 1.0 if k == 1 else 0.0, 1.0 if k == 2 else 0.0)
        store(frame, 3 + 3 * k, onward(axis, twice, cross(e, onward(cross(e, axis), w, axis))))
    c.moves[node] = max(node_speed(c, node), c.threat[node]) * c.span + c.slack


@kernel
def add_contact(c: Contacts, k: int) -> None:
    p, i = c.scene.points, c.count
    c.first[i], c.second[i] = c.scene.node[p.first[k]], c.scene.node[p.second[k]]
    c.count, c.key[i], c.gap[i] = i + 1, c.stops + p.key[k], p.gap[k]
    c.friction[i], c.restitution[i] = p.friction[k], p.restitution[k]
    n, point = load(p.normal, 3 * k), load(p.point, 3 * k)
    sign = np.copysign(1.0, n[2] + 0.3141)
    a = -1 / (sign + n[2])
    store(c.axes, 9 * i, n)
    store(
        c.axes,
        9 * i + 3,
        (-n[1], n[0], 0.0) if c.scene.flat else (1 + sign * n[0] * n[0] * a, sign * n[0] * n[1] * a, -sign * n[0]),
    )
    store(c.axes, 9 * i + 6, (0.0, 0.0, 0.0) if c.scene.flat else (n[0] * n[1] * a, sign + n[1] * n[1] * a, -n[1]))
    for side in range(2):
        frame = shifted(c.frames, 12 * (c.second[i] if side else c.first[i]))
        lever = sub(point if side else onward(point, -p.gap[k], n), load(frame, 0))
        for row in range(3):
            way = scale(2.0 * side - 1, load(c.axes, 9 * i + 3 * row))
            store(c.jacobian, 36 * i + 12 * row + 6 * side, way)
            store(c.jacobian, 36 * i + 12 * row + 6 * side + 3, unturned(frame, cross(lever, way)))


@kernel
def gather(c: Contacts, t: float, y: Floats, _out: Floats) -> int:
    """With the speeds in `v`. Returns whether there were more contacts than room."""
    y = c.mirror if c.lifted else y
    call(c.find_stops, t, y, c.records)
    for i in range(c.stops):
        record = shifted(c.records, STOP_RECORD * i)
        c.gap[i] = record[0]
        store(c.drift, 3 * i, load(record, 1))
        copy(shifted(record, 7), shifted(c.jacobian, 36 * i), 36)
    c.count = c.stops
    if c.scene.shapes:
        for node in range(c.nodes):
            place_node(c, node, y)
        call(c.scene, t, c.frames, c.moves)
        for k in range(c.scene.points.count):
            add_contact(c, k)
    return c.scene.points.overflowed


@kernel
def add_forces(c: Contacts, i: int, force: V, target: Floats) -> None:
    """Jᵀ times a force, on the speeds of the state."""
    j = shifted(c.jacobian, 36 * i)
    for k in range(12):
        at = c.speed[6 * c.first[i] + k if k < 6 else 6 * c.second[i] + k - 6]
        if at >= 0:
            target[at] += j[k] * force[0] + j[12 + k] * force[1] + j[24 + k] * force[2]


@kernel
def publish(c: Contacts, forces: Floats) -> None:
    """The last impulses as forces, laid out as the equations take them."""
    fill(forces, c.force_count)
    for i in range(c.count):
        force = scale(1 / c.duration if c.chosen[i] else 0.0, load(c.impulse, 3 * i))
        if i < c.stops:
            store(forces, c.velocities + 3 * i, force)
        elif force[0] != 0:
            add_forces(c, i, force, forces)
            if c.scene.points.first[i - c.stops] < c.scene.planes:
                at = c.velocities + 3 * (c.stops + c.scene.points.first[i - c.stops])
                store(forces, at, onward(load(forces, at), 1.0, in_world(c, i, force)))


@kernel
def note_event(c: Contacts, t: float, kind: int, i: int, speed: float) -> None:
    s, entry = c.scene, shifted(c.log, 5 * min(c.logged, c.log_capacity - 1))
    entry[0], entry[1], entry[2], entry[3], entry[4] = t, kind, s.owners + i, -1.0, speed
    if i >= c.stops:
        entry[2], entry[3] = s.owner[s.points.first[i - c.stops]], s.owner[s.points.second[i - c.stops]]
    c.logged += 1


@kernel
def count_drive_work(c: Contacts, t: float, y: Floats, state: Floats) -> None:
    """Add what prescribed motions do against the impulses to the drives' entry of a state, or of its rate."""
    if c.driven:
        fill(c.x, c.size)
        for i in range(c.count):
            if c.chosen[i]:
                add_forces(c, i, load(c.impulse, 3 * i), c.x)
        call(c.respond, 0.0, c.x, c.x)
        call(c.row_power, t, y, shifted(state, c.positions + c.speeds))
