"""`simulate`: one run of a model, from its start to a Result."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from holonom.errors import InputError, Interrupted, SimulationError, tell
from holonom.methods.time_stepping import ContactStepper
from holonom.model.columns import all_columns, find_column, unit_of
from holonom.model.controllers import as_names
from holonom.model.model import Model
from holonom.model.names import listing
from holonom.simulation import setup, verification
from holonom.simulation.audit import summarize
from holonom.simulation.driver import INTERRUPTED, STIFF, Driver
from holonom.simulation.driver_kernels import STOPPED
from holonom.simulation.result import Result
from holonom.simulation.settings import Settings, output_times, settle_settings
from holonom.simulation.verification import Verification
from holonom.system.choice import implicit_cost


@dataclass
class Recording:
    """`label` goes with the progress, `times` are the rows' if they are not even, and `on_pause` is called often."""

    label: str | None = None
    times: Any = None
    on_pause: Callable[[], None] | None = None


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
    given: dict[str, Any] = {"until": until, "every": every, "dt": dt, "tol": tol, "method": method}
    given |= {"stabilize": stabilize, "options": options, "coordinates": coordinates}
    asked = None if columns is None else as_names(columns, "columns")
    result, failure, settings = run_model(model, given, asked, Recording(model.name if progress else None))
    tell(result.summary.notes + result.summary.warnings, model._told)
    if result.not_unique:
        result.summary.notes.append(f"Not unique, so given as least-norm values: {listing(result.not_unique)}.")
    if failure is not None:
        raise failure
    if verify:
        result.verification = _verify(model, settings, result, progress)
    return result


def run_model(
    model: Model, given: Mapping[str, Any], asked: tuple[str, ...] | None, recording: Recording
) -> tuple[Result, BaseException | None, Settings]:
    """A run that neither warns nor raises its failure."""
    settings = settle_settings(model, stepwise=any(c.is_sampled for c in model.controllers.values()), **given)
    result, failure = _run(model, settings, asked, recording)
    if isinstance(failure, _LimitReached) and settings.reason and given.get("stabilize") is None:
        settings = settle_settings(model, stepwise=True, **given)
        settings.reason = f"a joint reached a limit at t = {result.summary.end_time:.3g}, so the run began again"
        result, failure = _run(model, settings, asked, recording)
    return result, failure, settings


def run_at(model: Model, times: np.ndarray, columns: Sequence[str], tol: float) -> Result:
    """A quiet run under `auto`, with rows at any times."""
    model = model.copy()
    model._run = type(model.run)()
    settings = settle_settings(model, stepwise=True, until=times[-1], tol=tol)
    result, failure = _run(model, settings, tuple(columns), Recording(times=times))
    if failure is not None:
        raise failure
    return result


def _run(
    model: Model, settings: Settings, asked: tuple[str, ...] | None, recording: Recording
) -> tuple[Result, BaseException | None]:
    system = setup.take_system(model, settings)
    names, units = system.kept(("names", asked), lambda: named_columns(model, asked))
    times = output_times(settings, len(names) + 1) if recording.times is None else recording.times
    stepper = setup.start_stepper(system, settings)
    driver = Driver(
        stepper, stepper.observing(system.observer(names, settings.row_source)), system.row_size(names), times
    )
    warned = setup.equip(driver, system, settings)
    cost = system.kept("implicit cost", lambda: implicit_cost(system.analysis)) if settings.may_turn_implicit else None
    cost = None if driver.callbacks else cost  # a controller with a memory can't begin again
    status = driver.complete(times[-1], recording.label, cost, recording.on_pause)
    if status == STIFF:
        setup.give_back(model, system)
        return _run(model, settings.turned_implicit(stepper.t), asked, recording)

    summary, width = summarize(system, settings, driver, warned), len(names) + 1
    fired = {event.path: driver.log[driver.log[:, 0] == i, 1 : 1 + width] for i, event in enumerate(driver.events)}
    events = {name: fired[f"events.{name}"] for name in model.events}
    result = Result(model.name, ("t", *names), driver.rows[:, :width], summary, units, events, system.not_unique(names))
    result._model = system.model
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
    tight, failure = _run(model, second, tuple(result.columns), Recording(model.name if progress else None))
    if isinstance(failure, KeyboardInterrupt):
        raise Interrupted(result)
    reference = f"{tight.summary.method} at tol {tol:g}" + f", which failed at t = {tight.summary.end_time:.6g}" * bool(
        failure
    )
    return verification.verify(result, tight, result._units, tight.summary.energy_scale, reference)


def named_columns(model: Model, asked: tuple[str, ...] | None) -> tuple[tuple[str, ...], tuple[str, ...]]:
    names = tuple(all_columns(model) if asked is None else dict.fromkeys(str(name) for name in asked if name != "t"))
    try:
        return names, ("s", *(unit_of(*find_column(model, name)[1:]) for name in names))
    except InputError as error:
        raise InputError(f"columns: {error}") from None
