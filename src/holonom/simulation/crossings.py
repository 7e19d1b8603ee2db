"""Where the events and the switches' guards cross zero within a step, found on its interpolant.

The step is gone through in intervals, which are halved until each function is so nearly straight, or so far from zero,
that no pair of crossings can hide in one. A fixed step is one interval.
"""

import numpy as np

from holonom.codegen.kernels import call, copy, kernel
from holonom.codegen.structs import Floats, invoke, shifted
from holonom.methods.stepper import OK
from holonom.simulation.driver_data import FULL, NEVER, ROUNDING_OF_TIME, DriverData, state_at, write_row

_FEWEST_PAIRS = 4  # of intervals in a step
_MOST_HALVINGS = 400  # in a step
_LOW, _NEITHER, _HIGH = -1, 0, 1  # the end of a bracket


@kernel
def values_at(d: DriverData, t: float, values: Floats) -> None:
    """The events, each with its slack added, and then the guards and their slacks."""
    state_at(d, t, False)
    if d.guards:
        invoke(d.switching.measure, d.switching, t, d.state, shifted(values, d.watched))
    if d.watched:
        call(d.watch, t, d.state, values)
    for i in range(d.watched):
        values[i] += d.slack[i]


@kernel
def noise_of(d: DriverData, i: int) -> float:
    """Within this of zero an event doesn't count as having left it, so that one crossing is never listed twice."""
    if i >= d.watched:
        return d.after[i + d.guards]
    return min(max(d.stepper.tol, 1e-12), 1e-9) * d.peak[i]


@kernel
def first_unresolved(d: DriverData) -> int:
    """A function that might cross twice between `before`, `after` and `beyond`, which are evenly spaced; or −1."""
    for i in range(d.watched + d.guards):
        first, middle, last = d.before[i], d.after[i], d.beyond[i]
        bend = abs(middle - (first + last) / 2)
        clearance = min(abs(first), abs(middle), abs(last)) if first * middle > 0 and middle * last > 0 else 0.0
        if bend > noise_of(d, i) and 5 * bend > abs(last - first) and 2 * bend > clearance:
            return i
    return -1


@kernel
def search(d: DriverData, end: float, _y: Floats, _out: Floats) -> int:
    """Log the events up to the end of the step, or up to the `stop` or the `cut` that it finds. Returns OK or FULL."""
    s = d.stepper
    count = d.watched + 2 * d.guards
    if d.searched_to == s.t_before:
        begin_step(d)
    while d.searched_to < end:
        if d.logged + 2 * d.watched > d.log_capacity:
            return FULL
        start = d.searched_to
        if s.dt > 0:
            values_at(d, end, d.after)
            examine(d, start, end)
            break
        far = start + d.span if start + 1.01 * d.span < end else end
        far = max(far, min(start + 4 * ROUNDING_OF_TIME * abs(start), end))
        middle = (start + far) / 2
        values_at(d, far, d.beyond)
        values_at(d, middle, d.after)
        while far - start > 1e-13 * (end - s.t_before) + 16 * ROUNDING_OF_TIME * abs(far):
            i = first_unresolved(d)
            if i >= 0 and d.halvings >= _MOST_HALVINGS and i < d.watched and np.isnan(d.unresolved[i]):
                d.unresolved[i] = start
            if i < 0 or d.halvings >= _MOST_HALVINGS:
                break
            d.halvings += 1
            copy(d.after, d.beyond, count)
            far = middle
            middle = (start + far) / 2
            values_at(d, middle, d.after)
        d.span = min(2 * (far - start), (end - s.t_before) / _FEWEST_PAIRS)
        if examine(d, start, middle):
            break
        copy(d.beyond, d.after, count)
        if examine(d, middle, far):
            break
        d.searched_to = far
    d.searched_to = NEVER
    return OK


@kernel
def begin_step(d: DriverData) -> None:
    s = d.stepper
    d.span = (s.t - s.t_before) / _FEWEST_PAIRS
    d.halvings = 0
    if d.is_stale or (d.is_fresh and d.guards):
        values_at(d, s.t_before, d.before)
    if d.is_fresh:
        for i in range(d.watched):
            d.side[i] = np.sign(d.before[i])
            d.peak[i] = 0.0
    d.is_stale = d.is_fresh = 0


@kernel
def examine(d: DriverData, start: float, end: float) -> bool:
    """Deal with the crossings between `before` and `after`. True if one of them ends the step."""
    for i in range(d.watched):
        d.roots[i] = NEVER
        if np.isfinite(d.after[i]):
            d.peak[i] = max(d.peak[i], abs(d.before[i]), abs(d.after[i]))
        if d.side[i] != 0 and d.side[i] * d.before[i] <= 0:
            d.roots[i] = start  # it jumped across, with the forces or the modes
        elif d.side[i] != 0 and d.side[i] * d.after[i] <= 0:
            d.roots[i] = locate(d, i, 0.0, start, end)
        if d.stops[i] and fires(d, i) and d.roots[i] < d.stop:
            d.stop = d.roots[i]
            d.stopped_by = i
    for i in range(d.watched, d.watched + d.guards):
        slack = d.after[i + d.guards]
        if d.after[i] < -slack:
            level = 0.0 if d.before[i] > 0 else -slack
            d.cut = min(d.cut, locate(d, i, level, start, end) if d.before[i] > level else start)

    last = min(d.stop, d.cut)
    if last < NEVER:
        values_at(d, last, d.after)
        join_crossings_at_the_cut(d, last)
    for i in range(d.watched):
        if d.roots[i] < NEVER and d.roots[i] <= last:
            if fires(d, i):
                log_event(d, i)
            d.side[i] = 0.0
        if d.side[i] == 0 and abs(d.after[i]) > noise_of(d, i):
            d.side[i] = np.sign(d.after[i])
    copy(d.after, d.before, d.watched + 2 * d.guards)
    return last < NEVER


@kernel
def join_crossings_at_the_cut(d: DriverData, last: float) -> None:
    """An event that crosses with a switch fires there, even if rounding puts it later and the switch sticks."""
    for i in range(d.watched):
        if last == d.cut and last < d.roots[i] < NEVER and abs(d.after[i]) <= noise_of(d, i):
            d.roots[i] = last
            if d.stops[i] and fires(d, i):
                d.stop = last
                d.stopped_by = i


@kernel
def fires(d: DriverData, event: int) -> bool:
    """Whether a crossing from its present side is one in its direction."""
    return d.side[event] * d.direction[event] <= 0


@kernel
def log_event(d: DriverData, event: int) -> None:
    entry = shifted(d.log, d.logged * (1 + d.width))
    entry[0] = event
    write_row(d, d.roots[event], shifted(entry, 1))
    d.logged += 1


@kernel
def locate(d: DriverData, i: int, level: float, low: float, high: float) -> float:
    """The time just past g(t) = level, by the Illinois method, with a bisection now and then in case g jumps."""
    at_low, at_high = d.before[i] - level, d.after[i] - level
    side = np.sign(at_low)
    last_moved = _NEITHER
    for iteration in range(200):
        if at_high == 0 or high - low <= ROUNDING_OF_TIME * abs(high):
            break
        t = (low * at_high - high * at_low) / (at_high - at_low)
        if not low < t < high or iteration % 4 == 3:
            t = (low + high) / 2
        values_at(d, t, d.probe)
        value = d.probe[i] - level
        # An end that stays put twice has its value halved, which draws the next secant towards it.
        if value * side > 0:
            low, at_low = t, value
            if last_moved == _LOW:
                at_high *= 0.5
            last_moved = _LOW
        else:
            high, at_high = t, value
            if last_moved == _HIGH:
                at_low *= 0.5
            last_moved = _HIGH
    return high
