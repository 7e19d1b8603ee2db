"""From closed chains of cubics to the pieces and the trees that the kernels for outlines search."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from holonom.collision.outline_records import CORNER, CURVED, NO_NODE, STRAIGHT, OutlineTrees

REFLEX_OVERRUN = 0.1  # of its length: how far a side goes on into the solid at a concave corner
_LONGEST_TURN = 0.1  # of a curved piece, in rad. So one piece is nearest to a point in one place only
_NO_TURN = 1e-9  # in rad


class Tree(NamedTuple):
    """Its fields are those of `OutlineTrees`. The leaves come first, and the root is the last node."""

    center: np.ndarray
    radius: np.ndarray
    facing: np.ndarray
    spread: np.ndarray
    left: np.ndarray
    right: np.ndarray
    form: np.ndarray
    cubic: np.ndarray
    before: np.ndarray
    after: np.ndarray


class Loop(NamedTuple):
    """The pieces of one closed outline, in their order."""

    form: np.ndarray
    cubic: np.ndarray
    center: np.ndarray
    radius: np.ndarray
    angles: np.ndarray  # (pieces, 2) the least and the greatest of its normals, never wrapped, in rad


def straight_loop(corners: np.ndarray) -> Loop:
    """Through corners that have the solid on their left. One makes a point, and two make a segment."""
    if len(corners) == 1:
        return Loop(np.array([CORNER]), np.c_[corners, 0, 0, 0], corners, np.zeros(1), np.array([[-np.pi, np.pi]]))
    turns = np.full(2, np.pi)
    if len(corners) > 2:
        corners = corners[np.abs(_turns(corners)) > _NO_TURN]
        turns = _turns(corners)
    sides = np.roll(corners, -1) - corners
    normals = np.angle(-1j * sides[0]) + np.cumsum(turns) - turns[0]
    is_reflex = turns < 0
    overrun = REFLEX_OVERRUN * (is_reflex | np.roll(is_reflex, -1))
    count, zeros = len(corners), np.zeros(len(corners))

    def interleaved(of_corners: np.ndarray, of_sides: np.ndarray) -> np.ndarray:
        both = np.stack([of_corners, of_sides], axis=1)
        return both[np.c_[~is_reflex, np.ones(count, bool)]]

    return Loop(
        interleaved(np.full(count, CORNER), np.full(count, STRAIGHT)),
        interleaved(np.c_[corners, zeros, zeros, zeros], np.c_[corners, sides, zeros, zeros]),
        interleaved(corners, corners + sides / 2),
        interleaved(zeros, np.abs(sides) * (0.5 + overrun)),
        interleaved(np.c_[normals - turns, normals], np.c_[normals, normals]),
    )


def lone_side(length: float) -> Loop:
    """Along the x axis and centred, with the solid below it."""
    cubic = np.array([[length / 2, -length, 0, 0]], complex)
    return Loop(np.array([STRAIGHT]), cubic, np.zeros(1, complex), np.array([length / 2]), np.full((1, 2), np.pi / 2))


def curved_loop(cubics: np.ndarray) -> Loop:
    """Of (pieces, 4) that have the solid on their left. They are cut until each turns little, and only one way."""
    cubics = _cut_at_inflections(cubics)
    for _ in range(24):
        first, last = _end_tangents(cubics)
        middle = cubics[:, 1] + cubics[:, 2] + 0.75 * cubics[:, 3]
        bends = np.abs(np.angle(middle * first.conj())) + np.abs(np.angle(last * middle.conj())) > _LONGEST_TURN
        if not bends.any():
            break
        cubics = _cut(cubics, np.where(bends, 0.5, np.nan))
    first, last = _end_tangents(cubics)
    ends = np.unwrap(np.angle(-1j * np.append(first, last[-1])))
    start, end = cubics[:, 0], cubics.sum(axis=1)
    center = (start + end) / 2
    # A cubic lies within the hull of its Bézier points.
    radius = np.abs(np.c_[start, start + first / 3, end - last / 3] - center[:, None]).max(axis=1)
    return Loop(np.full(len(cubics), CURVED), cubics, center, radius, np.sort(np.c_[ends[:-1], ends[1:]]))


def _turns(corners: np.ndarray) -> np.ndarray:
    sides = np.roll(corners, -1) - corners
    return np.angle(sides * np.roll(sides, 1).conj())


def _end_tangents(cubics: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return cubics[:, 1], cubics[:, 1:] @ [1, 2, 3]


def _cut_at_inflections(cubics: np.ndarray) -> np.ndarray:
    """Where c' × c'' / 2 = c₁ × c₂ + 3 c₁ × c₃ s + 3 c₂ × c₃ s² changes its sign. Each pass takes the first root."""
    for _ in range(2):
        _, c1, c2, c3 = cubics.T
        c, b, a = (c1.conj() * c2).imag, 3 * (c1.conj() * c3).imag, 3 * (c2.conj() * c3).imag
        with np.errstate(all="ignore"):
            q = -(b + np.copysign(np.sqrt(b * b - 4 * a * c), b)) / 2
            roots = np.c_[q / a, c / q]
        is_bent = np.abs(a) + np.abs(b) + np.abs(c) > _NO_TURN * np.abs(c1) ** 2
        roots[~((roots > 1e-4) & (roots < 1 - 1e-4) & is_bent[:, None])] = np.nan
        cubics = _cut(cubics, np.fmin(*roots.T))
    return cubics


def _cut(cubics: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Each piece in two at its share, or whole where that is NaN."""
    is_cut = ~np.isnan(shares)
    s = np.where(is_cut, shares, 1.0)
    c0, c1, c2, c3 = cubics.T
    powers = np.arange(4)
    onward = np.c_[c0 + s * (c1 + s * (c2 + s * c3)), c1 + s * (2 * c2 + 3 * s * c3), c2 + 3 * s * c3, c3]
    both = np.stack([cubics * s[:, None] ** powers, onward * (1 - s[:, None]) ** powers], axis=1)
    return both[np.c_[np.ones(len(s), bool), is_cut]]


def tree_of(loops: Sequence[Loop]) -> Tree:
    """Neighbours are joined two by two, level by level."""
    form, cubic, center, radius, angles = (np.concatenate(field) for field in zip(*loops, strict=True))
    leaves = len(form)
    numbers = np.split(np.arange(leaves), np.cumsum([len(loop.form) for loop in loops])[:-1])
    before, after = (np.concatenate([np.roll(own, shift) for own in numbers]) for shift in (1, -1))
    left = right = np.full(leaves, NO_NODE)
    level = np.arange(leaves)
    while len(level) > 1:
        a, b = level[:-1:2], level[1::2]
        level = np.concatenate([len(center) + np.arange(len(a)), level[2 * len(a) :]])
        between = center[b] - center[a]
        distance = np.abs(between)
        low, high = np.minimum(-radius[a], distance - radius[b]), np.maximum(radius[a], distance + radius[b])
        center = np.append(center, center[a] + (low + high) / 2 * np.exp(1j * np.angle(between)))
        radius = np.append(radius, (high - low) / 2)
        joined = np.c_[np.minimum(angles[a, 0], angles[b, 0]), np.maximum(angles[a, 1], angles[b, 1])]
        angles = np.concatenate([angles, joined])
        left, right = np.append(left, a), np.append(right, b)
    spare = (0, len(center) - leaves)
    facing, spread = np.exp(1j * angles.mean(axis=1)), np.ptp(angles, axis=1) / 2
    form, before, after = (np.pad(field, spare) for field in (form, before, after))
    return Tree(center, radius, facing, spread, left, right, form, np.pad(cubic, (spare, (0, 0))), before, after)


def pack(trees: Sequence[Tree]) -> tuple[OutlineTrees, np.ndarray]:
    """All in one record, and the root of each."""
    ends = np.cumsum([len(tree.center) for tree in trees])
    shift = np.repeat([0, *ends[:-1]], np.diff([0, *ends]))
    fields = {name: np.concatenate(field) for name, field in zip(Tree._fields, zip(*trees, strict=True), strict=True)}
    for name in ("left", "right", "before", "after"):
        fields[name] = np.where(fields[name] == NO_NODE, NO_NODE, fields[name] + shift)
    return OutlineTrees(**fields), ends - 1
