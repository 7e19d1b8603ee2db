"""Joint coordinates for a tree with no rows that is too large to unroll. The same recursions run as loops."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, cast

import numpy as np

from holonom.codegen.program import Block, Place, Reader, Stage, Store, each
from holonom.equations import recursions
from holonom.equations.joint_space import JointSpace, LinkLaw
from holonom.equations.kinematics import REST, Ground, Inherited, Motion, along, plus
from holonom.equations.link_loops import Field, Stretch, constants
from holonom.equations.links import Link
from holonom.equations.mechanism import Mechanism
from holonom.equations.recursions import Inertia, Pivot
from holonom.equations.state import Extras, indices
from holonom.equations.tree import LinkMass, Seat, Tree
from holonom.equations.weights import Weights
from holonom.linalg import algebra as alg
from holonom.linalg.pattern import Pattern, find_pattern
from holonom.linalg.saddle import SaddleEntries

_INHERITED: tuple[Inherited, ...] = ("rotation", "origin", "quaternion", "angle", "spin", "velocity")


class _Carried(Motion):
    """Like nodes as node 0, on symbols. `stored` gives their links' poses and velocities."""

    def __init__(self, tree: Tree, nodes: Sequence[int], stored: Callable[[Reader, np.ndarray], Ground]) -> None:
        self.indices, self.reader = np.array(nodes), Reader(len(nodes))
        self.carriers = np.array([tree.link_of[i] for i in nodes])
        own = [tree.mechanism.nodes[i] for i in nodes]
        seat = Seat(*constants(self.reader, [tree.seats[i] for i in nodes]))
        angle, quaternion = constants(self.reader, [(node.angle, tuple(node.quaternion)) for node in own])
        self.tree = cast(Tree, SimpleNamespace(seats=[seat]))
        self.nodes = cast(Any, [SimpleNamespace(kind=own[0].kind, angle=angle, quaternion=quaternion)])
        self.size = tree.mechanism.model.dimensions
        self._stored = stored

    def carrier(self, node: int, *wanted: Inherited) -> Ground:
        return self._stored(self.reader, self.carriers)

    def stores(self, place: Place, values: alg.Vec) -> list[Store]:
        return [Store(value, place + k) for k, value in enumerate(values)]


class LoopedTree(JointSpace):
    """Its programs work out all that a group might read, so they must be `pruned`. It has no matrices."""

    def __init__(self, tree: Tree, stretches: list[list[int]], weights: Weights, extras: Extras) -> None:
        super().__init__(tree, weights, extras)
        self._stretches = [Stretch(tree, links, self._turns) for links in stretches]
        self._carried = [_Carried(tree, nodes, self._stored) for nodes in _like_nodes(tree, self.mechanism)]
        self.frames = self._settled(self._placing)
        del self.matrices

    def _lay_out(self, stiffen: bool) -> tuple[SaddleEntries, Pattern]:
        work, count, none = self.layout.work, len(self.tree.links), np.zeros(0, np.int64)
        self._turns = Field(work, count, (1.0, 0.0))
        self._inherited = {key: Field(work, count, getattr(Ground, key)) for key in _INHERITED}
        self._pivots = Field(work, self.velocities, (REST, 0.0))
        self._falling = Field(work, count, REST)  # each link's acceleration, with the ground's as −g
        self._accelerations = Field(work, count, REST)
        self._sums = work.take(0)  # the fields from here on are added to
        self._inertias = Field(work, count, _packed(Inertia.of(LinkMass())))  # of the links beyond
        self._handed = Field(work, count, REST)  # the force from outside, and from the links beyond
        self._efforts, self._added_inertias = Field(work, self.velocities, 0.0), Field(work, self.velocities, 0.0)
        self._sums_size = work.size - self._sums.index
        entries = SaddleEntries(self.velocities, 0, none, none, work.take(0), none, none)
        return entries, find_pattern(none, none, none.reshape(0, 2), [])

    def _settled(self, write: Callable[[], list[Stage]]) -> list[Stage]:
        """The stages, once they read no entry of a field as a literal that they also change."""
        fields = [x for x in (*vars(self).values(), *self._inherited.values()) if isinstance(x, Field)]
        while True:
            before = sum(len(field.unknown) for field in fields)
            stages = write()
            if sum(len(field.unknown) for field in fields) == before:
                return stages

    def _stored(self, reader: Reader, links: np.ndarray) -> Ground:
        link = Ground()
        vars(link).update({key: field.read(reader, links) for key, field in self._inherited.items()})
        return link

    def _each_link(self, links: list[Link], array: str, speeds: Place, law: LinkLaw) -> list[Stage]:
        stages, kinds = [], {link.kind for link in links}
        for s in self._stretches:
            if s.link.kind in kinds:
                found = zip(law(s.link, s.q, s.along_speeds(speeds)), s.positions, strict=True)
                stages += s.reader.block([Store(value, Place(array, at)) for value, at in found])
        return stages

    def _placing(self) -> list[Stage]:
        """The links' poses and velocities, and from those the Cartesian state."""
        stages = [stage for s in self._stretches for stage in s.reader.block(s.turn_stores())]
        for s in self._stretches:
            moving = s.moving(self._stored(s.reader, s.parents))
            stores = [x for key, field in self._inherited.items() for x in field.stores(s.links, getattr(moving, key))]
            stages += s.reader.block(stores, s.in_turn)
        layout = self.layout
        for c in self._carried:
            stores = c.stores(layout.pose(c.indices), c.center(0)) + c.stores(layout.twist(c.indices), c.twist(0))
            if c.nodes[0].kind == "body":
                stores += c.stores(layout.pose(c.indices) + c.size, c.attitude(0))
                stores += c.stores(layout.rotation(c.indices), c.rotation(0))
            stages += c.reader.block(stores)
        return stages + self._copying_state()

    def _copying_state(self) -> list[Stage]:
        layout, scalar, y = self.layout, self.tree.scalar, Place("y", 0)
        steps = 2 * np.arange(len(scalar))
        stages = _copied(layout.coordinates + steps, y + np.array([link.q for link in scalar.values()], int))
        stages += _copied(layout.coordinates + (steps + 1), y + (self.positions + np.array(self._scalar_speeds, int)))
        for part in ("user_states", "work", "modes", "contact_work"):
            cartesian, own = (np.array(indices(getattr(state, part)), int) for state in (layout.state, self.state))
            stages += _copied(layout.y + cartesian, y + own)
        angles = layout.state.angle_of
        sources = np.array([scalar[name].q for name in angles], int)
        return stages + _copied(layout.y + np.array(list(angles.values()), int), y + sources)

    def _solve(self, baumgarte: bool) -> list[Stage]:
        sides = self._all_sides(baumgarte)
        pushed = np.zeros(len(self.work), bool)
        for store in (store for stage in sides if isinstance(stage, Block) for store in stage.stores):
            if store.mode == "add" and store.place.array == "work":
                pushed[store.place.index] = True
        passes = self._settled(lambda: self._gathering(pushed) + self._inward() + self._outward() + self._spreading())
        return sides + each(self._sums_size, lambda: 0.0, self._sums) + passes

    def _gathering(self, pushed: np.ndarray) -> list[Stage]:
        """From the groups' forces and inertias to those on the links and along the tree's speeds."""
        stages, starts, first_joint = [], self.layout.velocity_start, self.layout.velocities
        for c in self._carried:
            places = [self.x + (starts[c.indices] + k) for k in range(starts[c.indices[0] + 1] - starts[c.indices[0]])]
            forces = [c.reader.read(place) if pushed[place.index].any() else 0.0 for place in places]
            if c.carriers[0] >= 0:
                stages += c.reader.block(self._handed.stores(c.carriers, c.wrench(0, forces), "add"))
        speeds, n = np.array(self._scalar_speeds, int), self.numbering
        driven = np.flatnonzero(pushed[self.x.index + first_joint :][: len(speeds)])
        stages += _added(self._efforts, speeds[driven], self.x + (first_joint + driven))
        armatures = np.flatnonzero(n.a >= first_joint)
        stages += _added(self._added_inertias, speeds[n.a[armatures] - first_joint], n.values + armatures)
        if self._armatures:
            reader = Reader(len(self._armatures))
            value = reader.constant(list(self._armatures.values()))
            stages += reader.block(self._added_inertias.stores(np.array(list(self._armatures)), value, "add"))
        return stages

    def _inward(self) -> list[Stage]:
        stages: list[Stage] = []
        for s in reversed(self._stretches):
            moving = s.moving(self._stored(s.reader, s.parents))
            inertia = Inertia.of(s.mass).plus(_unpacked(s.read(self._inertias)))
            force = recursions.bias_force(s.mass, s.read(self._inherited["spin"]), s.read(self._handed))
            stores = []
            for at, column in reversed(list(zip(s.speeds, moving.columns, strict=True))):
                effort, armature = self._efforts.read(s.reader, at), self._added_inertias.read(s.reader, at)
                inertia, force, pivot = recursions.free_speed(inertia, force, column, effort, armature)
                stores += self._pivots.stores(at, pivot)
            if s.parents[0] >= 0:
                inertia, force = recursions.handed_on(moving, inertia, force)
                stores += self._inertias.stores(s.parents, _packed(inertia), "add")
                stores += self._handed.stores(s.parents, force, "add")
            stages += map(_backwards, s.reader.block(stores, s.in_turn))
        return stages

    def _outward(self) -> list[Stage]:
        stages = []
        for s in self._stretches:
            moving, ground = s.moving(self._stored(s.reader, s.parents)), alg.scale(-1.0, self.mechanism.gravity)
            if s.parents[0] >= 0:
                inherited = self._falling.read(s.reader, s.parents)
            else:
                inherited = (alg.ZERO, constants(s.reader, [ground] * len(s.links)))
            pivots = [Pivot(*self._pivots.read(s.reader, at)) for at in s.speeds]
            acceleration, rates = recursions.accelerated(moving, inherited, pivots)
            stores = [Store(rate, self.solution + at) for rate, at in zip(rates, s.speeds, strict=True)]
            stages += s.reader.block(stores + self._falling.stores(s.links, acceleration), s.in_turn)
        return stages

    def _spreading(self) -> list[Stage]:
        """From v' to the accelerations of the groups' speeds, at `x`."""
        stages = []
        for s in self._stretches:
            moving = s.moving(self._stored(s.reader, s.parents))
            inherited = moving.outward(self._accelerations.read(s.reader, s.parents), moving.bias)
            acceleration = plus(inherited, along(moving.columns, s.along_speeds(self.solution)))
            stages += s.reader.block(self._accelerations.stores(s.links, acceleration), s.in_turn)
        for c in self._carried:
            rates = c.twist_rate(0, self._accelerations.read(c.reader, c.carriers))
            stages += c.reader.block(c.stores(self.x + self.layout.velocity_start[c.indices], rates))
        speeds = np.array(self._scalar_speeds, int)
        return stages + _copied(self.x + (self.layout.velocities + np.arange(len(speeds))), self.solution + speeds)


def _like_nodes(tree: Tree, mechanism: Mechanism) -> list[list[int]]:
    found: dict[tuple[str, bool], list[int]] = {}
    for i, node in enumerate(mechanism.nodes[:-1]):
        found.setdefault((node.kind, tree.link_of[i] < 0), []).append(i)
    return list(found.values())


def _copied(target: Place, source: Place) -> list[Stage]:
    reader = Reader(len(target.index))
    return reader.block([Store(reader.read(source), target)])


def _added(field: Field, at: np.ndarray, source: Place) -> list[Stage]:
    reader = Reader(len(at))
    return reader.block(field.stores(at, reader.read(source), "add")) if len(at) else []


def _backwards(block: Stage) -> Stage:
    assert isinstance(block, Block)
    if not block.in_turn:
        return block
    stores = [store._replace(place=Place(store.place.array, store.place.index[::-1])) for store in block.stores]
    return replace(block, sources=[Place(array, index[::-1]) for array, index in block.sources], stores=stores)


def _packed(inertia: Inertia) -> tuple[alg.Mat, alg.Mat, alg.Mat]:
    """With only the upper triangles of the symmetric blocks."""
    a, c = (tuple(row[i:] for i, row in enumerate(block)) for block in (inertia.a, inertia.c))
    return a, inertia.b, c


def _unpacked(packed: tuple[alg.Mat, alg.Mat, alg.Mat]) -> Inertia:
    a, c = (tuple(tuple(x[min(i, j)][abs(i - j)] for j in range(3)) for i in range(3)) for x in packed[::2])
    return Inertia(a, packed[1], c)
