"""Runs in lanes: entry i of lane k lies at i * width + k, and one stepper takes them all as a single state."""

import numpy as np

from holonom.codegen.kernels import call, copy, fill, kernel
from holonom.codegen.structs import Floats, Function, Ints, shifted
from holonom.simulation.driver_kernels import FINISHED, PAUSED, DriverData, add_row, drive
from holonom.system.flow import Flow, read_lane, rechoose_rows, write_lane

# What is reported of each run. The last four are those of `audit.suspects`.
STATUS, END, CULPRIT, STEP, ERROR, SCALE, FIRST_ENERGY, DRIFT = range(8)
REPORT_SIZE = 8
FLAGGED = 5  # a status: the run needs a stepper of its own


class LaneWatch(Function):
    """Drops each lane in which an event that stops the run has fired, since the lanes share one clock."""

    flow: Flow
    watched: int  # events
    watch: Function  # out = the event functions, (watched, lanes)
    slack: Floats  # (watched,) added to each event function, so that a joint may start on its limit
    first: Floats  # (watched, lanes) the event functions at the start, with their slack
    now: Floats  # (watched, lanes) scratch


class Groups(Function):
    """Takes the runs in `which`, a group of `width` at a time. It can pause anywhere."""

    driver: DriverData
    keeper: LaneWatch
    size: int
    width: int
    budget: int
    most_steps: int
    first_step: float
    count: int
    which: Ints
    next: int
    running: int
    states: Floats  # a row for each run, and so for `numbers` and `reports`
    numbers: Floats
    reports: Floats
    carries_on: int  # the last state replaces the first
    slots: int
    inputs: Floats
    reviewed: Floats
    reviewed_size: int
    runs: int
    columns: int
    values: Floats  # by column, run and time
    stride: int  # between the columns of `values`
    last: Floats  # by column and run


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
def load(g: Groups) -> None:
    d, k, width = g.driver, g.keeper, g.width
    s = d.stepper
    for lane in range(width):
        run = g.which[min(g.next + lane, g.count - 1)]
        write_lane(shifted(g.states, run * g.size), s.y, g.size, width, lane)
        write_lane(shifted(g.numbers, run * g.slots), g.inputs, g.slots, width, lane)
    s.t = s.t_before = s.origin = 0.0
    s.taken, s.steps, s.restarted, s.h, d.filled, d.logged = 0, 0, 1, g.first_step, 0, 0
    d.last_row = 0.0
    fill(s.peak, g.size * width)
    for lane in range(width):
        s.flow.dropped[lane] = 0
    for i in range(g.reviewed_size):
        g.reviewed[i] = np.inf
    rechoose_rows(s.flow, 0.0, s.y)
    if k.watched:
        call(k.watch, 0.0, s.y, k.first)
        for i in range(k.watched * width):
            k.first[i] += k.slack[i // width]
            if k.slack[i // width] and k.first[i] < 0:
                s.flow.dropped[i % width] = 1
        copy(k.first, d.before, d.watched)
    if d.times[0] <= 0:
        add_row(d, 0.0)


@kernel
def audit(g: Groups, lane: int, report: Floats) -> None:
    d, w = g.driver, g.width
    rows, error, scale, drift = shifted(d.rows, 1 + g.columns * w + lane), 0.0, 0.0, 0.0
    lowest, highest = np.inf, -np.inf
    for i in range(d.filled):
        row = shifted(rows, i * d.width)
        error, drift = max(error, abs(row[0] - rows[0] - row[4 * w] - row[5 * w])), max(drift, row[2 * w])
        scale = max(scale, row[w], abs(row[4 * w]), abs(row[5 * w]))
        lowest, highest = min(lowest, row[0] - row[w]), max(highest, row[0] - row[w])
    report[ERROR], report[SCALE], report[FIRST_ENERGY], report[DRIFT] = (
        error,
        max(scale, highest - lowest),
        rows[0],
        drift,
    )


@kernel
def unload(g: Groups, status: int) -> None:
    d, width = g.driver, g.width
    s = d.stepper
    # A row at an event that stops the run lies between the times of the others.
    on_time = d.filled - (d.filled > 0 and d.rows[(d.filled - 1) * d.width] != d.times[d.filled - 1])
    for lane in range(min(width, g.count - g.next)):
        run, flagged = g.which[g.next + lane], s.flow.dropped[lane] != 0
        for i in range(lane, s.flow.controlled * (width > 1), width):
            flagged |= not abs(s.y[i]) < 1e12 * s.flow.unit[i]
        report = shifted(g.reports, run * REPORT_SIZE)
        report[STATUS], report[END], report[STEP] = FLAGGED if flagged else status, s.t, s.h
        report[CULPRIT] = s.culprit if status < 0 else d.stopped_by
        audit(g, lane, report)
        for column in range(g.columns):
            own, out = (
                shifted(d.rows, 1 + column * width + lane),
                shifted(g.values, column * g.stride + run * d.capacity),
            )
            for i in range(on_time):
                out[i] = own[i * d.width]
            for i in range(on_time, d.capacity):
                out[i] = np.nan
            g.last[column * g.runs + run] = own[(d.filled - 1) * d.width] if d.filled else np.nan
        if g.carries_on and not flagged:
            read_lane(s.y, shifted(g.states, run * g.size), g.size, width, lane)


@kernel
def run_groups(g: Groups, until: float, y: Floats, _out: Floats) -> int:
    d, left = g.driver, g.budget
    s = d.stepper
    while g.next < g.count:
        if left <= 0:
            return PAUSED
        if not g.running:
            load(g)
        before, d.budget, g.running = s.steps, left, 1
        status = drive(d, until, y, y)
        left -= s.steps - before + 1
        if status != PAUSED or s.steps >= g.most_steps:
            unload(g, status)
            g.next, g.running = g.next + g.width, 0
    return FINISHED
