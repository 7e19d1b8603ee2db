"""`Track`: a cubic spline through points, as data that compiled code searches.

Each cubic is cut into pieces that turn little, and a piece is written in a parameter σ that is the arc length at both
of its ends. A polynomial for each piece gives the arc length between those.
"""

from functools import lru_cache
from typing import NamedTuple

import casadi as ca
import numpy as np
from numpy.polynomial import polynomial
from scipy.interpolate import CubicSpline

from holonom.codegen.lookup_calls import fetch, search
from holonom.codegen.lookups import Lookup
from holonom.codegen.symbols import Scalar, is_number
from holonom.errors import InputError
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec

_MOST_CHANGE = 1 / 16  # of the tangent along a piece, over its length
_MOST_PIECES = 2000  # of one cubic
_ARC_TERMS = 7
_NODES = (1 - np.cos(np.linspace(0, np.pi, _ARC_TERMS))) / 2  # Chebyshev and Lobatto's, from 0 to 1
_CUSP = 1e-3  # the least speed of the spline, in metres for each metre of chord


class Foot(NamedTuple):
    """The point of a track that is nearest to another."""

    point: Vec
    tangent: Vec  # of unit length
    arc: Scalar  # from the track's first point, with the whole laps, in m


class _Piece(NamedTuple):
    start: Scalar  # σ and the arc length there
    cubic: list[Vec]  # in rising powers of σ − start
    arc: list[Scalar]  # the same, from the first power on

    def at(self, sigma: Scalar) -> tuple[Vec, Vec, Vec]:
        """The point, and its first two derivatives."""
        x, (a, b, c, d) = sigma - self.start, self.cubic
        xd = alg.scale(x, d)
        point = alg.add(a, alg.scale(x, alg.add(b, alg.scale(x, alg.add(c, xd)))))
        half_bend = alg.add(c, alg.scale(3.0, xd))
        return point, alg.add(b, alg.scale(x, alg.add(c, half_bend))), alg.scale(2.0, half_bend)

    def nearer(self, sigma: Scalar, target: Vec) -> Scalar:
        """Newton's step on (target − point) · slope = 0. It is shortened near the centre of curvature."""
        point, slope, bend = self.at(sigma)
        offset, square = alg.sub(target, point), alg.dot(slope, slope)
        return sigma + alg.dot(offset, slope) / alg.larger(square - alg.dot(offset, bend), square / 4)


class Track:
    def __init__(self, points: np.ndarray, closed: bool) -> None:
        self.closed, self.dimensions = closed, points.shape[1]
        spline = _spline(points, closed)
        knots = _cut(spline)
        starts, widths = knots[:-1], np.diff(knots)
        speeds = np.linalg.norm(spline(starts + widths * _NODES[:, None], 1), axis=-1)
        arcs = polynomial.polyint(polynomial.polyfit(_NODES, speeds * widths, _ARC_TERMS - 1))[1:]
        lengths = arcs.sum(axis=0)
        self.sigmas = np.r_[0.0, np.cumsum(lengths)]  # (pieces + 1,) in m
        self.corners = spline(knots)  # (pieces + 1, dimensions) the points there
        self.length = float(self.sigmas[-1])
        cubics = [spline(starts, k) * ((widths / lengths) ** k / (1, 1, 2, 6)[k])[:, None] for k in range(4)]
        arcs = arcs / lengths ** np.arange(1, _ARC_TERMS + 1)[:, None]
        self.pieces = Lookup(self.sigmas[1:-1], np.column_stack([self.sigmas[:-1], *cubics, arcs.T]))
        tangents = spline(knots, 1) / np.linalg.norm(spline(knots, 1), axis=1, keepdims=True)
        turning = float(np.linalg.norm(np.diff(tangents, axis=0), axis=1).sum())
        self.radius = self.length / (1 + turning)  # typical of its bends, in m
        self.upright = alg.IDENTITY[2] if self.dimensions == 2 else _least_parallel(tangents)

    def foot(self, target: Vec, near: Scalar) -> Foot:
        """From an arc length near to it, which also tells the lap and, at a crossing, the branch."""
        sigma = near
        for steps in (1, 2):
            laps = self.length * alg.floor(sigma / self.length) if self.closed else 0.0
            piece = self._piece(sigma - laps)
            sigma = sigma - laps
            for _ in range(steps):
                sigma = piece.nearer(sigma, target)
            within, sigma = sigma - piece.start, sigma + laps
        point, slope, _ = piece.at(piece.start + within)
        arc: Scalar = 0.0
        for coefficient in reversed(piece.arc):
            arc = (arc + coefficient) * within
        return Foot(point, alg.unit(slope), laps + piece.start + arc)

    def nearest(self, target: Vec) -> Foot:
        """Over the whole track, by way of the nearest of the pieces' chords. The target may be symbols."""
        chords = ca.DM(np.diff(self.corners, axis=0))
        offsets = ca.repmat(ca.hcat(target[: self.dimensions]), chords.size1(), 1) - self.corners[:-1]
        shares = ca.fmin(ca.fmax(ca.sum2(offsets * chords) / ca.sum2(chords**2), 0), 1)
        squares = ca.sum2((offsets - ca.repmat(shares, 1, self.dimensions) * chords) ** 2)
        is_further = squares > ca.mmin(squares) + (1e-9 * self.length) ** 2
        near = ca.mmin(shares * np.diff(self.sigmas) + self.sigmas[:-1] + 2 * self.length * is_further)
        return self.foot(target, self.foot(target, float(near) if isinstance(near, ca.DM) else near).arc)

    def _piece(self, sigma: Scalar) -> _Piece:
        if is_number(sigma) or not len(self.pieces.knots):
            row = self.pieces.rows[self.pieces.piece(sigma) if is_number(sigma) else 0].tolist()
        else:
            index = search(self.pieces, sigma)
            row = [fetch(self.pieces, index, k) for k in range(self.pieces.rows.shape[1])]
        size = self.dimensions
        return _Piece(row[0], [alg.pad(tuple(row[1 + k * size :][:size])) for k in range(4)], row[1 + 4 * size :])


@lru_cache(maxsize=16)
def track_through(points: tuple[Vec, ...], closed: bool) -> Track:
    return Track(np.array(points, float), closed)


def _spline(points: np.ndarray, closed: bool) -> CubicSpline:
    count = len(points)
    if closed and count < 3:
        raise InputError("a closed curve needs at least three points. Add more.")
    points = np.vstack([points, points[0]]) if closed else points
    chords = np.linalg.norm(np.diff(points, axis=0), axis=1)
    k = int(chords.argmin())
    if chords[k] <= 1e-12 * chords.sum():
        remedy = "A closed curve returns to its first point by itself, so remove the last." if k == count - 1 else ""
        raise InputError(f"points {k + 1} and {(k + 1) % count + 1} are the same. {remedy or 'Remove one of them.'}")
    return CubicSpline(np.r_[0.0, np.cumsum(chords)], points, bc_type="periodic" if closed else "not-a-knot")


def _cut(spline: CubicSpline) -> np.ndarray:
    """The spline's knots, and more between them."""
    starts, widths = spline.x[:-1], np.diff(spline.x)
    slopes = spline(starts + widths * np.linspace(0, 1, 17)[:, None], 1)
    # The least speed is taken along the chords between samples, so that a reversal between two of them is seen.
    changes = np.diff(slopes, axis=0)
    shares = np.clip(-np.sum(slopes[:-1] * changes, axis=-1) / (np.sum(changes**2, axis=-1) + 1e-300), 0, 1)
    slowest = np.linalg.norm(slopes[:-1] + shares[..., None] * changes, axis=-1).min(axis=0)
    if slowest.min() < _CUSP:
        raise InputError(f"turns back on itself after point {slowest.argmin() + 1}. Add points that round the turn.")
    change = len(changes) * np.linalg.norm(changes, axis=-1).max(axis=0) / slowest
    counts = np.clip(np.ceil(change / _MOST_CHANGE), 1, _MOST_PIECES).astype(int)
    places = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.r_[np.repeat(starts, counts) + places * np.repeat(widths / counts, counts), spline.x[-1]]


def _least_parallel(tangents: np.ndarray) -> Vec:
    """Of the axes and of directions spread over a hemisphere, the one that stays furthest from every tangent."""
    heights, angles = (np.arange(100) + 0.5) / 100, np.arange(100) * np.pi * (3 - np.sqrt(5))
    spread = np.c_[np.sqrt(1 - heights**2)[:, None] * np.c_[np.cos(angles), np.sin(angles)], heights]
    return tuple(min([*np.eye(3), *spread], key=lambda way: np.abs(tangents @ way).max()).tolist())
