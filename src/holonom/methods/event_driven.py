"""DOP853 between located contact events, with time-stepping for the stretches where events won't do."""

from collections.abc import Mapping

import numpy as np

from holonom.codegen.kernels import call, compiled, copy, kernel
from holonom.codegen.structs import Floats, invoke
from holonom.collision.vectors import dot, load, norm
from holonom.contact.contacts import Contacts, solve_impulses
from holonom.contact.forces import write_forces
from holonom.contact.log import IMPACT, LIFT_OFF, SLIP, STICK, log_event, log_overlaps
from holonom.contact.nodes import surface_speed
from holonom.contact.problem import ContactProblem
from holonom.contact.response import read_speeds, write_speeds
from holonom.contact.rows import keep_velocities, require_normal_velocity, velocity
from holonom.contact.solver import TOO_MANY
from holonom.methods import contact_modes
from holonom.methods.contact_modes import (
    OPEN,
    SLIDING,
    STUCK,
    UNLISTED,
    Modes,
    classify,
    find_near_contacts,
    listed_at,
    mode_of,
    slip_of,
)
from holonom.methods.explicit import DOP853, explicit_stepper
from holonom.methods.method import nonsmooth_method
from holonom.methods.stepper import OK, Stepper, StepSettings
from holonom.methods.time_stepping import ANTICIPATING, ContactStepper, TimeStepper, advance, time_stepper
from holonom.system.flow import Flow, project_state
from holonom.system.system import System

NO_EVENT = -1
# Times are in units of one over the contacts' typical frequency.
_MOST_IN_WINDOW = 600  # more steps than this within _WINDOW hand over to time-stepping
_WINDOW = 0.05
_HANDED_TIME = 0.5
_HANDED_STEP = 1e-3
_SLOWEST_BOUNCE = 1e-6  # of the size times the frequency. Its height is near the rounding of a gap


class EventDriven(ContactStepper):
    smooth: Stepper  # integrates `modes`
    fallback: TimeStepper
    modes: Modes
    state: Floats  # (states,) scratch: a state within the step, or a rate
    thinnest: float  # how far two shapes may move between two searches, in m
    stepping_until: float  # the time up to which `fallback` takes the steps, in s
    was_stepped: int  # whether it took the last one
    window_start: float  # in s
    window_steps: int  # since then
    event_kind: int  # the last that `_has_event` found, or NO_EVENT
    event_contact: int  # its contact among the rows
    safe_time: float  # for so long after the last search no gap can close, in s

    def start(self, t: float, y: np.ndarray, settings: StepSettings) -> None:
        length, frequency = self.contacts.length, self.contacts.frequency
        self.smooth.flow.least_speed = max(self.flow.least_speed, 0.01 * frequency)
        self.modes.rest_speed = min(max(300 * (settings.tol or 1e-9), 1e-8), 1e-4) * length * frequency
        self.smooth.start(t, y, settings)
        self.fallback.start(t, y, StepSettings(settings.dt or _HANDED_STEP / frequency, None, settings.span, np.inf))
        self.stepping_until = -np.inf
        self.was_stepped = False
        self.window_start = t
        self.window_steps = 0
        super().start(t, y, settings)


@kernel
def _impact(s: EventDriven) -> int:
    """Newton's law uₙ⁺ ≥ −e uₙ⁻ and Coulomb's, at all touching contacts at once. A bounce too slow to see is none."""
    c, rest_speed = s.contacts, s.modes.rest_speed
    rows = c.rows
    # This leaves the factors of the pose for the solver.
    call(c.response.free_rate, s.t, s.y, s.state)
    if find_near_contacts(c, s.t, s.y, 0.0, 0.0):
        return TOO_MANY
    keep_velocities(rows)
    log_overlaps(c.log, rows)
    slowest_bounce = max(3 * rest_speed, _SLOWEST_BOUNCE * c.length * c.frequency)
    hit = False
    for i in range(rows.count):
        approach = -rows.velocity_before[3 * i]
        rows.active[i] = rows.gap[i] < rest_speed / c.frequency
        if rows.active[i] and approach > 0.3 * rest_speed:
            hit = True
        rebound = rows.restitution[i] * approach
        require_normal_velocity(rows, i, rebound if rebound > slowest_bounce else 0.0, approach > 100 * rest_speed)
    if not hit:
        return OK
    rows.duration = 0.0
    status = solve_impulses(c, s.t, s.y)
    write_speeds(c.response, s.y)
    for i in range(rows.count):
        approach = -rows.velocity_before[3 * i]
        if rows.active[i] and approach > 30 * rest_speed:
            log_event(c.log, rows, c.search.scene, s.t, IMPACT, i, approach)
    return status


@kernel
def _has_event(s: EventDriven, t: float, horizon: float) -> bool:
    """Whether a mode of the step fails to hold at t."""
    c, m = s.contacts, s.modes
    rows = c.rows
    invoke(s.smooth.interpolate, s.smooth, t, s.state, s.state)
    find_near_contacts(c, t, s.state, 0.0, horizon)
    s.safe_time = horizon
    for i in range(rows.count):
        k = listed_at(m, i)
        mode = mode_of(m, i, k)
        u = velocity(rows, i)
        slip = slip_of(rows, i, u)
        kind = NO_EVENT
        if mode == OPEN:
            clearance = rows.gap[i] - (0.0 if k == UNLISTED else m.overlap[k]) + 1e-14 * c.length
            if clearance < 0 and (u[0] < 0 or clearance < -m.rest_speed / c.frequency):
                kind = IMPACT
            if u[0] < 0:
                # Following the tangent finds even a graze.
                s.safe_time = min(s.safe_time, max(clearance / -u[0], horizon / 32))
        elif abs(u[0]) > 3 * m.rest_speed:
            kind = LIFT_OFF if u[0] > 0 else IMPACT
        elif mode == STUCK and norm(slip) > 3 * m.rest_speed:
            kind = SLIP
        elif mode == SLIDING and k != UNLISTED and dot(slip, load(m.heading, 3 * k)) < 0.1 * m.rest_speed:
            kind = STICK
        if kind != NO_EVENT:
            s.event_kind = kind
            s.event_contact = i
            return True
    return False


@kernel
def _top_speed(c: Contacts, y: Floats) -> float:
    read_speeds(c.response, y)
    speed = 1e-300
    for node in range(c.rows.nodes.count):
        speed = max(speed, surface_speed(c.rows.nodes, node))
    return speed


@kernel
def _first_event(s: EventDriven) -> float:
    """The end of the smooth stepper's step, or else the time of its first event, by bisection."""
    low, end = s.t, s.smooth.t
    speed = max(_top_speed(s.contacts, s.y), _top_speed(s.contacts, s.smooth.y))
    horizon = min((end - low) / 6, max(0.4 * s.thinnest / speed, (end - low) / 4096))
    s.safe_time = horizon / 32
    s.event_kind = NO_EVENT
    while low < end:
        high = min(max(low + s.safe_time, low + 4e-16 * abs(low)), end)
        if _has_event(s, high, horizon):
            middle = (low + high) / 2
            while low < middle < high and high - low > 1e-15 * horizon:
                if _has_event(s, middle, 0.0):
                    high = middle
                else:
                    low = middle
                middle = (low + high) / 2
            _has_event(s, high, 0.0)
            return high
        low = high
    return end


@kernel
def _smooth_step(s: EventDriven, limit: float) -> bool:
    """One step in the present modes, which ends at its first event. False if none could be taken."""
    c, m, smooth = s.contacts, s.modes, s.smooth
    find_near_contacts(c, s.t, s.y, 0.0, 0.0)
    classify(m)
    m.failed = False
    copy(s.y, smooth.y, s.flow.size)
    smooth.t = s.t
    smooth.restarted = True
    smooth.taken = int((s.t - smooth.origin) / smooth.dt + 1e-7) if smooth.dt > 0 else 0
    smooth.max_step = min(s.max_step, 100 * s.thinnest / _top_speed(c, s.y))
    status = invoke(smooth.step, smooth, limit, s.y, s.y)
    s.rejected = smooth.rejected
    s.evaluations = smooth.evaluations
    s.culprit = smooth.culprit
    s.h = smooth.h
    if status != OK or m.failed:
        return False
    t = _first_event(s)
    kind = s.event_kind
    if kind == NO_EVENT:
        copy(smooth.y, s.y, s.flow.size)
    else:
        copy(s.state, s.y, s.flow.size)
        # An impact is logged when it is resolved, and a slip that only veers hasn't stuck.
        veers = kind == STICK and not norm(velocity(c.rows, s.event_contact)) < 3 * m.rest_speed
        if kind != IMPACT and not veers:
            log_event(c.log, c.rows, c.search.scene, t, kind, s.event_contact, 0.0)
        project_state(s.flow, t, s.y)
        smooth.h = min(smooth.h, max(8 * (t - s.t), 1e-4 / c.frequency))
    s.t = t
    return True


@kernel
def _fallback_step(s: EventDriven, limit: float) -> int:
    fallback = s.fallback
    copy(s.y, fallback.y, s.flow.size)
    fallback.t = fallback.origin = s.t
    fallback.taken = 0
    status = invoke(fallback.step, fallback, limit, s.y, s.y)
    copy(fallback.y, s.y, s.flow.size)
    s.handed_time += fallback.t - s.t
    s.t = fallback.t
    s.culprit = fallback.culprit
    s.window_steps = 0
    return status


@kernel
def step(s: EventDriven, limit: float, _y: Floats, _out: Floats) -> int:
    start, frequency = s.t, s.contacts.frequency
    if s.restarted or (s.was_stepped and s.t >= s.stepping_until):
        _impact(s)
    s.restarted = False
    s.window_steps += 1
    if s.t - s.window_start > _WINDOW / frequency or s.dt > 0:
        s.window_start = s.t
        s.window_steps = 0
    if s.t >= s.stepping_until and (s.window_steps > _MOST_IN_WINDOW or not _smooth_step(s, limit)):
        s.stepping_until = s.t + _HANDED_TIME / frequency
        s.handed_over += 1
    s.was_stepped = start < s.stepping_until
    status = _fallback_step(s, limit) if s.was_stepped else _impact(s)
    s.t_before = start
    if status == OK:
        s.steps += 1
    return status


@kernel
def interpolate(s: EventDriven, t: float, y: Floats, out: Floats) -> int:
    if s.was_stepped:
        return invoke(s.fallback.interpolate, s.fallback, t, y, out)
    return invoke(s.smooth.interpolate, s.smooth, t, y, out)


@kernel
def show(s: EventDriven, t: float, y: Floats, out: Floats) -> int:
    if s.was_stepped:
        return invoke(s.fallback.show, s.fallback, t, y, out)
    c = s.contacts
    find_near_contacts(c, t, y, 0.0, 0.0)
    classify(s.modes)
    call(s.modes, t, y, s.state)
    write_forces(c.forces, c.rows, c.search.scene, c.forces.inputs)
    return 0


def _build(system: System, flow: Flow, _options: Mapping[str, float]) -> Stepper:
    s = EventDriven(step=compiled(step), interpolate=compiled(interpolate), show=compiled(show), flow=flow)
    s.problem = ContactProblem(system)
    s.contacts = s.problem.contacts
    s.modes = Modes(code=compiled(contact_modes.rate), contacts=s.contacts)
    contact_modes.allocate_modes(s.modes)
    in_modes = Flow(**{name: getattr(flow, name) for name in Flow.fields} | {"rate": system.sliding_rate(s.modes)})
    s.smooth = explicit_stepper(DOP853, in_modes)
    s.fallback = time_stepper(s.problem, flow, ANTICIPATING, TimeStepper, advance)
    s.state = np.zeros(flow.size)
    s.thinnest = min(s.problem.shapes.thinnest_pair, system.length)
    return s


EVENT_DRIVEN = nonsmooth_method("event-driven", 8, _build, adaptive=True)
