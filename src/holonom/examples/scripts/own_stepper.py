"""A script: a stepper of your own, compared with the built-in ones"""

from typing import Any

import numpy as np

import holonom as hn


def acceleration(eq: hn.Equations, t: float, q: Any, v: Any) -> Any:
    mass, jacobian = eq.mass_matrix(q), eq.jacobian(t, q)
    saddle = np.block([[mass, jacobian.T], [jacobian, np.zeros((len(jacobian),) * 2)]])
    right = np.concatenate([eq.forces(t, q, v), -eq.bias(t, q, v)])
    return np.linalg.lstsq(saddle, right)[0][: len(v)]


def midpoint(eq: hn.Equations, t: float, q: Any, v: Any, h: float) -> tuple[Any, Any]:
    """The explicit midpoint rule."""
    q_half, v_half = eq.displace(q, h / 2 * v), v + h / 2 * acceleration(eq, t, q, v)
    return eq.displace(q, h * v_half), v + h * acceleration(eq, t + h / 2, q_half, v_half)


comparison = hn.compare(hn.load("double-pendulum"), [midpoint, "rk4:none", "rattle"], until=1, dt=0.005)
print(comparison)
comparison.plot("own-stepper.png")
