"""`DriverData`: what the time loop and its search for crossings share."""

from holonom.codegen.kernels import call, copy, kernel
from holonom.codegen.structs import Code, Floats, Function, invoke, shifted
from holonom.methods.stepper import Stepper
from holonom.switching.record import Switching
from holonom.system.flow import project_state

# Why the loop returned, if not with a stepper's failure.
FINISHED = 1
PAUSED = 2  # its budget is spent
STOPPED = 3  # by an event
FULL = 4  # the rows or the log need more room
SWITCHED = 5  # and the caller asked to be told
NEARLY_THERE = 6  # the next step would reach the end

NEVER = 1e308  # a time
ROUNDING_OF_TIME = 4e-16


class DriverData(Function):
    """Times are in s."""

    stepper: Stepper
    is_careful: int  # 1 if there is a `careful_step`
    careful_step: Function  # takes the stepper's step, and again if that has passed over a compliant contact
    logs_impacts: int  # 1 if there is an `impact_log`
    impact_log: Function  # follows compliant impacts through the last step, up to the time that it is called with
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
    stop: float  # the time within the last step at which an event stops the run, or NEVER

    cut: float  # the time within the last step at which a switch turns, or NEVER

    watch: Function  # out = the event functions, (watched,)
    watched: int  # events
    direction: Floats  # (watched,) 1 to fire when rising through zero, −1 when falling, 0 for both
    stops: Floats  # (watched,) 1 if the event ends the run
    slack: Floats  # (watched,) added to each event function
    side: Floats  # (watched,) the sign that each has had since it last crossed, or 0 while it is still near zero
    peak: Floats  # (watched,) the largest size that each has had
    log: Floats  # (log_capacity, 1 + width) for each event that fired, its index and then a row
    log_capacity: int
    logged: int  # entries written
    stopped_by: int  # the event that stopped the run
    unresolved: Floats  # (watched,) the first time at which each changed too fast to be followed, or NaN

    # The functions whose crossings are looked for are the events, the guards of the switches, and those guards' slacks.
    search: Code  # looks through the rest of the last step, and returns OK or FULL
    guards: int
    before: Floats  # (watched + 2 guards,) the functions at the start of an interval
    after: Floats  # and at its end
    beyond: Floats  # and at the end of the next
    probe: Floats  # and at a trial time
    roots: Floats  # (watched + guards,) the time at which each crossed in the interval, or NEVER
    searched_to: float  # the time up to which the last step has been searched
    span: float  # of the next pair of intervals
    halvings: int  # of intervals, so far in this step
    is_fresh: int  # the state was set from outside, so the events have no sides yet
    is_stale: int  # the forces or the modes have changed since `before` was taken

    has_switches: int  # 1 if there is a `switching`
    switching: Switching
    horizon: Floats  # (1,) the time that the switches let the next step reach
    pauses_at_switches: int  # 1 to return SWITCHED after each, with `state` as it was just before

    control: Function  # runs the sampled controllers, and lowers out[0] to the time when they next act
    due: Floats  # (1,) that time
    near: float  # a time closer than this to `due` is the same
    restarts: int  # 1 if the stepper must be told that the forces have jumped


@kernel
def state_at(d: DriverData, t: float, on_manifold: bool) -> None:
    """state = y(t), for a time within the last step."""
    s = d.stepper
    if abs(t - s.t) <= ROUNDING_OF_TIME * abs(t):
        copy(s.y, d.state, s.flow.size)
    else:
        invoke(s.interpolate, s, t, s.y, d.state)
        if on_manifold:
            project_state(s.flow, t, d.state)


@kernel
def solve_sliding(d: DriverData, t: float, y: Floats) -> None:
    """Write the sides of the switches that slide into y."""
    if d.guards and d.switching.sliding:
        invoke(d.switching.measure, d.switching, t, y, shifted(d.probe, d.watched))


@kernel
def write_row(d: DriverData, t: float, row: Floats) -> None:
    state_at(d, t, True)
    solve_sliding(d, t, d.state)
    row[0] = t
    call(d.observe, t, d.state, shifted(row, 1))
