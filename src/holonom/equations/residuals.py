"""The Cartesian equations as a residual R(t, w, w') = 0 with its exact Jacobian, for the implicit methods.

w = [y, λ, μ]. The programs take w and w' end to end as `y`, and each unknown has the equation of its own index:

    q: q' − N(q) (v + W Gᵀ μ)      v: M v' − f − Gᵀ λ      λ: the rows, at the level of the index      μ: Φ

A user's state z has the equation z' − r = 0.

μ exists only at index 2 (Gear, Gupta and Leimkuhler 1985); W is the diagonal of mobilities. A second-order method has
no equations for q, and moves it along the speeds. It puts each body's tangent operator after w'.
"""

from collections.abc import Iterable
from functools import cached_property

import casadi as ca
import numpy as np

from holonom.codegen.program import Place, Stage, Store, column, each, entries
from holonom.codegen.symbols import Scalar, Symbol
from holonom.equations import compliant_stages
from holonom.equations.cartesian import Cartesian
from holonom.equations.compliance import kernel_call
from holonom.equations.groups import Group, nonzeros
from holonom.equations.scope import Frame, Scope
from holonom.equations.topology import elimination_order
from holonom.linalg import algebra as alg
from holonom.linalg.pattern import Pattern, find_pattern, offsets

# The iteration matrix is a sum of these, each times a coefficient that the method supplies. The last two are the
# regularisation of rows that close loops, at the level of positions and of velocities.
PLAIN, BY_RATE, BY_VELOCITY, BY_POSITION, LOOSE_POSITION, LOOSE_VELOCITY = KINDS = range(6)
_LEAST_MASS = 1e-9  # in the Jacobian only, so that a body with no inertia needs no pivoting

Indexed = list[tuple[Scalar, np.ndarray]]


class Residuals:
    def __init__(self, equations: Cartesian, index: int, second_order: bool) -> None:
        self.equations, self.layout, self.index, self.second_order = equations, equations.layout, index, second_order
        self.stabilized = index == 2 and not second_order
        self.size = equations.size + equations.rows * (2 if self.stabilized else 1)
        self.tangents = 2 * self.size + offsets(np.where(self.layout.is_body, 0 if equations.mechanism.flat else 9, 0))
        self._entries: list[tuple[np.ndarray, np.ndarray, int]] = []
        in_loop = np.isin(np.arange(equations.rows), equations.saddle.entries.loop_rows)
        self._regularization = np.where(in_loop, equations.saddle.regularization, 0.0)  # ε of each row
        self._count, trailing = 0, np.arange(equations.state.work.start, equations.state.modes.stop)
        self.residual = equations.frames + each(self.size, lambda: 0.0, Place("out", 0))
        self.residual += equations.winding_stages("out", "velocity")
        self.jacobian: list[Stage] = list(equations.frames)
        for group in equations.groups:
            self._add(group)
        self._add_compliance()
        # The works and the running angles follow the rest, and need no more of a Jacobian than their own rates.
        first, rates = Place("out", trailing[0]), Place("y", self.size + trailing[0])
        self.residual += each(len(trailing), lambda rate, own: own - rate, first, first, rates)
        if not second_order:
            self.jacobian += each(len(trailing), lambda: 1.0, Place("out", self._count))
            self._entries.append((trailing, trailing, BY_RATE))
        self.rows, self.columns = (np.concatenate([entry[k] for entry in self._entries]) for k in (0, 1))
        self.kinds = np.concatenate([np.full(len(rows), kind) for rows, _, kind in self._entries])
        self._trailing = () if second_order else trailing

    def _add_compliance(self) -> None:
        eq, layout, out = self.equations, self.layout, Place("out", 0)
        if (compliance := eq.state.extras.compliance) is None:
            return
        self.residual += compliant_stages.finding(layout) + compliant_stages.adding_forces(
            layout, out + eq.positions, -1.0
        )
        self.residual += compliant_stages.adding_loss(layout, out + (eq.state.work.start + 1))
        self.jacobian += kernel_call(compliance.slopes, layout.y, layout.compliant_slopes)
        for scope, loaded, by_move, by_speed in compliant_stages.slopes_of(eq.mechanism, layout):
            rows, speeds = ([eq.positions + k for k in own] for own in (loaded, scope.speed_indices))
            stores = [self._entry(x, rows[i], speeds[j], BY_VELOCITY) for i, j, x in nonzeros(-by_speed)]
            self.jacobian += scope.reader.block(stores + self._by_moves(scope, -by_move, rows))

    @cached_property
    def pattern(self) -> Pattern:
        return self._find_pattern(self._trailing)

    def _add(self, group: Group) -> None:
        eq, read = self.equations, group.reader.read
        speeds = [eq.positions + index for index in group.speed_indices]
        if group.terms.state_rate is not None:
            self._add_state(group, speeds)
        if not speeds or not (group.terms.rows or group.terms.loads):
            return
        rates = [(read(Place("y", self.size + index)), index) for index in speeds]
        rows = [eq.size + group.first_row + k for k in range(len(group.terms.rows))]
        masks = [read(eq.mask_place + (index - eq.size)) for index in rows]
        plain = [(read(Place("y", index)), index) for index in rows]
        multipliers = [mask * symbol for mask, (symbol, _) in zip(masks, plain, strict=True)]

        def accelerated(value: Scalar) -> Scalar:
            return entries(ca.jtimes(column([value]), group.speeds, column([rate for rate, _ in rates])))[0]

        pairs = [(accelerated(momentum), velocity) for momentum, velocity in group.terms.inertias]
        pairs += [(-load.force, load.velocity) for load in group.terms.loads]
        pairs += [(-multiplier, rate) for multiplier, rate in zip(multipliers, group.rates, strict=True)]
        found = list(zip(group.generalized(pairs), speeds, strict=True))
        for row, rate, index in zip(group.terms.rows, group.rates, rows, strict=True):
            value = row.position if self.index == 3 and row.position is not None else rate
            found.append((accelerated(rate) + group.scope.rate([rate])[0] if self.index == 1 else value, index))
            if self.stabilized:
                plain.append((read(Place("y", index + eq.rows)), index + eq.rows))
                found += [] if row.position is None else [(row.position, index + eq.rows)]
        for load, index in group.carried:
            plain.append((load.carried, index))
            found.append((load.carried - load.elastic - load.damper, index))
        stores = self._by_position(group, found)
        stores += self._by_velocity(group, found, speeds)
        stores += self._by(found, rates, BY_RATE)
        found += self._corrections(group, rows, masks) if self.stabilized else []
        stores += self._by(found, plain, PLAIN) + self._loosening(group, rows)
        if group.is_node:
            stores += self._node(group, found, speeds)
        self.jacobian += group.reader.block(stores)
        sums = [Store(value, Place("out", index), "add") for value, index in found]
        self.residual += group.reader.block(sums + self._powers(group, multipliers))

    def _add_state(self, group: Group, speeds: list[np.ndarray]) -> None:
        index = np.array([self.layout.state.user_state_of[element.name] for element in group.elements])
        rate = group.reader.read(Place("y", self.size + index))
        found = [(rate - group.terms.state_rate, index)]
        stores = self._by_position(group, found) if speeds else []
        stores += self._by_velocity(group, found, speeds) + self._by(found, [(rate, index)], BY_RATE)
        self.jacobian += group.reader.block(stores)
        self.residual += group.reader.block([Store(value, Place("out", index), "add") for value, index in found])

    def _by_velocity(self, group: Group, found: Indexed, speeds: list[np.ndarray]) -> list[Store]:
        """Every method steps the user's states by the formula of its speeds."""
        unknowns = [*zip(group.scope.speeds, speeds, strict=True), *group.scope.user_states.values()]
        return self._by(found, unknowns, BY_VELOCITY)

    def _powers(self, group: Group, multipliers: list[Scalar]) -> list[Store]:
        loads, place = group.terms.loads, Place("out", self.equations.state.work.start)
        moving = zip(multipliers, group.at_rest(group.rates) if multipliers else (), strict=True)
        drive = sum(alg.times(x.drive, x.velocity) for x in loads) - sum(alg.times(*pair) for pair in moving)
        return [
            Store(drive, place, "add"),
            Store(sum(alg.times(x.damper, x.velocity) for x in loads), place + 1, "add"),
        ]

    def _mobilities(self, group: Group) -> list[Scalar]:
        return [group.reader.read(self.equations.mobility_place + index) for index in group.speed_indices]

    def _corrections(self, group: Group, rows: list[np.ndarray], masks: list[Scalar]) -> Indexed:
        """−N W Gᵀ μ. It vanishes at the solution, so only its derivative by μ enters the Jacobian."""
        pulls, found = [], []
        for row, rate, index, mask in zip(group.terms.rows, group.rates, rows, masks, strict=True):
            mu = group.reader.read(Place("y", index + self.equations.rows))
            pulls += [] if row.position is None else [(mask * mu, rate)]
            found += [(mu, index + self.equations.rows)] if row.position is None else []
        moves = column(
            [alg.times(*pair) for pair in zip(self._mobilities(group), group.generalized(pulls), strict=True)]
        )
        for frame in group.scope.frames.values() if pulls else ():
            shifts = entries(ca.jtimes(column(frame.pose_rate), group.speeds, moves))
            found += [(-shift, index) for shift, (_, index) in zip(shifts, self._coordinates(frame), strict=True)]
        return found

    def _coordinates(self, frame: Frame) -> Indexed:
        return [(symbol, self.layout.position_start[frame.nodes] + k) for k, symbol in enumerate(frame.pose)]

    def _node(self, group: Group, found: Indexed, speeds: list[np.ndarray]) -> list[Store]:
        """Adds the equations for q to `found`."""
        frame, stores = group.context.frames[0], []
        weak = group.reader.constant((_LEAST_MASS * self.equations.weights.deficient[frame.nodes]).tolist())
        for mobility, index in zip(self._mobilities(group), speeds, strict=True):
            stores += [] if alg.is_zero(weak) else [self._entry(weak / mobility, index, index, BY_RATE)]
        if not self.second_order:
            coordinates = self._coordinates(frame)
            rates = [(group.reader.read(Place("y", self.size + index)), index) for _, index in coordinates]
            own = [(rate - law, index) for (rate, index), law in zip(rates, frame.pose_rate, strict=True)]
            stores += self._by(own, coordinates + list(zip(frame.speeds, speeds, strict=True)), PLAIN)
            stores += self._by(own, rates, BY_RATE)
            found += own
        return stores

    def _loosening(self, group: Group, rows: list[np.ndarray]) -> list[Store]:
        stores, mobilities = [], self._mobilities(group)
        for k, (row, index) in enumerate(zip(group.terms.rows, rows, strict=True)):
            loose = group.reader.constant(self._regularization[group.first_row + k].tolist())
            value = alg.times(loose, sum(g * g * mobilities[j] for i, j, g in group.jacobian if i == k))
            held = self.index == 3 and row.position is not None
            kind = PLAIN if self.index == 1 else LOOSE_POSITION if held else LOOSE_VELOCITY
            if alg.is_zero(value):
                continue
            stores.append(self._entry(value, index, index, kind))
            if self.stabilized:
                of_mu = index + self.equations.rows
                stores.append(self._entry(value, of_mu, of_mu, kind))
        return stores

    def _by_position(self, group: Group, found: Indexed) -> list[Store]:
        slopes = group.scope.slopes(column([value for value, _ in found]))
        return self._by_moves(group.scope, slopes, [index for _, index in found])

    def _by_moves(self, scope: Scope, slopes: Symbol, rows: list[np.ndarray]) -> list[Store]:
        """`slopes` are by a move along each speed, which in turn is a linear function of the unknowns."""
        blocks, columns = [], list[np.ndarray]()
        for frame in scope.frames.values():
            turning = ca.SX.eye(len(frame.speeds) - self.layout.dimensions)
            if len(frame.attitude) == 4 and self.second_order:
                turning = column(scope.read(Place("y", self.tangents[frame.nodes]), 9)).reshape((3, 3)).T
            elif len(frame.attitude) == 4:
                turning = 4 * ca.jacobian(column(frame.attitude_rate), column(frame.local_spin)).T
                turning /= ca.sumsqr(column(frame.attitude))
            blocks += [ca.SX.eye(self.layout.dimensions), turning]
            first = self.equations.positions + frame.first_speed
            own = [first + k for k in range(len(frame.speeds))]
            columns += own if self.second_order else [index for _, index in self._coordinates(frame)]
        slopes = slopes @ ca.diagcat(*blocks)
        return [self._entry(value, rows[i], columns[j], BY_POSITION) for i, j, value in nonzeros(slopes)]

    def _by(self, found: Indexed, unknowns: Indexed, kind: int) -> list[Store]:
        if not unknowns:
            return []
        slopes = ca.jacobian(column([value for value, _ in found]), column([symbol for symbol, _ in unknowns]))
        return [self._entry(value, found[i][1], unknowns[j][1], kind) for i, j, value in nonzeros(slopes)]

    def _entry(self, value: Scalar, rows: np.ndarray, columns: np.ndarray, kind: int) -> Store:
        self._entries.append((rows, columns, kind))
        self._count += len(rows)
        return Store(value, Place("out", np.arange(self._count - len(rows), self._count)))

    def _find_pattern(self, trailing: Iterable[int]) -> Pattern:
        """A block for each node, element with rows, stiff spring, user's state and trailing state."""
        eq, n, nodes = self.equations, self.equations.numbering, len(self.layout.is_body)
        block = np.full(self.size, -1)
        block[eq.state.motion] = eq.owners
        if self.second_order:
            block[eq.state.positions] = -1
        block[eq.size :] = nodes + np.tile(n.element_of_row, 2 if self.stabilized else 1)
        last = [*eq.state.user_state_of.values(), *trailing]
        singles = np.array([*self.layout.state.spring_force_of.values(), *last], np.int64)
        block[singles] = nodes + len(n.elements) + np.arange(len(singles))
        ends = {nodes + i: touched for i, touched in enumerate(n.touched)}
        for path, index in self.layout.state.spring_force_of.items():
            ends[int(block[index])] = [node for node in eq.mechanism.by_path[path].nodes if node >= 0]
        count = nodes + len(n.elements) + len(singles)
        edges = np.array(np.divmod(np.unique(block[self.rows] * count + block[self.columns]), count)).T
        among_bodies = edges[~np.isin(edges, block[eq.state.user_states]).any(axis=1)]
        order, _ = elimination_order(list(range(nodes)), ends, {nodes + i for i in eq.tree}, among_bodies)
        members = np.argsort(block, kind="stable")[np.count_nonzero(block < 0) :]
        widths = np.bincount(block[members], minlength=count)
        pattern = find_pattern(offsets(widths)[:-1], widths, edges, order + block[last].tolist())
        pattern.unknown = members[pattern.unknown]
        return pattern
