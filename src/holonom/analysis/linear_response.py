"""The motion of a linear system that is given by its matrices."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from holonom.codegen.symbols import Scalar
from holonom.errors import InputError
from holonom.model.model import Model
from holonom.simulation.arguments import finite_values
from holonom.simulation.ode import solve_ode
from holonom.simulation.output_times import output_times
from holonom.simulation.result import Result
from holonom.simulation.settings import resolve_settings


def simulate_linear(
    mass: ArrayLike,
    damping: ArrayLike | None,
    stiffness: ArrayLike,
    load: Callable[[Scalar], ArrayLike] | ArrayLike | None = None,
    *,
    until: float,
    every: float | None = None,
    position: ArrayLike | None = None,
    velocity: ArrayLike | None = None,
    method: str = "auto",
    dt: float | None = None,
    tol: float | None = None,
) -> Result:
    """Solve M x'' + C x' + K x = F, where the `load` F is a vector or a function of t. `damping` may be None.

    The columns are `x0.position`, `x0.velocity`, `x1.position` and so on. The methods are those of `solve_ode`.
    """
    m = finite_values("mass", mass, 2)
    n = len(m)

    def sized(name: str, given: ArrayLike | None, *shape: int) -> np.ndarray:
        values = np.zeros(shape) if given is None else finite_values(name, given, len(shape))
        if values.shape != shape:
            raise InputError(f"{name}: has the shape {values.shape}, but with {n} coordinate(s) it needs {shape}.")
        return values

    forces = np.hstack([-sized("stiffness", stiffness, n, n), -sized("damping", damping, n, n)])
    if not np.linalg.cond(sized("mass", m, n, n)) < 1e14:
        raise InputError("mass: the matrix is singular. Give every coordinate some mass, or condense those with none.")
    steady = sized("load", load(0.0) if callable(load) else load, n)
    mobility, response = np.linalg.inv(m), np.linalg.solve(m, forces)

    def rate(t: Scalar, y: np.ndarray) -> list[Scalar]:
        given: Scalar = load(t) if callable(load) else steady
        pushes = list(given) if isinstance(given, list | tuple) or np.ndim(given) == 1 else [given]
        return [*y[n:], *(_dot(response[i], y) + _dot(mobility[i], pushes) for i in range(n))]

    times = output_times(resolve_settings(Model(), until=until, every=every, dt=dt), 2 * n + 1)
    start = np.concatenate([sized("position", position, n), sized("velocity", velocity, n)])
    found = solve_ode(rate, (0.0, times[-1]), start.tolist(), method, dt=dt, tol=tol, t_eval=times.tolist())
    names = [f"x{i}.{key}" for key in ("position", "velocity") for i in range(n)]
    return Result("linear system", ["t", *names], np.vstack([found.t, found.y]).T, found.summary, ["s", *[""] * 2 * n])


def _dot(row: np.ndarray, values: Sequence[Scalar] | np.ndarray) -> Scalar:
    return sum(float(row[k]) * values[k] for k in np.flatnonzero(row).tolist())
