"""Symplectic methods: RATTLE, and the variational integrator of the midpoint rule.

Both come from a discrete Lagrangian with the constraints held at the ends of each step (Marsden and West 2001). In a
step a body turns by the quaternion (√(1 − |e|²), e) with e = h u / 2, and its kinetic term is Moser and Veselov's,
which RATTLE gives for a rotation matrix. They differ in where the potential and the forces are taken: RATTLE at both
ends, and the other at the midpoint of the geodesic.

    first half:   p⁻(u) = M v₀ + h/2 (f⁻ + G₀ᵀ λ),   Φ(q₁) = 0
    second half:  M v₁ = p⁺(u) + h/2 (f⁺ + G₁ᵀ μ),   G₁ v₁ + g₁ = 0

Non-holonomic rows are held at the midpoint in the first half.
"""

from functools import partial
from typing import Any

import numpy as np

from holonom.codegen.kernels import call, compiled, copy, kernel
from holonom.codegen.program import Allocator, Call, Place, Reader, Stage, Store, each
from holonom.codegen.structs import Floats, Function, shifted
from holonom.equations import stepping
from holonom.equations.groups import Group
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.methods.explicit import with_attempt
from holonom.methods.method import (
    SMOOTH_FEATURES,
    Feature,
    JointCoordinates,
    Method,
    Option,
    Stabilization,
)
from holonom.methods.stepper import NO_CONVERGENCE, ROUNDING, Stepper, reach_of
from holonom.system.flow import Flow
from holonom.system.system import System

_MOST_ITERATIONS = 100
_JUMP = 1 / (2 - 2 ** (1 / 3))
_SIXTH = (0.784513610477557264, 0.235573213359358134, -1.17767998417887101)
# Symmetric compositions (Yoshida 1990).
_WEIGHTS = {2: (1.0,), 4: (_JUMP, 1 - 2 * _JUMP, _JUMP), 6: (*_SIXTH, 1 - 2 * sum(_SIXTH), *_SIXTH[::-1])}


class Composition(Function):
    """`work` starts with the substep, the size of the last change of u, and that of u itself."""

    control: Floats
    flow: Flow
    stages: int
    weights: Floats
    begin: Function
    improve: Function
    finish: Function
    work: Floats
    does_work: int
    rate: Floats
    u: Floats
    change: Floats
    last_u: Floats
    last_change: Floats


@kernel
def accelerate(m: Composition, slow: bool) -> None:
    """Anderson's secant step. Near a singular pose the matrix of the start misjudges one direction, or its sign."""
    size, unit, along, square = (
        m.flow.controlled - m.flow.positions,
        shifted(m.flow.unit, m.flow.positions),
        0.0,
        1e-300,
    )
    for i in range(size if slow else 0):
        difference = (m.change[i] - m.last_change[i]) / unit[i]
        along, square = along + difference * m.change[i] / unit[i], square + difference * difference
    for i in range(size):
        m.u[i], m.last_u[i], m.last_change[i] = m.u[i] - along / square * (m.u[i] - m.last_u[i]), m.u[i], m.change[i]


@kernel
def attempt(m: Composition, t: float, y: Floats, out: Floats) -> int:
    works, count, reach = m.flow.controlled, 0, reach_of(m.flow, y)
    copy(y, out, m.flow.size)
    for stage in range(m.stages):
        h = m.work[0] = m.weights[stage] * m.control[0]
        for end in range(2):
            if m.does_work and (end or (stage == 0 and m.control[2])):
                call(m.flow.rate, t, out, m.rate)
            for i in range(works, works + 2 * m.does_work):
                out[i] += h / 2 * m.rate[i]
            if end:
                break
            call(m.begin, t, out, out)
            last, slow = 1e300, False
            for iteration in range(_MOST_ITERATIONS + 1):
                call(m.improve, t, out, out)
                change, floor, count = m.work[1], ROUNDING * (m.work[2] + reach / abs(h)), count + 1
                # To rounding, or the momenta would drift. What stops shrinking near there is noise.
                if change < 0.1 * floor or last <= change < 1e4 * floor:
                    break
                if iteration == _MOST_ITERATIONS or not change < 1e300:
                    return NO_CONVERGENCE
                slow = (slow or change > 0.3 * last) and change > 1e4 * floor
                accelerate(m, slow)
                last = change
            call(m.finish, t, out, out)
            t += h
    return count


class _Programs:
    """They step `y` in place. Their `inputs` are the equations' work, where the saddle-point solve takes place."""

    def __init__(self, system: System, midpoint: bool) -> None:
        self.eq, self.midpoint, self.work = (eq := system.cartesian), midpoint, Allocator("work")
        self.h, self.change, self.reach, self.middle_time, self.end_time = (self.work.take(1) for _ in range(5))
        self.u, self.force, self.rows = (self.work.take(size) for size in (eq.velocities, eq.velocities, eq.rows))
        self.start, self.middle, self.end = (self.work.take(eq.size) for _ in range(3))
        self.x, self.speeds = Place("inputs", eq.x.index), Place("y", eq.positions)

        def caller(stages: list[Stage], out: Place) -> Any:
            target = system.bind(stages)
            return lambda y, t=Place("t", 0): [Call(target, y, out, t)] if stages else []  # noqa: B008

        self.forces = caller(stepping.forces(eq, lambda _, load: load.passive + load.drive), self.force)
        self.gaps, self.slips = (caller(stepping.row_residuals(eq, kind), self.rows) for kind in (True, False))
        self.factor = caller(eq.matrices + eq.saddle.factor(), self.force)
        self.solve = caller(eq.saddle.solve(eq.x) + eq.free_accelerations(), self.force)
        self.rates = caller(eq.frames + eq.row_sides(True), self.force)

    def begin(self) -> list[Stage]:
        eq, clock = self.eq, Reader(1)
        t, h = clock.read(Place("t", 0)), clock.read(self.h)
        stages = clock.block([Store(t + h / 2, self.middle_time), Store(t + h, self.end_time)])
        for state in (self.start, self.middle, self.end):
            stages += each(eq.size, lambda y: y, state, Place("y", 0))
        return stages + each(eq.velocities, lambda v: v, self.u, self.speeds) + self.factor(Place("y", 0))

    def improve(self) -> list[Stage]:
        """One iteration of the first half, with the matrix of its start."""
        eq = self.eq
        stages = self._move() + self._take_forces(self.start, Place("t", 0)) + self._sides(-1)
        stages += self.gaps(self.end, self.end_time) + self.slips(self.middle, self.middle_time)
        reader, steps = Reader(eq.rows), np.arange(eq.rows)
        if eq.rows:
            holonomic = reader.constant(eq.numbering.holonomic.astype(float).tolist())
            residual = reader.read(self.rows + steps) * (holonomic / reader.read(self.h) + (1 - holonomic))
            stages += reader.block([Store(-residual, self.x + (eq.velocities + steps))])
        stages += self.solve(self.start) + each(2, lambda: 0.0, self.change)
        stages += each(eq.velocities, lambda u, change: u + change, self.u, self.u, self.x)
        reader, steps = Reader(eq.velocities), np.arange(eq.velocities)
        per_unit = reader.constant((1 / eq.unit[eq.positions :]).tolist())
        sizes = [
            Store(reader.read(place + steps) * per_unit, at, "max")
            for place, at in ((self.x, self.change), (self.u, self.reach))
        ]
        return stages + reader.block(sizes)

    def finish(self) -> list[Stage]:
        eq = self.eq
        stages = self._move() + self._take_forces(self.end, self.end_time)
        stages += self.factor(self.end, self.end_time) + self.rates(self.end, self.end_time) + self._sides(1)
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
            frame, u, h, stores = group.context.frames[0], self._read(group, self.u), group.reader.read(self.h), []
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
        """The momentum that u lacks, to meet the first half (−1), or to become v₁ in the second (1)."""
        stages = []
        for group in self.eq.nodes:
            frame, data, h = group.context.frames[0], group.context.data, group.reader.read(self.h)
            u, force, size = self._read(group, self.u), self._read(group, self.force), self.eq.layout.dimensions
            gain = tuple((v - own) * (half < 0) for v, own in zip(frame.speeds, u, strict=True))
            lack = [
                *alg.scale(data.mass, gain[:size]),
                *alg.scale(data.inertia[2][2] if frame.turns else 0, gain[size:]),
            ]
            if len(u) == 6:
                (scalar, *e), spin = self._turn(group), alg.apply(data.inertia, u[3:])
                twisting = alg.add(alg.scale(half * (scalar - 1), spin), alg.cross(spin, tuple(e)))
                lack[3:] = alg.add(alg.apply(data.inertia, gain[3:]), twisting)
                if self.midpoint:
                    force = force[:3] + alg.add(
                        force[3:], alg.cross(alg.scale(-half / (1 + scalar), tuple(e)), force[3:])
                    )
            sides = zip(lack, force, group.speed_indices, strict=True)
            stages += group.reader.block([Store(x + h / 2 * f, self.x + index) for x, f, index in sides])
        return stages


def _build(midpoint: bool, system: System, flow: Flow, options: dict[str, Any]) -> Stepper:
    programs, weights = _Programs(system, midpoint), _WEIGHTS[options.get("order", 2)]
    m = Composition(code=compiled(attempt), flow=flow, stages=len(weights), weights=weights, rate=np.zeros(flow.size))
    m.work, m.does_work = np.zeros(programs.work.size), stepping.does_work(system.cartesian)
    m.u, m.change = m.work[programs.u.index :], system.equations.work[programs.x.index :]
    m.last_u, m.last_change = np.zeros((2, system.equations.velocities))
    m.begin, m.improve, m.finish = (
        system.bind(stages, m.work, system.equations.work)
        for stages in (programs.begin(), programs.improve(), programs.finish())
    )
    return with_attempt(flow, m)


_OPTIONS = {"order": Option("by composition of steps", choices=(2, 4, 6))}
GEOMETRIC_METHODS = tuple(
    Method(
        name,
        "geometric",
        (2, 2, 2),
        False,
        partial(_build, midpoint),
        _OPTIONS,
        honours=SMOOTH_FEATURES - {Feature.ARMATURE},
        joint_coordinates=JointCoordinates.NEVER,
        stabilization=Stabilization.BUILT_IN,
        solves_odes=False,
        needs_only_flow=False,
    )
    for name, midpoint in (("rattle", False), ("variational", True))
)
