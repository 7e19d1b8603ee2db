"""`simulate`: one run of a model, from its start to a Result."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import Any

import numpy as np

from holonom.errors import InputError, Interrupted, SimulationError, tell
from holonom.formats.files import as_path, check_writable
from holonom.formats.tables import check_table_path
from holonom.methods.method import Method
from holonom.methods.time_stepping import ContactStepper
from holonom.model.columns import all_columns, find_column, unit_of
from holonom.model.controllers import as_names
from holonom.model.model import Model
from holonom.model.names import listing
from holonom.simulation import setup, snapshots, verification
from holonom.simulation.audit import summarize
from holonom.simulation.driver import INTERRUPTED, STIFF, Driver
from holonom.simulation.driver_kernels import NEARLY_THERE, STOPPED
from holonom.simulation.interrupts import put_off
from holonom.simulation.progress import Progress
from holonom.simulation.recording import Recording
from holonom.simulation.result import Result
from holonom.simulation.settings import EvenTimes, Settings, resolve_settings
from holonom.simulation.verification import Verification
from holonom.system.choice import implicit_cost
from holonom.system.system import System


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
    out: str | os.PathLike[str] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    resume: str | os.PathLike[str] | None = None,
) -> Result:
    """Run a model. What is not given here comes from its `run` table, or is chosen and named in the summary.

    `start` is a pose to begin at. `verify` estimates the global error by a second run. The rows are streamed to `out`.
    A snapshot is kept in `checkpoint`, from which `resume` goes on. A run that can't go on raises a SimulationError,
    whose `result` holds the rows so far.
    """
    model = setup.starting_at(model, start)
    given: dict[str, Any] = {"until": until, "every": every, "dt": dt, "tol": tol, "method": method}
    given |= {"stabilize": stabilize, "options": options or None, "coordinates": coordinates}
    asked = None if columns is None else as_names(columns, "columns")
    with _recording(model, progress, out, checkpoint, resume) as recording:
        if recording.resume is not None:
            earlier = recording.resume._about["run"]
            given = {key: earlier["given"].get(key) if value is None else value for key, value in given.items()}
            if asked is not None and list(named_columns(model, asked)[0]) != earlier["columns"]:
                raise InputError("resume: the snapshot's rows have other columns. Leave columns out.")
            asked = tuple(earlier["columns"])
        result, failure, settings = run_model(model, given, asked, recording)
        said = result.summary.notes + result.summary.warnings
        if result.not_unique:
            result.summary.notes.append(f"Not unique, so given as least-norm values: {listing(result.not_unique)}.")
        if verify and failure is None:
            result.verification, failure = _verify(model, settings, result, recording.label)
        recording.close(result)
    tell(said, model._told)
    if failure is not None:
        raise failure
    return result


def run_model(
    model: Model, given: Mapping[str, Any], asked: tuple[str, ...] | None, recording: Recording
) -> tuple[Result, BaseException | None, Settings]:
    """A run that neither warns nor raises its failure."""
    settings = resolve_settings(model, stepwise=any(c.is_sampled for c in model.controllers.values()), **given)
    recording.about["given"] = {key: _plain(value) for key, value in given.items()}
    if recording.resume is not None and settings.reason:
        earlier = recording.resume._about
        if earlier["settings"]["method"] != settings.method.name:
            turned = earlier["settings"]["method"] == "radau"
            settings = settings.turned_implicit(0.0) if turned else resolve_settings(model, stepwise=True, **given)
        settings.reason = earlier["run"]["reason"] or settings.reason
    result, failure = _run(model, settings, asked, recording)
    if isinstance(failure, _LimitReached) and settings.reason and given.get("stabilize") is None:
        settings, recording.resume = resolve_settings(model, stepwise=True, **given), None
        settings.reason = f"a joint reached a limit at t = {result.summary.end_time:.3g}, so the run began again"
        result, failure = _run(model, settings, asked, recording)
    return result, failure, settings


def run_at(model: Model, times: np.ndarray, columns: Sequence[str], tol: float) -> Result:
    """A quiet run under `auto`, with rows at any times."""
    model = model.copy()
    model._run = type(model.run)()
    settings = resolve_settings(model, stepwise=True, until=times[-1], tol=tol)
    result, failure = _run(model, settings, tuple(columns), Recording(times=times))
    if failure is not None:
        raise failure
    return result


def named_columns(model: Model, asked: tuple[str, ...] | None) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The columns after `t`, and the units of `t` and of those."""
    names = tuple(all_columns(model) if asked is None else dict.fromkeys(str(name) for name in asked if name != "t"))
    try:
        return names, ("s", *(unit_of(*find_column(model, name)[1:]) for name in names))
    except InputError as error:
        raise InputError(f"columns: {error}") from None


def _recording(model: Model, progress: bool, out: Any, checkpoint: Any, resume: Any) -> Recording:
    recording = Recording(model.name if progress else None, out=out)
    if out is not None:
        check_table_path(out)
    if checkpoint is not None:
        check_writable(path := as_path(checkpoint))
        recording.checkpoint = path
        if out is not None and as_path(out).resolve() == path.resolve():
            raise InputError(f"checkpoint: {path} is the file for the result too. Give each a name of its own.")
    if resume is not None:
        recording.resume = snapshots.open_snapshot(resume, model)
        if "run" not in recording.resume._about:
            raise InputError("resume: this snapshot is a Simulator's, and holds no rows. Pass it to sim.restore.")
    return recording


def _plain(value: Any) -> Any:
    """A setting as JSON can hold it."""
    if isinstance(value, Mapping):
        return {key: _plain(entry) for key, entry in value.items()}
    return (
        value
        if value is None or isinstance(value, str)
        else None
        if callable(value) or isinstance(value, Method)
        else float(value)
    )


def _run(
    model: Model, settings: Settings, asked: tuple[str, ...] | None, recording: Recording
) -> tuple[Result, BaseException | None]:
    system = setup.take_system(model, settings)
    names, units = system.kept(("names", asked), lambda: named_columns(model, asked))
    times = EvenTimes(settings, len(names) + 1, recording.streams) if recording.times is None else recording.times
    stepper = setup.start_stepper(system, settings)
    recording.begin(times, ("t", *names), 1 + system.row_size(names))
    observer = stepper.observing(system.observer(names, settings.row_source))
    driver = Driver(stepper, observer, system.row_size(names), np.zeros(0), recording)
    warned = setup.equip(driver, system, settings)
    recording.about |= {"columns": names, "reason": settings.reason}
    if recording.checkpoint is not None:
        recording.about["given"] |= {"until": settings.until, "every": times.every}
    if recording.resume is not None:
        if recording.resume.t > times[-1]:
            raise InputError(f"until: the snapshot is at t = {recording.resume.t:.6g} already. Make until later.")
        recording.adopt(recording.resume, driver)
        settings.notes += snapshots.restore(recording.resume, driver, system, settings)
    status = _drive(driver, system, settings, recording, float(times[-1]))
    setup.give_back(model, system)
    if status == STIFF:
        recording.resume = None
        return _run(model, settings.turned_implicit(stepper.t), asked, recording)

    summary, width = summarize(system, settings, driver, recording.tally, warned), len(names) + 1
    fired = {event.path: driver.log[driver.log[:, 0] == i, 1 : 1 + width] for i, event in enumerate(driver.events)}
    events = {name: fired[f"events.{name}"] for name in model.events}
    result = Result(
        model.name, ("t", *names), recording.rows()[:, :width], summary, units, events, system.not_unique(names)
    )
    result._model = system.model
    if isinstance(stepper, ContactStepper):
        result.contact_events = stepper.problem.events()
    return result, _failure(status, driver, system, result)


def _drive(driver: Driver, system: System, settings: Settings, recording: Recording, until: float) -> int:
    """To the end, with progress and checkpoints. The last checkpoint is from before the end shortens a step."""
    s, d = driver.stepper, driver.data
    may_turn = settings.may_turn_implicit and not driver.callbacks  # a controller with a memory can't begin again
    cost = system.kept("implicit cost", lambda: implicit_cost(system.assembled)) if may_turn else None

    def keep() -> None:
        driver.next_block()
        recording.keep(snapshots.capture(driver, system, settings), driver)

    def pause() -> None:
        bar.update(s.t / until)
        if recording.on_pause is not None:
            recording.on_pause()
        driver.winding_up = recording.checkpoint is not None and (signalled() or recording.checkpoint_is_due)
        if driver.winding_up and not d.pending:
            keep()
        if signalled() and not (driver.winding_up and d.pending):
            raise KeyboardInterrupt

    with (
        closing(Progress(recording.label or "", recording.label is not None)) as bar,
        put_off(recording.streams or bool(d.more)) as signalled,
    ):
        if recording.resume is None:
            driver.first_row()
        d.wary = recording.checkpoint is not None
        if (status := driver.complete(until, cost, pause)) == NEARLY_THERE:
            keep()
            d.wary, recording.checkpoint = False, None
            status = driver.complete(until, cost, pause)
        driver.next_block()
    return status


def _failure(status: int, driver: Driver, system: System, result: Result) -> BaseException | None:
    if status == STOPPED:
        table, _, name = (path := driver.events[driver.data.stopped_by].path).partition(".")
        result.summary.stopped_by = name if table == "events" else None
        return None if table == "events" else _LimitReached(setup.limit_reached(path, driver.stepper.t), result)
    if status < 0:
        return SimulationError(driver.explain(status, system.owner_of(driver.stepper.culprit)), result)
    return Interrupted(result) if status == INTERRUPTED else None


def _verify(
    model: Model, settings: Settings, result: Result, label: str | None
) -> tuple[Verification | None, BaseException | None]:
    """At the tightest tolerances a looser run has to serve, and overstates the error."""
    own, touching = settings.tol or 1.0, settings.method.nonsmooth
    tol = max(min(1e-12, own / 1000), 1e-14) if own > 1e-13 else 30 * own
    keys: dict[str, Any] = {"method": "event-driven" if touching else "auto", "coordinates": "auto", "tol": tol}
    keys |= {"stabilize": None if touching else "projection", "until": settings.until}
    second = resolve_settings(model, every=EvenTimes(settings, 1).every, **keys)
    tight, failure = _run(model, second, tuple(result.columns), Recording(label))
    if isinstance(failure, KeyboardInterrupt):
        return None, Interrupted(result)
    reference = f"{tight.summary.method} at tol {tol:g}"
    reference += f", which failed at t = {tight.summary.end_time:.6g}" * bool(failure)
    return verification.verify(result, tight, result._units, tight.summary.energy_scale, reference), None
