"""Symplectic methods: RATTLE, and the variational integrator of the midpoint rule.

Both come from a discrete Lagrangian with the constraints held at the ends of each step (Marsden and West 2001). In a
step a body turns by the quaternion (√(1 − |e|²), e) with e = h u / 2, and its kinetic term is Moser and Veselov's,
which RATTLE gives for a rotation matrix. They differ in where the potential and the forces are taken: RATTLE at both
ends, and the other at the midpoint of the geodesic.

    first half:   p⁻(u) = M v₀ + h/2 (f⁻ + G₀ᵀ λ),   Φ(q₁) = 0
    second half:  M v₁ = p⁺(u) + h/2 (f⁺ + G₁ᵀ μ),   G₁ v₁ + g₁ = 0

Non-holonomic rows are held at the midpoint in the first half.
"""

from functools import partial

import numpy as np

from holonom.codegen.kernels import call, compiled, copy, kernel
from holonom.codegen.structs import Floats, Function, shifted
from holonom.equations import stepping
from holonom.methods.explicit import StepRequest
from holonom.methods.geometric_programs import Programs
from holonom.methods.method import SMOOTH_FEATURES, Feature, JointCoordinates, Method, Option, Options, Stabilization
from holonom.methods.splitting import with_split_attempt
from holonom.methods.stepper import NO_CONVERGENCE, ROUNDING, Stepper, reach_of
from holonom.system.flow import Flow
from holonom.system.system import System

_MOST_ITERATIONS = 100
_JUMP = 1 / (2 - 2 ** (1 / 3))
_SIXTH = (0.784513610477557264, 0.235573213359358134, -1.17767998417887101)
# Symmetric compositions (Yoshida 1990).
_WEIGHTS = {2: (1.0,), 4: (_JUMP, 1 - 2 * _JUMP, _JUMP), 6: (*_SIXTH, 1 - 2 * sum(_SIXTH), *_SIXTH[::-1])}


class Composition(Function):
    """A step as a sequence of substeps. u is the mean velocity of a substep, in m/s and rad/s."""

    request: StepRequest
    flow: Flow
    substeps: int
    weights: Floats  # (substeps,) their shares of the step
    begin: Function  # u = v₀, and factors the matrix of the start
    improve: Function  # one iteration on u, for the first half
    finish: Function  # the second half: y becomes the state at the end
    h: Floats  # (1,) the substep, in s
    change_size: Floats  # (1,) of the last change of u, in units per second
    u_size: Floats  # (1,) of u, in units per second
    does_work: int  # 1 if the model has drives or dampers
    rate: Floats  # (size,) y', of which the two powers are used
    speeds: int  # entries of u
    u: Floats  # (speeds,)
    change: Floats  # (speeds,) what the last iteration added to u
    last_u: Floats  # (speeds,) u and its change, one iteration before
    last_change: Floats


@kernel
def accelerate(m: Composition, is_slow: bool) -> None:
    """Anderson's secant step, u ← u − θ (u − last u), with the θ that makes |change − θ (change − last change)| least.

    Near a singular pose the matrix of the start misjudges one direction, or its sign.
    """
    unit = shifted(m.flow.unit, m.flow.positions)
    along, square = 0.0, 1e-300
    if is_slow:
        for i in range(m.speeds):
            difference = (m.change[i] - m.last_change[i]) / unit[i]
            along += difference * m.change[i] / unit[i]
            square += difference * difference
    for i in range(m.speeds):
        u = m.u[i]
        m.u[i] = u - along / square * (u - m.last_u[i])
        m.last_u[i] = u
        m.last_change[i] = m.change[i]


@kernel
def solve_first_half(m: Composition, t: float, y: Floats, reach: float) -> int:
    """Iterate on u to rounding, or the momenta would drift. Returns the count of iterations, or NO_CONVERGENCE."""
    call(m.begin, t, y, y)
    last = 1e300
    is_slow = False
    for iteration in range(1, _MOST_ITERATIONS + 2):
        call(m.improve, t, y, y)
        change = m.change_size[0]
        rounding = ROUNDING * (m.u_size[0] + reach / abs(m.h[0]))
        # What stops shrinking near rounding is noise.
        if change < 0.1 * rounding or last <= change < 1e4 * rounding:
            return iteration
        if not change < 1e300:
            break
        is_slow = (is_slow or change > 0.3 * last) and change > 1e4 * rounding
        accelerate(m, is_slow)
        last = change
    return NO_CONVERGENCE


@kernel
def add_half_work(m: Composition, y: Floats) -> None:
    """W ← W + h/2 P, for the drives and the dampers: half of the trapezoidal rule."""
    work = m.flow.controlled
    for i in range(work, work + 2):
        y[i] += m.h[0] / 2 * m.rate[i]


@kernel
def attempt(m: Composition, t: float, y: Floats, out: Floats) -> int:
    reach = reach_of(m.flow, y)
    copy(y, out, m.flow.size)
    if m.does_work and (m.request.restarted or m.flow.user_states):
        call(m.flow.rate, t, out, m.rate)
    evaluations = 0
    for substep in range(m.substeps):
        m.h[0] = m.weights[substep] * m.request.h
        if m.does_work:
            add_half_work(m, out)
        iterations = solve_first_half(m, t, out, reach)
        if iterations == NO_CONVERGENCE:
            return NO_CONVERGENCE
        evaluations += iterations
        call(m.finish, t, out, out)
        t += m.h[0]
        if m.does_work:
            call(m.flow.rate, t, out, m.rate)
            add_half_work(m, out)
    return evaluations


def _build(midpoint: bool, system: System, flow: Flow, options: Options) -> Stepper:
    programs = Programs(system, midpoint)
    weights = _WEIGHTS[int(options.get("order", 2))]
    work = np.zeros(programs.work.size)
    m = Composition(code=compiled(attempt), flow=flow, substeps=len(weights), weights=weights)
    m.begin, m.improve, m.finish = (
        system.bind(stages, work, system.equations.work)
        for stages in (programs.begin(), programs.improve(), programs.finish())
    )
    m.h = work[programs.h.index :]
    m.change_size = work[programs.change_size.index :][:1]
    m.u_size = work[programs.u_size.index :][:1]
    m.does_work = stepping.does_work(system.cartesian)
    m.rate = np.zeros(flow.size)
    m.speeds = system.equations.velocities
    m.u = work[programs.u.index :]
    m.change = system.equations.work[programs.x.index :]
    m.last_u, m.last_change = np.zeros((2, m.speeds))
    stepper = with_split_attempt(system, flow, m)
    m.request = stepper.request
    return stepper


def _doubts(system: System, options: Options) -> list[str]:
    if system.model.states and options.get("order", 2) > 2:
        return ["The states are stepped apart from the motion, so the order is 2. For more, use rk4 or radau."]
    return []


_OPTIONS = {"order": Option("the order, which is raised by composing steps", choices=(2, 4, 6))}
GEOMETRIC_METHODS = tuple(
    Method(
        name,
        "geometric",
        (2, 2, 2),
        False,
        partial(_build, midpoint),
        _OPTIONS,
        honours=SMOOTH_FEATURES - {Feature.ARMATURE},
        joint_coordinates=JointCoordinates.NEVER,
        stabilization=Stabilization.BUILT_IN,
        solves_odes=False,
        needs_only_flow=False,
        doubts=_doubts,
    )
    for name, midpoint in (("rattle", False), ("variational", True))
)
