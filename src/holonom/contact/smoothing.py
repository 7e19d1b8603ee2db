"""`Smoothing`: a smoothing Newton method for a `RoundCone` whose semismooth steps have stalled.

They stall where a heavy body presses on light feet, since a small step then changes the modes of many contacts. Here
the corners of Alart and Curnier's function are rounded over a width e, after Chen, Harker, Kanzow and Smale:

    max(0, z) → (z + ⟨z⟩) / 2,    min(|zₜ|, r) → (⟨|zₜ| + r⟩ − ⟨|zₜ| − r⟩) / 2,    where ⟨x⟩ = √(x² + 4 e²)

Newton's method follows the root as e shrinks, as an interior-point method follows its central path.
"""

import numpy as np

from holonom.codegen.kernels import compiled, copy, fill, kernel
from holonom.codegen.structs import Floats, Function, shifted
from holonom.contact.coulomb import RoundCone, find_step, keep_if_best, set_trial

VECTORIZE = True
_MOST_STEPS = 100
_SHRINK = 0.3  # of the blur, once the root is near
_LEAST_BLUR = 1e-10  # of the first
_SOFTNESS = 0.01  # it bounds the impulses of contacts that push against each other, and fades with the blur


class Smoothing(Function):
    """A call goes on from the cone's own, and aims for the residual `t`. It leaves the best λ of both in the cone."""

    cone: RoundCone
    mass: float  # of the load, in kg: the largest impulse over the largest free velocity
    weight: Floats  # (size,) ρ in z = λ − ρ u, between the row's effective mass and `mass`, in kg
    blur: float  # ε, in m/s. A contact's e is ε √(ρ mass)
    compliance: float  # that u gains for a unit of λ, in 1/kg


def make_smoothing(cone: RoundCone) -> Smoothing:
    return Smoothing(code=compiled(solve_smoothed), cone=cone, weight=np.zeros(3 * cone.most_contacts))


@kernel
def _rounded(s: Smoothing, i: int, x: float) -> float:
    """⟨x⟩ for the contact whose first row is i."""
    return np.sqrt(x * x + 4 * s.blur**2 * s.weight[i] * s.mass)


@kernel
def _normal(s: Smoothing, i: int) -> float:
    p = s.cone
    return 0.0 if p.dry_friction[i // 3] > 0 else (p.unprojected[i] + _rounded(s, i, p.unprojected[i])) / 2


@kernel
def _distance(s: Smoothing, impulse: Floats) -> float:
    """|F| of the smoothed law, as a velocity. It leaves z and F in the cone."""
    p = s.cone
    z, total = p.unprojected, 0.0
    for row in range(p.size):
        velocity = p.free_velocity[row] + s.compliance * impulse[row]
        delassus = shifted(p.delassus, row * p.size)
        for j in range(p.size):
            velocity += delassus[j] * impulse[j]
        z[row] = impulse[row] - s.weight[row] * velocity
    for i in range(0, p.size, 3):
        normal = _normal(s, i)
        radius = p.friction[i // 3] * normal + p.dry_friction[i // 3]
        length = np.sqrt(z[i + 1] ** 2 + z[i + 2] ** 2)
        shrink = 2 * radius / (_rounded(s, i, length + radius) + _rounded(s, i, length - radius))
        for row in range(i, i + 3):
            p.defect[row] = impulse[row] - (normal if row == i else shrink * z[row])
            total += p.defect[row] ** 2 / s.weight[row]
    return np.sqrt(total / s.mass)


@kernel
def _linearize(s: Smoothing) -> None:
    """∂F/∂λ = I − (∂ projection/∂z) ∂z/∂λ, at the z that `_distance` left."""
    p = s.cone
    n, z, jacobian = p.size, p.unprojected, p.jacobian
    for row in range(n):
        for j in range(n):
            jacobian[row * n + j] = -s.weight[row] * p.delassus[row * n + j]
        jacobian[row * n + row] += 1 - 1e-13 - s.weight[row] * s.compliance
    for i in range(0, n, 3):
        normal = _normal(s, i)
        pressing = normal / _rounded(s, i, z[i])  # ∂ normal/∂zₙ
        radius = p.friction[i // 3] * normal + p.dry_friction[i // 3]
        length = np.sqrt(z[i + 1] ** 2 + z[i + 2] ** 2 + 1e-300)
        cosine, sine = z[i + 1] / length, z[i + 2] / length
        outer, inner = _rounded(s, i, length + radius), _rounded(s, i, length - radius)
        shrink = 2 * radius / (outer + inner)
        by_length = ((length + radius) / outer - (length - radius) / inner) / 2
        by_radius = ((length + radius) / outer + (length - radius) / inner) / 2
        for j in range(n):
            pressed = pressing * jacobian[i * n + j]
            along, across = jacobian[(i + 1) * n + j], jacobian[(i + 2) * n + j]
            turning = shrink * (cosine * across - sine * along)
            growing = by_length * (cosine * along + sine * across) + by_radius * p.friction[i // 3] * pressed
            jacobian[i * n + j] = -pressed
            jacobian[(i + 1) * n + j] = sine * turning - cosine * growing
            jacobian[(i + 2) * n + j] = -sine * growing - cosine * turning
    for row in range(n):
        jacobian[row * n + row] += 1.0


@kernel
def _step_towards_root(s: Smoothing) -> bool:
    """One Newton step with a backtracking line search. Returns whether this blur has no more to give."""
    p = s.cone
    before = _distance(s, p.impulse)
    _linearize(s)
    find_step(p)
    length = 1.0
    while length > 0.01:
        set_trial(p, length)
        after = _distance(s, p.trial)
        if after < before * (1 - 1e-3 * length):
            copy(p.trial, p.impulse, p.size)
            return after < s.blur
        length /= 2
    return True


@kernel
def solve_smoothed(s: Smoothing, tolerance: float, _y: Floats, _out: Floats) -> int:
    p = s.cone
    fastest = largest = 0.0
    for row in range(p.size):
        fastest = max(fastest, abs(p.free_velocity[row]))
        largest = max(largest, abs(p.impulse[row]), abs(p.effective_mass[row] * p.free_velocity[row]))
    s.mass = largest / fastest
    for row in range(p.size):
        s.weight[row] = np.sqrt(p.effective_mass[row] * s.mass)
    s.blur = fastest
    fill(p.impulse, p.size)
    for _ in range(_MOST_STEPS):
        s.compliance = _SOFTNESS * s.blur / largest
        if _step_towards_root(s):
            s.blur *= _SHRINK
        if keep_if_best(p) <= tolerance or s.blur < _LEAST_BLUR * fastest:
            break
    copy(p.best, p.impulse, p.size)
    return 0
