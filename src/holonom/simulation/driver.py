"""The Python side of the time loop: memory for its rows, and the pauses that let Ctrl-C and progress through."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from holonom.codegen.kernels import compiled
from holonom.codegen.structs import Function, bound, invoke
from holonom.contact.solver import TOO_MANY
from holonom.errors import Discontinuity, SimulationError
from holonom.methods import stepper as steppers
from holonom.methods.contact_stepper import ContactStepper
from holonom.methods.stepper import Stepper
from holonom.simulation.crossings import search
from holonom.simulation.driver_data import FULL, PAUSED, DriverData
from holonom.simulation.driver_kernels import drive
from holonom.simulation.sampling import SIMULTANEOUS
from holonom.simulation.stiffness import FIRST_LOOK, is_stiff
from holonom.switching.record import MOTION_JUMPED
from holonom.switching.running import RunningSwitches

CRAWLING, INTERRUPTED, STIFF = -10, 10, 11  # beside the statuses of the kernels
_SECONDS_PER_CALL = 0.05
_CRAWL_WINDOW = 1_000_000  # steps
_HOPELESS = 2e9  # steps still to go, at the pace of the last window
_HOPELESS_IF_CHATTERING = 2e7  # so many rejections mean that a force jumps in nearly every step


def next_budget(steps: int, seconds: float) -> int:
    """The steps for the next call of compiled code, given how long the last one took."""
    return max(1, int(steps * min(8.0, _SECONDS_PER_CALL / max(seconds, 1e-6))))


class Watched(NamedTuple):
    """An event, or a joint's limit."""

    path: str
    direction: float  # 1 to fire when rising through zero, −1 when falling, 0 for both
    stops: bool
    slack: float = 0.0  # added to its function


class _Mark(NamedTuple):
    """How far a run had come."""

    t: float
    steps: int
    rejected: int


class Sink(Protocol):
    def block(self) -> tuple[np.ndarray, np.ndarray, bool]: ...

    def take(self, rows: np.ndarray) -> None: ...


class Driver:
    """`observe` writes the `width` entries of a row after its time. Without `times`, each step gives a row.

    A `sink` hands out the times in blocks, and takes their rows.
    """

    def __init__(
        self, stepper: Stepper, observe: Function | None, width: int, times: np.ndarray | None, sink: Sink | None = None
    ) -> None:
        self.stepper = stepper
        self.events: list[Watched] = []
        self.switches: RunningSwitches | None = None
        self.seconds = 0.0  # spent in compiled code
        self.callbacks = [stepper.callback] if stepper.callback else []  # whose errors are raised at each pause
        self.most_per_call = 2**40  # steps
        self.winding_up = False  # finish the step's rows, and pause before the next
        self._budget = max(1, 10_000 // stepper.flow.size)
        self._sink = sink

        self.data = d = DriverData(code=compiled(drive), stepper=stepper, observe=observe, width=1 + width)
        self._drive = bound(d, None, None)
        d.state = np.zeros(stepper.flow.size)
        d.times = np.zeros(0) if times is None else times
        d.each_step = times is None
        d.capacity = 16 + 100_000 // d.width if times is None else len(times)
        d.rows = np.empty((d.capacity, d.width))
        d.log = np.empty((0, 1 + d.width))
        d.due = np.array([np.inf])
        self.next_block()

    def next_block(self) -> None:
        d = self.data
        if self._sink is not None:
            self._sink.take(self.rows)
            d.times, d.rows, d.more_blocks = self._sink.block()
            d.capacity = len(d.times)
            d.filled = 0

    @property
    def rows(self) -> np.ndarray:
        return self.data.rows[: self.data.filled]

    @property
    def log(self) -> np.ndarray:
        """For each event that fired, its index and then its row."""
        return self.data.log[: self.data.logged]

    def rows_of_event(self, event: int) -> np.ndarray:
        """A row for each time that this one of `events` fired."""
        return self.log[self.log[:, 0] == event, 1:]

    def watch(self, function: Function | None, events: Sequence[Watched]) -> None:
        """`function` writes a value for each of the events, which fires where that passes through zero."""
        d = self.data
        self.events = list(events)
        d.watched = len(events)
        if function is not None:
            d.watch = function
            d.direction = np.array([event.direction for event in events])
            d.stops = np.array([event.stops for event in events])
            d.slack = np.array([event.slack for event in events])
            d.side, d.peak = np.zeros((2, len(events)))
            d.unresolved = np.full(len(events), np.nan)
            self._prepare_search()
            self._take_events()

    def follow(self, switches: RunningSwitches) -> None:
        """Stop at these switches, or at a fixed step note what they hide. They must stand at the stepper's state."""
        d, w = self.data, switches.record
        self.switches = switches
        d.has_switches = 1
        d.switching = w
        d.horizon = np.zeros(1)
        d.guards = w.on_state if w.is_frozen else 0
        d.is_fresh = 1
        if d.guards:
            self._prepare_search()
            self._take_events()

    def _prepare_search(self) -> None:
        d = self.data
        d.search = compiled(search)
        d.before, d.after, d.beyond, d.probe, d.roots = np.zeros((5, d.watched + 2 * d.guards))

    def sample(self, control: Function, period: float, restarts: bool) -> None:
        """Call `control` now, and then whenever it asks."""
        d = self.data
        d.control = control
        d.due[0] = self.stepper.t
        d.near = SIMULTANEOUS * period
        d.restarts = restarts

    def look_again(self) -> None:
        """The stepper's state was set from outside."""
        if self.switches is not None:
            self.switches.choose_afresh(self.stepper.t, self.stepper.y)
        self._take_events()

    def forces_changed(self) -> None:
        """An effort was set from outside, which may break a sliding switch loose."""
        if self.switches is not None and self.switches.can_slide:
            w, s = self.switches.record, self.stepper
            invoke(w.choose, w, s.t, s.y, s.y)
            s.restarted = self.data.is_stale = 1

    def _take_events(self) -> None:
        d = self.data
        d.is_fresh = 1
        if d.watched:
            d.watch(self.stepper.t, self.stepper.y, d.before)
            d.before[: d.watched] += d.slack

    def notes(self, way: float = 1.0) -> list[str]:
        """`way` is −1 if the stepper's time runs against the user's."""
        return self.switches.notes(way) if self.switches is not None else []

    def warnings(self, way: float = 1.0) -> list[str]:
        said = self.switches.warnings(self.stepper.dt, way) if self.switches is not None else []
        for i, event in enumerate(self.events):
            if event.path.startswith("events.") and not np.isnan(t := self.data.unresolved[i]):
                said.append(
                    f"{event.path} changes too fast to be followed near t = {t:.6g}, so crossings may be missing. "
                    "Set the option max_step, or check whether it is only rounding."
                )
        return said

    def failure(self, status: int, part: str, result: object = None) -> SimulationError:
        if status == MOTION_JUMPED and self.switches is not None:
            return Discontinuity(self.switches.about_the_jump(), result)
        return SimulationError(self.explain(status, part), result)

    def first_row(self) -> None:
        d, s = self.data, self.stepper
        if d.control is None and (d.each_step or (d.capacity and d.times[0] <= s.t)):
            d.rows[0, 0] = d.last_row = s.t
            d.filled = 1
            d.observe(s.t, s.y, d.rows[0, 1:])

    def complete(self, until: float, implicit_cost: float | None, on_pause: Callable[[], None] | None = None) -> int:
        """The rest of a run. Given the cost of an implicit step in explicit ones, it may end as STIFF."""
        s = self.stepper
        start = 0.0 if self._sink else s.t
        try:
            if implicit_cost is None:
                return self.run(until, np.inf, on_pause)
            next_look = FIRST_LOOK
            while True:
                while next_look <= s.steps:
                    next_look *= 4
                status = self.run(until, next_look - s.steps, on_pause)
                if status != PAUSED:
                    return status
                if is_stiff(s, start, until, implicit_cost or 1.0):
                    return STIFF
        except KeyboardInterrupt:
            return INTERRUPTED

    def run(self, until: float, steps: float = np.inf, on_pause: Callable[[], None] | None = None) -> int:
        """Go on to `until`, or for so many steps, and return the status."""
        d, s = self.data, self.stepper
        if steps == 1 and on_pause is None and not self.callbacks:
            # A control loop asks for one step at a time, which needs no pauses and no clock.
            d.budget = 1
            status = self._drive(until)
            if status not in (FULL, steppers.NEEDS_CODE):
                return status
            steps = 0 if d.rows_pending else 1
        last_step = s.steps + steps
        mark = _Mark(s.t, s.steps, s.rejected)
        while True:
            d.budget = 0 if self.winding_up and d.rows_pending else int(min(self._budget, last_step - s.steps))
            began = time.perf_counter()
            status = self._drive(until)
            spent = time.perf_counter() - began
            self.seconds += spent
            for callback in self.callbacks:
                callback.check()
            if status == FULL:
                self._grow()
            elif status == steppers.NEEDS_CODE:
                s.compile_rest()
            elif status != PAUSED or s.steps >= last_step:
                return status
            elif d.budget:
                self._budget = min(next_budget(self._budget, spent), self.most_per_call)
            if on_pause is not None:
                on_pause()
            if not s.dt and until < np.inf and s.steps - mark.steps > _CRAWL_WINDOW:
                if self._is_hopeless(mark, until):
                    return CRAWLING
                mark = _Mark(s.t, s.steps, s.rejected)

    def _is_hopeless(self, mark: _Mark, until: float) -> bool:
        """Whether the rest of the run would take too many steps, at the pace that it has had since the mark."""
        s = self.stepper
        taken = s.steps - mark.steps
        chatters = s.rejected - mark.rejected > 0.3 * taken
        most_steps = _HOPELESS_IF_CHATTERING if chatters else _HOPELESS
        return (until - s.t) * taken > most_steps * (s.t - mark.t)

    def explain(self, status: int, part: str) -> str:
        """Why the run failed, and what to do about it."""
        s = self.stepper
        smaller = f"Make dt smaller than {s.dt:g}, or leave out dt and the method, so that the error is controlled."
        jam = "a motion drives it into a stop, which can't give way. Change the motion, or the joint's limits."
        may_jam = isinstance(s, ContactStepper) and s.contacts.rows.stops and s.contacts.response.has_motions
        causes = {
            steppers.JAMMED: f"{part} is jammed: {jam}",
            steppers.DIVERGED: f"{part} diverged. "
            + (smaller if s.dt else "Look for a force that grows without bound.")
            + (f" Or else {jam}" if may_jam else ""),
            steppers.LEFT_MANIFOLD: "the joints could not be kept closed. "
            + (smaller if s.dt else "Check whether a motion drives the mechanism past its travel."),
            steppers.STEP_TOO_SMALL: f"the step shrank to nothing because of {part}. Look for a force or a constraint "
            "that becomes infinite or undefined there, or for a motion that drives the mechanism past its travel. If "
            "it is a singular pose, dop853 and radau can pass it.",
            steppers.NO_CONVERGENCE: f"the equations of a step could not be solved, worst at {part}. {smaller}",
            TOO_MANY: "more contacts are in play than this method has room for. Use moreau-jean, fewer joints among "
            "the touching bodies, or a smaller dt. A beam may touch at 500 points at most, so give it fewer elements, "
            "or a compliant stiffness.",
            CRAWLING: f"{part} holds the step at {s.h:.1e}, so the run would all but never end. It is very stiff, or a "
            "force switches back and forth: try radau, or write the switch so that it can be compiled.",
        }
        return f"The run stopped at t = {s.t:.6g}: {causes[status]}"

    def _grow(self) -> None:
        d = self.data
        if d.each_step and d.filled == d.capacity:
            d.rows = np.concatenate([d.rows, np.empty_like(d.rows)])
            d.capacity = len(d.rows)
        elif d.more_blocks and d.filled == d.capacity:
            self.next_block()
        else:
            self.grow_log()

    def grow_log(self) -> None:
        """Make room for more events."""
        d = self.data
        d.log = np.concatenate([d.log, np.empty((len(d.log) + 16 * d.watched, 1 + d.width))])
        d.log_capacity = len(d.log)
