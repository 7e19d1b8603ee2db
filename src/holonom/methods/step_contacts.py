"""The contacts of one step of time-stepping: which take part, what each must reach, and the order of their impacts.

A bounce against a contact that is opening would add energy. So contacts that are open wait, and those that the step's
impulses close have their impacts after it, one round after another.
"""

from holonom.codegen.kernels import copy, fill, kernel
from holonom.codegen.structs import Floats
from holonom.collision.vectors import dot, load, store, sub
from holonom.contact.contacts import find_contacts, log_impacts, slowest_impact, solve_impulses
from holonom.contact.curvature import keep_gaps_ahead, needs_curvature, widen_gaps
from holonom.contact.log import log_overlaps
from holonom.contact.nodes import surface_speed
from holonom.contact.response import read_speeds, write_speeds
from holonom.contact.rows import (
    Rows,
    keep_velocities,
    require_normal_velocity,
    row_velocity,
    struck_contacts,
    velocity,
)
from holonom.contact.solver import mark_heaps
from holonom.contact.warm_start import had_load
from holonom.methods.contact_stepper import ANITESCU_POTRA, ANTICIPATING, MOREAU, STEWART_TRINKLE, TimeStepper
from holonom.methods.stepper import OK

TOUCHING = 1e-9  # of a typical part's size
RECOVERY = 0.7  # the share of an overlap that an anticipating step takes out
UNSEEN = 0.01  # of a typical part's size: how far a shape may outrun the search
_MOST_EFFORT = 500  # on the later impacts of a step, each of which counts as the square of its contacts
VECTORIZE = True


@kernel
def _find_step_contacts(s: TimeStepper, t: float, y: Floats, h: float) -> int:
    """Find those that could close within a step h. Returns whether they outgrew their room."""
    c = s.contacts
    rows, approach_speed = c.rows, c.search.approach_speed
    rows.duration = h
    overflowed = find_contacts(c, t, y, 0.0, 1.2 * h, c.length * (2 * (c.frequency * h) ** 2 + 1e-3))
    keep_velocities(rows)
    copy(s.struck_speed, approach_speed, rows.nodes.count)
    for i in range(rows.stops, rows.count):
        for node in (rows.first[i], rows.second[i]):
            approach_speed[node] = max(approach_speed[node], -rows.velocity_before[3 * i])
    return overflowed


@kernel
def find_curved_contacts(s: TimeStepper, t: float, y: Floats, h: float) -> int:
    """As `_find_step_contacts`, with the gaps widened where a part of a mechanism passes by another shape."""
    c = s.contacts
    overflowed = _find_step_contacts(s, t, y, h)
    if (s.scheme == ANTICIPATING or s.scheme == STEWART_TRINKLE) and needs_curvature(c, h):
        find_contacts(c, t, y, h, c.search.horizon, c.search.margin)
        keep_gaps_ahead(s.curvature, c.rows)
        overflowed = _find_step_contacts(s, t, y, h)
        widen_gaps(s.curvature, c, h)
    return overflowed


@kernel
def has_outrun_search(s: TimeStepper) -> bool:
    """Whether the step has swung a mechanism past a stop that it left out, or far beyond where it looked for shapes."""
    c = s.contacts
    rows, search, h = c.rows, c.search, c.rows.duration
    has_outrun = False
    for i in range(rows.stops):
        if rows.gap[i] > 0 and not rows.active[i]:
            has_outrun |= rows.gap[i] + h * velocity(rows, i)[0] < -1e-6 * min(c.length, 1.0)
    if search.scene.shapes > 0:
        for node in range(rows.nodes.count):
            if rows.nodes.jointed[node]:
                speed = surface_speed(rows.nodes, node)
                if speed * h > search.travel[node] + UNSEEN * c.length:
                    s.struck_speed[node] = search.approach_speed[node] = speed
                    has_outrun = True
    return has_outrun


@kernel
def pose_step(s: TimeStepper, h: float) -> None:
    """Choose the active contacts, and the least normal velocity of each. The twists are those with no contact.

    With the gap g, that velocity is −e u⁻ in Newton's law, and −g / h where the step is to end at the surface.
    """
    c = s.contacts
    rows = c.rows
    touching = TOUCHING * c.length
    slowest = slowest_impact(c, h)
    for i in range(rows.count):
        gap, before, restitution = rows.gap[i], rows.velocity_before[3 * i], rows.restitution[i]
        is_impact = before < -slowest
        rebound = -restitution * min(before, 0.0)
        if s.scheme == MOREAU:
            rows.active[i] = gap <= touching
            least = rebound
        elif s.scheme == ANITESCU_POTRA:
            rows.active[i] = gap <= touching
            # An impact lasts for its step, so the rebound is the velocity at the end of it.
            least = max(before, 0.0) if s.bounced and restitution > 0 else 0.0
        else:
            rows.active[i] = True
            if i < rows.stops and not s.is_retaken:
                rows.active[i] = gap < 0.1 * min(c.length, 1.0) + 2 * h * (abs(before) + abs(velocity(rows, i)[0]))
            if gap > 0 or s.scheme == STEWART_TRINKLE:
                least = -gap / h
            elif rows.duration == 0:
                least = 0.0
            else:
                # An overlap is undone gently, or it would throw the bodies apart.
                least = min(RECOVERY * max(-gap - touching, 0.0) / h, c.length * c.frequency)
            if is_impact and restitution > 0 and gap + h * before < 0:
                least = max(rebound, least)
        require_normal_velocity(rows, i, least, is_impact)
    log_overlaps(c.log, rows)


@kernel
def _is_violated(rows: Rows, i: int, slack: float) -> bool:
    return row_velocity(rows, i, 0) + rows.offset[3 * i] < -slack


@kernel
def set_aside_open(s: TimeStepper, h: float) -> bool:
    """Leave out the posed contacts that are open and could bounce, or be bounced against. Returns whether any is."""
    c = s.contacts
    rows = c.rows
    slowest = slowest_impact(c, h)
    any_bounces = False
    for i in range(rows.count):
        any_bounces |= rows.active[i] != 0 and rows.restitution[i] > 0 and rows.velocity_before[3 * i] < -slowest
    c.solver.waiting = 0
    is_first_round = rows.duration > 0
    for i in range(rows.count):
        s.waits[i] = False
        if is_first_round:
            c.solver.in_heap[i] = False
        is_elastic = rows.restitution[i] > 0
        if not (rows.active[i] and (is_elastic or any_bounces)) or rows.dry_friction[i] > 0:
            continue
        opens = rows.velocity_before[3 * i] > slowest
        is_apart = is_elastic and rows.gap[i] > 1e-6 * c.length and not had_load(c.solver.warm_start, rows, i)
        if (opens or is_apart) and not _is_violated(rows, i, 0.0):
            s.waits[i] = True
            c.solver.waiting += 1
    if c.solver.waiting == 0:
        return False
    if is_first_round:
        mark_heaps(c.solver)
    for i in range(rows.count):
        if s.waits[i]:
            rows.active[i] = False
    return True


@kernel
def waiting_one_closes(s: TimeStepper) -> bool:
    c = s.contacts
    closes = False
    for i in range(c.rows.count):
        closes |= s.waits[i] != 0 and _is_violated(c.rows, i, TOUCHING * c.length * c.frequency)
    return closes


@kernel
def _add_to_total(s: TimeStepper) -> None:
    rows = s.contacts.rows
    for i in range(rows.count):
        if rows.active[i]:
            for row in range(3 * i, 3 * i + 3):
                s.total_impulse[row] += rows.impulse[row]


@kernel
def keep_free_change(s: TimeStepper) -> None:
    rows = s.contacts.rows
    for i in range(rows.count):
        store(s.free_change, 3 * i, sub(velocity(rows, i), load(rows.velocity_before, 3 * i)))


@kernel
def _begin_round(s: TimeStepper, y: Floats) -> None:
    """u⁻ leaves out the step's forces, as in the first round, so that λ · (u⁻ + u⁺) / 2 is the change of energy."""
    rows = s.contacts.rows
    read_speeds(s.contacts.response, y)
    for i in range(rows.count):
        store(rows.velocity_before, 3 * i, sub(velocity(rows, i), load(s.free_change, 3 * i)))


@kernel
def later_impacts(s: TimeStepper, t: float, y: Floats, h: float) -> int:
    """Rounds of impacts, until no contact that waits is closed. The rows are left with the sum of their impulses."""
    c = s.contacts
    rows = c.rows
    fill(s.total_impulse, 3 * rows.count)
    _add_to_total(s)
    copy(rows.velocity_before, s.approach, 3 * rows.count)
    rows.duration = 0.0
    status = OK
    effort = 0
    while effort < _MOST_EFFORT and waiting_one_closes(s):
        _begin_round(s, y)
        pose_step(s, h)
        set_aside_open(s, h)
        status = min(status, solve_impulses(c, t, y))
        write_speeds(c.response, y)
        log_impacts(c, t, h)
        _add_to_total(s)
        effort += 1 + struck_contacts(rows) ** 2
    if waiting_one_closes(s):
        # The bounces that are left over are plastic.
        c.solver.waiting = 0
        _begin_round(s, y)
        for i in range(rows.count):
            rows.active[i] = rows.active[i] != 0 or s.waits[i] != 0
            require_normal_velocity(rows, i, -max(rows.gap[i], 0.0) / h, False)
        status = min(status, solve_impulses(c, t, y))
        write_speeds(c.response, y)
        _add_to_total(s)
    rows.duration = h
    copy(s.total_impulse, rows.impulse, 3 * rows.count)
    c.jump_energy = 0.0
    for i in range(rows.count):
        rows.active[i] = rows.impulse[3 * i] != 0 or rows.dry_friction[i] > 0
        if rows.active[i]:
            c.jump_energy += dot(load(rows.impulse, 3 * i), sub(velocity(rows, i), load(s.approach, 3 * i))) / 2
    return status
