"""`Lanes`: the memory and the machine code with which one thread takes many runs through the same times."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from holonom.batch import lane_kernels as kernels
from holonom.batch.lane_graphs import LaneGraphs
from holonom.codegen.kernels import compiled
from holonom.codegen.lowering import Compiled
from holonom.codegen.program import Call, Place, Stage
from holonom.codegen.structs import Function, aligned
from holonom.methods.explicit import explicit_stepper
from holonom.simulation import setup
from holonom.simulation.driver import Driver, Watched, next_budget
from holonom.simulation.driver_kernels import PAUSED
from holonom.system.flow import Flow, RowChooser, blank_flow, choose_rows

_MOST_CONTROLLED_STEPS = 200_000  # a run that takes more is left to `simulate`, which knows stiffness and chatter


@dataclass
class Runs:
    """A row of `states`, `numbers` and `reports` for each run. `values` is by column, run and time."""

    states: np.ndarray
    numbers: np.ndarray
    values: np.ndarray

    def __post_init__(self) -> None:
        self.reports = np.zeros((len(self.states), kernels.REPORT_SIZE))
        self.last = np.full(self.values.shape[:2], np.nan)


class Lanes:
    """One lane has error control and events that stop a run. Several only flag the runs that need those."""

    def __init__(self, graphs: LaneGraphs, width: int, times: np.ndarray) -> None:
        self._graphs, self._width, system, settings = graphs, width, graphs.system, graphs.settings
        self._inputs = aligned(graphs.slots * width)
        self._reviewed = np.zeros(
            (len(graphs.forms), max(f.system.equations.positions for f in graphs.forms.values()) * width)
        )
        stepper = explicit_stepper(graphs.tableau, self._flow(), width)
        keeper = self._keeper(stepper.flow)
        stepper.start(0.0, np.zeros(stepper.flow.size), setup.step_settings(system, settings))
        self.driver = d = Driver(stepper, self._observer(), width * system.row_size(graphs.columns), times)
        self.watched = setup.watched_events(system, graphs.watched)
        keeper.slack = [event.slack for event in self.watched]
        if width == 1 and self.watched:
            d.watch(keeper.watch, self.watched)
            d.data.log, d.data.log_capacity = np.empty((8 * len(self.watched), d.data.width + 1)), 8 * len(self.watched)
        elif self.watched:
            d.watch(keeper, [Watched("any lane", 0.0, False)])
            d.data.log, d.data.log_capacity = np.empty((1, d.data.width + 1)), 1
        self._groups = g = kernels.Groups(
            code=compiled(kernels.run_groups), driver=d.data, keeper=keeper, width=width, size=system.equations.size
        )
        g.inputs, g.slots, g.columns, g.first_step = self._inputs, graphs.slots, len(graphs.columns), stepper.h
        g.reviewed, g.reviewed_size = self._reviewed, self._reviewed.size * bool(system.assembled.redundancy.count)
        g.budget, g.most_steps = 1000, 2**62 if settings.dt else _MOST_CONTROLLED_STEPS

    def run(
        self, runs: Runs, which: np.ndarray, on_pause: Callable[[], None] | None = None, carry_on: bool = False
    ) -> None:
        """With `carry_on`, the last state of each run that is not flagged replaces its first."""
        g = self._groups
        g.states, g.numbers, g.reports, g.values, g.last = (
            runs.states,
            runs.numbers,
            runs.reports,
            runs.values[:1],
            runs.last,
        )
        g.which, g.count, g.runs, g.next, g.running, g.carries_on = which, len(which), len(runs.states), 0, 0, carry_on
        g.stride, began = runs.values.strides[0] // 8, time.perf_counter()
        while g(self.driver.data.times[-1]) == PAUSED:
            g.budget = next_budget(g.budget, time.perf_counter() - began)
            if on_pause is not None:
                on_pause()
            began = time.perf_counter()

    def explain(self, report: np.ndarray) -> str:
        """Why a run in a single lane failed."""
        s, culprit = self.driver.stepper, int(report[kernels.CULPRIT])
        s.t, s.h = report[kernels.END], report[kernels.STEP]
        return self.driver.explain(int(report[kernels.STATUS]), self._graphs.system.owner_of(culprit))

    def _bound(self, name: str, work: np.ndarray | None = None) -> Function:
        return self._graphs.code(name, self._width).bind(self._inputs if work is None else work, self._inputs)

    def _flow(self) -> Flow:
        system, width, eq = self._graphs.system, self._width, self._graphs.system.equations
        flow = blank_flow(eq.size, eq.positions, eq.state.controlled.stop, width)
        single = system.flow(self._graphs.settings.stabilize)
        flow.unit, flow.length, flow.share = np.repeat(eq.unit, width), single.length, single.share
        flow.least_speed, flow.bound = single.least_speed, single.bound if width == 1 else math.inf
        flow.rate, flow.position_rate = self._bound("rate"), self._bound("position rate")
        flow.projects, flow.project = self._graphs.has("project"), self._bound("project")
        if system.assembled.redundancy.count:
            flow.has_redundant_rows, flow.row_chooser = 1, self._reviewer("own")
        flow.normalizes, flow.normalize = self._graphs.has("tidy"), self._bound("tidy")
        return flow

    def _keeper(self, flow: Flow) -> kernels.LaneWatch:
        k = kernels.LaneWatch(code=compiled(kernels.drop_crossed), flow=flow)
        k.watched, k.watch = len(self._graphs.watched), self._bound("watch")
        k.first, k.now = np.zeros((2, k.watched * self._width))
        return k

    def _reviewer(self, key: str) -> RowChooser:
        form, width = self._graphs.forms[key], self._width
        eq = form.system.equations
        r = RowChooser(code=compiled(choose_rows), lanes=width, positions=eq.positions, rows=eq.rows)
        r.entries, r.unit, r.chosen_at = len(eq.saddle.entries.a), eq.unit, self._reviewed[int(key == "twin")]
        r.values, r.masks, r.lane_values = (
            aligned(r.entries * width),
            self._inputs[form.mask * width :],
            np.zeros(r.entries),
        )
        r.matrices, r.choose = self._bound(f"{key} matrices", r.values), (choose := eq.saddle.chooser().clone())
        r.lane_mask = choose.data.mask
        return r

    def _observer(self) -> Function:
        if "twin" not in self._graphs.forms:
            return self._bound("row")
        y, out, lifted = (Place(array, 0) for array in ("y", "out", "work"))
        stages: list[Stage] = [Call(self._bound("row"), y, out), Call(self._bound("lift"), y, lifted)]
        stages += [Call(self._reviewer("twin"), lifted, out)] if self._graphs.has("twin matrices") else []
        work = aligned(self._graphs.forms["twin"].system.equations.size * self._width)
        return Compiled([*stages, Call(self._bound("reactions"), lifted, out)]).bind(work, work)
