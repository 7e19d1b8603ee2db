"""`simulate`: one run of a model, from its start to a Result."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from holonom.errors import InputError, Interrupted, tell
from holonom.formats.files import as_path, check_writable
from holonom.formats.tables import check_table_path
from holonom.methods.catalogue import METHODS
from holonom.methods.method import Method
from holonom.model.columns import contact_columns
from holonom.model.controller_memory import laws_of, leaving_no_trace
from holonom.model.controllers import as_names
from holonom.model.fingerprint import has_functions
from holonom.model.model import Model
from holonom.names import listing
from holonom.simulation import halving, setup, snapshots, verification
from holonom.simulation.auto import BEAM_TOL
from holonom.simulation.output_times import EvenTimes
from holonom.simulation.recording import FileName, Recording
from holonom.simulation.result import Result
from holonom.simulation.settings import AnyMethod, Given, Settings, resolve_settings
from holonom.simulation.single_run import LimitReached, named_columns, run_once
from holonom.simulation.snapshots import Snapshot
from holonom.simulation.verification import Verification


def simulate(
    model: Model,
    until: float | None = None,
    *,
    every: float | None = None,
    method: AnyMethod | None = None,
    stabilize: str | None = None,
    dt: float | None = None,
    tol: float | None = None,
    options: Mapping[str, float | str] | None = None,
    columns: Sequence[str] | None = None,
    coordinates: str | None = None,
    start: object = None,
    verify: bool = False,
    progress: bool = True,
    out: FileName | None = None,
    checkpoint: FileName | None = None,
    resume: FileName | None = None,
) -> Result:
    """Run a model. What is not given here comes from its `run` table, or is chosen and named in the summary.

    `start` is a pose to begin at. `verify` estimates the global error by a second run. The rows are streamed to `out`.
    A snapshot is kept in `checkpoint`, from which `resume` goes on. A run that can't go on raises a SimulationError,
    whose `result` holds the rows so far.
    """
    model = setup.starting_at(model, start)
    given: dict[str, object] = {"until": until, "every": every, "dt": dt, "tol": tol, "method": method}
    given |= {"stabilize": stabilize, "options": options or None, "coordinates": coordinates}
    asked = None if columns is None else as_names(columns, "columns")
    snapshot = None
    if resume is not None:
        snapshot, model = snapshots.open_snapshot(resume, model)
    with _recording(model, progress, out, checkpoint, snapshot) as recording:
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
        if asked is None and failure is None and resume is None and _repeats(model, given):
            result._run_again = partial(_contact_forces, model.copy(), given)
        recording.close(result)
    tell(said, model._told)
    if failure is not None:
        raise failure
    return result


def _repeats(model: Model, given: Given) -> bool:
    """Whether a model with contact would run a second time just as it did the first, calling nothing of the user's."""
    has_contact = model.contact is not None or bool(model.planes)
    return has_contact and isinstance(given["method"], str | None) and not has_functions(model)


def _contact_forces(model: Model, given: Given) -> Result:
    result, failure, _ = run_model(model, given, tuple(contact_columns(model)), Recording())
    if failure is not None:
        raise failure
    return result


def run_model(
    model: Model, given: Given, asked: tuple[str, ...] | None, recording: Recording
) -> tuple[Result, BaseException | None, Settings]:
    """A run that neither warns nor raises its failure. Under `auto` it begins again if a joint reaches a limit."""
    settings = resolve_settings(model, stepwise=any(c.is_sampled for c in model.controllers.values()), **given)
    recording.given = {key: _plain(value) for key, value in given.items()}
    recording.about["own method"] = given.get("method") is not None and recording.given["method"] is None
    if recording.resume is not None and given.get("method") is None and _had_own_method(model, recording.resume):
        earlier = recording.resume._about["settings"]["method"]
        settings.notes.append(
            f"method: the checkpoint was made under your own {earlier}, which a file can't hold, so the run goes on "
            f"under {settings.method.name}. To keep it, give it again as method."
        )
    elif recording.resume is not None and settings.reason:
        settings = _as_auto_left_it(model, given, settings, recording.resume)
    result, failure = run_once(model, settings, asked, recording)
    if isinstance(failure, LimitReached) and settings.reason and given.get("stabilize") is None:
        recording.resume = None
        settings = resolve_settings(model, stepwise=True, **given)
        settings.reason = f"a joint reached a limit at t = {result.summary.end_time:.3g}, so the run began again"
        result, failure = run_once(model, settings, asked, recording)
    return result, failure, settings


def _had_own_method(model: Model, snapshot: Snapshot) -> bool:
    """A checkpoint of an earlier release doesn't say, but then neither `auto` nor the model chose its method."""
    run, name = snapshot._about["run"], snapshot._about["settings"]["method"]
    return bool(run.get("own method", not run["reason"] and name != model.run.method))


def _as_auto_left_it(model: Model, given: Given, settings: Settings, snapshot: Snapshot) -> Settings:
    """The run in the snapshot may have begun again under another method, and goes on under that."""
    earlier = snapshot._about["settings"]["method"]
    if settings.if_stiff is not None and earlier == settings.if_stiff.name:
        settings = settings.for_stiff_model(0.0)
    elif earlier == "moreau-jean" and settings.dt is None and given.get("tol") is None:
        # Release 0.1 took time-stepping, at a step of its own, for any model with many shapes.
        at_its_step = {**given, "dt": snapshot._about["settings"]["dt"]}
        settings = resolve_settings(model, stepwise=True, **at_its_step)
    elif earlier != settings.method.name:
        settings = resolve_settings(model, stepwise=True, **given)
    settings.reason = snapshot._about["run"]["reason"] or settings.reason
    return settings


def run_at(model: Model, times: np.ndarray, columns: Sequence[str], tol: float) -> Result:
    """A quiet run under `auto`, with rows at any times."""
    model = model.copy()
    model._run = type(model.run)()
    settings = resolve_settings(model, stepwise=True, until=times[-1], tol=tol)
    result, failure = run_once(model, settings, tuple(columns), Recording(times=times))
    if failure is not None:
        raise failure
    return result


def _recording(
    model: Model, progress: bool, out: FileName | None, checkpoint: FileName | None, resume: Snapshot | None
) -> Recording:
    recording = Recording(model.name if progress else None, out=out)
    if out is not None:
        check_table_path(out)
    if checkpoint is not None:
        check_writable(path := as_path(checkpoint))
        recording.checkpoint = path
        if out is not None and as_path(out).resolve() == path.resolve():
            raise InputError(f"checkpoint: {path} is the file for the result too. Give each a name of its own.")
    if resume is not None:
        recording.resume = resume
        if "run" not in resume._about:
            raise InputError("resume: this snapshot is a Simulator's, and holds no rows. Pass it to sim.restore.")
    return recording


def _plain(value: object) -> object:
    """A setting as JSON can hold it. A method of the user's own can't be stored, and must be given again."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, Method) and METHODS.get(value.name) is value:
        return value.name
    if isinstance(value, Mapping):
        return {key: _plain(entry) for key, entry in value.items()}
    return float(value) if hasattr(value, "__float__") else None


def _verify(
    model: Model, settings: Settings, result: Result, label: str | None
) -> tuple[Verification | None, BaseException | None]:
    """At the tightest tolerances a looser run has to serve, and overstates the error."""
    if model.beams:
        return _verify_mesh(model, settings, result, label)
    own = settings.tol or 1.0
    tol = max(min(1e-12, own / 1000), 1e-14) if own > 1e-13 else 30 * own
    method, stabilize = ("event-driven", None) if settings.method.nonsmooth else ("auto", "projection")
    every = EvenTimes(settings, 1).every
    second = resolve_settings(
        model, method, until=settings.until, every=every, tol=tol, stabilize=stabilize, coordinates="auto"
    )
    with leaving_no_trace(laws_of(model)):
        tight, failure = run_once(model, second, tuple(result.columns), Recording(label))
    if isinstance(failure, KeyboardInterrupt):
        return None, Interrupted(result)
    reference = f"{tight.summary.method} at tol {tol:g}"
    if failure is not None:
        reference += f", which failed at t = {tight.summary.end_time:.6g}"
    return verification.verify(result, tight, result._units, tight.summary.energy_scale, reference), None


def _verify_mesh(
    model: Model, settings: Settings, result: Result, label: str | None
) -> tuple[Verification | None, BaseException | None]:
    """Against twice the elements, with a hundredth of the tolerance or, in contact, a quarter of the step."""
    fine, sums = halving.halved(model), halving.sources(model, result.columns[1:])
    fine._run = type(model.run)()
    tighter = {"tol": max(min((settings.tol or 1.0) / 100, BEAM_TOL), 1e-12)}
    if settings.method.nonsmooth and settings.dt:
        tighter = {"dt": settings.dt / 4}
    every = EvenTimes(settings, 1).every
    second = resolve_settings(fine, "auto", settings.method.nonsmooth, until=settings.until, every=every, **tighter)
    with leaving_no_trace(laws_of(model)):
        tight, failure = run_once(fine, second, tuple(x for terms in sums.values() for x in terms), Recording(label))
    if isinstance(failure, KeyboardInterrupt):
        return None, Interrupted(result)
    step = f"dt {second.dt:g}" if second.dt else f"tol {second.tol:g}"
    reference = f"twice the elements and {tight.summary.method} at {step}"
    if failure is not None:
        reference += f", which failed at t = {tight.summary.end_time:.6g}"
    columns = halving.combined(tight, sums)
    return verification.verify(result, columns, result._units, tight.summary.energy_scale, reference), None
