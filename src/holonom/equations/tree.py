"""The spanning tree of joint coordinates.

A joint of several freedoms is a series of massless links, and bodies that are welded together share one link. The
links are laid out in world axes in the pose as written, where every position is zero. Then each gets its own frame.
"""

import heapq
import itertools
from functools import cached_property
from typing import NamedTuple

from holonom.codegen.symbols import Scalar
from holonom.equations.link_frames import Cargo, LinkFrame, choose_frames, length_in, rotation_in
from holonom.equations.links import Link
from holonom.equations.mechanism import Mechanism
from holonom.errors import InputError
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Mat, Vec
from holonom.model.inertia import MassProperties, combine
from holonom.parts.element import GROUND_INDEX, Element
from holonom.parts.joints.kind import Freedom, any_turn


class Seat(NamedTuple):
    """Where a body or a particle sits in the frame of its link."""

    center: Vec  # of mass, m
    rotation: Mat  # from its own axes to the link's


class LinkMass(NamedTuple):
    """The mass of all that a link carries rigidly, in the link's frame."""

    mass: Scalar = 0.0  # kg
    moment: Vec = alg.ZERO  # mass times centre, kg m
    inertia: Mat = (alg.ZERO, alg.ZERO, alg.ZERO)  # about the origin, kg m²


class _Candidate(NamedTuple):
    """A joint by which the tree can grow. The least comes next."""

    freedom_count: int
    depth: int
    order: int
    element: Element
    side: int  # that of the node which the tree has reached


class Tree:
    """Joints with the fewest freedoms go into it first. The others close loops."""

    def __init__(self, mechanism: Mechanism) -> None:
        self.mechanism = mechanism
        self.links: list[Link] = []  # each after its parent
        self.joints: set[str] = set()  # the names of those that are in the tree
        self.carried: dict[str, int] = {}  # the node that hangs from each of those
        self.positions = 0
        self.velocities = 0
        self.free_slides: dict[int, Scalar] = {}  # by their place in q, with their values in the pose as written
        self.link_of = [GROUND_INDEX] * len(mechanism.nodes)
        # Where the joint of each node's link is, with the node in its pose as written.
        self._anchor = [alg.ZERO] * len(mechanism.nodes)
        self._grow()
        written = (node.to_world(node.center) for node in mechanism.nodes)
        # From there to each node's centre of mass, in world axes.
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
        """Prim's algorithm, from the ground and then from each node that is still free."""
        around: list[list[tuple[Element, int]]] = [[] for _ in self.mechanism.nodes]
        for element in self.mechanism.elements:
            if element.is_joint and _fits_a_tree(element, self.mechanism):
                for side, node in enumerate(element.nodes):
                    around[node].append((element, side))
        reached: set[int] = set()
        frontier: list[_Candidate] = []
        order = itertools.count()

        def reach(node: int, depth: int) -> None:
            reached.add(node)
            for element, side in around[node]:
                heapq.heappush(frontier, _Candidate(element.joint.freedom_count, depth, next(order), element, side))

        for root in self.mechanism.roots:
            if root in reached:
                continue
            if root != GROUND_INDEX:
                self._set_free(root)
            reach(root, 0)
            while frontier:
                best = heapq.heappop(frontier)
                node = best.element.nodes[1 - best.side]
                if node not in reached:
                    self._attach(best.element, best.side)
                    reach(node, best.depth + 1)

    def _set_free(self, index: int) -> None:
        node, size = self.mechanism.nodes[index], self.mechanism.model.dimensions
        self._anchor[index] = node.to_world(node.center)
        self.free_slides.update(enumerate(self._anchor[index][:size], self.positions))
        freedoms = [Freedom("slide", axis) for axis in alg.IDENTITY[:size]]
        if node.kind == "body":
            freedoms += any_turn(self.mechanism.flat)
        self._add(index, GROUND_INDEX, alg.ZERO, freedoms)

    def _attach(self, element: Element, side: int) -> None:
        """Hang the joint's other node from the one at `side`."""
        parent, child = element.nodes[side], element.nodes[1 - side]
        offset, end = alg.offset(self._anchor[parent], element.ends[side]), element.ends[1 - side]
        freedoms = self._freedoms(element, side)
        self.joints.add(element.name)
        self.carried[element.name] = child
        self._add(child, self.link_of[parent], offset, freedoms)
        self._anchor[child] = end if freedoms else alg.sub(end, offset)
        if element.joint.has_position:
            self.links[-1].joint = element.name

    def _freedoms(self, element: Element, side: int) -> list[Freedom]:
        """In series from the node at `side`. A particle has no turn of its own, and holds none."""
        parent, child = (self.mechanism.nodes[element.nodes[k]] for k in (side, 1 - side))
        if child.kind == "particle":
            return []
        if parent.kind == "particle":
            return any_turn(self.mechanism.flat)
        freedoms = element.joint.freedoms(element, self.mechanism.flat) or []
        return freedoms if side == 0 else _from_second_body(element, freedoms)

    def _add(self, node: int, parent: int, offset: Vec, freedoms: list[Freedom]) -> None:
        for motion, axis, lead, start in freedoms:
            offset = alg.add(offset, alg.scale(start, axis))
            link = Link(parent, motion, alg.tidy(axis), node, offset, lead, q=self.positions, v=self.velocities)
            self.links.append(link)
            self.positions = link.positions.stop
            self.velocities = link.speeds.stop
            parent = len(self.links) - 1
            offset = alg.ZERO
        self.link_of[node] = parent

    def _remoteness(self, node: int) -> float:
        return max((abs(x) for x in self._anchor[node] if alg.is_number(x)), default=0.0)


def _fits_a_tree(element: Element, mechanism: Mechanism) -> bool:
    """Whether the joint has freedoms whose positions follow from its bodies' poses. If not, its rows hold it."""
    freedoms = element.joint.freedoms(element, mechanism.flat)
    if freedoms is None:
        return False
    motions = {freedom.motion for freedom in freedoms}
    for motion in sorted(motions - {"slide", "turn", "ball"}):
        raise InputError(f'{element.path}: there is no freedom "{motion}". Choose from: slide, turn, ball.')
    # The tree fixes a particle to the other side's point.
    if "slide" in motions and any(mechanism.nodes[node].kind == "particle" for node in element.nodes):
        return False
    if element.joint.has_position:
        return len(freedoms) == 1
    turns = list(itertools.dropwhile(lambda freedom: freedom.motion == "slide", freedoms))
    plain = all(alg.is_zero(turn.lead) and alg.is_zero(turn.start) for turn in turns)
    return plain and [turn.motion for turn in turns] in ([], ["turn"], ["turn", "turn"], ["ball"])


def _from_second_body(element: Element, freedoms: list[Freedom]) -> list[Freedom]:
    """The same freedoms, in series from the joint's second body to its first.

    A coordinate along the joint's own axis still tells how the second body has moved against the first.
    """
    own_axis = element.axes[2] if len(element.axes) == 3 else None

    def reverse(freedom: Freedom) -> Freedom:
        if element.joint.has_position or freedom.axis is own_axis:
            return freedom._replace(axis=alg.scale(-1.0, freedom.axis))
        return freedom._replace(start=-freedom.start)

    slides = [freedom for freedom in freedoms if freedom.motion == "slide"]
    turns = freedoms[len(slides) :]
    # A turn about the joint's axis keeps that axis and the plane across it, so slides in those may stay first.
    kept = [freedom.axis for freedom in freedoms]
    commute = own_axis is not None and any(
        len(kept) == len(axes) and all(a is b for a, b in zip(kept, axes, strict=True))
        for axes in ((own_axis, own_axis), element.axes)
    )
    ordered = freedoms if commute and len(turns) == 1 else turns[::-1] + slides
    return [reverse(freedom) for freedom in ordered]
