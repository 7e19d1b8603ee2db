"""Newmark's method and generalized-α at index 3, with rotations on their group (Brüls, Cardona and Arnold 2012).

The unknowns are the algorithmic accelerations a and the multipliers. That scales the iteration matrix to
M + γ h C + β h² K, which stays well conditioned as the step shrinks.
"""

from functools import partial

import casadi as ca
import numpy as np

from holonom.codegen.kernels import call, compiled, copy, kernel
from holonom.codegen.program import Place, Reader, Stage, Store, each
from holonom.codegen.structs import Floats, Function, shifted
from holonom.codegen.symbols import Scalar
from holonom.equations.residuals import (
    BY_POSITION,
    BY_RATE,
    BY_VELOCITY,
    LOOSE_POSITION,
    LOOSE_VELOCITY,
    PLAIN,
    Residuals,
)
from holonom.linalg import algebra as alg
from holonom.methods.explicit import StepRequest, with_attempt
from holonom.methods.method import JointCoordinates, Method, Option, Options, Stabilization
from holonom.methods.newton import Newton, iterate, make_newton
from holonom.methods.stepper import NO_CONVERGENCE, ROUNDING, Stepper, reach_of, weigh
from holonom.system.flow import Flow
from holonom.system.implicit_form import implicit_form
from holonom.system.system import System

VECTORIZE = True

_TOLERANCE = 1e-8  # on the velocities; the positions move by a step's worth of that
_BEAM_TOLERANCE = 1e-6  # the stiffness of a beam slows Newton's method, and its mesh is far less exact than this
# The entries of `Alpha.numbers`.
_STEP, _BETA, _GAMMA, _ALPHA_M, _ALPHA_F = range(5)
_NUMBERS = 5


class Alpha(Function):
    """The size is the Dae's. `numbers`, `w`, `rates` and `a` lie end to end, where the generated code reads them."""

    stepper: Stepper
    request: StepRequest
    newton: Newton
    numbers: Floats  # (_NUMBERS,) the last substep in s, and the method's coefficients
    w: Floats  # (size,) at the start of the substep
    rates: Floats  # (size,) w' there
    a: Floats  # (size,) the algorithmic accelerations there, in the places of the speeds
    integrals: int  # the states after the controlled ones that are plain integrals: the work, and the hinges' angles
    tolerance: float  # of Newton's method
    h: float  # the substep to try, in s. It is shorter than the step only after Newton has failed


@kernel
def set_coefficients(m: Alpha, h: float) -> None:
    """The iteration matrix is (1 − αm) / (1 − αf) M + γ h C + β h² K."""
    beta, gamma = m.numbers[_BETA], m.numbers[_GAMMA]
    by_rate = (1 - m.numbers[_ALPHA_M]) / (1 - m.numbers[_ALPHA_F])
    coefficient = m.newton.factors.coefficient
    coefficient[PLAIN] = 1.0
    coefficient[BY_RATE] = by_rate
    coefficient[BY_VELOCITY] = gamma * h
    coefficient[BY_POSITION] = beta * h * h
    coefficient[LOOSE_VELOCITY] = gamma * h / by_rate
    coefficient[LOOSE_POSITION] = beta * h * h / by_rate
    m.newton.factored = 0


@kernel
def substep(m: Alpha, t: float, h: float) -> bool:
    """Solve R(t + h, w(a₁), w'(a₁)) = 0 for a₁ and the multipliers, and move on to there. False if Newton fails."""
    newton, flow = m.newton, m.stepper.flow
    size, gamma = newton.dae.size, m.numbers[_GAMMA]
    if abs(h - m.numbers[_STEP]) > 1e-6 * h:
        set_coefficients(m, h)
    m.numbers[_STEP] = h
    copy(m.w, newton.guess, size)
    copy(m.w, m.stepper.y, flow.size)
    weigh(m.stepper, h, m.tolerance, 30 * ROUNDING, 1.0)
    newton.noise = 3 * (reach_of(flow, m.w) - 1)
    for i in range(flow.positions, flow.controlled):
        newton.guess[i] = m.a[i]
        newton.weight[i] = gamma * h * m.stepper.weight[i]
    if not iterate(newton, t + h):
        # With stiff parts the last acceleration can be a far worse guess than that the velocity stays as it is.
        for i in range(flow.positions, flow.controlled):
            newton.guess[i] = m.a[i] * (1 - 1 / gamma)
        if not iterate(newton, t + h):
            m.stepper.culprit = newton.culprit
            return False
    call(newton.place, t + h, newton.u, newton.state)
    new_w, new_rates = newton.state, shifted(newton.state, size)
    # The residual of an integral is its rate with the sign changed. They go by the trapezoidal rule.
    for i in range(flow.controlled, flow.controlled + m.integrals):
        new_rates[i] = -newton.change[i]
        new_w[i] = m.w[i] + h * (m.rates[i] + new_rates[i]) / 2
    copy(new_w, m.w, size)
    copy(new_rates, m.rates, size)
    copy(newton.u, m.a, size)
    return True


@kernel
def attempt(m: Alpha, t: float, y: Floats, out: Floats) -> int:
    """One step, in as many substeps as Newton needs to converge."""
    newton, whole = m.newton, m.request.h
    if m.request.restarted:
        call(newton.dae.initial, t, y, m.w)  # and the rates, which follow w
        copy(m.rates, m.a, newton.dae.size)
        newton.stale = 1
        m.h = whole
        m.numbers[_STEP] = 0.0
    newton.evaluations = 0
    done = 0.0
    for _ in range(10_000):
        h = (whole - done) / np.ceil((whole - done) / m.h - 1e-6)
        if substep(m, t + done, h):
            done += h
            m.h = min(1.3 * m.h, max(whole, m.stepper.dt))
            if done > whole * (1 - 1e-9):
                copy(m.w, out, m.stepper.flow.size)
                return newton.evaluations
        else:
            m.stepper.rejected += 1
            m.h = h / 2
            if m.h < 1e-7 * whole:
                break
    return NO_CONVERGENCE


def _exponential(move: alg.Vec) -> tuple[alg.Vec, alg.Mat]:
    """The quaternion of a rotation vector, and the tangent operator 1 − b [θ]× + c [θ]×²."""
    square = alg.dot(move, move)
    angle = ca.sqrt(square + 1e-200)
    half_sine = ca.sin(angle / 2) / angle
    b = 2 * half_sine**2
    c = ca.if_else(square < 1e-4, 1 / 6, (1 - 2 * half_sine * ca.cos(angle / 2)) / (square + 1e-200))
    once = [alg.cross(move, axis) for axis in alg.IDENTITY]
    columns = (
        alg.add(alg.sub(e, alg.scale(b, x)), alg.scale(c, alg.cross(move, x)))
        for e, x in zip(alg.IDENTITY, once, strict=True)
    )
    return (ca.cos(angle / 2), *alg.scale(half_sine, move)), alg.transpose(tuple(columns))


def _stepped(reader: Reader, index: np.ndarray, size: int) -> tuple[Scalar, list[Store]]:
    """For a speed or a user's state: the move along it, and the stores of its new value and rate."""
    h, beta, gamma, alpha_m, alpha_f = (reader.read(Place("work", k)) for k in range(_NUMBERS))
    new = reader.read(Place("y", index))
    v, rate, a = (reader.read(Place("work", _NUMBERS + k * size + index)) for k in range(3))
    new_rate = ((1 - alpha_m) * new + alpha_m * a - alpha_f * rate) / (1 - alpha_f)
    stores = [Store(v + h * ((1 - gamma) * a + gamma * new), Place("out", index))]
    stores.append(Store(new_rate, Place("out", size + index)))
    return h * v + h * h * ((0.5 - beta) * a + beta * new), stores


def _placing(form: Residuals) -> list[Stage]:
    """From the unknowns in `y`, and the numbers and the past in `work`, to w and w' in `out`:

    q₁ = q ∘ exp(h v + h² ((½ − β) a + β a₁)),   v₁ = v + h ((1 − γ) a + γ a₁),
    (1 − αf) v₁' + αf v' = (1 − αm) a₁ + αm a
    """
    eq, size = form.equations, form.size
    past = Place("work", _NUMBERS)
    others = eq.state.controlled.stop  # from here on, the unknowns are w itself
    stages = each(size - others, lambda u: u, Place("out", others), Place("y", others))
    stages += each(size - others, lambda: 0.0, Place("out", size + others))
    if places := list(eq.state.user_state_of.values()):
        reader = Reader(len(places))
        stages += reader.block(_stepped(reader, np.array(places), size)[1])
    for group in eq.nodes:
        frame = group.context.frames[0]
        stepped = [_stepped(group.reader, eq.state.speeds.start + speed, size) for speed in group.speed_indices]
        moves = [move for move, _ in stepped]
        stores = [store for _, own in stepped for store in own]
        start = eq.layout.position_start[frame.nodes]
        before = group.scope.read(past + start, len(frame.pose))
        pose = [q + move for q, move in zip(before, moves, strict=False)]
        if len(before) == 7:
            turn, tangent = _exponential(tuple(moves[3:]))
            pose[3:] = alg.unit(alg.compose(before[3:], turn))
            stores += [Store(x, Place("out", form.tangents[frame.nodes] + k)) for k, x in enumerate(sum(tangent, ()))]
        stages += group.reader.block(stores + [Store(q, Place("out", start + k)) for k, q in enumerate(pose)])
    return stages


def _build(system: System, flow: Flow, beta: float, gamma: float, alpha_m: float, alpha_f: float) -> Stepper:
    dae, form = implicit_form(system, 3, second_order=True)
    m = Alpha(code=compiled(attempt), newton=make_newton(dae, int(form.tangents[-1])))
    memory = np.concatenate([[0.0, beta, gamma, alpha_m, alpha_f], np.zeros(3 * dae.size)])
    m.tolerance = _BEAM_TOLERANCE if system.model.beams else _TOLERANCE
    m.numbers = memory[:_NUMBERS]
    m.w, m.rates, m.a = memory[_NUMBERS:].reshape(3, dae.size)
    state = system.equations.state
    m.integrals = state.angles.stop - state.work.start
    m.newton.place = system.bind(_placing(form), memory)
    m.stepper = stepper = with_attempt(flow, m)
    m.request = stepper.request
    return stepper


def newmark_numbers(options: Options, constrained: bool) -> tuple[float, float]:
    gamma = options.get("gamma", 0.6 if constrained else 0.5)
    return options.get("beta", (gamma + 0.5) ** 2 / 4), gamma


def _newmark(system: System, flow: Flow, options: Options) -> Stepper:
    return _build(system, flow, *newmark_numbers(options, system.equations.rows > 0), 0.0, 0.0)


def _newmark_doubts(system: System, options: Options) -> list[str]:
    beta, gamma = newmark_numbers(options, system.equations.rows > 0)
    if system.equations.rows and (gamma <= 0.5 or 2 * beta < gamma):
        return [f"With constraints, newmark is unstable at gamma = {gamma:g} and beta = {beta:g}. Use 0.6 and 0.3025."]
    return []


def _generalized_alpha(system: System, flow: Flow, options: Options) -> Stepper:
    """Chung and Hulbert's coefficients, from the spectral radius at infinite frequency."""
    rho = options.get("spectral_radius", options.get("rho", 0.8))
    alpha_m, alpha_f = (2 * rho - 1) / (rho + 1), rho / (rho + 1)
    gamma = 0.5 + alpha_f - alpha_m
    return _build(system, flow, (gamma + 0.5) ** 2 / 4, gamma, alpha_m, alpha_f)


def _alpha_doubts(system: System, options: Options) -> list[str]:
    if system.equations.rows and options.get("spectral_radius", options.get("rho")) == 1:
        return ["With constraints, generalized-alpha is unstable at a spectral radius of 1. Use 0.9 or less."]
    return []


_RADIUS = Option("the spectral radius at high frequencies, 0.8 by default; 1 is undamped", high=1)
_ONLY_INDEX = Option("the constraints are held on positions", choices=(3,))
_NEWMARK_OPTIONS = {
    "gamma": Option("Newmark's γ: by default 0.6 with constraints, and otherwise 1/2", low=0.5, high=2),
    "beta": Option("Newmark's β: by default (γ + 1/2)² / 4", high=2),
    "index": _ONLY_INDEX,
}
_RHO = _RADIUS._replace(meaning="another name for the spectral radius")
_ALPHA_OPTIONS = {"spectral_radius": _RADIUS, "rho": _RHO, "index": _ONLY_INDEX}
_structural = partial(
    Method,
    joint_coordinates=JointCoordinates.NEVER,
    stabilization=Stabilization.BUILT_IN,
    solves_odes=False,
    needs_only_flow=False,
    stiff_springs_as_unknowns=True,
)
NEWMARK_METHODS = (
    _structural("newmark", "structural", (1, 1, 1), False, _newmark, _NEWMARK_OPTIONS, doubts=_newmark_doubts),
    _structural(
        "generalized-alpha", "structural", (2, 2, 2), False, _generalized_alpha, _ALPHA_OPTIONS, doubts=_alpha_doubts
    ),
)
