"""Impacts within the first half step after a start, or after the user has set the speeds.

No step before could foresee them, so the move to the midpoint takes the body into the surface. Undoing that overlap
would pass for a bounce. The step is then taken again, with those impacts solved at its start.
"""

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import Floats
from holonom.contact.contacts import log_impacts, slowest_impact, solve_impulses
from holonom.contact.forces import write_forces
from holonom.contact.response import write_speeds
from holonom.contact.solver import TOO_MANY
from holonom.methods.contact_stepper import ANTICIPATING, TimeStepper
from holonom.methods.step_contacts import RECOVERY, find_curved_contacts, pose_step


@kernel
def has_drifted_in(s: TimeStepper) -> bool:
    """Whether the step has taken a body so far into a surface that undoing it would outdo the bounce."""
    c = s.contacts
    rows, h = c.rows, c.rows.duration
    has_drifted = False
    if s.scheme == ANTICIPATING and s.at_midpoint and c.solver.passivity.at_start:
        for i in range(rows.count):
            before = rows.velocity_before[3 * i]
            strikes = before < -slowest_impact(c, h) and rows.dry_friction[i] == 0
            was_outside = rows.gap[i] > h * before / 2 - 1e-6 * c.length
            has_drifted |= strikes and was_outside and RECOVERY * rows.gap[i] / h < rows.restitution[i] * before
    return has_drifted


@kernel
def strike_at_start(s: TimeStepper, t: float, y: Floats, h: float) -> int:
    """Change the speeds so that no gap closes before the midpoint. The livelier bounces are left to the step."""
    c = s.contacts
    rows = c.rows
    if find_curved_contacts(s, t, y, h / 2):
        return TOO_MANY
    rows.duration = 0.0
    pose_step(s, h / 2)
    for i in range(rows.count):
        rows.active[i] = rows.active[i] != 0 and rows.restitution[i] < RECOVERY / 2
    c.solver.waiting = 0
    status = solve_impulses(c, t, y)
    write_speeds(c.response, y)
    log_impacts(c, t, h)
    rows.duration = h
    write_forces(c.forces, rows, c.search.scene, s.first_forces)
    return status
