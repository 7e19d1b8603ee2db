"""The user's states under a method that knows only q and v: half a step of them on each side of its own step."""

import numpy as np

from holonom.codegen.kernels import call, compiled, copy, kernel
from holonom.codegen.structs import Floats, Function
from holonom.methods.explicit import Explicit, StepRequest, with_attempt
from holonom.system.flow import Flow, step_user_states
from holonom.system.system import System


class Split(Function):
    inner: Function  # the method's attempt, which leaves the user's states as they are
    flow: Flow
    request: StepRequest
    start: Floats  # (size,) the state after the first half step


@kernel
def attempt(m: Split, t: float, y: Floats, out: Floats) -> int:
    half = m.request.h / 2
    copy(y, m.start, m.flow.size)
    step_user_states(m.flow, t, half, m.start)
    outcome = call(m.inner, t, m.start, out)
    step_user_states(m.flow, t + half, half, out)
    return outcome


def with_split_attempt(system: System, flow: Flow, inner: Function) -> Explicit:
    """As `with_attempt`, for an attempt that steps only q, v and what follows from them."""
    stepper = with_attempt(flow, inner)
    if flow.user_states:
        system.prepare_state_step(flow)
        start = np.zeros(flow.size)
        stepper.attempt = Split(code=compiled(attempt), inner=inner, flow=flow, request=stepper.request, start=start)
    return stepper
