"""DOP853 between located contact events, with time-stepping for the stretches where events won't do."""

from collections.abc import Mapping

import numpy as np

from holonom.codegen.kernels import call, compiled, copy, kernel
from holonom.codegen.structs import Floats, invoke
from holonom.collision.vectors import dot, load, norm
from holonom.contact.contacts import Contacts, solve_impulses
from holonom.contact.coulomb import solve_round_cone
from holonom.contact.forces import write_forces
from holonom.contact.log import IMPACT, LIFT_OFF, SLIP, STICK, drop_events_after, log_event, log_overlaps
from holonom.contact.nodes import surface_speed
from holonom.contact.passivity import forget_credit
from holonom.contact.problem import ContactProblem
from holonom.contact.response import read_speeds, write_speeds
from holonom.contact.rows import keep_velocities, require_normal_velocity, struck_contacts, velocity
from holonom.contact.search import fill_rows
from holonom.contact.solver import TOO_MANY, solve
from holonom.methods import contact_modes, explicit, time_stepping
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
    rest_speed_at,
    slip_of,
)
from holonom.methods.contact_stepper import ANTICIPATING, ContactStepper, TimeStepper
from holonom.methods.crowding import (
    FEW_MOVING,
    Crowding,
    chatters,
    fastest_pace,
    is_costly,
    is_crowded,
    make_crowding,
    many_have_moved,
    moving_nodes,
    note_event,
)
from holonom.methods.explicit import DOP853, explicit_stepper
from holonom.methods.method import nonsmooth_method
from holonom.methods.stepper import NEEDS_CODE, OK, Stepper, StepSettings
from holonom.methods.time_stepping import advance, time_stepper
from holonom.system.flow import Flow, project_state
from holonom.system.system import System

NO_EVENT = -1
# Times are in units of one over the contacts' pace.
_HANDED_TIME = 0.5
_HANDED_STEP = 1e-3
_SHORT_TRY = 2.0
_LONGEST_CROWD_STEP = 0.25
_MANY_CLOSED = 64  # contacts, for which _HANDED_STEP is too costly
_SLOWEST_BOUNCE = 1e-6  # of the size times the frequency. Its height is near the rounding of a gap
_MOST_EFFORT = 20_000  # on the impacts at one instant, each of which counts as the square of its contacts


class EventDriven(ContactStepper):
    smooth: Stepper  # integrates `modes`
    fallback: TimeStepper
    modes: Modes
    shown_modes: Modes  # for a row at the end of a step, where `modes` may have ceased to hold
    crowding: Crowding
    state: Floats  # (states,) scratch: a state within the step, or a rate
    thinnest: float  # how far two shapes may move between two searches, in m
    crowd_step: float  # that of `fallback` where many bodies crowd, in s. With 0, a crowd too goes by events
    tries: int  # that the last step by events took
    stepping_until: float  # the time up to which `fallback` takes the steps, in s
    stretch: float  # for how long it last took over, in s
    was_stepped: int  # whether it took the last one
    event_kind: int  # the last that `_has_event` found, or NO_EVENT
    event_contact: int  # its contact among the rows
    chained_impacts: int  # how often in this run an impact has set off another at the same instant
    safe_time: float  # for so long after the last search no gap can close, in s

    def compile_rest(self) -> None:
        self.fallback.advance = compiled(advance)

    def start(self, t: float, y: np.ndarray, settings: StepSettings) -> None:
        length, frequency = self.contacts.length, self.contacts.frequency
        self.smooth.flow.least_speed = max(self.flow.least_speed, 0.01 * frequency)
        for modes in (self.modes, self.shown_modes):
            modes.rest_speed = min(max(300 * (settings.tol or 1e-9), 1e-8), 1e-4) * length * frequency
            modes.step = np.inf
        self.smooth.start(t, y, settings)
        self.fallback.start(t, y, StepSettings(settings.dt or _HANDED_STEP / frequency, None, settings.span, np.inf))
        self.crowding.clear(t)
        self.crowd_step = self.stretch = 0.0
        self.stepping_until = -np.inf
        self.was_stepped = False
        self.event_kind = NO_EVENT
        self.chained_impacts = 0
        self.tries = 1
        super().start(t, y, settings)


@kernel
def _pose_impact(s: EventDriven, may_bounce: bool) -> float:
    """uₙ⁺ ≥ −e uₙ⁻ at the touching contacts. Returns the fastest approach, over the speed that is none there.

    A bounce too slow to see is none. Where one is, a contact that opens takes no part, since to push on it adds energy.
    """
    c, m = s.contacts, s.modes
    rows = c.rows
    hardest = 0.0
    bounces = False
    for i in range(rows.count):
        approach, rest_speed = -rows.velocity_before[3 * i], rest_speed_at(m, i)
        rows.active[i] = rows.gap[i] < m.rest_speed / c.frequency
        rebound = rows.restitution[i] * approach
        if not may_bounce or rebound <= max(3 * rest_speed, _SLOWEST_BOUNCE * c.length * c.frequency):
            rebound = 0.0
        if rows.active[i]:
            hardest = max(hardest, approach / rest_speed)
            bounces |= rebound > 0
        require_normal_velocity(rows, i, rebound, approach > 100 * rest_speed)
    if bounces:
        for i in range(rows.count):
            if rows.velocity_before[3 * i] > rest_speed_at(m, i):
                rows.active[i] = False
    return hardest


@kernel
def _impact(s: EventDriven) -> int:
    """Newton's law and Coulomb's at all touching contacts at once, and again for as long as that closes others."""
    c = s.contacts
    rows = c.rows
    # This leaves the factors of the pose for the solver.
    call(c.response.free_rate, s.t, s.y, s.state)
    if find_near_contacts(c, s.t, s.y, 0.0, 0.0):
        return TOO_MANY
    log_overlaps(c.log, rows)
    rows.duration = 0.0
    c.solver.is_exact = c.solver.limits_work = True
    effort = 0
    while True:
        keep_velocities(rows)
        may_bounce = effort < _MOST_EFFORT
        hardest = _pose_impact(s, may_bounce)
        if hardest <= 0.3:
            return OK
        if effort > 0 and hardest > 1e3:
            s.chained_impacts += 1
        forget_credit(c.solver.passivity)
        status = solve_impulses(c, s.t, s.y)
        left_out = False
        for i in range(rows.count):
            approach = -rows.velocity_before[3 * i]
            left_out |= not rows.active[i] and rows.gap[i] < s.modes.rest_speed / c.frequency
            if rows.active[i] and approach > 30 * rest_speed_at(s.modes, i):
                log_event(c.log, rows, c.search.scene, s.t, IMPACT, i, approach)
        write_speeds(c.response, s.y)
        if status != OK or not left_out or not may_bounce or c.solver.gave_up:
            return status
        read_speeds(c.response, s.y)
        effort += 1 + struck_contacts(rows) ** 2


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
        rest_speed = rest_speed_at(m, i)
        kind = NO_EVENT
        if mode == OPEN:
            clearance = rows.gap[i] - (0.0 if k == UNLISTED else m.overlap[k]) + 1e-14 * c.length
            if clearance < 0 and (u[0] < 0 or clearance < -m.rest_speed / c.frequency):
                kind = IMPACT
            if u[0] < 0:
                # Following the tangent finds even a graze.
                s.safe_time = min(s.safe_time, max(clearance / -u[0], horizon / 32))
        elif abs(u[0]) > 3 * rest_speed:
            kind = LIFT_OFF if u[0] > 0 else IMPACT
        elif mode == STUCK and norm(slip) > 3 * rest_speed:
            kind = SLIP
        elif mode == SLIDING and k != UNLISTED and dot(slip, load(m.heading, 3 * k)) < 0.1 * rest_speed:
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
    m.failed = False
    copy(s.y, smooth.y, s.flow.size)
    smooth.t = s.t
    smooth.restarted = True
    smooth.taken = int((s.t - smooth.origin) / smooth.dt + 1e-7) if smooth.dt > 0 else 0
    smooth.max_step = min(s.max_step, 100 * s.thinnest / _top_speed(c, s.y))
    status = invoke(smooth.step, smooth, limit, s.y, s.y)
    s.tries = 1 + max(smooth.rejected - s.rejected, 0)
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
        speed = norm(velocity(c.rows, s.event_contact))
        veers = kind == STICK and not speed < 3 * rest_speed_at(m, s.event_contact)
        note_event(s.crowding, t, s.event_contact)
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
    if s.crowding.has_crowded:
        # These steps are long, so they end at the rows' times.
        fallback.origin = 0.0
        fallback.taken = int(s.t / fallback.dt + 0.01)
    status = invoke(fallback.step, fallback, limit, s.y, s.y)
    copy(fallback.y, s.y, s.flow.size)
    s.handed_time += fallback.t - s.t
    s.handed_step = max(s.handed_step, fallback.t - s.t)
    s.t = fallback.t
    s.culprit = fallback.culprit
    return status


@kernel
def _hand_over(s: EventDriven) -> None:
    """Give the next stretch to time-stepping: at a fine step, or at that of a crowd where there are many bodies."""
    c, m = s.contacts, s.modes
    find_near_contacts(c, s.t, s.y, 0.0, 0.0)
    pace = fastest_pace(c)
    fails_soon = s.crowding.has_crowded and s.t < s.stepping_until + _SHORT_TRY / c.frequency
    are_many = moving_nodes(m) > FEW_MOVING and many_have_moved(s.crowding)
    if s.crowd_step > 0 and (are_many or is_costly(s.crowding) or m.closed > _MANY_CLOSED):
        s.crowding.has_crowded = True
    if s.crowding.has_crowded:
        s.fallback.dt = min(s.crowd_step, _LONGEST_CROWD_STEP / pace)
        # Each try at events that soon fails makes the wait for the next twice as long.
        s.stretch = 2 * s.stretch if fails_soon else _HANDED_TIME / c.frequency
    else:
        s.fallback.dt = s.dt if s.dt > 0 else _HANDED_STEP / pace
        s.stretch = _HANDED_TIME / pace
    s.stepping_until = s.t + s.stretch
    s.fallback.restarted = True
    s.crowding.chatter_steps = 0
    s.crowding.crowd_work = 0.0
    s.crowding.crowd_tries = 0
    if s.handed_over == 0:
        s.first_handed = s.t
    s.handed_over += 1


@kernel
def _step_by_events(s: EventDriven, limit: float) -> bool:
    """False if events won't do here."""
    c, m = s.contacts, s.modes
    find_near_contacts(c, s.t, s.y, 0.0, 0.0)
    m.step = s.dt if s.dt > 0 else s.smooth.h
    classify(m)
    if s.dt == 0 and chatters(s.crowding, s.t):
        return False
    if s.crowd_step > 0 and is_crowded(s.crowding, s.t, s.y, s.tries):
        return False
    return _smooth_step(s, limit)


@kernel
def step(s: EventDriven, limit: float, _y: Floats, _out: Floats) -> int:
    c, start = s.contacts, s.t
    if s.restarted:
        drop_events_after(c.log, s.t)
        s.fallback.restarted = True
    if s.was_stepped and s.crowding.has_crowded and s.t >= s.stepping_until:
        read_speeds(c.response, s.y)
        if moving_nodes(s.modes) > FEW_MOVING:
            s.stepping_until = s.t + _HANDED_TIME / c.frequency
    if s.t >= s.stepping_until:
        if s.restarted or s.was_stepped:
            _impact(s)
        if not _step_by_events(s, limit):
            _hand_over(s)
    s.restarted = False
    if start < s.stepping_until and not s.fallback.advance:
        return NEEDS_CODE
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
    """Within a step its own modes hold, even where the interpolant is a little off a closed contact."""
    if s.was_stepped:
        return invoke(s.fallback.show, s.fallback, t, y, out)
    c, modes = s.contacts, s.modes
    if s.restarted or not s.t_before < t < s.t:
        modes = s.shown_modes
        find_near_contacts(c, t, y, 0.0, 0.0)
        classify(modes)
    modes.failed = False
    call(modes, t, y, s.state)
    write_forces(c.forces, c.rows, c.search.scene, c.forces.inputs)
    return 0


def _build(system: System, flow: Flow, _options: Mapping[str, float]) -> Stepper:
    problem = ContactProblem(system)
    s = EventDriven(step=compiled(step), interpolate=compiled(interpolate), show=compiled(show), flow=flow)
    s.problem = problem
    s.contacts = s.problem.contacts
    s.modes = contact_modes.make_modes(s.contacts)
    s.shown_modes = contact_modes.make_modes(s.contacts)
    s.crowding = make_crowding(s.modes)
    in_modes = Flow(**{name: getattr(flow, name) for name in Flow.fields} | {"rate": system.sliding_rate(s.modes)})
    s.smooth = explicit_stepper(DOP853, in_modes)
    s.fallback = time_stepper(s.problem, flow, ANTICIPATING, TimeStepper, None)
    s.state = np.zeros(flow.size)
    s.thinnest = min(s.problem.shapes.thinnest_pair, system.length)
    return s


# Those that Numba types soonest come first, so that LLVM has work while it types the two large ones.
_KERNELS = (solve_round_cone, contact_modes.rate, show, time_stepping.step, explicit.step, solve, step, fill_rows)
EVENT_DRIVEN = nonsmooth_method("event-driven", 8, _build, adaptive=True, kernels=_KERNELS)
