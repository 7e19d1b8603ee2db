"""The smooth motion between contact events: which contacts are closed and which slide, and the forces that follow.

The forces solve a complementarity problem in accelerations, so redundant contacts need no choice, and a contact lets go
or breaks loose by itself. How a contact's velocity changes with the geometry is taken by central differences of the
collision kernels, which serves every pair of shapes alike.
"""

import numpy as np

from holonom.codegen.kernels import call, compiled, fill, kernel
from holonom.codegen.structs import Floats, Function, Ints
from holonom.collision.records import KEYS_PER_PAIR
from holonom.collision.vectors import Vec3, add_scaled, dot, load, norm, scale, store
from holonom.contact.contacts import NEAR, Contacts, add_motion_work, find_contacts
from holonom.contact.nodes import surface_speed
from holonom.contact.response import read_accelerations, read_speeds, write_speeds
from holonom.contact.rows import Rows, in_world, velocity
from holonom.contact.solver import SOLVED
from holonom.equations.stepping import STOP_BIAS, STOP_RECORD

OPEN, STUCK, SLIDING = range(3)
UNLISTED = -1
_DIFFERENCE = 1e-5  # the step of the central differences, in typical moves


class Modes(Function):
    """Called as a rate. It lists the contacts as they were at the start of the step."""

    contacts: Contacts
    rest_speed: float  # a speed below this is none, in m/s. See also `rest_speed_at`
    step: float  # the longest that the step may be, in s
    count: int
    closed: int  # how many are not OPEN
    failed: int  # whether the solver found no consistent forces
    key: Floats  # (count,) as in the rows
    mode: Ints  # (count,) OPEN, STUCK or SLIDING
    overlap: Floats  # (count,) the negative gap that it already had, or 0, in m
    settling: Floats  # (count,) the rate ω at which its drift is taken out, in 1/s
    heading: Floats  # (count, 3) the direction of its slip, in the world
    normal_bias: Floats  # (count,) the rate of its normal velocity at constant twists, in m/s²
    world_bias: Floats  # (count, 3) that of its velocity in the world, in m/s²
    sides_found: Floats  # (count,) on how many sides of the central difference it was found


def make_modes(contacts: Contacts) -> Modes:
    modes = Modes(code=compiled(rate), contacts=contacts)
    capacity = contacts.rows.capacity
    modes.key, modes.mode, modes.overlap, modes.normal_bias, modes.sides_found = np.zeros((5, capacity))
    modes.settling = np.zeros(capacity)
    modes.heading, modes.world_bias = np.zeros((2, 3 * capacity))
    return modes


@kernel
def contact_pace(c: Contacts, i: int) -> float:
    """The speed of the faster body at contact i over a typical part's size, and at least the frequency, in 1/s."""
    rows = c.rows
    speed = max(surface_speed(rows.nodes, rows.first[i]), surface_speed(rows.nodes, rows.second[i]))
    return max(c.frequency, speed / c.length)


@kernel
def rest_speed_at(m: Modes, i: int) -> float:
    """The speed that is none at contact i. Its velocity is a difference, whose error grows with its bodies' speeds."""
    return m.rest_speed * contact_pace(m.contacts, i) / m.contacts.frequency


@kernel
def listed_at(m: Modes, i: int) -> int:
    """Where the list has the rows' contact i, which is mostly at or near i itself, or UNLISTED."""
    key = m.contacts.rows.key[i]
    for shift in range(max(m.count, i + 1)):
        for k in (i + shift, i - shift):
            if 0 <= k < m.count and m.key[k] == key:
                return k
    return UNLISTED


@kernel
def mode_of(m: Modes, i: int, k: int) -> int:
    """Of contact i, which is listed at k. A point that is new on two faces which touch is closed like the rest."""
    if k != UNLISTED:
        return m.mode[k]
    rows = m.contacts.rows
    if abs(rows.gap[i]) < 1e3 * m.rest_speed / m.contacts.frequency:
        pair = (rows.key[i] - rows.stops) // KEYS_PER_PAIR
        for other in range(m.count):
            if m.mode[other] != OPEN and (m.key[other] - rows.stops) // KEYS_PER_PAIR == pair:
                return m.mode[other]
    return OPEN


@kernel
def find_near_contacts(c: Contacts, t: float, y: Floats, lookahead: float, horizon: float) -> int:
    return find_contacts(c, t, y, lookahead, horizon, NEAR * c.length)


@kernel
def slip_of(rows: Rows, i: int, u: Vec3) -> Vec3:
    """The tangential part of u in the world, or zero where there is no friction."""
    rough = rows.dry_friction[i] > 0 or (i >= rows.stops and rows.friction[i] > 0)
    return in_world(rows, i, (0.0, u[1], u[2]) if rough else (0.0, 0.0, 0.0))


@kernel
def classify(m: Modes) -> None:
    """List the rows' contacts, each with its mode."""
    rows = m.contacts.rows
    m.count = rows.count
    m.closed = 0
    for i in range(rows.count):
        u = velocity(rows, i)
        slip = slip_of(rows, i, u)
        m.mode[i] = OPEN
        rest_speed = rest_speed_at(m, i)
        if rows.gap[i] < m.rest_speed / m.contacts.frequency and u[0] < rest_speed:
            m.mode[i] = SLIDING if norm(slip) > rest_speed else STUCK
            m.closed += 1
        # Drift grows with the pace, but a rate that is fast against the step would shorten it.
        m.settling[i] = max(m.contacts.frequency, min(contact_pace(m.contacts, i), 0.5 / m.step))
        m.key[i] = rows.key[i]
        m.overlap[i] = min(rows.gap[i], 0.0)
        store(m.heading, 3 * i, scale(1 / (norm(slip) + 1e-300), slip))


@kernel
def _difference_biases(m: Modes, t: float, y: Floats) -> None:
    """J' v = (u(q + τ v) − u(q − τ v)) / 2τ, for each listed point."""
    c = m.contacts
    rows, nodes = c.rows, c.rows.nodes
    read_speeds(c.response, y)
    fastest = 0.0  # in typical moves a second
    for node in range(nodes.count):
        fastest = max(fastest, norm(load(nodes.twist, 6 * node)) / c.length, norm(load(nodes.twist, 6 * node + 3)))
    fill(m.normal_bias, m.count)
    fill(m.world_bias, 3 * m.count)
    fill(m.sides_found, m.count)
    if not (fastest > 1e-9 * c.frequency and m.count > rows.stops):
        return
    for sign in (-1.0, 1.0):
        find_near_contacts(c, t, y, sign * _DIFFERENCE / fastest, 0.0)
        weight = sign * fastest / (2 * _DIFFERENCE)
        for i in range(rows.stops, rows.count):
            k = listed_at(m, i)
            if k != UNLISTED:
                u = velocity(rows, i)
                m.normal_bias[k] += weight * u[0]
                store(m.world_bias, 3 * k, add_scaled(load(m.world_bias, 3 * k), weight, in_world(rows, i, u)))
                m.sides_found[k] += 1


@kernel
def _pose_acceleration(m: Modes, i: int) -> None:
    """The offset of contact i is J' v, with Baumgarte's terms 2 ω u + ω² gap to keep it from drifting open."""
    c = m.contacts
    rows = c.rows
    k = listed_at(m, i)
    mode = mode_of(m, i, k)
    u = velocity(rows, i)
    along, across = load(rows.axes, 9 * i + 3), load(rows.axes, 9 * i + 6)
    bias = (0.0, 0.0, 0.0)
    if i < rows.stops:
        bias = load(c.search.stop_records, STOP_RECORD * i + STOP_BIAS)
        rows.friction[i] = 0.0
    elif k != UNLISTED and m.sides_found[k] == 2:
        world = load(m.world_bias, 3 * k)
        bias = (m.normal_bias[k], dot(world, along), dot(world, across))
    settling = c.frequency if k == UNLISTED else m.settling[k]
    bias = add_scaled(bias, 2 * settling, u)
    closed_gap = m.rest_speed / c.frequency
    bias = (bias[0] + settling**2 * min(max(rows.gap[i], -closed_gap), closed_gap), bias[1], bias[2])
    if mode == SLIDING:
        # Friction opposes the slip, and goes on smoothly through its reversal until that event is found.
        slip = slip_of(rows, i, u)
        heading = slip if k == UNLISTED else load(m.heading, 3 * k)
        if norm(slip) > 0.1 * rest_speed_at(m, i):
            heading = scale(np.copysign(1.0, dot(slip, heading)), slip)
        # An offset that no force could cancel puts the friction on the rim of its cone.
        heading = scale(1e13 * (c.length * c.frequency**2 + abs(bias[0])) / (norm(heading) + 1e-300), heading)
        bias = (bias[0], dot(heading, along), dot(heading, across))
    rows.active[i] = mode != OPEN
    store(rows.offset, 3 * i, bias)
    store(rows.velocity_before, 3 * i, u)


@kernel
def rate(m: Modes, t: float, y: Floats, out: Floats) -> int:
    """v' = a + M⁻¹ Jᵀ f, where f and J v' + J' v obey Coulomb's law at the closed contacts."""
    c = m.contacts
    rows, response = c.rows, c.response
    call(response.free_rate, t, y, out)
    rows.duration = 1.0
    if m.closed == 0 or m.failed:
        rows.count = 0
        return 0
    _difference_biases(m, t, y)
    find_near_contacts(c, t, y, 0.0, 0.0)
    for i in range(rows.count):
        _pose_acceleration(m, i)
    read_accelerations(response, y, out)
    c.solver.is_exact = True
    c.solver.limits_work = False
    if call(c.solve, t, y, y) != SOLVED or c.solver.gave_up:
        m.failed = True
    write_speeds(response, out)
    add_motion_work(c, t, y, out)
    for i in range(rows.count):
        if rows.active[i]:
            for row in range(3 * i + 1, 3 * i + 3):
                out[response.places.friction_work] += rows.impulse[row] * rows.velocity_before[row]
    return 0
