"""One run under settings that are already resolved: from the System to the Result."""

from contextlib import closing

import numpy as np

from holonom.errors import InputError, Interrupted, SimulationError
from holonom.methods.compliant_impacts import ImpactLog, make_impact_log
from holonom.methods.contact_stepper import ContactStepper
from holonom.model.columns import default_columns, find_column, unit_of
from holonom.model.controller_memory import laws_of, noting_writes, start_afresh
from holonom.model.model import Model
from holonom.parts.terms import Fault
from holonom.simulation import setup, snapshots
from holonom.simulation.audit import summarize
from holonom.simulation.driver import INTERRUPTED, STIFF, Driver
from holonom.simulation.driver_data import NEARLY_THERE, STOPPED
from holonom.simulation.interrupts import put_off
from holonom.simulation.output_times import EvenTimes
from holonom.simulation.progress import Progress, showing_compilation
from holonom.simulation.recording import Recording
from holonom.simulation.result import Result
from holonom.simulation.settings import Settings
from holonom.system.choice import implicit_cost
from holonom.system.rows import row_size
from holonom.system.system import System


class LimitReached(SimulationError):
    """A smooth method runs a model with limits for as long as none is reached."""


def named_columns(model: Model, asked: tuple[str, ...] | None) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The columns after `t`, and the units of `t` and of those."""
    names = tuple(
        default_columns(model) if asked is None else dict.fromkeys(str(name) for name in asked if name != "t")
    )
    try:
        return names, ("s", *(unit_of(*find_column(model, name)[1:]) for name in names))
    except InputError as error:
        raise InputError(f"columns: {error}") from None


def run_once(
    model: Model, settings: Settings, asked: tuple[str, ...] | None, recording: Recording
) -> tuple[Result, BaseException | None]:
    """The rows as far as the run came, and its failure, which is not raised."""
    if recording.resume is None:
        start_afresh(laws_of(model))
    with noting_writes(laws_of(model)), showing_compilation(recording.label is not None):
        return _run(model, settings, asked, recording)


def _run(
    model: Model, settings: Settings, asked: tuple[str, ...] | None, recording: Recording
) -> tuple[Result, BaseException | None]:
    """A stiff model begins again here."""
    system = setup.take_system(model, settings)
    names, units = system.kept(("names", asked), lambda: named_columns(model, asked))
    times = EvenTimes(settings, len(names) + 1, recording.streams) if recording.times is None else recording.times
    until = times.until if isinstance(times, EvenTimes) else float(times[-1])
    stepper = setup.start_stepper(system, settings, may_pause=recording.resume is None)
    recording.begin(times, ("t", *names), 1 + row_size(names))
    observer = stepper.observing(system.observer(names, settings.row_source))
    driver = Driver(stepper, observer, row_size(names), np.zeros(0), recording)
    warned = setup.equip(driver, system, settings)
    if system.extras.compliance:
        driver.data.impact_log, driver.data.logs_impacts = make_impact_log(system, stepper), 1
    recording.about |= {"columns": names, "reason": settings.reason}
    if recording.checkpoint is not None:
        assert isinstance(times, EvenTimes)
        recording.given |= {"until": settings.until, "every": times.every}
    if recording.resume is not None:
        if recording.resume.t > until:
            raise InputError(f"until: the snapshot is at t = {recording.resume.t:.6g} already. Make until later.")
        recording.adopt(recording.resume, driver)
        settings.notes += snapshots.restore(recording.resume, driver, system, settings)
    status = _drive(driver, system, settings, recording, until)
    setup.give_back(model, system)
    if status == STIFF:
        recording.resume = None
        return _run(model, settings.for_stiff_model(stepper.t), asked, recording)

    summary = summarize(system, settings, driver, recording.tally, warned)
    width = 1 + len(names)
    fired = {event.path: driver.rows_of_event(i)[:, :width] for i, event in enumerate(driver.events)}
    events = {name: fired[f"events.{name}"] for name in model.events}
    rows = recording.rows()[:, :width]
    result = Result(model.name, ("t", *names), rows, summary, units, events, system.not_unique(names))
    result._model = system.model
    if isinstance(stepper, ContactStepper):
        result.contact_events = stepper.problem.events()
    if isinstance(impacts := driver.data.impact_log, ImpactLog):
        result.contact_events = impacts.merged_with(result.contact_events)
        summary.notes += impacts.log.remarks()
    return result, _failure(status, driver, system, result)


def _drive(driver: Driver, system: System, settings: Settings, recording: Recording, until: float) -> int:
    """To the end, with progress and checkpoints. The last checkpoint is from before the end shortens a step."""
    data = driver.data
    cost = None
    if settings.if_stiff is not None and not driver.callbacks:  # a controller with a memory can't begin again
        cost = system.kept("implicit cost", lambda: implicit_cost(system.assembled))

    def write_checkpoint() -> None:
        driver.next_block()
        recording.keep(snapshots.capture(driver, system, settings), driver)

    def pause() -> None:
        bar.update(driver.stepper.t / until)
        if recording.on_pause is not None:
            recording.on_pause()
        # A checkpoint waits until all rows of the present step are written.
        driver.winding_up = recording.checkpoint is not None and (signalled() or recording.checkpoint_is_due)
        if driver.winding_up and not data.rows_pending:
            write_checkpoint()
        if signalled() and not (driver.winding_up and data.rows_pending):
            raise KeyboardInterrupt

    with (
        closing(Progress(recording.label or "", recording.label is not None)) as bar,
        put_off(recording.streams or bool(data.more_blocks)) as signalled,
    ):
        if recording.resume is None:
            driver.first_row()
        data.pauses_before_end = recording.checkpoint is not None
        status = driver.complete(until, cost, pause)
        if status == NEARLY_THERE:
            write_checkpoint()
            data.pauses_before_end = 0
            recording.checkpoint = None
            status = driver.complete(until, cost, pause)
        driver.next_block()
    return status


def _failure(status: int, driver: Driver, system: System, result: Result) -> BaseException | None:
    if status == STOPPED:
        path = driver.events[driver.data.stopped_by].path
        if not path.startswith("events."):
            kind = SimulationError if isinstance(path, Fault) else LimitReached
            return kind(setup.limit_reached(path, driver.stepper.t), result)
        result.summary.stopped_by = path.removeprefix("events.")
    if status < 0:
        return driver.failure(status, system.owner_of(driver.stepper.culprit), result)
    return Interrupted(result) if status == INTERRUPTED else None
