"""Contact, friction and stops for the position-based methods: one more sweep in each iteration.

A contact's correction moves the positions, and the velocities follow. Its constraint is linearised at the start of the
substep, so that a fast body can't be found on the far side of a thin one.
"""

from holonom.codegen.kernels import call, fill, kernel
from holonom.codegen.structs import Floats, Function, shifted
from holonom.collision.vectors import store
from holonom.contact.contacts import add_contact_work, log_impacts
from holonom.contact.forces import write_forces
from holonom.contact.gauss_seidel import apply_impulses, begin_contact, sweep_contacts
from holonom.contact.islands import find_islands
from holonom.contact.passivity import limit_work, resume_recovery
from holonom.contact.response import read_speeds, write_speeds
from holonom.contact.solver import TOO_MANY, Solver
from holonom.methods.contact_stepper import TimeStepper
from holonom.methods.step_contacts import find_curved_contacts, pose_step
from holonom.methods.stepper import OK

_SMALL_ISLAND = 16  # contacts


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
    """List the active contacts by their islands, with no impulses yet. Returns how many there are."""
    rows = solver.rows
    count = find_islands(solver.islands, rows)
    for i in range(rows.count):
        store(rows.impulse, 3 * i, (0.0, 0.0, 0.0))
        if rows.active[i]:
            begin_contact(solver.gauss_seidel, i)
    return count


@kernel
def _limit_work(solver: Solver, sweeps: int) -> None:
    """The sweeps stop early, so no island's solution counts as exact.

    Scaled impulses would let a rolling rim sink. So a small island is swept again with its overlaps left as they are.
    """
    start = 0
    for root in range(solver.rows.nodes.count):
        end = solver.islands.end[root]
        if end > start:
            members, count = shifted(solver.islands.members, start), end - start
            if limit_work(solver.passivity, members, count, False, False, count <= _SMALL_ISLAND):
                apply_impulses(solver.gauss_seidel, members, count, 1.0)
                for _ in range(sweeps):
                    sweep_contacts(solver.gauss_seidel, members, count)
                resume_recovery(solver.passivity, members, count, False)
                limit_work(solver.passivity, members, count, False, False, False)
        start = end


@kernel
def _correct_contacts(s: PositionStepper, t: float, y: Floats, count: int, is_last: bool) -> None:
    """One sweep of Gauss-Seidel changes the speeds by Δv, and the positions by h Δv."""
    c = s.contacts
    response = c.response
    read_speeds(response, y)
    sweep_contacts(c.solver.gauss_seidel, c.solver.islands.members, count)
    if is_last and not response.has_motions:
        _limit_work(c.solver, s.programs.iterations)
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
        if find_curved_contacts(s, start, y, h):
            return TOO_MANY
        call(programs.predict, start, y, programs.memory)
        read_speeds(c.response, y)
        pose_step(s, h)
        count = _begin_contacts(c.solver)
        fill(c.response.load, c.response.load_size)
        for iteration in range(programs.iterations):
            call(programs.sweep, end, y, programs.memory)
            _correct_contacts(s, end, y, count, iteration == programs.iterations - 1)
        add_contact_work(c, y)
        call(programs.finish, end, y, programs.memory)
        log_impacts(c, end, h)
    write_forces(c.forces, c.rows, c.search.scene, s.mean_forces)
    return OK
