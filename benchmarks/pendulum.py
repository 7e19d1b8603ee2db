"""θ'' = −sin θ from rest at 1.5 to t = 1000. The error is that of the final state, against Jacobi's functions."""

import math
from functools import cache

import numpy as np
from measure import Row, Timing, timed

import holonom as hn

START, END = [1.5, 0.0], 1000.0


@cache
def exact() -> np.ndarray:
    import mpmath as mp

    with mp.workdps(40):
        k = mp.sin(mp.mpf(START[0]) / 2)
        u = mp.ellipk(k * k) + END
        return np.array([2 * mp.asin(k * mp.ellipfun("sn", u, k=k)), 2 * k * mp.ellipfun("cn", u, k=k)], float)


def error(state: np.ndarray) -> float:
    return float(abs(state - exact()).max())


def holonom() -> Timing:
    """The time includes tracing the function."""
    seconds, result = timed(hn.solve_ode, lambda t, y: [y[1], -np.sin(y[0])], (0, END), START, tol=7e-13)
    return Timing(seconds, error(result.y[:, -1]))


def scipy() -> Timing:
    from scipy.integrate import solve_ivp

    seconds, result = timed(
        solve_ivp, lambda t, y: [y[1], -math.sin(y[0])], (0, END), START, "DOP853", rtol=1e-13, atol=1e-13
    )
    return Timing(seconds, error(result.y[:, -1]))


def heyoka() -> Timing:
    import heyoka as hy

    angle, rate = hy.make_vars("angle", "rate")
    solver = hy.taylor_adaptive([(angle, rate), (rate, -hy.sin(angle))], START, tol=1e-11)
    return Timing(timed(solver.propagate_until, END)[0], error(solver.state))


def rows() -> list[Row]:
    name = "Pendulum ODE within 1e-9"
    return [Row(name, "solve_ivp", 100, holonom, scipy, 1e-9), Row(name, "heyoka", None, holonom, heyoka, 1e-9)]
