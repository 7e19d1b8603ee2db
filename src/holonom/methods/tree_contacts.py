"""The record of Moreau and Jean's step in joint coordinates, and the contact problem that it poses.

Of the points that collision finds and the joints' stops, only those join the problem that had a load in the last step,
or whose law the speeds would break. After a solve the others are tried again with the new speeds.
"""

import numpy as np

from holonom.codegen.kernels import call, copy, kernel
from holonom.codegen.structs import Floats, Function, Ints, shifted
from holonom.collision.vectors import Vec3, add_scaled, cross, dot, load, load_index, store
from holonom.contact.contacts import slowest_impact
from holonom.contact.rows import GRIP_FRICTION
from holonom.contact.search import store_axes
from holonom.contact.tree_rows import (
    add_point_columns,
    add_stop_columns,
    end_contact,
    relative_velocity,
)
from holonom.contact.tree_solver import TreeSolver
from holonom.methods.contact_stepper import ContactStepper
from holonom.methods.step_contacts import RECOVERY, TOUCHING, UNSEEN

VECTORIZE = "blocks"
TOLERANCE = 1e-5  # of the fastest speed in the mechanism


class TreeStepper(ContactStepper):
    prepare: Function  # the three programs of `ThetaStep`
    respond: Function
    finish: Function
    table: Floats  # that they share. Its first entry is the step, in s
    lead: Floats  # (speeds,) within the table: θ Δv of the last step
    change: Floats  # (speeds,) within the table: Δv of the last response
    catch_up: Floats  # (speeds,) within the table: `closing_change` less Δv, or zeros
    put_off: Floats  # (speeds,) within the table: `catch_up` if half of it is left to the next step, or zeros
    frames: Floats  # (nodes, 12) within the table: each node's centre of mass and axes at q*
    node_speeds: Floats  # (nodes,) within the table: a bound on the speed of each node's shapes, in m/s
    contact_work: Floats  # (1,) within the table: that of this step, in J
    first_work: int  # the index in the state of the work of impacts, which that of friction follows
    theta: float
    anticipates: int  # whether open contacts have a gap term
    solver: TreeSolver
    free_z: Floats  # (speeds,) z with no contact
    is_early: int  # whether this step has dropped gap terms, so that its speeds don't close the gaps
    undoes_overlap: int  # if so, whether it undoes a deep overlap
    closing_z: Floats  # (speeds,) if so, the z that closes the gaps
    closing_change: Floats  # (speeds,) and its Δv
    members: Ints  # (contacts,) for each contact of the problem, its index in the rows
    plastic: Floats  # (contacts,) its bₙ with no rebound, in m/s
    least: Floats  # (rows,) the least normal velocity that each row may end the step with, in m/s
    remembered: int  # the contacts that had a load in the last step
    remembered_key: Floats  # (remembered,) as in the rows
    remembered_force: Floats  # (remembered, 3) along the normal and the tangents, in N

    def place(self, t: float, y: np.ndarray) -> None:
        super().place(t, y)
        self.remembered = 0
        self.lead[:] = self.put_off[:] = 0.0


@kernel
def fastest_before(s: TreeStepper) -> float:
    """A bound on the speed of all shapes at the step's start."""
    fastest = 0.0
    for node in range(s.contacts.rows.nodes.count):
        fastest = max(fastest, s.node_speeds[node])
    return fastest


@kernel
def speed_beyond(s: TreeStepper, searched: float, h: float) -> float:
    """The same bound for the last response, if a blow has taken it far beyond the speed `searched` for. Or else 0."""
    c, twists = s.contacts, s.solver.rows.twists_after
    is_struck = False
    for m in range(s.solver.rows.count):
        is_struck |= counts_as_impact(s, c.rows.velocity_before[3 * load_index(s.members, m)], h)
    if not (is_struck and s.anticipates and c.search.scene.shapes > 0):
        return 0.0
    radius, most = c.rows.nodes.radius, 0.0
    for node in range(c.rows.nodes.count):
        spin = load(twists, 6 * node)
        velocity = add_scaled(load(twists, 6 * node + 3), 1.0, cross(spin, load(s.frames, 12 * node)))
        most = max(most, 2 * (dot(velocity, velocity) + radius[node] * radius[node] * dot(spin, spin)))
    # The bound is up to √2 times the true speed.
    covered = 1.5 * searched * h + UNSEEN * c.length
    return np.sqrt(most) if most * h * h > covered * covered else 0.0


@kernel
def find_near_points(s: TreeStepper, t: float, h: float, fastest: float) -> None:
    """Find the points that could close within the step, if no shape is faster than this."""
    c = s.contacts
    search, nodes = c.search, c.rows.nodes.count
    if search.scene.shapes > 0:
        # A blow on one limb may swing another one.
        margin = c.length * (2 * (c.frequency * h) ** 2 + 1e-3) + h * fastest
        for node in range(nodes):
            search.travel[node] = margin if s.solver.rows.last_speed[node] >= 0 else 0.0
        call(search.scene, t, s.frames, search.travel)
    c.rows.count = c.rows.stops + search.scene.points.count
    c.rows.duration = h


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
    return min(RECOVERY * max(-gap - touching, 0.0) / (2 * s.theta * h), c.length * c.frequency)


@kernel
def counts_as_impact(s: TreeStepper, before: float, h: float) -> bool:
    return before < -slowest_impact(s.contacts, h)


@kernel
def _rebound(s: TreeStepper, i: int, before: float, h: float) -> float:
    """The normal velocity that Newton's law asks of row i, or −∞ if it doesn't bounce in this step."""
    rows = s.contacts.rows
    if rows.restitution[i] == 0:
        return -np.inf
    closes = not s.anticipates or (counts_as_impact(s, before, h) and rows.gap[i] + h * before < 0)
    return -rows.restitution[i] * before if closes else -np.inf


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
        rows.friction[i] = GRIP_FRICTION if rows.grips[i] and counts_as_impact(s, before[0], h) else 0.0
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
    s.plastic[m] = free[0] - s.least[i]
    least = max(s.least[i], _rebound(s, i, before[0], h))
    store(p.free_velocity, 3 * m, (free[0] - least, free[1], free[2]))
    store(p.impulse, 3 * m, (0.0, 0.0, 0.0))
    p.friction[m] = rows.friction[i]
    p.dry_friction[m] = h * rows.dry_friction[i]
    store(rows.velocity_before, 3 * i, before)
    rows.active[i] = True
    s.members[m] = i


@kernel
def pose_problem(s: TreeStepper, h: float) -> None:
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
def warm_start(s: TreeStepper, h: float) -> None:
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
def join_violated(s: TreeStepper, h: float, tolerance: float) -> bool:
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
def velocity_after(s: TreeStepper, m: int) -> Vec3:
    i = load_index(s.members, m)
    rows, t = s.contacts.rows, s.solver.rows
    if i < rows.stops:
        slip = load(s.solver.velocity, load_index(t.start, m))
        size = t.start[m + 1] - t.start[m]
        return t.stops_after[i], slip[1] if size > 1 else 0.0, slip[2] if size > 2 else 0.0
    moving, axes = _point_velocity(s, t.twists_after, i - rows.stops), shifted(rows.axes, 9 * i)
    return dot(moving, load(axes, 0)), dot(moving, load(axes, 3)), dot(moving, load(axes, 6))


@kernel
def _complete_impacts(s: TreeStepper, h: float) -> bool:
    """Take each plastic impact whole, where a gap term has left a part of it to the next step. Returns whether any.

    With friction, two parts don't add up to the whole, however short the step.
    """
    p, rows = s.solver, s.contacts.rows
    has_friction = False
    for m in range(p.rows.count):
        has_friction |= p.impulse[3 * m + 1] != 0 and p.friction[m] > 0
    if not has_friction:
        return False
    found = False
    for m in range(p.rows.count):
        i = load_index(s.members, m)
        is_partial = s.least[i] < 0 and p.impulse[3 * m] > 0 and rows.restitution[i] == 0
        if is_partial and counts_as_impact(s, rows.velocity_before[3 * i], h):
            p.free_velocity[3 * m] += s.least[i]
            s.plastic[m] += s.least[i]
            s.least[i] = 0.0
            found = True
    return found


@kernel
def _undoes_overlap_fast(s: TreeStepper, h: float) -> bool:
    """Whether a contact pushes out of an overlap at the speed of an impact, which would throw the bodies apart."""
    p = s.solver
    is_fast = False
    for m in range(p.rows.count):
        is_fast |= p.impulse[3 * m] > 0 and counts_as_impact(s, -s.least[s.members[m]], h)
    return is_fast


@kernel
def _leave_overlaps(s: TreeStepper, h: float) -> None:
    """Ask of the rows in an overlap only that they go no deeper."""
    p, rows = s.solver, s.contacts.rows
    for m in range(p.rows.count):
        i = load_index(s.members, m)
        if s.least[i] > 0:
            s.plastic[m] += s.least[i]
            p.free_velocity[3 * m] = s.plastic[m] - max(_rebound(s, i, rows.velocity_before[3 * i], h), 0.0)
    for i in range(rows.count):
        s.least[i] = min(s.least[i], 0.0)


@kernel
def drop_gap_terms(s: TreeStepper, h: float) -> bool:
    """Pose the problem anew, where the speeds that close the gaps are fit only to move the positions.

    Returns whether it must be solved again.
    """
    s.undoes_overlap = _undoes_overlap_fast(s, h)
    is_needed = _complete_impacts(s, h) or s.undoes_overlap != 0
    if is_needed:
        _leave_overlaps(s, h)
    return is_needed


@kernel
def lessen_rebounds(s: TreeStepper, attempt: int) -> bool:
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
        work += p.impulse[3 * m] * (before + velocity_after(s, m)[0])
        in_play += p.impulse[3 * m] * abs(before)
    if work <= 100 * TOLERANCE * in_play:
        return False
    share = 0.5 if attempt < 3 else 0.0
    for m in range(p.rows.count):
        p.free_velocity[3 * m] = s.plastic[m] + share * (p.free_velocity[3 * m] - s.plastic[m])
    return True
