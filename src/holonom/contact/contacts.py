"""`Contacts`: the records that a contact method works with, and the steps that all such methods share.

A method finds the contacts, says which are active and what velocity each must reach, and solves for the impulses.
"""

from holonom.codegen.kernels import call, fill, kernel
from holonom.codegen.structs import Floats, Function, Struct, shifted
from holonom.collision.vectors import dot, load, store, sub
from holonom.contact.bearings import Bearings
from holonom.contact.forces import Forces
from holonom.contact.log import IMPACT, Log, log_event
from holonom.contact.response import Response, apply_load, read_speeds
from holonom.contact.rows import Rows, add_generalized_force, carries_load, velocity
from holonom.contact.search import Search
from holonom.contact.solver import SOLVED, UNCONVERGED, Solver

NEAR = 0.05  # of a typical part's size: the margin of a search that has no step to go by


class Contacts(Struct):
    rows: Rows
    response: Response
    search: Search
    solver: Solver
    solve: Function  # the solver, or what calls it until the friction of the bearings has settled
    bearings: Bearings
    forces: Forces
    log: Log
    jump_energy: float  # ½ λ · (u⁺ − u⁻) in the last time step: the kinetic energy of its change of speeds, in J
    length: float  # of a typical part, in m
    frequency: float  # typical of the motion: √(g / length) under gravity, in 1/s


@kernel
def find_contacts(c: Contacts, t: float, y: Floats, lookahead: float, horizon: float, margin: float) -> int:
    """Read the twists of a state, and fill the rows (see `Search`). Returns whether the points outgrew their room."""
    cartesian = read_speeds(c.response, y)
    c.search.lookahead = lookahead
    c.search.horizon = horizon
    c.search.margin = margin
    return call(c.search, t, cartesian, cartesian)


@kernel
def solve_impulses(c: Contacts, t: float, y: Floats) -> int:
    """Change the twists by the active contacts' impulses, and add their work to y. Returns SOLVED or TOO_MANY."""
    status = call(c.solve, t, y, y)
    add_contact_work(c, y)
    add_motion_work(c, t, y, y)
    if status == UNCONVERGED:
        c.log.unconverged += 1
        c.log.worst_residual = max(c.log.worst_residual, c.solver.residual)
        return SOLVED
    return status


@kernel
def apply_restitution(c: Contacts, y: Floats) -> None:
    """Poisson's law: v += M⁻¹ Jᵀ e λₙ, with the impulses of compression. Its work is added to y."""
    rows, response = c.rows, c.response
    fill(response.load, response.load_size)
    for i in range(rows.count):
        if rows.active[i]:
            add_generalized_force(rows, i, (rows.restitution[i] * rows.impulse[3 * i], 0.0, 0.0), response.load)
    apply_load(response)
    for i in range(rows.count):
        after = velocity(rows, i)
        if rows.active[i]:
            mean = (rows.velocity_before[3 * i] + after[0]) / 2
            y[response.places.impact_work] += rows.restitution[i] * rows.impulse[3 * i] * mean
        store(rows.velocity_before, 3 * i, after)


@kernel
def add_contact_work(c: Contacts, y: Floats) -> None:
    """An impulse does the work λ · (u⁻ + u⁺) / 2. The normal's counts for impacts, and the tangents' for friction."""
    rows, places = c.rows, c.response.places
    for i in range(rows.count):
        if carries_load(rows, i):
            before, after = load(rows.velocity_before, 3 * i), velocity(rows, i)
            impulse = load(rows.impulse, 3 * i)
            y[places.impact_work] += impulse[0] * (before[0] + after[0]) / 2
            y[places.friction_work] += impulse[1] * (before[1] + after[1]) / 2
            y[places.friction_work] += impulse[2] * (before[2] + after[2]) / 2
            c.jump_energy += dot(impulse, sub(after, before)) / 2


@kernel
def add_motion_work(c: Contacts, t: float, y: Floats, out: Floats) -> None:
    """Add what prescribed motions do against the impulses to the drives' work in `out`, a state or its rate."""
    rows, response = c.rows, c.response
    if not response.has_motions:
        return
    fill(response.load, response.load_size)
    for i in range(rows.count):
        if rows.active[i]:
            add_generalized_force(rows, i, load(rows.impulse, 3 * i), response.load)
    call(response.respond, 0.0, response.load, response.load)
    call(response.add_motion_power, t, y, shifted(out, response.places.drive_work))


@kernel
def slowest_impact(c: Contacts, h: float) -> float:
    """Under a step h, a slower approach is a resting contact's: it is what gravity gives in two steps."""
    return 2 * h * c.length * c.frequency**2


@kernel
def log_impacts(c: Contacts, t: float, h: float) -> None:
    """Log the contacts of a step h that closed faster than gravity could make them in a few such steps."""
    rows = c.rows
    slowest = 2 * slowest_impact(c, h)
    for i in range(rows.count):
        approach = -rows.velocity_before[3 * i]
        if rows.active[i] and rows.impulse[3 * i] > 0 and approach > slowest:
            log_event(c.log, rows, c.search.scene, t, IMPACT, i, approach)
