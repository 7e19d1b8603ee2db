"""Moreau and Jean's step in joint coordinates, for robots and other mechanisms with few contacts.

Generated code does all that is smooth (`system/theta_step.py`). `tree_contacts.py` poses the contact problem.
"""

import numpy as np

from holonom.codegen.kernels import call, compiled, copy, fill, kernel
from holonom.codegen.structs import Floats
from holonom.collision.vectors import add_scaled, dot, load, load_index, scale, store, sub
from holonom.contact.bearings import AGAIN, SETTLED, forget_loads
from holonom.contact.forces import write_forces
from holonom.contact.log import IMPACT, drop_events_after, log_event
from holonom.contact.problem import ContactProblem
from holonom.contact.response import read_speeds
from holonom.contact.search import add_point_row
from holonom.contact.solver import TOO_MANY
from holonom.contact.tree_rows import (
    close_loops,
    make_tree_rows,
)
from holonom.contact.tree_solver import add_impulses, form_delassus, is_immovable, make_tree_solver, solve_contacts
from holonom.methods.stepper import JAMMED, LEFT_MANIFOLD, OK, accept, check_bounds, next_time
from holonom.methods.time_stepping import interpolate
from holonom.methods.tree_contacts import (
    TOLERANCE,
    TreeStepper,
    counts_as_impact,
    drop_gap_terms,
    fastest_before,
    find_near_points,
    join_violated,
    lessen_rebounds,
    pose_problem,
    speed_beyond,
    velocity_after,
    warm_start,
)
from holonom.system.flow import Flow, project_state, rechoose_rows, step_user_states
from holonom.system.joint_system import JointSystem
from holonom.system.theta_step import ThetaStep

VECTORIZE = "blocks"
_MOST_CONTACTS = 150
_MOST_SEARCHES = 3  # in one step
_EXACT = 1e-12  # of the velocities in play, where all is at rest
_PASSED = 1e-4  # beyond a stop, in m or rad
_POOR = 1e-3  # a residual above this share of the velocities in play is reported


@kernel
def forget(s: TreeStepper, _t: float, _y: Floats, _out: Floats) -> int:
    s.remembered = 0
    fill(s.lead, s.solver.rows.speeds)
    fill(s.put_off, s.solver.rows.speeds)
    s.solver.rows.count = 0
    forget_loads(s.contacts.bearings)
    for i in range(s.contacts.rows.capacity):
        s.contacts.rows.active[i] = False
    return 0


@kernel
def _keep_closing(s: TreeStepper) -> None:
    t = s.solver.rows
    s.is_early = True
    copy(s.change, s.closing_change, t.speeds)
    copy(s.free_z, s.closing_z, t.speeds)
    add_impulses(s.solver, s.closing_z)


@kernel
def _catch_up(s: TreeStepper, y: Floats) -> None:
    """What the forces do on the way through the gap, 2 θ z_free · (z_closing − z), is lost in the impact.

    Half of that way is put off, so that the step ends where the closing speeds take it, outside all surfaces.
    """
    t = s.solver.rows
    if not s.is_early:
        fill(s.catch_up, t.speeds)
        fill(s.put_off, t.speeds)
        return
    for k in range(t.speeds):
        s.catch_up[k] = s.closing_change[k] - s.change[k]
        s.put_off[k] = 0.0 if s.undoes_overlap else s.catch_up[k]
        y[s.first_work] -= 2 * s.theta * s.free_z[k] * (s.closing_z[k] - t.z[k])


@kernel
def _find_impulses(s: TreeStepper, t: float, y: Floats, h: float, fastest: float) -> float:
    """Among the points that were found. Returns the residual over the velocities in play."""
    c, p = s.contacts, s.solver
    tree = p.rows
    pose_problem(s, h)
    warm_start(s, h)
    in_play = c.length * c.frequency**2 * h
    residual = closing_residual = 0.0
    attempt = 0
    s.is_early = False
    while True:
        for m in range(tree.count):
            in_play = max(in_play, -p.free_velocity[3 * m])
        tolerance = TOLERANCE * fastest + _EXACT * in_play
        if tree.count:
            form_delassus(p)
            residual = solve_contacts(p, tolerance)
            add_impulses(p, tree.z)
        call(s.respond, t, y, s.table)
        if c.search.scene.points.overflowed:
            break
        if join_violated(s, h, tolerance):
            continue
        if s.anticipates and not s.is_early and drop_gap_terms(s, h):
            closing_residual = residual
            _keep_closing(s)
        elif lessen_rebounds(s, attempt):
            attempt += 1
        else:
            break
    if s.is_early or tree.loops:
        add_impulses(p, tree.z)  # for the work, since the trial of the other rows has taken them out
    for m in range(tree.count):
        store(c.rows.impulse, 3 * s.members[m], load(p.impulse, 3 * m))
    return max(residual, closing_residual) / max(in_play, fastest)


@kernel
def _solve_step(s: TreeStepper, t: float, y: Floats, h: float) -> float:
    """Move y to q*, and find the impulses. Returns the residual over the velocities in play."""
    tree = s.solver.rows
    s.table[0] = h
    call(s.prepare, t + s.theta * h, y, s.table)
    if tree.loops:
        close_loops(tree)
    copy(tree.z, s.free_z, tree.speeds)
    searched = fastest = fastest_before(s)
    searches = 0
    while True:
        find_near_points(s, t + s.theta * h, h, searched)
        residual = _find_impulses(s, t, y, h, fastest)
        searches += 1
        searched = speed_beyond(s, searched, h)
        if searched == 0 or searches == _MOST_SEARCHES or s.contacts.search.scene.points.overflowed:
            return residual
        copy(s.free_z, tree.z, tree.speeds)


@kernel
def _fill_point_rows(s: TreeStepper) -> None:
    """Write the points as Cartesian rows, which only the forces need."""
    c = s.contacts
    copy(s.frames, c.search.frames, 12 * c.rows.nodes.count)
    for k in range(c.search.scene.points.count):
        add_point_row(c.search, k)


@kernel
def _solve_with_bearings(s: TreeStepper, t: float, start: Floats, y: Floats, h: float) -> float:
    """As `_solve_step`, and again from the positions of `start` until the friction of the bearings fits their loads."""
    c = s.contacts
    while True:
        residual = _solve_step(s, t, y, h)
        if c.bearings.count == 0:
            return residual
        _fill_point_rows(s)
        outcome = call(c.bearings, t + s.theta * h, read_speeds(c.response, y), y)
        if outcome != AGAIN:
            return residual if outcome == SETTLED else max(residual, c.bearings.error)
        copy(start, y, c.response.places.speeds)


@kernel
def _account(s: TreeStepper, t: float, y: Floats, h: float) -> bool:
    """Add the work λ · (u⁻ + θ Δu) of the impulses to y, and remember the forces. Returns whether any was an impact."""
    c, p = s.contacts, s.solver
    rows = c.rows
    normal_work = friction_work = c.jump_energy = 0.0
    had_impact = False
    s.remembered = 0
    for m in range(p.rows.count):
        i, impulse = load_index(s.members, m), load(p.impulse, 3 * m)
        if impulse[0] == 0 and impulse[1] == 0:
            continue
        before = load(rows.velocity_before, 3 * i)
        mean = add_scaled(scale(1 - s.theta, before), s.theta, velocity_after(s, m))
        c.jump_energy += dot(impulse, sub(mean, before)) / (2 * s.theta)
        normal_work += impulse[0] * mean[0]
        friction_work += impulse[1] * mean[1] + impulse[2] * mean[2]
        if impulse[0] > 0 and counts_as_impact(s, before[0] / 2, h):
            log_event(c.log, rows, c.search.scene, t, IMPACT, i, -before[0])
        # An impact's impulse is no force, and says nothing about the next step.
        is_impact = counts_as_impact(s, before[0], h)
        had_impact |= is_impact
        force = scale(0.0 if is_impact else 1 / h, impulse)
        s.remembered_key[s.remembered] = rows.key[i]
        store(s.remembered_force, 3 * s.remembered, force)
        s.remembered += 1
    y[s.first_work] += normal_work
    y[s.first_work + 1] += friction_work
    s.contact_work[0] = normal_work + friction_work
    return had_impact


@kernel
def _is_jammed(s: TreeStepper) -> bool:
    """Whether a motion goes on into a stop that it has passed. The culprit is then that joint's speed."""
    c, t = s.contacts, s.solver.rows
    for m in range(t.count):
        i = load_index(s.members, m)
        if i >= c.rows.stops or not is_immovable(s.solver, m):
            continue
        if t.stop_gaps[i] < -_PASSED and t.stops_after[i] < -_PASSED * c.frequency:
            s.culprit = c.response.places.speeds + t.stop_support[t.stop_start[i]]
            return True
    return False


@kernel
def step(s: TreeStepper, limit: float, _y: Floats, _out: Floats) -> int:
    flow, log = s.flow, s.contacts.log
    rechoose_rows(flow, s.t, s.y)
    copy(s.y, s.y_before, flow.size)
    if s.restarted:
        drop_events_after(log, s.t)
    s.restarted = False
    t = next_time(s, limit)
    s.h = h = t - s.t
    s.contacts.search.scene.advances = True
    step_user_states(flow, s.t, h / 2, s.y)
    residual = _solve_with_bearings(s, s.t, s.y_before, s.y, h)
    if residual > _POOR:
        log.unconverged += 1
        log.worst_residual = max(log.worst_residual, residual)
    had_impact = _account(s, s.t + s.theta * h, s.y, h)
    _catch_up(s, s.y)
    call(s.finish, t, s.y, s.table)
    step_user_states(flow, s.t + h / 2, h / 2, s.y)
    if had_impact:
        fill(s.lead, s.solver.rows.speeds)
    status = TOO_MANY if s.contacts.search.scene.points.overflowed else check_bounds(s)
    if status == OK and s.solver.rows.loops and _is_jammed(s):
        status = JAMMED
    if status == OK and not project_state(flow, t, s.y):
        status = LEFT_MANIFOLD
    if status == OK:
        s.evaluations += 1
        accept(s, t)
    else:
        copy(s.y_before, s.y, flow.size)
    return status


@kernel
def show(s: TreeStepper, t: float, y: Floats, _out: Floats) -> int:
    """The mean forces of the last step. Before the first, a step is tried and thrown away."""
    c = s.contacts
    if s.restarted:
        copy(y, s.y_before, s.flow.size)
        c.search.scene.advances = False
        _solve_with_bearings(s, t, y, s.y_before, s.dt)
    _fill_point_rows(s)
    write_forces(c.forces, c.rows, c.search.scene, c.forces.inputs)
    return 0


def tree_stepper(system: JointSystem, flow: Flow, theta: float | None, anticipates: bool) -> TreeStepper:
    problem = ContactProblem(system, solves=False)
    c, equations = problem.contacts, system.equations
    programs = system.kept(("theta step", theta), lambda: ThetaStep(system, problem.shapes.node_radii(), theta))
    s = TreeStepper(step=compiled(step), interpolate=compiled(interpolate), show=compiled(show), flow=flow, contacts=c)
    s.forget = compiled(forget)
    s.problem = problem
    system.prepare_state_step(flow)
    s.prepare, s.respond, s.finish = programs.prepare, programs.respond, programs.finish
    s.table = programs.table
    for name in ("lead", "change", "catch_up", "put_off"):
        setattr(s, name, programs.view(name)[: equations.velocities])
    s.node_speeds = programs.view("speeds")[1:]
    s.contact_work = programs.view("contact_work")
    s.frames = programs.view("frames")[12:]
    s.first_work = equations.state.contact_work.start
    s.theta = programs.theta
    s.anticipates = anticipates
    most = min(c.rows.capacity, _MOST_CONTACTS + int(np.count_nonzero(c.rows.dry_friction)))
    s.solver = make_tree_solver(make_tree_rows(programs, equations.rows, most), bool(c.rows.dry_friction.any()))
    s.free_z, s.closing_z, s.closing_change = np.zeros((3, equations.velocities))
    s.members, s.plastic, s.remembered_key = np.zeros((3, most))
    s.remembered_force = np.zeros(3 * most)
    s.least = np.zeros(c.rows.capacity)
    return s
