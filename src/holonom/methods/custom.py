"""A user's own stepper: `step(equations, t, q, v, h)`, which returns the next q and v."""

from collections.abc import Callable

import numpy as np

from holonom.codegen.callbacks import Callback
from holonom.errors import InputError
from holonom.methods.equations import Equations
from holonom.methods.method import JointCoordinates, Method, Options, Stabilization
from holonom.methods.splitting import with_split_attempt
from holonom.methods.stepper import Stepper
from holonom.system.flow import Flow
from holonom.system.system import System

StepFunction = Callable[[Equations, float, np.ndarray, np.ndarray, float], tuple[np.ndarray, np.ndarray]]


def custom_method(step: StepFunction) -> Method:
    name = getattr(step, "__name__", "custom")

    def build(system: System, flow: Flow, _options: Options) -> Stepper:
        equations = Equations.__new__(Equations)._attach(system)
        state = system.equations.state
        shapes = [equations.q0.shape, equations.v0.shape]
        integrals = slice(state.work.start, None)  # the work and the angles, which go by the trapezoidal rule

        def attempt(t: float, y: np.ndarray) -> np.ndarray:
            h = stepper.request.h
            rates = np.zeros((2, flow.size))
            flow.rate(t, y, rates[0])
            equations._y[:] = y
            found = step(equations, t, y[state.positions].copy(), y[state.speeds].copy(), h)
            if not isinstance(found, tuple | list) or [np.shape(x) for x in found] != shapes:
                raise InputError(
                    f"method: {name} must return q and v, with {len(equations.q0)} and {len(equations.v0)} values."
                )
            y[state.motion] = np.concatenate(found)
            flow.rate(t + h, y, rates[1])
            y[integrals] += h * rates.mean(axis=0)[integrals]
            return y

        callback = Callback(attempt, flow.size, flow.size)
        stepper = with_split_attempt(system, flow, callback)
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
