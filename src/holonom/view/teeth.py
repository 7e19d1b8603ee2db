"""Spur gears with involute teeth, so many and so turned that they mesh."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from holonom.equations.mechanism import Mechanism
from holonom.equations.topology import Components
from holonom.linalg import algebra as alg
from holonom.linalg.pose import quaternion_of
from holonom.parts.picture import Teeth
from holonom.view import solids
from holonom.view.pieces import Point

_COUNTS = range(12, 41)  # of the teeth on the smallest gear of a train
_MOST_TEETH = 600
_PRESSURE_ANGLE = math.radians(20)


class Gear(NamedTuple):
    joint: str
    radius: float  # of its pitch circle, in m
    is_ring: bool


class DrawnGear(NamedTuple):
    solid: solids.Solid  # of unit pitch radius and width, with a tooth along x
    at: Point
    turn: alg.Vec
    radius: float  # in m
    module: float  # in m
    train: int


def drawn_gears(mechanism: Mechanism, meshes: Sequence[Teeth]) -> Iterator[DrawnGear]:
    """Gears that mesh with each other form a train, and share a size of tooth."""
    pairs = [[Gear(m.joints[k].name, m.radii[k], m.ring == k) for k in (0, 1)] for m in meshes]
    number = {gear: k for k, gear in enumerate(dict.fromkeys(gear for pair in pairs for gear in pair))}
    joined = Components(len(number))
    for first, second in pairs:
        joined.join(number[first], number[second])
    trains: dict[int, list[list[Gear]]] = {}
    for pair in pairs:
        trains.setdefault(joined.find(number[pair[0]]), []).append(pair)
    for index, train in enumerate(trains.values()):
        yield from _Train(mechanism, train).drawn(index)


class _Train:
    """Angles are about the first gear's axis, in the pose as written."""

    def __init__(self, mechanism: Mechanism, pairs: list[list[Gear]]) -> None:
        self.mechanism, self.pairs = mechanism, pairs
        self.joints = {gear: mechanism.by_path[f"joints.{gear.joint}"] for pair in pairs for gear in pair}
        self.x, self.y, self.axis = np.array(self.joints[pairs[0][0]].axes, float)
        self.smallest = min(gear.radius for gear in self.joints)

    def drawn(self, index: int) -> Iterator[DrawnGear]:
        fewest = min(_COUNTS, key=lambda count: round(self._fitted(count)[0], 1))
        level = np.mean([self.axis @ joint.ends[0] for joint in self.joints.values()])
        for gear, phase in self._fitted(fewest)[1].items():
            joint = self.joints[gear]
            node = self.mechanism.nodes[joint.nodes[1]]
            center = joint.ends[0] + (level - self.axis @ joint.ends[0]) * self.axis
            tooth = math.cos(phase) * self.x + math.sin(phase) * self.y
            turn = quaternion_of(*(node.direction(tuple(way)) for way in (tooth, np.cross(self.axis, tooth))))
            solid = _toothed(self._count(gear, fewest), gear.is_ring)
            at = (joint.nodes[1], node.to_local(tuple(center)))
            yield DrawnGear(solid, at, turn, gear.radius, 2 * self.smallest / fewest, index)

    def _count(self, gear: Gear, fewest: int) -> int:
        return min(round(fewest * gear.radius / self.smallest), _MOST_TEETH)

    def _fitted(self, fewest: int) -> tuple[float, dict[Gear, float]]:
        """By how many pitches the teeth miss each other, and the angle of a tooth of each gear."""
        misfit = max(abs(math.remainder(fewest * gear.radius / self.smallest, 1)) for gear in self.joints)
        phases, waiting = {self.pairs[0][0]: 0.0}, list(self.pairs)
        while waiting:
            pair = next(pair for pair in waiting if phases.keys() & pair)
            waiting.remove(pair)
            known, other = pair if pair[0] in phases else pair[::-1]
            # At the pitch point a tooth of one faces a gap of the other. Outer teeth are counted in opposite senses.
            passed = self._count(known, fewest) * (self._towards(known, other) - phases[known]) / math.tau
            wanted = 0.5 + (passed if known.is_ring or other.is_ring else -passed)
            pitch = math.tau / self._count(other, fewest)
            phase = self._towards(other, known) - wanted * pitch
            misfit = max(misfit, abs(math.remainder((phases.setdefault(other, phase) - phase) / pitch, 1)))
        return misfit, phases

    def _towards(self, gear: Gear, other: Gear) -> float:
        """The angle from a gear's centre to the pitch point."""
        apart = np.subtract(self.joints[other].ends[0], self.joints[gear].ends[0])
        return math.atan2(apart @ self.y, apart @ self.x) + math.pi * other.is_ring


def _toothed(count: int, is_ring: bool) -> solids.Solid:
    """A ring's gaps have the outline of an outer gear's teeth."""
    module, base = 2 / count, math.cos(_PRESSURE_ANGLE)
    radii = 1 + module * (np.linspace(-1.0, 1.2, 5) if is_ring else np.linspace(-1.2, 0.9, 5))
    rolled = np.arccos(np.minimum(base / radii, 1))
    half = math.pi / (2 * count) + math.tan(_PRESSURE_ANGLE) - _PRESSURE_ANGLE - (np.tan(rolled) - rolled)
    angles = (np.r_[-half, half[::-1]] + (np.arange(count)[:, None] + 0.5 * is_ring) * math.tau / count).ravel()
    outward = np.c_[np.cos(angles), np.sin(angles)]
    outline = outward * np.tile(np.r_[radii, radii[::-1]], count)[:, None]
    return solids.washer(outline, outward * (1 + 3.5 * module)) if is_ring else solids.washer(0 * outline, outline)
