"""Which shapes the joints keep apart in every pose."""

from collections.abc import Iterator
from math import dist
from typing import NamedTuple

import numpy as np

from holonom.collision.records import Scene
from holonom.equations.mechanism import Mechanism
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.parts.element import GROUND_INDEX

_PLAY = 0.1  # of a typical part's size, for joints that drift


class _Pin(NamedTuple):
    """A joint that holds a point of a node on a point of another. Each is from its node's centre of mass."""

    own_point: Vec
    other: int
    other_point: Vec


class _Chain(NamedTuple):
    """The straight lines from a point, through pins, to a point of a node."""

    node: int
    point: Vec
    total: float  # of their lengths, in m
    longest: float  # of their lengths, in m

    def extended(self, to: Vec) -> tuple[float, float]:
        """The total and the longest, with one more line."""
        length = dist(self.point, to)
        return self.total + length, max(self.longest, length)


def within_reach(scene: Scene, mechanism: Mechanism) -> np.ndarray:
    """(shapes, shapes) whether two shapes might meet, were every hinge and weld between them a ball joint.

    The ends of a chain of lines are at least as far apart as the longest line, less all the others.
    """
    pins: dict[int, list[_Pin]] = {}
    for element in mechanism.elements:
        if element.is_joint and element.joint.pins_points:
            first, second = element.nodes
            pins.setdefault(first, []).append(_Pin(element.arms[0], second, element.arms[1]))
            pins.setdefault(second, []).append(_Pin(element.arms[1], first, element.arms[0]))
    local = scene.local.reshape(-1, 4, 3).tolist()
    shapes_on: dict[int, list[int]] = {}
    for shape, node in enumerate(scene.node[: scene.shapes].tolist()):
        shapes_on.setdefault(node, []).append(shape)
    least = np.zeros((scene.shapes, scene.shapes))  # between the centres, or from a centre to a plane
    for shape in range(scene.planes, scene.shapes):
        for chain in _chains(pins, _Chain(int(scene.node[shape]), local[shape][0], 0.0, 0.0)):
            for other in shapes_on.get(chain.node, ()):
                origin, _, _, normal = local[other]
                if chain.node == GROUND_INDEX:
                    least[shape, other] = alg.dot(normal, alg.sub(chain.point, origin)) - chain.total
                else:
                    total, longest = chain.extended(origin)
                    least[shape, other] = 2 * longest - total
    reach = scene.reach[: scene.shapes]
    return np.maximum(least, least.T) <= reach[:, None] + reach + _PLAY * mechanism.length


def _chains(pins: dict[int, list[_Pin]], start: _Chain) -> Iterator[_Chain]:
    """One to each other node that pins lead to, through the fewest."""
    chains, reached = [start], {start.node}
    for chain in chains:
        for pin in pins.get(chain.node, ()):
            if pin.other not in reached:
                reached.add(pin.other)
                chains.append(_Chain(pin.other, pin.other_point, *chain.extended(pin.own_point)))
                yield chains[-1]
