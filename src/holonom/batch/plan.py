"""`Plan`: a model with some of its numbers made inputs, compiled once, which turns rows of values into runs."""

import copy
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from holonom.assembly.starts import find_starts
from holonom.batch import lane_kernels as kernels
from holonom.batch.lane_graphs import LaneGraphs
from holonom.batch.lanes import Lanes, Runs
from holonom.batch.ordinary import Ordinary
from holonom.codegen.native import vector_width
from holonom.equations.joint_space import JointSpace
from holonom.errors import HolonomError, InputError
from holonom.methods.explicit import Explicit
from holonom.model.columns import find_column, is_reaction
from holonom.model.fingerprint import digest, fingerprint, has_functions
from holonom.model.model import Model
from holonom.model.varying import with_parameters
from holonom.simulation import audit, setup
from holonom.simulation.driver_kernels import FINISHED, STOPPED
from holonom.simulation.recording import Recording
from holonom.simulation.run import named_columns, run_model
from holonom.simulation.settings import output_times, resolve_settings
from holonom.system import choice

_MOST_ROW_VALUES = 2_000_000  # of one run in lanes
_MOST_KEPT = 4
_kept: dict[str, "Plan"] = {}
_lock = threading.RLock()


@dataclass(eq=False)
class Job:
    """All that a worker needs to know. `key` is the same for jobs that can share a plan."""

    model: Model
    paths: Sequence[str]
    given: Mapping[str, Any]
    columns: tuple[str, ...] | None
    key: str = ""

    def __post_init__(self) -> None:
        about = (
            fingerprint(self.model),
            self.model.run,
            self.model._actuated,
            self.paths,
            dict(self.given),
            self.columns,
        )
        self.identity = digest(about)
        python = has_functions(self.model) or callable(self.given.get("method"))
        self.key = self.identity + np.random.default_rng().bytes(8).hex() * python

    def plan(self) -> "Plan":
        with _lock:
            _kept[self.key] = plan = _kept.pop(self.key, None) or Plan(self)
            for key in list(_kept)[:-_MOST_KEPT]:
                del _kept[key]
            return plan


@dataclass
class Outcome:
    """`values` is by column, run and time, and `last` holds each run's final row, which is at `ends`."""

    values: np.ndarray
    last: np.ndarray
    ends: np.ndarray
    failures: dict[int, str] = field(default_factory=dict)
    warnings: dict[int, str] = field(default_factory=dict)
    assembled: int = 0  # the runs whose pose as written was moved to meet the joints


class Plan:
    def __init__(self, job: Job) -> None:
        (self.model, self._names), self.given = with_parameters(job.model, job.paths), job.given
        self.settings = settings = resolve_settings(self.model, **job.given)
        self.system = system = setup.take_system(self.model, settings)
        self.columns, (_, *self.units) = named_columns(self.model, job.columns)
        self.times = output_times(settings, len(self.columns) + 1)
        self.own_values = np.array([self.model.parameters[name] for name in self._names], float)
        self.graphs: LaneGraphs | None = None
        self._local = threading.local()
        self._starts = find_starts(system.assembled) if self._can_share() else None
        stepper = setup.start_stepper(system, settings) if self._starts is not None else None
        if isinstance(stepper, Explicit) and stepper.tableau is not None:
            self.graphs = LaneGraphs(system, settings, stepper.tableau, self.columns)
            self._ordinary = Ordinary(system, uses_scales=bool(system.equations.rows or not settings.dt))
            self._varied = [list(system.assembled.in_symbols[1]).index(name) for name in self._names]
        self.width = vector_width() if self.graphs and settings.dt else 1

    @cached_property
    def manner(self) -> str:
        s = self.settings
        step = f", dt {s.dt:g}" if s.dt else f", tol {s.tol:g}"
        way = (
            f"{self.width} runs to a vector"
            if self.width > 1
            else "a run at a time" + ", each set up afresh" * (not self.graphs)
        )
        return f"{s.method.name}{step}" + f" (auto: {s.reason})" * bool(s.reason) + f", {way}"

    def model_at(self, values: np.ndarray) -> Model:
        model = self.model.copy()
        for name, value in zip(self._names, values.tolist(), strict=True):
            model.set(name, value)
        for name, controller in model.controllers.items():
            if isinstance(self.system.assembled.mechanism.laws[name], str):
                # An object that is called in Python may have a memory, which runs must not share.
                with suppress(TypeError):
                    model._controllers[name] = replace(controller, law=copy.deepcopy(controller.law))
        return model

    def begin(self, values: np.ndarray, into: np.ndarray) -> tuple[Runs, np.ndarray, np.ndarray]:
        """The runs at their starts, which of them can go in lanes, and which of those had to be assembled."""
        assert self.graphs and self._starts
        every = np.tile(self._starts.nominal, (len(values), 1))
        every[:, self._varied] = values
        ok = self._ordinary(every)
        every[~ok] = self._starts.nominal
        (closed, _, states), started = self._starts.stages(every)
        if not isinstance(self.system.equations, JointSpace):
            states = self._starts.cartesian(states, every)
        ok &= started & np.isfinite(numbers := self.graphs.numbers(every)).all(axis=1)
        moved = np.abs(closed - self._starts.as_written(every)).max(axis=1) > 1e-9 * min(1.0, self.system.length)
        return (
            Runs(np.ascontiguousarray(states), numbers, into),
            ok,
            ok & moved,
        )

    def lanes(self, width: int, times: np.ndarray) -> Lanes:
        """This thread's own."""
        own, key = self._local.__dict__, f"{width} {len(times)} {times[-1]!r}"
        if key not in own:
            assert self.graphs
            with _lock:
                own[key] = Lanes(self.graphs, width, times)
        return own[key]

    def advance(
        self, runs: Runs, which: np.ndarray, times: np.ndarray, on_pause: Any = None, carry_on: bool = False
    ) -> None:
        """In lanes, and then one at a time those that the lanes flagged."""
        if self.width > 1:
            self.lanes(self.width, times).run(runs, which, on_pause, carry_on)
            which = which[runs.reports[which, kernels.STATUS] != FINISHED]
        if len(which):
            self.lanes(1, times).run(runs, which, on_pause, carry_on)

    def run(self, values: np.ndarray, on_pause: Callable[[], None] | None = None, into: Any = None) -> Outcome:
        """`into` may be a stretch of runs in a larger array, to take the rows."""
        shape = (len(self.columns), len(values))
        into = np.empty((*shape, len(self.times))) if into is None else into
        if self.graphs is None:
            found = Outcome(into, np.empty(shape), np.zeros(len(values)))
            left = np.arange(len(values))
        else:
            runs, ok, moved = self.begin(values, into)
            self.advance(runs, np.flatnonzero(ok), self.times, on_pause)
            found = Outcome(runs.values, runs.last, runs.reports[:, kernels.END].copy(), assembled=int(moved.sum()))
            left = self._judge(runs.reports, found)
        for index in left.tolist():
            self._run_alone(values[index], index, found, on_pause)
            if on_pause is not None:
                on_pause()
        return found

    def _can_share(self) -> bool:
        system, model = self.system, self.model
        if not self.settings.method.needs_only_flow or not system.unrolled:
            return False
        if len(system.assembled.mechanism.inline) < len(model.controllers):
            return False
        reacts = any(is_reaction(*find_column(model, name)[1:]) for name in self.columns)
        large = reacts and choice.cartesian_operations(system.assembled.cartesian) > 3 * choice.MOST_UNROLLED
        return not large and len(self.times) * system.row_size(self.columns) <= _MOST_ROW_VALUES

    def _judge(self, reports: np.ndarray, found: Outcome) -> np.ndarray:
        """Word the failures and the doubts, and return the runs that are left for `simulate`."""
        status, done = reports[:, kernels.STATUS], reports[:, kernels.STATUS] == FINISHED
        for index in np.flatnonzero((status < 0) | (status == STOPPED)).tolist():
            report, single = reports[index], self.lanes(1, self.times)
            if status[index] < 0 and report[kernels.END] > 0:
                found.failures[index] = single.explain(report)
            elif status[index] == STOPPED:
                path = single.watched[int(report[kernels.CULPRIT])].path
                done[index] = path.startswith("events.")
                if not done[index] and not self.settings.reason:
                    found.failures[index] = setup.limit_reached(path, report[kernels.END])
        figures = reports[:, kernels.ERROR :]
        for index in np.flatnonzero(done & np.logical_or(*audit.suspects(self.system, *figures.T))).tolist():
            found.warnings[index] = " ".join(audit.doubts(self.system, self.settings, *figures[index]))
        done[list(found.failures)] = True
        return np.flatnonzero(~done)

    def _run_alone(self, values: np.ndarray, index: int, found: Outcome, on_pause: Any) -> None:
        found.values[:, index], found.last[:, index], found.ends[index] = np.nan, np.nan, 0.0
        given = {**self.given, "until": self.times[-1], "every": self.settings.every}
        try:
            result, failure, _ = run_model(
                self.model_at(values), given, self.columns, Recording(None, self.times, on_pause)
            )
        except Exception as error:  # a user's own function may raise anything, for one run alone
            found.failures[index] = (
                str(error) if isinstance(error, HolonomError) else f"{type(error).__name__}: {error}"
            )
            return
        if isinstance(failure, KeyboardInterrupt):
            raise KeyboardInterrupt
        rows = result._data[: len(self.times)]
        on_time = rows[rows[:, 0] == self.times[: len(rows)], 1:]
        found.values[:, index, : len(on_time)], found.last[:, index], found.ends[index] = (
            on_time.T,
            rows[-1, 1:],
            rows[-1, 0],
        )
        found.assembled += any(note.startswith("The pose as written") for note in result.summary.notes)
        if failure is not None:
            found.failures[index] = str(failure)
        elif result.summary.warnings:
            found.warnings[index] = " ".join(result.summary.warnings)


def check_paths(paths: Sequence[Any]) -> None:
    for path in paths:
        if not isinstance(path, str):
            raise InputError(f'{path!r} is not the name of a number. Name a parameter, or a path such as "crank.mass".')
