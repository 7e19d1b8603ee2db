"""The loop of an environment: each member's memory is put in place, taken through a period, and put aside."""

from holonom.batch.beginning import Beginning
from holonom.batch.rollout_kernels import CULPRIT, END_TIME, LAST_STEP, MOST_STEPS, REPORT_SIZE, STATUS
from holonom.codegen.kernels import call, kernel
from holonom.codegen.structs import Floats, Function, Ints, shifted
from holonom.collision.pair_records import LeftOut
from holonom.simulation.driver import CRAWLING
from holonom.simulation.driver_data import FINISHED, FULL, PAUSED, STOPPED


class Crew(Function):
    """One thread's memory. A call works on the members in `which`, and returns FINISHED or PAUSED."""

    begin: Beginning
    put_back: Function  # called with a member as its time, it brings in what that member's run remembers
    put_aside: Function
    hold: Function  # takes the actions as y
    row: Floats  # what the observer writes
    period: float  # in s

    members: int
    column_count: int
    slots: int
    action_count: int
    states: Floats  # (members, size) at the start of an episode
    numbers: Floats  # (members, slots)
    actions: Floats  # (members, action_count)
    columns: Floats  # (column_count, members)
    reports: Floats  # (members, REPORT_SIZE)

    restarts: int  # 1 to begin the members' episodes, and 0 to take them through a period
    left_out: LeftOut  # of the scene, or an empty one
    overlapping: int  # the last member that began with shapes left out, or −1
    count: int
    which: Ints  # (count,) members
    done: int  # entries of `which`
    budget: int  # steps before control returns to Python, for Ctrl-C
    in_period: int  # 1 if the present member's period has begun
    until: float  # when it ends, in s
    first_step: int  # the stepper's count of steps when it began


@kernel
def run_members(c: Crew, _t: float, _y: Floats, _out: Floats) -> int:
    d = c.begin.driver
    s = d.stepper
    budget = c.budget
    while c.done < c.count:
        if budget <= 0:
            return PAUSED
        member = c.which[c.done]
        if c.restarts:
            call(c.begin, 0.0, shifted(c.states, member * s.flow.size), shifted(c.numbers, member * c.slots))
            if c.left_out.count:
                c.overlapping = member
            _leave(c, member, FINISHED)
            budget -= 1
            continue
        if not c.in_period:
            _enter(c, member)
        steps = s.steps
        d.budget = budget
        d.logged = 0
        status = call(d, c.until, s.y, s.y)
        budget -= max(s.steps - steps, 1)
        if status == PAUSED and not s.dt and s.steps - c.first_step >= MOST_STEPS:
            status = CRAWLING
        if status != PAUSED and status != FULL:
            s.origin = s.t
            s.taken = 0
            _leave(c, member, status)
    return FINISHED


@kernel
def _enter(c: Crew, member: int) -> None:
    s = c.begin.driver.stepper
    call(c.begin.vary, 0.0, shifted(c.numbers, member * c.slots), s.y)
    call(c.put_back, float(member), s.y, s.y)
    call(c.hold, s.t, shifted(c.actions, member * c.action_count), s.y)
    c.until = s.t + c.period
    c.first_step = s.steps
    c.in_period = 1


@kernel
def _leave(c: Crew, member: int, status: int) -> None:
    """A member that has failed keeps its last columns."""
    d = c.begin.driver
    s = d.stepper
    report = shifted(c.reports, member * REPORT_SIZE)
    report[STATUS] = status
    report[END_TIME] = s.t
    report[LAST_STEP] = s.h
    report[CULPRIT] = d.stopped_by if status == STOPPED else s.culprit
    if status in (FINISHED, STOPPED):
        call(c.begin.observer, s.t, s.y, c.row)
        for k in range(c.column_count):
            c.columns[k * c.members + member] = c.row[k]
        call(c.put_aside, float(member), s.y, s.y)
    c.in_period = 0
    c.done += 1
