"""Copies of one model that are stepped together, each with its own numbers, efforts and clock."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from holonom.batch import lane_kernels as kernels
from holonom.batch.compiled_members import CompiledMembers
from holonom.batch.jobs import Job
from holonom.batch.lane_graphs import CLOCK, EFFORTS
from holonom.batch.plan import Plan
from holonom.errors import InputError, SimulationError, tell
from holonom.model.model import Model
from holonom.model.validation import may_touch
from holonom.simulation.driver_data import STOPPED
from holonom.simulation.settings import Given
from holonom.simulation.simulator import Simulator


class Members(Protocol):
    columns: np.ndarray  # by column and member

    def beginnings(self, values: np.ndarray) -> np.ndarray:
        """From each row of values to a row that `start` takes, which is NaN if it can't be assembled."""

    def start(self, which: np.ndarray, beginnings: np.ndarray) -> np.ndarray:
        """Begin these members again, and return whether each could be."""

    def advance(self, which: np.ndarray, actions: np.ndarray) -> dict[int, str]:
        """Go on by one period. Returns those that ended: the reason of a failure, or nothing if an event stopped it."""


def make_members(
    model: Model, count: int, paths: Sequence[str], columns: Sequence[str], given: Given, workers: int
) -> Members:
    """`given` are the settings of a run over one period. The model's controls or actuated joints take the actions."""
    job = Job(model, paths, given, tuple(columns))
    if not may_touch(model) and job.plan().graphs:
        tell(job.plan().settings.notes)  # as each simulator does of the others
        return _InLanes(job, count)
    members = CompiledMembers(model, count, paths, columns, given, workers)
    return members if members.is_possible else _OneByOne(job, count)


class _Planned:
    """A plan holds machine code, so a copy or a pickle takes only its job, and finds the plan again from that."""

    def __init__(self, job: Job) -> None:
        self.job = job

    @cached_property
    def plan(self) -> Plan:
        return self.job.plan()

    def __getstate__(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if key != "plan"}


class _InLanes(_Planned):
    def __init__(self, job: Job, count: int) -> None:
        super().__init__(job)
        plan = self.plan
        actuated = plan.system.equations.layout.actuated
        self.runs = plan.begin(np.tile(plan.own_values, (count, 1)), np.empty((len(plan.columns), count, 1)))[0]
        self.columns = self.runs.last
        self.slots = [EFFORTS + actuated[joint] for joint in plan.model._actuated]
        self.slots += plan.graphs.control_slots.values() if plan.graphs else []

    def beginnings(self, values: np.ndarray) -> np.ndarray:
        fresh, ok, _ = self.plan.begin(values, np.empty((0, 0, 0)))
        return np.where(ok[:, None], np.hstack([fresh.states, fresh.numbers]), np.nan)

    def start(self, which: np.ndarray, beginnings: np.ndarray) -> np.ndarray:
        self.runs.states[which], self.runs.numbers[which] = np.hsplit(beginnings, [self.runs.states.shape[1]])
        self.plan.advance(self.runs, which, self.plan.times[:1])
        return np.isfinite(self.columns[:, which]).all(axis=0)

    def advance(self, which: np.ndarray, actions: np.ndarray) -> dict[int, str]:
        runs, period = self.runs, self.plan.times[-1:]
        runs.numbers[:, self.slots] = actions
        self.plan.advance(runs, which, period, carry_on=True)
        reports = runs.reports
        ended = {}
        for index in which[reports[which, kernels.STATUS] != kernels.FINISHED].tolist():
            reports[index, kernels.END] += runs.numbers[index, CLOCK]
            status = reports[index, kernels.STATUS]
            if status < 0:
                ended[index] = self.plan.lanes(1, period).explain(reports[index])
            else:
                ended[index] = "" if status == STOPPED else _SLOW
        runs.numbers[which, CLOCK] += period[0]
        return ended


_SLOW = "The steps became too short to go on. The model is stiff: use radau, or a fixed step."


class _OneByOne(_Planned):
    """A `Simulator` for each member, where Python is called in a run or the members differ in their shapes."""

    def __init__(self, job: Job, count: int) -> None:
        super().__init__(job)
        plan = self.plan
        self.paths = job.paths
        self.sims: dict[int, Simulator] = {}
        self.overlap_notes: list[str] = []  # which the members share, so that one tells for all
        self.columns = np.zeros((len(plan.columns), count))
        # The starting values of joints can be set on a simulator, which is far quicker than making a new one.
        split = [path.rpartition(".") for path in job.paths]
        self.settable = all(name in plan.model.joints and key in ("position", "velocity") for name, _, key in split)

    def beginnings(self, values: np.ndarray) -> np.ndarray:
        return values

    def start(self, which: np.ndarray, beginnings: np.ndarray) -> np.ndarray:
        ok = np.ones(len(which), bool)
        for k, (index, row) in enumerate(zip(which.tolist(), beginnings, strict=True)):
            try:
                self._start(index, row)
            except InputError:
                ok[k] = False
        return ok

    def advance(self, which: np.ndarray, actions: np.ndarray) -> dict[int, str]:
        ended = {}
        for index in which.tolist():
            sim = self.sims[index]
            if self.plan.model._controls:
                sim.controls = actions[index]
            for joint, effort in zip(self.plan.model._actuated, actions[index].tolist(), strict=False):
                sim[f"{joint}.effort"] = effort
            try:
                sim.advance(self.plan.times[-1])
            except SimulationError as error:
                ended[index] = str(error)
                continue
            if sim.stopped_by:
                ended[index] = ""
            self._read(index)
        return ended

    def _start(self, index: int, values: np.ndarray) -> None:
        keys: dict[str, Any] = {key: value for key, value in self.plan.given.items() if key not in ("until", "every")}
        if self.settable and index in self.sims:
            self.sims[index].reset()
        else:
            model = self.plan.model_at(self.plan.own_values if self.settable else values)
            model._told = self.plan.model._told | {*self.plan.system.assembled.notes}
            self.sims[index] = Simulator(model, **keys)
            self.sims[index]._overlap_notes = self.overlap_notes
        if self.settable:
            starts = zip(self.paths, values.tolist(), strict=True)
            for path, value in sorted(starts, key=lambda start: start[0].endswith("velocity")):  # positions first
                self.sims[index][path] = value
        self._read(index)

    def _read(self, index: int) -> None:
        self.columns[:, index] = [self.sims[index][name] for name in self.plan.columns]
