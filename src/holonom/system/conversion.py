"""States between Cartesian and joint coordinates."""

import itertools
import math

import numpy as np

from holonom.equations.joint_space import closing_hinges
from holonom.equations.kinematics import Ground, Motion, Moving
from holonom.equations.layout import Layout
from holonom.equations.links import Link
from holonom.equations.state import indices as state_indices
from holonom.equations.tree import Tree
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.linalg.pose import Pose
from holonom.system.poses import read_poses


class Conversion:
    """For a tree of plain numbers, and the Cartesian layout of the same mechanism."""

    def __init__(self, tree: Tree, layout: Layout) -> None:
        self.tree, self.layout, self.flat = tree, layout, layout.dimensions == 2
        self._extra = [*state_indices(layout.state.user_states), *state_indices(layout.state.work)]
        self._extra += [layout.state.angle_of[name] for name in closing_hinges(tree, layout)]

    def to_cartesian(self, y: np.ndarray) -> np.ndarray:
        tree, layout, values = self.tree, self.layout, y.tolist()
        motion, state = Motion(tree, values, values[tree.positions :]), np.zeros(layout.size)
        poses = [motion.center(i) + (motion.attitude(i) if turns else ()) for i, turns in enumerate(layout.is_body)]
        state[layout.state.motion] = list(itertools.chain(*poses, *map(motion.twist, range(len(poses)))))
        state[self._extra] = y[tree.positions + tree.velocities :]
        for name in layout.state.angle_of.keys() & tree.scalar.keys():
            state[layout.state.angle_of[name]] = y[tree.scalar[name].q]
        return state

    def from_cartesian(self, state: np.ndarray) -> np.ndarray:
        tree, poses = self.tree, read_poses(self.layout, state)
        q, v = [1.0] * tree.positions, [0.0] * tree.velocities
        motion = Motion(tree, q, v)
        for node, group in itertools.groupby(enumerate(tree.links), lambda entry: entry[1].node):
            indices, links = zip(*group, strict=True)
            parent = motion.link(links[0].parent)
            self._find_positions(links, parent, poses[node], state, q)
            self._find_speeds(motion, indices, state, q, v)
            motion.carrier(node, "rotation", "origin", "quaternion", "angle")
        return np.concatenate([q, v, state[self._extra]])

    def _find_positions(
        self, links: tuple[Link, ...], parent: Moving | Ground, pose: Pose, state: np.ndarray, q: list[float]
    ) -> None:
        """Those of the links of one joint, from the pose of the node that it carries."""
        index = links[0].node
        node = self.tree.mechanism.nodes[index]
        own_turn = alg.compose(pose.quaternion, alg.conjugate(node.quaternion))  # from the pose as written
        turn = alg.compose(alg.conjugate(parent.quaternion), own_turn)
        if any(link.kind == "slide" for link in links):
            point = alg.sub(pose.point, alg.apply(alg.rotation_of(own_turn), self.tree.center[index]))
            reach = alg.unapply(alg.rotation_of(parent.quaternion), alg.sub(point, parent.joint_point))
            _find_slides(links, reach, turn, q)
        turning = [link for link in links if link.kind != "slide"]
        for link, following in itertools.zip_longest(turning, turning[1:]):
            if link.kind == "ball":
                q[link.q : link.q + 4] = turn
            elif self.flat:
                q[link.q] = link.axis[2] * (pose.angle - node.angle - parent.angle)
            elif link.joint is not None:
                q[link.q] = float(state[self.layout.state.angle_of[link.joint]])
            elif following is None:
                q[link.q] = 2 * math.atan2(alg.dot(link.axis, turn[1:]), turn[0])
            else:
                # The first of two turns is the one that brings the second axis where it is.
                was = alg.cross(link.axis, following.axis)
                now = alg.cross(link.axis, alg.apply(alg.rotation_of(turn), following.axis))
                q[link.q] = math.atan2(alg.dot(link.axis, alg.cross(was, now)), alg.dot(was, now))
                turn = alg.compose(alg.turn(link.axis, -q[link.q]), turn)

    def _find_speeds(
        self, motion: Motion, indices: tuple[int, ...], state: np.ndarray, q: list[float], v: list[float]
    ) -> None:
        """A node's twist is linear in the speeds of the joint that carries it."""
        links = [self.tree.links[i] for i in indices]
        node, first, end = links[0].node, links[0].v, links[-1].speeds.stop

        def twist(speeds: np.ndarray) -> np.ndarray:
            v[first:end] = speeds.tolist()
            for i, link in zip(indices, links, strict=True):
                motion.links[i] = Moving(link, self.tree.frames[i], motion.link(link.parent), q, v)
            return np.array(motion.twist(node))

        carried = twist(np.zeros(end - first))
        slopes = np.array([twist(unit) - carried for unit in np.eye(end - first)]).T
        wanted = state[self.layout.twist(node).index :][: len(carried)]
        twist(np.linalg.lstsq(slopes, wanted - carried)[0])


def _find_slides(links: tuple[Link, ...], reach: Vec, turn: Vec, q: list[float]) -> None:
    """`reach` leads from the parent's joint to this one, and `turn` is the joint's own. Slides come first or last."""
    travel = alg.sub(reach, links[0].offset)
    if links[0].kind != "slide":
        travel = alg.unapply(alg.rotation_of(turn), travel)
    for link in links[1:]:
        travel = alg.sub(travel, link.offset)
    slides = [link for link in links if link.kind == "slide"]
    axes = np.array([link.axis for link in slides])
    for link, position in zip(slides, np.linalg.solve(axes @ axes.T, axes @ travel).tolist(), strict=True):
        q[link.q] = position
