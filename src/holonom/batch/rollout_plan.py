"""What `rollout` keeps with a model: its compiled code, and a runner for each thread."""

import threading
import time
from collections.abc import Iterator
from concurrent import futures

import numpy as np

from holonom.batch import rollout_kernels as kernels
from holonom.batch.rollout_kernels import Runner
from holonom.codegen.kernels import compiled
from holonom.errors import tell
from holonom.methods.contact_stepper import ContactStepper
from holonom.model.controller_memory import laws_of, noting_writes, start_afresh
from holonom.model.model import Model
from holonom.simulation import setup
from holonom.simulation.controls import control_names, make_controls, with_controls
from holonom.simulation.driver import Driver, next_budget
from holonom.simulation.driver_data import PAUSED, STOPPED
from holonom.simulation.memory import twin_of, way_back
from holonom.simulation.settings import Settings
from holonom.simulation.state_arrays import state_arrays
from holonom.switching.record import MOTION_JUMPED, start_switches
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
        stepper = setup.start_stepper(system, settings)
        self.driver = driver = Driver(stepper, system.no_columns, 0, np.zeros(0))
        said = system.assembled.notes + settings.notes + system.assembled.warnings
        said += setup.equip(driver, system, settings)
        if isinstance(stepper, ContactStepper):
            said += stepper.problem.shapes.notes + stepper.problem.shapes.warnings
        tell(said, model._told)
        driver.grow_log()

        self.arrays = state_arrays(system)
        self.control_names = control_names(model)
        self._start = stepper.y.copy()
        self._own_q, self._own_v = self.arrays.read(0.0, self._start)
        of_state = [name for name in columns if not system.feels_forces([name])]
        of_forces = [name for name in columns if name not in of_state]
        self.columns = of_state + of_forces
        self.width = self.arrays.width + len(columns) + 1
        self._overlap_notes: list[str] = []  # that were told. One run's will do
        self._runners = [self._first_runner(of_state, of_forces)]

    def _first_runner(self, of_state: list[str], of_forces: list[str]) -> Runner:
        system, driver, stepper = self.system, self.driver, self.driver.stepper
        runner = Runner(code=compiled(kernels.run_all), driver=driver.data, width=self.width)
        runner.hold = make_controls(system, driver)
        runner.control_count = len(self.control_names)
        runner.read = self.arrays.reading(of_state)
        runner.read_forces = runner.leave_out = system.no_columns
        if of_forces:
            runner.read_forces = stepper.observing(system.observer(tuple(of_forces), self.settings.row_source))
            runner.forces = np.zeros(row_size(of_forces))
            runner.force_count = len(of_forces)
        if isinstance(stepper, ContactStepper):
            runner.forget = stepper.forget
            if stepper.contacts.search.scene.left_out.find:
                code = compiled(kernels.leave_out_at)
                runner.leave_out = kernels.StartingOverlaps(code=code, contacts=stepper.contacts)
        if driver.switches is not None:
            runner.start_switches = compiled(start_switches)
        runner.budget = max(1, 1000 // stepper.flow.size)
        runner.way_back = way_back(driver.data, runner.read_forces)
        return runner

    def _runners_for(self, workers: int) -> list[Runner]:
        first = self._runners[0]
        while len(self._runners) < workers:
            first.way_back(0.0, self._start, self._start)
            twin = twin_of(Runner(**{name: value for name, value in _fields(first) if name != "way_back"}))
            twin.way_back = way_back(twin.driver, twin.read_forces)
            self._runners.append(twin)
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
        if not self._overlap_notes and isinstance(stepper := self.driver.stepper, ContactStepper):
            self._overlap_notes = stepper.problem.left_out_notes()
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

    def event_of(self, report: np.ndarray) -> str | None:
        """The event that stopped a run, if one did."""
        if report[kernels.STATUS] != STOPPED:
            return None
        table, _, name = self.driver.events[int(report[kernels.EVENT])].path.partition(".")
        return name if table == "events" else None

    def failure_of(self, report: np.ndarray) -> str:
        status, t = int(report[kernels.STATUS]), float(report[kernels.END_TIME])
        if status == STOPPED:
            return setup.limit_reached(self.driver.events[int(report[kernels.EVENT])].path, t)
        # The driver words a failure from where its stepper stands.
        self.driver.stepper.t, self.driver.stepper.h = t, report[kernels.LAST_STEP]
        if status == MOTION_JUMPED:
            return f"The run stopped at t = {t:.6g}: a motion jumps, which no force could bring about. Smooth it."
        return self.driver.explain(status, self.system.owner_of(int(report[kernels.CULPRIT])))


def _fields(runner: Runner) -> Iterator[tuple[str, object]]:
    return ((name, value) for name in runner.fields if (value := getattr(runner, name)) is not None)
