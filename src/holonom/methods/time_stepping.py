"""Time-stepping for contact: one complementarity problem in velocities for each step, and no events.

Moreau and Jean: forces and contacts at the midpoint, the round cone, and Newton's law on the contacts that are closed.
Stewart and Trinkle (1996): the linearised gap at the end of the step is not negative.
Anitescu and Potra (1997): closed contacts at velocity level, after an impact's phases of compression and restitution.

Joints enter through the Schur complement, and are projected after the step.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeVar

import numpy as np

from holonom.codegen.kernels import call, compiled, copy, fill, kernel
from holonom.codegen.structs import Floats, invoke
from holonom.collision.vectors import add_scaled, dot, load, store, sub
from holonom.contact.contacts import apply_restitution, log_impacts, solve_impulses
from holonom.contact.curvature import make_curvature
from holonom.contact.forces import write_forces
from holonom.contact.log import drop_events_after
from holonom.contact.passivity import forget_credit
from holonom.contact.problem import ContactProblem
from holonom.contact.response import move_positions, predict_speeds, read_speeds, write_speeds
from holonom.contact.rows import (
    carries_load,
    keep_velocities,
    velocity,
)
from holonom.contact.solver import TOO_MANY
from holonom.equations import stepping
from holonom.methods.contact_stepper import (
    ANITESCU_POTRA,
    ANTICIPATING,
    MOREAU,
    STEWART_TRINKLE,
    ContactStepper,
    TimeStepper,
)
from holonom.methods.first_impacts import has_drifted_in, strike_at_start
from holonom.methods.method import ALL_FEATURES, Feature, Option, nonsmooth_method
from holonom.methods.split_impacts import make_split_impact, solve_whole_impacts
from holonom.methods.step_contacts import (
    find_curved_contacts,
    has_outrun_search,
    keep_free_change,
    later_impacts,
    pose_step,
    set_aside_open,
    waiting_one_closes,
)
from holonom.methods.stepper import LEFT_MANIFOLD, OK, Stepper, accept, check_bounds, next_time
from holonom.system.flow import Flow, project_state, rechoose_rows, step_user_states
from holonom.system.system import System

VECTORIZE = True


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
                copy(rows.impulse, s.total_impulse, 3 * rows.count)
                copy(rows.velocity_before, s.approach, 3 * rows.count)
        # The log gets the approach before the compression, and the impulse of the whole impact.
        copy(s.approach, rows.velocity_before, 3 * rows.count)
        c.jump_energy = 0.0
        for i in range(rows.count):
            whole = add_scaled(load(rows.impulse, 3 * i), 1.0, load(s.total_impulse, 3 * i))
            store(rows.impulse, 3 * i, add_scaled(whole, rows.restitution[i] * s.total_impulse[3 * i], (1.0, 0.0, 0.0)))
            if rows.active[i]:
                c.jump_energy += dot(load(rows.impulse, 3 * i), sub(velocity(rows, i), load(s.approach, 3 * i))) / 2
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
    at_midpoint = s.at_midpoint != 0
    lead = h / 2 if at_midpoint else 0.0
    if s.strikes_first and strike_at_start(s, t, y, h) != OK:
        return TOO_MANY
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
    # The speeds, and all that follows them in the state. The user's states have a step of their own.
    for k in range(response.places.speeds, s.flow.controlled - s.flow.user_states):
        y[k] += h * s.rate[k]
    for k in range(s.flow.controlled, s.flow.size):
        y[k] += h * s.rate[k]
    read_speeds(response, y)
    pose_step(s, h)
    any_waits = at_midpoint and set_aside_open(s, h)
    if any_waits:
        keep_free_change(s)
    if s.scheme == ANTICIPATING:
        status = min(status, solve_whole_impacts(s.split, c, t, y))
    else:
        status = min(status, solve_impulses(c, t, y))
    write_speeds(response, y)
    log_impacts(c, t + lead, h)
    if any_waits and waiting_one_closes(s):
        status = min(status, later_impacts(s, t + lead, y, h))
    if s.does_work:
        _correct_work(s, t + lead, y, h)
    write_forces(c.forces, c.rows, c.search.scene, s.mean_forces)
    if s.strikes_first:
        for k in range(c.forces.size):
            s.mean_forces[k] += s.first_forces[k]
    move_positions(response, t, y, h - lead)
    return status


@kernel
def _advance_with_care(s: TimeStepper) -> int:
    """A blow on a lever swings its far end faster than any search foresees. The step is then taken once more.

    So is one that begins with an impact.
    """
    log, status = s.contacts.log, OK
    split_count, event_count, overlap = s.split.count, log.event_count, log.deepest_overlap
    for attempt in range(2):
        s.contacts.jump_energy = 0.0
        step_user_states(s.flow, s.t, s.h / 2, s.y)
        status = invoke(s.advance, s, s.t, s.y, s.y)
        if attempt > 0:
            s.is_retaken = s.strikes_first = False
            fill(s.struck_speed, s.contacts.rows.nodes.count)
            break
        if status != OK or not (s.scheme == ANTICIPATING or s.scheme == STEWART_TRINKLE):
            break
        s.strikes_first = has_drifted_in(s)
        if not (has_outrun_search(s) or s.strikes_first):
            break
        s.is_retaken, s.split.count = True, split_count
        log.event_count, log.deepest_overlap = event_count, overlap
        copy(s.y_before, s.y, s.flow.size)
    step_user_states(s.flow, s.t + s.h / 2, s.h / 2, s.y)
    return status


@kernel
def step(s: TimeStepper, limit: float, _y: Floats, _out: Floats) -> int:
    rechoose_rows(s.flow, s.t, s.y)
    copy(s.y, s.y_before, s.flow.size)
    if s.restarted:
        drop_events_after(s.contacts.log, s.t)
        forget_credit(s.contacts.solver.passivity)
        s.split.count = 0
    s.restarted = False
    t = next_time(s, limit)
    s.h = t - s.t
    status = _advance_with_care(s)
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
def interpolate(s: ContactStepper, t: float, _y: Floats, out: Floats) -> int:
    """A share σ of the impulses changes the speeds by σ Δv, so it does the work σ W − σ (1 − σ) λ · Δu / 2."""
    c = s.contacts
    share = (t - s.t_before) / (s.t - s.t_before)
    for i in range(s.flow.size):
        out[i] = s.y_before[i] + share * (s.y[i] - s.y_before[i])
    dip = share * (1 - share) * c.jump_energy
    out[c.response.places.impact_work] -= dip
    c.log.deepest_dip = max(c.log.deepest_dip, dip)
    return 0


@kernel
def show(s: TimeStepper, t: float, y: Floats, _out: Floats) -> int:
    """The mean forces of the last step. Before the first, a step is tried and thrown away."""
    log, forces = s.contacts.log, s.contacts.forces
    if s.restarted:
        event_count, unconverged = log.event_count, log.unconverged
        copy(y, s.y_before, s.flow.size)
        s.h, s.split.count = s.dt, 0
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
    entry: Callable[[AnyTimeStepper, float, Floats, Floats], int] | None,
) -> AnyTimeStepper:
    """A stepper of this kind, with `entry` as its `advance`, unless that is compiled later."""
    s = kind(step=compiled(step), interpolate=compiled(interpolate), show=compiled(show))
    s.advance = 0 if entry is None else compiled(entry)
    s.flow = flow
    problem.system.prepare_state_step(flow)
    s.scheme = scheme
    # Half a step along a straight line would strain a stiff beam that turns, and the rows would show that force.
    s.at_midpoint = scheme in (MOREAU, ANTICIPATING) and not problem.system.extras.beam_step
    s.problem = problem
    s.contacts = problem.contacts
    s.does_work = stepping.does_work(problem.system.cartesian)
    s.rate, s.trial = np.zeros((2, flow.size))
    rows = problem.contacts.rows
    s.curvature = make_curvature(rows)
    s.split = make_split_impact(rows)
    s.struck_speed = np.zeros(rows.nodes.count)
    s.waits = np.zeros(rows.capacity)
    s.free_change, s.total_impulse, s.approach = np.zeros((3, 3 * rows.capacity))
    s.mean_forces, s.first_forces = np.zeros((2, problem.contacts.forces.size))
    return s


def _build(scheme: int, system: System, flow: Flow, options: Mapping[str, float]) -> Stepper:
    problem = ContactProblem(system, facets=2 if system.model.dimensions == 2 else int(options.get("facets", 8)))
    return time_stepper(problem, flow, scheme, TimeStepper, advance)


_FACETS = {"facets": Option("the sides of the friction cone in 3D, 8 by default", 3, 256, whole=True)}
TIME_STEPPING_METHODS = (
    nonsmooth_method(
        "stewart-trinkle", 1, partial(_build, STEWART_TRINKLE), _FACETS, honours=ALL_FEATURES - {Feature.RESTITUTION}
    ),
    nonsmooth_method("anitescu-potra", 1, partial(_build, ANITESCU_POTRA), _FACETS),
)
