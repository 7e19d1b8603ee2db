"""The equilibrium of a model with beams, by load steps and Newton's method on sparse matrices.

In each step a spring σ W ties every node to where it was, and bears what the structure has not taken up yet:

    f(q) + Gᵀ λ = σ W (q ⊖ q_before),    Φ(q) = 0

A stiff structure so takes its load in shares, and a slack cable or a free hinge, which no share of a load leaves in
balance, sinks by as much as Newton's method can follow. The elements' forces are unknowns of their own. A linear
step strains a stiff beam by the square of its turn, and the force of that would swamp the next step's matrix.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from holonom.analysis.lowest_modes import ROUNDING, Modes, lowest_modes
from holonom.analysis.resting import Bound
from holonom.analysis.sparse_equations import SparseEquations, factored
from holonom.assembly.rows import rows_by_element
from holonom.equations.cartesian import Cartesian
from holonom.equations.mechanism import Mechanism
from holonom.equations.state import Extras, force_key
from holonom.errors import InputError, SimulationError
from holonom.names import listing
from holonom.system import poses
from holonom.system.assembled import AssembledModel

_MOST_STEPS, _MOST_ITERATIONS, _MOST_ESCAPES = 600, 12, 10
_STRIDE = 0.5  # the most that one iteration may move a node, in rad or in sizes of the model
_AT_REST, _NOISE = 1e-13, 1e-9  # moves, in the same units: one that ends the search, and one that may be rounding
_FARTHEST = 1e3  # in sizes of the model. What has gone so far is falling freely
_NUDGE = 0.02  # off an unstable pose
_MODES = 8  # that tell the stability


class _Attempt(NamedTuple):
    move: np.ndarray | None  # None if the step failed
    iterations: int
    stiffer: float = 0.0  # a σ to try after a failure, in 1/s²


class LoadSteps:
    """Each of the `bounds` is a row that is switched on while it is met with no gap."""

    def __init__(self, assembled: AssembledModel, bounds: Sequence[Bound]) -> None:
        if assembled.model.states:
            raise InputError(
                f"equilibrium: can't find the states {listing(assembled.model.states)} in a model with beams. "
                "Put their steady values in their place, or simulate with damping until it rests."
            )
        self.assembled, self._layout = assembled, assembled.cartesian.layout
        equations, self._bound_rows = _with_bounds(assembled, bounds)
        self._sparse = SparseEquations(equations)
        self._signs = np.array([bound.sign for bound in bounds])
        self._y = self._sparse.w[: len(assembled.start)]
        self._y[:] = assembled.start
        self._y[equations.state.speeds] = 0.0
        self._sparse.run(equations.carried_forces(), 0)

        weights, nodes = assembled.cartesian.weights, assembled.mechanism.nodes[:-1]
        self._extent = size = max(weights.length, *np.ptp([node.origin for node in nodes], axis=0))
        self._unit = np.full(equations.velocities, size)
        self._unit[weights.spins] = 1.0
        self._slides = np.delete(np.arange(equations.velocities), weights.spins)
        # A node's own inertia is too small to hold it against a moment, so it turns as if it had the model's size.
        starts = self._layout.velocity_start
        self._weights = np.repeat(1 / weights.mobility[starts[:-1]], np.diff(starts)) * (size / self._unit) ** 2
        self._softest = 0.0  # the σ that is lost in the rounding of the stiffness

    @property
    def pushes(self) -> np.ndarray:
        """The force of each bound along its column, in N or N m."""
        return (self._sparse.multipliers * self._sparse.equations.mask)[self._bound_rows]

    def solve(self, nearest: bool) -> tuple[np.ndarray, str]:
        """The state at rest, and its stability."""
        start = self._y.copy()
        if nearest:
            self._attempt(0.0, shortens=True)
        self._descend(0.0, None)
        modes = self._modes()
        for _ in range(0 if nearest else _MOST_ESCAPES):
            if modes.stability != "unstable" or modes.flutters:
                break
            # An imperfect strut has its unstable pose on the side away from its bow, and buckles towards the bow.
            shape = modes.shapes[:, 0] / modes.shapes[np.abs(modes.shapes[:, 0] / self._unit).argmax(), 0]
            back = poses.difference(self._layout, start, self._y)
            nudge = shape.real * np.copysign(_NUDGE / self._size(shape.real), shape.real @ (self._weights * back))
            self._y[:] = self.assembled.manifold.moved(self._y, nudge)
            mass = nudge @ (self._sparse.slopes().mass @ nudge)
            self._descend(-2 * modes.squares[0].real * mass / (nudge @ (self._weights * nudge)), nudge)
            modes = self._modes()
        return self._y.copy(), modes.stability

    def _descend(self, spring: float, before: np.ndarray | None) -> None:
        """Steps until nothing moves. `before` is the last move, which a step may not take back."""
        start, last, move = self._y.copy(), np.inf, np.zeros(len(self._unit))
        failed_at = 0.0  # the last σ that was too soft, which the next steps approach with care
        for _ in range(_MOST_STEPS):
            kept = self._sparse.w.copy()
            attempt = self._attempt(spring)
            if attempt.move is None:
                spring, failed_at = max(4 * spring, attempt.stiffer), spring
                continue
            move, size = attempt.move, self._size(attempt.move)
            # With too soft a spring, Newton's method climbs to an unstable pose as readily as it sinks.
            if before is not None and size > 1e-3 * _NUDGE and move @ (self._weights * before) < 0:
                self._sparse.w[:] = kept
                spring = max(4 * spring, attempt.stiffer)
                continue
            if (passed := self._passed_bound()) is not None:
                self._sparse.w[:] = kept
                if size > _STRIDE / 2:
                    spring = max(4 * spring, attempt.stiffer)
                else:
                    self._sparse.equations.mask[passed], before = 1, None
                continue
            if spring <= self._softest and (size < _AT_REST or 0.9 * last < size < _NOISE) and not self._release():
                return
            travel = np.abs(poses.difference(self._layout, self._y, start)[self._slides]).max()
            if travel > _FARTHEST * self._extent:
                break
            self._unit[self._slides] = max(self._extent, travel)
            before = move if spring > self._softest and size > 0.1 * _NUDGE else None
            eased = 1000 if size < 0.1 * _NUDGE else 4 if attempt.iterations < 7 and spring > 5 * failed_at else 1.4
            spring, last = spring / eased if size > _NOISE else 0.0, size
            failed_at = failed_at if spring > failed_at else 0.0
        owner = self.assembled.cartesian.owners[self._layout.state.speeds][np.abs(move / self._unit).argmax()]
        node = self.assembled.mechanism.nodes[owner]
        part = f"beams.{node.beam}" if node.beam else self.assembled.mechanism.elements[owner].path
        raise SimulationError(
            f"No equilibrium was found: nothing balances the forces on {part}. "
            "Give it a support, a spring or a limit, or name its joint in hold."
        )

    def _attempt(self, spring: float, shortens: bool = False) -> _Attempt:
        """One load step, which leaves the state as it was if it fails. With `shortens`, a long move is cut down."""
        sparse, speeds = self._sparse, len(self._unit)
        kept, move, stiffer = sparse.w.copy(), np.zeros(speeds), 0.0
        for iteration in range(5 * _MOST_ITERATIONS if shortens else _MOST_ITERATIONS):
            change, unbalanced = self._newton_step(spring, move)
            step = change[:speeds]
            size = self._size(step)
            if iteration == 0 and 0 < size < np.inf:
                # Along this move the structure and the spring together have Rayleigh's quotient.
                quotient = abs(step @ unbalanced) / (step @ (self._weights * step))
                stiffer = spring + quotient * max(1.0, 1.5 * size / _STRIDE - 1) + self._softest
            if not size <= (np.inf if shortens else _STRIDE):
                break
            # Where nothing is loaded yet a hinge has no stiffness, so the first step only finds the forces.
            share = 1.0 if size <= _STRIDE else 0.0 if iteration == 0 else _STRIDE / size
            self._y[:] = self.assembled.manifold.moved(self._y, share * step)
            sparse.w[sparse.unknowns[speeds:]] += change[speeds:]
            move = poses.difference(self._layout, self._y, kept)
            if size < 1e-4 * self._size(move) + _NOISE:
                return _Attempt(move, iteration + 1, stiffer)
        sparse.w[:] = kept
        return _Attempt(None, _MOST_ITERATIONS, stiffer)

    def _newton_step(self, spring: float, move: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The change of the unknowns, which is NaN if there is none, and the forces that are not in balance."""
        from scipy.sparse import diags_array

        sparse, speeds = self._sparse, len(self._unit)
        sides, matrix = -sparse.residual()[sparse.unknowns], sparse.slopes().stiffness
        if not (np.isfinite(sides).all() and np.isfinite(matrix.data).all()):
            return np.full(len(sides), np.nan), sides[:speeds]
        self._softest = self._softest or 4 * ROUNDING * np.abs(matrix.diagonal()[:speeds] / self._weights).max()
        sides[:speeds] -= spring * self._weights * move
        springs = np.pad(max(spring, self._softest) * self._weights, (0, len(sides) - speeds))
        try:
            solve = factored(matrix + diags_array(springs), int(sparse.equations.mask.sum()))
        except RuntimeError:  # it is singular
            return np.full(len(sides), np.nan), sides[:speeds]
        return solve(sides), sides[:speeds]

    def _passed_bound(self) -> int | None:
        """The row of the stop that is passed the farthest."""
        equations = self._sparse.equations
        if not len(self._signs):
            return None
        is_off = equations.mask[self._bound_rows] == 0
        gaps = self._signs * self._sparse.residual()[equations.size + self._bound_rows] * is_off
        return int(self._bound_rows[gaps.argmin()]) if gaps.min() < -1e-12 else None

    def _release(self) -> bool:
        """Switch off the stop that pulls the hardest, if any does."""
        pressures = self._signs * self.pushes
        if pressures.min(initial=0) >= -1e-9 * np.abs(self.pushes).max(initial=0):
            return False
        self._sparse.equations.mask[self._bound_rows[pressures.argmin()]] = 0
        return True

    def _modes(self) -> Modes:
        (matrix, _, mass), speeds = self._sparse.slopes(), len(self._unit)
        forces = slice(speeds, speeds + len(self._sparse.equations.state.spring_force_of))
        stiffness = matrix[:speeds, :speeds] - matrix[:speeds, forces] @ matrix[forces, :speeds]
        return lowest_modes(stiffness, mass, matrix[forces.stop :, :speeds], self._unit, _MODES)

    def _size(self, move: np.ndarray) -> float:
        return float(np.abs(move / self._unit).max())


def _with_bounds(assembled: AssembledModel, bounds: Sequence[Bound]) -> tuple[Cartesian, np.ndarray]:
    """The equations with the elements' forces in the state and a row for each bound, and those rows."""
    mechanism, names = assembled.mechanism, [f"bound {k} of the search for rest" for k in range(len(bounds))]
    if bounds:
        model = assembled.model.copy()
        for name, bound in zip(names, bounds, strict=True):
            model.add_constraint(name, equation=f"`{bound.column}` - ({float(bound.value)!r})")
        mechanism = Mechanism(model, laws=mechanism.laws)
    elements = (element for mesh in mechanism.meshes.values() for element in mesh.elements)
    forces = tuple(force_key(element.path, k) for element in elements for k in range(3 if mechanism.flat else 6))
    equations = Cartesian.of(mechanism, assembled.cartesian.weights, Extras(spring_forces=forces))
    rows = {element.path: own for element, own in rows_by_element(equations.numbering)}
    for element, own in rows_by_element(assembled.cartesian.numbering):
        equations.mask[rows[element.path]] = assembled.redundancy.mask[own]
    bound_rows = np.array([rows[f"constraints.{name}"][0] for name in names], int)
    equations.mask[bound_rows] = [bound.sign == 0 for bound in bounds]
    return equations, bound_rows
