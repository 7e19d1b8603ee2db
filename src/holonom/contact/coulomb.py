"""A dense problem on the exact round cone: Gauss-Seidel, semismooth Newton steps, and the proximal point method.

Coulomb's law holds where Alart and Curnier's (1991) function is zero. With z = λ − ρ u, it is

    Fₙ = λₙ − max(0, zₙ),    Fₜ = λₜ − (zₜ projected on the disc of radius μ max(0, zₙ) + dry friction)
"""

import numpy as np

from holonom.codegen.kernels import compiled, copy, fill, kernel
from holonom.codegen.structs import Floats, shifted
from holonom.contact.dense import DenseProblem
from holonom.linalg.gauss import eliminate

VECTORIZE = True
MOST_FOR_NEWTON = 450  # rows
_MOST_PROXIMAL_STEPS = 400
_LEAST_SOFTNESS = 1e-11


class RoundCone(DenseProblem):
    unprojected: Floats  # (size,) z, in N s
    defect: Floats  # (size,) F, in N s
    jacobian: Floats  # (size, size) ∂F/∂λ, and then its factors
    step: Floats  # (size,) Newton's, to be taken from λ, in N s
    trial: Floats  # (size,) λ along the line search, in N s
    best: Floats  # (size,) the λ with the least residual so far, in N s
    softness: float  # σ of the proximal method, whose u gains σ (λ − center) / ρ
    center: Floats  # (size,) in N s


def make_round_cone(contacts: int) -> RoundCone:
    problem = RoundCone(code=compiled(solve_round_cone), jacobian=np.zeros(min(3 * contacts, MOST_FOR_NEWTON) ** 2))
    problem.allocate(contacts)
    for name in ("unprojected", "defect", "step", "trial", "best", "center"):
        setattr(problem, name, np.zeros(3 * contacts))
    return problem


@kernel
def _unprojected(p: RoundCone, row: int, impulse: Floats) -> float:
    """z = λ − ρ u for one row, with u = W λ + b + σ (λ − center) / ρ."""
    velocity = p.free_velocity[row]
    if p.softness != 0:
        velocity += p.softness * (impulse[row] - p.center[row]) / p.effective_mass[row]
    delassus = shifted(p.delassus, row * p.size)
    for j in range(p.size):
        velocity += delassus[j] * impulse[j]
    return impulse[row] - p.effective_mass[row] * velocity


@kernel
def gauss_seidel(p: RoundCone, sweeps: int) -> None:
    """λ ← λ − F, for one contact after another: its normal, and then its two tangents together."""
    impulse = p.impulse
    for _ in range(sweeps):
        for i in range(0, p.size, 3):
            impulse[i] = max(0.0, _unprojected(p, i, impulse))
            along = _unprojected(p, i + 1, impulse)
            across = _unprojected(p, i + 2, impulse)
            radius = p.friction[i // 3] * impulse[i] + p.dry_friction[i // 3]
            shrink = min(1.0, radius / np.sqrt(along * along + across * across + 1e-300))
            impulse[i + 1] = shrink * along
            impulse[i + 2] = shrink * across


@kernel
def _residual(p: RoundCone, impulse: Floats) -> float:
    """|F / ρ|, which is a velocity. It leaves z and F behind."""
    z, total = p.unprojected, 0.0
    for i in range(0, p.size, 3):
        for row in range(i, i + 3):
            z[row] = _unprojected(p, row, impulse)
        normal = max(0.0, z[i])
        radius = p.friction[i // 3] * normal + p.dry_friction[i // 3]
        shrink = min(1.0, radius / np.sqrt(z[i + 1] ** 2 + z[i + 2] ** 2 + 1e-300))
        for row in range(i, i + 3):
            projected = normal if row == i else shrink * z[row]
            p.defect[row] = impulse[row] - projected
            total += (p.defect[row] / p.effective_mass[row]) ** 2
    return np.sqrt(total)


@kernel
def _linearize(p: RoundCone, softness: float) -> None:
    """∂F/∂λ = I − (∂ projection/∂z) ((1 − σ) I − ρ W). The softness σ keeps it regular when contacts are redundant."""
    n, z, jacobian = p.size, p.unprojected, p.jacobian
    for row in range(n):
        for j in range(n):
            jacobian[row * n + j] = -p.effective_mass[row] * p.delassus[row * n + j]
        jacobian[row * n + row] += 1 - softness
    for i in range(0, n, 3):
        friction = p.friction[i // 3]
        radius = friction * max(z[i], 0.0) + p.dry_friction[i // 3]
        length = np.sqrt(z[i + 1] ** 2 + z[i + 2] ** 2 + 1e-300)
        cosine, sine = z[i + 1] / length, z[i + 2] / length
        pressed = z[i] > 0
        sticks = length < radius
        for j in range(n):
            normal = jacobian[i * n + j] if pressed else 0.0
            along = jacobian[(i + 1) * n + j]
            across = jacobian[(i + 2) * n + j]
            if not sticks:
                # On the rim, the projection turns with zₜ and grows with the radius.
                turning = radius / length * (cosine * across - sine * along)
                growing = friction * normal
                along = cosine * growing - sine * turning
                across = sine * growing + cosine * turning
            jacobian[i * n + j] = -normal
            jacobian[(i + 1) * n + j] = -along
            jacobian[(i + 2) * n + j] = -across
    for row in range(n):
        jacobian[row * n + row] += 1.0


@kernel
def find_step(p: RoundCone) -> None:
    """step ← (∂F/∂λ)⁻¹ F, from `jacobian` and `defect`."""
    copy(p.defect, p.step, p.size)
    eliminate(p.jacobian, p.step, p.size)


@kernel
def set_trial(p: RoundCone, length: float) -> None:
    """trial ← λ − α step."""
    for i in range(p.size):
        p.trial[i] = p.impulse[i] - length * p.step[i]


@kernel
def _newton_step(p: RoundCone, softness: float, residual: float) -> float:
    """λ ← λ − α (∂F/∂λ)⁻¹ F, with α from a backtracking line search. Returns α, or 0 if none would do."""
    _linearize(p, softness)
    find_step(p)
    length = 1.0
    while length > 0.01:
        set_trial(p, length)
        if _residual(p, p.trial) < residual * (1 - 0.01 * length):
            copy(p.trial, p.impulse, p.size)
            return length
        length /= 3
    return 0.0


@kernel
def keep_if_best(p: RoundCone) -> float:
    """Returns the residual of `impulse`. `residual` is that of `best`."""
    residual = _residual(p, p.impulse)
    if residual < p.residual:
        p.residual = residual
        copy(p.impulse, p.best, p.size)
        # Newton's steps leave rounding on an open contact, which would pass for a load or an impact.
        for i in range(0, p.size, 3):
            if p.unprojected[i] <= 0:
                fill(shifted(p.best, i), 1 if p.dry_friction[i // 3] > 0 else 3)
    return residual


@kernel
def _semismooth_newton(p: RoundCone) -> None:
    """Newton's steps on F = 0, with sweeps of Gauss-Seidel at the start and wherever the steps stall."""
    softness = 1e-5
    residual = keep_if_best(p)
    for iteration in range(p.most_iterations):
        if residual <= p.tolerance:
            break
        length = 0.0
        if iteration > 0 and p.size <= MOST_FOR_NEWTON:
            length = _newton_step(p, softness, residual)
        softness = max(softness / 30, _LEAST_SOFTNESS) if length == 1 else min(softness * 30, 0.1)
        if length <= 0.1:
            gauss_seidel(p, 2 if iteration == 0 else 10)
        residual = keep_if_best(p)


@kernel
def _proximal_point(p: RoundCone, tolerance: float) -> None:
    """For where masses differ so much that a line search stalls.

    Each softened problem is solved by whole Newton steps. The next one is centred on its solution, and is harder.
    """
    softness, steps = 0.01, 0
    fill(p.impulse, p.size)
    residual = _residual(p, p.impulse)
    while steps < _MOST_PROXIMAL_STEPS and p.residual > tolerance:
        copy(p.impulse, p.center, p.size)
        p.softness = softness
        solved = False
        for _ in range(12):
            solved = _residual(p, p.impulse) < 0.01 * residual
            if solved:
                break
            _linearize(p, softness)
            eliminate(p.jacobian, p.defect, p.size)
            for i in range(p.size):
                p.impulse[i] -= p.defect[i]
            steps += 1
        if solved:
            softness = max(softness / 30, _LEAST_SOFTNESS)
        else:
            copy(p.center, p.impulse, p.size)
            softness = min(7 * softness, 10.0)
        p.softness = 0.0
        residual = keep_if_best(p)
        steps += 1


@kernel
def solve_round_cone(p: RoundCone, _t: float, _y: Floats, _out: Floats) -> int:
    p.residual = np.inf
    fill(p.best, p.size)
    if p.shares_evenly:
        # Softened contacts share a load as springs do, whatever their order. Sweeps favour those that come first.
        _proximal_point(p, 100 * p.tolerance)
        copy(p.best, p.impulse, p.size)
    _semismooth_newton(p)
    if p.residual > p.acceptable:
        _proximal_point(p, 100 * p.tolerance)
    copy(p.best, p.impulse, p.size)
    return 0
