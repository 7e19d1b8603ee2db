"""What `rollout` keeps with a model: its compiled code, and a runner for each thread."""

import threading
import time
from collections.abc import Iterator
from concurrent import futures

import numpy as np

from holonom.batch import rollout_kernels as kernels
from holonom.batch.prepared import Prepared, give_way_back
from holonom.batch.rollout_kernels import Runner
from holonom.codegen.kernels import compiled
from holonom.codegen.structs import Function
from holonom.errors import tell
from holonom.methods.stepper import Stepper
from holonom.model.controller_memory import laws_of, noting_writes, start_afresh
from holonom.model.model import Model
from holonom.simulation import setup
from holonom.simulation.controls import control_names, make_controls, with_controls
from holonom.simulation.driver import next_budget
from holonom.simulation.driver_data import PAUSED
from holonom.simulation.settings import Settings
from holonom.simulation.state_arrays import state_arrays
from holonom.system.rows import row_size

_CHUNKS_PER_WORKER = 4  # so that no thread waits long for another at the end
_MOST_PER_CALL = 20_000  # steps, since one in contact may cost a thousand times the one before it
_NOTHING = np.zeros(0)


class RolloutPlan:
    """It serves one call at a time. A row holds q, v, the `columns` in their order here, and one spare entry."""

    def __init__(self, model: Model, settings: Settings, columns: tuple[str, ...]) -> None:
        start_afresh(laws_of(model))
        self.settings = settings
        self.system = system = setup.take_system(with_controls(model), settings)
        of_state = [name for name in columns if not system.feels_forces([name])]
        of_forces = tuple(name for name in columns if name not in of_state)

        def observer_of(stepper: Stepper) -> Function:
            return (
                stepper.observing(system.observer(of_forces, settings.row_source)) if of_forces else system.no_columns
            )

        self.prepared = prepared = Prepared(system, settings, observer_of)
        self.driver = prepared.driver
        tell(prepared.notes + prepared.warnings, model._told)

        self.arrays = state_arrays(system)
        self.control_names = control_names(model)
        self._start = prepared.start
        self._own_q, self._own_v = self.arrays.read(0.0, self._start)
        self.columns = [*of_state, *of_forces]
        self.width = self.arrays.width + len(columns) + 1
        self._overlap_notes: list[str] = []  # that were told. One run's will do

        runner = Runner(code=compiled(kernels.run_all), driver=self.driver.data, begin=prepared.begin, width=self.width)
        runner.hold = make_controls(system, self.driver)
        runner.control_count = len(self.control_names)
        runner.read = self.arrays.reading(of_state)
        runner.forces = np.zeros(row_size(of_forces))
        runner.force_count = len(of_forces)
        runner.budget = max(1, 1000 // len(self._start))
        give_way_back(runner.begin)
        self._runners = [runner]

    def _runners_for(self, workers: int) -> list[Runner]:
        """The first works in the set-up's own memory, which the controllers in Python and the notes read."""
        first = self._runners[0]
        while len(self._runners) < workers:
            way_back, first.begin.way_back = first.begin.way_back, self.system.no_columns
            way_back(0.0, self._start, self._start)
            self._runners.append(self.prepared.copy_of(first))
            first.begin.way_back = way_back
        return self._runners[:workers]

    def starts(self, q: object, v: object, runs: int) -> np.ndarray:
        """The state of each run, or one for all."""
        if q is None and v is None:
            return self._start[None]
        arrays = self.arrays
        positions = self._own_q[None] if q is None else arrays.checked("q", q, runs)
        speeds = self._own_v[None] if v is None else arrays.checked("v", v, runs)
        states = arrays.states(positions, speeds, self._start)
        for run, y in enumerate(states if arrays.has_ties else ()):
            self.system.reset()  # so that no run's choice of redundant rows reaches the next
            q_name = f"q[{run}]" if len(positions) > 1 else "q"
            v_name = f"v[{run}]" if len(speeds) > 1 else "v"
            arrays.close(0.0, y, q_name, None if v is None else v_name)
        return states

    def run(
        self, starts: np.ndarray, controls: np.ndarray, period: float, workers: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows and the reports of all runs."""
        runs, periods, _ = controls.shape
        rows, reports = np.empty((runs, periods, self.width)), np.empty((runs, kernels.REPORT_SIZE))
        runners = self._runners_for(1 if self.driver.callbacks else min(workers, runs))
        for r in runners:
            r.starts, r.controls, r.rows, r.reports = starts, controls, rows, reports
            r.start_stride = starts.shape[1] if len(starts) > 1 else 0
            r.periods, r.period = periods, period
            r.steps_per_period = round(period / self.settings.dt) if self.settings.dt else 0
        if self.driver.callbacks:
            self._with_python(runs)
        elif len(runners) == 1:
            self._work(runners[0], iter([range(runs)]))
        else:
            self._on_threads(runners, runs)
        for r in runners:
            r.starts = r.controls = r.rows = r.reports = _NOTHING
        if not self._overlap_notes:
            self._overlap_notes = self.prepared.left_out_notes()
            tell(self._overlap_notes)
        return rows, reports

    def _with_python(self, runs: int) -> None:
        """Controllers that are called in Python have one memory, which each run finds as the first did."""
        laws = laws_of(self.system.model)
        for run in range(runs):
            start_afresh(laws)
            with noting_writes(laws):
                self._work(self._runners[0], iter([range(run, run + 1)]))

    def _on_threads(self, runners: list[Runner], runs: int) -> None:
        size = max(1, runs // (_CHUNKS_PER_WORKER * len(runners)))
        chunks = iter([range(first, min(first + size, runs)) for first in range(0, runs, size)])
        stopping = threading.Event()
        with futures.ThreadPoolExecutor(len(runners) - 1, "holonom") as pool:
            try:
                others = [pool.submit(self._work, runner, chunks, stopping) for runner in runners[1:]]
                self._work(runners[0], chunks)
                for other in others:
                    other.result()
            finally:
                stopping.set()

    def _work(self, runner: Runner, chunks: Iterator[range], stopping: threading.Event | None = None) -> None:
        for chunk in chunks:
            runner.run, runner.end = chunk.start, chunk.stop
            status = PAUSED
            while status == PAUSED:
                if stopping is not None and stopping.is_set():
                    return
                began = time.perf_counter()
                status = runner()
                for callback in self.driver.callbacks:
                    callback.check()
                if status == PAUSED:
                    runner.budget = min(next_budget(runner.budget, time.perf_counter() - began), _MOST_PER_CALL)
