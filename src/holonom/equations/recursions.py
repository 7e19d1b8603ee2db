"""Featherstone's recursions (Rigid Body Dynamics Algorithms, 2008), in each link's own axes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from holonom.codegen.symbols import Scalar
from holonom.equations.kinematics import REST, Motion, Moving, Spatial, along, plus, power
from holonom.equations.tree import Link
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Mat, Vec


class Inertia(NamedTuple):
    """The spatial inertia [A B; Bᵀ C]."""

    a: Mat
    b: Mat
    c: Mat

    @classmethod
    def of(cls, link: Link) -> "Inertia":
        skew = tuple(alg.cross(axis, link.moment) for axis in alg.IDENTITY)
        return cls(link.inertia, skew, alg.diagonal((link.mass,) * 3))

    def times(self, motion: Spatial) -> Spatial:
        w, u = motion
        return alg.add(alg.apply(self.a, w), alg.apply(self.b, u)), alg.add(
            alg.unapply(self.b, w), alg.apply(self.c, u)
        )

    def plus(self, other: "Inertia") -> "Inertia":
        return Inertia(*map(alg.add_matrices, self, other))

    def inward(self, moving: Moving) -> "Inertia":
        """In the parent's terms. With r the reach, B ← B + r× C and A ← A + r× Bᵀ − (B + r× C) r×."""
        a, c = (_symmetric(alg.rotate_tensor(moving.turn, block)) for block in (self.a, self.c))
        b, r = alg.rotate_tensor(moving.turn, self.b), moving.reach
        shifted = alg.add_matrices(b, alg.transpose(tuple(alg.cross(r, column) for column in c)))
        left, right = (tuple(alg.cross(r, row) for row in block) for block in (b, shifted))
        return Inertia(_symmetric(alg.add_matrices(a, alg.add_matrices(alg.transpose(left), right))), shifted, c)

    def without(self, u: Spatial, scaled: Spatial) -> "Inertia":
        """Less u scaledᵀ."""
        pairs = ((self.a, u[0], scaled[0]), (self.b, u[0], scaled[1]), (self.c, u[1], scaled[1]))
        a, b, c = (
            tuple(alg.sub(row, alg.scale(x, right)) for row, x in zip(m, left, strict=True)) for m, left, right in pairs
        )
        return Inertia(_symmetric(a), b, _symmetric(c))

    def cleared(self, column: Spatial) -> "Inertia":
        """Nothing resists along a joint once it is free. For a joint along an axis, that is a row of known zeros."""
        entries = [*column[0], *column[1]]
        used = [k for k, x in enumerate(entries) if not alg.is_zero(x)]
        if len(used) != 1:
            return self

        def block(matrix: Mat, first_row: int, first_column: int) -> Mat:
            return tuple(
                tuple(0.0 if used[0] in (i, j) else x for j, x in enumerate(row, first_column))
                for i, row in enumerate(matrix, first_row)
            )

        return Inertia(block(self.a, 0, 0), block(self.b, 0, 3), block(self.c, 3, 3))


def _symmetric(m: Mat) -> Mat:
    """Built from the upper triangle, so that the work for the lower one falls away."""
    return tuple(tuple(m[min(i, j)][max(i, j)] for j in range(3)) for i in range(3))


def _bias_force(moving: Moving, applied: Spatial) -> Spatial:
    """v ×* I v, less what is applied."""
    (w, u), (angular, linear) = moving.velocity, Inertia.of(moving.link).times(moving.velocity)
    torque = alg.add(alg.cross(w, angular), alg.cross(u, linear))
    return alg.sub(torque, applied[0]), alg.sub(alg.cross(w, linear), applied[1])


def forward_dynamics(
    motion: Motion, gravity: Vec, applied: Mapping[int, Spatial], efforts: Sequence[Scalar], armature: Sequence[Scalar]
) -> list[Scalar]:
    """v', by the articulated-body algorithm. The speeds of a ball joint are freed one after the other."""
    links = motion.links[:-1]
    inertias = [Inertia.of(moving.link) for moving in links]
    forces = [_bias_force(moving, applied.get(i, REST)) for i, moving in enumerate(links)]
    pivots: dict[int, tuple[Spatial, Scalar]] = {}
    for i, moving in reversed(list(enumerate(links))):
        inertia, force, parent = inertias[i], forces[i], moving.link.parent
        for speed, column in reversed(list(enumerate(moving.columns, moving.link.v))):
            u = inertia.times(column)
            mobility = 1 / (power(column, u) + armature[speed])
            scaled, effort = along([u], [mobility]), efforts[speed] - power(column, force)
            pivots[speed] = (scaled, alg.times(effort, mobility))
            inertia, force = inertia.without(u, scaled), plus(force, along([scaled], [effort]))
            inertia = inertia.cleared(column) if alg.is_zero(armature[speed]) else inertia
        if parent >= 0:
            inertias[parent] = inertias[parent].plus(inertia.inward(moving))
            forces[parent] = plus(forces[parent], moving.inward(plus(force, inertia.times(moving.bias))))
    rates, accelerations = [], [(alg.ZERO, alg.scale(-1.0, gravity))] * (len(links) + 1)
    for i, moving in enumerate(links):
        acceleration = plus(moving.outward(accelerations[moving.link.parent]), moving.bias)
        for speed, column in enumerate(moving.columns, moving.link.v):
            scaled, free = pivots[speed]
            rates.append(free - power(acceleration, scaled))
            acceleration = plus(acceleration, along([column], [rates[-1]]))
        accelerations[i] = acceleration
    return rates


def joint_forces(motion: Motion, forces: Mapping[int, Spatial]) -> dict[int, Scalar]:
    """Jᵀ f: what forces on links come to along each speed that carries them."""
    carried, found = dict(forces), dict[int, Scalar]()
    for i in range(max(carried, default=-1), -1, -1):
        if i in carried:
            moving, parent = motion.links[i], motion.links[i].link.parent
            found |= {k: power(column, carried[i]) for k, column in enumerate(moving.columns, moving.link.v)}
            if parent >= 0:
                carried[parent] = plus(carried.get(parent, REST), moving.inward(carried[i]))
    return found


def inverse_dynamics(
    motion: Motion, gravity: Vec, applied: Mapping[int, Spatial], rates: Sequence[Scalar]
) -> list[Scalar]:
    """The efforts that give v' = `rates`, by the recursive Newton-Euler algorithm."""
    accelerations = motion.accelerations(rates, alg.scale(-1.0, gravity))
    forces = {
        i: plus(Inertia.of(moving.link).times(accelerations[i]), _bias_force(moving, applied.get(i, REST)))
        for i, moving in enumerate(motion.links[:-1])
    }
    found = joint_forces(motion, forces)
    return [found[k] for k in range(len(rates))]


def mass_matrix(motion: Motion) -> dict[tuple[int, int], Scalar]:
    """The lower triangle of M, by the composite-rigid-body algorithm."""
    links, entries = motion.links[:-1], dict[tuple[int, int], Scalar]()
    composites = [(moving.link.mass, moving.link.moment, moving.link.inertia) for moving in links]
    for i, moving in reversed(list(enumerate(links))):
        mass, moment, inertia = composites[i]
        for speed, (w, u) in enumerate(moving.columns, moving.link.v):
            torque = alg.add(alg.apply(inertia, w), alg.cross(moment, u))
            found = joint_forces(motion, {i: (torque, alg.sub(alg.scale(mass, u), alg.cross(moment, w)))})
            entries |= {(speed, other): value for other, value in found.items() if other <= speed}
        if (parent := moving.link.parent) >= 0:
            r, turned = moving.reach, alg.apply(moving.turn, moment)
            # About the parent's origin the inertia gains 2 (r·g) 1 − r gᵀ − g rᵀ, with g = h + m r / 2.
            g = alg.add(turned, alg.scale(mass / 2, r))
            cross_terms = tuple(alg.add(alg.scale(-r[k], g), alg.scale(-g[k], r)) for k in range(3))
            gain = alg.add_matrices(alg.diagonal((2 * alg.dot(r, g),) * 3), cross_terms)
            inertia = _symmetric(alg.add_matrices(alg.rotate_tensor(moving.turn, inertia), gain))
            own = composites[parent]
            moment = alg.add(own[1], alg.add(turned, alg.scale(mass, r)))
            composites[parent] = (own[0] + mass, moment, alg.add_matrices(own[2], inertia))
    return entries
