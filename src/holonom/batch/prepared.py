"""`Prepared`: a run that Python has set up once, from which compiled code begins any number of others."""

import threading
from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

import numpy as np

from holonom.batch.beginning import (
    Beginning,
    CompliantOverlaps,
    StartingOverlaps,
    begin_run,
    leave_out_at,
    leave_out_compliant,
)
from holonom.batch.variation import Variation
from holonom.codegen.kernels import compiled
from holonom.codegen.program import Call, Place
from holonom.codegen.structs import Function, Struct
from holonom.equations import compliant_stages
from holonom.methods.contact_stepper import ContactStepper
from holonom.methods.stepper import Stepper
from holonom.simulation import setup
from holonom.simulation.driver import Driver
from holonom.simulation.driver_data import STOPPED
from holonom.simulation.memory import twin_of, way_back
from holonom.simulation.overlaps import Overlaps, compliant_contact
from holonom.simulation.settings import Settings
from holonom.switching.record import MOTION_JUMPED, start_switches
from holonom.system.rows import row_size
from holonom.system.system import System


class _Begins(Protocol):
    begin: Beginning


Worker = TypeVar("Worker", bound=_Begins)


class Prepared:
    """`observer_of` gives the function that writes a row. With `times`, the driver keeps `width` entries at each.

    The runs may differ in the parameters of these `names`, if `variation.is_possible`.
    """

    def __init__(
        self,
        system: System,
        settings: Settings,
        observer_of: Callable[[Stepper], Function],
        names: Sequence[str] = (),
        times: np.ndarray | None = None,
        width: int = row_size(()),
    ) -> None:
        self.system, self.settings = system, settings
        self.stepper = stepper = setup.start_stepper(system, settings)
        observer = observer_of(stepper)
        if times is None:
            self.driver = Driver(stepper, system.no_columns, 0, np.zeros(0))
        else:
            self.driver = Driver(stepper, observer, width, times)
        self.warnings = system.assembled.warnings + setup.equip(self.driver, system, settings)
        self.notes = system.assembled.notes + settings.notes
        self.driver.grow_log()
        self.start = stepper.y.copy()
        self._wording = threading.Lock()

        self.begin = begin = Beginning(code=compiled(begin_run), driver=self.driver.data, observer=observer)
        begin.complete = system.bind([Call(f, Place("y", 0), Place("y", 0)) for f in self._completing()])
        begin.leave_out = system.bind([Call(f, Place("y", 0), Place("y", 0)) for f in self._leaving_out()])
        if isinstance(stepper, ContactStepper):
            self.notes += stepper.problem.shapes.notes
            self.warnings += stepper.problem.shapes.warnings
            begin.forget = stepper.forget
        if compliance := compliant_contact(system):
            self.notes = list(dict.fromkeys(self.notes + compliance.shapes.notes))
            self.warnings = list(dict.fromkeys(self.warnings + compliance.warnings))
        if self.driver.switches is not None:
            begin.start_switches = compiled(start_switches)
        self.variation = Variation(system, settings.method, self.driver, [begin], list(names))
        begin.vary = self.variation.write

    def _completing(self) -> list[Function]:
        functions = [self.system.carry_springs] if self.system.extras.spring_forces else []
        return functions + ([self.system.exact_multipliers] if self.settings.method.reports_multipliers else [])

    def _leaving_out(self) -> list[Function]:
        system, stepper, functions = self.system, self.stepper, list[Function]()
        if isinstance(stepper, ContactStepper) and stepper.contacts.search.scene.left_out.find:
            functions.append(StartingOverlaps(code=compiled(leave_out_at), contacts=stepper.contacts))
        if (compliance := compliant_contact(system)) and (search := compliance.forces.search).scene.left_out.find:
            finding = system.compile(system.equations.frames + compliant_stages.finding(system.equations.layout))
            functions.append(CompliantOverlaps(code=compiled(leave_out_compliant), find_forces=finding, search=search))
        return functions

    def left_out_notes(self) -> list[str]:
        return Overlaps(self.system, self.stepper).notes()

    def event_of(self, status: float, event: float) -> str | None:
        """The name of the event that stopped a run, if one did."""
        if status != STOPPED:
            return None
        table, _, name = self.driver.events[int(event)].path.partition(".")
        return name if table == "events" else None

    def failure_of(self, status: float, t: float, step: float, culprit: float) -> str:
        """`culprit` is the state that spoilt the run, or the limit that stopped it."""
        if status == STOPPED:
            return setup.limit_reached(self.driver.events[int(culprit)].path, t)
        if status == MOTION_JUMPED:
            return f"The run stopped at t = {t:.6g}: a motion jumps, which no force could bring about. Smooth it."
        with self._wording:
            # The driver words a failure from where its stepper stands.
            before = self.stepper.t, self.stepper.h
            self.stepper.t, self.stepper.h = t, step
            words = self.driver.explain(int(status), self.system.owner_of(int(culprit)))
            self.stepper.t, self.stepper.h = before
        return words

    def copy_of(self, worker: Worker) -> Worker:
        """For one thread: a worker with memory of its own, which begins each run as this one stands now."""
        assert isinstance(worker, Struct)
        with self._wording:
            twin = twin_of(worker)
        give_way_back(twin.begin)
        return twin


def give_way_back(begin: Beginning) -> None:
    begin.way_back = way_back(begin.driver, begin.observer)
