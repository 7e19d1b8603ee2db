"""Compliant contact for the analyses that work on symbols: its values at a state, and its slopes there by differences.

With x the state and some parameters, the equations read f₀ + J (x − x₀), and are only ever evaluated at x₀.
"""

from collections.abc import Callable, Sequence

import casadi as ca
import numpy as np

from holonom.assembly.model import assemble_model
from holonom.codegen.program import column
from holonom.codegen.symbols import Symbol
from holonom.contact.compliant import CompliantContact
from holonom.contact.compliant_law import LAW_SIZE, SLIP_SPEED
from holonom.equations.compliance import FIRST_FORCE
from holonom.errors import InputError
from holonom.system.symbolic import Symbolic
from holonom.system.system import System

MOST_TOUCHING = 40  # bodies and particles, since J is dense
_ROUNDING = 2.2e-16


class LinearContact:
    """It puts itself among the inputs of `s`. A function of the equations then also takes `symbols`, as `numbers`."""

    def __init__(self, system: System, s: Symbolic, compliance: CompliantContact, varied: Sequence[str]) -> None:
        self.compliance, self._assembled, self._varied = compliance, system.assembled, list(varied)
        equations, layout = system.equations, system.equations.layout
        nodes = np.unique(compliance.blocks)
        if len(nodes) > MOST_TOUCHING:
            raise InputError(
                f"This takes compliant contact on up to {MOST_TOUCHING} moving parts, and {system.model.name} has "
                f"{len(nodes)}. Set collide = false on some, or simulate with dissipation until they rest."
            )
        self._states = np.flatnonzero(np.isin(equations.owners, nodes))
        self._is_position = self._states < equations.positions
        self._lever = max(system.length, compliance.shapes.node_radii().max())  # in m
        turns = np.ones(equations.size, bool)
        for starts in (layout.position_start[:-1], equations.positions + layout.velocity_start[:-1]):
            turns[starts[:, None] + np.arange(layout.dimensions)] = False
        self._turns = turns[self._states]
        columns = np.arange(FIRST_FORCE + layout.velocities, compliance.size)
        self._rows = np.concatenate([np.arange(FIRST_FORCE), FIRST_FORCE + compliance.speeds, columns])

        parameters = [self._assembled.in_symbols[1][name] for name in varied]
        x = column([*(s.y[k] for k in self._states.tolist()), *parameters])
        value, at = ca.SX.sym("f", len(self._rows)), ca.SX.sym("x", x.numel())
        slopes = ca.SX.sym("J", len(self._rows), x.numel())
        self.symbols = ca.vertcat(value, at, ca.vec(slopes))
        whole = ca.SX.zeros(compliance.size)
        whole[self._rows.tolist()] = value + slopes @ (x - at)
        s.replace_inputs(layout.compliant, whole)
        self._last: tuple[bytes, np.ndarray] = (b"", np.zeros(0))

    def enters(self, values: Sequence[Symbol]) -> bool:
        return any(ca.depends_on(ca.SX(value), self.symbols) for value in values)

    def numbers(self, y: np.ndarray) -> np.ndarray:
        key = y.tobytes() + self.compliance.forces.laws.tobytes()
        if key != self._last[0]:
            parameters = [self._assembled.model.parameters[name] for name in self._varied]
            parts = (self.compliance.at(y)[self._rows], y[self._states], parameters, self._slopes(y).ravel())
            self._last = (key, np.concatenate(parts))
        return self._last[1]

    def _slopes(self, y: np.ndarray) -> np.ndarray:
        """Jᵀ. A position's step is a small share of the least depth, and balances rounding against truncation."""
        found = np.zeros((len(self._states) + len(self._varied), len(self._rows)))
        depths = self.compliance.depths(y)
        if not len(depths):
            return found
        size = np.abs(y[self._states[self._is_position & ~self._turns]]).max(initial=self._lever)
        depth = max(depths.min(), 1e-10 * size)
        move = depth * np.cbrt(_ROUNDING * size / depth)
        speed = 1e-3 * self.compliance.forces.laws.reshape(-1, LAW_SIZE)[:, SLIP_SPEED].min()
        steps = np.where(self._is_position, move, speed) / np.where(self._turns, self._lever, 1.0)
        for row, state, step in zip(found, self._states.tolist(), steps, strict=False):

            def at(value: float, state: int = state) -> np.ndarray:
                moved = y.copy()
                moved[state] = value
                return self.compliance.at(moved)

            row[:] = _slope(at, y[state], step)[self._rows]
        for row, name in zip(found[len(self._states) :], self._varied, strict=True):
            row[:] = self._by_parameter(y, name, 1e-2 * depth / size)[self._rows]
        return found

    def _by_parameter(self, y: np.ndarray, name: str, share: float) -> np.ndarray:
        """It may be a size, so it changes by a share that keeps the shapes in touch."""

        def at(value: float) -> np.ndarray:
            model = self._assembled.model.copy()
            model.set(name, value)
            return CompliantContact(assemble_model(model)).at(y)

        value = float(self._assembled.model.parameters[name])
        step = share * (abs(value) or self._lever)
        try:
            return _slope(at, value, step)
        except InputError:  # it is at the lower end of its range
            return (at(value + step) - at(value)) / step


def _slope(function: Callable[[float], np.ndarray], x: float, step: float) -> np.ndarray:
    """By central differences at two steps. Where two points are equally deep, their error is linear in the step."""
    ends = [(x + h, x - h) for h in (step, step / 2)]
    wide, narrow = ((function(above) - function(below)) / (above - below) for above, below in ends)
    return 2 * narrow - wide
