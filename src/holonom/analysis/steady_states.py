"""The user's states in the search for an equilibrium.

A state with a rate at rest must make that rate zero, as a motor's current or a controller's integral does. A *trapped*
one has no rate at rest, as the pressure of oil behind a shut valve has none, and follows the mechanism's way instead.
"""

import casadi as ca
import numpy as np

from holonom.analysis.freedoms import Freedoms
from holonom.analysis.singular_slopes import is_absurd
from holonom.codegen.symbols import Symbol
from holonom.errors import SimulationError
from holonom.names import listing
from holonom.system import poses

_CREEP = 1e-9  # of the motion's pace: a move so slow is quasi-static
_NEARBY = 1e-6  # of a state's size


class SteadyStates:
    """`forces` are all those on the speeds, which also depend on the `extra` symbols. Call `update` first."""

    def __init__(self, freedoms: Freedoms, forces: Symbol, *extra: Symbol) -> None:
        s = freedoms.s
        self._freedoms, self._place, self.names = freedoms, freedoms.state.user_states, list(freedoms.model.states)
        self._creep = _CREEP * (freedoms.assembled.pace or 1.0)
        self._rough = np.array(list(freedoms.assembled.state_sizes.values()))
        rates = s.state_rates
        by_state, force_by_state = ca.jacobian(rates, s.z), ca.jacobian(forces, s.z)
        slopes = [s.slopes(rates), ca.jacobian(rates, s.v), by_state, force_by_state, ca.jacobian(forces, s.v)]
        self._rates = freedoms.function([rates, ca.jtimes(rates, s.v, s.v)])
        self._linearized = freedoms.function([rates, *slopes], *extra)
        # A meter, such as one of the energy used, counts on for ever, and nothing reads it.
        self._is_meter = np.diff(ca.vertcat(by_state, force_by_state).sparsity().colind()) == 0
        self._last_step = np.zeros(len(self.names))

    def update(self, y: np.ndarray, free: np.ndarray, inertia: np.ndarray, *extra: np.ndarray) -> None:
        """Linearise along the `free` moves, whose mass matrix is `inertia`."""
        rates, *slopes = self._linearized(0.0, y, *extra)
        if names := [name for name, rate in zip(self.names, rates, strict=True) if is_absurd(rate).any()]:
            raise SimulationError(
                f"No equilibrium was found: the rate of {listing(names)} is not finite on the way. Start nearer."
            )
        by_move, by_speed, by_state, force_by_state, force_by_speed = (np.where(is_absurd(x), 0.0, x) for x in slopes)
        self.counting = [name for name, rate in zip(self.names, rates.ravel() * self._is_meter, strict=True) if rate]
        self._sizes = np.abs(y[self._place]) + self._rough
        self._terms = np.abs(by_move) @ self._freedoms.unit + np.abs(by_state) @ self._sizes
        self._is_trapped = (rates.ravel() == 0) & (self._terms == 0) & ~self._is_meter
        for off in (-_NEARBY, _NEARBY):  # an orifice's law has no slope just at its root
            nearby = y.copy()
            nearby[self._place] += off * self._sizes * np.linspace(0.5, 1, len(self.names))
            self._is_trapped &= self._rates(0.0, nearby)[0].ravel() == 0
        acts = ~self._is_meter[:, None]
        self._rate = (rates * acts).ravel()
        self._by_move, self._by_speed, self._by_state = by_move @ free * acts, by_speed @ free * acts, by_state * acts
        self._push = np.linalg.solve(inertia, free.T @ force_by_state)
        self._damping = -np.linalg.solve(inertia, free.T @ force_by_speed @ free)

    @property
    def unsteady(self) -> list[str]:
        return [name for name, off in zip(self.names, np.abs(self._rate) > 1e-12 * self._terms, strict=True) if off]

    @property
    def trapped_spring(self) -> np.ndarray:
        """What the trapped states add to M⁻¹ K."""
        return -self._push[:, self._is_trapped] @ self._by_speed[self._is_trapped]

    def step(self, spring: np.ndarray, pull: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Newton's step δ along the free moves and δz, for spring δ = pull + push δz and a long implicit step of z."""
        by_move = self._by_move + self._creep * self._by_speed
        decay = self._creep * np.eye(len(self.names)) - self._by_state
        columns = np.concatenate([np.ones(len(pull)), self._sizes])
        matrix = np.block([[spring, -self._push], [-by_move, decay]]) * columns
        rows = np.abs(matrix).max(axis=1) + 1e-300
        found = np.linalg.lstsq(matrix / rows[:, None], np.concatenate([pull, self._rate]) / rows, 1e-15)[0]
        own = found[len(pull) :] * ~self._is_trapped
        share = 1 / max(1.0, np.abs(own).max())
        # Newton's method swings for ever about the root of an orifice's law, and half of its step lands there.
        if share * own @ self._last_step < -0.5 * self._last_step @ self._last_step:
            share /= 2
        self._last_step = share * own
        return share * found[: len(pull)], share * own * self._sizes

    def carry(self, y: np.ndarray, trial: np.ndarray, change: np.ndarray) -> None:
        """Give `trial` its states: the trapped ones integrated along the way from y, and the others changed."""
        trial[self._place] = y[self._place] + change
        if not self._is_trapped.any():
            return
        from scipy.integrate import solve_ivp

        freedoms, trapped = self._freedoms, self._is_trapped
        move = poses.difference(freedoms.assembled.cartesian.layout, trial, y)

        def slope(share: float, gained: np.ndarray) -> np.ndarray:
            on_the_way = freedoms.moved(y, share * move)
            on_the_way[freedoms.state.speeds] = self._creep * move
            on_the_way[self._place][trapped] += gained
            return self._rates(0.0, on_the_way)[1].ravel()[trapped] / self._creep

        start = np.zeros(np.count_nonzero(trapped))
        way = solve_ivp(slope, (0, 1), start, "LSODA", rtol=1e-10, atol=1e-14 * self._sizes[trapped])
        trial[self._place][trapped] += way.y[:, -1]

    def stability(self, spring: np.ndarray, noise: float) -> str:
        """By the eigenvalues of the motion and the states together. `noise` is that of M⁻¹ K, in 1/s²."""
        count, kept = len(spring), ~(self._is_trapped | self._is_meter)
        by_move = self._by_move + self._by_state[:, self._is_trapped] @ self._by_speed[self._is_trapped]
        matrix = np.block(
            [
                [np.zeros((count, count)), np.eye(count), np.zeros((count, np.count_nonzero(kept)))],
                [-spring - self.trapped_spring, -self._damping, self._push[:, kept]],
                [by_move[kept], self._by_speed[kept], self._by_state[np.ix_(kept, kept)]],
            ]
        )
        roots = np.linalg.eigvals(matrix)
        least = 1e-2 * np.sqrt(noise) + 1e-12 * np.abs(roots).max(initial=0)
        if (roots.real > least).any():
            return "unstable"
        return "neutral" if (np.abs(roots) < least).any() else "stable"
