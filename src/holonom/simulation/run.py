"""`simulate`: one run of a model, from its start to a Result."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from holonom.errors import InputError, Interrupted, SimulationError, tell
from holonom.methods.time_stepping import ContactStepper
from holonom.model.columns import all_columns, find_column, unit_of
from holonom.model.model import Model
from holonom.model.names import listing
from holonom.simulation import setup, verification
from holonom.simulation.driver import INTERRUPTED, STIFF, Driver
from holonom.simulation.driver_kernels import STOPPED
from holonom.simulation.result import Result
from holonom.simulation.settings import Settings, output_times, settle_settings
from holonom.simulation.summary import Summary
from holonom.simulation.verification import Verification
from holonom.system.choice import implicit_cost
from holonom.system.system import AUDIT_SIZE, System

_SUSPECT_ENERGY = 0.01  # of the energy in play
_SUSPECT_DRIFT = 1e-4  # of a typical part's size


class _LimitReached(SimulationError):
    """A smooth method runs a model with limits for as long as none is reached."""


def simulate(
    model: Model,
    until: float | None = None,
    *,
    every: float | None = None,
    method: str | Callable[..., Any] | None = None,
    stabilize: str | None = None,
    dt: float | None = None,
    tol: float | None = None,
    options: Mapping[str, Any] | None = None,
    columns: Sequence[str] | None = None,
    coordinates: str | None = None,
    start: Any = None,
    verify: bool = False,
    progress: bool = True,
) -> Result:
    """Run a model. What is not given here comes from its `run` table, or is chosen and named in the summary.

    `start` is a pose to begin at. `verify` estimates the global error by a second run. A run that can't go on raises a
    SimulationError, whose `result` holds the rows so far.
    """
    model = setup.starting_at(model, start)
    given: dict[str, Any] = {"method": method, "stabilize": stabilize, "options": options, "coordinates": coordinates}
    plan = partial(settle_settings, model, until=until, every=every, dt=dt, tol=tol, **given)
    settings = plan(stepwise=any(c.is_sampled for c in model.controllers.values()))
    asked = None if columns is None else (columns,) if isinstance(columns, str) else tuple(columns)
    result, failure = _run(model, settings, asked, progress)
    if isinstance(failure, _LimitReached) and settings.reason and stabilize is None:
        settings = plan(stepwise=True)
        settings.reason = f"a joint reached a limit at t = {result.summary.end_time:.3g}, so the run began again"
        result, failure = _run(model, settings, asked, progress)
    tell(result.summary.notes + result.summary.warnings, model._told)
    if result.not_unique:
        result.summary.notes.append(f"Not unique, so given as least-norm values: {listing(result.not_unique)}.")
    if failure is not None:
        raise failure
    if verify:
        result.verification = _verify(model, settings, result, progress)
    return result


def run_at(model: Model, times: np.ndarray, columns: Sequence[str], tol: float) -> Result:
    """A quiet run under `auto`, with rows at any times."""
    model = model.copy()
    model._run = type(model.run)()
    settings = settle_settings(model, stepwise=True, until=times[-1], tol=tol)
    settings.times = times
    result, failure = _run(model, settings, tuple(columns), False)
    if failure is not None:
        raise failure
    return result


def _run(
    model: Model, settings: Settings, asked: tuple[str, ...] | None, progress: bool
) -> tuple[Result, BaseException | None]:
    system = setup.take_system(model, settings)
    names, units = system.kept(("names", asked), lambda: _columns(model, asked))
    times = output_times(settings, len(names) + 1) if settings.times is None else settings.times
    stepper = setup.start_stepper(system, settings)
    driver = Driver(
        stepper, stepper.observing(system.observer(names, settings.row_source)), system.row_size(names), times
    )
    warned = setup.equip(driver, system, settings)
    cost = system.kept("implicit cost", lambda: implicit_cost(system.analysis)) if settings.may_turn_implicit else None
    cost = None if driver.callbacks else cost  # a controller with a memory can't begin again
    status = driver.complete(times[-1], model.name if progress else None, cost)
    if status == STIFF:
        setup.give_back(model, system)
        return _run(model, settings.turned_implicit(stepper.t), asked, progress)

    summary, width = _summarize(system, settings, driver, warned), len(names) + 1
    fired = {event.path: driver.log[driver.log[:, 0] == i, 1 : 1 + width] for i, event in enumerate(driver.events)}
    events = {name: fired[f"events.{name}"] for name in model.events}
    result = Result(model.name, ("t", *names), driver.rows[:, :width], summary, units, events, system.not_unique(names))
    if isinstance(stepper, ContactStepper):
        result.contact_events = stepper.problem.events()
    failure: BaseException | None = Interrupted(result) if status == INTERRUPTED else None
    if status == STOPPED:
        table, _, name = (path := driver.events[driver.data.stopped_by].path).partition(".")
        summary.stopped_by = name if table == "events" else None
        failure = None if table == "events" else _LimitReached(setup.limit_reached(path, stepper.t), result)
    elif status < 0:
        failure = SimulationError(driver.explain(status, system.owner_of(stepper.culprit)), result)
    setup.give_back(model, system)
    return result, failure


def _verify(model: Model, settings: Settings, result: Result, progress: bool) -> Verification:
    """At the tightest tolerances a looser run has to serve, and overstates the error."""
    tol = (
        max(min(1e-12, (settings.tol or 1) / 1000), 1e-14) if (settings.tol or 1) > 1e-13 else 30 * (settings.tol or 1)
    )
    touching = settings.method.family == "contact"
    keys: dict[str, Any] = {
        "method": "event-driven" if touching else "auto",
        "stabilize": None if touching else "projection",
        "coordinates": "auto",
        "until": settings.until,
        "tol": tol,
    }
    second = settle_settings(model, every=output_times(settings, 1)[1], **keys)
    tight, failure = _run(model, second, tuple(result.columns), progress)
    if isinstance(failure, KeyboardInterrupt):
        raise Interrupted(result)
    reference = f"{tight.summary.method} at tol {tol:g}" + f", which failed at t = {tight.summary.end_time:.6g}" * bool(
        failure
    )
    return verification.verify(result, tight, result._units, tight.summary.energy_scale, reference)


def _columns(model: Model, asked: tuple[str, ...] | None) -> tuple[tuple[str, ...], tuple[str, ...]]:
    names = tuple(all_columns(model) if asked is None else dict.fromkeys(str(name) for name in asked if name != "t"))
    try:
        return names, ("s", *(unit_of(*find_column(model, name)[1:]) for name in names))
    except InputError as error:
        raise InputError(f"columns: {error}") from None


def _summarize(system: System, settings: Settings, driver: Driver, warned: list[str]) -> Summary:
    s, constrained = driver.stepper, system.equations.rows > 0
    summary = Summary(settings.method.name, settings.reason, settings.shown_stabilize if constrained else "none")
    summary.coordinates, summary.compiled = system.equations.name, "unrolled" if system.unrolled else "looped"
    summary.dt, summary.tol, summary.end_time, summary.seconds = settings.dt, settings.tol, s.t, driver.seconds
    summary.steps, summary.rejected, summary.evaluations = s.steps, s.rejected, s.evaluations
    summary.notes, summary.warnings = system.analysis.notes + settings.notes, system.analysis.warnings + warned
    audit = np.ascontiguousarray(driver.rows[:, -AUDIT_SIZE - 1 : -1].T)
    energy, _, _, _, drives, dampers, impacts, friction = audit
    _, kinetic, position_drift, velocity_drift, *most_work = np.abs(audit).max(axis=1).tolist()
    summary.energy_change = float(energy[-1] - energy[0])
    summary.drive_work, summary.damper_work = float(drives[-1]), float(dampers[-1])
    summary.energy_error = float(np.abs(energy - energy[0] - drives - dampers - impacts - friction).max())
    summary.energy_scale = max(kinetic, *most_work, float(np.ptp(energy - audit[1])))
    remedy = "Make dt smaller, or use a method with error control." if settings.dt else "Make tol smaller."
    # Where nothing moves there is no energy in play, and rounding would look like all of it.
    unseen = 1e-12 * abs(energy[0]) + 1e-7 * system.analysis.lift
    if not summary.energy_error <= _SUSPECT_ENERGY * summary.energy_scale + unseen:
        summary.warnings.append(
            f"The energy balance is off by {summary.energy_error:.2g} J: distrust this run. {remedy}"
        )
    if isinstance(s, ContactStepper):
        _add_contact(
            summary,
            s,
            float(impacts[-1]),
            float(friction[-1]),
            float(np.diff(impacts + friction).max(initial=0)) - unseen,
        )
    if constrained:
        summary.position_drift, summary.velocity_drift = position_drift, velocity_drift
        if not position_drift <= _SUSPECT_DRIFT * system.length:
            remedy = (
                remedy
                if settings.stabilize == "projection" or settings.method.family != "explicit"
                else 'Use stabilize = "projection".'
            )
            summary.warnings.append(f"The constraints drifted by {position_drift:.2g}. {remedy}")
    return summary


def _add_contact(summary: Summary, s: ContactStepper, impacts: float, friction: float, gain: float) -> None:
    c = s.contacts
    summary.impact_work, summary.friction_work, summary.contact_events, summary.overlap = (
        impacts,
        friction,
        c.logged,
        c.deepest,
    )
    summary.notes += s.problem.remarks()
    if s.handed_over:
        summary.notes.append(
            f"Events crowded, or friction left no consistent forces, {s.handed_over} time(s). Time-stepping took over "
            f"for {s.handed_time:.3g} s in all, at first order."
        )
    if gain > 1e-3 * summary.energy_scale:
        summary.notes.append(
            f"Contact gave the mechanism {gain:.2g} J between two rows, as a bounce with friction can."
        )
    if c.deepest > 0.05 * c.length:
        summary.warnings.append(f"Shapes overlapped by {c.deepest:.2g} m. Check the starting pose, or make dt smaller.")
