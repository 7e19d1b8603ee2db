"""Beams as they are drawn: short lengths of their section along a smooth curve, coloured by stress."""

from collections.abc import Sequence

import numpy as np

from holonom.equations.mechanism import Mechanism
from holonom.parts.beams.mesh import Mesh
from holonom.view import solids
from holonom.view.geometry import compose, rotate, unit, z_to
from holonom.view.motion import Frame
from holonom.view.pieces import Placed
from holonom.view.stress import Stresses

_COLORS = np.array([(48, 96, 200), (60, 185, 200), (110, 200, 90), (245, 205, 55), (235, 120, 40), (205, 35, 45)])
_FEWEST_PIECES, _MOST_PIECES = 64, 400
_THINNEST = 0.3  # in gauges: half the size with which a beam can still be seen
_X = np.eye(3)[0]


def stress_colors(shares: np.ndarray) -> np.ndarray:
    """From blue at 0 to red at 1."""
    return np.column_stack([np.interp(shares, np.linspace(0, 1, len(_COLORS)), channel) for channel in _COLORS.T])


class Beams:
    """Red is the largest stress of the sample of frames, or of any frame that has been drawn since."""

    def __init__(self, mechanism: Mechanism, gauge: float, frames: Sequence[Frame]) -> None:
        self._stresses = stresses = Stresses(mechanism)
        self._halves = [_half_sizes(mesh, mechanism, gauge) for mesh in stresses.meshes]
        self._tops = stresses.least.copy()  # for each element. Those that have a section share one, and so do the rest
        for frame in frames:
            self._shares(frame)

    @property
    def scale(self) -> str:
        """What red stands for, or nothing if no beam has a section."""
        tops = self._tops[self._stresses.has_section]
        if not len(tops):
            return ""
        prefix = int(np.clip(np.log10(tops[0]) // 3, 0, 3))
        return f"{tops[0] / 1000**prefix:.3g} {('Pa', 'kPa', 'MPa', 'GPa')[prefix]}"

    def place(self, frame: Frame) -> list[Placed]:
        shares = np.split(self._shares(frame), self._stresses.starts[1:-1])
        return [_place(*own, frame) for own in zip(self._stresses.meshes, self._halves, shares, strict=True)]

    def _shares(self, frame: Frame) -> np.ndarray:
        found = self._stresses(frame.origins, frame.turns) if frame.stresses is None else frame.stresses
        for alike in (self._stresses.has_section, ~self._stresses.has_section):
            self._tops[alike] = np.maximum(self._tops, found)[alike].max(initial=0)
        return found / self._tops


def _half_sizes(mesh: Mesh, mechanism: Mechanism, gauge: float) -> np.ndarray:
    """Along y and z. A thin beam is drawn larger, with the shape of its section."""
    halves = np.array(mesh.beam.thickness(mechanism.number) or (0.5 * gauge,) * 2)
    seen = halves[0] if mesh.flat else halves.max()
    halves = halves * max(1.0, _THINNEST * gauge / seen)
    return np.array([halves[0], min(halves[1], gauge)]) if mesh.flat else halves


def _place(mesh: Mesh, halves: np.ndarray, shares: np.ndarray, frame: Frame) -> Placed:
    count, nodes = len(mesh.elements), np.array(mesh.indices)
    ends = np.linspace(0, count, min(count * -(-_FEWEST_PIECES // count), _MOST_PIECES) + 1)  # in elements
    points = _along(frame, nodes, ends)[0]
    middles = (ends[:-1] + ends[1:]) / 2
    spans, turns = np.diff(points, axis=0), _along(frame, nodes, middles)[1]
    own, ways = rotate(turns, _X), unit(spans)
    turns = compose(unit(np.column_stack([1 + np.sum(own * ways, axis=1), np.cross(own, ways)])), turns)
    # Each piece reaches on a little, to close the gap on the outside of a bend.
    kinks = np.linalg.norm(np.diff(ways, axis=0), axis=1)
    lengths = np.linalg.norm(spans, axis=1) + halves.max() * np.maximum(np.r_[0, kinks], np.r_[kinks, 0])
    across = np.tile(halves, (len(lengths), 1))
    if mesh.beam.is_round:
        solid, turns, scales = solids.cylinder(), compose(turns, z_to(_X)), np.column_stack([across[:, ::-1], lengths])
    else:
        solid, scales = solids.box(), np.column_stack([lengths, 2 * across])
    colors = stress_colors(np.interp(middles, np.arange(count) + 0.5, shares))
    return Placed(solid, (points[:-1] + points[1:]) / 2, turns, scales, colors, nodes[np.round(middles).astype(int)])


def _along(frame: Frame, nodes: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The points of Hermite's curve through the nodes, and the sections' quaternions. `places` count elements."""
    index = np.minimum(places.astype(int), len(nodes) - 2)
    u = (places - index)[:, None]
    (a, b), (first, second) = ((values[nodes[index]], values[nodes[index + 1]]) for values in frame[:2])
    chords = b - a
    leaving, arriving = (rotate(q, _X) * np.linalg.norm(chords, axis=1)[:, None] - chords for q in (first, second))
    second = second * np.copysign(1, np.sum(first * second, axis=1, keepdims=True))
    return a + u * chords + u * (1 - u) * ((1 - u) * leaving - u * arriving), unit(first + u * (second - first))
