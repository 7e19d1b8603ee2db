"""Time-stepping for contact: one complementarity problem in velocities for each step, and no events.

Moreau and Jean: forces and contacts at the midpoint, the round cone, and Newton's law on the contacts that are closed.
Stewart and Trinkle (1996): the linearised gap at the end of the step is not negative.
Anitescu and Potra (1997): closed contacts at velocity level, after an impact's phases of compression and restitution.

Joints enter through the Schur complement, and are projected after the step.
"""

from functools import partial
from typing import Any, cast

import numpy as np

from holonom.codegen.kernels import call, compiled, copy, fill, kernel
from holonom.codegen.structs import Code, Floats, Function, invoke, shifted
from holonom.collision.vectors import load, store
from holonom.contact.contacts import (
    IMPACT,
    Contacts,
    add_forces,
    add_response,
    count_drive_work,
    note_event,
    publish,
    read_speeds,
    velocities,
    write_speeds,
)
from holonom.contact.impulses import TOO_MANY
from holonom.contact.problem import ContactProblem
from holonom.equations import stepping
from holonom.methods.method import (
    ALL_FEATURES,
    Feature,
    Option,
    nonsmooth_method,
)
from holonom.methods.stepper import LEFT_MANIFOLD, OK, Stepper, StepSettings, accept, check_bounds, next_time
from holonom.system.flow import Flow, project_state, rechoose_rows
from holonom.system.system import System

MOREAU, ANTICIPATING, STEWART_TRINKLE, ANITESCU_POTRA = range(4)
_TOUCHING = 1e-9  # of a typical part's size
_RECOVERY = 0.7  # the share of an overlap that an anticipating step takes out
SWEEPS = 60
VECTORIZE = True


class ContactStepper(Stepper):
    """`show(t, y)` hands the equations the contact forces that a row at that state should have."""

    show: Code
    contacts: Contacts
    handed_over: int
    handed_time: float

    problem = cast(ContactProblem, None)

    def start(self, t: float, y: np.ndarray, settings: StepSettings) -> None:
        self.problem.reset()
        self.handed_over, self.handed_time = 0, 0.0
        super().start(t, y, settings)

    def observing(self, columns: Function) -> Function:
        return Observer(code=compiled(observe), stepper=self, columns=columns)


class TimeStepper(ContactStepper):
    advance: Code
    scheme: int
    sweeps: int
    bounced: int
    does_work: int  # the model has drives or dampers
    rate: Floats
    shown: Floats
    trial: Floats


class Observer(Function):
    stepper: ContactStepper
    columns: Function


@kernel
def observe(o: Observer, t: float, y: Floats, out: Floats) -> int:
    invoke(o.stepper.show, o.stepper, t, y, out)
    call(o.columns, t, y, out)
    fill(o.stepper.contacts.forces, o.stepper.contacts.force_count)
    return 0


@kernel
def count_work(c: Contacts, works: Floats) -> None:
    """An impulse works at the mean of the velocities before and after it."""
    for i in range(c.count):
        if c.chosen[i] and (c.impulse[3 * i] != 0 or c.bound[i] != 0):
            after = velocities(c, i)
            for row in range(3):
                works[min(row, 1)] += c.impulse[3 * i + row] * (c.before[3 * i + row] + after[row]) / 2


@kernel
def note_impacts(c: Contacts, t: float, h: float) -> None:
    """Those that are faster than gravity could make them in a few steps."""
    for i in range(c.count):
        if c.chosen[i] and c.impulse[3 * i] > 0 and c.before[3 * i] < -4 * h * c.length * c.pace**2:
            note_event(c, t, IMPACT, i, -c.before[3 * i])


@kernel
def take_velocities(c: Contacts) -> None:
    for i in range(c.count):
        store(c.before, 3 * i, velocities(c, i))


@kernel
def find_contacts(s: TimeStepper, t: float, y: Floats, h: float) -> int:
    c = s.contacts
    read_speeds(c, y)
    c.lead, c.span, c.duration, c.sweeps = 0.0, 1.2 * h, h, s.sweeps
    c.slack = c.length * (2 * (c.pace * h) ** 2 + 1e-3)
    overflowed = invoke(c.gather, c, t, y, y)
    take_velocities(c)
    fill(c.threat, c.nodes)
    for i in range(c.stops, c.count):
        for node in (c.first[i], c.second[i]):
            c.threat[node] = max(c.threat[node], -c.before[3 * i])
    return overflowed


@kernel
def solve_chosen(c: Contacts, t: float, y: Floats, works: Floats) -> int:
    status = invoke(c.solve, c, t, y, y)
    count_work(c, works)
    count_drive_work(c, t, y, y)
    if status == 1:
        c.unconverged, c.worst_misfit = c.unconverged + 1, max(c.worst_misfit, c.misfit)
    return min(status, OK)


@kernel
def move(c: Contacts, t: float, y: Floats, h: float) -> None:
    for k in range(c.speeds):
        c.step[k] = h * y[c.positions + k]
    call(c.displace, t, y, y)


@kernel
def choose(s: TimeStepper, h: float) -> None:
    """Which contacts take part, and the least normal velocity of each. `v` holds the velocities without them."""
    c = s.contacts
    for i in range(c.count):
        gap, u, e, falling = c.gap[i], c.before[3 * i], c.restitution[i], 2 * h * c.length * c.pace**2
        c.chosen[i], least = gap <= _TOUCHING * c.length, -e * min(u, 0.0)
        if s.scheme == ANTICIPATING or s.scheme == STEWART_TRINKLE:
            c.chosen[i] = i >= c.stops or gap < 0.1 * min(c.length, 1.0) + 2 * h * (abs(u) + abs(velocities(c, i)[0]))
            # An overlap is undone gently, or it would throw the bodies apart.
            soft = min(_RECOVERY * max(-gap - _TOUCHING * c.length, 0.0) / h, c.length * c.pace)
            reaching = -gap / h if gap > 0 or s.scheme == STEWART_TRINKLE else soft
            least = max(least, reaching) if e > 0 and gap + h * u < 0 and u < -falling else reaching
        elif s.scheme == ANITESCU_POTRA:
            # An impact lasts for its step, so the rebound is the velocity at the end of it.
            least = max(u, 0.0) if s.bounced and e > 0 else 0.0
        c.friction[i] = c.friction[i] if i >= c.stops else c.grip[i] * (u < -falling)
        store(c.offset, 3 * i, load(c.drift, 3 * i))
        c.offset[3 * i] -= least
        c.deepest = max(c.deepest, -gap if i >= c.stops else 0.0)


@kernel
def poisson_impact(s: TimeStepper, t: float, y: Floats, works: Floats) -> int:
    """Compression stops the approach. Restitution gives back e times that impulse, and any more that is needed."""
    c, elastic = s.contacts, False
    for i in range(c.count):
        elastic |= c.chosen[i] and c.restitution[i] > 0 and c.before[3 * i] < -1e-9 * c.length * c.pace
    status, duration, c.duration = OK, c.duration, 0.0
    for phase in range(2 if elastic else 0):
        read_speeds(c, y)
        take_velocities(c)
        if phase:
            give_back(c, works)
        status = min(status, solve_chosen(c, t, y, works))
        write_speeds(c, y)
        if not phase:
            note_impacts(c, t, duration)
    c.duration, s.bounced = duration, elastic
    return status


@kernel
def give_back(c: Contacts, works: Floats) -> None:
    fill(c.x, c.size)
    for i in range(c.count):
        add_forces(c, i, (c.chosen[i] * c.restitution[i] * c.impulse[3 * i], 0.0, 0.0), c.x)
    add_response(c)
    for i in range(c.count):
        after = velocities(c, i)
        works[0] += c.chosen[i] * c.restitution[i] * c.impulse[3 * i] * (c.before[3 * i] + after[0]) / 2
        store(c.before, 3 * i, after)


@kernel
def smooth_rate(s: TimeStepper, t: float, y: Floats, h: float) -> None:
    """The rate without contact. At a midpoint, spins and jointed bodies are taken with their velocities there."""
    c = s.contacts
    call(c.smooth, t, y, s.rate)
    if s.scheme <= ANTICIPATING:
        copy(y, s.trial, s.flow.size)
        for k in range(c.positions, c.positions + c.speeds * c.lifted):
            s.trial[k] += h / 2 * s.rate[k]
        for k in range(0 if c.lifted else 6 * c.nodes):
            if c.speed[k] >= 0 and (k % 6 > 2 or c.jointed[k // 6]):
                s.trial[c.positions + c.speed[k]] += h / 2 * s.rate[c.positions + c.speed[k]]
        call(c.smooth, t, s.trial, s.rate)


@kernel
def correct_works(s: TimeStepper, t: float, y: Floats, h: float) -> None:
    """Drives and dampers work at the step's mean velocity, which contact may hold far from the smooth rate's."""
    c, pushed = s.contacts, False
    for i in range(c.count):
        pushed |= c.chosen[i] != 0 and (c.impulse[3 * i] != 0 or c.bound[i] != 0)
    if pushed:
        works = c.positions + c.speeds
        copy(y, s.trial, s.flow.size)
        for k in range(c.positions, works):
            s.trial[k] = (y[k] + s.y_before[k]) / 2
        drives, dampers = s.rate[works], s.rate[works + 1]
        call(c.smooth, t, s.trial, s.rate)
        y[works] += h * (s.rate[works] - drives)
        y[works + 1] += h * (s.rate[works + 1] - dampers)


@kernel
def advance(s: TimeStepper, t: float, y: Floats, _out: Floats) -> int:
    """Take y through the step `h`, in place."""
    c, works, h = s.contacts, shifted(y, s.flow.size - 2), s.h
    lead, status = h / 2 if s.scheme <= ANTICIPATING else 0.0, OK
    move(c, t, y, lead)
    smooth_rate(s, t + lead, y, h)
    if find_contacts(s, t + lead, y, h):
        return TOO_MANY
    if s.scheme == ANITESCU_POTRA:
        s.bounced = 0
        choose(s, h)
        status = poisson_impact(s, t, y, works)
        take_velocities(c)
    for k in range(c.positions, s.flow.size):
        y[k] += h * s.rate[k]
    read_speeds(c, y)
    choose(s, h)
    status = min(status, solve_chosen(c, t, y, works))
    write_speeds(c, y)
    if s.does_work:
        correct_works(s, t + lead, y, h)
    note_impacts(c, t + lead, h)
    publish(c, s.shown)
    move(c, t, y, h - lead)
    return status


@kernel
def step(s: TimeStepper, limit: float, _y: Floats, _out: Floats) -> int:
    rechoose_rows(s.flow, s.t, s.y)
    copy(s.y, s.y_before, s.flow.size)
    t, s.restarted = next_time(s, limit), 0
    s.h = t - s.t
    status = invoke(s.advance, s, s.t, s.y, s.y)
    status = check_bounds(s) if status == OK else status
    status = LEFT_MANIFOLD if status == OK and not project_state(s.flow, t, s.y) else status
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
    c = s.contacts
    if s.restarted:
        logged, unconverged = c.logged, c.unconverged
        copy(y, s.y_before, s.flow.size)
        s.h = s.dt
        invoke(s.advance, s, t, s.y_before, y)
        c.logged, c.unconverged = logged, unconverged
    copy(s.shown, c.forces, c.force_count)
    return 0


def time_stepper(
    problem: ContactProblem,
    flow: Flow,
    scheme: int,
    sweeps: int = SWEEPS,
    kind: Any = TimeStepper,
    entry: Any = advance,
) -> Any:
    s = kind(
        step=compiled(step), interpolate=compiled(interpolate), show=compiled(show), advance=compiled(entry), flow=flow
    )
    s.contacts, s.scheme, s.sweeps, s.shown = problem.contacts, scheme, sweeps, np.zeros(problem.contacts.force_count)
    s.rate, s.trial = np.zeros((2, flow.size))
    s.problem, s.does_work = problem, stepping.does_work(problem.system.cartesian)
    return s


def _build(scheme: int, system: System, flow: Flow, options: dict[str, Any]) -> Stepper:
    facets = 0 if scheme == MOREAU else 2 if system.model.dimensions == 2 else options.get("facets", 8)
    scheme = ANTICIPATING if options.get("anticipate") else scheme
    return time_stepper(ContactProblem(system, facets), flow, scheme, options.get("iterations", SWEEPS))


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
