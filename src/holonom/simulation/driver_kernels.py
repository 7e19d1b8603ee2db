"""The time loop: steps and output rows, cut back where an event stops the run or a switch turns."""

from holonom.codegen.kernels import call, copy, kernel
from holonom.codegen.structs import Floats, invoke, shifted
from holonom.methods.stepper import OK, SAME_TIME, next_time
from holonom.simulation.driver_data import (
    FINISHED,
    FULL,
    NEARLY_THERE,
    NEVER,
    PAUSED,
    STOPPED,
    SWITCHED,
    DriverData,
    solve_sliding,
    state_at,
    write_row,
)
from holonom.switching.record import same_time


@kernel
def drive(d: DriverData, until: float, _y: Floats, _out: Floats) -> int:
    """Step towards `until`, and return why it ended. Called again, it goes on from there."""
    s = d.stepper
    if d.rows_pending:
        status = finish_step(d)
        if status != OK:
            return status
    for _ in range(d.budget):
        if is_full(d):
            return FULL
        if d.pauses_before_end and next_time(s, until) >= until:
            return NEARLY_THERE
        if s.t >= until:
            break
        apply_control(d)
        if is_full(d):
            return FULL
        limit = step_limit(d, until)
        status = call(d.careful_step, limit, s.y, s.y) if d.is_careful else invoke(s.step, s, limit, s.y, s.y)
        if status == OK and d.has_switches and not d.switching.is_frozen:
            status = follow_switches(d)
        if status != OK:
            return status
        d.stop = d.cut = NEVER
        d.searched_to = s.t_before
        d.rows_pending = 1
        status = finish_step(d)
        if status != OK:
            return status
    if s.t >= until and d.filled < d.capacity:
        apply_control(d)
        add_waiting_rows(d, 0.0)
    return FINISHED if s.t >= until else PAUSED


@kernel
def step_limit(d: DriverData, until: float) -> float:
    """The time that the next step must not pass."""
    s = d.stepper
    limit = until
    if not limit < d.due[0] + d.near:
        limit = d.due[0]
    if d.has_switches and d.switching.is_frozen:
        # Beyond two steps, the limit changes nothing about this one.
        d.horizon[0] = min(limit, s.t + 2.1 * min(s.h, s.max_step))
        invoke(d.switching.look_ahead, d.switching, s.t, s.y, d.horizon)
        limit = d.horizon[0]
    if s.lands_on_rows and has_times_left(d):
        # A row that all but meets a switch is interpolated, since a step between the two would be lost in rounding.
        sliver = max(1e-6 * min(s.h, s.max_step), d.near)
        for row in range(d.filled, min(d.filled + 2, d.capacity)):
            if s.t + sliver < d.times[row] < limit - sliver:
                limit = d.times[row]
    return limit


@kernel
def follow_switches(d: DriverData) -> int:
    """A fixed step takes the keys as written, so what it may have hidden is only noted."""
    s = d.stepper
    if d.switching.can_slide:
        state_at(d, (s.t_before + s.t) / 2, False)
    return invoke(d.switching.follow, d.switching, s.t, s.y, d.state)


@kernel
def has_times_left(d: DriverData) -> bool:
    return not d.each_step and d.filled < d.capacity


@kernel
def is_full(d: DriverData) -> bool:
    """Whether more rows are to come than there is room for."""
    return d.filled == d.capacity and (d.each_step != 0 or d.more_blocks != 0)


@kernel
def finish_step(d: DriverData) -> int:
    """Find the step's crossings, write its rows, and cut it back to a stop or a switch.

    Returns OK, STOPPED, SWITCHED, a failure, or FULL if there is no room for all of it.
    """
    s = d.stepper
    if d.watched + d.guards and d.searched_to < s.t and invoke(d.search, d, s.t, s.y, s.y) == FULL:
        return FULL
    if d.has_switches and d.cut == NEVER and s.t >= d.switching.turn_time - 1.5 * same_time(d.switching, s.t):
        d.cut = s.t
    end = s.t + SAME_TIME * s.dt
    # A row at a sample time holds the new efforts, and one at a switch the new modes, so they wait for those.
    if s.t >= d.due[0] - d.near:
        end = s.t - d.near
    if d.cut < NEVER:
        end = min(end, d.cut - 2 * same_time(d.switching, d.cut))
    while has_times_left(d) and d.times[d.filled] <= min(end, d.stop):
        add_row(d, d.times[d.filled])
    if is_full(d):
        return FULL
    d.rows_pending = 0
    if d.logs_impacts:
        call(d.impact_log, min(s.t, d.stop, d.cut), s.y, s.y)
    if d.stop < NEVER and d.stop <= d.cut:
        if d.each_step or (d.filled < d.capacity and d.last_row < d.stop):
            add_row(d, d.stop)
        cut_back(d, d.stop)
        status = choose_modes(d) if d.guards or d.cut < NEVER else OK
        return STOPPED if status == OK else status
    status = OK
    if d.cut < NEVER:
        cut_back(d, d.cut)
        status = choose_modes(d)
        if status == OK and d.pauses_at_switches:
            status = SWITCHED
    else:
        solve_sliding(d, s.t, s.y)
    if d.each_step:
        add_row(d, s.t)
    return status


@kernel
def cut_back(d: DriverData, t: float) -> None:
    """End the last step at t. `state` is left as it is there."""
    s = d.stepper
    state_at(d, t, True)
    copy(d.state, s.y, s.flow.size)
    s.t = s.origin = t
    s.taken = 0
    s.restarted = 1
    d.is_stale = 1


@kernel
def choose_modes(d: DriverData) -> int:
    s, w = d.stepper, d.switching
    s.restarted = 1
    d.is_stale = 1
    return invoke(w.choose, w, s.t, s.y, s.y)


@kernel
def apply_control(d: DriverData) -> None:
    """Run the sampled controllers if they are due, and write the rows that waited for them."""
    s = d.stepper
    if s.t >= d.due[0] - d.near:
        d.due[0] = NEVER
        call(d.control, s.t, s.y, d.due)
        if d.restarts:
            s.restarted = 1
        if d.guards and d.switching.can_slide:
            choose_modes(d)
        add_waiting_rows(d, d.near)


@kernel
def add_waiting_rows(d: DriverData, near: float) -> None:
    """Those whose times the stepper has reached, or all but reached. They hold its present state."""
    t = d.stepper.t
    while has_times_left(d) and d.times[d.filled] <= t + near:
        row = d.filled
        add_row(d, t)
        d.rows[row * d.width] = d.times[row]


@kernel
def add_row(d: DriverData, t: float) -> None:
    write_row(d, t, shifted(d.rows, d.filled * d.width))
    d.filled += 1
    d.last_row = t
