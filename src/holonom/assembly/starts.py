"""The assembly as a function of the parameters: for many values at once, and with its derivative.

It takes the same three stages as `Assembler`, in joint coordinates and on dense matrices: the nearest closed pose, the
stated positions, and the velocities of least energy. A start that it can't vouch for is left to the `Assembler`.
"""

import itertools
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import casadi as ca
import numpy as np

from holonom.assembly.assembler import Assembler, assembly_equations, stated_velocities
from holonom.codegen.program import column, entries, evaluate
from holonom.equations.joint_space import JointSpace
from holonom.equations.layout import Layout
from holonom.equations.mechanism import GROUND_INDEX, Mechanism
from holonom.equations.tree import Tree
from holonom.linalg import algebra as alg
from holonom.linalg.dense import independent_rows, least
from holonom.system.assembled import AssembledModel
from holonom.system.conversion import Conversion
from holonom.system.symbolic import Symbolic

_STRIDE = 0.05  # in typical moves
_FARTHEST = 1.5  # from the pose as written; beyond it, which pose is nearest depends on the way there
Batched = Callable[..., list[np.ndarray]]


class Starts:
    """Values are rows that hold every free parameter. Equations are scaled by their change in a typical move."""

    def __init__(self, assembled: AssembledModel) -> None:
        (mechanism, free), weights = assembled.in_symbols, assembled.cartesian.weights
        self.assembled, self.tree = assembled, Tree(mechanism)
        self.nominal = np.array([assembled.model.parameters[name] for name in free], float)
        self.s = s = Symbolic(JointSpace(self.tree, weights), column(list(free.values())))
        eq, layout = s.equations, Layout(mechanism)
        assert isinstance(eq, JointSpace)
        self.lifted, self.unit = s.out(eq.lifted(), layout.size), eq.unit[eq.positions :]
        written = {link.q: 1.0 for link in self.tree.links if link.kind == "ball"} | self.tree.free_slides
        self._rest = column([written.get(k, 0.0) for k in range(eq.size)])
        held, bodies = (
            assembled.stated["position"].keys() | assembled.stated["velocity"].keys(),
            stated_velocities(mechanism),
        )
        equations = assembly_equations(mechanism, layout, weights, held, [element for element, _ in bodies])
        self._cartesian = Symbolic(equations, s.p, self.lifted, s.t)
        self._assembler = Assembler(
            assembled.mechanism, weights, held, [e for e, _ in stated_velocities(assembled.mechanism)]
        )
        self._assembler.manifold.factor(assembled.start)
        self._sort_rows(mechanism, {element.name: values for element, values in bodies})
        self._away = _difference(mechanism, layout, self.lifted)
        self._at_start = Conversion(Tree(assembled.mechanism), assembled.cartesian.layout).from_cartesian(
            assembled.start
        )

    @cached_property
    def usable(self) -> bool:
        """Whether it finds the model's own start."""
        if self.assembled.model._start is not None or self.assembled.redundancy.singular_start:
            return False
        (*_, y), ok = self.stages(self.nominal[None])
        eq, start = self.assembled.cartesian, self.assembled.start
        off = (self.cartesian(y, self.nominal[None])[0] - start)[eq.state.motion] / eq.unit
        return bool(ok[0] and np.abs(off).max() < 1e-9 * (1 + np.abs(start[eq.state.motion] / eq.unit).max()))

    def cartesian(self, y: np.ndarray, values: np.ndarray) -> np.ndarray:
        return self._lift(y, values)[0][:, :, 0]

    def as_written(self, values: np.ndarray) -> np.ndarray:
        return evaluate(self._written, values)

    def stages(self, values: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        """The states in joint coordinates after each stage, and which runs they hold for. No run affects another."""
        ok = np.ones(len(values), bool)
        with np.errstate(all="ignore"):
            closed = self._close(self.as_written(values), values, ok)
            placed = self._reach(closed.copy(), values, ok)
            launched = self._launch(placed.copy(), values, ok)
        return [closed, placed, launched], ok & np.isfinite(launched).all(axis=1)

    def derivative(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """The Cartesian start and its derivative by every parameter, by the implicit function theorem at each stage."""
        (closed, placed, launched), ok = self.stages(values[None])
        if not ok[0]:
            return None
        n, (closing, launching, placing, lifting) = len(self.unit), self._linearized
        move = self._stationary(closing, closed[0], values, np.zeros((0, len(values))))
        by_move, by_value = (x.full() for x in placing(placed[0], values))
        lacking, bridges = -(by_move @ move + by_value), [self.tree.scalar[name].v for name in self._bridges]
        move[bridges] += lacking[len(lacking) - len(bridges) :]
        loops = slice(0, len(lacking) - len(bridges))
        if np.abs(lacking[loops] * (np.abs(values) + 1e-3)).max(initial=0) > 1e-9:
            if self._looped is None:
                return None
            move[self._looped] += least(by_move[loops, self._looped], lacking[loops])
        speeds = self._stationary(launching, launched[0], values, move)[:n]
        state, slopes = (x.full() for x in lifting(launched[0], values))
        return state.ravel(), slopes @ np.vstack([move, speeds, np.eye(len(values))])

    def _sort_rows(self, mechanism: Mechanism, bodies: dict[str, list[Any]]) -> None:
        assembler, joints, numbering = self._assembler, mechanism.model.joints, self._assembler.numbering
        closing, moving, wanted = list[int](), list[int](), ca.SX(numbering.rows, 1)
        for link, (start, end) in zip(numbering.links, itertools.pairwise(numbering.row_start.tolist()), strict=True):
            along = link.law == "joint" and link.name in assembler.along
            if link.law == "stated_velocity":
                wanted[start:end], moving = column(bodies[link.name]), [*moving, *range(start, end)]
            elif link.law != "joint" or link.name not in self.tree.joints:
                closing += range(start, end - along)
            if along and (joints[link.name].motion is not None or joints[link.name].velocity is not None):
                rate = joints[link.name].velocity
                wanted[end - 1], moving = 0.0 if rate is None else mechanism.value(rate), [*moving, end - 1]
        scale, residuals = ca.DM(1 / assembler.manifold.scales), ca.SX(self._cartesian.residuals)
        placed = [
            name for name in assembler.along if joints[name].motion is not None or joints[name].position is not None
        ]
        self._bridges = [joint.name for joint in assembler.limbs[1] if joint.name in placed]
        for name in (name for name in placed if joints[name].motion is None):
            residuals[assembler.along[name]] -= mechanism.value(joints[name].position)
        self._closure = (residuals * scale)[[row for row in closing if numbering.holonomic[row]], :]
        self._in_loops = (residuals * scale)[[assembler.along[name] for name in placed if name not in self._bridges], :]
        self._on_bridges = residuals[[assembler.along[name] for name in self._bridges], :]
        self._rates = ((self._cartesian.row_rates - wanted) * scale)[closing + moving, :]

    def _batched(self, *values: Any, extra: Any = None, at: Any = None) -> Batched:
        """Expressions as a function of rows of states, values and `extra`. With `at`, that state is folded in."""
        s, shapes = self.s, [value.shape for value in values]
        flat = ca.substitute(ca.densify(ca.vertcat(*(ca.vec(value.T) for value in values))), s.t, 0)
        flat = flat if at is None else ca.substitute(flat, s.y, ca.SX(at))
        function = ca.Function(
            "start", [ca.vertcat(s.y, s.p, *([] if extra is None else [extra]))], [flat], {"cse": True}
        )
        ends = np.cumsum([rows * columns for rows, columns in shapes])

        def run(*arguments: np.ndarray) -> list[np.ndarray]:
            pieces = np.split(evaluate(function, np.hstack(arguments)), ends[:-1], axis=1)
            return [piece.reshape(len(piece), *shape) for piece, shape in zip(pieces, shapes, strict=True)]

        return run

    def _chosen(self, rows: Any, slopes: Any) -> tuple[Any, Any]:
        """Those that are independent at the model's own start."""
        found = self._batched(slopes)(self._at_start[None], self.nominal[None])[0][0]
        chosen = independent_rows(found * self.unit)
        return rows[chosen, :], slopes[chosen, :]

    @cached_property
    def _written(self) -> ca.Function:
        return ca.Function("written", [self.s.p], [self._rest])

    @cached_property
    def _lift(self) -> Batched:
        return self._batched(self.lifted)

    @cached_property
    def _move(self) -> Batched:
        move = ca.SX.sym("move", len(self.unit))
        return self._batched(self.s.moved(move), extra=move)

    @cached_property
    def _inertia(self) -> tuple[Any, Any]:
        """M, and M times the way from the written pose, along the tree's speeds."""
        eq = self._cartesian.equations
        twists = ca.jacobian(self.lifted[eq.state.speeds], self.s.v)
        momenta = twists.T @ self._cartesian.mass
        return momenta @ twists, momenta @ self._away

    @cached_property
    def _gaps(self) -> Batched:
        return self._batched(
            ca.vertcat(self._away / ca.DM(self.assembled.cartesian.weights.unit), self._closure), at=self._rest
        )

    @cached_property
    def _closing(self) -> tuple[Batched, Batched]:
        rows, slopes = self._chosen(self._closure, self.s.slopes(self._closure))
        away = self._away / ca.DM(self.assembled.cartesian.weights.unit)
        return self._batched(*self._inertia, slopes, rows), self._batched(self._closure, away)

    def _close(self, y: np.ndarray, values: np.ndarray, ok: np.ndarray) -> np.ndarray:
        opened = np.flatnonzero(~(np.abs(self._gaps(y, values)[0]).max(axis=(1, 2)) < 1e-14))
        active = opened
        for _ in range(300 if len(opened) else 0):
            mass, pull, slopes, rows = self._closing[0](y[active], values[active])
            # It first closes the joints, and only then slides along them.
            near = np.abs(rows).max(axis=(1, 2), initial=0, keepdims=True) < 1e-2
            move = self._saddle(mass, slopes, -pull * near, -rows)
            size = np.abs(move / self.unit).max(axis=1)
            move *= np.minimum(1, 0.3 / (size + 1e-300))[:, None]
            y[active] = self._move(y[active], values[active], move)[0][:, :, 0]
            if not len(active := active[size > 2e-14]):
                break
        if len(opened):
            gaps, away = (np.abs(x).max(axis=(1, 2), initial=0) for x in self._closing[1](y[opened], values[opened]))
            ok[opened], ok[active] = (gaps < 1e-12) & (away < _FARTHEST), False
        return y

    @cached_property
    def _looped(self) -> list[int] | None:
        """The speeds within loops, if the stated positions decide them all."""
        rows = ca.vertcat(self._closure, self._in_loops)
        slopes = self._batched(self.s.slopes(rows))(self._at_start[None], self.nominal[None])[0][0] * self.unit
        speeds = np.flatnonzero(np.abs(slopes).max(axis=0, initial=0) > 1e-9).tolist()
        joints = [e for e in self.tree.mechanism.elements if e.law == "joint" and e.name in self.tree.joints]
        grounded = {node for e in joints if GROUND_INDEX in e.nodes for node in e.nodes}
        floating = [x for x in self.tree.links if x.parent < 0 and x.node not in grounded and x.v not in speeds]
        bound = any(self.assembled.cartesian.bound[link.node] for link in floating)
        return speeds if not bound and len(independent_rows(slopes[:, speeds])) == len(speeds) else None

    @cached_property
    def _placing(self) -> tuple[Batched, Batched]:
        rows = ca.vertcat(self._closure, self._in_loops)
        return self._batched(self._in_loops, self._on_bridges), self._batched(rows, self.s.slopes(rows))

    def _reach(self, y: np.ndarray, values: np.ndarray, ok: np.ndarray) -> np.ndarray:
        ways, bridges = self._placing[0](y, values)
        y[:, [self.tree.scalar[name].q for name in self._bridges]] -= bridges[:, :, 0]
        strides = np.ceil((np.abs(ways).max(axis=(1, 2), initial=0) - 1e-14) / _STRIDE)
        ok &= (strides <= 0) | ((strides < 2000) & (self._looped is not None if strides.any() else True))
        move = np.zeros((len(y), len(self.unit)))
        for stride in range(1, int(strides[ok].max(initial=0)) + 1):
            active = np.flatnonzero(ok & (strides >= stride))
            left, speeds = ways[active] * (1 - stride / strides[active])[:, None, None], self._looped or []
            # The last stride's move is the predictor, and a large correction means that the branch was lost.
            state, correction = (
                self._move(y[active], values[active], move[active])[0][:, :, 0],
                np.zeros_like(move[active]),
            )
            for _ in range(6):
                rows, slopes = self._placing[1](state, values[active])
                rows[:, rows.shape[1] - left.shape[1] :] -= left
                slopes, step = np.nan_to_num(slopes[:, :, speeds] * self.unit[speeds]), np.zeros_like(correction)
                normal = slopes.transpose(0, 2, 1) @ slopes + 1e-14 * np.eye(len(speeds))
                step[:, speeds] = (
                    -np.linalg.solve(normal, slopes.transpose(0, 2, 1) @ rows)[:, :, 0] * self.unit[speeds]
                )
                state, correction = self._move(state, values[active], step)[0][:, :, 0], correction + step
            ok[active] = (np.abs(rows).max(axis=(1, 2)) < 1e-12) & (
                np.abs(correction / self.unit).max(axis=1) < 0.4 / (1 + 3 * (stride > 1))
            )
            y[active], move[active] = state, move[active] + correction
        return y

    @cached_property
    def _lacking(self) -> Batched:
        return self._batched(self._rates)

    @cached_property
    def _launching(self) -> Batched:
        return self._batched(self._inertia[0], *self._chosen(self._rates, ca.jacobian(self._rates, self.s.v))[::-1])

    def _launch(self, y: np.ndarray, values: np.ndarray, ok: np.ndarray) -> np.ndarray:
        lacking = np.abs(self._lacking(y, values)[0]).max(axis=(1, 2), initial=0)
        if len(active := np.flatnonzero(ok & (lacking != 0))):
            mass, slopes, rows = self._launching(y[active], values[active])
            first = self.tree.positions
            y[active, first : first + len(self.unit)] = self._saddle(mass, slopes, 0 * mass[:, :, :1], -rows)
            ok[active] = np.abs(self._lacking(y[active], values[active])[0]).max(axis=(1, 2)) < 1e-11 * lacking[active]
        return y

    def _saddle(self, mass: np.ndarray, slopes: np.ndarray, forces: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The u of M u = forces + Gᵀ λ, G u = rows, for each run."""
        mass, slopes, (runs, m, n) = mass * self.unit * self.unit[:, None], slopes * self.unit, slopes.shape
        heaviest = mass.max(axis=(1, 2), keepdims=True)
        loose = np.broadcast_to(-1e-15 * np.eye(m), (runs, m, m))
        matrix = np.block([[mass / heaviest + 1e-18 * np.eye(n), slopes.transpose(0, 2, 1)], [slopes, loose]])
        broken = ~np.isfinite(matrix).all(axis=(1, 2))
        matrix[broken] = np.eye(n + m)
        found = np.linalg.solve(matrix, np.hstack([forces * self.unit[:, None] / heaviest, rows]))[:, :n, 0]
        return np.where(broken[:, None], np.nan, found * self.unit)

    @cached_property
    def _linearized(self) -> list[ca.Function]:
        s, (mass, pull) = self.s, self._inertia

        def function(values: Sequence[Any], *extra: Any) -> ca.Function:
            return ca.Function("slopes", [s.y, s.p, *extra], ca.substitute(list(values), [s.t], [ca.SX(0)]))

        def stationary(
            gradient: Any, rows: Any, slopes: Any, by: Callable[[Any], Any], known: Callable[[Any], Any]
        ) -> Any:
            multipliers = ca.SX.sym("μ", rows.numel())
            residual = ca.vertcat(gradient + slopes.T @ multipliers, rows)
            unknown = ca.horzcat(by(residual), ca.jacobian(residual, multipliers))
            return function([gradient, slopes, unknown, known(residual), ca.jacobian(residual, s.p)], multipliers)

        closing = stationary(
            pull, *self._chosen(self._closure, s.slopes(self._closure)), s.slopes, lambda r: ca.SX(r.numel(), 0)
        )
        rates = self._chosen(self._rates, ca.jacobian(self._rates, s.v))
        launching = stationary(mass @ s.v, *rates, lambda r: ca.jacobian(r, s.v), s.slopes)
        rows = ca.vertcat(self._closure, self._in_loops, self._on_bridges)
        lifted = ca.horzcat(s.slopes(self.lifted), ca.jacobian(self.lifted, ca.vertcat(s.v, s.p)))
        return [closing, launching, function([s.slopes(rows), ca.jacobian(rows, s.p)]), function([self.lifted, lifted])]

    def _stationary(self, function: ca.Function, y: np.ndarray, values: np.ndarray, known: np.ndarray) -> np.ndarray:
        """How the solution of a constrained least-squares problem changes, given the change of what it starts from."""
        gradient, slopes = (x.full() for x in function(y, values, 0)[:2])
        unknown, by_known, by_value = (x.full() for x in function(y, values, least(slopes.T, -gradient))[2:])
        return -np.linalg.solve(unknown, by_known @ known + by_value)[: len(self.unit)]


def find_starts(assembled: AssembledModel) -> Starts | None:
    """None for a model that only the `Assembler` can start."""
    starts = Starts(assembled) if Tree(assembled.mechanism).links else None
    return starts if starts and starts.usable else None


def _difference(mechanism: Mechanism, layout: Layout, y: Any) -> Any:
    """y ⊖ the pose as written, on symbols."""
    found: list[Any] = []
    for node, start in zip(mechanism.nodes[:-1], layout.position_start.tolist(), strict=False):
        own, size = (
            entries(y[start : start + layout.dimensions + (1 if mechanism.flat else 4) * (node.kind == "body")]),
            layout.dimensions,
        )
        found += [own[k] - x for k, x in enumerate(node.to_world(node.center)[:size])]
        if node.kind == "body" and mechanism.flat:
            found.append(own[2] - node.angle)
        elif node.kind == "body":
            w, *turn = (ca.SX(x) for x in alg.compose(alg.conjugate(node.quaternion), tuple(own[3:])))
            square = sum(x * x for x in turn)
            sine = ca.sqrt(ca.fmax(square, 1e-9))
            gain = ca.if_else(
                square < 1e-8, 2 / w * (1 - square / 3), 2 * ca.sign(w) * ca.atan2(sine, ca.fabs(w)) / sine
            )
            found += [gain * x for x in turn]
    return column(found)
