"""Closed outlines in the plane as cubic pieces, and the moments of what they enclose, on numbers or on symbols."""

from collections.abc import Sequence
from functools import lru_cache
from typing import TypeAlias

import casadi as ca
import numpy as np

from holonom.codegen.program import column, entries
from holonom.codegen.symbols import Scalar, Symbol, is_number
from holonom.linalg.algebra import Vec

Outline = tuple[Vec, ...]  # its points in their order, without repeating the first
Matrix: TypeAlias = ca.DM | Symbol
_SAME_POINT = 1e-9  # of the outline's size
_DRAWN_TURN = 0.03  # between the chords that stand for a spline, in rad


def distinct(points: Sequence[Vec], values: Sequence[Vec]) -> list[int]:
    """The places of the points that don't repeat the one before them. The last may repeat the first.

    `values` are the points as numbers or symbols, and symbols are told apart by how they were written.
    """
    if all(is_number(x) for point in values for x in point):
        found = np.array(values, float)
        steps = np.linalg.norm(found - np.roll(found, -1, axis=0), axis=1)
        return np.flatnonzero(steps > _SAME_POINT * np.ptp(found, axis=0).max()).tolist()
    return [i for i, point in enumerate(points) if point != points[(i + 1) % len(points)]]


def cubics(outline: Outline, smooth: bool) -> list[Matrix]:
    """c₀ to c₃, each (points, 2). From each point to the next the outline is Σ cₖ sᵏ, for s from 0 to 1.

    With the chords h, the second derivatives m of the periodic spline solve
    h₋ m₋ + 2 (h₋ + h) m + h m₊ = 6 ((p₊ − p) / h − (p − p₋) / h₋).
    """
    count = len(outline)
    is_plain = all(is_number(x) for point in outline for x in point)
    points = ca.DM(np.array(outline)) if is_plain else ca.horzcat(*map(column, zip(*outline, strict=True)))
    after, before = (np.roll(np.arange(count), shift).tolist() for shift in (-1, 1))
    steps = points[after, :] - points
    if not smooth:
        return [points, steps, 0 * steps, 0 * steps]
    chords = ca.sqrt(ca.sum2(steps**2))
    lengths = ca.repmat(chords, 1, 2)
    slopes = steps / lengths
    beside = ca.diag(chords)[:, before]
    matrix = beside + beside.T + ca.diag(2 * (chords + chords[before]))
    bends = ca.ldl_solve(6 * (slopes - slopes[before, :]), *ca.ldl(matrix, False))
    square, cube = bends * lengths**2 / 2, (bends[after, :] - bends) * lengths**2 / 6
    return [points, steps - square - cube, square, cube]


def moments(outline: Outline, smooth: bool) -> list[Scalar]:
    """∫ 1, x, y and x² + y² over the area within, whichever way the outline winds.

    By Euler's and Green's theorems, ∫ f dA = ∮ f (x dy − y dx) / (n + 2) for a homogeneous f of degree n. Six Gauss
    points are exact for the cubics.
    """
    c0, c1, c2, c3 = cubics(outline, smooth)
    total = ca.DM.zeros(1, 4)
    for node, weight in zip(*(x.tolist() for x in np.polynomial.legendre.leggauss(6)), strict=True):
        s = (node + 1) / 2
        x, y = ca.horzsplit(c0 + s * (c1 + s * (c2 + s * c3)))
        dx, dy = ca.horzsplit(c1 + s * (2 * c2 + 3 * s * c3))
        swept = weight / 2 * (x * dy - y * dx)
        total = total + ca.sum1(ca.horzcat(swept / 2, x * swept / 3, y * swept / 3, (x * x + y * y) * swept / 4))
    return entries(total.T * ca.sign(total[0]))


@lru_cache(maxsize=256)
def pieces(outline: Outline, smooth: bool) -> np.ndarray:
    """(points, 4): the `cubics` of plain numbers, each as x + i y. The array is shared, and so can't be written."""
    found = np.column_stack([c.full() @ [1, 1j] for c in cubics(outline, smooth)])
    found.flags.writeable = False
    return found


def flattened(outline: Outline, smooth: bool) -> tuple[np.ndarray, np.ndarray]:
    """(corners, 2) a chain of chords that follows the outline closely, and the piece in which each chord lies."""
    c = pieces(outline, smooth)
    turn = (2 * np.abs(c[:, 2]) + 6 * np.abs(c[:, 3])) / np.abs(c[:, 1:].sum(axis=1))
    counts = np.clip(np.ceil(turn / _DRAWN_TURN), 1, 64).astype(int)
    piece = np.repeat(np.arange(len(c)), counts)
    s = (np.arange(len(piece)) - (np.cumsum(counts) - counts)[piece]) / counts[piece]
    corners = c[piece, 0] + s * (c[piece, 1] + s * (c[piece, 2] + s * c[piece, 3]))
    return np.column_stack([corners.real, corners.imag]), piece
