"""`Curve`: the polynomial pieces through a table's points, and what a run must know of their shape."""

import itertools
import weakref
from functools import cached_property
from typing import NamedTuple

import numpy as np

from holonom.codegen.lookups import Lookup

_RESOLVED = 1e-5  # of the range of y: what differs less from a cubic needs no step of its own
_PULSE = 0.25  # of the range of y: the least rise and fall of which a fixed step warns

# The places in a piece's row. The coefficients follow, from the constant one on.
ORIGIN, FIRST_COEFFICIENT = 0, 1

_marks: "weakref.WeakKeyDictionary[Lookup, Marks]" = weakref.WeakKeyDictionary()


class Curve:
    """`pieces` covers the line. Beyond its ends a linear curve has pieces of its own, and a cubic one `end_slopes`."""

    def __init__(self, x: np.ndarray, y: np.ndarray, interpolation: str, outside: str) -> None:
        self._made_of = (x, y, interpolation, outside)
        self.first, self.last = float(x[0]), float(x[-1])
        self.is_linear, self.repeats = interpolation == "linear", outside == "repeat"
        coefficients = _coefficients(x, y, interpolation, self.repeats)
        last_slope = np.polyval(np.polyder(coefficients[-1, ::-1]), x[-1] - x[-2])
        slopes = np.append(coefficients[:, 1], last_slope)
        self.end_slopes = slopes[[0, -1]].tolist() if outside == "extend" else [0.0, 0.0]
        rows, knots = np.column_stack([x[:-1], coefficients]), x[1:-1]
        if self.is_linear and not self.repeats:
            before, after = ([x[k], y[k], self.end_slopes[k]] for k in (0, -1))
            rows, knots = np.vstack([before, rows, after]), x
        self.pieces = Lookup(knots, rows)
        _marks.setdefault(self.pieces, Marks(x, y, None if self.is_linear else slopes, knots))

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), self._made_of

    def __call__(self, x: float) -> float:
        if self.repeats:
            x = self.first + (x - self.first) % (self.last - self.first)
        inside = min(max(x, self.first), self.last)
        row = self.pieces.rows[self.pieces.piece(inside)]
        value = np.polyval(row[FIRST_COEFFICIENT:][::-1], inside - row[ORIGIN])
        return float(value + self.end_slopes[bool(x > inside)] * (x - inside))


class VariedCurve(NamedTuple):
    """Some y use parameters. A spline is linear in its y, so it is `fixed` + Σ y × that y's own curve."""

    fixed: Curve  # with zero for each of those
    terms: dict[str, Curve]  # by the expression, with 1 where that stands and zero elsewhere


AnyCurve = Curve | VariedCurve


def _coefficients(x: np.ndarray, y: np.ndarray, interpolation: str, repeats: bool) -> np.ndarray:
    """A row for each interval, in rising powers of the distance from its start."""
    if interpolation == "linear":
        return np.column_stack([y[:-1], np.diff(y) / np.diff(x)])
    from scipy.interpolate import CubicSpline, PchipInterpolator

    if interpolation == "pchip":
        return PchipInterpolator(x, y).c[::-1].T
    return CubicSpline(x, y, bc_type="periodic" if repeats else "not-a-knot").c[::-1].T


class Marks:
    """Where a curve has what a step must not pass unseen. A linear one has no `slopes`, and a corner at each knot."""

    def __init__(self, x: np.ndarray, y: np.ndarray, slopes: np.ndarray | None, knots: np.ndarray) -> None:
        self._x, self._y, self._slopes, self._knots = x, y, slopes, knots
        self.has_corners = slopes is None
        self.narrowest = float(np.diff(x).min())

    @cached_property
    def stairs(self) -> Lookup:
        """A row (origin, 1 / width, start, bend) for each piece k, such that with s = (x − origin) / width

            k + start + s / (1 + bend |s|)

        rises with x, and passes a whole number at each knot. In the two outer pieces it levels off halfway.
        """
        knots, outer = self._knots, 1 / (self._x[-1] - self._x[0])
        inner = np.column_stack([knots[:-1], 1 / np.diff(knots), np.zeros((len(knots) - 1, 2))])
        return Lookup(knots, np.vstack([[knots[0], outer, 1, 2], inner, [knots[-1], outer, 0, 2]]))

    @cached_property
    def details(self) -> Lookup:
        """Knots between which the curve is all but one cubic. They are found by halving, all stretches at once."""
        x, y, slopes = self._x, self._y, self._slopes
        is_kept = np.zeros(len(x), bool)
        is_kept[[0, -1]] = True
        while slopes is not None:
            ends = np.flatnonzero(is_kept)
            a, b = (np.repeat(end, np.diff(ends)) for end in (ends[:-1], ends[1:]))
            width, rise = x[b] - x[a], y[b] - y[a]
            u = (x[:-1] - x[a]) / width
            hermite = (
                y[a] + u * rise + u * (1 - u) * ((1 - u) * (width * slopes[a] - rise) - u * (width * slopes[b] - rise))
            )
            is_off = np.maximum.reduceat(np.abs(hermite - y[:-1]), ends[:-1]) > _RESOLVED * np.ptp(y)
            if not is_off.any():
                break
            is_kept[((ends[:-1] + ends[1:]) // 2)[is_off]] = True
        return Lookup(x[is_kept][1:-1])

    @cached_property
    def flanks(self) -> Lookup:
        """The middle of each large rise and fall. A step that passes two of them has passed a whole pulse."""
        x, y = self._x, self._y
        least = _PULSE * np.ptp(y)
        turns = np.flatnonzero(np.diff(np.sign(np.diff(y)), prepend=np.nan, append=np.nan) != 0).tolist()
        peaks, way, lowest, highest = [], 0, 0, 0
        for k, value in zip(turns, y[turns].tolist(), strict=True):
            lowest, highest = (k if value <= y[lowest] else lowest), (k if value >= y[highest] else highest)
            if way <= 0 and value - y[lowest] > least:
                peaks.append(lowest)
                way, highest = 1, k
            elif way >= 0 and y[highest] - value > least:
                peaks.append(highest)
                way, lowest = -1, k
        peaks.append(highest if way > 0 else lowest)
        middles = []
        for a, b in itertools.pairwise(peaks):
            share = (y[a : b + 1] - y[a]) / (y[b] - y[a])
            k = int((share >= 0.5).argmax())
            middles.append(np.interp(0.5, share[k - 1 : k + 1], x[a + k - 1 : a + k + 1]))
        return Lookup(np.array(middles))


def marks_of(pieces: Lookup) -> Marks:
    return _marks[pieces]
