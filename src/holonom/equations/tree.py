"""The spanning tree of joint coordinates.

A joint of several freedoms is a series of massless links, and bodies that are welded together share one link. The
links are laid out in world axes in the pose as written, where every position is zero. Then each gets its own frame.
"""

import heapq
import math
from functools import cached_property
from typing import NamedTuple

from holonom.codegen.symbols import Scalar
from holonom.equations.link_frames import Cargo, LinkFrame, choose_frames, length_in, rotation_in
from holonom.equations.links import Link
from holonom.equations.mechanism import GROUND_INDEX, Element, Mechanism
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Mat, Vec
from holonom.model.inertia import MassProperties, combine
from holonom.model.parts import SCALAR_JOINTS

# Joints that hold most go into the tree first. A distance joint never does.
_FREEDOMS = {"fixed": 0, "revolute": 1, "prismatic": 1, "screw": 1, "cylindrical": 2, "universal": 2}
_FREEDOMS |= {"spherical": 3, "planar": 3}


class Seat(NamedTuple):
    """Where a body or a particle sits in the frame of its link."""

    center: Vec  # of mass, m
    rotation: Mat  # from its own axes to the link's


class LinkMass(NamedTuple):
    """The mass of all that a link carries rigidly, in the link's frame."""

    mass: Scalar = 0.0  # kg
    moment: Vec = alg.ZERO  # mass times centre, kg m
    inertia: Mat = (alg.ZERO, alg.ZERO, alg.ZERO)  # about the origin, kg m²


class Tree:
    def __init__(self, mechanism: Mechanism) -> None:
        self.mechanism, count = mechanism, mechanism.node_count
        self.links: list[Link] = []
        self.joints: set[str] = set()
        self.positions = self.velocities = 0
        self.free_slides: dict[int, Scalar] = {}  # by their place in q, with their values in the pose as written
        # Each node's link, and where that link's origin is with the node in its pose as written.
        self.link_of, self._anchor = [GROUND_INDEX] * (count + 1), [alg.ZERO] * (count + 1)
        self._grow()
        written = (node.to_world(node.center) for node in mechanism.nodes)
        self.center = [alg.offset(anchor, center) for anchor, center in zip(self._anchor, written, strict=True)]
        self.scalar = {link.joint: link for link in self.links if link.joint is not None}

    @cached_property
    def frames(self) -> list[LinkFrame]:
        """Each link's frame, and last the ground's."""
        nodes = self.mechanism.nodes
        carried = (link.node for link in self.links)
        return choose_frames(
            self.links, [Cargo(nodes[i].rotation, self.center[i], self._remoteness(i)) for i in carried]
        )

    @cached_property
    def seats(self) -> list[Seat]:
        """One for each node."""
        seats = []
        for i, node in enumerate(self.mechanism.nodes):
            frame = self.frames[self.link_of[i]]
            center = length_in(frame.axes, self.center[i], self._remoteness(i), alg.scale(-1.0, frame.shift))
            seats.append(Seat(center, rotation_in(frame.axes, node.rotation)))
        return seats

    @cached_property
    def masses(self) -> list[LinkMass]:
        """One for each link."""
        pieces: dict[int, list[MassProperties]] = {}
        for i, node in enumerate(self.mechanism.nodes[:-1]):
            seat = self.seats[i]
            inertia = alg.rotate_tensor(seat.rotation, self.mechanism.elements[i].data.get("inertia", node.inertia))
            pieces.setdefault(self.link_of[i], []).append(MassProperties(node.mass, seat.center, inertia))
        pieces.pop(GROUND_INDEX, None)
        masses = [LinkMass()] * len(self.links)
        for index, own in pieces.items():
            mass, center, inertia = combine(own)
            about_origin = alg.add_matrices(inertia, alg.offset_inertia(mass, center))
            masses[index] = LinkMass(mass, alg.scale(mass, center), alg.symmetric(about_origin))
        return masses

    def ancestors(self, index: int) -> list[Link]:
        """The link, and those between it and the ground."""
        found = []
        while index != GROUND_INDEX:
            found.append(self.links[index])
            index = found[-1].parent
        return found

    def _grow(self) -> None:
        nodes = self.mechanism.nodes
        around: list[list[tuple[Element, int]]] = [[] for _ in nodes]
        for element in self.mechanism.elements:
            if element.law == "joint" and element.variant[0] in _FREEDOMS:
                for side, node in enumerate(element.nodes):
                    around[node].append((element, side))
        reached, count = set(), 0
        for root in range(GROUND_INDEX, len(nodes) - 1):
            frontier: list[tuple[int, int, int, Element | None, int]] = [(0, 0, 0, None, 0)]
            while frontier:
                _, depth, _, joint, side = heapq.heappop(frontier)
                node = root if joint is None else joint.nodes[1 - side]
                if node in reached:
                    continue
                reached.add(node)
                if joint is not None:
                    self._attach(joint, side)
                elif node != GROUND_INDEX:
                    self._set_free(node)
                for count, (onward, own_side) in enumerate(around[node], count + 1):  # noqa: B020
                    heapq.heappush(frontier, (_FREEDOMS[onward.variant[0]], depth + 1, count, onward, own_side))

    def _set_free(self, index: int) -> None:
        node = self.mechanism.nodes[index]
        stages = [("slide", axis) for axis in alg.IDENTITY[: self.mechanism.model.dimensions]]
        self.free_slides.update(enumerate(node.to_world(node.center)[: len(stages)], self.positions))
        self._add(index, GROUND_INDEX, alg.ZERO, stages + (self._ball() if node.kind == "body" else []))
        self._anchor[index] = node.to_world(node.center)

    def _ball(self) -> list[tuple[str, Vec]]:
        return [("turn", alg.IDENTITY[2])] if self.mechanism.flat else [("ball", alg.ZERO)]

    def _attach(self, joint: Element, side: int) -> None:
        """Hang the joint's other node from the one at `side`."""
        parent, child, kind = joint.nodes[side], joint.nodes[1 - side], joint.variant[0]
        kinds = [self.mechanism.nodes[node].kind for node in (parent, child)]
        kind = "fixed" if kinds[1] == "particle" else "spherical" if kinds[0] == "particle" else kind
        offset, end = alg.offset(self._anchor[parent], joint.ends[side]), joint.ends[1 - side]
        self.joints.add(joint.name)
        if kind == "fixed":
            self.link_of[child], self._anchor[child] = self.link_of[parent], alg.sub(end, offset)
            return
        axis = alg.scale(1.0 - 2 * side, joint.axes[-1]) if joint.axes else alg.ZERO
        stages = {
            "prismatic": [("slide", axis)],
            "cylindrical": [("slide", axis), ("turn", axis)],
            "planar": [*(("slide", normal) for normal in joint.axes[:2]), ("turn", axis)],
            "universal": [("turn", way) for way in joint.axes[:: 1 - 2 * side]],
            "spherical": self._ball(),
        }.get(kind, [("turn", axis)])
        if kind in ("prismatic", "screw"):
            offset = alg.add(offset, alg.scale(joint.data["offset"], axis))
        self._add(child, self.link_of[parent], offset, stages)
        self._anchor[child] = end
        if kind in SCALAR_JOINTS:
            self.links[-1].joint, self.links[-1].lead = joint.name, joint.data.get("pitch", 0.0) / math.tau

    def _add(self, node: int, parent: int, offset: Vec, stages: list[tuple[str, Vec]]) -> None:
        for kind, axis in stages:
            self.links.append(Link(parent, kind, alg.tidy(axis), node, offset, q=self.positions, v=self.velocities))
            self.positions += 4 if kind == "ball" else 1
            self.velocities += 3 if kind == "ball" else 1
            parent, offset = len(self.links) - 1, alg.ZERO
        self.link_of[node] = parent

    def _remoteness(self, node: int) -> float:
        return max((abs(x) for x in self._anchor[node] if alg.is_number(x)), default=0.0)
