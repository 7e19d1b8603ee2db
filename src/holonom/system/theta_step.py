"""The generated code of Moreau and Jean's θ-step in joint coordinates, all but its contacts.

    q* = q + θ h v,    A Δv = h f(q*) + Jᵀ λ,    q⁺ = q + h (v + θ Δv),    A = M + θ h C + θ² h² K = Lᵀ D L

The unknown is z = D^½ L Δv. In it the metric is Euclid's, and an impulse λ adds Y λ, with Y = D^−½ L⁻ᵀ Jᵀ.
The forces are taken at the speeds v + δ, where δ is the last step's θ Δv. That gives the second order in flight for one
evaluation. All three programs take the state as `y`, and share one table as `out`.

After an impact that was taken early, the positions move by a further 2 θ h times `catch_up` from this q* to the next.
That closes the gap which was still left. An overlap is undone so too, and leaves no speed. Of that move, θ h times
`put_off` is left to the next step.
"""

from collections.abc import Iterable, Mapping, Sequence

import casadi as ca
import numpy as np

from holonom.codegen.inlining import View, run_on_symbols
from holonom.codegen.program import Allocator, Memory, Place, Recursion
from holonom.codegen.structs import aligned
from holonom.codegen.symbols import Scalar, is_number, is_zero
from holonom.equations import gains
from holonom.equations.formulation import turned_by
from holonom.equations.gains import Gain, Sparse
from holonom.equations.joint_space import JointSpace
from holonom.equations.kinematics import REST, Motion, Spatial, plus, scaled
from holonom.equations.state import indices
from holonom.linalg import algebra as alg
from holonom.linalg.tree_factors import NO_PARENT, TreeFactors, expanded
from holonom.parts.terms import TINY
from holonom.system.joint_system import JointSystem

_Kept = Place | float  # a value that one program hands to the next: where it lies in the table, or the number itself


class ThetaStep:
    """`radii` say how far each node's shapes extend from its centre.

    With no `theta` it is ½, but for a joint whose damper is so stiff that its speed would then ring from step to step.
    """

    def __init__(self, system: JointSystem, radii: np.ndarray, theta: float | None) -> None:
        assert isinstance(system.equations, JointSpace)
        self._eq = eq = system.equations
        self._radii = radii.tolist()
        self._stops_ringing = theta is None
        self.theta = 0.5 if theta is None else theta
        self._table = table = Allocator("out")
        self._numbers: dict[int, float] = {}  # the entries that never change
        self._kept_at: dict[int, Place] = {}  # by a symbol's hash

        speeds, nodes, stops = eq.velocities, eq.mechanism.node_count + 1, eq.layout.stops
        # What the kernels read and write. The fields of `TreeRows` say what each is. The ground's row comes first.
        sizes = {"h": 1, "z": speeds, "lead": speeds, "change": speeds, "catch_up": speeds, "put_off": speeds}
        sizes |= {"axes": 6 * speeds, "inverse_roots": speeds}
        sizes |= {"frames": 12 * nodes, "speeds": nodes, "twists_before": 6 * nodes, "twists_after": 6 * nodes}
        sizes |= {"stop_gaps": stops, "stops_before": 3 * stops, "stops_after": stops}
        sizes |= {"loop_rows": eq.rows * speeds, "loop_sides": eq.rows, "contact_work": 1}
        self._places = {name: table.take(size) for name, size in sizes.items()}
        self._numbers |= enumerate(np.eye(3).ravel().tolist(), self._places["frames"].index + 3)

        self.prepare = system.compile([Recursion(self._prepare)])
        self.respond = system.compile([Recursion(self._respond)])
        self.finish = system.compile([Recursion(self._finish)])
        self.table = aligned(table.size + 1)
        self.table[list(self._numbers)] = list(self._numbers.values())

    def view(self, name: str) -> np.ndarray:
        return self.table[self._places[name].index :]

    @property
    def carriers(self) -> list[int]:
        """For each speed, the one before it on the way to the ground."""
        links = self._eq.tree.links
        return [self._last_speed(link.parent) if k == link.v else k - 1 for link in links for k in link.speeds]

    @property
    def last_speeds(self) -> list[int]:
        """For each node, the outermost speed that moves it."""
        return [self._last_speed(link) for link in self._eq.tree.link_of[:-1]]

    def _last_speed(self, link: int) -> int:
        return self._eq.tree.links[link].speeds[-1] if link >= 0 else NO_PARENT

    # The three programs.

    def _prepare(self, memory: Memory) -> None:
        """Move y to q*, and work out the factors, z with no contact, and all that the contacts need of the pose."""
        eq, h = self._eq, self._read(memory, "h", 1)[0]
        speeds = indices(eq.state.speeds)
        v = [memory["y"][k] for k in speeds]
        lead = self._read(memory, "lead", len(v))
        put_off = self._read(memory, "put_off", len(v))
        self._move(memory, [self.theta * h * (speed + more) for speed, more in zip(v, put_off, strict=True)])
        # The forces of contact are no inputs here.
        memory["inputs"].update(dict.fromkeys(range(eq.layout.applied.index, eq.layout.efforts.index), 0.0))
        memory["y"].update((k, speed + more) for k, speed, more in zip(speeds, v, lead, strict=True))
        run_on_symbols(eq.motion_equations(), memory)

        sides = View(memory, eq.solution)
        impulse = {k: alg.times(h, sides[k]) for k in range(len(v))}
        matrix, loop_rows = self._entries(memory)
        factors = self._factor(memory, matrix, impulse, h, lead)
        free = factors.reduced(impulse)
        self._write(memory, "z", free)
        self._write(memory, "inverse_roots", factors.inverse_roots)
        self._describe_factors(memory, factors)
        mask = View(memory, eq.mask_place)
        reduced_rows = (alg.scale(mask[i], tuple(factors.reduced(row))) for i, row in enumerate(loop_rows))
        self._write(memory, "loop_rows", (x for row in reduced_rows for x in row))
        self._write(memory, "loop_sides", (mask[i] * h * sides[len(v) + i] for i in range(eq.rows)))
        self._free = [self._keep(memory, x) for x in free] if self._has_motions() else []
        self._describe_pose(memory, memory["motion"], v)
        self._describe_stops(memory, factors, v)
        for k in speeds:
            del memory["y"][k]

    def _respond(self, memory: Memory) -> None:
        """The speeds that z gives, as the nodes' twists and the stops' normal velocities."""
        eq = self._eq
        rows = [self._fetch_all(memory, row) for row in self._factor_rows]
        size = eq.velocities
        change = expanded(rows, self._read(memory, "inverse_roots", size), self._read(memory, "z", size))
        self._write(memory, "change", change)
        after = [memory["y"][k] + x for k, x in zip(indices(eq.state.speeds), change, strict=True)]
        axes = self._read(memory, "axes", 6 * size)
        own = [(tuple(axes[6 * k : 6 * k + 3]), tuple(axes[6 * k + 3 : 6 * k + 6])) for k in range(size)]
        self._write(memory, "twists_after", self._twists(own, after))
        normals = (
            alg.plus(self._fetch(memory, at_rest), _dot(self._fetch_all(memory, row), after))
            for row, at_rest in self._stop_normals
        )
        self._write(memory, "stops_after", normals)

    def _finish(self, memory: Memory) -> None:
        """Take y to the end of the step, with the Δv of the last response, and add the work of drives and dampers."""
        eq, y, h = self._eq, memory["y"], self._read(memory, "h", 1)[0]
        speeds = indices(eq.state.speeds)
        v = [y[k] for k in speeds]
        change, catch_up, put_off = (self._read(memory, name, len(v)) for name in ("change", "catch_up", "put_off"))
        lead = [self.theta * x for x in change]
        mean = [speed + more for speed, more in zip(v, lead, strict=True)]
        caught_up = [2 * whole - later for whole, later in zip(catch_up, put_off, strict=True)]
        moves = zip(v, change, caught_up, strict=True)
        self._move(memory, [h * ((1 - self.theta) * speed + self.theta * (x + more)) for speed, x, more in moves])
        y.update((k, speed + x) for k, speed, x in zip(speeds, v, change, strict=True))
        self._write(memory, "lead", lead)

        travel = [speed + 2 * self.theta * more for speed, more in zip(mean, catch_up, strict=True)]
        works = [_dot(self._fetch_all(memory, impulse), travel) for impulse in self._working]
        for row, *coefficients in self._implicit:
            line = self._fetch_all(memory, row)
            for k, coefficient in enumerate(coefficients):
                lost = alg.times(self._fetch(memory, coefficient), _dot(line, change))
                works[k] = alg.minus(works[k], alg.times(lost, _dot(line, mean)))
        if self._free:
            works[0] += self._work_of_motions(memory, mean)
        for place, work in zip(indices(eq.state.work), works, strict=True):
            y[place] = alg.plus(y[place], work)

    def _work_of_motions(self, memory: Memory, mean: Sequence[Scalar]) -> Scalar:
        """All impulses do the work (D^½ L v̄) · (z − z_free). What the contacts don't do, the rows do."""
        roots, z = (self._read(memory, name, len(mean)) for name in ("inverse_roots", "z"))
        work = -self._read(memory, "contact_work", 1)[0]
        for k, row in enumerate(self._factor_rows):
            reduced = (mean[k] + _dot(self._fetch_all(memory, row), mean)) / roots[k]
            work += reduced * (z[k] - self._fetch(memory, self._free[k]))
        return work

    # The parts of `prepare`.

    def _entries(self, memory: Memory) -> tuple[dict[tuple[int, int], Scalar], list[Sparse]]:
        """The lower triangle of M, and the rows of G."""
        entries, size = self._eq.saddle.entries, self._eq.velocities
        values = View(memory, entries.values)
        mass, rows = {}, [Sparse() for _ in range(entries.rows)]
        for k, (a, b) in enumerate(zip(entries.a.tolist(), entries.b.tolist(), strict=True)):
            if a < size:
                mass[a, b] = values[k]
            else:
                rows[a - size][b] = values[k]
        return mass, rows

    def _factor(
        self, memory: Memory, matrix: dict[tuple[int, int], Scalar], impulse: Sparse, h: Scalar, lead: Sequence[Scalar]
    ) -> TreeFactors:
        """Add the gains to the matrix and factor it. Dampers give `impulse` back what they took at the speeds δ."""
        eq, span = self._eq, self.theta * h
        found = gains.gains(eq, memory)
        shares = (gains.share_of_forces(eq, kind, memory) for kind in ("drive", "damper"))
        working = [{k: alg.times(h, force) for k, force in share.items()} for share in shares]
        own_damping: Sparse = {}  # h C of the loads that act along one speed alone
        for gain in found:
            damping = alg.plus(gain.damping, gain.drive_damping)
            weight = alg.times(span * span, alg.plus(gain.stiffness, gain.drive_stiffness))
            if self._is_on_one_speed(gain):
                ((k, slope),) = gain.row.items()
                own_damping[k] = alg.plus(own_damping.get(k, 0.0), alg.times(h, alg.times(slope * slope, damping)))
            else:
                weight = alg.plus(weight, alg.times(span, damping))
            _add_outer(matrix, weight, gain.row)
            for share, own in zip(working, (gain.drive_damping, gain.damping), strict=True):
                given_back = alg.times(alg.times(h, own), _dot(gain.row, lead))
                _add_multiple(share, given_back, gain.row)
                _add_multiple(impulse, given_back, gain.row)
        spans: Sparse = {}  # θ h of each of those

        def pivot(k: int, inertia: Scalar) -> Scalar:
            """With a pivot of h C, the speed settles in one step."""
            if is_zero(own_damping.get(k, 0.0)):
                return inertia
            raised = ca.fmax(inertia + self.theta * own_damping[k], own_damping[k])
            spans[k] = h * ca.fmax(self.theta, 1 - inertia / (own_damping[k] + TINY))
            return raised

        factors = TreeFactors(eq.velocities, matrix, pivot)
        self._working = [self._keep_all(memory, share) for share in working]
        self._implicit = []  # each gain's row, and what its drive and its damper lose for a unit of row · Δv
        for gain in found:
            own_span = spans.get(next(iter(gain.row)), span) if self._is_on_one_speed(gain) else span
            drive = alg.plus(alg.times(own_span, gain.drive_damping), alg.times(span * span, gain.drive_stiffness))
            damper = alg.times(own_span, gain.damping)
            if not (is_zero(drive) and is_zero(damper)):
                kept = (self._keep_all(memory, gain.row), self._keep(memory, drive), self._keep(memory, damper))
                self._implicit.append(kept)
        return factors

    def _is_on_one_speed(self, gain: Gain) -> bool:
        return self._stops_ringing and len(gain.row) == 1

    def _has_motions(self) -> bool:
        timed = (x for group in self._eq.parts if group.rates for x in group.at_rest(group.rates))
        return not all(map(is_zero, timed))

    def _describe_factors(self, memory: Memory, factors: TreeFactors) -> None:
        self.parents = factors.parent
        self.factor_columns = [list(row) for row in factors.rows]
        ratios = [ratio for row in factors.rows for ratio in row.values()]
        self._places["factors"] = self._table.take(len(ratios))
        self._write(memory, "factors", ratios)
        self._factor_rows = [self._keep_all(memory, row) for row in factors.rows]

    def _describe_pose(self, memory: Memory, motion: Motion, v: Sequence[Scalar]) -> None:
        axes: list[Spatial] = []
        for moving in motion.links:
            for angular, linear in moving.columns:
                spin = alg.apply(moving.rotation, angular)
                axes.append((spin, alg.add_cross(alg.apply(moving.rotation, linear), moving.origin, spin)))
        self._write(memory, "axes", (x for spin, linear in axes for x in (*spin, *linear)))
        twists = self._twists(axes, v)
        self._write(memory, "twists_before", twists)
        for node, radius in enumerate(self._radii):
            link = motion.carrier(node, "rotation", "origin")
            center = alg.pad(motion.center(node))
            turns = self._eq.layout.is_body[node]
            rotation = alg.product(link.rotation, motion.tree.seats[node].rotation) if turns else alg.IDENTITY
            self._write(memory, "frames", (*center, *sum(alg.transpose(rotation), ())), 12 * (node + 1))
            spin, linear = (tuple(twists[6 * (node + 1) + k :][:3]) for k in (0, 3))
            velocity = alg.add_cross(linear, spin, center)
            # |v| + |ω| r is at most this.
            square = alg.plus(alg.dot(velocity, velocity), alg.times(radius * radius, alg.dot(spin, spin)))
            self._write(memory, "speeds", [alg.sqrt(alg.times(2.0, square))], node + 1)

    def _twists(self, axes: Sequence[Spatial], v: Sequence[Scalar]) -> list[Scalar]:
        """Σ axis · speed along each node's way to the ground, and first the ground's own."""
        found = {NO_PARENT: REST}
        for k, carrier in enumerate(self.carriers):
            found[k] = plus(found[carrier], scaled(v[k], axes[k]))
        return [x for k in (NO_PARENT, *self.last_speeds) for part in found[k] for x in part]

    def _describe_stops(self, memory: Memory, factors: TreeFactors, v: Sequence[Scalar]) -> None:
        eq = self._eq
        found: dict[int, tuple[Scalar, list[Scalar], list[Sparse]]] = {}
        for group in (group for group in eq.parts if group.terms.stops):
            for k, (gap, rates) in enumerate(group.terms.stops):
                slopes = [x for rate in rates for x in group.generalized([(1.0, rate)])]
                size = len(group.speed_indices)
                for i, own in enumerate(gains.instances(group, [gap, *group.at_rest(rates), *slopes], memory)):
                    rows = [gains.on_tree(eq, group, i, own[4 + size * j :][:size], memory) for j in range(3)]
                    found[eq.layout.first_stop[group.elements[i].path] + k] = (own[0], own[1:4], rows)
        self.stop_supports, self._stop_normals, jacobians = [], [], []
        for index, (gap, at_rest, rows) in sorted(found.items()):
            support = factors.support([k for row in rows for k in row])
            self.stop_supports.append(support)
            jacobians += [row.get(k, 0.0) for k in support for row in rows]
            self._write(memory, "stop_gaps", [gap], index)
            before = (alg.plus(own, _dot(row, v)) for own, row in zip(at_rest, rows, strict=True))
            self._write(memory, "stops_before", before, 3 * index)
            self._stop_normals.append((self._keep_all(memory, rows[0]), self._keep(memory, at_rest[0])))
        self._places["stop_jacobians"] = self._table.take(len(jacobians))
        self._write(memory, "stop_jacobians", jacobians)

    def _move(self, memory: Memory, moves: Sequence[Scalar]) -> None:
        """q ← q ⊕ moves."""
        y = memory["y"]
        for link in self._eq.tree.links:
            q, move = tuple(y[k] for k in link.positions), tuple(moves[k] for k in link.speeds)
            y.update(enumerate(turned_by(q, move) if link.kind == "ball" else (q[0] + move[0],), link.q))

    # The table. A number is put in once, and later programs take it as a literal.

    def _write(self, memory: Memory, name: str, values: Iterable[Scalar], offset: int = 0) -> None:
        for index, value in enumerate(values, self._places[name].index + offset):
            if is_number(value) and name not in _CHANGED_BY_KERNELS:
                self._numbers[index] = value
                continue
            memory["out"][index] = value
            if name == "factors":
                self._kept_at[value.element_hash()] = Place("out", index)

    def _read(self, memory: Memory, name: str, size: int) -> list[Scalar]:
        first = self._places[name].index
        return [self._numbers[k] if k in self._numbers else memory["out"][k] for k in range(first, first + size)]

    def _keep(self, memory: Memory, value: Scalar) -> _Kept:
        if is_number(value):
            return float(value)
        place = self._kept_at.get(value.element_hash())
        if place is None or memory["out"].get(place.index) is not value:
            place = self._table.take(1)
            memory["out"][place.index] = value
        return place

    def _keep_all(self, memory: Memory, vector: Sparse) -> dict[int, _Kept]:
        return {k: self._keep(memory, value) for k, value in vector.items()}

    def _fetch(self, memory: Memory, kept: _Kept) -> Scalar:
        return memory["out"][kept.index] if isinstance(kept, Place) else kept

    def _fetch_all(self, memory: Memory, vector: Mapping[int, _Kept]) -> Sparse:
        return {k: self._fetch(memory, kept) for k, kept in vector.items()}


_CHANGED_BY_KERNELS = {"z", "lead", "change", "catch_up", "put_off", "loop_rows", "loop_sides"}


def _dot(row: Sparse, x: Sequence[Scalar]) -> Scalar:
    total: Scalar = 0.0
    for k, value in row.items():
        total = alg.plus(total, alg.times(value, x[k]))
    return total


def _add_multiple(target: Sparse, amount: Scalar, row: Sparse) -> None:
    for k, value in row.items():
        target[k] = alg.plus(target.get(k, 0.0), alg.times(amount, value))


def _add_outer(lower: dict[tuple[int, int], Scalar], weight: Scalar, row: Sparse) -> None:
    """A += weight · row rowᵀ."""
    if is_zero(weight):
        return
    for i, left in row.items():
        weighted = alg.times(weight, left)
        for j, right in row.items():
            if j <= i:
                lower[i, j] = alg.plus(lower.get((i, j), 0.0), alg.times(weighted, right))
