"""The two halves of a step of RATTLE or the variational integrator, as generated code. See `geometric`."""

import numpy as np

from holonom.codegen.program import Allocator, Call, Place, Reader, Stage, Store, each
from holonom.equations import stepping
from holonom.equations.groups import Group
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.system.system import System

_NOW = Place("t", 0)
_FIRST_HALF, _SECOND_HALF = -1, 1  # the sign of the half step from the middle


class _Subroutine:
    """Stages that are compiled once, and called at several states."""

    def __init__(self, system: System, stages: list[Stage], out: Place) -> None:
        self._target = system.bind(stages) if stages else None
        self._out = out

    def __call__(self, y: Place, t: Place = _NOW) -> list[Stage]:
        return [] if self._target is None else [Call(self._target, y, self._out, t)]


class Programs:
    """They step `y` in place. Their `inputs` are the equations' work, where the saddle-point solve takes place."""

    def __init__(self, system: System, midpoint: bool) -> None:
        self.eq = eq = system.cartesian
        self.midpoint = midpoint  # the forces are taken there, and not at the ends
        self.work = work = Allocator("work")
        self.h = work.take(1)
        self.change_size, self.u_size = work.take(1), work.take(1)
        self.middle_time, self.end_time = work.take(1), work.take(1)
        self.u = work.take(eq.velocities)
        self.force = work.take(eq.velocities)
        self.rows = work.take(eq.rows)  # Φ of the holonomic rows, and G v + g of the others
        self.start, self.middle, self.end = (work.take(eq.size) for _ in range(3))  # states
        self.x = Place("inputs", eq.x.index)  # the right side of the saddle-point system, and then its solution
        self.speeds = Place("y", eq.state.speeds.start)

        self.forces = _Subroutine(system, stepping.forces(eq, lambda _, load: load.passive + load.drive), self.force)
        self.gaps = _Subroutine(system, stepping.row_residuals(eq, True), self.rows)
        self.slips = _Subroutine(system, stepping.row_residuals(eq, False), self.rows)
        self.factor = _Subroutine(system, eq.matrices + eq.saddle.factor(), self.force)
        self.solve = _Subroutine(system, eq.saddle.solve(eq.x) + eq.free_accelerations(), self.force)
        self.rates = _Subroutine(system, eq.frames + eq.row_sides(True), self.force)

    def begin(self) -> list[Stage]:
        eq, clock = self.eq, Reader(1)
        t, h = clock.read(_NOW), clock.read(self.h)
        stages = clock.block([Store(t + h / 2, self.middle_time), Store(t + h, self.end_time)])
        for state in (self.start, self.middle, self.end):
            stages += each(eq.size, lambda y: y, state, Place("y", 0))
        return stages + each(eq.velocities, lambda v: v, self.u, self.speeds) + self.factor(Place("y", 0))

    def improve(self) -> list[Stage]:
        """One iteration of the first half, with the matrix of its start."""
        eq = self.eq
        stages = self._move() + self._take_forces(self.start, _NOW) + self._sides(_FIRST_HALF)
        stages += self.gaps(self.end, self.end_time) + self.slips(self.middle, self.middle_time)
        reader, steps = Reader(eq.rows), np.arange(eq.rows)
        if eq.rows:
            holonomic = reader.constant(eq.numbering.holonomic.astype(float).tolist())
            residual = reader.read(self.rows + steps) * (holonomic / reader.read(self.h) + (1 - holonomic))
            stages += reader.block([Store(-residual, self.x + (eq.velocities + steps))])
        stages += self.solve(self.start) + each(2, lambda: 0.0, self.change_size)
        stages += each(eq.velocities, lambda u, change: u + change, self.u, self.u, self.x)
        reader, steps = Reader(eq.velocities), np.arange(eq.velocities)
        per_unit = reader.constant((1 / eq.unit[eq.state.speeds]).tolist())
        sizes = [
            Store(reader.read(place + steps) * per_unit, at, "max")
            for place, at in ((self.x, self.change_size), (self.u, self.u_size))
        ]
        return stages + reader.block(sizes)

    def finish(self) -> list[Stage]:
        eq = self.eq
        stages = self._move() + self._take_forces(self.end, self.end_time)
        stages += self.factor(self.end, self.end_time) + self.rates(self.end, self.end_time) + self._sides(_SECOND_HALF)
        stages += self.solve(self.end) + each(eq.velocities, lambda u, change: u + change, self.speeds, self.u, self.x)
        return stages + each(eq.positions, lambda q: q, Place("y", 0), self.end)

    def _take_forces(self, state: Place, t: Place) -> list[Stage]:
        return self.forces(self.middle, self.middle_time) if self.midpoint else self.forces(state, t)

    def _read(self, group: Group, place: Place) -> Vec:
        return tuple(group.reader.read(place + index) for index in group.speed_indices)

    def _turn(self, group: Group) -> Vec:
        e = alg.scale(group.reader.read(self.h) / 2, self._read(group, self.u)[3:])
        return (alg.sqrt(1 - alg.dot(e, e)), *e)

    def _move(self) -> list[Stage]:
        """The states at the start, the middle and the end, all with the velocity u."""
        stages = []
        for group in self.eq.nodes:
            frame = group.context.frames[0]
            u, h = self._read(group, self.u), group.reader.read(self.h)
            stores = []
            for state, share in ((self.start, 0.0), (self.middle, 0.5), (self.end, 1.0)):
                pose = [q + share * h * speed for q, speed in zip(frame.pose, u, strict=False)]
                if len(frame.pose) == 7:
                    turn = self._turn(group)
                    turn = {0.0: alg.NO_TURN, 0.5: (1 + turn[0], *turn[1:]), 1.0: turn}[share]
                    pose[3:] = alg.unit(alg.compose(frame.attitude, turn))
                first = self.eq.layout.position_start[frame.nodes]
                stores += [Store(q, state + (first + k)) for k, q in enumerate(pose if share else ())]
                stores += [
                    Store(x, state + (self.eq.positions + i)) for x, i in zip(u, group.speed_indices, strict=True)
                ]
            stages += group.reader.block(stores)
        return stages

    def _sides(self, half: int) -> list[Stage]:
        """The momentum that u lacks, to meet the first half, or to become v₁ in the second."""
        stages = []
        for group in self.eq.nodes:
            frame, data, h = group.context.frames[0], group.context.data, group.reader.read(self.h)
            u, force, size = self._read(group, self.u), self._read(group, self.force), self.eq.layout.dimensions
            gain: Vec = (0.0,) * len(u)
            if half == _FIRST_HALF:
                gain = tuple(v - own for v, own in zip(frame.speeds, u, strict=True))
            lack = [
                *alg.scale(data.mass, gain[:size]),
                *alg.scale(data.inertia[2][2] if frame.turns else 0, gain[size:]),
            ]
            if len(u) == 6:
                scalar, *e = self._turn(group)
                spin = alg.apply(data.inertia, u[3:])
                twisting = alg.add(alg.scale(half * (scalar - 1), spin), alg.cross(spin, tuple(e)))
                lack[3:] = alg.add(alg.apply(data.inertia, gain[3:]), twisting)
                if self.midpoint:
                    force = force[:3] + alg.add(
                        force[3:], alg.cross(alg.scale(-half / (1 + scalar), tuple(e)), force[3:])
                    )
            sides = zip(lack, force, group.speed_indices, strict=True)
            stages += group.reader.block([Store(x + h / 2 * f, self.x + index) for x, f, index in sides])
        return stages
