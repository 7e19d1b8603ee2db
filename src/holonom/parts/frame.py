"""`Frame`: a node in motion, as a law sees it."""

from dataclasses import dataclass, field
from typing import Any, TypeAlias

from holonom.codegen.symbols import Scalar
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Mat, Vec

Indices: TypeAlias = Any  # an array with an entry for each instance of a group, or None for the ground


@dataclass
class Frame:
    """A moving node. `nodes` says which one it is for each instance; the ground has none."""

    nodes: Indices = None
    center: Vec = alg.ZERO  # of mass, in the world
    velocity: Vec = alg.ZERO  # of that centre, in the world
    rotation: Mat = alg.IDENTITY  # from its own axes to the world's
    local_spin: Vec = alg.ZERO  # its angular velocity, in its own axes
    attitude: Vec = (0.0,)  # the angle in the plane, or the quaternion
    attitude_rate: Vec = ()
    pose: Vec = ()  # its part of q
    pose_rate: Vec = ()
    speeds: list[Scalar] = field(default_factory=list)  # its part of v
    first_speed: Indices = None  # where that part starts, for each instance

    @property
    def turns(self) -> bool:
        return self.rotation is not alg.IDENTITY

    @property
    def spin(self) -> Vec:
        return alg.apply(self.rotation, self.local_spin)

    def turned(self, local: Vec) -> Vec:
        return alg.apply(self.rotation, local)

    def point(self, arm: Vec) -> Vec:
        return alg.add(self.center, self.turned(arm))

    def point_velocity(self, arm: Vec) -> Vec:
        return alg.add(self.velocity, self.turned(alg.cross(self.local_spin, arm)))
