"""The Python side of the time loop: memory for its rows, and the pauses that let Ctrl-C and progress through."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from holonom.codegen.kernels import compiled
from holonom.codegen.structs import Function
from holonom.contact.impulses import TOO_MANY
from holonom.methods import stepper as steppers
from holonom.methods.stepper import Stepper
from holonom.simulation.driver_kernels import FULL, PAUSED, DriverData, drive
from holonom.simulation.sampling import SIMULTANEOUS
from holonom.simulation.stiffness import FIRST_LOOK, is_stiff

CRAWLING, INTERRUPTED, STIFF = -10, 10, 11  # beside the statuses of the kernels
_SECONDS_PER_CALL = 0.05
_CRAWL_WINDOW = 1_000_000  # steps
_HOPELESS = 2e9  # steps still to go, at the pace of the last window
_HOPELESS_IF_CHATTERING = 2e7  # so many rejections mean that a force jumps in nearly every step


def next_budget(steps: int, seconds: float) -> int:
    """The steps for the next call of compiled code, given how long the last one took."""
    return max(1, int(steps * min(8.0, _SECONDS_PER_CALL / max(seconds, 1e-6))))


class Watched(NamedTuple):
    path: str
    direction: float
    stops: bool
    slack: float = 0.0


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
        self.stepper, self.events, self.seconds = stepper, list[Watched](), 0.0
        self.data = d = DriverData(code=compiled(drive), stepper=stepper, observe=observe, width=1 + width)
        d.state, d.times, d.each_step = np.zeros(stepper.flow.size), times, times is None
        d.capacity = 16 + 100_000 // d.width if times is None else len(times)
        d.rows, d.log = np.empty((d.capacity, d.width)), np.empty((0, d.width + 1))
        d.due, self.callbacks = [np.inf], [stepper.callback] if stepper.callback else []
        self._budget, self._sink = max(1, 10_000 // stepper.flow.size), sink
        self.most_per_call = 2**40  # steps
        self.winding_up = False  # finish the step's rows, and pause before the next
        self.next_block()

    def next_block(self) -> None:
        d = self.data
        if self._sink is not None:
            self._sink.take(self.rows)
            d.times, d.rows, d.more = self._sink.block()
            d.capacity, d.filled = len(d.times), 0

    @property
    def rows(self) -> np.ndarray:
        return self.data.rows[: self.data.filled]

    @property
    def log(self) -> np.ndarray:
        """For each event that fired, its index and then its row."""
        return self.data.log[: self.data.logged]

    def watch(self, function: Function | None, events: Sequence[Watched]) -> None:
        d = self.data
        self.events, d.watched = list(events), len(events)
        if function is not None:
            d.watch, d.samples = function, 1 if self.stepper.dt else 8
            _, d.direction, d.stops, d.slack = zip(*events, strict=True)
            d.before, d.after, d.probe, d.roots = np.zeros((4, len(events)))
            self.look_again()

    def sample(self, control: Function, period: float, restarts: bool) -> None:
        """Call `control` now, and then whenever it asks."""
        d = self.data
        d.control, d.due[0], d.near, d.restarts = control, self.stepper.t, SIMULTANEOUS * period, restarts

    def look_again(self) -> None:
        """Take the event functions' values from the stepper's present state."""
        d = self.data
        if d.watched:
            d.watch(self.stepper.t, self.stepper.y, d.before)
            d.before[:] += d.slack

    def first_row(self) -> None:
        d, s = self.data, self.stepper
        if d.control is None and (d.each_step or (d.capacity and d.times[0] <= s.t)):
            d.rows[0, 0], d.last_row, d.filled = s.t, s.t, 1
            d.observe(s.t, s.y, d.rows[0, 1:])

    def complete(self, until: float, implicit_cost: float | None, on_pause: Callable[[], None] | None = None) -> int:
        """The rest of a run. Given an `implicit_cost`, it may end as STIFF."""
        s, start = self.stepper, 0.0 if self._sink else self.stepper.t
        try:
            while True:
                look = FIRST_LOOK
                while look <= s.steps:
                    look *= 4
                status = self.run(until, np.inf if implicit_cost is None else look - s.steps, on_pause)
                if status != PAUSED or is_stiff(s, start, until, implicit_cost or 1.0):
                    return STIFF if status == PAUSED else status
        except KeyboardInterrupt:
            return INTERRUPTED

    def run(self, until: float, steps: float = np.inf, on_pause: Callable[[], None] | None = None) -> int:
        """Go on to `until`, or for so many steps, and return the status."""
        d, s = self.data, self.stepper
        last, window = s.steps + steps, (s.t, s.steps, s.rejected)
        while True:
            d.budget = 0 if self.winding_up and d.pending else int(min(self._budget, last - s.steps))
            began = time.perf_counter()
            status = d(until)
            spent = time.perf_counter() - began
            self.seconds += spent
            for callback in self.callbacks:
                callback.check()
            if status == FULL:
                self._grow()
            elif status != PAUSED or s.steps >= last:
                return status
            elif d.budget:
                self._budget = min(next_budget(self._budget, spent), self.most_per_call)
            if on_pause is not None:
                on_pause()
            if not s.dt and until < np.inf and s.steps - window[1] > _CRAWL_WINDOW:
                taken, chatters = s.steps - window[1], s.rejected - window[2] > 0.3 * (s.steps - window[1])
                if (until - s.t) * taken > (_HOPELESS_IF_CHATTERING if chatters else _HOPELESS) * (s.t - window[0]):
                    return CRAWLING
                window = (s.t, s.steps, s.rejected)

    def explain(self, status: int, part: str) -> str:
        """Why the run failed, and what to do about it."""
        s = self.stepper
        smaller = f"Make dt smaller than {s.dt:g}, or leave out dt and the method, so that the error is controlled."
        causes = {
            steppers.DIVERGED: f"{part} diverged. "
            + (smaller if s.dt else "Look for a force that grows without bound."),
            steppers.LEFT_MANIFOLD: "the joints could not be kept closed. "
            + (smaller if s.dt else "Check whether a motion drives the mechanism past its travel."),
            steppers.STEP_TOO_SMALL: f"the step shrank to nothing because of {part}. Look for a force or a constraint "
            "that becomes infinite or undefined there, or for a motion that drives the mechanism past its travel. If "
            "it is a singular pose, dop853 and radau can pass it.",
            steppers.NO_CONVERGENCE: f"the equations of a step could not be solved, worst at {part}. {smaller}",
            TOO_MANY: "more contacts are in play than this method has room for. Use moreau-jean, fewer joints among "
            "the touching bodies, or a smaller dt.",
            CRAWLING: f"{part} holds the step at {s.h:.1e}, so the run would all but never end. It is very stiff, or a "
            "force switches back and forth: try radau, or a joint's friction or tanh in place of sign.",
        }
        return f"The run stopped at t = {s.t:.6g}: {causes[status]}"

    def _grow(self) -> None:
        d = self.data
        if d.each_step and d.filled == d.capacity:
            d.rows, d.capacity = np.concatenate([d.rows, np.empty_like(d.rows)]), 2 * d.capacity
        elif d.more and d.filled == d.capacity:
            self.next_block()
        else:
            d.log = np.concatenate([d.log, np.empty((len(d.log) + 2 * d.samples * d.watched, d.width + 1))])
            d.log_capacity = len(d.log)
