"""The members of an environment under any method, stepped in compiled code and on threads."""

import time
from collections.abc import Sequence
from concurrent import futures
from functools import cached_property

import numpy as np

from holonom.assembly.starts import find_starts
from holonom.batch import rollout_kernels as report
from holonom.batch.member_kernels import Crew, run_members
from holonom.batch.plan import MOST_SPEEDS_IN_TURN
from holonom.batch.prepared import Prepared
from holonom.batch.run_starts import RunStarts
from holonom.codegen.kernels import compiled
from holonom.codegen.structs import Function
from holonom.collision.pair_records import LeftOut
from holonom.contact.scene_pairs import left_out_notes
from holonom.errors import tell
from holonom.methods.contact_stepper import ContactStepper
from holonom.methods.stepper import Stepper
from holonom.model.model import Model
from holonom.model.varying import with_parameters
from holonom.simulation import setup
from holonom.simulation.controls import make_controls
from holonom.simulation.driver import next_budget
from holonom.simulation.driver_data import FINISHED, PAUSED
from holonom.simulation.memory import Memories
from holonom.simulation.settings import Given, resolve_settings
from holonom.simulation.single_run import named_columns
from holonom.system.rows import column_stages, row_size

_WORTH_A_THREAD = 4e-4  # s of work. Waking a thread takes about a tenth of that
_MOST_PER_CALL = 20_000  # steps


class _Code:
    """All that a copy of the members builds again. Without `prepared`, the members can't share their code."""

    def __init__(self, model: Model, paths: Sequence[str], given: Given, columns: tuple[str, ...]) -> None:
        model, names = with_parameters(model, paths)
        model._varied = tuple(names)
        keys = {key: value for key, value in given.items() if key not in ("until", "every")}
        self.settings = settings = resolve_settings(model, stepwise=True, **keys)
        self.system = system = setup.take_system(model, settings)
        self.columns = named_columns(model, columns)[0]
        self.prepared: Prepared | None = None
        self.starts: RunStarts | None = None
        if settings.method.calls_python or system.calls_python:
            return
        if names:
            is_small = system.assembled.cartesian.velocities <= MOST_SPEEDS_IN_TURN
            if not is_small or (starts := find_starts(system.assembled, names)) is None:
                return
            self.starts = RunStarts(system, starts, names, uses_scales=True)
        prepared = Prepared(system, settings, self._observer, names)
        self.prepared = prepared if prepared.variation.is_possible else None

    def _observer(self, stepper: Stepper) -> Function:
        if self.system.feels_forces(self.columns):
            return stepper.observing(self.system.observer(self.columns, self.settings.row_source))
        return self.system.compile(column_stages(self.system.equations, self.columns))


class CompiledMembers:
    """A member's result depends on neither the others nor the threads."""

    def __init__(
        self, model: Model, count: int, paths: Sequence[str], columns: Sequence[str], given: Given, workers: int
    ) -> None:
        self._request = (model, paths, given, tuple(columns))
        self._count, self._workers, self._period = count, workers, given["until"]
        self._seconds = 0.0  # that a member's last period took
        self._has_told_of_overlaps = False  # one member's will do
        self._memories: np.ndarray | None = None
        self.is_possible = (prepared := self._code.prepared) is not None
        if prepared is not None:
            compliance = prepared.system.extras.compliance
            notes = dict.fromkeys(prepared.notes + (compliance.notes if compliance else []))
            tell([*notes, *prepared.warnings], model._told)
            self.columns = np.zeros((len(columns), count))
            self._states = np.zeros((count, len(prepared.start)))
            self._numbers = np.zeros((count, prepared.variation.slots))
            self._actions = np.zeros((count, len(model._controls or model._actuated)))
            self._reports = np.zeros((count, report.REPORT_SIZE))

    def __getstate__(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if key not in ("_code", "_crews", "_pool")}

    def beginnings(self, values: np.ndarray) -> np.ndarray:
        prepared, starts = self._prepared, self._code.starts
        if starts is None:
            return np.tile(prepared.start, (len(values), 1))
        started = starts(values)
        rows = np.hstack([started.states, prepared.variation.numbers(started.parameters)])
        rows[~started.ok] = np.nan
        return rows

    def start(self, which: np.ndarray, beginnings: np.ndarray) -> np.ndarray:
        size = self._states.shape[1]
        self._states[which], self._numbers[which] = beginnings[:, :size], beginnings[:, size:]
        crew = self._crew(0)
        crew.overlapping = -1
        self._work(crew, which, restarts=True)
        if crew.overlapping >= 0 and not self._has_told_of_overlaps:
            self._has_told_of_overlaps = True
            self._work(crew, np.array([crew.overlapping]), restarts=True)
            stepper = crew.begin.driver.stepper
            assert isinstance(stepper, ContactStepper)
            tell(left_out_notes(stepper.contacts.search.scene, stepper.problem.shapes.names))
        return np.all(np.isfinite(self.columns[:, which]), axis=0)

    def advance(self, which: np.ndarray, actions: np.ndarray) -> dict[int, str]:
        self._actions[:] = actions
        threads = int(min(self._workers, len(which), max(1, self._seconds * len(which) / _WORTH_A_THREAD)))
        shares = [which] if threads == 1 else np.array_split(which, threads)
        crews = [self._crew(k) for k in range(threads)]
        began = time.perf_counter()
        others = [self._pool.submit(self._work, *job) for job in zip(crews[1:], shares[1:], strict=True)]
        try:
            self._work(crews[0], shares[0])
            self._seconds = (time.perf_counter() - began) / len(shares[0])
        finally:
            for other in others:
                other.result()
        ended = {}
        for index in which[self._reports[which, report.STATUS] != FINISHED].tolist():
            status, t, step, culprit = self._reports[index].tolist()
            has_failed = self._prepared.event_of(status, culprit) is None
            ended[index] = self._prepared.failure_of(status, t, step, culprit) if has_failed else ""
        return ended

    @cached_property
    def _code(self) -> _Code:
        return _Code(*self._request)

    @property
    def _prepared(self) -> Prepared:
        assert self._code.prepared is not None
        return self._code.prepared

    @cached_property
    def _pool(self) -> futures.ThreadPoolExecutor:
        return futures.ThreadPoolExecutor(self._workers - 1, "holonom")

    @cached_property
    def _crews(self) -> list[Crew]:
        return []

    def _crew(self, thread: int) -> Crew:
        if thread == len(self._crews):
            self._crews.append(self._new_crew())
        return self._crews[thread]

    def _new_crew(self) -> Crew:
        prepared, model = self._prepared, self._request[0]
        names = list(model._controls or (f"{joint}.effort" for joint in model._actuated))
        crew = Crew(code=compiled(run_members), begin=prepared.begin, period=self._period, budget=100)
        crew.hold = make_controls(prepared.system, prepared.driver, names)
        crew.row = np.zeros(row_size(self._code.columns))
        stepper = prepared.stepper
        crew.left_out = stepper.contacts.search.scene.left_out if isinstance(stepper, ContactStepper) else LeftOut()
        crew = prepared.copy_of(crew)
        memories = Memories(crew.begin.driver, crew.begin.observer)
        if self._memories is None:
            self._memories = memories.table(self._count)
        crew.put_back, crew.put_aside = memories.movers(self._memories)
        crew.members, crew.column_count = self._count, len(self.columns)
        crew.slots, crew.action_count = self._numbers.shape[1], len(names)
        crew.states, crew.numbers, crew.actions = self._states, self._numbers, self._actions
        crew.columns, crew.reports = self.columns, self._reports
        return crew

    def _work(self, crew: Crew, which: np.ndarray, restarts: bool = False) -> None:
        crew.which, crew.count, crew.restarts = which, len(which), restarts
        crew.done = crew.in_period = 0
        began = time.perf_counter()
        while crew() == PAUSED:
            crew.budget = min(next_budget(crew.budget, time.perf_counter() - began), _MOST_PER_CALL)
            began = time.perf_counter()
