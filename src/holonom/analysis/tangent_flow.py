"""The variational equations: the state and its derivative by each parameter, integrated together.

The rate, the projection and the columns are differentiated as graphs, so the constraints hold for the derivatives too.
"""

from collections.abc import Sequence
from typing import NamedTuple

import casadi as ca
import numpy as np

from holonom.analysis.saltation import NotDifferentiable as NotDifferentiable
from holonom.analysis.saltation import Saltation
from holonom.codegen.lowering import Compiled
from holonom.codegen.program import Place, Reader, Stage, Store, column, entries
from holonom.codegen.structs import Function
from holonom.codegen.symbols import Symbol
from holonom.equations.outputs import watchers
from holonom.equations.state import WITH_CONTACT, Extras
from holonom.methods.explicit import DOP853, explicit_stepper
from holonom.methods.stepper import Stepper, StepSettings
from holonom.parts.terms import Fault
from holonom.simulation import setup
from holonom.simulation.driver import INTERRUPTED, STIFF, Driver
from holonom.simulation.driver_data import STOPPED, SWITCHED
from holonom.system.assembled import AssembledModel
from holonom.system.flow import Flow, add_user_states
from holonom.system.switched import has_switches, time_scale_of
from holonom.system.symbolic import Symbolic
from holonom.system.system import System

SPARE_INPUTS = 3000


class NeedsContact(Exception):
    """A joint reached a limit."""


class Response(NamedTuple):
    """`values[row, column]` starts with the time, and `slopes[row, column, parameter]` goes with it."""

    values: np.ndarray
    slopes: np.ndarray
    events: dict[str, tuple[np.ndarray, np.ndarray]]
    stopped: bool = False


class Phase(NamedTuple):
    """A stretch of a run that has one set of equations."""

    stepper: Stepper
    rates: ca.Function  # y', and the time derivative of what the rows show


def typical_sizes(values: np.ndarray) -> np.ndarray:
    """The size of each parameter, or 1 for one that is zero."""
    return np.where(values == 0, 1.0, np.abs(values))


class TangentFlow:
    """The state is [y, ∂y/∂p₁, ∂y/∂p₂, ...]. `values` holds every free parameter, and `spare` what a rate may add."""

    def __init__(
        self, assembled: AssembledModel, varied: Sequence[str], columns: Sequence[str], contact: bool = False
    ) -> None:
        mode_count = assembled.mechanism.live_keys.switches.mode_count
        self.system = system = System(assembled, "unrolled", WITH_CONTACT if contact else Extras(modes=mode_count))
        self.s = s = Symbolic(system.equations, system.parameters)
        eq, names = system.equations, list(assembled.in_symbols[1])
        self.count = len(varied)
        self.width = len(columns)
        self.varied = [names.index(name) for name in varied]
        self.work = np.zeros(len(names) + SPARE_INPUTS)
        self.values, self.spare = self.work[: len(names)], self.work[len(names) :]
        self.values[:] = system.values
        paths, stages = watchers(eq)
        watched = s.out(stages, len(paths))
        self.watch = self._compile(watched, tangent=False)
        self._shown = ca.vertcat(s.columns(columns), watched)
        self._has_events = any(path.startswith("events.") for path in paths)
        self._project = self._normalize = None
        if eq.rows:
            self._project = self._compile(s.state_after(eq.projection()), "y", report=s.out(eq.projection(), 2))
        if eq.normalization():
            self._normalize = self._compile(s.state_after(eq.normalization()), "y")
        self._observer = self._compile(self._shown, with_state=True)
        self._saltation = None
        if has_switches(assembled) and not contact:
            self._saltation = Saltation(system, s, self.varied, lambda values: self._compile(values, tangent=False))

    def phase(self, rate: Symbol, spare: Symbol | None = None) -> Phase:
        """A stepper for y' = `rate`, which may depend on `spare` symbols, and the time derivative of what rows show."""
        s, eq, base = self.s, self.system.equations, self.system.flow("none")
        flow = Flow(**{name: getattr(base, name) for name in Flow.fields})
        own = np.concatenate([eq.unit, np.full(eq.size - eq.state.motion.stop, 1e100)])
        scales = np.array([1.0, *typical_sizes(self.values[self.varied])])[:, None]
        flow.unit = (own / scales).ravel()
        if base.user_states:
            places = eq.size * np.arange(len(scales))[:, None] + base.user_index
            add_user_states(flow, places.ravel(), (base.user_size / scales).ravel())
        flow.size = flow.controlled = len(flow.unit)
        flow.rate = self._compile(rate, spare=spare)
        flow.share = 1e-2
        flow.bound = 1e100
        flow.projects, flow.normalizes = bool(self._project), bool(self._normalize)
        flow.project, flow.normalize = self._project or flow.rate, self._normalize or flow.rate
        shown = self._shown if self._has_events else self._shown[:0, :]
        change = ca.jtimes(shown, ca.vertcat(s.t, s.y), ca.vertcat(1, rate))
        symbols = [s.t, s.y, s.inputs, s.p, column([]) if spare is None else spare]
        return Phase(explicit_stepper(DOP853, flow), ca.Function("rates", symbols, [rate, change]))

    def rates(self, phase: Phase, t: float, y: np.ndarray) -> list[np.ndarray]:
        arguments = [t, y, self.system.equations.inputs, self.values, self.spare[: phase.rates.nnz_in(4)]]
        return [x.full().ravel() for x in phase.rates.call(arguments)]

    def run(
        self, phase: Phase, t: float, state: np.ndarray, times: np.ndarray, until: float, settings: StepSettings
    ) -> Response:
        """From `state`, which is changed in place, through `times` and on to `until`."""
        stepper = phase.stepper
        size = self.system.equations.size
        shown = self._shown.numel()
        stepper.flow.least_speed = 1e-4 * max(self.system.assembled.pace, 1 / settings.span)
        stepper.start(t, state.ravel(), settings)
        stepper.h = min(until - t, stepper.h if settings.span == until - t else np.inf) or stepper.h
        driver = Driver(stepper, self._observer, shown * (1 + self.count) + size, times)
        status = self._drive(driver, until, settings)
        if status == INTERRUPTED:
            raise KeyboardInterrupt
        if status == STIFF:
            raise NotDifferentiable("the model is too stiff for an explicit method")
        if status < 0:
            raise driver.failure(status, self.system.owner_of(stepper.culprit % size))
        if status == STOPPED and isinstance(driver.events[driver.data.stopped_by].path, Fault):
            raise NotDifferentiable("a part's law ceases to hold")
        if status == STOPPED and not driver.events[driver.data.stopped_by].path.startswith("events."):
            raise NeedsContact
        state[:] = stepper.y.reshape(state.shape)
        events = {}
        for index, event in enumerate(driver.events):
            if event.path.startswith("events."):
                rows = driver.log[driver.log[:, 0] == index, 1:]
                values, slopes = self._unpack(rows)
                for row, own in zip(rows, slopes, strict=True):
                    # g(t + τ, p + δp) = 0 gives τ, and each column moves on with it.
                    change = np.r_[1.0, self.rates(phase, row[0], row[-size:])[1]]
                    own -= np.outer(change, own[1 + self.width + index] / change[1 + self.width + index])
                events[event.path.removeprefix("events.")] = (values[:, : 1 + self.width], slopes[:, : 1 + self.width])
        values, slopes = self._unpack(driver.rows)
        return Response(values[:, : 1 + self.width], slopes[:, : 1 + self.width], events, status == STOPPED)

    def _drive(self, driver: Driver, until: float, settings: StepSettings) -> int:
        """To the end, with a saltation at each switch."""
        stepper, size, saltation = driver.stepper, self.system.equations.size, self._saltation
        if saltation is not None:
            switches = saltation.switches_at(self.values)
            switches.begin(stepper.t, stepper.y, settings.tol, time_scale_of(self.system.assembled))
            saltation.check(switches)
            driver.follow(switches)
            driver.data.pauses_at_switches = 1
        setup.watch_events(self.system, driver, self.watch)
        driver.first_row()
        while (status := driver.complete(until, 300.0)) == SWITCHED:
            assert saltation is not None
            saltation.check(switches)
            saltation.apply(stepper.t, driver.data.state[:size], stepper.y.reshape(-1, size), self.values)
        return status

    def _unpack(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shown = self._shown.numel()
        slopes = rows[:, 1 + shown : 1 + shown * (1 + self.count)].reshape(len(rows), self.count, shown)
        return rows[:, : 1 + shown], np.pad(slopes.transpose(0, 2, 1), ((0, 0), (1, 0), (0, 0)))

    def _compile(
        self,
        values: Symbol,
        array: str = "out",
        report: Symbol | None = None,
        tangent: bool = True,
        with_state: bool = False,
        spare: Symbol | None = None,
    ) -> Function:
        """One block for the derivatives, with an instance for each parameter, and then one for the values.

        A `report` goes to the start of `out`. `with_state` puts y after all the derivatives.
        """
        s, size, count = self.s, self.system.equations.size, values.numel()
        spare = column([]) if spare is None else spare
        seeds = ca.SX.sym("seed", size + s.p.numel())
        given = [s.t, s.y, s.inputs, ca.vertcat(s.p, spare)]

        def arguments(reader: Reader) -> list[Symbol]:
            pairs = zip(("t", "y", "inputs", "work"), given, strict=True)
            return [column([reader.read(Place(name, k)) for k in range(x.numel())]) for name, x in pairs]

        stages: list[Stage] = []
        if tangent and count:
            reader = Reader(self.count)
            which = np.arange(1, self.count + 1)
            own = [reader.read(Place("y", size * which + k)) for k in range(size)]
            own += [reader.constant([float(k == index) for index in self.varied]) for k in range(s.p.numel())]
            slopes = ca.Function("slopes", [*given, seeds], [ca.jtimes(values, ca.vertcat(s.y, s.p), seeds)])
            found = entries(slopes(*arguments(reader), column(own)))
            stages += reader.block([Store(x, Place(array, count * which + k)) for k, x in enumerate(found)])
        reader = Reader(1)
        places = [Place(array, k) for k in range(count)]
        if report is not None:
            values = ca.vertcat(values, report)
            places += [Place("out", k) for k in range(report.numel())]
        if with_state:
            values = ca.vertcat(values, s.y)
            places += [Place("out", count * (1 + self.count) + k) for k in range(size)]
        found = entries(ca.Function("values", given, [values])(*arguments(reader))) if places else []
        stages += reader.block([Store(x, place) for x, place in zip(found, places, strict=True)])
        return Compiled(stages).bind(self.work, self.system.equations.inputs)
