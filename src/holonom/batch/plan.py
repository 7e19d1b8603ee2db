"""`Plan`: a model with some of its numbers made inputs, compiled once, which turns rows of values into runs."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import casadi as ca
import numpy as np

from holonom.assembly.starts import find_starts
from holonom.batch import lane_kernels as kernels
from holonom.batch.in_turn import InTurn
from holonom.batch.lane_graphs import LaneGraphs
from holonom.batch.lanes import Batched, Lanes, Runs
from holonom.batch.prepared import Prepared
from holonom.batch.run_starts import RunStarts
from holonom.codegen.native import vector_width
from holonom.codegen.program import column
from holonom.codegen.structs import Function
from holonom.contact.log import UNCONVERGED
from holonom.contact.scene_pairs import LEFT_OUT
from holonom.errors import HolonomError, InputError
from holonom.methods.explicit import Explicit
from holonom.methods.stepper import Stepper
from holonom.model.columns import find_column, is_reaction
from holonom.model.controller_memory import own_copy
from holonom.model.model import Model
from holonom.model.varying import with_parameters
from holonom.simulation import audit, setup
from holonom.simulation.driver_data import FINISHED, STOPPED
from holonom.simulation.output_times import output_times
from holonom.simulation.recording import Recording
from holonom.simulation.run import run_model
from holonom.simulation.settings import Given, resolve_settings
from holonom.simulation.single_run import named_columns
from holonom.switching.running import KINK
from holonom.system import choice
from holonom.system.rows import row_size

_MOST_ROW_VALUES = 2_000_000  # of one run in lanes
MOST_SPEEDS_IN_TURN = 300  # Cartesian. Beyond that the starts are slow to find together, and a run outlasts its set-up

compiling = threading.RLock()  # held by a thread that builds or compiles graphs, since CasADi's are not thread-safe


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
    """With `graphs` the runs go in lanes, and if `prepared` in turn. With neither, each goes through `simulate`."""

    def __init__(self, model: Model, paths: Sequence[str], given: Given, columns: tuple[str, ...] | None) -> None:
        self.model, self._names = with_parameters(model, paths)
        self.given = given
        is_sampled = any(controller.is_sampled for controller in model.controllers.values())
        self.settings = settings = resolve_settings(self.model, stepwise=is_sampled, **given)
        self.system = system = setup.take_system(self.model, settings)
        self.columns, (_, *self.units) = named_columns(self.model, columns)
        self.times = output_times(settings, len(self.columns) + 1)
        self.own_values = np.array([self.model.parameters[name] for name in self._names], float)
        self.graphs: LaneGraphs | None = None
        self._local = threading.local()
        starts = find_starts(system.assembled, self._names) if self._can_share() else None
        stepper = setup.start_stepper(system, settings) if starts is not None else None
        if starts is not None and isinstance(stepper, Explicit) and stepper.tableau is not None:
            self.graphs = LaneGraphs(system, settings, stepper.tableau, self.columns)
            self._starts = RunStarts(system, starts, self._names, bool(system.equations.rows or not settings.dt))
        self.width = vector_width() if self.graphs and settings.dt else 1  # lanes

    @cached_property
    def prepared(self) -> Prepared | None:
        system, settings, width = self.system, self.settings, row_size(self.columns)
        is_small = system.assembled.cartesian.velocities <= MOST_SPEEDS_IN_TURN
        if self.graphs or settings.method.calls_python or system.calls_python:
            return None
        if not is_small or len(self.times) * width > _MOST_ROW_VALUES:
            return None
        model = self.model.copy()
        model._varied = tuple(self._names)
        system = setup.take_system(model, settings)
        if (starts := find_starts(system.assembled, self._names)) is None:
            return None

        def observer_of(stepper: Stepper) -> Function:
            return stepper.observing(system.observer(self.columns, settings.row_source))

        prepared = Prepared(system, settings, observer_of, self._names, self.times, width)
        self._starts = RunStarts(system, starts, self._names, uses_scales=True)
        return prepared if prepared.variation.is_possible else None

    @cached_property
    def _may_hide_switches(self) -> bool:
        """Whether fixed steps should be checked run by run, which takes a single lane.

        They are if the runs differ in the timing of a switch, or if the steps hide one in the model as it stands.
        """
        if self.width == 1 or not (self.graphs and self.graphs.has_switches):
            return False
        mechanism, free = self.system.assembled.in_symbols
        with compiling:
            timing = mechanism.live_keys.switches.timing(mechanism.parameters.__getitem__)
            if timing and self._names and ca.depends_on(column(timing), column([free[name] for name in self._names])):
                return True
        runs, _, _ = self.begin(self.own_values[None], np.empty((len(self.columns), 1, len(self.times))))
        self.lanes(1, self.times).run(runs, np.arange(1))
        return bool(runs.reports[0, kernels.STATUS] == kernels.DROPPED)

    @cached_property
    def manner(self) -> str:
        """How the runs are made, for the sweep's summary."""
        s = self.settings
        step = f"dt {s.dt:g}" if s.dt else f"tol {s.tol:g}"
        reason = f" (auto: {s.reason})" if s.reason else ""
        if self.width > 1 and not self._may_hide_switches:
            way = f"{self.width} runs to a vector"
        else:
            way = "a run at a time" if self.graphs or self.prepared else "a run at a time, each set up afresh"
        return f"{s.method.name}, {step}{reason}, {way}"

    def model_at(self, values: np.ndarray) -> Model:
        model = self.model.copy()
        for name, value in zip(self._names, values.tolist(), strict=True):
            model.set(name, value)
        for name, controller in model.controllers.items():
            if isinstance(self.system.assembled.mechanism.laws[name], str):
                # An object that is called in Python may have a memory, which runs must not share.
                model._controllers[name] = replace(controller, law=own_copy(controller.law))
        return model

    def begin(self, values: np.ndarray, into: np.ndarray) -> tuple[Runs, np.ndarray, np.ndarray]:
        """The runs at their starts, which of them can go in lanes, and which of those had to be assembled."""
        started = self._starts(values)
        source = self.graphs or (self.prepared.variation if self.prepared else None)
        assert source is not None
        numbers = source.numbers(started.parameters)
        ok = started.ok & np.isfinite(numbers).all(axis=1)
        return Runs(started.states, numbers, into), ok, ok & started.moved

    def lanes(self, width: int, times: np.ndarray) -> Batched:
        """This thread's own."""
        own = self._local.__dict__
        key = f"{width} {len(times)} {times[-1]!r}"
        if key not in own:
            with compiling:
                if self.graphs:
                    own[key] = Lanes(self.graphs, width, times)
                else:
                    assert self.prepared is not None
                    own[key] = InTurn(self.prepared, len(self.columns))
        return own[key]

    def advance(
        self,
        runs: Runs,
        which: np.ndarray,
        times: np.ndarray,
        on_pause: Callable[[], None] | None = None,
        carry_on: bool = False,
    ) -> None:
        """In lanes, and then one at a time those that the lanes dropped."""
        if self.width > 1:
            self.lanes(self.width, times).run(runs, which, on_pause, carry_on)
            which = which[runs.reports[which, kernels.STATUS] != FINISHED]
        if len(which):
            self.lanes(1, times).run(runs, which, on_pause, carry_on)

    def run(
        self, values: np.ndarray, on_pause: Callable[[], None] | None = None, into: np.ndarray | None = None
    ) -> Outcome:
        """`into` may be a stretch of runs in a larger array, to take the rows."""
        shape = (len(self.columns), len(values))
        into = np.empty((*shape, len(self.times))) if into is None else into
        with compiling:
            shares_code = self.graphs is not None or self.prepared is not None
        if not shares_code:
            found = Outcome(into, np.empty(shape), np.zeros(len(values)))
            left = np.arange(len(values))
        else:
            runs, ok, moved = self.begin(values, into)
            if self._may_hide_switches:
                self.lanes(1, self.times).run(runs, np.flatnonzero(ok), on_pause)
            else:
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
        if not self.settings.method.needs_only_flow or not system.unrolled or system.extras.compliance:
            return False
        if len(system.assembled.mechanism.inline) < len(model.controllers):
            return False
        reacts = any(is_reaction(*find_column(model, name)[1:]) for name in self.columns)
        large = reacts and choice.cartesian_operations(system.assembled.cartesian) > 3 * choice.MOST_UNROLLED
        return not large and len(self.times) * row_size(self.columns) <= _MOST_ROW_VALUES

    def _judge(self, reports: np.ndarray, found: Outcome) -> np.ndarray:
        """Word the failures and the doubts, and return the runs that are left for `simulate`."""
        status = reports[:, kernels.STATUS]
        done = status == FINISHED
        for index in np.flatnonzero((status < 0) | (status == STOPPED)).tolist():
            report, single = reports[index], self.lanes(1, self.times)
            if status[index] < 0 and report[kernels.END] > 0:
                found.failures[index] = single.explain(report)
            elif status[index] == STOPPED:
                path = single.watched[int(report[kernels.CULPRIT])].path
                done[index] = path.startswith("events.")
                if not done[index] and not self.settings.reason:
                    found.failures[index] = setup.limit_reached(path, report[kernels.END])
        audited = (kernels.ENERGY_ERROR, kernels.ENERGY_SCALE, kernels.FIRST_ENERGY, kernels.DRIFT)
        figures = [reports[:, entry] for entry in audited]
        unbalanced, drifted = audit.suspects(self.system, *figures)
        for index in np.flatnonzero(done & (unbalanced | drifted)).tolist():
            doubts = audit.doubts(self.system, self.settings, *(figure[index] for figure in figures))
            found.warnings[index] = " ".join(doubts)
        if self.prepared and (standing := self.prepared.warnings + self.prepared.left_out_notes()):
            for index in np.flatnonzero(done).tolist():
                found.warnings[index] = " ".join([*standing, found.warnings.get(index, "")]).rstrip()
        done[list(found.failures)] = True
        return np.flatnonzero(~done)

    def _run_alone(self, values: np.ndarray, index: int, found: Outcome, on_pause: Callable[[], None] | None) -> None:
        found.values[:, index] = found.last[:, index] = np.nan
        found.ends[index] = 0.0
        given = {**self.given, "until": self.times[-1], "every": self.settings.every}
        recording = Recording(times=self.times, on_pause=on_pause)
        try:
            result, failure, _ = run_model(self.model_at(values), given, self.columns, recording)
        except HolonomError as error:
            found.failures[index] = str(error)
            return
        except Exception as error:  # a user's own function may raise anything, for one run alone
            found.failures[index] = f"{type(error).__name__}: {error}"
            return
        if isinstance(failure, KeyboardInterrupt):
            raise KeyboardInterrupt
        times, rows = result._data[: len(self.times), 0], result._data[: len(self.times), 1:]
        on_time = rows[times == self.times[: len(rows)]]
        found.values[:, index, : len(on_time)] = on_time.T
        found.last[:, index] = rows[-1]
        found.ends[index] = times[-1]
        if any(note.startswith("The pose as written") for note in result.summary.notes):
            found.assembled += 1
        if failure is not None:
            found.failures[index] = str(failure)
        elif doubts := result.summary.warnings + [note for note in result.summary.notes if _is_doubt(note)]:
            found.warnings[index] = " ".join(doubts)


def _is_doubt(note: str) -> bool:
    return any(words in note for words in (KINK, LEFT_OUT, UNCONVERGED))


def check_paths(paths: Sequence[object]) -> None:
    for path in paths:
        if not isinstance(path, str):
            raise InputError(f'{path!r} is not the name of a number. Name a parameter, or a path such as "crank.mass".')
