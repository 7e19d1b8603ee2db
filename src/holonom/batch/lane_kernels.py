"""Runs in lanes: entry i of lane k lies at i * lanes + k, and one stepper takes them all as a single state."""

import numpy as np

from holonom.batch.beginning import Beginning
from holonom.codegen.kernels import call, copy, fill, kernel
from holonom.codegen.structs import Floats, Function, Ints, shifted
from holonom.simulation.driver_data import FINISHED, FULL, PAUSED, DriverData
from holonom.simulation.driver_kernels import add_row, drive
from holonom.simulation.tally import Tally, energy_scale, tally_rows
from holonom.switching.record import MOTION_JUMPED, Switching, start_switches
from holonom.system.flow import DIVERGED_BEYOND, Flow, read_lane, rechoose_rows, write_lane

# What is reported of each run.
STATUS = 0  # the driver's, or DROPPED
END = 1  # the time at which it ended, in s
CULPRIT = 2  # the state that spoilt it, or the event that stopped it
STEP = 3  # the step that error control would try next, in s
ENERGY_ERROR, ENERGY_SCALE, FIRST_ENERGY, DRIFT = 4, 5, 6, 7  # from its Tally
REPORT_SIZE = 8

DROPPED = 5  # a status: the run needs a stepper of its own


class LaneWatch(Function):
    """Drops each lane in which an event that stops the run has fired, since the lanes share one clock."""

    flow: Flow
    watched: int  # events
    watch: Function  # out = the event functions, (watched, lanes)
    slack: Floats  # (watched,) added to each event function, so that a joint may start on its limit
    first: Floats  # (watched, lanes) the event functions at the start, with their slack
    now: Floats  # (watched, lanes) scratch


class Batch(Function):
    """Takes the runs in `which` through the driver's times, a group of `lanes` at a time. It can pause anywhere."""

    driver: DriverData
    lane_watch: LaneWatch
    tally: Tally
    lanes: int
    size: int  # of one run's state
    slots: int  # one run's inputs
    columns: int
    inputs: Floats  # (slots, lanes) what the compiled equations read
    poses: int  # entries of `chosen_at`, or 0 if no rows are redundant
    chosen_at: Floats  # (poses,) the `chosen_at` of every RowChooser, end to end
    budget: int  # steps before control returns to Python
    most_steps: int  # a run that takes more is given up, as PAUSED
    first_step: float  # under error control, in s
    runs: int  # rows of the tables below
    states: Floats  # (runs, size) at the start
    numbers: Floats  # (runs, slots) the inputs of each run
    reports: Floats  # (runs, REPORT_SIZE)
    values: Floats  # (columns, runs, times) the rows
    column_stride: int  # the distance between the columns of `values`
    last: Floats  # (columns, runs) the last row
    carries_on: int  # 1 if each run's last state replaces its first
    count: int  # runs to take
    which: Ints  # (count,) their rows in the tables
    done: int  # entries of `which` before the present group
    running: int  # 1 if the present group is loaded
    is_in_turn: int  # 1 for one lane under any method. The next two then serve in place of the inputs and the watch
    begin: Beginning
    findings: Function  # returns 1 if a run must be left to `simulate`


@kernel
def run_batch(batch: Batch, until: float, y: Floats, _out: Floats) -> int:
    """Go on until all runs are FINISHED, or PAUSED once the budget is spent."""
    driver = batch.driver
    stepper = driver.stepper
    steps_left = batch.budget
    while batch.done < batch.count:
        if steps_left <= 0:
            return PAUSED
        if not batch.running:
            if batch.is_in_turn:
                load_run(batch)
            else:
                load_group(batch)
            batch.running = 1
        steps_before = stepper.steps
        driver.budget = steps_left
        status = drive(driver, until, y, y)
        steps_left -= stepper.steps - steps_before + 1
        if status == FULL:
            driver.logged = 0  # no log of events is kept
        elif status != PAUSED or stepper.steps >= batch.most_steps:
            for lane in range(min(batch.lanes, batch.count - batch.done)):
                unload_lane(batch, lane, status)
            batch.done += batch.lanes
            batch.running = 0
    return FINISHED


@kernel
def load_run(batch: Batch) -> None:
    driver, run = batch.driver, batch.which[batch.done]
    start, numbers = shifted(batch.states, run * batch.size), shifted(batch.numbers, run * batch.slots)
    driver.stepper.flow.dropped[0] = call(batch.begin, 0.0, start, numbers)
    if driver.has_switches:
        forget_findings(driver.switching)
    if driver.times[0] <= 0 and driver.due[0] > 0:  # with sampled controllers, the row waits for their efforts
        add_row(driver, 0.0)


@kernel
def load_group(batch: Batch) -> None:
    """Put the next runs in the lanes at t = 0, with nothing left of those before. Spare lanes repeat the last run."""
    driver, lanes = batch.driver, batch.lanes
    s = driver.stepper
    for lane in range(lanes):
        run = batch.which[min(batch.done + lane, batch.count - 1)]
        write_lane(shifted(batch.states, run * batch.size), s.y, batch.size, lanes, lane)
        write_lane(shifted(batch.numbers, run * batch.slots), batch.inputs, batch.slots, lanes, lane)
        s.flow.dropped[lane] = 0
    s.t = s.t_before = s.origin = driver.last_row = 0.0
    s.taken = s.steps = driver.filled = driver.logged = 0
    s.restarted = driver.is_fresh = 1
    driver.is_stale = 0
    s.h = batch.first_step
    fill(s.peak, s.flow.size)
    for i in range(batch.poses):
        batch.chosen_at[i] = np.inf  # far from any pose, so that every lane chooses afresh
    rechoose_rows(s.flow, 0.0, s.y)
    if driver.has_switches:
        forget_findings(driver.switching)
        start_switches(driver.switching, 0.0, s.y, s.y)
    if batch.lane_watch.watched:
        start_watching(batch.lane_watch, s.y)
        if lanes == 1:
            copy(batch.lane_watch.first, driver.before, driver.watched)
    if driver.times[0] <= 0:
        add_row(driver, 0.0)


@kernel
def forget_findings(w: Switching) -> None:
    w.findings = 0
    for k in range(w.held):
        w.kinks[k] = 0
    for k in range(w.count + w.pulses):
        w.hidden_at[k] = np.nan


@kernel
def start_watching(w: LaneWatch, y: Floats) -> None:
    """Note the event functions at t = 0, and drop the lanes in which a joint starts outside its limits."""
    lanes = w.flow.lanes
    call(w.watch, 0.0, y, w.first)
    for event in range(w.watched):
        is_limit = w.slack[event] > 0
        for lane in range(lanes):
            at = event * lanes + lane
            w.first[at] += w.slack[event]
            if is_limit and w.first[at] < 0:
                w.flow.dropped[lane] = 1


@kernel
def drop_crossed(w: LaneWatch, t: float, y: Floats, out: Floats) -> int:
    """Drop the lanes where an event function has changed sign. To the driver this is an event that never fires."""
    lanes = w.flow.lanes
    call(w.watch, t, y, w.now)
    for event in range(w.watched):
        for lane in range(lanes):
            at = event * lanes + lane
            if not (w.now[at] + w.slack[event]) * w.first[at] > 0:
                w.flow.dropped[lane] = 1
    out[0] = 1.0
    return 0


@kernel
def unload_lane(batch: Batch, lane: int, status: int) -> None:
    """Write a run's report and its rows."""
    s = batch.driver.stepper
    run = batch.which[batch.done + lane]
    # Several lanes are stepped with no bound, so that one that diverges doesn't stop the rest.
    dropped = s.flow.dropped[lane] != 0 or (batch.lanes > 1 and has_diverged(s.flow, s.y, lane))
    if batch.driver.has_switches and not batch.carries_on:
        # It is left to `simulate` to tell of a kink, a jump, or a switch that a step hid.
        dropped |= batch.driver.switching.findings > 0 or status == MOTION_JUMPED
    if batch.is_in_turn:
        dropped |= call(batch.findings, s.t, s.y, s.y) != 0
    report = shifted(batch.reports, run * REPORT_SIZE)
    report[STATUS] = DROPPED if dropped else status
    report[END] = s.t
    report[STEP] = s.h
    report[CULPRIT] = s.culprit if status < 0 else batch.driver.stopped_by
    audit_lane(batch, lane, report)
    copy_rows(batch, lane, run)
    if batch.carries_on and not dropped:
        read_lane(s.y, shifted(batch.states, run * batch.size), batch.size, batch.lanes, lane)


@kernel
def has_diverged(flow: Flow, y: Floats, lane: int) -> bool:
    bounded = True
    for i in range(lane, flow.controlled, flow.lanes):
        bounded &= abs(y[i]) < DIVERGED_BEYOND * flow.unit[i]
    return not bounded


@kernel
def audit_lane(batch: Batch, lane: int, report: Floats) -> None:
    tally = batch.tally
    tally.rows = 0
    tally.new_rows = batch.driver.filled
    tally_rows(tally, 0.0, column_of(batch, batch.columns, lane), report)
    report[ENERGY_ERROR] = tally.energy_error
    report[ENERGY_SCALE] = energy_scale(tally)
    report[FIRST_ENERGY] = tally.first_energy
    report[DRIFT] = tally.position_drift


@kernel
def column_of(batch: Batch, column: int, lane: int) -> Floats:
    """The driver's rows, from this column's entry in the first. A row starts with its time."""
    return shifted(batch.driver.rows, 1 + column * batch.lanes + lane)


@kernel
def copy_rows(batch: Batch, lane: int, run: int) -> None:
    """Fill the run's part of `values` and `last`, with NaN at the times that it didn't reach."""
    driver = batch.driver
    width, last_row, times = driver.width, driver.filled - 1, driver.capacity
    on_time = driver.filled
    if driver.filled > 0 and driver.rows[last_row * width] != driver.times[last_row]:
        on_time -= 1  # the row at an event that stops the run lies between the times of the others
    for column in range(batch.columns):
        source = column_of(batch, column, lane)
        target = shifted(batch.values, column * batch.column_stride + run * times)
        for row in range(on_time):
            target[row] = source[row * width]
        for row in range(on_time, times):
            target[row] = np.nan
        batch.last[column * batch.runs + run] = source[last_row * width] if driver.filled else np.nan
