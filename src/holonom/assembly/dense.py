"""The constraints of a small model for many values of its parameters at once, in joint coordinates.

The matrices are dense, and stacked with one for each run. The rows come scaled by their change in a typical move.
"""

import copy
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Self, TypeAlias

import casadi as ca
import numpy as np

from holonom.assembly.constraints import Constraints
from holonom.codegen.program import evaluate
from holonom.codegen.symbols import Symbol
from holonom.system.symbolic import Symbolic

# What `Linearized.solve` does, given the states, the rows and the forces.
Solver: TypeAlias = Callable[["DenseLinearized", np.ndarray, np.ndarray | None], np.ndarray]


class Batched:
    """Matrices of expressions at t = 0, as a function of rows of states, of parameters and of any `extra` symbols."""

    def __init__(self, s: Symbolic, matrices: Sequence[Symbol], *extra: Symbol) -> None:
        self._shapes = [matrix.shape for matrix in matrices]
        self._ends = np.cumsum([rows * columns for rows, columns in self._shapes])
        flat = ca.densify(ca.vertcat(*(ca.vec(matrix.T) for matrix in matrices)))
        arguments = ca.vertcat(s.y, s.p, *extra)
        self._function = ca.Function("start", [arguments], [ca.substitute(flat, s.t, 0)], {"cse": True})

    def __call__(self, *arguments: np.ndarray) -> list[np.ndarray]:
        """Each matrix as (runs, rows, columns)."""
        pieces = np.split(evaluate(self._function, np.hstack(arguments)), self._ends[:-1], axis=1)
        return [piece.reshape(len(piece), *shape) for piece, shape in zip(pieces, self._shapes, strict=True)]

    def column(self, *arguments: np.ndarray) -> np.ndarray:
        """The result of a function that has just one column, as (runs, rows)."""
        return evaluate(self._function, np.hstack(arguments))


class PoseMoves:
    """Moves that change the positions. The functions are made when first used, since many sweeps need none."""

    def __init__(self, s: Symbolic) -> None:
        self.s = s

    @cached_property
    def moved(self) -> Batched:
        move = ca.SX.sym("move", self.s.v.numel())
        return Batched(self.s, [self.s.moved(move)], move)

    @cached_property
    def along_speeds(self) -> Batched:
        """The move for a small change of the state. The columns of N in q' = N v are at right angles to each other."""
        change, directions = ca.SX.sym("change", self.s.y.numel()), self.s.directions
        move = directions.T @ change[self.s.equations.state.positions] / ca.sum1(directions**2).T
        return Batched(self.s, [move], change)


class LeastMass:
    """Solves for the move of least uᵀ M u. It uses the `chosen` rows, which must be independent."""

    def __init__(self, s: Symbolic, mass: Symbol, slopes: Symbol, chosen: list[int]) -> None:
        self.unit = s.equations.unit[s.equations.state.speeds]
        self.chosen = chosen
        to_typical = ca.diag(ca.DM(self.unit))
        mass = to_typical @ mass @ to_typical
        slopes = slopes[chosen, :] @ to_typical
        heaviest = ca.mmax(ca.diag(mass))
        damping = ca.SX.sym("damping")
        # The tiny terms on the diagonal keep a singular matrix in one run from failing the whole batch.
        mass = mass / heaviest + 1e-18 * ca.SX.eye(len(self.unit))
        compliance = 1e-15 + damping * (slopes**2 @ (1 / ca.diag(mass)))
        matrix = ca.blockcat(mass, slopes.T, slopes, -ca.diag(compliance)) if chosen else mass
        self._matrix = Batched(s, [matrix, heaviest], damping)

    def __call__(self, at: "DenseLinearized", rows: np.ndarray, forces: np.ndarray | None) -> np.ndarray:
        matrix, heaviest = self._matrix(at.y, at.parameters, at.damping)
        count = len(self.unit)
        sides = np.zeros(matrix.shape[:2])
        sides[:, count:] = rows[:, self.chosen]
        if forces is not None:
            sides[:, :count] = forces * self.unit / heaviest[:, 0]
        return _solve_each(matrix, sides)[:, :count] * self.unit


class Sliding:
    """As `LeastMass` under forces. Without them it takes the shortest move, which needs no masses and costs far less.

    That suits the way to the nearest pose, whose end doesn't depend on how the joints are closed after each slide.
    """

    def __init__(self, s: Symbolic, slopes: Symbol, least_mass: LeastMass) -> None:
        self._least_mass = least_mass
        slopes = slopes[least_mass.chosen, :] @ ca.diag(ca.DM(least_mass.unit))
        damping, rows = ca.SX.sym("damping"), ca.SX.sym("rows", slopes.size1())
        move = ca.SX(slopes.size2(), 1)
        if least_mass.chosen:
            normal = slopes @ slopes.T + (damping + 1e-14) * ca.SX.eye(slopes.size1())
            move = slopes.T @ ca.ldl_solve(rows, *ca.ldl(normal))
        self._shortest = Batched(s, [move * ca.DM(least_mass.unit)], damping, rows)

    def __call__(self, at: "DenseLinearized", rows: np.ndarray, forces: np.ndarray | None) -> np.ndarray:
        if forces is not None:
            return self._least_mass(at, rows, forces)
        return self._shortest.column(at.y, at.parameters, at.damping, rows[:, self._least_mass.chosen])


class LeastSquares:
    """Solves rows that decide all of some `speeds` and may repeat each other. Forces then play no part."""

    def __init__(self, s: Symbolic, slopes: Symbol, speeds: list[int]) -> None:
        self.unit = s.equations.unit[s.equations.state.speeds]
        self.speeds = speeds
        slopes = slopes[:, speeds] @ ca.diag(ca.DM(self.unit[speeds]))
        damping, rows = ca.SX.sym("damping"), ca.SX.sym("rows", slopes.size1())
        normal = slopes.T @ slopes + (damping + 1e-14) * ca.SX.eye(len(speeds))
        self._normal_equations = Batched(s, [normal, slopes.T @ rows], damping, rows)

    def __call__(self, at: "DenseLinearized", rows: np.ndarray, forces: np.ndarray | None) -> np.ndarray:
        normal, sides = self._normal_equations(at.y, at.parameters, at.damping, rows)
        move = np.zeros((len(rows), len(self.unit)))
        move[:, self.speeds] = _solve_each(normal, sides[:, :, 0])
        return move * self.unit


def _solve_each(matrices: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """NaN for a run whose matrix is not finite."""
    broken = ~np.isfinite(np.einsum("ijk->i", matrices))
    matrices[broken] = np.eye(sides.shape[1])
    found = np.linalg.solve(matrices, sides[:, :, None])[:, :, 0]
    found[broken] = np.nan
    return found


class DenseLinearized:
    """Nothing is worked out until a solve asks for it."""

    scales = 1.0

    def __init__(self, constraints: "DenseConstraints", y: np.ndarray, damping: float | np.ndarray) -> None:
        self._solver = constraints.solver
        self.y = y
        self.parameters = constraints.parameters
        self.damping = np.broadcast_to(damping, len(y))[:, None]

    def solve(self, rows: np.ndarray, forces: np.ndarray | None = None) -> np.ndarray:
        return self._solver(self, rows, forces)


class DenseConstraints(Constraints):
    """`rows` are expressions of the state and the parameters. `at` gives the parameters their values."""

    turning = slice(None)  # in joint coordinates even a slide changes the lever of each hinge before it
    parameters: np.ndarray  # (runs, parameters)

    def __init__(self, moves: PoseMoves, rows: Symbol, solver: Solver) -> None:
        self.solver = solver
        self._moves = moves
        self._rows = Batched(moves.s, [rows])
        equations = moves.s.equations
        self._state = equations.state
        self.unit = equations.unit[self._state.speeds]
        self.position_unit = equations.unit[self._state.positions]

    def at(self, parameters: np.ndarray) -> Self:
        twin = copy.copy(self)
        twin.parameters = parameters
        return twin

    def select(self, runs: np.ndarray) -> Self:
        return self.at(self.parameters[runs])

    def values(self, y: np.ndarray) -> np.ndarray:
        return self._rows.column(y, self.parameters)

    def linearize(self, y: np.ndarray, damping: float | np.ndarray = 0.0) -> DenseLinearized:
        return DenseLinearized(self, y, damping)

    def moved(self, y: np.ndarray, move: np.ndarray) -> np.ndarray:
        return self._moves.moved.column(y, self.parameters, move)

    def difference(self, y: np.ndarray, base: np.ndarray) -> np.ndarray:
        return self._moves.along_speeds.column(base, self.parameters, y - base)


class DenseRates(DenseConstraints):
    """Rows at the level of velocities, G v + g. A move changes the speeds."""

    def moved(self, y: np.ndarray, move: np.ndarray) -> np.ndarray:
        y = y.copy()
        y[:, self._state.speeds] += move
        return y

    def difference(self, y: np.ndarray, base: np.ndarray) -> np.ndarray:
        return (y - base)[:, self._state.speeds]
