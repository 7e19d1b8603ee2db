"""The time loop: steps, output rows, and events located on the dense output."""

from holonom.codegen.kernels import call, copy, kernel
from holonom.codegen.structs import Floats, Function, invoke, shifted
from holonom.methods.stepper import OK, SAME_TIME, Stepper, next_time
from holonom.system.flow import project_state

# Why the loop returned, if not with a stepper's failure.
FINISHED = 1
PAUSED = 2  # its budget is spent
STOPPED = 3  # by an event
FULL = 4  # the rows or the log need more room
NEARLY_THERE = 6  # the next step would reach the end

_NEVER = 1e308  # a time
_ROUNDING_OF_TIME = 4e-16
_LOW, _NEITHER, _HIGH = -1, 0, 1  # the end of a bracket


class DriverData(Function):
    """Times are in s."""

    stepper: Stepper
    budget: int  # steps before control returns to Python, for Ctrl-C and progress
    pauses_before_end: int  # 1 to return NEARLY_THERE before a step that would reach the end
    state: Floats  # (size,) y at the time of a row, or of a look at the events

    observe: Function  # out = a row after its time
    width: int  # of a row, with its time
    each_step: int  # 1 for a row after every step, and not at `times`
    times: Floats  # (capacity,) of the rows
    rows: Floats  # (capacity, width)
    capacity: int
    filled: int  # rows written
    more_blocks: int  # 1 if other blocks of times follow this one
    last_row: float  # the time of the last row written
    rows_pending: int  # 1 if the last step has rows still to be written
    stop: float  # the time within the last step at which an event stops the run, or _NEVER

    watch: Function  # out = the event functions, (watched,)
    watched: int  # events
    samples: int  # looks at the event functions within each step
    direction: Floats  # (watched,) 1 to fire when rising through zero, −1 when falling, 0 for both
    stops: Floats  # (watched,) 1 if the event ends the run
    slack: Floats  # (watched,) added to each event function
    before: Floats  # (watched,) the event functions at the last look
    after: Floats  # (watched,) and at this one
    probe: Floats  # (watched,) and at a trial time between those
    roots: Floats  # (watched,) the time at which each crossed zero, or _NEVER
    log: Floats  # (log_capacity, 1 + width) for each event that fired, its index and then a row
    log_capacity: int
    logged: int  # entries written
    stopped_by: int  # the event that stopped the run

    control: Function  # runs the sampled controllers, and lowers out[0] to the time when they next act
    due: Floats  # (1,) that time
    near: float  # a time closer than this to `due` is the same
    restarts: int  # 1 if the stepper must be told that the forces have jumped


@kernel
def drive(d: DriverData, until: float, _y: Floats, _out: Floats) -> int:
    """Step towards `until`, and return why it ended. Called again, it goes on from there."""
    s = d.stepper
    if d.rows_pending:
        status = finish_step(d)
        if status != OK:
            return status
    for _ in range(d.budget):
        if is_full(d) or d.logged + d.samples * d.watched > d.log_capacity:
            return FULL
        if d.pauses_before_end and next_time(s, until) >= until:
            return NEARLY_THERE
        if s.t >= until:
            break
        apply_control(d)
        if is_full(d):
            return FULL
        status = invoke(s.step, s, step_limit(d, until), s.y, s.y)
        if status != OK:
            return status
        d.stop = find_events(d) if d.watched else _NEVER
        d.rows_pending = 1
        status = finish_step(d)
        if status != OK:
            return status
    if s.t >= until and d.filled < d.capacity:
        apply_control(d)
    return FINISHED if s.t >= until else PAUSED


@kernel
def step_limit(d: DriverData, until: float) -> float:
    """The time that the next step must not pass."""
    limit = until
    if d.stepper.lands_on_rows and has_times_left(d):
        limit = d.times[d.filled]
    return limit if limit < d.due[0] + d.near else d.due[0]


@kernel
def has_times_left(d: DriverData) -> bool:
    return not d.each_step and d.filled < d.capacity


@kernel
def is_full(d: DriverData) -> bool:
    """Whether more rows are to come than there is room for."""
    return d.filled == d.capacity and (d.each_step != 0 or d.more_blocks != 0)


@kernel
def finish_step(d: DriverData) -> int:
    """Write the step's rows. Returns OK, STOPPED, or FULL if there is no room for all of them."""
    s, stop = d.stepper, d.stop
    at_sample = s.t >= d.due[0] - d.near
    # A row at a sample time holds the new efforts, so it waits for them.
    end = min(stop, s.t - d.near if at_sample else s.t + SAME_TIME * s.dt)
    while has_times_left(d) and d.times[d.filled] <= end:
        add_row(d, d.times[d.filled])
    if is_full(d):
        return FULL
    d.rows_pending = 0
    if d.each_step or (stop < _NEVER and d.filled < d.capacity and d.last_row < stop):
        add_row(d, min(stop, s.t))
    if stop == _NEVER:
        return OK
    state_at(d, stop, True)
    copy(d.state, s.y, s.flow.size)
    s.t = s.origin = stop
    s.taken = 0
    s.restarted = 1
    return STOPPED


@kernel
def apply_control(d: DriverData) -> None:
    """Run the sampled controllers if they are due, and write the rows that waited for them."""
    s = d.stepper
    if s.t >= d.due[0] - d.near:
        d.due[0] = _NEVER
        call(d.control, s.t, s.y, d.due)
        if d.restarts:
            s.restarted = 1
        while has_times_left(d) and d.times[d.filled] <= s.t + d.near:
            row = d.filled
            add_row(d, s.t)
            d.rows[row * d.width] = d.times[row]


@kernel
def state_at(d: DriverData, t: float, on_manifold: bool) -> None:
    """state = y(t), for a time within the last step."""
    s = d.stepper
    if abs(t - s.t) <= _ROUNDING_OF_TIME * abs(t):
        copy(s.y, d.state, s.flow.size)
    else:
        invoke(s.interpolate, s, t, s.y, d.state)
        if on_manifold:
            project_state(s.flow, t, d.state)


@kernel
def write_row(d: DriverData, t: float, row: Floats) -> None:
    state_at(d, t, True)
    row[0] = t
    call(d.observe, t, d.state, shifted(row, 1))


@kernel
def add_row(d: DriverData, t: float) -> None:
    write_row(d, t, shifted(d.rows, d.filled * d.width))
    d.filled += 1
    d.last_row = t


@kernel
def event_values(d: DriverData, t: float, values: Floats) -> None:
    """values = g(t, y(t)) + slack."""
    state_at(d, t, False)
    call(d.watch, t, d.state, values)
    for i in range(d.watched):
        values[i] += d.slack[i]


@kernel
def find_events(d: DriverData) -> float:
    """Log the events of the last step, and return the time at which one of them stops the run."""
    s = d.stepper
    stop = _NEVER
    start = s.t_before
    for sample in range(1, d.samples + 1):
        end = s.t if sample == d.samples else s.t_before + (s.t - s.t_before) * sample / d.samples
        event_values(d, end, d.after)
        for i in range(d.watched):
            rises, falls = d.before[i] < 0 <= d.after[i], d.before[i] > 0 >= d.after[i]
            fires = (rises and d.direction[i] >= 0) or (falls and d.direction[i] <= 0)
            d.roots[i] = locate(d, i, start, end) if fires else _NEVER
            if d.stops[i] and d.roots[i] < stop:
                stop = d.roots[i]
                d.stopped_by = i
        for i in range(d.watched):
            if d.roots[i] < _NEVER and d.roots[i] <= stop:
                log_event(d, i)
        copy(d.after, d.before, d.watched)
        if stop < _NEVER:
            # The run may go on from the stop, and must not then meet the same crossing again.
            event_values(d, stop, d.before)
            d.before[d.stopped_by] = 0.0
            break
        start = end
    return stop


@kernel
def log_event(d: DriverData, event: int) -> None:
    entry = shifted(d.log, d.logged * (1 + d.width))
    entry[0] = event
    write_row(d, d.roots[event], shifted(entry, 1))
    d.logged += 1


@kernel
def locate(d: DriverData, event: int, low: float, high: float) -> float:
    """The time just past g(t) = 0, by the Illinois method, with a bisection now and then in case g jumps."""
    at_low, at_high = d.before[event], d.after[event]
    last_moved = _NEITHER
    for iteration in range(200):
        if at_high == 0 or high - low <= _ROUNDING_OF_TIME * abs(high):
            break
        t = (low * at_high - high * at_low) / (at_high - at_low)
        if not low < t < high or iteration % 4 == 3:
            t = (low + high) / 2
        event_values(d, t, d.probe)
        # An end that stays put twice has its value halved, which draws the next secant towards it.
        if d.probe[event] * d.before[event] > 0:
            low, at_low = t, d.probe[event]
            if last_moved == _LOW:
                at_high *= 0.5
            last_moved = _LOW
        else:
            high, at_high = t, d.probe[event]
            if last_moved == _HIGH:
                at_low *= 0.5
            last_moved = _HIGH
    return high
