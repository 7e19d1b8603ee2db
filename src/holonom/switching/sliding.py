"""Sliding along a switch's surface, where both sides push towards it (Filippov 1988).

A switch that slides has a side s between −1 and 1, which is solved for so that its approach to the surface is zero:

    u' + γ u = 0  for a function of speeds,        u'' + 2 γ u' + γ² u = 0  for one of positions

That is how friction written with `sign(v)` sticks. It stops sliding when s reaches ±1.
"""

import numpy as np

from holonom.codegen.kernels import call, copy, kernel
from holonom.codegen.structs import Floats, Function, shifted
from holonom.linalg.gauss import eliminate
from holonom.switching.record import DETAILS, SLIDING, Switching, publish, set_side, side_of

_SOFTNESS = 1e-10  # of the diagonal, which makes switches that hold the same motion share their load
_CONVERGED = 1e-9  # a change of side
_MOST_ITERATIONS = 12
_FEW_SLIDERS = 4  # for more, the last matrix is tried first, since a new one costs a rate for each
_WILDEST_SIDE = 1e3  # beyond the end of sliding, within a step that will be cut back


@kernel
def describe_motion(w: Switching, t: float, y: Floats) -> None:
    """The details of every switch, with the accelerations that the present modes give."""
    publish(w, y)
    copy(y, w.state_and_rate, w.state_size)
    call(w.rate, t, y, shifted(w.state_and_rate, w.state_size))
    call(w.column_rates, t, w.state_and_rate, w.readings)
    call(w.describe, t, w.readings, w.details)


@kernel
def approach_of(w: Switching, i: int) -> float:
    """Positive where the motion leads above the surface, as `describe_motion` last found it."""
    own = shifted(w.details, DETAILS * i)
    off = own[0] - w.surface[i]
    if w.order[i] == 1:
        return own[1] + w.pace * off
    return own[2] + 2 * w.pace * own[4] + w.pace**2 * off


@kernel
def list_sliders(w: Switching) -> None:
    w.sliding = w.has_matrix = 0
    for i in range(w.count):
        if w.status[i] == SLIDING:
            w.slider[w.sliding] = i
            w.sliding += 1


@kernel
def find_matrix(w: Switching, t: float, y: Floats) -> None:
    """matrix[a, b] = ∂ approach[a] / ∂ side[b], by a whole unit of side, which is exact where keys are linear in it."""
    count = w.sliding
    for b in range(count):
        side = side_of(w, w.slider[b])
        set_side(w, w.slider[b], side + 1)
        describe_motion(w, t, y)
        set_side(w, w.slider[b], side)
        for a in range(count):
            w.matrix[a * count + b] = approach_of(w, w.slider[a]) - w.approach[a]
        w.matrix[b * count + b] = w.matrix[b * count + b] * (1 + _SOFTNESS) - 1e-300
    w.has_matrix = 1


@kernel
def cancel_approach(w: Switching) -> float:
    """Change the sides by −matrix⁻¹ approach. Returns the largest change."""
    copy(w.matrix, w.factors, w.sliding**2)
    eliminate(w.factors, w.approach, w.sliding)
    largest = 0.0
    for a in range(w.sliding):
        side = side_of(w, w.slider[a])
        changed = min(max(side - w.approach[a], -_WILDEST_SIDE), _WILDEST_SIDE)
        set_side(w, w.slider[a], changed)
        largest = max(largest, abs(changed - side))
    return largest


@kernel
def slide(w: Switching, t: float, y: Floats) -> None:
    """Solve for the sides of the switches that slide, by Newton's method, and write them into y."""
    if w.sliding == 0:
        return
    for a in range(w.sliding):
        set_side(w, w.slider[a], 0.0)
    for iteration in range(_MOST_ITERATIONS):
        describe_motion(w, t, y)
        for a in range(w.sliding):
            w.approach[a] = approach_of(w, w.slider[a])
        tries_last_matrix = iteration == 0 and w.has_matrix and w.sliding > _FEW_SLIDERS
        if iteration % 2 == 0 and not tries_last_matrix:
            find_matrix(w, t, y)
        if not cancel_approach(w) > _CONVERGED:
            break
    publish(w, y)


@kernel
def land_on_surfaces(w: Switching, t: float, y: Floats) -> None:
    """Take out what is left of the motion across the surfaces, by the impulse that ever faster switching would give.

    An impulse of λ, in seconds of a unit of side, changes y by λ ∂y'/∂s. It follows `slide`, whose matrix it uses.
    """
    describe_motion(w, t, y)
    copy(shifted(w.state_and_rate, w.state_size), w.other_rate, w.state_size)
    largest = 0.0
    for a in range(w.sliding):
        i = w.slider[a]
        own = shifted(w.details, DETAILS * i)
        w.approach[a] = own[0] - w.surface[i] if w.order[i] == 1 else own[4]
        largest = max(largest, abs(w.approach[a]))
    if largest == 0 or not cancel_approach(w) < 1:
        return
    describe_motion(w, t, y)
    for k in range(w.controlled):
        change = w.state_and_rate[w.state_size + k] - w.other_rate[k]
        if np.isfinite(change):
            y[k] += change


class WhileSliding(Function):
    """A function of the state, which is called once the sides that slide have been solved for."""

    switching: Switching
    function: Function


@kernel
def call_while_sliding(own: WhileSliding, t: float, y: Floats, out: Floats) -> int:
    slide(own.switching, t, y)
    return call(own.function, t, y, out)
