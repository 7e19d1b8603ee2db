"""`rollout`: many runs of one model under given controls."""

import math
import numbers
import os
import weakref
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from holonom import limits
from holonom.batch import rollout_kernels as kernels
from holonom.batch.rollout_plan import RolloutPlan
from holonom.equations.control_laws import trace_law
from holonom.equations.tracing import trace_function
from holonom.errors import InputError, NoColumn
from holonom.model.columns import find_column
from holonom.model.model import Model, require_model
from holonom.names import listing, suggest
from holonom.simulation.arguments import whole_number
from holonom.simulation.driver_data import FINISHED
from holonom.simulation.settings import AnyMethod, resolve_settings
from holonom.simulation.state_arrays import as_numbers, require_finite

_MOST_PLANS = 4  # for each model


@dataclass(eq=False, repr=False)
class Rollout(Mapping[str, np.ndarray]):
    """`q`, `v` and `runs["torso.x"]` are by run and period, with the times in `runs["t"]`. Past a run's end: NaN.

    By the number of the run, `failures` gives the reason of each that failed, and `stopped_by` the event that ended it.
    """

    q: np.ndarray
    v: np.ndarray
    ok: np.ndarray
    end_times: np.ndarray
    failures: dict[int, str]
    stopped_by: dict[int, str]
    q_names: list[str]
    v_names: list[str]
    control_names: list[str]
    _columns: dict[str, np.ndarray]

    __eq__, __hash__ = object.__eq__, object.__hash__  # Mapping's would compare arrays

    def __getitem__(self, column: str) -> np.ndarray:
        if column in self._columns:
            return self._columns[column]
        for names, values in ((self.q_names, self.q), (self.v_names, self.v)):
            if column in names:
                return values[:, :, names.index(column)]
        known = [*self._columns, *self.q_names, *self.v_names]
        raise NoColumn(f'The runs have no column "{column}". Ask for it in columns. {suggest(str(column), known)}')

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __repr__(self) -> str:
        runs, periods, _ = self.q.shape
        return f"<Rollout: runs: {runs:,}, periods: {periods:,}, failed: {len(self.failures):,}>"


class _Kept(NamedTuple):
    """A plan, and all that it was made for."""

    request: tuple[object, ...]
    graphs: list[str]  # of the model's Python functions
    plan: RolloutPlan


# A call takes its model's entry out, so that no two calls share a plan's memory, and one that ends early drops it.
_idle: weakref.WeakKeyDictionary[Model, list[_Kept]] = weakref.WeakKeyDictionary()


def rollout(
    model: Model,
    controls: ArrayLike,
    *,
    q: ArrayLike | None = None,
    v: ArrayLike | None = None,
    dt: float | None = None,
    period: float | None = None,
    columns: Sequence[str] = (),
    workers: int | None = None,
    method: AnyMethod | None = None,
    stabilize: str | None = None,
    tol: float | None = None,
    options: Mapping[str, float | str] | None = None,
    coordinates: str | None = None,
) -> Rollout:
    """Run the model once for each row of `controls`, which has the shape (runs, periods, controls).

    Each control is held for a `period`, by default one step, and a row of the result follows each period. `q` and `v`
    are one start for all runs or one for each, by default the model's own. The runs go to `workers` threads, by default
    one for each core. The other keywords are those of `Simulator`.
    """
    require_model(model)
    workers = (os.cpu_count() or 1) if workers is None else whole_number("workers", workers, 1, 4096)
    values = as_numbers("controls", controls)
    given: dict[str, object] = {"method": method, "stabilize": stabilize, "dt": dt, "tol": tol}
    given["coordinates"] = coordinates
    given["options"] = dict(options) if isinstance(options, Mapping) else options
    others = _idle.pop(model, [])
    kept = _plan_for(model, given, _column_names(columns), others)
    plan = kept.plan
    try:
        _check_controls(values, plan)
        seconds = _checked_period(period, plan.settings.dt, values.shape[1])
        starts = plan.starts(q, v, len(values))
    except InputError:
        _idle[model] = [kept, *others]
        raise
    runs = _collected(plan, *plan.run(starts, values, seconds, workers), seconds)
    _idle[model] = [kept, *others[: _MOST_PLANS - 1]]
    return runs


def _column_names(columns: Sequence[str]) -> tuple[str, ...]:
    names = [columns] if isinstance(columns, str) else () if columns is None else columns
    if not np.iterable(names) or not all(isinstance(name, str) for name in names):
        raise InputError(f'columns: must be a list of names, such as ["torso.x"], not {str(columns)[:60]}.')
    return tuple(name for name in dict.fromkeys(names) if name != "t")


def _plan_for(model: Model, given: Mapping[str, object], columns: tuple[str, ...], others: list[_Kept]) -> _Kept:
    """The one of the `others` that fits, which is taken out of them, or a new one."""
    request = (model._revision, model.run, given, columns)
    others[:] = [kept for kept in others if kept.request[0] == model._revision]
    for k, kept in enumerate(others):
        if kept.request == request and kept.graphs == _graphs_of(kept.plan):
            return others.pop(k)
    for name in columns:
        find_column(model, name)
    keywords = dict(given)
    plan = RolloutPlan(model, resolve_settings(model, keywords.pop("method"), True, **keywords), columns)
    return _Kept(request, _graphs_of(plan), plan)


def _graphs_of(plan: RolloutPlan) -> list[str]:
    """A Python function may read variables that change between calls, so it is traced again for each."""
    system = plan.system
    if not system.has_python_functions:
        return []
    laws = [trace_law(name, controller) for name, controller in system.model.controllers.items()]
    keys = [key for element in system.assembled.mechanism.elements for key in element.live.values() if callable(key)]
    traced = [law for law in laws if not isinstance(law, str)] + [trace_function(key) for key in keys]
    return [repr(names) + function.serialize() for names, function in traced]


def _check_controls(controls: np.ndarray, plan: RolloutPlan) -> None:
    names = plan.control_names
    if controls.ndim != 3 or controls.shape[2] != len(names):
        alone = " For one run, give controls[None]." if controls.shape[1:] == (len(names),) else ""
        raise InputError(
            f"controls: has the shape {controls.shape}, but must have (runs, periods, {len(names)}).{alone} "
            + (f"The model's controls are: {listing(names, 12)}." if names else "The model has no controls.")
        )
    runs, periods, _ = controls.shape
    if not runs or not periods:
        raise InputError(f"controls: has the shape {controls.shape}. Give at least one run and one period.")
    if runs * periods * plan.width > limits.VALUES_IN_MEMORY:
        raise InputError(
            f"controls: {runs:,} runs of {periods:,} periods give over {limits.VALUES_IN_MEMORY:g} values. "
            "Split the runs among several calls."
        )
    require_finite("controls", controls, names)


def _checked_period(period: float | None, dt: float | None, periods: int) -> float:
    if period is None:
        if dt is None:
            raise InputError("period: is needed if there is no dt. Give the time for which each control is held.")
        return dt
    if not isinstance(period, numbers.Real) or not 0 < period < math.inf:
        raise InputError(f"period: must be a positive time in seconds, not {period!r}.")
    if dt is not None:
        steps = period / dt
        if steps * periods > limits.STEPS:
            raise InputError(f"period: {period:g} s would take over {limits.STEPS:g} steps. Make it shorter.")
        if abs(steps - round(steps)) > 1e-7 * steps:
            raise InputError(
                f"period: {period:g} s is not a whole number of steps of {dt:g} s. Make it "
                f"{math.ceil(steps) * dt:g}, or make dt {period / math.ceil(steps):.9g}."
            )
    return float(period)


def _collected(plan: RolloutPlan, rows: np.ndarray, reports: np.ndarray, period: float) -> Rollout:
    arrays = plan.arrays
    ok = np.ones(len(rows), bool)
    failures, stopped_by = {}, {}
    for run in np.flatnonzero(reports[:, kernels.STATUS] != FINISHED).tolist():
        status, t, step, culprit = reports[run].tolist()
        if (event := plan.prepared.event_of(status, culprit)) is not None:
            stopped_by[run] = event
        else:
            ok[run] = False
            failures[run] = plan.prepared.failure_of(status, t, step, culprit)
    columns = {"t": period * np.arange(1, rows.shape[1] + 1)}
    columns |= {name: rows[:, :, k] for k, name in enumerate(plan.columns, arrays.width)}
    q, v = rows[:, :, : len(arrays.q_names)], rows[:, :, len(arrays.q_names) : arrays.width]
    names = (list(arrays.q_names), list(arrays.v_names), list(plan.control_names))
    return Rollout(q, v, ok, reports[:, kernels.END_TIME], failures, stopped_by, *names, columns)
