"""Rigid motions in plain numbers."""

from typing import NamedTuple

from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec


class Pose(NamedTuple):
    """A rigid motion. In the plane, `angle` counts the whole turns that the quaternion forgets."""

    point: Vec = alg.ZERO
    quaternion: Vec = alg.NO_TURN
    angle: float = 0.0

    def turned(self, vector: Vec) -> Vec:
        return alg.apply(alg.rotation_of(self.quaternion), vector)

    def moved(self, point: Vec) -> Vec:
        return alg.add(self.point, self.turned(point))

    def __matmul__(self, other: "Pose") -> "Pose":
        quaternion = alg.unit(alg.compose(self.quaternion, other.quaternion))
        return Pose(self.moved(other.point), quaternion, self.angle + other.angle)

    def inverse(self) -> "Pose":
        back = Pose(quaternion=alg.conjugate(self.quaternion), angle=-self.angle)
        return back._replace(point=alg.scale(-1.0, back.turned(self.point)))


def turn_onto(axis: Vec) -> Vec:
    """The quaternion of the shortest turn from z onto a unit axis."""
    return (0.0, 1.0, 0.0, 0.0) if axis[2] < 1e-14 - 1 else alg.unit((1 + axis[2], -axis[1], axis[0], 0.0))


def quaternion_of(x: Vec, y: Vec) -> Vec:
    """The quaternion of the axes that have this x, and this y once it is made square to it."""
    x = alg.unit(x)
    z = alg.unit(alg.cross(x, y))
    tilt = turn_onto(z) if z[2] > 0 else alg.compose(turn_onto(alg.scale(-1.0, z)), (0.0, 1.0, 0.0, 0.0))
    flat = alg.unapply(alg.rotation_of(tilt), x)
    return alg.compose(tilt, alg.turn(alg.IDENTITY[2], alg.atan2(flat[1], flat[0])))
