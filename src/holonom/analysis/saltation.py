"""Derivatives through the switches of live keys.

A change of the parameters moves a switch by τ = −(∂u/∂y · δy + ∂u/∂p · δp) / u', for which time the state follows the
other side's rate. So its derivative gains (f⁻ − f⁺) τ there, which is the saltation.
"""

from collections.abc import Callable, Sequence

import casadi as ca
import numpy as np

from holonom.codegen.program import column, entries
from holonom.codegen.structs import Function
from holonom.codegen.symbols import Symbol
from holonom.equations.switches import MODES_PER_SWITCH
from holonom.switching.programs import Inputs
from holonom.switching.running import RunningSwitches
from holonom.system.switched import column_source, reading_stages, running_switches, switched_columns
from holonom.system.symbolic import Symbolic
from holonom.system.system import System


class NotDifferentiable(Exception):
    """The equations can't be differentiated along this run. The message says why."""


class Saltation:
    """`compile` turns expressions of the system's symbols into code that takes the parameters' present values."""

    def __init__(
        self, system: System, s: Symbolic, varied: Sequence[int], compile: Callable[[Symbol], Function]
    ) -> None:
        self._system, equations = system, system.equations
        self._switches = switches = system.assembled.mechanism.live_keys.switches
        names = switched_columns(system.assembled)
        stages, is_position = reading_stages(equations, names)
        self._source = column_source(system.assembled, equations, compile(s.out(stages, 3 * len(names))), is_position)
        self._rate = compile(s.rate)
        self._nothing = system.no_columns

        columns = entries(s.out(stages, len(names))) if names else []
        named = {"t": s.t, **equations.mechanism.parameters, **dict(zip(names, columns, strict=True))}
        modes = entries(s.y)[equations.state.modes]
        functions = [switch.function for switch in switches.switches]
        u = column(switches.substituted(functions, named.__getitem__, modes.__getitem__))
        u_rate = ca.jtimes(u, ca.vertcat(s.t, s.y), ca.vertcat(1, s.rate))
        slopes = [ca.jacobian(u, s.y), ca.jacobian(u, s.p)[:, list(varied)]]
        self._slopes = ca.Function("switch", [s.t, s.y, s.inputs, s.p], [s.rate, u_rate, *slopes])

    def switches_at(self, values: np.ndarray) -> RunningSwitches:
        """For these values of all the free parameters."""
        assembled = self._system.assembled
        model = assembled.model.copy()
        for name, value in zip(assembled.in_symbols[1], values.tolist(), strict=True):
            model.set(name, value)
        running = running_switches(self._system, self._source, Inputs.fixed(model.parameter_values()), is_frozen=True)
        running.record.rate = self._rate
        running.record.impact = self._nothing  # a kink ends the attempt
        return running

    def check(self, running: RunningSwitches) -> None:
        if running.record.sliding:
            raise NotDifferentiable("a switch sticks")
        if running.record.kinks.any():
            raise NotDifferentiable("a motion or an equation has a kink")

    def apply(self, t: float, before: np.ndarray, state: np.ndarray, values: np.ndarray) -> None:
        """`state` has a row for y just after the switch, and one for each derivative. `before` is y just before it."""
        equations = self._system.equations
        changes = (state[0] - before)[equations.state.modes].reshape(-1, MODES_PER_SWITCH)
        turned = np.flatnonzero(changes.any(axis=1))
        rate_before, u_rate, by_state, by_value = (x.full() for x in self._slopes(t, before, equations.inputs, values))
        jump = (rate_before - self._slopes(t, state[0], equations.inputs, values)[0].full()).ravel()
        # Any others that turned follow from the first, or are the same switch under another name.
        moving = [i for i in turned.tolist() if u_rate[i, 0] != 0]
        if not moving or not jump.any():
            return
        delays = -(by_state[moving] @ state[1:].T + by_value[moving]) / u_rate[moving]
        inner = [i for i in range(len(moving)) if not self._depends_on_others(moving[i], turned)]
        if not inner:
            raise NotDifferentiable("a switch turns just as its function comes to rest")
        if np.ptp(delays[inner], axis=0).max() > 1e-6 * np.abs(delays[inner]).max():
            raise NotDifferentiable("two switches turn at once, and a parameter would part them")
        state[1:] += np.outer(delays[inner[0]], jump)

    def _depends_on_others(self, index: int, turned: np.ndarray) -> bool:
        switches = self._switches.switches
        return ca.depends_on(switches[index].function, column([mode for i in turned for mode in switches[i].modes]))
