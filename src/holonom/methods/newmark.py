"""Newmark's method and generalized-α at index 3, with rotations on their group (Brüls, Cardona and Arnold 2012).

The unknowns are the algorithmic accelerations a and the multipliers. That scales the iteration matrix to
M + γ h C + β h² K, which stays well conditioned as the step shrinks.
"""

from functools import partial
from typing import Any

import casadi as ca
import numpy as np

from holonom.codegen.kernels import call, compiled, copy, kernel
from holonom.codegen.program import Place, Stage, Store, each
from holonom.codegen.structs import Floats, Function, shifted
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
from holonom.methods.explicit import with_attempt
from holonom.methods.method import (
    JointCoordinates,
    Method,
    Option,
    Stabilization,
)
from holonom.methods.newton import Newton, iterate, make_newton
from holonom.methods.stepper import NO_CONVERGENCE, ROUNDING, Stepper, reach_of, weigh
from holonom.system.flow import Flow
from holonom.system.implicit_form import implicit_form
from holonom.system.system import System

_TOLERANCE = 1e-8  # on the velocities; the positions move by a step's worth of that
_NUMBERS = 5  # the step, β, γ, αm and αf come before the past state


class Alpha(Function):
    """`past` holds the numbers, and then w, w' and a at the start of the step."""

    stepper: Stepper
    control: Floats
    newton: Newton
    past: Floats
    trailing: int
    h: float


@kernel
def substep(m: Alpha, t: float, h: float) -> bool:
    n, flow, size = m.newton, m.stepper.flow, m.newton.dae.size
    beta, gamma, by_rate = m.past[1], m.past[2], (1 - m.past[3]) / (1 - m.past[4])
    w, rates, a = shifted(m.past, _NUMBERS), shifted(m.past, _NUMBERS + size), shifted(m.past, _NUMBERS + 2 * size)
    if abs(h - m.past[0]) > 1e-6 * h:
        c, n.factored = n.factors.coefficient, 0
        c[PLAIN], c[BY_RATE], c[BY_VELOCITY], c[BY_POSITION] = 1.0, by_rate, gamma * h, beta * h * h
        c[LOOSE_VELOCITY], c[LOOSE_POSITION] = gamma * h / by_rate, beta * h * h / by_rate
    m.past[0] = h
    copy(w, n.guess, size)
    copy(w, m.stepper.y, flow.size)
    weigh(m.stepper, h, _TOLERANCE, 30 * ROUNDING, 1.0)
    n.noise = 3 * (reach_of(flow, w) - 1)
    for i in range(flow.positions, flow.controlled):
        n.guess[i], n.weight[i] = a[i], gamma * h * m.stepper.weight[i]
    converged = iterate(n, t + h)
    if not converged:
        # With stiff parts the last acceleration can be a far worse guess than none.
        for i in range(flow.positions, flow.controlled):
            n.guess[i] = a[i] * (1 - 1 / gamma)
        if not iterate(n, t + h):
            m.stepper.culprit = n.culprit
            return False
    call(n.place, t + h, n.u, n.state)
    # The residual of a work or a running angle is its rate with the sign changed. They go by the trapezoidal rule.
    for i in range(flow.controlled, flow.controlled + m.trailing):
        n.state[i], n.state[size + i] = w[i] + h * (rates[i] - n.change[i]) / 2, -n.change[i]
    copy(n.state, w, 2 * size)
    copy(n.u, a, size)
    return True


@kernel
def attempt(m: Alpha, t: float, y: Floats, out: Floats) -> int:
    n, size, whole = m.newton, m.newton.dae.size, m.control[0]
    if m.control[2]:
        call(n.dae.initial, t, y, shifted(m.past, _NUMBERS))
        copy(shifted(m.past, _NUMBERS + size), shifted(m.past, _NUMBERS + 2 * size), size)
        n.stale, m.h, m.past[0] = 1, whole, 0.0
    n.evaluations, done = 0, 0.0
    for _ in range(10_000):
        h = (whole - done) / np.ceil((whole - done) / m.h - 1e-6)
        if substep(m, t + done, h):
            done, m.h = done + h, min(1.3 * m.h, max(whole, m.stepper.dt))
            if done > whole * (1 - 1e-9):
                copy(shifted(m.past, _NUMBERS), out, m.stepper.flow.size)
                return n.evaluations
        else:
            m.h, m.stepper.rejected = h / 2, m.stepper.rejected + 1
            if m.h < 1e-7 * whole:
                break
    return NO_CONVERGENCE


def _exponential(move: alg.Vec) -> tuple[alg.Vec, alg.Mat]:
    """The quaternion of a rotation vector, and the tangent operator 1 − b [θ]× + c [θ]×²."""
    square = alg.dot(move, move)
    angle = ca.sqrt(square + 1e-200)
    half_sine = ca.sin(angle / 2) / angle
    b, c = (
        2 * half_sine**2,
        ca.if_else(square < 1e-4, 1 / 6, (1 - 2 * half_sine * ca.cos(angle / 2)) / (square + 1e-200)),
    )
    once = [alg.cross(move, axis) for axis in alg.IDENTITY]
    columns = (
        alg.add(alg.sub(e, alg.scale(b, x)), alg.scale(c, alg.cross(move, x)))
        for e, x in zip(alg.IDENTITY, once, strict=True)
    )
    return (ca.cos(angle / 2), *alg.scale(half_sine, move)), alg.transpose(tuple(columns))


def _placing(form: Residuals) -> list[Stage]:
    """From the unknowns in `y`, and the past in `work`, to w and w' in `out`."""
    eq, size, past = form.equations, form.size, Place("work", _NUMBERS)
    stages = each(
        size - eq.state.work.start, lambda u: u, Place("out", eq.state.work.start), Place("y", eq.state.work.start)
    )
    stages += each(size - eq.state.work.start, lambda: 0.0, Place("out", size + eq.state.work.start))
    for group in eq.nodes:
        read, frame, stores, moves = group.reader.read, group.context.frames[0], [], []
        h, beta, gamma, alpha_m, alpha_f = group.scope.read(Place("work", 0), _NUMBERS)
        for index in (eq.positions + speed for speed in group.speed_indices):
            new, (v, rate, a) = read(Place("y", index)), (read(past + (k * size + index)) for k in range(3))
            moves.append(h * v + h * h * ((0.5 - beta) * a + beta * new))
            stores.append(Store(v + h * ((1 - gamma) * a + gamma * new), Place("out", index)))
            stores.append(
                Store(((1 - alpha_m) * new + alpha_m * a - alpha_f * rate) / (1 - alpha_f), Place("out", size + index))
            )
        start = eq.layout.position_start[frame.nodes]
        before = group.scope.read(past + start, len(frame.pose))
        pose = [q + move for q, move in zip(before, moves, strict=False)]
        if len(before) == 7:
            turn, tangent = _exponential(tuple(moves[3:]))
            pose[3:] = alg.unit(alg.compose(before[3:], turn))
            stores += [Store(x, Place("out", form.tangents[frame.nodes] + k)) for k, x in enumerate(sum(tangent, ()))]
        stages += group.reader.block(stores + [Store(q, Place("out", start + k)) for k, q in enumerate(pose)])
    return stages


def _build(system: System, flow: Flow, *numbers: float) -> Stepper:
    dae, form = implicit_form(system, 3, True)
    past = np.concatenate([[0.0], numbers, np.zeros(3 * dae.size)])
    m = Alpha(code=compiled(attempt), newton=make_newton(dae, int(form.tangents[-1])), past=past)
    m.trailing = 2 + len(system.equations.state.angle_of)
    m.newton.place = system.bind(_placing(form), past)
    m.stepper = with_attempt(flow, m)
    return m.stepper


def newmark_numbers(options: dict[str, Any], constrained: bool) -> tuple[float, float]:
    gamma = options.get("gamma", 0.6 if constrained else 0.5)
    return options.get("beta", (gamma + 0.5) ** 2 / 4), gamma


def _newmark(system: System, flow: Flow, options: dict[str, Any]) -> Stepper:
    return _build(system, flow, *newmark_numbers(options, system.equations.rows > 0), 0.0, 0.0)


def _newmark_doubts(system: System, options: dict[str, Any]) -> list[str]:
    beta, gamma = newmark_numbers(options, system.equations.rows > 0)
    if system.equations.rows and (gamma <= 0.5 or 2 * beta < gamma):
        return [f"With constraints, newmark is unstable at gamma = {gamma:g} and beta = {beta:g}. Use 0.6 and 0.3025."]
    return []


def _generalized_alpha(system: System, flow: Flow, options: dict[str, Any]) -> Stepper:
    """Chung and Hulbert's coefficients, from the spectral radius at infinite frequency."""
    rho = options.get("spectral_radius", options.get("rho", 0.8))
    alpha_m, alpha_f = (2 * rho - 1) / (rho + 1), rho / (rho + 1)
    gamma = 0.5 + alpha_f - alpha_m
    return _build(system, flow, (gamma + 0.5) ** 2 / 4, gamma, alpha_m, alpha_f)


def _alpha_doubts(system: System, options: dict[str, Any]) -> list[str]:
    undamped = system.equations.rows and options.get("spectral_radius", options.get("rho")) == 1
    return ["With constraints, generalized-alpha is unstable at a spectral radius of 1. Use 0.9 or less."] * undamped


_RADIUS = Option("the spectral radius at high frequencies, 0.8 by default; 1 is undamped", high=1)
_ONLY_INDEX = Option("only 3", choices=(3,))
_NEWMARK_OPTIONS = {
    "gamma": Option("0.6 with constraints, and otherwise 1/2", low=0.5, high=2),
    "beta": Option("(γ + 1/2)² / 4 by default", high=2),
    "index": _ONLY_INDEX,
}
_ALPHA_OPTIONS = {"spectral_radius": _RADIUS, "rho": _RADIUS._replace(meaning="the same"), "index": _ONLY_INDEX}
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
