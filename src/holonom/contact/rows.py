"""`Rows`: the contacts at one state, each as three rows on the twists of two nodes.

A contact point, a limit, a rope and dry friction in a joint are all contacts. The first row is the normal, and the
other two are tangents. With the twists v, a contact's velocity is u = J v + u₀. The units below are those of a point;
a stop on an angle has rad and N m in place of m and N.

A wide stop, such as a rope over pulleys, acts on any number of nodes. Its J is in `wide_jacobian`, and its `second` is
any one of those nodes that moves, which ties it to their island.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import Floats, Ints, Struct, shifted
from holonom.collision.vectors import Vec3, add_scaled, load, scale, store
from holonom.contact.nodes import NO_SPEED, Nodes

GRIP_FRICTION = 1e6  # the coefficient of a rope that grips, as it snaps taut


class Rows(Struct):
    nodes: Nodes
    capacity: int  # the contacts that the arrays have room for
    count: int
    stops: int  # the first so many are the joints' stops, and the rest are the scene's points in their order
    first: Ints  # (count,) the node that a positive impulse pushes against the normal
    second: Ints  # (count,) the node that it pushes along the normal
    key: Floats  # (count,) a whole number that stays the same from step to step
    gap: Floats  # (count,) negative in an overlap, in m
    axes: Floats  # (count, 3, 3) the normal and the two tangents, in the world
    jacobian: Floats  # (count, 3, 2, 6) J, for each row and each of the two nodes
    velocity_at_rest: Floats  # (count, 3) u₀, in m/s
    friction: Floats  # (count,) Coulomb's coefficient μ
    restitution: Floats  # (count,) the coefficient e
    dry_friction: Floats  # (count,) friction that doesn't depend on the normal force, in N
    dry_impulse: Floats  # (count,) the same for an impact, in which only a bearing has any, in N s
    grips: Ints  # (stops,) whether it is a rope that grips
    wide_start: Ints  # (stops + 1,) where each stop starts in the next two
    wide_node: Ints
    wide_jacobian: Floats  # (entries, 3, 6) J on that node's twist
    # A method poses its problem in these. The solver applies Coulomb's law to J v + offset, and gives `impulse`.
    active: Ints  # (count,) whether it takes part
    offset: Floats  # (count, 3) in m/s
    velocity_before: Floats  # (count, 3) u before the step or the impact, in m/s
    duration: float  # an impulse over this is a force, in s. It is 0 in an impact, and 1 in a problem in accelerations
    impulse: Floats  # (count, 3) λ, in N s


class JointStop(NamedTuple):
    joint: str
    nodes: tuple[int, ...]
    restitution: float
    dry_friction: float
    grips: bool
    wide_nodes: Sequence[int] = ()


def make_rows(nodes: Nodes, stops: Sequence[JointStop], points: int) -> Rows:
    """With room for the stops, and so many contact points."""
    capacity = len(stops) + points
    rows = Rows(nodes=nodes, capacity=capacity, stops=len(stops), grips=[stop.grips for stop in stops])
    for name in ("first", "second", "key", "gap", "friction", "restitution", "dry_friction", "dry_impulse", "active"):
        setattr(rows, name, np.zeros(capacity))
    for name in ("velocity_at_rest", "offset", "velocity_before", "impulse"):
        setattr(rows, name, np.zeros(3 * capacity))
    rows.axes = np.zeros(9 * capacity)
    rows.jacobian = np.zeros(36 * capacity)
    rows.wide_start = np.cumsum([0, *(len(stop.wide_nodes) for stop in stops)])
    rows.wide_node = np.array([node for stop in stops for node in stop.wide_nodes], int)
    rows.wide_jacobian = np.zeros(18 * len(rows.wide_node))
    for i, stop in enumerate(stops):
        rows.first[i], rows.second[i] = stop.nodes
        rows.key[i] = i
        rows.restitution[i] = stop.restitution
        rows.dry_friction[i] = stop.dry_friction
        rows.axes[9 * i : 9 * i + 9] = np.eye(3).ravel()
    return rows


@kernel
def wide_entries(rows: Rows, i: int) -> tuple[int, int]:
    """The range of contact i in `wide_node`, which is empty unless it is a wide stop."""
    if i < rows.stops:
        return int(rows.wide_start[i]), int(rows.wide_start[i + 1])
    return 0, 0


@kernel
def _wide_velocity(rows: Rows, i: int, row: int) -> float:
    total = 0.0
    for entry in range(rows.wide_start[i], rows.wide_start[i + 1]):
        for k in range(6):
            total += rows.wide_jacobian[18 * entry + 6 * row + k] * rows.nodes.twist[6 * rows.wide_node[entry] + k]
    return total


@kernel
def _wide_velocities(rows: Rows, i: int) -> Vec3:
    return _wide_velocity(rows, i, 0), _wide_velocity(rows, i, 1), _wide_velocity(rows, i, 2)


@kernel
def row_product(row: Floats, first: Floats, second: Floats) -> float:
    """A row of twelve times two twists. The even and the odd terms are summed apart, so that they share vectors."""
    even = row[0] * first[0] + row[2] * first[2] + row[4] * first[4]
    odd = row[1] * first[1] + row[3] * first[3] + row[5] * first[5]
    even += row[6] * second[0] + row[8] * second[2] + row[10] * second[4]
    odd += row[7] * second[1] + row[9] * second[3] + row[11] * second[5]
    return even + odd


@kernel
def row_velocity(rows: Rows, i: int, row: int) -> float:
    """J v for one row of contact i."""
    jacobian = shifted(rows.jacobian, 36 * i + 12 * row)
    first_twist = shifted(rows.nodes.twist, 6 * rows.first[i])
    second_twist = shifted(rows.nodes.twist, 6 * rows.second[i])
    total = row_product(jacobian, first_twist, second_twist)
    return total + _wide_velocity(rows, i, row) if i < rows.stops else total


@kernel
def velocity(rows: Rows, i: int) -> Vec3:
    """u = J v + u₀."""
    jacobian, twist = shifted(rows.jacobian, 36 * i), rows.nodes.twist
    first, second = shifted(twist, 6 * rows.first[i]), shifted(twist, 6 * rows.second[i])
    along, across = row_product(shifted(jacobian, 12), first, second), row_product(shifted(jacobian, 24), first, second)
    moving = (row_product(jacobian, first, second), along, across)
    if i < rows.stops:
        moving = add_scaled(moving, 1.0, _wide_velocities(rows, i))
    return add_scaled(load(rows.velocity_at_rest, 3 * i), 1.0, moving)


@kernel
def keep_velocities(rows: Rows) -> None:
    """The present velocities become those before the step or the impact."""
    for i in range(rows.count):
        store(rows.velocity_before, 3 * i, velocity(rows, i))


@kernel
def in_world(rows: Rows, i: int, a: Vec3) -> Vec3:
    """a₀ n + a₁ t₁ + a₂ t₂, with the normal and the tangents of contact i."""
    axes = shifted(rows.axes, 9 * i)
    return add_scaled(add_scaled(scale(a[0], load(axes, 0)), a[1], load(axes, 3)), a[2], load(axes, 6))


@kernel
def add_generalized_force(rows: Rows, i: int, force: Vec3, target: Floats) -> None:
    """target += Jᵀ force, along the Cartesian speeds."""
    for side in range(2):
        node = rows.first[i] if side == 0 else rows.second[i]
        jacobian, speed_index = shifted(rows.jacobian, 36 * i + 6 * side), shifted(rows.nodes.speed_index, 6 * node)
        for k in range(6):
            at = speed_index[k]
            if at != NO_SPEED:
                target[at] += jacobian[k] * force[0] + jacobian[12 + k] * force[1] + jacobian[24 + k] * force[2]
    start, end = wide_entries(rows, i)
    for entry in range(start, end):
        jacobian = shifted(rows.wide_jacobian, 18 * entry)
        for k in range(6):
            at = rows.nodes.speed_index[6 * rows.wide_node[entry] + k]
            if at != NO_SPEED:
                target[at] += jacobian[k] * force[0] + jacobian[6 + k] * force[1] + jacobian[12 + k] * force[2]


@kernel
def carries_load(rows: Rows, i: int) -> bool:
    return rows.active[i] != 0 and (rows.impulse[3 * i] != 0 or rows.dry_friction[i] != 0)


@kernel
def struck_contacts(rows: Rows) -> int:
    """How many contacts have an impulse that is more than rounding beside the largest."""
    largest = 0.0
    for i in range(rows.count):
        if rows.active[i]:
            largest = max(largest, rows.impulse[3 * i])
    struck = 0
    for i in range(rows.count):
        if rows.active[i] and rows.impulse[3 * i] > 1e-9 * largest:
            struck += 1
    return struck


@kernel
def require_normal_velocity(rows: Rows, i: int, least: float, is_impact: bool) -> None:
    """Pose contact i as uₙ ≥ least. A rope that grips has friction only in an impact."""
    store(rows.offset, 3 * i, load(rows.velocity_at_rest, 3 * i))
    rows.offset[3 * i] -= least
    if i < rows.stops:
        rows.friction[i] = GRIP_FRICTION if rows.grips[i] and is_impact else 0.0
