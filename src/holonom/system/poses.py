"""Poses of nodes in a state vector, and whole limbs moved rigidly about the joints that carry them."""

from collections.abc import Mapping, Sequence

import numpy as np

from holonom.equations.layout import Layout
from holonom.equations.mechanism import Mechanism
from holonom.equations.topology import Components
from holonom.linalg import algebra as alg
from holonom.linalg.pose import Pose
from holonom.parts.element import GROUND_INDEX, Element
from holonom.parts.joints.kind import Freedom


def written_state(mechanism: Mechanism, layout: Layout) -> np.ndarray:
    """The state in the pose as written, at rest."""
    y = np.zeros(layout.size)
    poses = [Pose(node.to_world(node.center), node.quaternion, node.angle) for node in mechanism.nodes[:-1]]
    write_poses(layout, poses, y)
    y[layout.state.user_states] = mechanism.state_starts
    return y


def read_poses(layout: Layout, y: np.ndarray) -> list[Pose]:
    """The pose of each node's centre of mass, and last the ground's."""
    values = y.tolist()
    size = layout.dimensions
    poses = []
    for start, is_body in zip(layout.position_start.tolist(), layout.is_body.tolist(), strict=False):
        point = alg.pad(tuple(values[start : start + size]))
        if not is_body:
            poses.append(Pose(point))
        elif size == 2:
            angle = values[start + 2]
            poses.append(Pose(point, alg.turn(alg.IDENTITY[2], angle), angle))
        else:
            poses.append(Pose(point, tuple(values[start + 3 : start + 7])))
    return [*poses, Pose()]


def write_poses(layout: Layout, poses: Sequence[Pose], y: np.ndarray) -> None:
    values: list[float] = []
    for pose, is_body in zip(poses, layout.is_body.tolist(), strict=False):
        values += pose.point[: layout.dimensions]
        if is_body:
            values += (pose.angle,) if layout.dimensions == 2 else pose.quaternion
    y[layout.state.positions] = values


def difference(layout: Layout, y: np.ndarray, base: np.ndarray) -> np.ndarray:
    """y ⊖ base: the move along each speed that leads from one pose to the other."""
    if layout.dimensions == 2:
        return y[layout.state.positions] - base[layout.state.positions]
    move = np.zeros(layout.velocities)
    source = layout.position_start[:-1, None] + np.arange(3)
    target = layout.velocity_start[:-1, None] + np.arange(3)
    move[target] = y[source] - base[source]
    attitudes = layout.position_start[:-1][layout.is_body] + 3 + np.arange(4)[:, None]
    turn = np.array(alg.compose(alg.conjugate(tuple(base[attitudes])), tuple(y[attitudes])))
    sine = np.linalg.norm(turn[1:], axis=0) + 1e-200
    move[target[layout.is_body] + 3] = (turn[1:] * np.copysign(2 * np.arctan2(sine, abs(turn[0])) / sine, turn[0])).T
    return move


def carry_limbs(
    mechanism: Mechanism,
    before: list[Pose],
    now: list[Pose],
    clusters: Components,
    bridges: Sequence[Element],
    moves: Mapping[str, float],
) -> list[Pose]:
    """Poses in which each bridge joint is as it was `before`, plus its move. A cluster keeps the shape it has `now`."""
    members: dict[int, list[int]] = {}
    for node in range(GROUND_INDEX, len(now) - 1):
        members.setdefault(clusters.find(node), []).append(node)
    onward: dict[int, list[tuple[Element, int]]] = {cluster: [] for cluster in members}
    for joint in bridges:
        for side in (0, 1):
            onward[clusters.find(joint.nodes[side])].append((joint, side))
    poses = list(now)
    placed = set()
    for root in map(clusters.find, mechanism.roots):
        if root in placed:
            continue
        placed.add(root)
        queue = [root]
        for cluster in queue:
            for joint, side in onward[cluster]:
                parent, child = joint.nodes[side], joint.nodes[1 - side]
                if (limb := clusters.find(child)) in placed:
                    continue
                amount = moves.get(joint.name, 0.0)
                # Seen from the joint's second node, the first moves the opposite way.
                move = _joint_motion(mechanism, joint, before[joint.nodes[0]], amount if side == 0 else -amount)
                carry = poses[parent] @ before[parent].inverse() @ move @ before[child] @ now[child].inverse()
                for node in members[limb]:
                    poses[node] = carry @ now[node]
                placed.add(limb)
                queue.append(limb)
    return poses


def own_freedom(mechanism: Mechanism, joint: Element) -> Freedom | None:
    """The one slide or turn that a joint's position measures. None if its kind gives its motion only by rows."""
    freedoms = joint.joint.freedoms(joint, mechanism.flat)
    return freedoms[0] if freedoms and len(freedoms) == 1 else None


def _joint_motion(mechanism: Mechanism, joint: Element, first: Pose, amount: float) -> Pose:
    """What a change of the joint's position does to its second body, in world axes."""
    if amount == 0:
        return Pose()
    freedom = own_freedom(mechanism, joint)
    assert freedom is not None
    axis = first.turned(mechanism.nodes[joint.nodes[0]].direction(freedom.axis))
    if freedom.motion == "slide":
        return Pose(alg.scale(amount, axis))
    pivot = Pose(first.moved(joint.arms[0]))
    slide = alg.scale(amount * freedom.lead, axis)
    return pivot @ Pose(slide, alg.turn(axis, amount), amount * axis[2]) @ pivot.inverse()
