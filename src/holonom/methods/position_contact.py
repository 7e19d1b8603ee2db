"""Contact, friction and stops for the position-based methods: one more sweep in each iteration.

A contact's correction moves the positions, and the velocities follow. Its constraint is linearised at the start of the
substep, so that a fast body can't be found on the far side of a thin one.
"""

from holonom.codegen.kernels import call, fill, kernel
from holonom.codegen.structs import Floats, Function
from holonom.collision.vectors import store
from holonom.contact.contacts import add_contact_work, log_impacts
from holonom.contact.forces import write_forces
from holonom.contact.gauss_seidel import begin_contact, sweep_contacts
from holonom.contact.nodes import FIXED
from holonom.contact.response import read_speeds, write_speeds
from holonom.contact.solver import TOO_MANY, Solver
from holonom.methods.stepper import OK
from holonom.methods.time_stepping import TimeStepper, find_step_contacts, pose_step


class Sweeps(Function):
    """The programs of PBD and XPBD take their own memory as `out`."""

    substeps: int  # in a step
    iterations: int  # in a substep
    predict: Function  # moves every node freely
    sweep: Function  # corrects the joints and the springs once
    finish: Function  # takes the velocities from the whole move
    memory: Floats  # it starts with the substep, in s


class PositionStepper(TimeStepper):
    programs: Sweeps
    frames: Function  # works out the bodies' rotations from a state


@kernel
def _begin_contacts(solver: Solver) -> int:
    """List the active contacts as one island, with no impulses yet. Returns how many there are."""
    rows, count = solver.rows, 0
    component = rows.nodes.component
    for i in range(rows.count):
        store(rows.impulse, 3 * i, (0.0, 0.0, 0.0))
        if rows.active[i] and (component[rows.first[i]] != FIXED or component[rows.second[i]] != FIXED):
            begin_contact(solver.gauss_seidel, i)
            solver.islands.members[count] = i
            count += 1
    return count


@kernel
def _correct_contacts(s: PositionStepper, t: float, y: Floats, count: int) -> None:
    """One sweep of Gauss-Seidel changes the speeds by Δv, and the positions by h Δv."""
    c = s.contacts
    response = c.response
    read_speeds(response, y)
    sweep_contacts(c.solver.gauss_seidel, c.solver.islands.members, count, 0, 0.0)
    write_speeds(response, s.trial)
    for k in range(response.places.speed_count):
        at = response.places.speeds + k
        response.along_speeds[k] = (s.trial[at] - y[at]) * c.rows.duration
        y[at] = s.trial[at]
    call(response.displace, t, y, y)
    call(s.frames, t, y, y)


@kernel
def advance(s: PositionStepper, t: float, y: Floats, _out: Floats) -> int:
    c, programs = s.contacts, s.programs
    h = s.h / programs.substeps
    programs.memory[0] = h
    for substep in range(programs.substeps):
        start, end = t + substep * h, t + (substep + 1) * h
        if find_step_contacts(c, start, y, h):
            return TOO_MANY
        call(programs.predict, start, y, programs.memory)
        read_speeds(c.response, y)
        pose_step(s, h)
        count = _begin_contacts(c.solver)
        fill(c.response.load, c.response.load_size)
        for _ in range(programs.iterations):
            call(programs.sweep, end, y, programs.memory)
            _correct_contacts(s, end, y, count)
        add_contact_work(c, y)
        call(programs.finish, end, y, programs.memory)
        log_impacts(c, end, h)
    write_forces(c.forces, c.rows, c.search.scene, s.mean_forces)
    return OK
