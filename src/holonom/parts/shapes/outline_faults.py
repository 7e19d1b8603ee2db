"""What keeps outlines from bounding one solid: crossings, and holes that lie in the wrong place."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import shapely

from holonom.parts.shapes.outline import Outline, flattened


class Fault(NamedTuple):
    outline: int  # 0 for the outer one, and from 1 on for the holes
    words: str


@lru_cache(maxsize=64)
def find_fault(outlines: tuple[Outline, ...], numbers: tuple[tuple[int, ...], ...], smooth: bool) -> Fault | None:
    """`numbers` are the places of the outlines' points in the lists that the user wrote, from 0."""
    for k, outline in enumerate(outlines):
        if len(outline) < 3 or np.linalg.matrix_rank(np.subtract(outline, outline[0]), rtol=1e-9) < 2:
            return Fault(k, "encloses no area. Give it at least three points that don't lie on one line.")
    if crossing := _crossing(outlines, numbers, smooth=False) if not smooth else _spline_crossing(outlines, numbers):
        return crossing
    areas = [shapely.Polygon(flattened(outline, smooth)[0]) for outline in outlines]
    for k, hole in enumerate(areas[1:], 1):
        if not areas[0].contains(hole):
            return Fault(k, "lies outside the outline. Move it inside, or make it a shape of its own.")
        for other in np.flatnonzero(shapely.contains_properly(areas[1:], hole)):
            return Fault(k, f"lies within hole {other + 1}. Remove it, or make it a shape of its own.")
    return None


def _spline_crossing(outlines: Sequence[Outline], numbers: Sequence[Sequence[int]]) -> Fault | None:
    """A spline may swing across itself though its points are in order."""
    found = _crossing(outlines, numbers, smooth=True)
    if found is None or _crossing(outlines, numbers, smooth=False):
        return found
    place = found.words.rpartition(". ")[0]
    return Fault(found.outline, f"{place}. The spline swings wide there: add points, or set smooth = false.")


def _crossing(outlines: Sequence[Outline], numbers: Sequence[Sequence[int]], smooth: bool) -> Fault | None:
    chains, pieces = zip(*(flattened(outline, smooth) for outline in outlines), strict=True)
    sizes = np.array([len(chain) for chain in chains])
    owner, piece = np.repeat(np.arange(len(chains)), sizes), np.concatenate(pieces)
    chords = shapely.linestrings(np.concatenate([np.stack([c, np.roll(c, -1, axis=0)], axis=1) for c in chains]))
    one, other = shapely.STRtree(chords).query(chords, predicate="intersects")
    are_neighbours = (owner[one] == owner[other]) & ((other - one == 1) | (other - one == sizes[owner[one]] - 1))
    crossings = sorted(zip(*(k[(one < other) & ~are_neighbours].tolist() for k in (one, other)), strict=True))
    if not crossings:
        return None
    earlier, later = crossings[0]
    x, y = shapely.get_coordinates(shapely.intersection(chords[earlier], chords[later]))[0]

    def side(chord: int) -> str:
        own = numbers[owner[chord]]
        return f"from point {own[piece[chord]] + 1} to {own[(piece[chord] + 1) % len(own)] + 1}"

    at = f"at [{x + 0.0:.6g}, {y + 0.0:.6g}]"
    if owner[earlier] == owner[later]:
        words = f"crosses itself {at}, where its side {side(earlier)} meets that {side(later)}"
        return Fault(int(owner[later]), f"{words}. List the points in order around the outline.")
    crossed = f"hole {owner[earlier]}" if owner[earlier] else "the outline"
    words = f"crosses {crossed} {at}, with its side {side(later)}"
    return Fault(int(owner[later]), f"{words}. Move it clear, or draw the two as one outline.")
