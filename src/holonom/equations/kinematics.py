"""The outward pass over the tree: poses, velocities and accelerations. It works on floats and on symbols."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from holonom.codegen.symbols import Scalar
from holonom.equations.tree import Link, Tree
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Mat, Vec

Spatial = tuple[Vec, Vec]  # (angular, linear), at a link's origin and in its axes
REST: Spatial = (alg.ZERO, alg.ZERO)


def plus(a: Spatial, b: Spatial) -> Spatial:
    return alg.add(a[0], b[0]), alg.add(a[1], b[1])


def along(columns: Sequence[Spatial], amounts: Sequence[Scalar]) -> Spatial:
    total = REST
    for (angular, linear), amount in zip(columns, amounts, strict=True):
        total = plus(total, (alg.scale(amount, angular), alg.scale(amount, linear)))
    return total


def power(motion: Spatial, force: Spatial) -> Scalar:
    return alg.dot(motion[0], force[0]) + alg.dot(motion[1], force[1])


class Ground:
    rotation, origin, quaternion, angle, velocity = alg.IDENTITY, alg.ZERO, alg.NO_TURN, 0.0, REST


class Moving:
    """One link at one state. Its pose in the world is worked out only if it is asked for."""

    def __init__(self, link: Link, parent: Any, q: Sequence[Scalar], v: Sequence[Scalar]) -> None:
        self.link, self.parent, self.columns = link, parent, link.columns
        self.q = tuple(q[link.q + k] for k in range(4 if link.kind == "ball" else 1))
        self.speeds = [v[link.v + k] for k in range(len(self.columns))]
        self.turn: Mat = alg.IDENTITY
        if link.kind != "slide":
            self.turn = alg.rotation_of(self.q) if link.kind == "ball" else alg.rotation_about(link.axis, self.q[0])
        slide = self.q[0] if link.kind == "slide" else alg.times(link.lead, self.q[0])
        self.reach = alg.add(link.offset, alg.scale(slide, link.axis))

    def outward(self, motion: Spatial) -> Spatial:
        """A motion of the parent, in this link's terms."""
        angular, linear = motion
        return alg.unapply(self.turn, angular), alg.unapply(self.turn, alg.add(linear, alg.cross(angular, self.reach)))

    def inward(self, force: Spatial) -> Spatial:
        """A force on this link, in the parent's terms."""
        linear = alg.apply(self.turn, force[1])
        return alg.add(alg.apply(self.turn, force[0]), alg.cross(self.reach, linear)), linear

    @cached_property
    def velocity(self) -> Spatial:
        return plus(self.outward(self.parent.velocity), along(self.columns, self.speeds))

    @cached_property
    def bias(self) -> Spatial:
        """The acceleration that the joint's own motion adds at a steady rate: v × S q'."""
        (w, u), (sw, su) = self.outward(self.parent.velocity), along(self.columns, self.speeds)
        return alg.cross(w, sw), alg.add(alg.cross(w, su), alg.cross(u, sw))

    @cached_property
    def rotation(self) -> Mat:
        return alg.product(self.parent.rotation, self.turn)

    @cached_property
    def origin(self) -> Vec:
        return alg.add(self.parent.origin, alg.apply(self.parent.rotation, self.reach))

    @cached_property
    def quaternion(self) -> Vec:
        if self.link.kind == "slide":
            return self.parent.quaternion
        own = self.q if self.link.kind == "ball" else alg.turn(self.link.axis, self.q[0])
        return alg.compose(self.parent.quaternion, own)

    @cached_property
    def angle(self) -> Scalar:
        """About z, in a plane model."""
        return self.parent.angle + (alg.times(self.link.axis[2], self.q[0]) if self.link.kind == "turn" else 0.0)


class Motion:
    """The whole tree at one state. `links` ends with the ground."""

    def __init__(self, tree: Tree, q: Any, v: Any) -> None:
        self.tree, self.nodes, self.size = tree, tree.mechanism.nodes, tree.mechanism.model.dimensions
        self.links: list[Any] = [Ground] * (len(tree.links) + 1)
        for i, link in enumerate(tree.links):
            self.links[i] = Moving(link, self.links[link.parent], q, v)

    def carrier(self, node: int, key: str) -> Any:
        """An attribute of a node's link. A long chain is walked from its root, and not by recursion."""
        index, waiting = self.tree.link_of[node], []
        moving = self.links[index]
        while moving is not Ground and key not in moving.__dict__:
            waiting.append(moving)
            moving = moving.parent
        for moving in reversed(waiting):
            getattr(moving, key)
        return getattr(self.links[index], key)

    def center(self, node: int) -> Vec:
        rotation = self.carrier(node, "rotation")
        return alg.add(self.carrier(node, "origin"), alg.apply(rotation, self.tree.center[node]))[: self.size]

    def attitude(self, node: int) -> Vec:
        if self.size == 2:
            return (self.carrier(node, "angle") + self.nodes[node].angle,)
        return alg.compose(self.carrier(node, "quaternion"), self.nodes[node].quaternion)

    def rotation(self, node: int) -> Vec:
        """As the Cartesian layout keeps it."""
        matrix = alg.product(self.carrier(node, "rotation"), self.nodes[node].rotation)
        return (matrix[0][0], matrix[1][0]) if self.size == 2 else sum(matrix, ())

    def twist(self, node: int, motion: Spatial | None = None) -> Vec:
        """A node's Cartesian speeds."""
        angular, linear = motion or self.carrier(node, "velocity")
        local = alg.add(linear, alg.cross(angular, self.tree.center[node]))
        spin = alg.unapply(self.nodes[node].rotation, angular)[2 if self.size == 2 else 0 :]
        world = alg.apply(self.carrier(node, "rotation"), local)[: self.size]
        return world + spin if self.nodes[node].kind == "body" else world

    def twist_rate(self, node: int, acceleration: Spatial) -> Vec:
        """From the link's spatial acceleration to that of the node's centre, which adds ω × v."""
        angular, linear = self.carrier(node, "velocity")
        turning = alg.cross(angular, alg.add(linear, alg.cross(angular, self.tree.center[node])))
        return self.twist(node, (acceleration[0], alg.add(acceleration[1], turning)))

    def wrench(self, node: int, forces: Sequence[Scalar]) -> Spatial:
        """Forces on a node's Cartesian speeds, as a force on its link."""
        linear, torque = alg.pad(tuple(forces[: self.size])), (*alg.ZERO, *forces[self.size :])[-3:]
        if not all(map(alg.is_zero, linear)):
            linear = alg.unapply(self.carrier(node, "rotation"), linear)
        return alg.add(alg.apply(self.nodes[node].rotation, torque), alg.cross(self.tree.center[node], linear)), linear

    def accelerations(self, rates: Sequence[Scalar], base: Vec = alg.ZERO) -> list[Spatial]:
        """Each link's spatial acceleration, given v' and the ground's acceleration."""
        found = [(alg.ZERO, base)] * len(self.links)
        for i, moving in enumerate(self.links[:-1]):
            own = along(moving.columns, [rates[moving.link.v + k] for k in range(len(moving.columns))])
            found[i] = plus(plus(moving.outward(found[moving.link.parent]), moving.bias), own)
        return found
