"""The outward pass over the tree: poses, velocities and accelerations. It works on floats and on symbols.

The axes P, J and L are those of `link_frames`. An acceleration is the classical one, of the link's origin as a point,
and not Featherstone's spatial one. So the dynamics need each link's spin, but never its linear velocity.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, Protocol

from holonom.codegen.symbols import Scalar
from holonom.equations.link_frames import LinkFrame, Z
from holonom.equations.links import Link
from holonom.equations.tree import Tree
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Mat, Vec
from holonom.linalg.rotations import NO_ROTATION, MatrixRotation, PlaneRotation, Rotation

Spatial = tuple[Vec, Vec]  # (angular, linear), at a link's origin and in its axes
REST: Spatial = (alg.ZERO, alg.ZERO)
Inherited = Literal["rotation", "origin", "quaternion", "angle", "spin", "velocity"]


class Indexed(Protocol):
    """Numbers or symbols that are read by their place."""

    def __getitem__(self, index: int, /) -> Scalar: ...


def plus(a: Spatial, b: Spatial) -> Spatial:
    return alg.add(a[0], b[0]), alg.add(a[1], b[1])


def scaled(amount: Scalar, a: Spatial) -> Spatial:
    return alg.scale(amount, a[0]), alg.scale(amount, a[1])


def along(columns: Sequence[Spatial], amounts: Sequence[Scalar]) -> Spatial:
    total = REST
    for column, amount in zip(columns, amounts, strict=True):
        total = plus(total, scaled(amount, column))
    return total


def power(motion: Spatial, force: Spatial) -> Scalar:
    return alg.plus(alg.dot(motion[0], force[0]), alg.dot(motion[1], force[1]))


class Ground:
    """What every tree hangs from."""

    rotation: Mat = alg.IDENTITY
    origin: Vec = alg.ZERO
    joint_point: Vec = alg.ZERO
    quaternion: Vec = alg.NO_TURN
    angle: Scalar = 0.0
    spin: Vec = alg.ZERO
    velocity: Spatial = REST


class Moving:
    """One link at one state. Its pose in the world is worked out only if it is asked for."""

    def __init__(self, link: Link, frame: LinkFrame, parent: "Moving | Ground", q: Indexed, v: Indexed) -> None:
        self.link, self.frame, self.parent = link, frame, parent
        self.q = tuple(q[k] for k in link.positions)
        self.speeds = [v[k] for k in link.speeds]
        self.columns = self._columns()  # S: the velocity for a unit of each of its speeds, in L
        self.turn = self._turn()  # R_JL
        slide = self.q[0] if link.kind == "slide" else alg.times(link.lead, self.q[0])
        self.reach = alg.add(frame.offset, alg.scale(slide, frame.axis))  # from the parent's origin, in J

    def _columns(self) -> list[Spatial]:
        axis = self.frame.axis
        if self.link.kind == "ball":
            return [(unit, alg.ZERO) for unit in alg.IDENTITY]
        if self.link.kind == "slide":
            return [(alg.ZERO, axis)]
        return [(axis, alg.scale(self.link.lead, axis))]

    def _turn(self) -> Rotation:
        if self.link.kind == "slide":
            return NO_ROTATION
        if self.link.kind == "ball":
            return MatrixRotation(alg.rotation_of(self.q))
        angle = alg.plus(self.q[0], self.frame.phase)
        if self.frame.axis is Z:
            return PlaneRotation(2, alg.cos(angle), alg.sin(angle))
        return MatrixRotation(alg.rotation_about(self.frame.axis, angle))

    def from_parent(self, vector: Vec) -> Vec:
        """From P to J."""
        for tilt in self.frame.tilts:
            vector = tilt.unapply(vector)
        return vector

    def to_parent(self, vector: Vec) -> Vec:
        """From J to P."""
        for tilt in reversed(self.frame.tilts):
            vector = tilt.apply(vector)
        return vector

    def outward(self, motion: Spatial, added: Spatial = REST) -> Spatial:
        """A motion of the parent in this link's terms, with what is `added` at the link's origin in J."""
        angular, linear = map(self.from_parent, motion)
        linear = alg.add_cross(alg.add(linear, added[1]), angular, self.reach)
        return self.turn.unapply(alg.add(angular, added[0])), self.turn.unapply(linear)

    def inward(self, force: Spatial) -> Spatial:
        """A force on this link, in the parent's terms."""
        return self.across((self.turn.apply(force[0]), self.turn.apply(force[1])))

    def across(self, force_J: Spatial) -> Spatial:
        """A force at this link's origin and in J, in the parent's terms."""
        torque, linear = force_J
        return self.to_parent(alg.add_cross(torque, self.reach, linear)), self.to_parent(linear)

    @cached_property
    def spin(self) -> Vec:
        """Its angular velocity, in L."""
        return alg.add(self.turn.unapply(self._parent_spin), self._joint_velocity[0])

    @cached_property
    def velocity(self) -> Spatial:
        return plus(self.outward(self.parent.velocity), self._joint_velocity)

    @cached_property
    def bias(self) -> Spatial:
        """What the speeds alone add to its acceleration, in J: (ω × s, ω × (ω × r + 2 u)).

        ω is the parent's spin, r the reach, and (s, u) the joint's own velocity.
        """
        spin, (turning, sliding) = self._parent_spin, self._joint_velocity
        if self.link.kind == "ball":
            turning = self.turn.apply(turning)
        return alg.cross(spin, turning), alg.cross(spin, alg.add_cross(alg.scale(2.0, sliding), spin, self.reach))

    @cached_property
    def rotation(self) -> Mat:
        """R_WL."""
        return tuple(self.turn.unapply(self.from_parent(row)) for row in self.parent.rotation)

    @cached_property
    def origin(self) -> Vec:
        return alg.add(self.parent.origin, alg.apply(tuple(map(self.from_parent, self.parent.rotation)), self.reach))

    @property
    def joint_point(self) -> Vec:
        """Where the point is that its joint was written at."""
        return alg.sub(self.origin, alg.apply(self.rotation, alg.unapply(self.frame.axes, self.frame.shift)))

    @cached_property
    def quaternion(self) -> Vec:
        """Its turn from the pose as written."""
        if self.link.kind == "slide":
            return self.parent.quaternion
        own = self.q if self.link.kind == "ball" else alg.turn(self.link.axis, self.q[0])
        return alg.compose(self.parent.quaternion, own)

    @cached_property
    def angle(self) -> Scalar:
        """Its turn from the pose as written, in a plane model."""
        if self.link.kind == "slide":
            return self.parent.angle
        return self.parent.angle + alg.times(self.link.axis[2], self.q[0])

    @cached_property
    def _parent_spin(self) -> Vec:
        return self.from_parent(self.parent.spin)

    @cached_property
    def _joint_velocity(self) -> Spatial:
        return along(self.columns, self.speeds)


class Motion:
    """The whole tree at one state."""

    def __init__(self, tree: Tree, q: Indexed, v: Indexed) -> None:
        self.tree, self.nodes, self.size = tree, tree.mechanism.nodes, tree.mechanism.model.dimensions
        self.links: list[Moving] = []
        for i, link in enumerate(tree.links):
            self.links.append(Moving(link, tree.frames[i], self.link(link.parent), q, v))

    def link(self, index: int) -> Moving | Ground:
        return self.links[index] if index >= 0 else Ground()

    def carrier(self, node: int, *wanted: Inherited) -> Moving | Ground:
        """A node's link, with these attributes worked out. A long chain is walked from its root, not by recursion."""
        carrier = self.link(self.tree.link_of[node])
        for key in wanted:
            moving, waiting = carrier, []
            while isinstance(moving, Moving) and key not in vars(moving):
                waiting.append(moving)
                moving = moving.parent
            for moving in reversed(waiting):
                getattr(moving, key)
        return carrier

    def center(self, node: int) -> Vec:
        link = self.carrier(node, "rotation", "origin")
        return alg.add(link.origin, alg.apply(link.rotation, self.tree.seats[node].center))[: self.size]

    def attitude(self, node: int) -> Vec:
        if self.size == 2:
            return (self.carrier(node, "angle").angle + self.nodes[node].angle,)
        return alg.compose(self.carrier(node, "quaternion").quaternion, self.nodes[node].quaternion)

    def rotation(self, node: int) -> Vec:
        """As the Cartesian layout keeps it."""
        matrix = alg.product(self.carrier(node, "rotation").rotation, self.tree.seats[node].rotation)
        return (matrix[0][0], matrix[1][0]) if self.size == 2 else sum(matrix, ())

    def twist(self, node: int, motion: Spatial | None = None) -> Vec:
        """A node's Cartesian speeds, at its link's own velocity or at another."""
        seat = self.tree.seats[node]
        angular, linear = motion or self.carrier(node, "velocity").velocity
        of_center = alg.add_cross(linear, angular, seat.center)
        velocity = alg.apply(self.carrier(node, "rotation").rotation, of_center)[: self.size]
        if self.nodes[node].kind != "body":
            return velocity
        spin = alg.unapply(seat.rotation, angular)
        return velocity + (spin[2:] if self.size == 2 else spin)

    def twist_rate(self, node: int, acceleration: Spatial) -> Vec:
        """From the link's acceleration to that of the node's centre c, which adds ω × (ω × c)."""
        spin = self.carrier(node, "spin").spin
        linear = alg.add_cross(acceleration[1], spin, alg.cross(spin, self.tree.seats[node].center))
        return self.twist(node, (acceleration[0], linear))

    def wrench(self, node: int, forces: Sequence[Scalar]) -> Spatial:
        """Forces on a node's Cartesian speeds, as a force on its link."""
        seat = self.tree.seats[node]
        linear = alg.pad(tuple(forces[: self.size]))
        torque = (*alg.ZERO, *forces[self.size :])[-3:]  # a particle has none, and a plane body only that about z
        if not all(map(alg.is_zero, linear)):
            linear = alg.unapply(self.carrier(node, "rotation").rotation, linear)
        return alg.add_cross(alg.apply(seat.rotation, torque), seat.center, linear), linear

    def accelerations(self, rates: Sequence[Scalar], base: Vec = alg.ZERO) -> list[Spatial]:
        """Each link's acceleration and last the ground's, given v' and the ground's."""
        found = [(alg.ZERO, base)] * (len(self.links) + 1)
        for i, moving in enumerate(self.links):
            own = along(moving.columns, [rates[k] for k in moving.link.speeds])
            found[i] = plus(moving.outward(found[moving.link.parent], moving.bias), own)
        return found
