"""`Nodes`: the particles and bodies as contact sees them.

Every node has a twist of six speeds here, whatever it has in the state: the world velocity of its centre of mass, and
its angular velocity in its own axes. The ground is node −1, and every array but `pose_start` can be read there.
"""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import Floats, Ints, Struct
from holonom.collision.vectors import load, norm
from holonom.equations.cartesian import Cartesian
from holonom.equations.mechanism import Mechanism
from holonom.equations.stepping import wide_nodes
from holonom.equations.topology import Components

NO_SPEED = -1  # in `speed_index`: the node can't move that way
FIXED = -1  # in `component`: the node is the ground, or is welded to it
_PLANE_SPEEDS = (0, 1, 5)  # vx, vy and wz within a twist


class Nodes(Struct):
    count: int  # without the ground
    pose_start: Ints  # (count,) where its pose starts in the Cartesian state
    speed_index: Ints  # (count, 6) where each speed of its twist lies among the Cartesian speeds, or NO_SPEED
    component: Ints  # (count,) a node that stands for all those which joints connect with this one, or FIXED
    jointed: Ints  # (count,) whether it responds to a force through the mechanism, and not as a free body
    inverse_mass: Floats  # (count, 10) 1/m in 1/kg, and the inverse inertia in its own axes in 1/(kg m²)
    radius: Floats  # (count,) turning moves the surface of its shapes by at most this times the angle, in m
    twist: Floats  # (count, 6) in m/s and rad/s. A problem in accelerations keeps their rates here


@kernel
def surface_speed(nodes: Nodes, node: int) -> float:
    """|v| + |ω| r, a bound on the speed of the surface of a node's shapes."""
    return norm(load(nodes.twist, 6 * node)) + norm(load(nodes.twist, 6 * node + 3)) * nodes.radius[node]


def with_ground(values: ArrayLike, ground: ArrayLike = 0, dtype: DTypeLike = np.float64) -> np.ndarray:
    """An array with a row for each node, which kernels may also read at node −1."""
    rows = np.asarray(values)
    return np.concatenate([np.full((1, *rows.shape[1:]), ground), rows]).astype(dtype)[1:]


def make_nodes(
    equations: Cartesian, mechanism: Mechanism, fixed: np.ndarray, radius: np.ndarray, in_joint_coordinates: bool
) -> Nodes:
    """`mechanism` is in plain numbers, and `fixed` says which nodes are welded to the ground."""
    count = equations.mechanism.node_count
    connected = Components(count)
    wide = [wide_nodes(element) for element in equations.mechanism.elements if element.stop_settings]
    jointed = equations.bound | in_joint_coordinates
    jointed[[node for nodes in wide for node in nodes]] = True
    for touched in equations.numbering.touched + wide + [ends for group in equations.parts for ends in group.coupled]:
        moving = [node for node in touched if not fixed[node]]
        for other in moving[1:]:
            connected.join(other, moving[0])
    component = np.where(fixed, FIXED, [connected.find(node) for node in range(count)])
    inverse_mass = _inverse_masses(mechanism)
    inverse_mass[fixed] = 0.0
    return Nodes(
        count=count,
        pose_start=equations.layout.position_start,
        speed_index=with_ground(_speed_indices(equations), NO_SPEED, np.int32),
        component=with_ground(component, FIXED, np.int32),
        jointed=with_ground(jointed & ~fixed, 0, np.int32),
        inverse_mass=with_ground(inverse_mass),
        radius=with_ground(radius),
        twist=with_ground(np.zeros((count, 6))),
    )


def _speed_indices(equations: Cartesian) -> np.ndarray:
    mechanism, starts = equations.mechanism, equations.layout.velocity_start
    within_twist = _PLANE_SPEEDS if mechanism.flat else range(6)
    found = np.full((mechanism.node_count, 6), NO_SPEED)
    for node in range(mechanism.node_count):
        own = range(starts[node], starts[node + 1])
        found[node, list(within_twist[: len(own)])] = own
    return found


def _inverse_masses(mechanism: Mechanism) -> np.ndarray:
    found = np.zeros((mechanism.node_count, 10))
    for row, node in zip(found, mechanism.nodes, strict=False):
        if not node.mass:
            continue
        row[0] = 1 / node.mass
        if node.kind != "body":
            continue
        if not mechanism.flat:
            row[1:] = np.linalg.pinv(node.inertia, 1e-9).ravel()
        elif node.inertia[2][2]:
            row[-1] = 1 / node.inertia[2][2]
    return found
