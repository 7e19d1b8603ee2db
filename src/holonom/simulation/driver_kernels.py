"""The time loop: steps, output rows, and events located on the dense output."""

from holonom.codegen.kernels import call, copy, kernel
from holonom.codegen.structs import Floats, Function, invoke, shifted
from holonom.methods.stepper import OK, Stepper, next_time
from holonom.system.flow import project_state

FINISHED, PAUSED, STOPPED, FULL, NEARLY_THERE = 1, 2, 3, 4, 6
_NEVER = 1e308


class DriverData(Function):
    stepper: Stepper
    budget: int  # steps before control returns to Python, for Ctrl-C and progress
    state: Floats
    observe: Function
    width: int
    each_step: int  # a row after every step, and not at `times`
    times: Floats
    rows: Floats
    capacity: int
    filled: int
    more: int  # other blocks of times follow this one
    last_row: float
    pending: int  # the last step has rows still to be written
    stop: float
    wary: int  # return before a step that would reach the end
    watch: Function
    watched: int
    samples: int  # looks at the event functions within each step
    direction: Floats
    stops: Floats
    slack: Floats
    before: Floats
    after: Floats
    probe: Floats
    roots: Floats
    log: Floats  # for each event, its index and then a row
    log_capacity: int
    logged: int
    stopped_by: int

    control: Function  # the sampled controllers
    due: Floats  # when they next act
    near: float  # times closer than this are the same
    restarts: int  # the stepper must be told that the forces have jumped


@kernel
def drive(d: DriverData, until: float, _y: Floats, _out: Floats) -> int:
    s = d.stepper
    status = finish_step(d) if d.pending else 0
    if status:
        return status
    for _ in range(d.budget):
        if is_full(d) or d.logged + d.samples * d.watched > d.log_capacity:
            return FULL
        if d.wary and next_time(s, until) >= until:
            return NEARLY_THERE
        if s.t >= until:
            break
        apply_control(d)
        if is_full(d):
            return FULL
        lands = s.lands_on_rows and not d.each_step and d.filled < d.capacity
        limit = d.times[d.filled] if lands else until
        status = invoke(s.step, s, limit if limit < d.due[0] + d.near else d.due[0], s.y, s.y)
        if status != OK:
            return status
        d.stop, d.pending = find_events(d) if d.watched else _NEVER, 1
        status = finish_step(d)
        if status:
            return status
    if s.t >= until and d.filled < d.capacity:
        apply_control(d)
    return FINISHED if s.t >= until else PAUSED


@kernel
def is_full(d: DriverData) -> bool:
    return d.filled == d.capacity and d.each_step + d.more > 0


@kernel
def finish_step(d: DriverData) -> int:
    """Write the step's rows. Returns FULL if there is no room for all of them, STOPPED, or 0."""
    s, stop = d.stepper, d.stop
    # A row at a sample time holds the new efforts, so it waits for them.
    end = min(stop, s.t + 1e-7 * s.dt if s.t < d.due[0] - d.near else s.t - d.near)
    while not d.each_step and d.filled < d.capacity and d.times[d.filled] <= end:
        add_row(d, d.times[d.filled])
    if is_full(d):
        return FULL
    d.pending = 0
    if d.each_step or (stop < _NEVER and d.filled < d.capacity and d.last_row < stop):
        add_row(d, min(stop, s.t))
    if stop == _NEVER:
        return 0
    state_at(d, stop, True)
    copy(d.state, s.y, s.flow.size)
    s.t, s.origin, s.taken, s.restarted = stop, stop, 0, 1
    return STOPPED


@kernel
def apply_control(d: DriverData) -> None:
    s = d.stepper
    if s.t >= d.due[0] - d.near:
        d.due[0] = _NEVER
        call(d.control, s.t, s.y, d.due)
        s.restarted |= d.restarts
        while not d.each_step and d.filled < d.capacity and d.times[d.filled] <= s.t + d.near:
            add_row(d, s.t)
            d.rows[(d.filled - 1) * d.width] = d.times[d.filled - 1]


@kernel
def state_at(d: DriverData, t: float, exact: bool) -> None:
    s = d.stepper
    if abs(t - s.t) <= 4e-16 * abs(t):
        copy(s.y, d.state, s.flow.size)
    else:
        invoke(s.interpolate, s, t, s.y, d.state)
        if exact:
            project_state(s.flow, t, d.state)


@kernel
def write_row(d: DriverData, t: float, row: Floats) -> None:
    state_at(d, t, True)
    row[0] = t
    call(d.observe, t, d.state, shifted(row, 1))


@kernel
def add_row(d: DriverData, t: float) -> None:
    write_row(d, t, shifted(d.rows, d.filled * d.width))
    d.filled, d.last_row = d.filled + 1, t


@kernel
def look(d: DriverData, t: float, values: Floats) -> None:
    state_at(d, t, False)
    call(d.watch, t, d.state, values)
    for i in range(d.watched):
        values[i] += d.slack[i]


@kernel
def find_events(d: DriverData) -> float:
    """Log the events of the last step, and return the time at which one of them stops the run."""
    s, stop = d.stepper, _NEVER
    start = s.t_before
    for sample in range(1, d.samples + 1):
        end = s.t if sample == d.samples else s.t_before + (s.t - s.t_before) * sample / d.samples
        look(d, end, d.after)
        for i in range(d.watched):
            rises, falls = d.before[i] < 0 <= d.after[i], d.before[i] > 0 >= d.after[i]
            fires = (rises and d.direction[i] >= 0) or (falls and d.direction[i] <= 0)
            d.roots[i] = locate(d, i, start, end) if fires else _NEVER
            if d.stops[i] and d.roots[i] < stop:
                stop, d.stopped_by = d.roots[i], i
        for i in range(d.watched):
            if d.roots[i] < _NEVER and d.roots[i] <= stop:
                entry = shifted(d.log, d.logged * (d.width + 1))
                entry[0] = i
                write_row(d, d.roots[i], shifted(entry, 1))
                d.logged += 1
        copy(d.after, d.before, d.watched)
        if stop < _NEVER:
            # The run may go on from the stop, and must not then meet the same crossing again.
            look(d, stop, d.before)
            d.before[d.stopped_by] = 0.0
            break
        start = end
    return stop


@kernel
def locate(d: DriverData, event: int, low: float, high: float) -> float:
    """The Illinois method, with a bisection now and then in case the function jumps."""
    at_low, at_high, side = d.before[event], d.after[event], 0
    for iteration in range(200):
        if at_high == 0 or high - low <= 4e-16 * abs(high):
            break
        t = (low * at_high - high * at_low) / (at_high - at_low)
        t = t if low < t < high and iteration % 4 != 3 else (low + high) / 2
        look(d, t, d.probe)
        if d.probe[event] * d.before[event] > 0:
            low, at_low, at_high, side = t, d.probe[event], at_high * (0.5 if side < 0 else 1.0), -1
        else:
            high, at_high, at_low, side = t, d.probe[event], at_low * (0.5 if side > 0 else 1.0), 1
    return high
