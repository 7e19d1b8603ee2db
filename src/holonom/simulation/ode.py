"""`solve_ode`: any first-order system, under the same steppers as a mechanism."""

import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from holonom.codegen.lowering import Compiled
from holonom.codegen.program import Place, each
from holonom.codegen.structs import Function
from holonom.errors import InputError, Interrupted, SimulationError, tell
from holonom.methods.catalogue import METHODS
from holonom.methods.method import Method
from holonom.methods.stepper import StepSettings
from holonom.model.model import Model
from holonom.names import listing
from holonom.simulation.arguments import finite_values
from holonom.simulation.driver import INTERRUPTED, STIFF, Driver
from holonom.simulation.progress import Progress
from holonom.simulation.settings import Settings, resolve_settings
from holonom.simulation.summary import Summary
from holonom.system.plain_ode import PlainOde, Rate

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
    method: str | Method = "auto",
    *,
    dt: float | None = None,
    tol: float | None = None,
    t_eval: Sequence[float] | None = None,
    options: Mapping[str, float | str] | None = None,
    progress: bool = True,
) -> OdeResult:
    """Solve y' = f(t, y). There is a column of `y` for each step, or for each time in `t_eval`.

    `tol` is relative to the largest size that each component has had. For `semi-implicit-euler` the first half of y
    holds positions and the second half velocities.
    """
    if not callable(f):
        raise InputError(f"f: must be a function f(t, y) that returns the rates, not {str(f)[:60]}.")
    ends, start = finite_values("span", span), finite_values("y0", y0)
    if len(ends) != 2 or ends[0] == ends[1] or len(start) == 0:
        raise InputError("solve_ode needs a span of two different times, and at least one value in y0.")
    # The driver runs forwards only, so a span that runs back is solved in −t.
    way = 1.0 if ends[1] > ends[0] else -1.0
    first, last = way * ends
    times = None if t_eval is None else way * finite_values("t_eval", t_eval)
    if times is not None and (np.diff(np.r_[first, times, last]) < 0).any():
        raise InputError("t_eval: its times must lie within the span, and in its order.")
    settings = resolve_settings(_NO_MODEL, until=last - first, method=method, dt=dt, tol=tol, options=options)
    if settings.method.splits and len(start) % 2:
        raise InputError(
            f"{settings.method.name} needs positions and then as many velocities, but y0 has {len(start)} values."
        )
    if not settings.method.solves_odes:
        able = listing((name for name, other in METHODS.items() if other.solves_odes), 20)
        raise InputError(f"method: {settings.method.name} is for mechanisms. For solve_ode, use one of: {able}.")
    problem = PlainOde(f, ends[0], start, way, controls_error=not settings.dt)
    settings.note_form(unrolled=problem.callback is None)
    tell(settings.notes + problem.notes)
    driver, status = _integrate(problem, settings, first, last, times, progress)
    if status == STIFF:
        settings = settings.for_stiff_model(way * driver.stepper.t)
        driver, status = _integrate(problem, settings, first, last, times, progress)
    stepper = driver.stepper
    summary = Summary(settings.method.name, settings.reason, dt=settings.dt, tol=settings.tol, seconds=driver.seconds)
    summary.steps, summary.rejected, summary.evaluations = stepper.steps, stepper.rejected, stepper.evaluations
    summary.end_time = way * stepper.t
    summary.notes = settings.notes + problem.notes
    summary.warnings = driver.warnings(way)
    tell(summary.warnings)
    result = OdeResult(way * driver.rows[:, 0] + 0.0, driver.rows[:, 1:].T, summary)
    if status == INTERRUPTED:
        raise Interrupted(result)
    if status < 0:
        stepper.t *= way
        raise SimulationError(driver.explain(status, f"y[{stepper.culprit}]"), result)
    return result


def _integrate(
    problem: PlainOde, settings: Settings, first: float, last: float, times: np.ndarray | None, progress: bool
) -> tuple[Driver, int]:
    size = problem.size
    stepper = settings.method.build(problem, problem.flow, settings.options)
    max_step = settings.options.get("max_step", (last - first) / 100 if problem.timed else math.inf)
    stepper.start(first, problem.start, StepSettings(settings.dt, settings.tol, last - first, max_step))
    stepper.callback = problem.callback
    driver = Driver(stepper, _copier(size), size, times)
    if problem.switches is not None:
        problem.switches.begin(first, stepper.y, settings.tol, (last - first) / 10)
        driver.follow(problem.switches)
    cost = 1 + size / 100 if settings.if_stiff is not None else None
    driver.first_row()
    with closing(Progress("solve_ode", progress)) as bar:
        return driver, driver.complete(last, cost, lambda: bar.update((stepper.t - first) / (last - first)))


@lru_cache(maxsize=32)
def _copier(size: int) -> Function:
    return Compiled(each(size, lambda x: x, Place("out", 0), Place("y", 0))).bind(np.zeros(0), np.zeros(0))
