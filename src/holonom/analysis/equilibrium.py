"""Static equilibrium, its stability, and the efforts that hold a pose."""

from collections.abc import Sequence
from functools import partial

import casadi as ca
import numpy as np

from holonom.analysis.corners import corners_at
from holonom.analysis.freedoms import Freedoms, undriven, without_held_controllers
from holonom.analysis.holding import Holding
from holonom.analysis.load_steps import LoadSteps
from holonom.analysis.pose import Pose
from holonom.analysis.resting import bounds_of, resting_pose
from holonom.analysis.settling import about_friction, settle, share_before_contact
from holonom.analysis.singular_slopes import is_absurd, parts_at_fault
from holonom.analysis.steady_states import SteadyStates
from holonom.analysis.structures import rigid_pose
from holonom.assembly.model import assemble_model
from holonom.contact.compliant import pressed_together
from holonom.contact.problem import touching
from holonom.equations.bending import bend_stages, bend_warnings
from holonom.errors import InputError, SimulationError, tell
from holonom.linalg.dense import least
from holonom.model.controllers import as_names, check_drivable
from holonom.model.model import Model
from holonom.names import listing
from holonom.simulation.setup import starting_at
from holonom.system.assembled import AssembledModel
from holonom.system.guards import fault_at

_MOST_STEPS = 400


def equilibrium(
    model: Model, hold: str | Sequence[str] = (), *, nearest: bool = False, start: Pose | None = None
) -> Pose:
    """The pose in which the mechanism comes to rest from its start, with its reactions and its stability.

    The joints in `hold` stay where they start, and their `.effort` is what that takes. With `nearest`, Newton's method
    finds the equilibrium that is nearest, stable or not. Motions and forces are taken as they are at t = 0.
    """
    model, notes = without_held_controllers(undriven(starting_at(model, start), hold=True))
    held = tuple(dict.fromkeys(as_names(hold, "hold")))
    check_drivable("hold", model.joints, held)
    model._actuated = held
    pose = None if held or model.states or model.beams else rigid_pose(model)
    if pose is None:
        pose = (_step_the_load if model.beams else _search)(model, held, nearest)
    if rough := [name for name, joint in model.joints.items() if joint.friction or joint.bearing]:
        notes.append(f"The dry friction of {listing(rough)} is left out. With it, nearby poses can be at rest too.")
    pose.notes += notes
    tell(pose.notes)
    return pose


def _search(model: Model, held: Sequence[str], nearest: bool) -> Pose:
    statics = _Statics(Freedoms(model, with_contact=True), held)
    y = settle(statics.freedoms, statics.solve, nearest) if statics.freedoms.contact else statics.solve(nearest)
    notes = _check_rest(statics.freedoms.assembled, y)
    pose = statics.pose(y)
    pose.notes += notes
    return pose


def _step_the_load(model: Model, held: Sequence[str], nearest: bool) -> Pose:
    assembled = assemble_model(model)
    bounds = bounds_of(assembled, held)
    search = LoadSteps(assembled, bounds)
    y, stability = search.solve(nearest)
    if names := pressed_together(assembled, y):
        raise InputError(
            f"equilibrium: {listing(names)} would touch, and in a model with beams contact is not part of it. "
            "Hold them with joints, or simulate with damping until they rest."
        )
    notes = _check_rest(assembled, y)
    pose = resting_pose(assembled, y, bounds, search.pushes)
    pose.stability = stability
    equations = assembled.cartesian
    assembled.manifold.run(equations.frames + bend_stages(equations), y)
    pose.notes += [*notes, *bend_warnings(equations).values()]
    return pose


def _check_rest(assembled: AssembledModel, y: np.ndarray) -> list[str]:
    """Refuse a pose that the model can't take, and return notes on one that it can."""
    if names := touching(assembled, y, stops=False):
        raise InputError(
            f"equilibrium: {listing(names)} would touch or pass through each other, and contact is not part of it "
            "unless it has a stiffness. Give it one, hold them with joints, or simulate with damping until they rest."
        )
    if fault := fault_at(assembled.manifold, y):
        raise SimulationError(f"No equilibrium was found. Where the forces balance, {fault}")
    if jumps := corners_at(assembled, y).jumps:
        return [f"The jump of {listing(jumps)} in this pose is left out. With it, others can be at rest too."]
    return []


class _Statics:
    """Pseudo-transient continuation: steps of (K + σ M) δ = f along the free moves, with σ vanishing at the end."""

    def __init__(self, freedoms: Freedoms, held: Sequence[str]) -> None:
        self.freedoms = freedoms
        self.bounds = bounds_of(freedoms.assembled, held)
        self.values = np.array([bound.value for bound in self.bounds])
        self.signs = np.array([bound.sign for bound in self.bounds])
        self.active = self.signs == 0  # the active set: the bounds that are met with no gap
        self.pushes = np.zeros(len(self.bounds))  # the force of each bound along its column, in N or N m
        self.roots: np.ndarray = np.zeros(0)  # the eigenvalues of M⁻¹ K along the free moves, in 1/s²
        self.spring = np.zeros((0, 0))  # that matrix, with the user's states held
        self.scale = freedoms.assembled.pace**2  # a typical acceleration, in typical moves per s²
        self.shared = False  # whether active bounds repeat each other
        self.is_singular = False  # whether a force has no finite slope in the pose

        s, columns = freedoms.s, [bound.column for bound in self.bounds]
        self.measure = freedoms.measure(columns)
        multipliers = ca.SX.sym("λ", len(freedoms.active))
        pushes = ca.SX.sym("u", len(columns))
        total = s.forces + freedoms.rows.T @ multipliers + s.slopes(s.columns(columns)).T @ pushes
        self.terms = freedoms.function([s.forces, freedoms.rows, s.mass])
        self.force_slopes = freedoms.function([s.slopes(total)], multipliers, pushes)
        self.states = SteadyStates(freedoms, total, multipliers, pushes) if freedoms.model.states else None

    def solve(self, nearest: bool, start: np.ndarray | None = None, most_steps: int = _MOST_STEPS) -> np.ndarray:
        freedoms, cartesian = self.freedoms, self.freedoms.assembled.cartesian
        at_rest = (freedoms.start if start is None else start).copy()
        at_rest[freedoms.state.speeds] = 0.0
        y = self._closed(at_rest)
        if y is None:
            raise InputError("equilibrium: the start can't be brought within the limits. Give the joints a position.")
        radius = 0.3  # of the trust region, in typical moves
        for _ in range(most_steps):
            free, pull, spring = self._reduced(y)
            size = freedoms.size(free @ pull)
            if size <= 1e-13 * self.scale and not (self.states and self.states.unsteady):
                pressures = self.signs * self.pushes
                if pressures.min(initial=0) >= -1e-9 * np.abs(self.pushes).max(initial=0):
                    return y
                self.active[pressures.argmin()] = False  # a stop can't pull
                continue
            shift = (
                0.0 if nearest else 1.5 * max(-self.roots.real.min(initial=0), 0) + size / radius + 1e-10 * self.scale
            )
            step, change = self._step(spring + shift * np.eye(len(pull)), pull)
            move = free @ step
            turn = np.abs(move[cartesian.weights.spins]).max(initial=1e-9)
            share = min(1.0, 0.3 / turn, radius / (freedoms.size(move) + 1e-300))
            if freedoms.contact:
                close = partial(Holding(freedoms, self.measure, self.active).close, values=self.values)
                share *= share_before_contact(freedoms, y, share * move, close, self.terms)
            guess = freedoms.moved(y, share * move)
            was_active = self.active.copy()
            trial = self._closed(guess)
            correction = np.inf if trial is None else np.abs(trial - guess).max() / max(freedoms.unit.max(), 1.0)
            if trial is None or (correction > 0.2 and (self.active == was_active).all()):
                self.active = was_active
                radius /= 4
                continue
            if self.states:
                self.states.carry(y, trial, share * change)
            y = trial
            if correction < 0.02 and not nearest:
                radius = min(1.5 * radius, 1e6)
        if self.states and self.states.unsteady:
            raise SimulationError(
                f"No equilibrium was found: the rate of {listing(self.states.unsteady)} doesn't come to zero. "
                "Give the state a start nearer to its steady value, or simulate until it rests."
            )
        node = cartesian.owners[cartesian.state.speeds][np.abs(free @ pull / freedoms.unit).argmax()]
        part = freedoms.assembled.mechanism.elements[node].path
        raise SimulationError(
            f"No equilibrium was found: nothing balances the forces on {part}. "
            "Give it a support, a spring or a limit, or name its joint in hold."
        )

    def _step(self, spring: np.ndarray, pull: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Along the free moves, and of the user's states."""
        if self.states:
            return self.states.step(spring, pull)
        return least(spring, pull, 1e-14) if spring.any() else pull, np.zeros(0)

    def pose(self, y: np.ndarray) -> Pose:
        compliance = self.freedoms.system.extras.compliance
        pose = resting_pose(self.freedoms.assembled, y, self.bounds, self.pushes, compliance)
        if self.states and self.states.counting:
            meters = listing(self.states.counting)
            pose.notes.append(f"These states act on nothing and never rest, so they keep their starts: {meters}.")
        pose.stability = self._stability()
        if self.freedoms.contact:
            pose.notes += about_friction(self.freedoms, y, pose.stability == "unstable")
        if self.is_singular:
            paths = listing(parts_at_fault(self.freedoms, 0.0, y))
            pose.notes.append(f"The force of {paths} has no finite slope in this pose, so the stability leaves it out.")
        if self.shared:
            pose.notes.append("More joints are held than need be, so they share the load by least squares.")
        return pose

    def _stability(self) -> str:
        roots, noise = self.roots, 1e-9 * self.scale
        if self.states:
            return self.states.stability(self.spring, noise)
        diverges = (roots.real < -noise).any()
        flutters = (np.abs(roots.imag) > 1e-6 * np.abs(roots) + noise).any()
        if diverges or flutters:
            return "unstable"
        return "neutral" if (roots.real < noise).any() else "stable"

    def _closed(self, y: np.ndarray) -> np.ndarray | None:
        """On the manifold, and against each stop that it would pass."""
        while (closed := Holding(self.freedoms, self.measure, self.active).close(y, self.values)) is not None:
            values, slopes = self.measure(closed)
            scales = np.linalg.norm(slopes * self.freedoms.unit, axis=1) + 1e-150
            gaps = np.where(self.active, 0.0, self.signs * (values - self.values) / scales)
            if gaps.min(initial=0) > -1e-12:
                break
            self.active[gaps.argmin()] = True
        return closed

    def _reduced(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The free moves, and M⁻¹ f and M⁻¹ K along them."""
        freedoms = self.freedoms
        forces, rows, mass = self.terms(0.0, y)
        forces = forces.ravel()
        if is_absurd(forces).any():
            raise SimulationError(
                f"No equilibrium was found: the force of {listing(parts_at_fault(freedoms, 0.0, y))} is not finite in "
                "a pose on the way. Give it a value there, such as with max(x, 0) under a root, or start nearer."
            )
        free = freedoms.split(y, rolling=True).free
        slopes = self.measure(y)[1][self.active]
        self.pushes[:] = 0.0
        self.pushes[self.active] = least((slopes @ free).T, -free.T @ forces)
        unbalanced = forces + slopes.T @ self.pushes[self.active]
        multipliers = least((rows * freedoms.unit).T, -unbalanced * freedoms.unit, 1e-9)
        if slopes.size and free.size:
            _, values, right = np.linalg.svd(slopes @ free / np.linalg.norm(slopes * freedoms.unit, axis=1)[:, None])
            rank = int(np.count_nonzero(values > 1e-9))
            free = free @ right[rank:].T
            self.shared = rank < len(slopes)
        inertia = free.T @ mass @ free
        (force_slopes,) = self.force_slopes(0.0, y, multipliers, self.pushes)
        # An infinite slope would hold the search where it is, whatever the forces.
        singular = is_absurd(force_slopes)
        self.is_singular = bool(singular.any())
        stiffness = -free.T @ np.where(singular, 0.0, force_slopes) @ free
        pull = np.linalg.solve(inertia, free.T @ forces)
        self.spring = spring = np.linalg.solve(inertia, stiffness)
        if self.states:
            self.states.update(y, free, inertia, multipliers, self.pushes)
        self.roots = np.linalg.eigvals(spring + self.states.trapped_spring if self.states else spring)
        uncancelled = np.abs(np.linalg.solve(inertia, np.abs(free.T) @ np.abs(forces))).max(initial=0)
        self.scale = max(freedoms.assembled.pace**2, uncancelled, 0.1 * np.abs(self.roots).max(initial=0))
        return free, pull, spring
