"""Contact, friction and stops for the position-based methods: one more sweep in each iteration.

A contact's correction moves the positions, and the velocities follow. Its constraint is linearised at the start of the
substep, so that a fast body can't be found on the far side of a thin one.
"""

from holonom.codegen.kernels import call, fill, kernel
from holonom.codegen.structs import Floats, Function, shifted
from holonom.collision.vectors import store
from holonom.contact.contacts import publish, read_speeds, write_speeds
from holonom.contact.impulses import TOO_MANY, prepare, relax
from holonom.methods.stepper import OK
from holonom.methods.time_stepping import TimeStepper, choose, count_work, find_contacts, note_impacts


class Sweeps(Function):
    """The programs of PBD and XPBD take their own memory as `out`. It starts with the substep."""

    substeps: int
    iterations: int
    predict: Function
    sweep: Function
    finish: Function
    memory: Floats


class PositionStepper(TimeStepper):
    programs: Sweeps
    frames: Function


@kernel
def correct_contacts(s: PositionStepper, t: float, y: Floats, count: int) -> None:
    c, speeds = s.contacts, shifted(y, s.contacts.positions)
    read_speeds(c, y)
    relax(c, c.order, count, 0, 0.0)
    write_speeds(c, s.trial)
    for k in range(c.velocities):
        c.x[k], speeds[k] = (s.trial[c.positions + k] - speeds[k]) * c.duration, s.trial[c.positions + k]
    call(c.displace, t, y, y)
    call(s.frames, t, y, y)


@kernel
def advance(s: PositionStepper, t: float, y: Floats, _out: Floats) -> int:
    c, m = s.contacts, s.programs
    h = m.memory[0] = s.h / m.substeps
    for substep in range(m.substeps):
        if find_contacts(s, t + substep * h, y, h):
            return TOO_MANY
        call(m.predict, t + substep * h, y, m.memory)
        read_speeds(c, y)
        choose(s, h)
        count, end = 0, t + (substep + 1) * h
        for i in range(c.count):
            store(c.impulse, 3 * i, (0.0, 0.0, 0.0))
            if c.chosen[i] and max(c.family[c.first[i]], c.family[c.second[i]]) >= 0:
                c.pivots[4 * i] = 0.0
                prepare(c, i)
                c.order[count], count = i, count + 1
        fill(c.x, c.size)
        for _ in range(m.iterations):
            call(m.sweep, end, y, m.memory)
            correct_contacts(s, end, y, count)
        count_work(c, shifted(y, s.flow.size - 2))
        call(m.finish, end, y, m.memory)
        note_impacts(c, end, h)
    publish(c, s.shown)
    return OK
