"""Moreau and Jean's step in joint coordinates, for robots and other mechanisms with few contacts.

Generated code does all that is smooth (`system/theta_step.py`). Of the points that collision finds and the joints'
stops, only those join the problem that had a load in the last step, or whose law the speeds would break. After a solve
the others are tried again with the new speeds.
"""

import numpy as np

from holonom.codegen.kernels import call, compiled, copy, fill, kernel
from holonom.codegen.structs import Floats, Function, Ints, shifted
from holonom.collision.vectors import Vec3, add_scaled, dot, load, load_index, scale, store
from holonom.contact.bearings import AGAIN, SETTLED, forget_loads
from holonom.contact.forces import write_forces
from holonom.contact.log import IMPACT, drop_events_after, log_event
from holonom.contact.problem import ContactProblem
from holonom.contact.response import read_speeds
from holonom.contact.rows import GRIP_FRICTION
from holonom.contact.search import add_point_row, store_axes
from holonom.contact.solver import TOO_MANY
from holonom.contact.tree_rows import (
    add_point_columns,
    add_stop_columns,
    close_loops,
    end_contact,
    make_tree_rows,
    relative_velocity,
)
from holonom.contact.tree_solver import TreeSolver, add_impulses, form_delassus, make_tree_solver, solve_contacts
from holonom.methods.contact_stepper import ContactStepper
from holonom.methods.step_contacts import RECOVERY, TOUCHING
from holonom.methods.stepper import LEFT_MANIFOLD, OK, accept, check_bounds, next_time
from holonom.methods.time_stepping import interpolate
from holonom.system.flow import Flow, project_state, rechoose_rows, step_user_states
from holonom.system.system import JointSystem
from holonom.system.theta_step import ThetaStep

VECTORIZE = "blocks"
_MOST_CONTACTS = 150
_TOLERANCE = 1e-5  # of the fastest speed in the mechanism
_EXACT = 1e-12  # of the velocities in play, where all is at rest
_POOR = 1e-3  # a residual above this share of the velocities in play is reported
_REACH = 1.0  # a node's shapes are looked for within this many steps of the fastest node's speed


class TreeStepper(ContactStepper):
    prepare: Function  # the three programs of `ThetaStep`
    respond: Function
    finish: Function
    table: Floats  # that they share. Its first entry is the step, in s
    lead: Floats  # (speeds,) within the table: θ Δv of the last step
    frames: Floats  # (nodes, 12) within the table: each node's centre of mass and axes at q*
    node_speeds: Floats  # (nodes,) within the table: a bound on the speed of each node's shapes, in m/s
    contact_work: Floats  # (1,) within the table: that of this step, in J
    first_work: int  # the index in the state of the work of impacts, which that of friction follows
    theta: float
    anticipates: int  # whether open contacts have a gap term
    solver: TreeSolver
    free_z: Floats  # (speeds,) z with no contact
    members: Ints  # (contacts,) for each contact of the problem, its index in the rows
    plastic: Floats  # (contacts,) its bₙ with no rebound, in m/s
    least: Floats  # (rows,) the least normal velocity that each row may end the step with, in m/s
    remembered: int  # the contacts that had a load in the last step
    remembered_key: Floats  # (remembered,) as in the rows
    remembered_force: Floats  # (remembered, 3) along the normal and the tangents, in N

    def place(self, t: float, y: np.ndarray) -> None:
        super().place(t, y)
        self.remembered = 0
        self.lead[: self.solver.rows.speeds] = 0.0


@kernel
def forget(s: TreeStepper, _t: float, _y: Floats, _out: Floats) -> int:
    s.remembered = 0
    fill(s.lead, s.solver.rows.speeds)
    s.solver.rows.count = 0
    forget_loads(s.contacts.bearings)
    for i in range(s.contacts.rows.capacity):
        s.contacts.rows.active[i] = False
    return 0


@kernel
def _search(s: TreeStepper, t: float, h: float) -> float:
    """Find the points that could close within the step. Returns the speed of the fastest shape."""
    c = s.contacts
    search, nodes = c.search, c.rows.nodes.count
    fastest = 0.0
    for node in range(nodes):
        fastest = max(fastest, s.node_speeds[node])
    if search.scene.shapes > 0:
        # A blow on one limb may swing another one.
        margin = c.length * (2 * (c.frequency * h) ** 2 + 1e-3) + _REACH * h * fastest
        for node in range(nodes):
            search.travel[node] = margin if s.solver.rows.last_speed[node] >= 0 else 0.0
        call(search.scene, t, s.frames, search.travel)
    c.rows.count = c.rows.stops + search.scene.points.count
    c.rows.duration = h
    return fastest


@kernel
def _point_velocity(s: TreeStepper, twists: Floats, k: int) -> Vec3:
    scene = s.contacts.search.scene
    points = scene.points
    on_second = load(points.point, 3 * k)
    on_first = add_scaled(on_second, -points.gap[k], load(points.normal, 3 * k))
    first, second = load_index(scene.node, points.first[k]), load_index(scene.node, points.second[k])
    return relative_velocity(twists, first, second, on_first, on_second)


@kernel
def _least_velocity(s: TreeStepper, gap: float, before: float, h: float) -> float:
    """With no rebound. The gap at the next step's q* is g + h ((1 − 2θ) u⁻ + 2θ u⁺)."""
    c = s.contacts
    touching = TOUCHING * c.length
    if not s.anticipates:
        return 0.0 if gap <= touching else -np.inf
    if gap > 0:
        return min((2 * s.theta - 1) * before - gap / h, 0.0) / (2 * s.theta)
    # An overlap is undone gently, or it would throw the bodies apart.
    return min(RECOVERY * max(-gap - touching, 0.0) / (2 * s.theta * h), c.length * c.frequency)


@kernel
def _is_impact(s: TreeStepper, before: float, h: float) -> bool:
    c = s.contacts
    return before < -2 * h * c.length * c.frequency**2


@kernel
def _join(s: TreeStepper, i: int, h: float) -> None:
    """Make row i a contact of the problem, with no impulse yet."""
    c, p = s.contacts, s.solver
    rows, t, points = c.rows, p.rows, c.search.scene.points
    if t.count == t.most:
        points.overflowed = True
        return
    if i < rows.stops:
        before = load(t.stops_before, 3 * i)
        rows.gap[i] = t.stop_gaps[i]
        rows.friction[i] = GRIP_FRICTION if rows.grips[i] and _is_impact(s, before[0], h) else 0.0
        add_stop_columns(t, i)
    else:
        k, axes, node = i - rows.stops, shifted(rows.axes, 9 * i), c.search.scene.node
        rows.gap[i], rows.friction[i], rows.restitution[i] = points.gap[k], points.friction[k], points.restitution[k]
        rows.key[i] = rows.stops + points.key[k]
        store_axes(load(points.normal, 3 * k), c.search.scene.flat, axes)
        moving = _point_velocity(s, t.twists_before, k)
        before = (dot(moving, load(axes, 0)), dot(moving, load(axes, 3)), dot(moving, load(axes, 6)))
        on_second = load(points.point, 3 * k)
        on_first = add_scaled(on_second, -points.gap[k], load(axes, 0))
        first, second = load_index(node, points.first[k]), load_index(node, points.second[k])
        add_point_columns(t, first, second, on_first, on_second, axes)
    m = t.count
    free = add_scaled(before, 1.0, end_contact(t, rows.friction[i] > 0 or rows.dry_friction[i] > 0, before))
    least = s.least[i]
    s.plastic[m] = free[0] - least
    closes = not s.anticipates or (_is_impact(s, before[0], h) and rows.gap[i] + h * before[0] < 0)
    if rows.restitution[i] > 0 and closes:
        least = max(least, -rows.restitution[i] * before[0])
    store(p.free_velocity, 3 * m, (free[0] - least, free[1], free[2]))
    store(p.impulse, 3 * m, (0.0, 0.0, 0.0))
    p.friction[m] = rows.friction[i]
    p.dry_friction[m] = h * rows.dry_friction[i]
    store(rows.velocity_before, 3 * i, before)
    rows.active[i] = True
    s.members[m] = i


@kernel
def _pose(s: TreeStepper, h: float) -> None:
    """The problem begins with dry friction, and with the contacts whose law the step's first speeds break."""
    c, t = s.contacts, s.solver.rows
    rows, points = c.rows, c.search.scene.points
    for m in range(t.count):
        rows.active[s.members[m]] = False
    t.count = 0
    for i in range(rows.stops):
        s.least[i] = _least_velocity(s, t.stop_gaps[i], t.stops_before[3 * i], h)
        if t.stops_before[3 * i] < s.least[i] or rows.dry_friction[i] > 0:
            _join(s, i, h)
    for k in range(points.count):
        before = dot(_point_velocity(s, t.twists_before, k), load(points.normal, 3 * k))
        c.log.deepest_overlap = max(c.log.deepest_overlap, -points.gap[k])
        s.least[rows.stops + k] = _least_velocity(s, points.gap[k], before, h)
        if before < s.least[rows.stops + k]:
            _join(s, rows.stops + k, h)


@kernel
def _row_with_key(s: TreeStepper, key: float) -> int:
    """Or −1 if collision has not found that point again."""
    stops, points = s.contacts.rows.stops, s.contacts.search.scene.points
    if key < stops:
        return int(key)
    for k in range(points.count):
        if points.key[k] == key - stops:
            return stops + k
    return -1


@kernel
def _warm_start(s: TreeStepper, h: float) -> None:
    p = s.solver
    for j in range(s.remembered):
        i = _row_with_key(s, s.remembered_key[j])
        if i < 0 or s.least[i] == -np.inf:
            continue
        if not s.contacts.rows.active[i]:
            _join(s, i, h)
        for m in range(p.rows.count):
            if s.members[m] == i:
                for row in range(p.rows.start[m + 1] - p.rows.start[m]):
                    p.impulse[3 * m + row] = h * s.remembered_force[3 * j + row]


@kernel
def _join_violated(s: TreeStepper, h: float, tolerance: float) -> bool:
    """Add the rows whose law the speeds of the last response break. Returns whether there are any."""
    rows, t, points = s.contacts.rows, s.solver.rows, s.contacts.search.scene.points
    count = t.count
    copy(s.free_z, t.z, t.speeds)
    for i in range(rows.stops):
        if t.stops_after[i] < s.least[i] - tolerance and not rows.active[i]:
            _join(s, i, h)
    for k in range(points.count):
        i = rows.stops + k
        if not rows.active[i]:
            after = dot(_point_velocity(s, t.twists_after, k), load(points.normal, 3 * k))
            if after < s.least[i] - tolerance:
                _join(s, i, h)
    return t.count > count


@kernel
def _velocity_after(s: TreeStepper, m: int) -> Vec3:
    i = load_index(s.members, m)
    rows, t = s.contacts.rows, s.solver.rows
    if i < rows.stops:
        slip = load(s.solver.velocity, load_index(t.start, m))
        size = t.start[m + 1] - t.start[m]
        return t.stops_after[i], slip[1] if size > 1 else 0.0, slip[2] if size > 2 else 0.0
    moving, axes = _point_velocity(s, t.twists_after, i - rows.stops), shifted(rows.axes, 9 * i)
    return dot(moving, load(axes, 0)), dot(moving, load(axes, 3)), dot(moving, load(axes, 6))


@kernel
def _lessen_rebounds(s: TreeStepper, attempt: int) -> bool:
    """Newton's law may add energy where contacts act on each other. Halve the rebounds then, and at last drop them."""
    p, rows = s.solver, s.contacts.rows
    bounces = False
    for m in range(p.rows.count):
        bounces |= p.free_velocity[3 * m] < s.plastic[m]
    if not bounces:
        return False
    work = in_play = 0.0
    for m in range(p.rows.count):
        before = rows.velocity_before[3 * s.members[m]]
        work += p.impulse[3 * m] * (before + _velocity_after(s, m)[0])
        in_play += p.impulse[3 * m] * abs(before)
    if work <= 100 * _TOLERANCE * in_play:
        return False
    share = 0.5 if attempt < 3 else 0.0
    for m in range(p.rows.count):
        p.free_velocity[3 * m] = s.plastic[m] + share * (p.free_velocity[3 * m] - s.plastic[m])
    return True


@kernel
def _solve_step(s: TreeStepper, t: float, y: Floats, h: float) -> float:
    """Move y to q*, and find the impulses. Returns the residual over the velocities in play."""
    c, p = s.contacts, s.solver
    tree = p.rows
    s.table[0] = h
    call(s.prepare, t + s.theta * h, y, s.table)
    if tree.loops:
        close_loops(tree)
    copy(tree.z, s.free_z, tree.speeds)
    fastest = _search(s, t + s.theta * h, h)
    _pose(s, h)
    _warm_start(s, h)
    in_play = c.length * c.frequency**2 * h
    residual = 0.0
    attempt = 0
    while True:
        for m in range(tree.count):
            in_play = max(in_play, -p.free_velocity[3 * m])
        tolerance = _TOLERANCE * fastest + _EXACT * in_play
        if tree.count:
            form_delassus(p)
            residual = solve_contacts(p, tolerance)
            add_impulses(p, tree.z)
        call(s.respond, t, y, s.table)
        if c.search.scene.points.overflowed:
            break
        if not _join_violated(s, h, tolerance):
            if not _lessen_rebounds(s, attempt):
                break
            attempt += 1
    for m in range(tree.count):
        store(c.rows.impulse, 3 * s.members[m], load(p.impulse, 3 * m))
    return residual / max(in_play, fastest)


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
    normal_work = friction_work = 0.0
    had_impact = False
    s.remembered = 0
    for m in range(p.rows.count):
        i, impulse = load_index(s.members, m), load(p.impulse, 3 * m)
        if impulse[0] == 0 and impulse[1] == 0:
            continue
        before = load(rows.velocity_before, 3 * i)
        mean = add_scaled(scale(1 - s.theta, before), s.theta, _velocity_after(s, m))
        normal_work += impulse[0] * mean[0]
        friction_work += impulse[1] * mean[1] + impulse[2] * mean[2]
        if impulse[0] > 0 and _is_impact(s, before[0] / 2, h):
            log_event(c.log, rows, c.search.scene, t, IMPACT, i, -before[0])
        # An impact's impulse is no force, and says nothing about the next step.
        is_impact = _is_impact(s, before[0], h)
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
    call(s.finish, t, s.y, s.table)
    step_user_states(flow, s.t + h / 2, h / 2, s.y)
    if had_impact:
        fill(s.lead, s.solver.rows.speeds)
    status = TOO_MANY if s.contacts.search.scene.points.overflowed else check_bounds(s)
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
    s.lead = programs.view("lead")[: equations.velocities]
    s.node_speeds = programs.view("speeds")[1:]
    s.contact_work = programs.view("contact_work")
    s.frames = programs.view("frames")[12:]
    s.first_work = equations.state.contact_work.start
    s.theta = programs.theta
    s.anticipates = anticipates
    most = min(c.rows.capacity, _MOST_CONTACTS + np.count_nonzero(c.rows.dry_friction))
    s.solver = make_tree_solver(make_tree_rows(programs, equations.rows, int(most)))
    s.free_z = np.zeros(equations.velocities)
    s.members, s.plastic, s.remembered_key = np.zeros((3, most))
    s.remembered_force = np.zeros(3 * most)
    s.least = np.zeros(c.rows.capacity)
    return s
