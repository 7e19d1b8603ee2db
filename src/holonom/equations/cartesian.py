"""Cartesian coordinates: every body is free and every joint is rows. The cost is linear in the model's size."""

from collections.abc import Sequence
from types import SimpleNamespace

import numpy as np

from holonom.codegen.program import Place, Stage, Store
from holonom.equations import compliant_stages
from holonom.equations.formulation import Formulation, normalized, turned_by
from holonom.equations.groups import Group, make_groups
from holonom.equations.layout import Layout
from holonom.equations.mechanism import Mechanism
from holonom.equations.numbering import Numbering
from holonom.equations.state import NO_EXTRAS, Extras
from holonom.equations.topology import Components, elimination_order
from holonom.equations.weights import Weights
from holonom.linalg import algebra as alg
from holonom.linalg.pattern import Pattern, find_pattern, ranges
from holonom.linalg.saddle import SaddleEntries
from holonom.parts.element import Element


class Cartesian(Formulation):
    """`own` are the elements of the nodes themselves, and `others` the rest that take part."""

    name = "cartesian"

    def __init__(
        self, mechanism: Mechanism, layout: Layout, weights: Weights, own: Sequence[Element], others: Sequence[Element]
    ) -> None:
        self.mechanism, self.layout, self.weights, self.state = mechanism, layout, weights, layout.state
        self.positions, self.velocities, self.size = layout.positions, layout.velocities, layout.size
        self.unit = np.concatenate([np.ones(layout.positions), weights.unit])
        self.unit[layout.position_start[:-1, None] + np.arange(layout.dimensions)] = weights.length
        sizes = np.concatenate([np.diff(layout.position_start), np.diff(layout.velocity_start)])
        self.owners = np.repeat(np.tile(np.arange(len(own)), 2), sizes)
        self.parts = make_groups(mechanism, layout, others)
        self.bound = weights.deficient.copy()  # the nodes that go through the saddle-point solve
        for group in self.parts:
            self.bound[group.touched] = True
        self.nodes = make_groups(mechanism, layout, own, self.bound.tolist())
        self._free = [group for group in self.nodes if not self.bound[group.elements[0].nodes[0]]]
        entered = [group for group in self.nodes + self.parts if group not in self._free]
        self.numbering = Numbering(entered, self.velocities, layout.work)
        self.x = self.solution = layout.work.take(self.velocities + self.numbering.rows)
        self._allocate(*self._lay_out())
        self.saddle.data.mobility[: self.velocities] = weights.mobility
        self.frames = [stage for group in self.nodes for stage in self._rotation(group)]
        self.matrices = self.frames + [s for group in entered for s in group.reader.block(self.numbering.stores(group))]

    @classmethod
    def of(cls, mechanism: Mechanism, weights: Weights | None = None, extras: Extras = NO_EXTRAS) -> "Cartesian":
        """The equations of a whole mechanism. One that is made of symbols needs the `weights` of its numbers."""
        layout, count = Layout(mechanism, extras=extras), mechanism.node_count
        weights = weights or Weights(mechanism, layout)
        equations = cls(mechanism, layout, weights, mechanism.elements[:count], mechanism.elements[count:])
        equations.saddle.regularize(weights.regularization)
        return equations

    def position_rate(self) -> list[Stage]:
        stages = []
        for group in self.nodes:
            frame = group.context.frames[0]
            place = Place("out", self.layout.pose(frame.nodes).index)
            stages += group.reader.block([Store(rate, place + k) for k, rate in enumerate(frame.pose_rate)])
        return stages

    def displacement(self) -> list[Stage]:
        stages, size = [], self.layout.dimensions
        for group in self.nodes:
            frame = group.context.frames[0]
            moves = tuple(group.reader.read(self.x + index) for index in group.speed_indices)
            pose = [frame.center[k] + moves[k] for k in range(size)]
            if frame.turns:
                pose += [frame.attitude[0] + moves[2]] if size == 2 else turned_by(frame.attitude, moves[3:])
            stages += group.reader.block([Store(x, self.layout.pose(frame.nodes) + k) for k, x in enumerate(pose)])
        return stages

    def _normalizing(self) -> list[Stage]:
        stages = []
        for group in self.nodes:
            frame = group.context.frames[0]
            if len(frame.attitude) == 4:
                place = self.layout.pose(frame.nodes) + 3
                stages += group.reader.block([Store(x, place + k) for k, x in enumerate(normalized(frame.attitude))])
        return stages

    def _solve(self, baumgarte: bool) -> list[Stage]:
        stages = [stage for group in self.groups for stage in self._sides(group, baumgarte)]
        stages += compliant_stages.adding_forces(self.layout, self.x)
        return stages + self.saddle.factor() + self.saddle.solve(self.x) + self.free_accelerations()

    def carried_forces(self) -> list[Stage]:
        """Set the forces that the state carries from their springs' laws."""
        stages = list(self.frames)
        for group in self.parts:
            stages += group.reader.block([Store(x.elastic + x.damper, Place("y", index)) for x, index in group.carried])
        return stages

    def free_accelerations(self) -> list[Stage]:
        """The solve for the nodes that no row touches."""
        return [stage for group in self._free for stage in self._free_accelerations(group)]

    def _rotation(self, group: Group) -> list[Stage]:
        frame = group.context.frames[0]
        if not frame.turns:
            return []
        angle, stored = frame.attitude[0], self.layout.rotation(frame.nodes)
        rows = [(alg.cos(angle), alg.sin(angle))] if self.mechanism.flat else alg.rotation_of(frame.attitude)
        return group.reader.block([Store(x, stored + k) for k, x in enumerate(sum(rows, ()))])

    def _free_accelerations(self, group: Group) -> list[Stage]:
        data, places = group.context.data, [self.x + index for index in group.speed_indices]
        results = accelerated(data, tuple(map(group.reader.read, places)), self.layout.dimensions)
        return group.reader.block([Store(value, place) for value, place in zip(results, places, strict=True)])

    def _lay_out(self) -> tuple[SaddleEntries, Pattern]:
        """Find the rows that close loops, and the pattern. Its blocks are the nodes and then the elements."""
        n, nodes = self.numbering, len(self.bound)
        components = Components(nodes)
        # Joints with many rows go into the tree first, which leaves the fewest rows to close loops.
        joints = [i for i in np.argsort(-n.sizes, kind="stable").tolist() if n.elements[i].is_joint]
        self.tree = {i for i in joints if components.join(*n.elements[i].nodes)}
        loops = [i for i in range(len(n.elements)) if i not in self.tree]
        weak = set(np.flatnonzero(self.weights.deficient).tolist())
        stiff = [i for i, ends in enumerate(n.touched) if weak.intersection(ends)]
        loop_rows, stiff_rows = (ranges(n.row_start[chosen], n.sizes[chosen]) for chosen in (loops, stiff))

        coupled = {*stiff, *(i for i, element in enumerate(n.elements) if "armature" in element.variant)}
        pairs = [(nodes + i, node) for i, ends in enumerate(n.touched) for node in ends]
        pairs += [(one, other) for i in coupled for one in n.touched[i] for other in n.touched[i] if one < other]
        pairs += [(one, other) for group in self.parts for one, other in group.coupled]
        edges, ends = np.array(pairs, np.int64).reshape(-1, 2), {nodes + i: t for i, t in enumerate(n.touched)}
        tree = {nodes + i for i in self.tree}
        order, hubs = elimination_order(np.flatnonzero(self.bound).tolist(), ends, tree, edges)
        starts = np.concatenate([self.layout.velocity_start[:-1], self.velocities + n.row_start])
        entries = SaddleEntries(self.velocities, n.rows, n.a, n.b, n.values, loop_rows, stiff_rows, bool(hubs))
        return entries, find_pattern(starts[:-1], np.diff(starts), edges, order)


def accelerated(node: SimpleNamespace, forces: alg.Vec, dimensions: int) -> alg.Vec:
    """M⁻¹ f for one node, given its `mass` and `inertia`."""
    linear, torque = alg.scale(1 / node.mass, forces[:dimensions]), forces[dimensions:]
    if len(torque) == 3:
        return linear + alg.apply(alg.inverse(node.inertia), torque)
    return linear + (alg.scale(1 / node.inertia[2][2], torque) if torque else ())
