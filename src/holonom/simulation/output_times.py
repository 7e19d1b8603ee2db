"""The times of a run's rows."""

import math

import numpy as np

from holonom import limits
from holonom.errors import InputError
from holonom.simulation.settings import Settings

DEFAULT_ROWS = 1000


class EvenTimes:
    """The start, each `every`, and the end. They are worked out as they are needed, since there may be very many."""

    def __init__(self, settings: Settings, columns: int, on_disk: bool = False) -> None:
        until = settings.until
        if until is None:
            raise InputError("run.until: the model doesn't say how long to run. Give until, such as --until 10.")
        every = _default_every(until, settings.dt) if settings.every is None else settings.every
        most = limits.VALUES_ON_DISK if on_disk else limits.VALUES_IN_MEMORY
        if not every or until / every > limits.ROWS or (until / every + 2) * columns > most:
            raise InputError(
                f"The result would hold {until / (every or 1e-320) + 1:.3g} rows of {columns} columns. The limits are "
                f"{limits.ROWS:.0e} rows, and {limits.VALUES_IN_MEMORY:.0e} values in memory or "
                f"{limits.VALUES_ON_DISK:.0e} with a file as out. Make every larger, or name fewer columns."
            )
        self.until, self.every = until, every
        self._count = max(1, math.ceil(until / every - 1e-7)) + 1

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, which: slice) -> np.ndarray:
        rows = np.arange(*which.indices(self._count), dtype=float)
        rate = whole_rate(self.every)
        times = rows / rate if rate else rows * self.every
        if len(times) and rows[-1] == self._count - 1:
            times[-1] = self.until
        return times


def _default_every(until: float, dt: float | None) -> float:
    """At a fixed step the rows fall on steps, and on every one unless that makes ten times the usual count."""
    if dt is None:
        return until / DEFAULT_ROWS
    return dt * max(1, math.ceil(until / dt / (10 * DEFAULT_ROWS) - 1e-9))


def whole_rate(period: float) -> float:
    """1 / period if that is a whole number, and otherwise 0. 3 / 10 is the double nearest to 0.3; 3 * 0.1 is not."""
    rate = min(1 / period, 1e300)
    return float(round(rate)) if abs(rate - round(rate)) < 1e-13 * rate else 0.0


def output_times(settings: Settings, columns: int) -> np.ndarray:
    return EvenTimes(settings, columns)[:]
