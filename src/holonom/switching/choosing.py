"""Choosing every switch's mode at one state: at the start, after a crossing, and after the state was set."""

import numpy as np

from holonom.codegen.kernels import call, copy, kernel
from holonom.codegen.structs import Floats, shifted
from holonom.switching.record import (
    DETAILS,
    HELD,
    MOTION_JUMPED,
    SLIDING,
    Switching,
    evaluate,
    hold,
    margin,
    publish,
    same_time,
    set_side,
    side_of,
    take_as_written,
)
from holonom.switching.sliding import approach_of, describe_motion, land_on_surfaces, list_sliders, slide

_ROUNDING = 1e-14  # of the size of a function's terms
_DRIFT = 10.0  # tolerances
_UNSEEN = 1e-7  # of a key's size or its rate's: a smaller change is no jump and no kink


@kernel
def choose_in_time(w: Switching, t: float) -> None:
    """The switches of time alone take the side that they are on just after t.

    One that has a slack is mere rounding with the present modes, and may be more than that once another has turned.
    """
    for _ in range(w.count + 1):
        call(w.functions, t + same_time(w, t), w.readings, w.u)
        changed = False
        for i in range(w.count):
            if w.degree[i] == 0 and not abs(w.u[i]) < w.slack[i]:
                changed |= take_as_written(w, i, w.u[i])
        if not changed:
            return
        w.last_turn = t
        for i in range(w.count):
            if w.degree[i] == 0:
                w.slack[i] = 0.0


@kernel
def remember_constraints(w: Switching, t: float) -> None:
    call(w.describe, t, w.readings, w.details)
    copy(shifted(w.details, DETAILS * w.count), w.held_before, 2 * w.held)


@kernel
def judge_constraints(w: Switching, t: float) -> int:
    """Compare the motions and equations with those remembered. Returns MOTION_JUMPED, or how many have a kink."""
    call(w.describe, t, w.readings, w.details)
    kinked = 0
    for k in range(w.held):
        now, before = shifted(w.details, DETAILS * w.count + 2 * k), shifted(w.held_before, 2 * k)
        rates = abs(now[1]) + abs(before[1])
        unseen = max(_UNSEEN, _DRIFT * w.tol)
        has_jump = abs(now[0] - before[0]) > unseen * (abs(now[0]) + w.held_size[k]) + 10 * same_time(w, t) * rates
        has_kink = abs(now[1] - before[1]) > _UNSEEN * (rates + w.held_size[k] * w.pace)
        if has_jump and not w.is_on_speeds[k]:
            w.culprit = k
            w.jump = now[0] - before[0]
            w.jump_time = t
            return MOTION_JUMPED
        if has_jump if w.is_on_speeds[k] else has_kink:
            if w.kinks[k] == 0:
                w.first_kink[k] = t
                w.findings += 1
            w.kinks[k] += 1
            kinked += 1
    return kinked


@kernel
def sort_by_distance(w: Switching, t: float, y: Floats) -> bool:
    """A switch that is clear of its surface is taken as written, and the others are near. True if a mode changed."""
    evaluate(w, t, y)
    call(w.describe, t, w.readings, w.details)
    changed = False
    for i in range(w.count):
        if w.degree[i] == 0:
            continue
        u, size = w.u[i], w.details[DETAILS * i + 3]
        surface = np.floor(u + 0.5) if w.is_staircase[i] else 0.0
        w.slack[i] = _ROUNDING * size
        w.drift[i] = max(_DRIFT * w.tol, 100 * _ROUNDING) * size
        is_there = w.crossed[i] or (w.status[i] == SLIDING and surface == w.surface[i])
        w.is_near[i] = abs(u - surface) <= (w.drift[i] if is_there else 4 * w.slack[i])
        if w.is_fresh or not w.is_near[i]:
            changed |= take_as_written(w, i, u)
        if w.is_near[i]:
            w.surface[i] = surface
    return changed


@kernel
def passes_through(w: Switching, i: int, depth: float, push: float) -> bool:
    """Whether a function of positions moves so fast that `push` on u'' can't turn it back within this depth."""
    return w.order[i] == 2 and w.details[DETAILS * i + 4] ** 2 > 2 * depth * abs(push)


@kernel
def approach_from(w: Switching, i: int, side: float, t: float, y: Floats) -> float:
    set_side(w, i, side)
    describe_motion(w, t, y)
    return approach_of(w, i)


@kernel
def is_turned_by_positions(w: Switching, i: int) -> bool:
    """Whether a function of speeds and positions is so slow that its positions turn it back within the tolerance.

    So it is with x + v |v| at rest, where forces have no hold on u', and the turns would come ever faster (Fuller).
    """
    own = shifted(w.details, DETAILS * i)
    return max(own[1] ** 2, own[4] ** 2) < -2 * w.tol * own[3] * own[2] * side_of(w, i)


@kernel
def try_both_sides(w: Switching, i: int, t: float, y: Floats) -> None:
    """Take the side to which the motion leads. If each side pushes towards the other, it may slide."""
    w.order[i] = w.degree[i]
    from_above = from_below = approach_from(w, i, 1.0, t, y)
    if w.jumps[i]:
        is_turned_from_above = is_turned_by_positions(w, i)
        from_below = approach_from(w, i, -1.0, t, y)
        if w.order[i] == 1 and is_turned_from_above and is_turned_by_positions(w, i):
            w.order[i] = 2
            from_below = approach_of(w, i)
            from_above = approach_from(w, i, 1.0, t, y)
    u, rate, size = w.details[DETAILS * i], w.details[DETAILS * i + 1], w.details[DETAILS * i + 3]
    push = max(abs(from_above), abs(from_below))
    attracts = from_below - from_above > 1e-12 * push
    w.is_candidate[i] = attracts and not passes_through(w, i, w.tol * size, push)
    if w.is_candidate[i]:
        w.status[i] = SLIDING
        set_side(w, i, min(max((from_below + from_above) / (from_below - from_above), -1.0), 1.0))
    elif passes_through(w, i, w.slack[i], push):
        hold(w, i, rate)
    elif from_above * from_below > 0:
        hold(w, i, from_above)
    else:
        take_as_written(w, i, u)


@kernel
def pivot(w: Switching, t: float, y: Floats) -> bool:
    """One principal pivot of the problem −1 ≤ s ≤ 1, where a side is ±1 only if the motion leads away on it.

    The side that is farthest out is held, or else one that was held wrongly slides again. False once all is right.
    """
    list_sliders(w)
    slide(w, t, y)
    worst, farthest = -1, 1.0
    for a in range(w.sliding):
        if abs(side_of(w, w.slider[a])) > farthest:
            worst = w.slider[a]
            farthest = abs(side_of(w, worst))
    if worst >= 0:
        hold(w, worst, side_of(w, worst))
        return True
    describe_motion(w, t, y)
    for i in range(w.count):
        if w.is_candidate[i] and w.status[i] == HELD:
            noise = w.drift[i] * w.pace ** w.order[i]
            if approach_of(w, i) * side_of(w, i) < -noise:
                w.status[i] = SLIDING
                return True
    return False


@kernel
def choose_on_surfaces(w: Switching, t: float, y: Floats) -> None:
    candidates = 0
    for i in range(w.count):
        w.is_candidate[i] = 0
        if w.degree[i] and w.is_near[i]:
            try_both_sides(w, i, t, y)
            candidates += w.is_candidate[i]
    pivots = 0
    while candidates and pivots < 10 + 4 * candidates and pivot(w, t, y):
        pivots += 1
    for i in range(w.count):
        if w.is_candidate[i] and w.status[i] == HELD and passes_through(w, i, w.slack[i], approach_of(w, i)):
            hold(w, i, w.details[DETAILS * i + 1])
    list_sliders(w)


@kernel
def choose_on_state(w: Switching, t: float, y: Floats) -> None:
    # An outer switch follows an inner one, so each round settles at least one more level.
    for round in range(w.count + 2):
        changed = sort_by_distance(w, t, y)
        if changed:
            continue
        if round > w.count:
            break
        w.is_fresh = 0
        choose_on_surfaces(w, t, y)
        if not sort_by_distance(w, t, y):
            break
    list_sliders(w)


@kernel
def choose(w: Switching, t: float, y: Floats, _out: Floats) -> int:
    """Set every mode, and make the speeds jump where a constraint has a kink. Returns 0 or MOTION_JUMPED."""
    was_fresh = w.is_fresh
    evaluate(w, t, y)
    for i in range(w.count):
        w.crossed[i] = not was_fresh and w.status[i] != SLIDING and margin(w, i, w.u[i]) <= w.drift[i]
    if w.held and not was_fresh:
        remember_constraints(w, t)
    choose_in_time(w, t)
    if w.on_state:
        choose_on_state(w, t, y)
    publish(w, y)
    if w.held:
        call(w.columns, t, y, w.readings)
        kinked = 1 if was_fresh else judge_constraints(w, t)
        if kinked < 0:
            return kinked
        if kinked:
            # What makes a start consistent is no work of the run.
            call(w.impact, t, y, w.other_rate if was_fresh else shifted(y, w.drive_work))
            if w.on_state:
                choose_on_state(w, t, y)
    if w.sliding:
        slide(w, t, y)
        land_on_surfaces(w, t, y)
        slide(w, t, y)
    evaluate(w, t, y)
    for i in range(w.count):
        if w.degree[i] and w.status[i] != SLIDING:
            w.slack[i] += max(0.0, -margin(w, i, w.u[i]))
    w.is_fresh = 0
    return 0


@kernel
def measure(w: Switching, t: float, y: Floats, guards: Floats) -> int:
    """For each switch of the state, its margin and then the slack in that. It also writes the sliding sides into y."""
    slide(w, t, y)
    evaluate(w, t, y)
    k = 0
    for i in range(w.count):
        if w.degree[i] == 0:
            continue
        if w.status[i] != SLIDING:
            guards[k] = margin(w, i, w.u[i])
            guards[w.on_state + k] = w.slack[i]
        else:
            has_drifted = abs(w.u[i] - w.surface[i]) > 2 * w.drift[i]
            guards[k] = -1.0 if has_drifted else 1 - abs(side_of(w, i))
            guards[w.on_state + k] = 1e-11
        k += 1
    return 0
