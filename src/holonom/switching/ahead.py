"""What is known ahead of a step, by interval arithmetic: the next switch in time, and pulses that it could miss."""

import numpy as np

from holonom.codegen.kernels import call, copy, kernel
from holonom.codegen.structs import Floats
from holonom.switching.choosing import choose_in_time, judge_constraints, remember_constraints
from holonom.switching.record import AT_ZERO, DETAILS, Switching, margin, same_time, take_as_written

# Under error control a pulse's argument may sweep by so much in a step, within the window where its tails count.
WINDOW, MOST_SWEEP = 37.0, 3.0
# A fixed step is too long for a pulse if it goes from the foot to the top.
_FIXED_WINDOW, _MOST_FIXED_SWEEP = 4.0, 3.99
# Error control sees no error in a quintic motion, such as a smoothstep, though the interpolant can't follow its work.
_LONGEST_SHARE = 0.26  # so a step takes at most this share of the time between two turns
_MOMENT = 1e-6  # of the time: far longer than what a bisection leaves
_LARGEST_ROUNDING = 1e-9  # of a function of time
_MOST_CLEARED = 32  # twice so many fixed steps are looked through at once
_MOST_SPANS = 2000  # in one look ahead. A function that can't be bounded is then only sampled


@kernel
def has_turned(w: Switching, i: int, u: float) -> bool:
    if abs(u) < w.slack[i]:
        return False
    if w.status[i] == AT_ZERO:
        return abs(u) > 0
    return margin(w, i, u) < 0 or (w.is_staircase[i] and u == w.high[i])


@kernel
def any_turned(w: Switching, t: float) -> bool:
    call(w.functions, t, w.readings, w.u)
    turned = False
    for i in range(w.count):
        turned |= w.degree[i] == 0 and has_turned(w, i, w.u[i])
    return turned


@kernel
def is_plain(w: Switching, start: float, end: float) -> bool:
    """Whether the values at the ends, in `u_before` and `u`, tell all that happens between them.

    That holds for a function that is monotonic, or that is too far from its bounds to reach them at its greatest slope.
    """
    w.span[0] = end
    call(w.bound, start, w.readings, w.bounds)
    for i in range(w.count):
        least, greatest = w.bounds[2 * i], w.bounds[2 * i + 1]
        if w.degree[i] == 0 and w.slack[i] == 0 and least < 0 < greatest:
            room = min(margin(w, i, w.u_before[i]), margin(w, i, w.u[i]))
            if room < max(-least, greatest) * (end - start) / 2:
                return False
    return True


@kernel
def next_turn(w: Switching, start: float, end: float) -> float:
    """The first time after `start` at which a switch of time alone turns, or infinity if none does by `end`."""
    start += same_time(w, start)
    end += same_time(w, end)
    length = end - start
    call(w.functions, start, w.readings, w.u_before)
    spans = 0
    while start < end:
        ahead = min(start + length, end)
        turned = any_turned(w, ahead)
        spans += 1
        if spans < _MOST_SPANS and ahead - start > same_time(w, ahead) and not is_plain(w, start, ahead):
            length = (ahead - start) / 2
        elif turned:
            turn = bisect(w, start, ahead)
            if not np.isnan(turn):
                return turn
        else:
            start = ahead
            length *= 2
            copy(w.u, w.u_before, w.count)
    return np.inf


@kernel
def foreseen_turn(w: Switching, t: float) -> float:
    """When the first switch of time alone would turn if each function kept its rate. For knots it is exact."""
    call(w.describe, t, w.readings, w.details)
    soonest = np.inf
    for i in range(w.count):
        u, rate = w.details[DETAILS * i], w.details[DETAILS * i + 1]
        if w.degree[i] == 0 and rate != 0:
            soonest = min(soonest, ((w.high[i] if rate > 0 else w.low[i]) - u) / rate)
    return t + soonest


@kernel
def bisect(w: Switching, before: float, after: float) -> float:
    """The last time at which nothing has turned, or the one after it for a staircase that has just reached its step.

    It is NaN if what turned was only rounding.
    """
    guess = foreseen_turn(w, before)
    for probe in (guess + same_time(w, guess) / 4, guess - same_time(w, guess) / 4):
        if before < probe < after:
            if any_turned(w, probe):
                after = probe
            else:
                before = probe
    while before < (before + after) / 2 < after and after - before > 0.1 * same_time(w, 0.0):
        middle = (before + after) / 2
        if any_turned(w, middle):
            after = middle
        else:
            before = middle
    if finds_rounding(w, before, after):
        return np.nan
    any_turned(w, after)
    for i in range(w.count):
        if w.degree[i] == 0 and w.is_staircase[i] and w.u[i] == w.high[i]:
            return after
    return before


@kernel
def finds_rounding(w: Switching, before: float, after: float) -> bool:
    """Give a slack to each function that turned between these times by far more than its slope explains.

    Such a function, as sin(t) + sin(t + π), is zero but for rounding, and would turn at every look.
    """
    call(w.functions, before, w.readings, w.u)
    call(w.describe, after, w.readings, w.details)
    found = False
    for i in range(w.count):
        u, rate = w.details[DETAILS * i], w.details[DETAILS * i + 1]
        is_rough = abs(u - w.u[i]) > abs(rate) * _MOMENT * (abs(after) + w.time_scale)
        if w.degree[i] == 0 and is_rough and abs(u) < _LARGEST_ROUNDING and has_turned(w, i, u):
            w.slack[i] = 8 * abs(u)
            found |= u != 0
    return found


@kernel
def widest_sweep(w: Switching, start: float, end: float, window: float) -> float:
    w.span[0] = end
    w.span[1] = window
    call(w.bound, start, w.readings, w.bounds)
    widest = 0.0
    for k in range(2 * w.count, 2 * w.count + pulses_in_play(w)):
        if w.bounds[k] > widest:
            widest = w.bounds[k]
    return widest


@kernel
def pulses_in_play(w: Switching) -> int:
    """A wave in a load on what sticks moves nothing, so error control can't see it. It may break that loose, though."""
    return w.pulses + w.waves if w.sliding else w.pulses


@kernel
def look_ahead(w: Switching, t: float, y: Floats, span: Floats) -> int:
    """Lower span[0], the end of the next step. A switch within rounding of that end turns there."""
    if w.pulses_on_state or pulses_in_play(w) > w.pulses:
        call(w.columns, t, y, w.readings)
    shortest = 1e3 * same_time(w, t)
    while pulses_in_play(w) and span[0] - t > shortest and widest_sweep(w, t, span[0], WINDOW) > MOST_SWEEP:
        span[0] = t + (span[0] - t) / 2
    reach = t + (span[0] - t) / _LONGEST_SHARE if w.held else span[0]
    w.turn_time = next_turn(w, t, reach) if w.count > w.on_state else np.inf
    if w.held:
        longest = max(_LONGEST_SHARE * (w.turn_time - w.last_turn), shortest)
        if t + longest < min(span[0], w.turn_time) - shortest:
            span[0] = t + longest
    if w.turn_time < span[0] - same_time(w, span[0]) / 2:
        span[0] = w.turn_time
    return 0


@kernel
def note_turn(w: Switching, i: int, t: float) -> None:
    group = w.group[i]
    w.turns[group] += 1
    if w.turns[group] > 1 and np.isnan(w.hidden_at[group]):
        w.hidden_at[group] = t
        w.findings += 1


@kernel
def follow_in_time(w: Switching, t: float) -> int:
    """Returns 0 or MOTION_JUMPED."""
    turn = next_turn(w, w.followed_until, t)
    for _ in range(_MOST_SPANS):
        if turn == np.inf:
            break
        remember_constraints(w, turn)
        any_turned(w, turn + same_time(w, turn))
        # Those that turn at the same time count once, and one at the very end of the step hides nothing.
        last_group = -1
        for i in range(w.count):
            is_turning = w.degree[i] == 0 and w.status[i] != AT_ZERO and has_turned(w, i, w.u[i])
            if is_turning and w.group[i] != last_group and turn < t - 1e-7 * (t - w.followed_until):
                if turn > w.followed_until + 1e-7 * (t - w.followed_until):
                    note_turn(w, i, turn)
                last_group = w.group[i]
        choose_in_time(w, turn)
        status = judge_constraints(w, turn)
        if status < 0:
            return status
        turn = next_turn(w, turn, t)
    return 0


@kernel
def follow_on_state(w: Switching, t: float) -> None:
    """An outer switch that turns with an inner one frozen, and then turns back, came and went."""
    for _ in range(w.count + 1):
        call(w.functions, t, w.readings, w.u)
        changed = False
        for i in range(w.count):
            was_at_zero = w.status[i] == AT_ZERO
            if w.degree[i] and take_as_written(w, i, w.u[i]):
                changed = True
                if not (w.is_fresh or was_at_zero or w.status[i] == AT_ZERO):
                    note_turn(w, i, t)
        if not changed:
            return


@kernel
def follow_pulses(w: Switching, t: float) -> None:
    """The readings are still those of the start of the step. Pulses of time alone are cleared far ahead."""
    start = w.followed_until
    while w.count + w.pulses_on_state == 0 and w.clear_steps >= 1:
        end = start + 2 * w.clear_steps * (t - start)
        if widest_sweep(w, start, end, _FIXED_WINDOW) <= _MOST_FIXED_SWEEP:
            w.clear_until = end
            w.clear_steps = min(2 * w.clear_steps, _MOST_CLEARED)
            return
        w.clear_steps /= 2
    w.clear_steps = 1.0
    if widest_sweep(w, start, t, _FIXED_WINDOW) > _MOST_FIXED_SWEEP:
        for k in range(w.pulses):
            if w.bounds[2 * w.count + k] > _MOST_FIXED_SWEEP and np.isnan(w.hidden_at[w.count + k]):
                w.hidden_at[w.count + k] = start
                w.findings += 1


@kernel
def follow(w: Switching, t: float, y: Floats, middle: Floats) -> int:
    """After a fixed step to (t, y), with the state in its `middle`. Returns 0 or MOTION_JUMPED."""
    status = 0
    for i in range(w.count):
        w.turns[i] = 0
    if w.is_fresh:
        choose_in_time(w, t)
        w.clear_until, w.clear_steps = t, 1.0
    else:
        if w.pulses and t > w.clear_until:
            follow_pulses(w, t)
        if w.can_slide:
            call(w.columns, (w.followed_until + t) / 2, middle, w.readings)
            follow_on_state(w, (w.followed_until + t) / 2)
        if w.count > w.on_state:
            status = follow_in_time(w, t)
    if w.on_state or w.pulses_on_state:
        call(w.columns, t, y, w.readings)
        follow_on_state(w, t)
    w.followed_until = t
    w.is_fresh = 0
    return status
