"""The loop of `rollout`: runs, their periods, and the driver's steps within each."""

import numpy as np

from holonom.batch.beginning import Beginning
from holonom.codegen.kernels import call, copy, kernel
from holonom.codegen.structs import Floats, Function, shifted
from holonom.simulation.driver import CRAWLING
from holonom.simulation.driver_data import FINISHED, FULL, PAUSED, STOPPED, DriverData

# The entries of a run's report.
STATUS, END_TIME, LAST_STEP = range(3)
CULPRIT = 3  # the state that spoilt it, or the event that stopped it
REPORT_SIZE = 4
MOST_STEPS = 1_000_000  # in one period under error control


class Runner(Function):
    """One thread's memory. A call works on the runs from `run` to `end`, and returns FINISHED or PAUSED."""

    driver: DriverData
    begin: Beginning  # its observer writes the columns that need the forces, and then the audit
    hold: Function  # takes the controls as y
    read: Function  # out = a row, without the columns that need the forces
    forces: Floats  # what the observer writes
    force_count: int  # such columns, which come last in a row but for one spare entry

    period: float  # in s
    steps_per_period: int  # or 0 under error control
    periods: int
    control_count: int
    width: int  # of a row
    start_stride: int  # the size of a state, or 0 if all runs share one
    starts: Floats  # (runs, start_stride)
    controls: Floats  # (runs, periods, control_count)
    rows: Floats  # (runs, periods, width)
    reports: Floats  # (runs, REPORT_SIZE)

    budget: int  # steps before control returns to Python, for Ctrl-C
    run: int  # the one under way
    end: int
    row: int  # the period under way
    in_period: int  # 1 if that has begun
    until: float  # when it ends, in s
    first_step: int  # the stepper's count of steps when it began


@kernel
def run_all(r: Runner, _t: float, _y: Floats, _out: Floats) -> int:
    d = r.driver
    s = d.stepper
    budget = r.budget
    while r.run < r.end:
        if budget <= 0:
            return PAUSED
        if not r.in_period:
            _begin_period(r)
        steps = s.steps
        d.budget = budget if r.steps_per_period else min(budget, r.first_step + MOST_STEPS - steps)
        d.logged = 0
        status = call(d, r.until, s.y, s.y)
        budget -= max(s.steps - steps, 1)
        if status == PAUSED and not r.steps_per_period and s.steps - r.first_step >= MOST_STEPS:
            status = CRAWLING
        if status != PAUSED and status != FULL:
            _end_period(r, status)
    return FINISHED


@kernel
def _begin_period(r: Runner) -> None:
    s = r.driver.stepper
    if r.row == 0:
        call(r.begin, 0.0, shifted(r.starts, r.run * r.start_stride), s.y)
    call(r.hold, s.t, shifted(r.controls, (r.run * r.periods + r.row) * r.control_count), s.y)
    # These are to the bit the times that a Simulator's `step` and `advance` reach.
    r.until = (r.row + 1) * r.steps_per_period * s.dt if r.steps_per_period else s.t + r.period
    r.first_step = s.steps
    r.in_period = 1


@kernel
def _end_period(r: Runner, status: int) -> None:
    """Write the period's row, unless the run has failed."""
    s = r.driver.stepper
    r.in_period = 0
    if status in (FINISHED, STOPPED):
        row = shifted(r.rows, (r.run * r.periods + r.row) * r.width)
        call(r.read, s.t, s.y, row)
        if r.force_count:
            call(r.begin.observer, s.t, s.y, r.forces)
            copy(r.forces, shifted(row, r.width - 1 - r.force_count), r.force_count)
        r.row += 1
    if status != FINISHED or r.row == r.periods:
        _end_run(r, status)


@kernel
def _end_run(r: Runner, status: int) -> None:
    s = r.driver.stepper
    rows = shifted(r.rows, r.run * r.periods * r.width)
    for i in range(r.row * r.width, r.periods * r.width):
        rows[i] = np.nan
    report = shifted(r.reports, r.run * REPORT_SIZE)
    report[STATUS] = status
    report[END_TIME] = s.t
    report[LAST_STEP] = s.h
    report[CULPRIT] = r.driver.stopped_by if status == STOPPED else s.culprit
    r.run += 1
    r.row = 0
