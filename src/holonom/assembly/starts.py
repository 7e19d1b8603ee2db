"""The assembly as a function of the parameters: for many values at once, and with its derivative.

It takes the same stages as `Assembler`, on dense constraints. A start that it can't vouch for is left to that.
"""

from collections.abc import Sequence
from functools import cached_property

import casadi as ca
import numpy as np

from holonom.assembly.constraints import largest
from holonom.assembly.dense import Batched, DenseConstraints, DenseRates, LeastMass, LeastSquares, PoseMoves, Sliding
from holonom.assembly.newton import Newton
from holonom.assembly.rows import has_play
from holonom.assembly.stages import follow_branch, least_energy_change, slide_to_nearest
from holonom.assembly.start_equations import StartEquations
from holonom.assembly.start_slopes import StartSlopes
from holonom.codegen.program import evaluate
from holonom.codegen.symbols import Symbol
from holonom.equations.tree import Tree
from holonom.system.assembled import AssembledModel

_FARTHEST = 1.5  # in typical moves from the pose as written; beyond it, which pose is nearest depends on the way there
_ROUNDING = 1e-14  # in typical moves
_NEWTON = Newton(tolerance=1e-12)
_ROUGHLY = Newton(goal=1e-3)  # far enough to decide the assembly branch


class Starts:
    """`values` have a row for each run, which holds every free parameter. States are in joint coordinates."""

    def __init__(self, assembled: AssembledModel) -> None:
        self.assembled = assembled
        self.equations = StartEquations(assembled)
        self.nominal = self.equations.nominal
        self._s = self.equations.s
        self._moves = PoseMoves(self._s)

    @cached_property
    def usable(self) -> bool:
        """Whether it finds the model's own start."""
        if self.assembled.model._start is not None or self.assembled.redundancy.singular_start:
            return False
        (*_, y), ok = self.stages(self.nominal[None])
        motion, unit = self.assembled.cartesian.state.motion, self.assembled.cartesian.unit
        own = self.assembled.start[motion] / unit
        found = self.cartesian(y, self.nominal[None])[0, motion] / unit
        return bool(ok[0] and np.abs(found - own).max() < 1e-9 * (1 + np.abs(own).max()))

    def keeps_plays(self, varied: Sequence[str]) -> bool:
        """Whether each backlash starts in its middle whatever these are. Only the `Assembler` takes a gear along."""
        plays = [f"{element.name}.play" for element in self.assembled.mechanism.elements if has_play(element)]
        if not plays:
            return True
        values = np.tile(self.nominal, (1 + len(varied), 1))
        for row, name in zip(values[1:], varied, strict=True):
            place = list(self.assembled.in_symbols[1]).index(name)
            row[place] += 1e-3 * (abs(row[place]) or 1.0)
        (*_, y), ok = self.stages(values)
        return bool(ok.all() and np.abs(Batched(self._s, [self._s.columns(plays)]).column(y, values)).max() < 1e-12)

    def cartesian(self, y: np.ndarray, values: np.ndarray) -> np.ndarray:
        return self._cartesian_state.column(y, values)

    def as_written(self, values: np.ndarray) -> np.ndarray:
        return evaluate(self._written, values)

    def stages(self, values: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        """The states after each stage, and which runs they hold for. No run affects another."""
        ok = np.ones(len(values), bool)
        with np.errstate(all="ignore"):
            closed = self._close(self.as_written(values), values, ok)
            placed = self._reach(closed.copy(), values, ok)
            launched = self._launch(placed.copy(), values, ok)
        return [closed, placed, launched], ok & np.isfinite(launched).all(axis=1)

    def derivative(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """The Cartesian start of one run, and its derivative by every parameter."""
        stages, ok = self.stages(values[None])
        return self._slopes([states[0] for states in stages], values) if ok[0] else None

    # Each stage changes y in place, and clears `ok` for the runs that it can't vouch for. It builds its constraints
    # only if some run needs them, since most sweeps need few or none.

    def _close(self, y: np.ndarray, values: np.ndarray, ok: np.ndarray) -> np.ndarray:
        as_written = largest(self._written_gaps.column(y, values)) < _ROUNDING
        runs = np.flatnonzero(~as_written)
        if len(runs):
            near, _ = _ROUGHLY.close(self._closure.at(values[runs]), y[runs])
            y[runs], ok[runs] = _NEWTON.close(self._sliding.at(values[runs]), near)
            runs = runs[ok[runs]]
        if not len(runs):
            return y
        own = values[runs]

        def distance(some: np.ndarray, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            square, gradient = self._distance(states, own[some])
            return square[:, 0, 0], gradient[:, :, 0]

        y[runs], settled = slide_to_nearest(self._sliding.at(own), y[runs], distance, _NEWTON, most_slides=300)
        ok[runs] = settled & (largest(self._displacement.column(y[runs], own)) < _FARTHEST)
        return y

    def _reach(self, y: np.ndarray, values: np.ndarray, ok: np.ndarray) -> np.ndarray:
        equations = self.equations
        in_loops, on_bridges = (rows[:, :, 0] for rows in self._position_errors(y, values))
        y[:, [equations.tree.scalar[name].q for name in equations.bridges]] -= on_bridges
        in_place = largest(in_loops) <= _ROUNDING
        runs = np.flatnonzero(ok & ~in_place)
        if not len(runs):
            return y
        if self._placing is None:
            ok[runs] = False
            return y
        placing = self._placing.at(values[runs])
        followed, arrived = follow_branch(placing, y[runs], 0.0, least_stride=1e-5)
        y[runs], closed = _NEWTON.close(placing, followed)
        ok[runs] = arrived & closed
        return y

    def _launch(self, y: np.ndarray, values: np.ndarray, ok: np.ndarray) -> np.ndarray:
        runs = np.flatnonzero(ok & (largest(self._velocity_errors.column(y, values)) != 0))
        if len(runs):
            launch = least_energy_change(self._rates.at(values[runs]), y[runs])
            y[runs] = launch.y
            ok[runs] = launch.left < 1e-11 * launch.lacked
        return y

    @cached_property
    def _closure(self) -> DenseConstraints:
        return DenseConstraints(self._moves, self.equations.closure, self._closure_solver)

    @cached_property
    def _sliding(self) -> DenseConstraints:
        rows = self.equations.closure
        return DenseConstraints(self._moves, rows, Sliding(self._s, self._s.slopes(rows), self._closure_solver))

    @cached_property
    def _closure_solver(self) -> LeastMass:
        return self._least_mass(self._s.slopes(self.equations.closure))

    @cached_property
    def _placing(self) -> DenseConstraints | None:
        """None if a loop keeps some freedom, since its pose then depends on the way to the stated positions."""
        speeds = self.equations.loop_speeds
        if not speeds:
            return None
        rows = ca.vertcat(self.equations.closure, self.equations.in_loops)
        return DenseConstraints(self._moves, rows, LeastSquares(self._s, self._s.slopes(rows), speeds))

    @cached_property
    def _rates(self) -> DenseRates:
        rows = self.equations.rates
        return DenseRates(self._moves, rows, self._least_mass(ca.jacobian(rows, self._s.v)))

    def _least_mass(self, slopes: Symbol) -> LeastMass:
        return LeastMass(self._s, self.equations.mass, slopes, self.equations.independent(slopes))

    @cached_property
    def _slopes(self) -> StartSlopes:
        return StartSlopes(self.equations)

    @cached_property
    def _written(self) -> ca.Function:
        return ca.Function("written", [self._s.p], [self.equations.written])

    @cached_property
    def _cartesian_state(self) -> Batched:
        return Batched(self._s, [self.equations.cartesian_state])

    @property
    def _scaled_displacement(self) -> Symbol:
        return self.equations.displacement / ca.DM(self.assembled.cartesian.weights.unit)

    @cached_property
    def _displacement(self) -> Batched:
        return Batched(self._s, [self._scaled_displacement])

    @cached_property
    def _written_gaps(self) -> Batched:
        """What the joints lack in the pose as written. That pose is folded in, which leaves little to work out."""
        gaps = ca.vertcat(self._scaled_displacement, self.equations.closure)
        return Batched(self._s, [ca.substitute(gaps, self._s.y, ca.SX(self.equations.written))])

    @cached_property
    def _distance(self) -> Batched:
        return Batched(self._s, self.equations.distance)

    @cached_property
    def _position_errors(self) -> Batched:
        return Batched(self._s, [self.equations.in_loops, self.equations.on_bridges])

    @cached_property
    def _velocity_errors(self) -> Batched:
        return Batched(self._s, [self.equations.rates])


def find_starts(assembled: AssembledModel, varied: Sequence[str] = ()) -> Starts | None:
    """None for a model that only the `Assembler` can start, as these parameters vary."""
    # The mesh of a beam may differ from run to run.
    if assembled.model.beams or not Tree(assembled.mechanism).links:
        return None
    starts = Starts(assembled)
    return starts if starts.usable and starts.keeps_plays(varied) else None
