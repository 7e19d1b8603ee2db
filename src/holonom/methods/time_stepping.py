"""Time-stepping for contact: one complementarity problem in velocities for each step, and no events.

Moreau and Jean: forces and contacts at the midpoint, the round cone, and Newton's law on the contacts that are closed.
Stewart and Trinkle (1996): the linearised gap at the end of the step is not negative.
Anitescu and Potra (1997): closed contacts at velocity level, after an impact's phases of compression and restitution.

A bounce against a contact that is opening would add energy. So contacts that are open wait, and those that the step's
impulses close have their impacts after it, one round after another.

Joints enter through the Schur complement, and are projected after the step.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeVar, cast

import numpy as np

from holonom.codegen.kernels import call, compiled, copy, fill, kernel
from holonom.codegen.structs import Code, Floats, Function, Ints, invoke
from holonom.collision.vectors import load, store, sub
from holonom.contact.contacts import Contacts, apply_restitution, find_contacts, log_impacts, solve_impulses
from holonom.contact.curvature import Curvature, keep_gaps_ahead, make_curvature, needs_curvature, widen_gaps
from holonom.contact.forces import write_forces
from holonom.contact.log import drop_events_after, log_overlaps
from holonom.contact.passivity import forget_credit
from holonom.contact.problem import ContactProblem
from holonom.contact.response import move_positions, predict_speeds, read_speeds, write_speeds
from holonom.contact.rows import (
    Rows,
    carries_load,
    keep_velocities,
    require_normal_velocity,
    row_velocity,
    struck_contacts,
    velocity,
)
from holonom.contact.solver import SWEEPS, TOO_MANY
from holonom.contact.warm_start import had_load
from holonom.equations import stepping
from holonom.methods.method import ALL_FEATURES, Feature, Option, nonsmooth_method
from holonom.methods.stepper import LEFT_MANIFOLD, OK, Stepper, StepSettings, accept, check_bounds, next_time
from holonom.system.flow import Flow, project_state, rechoose_rows
from holonom.system.system import System

MOREAU, ANTICIPATING, STEWART_TRINKLE, ANITESCU_POTRA = range(4)
_TOUCHING = 1e-9  # of a typical part's size
_RECOVERY = 0.7  # the share of an overlap that an anticipating step takes out
_MOST_EFFORT = 500  # on the later impacts of a step, each of which counts as the square of its contacts
VECTORIZE = True


class ContactStepper(Stepper):
    """`show(t, y)` hands the equations the contact forces that a row at that state should have."""

    show: Code
    contacts: Contacts
    handed_over: int  # how often events gave way to time-stepping
    handed_time: float  # and for how long in all, in s
    first_handed: float  # when that first was, in s
    handed_step: float  # the longest step that it took, in s

    problem = cast(ContactProblem, None)

    def start(self, t: float, y: np.ndarray, settings: StepSettings) -> None:
        self.problem.reset()
        self.handed_over = 0
        self.handed_time = self.first_handed = self.handed_step = 0.0
        super().start(t, y, settings)

    def observing(self, columns: Function) -> Function:
        return Observer(code=compiled(observe), stepper=self, columns=columns)


class TimeStepper(ContactStepper):
    advance: Code  # takes y through the step `h`, in place
    scheme: int  # MOREAU, ANTICIPATING, STEWART_TRINKLE or ANITESCU_POTRA
    bounced: int  # whether this step began with Poisson's impact
    does_work: int  # whether the model has drives or dampers
    rate: Floats  # (states,) y' with no contact
    trial: Floats  # (states,) a state within the step
    curvature: Curvature
    waits: Ints  # (contacts,) whether it is open, and left out of the present round
    free_change: Floats  # (contacts, 3) what the step's forces alone do to a contact's velocity, in m/s
    total_impulse: Floats  # (contacts, 3) over the rounds of a step, in N s
    mean_forces: Floats  # of the last step, laid out as `Forces.inputs`


class Observer(Function):
    """Writes a row of the result, with the contact forces in the equations for just that long."""

    stepper: ContactStepper
    columns: Function


@kernel
def observe(o: Observer, t: float, y: Floats, out: Floats) -> int:
    forces = o.stepper.contacts.forces
    invoke(o.stepper.show, o.stepper, t, y, out)
    call(o.columns, t, y, out)
    fill(forces.inputs, forces.size)
    return 0


@kernel
def _find_step_contacts(c: Contacts, t: float, y: Floats, h: float) -> int:
    """Find those that could close within a step h. Returns whether they outgrew their room."""
    rows, approach_speed = c.rows, c.search.approach_speed
    rows.duration = h
    overflowed = find_contacts(c, t, y, 0.0, 1.2 * h, c.length * (2 * (c.frequency * h) ** 2 + 1e-3))
    keep_velocities(rows)
    fill(approach_speed, rows.nodes.count)
    for i in range(rows.stops, rows.count):
        for node in (rows.first[i], rows.second[i]):
            approach_speed[node] = max(approach_speed[node], -rows.velocity_before[3 * i])
    return overflowed


@kernel
def find_curved_contacts(s: TimeStepper, t: float, y: Floats, h: float) -> int:
    """As `_find_step_contacts`, with the gaps widened where a part of a mechanism passes by another shape."""
    c = s.contacts
    overflowed = _find_step_contacts(c, t, y, h)
    if (s.scheme == ANTICIPATING or s.scheme == STEWART_TRINKLE) and needs_curvature(c, h):
        find_contacts(c, t, y, h, c.search.horizon, c.search.margin)
        keep_gaps_ahead(s.curvature, c.rows)
        overflowed = _find_step_contacts(c, t, y, h)
        widen_gaps(s.curvature, c, h)
    return overflowed


@kernel
def pose_step(s: TimeStepper, h: float) -> None:
    """Choose the active contacts, and the least normal velocity of each. The twists are those with no contact.

    With the gap g, that velocity is −e u⁻ in Newton's law, and −g / h where the step is to end at the surface.
    """
    c = s.contacts
    rows = c.rows
    touching = _TOUCHING * c.length
    slowest_impact = 2 * h * c.length * c.frequency**2
    for i in range(rows.count):
        gap, before, restitution = rows.gap[i], rows.velocity_before[3 * i], rows.restitution[i]
        is_impact = before < -slowest_impact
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
            if i < rows.stops:
                rows.active[i] = gap < 0.1 * min(c.length, 1.0) + 2 * h * (abs(before) + abs(velocity(rows, i)[0]))
            if gap > 0 or s.scheme == STEWART_TRINKLE:
                least = -gap / h
            elif rows.duration == 0:
                least = 0.0
            else:
                # An overlap is undone gently, or it would throw the bodies apart.
                least = min(_RECOVERY * max(-gap - touching, 0.0) / h, c.length * c.frequency)
            if is_impact and restitution > 0 and gap + h * before < 0:
                least = max(rebound, least)
        require_normal_velocity(rows, i, least, is_impact)
    log_overlaps(c.log, rows)


@kernel
def _is_violated(rows: Rows, i: int, slack: float) -> bool:
    return row_velocity(rows, i, 0) + rows.offset[3 * i] < -slack


@kernel
def _set_aside_open(s: TimeStepper, h: float) -> bool:
    """Leave out the posed contacts that are open and could bounce, or be bounced against. Returns whether any is."""
    c = s.contacts
    rows = c.rows
    falling = h * c.length * c.frequency**2
    any_bounces = False
    for i in range(rows.count):
        any_bounces |= rows.active[i] != 0 and rows.restitution[i] > 0 and rows.velocity_before[3 * i] < -2 * falling
    any_waits = False
    for i in range(rows.count):
        s.waits[i] = False
        is_elastic = rows.restitution[i] > 0
        if not (rows.active[i] and (is_elastic or any_bounces)) or rows.dry_friction[i] > 0:
            continue
        opens = rows.velocity_before[3 * i] > 2 * falling
        is_apart = is_elastic and rows.gap[i] > 1e-6 * c.length and not had_load(c.solver.warm_start, rows, i)
        if (opens or is_apart) and not _is_violated(rows, i, 0.0):
            s.waits[i] = True
            rows.active[i] = False
            any_waits = True
    return any_waits


@kernel
def _waiting_one_closes(s: TimeStepper) -> bool:
    c = s.contacts
    closes = False
    for i in range(c.rows.count):
        closes |= s.waits[i] != 0 and _is_violated(c.rows, i, _TOUCHING * c.length * c.frequency)
    return closes


@kernel
def _add_to_total(s: TimeStepper) -> None:
    rows = s.contacts.rows
    for i in range(rows.count):
        if rows.active[i]:
            for row in range(3 * i, 3 * i + 3):
                s.total_impulse[row] += rows.impulse[row]


@kernel
def _keep_free_change(s: TimeStepper) -> None:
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
def _later_impacts(s: TimeStepper, t: float, y: Floats, h: float) -> int:
    """Rounds of impacts, until no contact that waits is closed. The rows are left with the sum of their impulses."""
    c = s.contacts
    rows = c.rows
    fill(s.total_impulse, 3 * rows.count)
    _add_to_total(s)
    rows.duration = 0.0
    status = OK
    effort = 0
    while effort < _MOST_EFFORT and _waiting_one_closes(s):
        _begin_round(s, y)
        pose_step(s, h)
        _set_aside_open(s, h)
        status = min(status, solve_impulses(c, t, y))
        write_speeds(c.response, y)
        log_impacts(c, t, h)
        _add_to_total(s)
        effort += 1 + struck_contacts(rows) ** 2
    if _waiting_one_closes(s):
        # The bounces that are left over are plastic.
        _begin_round(s, y)
        for i in range(rows.count):
            rows.active[i] = rows.active[i] != 0 or s.waits[i] != 0
            require_normal_velocity(rows, i, -max(rows.gap[i], 0.0) / h, False)
        status = min(status, solve_impulses(c, t, y))
        write_speeds(c.response, y)
        _add_to_total(s)
    rows.duration = h
    copy(s.total_impulse, rows.impulse, 3 * rows.count)
    for i in range(rows.count):
        rows.active[i] = rows.impulse[3 * i] != 0 or rows.dry_friction[i] > 0
    return status


@kernel
def _poisson_impact(s: TimeStepper, t: float, y: Floats, h: float) -> int:
    """Compression stops the approach. Restitution gives back e times that impulse, and any more that is needed."""
    c = s.contacts
    rows = c.rows
    s.bounced = False
    pose_step(s, h)
    for i in range(rows.count):
        if rows.active[i] and rows.restitution[i] > 0 and rows.velocity_before[3 * i] < -1e-9 * c.length * c.frequency:
            s.bounced = True
    status = OK
    if s.bounced:
        rows.duration = 0.0
        for is_compression in (True, False):
            read_speeds(c.response, y)
            keep_velocities(rows)
            if not is_compression:
                apply_restitution(c, y)
            status = min(status, solve_impulses(c, t, y))
            write_speeds(c.response, y)
            if is_compression:
                log_impacts(c, t, h)
        rows.duration = h
        keep_velocities(rows)
    return status


@kernel
def _correct_work(s: TimeStepper, t: float, y: Floats, h: float) -> None:
    """Drives and dampers work at the step's mean velocity, which contact may hold far from the free rate's."""
    rows, response = s.contacts.rows, s.contacts.response
    pushed = False
    for i in range(rows.count):
        pushed |= carries_load(rows, i)
    if not pushed:
        return
    places = response.places
    copy(y, s.trial, s.flow.size)
    for k in range(places.speeds, places.speeds + places.speed_count):
        s.trial[k] = (y[k] + s.y_before[k]) / 2
    drive_power = s.rate[places.drive_work]
    damper_power = s.rate[places.damper_work]
    call(response.free_rate, t, s.trial, s.rate)
    y[places.drive_work] += h * (s.rate[places.drive_work] - drive_power)
    y[places.damper_work] += h * (s.rate[places.damper_work] - damper_power)


@kernel
def advance(s: TimeStepper, t: float, y: Floats, _out: Floats) -> int:
    """q* = q + τ v,  v⁺ = v + h a(q*) + M⁻¹ Jᵀ λ,  q⁺ = q* + (h − τ) v⁺, where τ is h / 2 for Moreau and else 0."""
    c, h = s.contacts, s.h
    response = c.response
    at_midpoint = s.scheme == MOREAU or s.scheme == ANTICIPATING
    lead = h / 2 if at_midpoint else 0.0
    move_positions(response, t, y, lead)
    call(response.free_rate, t + lead, y, s.rate)
    if at_midpoint:
        copy(y, s.trial, s.flow.size)
        predict_speeds(response, s.rate, lead, s.trial)
        call(response.free_rate, t + lead, s.trial, s.rate)
    if find_curved_contacts(s, t + lead, y, h):
        return TOO_MANY
    c.solver.is_exact = False
    c.solver.limits_work = s.scheme != ANITESCU_POTRA
    status = OK
    if s.scheme == ANITESCU_POTRA:
        status = _poisson_impact(s, t, y, h)
    # The speeds, and all that follows them in the state.
    for k in range(response.places.speeds, s.flow.size):
        y[k] += h * s.rate[k]
    read_speeds(response, y)
    pose_step(s, h)
    any_waits = at_midpoint and _set_aside_open(s, h)
    if any_waits:
        _keep_free_change(s)
    status = min(status, solve_impulses(c, t, y))
    write_speeds(response, y)
    log_impacts(c, t + lead, h)
    if any_waits and _waiting_one_closes(s):
        status = min(status, _later_impacts(s, t + lead, y, h))
    if s.does_work:
        _correct_work(s, t + lead, y, h)
    write_forces(c.forces, c.rows, c.search.scene, s.mean_forces)
    move_positions(response, t, y, h - lead)
    return status


@kernel
def step(s: TimeStepper, limit: float, _y: Floats, _out: Floats) -> int:
    rechoose_rows(s.flow, s.t, s.y)
    copy(s.y, s.y_before, s.flow.size)
    if s.restarted:
        drop_events_after(s.contacts.log, s.t)
        forget_credit(s.contacts.solver.passivity)
    s.restarted = False
    t = next_time(s, limit)
    s.h = t - s.t
    status = invoke(s.advance, s, s.t, s.y, s.y)
    s.contacts.solver.passivity.at_start = False
    if status == OK:
        status = check_bounds(s)
    if status == OK and not project_state(s.flow, t, s.y):
        status = LEFT_MANIFOLD
    if status == OK:
        s.evaluations += 1
        accept(s, t)
    else:
        copy(s.y_before, s.y, s.flow.size)
    return status


@kernel
def interpolate(s: Stepper, t: float, _y: Floats, out: Floats) -> int:
    share = (t - s.t_before) / (s.t - s.t_before)
    for i in range(s.flow.size):
        out[i] = s.y_before[i] + share * (s.y[i] - s.y_before[i])
    return 0


@kernel
def show(s: TimeStepper, t: float, y: Floats, _out: Floats) -> int:
    """The mean forces of the last step. Before the first, a step is tried and thrown away."""
    log, forces = s.contacts.log, s.contacts.forces
    if s.restarted:
        event_count, unconverged = log.event_count, log.unconverged
        copy(y, s.y_before, s.flow.size)
        s.h = s.dt
        forget_credit(s.contacts.solver.passivity)
        invoke(s.advance, s, t, s.y_before, y)
        log.event_count, log.unconverged = event_count, unconverged
    copy(s.mean_forces, forces.inputs, forces.size)
    return 0


AnyTimeStepper = TypeVar("AnyTimeStepper", bound=TimeStepper)


def time_stepper(
    problem: ContactProblem,
    flow: Flow,
    scheme: int,
    kind: type[AnyTimeStepper],
    entry: Callable[[AnyTimeStepper, float, Floats, Floats], int],
) -> AnyTimeStepper:
    """A stepper of this kind, with `entry` as its `advance`."""
    s = kind(step=compiled(step), interpolate=compiled(interpolate), show=compiled(show), advance=compiled(entry))
    s.flow = flow
    s.scheme = scheme
    s.problem = problem
    s.contacts = problem.contacts
    s.does_work = stepping.does_work(problem.system.cartesian)
    s.rate, s.trial = np.zeros((2, flow.size))
    rows = problem.contacts.rows
    s.curvature = make_curvature(rows)
    s.waits = np.zeros(rows.capacity)
    s.free_change, s.total_impulse = np.zeros((2, 3 * rows.capacity))
    s.mean_forces = np.zeros(problem.contacts.forces.size)
    return s


def _build(scheme: int, system: System, flow: Flow, options: Mapping[str, float]) -> Stepper:
    if scheme == MOREAU:
        problem = ContactProblem(system)
        problem.contacts.solver.most_sweeps = int(options.get("iterations", SWEEPS))
    else:
        problem = ContactProblem(system, facets=2 if system.model.dimensions == 2 else int(options.get("facets", 8)))
    return time_stepper(problem, flow, ANTICIPATING if options.get("anticipate") else scheme, TimeStepper, advance)


_FACETS = {"facets": Option("of the friction cone in 3D, 8 by default", 3, 256, whole=True)}
_MOREAU = {
    "anticipate": Option("1 adds a gap term, so that bodies stop at the surface", choices=(0, 1)),
    "iterations": Option(f"the most sweeps over a large island, {SWEEPS} by default", 1, 1e6, whole=True),
}
TIME_STEPPING_METHODS = (
    nonsmooth_method(
        "stewart-trinkle", 1, partial(_build, STEWART_TRINKLE), _FACETS, honours=ALL_FEATURES - {Feature.RESTITUTION}
    ),
    nonsmooth_method("anitescu-potra", 1, partial(_build, ANITESCU_POTRA), _FACETS),
    nonsmooth_method("moreau-jean", 1, partial(_build, MOREAU), _MOREAU),
)
