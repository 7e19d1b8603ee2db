"""The coordinates of a joint with several freedoms, worked out from the Cartesian state of its two sides."""

import itertools
from typing import NamedTuple

import casadi as ca
import numpy as np

from holonom.codegen.program import Reader, column, entries
from holonom.codegen.symbols import Scalar
from holonom.equations.layout import Layout
from holonom.equations.links import Link
from holonom.equations.tree import Tree
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.parts.element import GROUND_INDEX


class _Side(NamedTuple):
    """A link at the state, in symbols."""

    point: Vec = alg.ZERO  # where its joint is, in m
    turn: Vec = alg.NO_TURN  # the quaternion from the pose as written
    angle: Scalar = 0.0  # the same in a plane model, in rad
    symbols: Vec = ()  # the positions of the state that these depend on
    rates: Vec = ()  # of those


def freedoms_between(tree: Tree, layout: Layout, links: list[Link], reader: Reader) -> Vec:
    """The positions and then the speeds of one joint's links. Turns in 3D are known only up to whole ones."""
    above = links[0].parent
    parent = _Side() if above == GROUND_INDEX else _side(tree, layout, tree.links[above].node, reader)
    child = _side(tree, layout, links[0].node, reader)
    turn = alg.compose(alg.conjugate(parent.turn), child.turn)
    reach = alg.unapply(alg.rotation_of(parent.turn), alg.sub(child.point, parent.point))
    slides = iter(_slides(links, reach, turn))
    turning = [link for link in links if link.kind != "slide"]
    if tree.mechanism.flat:
        turns = iter([(link.axis[2] * (child.angle - parent.angle),) for link in turning])
    else:
        turns = iter(_turns(turning, turn))
    symbols, rates = column(parent.symbols + child.symbols), column(parent.rates + child.rates)
    positions: list[Scalar] = []
    speeds: list[Scalar] = []
    for link in links:
        own = (next(slides),) if link.kind == "slide" else next(turns)
        rate = tuple(entries(ca.jtimes(column(own), symbols, rates)))
        positions += own
        # A ball's spin is 2 q* ⊗ q'.
        speeds += alg.scale(2.0, alg.compose(alg.conjugate(own), rate)[1:]) if link.kind == "ball" else rate
    return (*positions, *speeds)


def _side(tree: Tree, layout: Layout, index: int, reader: Reader) -> _Side:
    node, size = tree.mechanism.nodes[index], layout.dimensions
    pose = tuple(reader.read(layout.pose(index) + k) for k in range(np.diff(layout.position_start)[index]))
    twist = tuple(reader.read(layout.twist(index) + k) for k in range(np.diff(layout.velocity_start)[index]))
    angle: Scalar = 0.0
    turn, rates = alg.NO_TURN, twist
    if node.kind == "body" and size == 2:
        angle = pose[2] - node.angle
        turn = alg.turn(alg.IDENTITY[2], angle)
    elif node.kind == "body":
        turn = alg.compose(pose[3:], alg.conjugate(node.quaternion))
        rates = twist[:3] + alg.compose(pose[3:], (0.0, *alg.scale(0.5, twist[3:])))
    point = alg.sub(alg.pad(pose[:size]), alg.apply(alg.rotation_of(turn), tree.center[index]))
    return _Side(point, turn, angle, pose, rates)


def _slides(links: list[Link], reach: Vec, turn: Vec) -> list[Scalar]:
    """`reach` leads from the parent's joint to this one, and `turn` is the joint's own. Slides come first or last."""
    axes = np.array([link.axis for link in links if link.kind == "slide"]).reshape(-1, 3)
    travel = alg.sub(reach, links[0].offset)
    if links[0].kind != "slide":
        travel = alg.unapply(alg.rotation_of(turn), travel)
    for link in links[1:]:
        travel = alg.sub(travel, link.offset)
    return [alg.dot(tuple(dual), travel) for dual in np.linalg.solve(axes @ axes.T, axes).tolist()]


def _turns(links: list[Link], turn: Vec) -> list[Vec]:
    """The positions of each of these turns in series, which together make `turn`."""
    found: list[Vec] = []
    for link, following in itertools.zip_longest(links, links[1:]):
        if link.kind == "ball":
            found.append(turn)
        elif following is None:
            found.append((2 * ca.atan2(alg.dot(link.axis, turn[1:]), turn[0]),))
        else:
            # The first of two turns is the one that brings the second axis where it is.
            was = alg.cross(link.axis, following.axis)
            now = alg.cross(link.axis, alg.apply(alg.rotation_of(turn), following.axis))
            angle = ca.atan2(alg.dot(link.axis, alg.cross(was, now)), alg.dot(was, now))
            found.append((angle,))
            turn = alg.compose(alg.turn(link.axis, -angle), turn)
    return found
