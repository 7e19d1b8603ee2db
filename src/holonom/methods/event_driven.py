"""DOP853 between located contact events, with time-stepping for the stretches where events won't do."""

from typing import Any

import numpy as np

from holonom.codegen.kernels import call, compiled, copy, kernel
from holonom.codegen.structs import Floats, invoke, shifted
from holonom.collision.vectors import dot, load, norm, store
from holonom.contact.contacts import (
    IMPACT,
    LIFT_OFF,
    SLIP,
    STICK,
    node_speed,
    note_event,
    publish,
    read_speeds,
    velocities,
    write_speeds,
)
from holonom.contact.impulses import TOO_MANY
from holonom.contact.problem import ContactProblem
from holonom.methods import contact_modes
from holonom.methods.contact_modes import OPEN, SLIDING, STUCK, Modes, classify, find, look, mode_of, slip_of
from holonom.methods.explicit import DOP853, explicit_stepper
from holonom.methods.method import (
    nonsmooth_method,
)
from holonom.methods.stepper import OK, Stepper, StepSettings
from holonom.methods.time_stepping import ANTICIPATING, SWEEPS, ContactStepper, TimeStepper, solve_chosen, time_stepper
from holonom.system.flow import Flow, project_state
from holonom.system.system import System

# Times are in units of one over the pace.
_CROWD = 600  # so many steps within _CROWDED_TIME hand over to time-stepping
_CROWDED_TIME = 0.05
_HANDED_TIME = 0.5
_HANDED_STEP = 1e-3
_SLOWEST_BOUNCE = 1e-6  # of the size times the pace. Its height is near the rounding of a gap


class EventDriven(ContactStepper):
    smooth: Stepper
    fallback: TimeStepper
    modes: Modes
    state: Floats
    thinnest: float
    stepping_until: float
    was_stepped: int
    crowd_start: float
    crowd: int
    kind: int  # the event that `has_event` found, its contact, and how long nothing can happen
    which: int
    safe: float

    def start(self, t: float, y: np.ndarray, settings: StepSettings) -> None:
        pace = self.contacts.pace
        self.smooth.flow.least_speed = max(self.flow.least_speed, 0.01 * pace)
        self.modes.still = min(max(300 * (settings.tol or 1e-9), 1e-8), 1e-4) * self.contacts.length * pace
        self.smooth.start(t, y, settings)
        self.fallback.start(t, y, StepSettings(settings.dt or _HANDED_STEP / pace, None, settings.span, np.inf))
        self.stepping_until, self.crowd, self.crowd_start, self.was_stepped = -np.inf, 0, t, 0
        super().start(t, y, settings)


@kernel
def impact(s: EventDriven, t: float) -> int:
    """Newton's law and Coulomb's, at all touching contacts at once. A bounce too slow to see is none."""
    c, m, hit = s.contacts, s.modes, False
    if look(m, t, s.y, 0.0, 0.0):
        return TOO_MANY
    for i in range(c.count):
        u, c.chosen[i] = velocities(c, i), c.gap[i] < m.still / c.pace
        hit |= c.chosen[i] and u[0] < -0.3 * m.still
        store(c.before, 3 * i, u)
        store(c.offset, 3 * i, load(c.drift, 3 * i))
        c.offset[3 * i] += (
            c.restitution[i] * u[0] * (c.restitution[i] * u[0] < -max(3 * m.still, _SLOWEST_BOUNCE * c.length * c.pace))
        )
        c.friction[i] = c.friction[i] if i >= c.stops else c.grip[i] * (u[0] < -100 * m.still)
        c.deepest = max(c.deepest, -c.gap[i] if i >= c.stops else 0.0)
    if not hit:
        return OK
    c.duration = 0.0
    status = solve_chosen(c, t, s.y, shifted(s.y, s.flow.size - 2))
    write_speeds(c, s.y)
    for i in range(c.count):
        if c.chosen[i] and c.before[3 * i] < -30 * m.still:
            note_event(c, t, IMPACT, i, -c.before[3 * i])
    return status


@kernel
def has_event(s: EventDriven, t: float, span: float) -> bool:
    """Whether the modes of the step no longer hold at t."""
    c, m = s.contacts, s.modes
    invoke(s.smooth.interpolate, s.smooth, t, s.state, s.state)
    look(m, t, s.state, 0.0, span)
    s.safe = span
    for i in range(c.count):
        k, u, kind = find(m, i), velocities(c, i), -1
        mode, slip = mode_of(m, i, k), slip_of(c, i, u)
        if mode == OPEN:
            above = c.gap[i] - (m.floor[k] if k >= 0 else 0.0) + 1e-14 * c.length
            kind = IMPACT if above < 0 and (u[0] < 0 or above < -m.still / c.pace) else -1
            # Following the tangent finds even a graze.
            s.safe = min(s.safe, max(above / -u[0], span / 32)) if u[0] < 0 else s.safe
        elif abs(u[0]) > 3 * m.still:
            kind = LIFT_OFF if u[0] > 0 else IMPACT
        elif mode == STUCK and norm(slip) > 3 * m.still:
            kind = SLIP
        elif mode == SLIDING and k >= 0 and dot(slip, load(m.heading, 3 * k)) < 0.1 * m.still:
            kind = STICK
        if kind >= 0:
            s.kind, s.which = kind, i
            return True
    return False


@kernel
def top_speed(s: EventDriven, y: Floats) -> float:
    c, speed = s.contacts, 1e-300
    read_speeds(c, y)
    for node in range(c.nodes):
        speed = max(speed, node_speed(c, node))
    return speed


@kernel
def first_event(s: EventDriven) -> float:
    """The end of the smooth stepper's step, or else the time of its first event, by bisection."""
    low, end = s.t, s.smooth.t
    span = min(
        (end - low) / 6, max(0.4 * s.thinnest / max(top_speed(s, s.y), top_speed(s, s.smooth.y)), (end - low) / 4096)
    )
    s.safe, s.kind = span / 32, -1
    while low < end:
        high = min(max(low + s.safe, low + 4e-16 * abs(low)), end)
        if has_event(s, high, span):
            while low < (low + high) / 2 < high and high - low > 1e-15 * span:
                low, high = (low, (low + high) / 2) if has_event(s, (low + high) / 2, 0.0) else ((low + high) / 2, high)
            has_event(s, high, 0.0)
            return high
        low = high
    return end


@kernel
def smooth_step(s: EventDriven, limit: float) -> int:
    c, m, inner = s.contacts, s.modes, s.smooth
    look(m, s.t, s.y, 0.0, 0.0)
    classify(m)
    copy(s.y, inner.y, s.flow.size)
    inner.t, inner.restarted, m.failed = s.t, 1, 0
    inner.taken = int((s.t - inner.origin) / inner.dt + 1e-7) if inner.dt else 0
    inner.max_step = min(s.max_step, 100 * s.thinnest / top_speed(s, s.y))
    status = invoke(inner.step, inner, limit, s.y, s.y)
    s.rejected, s.evaluations, s.culprit, s.h = inner.rejected, inner.evaluations, inner.culprit, inner.h
    if status != OK or m.failed:
        return min(status, -1)
    t = first_event(s)
    copy(inner.y if s.kind < 0 else s.state, s.y, s.flow.size)
    if s.kind > IMPACT and (s.kind != STICK or norm(velocities(c, s.which)) < 3 * m.still):
        note_event(c, t, s.kind, s.which, 0.0)
    if s.kind >= 0:
        project_state(s.flow, t, s.y)
        inner.h = min(inner.h, max(8 * (t - s.t), 1e-4 / c.pace))
    s.t = t
    return OK


@kernel
def step(s: EventDriven, limit: float, _y: Floats, _out: Floats) -> int:
    c, other, start = s.contacts, s.fallback, s.t
    if s.restarted or (s.was_stepped and s.t >= s.stepping_until):
        call(c.smooth, s.t, s.y, s.state)
        impact(s, s.t)
    s.restarted, s.crowd = 0, s.crowd + 1
    if s.t - s.crowd_start > _CROWDED_TIME / c.pace or s.dt > 0:
        s.crowd, s.crowd_start = 0, s.t
    if s.t >= s.stepping_until and (s.crowd > _CROWD or smooth_step(s, limit) != OK):
        s.stepping_until, s.handed_over = s.t + _HANDED_TIME / c.pace, s.handed_over + 1
    s.was_stepped, status = start < s.stepping_until, OK
    if s.was_stepped:
        copy(s.y, other.y, s.flow.size)
        other.t, other.origin, other.taken = s.t, s.t, 0
        status = invoke(other.step, other, limit, s.y, s.y)
        copy(other.y, s.y, s.flow.size)
        s.t, s.culprit, s.handed_time, s.crowd = other.t, other.culprit, s.handed_time + other.t - start, 0
    else:
        call(c.smooth, s.t, s.y, s.state)
        status = impact(s, s.t)
    s.t_before, s.steps = start, s.steps + (status == OK)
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
    look(s.modes, t, y, 0.0, 0.0)
    classify(s.modes)
    call(s.modes, t, y, s.state)
    publish(s.contacts, s.contacts.forces)
    return 0


def _build(system: System, flow: Flow, _options: dict[str, Any]) -> Stepper:
    problem = ContactProblem(system)
    c, capacity = problem.contacts, len(problem.contacts.gap)
    c.sweeps = SWEEPS
    modes = Modes(code=compiled(contact_modes.rate), contacts=c, states=flow.size, mode=np.zeros(capacity))
    modes.key, modes.floor, modes.heading, modes.change = (np.zeros(capacity * width) for width in (1, 1, 3, 5))
    s = EventDriven(step=compiled(step), interpolate=compiled(interpolate), show=compiled(show), flow=flow, contacts=c)
    s.smooth = explicit_stepper(DOP853, Flow(**{name: getattr(flow, name) for name in Flow.fields} | {"rate": modes}))
    s.fallback, s.modes, s.state = time_stepper(problem, flow, ANTICIPATING), modes, np.zeros(flow.size)
    s.thinnest, s.problem = min(problem.shapes.thinnest_pair, system.length), problem
    return s


EVENT_DRIVEN = nonsmooth_method("event-driven", 8, _build, adaptive=True)
