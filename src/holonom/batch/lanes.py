"""`Lanes`: the memory and the machine code with which one thread takes many runs through the same times."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from holonom.batch import lane_kernels as kernels
from holonom.batch.lane_graphs import CLOCK, LaneGraphs, LaneSystem, Program
from holonom.codegen.kernels import compiled
from holonom.codegen.lowering import Compiled
from holonom.codegen.program import Call, Place, Stage
from holonom.codegen.structs import Function, aligned
from holonom.methods.explicit import explicit_stepper
from holonom.simulation import setup
from holonom.simulation.driver import Driver, Watched, next_budget
from holonom.simulation.driver_data import PAUSED
from holonom.simulation.tally import new_tally
from holonom.switching.programs import Inputs
from holonom.switching.running import RunningSwitches
from holonom.system.flow import Flow, RowChooser
from holonom.system.flows import flow_of, row_chooser_of
from holonom.system.rows import row_size
from holonom.system.switched import column_source, impact, running_switches, time_scale_of

MOST_CONTROLLED_STEPS = 200_000  # a run that takes more is left to `simulate`, which knows stiffness and chatter


@dataclass
class Runs:
    states: np.ndarray  # (runs, size) at the start
    numbers: np.ndarray  # (runs, slots) the inputs of the compiled equations
    values: np.ndarray  # (columns, runs, times) takes the rows

    def __post_init__(self) -> None:
        self.reports = np.zeros((len(self.states), kernels.REPORT_SIZE))
        self.last = np.full(self.values.shape[:2], np.nan)  # (columns, runs) each run's last row


class Batched(ABC):
    """What takes the runs of one thread through the same times."""

    watched: list[Watched]
    _batch: kernels.Batch
    _most_budget = 2**40  # steps in a call

    def run(
        self, runs: Runs, which: np.ndarray, on_pause: Callable[[], None] | None = None, carry_on: bool = False
    ) -> None:
        """With `carry_on`, the last state of each run that is not dropped replaces its first."""
        batch = self._batch
        batch.runs = len(runs.states)
        batch.states = runs.states
        batch.numbers = runs.numbers
        batch.reports = runs.reports
        batch.last = runs.last
        # `values` may be a stretch of runs in a larger array, so only each of its columns is contiguous.
        batch.values = runs.values[:1]
        batch.column_stride = runs.values.strides[0] // runs.values.itemsize
        batch.which = which
        batch.count = len(which)
        batch.carries_on = carry_on
        batch.done = batch.running = 0
        began = time.perf_counter()
        while batch(batch.driver.times[-1]) == PAUSED:
            batch.budget = min(next_budget(batch.budget, time.perf_counter() - began), self._most_budget)
            if on_pause is not None:
                on_pause()
            began = time.perf_counter()

    @abstractmethod
    def explain(self, report: np.ndarray) -> str:
        """Why a run in a single lane failed."""


class Lanes(Batched):
    """One lane has error control, switches and events that stop a run. Several only drop the runs that are stopped."""

    def __init__(self, graphs: LaneGraphs, lanes: int, times: np.ndarray) -> None:
        system = graphs.system
        self._graphs = graphs
        self._lanes = lanes
        self._inputs = aligned(graphs.slots * lanes)
        positions = max(part.system.equations.positions for part in graphs.systems)
        self._chosen_at = np.zeros((len(graphs.systems), positions * lanes))
        self._switches = self._make_switches() if graphs.has_switches and lanes == 1 else None
        stepper = explicit_stepper(graphs.tableau, self._flow(), lanes)
        stepper.start(0.0, np.zeros(stepper.flow.size), setup.step_settings(system, graphs.settings))
        observer = self._switches.while_sliding(self._observer()) if self._switches else self._observer()
        self.driver = Driver(stepper, observer, lanes * row_size(graphs.columns), times)
        if self._switches:
            self.driver.follow(self._switches)
        self.watched = setup.watched_events(system, graphs.watched)

        self._batch = batch = kernels.Batch(code=compiled(kernels.run_batch), driver=self.driver.data, lanes=lanes)
        batch.lane_watch = self._watch_events()
        batch.tally = new_tally(self.driver.data.width, lanes)
        batch.size = system.equations.size
        batch.slots = graphs.slots
        batch.columns = len(graphs.columns)
        batch.inputs = self._inputs
        batch.chosen_at = self._chosen_at
        batch.poses = self._chosen_at.size if system.assembled.redundancy.count else 0
        batch.first_step = stepper.h
        batch.budget = 1000
        batch.most_steps = 2**62 if graphs.settings.dt else MOST_CONTROLLED_STEPS

    def explain(self, report: np.ndarray) -> str:
        self.driver.stepper.t = report[kernels.END]
        self.driver.stepper.h = report[kernels.STEP]
        part = self._graphs.system.owner_of(int(report[kernels.CULPRIT]))
        return str(self.driver.failure(int(report[kernels.STATUS]), part))

    def _bind(self, program: Program, work: np.ndarray | None = None) -> Function:
        return program.code(self._lanes).bind(self._inputs if work is None else work, self._inputs)

    def _make_switches(self) -> RunningSwitches:
        graphs, system = self._graphs, self._graphs.system
        source = column_source(system.assembled, system.equations, self._bind(graphs.readings), graphs.is_position)
        inputs = Inputs(self._inputs, graphs.parameter_slots, CLOCK)
        switches = running_switches(system, source, inputs, is_frozen=not graphs.settings.dt)
        if graphs.impact:
            switches.record.impact = impact(*map(self._bind, graphs.impact))
        switches.prepare(graphs.settings.tol, time_scale_of(system.assembled))
        return switches

    def _flow(self) -> Flow:
        graphs = self._graphs
        flow = flow_of(graphs.system.equations, graphs.system.assembled, self._lanes)
        flow.least_speed = setup.least_speed(graphs.system, graphs.settings)
        if self._lanes > 1:
            flow.bound = math.inf  # each lane is judged when it is unloaded
        flow.rate = self._bind(graphs.rate)
        if self._switches:
            flow.rate = self._switches.sliding_rate(flow.rate)
        flow.position_rate = self._bind(graphs.position_rate)
        if graphs.project.blocks:
            flow.projects = 1
            flow.project = self._bind(graphs.project)
        if graphs.normalize.blocks:
            flow.normalizes = 1
            flow.normalize = self._bind(graphs.normalize)
        if graphs.system.assembled.redundancy.count:
            flow.has_redundant_rows = 1
            flow.row_chooser = self._row_chooser(graphs.own)
        return flow

    def _row_chooser(self, part: LaneSystem) -> RowChooser:
        equations = part.system.equations
        choose = equations.saddle.chooser().clone()  # with memory of this thread's own
        chooser = row_chooser_of(equations, choose, self._lanes)
        chooser.chosen_at = self._chosen_at[self._graphs.systems.index(part)]
        chooser.values = aligned(chooser.entries * self._lanes)
        chooser.masks = self._inputs[part.mask_slot * self._lanes :]
        chooser.matrices = self._bind(part.matrices, chooser.values)
        chooser.lane_values = np.zeros(chooser.entries)
        chooser.lane_mask = choose.data.mask
        return chooser

    def _watch_events(self) -> kernels.LaneWatch:
        """A single lane's events are the driver's own."""
        watch = kernels.LaneWatch(flow=self.driver.stepper.flow, watched=len(self.watched))
        if not self.watched:
            return watch
        watch.watch = self._bind(self._graphs.watch)
        watch.slack = np.array([event.slack for event in self.watched])
        watch.first, watch.now = np.zeros((2, watch.watched * self._lanes))
        if self._lanes == 1:
            self.driver.watch(watch.watch, self.watched)
        else:
            watch.code = compiled(kernels.drop_crossed)
            self.driver.watch(watch, [Watched("any lane", 0.0, stops=False)])
        self.driver.grow_log()
        return watch

    def _observer(self) -> Function:
        graphs = self._graphs
        if graphs.cartesian is None:
            return self._bind(graphs.row)
        y, out, lifted = (Place(array, 0) for array in ("y", "out", "work"))
        stages: list[Stage] = [Call(self._bind(graphs.row), y, out), Call(self._bind(graphs.lift), y, lifted)]
        if graphs.system.assembled.redundancy.count:
            stages.append(Call(self._row_chooser(graphs.cartesian), lifted, out))
        stages.append(Call(self._bind(graphs.reactions), lifted, out))
        work = aligned(graphs.cartesian.system.equations.size * self._lanes)
        return Compiled(stages).bind(work, work)
