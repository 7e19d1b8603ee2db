"""The equations in Cartesian coordinates, as programs.

    M v' = f + Gᵀ λ,    G v' = −bias

The vector at `x` holds the right side of that saddle-point system, and after a solve (v', −λ).
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from holonom.equations.groups import Group, make_groups
from holonom.equations.layout import Layout
from holonom.equations.mechanism import Element, Mechanism
from holonom.equations.sparsity import Sparsity
from holonom.equations.weights import Weights
from holonom.numerics import algebra as alg
from holonom.numerics.program import Place, Stage, Store, each, largest
from holonom.numerics.saddle import Saddle

# What `projection` reports in `out`: the largest correction, in typical moves, and the largest residual before it.
CORRECTION, RESIDUAL = Place("out", 0), Place("out", 1)


class Cartesian:
    """`own` are the elements of the nodes themselves, and `elements` the others that take part."""

    def __init__(
        self,
        mechanism: Mechanism,
        layout: Layout,
        weights: Weights,
        own: Sequence[Element],
        elements: Sequence[Element],
    ) -> None:
        self.mechanism, self.layout, self.weights = mechanism, layout, weights
        self.parts = make_groups(mechanism, layout, elements)
        self.bound = weights.deficient.copy()  # the nodes that go through the saddle-point solve
        for group in self.parts:
            self.bound[group.touched] = True
        self.nodes = make_groups(mechanism, layout, own, self.bound.tolist())
        self.groups = self.nodes + self.parts
        self.sparsity = Sparsity(layout, self.groups, self.bound, weights.deficient)
        self.rows, velocities = self.sparsity.entries.rows, layout.velocities
        self.x, self.power = layout.work.take(velocities + self.rows), layout.work.take(2)
        self.mask, mobility, self.baumgarte, self._per_unit = map(
            layout.inputs.take, (self.rows, velocities, 2, velocities)
        )
        self.work, self.inputs = np.zeros(layout.work.size), np.ones(layout.inputs.size)
        self.inputs[mobility.index :][:velocities] = weights.mobility
        self.inputs[self._per_unit.index :][:velocities] = 1 / weights.unit
        self.saddle = Saddle(self.sparsity.entries, self.sparsity.pattern, self.inputs, self.mask, mobility)
        self.saddle.data.metric = np.concatenate([weights.unit**2, np.zeros(self.rows)])
        # Of rows that repeat each other, the holonomic ones should stay on, or nothing would hold their positions.
        self.saddle.data.preference = np.where(self.sparsity.holonomic, 1.0, 1e-4)[self.sparsity.entries.loop_rows]

    @classmethod
    def of(cls, mechanism: Mechanism, weights: Weights | None = None) -> "Cartesian":
        """The equations of a whole mechanism. One that is made of symbols needs the `weights` of its numbers."""
        layout, count = Layout(mechanism), mechanism.node_count
        weights = weights or Weights(mechanism, layout)
        return cls(mechanism, layout, weights, mechanism.elements[:count], mechanism.elements[count:])

    def row_place(self, group: Group, row: int) -> Place:
        return self.x + (self.layout.velocities + group.first_row + row)

    @cached_property
    def frames(self) -> list[Stage]:
        stages = []
        for group in self.nodes:
            frame = group.context.frames[0]
            if frame.turns:
                angle, stored = frame.attitude[0], self.layout.rotation(frame.nodes)
                rotation = (
                    [(alg.cos(angle), alg.sin(angle))] if self.mechanism.flat else alg.rotation_of(frame.attitude)
                )
                stages += group.reader.block([Store(x, stored + k) for k, x in enumerate(sum(rotation, ()))])
        return stages

    @cached_property
    def matrices(self) -> list[Stage]:
        """The values of M and G."""
        return self.frames + [s for group in self.groups for s in group.reader.block(self.sparsity.stores(group))]

    def row_sides(self, velocity_level: bool) -> list[Stage]:
        """The right side that cancels each row's residual: zero on the speeds, and −Φ or −(G v + g) on the rows."""
        stages = each(self.layout.velocities, lambda: 0.0, self.x)
        for group in self.parts:
            positions = [0.0 if row.position is None else row.position for row in group.terms.rows]
            residuals = group.rates if velocity_level else positions
            stages += group.reader.block([Store(-x, self.row_place(group, k)) for k, x in enumerate(residuals)])
        return stages

    def accelerations(self, baumgarte: bool = False) -> list[Stage]:
        """Leave (v', −λ) at `x`, and the power of drives and of dampers at `power`."""
        stages = self.frames + each(2, lambda: 0.0, self.power)
        for group in self.groups:
            stages += group.reader.block(self._sides(group, baumgarte) + self.sparsity.stores(group))
        stages += self.saddle.factor() + self.saddle.solve(self.x)
        for group in self.nodes:
            stages += [] if self.bound[group.elements[0].nodes[0]] else self._free_accelerations(group)
        for group in self.parts:
            # A row that depends on time works at λ G v = −λ g.
            pairs = enumerate(group.at_rest(group.rates) if group.rates else ())
            power = sum(alg.times(g, group.reader.read(self.row_place(group, k))) for k, g in pairs)
            stages += group.reader.block([Store(power, self.power, "add")])
        return stages

    def rate(self, baumgarte: bool = False) -> list[Stage]:
        """y' into `out`."""
        layout = self.layout
        stages = self.accelerations(baumgarte) + self.position_rate()
        stages += each(layout.velocities, lambda a: a, Place("out", layout.positions), self.x)
        stages += each(2, lambda power: power, Place("out", layout.drive_work), self.power)
        return stages + self._windings("out", "velocity")

    def position_rate(self) -> list[Stage]:
        """q' = N(q) v into `out`."""
        stages = []
        for group in self.nodes:
            frame = group.context.frames[0]
            rates = (*frame.velocity[: self.layout.dimensions], *frame.attitude_rate)
            place = Place("out", self.layout.pose(frame.nodes).index)
            stages += group.reader.block([Store(rate, place + k) for k, rate in enumerate(rates)])
        return stages

    def displacement(self) -> list[Stage]:
        """q ← q ⊕ x, in place. The turn is Cayley's, which is the exponential to second order."""
        stages, size = [], self.layout.dimensions
        for group in self.nodes:
            frame = group.context.frames[0]
            moves = [group.reader.read(self.x + index) for index in group.speed_indices]
            pose = [frame.center[k] + moves[k] for k in range(size)]
            if frame.turns and size == 2:
                pose.append(frame.attitude[0] + moves[2])
            elif frame.turns:
                pose += _normalized(alg.compose(frame.attitude, (1.0, *alg.scale(0.5, tuple(moves[3:])))))
            stages += group.reader.block([Store(x, self.layout.pose(frame.nodes) + k) for k, x in enumerate(pose)])
        return stages

    def projection(self) -> list[Stage]:
        """One Newton step of the mass-weighted projection of y, in place. The velocities reuse its factors."""
        velocities, speeds = self.layout.velocities, Place("y", self.layout.positions)
        stages = each(2, lambda: 0.0, CORRECTION) + self.matrices + self.row_sides(False)
        stages += largest(self.rows, lambda x: x, RESIDUAL, self.x + velocities)
        stages += self.saddle.factor() + self.saddle.solve(self.x, refine=False)
        stages += largest(velocities, lambda x, k: x * k, CORRECTION, self.x, self._per_unit)
        stages += self.displacement() + self.frames + self.row_sides(True) + self.saddle.solve(self.x, refine=False)
        return stages + each(velocities, lambda v, x: v + x, speeds, speeds, self.x)

    def tidying(self) -> list[Stage]:
        """Make quaternions unit, and set each hinge's running angle to its true one, in place."""
        stages = []
        for group in self.nodes:
            frame = group.context.frames[0]
            if len(frame.attitude) == 4:
                place = self.layout.pose(frame.nodes) + 3
                stages += group.reader.block([Store(x, place + k) for k, x in enumerate(_normalized(frame.attitude))])
        return stages + (self.frames + self._windings("y", "position") if self.layout.windings else [])

    def _sides(self, group: Group, baumgarte: bool) -> list[Store]:
        loads = group.terms.loads
        forces = group.generalized([(load.force, load.velocity) for load in loads])
        places = [self.x + index for index in group.speed_indices]
        stores = [Store(f, at, "set" if group.is_node else "add") for f, at in zip(forces, places, strict=True)]
        stores.append(Store(sum(alg.times(load.drive, load.velocity) for load in loads), self.power, "add"))
        stores.append(Store(sum(alg.times(load.damper, load.velocity) for load in loads), self.power + 1, "add"))
        for k, (row, rate, bias) in enumerate(zip(group.terms.rows, group.rates, group.biases, strict=True)):
            if baumgarte:
                alpha, beta = group.scope.read(self.baumgarte, 2)
                bias = bias + 2 * alpha * rate + (0.0 if row.position is None else beta**2 * row.position)
            stores.append(Store(-bias, self.row_place(group, k)))
        return stores

    def _free_accelerations(self, group: Group) -> list[Stage]:
        data, size = group.context.data, self.layout.dimensions
        places = [self.x + index for index in group.speed_indices]
        forces = tuple(map(group.reader.read, places))
        results = alg.scale(1 / data.mass, forces[:size])
        if len(forces) == 6:
            results += alg.apply(alg.inverse(data.inertia), forces[3:])
        elif len(forces) > size:
            results += (forces[2] * (1 / data.inertia[2][2]),)
        return group.reader.block([Store(value, place) for value, place in zip(results, places, strict=True)])

    def _windings(self, array: str, key: str) -> list[Stage]:
        stages = []
        for group in self.parts:
            if group.law == "joint" and group.elements[0].name in self.layout.windings:
                place = Place(array, self.layout.winding([element.name for element in group.elements]).index)
                stages += group.reader.block([Store(group.terms.columns[key], place)])
        return stages


def _normalized(quaternion: alg.Vec) -> alg.Vec:
    return alg.scale(1 / alg.norm(quaternion), quaternion)
