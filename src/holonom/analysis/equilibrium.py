"""Static equilibrium, its stability, and the efforts that hold a pose."""

from collections.abc import Sequence
from typing import NamedTuple

import casadi as ca
import numpy as np

from holonom.analysis.freedoms import Freedoms, undriven, without_held_controllers
from holonom.analysis.pose import Pose
from holonom.contact.problem import touching
from holonom.equations.cartesian import Cartesian
from holonom.equations.state import WITH_CONTACT
from holonom.errors import InputError, SimulationError, tell
from holonom.linalg.dense import least
from holonom.model.columns import all_columns, find_column, is_reaction, main_positions
from holonom.model.controllers import as_names, check_drivable
from holonom.model.model import Model
from holonom.model.names import listing
from holonom.simulation.setup import starting_at

_MOST_STEPS = 400


class _Bound(NamedTuple):
    """A stop keeps sign * (column − value) from being negative. With a sign of 0 the column is held at the value."""

    joint: str
    column: str
    value: float
    sign: float
    stop: int


def equilibrium(
    model: Model, hold: str | Sequence[str] = (), *, nearest: bool = False, start: Pose | None = None
) -> Pose:
    """The pose in which the mechanism comes to rest from its start, with its reactions and its stability.

    The joints in `hold` stay where they start, and their `.effort` is what that takes. With `nearest`, Newton's method
    finds the equilibrium that is nearest, stable or not. Motions and forces are taken as they are at t = 0.
    """
    model, notes = without_held_controllers(undriven(starting_at(model, start), hold=True))
    held = as_names(hold, "hold")
    check_drivable("hold", model.joints, held)
    model._actuated = held
    statics = _Statics(Freedoms(model), held)
    y = statics.settle(nearest)
    if names := touching(statics.freedoms.assembled, y, stops=False):
        raise InputError(
            f"equilibrium: {listing(names)} would touch or pass through each other, and contact is not part of it. "
            "Hold them with joints, or simulate with damping until they rest."
        )
    pose = statics.pose(y)
    if rough := [name for name, joint in model.joints.items() if joint.friction]:
        notes.append(f"The dry friction of {listing(rough)} is left out. With it, nearby poses can be at rest too.")
    pose.notes += notes
    tell(pose.notes)
    return pose


class _Statics:
    """Pseudo-transient continuation: steps of (K + σ M) δ = f along the free moves, with σ vanishing at the end."""

    def __init__(self, freedoms: Freedoms, held: Sequence[str]) -> None:
        self.freedoms, s = freedoms, freedoms.s
        positions = freedoms.assembled.read([f"{name}.position" for name in held], freedoms.start)
        self.bounds = [_Bound(name, f"{name}.position", x, 0.0, -1) for name, x in zip(held, positions, strict=True)]
        stops = [(e, kind) for e in freedoms.assembled.mechanism.elements for kind in e.stops]
        for index, (element, kind) in enumerate(stops):
            if kind != "friction" and element.name not in held:
                limits = element.data.get("limits") or (element.data["least"], element.data["length"])
                column, low = (
                    f"{element.name}.{'position' if kind in ('low', 'high') else 'length'}",
                    kind in ("low", "short"),
                )
                self.bounds.append(_Bound(element.name, column, limits[not low], 1.0 if low else -1.0, index))
        self.values, self.signs = (np.array([bound[k] for bound in self.bounds]) for k in (2, 3))
        self.on, self.pushes = self.signs == 0, np.zeros(len(self.bounds))
        columns = [bound.column for bound in self.bounds]
        self.measure, multipliers, pushes = (
            freedoms.measure(columns),
            ca.SX.sym("λ", len(freedoms.active)),
            ca.SX.sym("u", len(columns)),
        )
        total = s.forces + freedoms.rows.T @ multipliers + s.slopes(s.columns(columns)).T @ pushes
        self.terms, self.slopes = (
            freedoms.function([s.forces, freedoms.rows, s.mass]),
            freedoms.function([s.slopes(total)], multipliers, pushes),
        )
        self.roots: np.ndarray = np.zeros(0)
        self.scale, self.shared = freedoms.assembled.pace**2, False

    def settle(self, nearest: bool) -> np.ndarray:
        freedoms, reach = self.freedoms, 0.3
        y = freedoms.start.copy()
        y[freedoms.s.q.numel() :][: len(freedoms.unit)] = 0.0
        if (within := self._closed(y)) is None:
            raise InputError("equilibrium: the start can't be brought within the limits. Give the joints a position.")
        y = within
        for _ in range(_MOST_STEPS):
            free, pull, spring = self._reduced(y)
            size = freedoms.size(free @ pull)
            if size <= 1e-13 * self.scale:
                pulling = self.on * self.signs * self.pushes
                if pulling.min(initial=0) >= -1e-9 * np.abs(self.pushes).max(initial=0):
                    return y
                self.on[pulling.argmin()] = False
                continue
            shift = 0.0 if nearest else 1.5 * max(-self.roots.real.min(), 0) + size / reach + 1e-10 * self.scale
            move = free @ (least(spring + shift * np.eye(len(pull)), pull, 1e-14) if spring.any() or shift else pull)
            turn = np.abs(move[freedoms.assembled.cartesian.weights.spins]).max(initial=1e-9)
            move *= min(1.0, 0.3 / turn, reach / (freedoms.size(move) + 1e-300))
            guess, was_on = freedoms.moved(y, move), self.on.copy()
            trial = self._closed(guess)
            slip = np.inf if trial is None else np.abs(trial - guess).max() / max(freedoms.unit.max(), 1.0)
            if trial is None or (slip > 0.2 and (self.on == was_on).all()):
                self.on, reach = was_on, reach / 4
            else:
                y, reach = trial, min(reach * (1.5 if slip < 0.02 and not nearest else 1.0), 1e6)
        node = freedoms.assembled.cartesian.owners[freedoms.s.q.numel() + np.abs(free @ pull / freedoms.unit).argmax()]
        part = freedoms.assembled.mechanism.elements[node].path
        raise SimulationError(
            f"No equilibrium was found: nothing balances the forces on {part}. "
            "Give it a support, a spring or a limit, or name its joint in hold."
        )

    def pose(self, y: np.ndarray) -> Pose:
        """The columns come from the equations that take the forces of stops as inputs."""
        assembled, names = self.freedoms.assembled, all_columns(self.freedoms.model)
        equations = Cartesian.of(assembled.mechanism, assembled.cartesian.weights, WITH_CONTACT)
        layout = equations.layout
        for bound, push in zip(self.bounds, self.pushes, strict=True):
            place = layout.stop_forces + 3 * bound.stop if bound.sign else layout.efforts + layout.actuated[bound.joint]
            equations.inputs[place.index] = push * (bound.sign or 1.0)
        values = assembled.read(names, y, equations)
        efforts = [f"{name}.effort" for name in self.freedoms.scalar_joints]
        reactions = [name for name in names if is_reaction(*find_column(assembled.model, name)[1:])]
        shown = [name for name in reactions if name not in efforts or values[names.index(name)]]
        pose = Pose(
            assembled, y, dict(zip(names, values.tolist(), strict=True)), main_positions(assembled.model) + shown
        )
        pose._holding = {b.joint: push for b, push in zip(self.bounds, self.pushes.tolist(), strict=True) if not b.sign}
        pose.not_unique = self.freedoms.system.not_unique(tuple(reactions))
        roots, noise = self.roots, 1e-9 * self.scale
        grows = (roots.real < -noise).any() or (np.abs(roots.imag) > 1e-6 * np.abs(roots) + noise).any()
        pose.stability = "unstable" if grows else "neutral" if (roots.real < noise).any() else "stable"
        pose.notes += ["More joints are held than need be, so they share the load by least squares."] * self.shared
        return pose

    def _closed(self, y: np.ndarray) -> np.ndarray | None:
        """On the manifold, and against each stop that it would pass."""

        def held(y: np.ndarray) -> list[np.ndarray]:
            values, slopes = self.measure(y)
            return [(values - self.values)[self.on], slopes[self.on]]

        while (closed := self.freedoms.close(y, held)) is not None:
            values, slopes = self.measure(closed)
            gaps = (
                self.signs
                * (values - self.values)
                * ~self.on
                / (np.linalg.norm(slopes * self.freedoms.unit, axis=1) + 1e-150)
            )
            if gaps.min(initial=0) > -1e-12:
                break
            self.on[gaps.argmin()] = True
        return closed

    def _reduced(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The free moves, and M⁻¹ f and M⁻¹ K along them."""
        freedoms, (forces, rows, mass) = self.freedoms, self.terms(0.0, y)
        free, slopes, forces = freedoms.split(y, rolling=True).free, self.measure(y)[1][self.on], forces.ravel()
        self.pushes[:] = 0.0
        self.pushes[self.on] = least((slopes @ free).T, -free.T @ forces)
        multipliers = least((rows * freedoms.unit).T, -(forces + slopes.T @ self.pushes[self.on]) * freedoms.unit, 1e-9)
        if slopes.size and free.size:
            _, values, right = np.linalg.svd(slopes @ free / np.linalg.norm(slopes * freedoms.unit, axis=1)[:, None])
            rank = int((values > 1e-9).sum())
            free, self.shared = free @ right[rank:].T, rank < len(slopes)
        inertia, stiffness = free.T @ mass @ free, -free.T @ self.slopes(0.0, y, multipliers, self.pushes)[0] @ free
        pull, spring = np.linalg.solve(inertia, free.T @ forces), np.linalg.solve(inertia, stiffness)
        self.roots = np.linalg.eigvals(spring)
        felt = np.abs(np.linalg.solve(inertia, np.abs(free.T) @ np.abs(forces))).max(initial=0)
        self.scale = max(freedoms.assembled.pace**2, felt, 0.1 * np.abs(self.roots).max(initial=0))
        return free, pull, spring
