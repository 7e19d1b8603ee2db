"""A user's y' = f(t, y) as a Flow, and as a Dae for the implicit methods."""

from collections.abc import Callable, Sequence

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from holonom.codegen.callbacks import Callback
from holonom.codegen.lowering import Compiled
from holonom.codegen.program import Call, Place, Reader, Stage, Store, column, each, entries
from holonom.codegen.structs import Function
from holonom.codegen.symbols import Scalar
from holonom.equations.groups import nonzeros
from holonom.equations.live import Traced, with_regular_roots
from holonom.equations.residuals import BY_RATE, KINDS, PLAIN
from holonom.equations.switches import Switches
from holonom.equations.tracing import ADVICE, Untraceable, check_trace, trace
from holonom.errors import InputError
from holonom.linalg.algebra import times
from holonom.linalg.lu import combination
from holonom.linalg.pattern import find_pattern, minimum_degree
from holonom.switching.programs import ColumnSource, Inputs
from holonom.switching.running import RunningSwitches
from holonom.system.flow import blank_flow
from holonom.system.implicit_form import Dae

Rate = Callable[[float, np.ndarray], ArrayLike]  # f(t, y). It is first tried on symbols


def _bound(stages: list[Stage]) -> Function:
    return Compiled(stages).bind(np.zeros(0), np.zeros(0))


class PlainOde:
    """With `way` = −1 it is the system in −t. If f can't be traced it is called back, and `notes` says so.

    Under error control, the modes of f's switches follow y in the state.
    """

    def __init__(self, f: Rate, t0: float, start: np.ndarray, way: float, controls_error: bool) -> None:
        self.size = size = len(start)
        self.start = start
        self.notes: list[str] = []
        self.timed = True  # f may depend on t
        self.callback: Callback | None = None
        self.switches: RunningSwitches | None = None
        self._f = lambda t, y: way * np.ravel(f(way * t, y))
        first_rate = np.asarray(self._f(way * t0, start.copy()), float)
        if len(first_rate) != size:
            raise InputError(f"f returns {len(first_rate)} values, but y0 has {size}. Return one rate for each.")
        try:
            rate = self._compile(self._trace(f, way * t0, way, first_rate), controls_error)
        except (Untraceable, InputError, ValueError) as error:
            self.notes.append(
                f"f can't be compiled ({error}), so it is called in Python, which is far slower. {ADVICE}"
            )
            self.start, self.switches = start, None
            rate = self.callback = Callback(self._f, size, size)

        self.flow = blank_flow(len(self.start), 0, size)
        self.flow.unit = np.ones(size)
        self.flow.share = 1e-6
        self.flow.bound = 1e150
        self.flow.least_speed = 0.0 if start.any() else 1e-9
        self.flow.rate = self.flow.position_rate = rate

    def _trace(self, f: Rate, t0: float, way: float, first_rate: np.ndarray) -> Traced:
        """Call f on symbols, and take what it returns if that agrees with f at the start."""
        given = ca.SX.sym("given", 1 + self.size)
        time, *symbols = given.elements()
        y = np.empty(self.size, object)
        for i, symbol in enumerate(symbols):
            y[i] = symbol
        rates = column([times(way, x) for x in trace(lambda: f(times(way, time), y))])
        function = ca.Function("f", [given], [rates])
        check_trace(function, [t0, *self.start], first_rate)
        self.timed = ca.depends_on(rates, time)
        return Traced(("t", *(f"y[{i}]" for i in range(self.size))), with_regular_roots(function))

    def _compile(self, traced: Traced, controls_error: bool) -> Function:
        self._reader = reader = Reader(1)
        self._y = [reader.read(Place("y", i)) for i in range(self.size)]
        named = dict(zip(traced.names, [reader.read(Place("t", 0)), *self._y], strict=True))
        switches = Switches(parameters=())
        switches.add("f", traced)
        # Where y is going can't be told from its rate if the system is stiff, so only pulses in time are foreseen.
        switches.pulses = {key: pulse for key, pulse in switches.pulses.items() if not pulse.columns}
        modes = [reader.read(Place("y", self.size + k)) for k in range(switches.mode_count) if controls_error]
        self.start = np.pad(self.start, (0, len(modes)))
        if modes:
            self._rates = switches.substituted(switches.frozen["f"].values, named.__getitem__, modes.__getitem__)
        else:
            self._rates = traced.values(named.__getitem__)
        rate = self._writer([*self._rates, *[0.0] * len(modes)])
        if not (switches.switches or switches.pulses):
            return rate
        first_mode = self.size if controls_error else None
        source = self._column_source(switches, traced.names[1:], modes)
        self.switches = RunningSwitches(switches, source, Inputs.fixed({}), {}, len(self.start), self.size, first_mode)
        return self.switches.sliding_rate(rate)

    def _writer(self, values: Sequence[Scalar]) -> Function:
        return _bound(self._reader.block([Store(value, Place("out", k)) for k, value in enumerate(values)]))

    def _column_source(self, switches: Switches, names: Sequence[str], modes: Sequence[Scalar]) -> ColumnSource:
        """A component counts as a position if no switch of the state makes its own rate jump."""
        used = [names.index(name) for name in switches.columns]
        jumping = [
            mode
            for k, mode in enumerate(modes)
            if switches.switches[k // 2].jumps and switches.switches[k // 2].columns
        ]
        is_position = [not ca.depends_on(column([self._rates[i]]), column(jumping)) for i in used]
        values = [self._y[i] for i in used]
        rates = [self._reader.read(Place("y", len(self.start) + i)) for i in range(self.size)]
        moving = column([self._reader.read(Place("t", 0)), *self._y])
        second = (
            entries(ca.jtimes(column([self._rates[i] for i in used]), moving, column([1.0, *rates]))) if used else []
        )
        sizes = np.abs(self.start[: self.size])
        typical = np.maximum(sizes, 1e-3 * sizes.max() or 1e-6)[used].tolist()
        held = self._writer([*values, *[0.0] * (2 * len(used))])
        return ColumnSource(
            switches.columns, is_position, typical, held, self._writer([*values, *(rates[i] for i in used), *second])
        )

    def implicit_form(self) -> Dae:
        """R = y' − f(t, y)."""
        size, y, out = len(self.start), Place("y", 0), Place("out", 0)
        dae = Dae(size=size, index=1)
        diagonal = np.arange(size)
        dae.residual = _bound([Call(self.flow.rate, y, out), *each(size, lambda f, rate: rate - f, out, out, y + size)])
        dae.initial = _bound([*each(size, lambda x: x, out, y), Call(self.flow.rate, y, out + size)])
        if self.callback is None:
            slopes = nonzeros(ca.jacobian(column(self._rates), column(self._y)))
            pairs = np.array([entry[:2] for entry in slopes], np.int64).reshape(-1, 2)
            stages = self._reader.block([Store(-value, out + (size + k)) for k, (_, _, value) in enumerate(slopes)])
        else:
            pairs = np.array(np.divmod(np.arange(size * size), size)).T
            stages = [Call(Callback(self._differences, size, size * size), y, out + size)]
        dae.jacobian = _bound(each(size, lambda: 1.0, out) + stages)
        pattern = find_pattern(diagonal, np.ones(size, np.int64), pairs, minimum_degree(diagonal.tolist(), pairs))
        rows, columns = (np.concatenate([diagonal, pairs[:, k]]) for k in (0, 1))
        dae.matrix = combination(pattern, rows, columns, np.repeat([BY_RATE, PLAIN], [size, len(pairs)]), len(KINDS))
        return dae

    def _differences(self, t: float, y: np.ndarray) -> np.ndarray:
        """−∂f/∂y by forward differences, row by row."""
        base = self._f(t, y.copy())
        steps = 1e-8 * np.maximum(abs(y), 1e-5 * abs(y).max() + 1e-30)
        return (np.array([base - self._f(t, y + step) for step in np.diag(steps)]).T / steps).ravel()
