"""`TreeRows`: the contacts of one step in joint coordinates, as the columns of Y = D^−½ L⁻ᵀ Jᵀ.

A contact's columns are zero but on its bodies' ways to the root. With Δv = L⁻¹ D^−½ z, its velocity is u⁻ + Yᵀ z, an
impulse adds Y λ to z, and the Delassus matrix is W = Yᵀ Y. The rows that close loops are orthonormalised, and taken out
of z and of every column, so that they hold exactly and the contact solver never sees them.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import Floats, Ints, Struct, aligned, shifted
from holonom.collision.vectors import Vec3, add_scaled, cross, dot, load, load_index
from holonom.contact.nodes import with_ground
from holonom.linalg.quads import add_quad, load_quad, scale_quad, store_quad
from holonom.linalg.tree_factors import NO_PARENT
from holonom.system.theta_step import ThetaStep

_DEPENDENT = 1e-18  # a loop's row is dropped if those before it leave less than this of its square
_NO_MOTION = 1e-18  # a tangent is dropped if its square is less than this of the contact's


class TreeRows(Struct):
    """There are n speeds. Arrays over the nodes can be read at the ground, which is node −1."""

    speeds: int  # n
    carrier: Ints  # (n,) the speed before each on the way to the ground, or NO_PARENT
    parent: Ints  # (n,) the same in the elimination tree of L, whose ways may be longer
    last_speed: Ints  # (nodes,) the outermost speed that moves each node, or NO_PARENT
    factor_start: Ints  # (n + 1,) where each row of L starts in the next two
    factor_column: Ints
    factors: Floats  # L without its ones and zeros
    inverse_roots: Floats  # (n,) D^−½, in 1/√kg
    axes: Floats  # (n, 6) the twist for a unit of each speed: the spin, and the velocity at the world's origin
    z: Floats  # (n,) in √kg m/s
    twists_before: Floats  # (nodes, 6) as the axes are, at the step's first speeds
    twists_after: Floats  # (nodes, 6) at the speeds that z gives
    stop_gaps: Floats  # (stops,) in m or rad
    stops_before: Floats  # (stops, 3) u⁻ of each stop
    stops_after: Floats  # (stops,) its normal velocity at the speeds that z gives
    stop_start: Ints  # (stops + 1,) where each stop starts in the next two
    stop_support: Ints  # the speeds at which its columns aren't zero
    stop_jacobians: Floats  # for each of those, the three entries of J
    loops: int  # the rows of loops and motions
    loop_rows: Floats  # (loops, n) D^−½ L⁻ᵀ Gᵀ, and then orthonormal
    loop_sides: Floats  # (loops,) what each of those times z must be

    most: int  # contacts that there is room for
    count: int  # contacts
    stride: int  # the distance between the rows of Y
    columns: Floats  # (n, stride) Y
    start: Ints  # (count + 1,) each contact's first column. It has its normal, and up to two tangents
    support_size: Ints  # (count,)
    support: Ints  # (most, n) the speeds at which each contact's columns aren't zero, from the last to the first
    mobility: Floats  # (count,) the trace of its block of W before loops are taken out, in 1/kg


def _packed(lists: Sequence[Sequence[int]]) -> tuple[np.ndarray, np.ndarray]:
    return np.cumsum([0, *map(len, lists)]), np.array([*itertools.chain(*lists)], int)


def make_tree_rows(step: ThetaStep, loops: int, most: int) -> TreeRows:
    speeds = len(step.parents)
    t = TreeRows(speeds=speeds, loops=loops, most=most, stride=4 * ((3 * most + 7) // 4))
    t.carrier, t.parent = np.array(step.carriers), np.array(step.parents)
    t.last_speed = with_ground(step.last_speeds, NO_PARENT, np.int32)
    t.factor_start, t.factor_column = _packed(step.factor_columns)
    t.stop_start, t.stop_support = _packed(step.stop_supports)
    shared = ("factors", "inverse_roots", "axes", "z", "loop_rows", "loop_sides")
    for name in (*shared, "stop_gaps", "stops_before", "stops_after", "stop_jacobians"):
        setattr(t, name, step.view(name))
    t.twists_before, t.twists_after = (step.view(name)[6:] for name in ("twists_before", "twists_after"))
    t.columns = aligned(speeds * t.stride)
    t.start, t.support_size, t.mobility = np.zeros((3, most + 1))
    t.support = np.zeros(most * speeds)
    return t


@kernel
def relative_velocity(twists: Floats, first: int, second: int, on_first: Vec3, on_second: Vec3) -> Vec3:
    """Of a point on the second node against one on the first, in the world."""
    own = add_scaled(load(twists, 6 * second + 3), 1.0, cross(load(twists, 6 * second), on_second))
    other = add_scaled(load(twists, 6 * first + 3), 1.0, cross(load(twists, 6 * first), on_first))
    return add_scaled(own, -1.0, other)


@kernel
def _product(a: Floats, b: Floats, size: int) -> float:
    total = 0.0
    for k in range(size):
        total += a[k] * b[k]
    return total


@kernel
def close_loops(t: TreeRows) -> None:
    """Modified Gram-Schmidt on the loops' rows, and then the least change of z that meets them."""
    n = t.speeds
    for i in range(t.loops):
        row = shifted(t.loop_rows, n * i)
        whole = _product(row, row, n)
        for j in range(i):
            earlier = shifted(t.loop_rows, n * j)
            shared = _product(row, earlier, n)
            t.loop_sides[i] -= shared * t.loop_sides[j]
            for k in range(n):
                row[k] -= shared * earlier[k]
        left = _product(row, row, n)
        factor = 1 / np.sqrt(left) if left > _DEPENDENT * whole else 0.0
        t.loop_sides[i] *= factor
        missing = t.loop_sides[i] - factor * _product(row, t.z, n)
        for k in range(n):
            row[k] *= factor
            t.z[k] += missing * row[k]


@kernel
def _begin_contact(t: TreeRows) -> Floats:
    """Clear the next four columns of Y, and return them."""
    own = shifted(t.columns, load_index(t.start, t.count))
    stride = t.stride
    for k in range(t.speeds):
        store_quad(own, k * stride, (0.0, 0.0, 0.0, 0.0))
    return own


@kernel
def _add_node(t: TreeRows, own: Floats, node: int, point: Vec3, sign: float, directions: Floats) -> None:
    """Jᵀ += ± [point × d, d] · axis, for each direction d and each speed that moves the node."""
    normal, along, across = load(directions, 0), load(directions, 3), load(directions, 6)
    moments = (cross(point, normal), cross(point, along), cross(point, across))
    x = scale_quad(sign, (normal[0], along[0], across[0], 0.0))
    y = scale_quad(sign, (normal[1], along[1], across[1], 0.0))
    z = scale_quad(sign, (normal[2], along[2], across[2], 0.0))
    about_x = scale_quad(sign, (moments[0][0], moments[1][0], moments[2][0], 0.0))
    about_y = scale_quad(sign, (moments[0][1], moments[1][1], moments[2][1], 0.0))
    about_z = scale_quad(sign, (moments[0][2], moments[1][2], moments[2][2], 0.0))
    k = load_index(t.last_speed, node)
    while k != NO_PARENT:
        axis = shifted(t.axes, 6 * k)
        entry = load_quad(own, k * t.stride)
        entry = add_quad(add_quad(add_quad(entry, axis[0], about_x), axis[1], about_y), axis[2], about_z)
        entry = add_quad(add_quad(add_quad(entry, axis[3], x), axis[4], y), axis[5], z)
        store_quad(own, k * t.stride, entry)
        k = load_index(t.carrier, k)


@kernel
def add_point_columns(t: TreeRows, first: int, second: int, on_first: Vec3, on_second: Vec3, axes: Floats) -> None:
    """Write Jᵀ of a contact between two nodes. `end_contact` goes on from there."""
    own = _begin_contact(t)
    if t.last_speed[first] != NO_PARENT:
        _add_node(t, own, first, on_first, -1.0, axes)
    if t.last_speed[second] != NO_PARENT:
        _add_node(t, own, second, on_second, 1.0, axes)
    support, size = shifted(t.support, t.count * t.speeds), 0
    a, b = load_index(t.last_speed, first), load_index(t.last_speed, second)
    while max(a, b) != NO_PARENT:
        k = max(a, b)
        support[size] = k
        size += 1
        if a == k:
            a = load_index(t.parent, k)
        if b == k:
            b = load_index(t.parent, k)
    t.support_size[t.count] = size


@kernel
def add_stop_columns(t: TreeRows, stop: int) -> None:
    """Write Jᵀ of a stop. `end_contact` goes on from there."""
    own = _begin_contact(t)
    first, support = load_index(t.stop_start, stop), shifted(t.support, t.count * t.speeds)
    size = t.stop_start[stop + 1] - first
    for m in range(size):
        support[m] = t.stop_support[first + m]
        entry = load(t.stop_jacobians, 3 * (first + m))
        store_quad(own, support[m] * t.stride, (entry[0], entry[1], entry[2], 0.0))
    t.support_size[t.count] = size


@kernel
def _take_out_loops(t: TreeRows, own: Floats) -> None:
    n, stride = t.speeds, t.stride
    for i in range(t.loops):
        row = shifted(t.loop_rows, n * i)
        shared = (0.0, 0.0, 0.0, 0.0)
        for k in range(n):
            shared = add_quad(shared, row[k], load_quad(own, k * stride))
        for k in range(n):
            store_quad(own, k * stride, add_quad(load_quad(own, k * stride), -row[k], shared))
    for k in range(n):
        t.support[t.count * n + k] = n - 1 - k
    t.support_size[t.count] = n


@kernel
def end_contact(t: TreeRows, has_friction: bool, slip: Vec3) -> Vec3:
    """Turn Jᵀ into Y, keep the columns that the contact needs, and return Yᵀ z. `slip` is its u⁻."""
    own, stride = shifted(t.columns, load_index(t.start, t.count)), t.stride
    support = shifted(t.support, t.count * t.speeds)
    factors, factor_start, factor_column = t.factors, t.factor_start, t.factor_column
    change = squares = (0.0, 0.0, 0.0, 0.0)
    for m in range(t.support_size[t.count]):
        k = load_index(support, m)
        entry = load_quad(own, k * stride)
        for at in range(factor_start[k], factor_start[k + 1]):
            place = factor_column[at] * stride
            store_quad(own, place, add_quad(load_quad(own, place), -factors[at], entry))
        entry = scale_quad(t.inverse_roots[k], entry)
        store_quad(own, k * stride, entry)
        change = add_quad(change, t.z[k], entry)
        squares = add_quad(squares, 1.0, (entry[0] ** 2, entry[1] ** 2, entry[2] ** 2, entry[3] ** 2))
    if t.loops:
        _take_out_loops(t, own)
    t.mobility[t.count] = mobility = squares[0] + squares[1] + squares[2]
    # Friction does nothing along a tangent in which the mechanism can't move, as across the plane of a plane robot.
    is_plane = squares[2] <= _NO_MOTION * mobility and slip[2] ** 2 <= _NO_MOTION * dot(slip, slip)
    size = 1
    if has_friction:
        size = 2 if is_plane else 3
    t.start[t.count + 1] = t.start[t.count] + size
    t.count += 1
    return change[0], change[1], change[2]
