"""A user's y' = f(t, y) as a Flow, and as a Dae for the implicit methods."""

from collections.abc import Callable

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from holonom.codegen.callbacks import Callback
from holonom.codegen.lowering import Compiled
from holonom.codegen.program import Block, Call, Place, Reader, Stage, Store, column, each
from holonom.codegen.structs import Function
from holonom.equations.groups import nonzeros
from holonom.equations.residuals import BY_RATE, KINDS, PLAIN
from holonom.equations.tracing import ADVICE, Untraceable, check_trace, trace
from holonom.errors import InputError
from holonom.linalg.algebra import times
from holonom.linalg.lu import combination
from holonom.linalg.pattern import find_pattern, minimum_degree
from holonom.system.flow import blank_flow
from holonom.system.implicit_form import Dae

Rate = Callable[[float, np.ndarray], ArrayLike]  # f(t, y). It is first tried on symbols


def _bound(stages: list[Stage]) -> Function:
    return Compiled(stages).bind(np.zeros(0), np.zeros(0))


class PlainOde:
    """With `way` = −1 it is the system in −t. If f can't be traced it is called back, and `notes` says so."""

    def __init__(self, f: Rate, t0: float, start: np.ndarray, way: float) -> None:
        size = len(start)
        self.start = start
        self.notes: list[str] = []
        self.timed = True  # f may depend on t
        self.callback: Callback | None = None
        self._f = lambda t, y: way * np.ravel(f(way * t, y))
        first_rate = np.asarray(self._f(way * t0, start.copy()), float)
        if len(first_rate) != size:
            raise InputError(f"f returns {len(first_rate)} values, but y0 has {size}. Return one rate for each.")
        try:
            rate = self._traced(f, way * t0, way, first_rate)
        except (Untraceable, InputError, ValueError) as error:
            self.notes.append(
                f"f can't be compiled ({error}), so it is called in Python, which is far slower. {ADVICE}"
            )
            rate = self.callback = Callback(self._f, size, size)
        self.flow = blank_flow(size, 0, size)
        self.flow.unit = np.ones(size)
        self.flow.share = 1e-6
        self.flow.bound = 1e150
        self.flow.least_speed = 0.0 if start.any() else 1e-9
        self.flow.rate = self.flow.position_rate = rate

    def _traced(self, f: Rate, t0: float, way: float, first_rate: np.ndarray) -> Function:
        """Call f on symbols, and compile what it returns if that agrees with f at the start."""
        self._reader = Reader(1)
        self._y = np.empty(len(self.start), object)
        for i in range(len(self.start)):
            self._y[i] = self._reader.read(Place("y", i))
        time = self._reader.read(Place("t", 0))
        self._rates = [times(way, x) for x in trace(lambda: f(times(way, time), self._y.copy()))]
        (block,) = self._reader.block([Store(rate, Place("out", i)) for i, rate in enumerate(self._rates)])
        assert isinstance(block, Block)
        arguments = [t0 if array == "t" else self.start[index[0]] for array, index in block.sources]
        check_trace(block.function, arguments, first_rate)
        self.timed = any(array == "t" for array, _ in block.sources)
        return _bound([block])

    def implicit_form(self) -> Dae:
        """R = y' − f(t, y)."""
        size, y, out = len(self.start), Place("y", 0), Place("out", 0)
        dae = Dae(size=size, index=1)
        diagonal = np.arange(size)
        dae.residual = _bound([Call(self.flow.rate, y, out), *each(size, lambda f, rate: rate - f, out, out, y + size)])
        dae.initial = _bound([*each(size, lambda x: x, out, y), Call(self.flow.rate, y, out + size)])
        if self.callback is None:
            slopes = nonzeros(ca.jacobian(column(self._rates), column(list(self._y))))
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
