"""`Switching`: the switches of one system during a run, and the small kernels that read and set their modes.

The functions of the switches are compiled apart from the equations. They take the *readings*: the columns that they
use, those columns' first and second rates, the modes, and last the end and the window of a span to bound them over.
"""

import numpy as np

from holonom.codegen.kernels import call, copy, fill, kernel
from holonom.codegen.structs import Code, Floats, Function, Ints, Struct, invoke, shifted

HELD, AT_ZERO, SLIDING = range(3)  # a switch keeps to one side, rests where its function is just zero, or slides
# For each switch: u, u', the part of u'' that comes through positions and time, the size of the terms that u is made
# of, and the same part of u'.
DETAILS = 5
MOTION_JUMPED = -6  # a status, beside those of the steppers


class Switching(Struct):
    """There are n switches, of which k can slide, h keys of constraints that have switches, and p pulses."""

    # Kernels that are compiled apart, so that a model with no switch never waits for them.
    choose: Code  # (t, y): set every mode to suit this state, and return 0 or MOTION_JUMPED
    look_ahead: Code  # (t, y, span): lower span[0] to the next switch in time, or to keep a pulse in sight
    measure: Code  # (t, y, guards): how far each switch is from turning; negative once it has
    follow: Code  # (t, y): at a fixed step, follow the switches up to t, and note those that a step hid

    count: int  # n
    is_staircase: Ints  # (n,)
    degree: Ints  # (n,) the derivative of u that forces act on: 1 for speeds, 2 for positions, 0 for time alone
    jumps: Ints  # (n,) whether a key jumps at it
    group: Ints  # (n,) the first switch of the same key and on the same columns
    on_state: int  # how many have a degree above 0
    can_slide: int  # k

    columns: Function  # (t, y) to the readings, with the speeds held
    column_rates: Function  # (t, y and y' end to end) to the readings
    functions: Function  # (t, readings) to `u`
    describe: Function  # (t, readings) to `details`
    bound: Function  # (t, readings) to `bounds`
    rate: Function  # y', with the modes as y has them
    impact: Function  # makes the speeds meet the constraints again, in place, and adds the work to out[0]

    is_frozen: int  # the equations read the modes from the state. At a fixed step they take the keys as written
    state_size: int
    controlled: int  # the states before this index are those that forces change
    drive_work: int  # the index in the state of the work of drives
    first_mode: int  # the index of the modes in the state
    state_and_rate: Floats  # (2 state_size,) scratch
    other_rate: Floats  # (state_size,) scratch

    readings: Floats
    modes: Floats  # (2 n,) within the readings
    span: Floats  # (2,) within the readings: the time up to which `bound` looks, in s, and the pulses' window
    u: Floats  # (n,) the switching functions
    u_before: Floats  # (n,) the same at the start of a span
    details: Floats  # (DETAILS n + 2 h,) and then the value and the rate of each key of a constraint
    bounds: Floats  # (2 n + p + waves,) the least and the greatest u' of each switch, and then each pulse's sweep

    status: Ints  # (n,) HELD, AT_ZERO or SLIDING
    order: Ints  # (n,) the derivative of u that is held at zero to slide: the degree, or 2 where speeds drop out of u
    low: Floats  # (n,) u may lie from here
    high: Floats  # (n,) to here
    surface: Floats  # (n,) the value of u at which it last turned, or slides: 0, or a staircase's whole number
    slack: Floats  # (n,) how far u may pass its bounds unnoticed: rounding, or the drift that it started with
    drift: Floats  # (n,) the farthest from the surface that a sliding switch may be
    crossed: Ints  # (n,) whether it has reached a bound, to the tolerance, while the modes are chosen
    is_near: Ints  # (n,) whether it is at its surface, while the modes are chosen
    is_candidate: Ints  # (n,) whether both sides push it towards that

    sliding: int  # how many slide
    slider: Ints  # (k,) which
    matrix: Floats  # (k, k) how each one's approach to its surface changes with each one's side
    has_matrix: int  # it was found for these sliders, if at another state
    factors: Floats  # (k, k) scratch
    approach: Floats  # (k,)

    tol: float
    pace: float  # in 1/s: the rate at which drift from a surface is taken out
    time_scale: float  # of the motion, in s. Near t = 0, times closer than its rounding are the same
    is_fresh: int  # no modes have been chosen yet, or the state was set from outside
    turn_time: float  # of the switch in time that `look_ahead` found, or infinity
    last_turn: float  # the time of the last such switch, or of the start
    followed_until: float  # at a fixed step
    clear_until: float  # up to this time, no pulse is too narrow for a fixed step
    clear_steps: float  # how many steps the next look for pulses takes in

    held: int  # h
    is_on_speeds: Ints  # (h,) whether the key constrains speeds, so that it may jump
    held_size: Floats  # (h,) a typical value
    held_before: Floats  # (2 h,) the value and the rate before the modes changed
    kinks: Ints  # (h,) how many each has had
    first_kink: Floats  # (h,) the time of the first, in s
    culprit: int  # the key that jumped
    jump: float  # by how much
    jump_time: float  # in s

    findings: int  # first kinks and first hidings that the user has not been told of
    pulses: int  # p
    pulses_on_state: int  # how many of them read columns
    waves: int  # sines and cosines, which count as further pulses while a switch slides
    turns: Ints  # (n,) at a fixed step, how often the switches of each group have turned in this step
    hidden_at: Floats  # (n + p,) when a step first hid each group or pulse, in s, or NaN


@kernel
def start_switches(w: Switching, t: float, y: Floats, _out: Floats) -> int:
    """Forget the modes, and choose them for this state."""
    w.is_fresh = 1
    w.sliding = 0
    w.turn_time = np.inf
    w.last_turn = t
    fill(w.modes, 2 * w.count)
    for i in range(w.count):
        w.status[i] = HELD
        w.crossed[i] = 0
        w.surface[i] = w.slack[i] = 0.0
    if not w.is_frozen:
        return invoke(w.follow, w, t, y, y)
    return invoke(w.choose, w, t, y, y) if w.count else 0


@kernel
def same_time(w: Switching, t: float) -> float:
    """Switches closer in time than this turn together, in s."""
    return 2e-15 * abs(t) + 1e-16 * w.time_scale


@kernel
def set_side(w: Switching, i: int, side: float) -> None:
    """1 is above the surface and −1 below it. Between them lies Filippov's combination of the two."""
    if w.is_staircase[i]:
        w.modes[2 * i] = w.surface[i] - (1 - side) / 2
    else:
        w.modes[2 * i] = (1 + side) / 2
        w.modes[2 * i + 1] = (1 - side) / 2


@kernel
def side_of(w: Switching, i: int) -> float:
    if w.is_staircase[i]:
        return 1 + 2 * (w.modes[2 * i] - w.surface[i])
    return w.modes[2 * i] - w.modes[2 * i + 1]


@kernel
def hold(w: Switching, i: int, side: float) -> None:
    """Keep the switch on the side of its surface that has this sign."""
    is_above = side > 0
    set_side(w, i, 1.0 if is_above else -1.0)
    w.status[i] = HELD
    width = 1.0 if w.is_staircase[i] else np.inf
    w.low[i] = w.surface[i] if is_above else w.surface[i] - width
    w.high[i] = w.surface[i] + width if is_above else w.surface[i]


@kernel
def take_as_written(w: Switching, i: int, u: float) -> bool:
    """Set the modes that this value of the function means. Returns whether they changed."""
    first, second = w.modes[2 * i], w.modes[2 * i + 1]
    if not np.isfinite(u):
        return False
    if w.is_staircase[i]:
        w.surface[i] = np.floor(u)
        hold(w, i, 1.0)
    elif u != 0:
        hold(w, i, u)
    else:
        w.status[i] = AT_ZERO
        w.modes[2 * i] = w.modes[2 * i + 1] = w.low[i] = w.high[i] = 0.0
    return w.modes[2 * i] != first or w.modes[2 * i + 1] != second


@kernel
def margin(w: Switching, i: int, u: float) -> float:
    """How far u lies within the bounds of a switch that doesn't slide."""
    return min(u - w.low[i], w.high[i] - u)


@kernel
def publish(w: Switching, y: Floats) -> None:
    """Hand the modes to the equations."""
    if w.is_frozen:
        copy(w.modes, shifted(y, w.first_mode), 2 * w.count)


@kernel
def evaluate(w: Switching, t: float, y: Floats) -> None:
    """The switching functions at a state, into `u`."""
    publish(w, y)
    call(w.columns, t, y, w.readings)
    call(w.functions, t, w.readings, w.u)
