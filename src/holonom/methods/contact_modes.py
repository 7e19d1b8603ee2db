"""The smooth motion between contact events: which contacts are closed and which slide, and the forces that follow.

The forces solve a complementarity problem in accelerations, so redundant contacts need no choice, and a contact lets go
or breaks loose by itself. How a contact's velocity changes with the geometry is taken by central differences of the
collision kernels, which serves every pair of shapes alike.
"""

import numpy as np

from holonom.codegen.kernels import call, fill, kernel
from holonom.codegen.structs import Floats, Function, Ints, invoke, shifted
from holonom.collision.records import FEATURES
from holonom.collision.vectors import V, dot, load, norm, onward, scale, store
from holonom.contact.contacts import (
    Contacts,
    count_drive_work,
    in_world,
    read_accelerations,
    read_speeds,
    velocities,
    write_speeds,
)
from holonom.equations.stepping import STOP_RECORD

OPEN, STUCK, SLIDING = range(3)
_NUDGE = 1e-5  # of a typical move


class Modes(Function):
    """Called as a rate. It lists the contacts as they were at the start of the step."""

    contacts: Contacts
    states: int
    still: float  # a speed below this is none
    count: int
    closed: int
    failed: int
    key: Floats
    mode: Ints
    floor: Floats  # an overlap that an open contact already had
    heading: Floats
    change: Floats  # the normal velocity's rate, the world velocity's, and how many of the two differences were found


@kernel
def find(m: Modes, i: int) -> int:
    for k in range(m.count):
        if m.key[(i + k) % m.count] == m.contacts.key[i]:
            return (i + k) % m.count
    return -1


@kernel
def mode_of(m: Modes, i: int, k: int) -> int:
    """A point that is new on two faces which touch is closed like the rest."""
    c = m.contacts
    for other in range(m.count if k < 0 and abs(c.gap[i]) < 1e3 * m.still / c.pace else 0):
        if m.mode[other] != OPEN and (m.key[other] - c.stops) // FEATURES == (c.key[i] - c.stops) // FEATURES:
            return m.mode[other]
    return OPEN if k < 0 else m.mode[k]


@kernel
def look(m: Modes, t: float, y: Floats, lead: float, span: float) -> int:
    c = m.contacts
    read_speeds(c, y)
    c.lead, c.span, c.slack = lead, span, 0.05 * c.length
    return invoke(c.gather, c, t, y, y)


@kernel
def slip_of(c: Contacts, i: int, u: V) -> V:
    rough = c.bound[i] > 0 or (i >= c.stops and c.friction[i] > 0)
    return in_world(c, i, (0.0, u[1], u[2]) if rough else (0.0, 0.0, 0.0))


@kernel
def classify(m: Modes) -> None:
    c = m.contacts
    m.count, m.closed = c.count, 0
    for i in range(c.count):
        u = velocities(c, i)
        slip, closed = slip_of(c, i, u), c.gap[i] < m.still / c.pace and u[0] < m.still
        m.key[i], m.mode[i] = c.key[i], OPEN if not closed else SLIDING if norm(slip) > m.still else STUCK
        m.floor[i], m.closed = min(c.gap[i], 0.0), m.closed + closed
        store(m.heading, 3 * i, scale(1 / (norm(slip) + 1e-300), slip))


@kernel
def differences(m: Modes, t: float, y: Floats) -> None:
    c, rate = m.contacts, 0.0
    read_speeds(c, y)
    for node in range(c.nodes):
        rate = max(rate, norm(load(c.v, 6 * node)) / c.length, norm(load(c.v, 6 * node + 3)))
    fill(m.change, 5 * m.count)
    for sign in range(-1, 2 if rate > 1e-9 * c.pace and m.count > c.stops else -1, 2):
        look(m, t, y, sign * _NUDGE / rate, 0.0)
        for i in range(c.stops, c.count):
            k = find(m, i)
            if k >= 0:
                u, weight, change = velocities(c, i), sign * rate / (2 * _NUDGE), shifted(m.change, 5 * k)
                change[0], change[4] = change[0] + weight * u[0], change[4] + 1
                store(change, 1, onward(load(change, 1), weight, in_world(c, i, u)))


@kernel
def rate(m: Modes, t: float, y: Floats, out: Floats) -> int:
    c = m.contacts
    call(c.smooth, t, y, out)
    c.duration = 1.0
    if not m.closed:
        c.count = 0
        return 0
    differences(m, t, y)
    look(m, t, y, 0.0, 0.0)
    for i in range(c.count):
        k, u, bias = find(m, i), velocities(c, i), (0.0, 0.0, 0.0)
        mode, slip = mode_of(m, i, k), slip_of(c, i, u)
        if i < c.stops:
            bias, c.friction[i] = load(c.records, STOP_RECORD * i + 4), 0.0
        elif k >= 0 and m.change[5 * k + 4] == 2:
            world = load(m.change, 5 * k + 1)
            bias = (m.change[5 * k], dot(world, load(c.axes, 9 * i + 3)), dot(world, load(c.axes, 9 * i + 6)))
        # Baumgarte's terms keep closed contacts from drifting open.
        bias = onward(bias, 2 * c.pace, u)
        bias = (bias[0] + c.pace**2 * min(max(c.gap[i], -m.still / c.pace), m.still / c.pace), bias[1], bias[2])
        if mode == SLIDING:
            # Friction opposes the slip, and goes on smoothly through its reversal until that event is found.
            way = load(m.heading, 3 * k) if k >= 0 else slip
            way = scale(np.copysign(1.0, dot(slip, way)), slip) if norm(slip) > 0.1 * m.still else way
            way = scale(1e13 * (c.length * c.pace**2 + abs(bias[0])) / (norm(way) + 1e-300), way)
            bias = (bias[0], dot(way, load(c.axes, 9 * i + 3)), dot(way, load(c.axes, 9 * i + 6)))
        c.chosen[i] = mode != OPEN
        store(c.offset, 3 * i, bias)
        store(c.before, 3 * i, u)
    read_accelerations(c, y, out)
    m.failed |= invoke(c.solve, c, t, y, y) != 0
    write_speeds(c, out)
    count_drive_work(c, t, y, out)
    for i in range(c.count):
        for row in range(1, 3 if c.chosen[i] else 0):
            out[m.states - 1] += c.impulse[3 * i + row] * c.before[3 * i + row]
    return 0
