"""`simulate`: one run of a model, from its start to a Result."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from holonom.errors import InputError, Interrupted, SimulationError, tell
from holonom.model.columns import all_columns, find_column, unit_of
from holonom.model.model import Model
from holonom.model.names import listing
from holonom.simulation import setup
from holonom.simulation.driver import Driver
from holonom.simulation.driver_kernels import STOPPED
from holonom.simulation.progress import Progress
from holonom.simulation.result import Result
from holonom.simulation.settings import Settings, output_times, settle_settings
from holonom.simulation.summary import Summary
from holonom.system.system import AUDIT_SIZE, System

_INTERRUPTED = 0
_SUSPECT_ENERGY = 0.01  # of the energy in play
_SUSPECT_DRIFT = 1e-4  # of a typical part's size


def simulate(
    model: Model,
    until: float | None = None,
    *,
    every: float | None = None,
    method: str | None = None,
    stabilize: str | None = None,
    dt: float | None = None,
    tol: float | None = None,
    options: Mapping[str, Any] | None = None,
    columns: Sequence[str] | None = None,
    coordinates: str | None = None,
    progress: bool = True,
) -> Result:
    """Run a model. What is not given here comes from its `run` table, or is chosen and named in the summary.

    A run that can't go on raises a SimulationError, whose `result` holds the rows so far.
    """
    setup.require_model(model)
    given = {"method": method, "stabilize": stabilize, "options": options, "coordinates": coordinates}
    settings = settle_settings(model, until=until, every=every, dt=dt, tol=tol, **given)
    system = setup.take_system(model, settings)
    asked = None if columns is None else (columns,) if isinstance(columns, str) else tuple(columns)
    names, units = system.kept(("names", asked), lambda: _columns(model, asked))
    times = output_times(settings, len(names) + 1)
    stepper = setup.start_stepper(system, settings)
    observer = system.observer(names, settings.stabilize == "baumgarte")
    driver = Driver(stepper, observer, len(names) + AUDIT_SIZE + 1, times)
    warned = setup.watch_events(system, driver)
    driver.first_row()
    bar = Progress(model.name, progress)
    try:
        status = driver.run(times[-1], progress=bar)
    except KeyboardInterrupt:
        status = _INTERRUPTED
    finally:
        bar.close()

    summary = _summarize(system, settings, driver, warned)
    width, failure = len(names) + 1, ""
    if status == STOPPED:
        table, _, name = (path := driver.events[driver.data.stopped_by].path).partition(".")
        summary.stopped_by, failure = (name, "") if table == "events" else (None, setup.limit_reached(path, stepper.t))
    elif status < 0:
        failure = driver.explain(status, system.owner_of(stepper.culprit))
    fired = {event.path: driver.log[driver.log[:, 0] == i, 1 : 1 + width] for i, event in enumerate(driver.events)}
    events = {name: fired[f"events.{name}"] for name in model.events}
    result = Result(model.name, ("t", *names), driver.rows[:, :width], summary, units, events, system.not_unique(names))
    tell(summary.notes + summary.warnings, model._told)
    if result.not_unique:
        summary.notes.append(f"Not unique, so given as least-norm values: {listing(result.not_unique)}.")
    setup.give_back(model, settings, system)
    if status == _INTERRUPTED:
        raise Interrupted(result)
    if failure:
        raise SimulationError(failure, result)
    return result


def _columns(model: Model, asked: tuple[str, ...] | None) -> tuple[tuple[str, ...], tuple[str, ...]]:
    names = tuple(all_columns(model) if asked is None else dict.fromkeys(str(name) for name in asked if name != "t"))
    try:
        return names, ("s", *(unit_of(*find_column(model, name)[1:]) for name in names))
    except InputError as error:
        raise InputError(f"columns: {error}") from None


def _summarize(system: System, settings: Settings, driver: Driver, warned: list[str]) -> Summary:
    s, constrained = driver.stepper, system.equations.rows > 0
    summary = Summary(settings.method.name, settings.reason, settings.stabilize if constrained else "none")
    summary.coordinates, summary.compiled = system.equations.name, "unrolled" if system.unrolled else "looped"
    summary.dt, summary.tol, summary.end_time, summary.seconds = settings.dt, settings.tol, s.t, driver.seconds
    summary.steps, summary.rejected, summary.evaluations = s.steps, s.rejected, s.evaluations
    summary.notes, summary.warnings = system.analysis.notes + settings.notes, system.analysis.warnings + warned
    audit = np.ascontiguousarray(driver.rows[:, -AUDIT_SIZE - 1 : -1].T)
    energy, _, _, _, drives, dampers = audit
    _, kinetic, position_drift, velocity_drift, most_driven, most_damped = np.abs(audit).max(axis=1).tolist()
    summary.energy_change = float(energy[-1] - energy[0])
    summary.drive_work, summary.damper_work = float(drives[-1]), float(dampers[-1])
    summary.energy_error = float(np.abs(energy - energy[0] - drives - dampers).max())
    summary.energy_scale = max(kinetic, most_driven, most_damped, float(np.ptp(energy - audit[1])))
    remedy = "Make dt smaller, or use a method with error control." if settings.dt else "Make tol smaller."
    if not summary.energy_error <= _SUSPECT_ENERGY * summary.energy_scale + 1e-12 * (
        abs(energy[0]) + system.analysis.lift
    ):
        summary.warnings.append(
            f"The energy balance is off by {summary.energy_error:.2g} J: distrust this run. {remedy}"
        )
    if constrained:
        summary.position_drift, summary.velocity_drift = position_drift, velocity_drift
        if not position_drift <= _SUSPECT_DRIFT * system.length:
            remedy = remedy if settings.stabilize == "projection" else 'Use stabilize = "projection".'
            summary.warnings.append(f"The constraints drifted by {position_drift:.2g}. {remedy}")
    return summary
