"""The period of a sampled signal."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import polynomial

from holonom.errors import InputError, tell

_WINDOW = 9  # samples in the polynomial through each peak
_MOST_PEAKS_PER_PERIOD = 12


def find_period(t: np.ndarray, x: np.ndarray, name: str, doubt: Callable[[list[str]], None] = tell) -> float:
    """Peaks, unlike crossings of a level, keep their spacing under linear damping about any offset."""
    swing = float(np.ptp(x)) if len(x) else 0.0
    found = [_peaks(t, sign * x, swing) for sign in (1, -1)] if swing > 1e-13 * np.abs(x).max(initial=0) else []
    for count in range(1, _MOST_PEAKS_PER_PERIOD + 1):
        usable = [(times, heights) for times, heights in found if len(times) > count]
        if usable and all(_repeats(times, heights, count, swing) for times, heights in usable):
            # Peaks that are kinks are placed less well than smooth ones, and it shows in their spacing.
            times, heights = min(usable, key=lambda peaks: _unevenness(peaks[0], count) + (len(peaks[0]) < count + 2))
            periods = (len(times) - 1) // count
            period = float(times[periods * count] - times[0]) / periods
            return _from_crossings(t, x, period) if np.ptp(heights[::count]) < 1e-5 * swing else period
    times = max((times for times, _ in found), key=len, default=np.zeros(0))
    if len(times) < 2:
        raise InputError(f"{name} doesn't go through a whole oscillation. Run for longer, or choose another column.")
    doubt([f"{name} is not periodic: this is the mean time between its peaks."])
    return float(np.diff(times).mean())


def _unevenness(times: np.ndarray, count: int) -> float:
    spans = times[count:] - times[:-count]
    return float(np.ptp(spans) / spans.mean())


def _repeats(times: np.ndarray, heights: np.ndarray, count: int, swing: float) -> bool:
    """Whether every `count`th peak is the same, apart from a steady growth or decay."""
    changes = (heights[count:] - heights[:-count]) / swing
    steady = changes.max() < 0.01 or changes.min() > -0.01
    return steady and _unevenness(times, count) < 0.05 and (count == 1 or len(times) > 2 * count)


def _peaks(t: np.ndarray, x: np.ndarray, swing: float) -> tuple[np.ndarray, np.ndarray]:
    at = 1 + np.flatnonzero((x[1:-1] > x[:-2]) & (x[1:-1] >= x[2:]))
    if len(at) == 0 or len(x) < _WINDOW:
        return np.zeros(0), np.zeros(0)
    # Ripples of rounding, where a motion has died away, are no peaks.
    at = at[x[at] - np.minimum.reduceat(x, np.r_[0, at])[:-1] > 1e-5 * swing]
    spacing, c = _local_polynomials(t, x, at)
    s = _newton(polynomial.polyder(c), np.zeros(len(at)))
    return t[at] + s * spacing, polynomial.polyval(s, c, tensor=False)


def _from_crossings(t: np.ndarray, x: np.ndarray, period: float) -> float:
    """A steady oscillation crosses its middle at even times, and those can be placed better than a flat peak."""
    x = x - (x.max() + x.min()) / 2
    at = np.flatnonzero((x[:-1] < 0) & (x[1:] >= 0))
    spacing, c = _local_polynomials(t, x, at)
    times = t[at] + spacing * _newton(c, x[at] / (x[at] - x[at + 1]))
    turns = (times - times[:1]) / period
    whole = np.flatnonzero((abs(turns - turns.round()) < 0.01) & (turns > 0.5))
    return float(times[whole[-1]] - times[0]) / round(turns[whole[-1]]) if len(whole) else period


def _local_polynomials(t: np.ndarray, x: np.ndarray, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Through the samples around each of `at`, in the time from there over the spacing that is returned."""
    window = np.clip(at - _WINDOW // 2, 0, len(x) - _WINDOW)[:, None] + np.arange(_WINDOW)
    spacing = t[at + 1] - t[at]
    powers = ((t[window] - t[at, None]) / spacing[:, None])[:, :, None] ** np.arange(_WINDOW)
    return spacing, np.linalg.solve(powers, x[window][:, :, None])[:, :, 0].T


def _newton(c: np.ndarray, s: np.ndarray) -> np.ndarray:
    for _ in range(8):
        value, slope = (polynomial.polyval(s, p, tensor=False) for p in (c, polynomial.polyder(c)))
        s = np.clip(s - value / np.where(slope == 0, np.inf, slope), -1, 1)
    return s
