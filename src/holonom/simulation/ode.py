"""`solve_ode`: any first-order system, under the same steppers as a mechanism."""

import ctypes
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from holonom.equations.tracing import ADVICE, Untraceable, check_trace, trace
from holonom.errors import InputError, Interrupted, SimulationError, tell
from holonom.methods.stepper import StepSettings
from holonom.model.model import Model
from holonom.numerics.lowering import Compiled
from holonom.numerics.native import SIGNATURE
from holonom.numerics.program import Block, Place, Reader, Store, each
from holonom.numerics.structs import Function
from holonom.simulation.driver import Driver
from holonom.simulation.progress import Progress
from holonom.simulation.settings import settle_settings
from holonom.simulation.summary import Summary
from holonom.system.flow import Flow

Rate = Callable[[Any, Any], Any]
_NO_MODEL = Model()


@dataclass
class OdeResult:
    """Laid out as by SciPy's `solve_ivp`: `y[i]` is component i at the times `t`."""

    t: np.ndarray
    y: np.ndarray
    summary: Summary


def solve_ode(
    f: Rate,
    span: tuple[float, float],
    y0: Sequence[float],
    method: str = "auto",
    *,
    dt: float | None = None,
    tol: float | None = None,
    t_eval: Sequence[float] | None = None,
    options: Mapping[str, Any] | None = None,
    progress: bool = True,
) -> OdeResult:
    """Solve y' = f(t, y). There is a column of `y` for each step, or for each time in `t_eval`.

    `tol` is relative to the largest size that each component has had. For `semi-implicit-euler` the first half of y
    holds positions and the second half velocities.
    """
    ends, start = _finite("span", span), _finite("y0", y0)
    if len(ends) != 2 or ends[0] == ends[1] or len(start) == 0:
        raise InputError("solve_ode needs a span of two different times, and at least one value in y0.")
    # The driver runs forwards only, so a span that runs back is solved in −t.
    way = 1.0 if ends[1] > ends[0] else -1.0
    (first, last), times = way * ends, None if t_eval is None else way * _finite("t_eval", t_eval)
    if times is not None and (np.diff(np.r_[first, times, last]) < 0).any():
        raise InputError("t_eval: its times must lie within the span, and in its order.")
    settings = settle_settings(_NO_MODEL, until=last - first, method=method, dt=dt, tol=tol, options=options)
    if settings.method.splits and len(start) % 2:
        raise InputError(f"{method} needs positions and then as many velocities, but y0 has {len(start)} values.")
    rate, timed, notes = _rate_function(f, ends[0], start, way)
    tell(settings.notes + notes)
    flow = Flow(size=len(start), controlled=len(start), unit=np.ones(len(start)), share=1e-6, bound=1e150, rate=rate)
    flow.position_rate, flow.least_speed = rate, 0.0 if start.any() else 1e-9
    stepper = settings.method.build(flow)
    max_step = settings.options.get("max_step", (last - first) / 100 if timed else math.inf)
    stepper.start(first, start, StepSettings(settings.dt, settings.tol, last - first, max_step, settings.options))
    driver, bar = Driver(stepper, _copier(len(start)), len(start), times), Progress("solve_ode", progress)
    driver.first_row()
    try:
        status = driver.run(last, progress=bar)
    except KeyboardInterrupt:
        status = 0
    finally:
        bar.close()
    summary = Summary(settings.method.name, settings.reason, dt=settings.dt, tol=settings.tol, seconds=driver.seconds)
    summary.steps, summary.rejected, summary.evaluations = stepper.steps, stepper.rejected, stepper.evaluations
    summary.end_time, summary.notes = way * stepper.t, settings.notes + notes
    result = OdeResult(way * driver.rows[:, 0] + 0.0, driver.rows[:, 1:].T, summary)
    raised = rate.raised if isinstance(rate, _Callback) else None
    if status == 0 or isinstance(raised, KeyboardInterrupt):
        raise Interrupted(result)
    if raised is not None:
        raise raised
    if status < 0:
        stepper.t *= way
        raise SimulationError(driver.explain(status, f"y[{stepper.culprit}]"), result)
    return result


def _finite(name: str, values: Any) -> np.ndarray:
    try:
        array = np.atleast_1d(np.asarray(values)).astype(float, casting="same_kind")
    except (TypeError, ValueError):
        array = np.array([np.nan])
    if array.ndim != 1 or not np.isfinite(array).all():
        raise InputError(f"{name}: must be a flat list of finite real numbers.")
    return array


@lru_cache(maxsize=32)
def _copier(size: int) -> Function:
    return Compiled(each(size, lambda x: x, Place("out", 0), Place("y", 0))).bind(np.zeros(0), np.zeros(0))


def _rate_function(f: Rate, t0: float, y0: np.ndarray, way: float) -> tuple[Function, bool, list[str]]:
    """The compiled rate, whether it may depend on time, and notes for the user."""
    plain = np.asarray(f(t0, y0.copy()), float).ravel()
    if len(plain) != len(y0):
        raise InputError(f"f returns {len(plain)} values, but y0 has {len(y0)}. Return one rate for each.")
    reader, y = Reader(1), np.empty(len(y0), object)
    for i in range(len(y)):
        y[i] = reader.read(Place("y", i))
    try:
        rates = trace(lambda: f(way * reader.read(Place("t", 0)), y))
        (block,) = reader.block([Store(way * rate, Place("out", i)) for i, rate in enumerate(rates)])
        assert isinstance(block, Block)
        at_start = [way * t0 if array == "t" else y0[index[0]] for array, index in block.sources]
        check_trace(block.function, at_start, way * plain)
        timed = any(array == "t" for array, _ in block.sources)
        return Compiled([block]).bind(np.zeros(0), np.zeros(0)), timed, []
    except (Untraceable, InputError, ValueError) as error:
        note = f"f can't be compiled ({error}), so it is called in Python, which is far slower. {ADVICE}"
        return _Callback(f, len(y0), way), True, [note]


class _Callback(Function):
    """An exception can't cross compiled code: it is kept, and NaNs bring the run to its end."""

    def __init__(self, f: Rate, size: int, way: float) -> None:
        self.raised: BaseException | None = None

        def view(address: int) -> np.ndarray:
            return np.ctypeslib.as_array((ctypes.c_double * size).from_address(address))

        def rate(_owner: int, t: float, y: int, out: int) -> int:
            result = view(out)
            result[:] = np.nan
            try:
                if self.raised is None:
                    result[:] = way * np.ravel(f(way * t, view(y).copy()))
            except BaseException as error:
                self.raised = error
            return 0

        self._entry = SIGNATURE(rate)
        super().__init__(code=ctypes.cast(self._entry, ctypes.c_void_p).value)
