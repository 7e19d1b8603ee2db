"""How a model's start changes with its parameters, by the implicit function theorem at each stage of the assembly."""

from collections.abc import Callable, Sequence

import casadi as ca
import numpy as np

from holonom.assembly.start_equations import StartEquations
from holonom.codegen.symbols import Symbol
from holonom.linalg.dense import least
from holonom.system.symbolic import Symbolic


class StartSlopes:
    def __init__(self, equations: StartEquations) -> None:
        self.equations = equations
        s = equations.s

        def by_speeds(values: Symbol) -> Symbol:
            return ca.jacobian(values, s.v)

        self._nearest = _Minimum(equations, equations.distance[1], equations.closure, s.slopes)
        self._least_energy = _Minimum(equations, equations.mass @ s.v, equations.rates, by_speeds)
        rows = ca.vertcat(equations.closure, equations.in_loops, equations.on_bridges)
        self._position_rows = _at_time_zero(s, [s.slopes(rows), ca.jacobian(rows, s.p)])
        state = equations.cartesian_state
        slopes = ca.horzcat(s.slopes(state), by_speeds(state), ca.jacobian(state, s.p))
        self._cartesian = _at_time_zero(s, [state, slopes])

    def __call__(self, stages: Sequence[np.ndarray], values: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """The Cartesian start and its slopes, given the state after each stage. None if they depend on the way."""
        closed, placed, launched = stages
        no_move = np.zeros((len(self.equations.unit), len(values)))
        move = self._placed(self._nearest.slopes(closed, values, no_move), placed, values)
        if move is None:
            return None
        speeds = self._least_energy.slopes(launched, values, move)
        state, slopes = (x.full() for x in self._cartesian(launched, values))
        return state.ravel(), slopes @ np.vstack([move, speeds, np.eye(len(values))])

    def _placed(self, move: np.ndarray, y: np.ndarray, values: np.ndarray) -> np.ndarray | None:
        """The move for a unit of each parameter, changed so that the joints keep their stated positions."""
        equations = self.equations
        by_move, by_value = (x.full() for x in self._position_rows(y, values))
        lacking = -(by_move @ move + by_value)
        loop_rows = len(lacking) - len(equations.bridges)
        move[[equations.tree.scalar[name].v for name in equations.bridges]] += lacking[loop_rows:]
        if np.abs(lacking[:loop_rows] * (np.abs(values) + 1e-3)).max(initial=0) > 1e-9:
            if equations.loop_speeds is None:
                return None
            move[equations.loop_speeds] += least(by_move[:loop_rows, equations.loop_speeds], lacking[:loop_rows])
        return move


class _Minimum:
    """The conditions for a minimum under constraints: gradient + Gᵀ μ = 0 and rows = 0.

    `by_unknowns` differentiates by what the minimum is taken over, and G = by_unknowns(rows).
    """

    def __init__(
        self, equations: StartEquations, gradient: Symbol, rows: Symbol, by_unknowns: Callable[[Symbol], Symbol]
    ) -> None:
        s = equations.s
        slopes = by_unknowns(rows)
        chosen = equations.independent(slopes)
        rows, slopes = rows[chosen, :], slopes[chosen, :]
        multipliers = ca.SX.sym("μ", len(chosen))
        conditions = ca.vertcat(gradient + slopes.T @ multipliers, rows)
        matrix = ca.horzcat(by_unknowns(conditions), ca.jacobian(conditions, multipliers))
        self._gradients = _at_time_zero(s, [gradient, slopes])
        self._linearized = _at_time_zero(s, [matrix, s.slopes(conditions), ca.jacobian(conditions, s.p)], multipliers)

    def slopes(self, y: np.ndarray, values: np.ndarray, move: np.ndarray) -> np.ndarray:
        """How the minimum at y changes with each parameter, given the `move` of the pose that earlier stages make."""
        gradient, slopes = (x.full() for x in self._gradients(y, values))
        multipliers = least(slopes.T, -gradient)
        matrix, by_move, by_value = (x.full() for x in self._linearized(y, values, multipliers))
        return -np.linalg.solve(matrix, by_move @ move + by_value)[: len(move)]


def _at_time_zero(s: Symbolic, values: list[Symbol], *extra: Symbol) -> ca.Function:
    return ca.Function("slopes", [s.y, s.p, *extra], ca.substitute(values, [s.t], [ca.SX(0)]))
