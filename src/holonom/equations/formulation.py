"""The equations of motion as programs, in whatever coordinates.

    q' = N(q) v,    M v' = f + Gᵀ λ,    G v' = −bias

The vector at `solution` holds the right side of that saddle-point system, and after a solve (v', −λ). The one at `x`
holds the forces on the speeds that the groups know, and later their accelerations.
"""

from abc import ABC, abstractmethod

import numpy as np

from holonom.codegen.program import Place, Stage, Store, each, largest
from holonom.equations import compliant_stages
from holonom.equations.groups import Group
from holonom.equations.layout import Layout
from holonom.equations.mechanism import Mechanism
from holonom.equations.numbering import Numbering
from holonom.equations.state import StateLayout
from holonom.linalg import algebra as alg
from holonom.linalg.pattern import Pattern
from holonom.linalg.saddle import Saddle, SaddleEntries

# What `projection` reports in `out`: the largest correction, in typical moves, and the largest residual before it.
CORRECTION, RESIDUAL = Place("out", 0), Place("out", 1)


class Formulation(ABC):
    name: str
    mechanism: Mechanism
    layout: Layout  # of the Cartesian state that the groups read
    state: StateLayout  # of y
    nodes: list[Group]
    parts: list[Group]
    numbering: Numbering
    positions: int
    velocities: int
    size: int
    unit: np.ndarray  # a typical move of each position, and then along each velocity
    owners: np.ndarray  # the node of each position and velocity
    x: Place
    solution: Place
    frames: list[Stage]  # what the groups need before they can work
    matrices: list[Stage]  # the values of M and G

    def _allocate(self, entries: SaddleEntries, pattern: Pattern) -> None:
        work, inputs = self.layout.work, self.layout.inputs
        self.rows = entries.rows
        self.groups = self.nodes + self.parts
        self.power = work.take(2)  # of drives and of dampers, in W
        self.mask_place = mask = inputs.take(self.rows)  # 1 for each row that is on, and 0 for one that is redundant
        self.mobility_place = mobility = inputs.take(self.velocities + self.rows)
        self.baumgarte = inputs.take(2)  # α and β, in 1/s
        self._per_unit = inputs.take(self.velocities)  # one over a typical move along each speed
        self.reported = inputs.take(self.rows)  # −λ, from a method that has constraint forces of its own

        self.work, self.inputs = np.zeros(work.size), np.zeros(inputs.size)
        self.mask = self.inputs[mask.index :][: self.rows]
        self.mask[:] = 1
        self.inputs[self._per_unit.index :][: self.velocities] = 1 / self.unit[self.state.speeds]
        self.saddle = Saddle(entries, pattern, self.inputs, mask, mobility)
        self.saddle.data.metric = np.concatenate([self.unit[self.state.speeds] ** 2, np.zeros(self.rows)])
        # Of rows that repeat each other, the holonomic ones should stay on, or nothing would hold their positions.
        self.saddle.data.preference = np.where(self.numbering.holonomic, 1.0, 1e-4)[self.saddle.data.spare_rows]

    @abstractmethod
    def _solve(self, baumgarte: bool) -> list[Stage]:
        """From the frames to the accelerations."""

    @abstractmethod
    def position_rate(self) -> list[Stage]:
        """q' = N(q) v into `out`."""

    @abstractmethod
    def displacement(self) -> list[Stage]:
        """q ← q ⊕ solution, in place."""

    @abstractmethod
    def _normalizing(self) -> list[Stage]:
        """Make the quaternions unit, in place."""

    def row_place(self, group: Group, row: int) -> Place:
        return self.solution + (self.velocities + group.first_row + row)

    def row_sides(self, velocity_level: bool) -> list[Stage]:
        """The right side that cancels each row's residual: zero on the speeds, and −Φ or −(G v + g) on the rows."""
        stages = each(self.velocities, lambda: 0.0, self.solution)
        for group in self.parts:
            positions = [0.0 if row.position is None else row.position for row in group.terms.rows]
            residuals = group.rates if velocity_level else positions
            stages += group.reader.block([Store(-x, self.row_place(group, k)) for k, x in enumerate(residuals)])
        return stages

    def accelerations(self, baumgarte: bool = False) -> list[Stage]:
        """Solve the equations, and leave the power of drives and of dampers at `power`."""
        stages = self.frames + compliant_stages.finding(self.layout) + each(2, lambda: 0.0, self.power)
        stages += compliant_stages.adding_loss(self.layout, self.power + 1)
        return stages + self._solve(baumgarte) + self.row_power(self.power)

    def row_power(self, place: Place) -> list[Stage]:
        """Add the power of the rows, with the multipliers of the last solve."""
        stages: list[Stage] = []
        for group in self.parts:
            # A row that depends on time works at λ G v = −λ g.
            pairs = enumerate(group.at_rest(group.rates) if group.rates else ())
            power = sum(alg.times(g, group.reader.read(self.row_place(group, k))) for k, g in pairs)
            stages += group.reader.block([Store(power, place, "add")])
        return stages

    def rate(self, baumgarte: bool = False) -> list[Stage]:
        """y' into `out`."""
        stages = self.accelerations(baumgarte) + self.position_rate()
        stages += each(self.velocities, lambda a: a, Place("out", self.state.speeds.start), self.solution)
        stages += each(2, lambda power: power, Place("out", self.state.work.start), self.power)
        stages += self.winding_stages("out", "velocity") + self.state_rates(Place("out", 0))
        constant = self.state.modes.start  # from here on, the state changes between steps or not by its rate
        return stages + each(self.size - constant, lambda: 0.0, Place("out", constant))

    def state_rates(self, rate: Place) -> list[Stage]:
        """The rates of the user's states, into their places in a y' that starts at `rate`. It follows the frames."""
        stages = []
        for group in self.parts:
            if group.terms.state_rate is not None:
                index = np.array([self.state.user_state_of[element.name] for element in group.elements])
                stages += group.reader.block([Store(group.terms.state_rate, rate + index)])
        return stages

    def projection(self) -> list[Stage]:
        """One Newton step of the mass-weighted projection of y, in place. The velocities reuse its factors."""
        velocities, speeds, x = self.velocities, Place("y", self.state.speeds.start), self.solution
        stages = each(2, lambda: 0.0, CORRECTION) + self.matrices + self.row_sides(False)
        stages += largest(self.rows, lambda value: value, RESIDUAL, x + velocities)
        stages += self.saddle.factor() + self.saddle.solve(x, refine=False)
        stages += largest(velocities, lambda move, k: move * k, CORRECTION, x, self._per_unit)
        stages += self.displacement() + self.frames + self.row_sides(True) + self.saddle.solve(x, refine=False)
        return stages + each(velocities, lambda v, change: v + change, speeds, speeds, x)

    def normalization(self) -> list[Stage]:
        """Make quaternions unit, and set each hinge's running angle to its true one, in place."""
        return self._normalizing() + (self.frames + self.winding_stages("y", "position") if self.state.angle_of else [])

    def _sides(self, group: Group, baumgarte: bool) -> list[Stage]:
        """A group's forces, power, matrix entries and right sides."""
        loads = group.terms.loads
        forces = group.generalized([(load.force, load.velocity) for load in loads])
        places = [self.x + index for index in group.speed_indices]
        if group.is_node and self.layout.has_contact:
            applied = (group.reader.read(self.layout.applied + index) for index in group.speed_indices)
            forces = [f + more for f, more in zip(forces, applied, strict=True)]
        stores = [Store(f, at, "set" if group.is_node else "add") for f, at in zip(forces, places, strict=True)]
        stores.append(Store(sum(alg.times(load.drive, load.velocity) for load in loads), self.power, "add"))
        stores.append(Store(sum(alg.times(load.damper, load.velocity) for load in loads), self.power + 1, "add"))
        for k, (row, rate, bias) in enumerate(zip(group.terms.rows, group.rates, group.biases, strict=True)):
            if baumgarte:
                alpha, beta = group.scope.read(self.baumgarte, 2)
                bias = bias + 2 * alpha * rate + (0.0 if row.position is None else beta**2 * row.position)
            stores.append(Store(-bias, self.row_place(group, k)))
        return group.reader.block(stores + self.numbering.stores(group))

    def winding_stages(self, array: str, key: str) -> list[Stage]:
        stages = []
        for group in self.parts:
            if group.elements[0].is_joint and group.elements[0].name in self.state.angle_of:
                place = Place(array, np.array([self.state.angle_of[element.name] for element in group.elements]))
                stages += group.reader.block([Store(group.terms.columns[key], place)])
        return stages


def turned_by(quaternion: alg.Vec, move: alg.Vec) -> alg.Vec:
    """After a small turn about local axes. The turn is Cayley's, which is the exponential to second order."""
    return normalized(alg.compose(quaternion, (1.0, *alg.scale(0.5, move))))


def normalized(quaternion: alg.Vec) -> alg.Vec:
    return alg.scale(1 / alg.norm(quaternion), quaternion)
