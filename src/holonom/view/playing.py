"""`Player`: a simulator that keeps pace with the clock, and remembers its recent past for plots and trails."""

import math
import time
import warnings
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from holonom.errors import SimulationError
from holonom.model.columns import default_columns
from holonom.model.model import Model
from holonom.simulation.simulator import Simulator
from holonom.view.hand import Hand
from holonom.view.motion import Frame, StateReader
from holonom.view.scene import Scene
from holonom.view.sources import natural_speed
from holonom.view.watch import Watch

_REMEMBERED = 300  # frames
_BUSY = 0.03  # seconds of work for a frame. A model that needs more plays slower, and not in jerks
_PREVIEW = 1.0  # seconds of work to find out where the motion goes
_NO_POSING = "Forces decide the shape of a beam, so this model can't be dragged while it is paused. Press Play."
MOST_COLUMNS = 600  # a model with more remembers a column only from when it is first plotted
ENERGIES, DRIFTS = ("energy.total", "energy.kinetic", "energy.potential"), ("drift.position", "drift.velocity")


class Player:
    def __init__(self, model: Model, settings: Mapping[str, Any]) -> None:
        self.model = model
        self.hand: Hand | None = None
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            self.sim = sim = Simulator(model, **settings)
        self.notes = [*sorted(model._told), *(str(warning.message) for warning in caught)]
        self.assembled, self._reader = sim._system.assembled, StateReader(sim._system.assembled)
        self._span = sim._settings.until or 30 / (self.assembled.pace or 6.0)
        self.natural_speed = min(natural_speed(self._span), max(1.0, 1 / (self.assembled.pace or 1.0)))
        self.scene = Scene(model, self._preview(), roomy=True)
        self.notes += self.scene.notes
        self.watch = Watch(sim, self.natural_speed)
        columns = default_columns(model)
        kept = ("t", *ENERGIES, *DRIFTS, *(columns if len(columns) <= MOST_COLUMNS else ()))
        self._past: dict[str, deque[float]] = {name: deque(maxlen=_REMEMBERED) for name in kept}
        self._forces: deque[float] = deque(maxlen=_REMEMBERED)
        self.trails: deque[np.ndarray] = deque(maxlen=_REMEMBERED // 2)

    @property
    def state(self) -> np.ndarray:
        return self.sim._system.to_cartesian(self.sim._stepper.y)

    def reset(self) -> None:
        self.sim.reset()
        self.hand, self.watch = None, Watch(self.sim, self.natural_speed)
        for values in self._past.values():
            values.clear()
        self.trails.clear()

    def grab(self, nodes: np.ndarray, point: np.ndarray) -> None:
        self.hand = Hand(self.assembled, self.state, nodes, point) if nodes.max() >= 0 else None

    def advance(self, span: float) -> None:
        if self.hand:
            self._place(self.hand.pulled(self.state, self.sim.t, span))
        began, t = time.perf_counter(), self.sim.t
        self._work(t + span, _BUSY)
        if not self.hand:  # each pull restarts the method, which is slow but no jam
            self.watch.record(time.perf_counter() - began, self.sim.t - t)
        self.notes += [warning for warning in self.sim._bent.values() if warning not in self.notes]

    def pose(self) -> None:
        """Follow the hand while time stands still."""
        if self.hand and self.model.beams:  # moving one node would tear it from its neighbours
            self.hand = None
            self.notes += [] if _NO_POSING in self.notes else [_NO_POSING]
        elif self.hand:
            self._place(self.hand.moved(self.state, self.sim.t))

    def look(self, column: str, forces: bool) -> Frame:
        """The present frame. It joins the trails and the plots."""
        frame = self._reader.of(self.sim, forces)
        if largest := float(np.linalg.norm(frame.arrows[:, 1], axis=1).max(initial=0)):
            self._forces.append(largest)
            self.scene.usual_force = float(np.percentile(self._forces, 80))
        self._past.setdefault(column, deque(maxlen=_REMEMBERED))
        row, times = [self.sim[name] for name in self._past], self._past["t"]
        is_new = not times or times[-1] != self.sim.t
        for values, value in zip(self._past.values(), row, strict=True):
            if values and not is_new:
                values.pop()
            values.append(value)
        self.trails.append(self.scene.traces(frame))
        return frame

    def curves(self, *columns: str) -> np.ndarray:
        """The times of the recent frames at which these columns were known and finite, and then their values."""
        count = min(len(self._past[name]) for name in columns)
        rows = np.array([list(self._past[name])[len(self._past[name]) - count :] for name in ("t", *columns)])
        return rows[:, np.isfinite(rows).all(axis=0)]

    def _place(self, state: np.ndarray) -> None:
        """The hand works in Cartesian coordinates, whichever the method steps in."""
        self.sim._place(self.sim._system.from_cartesian(state))

    def _work(self, until: float, seconds: float) -> None:
        sim, end, dt, count = self.sim, time.perf_counter() + seconds, self.sim._settings.dt, 1
        sim.stopped_by = None
        while sim.t < until and time.perf_counter() < end and not sim.stopped_by:
            began = time.perf_counter()
            sim._go(math.inf, min(count, math.ceil((until - sim.t) / dt))) if dt else sim._go(until, count)
            count *= 2 if time.perf_counter() - began < _BUSY / 8 else 1

    def _preview(self) -> list[Frame]:
        """A controller that is called in Python may have a memory, so it is not run ahead."""
        frames, end = [self._reader.of(self.sim)], time.perf_counter() + _PREVIEW
        try:
            for t in np.linspace(0, self._span, 60)[1:] if not self.sim._driver.callbacks else ():
                self._work(t, end - time.perf_counter())
                frames.append(self._reader.of(self.sim))
                if self.sim.stopped_by:
                    break
        except SimulationError:
            frames = frames[: 1 + len(frames) // 2]
        self.sim.reset()
        return frames
