"""Pieces of a scene, kept in groups that share a mesh, so that a thousand boxes are drawn as one."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from holonom.view.geometry import NO_TURN, Vector, compose, z_to
from holonom.view.motion import Frame
from holonom.view.solids import Solid

Color = tuple[float, float, float]
Point = tuple[int, Vector]  # a node, and a point in its own axes


class Placed(NamedTuple):
    """Copies of a solid. `owners` are the nodes that dragging each would pull."""

    solid: Solid
    positions: np.ndarray
    turns: np.ndarray
    scales: np.ndarray
    colors: np.ndarray
    owners: np.ndarray
    is_ground: bool = False


def between(
    solid: Solid, starts: np.ndarray, ends: np.ndarray, radii: ArrayLike, colors: ArrayLike, owners: ArrayLike = -1
) -> Placed:
    count, spans = len(starts), ends - starts
    radii = np.broadcast_to(radii, count)
    scales = np.column_stack([radii, radii, np.linalg.norm(spans, axis=1) + 1e-6 * radii])
    colors, owners = np.broadcast_to(colors, (count, 3)), np.broadcast_to(owners, count)
    return Placed(solid, (starts + ends) / 2, z_to(spans), scales, colors, owners)


class Pieces:
    def __init__(self) -> None:
        self._fixed: dict[Solid, list[tuple[object, ...]]] = defaultdict(list)
        self._spanning: dict[Solid, list[tuple[object, ...]]] = defaultdict(list)
        self._arrays: list[list[tuple[Solid, list[np.ndarray]]]] = []

    def fix(self, solid: Solid, at: Point, scale: ArrayLike, color: Color, turn: Vector = NO_TURN) -> None:
        self._fixed[solid].append((*at, turn, np.broadcast_to(scale, 3), color))

    def bar(self, solid: Solid, node: int, start: Vector, end: Vector, radius: float, color: Color) -> None:
        """Between two points of one node."""
        span = np.subtract(end, start)
        self.fix(
            solid,
            (node, np.add(start, end) / 2),
            (radius, radius, np.linalg.norm(span) + 1e-6 * radius),
            color,
            z_to(span),
        )

    def span(self, solid: Solid, start: Point, end: Point, radius: float, color: Color) -> None:
        self._spanning[solid].append((*start, *end, radius, color))

    def place(self, frame: Frame) -> list[Placed]:
        self._arrays = self._arrays or [
            [(solid, [np.array(field) for field in zip(*rows, strict=True)]) for solid, rows in kind.items()]
            for kind in (self._fixed, self._spanning)
        ]
        found = [
            Placed(solid, frame.world(nodes, points), compose(frame.turns[nodes], turns), scales, colors, nodes)
            for solid, (nodes, points, turns, scales, colors) in self._arrays[0]
        ]
        return found + [
            between(solid, frame.world(a, starts), frame.world(b, ends), radii, colors, np.maximum(a, b))
            for solid, (a, starts, b, ends, radii, colors) in self._arrays[1]
        ]
