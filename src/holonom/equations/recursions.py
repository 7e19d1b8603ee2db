"""Featherstone's recursions (Rigid Body Dynamics Algorithms, 2008), in each link's own frame.

Sums are written to add one product at a time, so that each term is one fused multiply-add.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from holonom.codegen.symbols import Scalar
from holonom.equations.kinematics import REST, Motion, Moving, Spatial, plus, power, scaled
from holonom.equations.tree import LinkMass
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Mat, Vec
from holonom.linalg.rotations import Rotation


class Inertia(NamedTuple):
    """The spatial inertia [A B; Bᵀ C]."""

    a: Mat
    b: Mat
    c: Mat

    @classmethod
    def of(cls, rigid: LinkMass) -> "Inertia":
        skew = tuple(alg.cross(axis, rigid.moment) for axis in alg.IDENTITY)
        return cls(rigid.inertia, skew, alg.diagonal((rigid.mass,) * 3))

    def times(self, motion: Spatial, onto: Spatial = REST) -> Spatial:
        """onto + I motion."""
        angular, linear = motion
        torque = alg.add_applied(alg.add_applied(onto[0], self.a, angular), self.b, linear)
        force = alg.add_applied(alg.add_applied(onto[1], alg.transpose(self.b), angular), self.c, linear)
        return torque, force

    def plus(self, other: "Inertia") -> "Inertia":
        return Inertia(*map(alg.add_matrices, self, other))

    def rotated(self, rotation: Rotation) -> "Inertia":
        return Inertia(rotation.symmetric_tensor(self.a), rotation.tensor(self.b), rotation.symmetric_tensor(self.c))

    def shifted(self, r: Vec) -> "Inertia":
        """About the point from which r leads to the present one: B ← B + r× C and A ← A + r× Bᵀ − (B + r× C) r×."""
        b = alg.transpose(tuple(alg.add_cross(x, r, y) for x, y in zip(alg.transpose(self.b), self.c, strict=True)))
        a = alg.transpose(tuple(alg.add_cross(x, r, y) for x, y in zip(self.a, self.b, strict=True)))
        a = tuple(alg.add_cross(x, r, y) for x, y in zip(a, b, strict=True))
        return Inertia(alg.symmetric(a), b, self.c)

    def without(self, left: Spatial, right: Spatial) -> "Inertia":
        """I − left rightᵀ, for two parallel vectors."""

        def block(matrix: Mat, x: Vec, y: Vec) -> Mat:
            return tuple(alg.sub(row, alg.scale(factor, y)) for row, factor in zip(matrix, x, strict=True))

        a, c = block(self.a, left[0], right[0]), block(self.c, left[1], right[1])
        return Inertia(alg.symmetric(a), block(self.b, left[0], right[1]), alg.symmetric(c))

    def cleared(self, freed: int) -> "Inertia":
        """With zeros in one of its six rows and columns."""

        def block(matrix: Mat, first_row: int, first_column: int) -> Mat:
            return tuple(
                tuple(0.0 if freed in (i, j) else x for j, x in enumerate(row, first_column))
                for i, row in enumerate(matrix, first_row)
            )

        return Inertia(block(self.a, 0, 0), block(self.b, 0, 3), block(self.c, 3, 3))


class Pivot(NamedTuple):
    """One speed's rate is `free` − `coupling` · a, with a the link's acceleration while that speed is held."""

    coupling: Spatial
    free: Scalar


def bias_force(rigid: LinkMass, spin: Vec, applied: Spatial) -> Spatial:
    """(ω × I ω, ω × (ω × m c)), less what is applied."""
    torque, force = scaled(-1.0, applied)
    torque = alg.add_cross(torque, spin, alg.apply(rigid.inertia, spin))
    return torque, alg.add_cross(force, spin, alg.cross(spin, rigid.moment))


def free_speed(
    inertia: Inertia, force: Spatial, column: Spatial, effort: Scalar, armature: Scalar
) -> tuple[Inertia, Spatial, Pivot]:
    """Let one speed go. With U = I s and D = sᵀ U + armature: I ← I − U Uᵀ / D, and p ← p + U (τ − sᵀ p) / D."""
    momentum = inertia.times(column)
    # CasADi turns each product with 1 / D back into a division, which is several times as slow. It leaves −1 / D alone.
    mobility = -(-1 / alg.plus(power(column, momentum), armature))
    coupling = scaled(mobility, momentum)
    unbalanced = alg.minus(effort, power(column, force))
    inertia = inertia.without(momentum, coupling)
    force = plus(force, scaled(unbalanced, coupling))
    entries = (*column[0], *column[1])
    used = [k for k, x in enumerate(entries) if not alg.is_zero(x)]
    if len(used) == 1 and alg.is_number(entries[used[0]]) and alg.is_zero(armature):
        # Along a coordinate axis the results are known: nothing resists, and only the effort is handed on.
        inertia = inertia.cleared(used[0])
        force = _with_entry(force, used[0], alg.times(1 / entries[used[0]], effort))
        coupling = _with_entry(coupling, used[0], 1 / entries[used[0]])
    return inertia, force, Pivot(coupling, alg.times(unbalanced, mobility))


def _with_entry(vector: Spatial, index: int, value: Scalar) -> Spatial:
    entries = [*vector[0], *vector[1]]
    entries[index] = value
    return tuple(entries[:3]), tuple(entries[3:])


def _in_parent(moving: Moving, inertia_J: Inertia) -> Inertia:
    inertia = inertia_J.shifted(moving.reach)
    for tilt in reversed(moving.frame.tilts):
        inertia = inertia.rotated(tilt)
    return inertia


def handed_on(moving: Moving, inertia: Inertia, force: Spatial) -> tuple[Inertia, Spatial]:
    """The inertia and the applied force that the parent feels of a link whose speeds are freed."""
    inertia_J = inertia.rotated(moving.turn)
    force_J = inertia_J.times(moving.bias, onto=(moving.turn.apply(force[0]), moving.turn.apply(force[1])))
    return _in_parent(moving, inertia_J), scaled(-1.0, moving.across(force_J))


def accelerated(moving: Moving, of_parent: Spatial, pivots: Sequence[Pivot]) -> tuple[Spatial, list[Scalar]]:
    """A link's acceleration, and the rates of its speeds."""
    acceleration, rates = moving.outward(of_parent, moving.bias), []
    for (coupling, free), column in zip(pivots, moving.columns, strict=True):
        rates.append(alg.minus(free, power(acceleration, coupling)))
        acceleration = plus(acceleration, scaled(rates[-1], column))
    return acceleration, rates


def forward_dynamics(
    motion: Motion, gravity: Vec, applied: Mapping[int, Spatial], efforts: Sequence[Scalar], armature: Sequence[Scalar]
) -> list[Scalar]:
    """v', by the articulated-body algorithm. The speeds of a ball joint are freed one after the other."""
    links, masses = motion.links, motion.tree.masses
    inertias = [Inertia.of(rigid) for rigid in masses]
    spins = [moving.spin for moving in links]
    handed = [applied.get(i, REST) for i in range(len(links))]  # from outside, and from the links beyond
    pivots: dict[int, Pivot] = {}
    for i, moving in reversed(list(enumerate(links))):
        inertia, force = inertias[i], bias_force(masses[i], spins[i], handed[i])
        for k, column in reversed(list(zip(moving.link.speeds, moving.columns, strict=True))):
            inertia, force, pivots[k] = free_speed(inertia, force, column, efforts[k], armature[k])
        if (parent := moving.link.parent) >= 0:
            inertia, force = handed_on(moving, inertia, force)
            inertias[parent] = inertias[parent].plus(inertia)
            handed[parent] = plus(handed[parent], force)
    rates = []
    accelerations = [(alg.ZERO, alg.scale(-1.0, gravity))] * (len(links) + 1)
    for i, moving in enumerate(links):
        own_pivots = [pivots[k] for k in moving.link.speeds]
        accelerations[i], own_rates = accelerated(moving, accelerations[moving.link.parent], own_pivots)
        rates += own_rates
    return rates


def joint_forces(motion: Motion, forces: Mapping[int, Spatial]) -> dict[int, Scalar]:
    """Jᵀ f: what forces on links come to along each speed that carries them."""
    carried = dict(forces)
    found: dict[int, Scalar] = {}
    for i in range(max(carried, default=-1), -1, -1):
        if i in carried:
            moving = motion.links[i]
            found |= {k: power(column, carried[i]) for k, column in enumerate(moving.columns, moving.link.v)}
            if (parent := moving.link.parent) >= 0:
                carried[parent] = plus(carried.get(parent, REST), moving.inward(carried[i]))
    return found


def inverse_dynamics(
    motion: Motion, gravity: Vec, applied: Mapping[int, Spatial], rates: Sequence[Scalar]
) -> list[Scalar]:
    """The efforts that give v' = `rates`, by the recursive Newton-Euler algorithm."""
    accelerations = motion.accelerations(rates, alg.scale(-1.0, gravity))
    forces = {}
    for i, (moving, rigid) in enumerate(zip(motion.links, motion.tree.masses, strict=True)):
        forces[i] = Inertia.of(rigid).times(accelerations[i], onto=bias_force(rigid, moving.spin, applied.get(i, REST)))
    found = joint_forces(motion, forces)
    return [found[k] for k in range(len(rates))]


def mass_matrix(motion: Motion) -> dict[tuple[int, int], Scalar]:
    """The lower triangle of M, by the composite-rigid-body algorithm."""
    entries: dict[tuple[int, int], Scalar] = {}
    composites = list(motion.tree.masses)
    for i, moving in reversed(list(enumerate(motion.links))):
        for speed, column in enumerate(moving.columns, moving.link.v):
            found = joint_forces(motion, {i: Inertia.of(composites[i]).times(column)})
            entries |= {(speed, other): value for other, value in found.items() if other <= speed}
        if (parent := moving.link.parent) >= 0:
            composites[parent] = _joined(composites[parent], moving, composites[i])
    return entries


def _joined(parent: LinkMass, moving: Moving, child: LinkMass) -> LinkMass:
    """The two as one rigid body. About the parent's origin I gains 2 (r·g) 1 − r gᵀ − g rᵀ, with g = m c + m r / 2."""
    r, moment_J = moving.reach, moving.turn.apply(child.moment)
    g = alg.add(moment_J, alg.scale(child.mass / 2, r))
    inertia = moving.turn.symmetric_tensor(child.inertia)
    # The same gain is −r× g× − g× r×, in which nothing cancels on the diagonal.
    for left, right in ((r, g), (g, r)):
        rows = zip(inertia, alg.IDENTITY, strict=True)
        inertia = tuple(alg.add_cross(row, left, alg.cross(unit, right)) for row, unit in rows)
    inertia = alg.symmetric(inertia)
    for tilt in reversed(moving.frame.tilts):
        inertia = tilt.symmetric_tensor(inertia)
    moment = moving.to_parent(alg.add(moment_J, alg.scale(child.mass, r)))
    return LinkMass(parent.mass + child.mass, alg.add(parent.moment, moment), alg.add_matrices(parent.inertia, inertia))
