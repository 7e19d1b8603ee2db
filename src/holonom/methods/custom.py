"""A user's own stepper: `step(equations, t, q, v, h)`, which returns the next q and v."""

from collections.abc import Callable
from typing import Any

import numpy as np

from holonom.codegen.callbacks import Callback
from holonom.errors import InputError
from holonom.methods.equations import Equations
from holonom.methods.explicit import with_attempt
from holonom.methods.method import (
    JointCoordinates,
    Method,
    Stabilization,
)
from holonom.methods.stepper import Stepper
from holonom.system.flow import Flow
from holonom.system.system import System


def custom_method(step: Callable[..., Any]) -> Method:
    name = getattr(step, "__name__", "custom")

    def build(system: System, flow: Flow, _options: Any) -> Stepper:
        equations, n, end = Equations.__new__(Equations)._attach(system), flow.positions, flow.controlled

        def attempt(t: float, y: np.ndarray) -> np.ndarray:
            h, rates = stepper.work[0], np.zeros((2, flow.size))
            flow.rate(t, y, rates[0])
            equations._y[:] = y
            found = step(equations, t, y[:n].copy(), y[n:end].copy(), h)
            if not isinstance(found, tuple | list) or [np.shape(x) for x in found] != [(n,), (end - n,)]:
                raise InputError(f"method: {name} must return q and v, with {n} and {end - n} values.")
            y[:end] = np.concatenate(found)
            flow.rate(t + h, y, rates[1])
            y[end:] += h * rates.mean(axis=0)[end:]
            return y

        stepper = with_attempt(flow, callback := Callback(attempt, flow.size, flow.size))
        stepper.callback = callback
        return stepper

    return Method(
        name,
        "custom",
        (0, 0, 0),
        False,
        build,
        joint_coordinates=JointCoordinates.NEVER,
        stabilization=Stabilization.BUILT_IN,
        solves_odes=False,
        needs_only_flow=False,
        calls_python=True,
    )
