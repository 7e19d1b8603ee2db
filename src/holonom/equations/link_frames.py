"""A frame for each link, chosen so that the recursions over the tree meet as many zeros as they can.

Three sets of axes matter at a joint: the parent's (P), the joint's (J), which are fixed in the parent, and the link's
own (L). W is the world in the pose as written. From P, constant tilts lead to J, an offset leads to the link's origin,
and the joint's own turn leads to L.

A hinge or a slide lies along z of both J and L. A hinge leaves two things free, as Denavit and Hartenberg (1955) saw:
how L is turned about z, which only adds a constant to the angle, and where on the axis its origin is. Both are spent
on zeros in the next joints' tilts and offsets. A ball keeps the world's axes, so that q and v don't depend on frames.

Only plain numbers are compared or snapped. What depends on a parameter stays as it is, so the frames hold for every
value of it, and a joint whose axis depends on one keeps its parent's axes.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from holonom.codegen.symbols import Scalar, is_number, is_zero
from holonom.equations.links import Link
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Mat, Vec
from holonom.linalg.rotations import MatrixRotation, PlaneRotation, Rotation

_DIRECTION_ROUNDING = 4e-15  # what a few products of rotations leave in a unit vector
_POSITION_ROUNDING = 1e-15  # what the difference of two points leaves, over their distance from the world's origin
_MOST_CHILDREN = 4  # that have a say in a link's frame
_FARTHEST_SHIFT = 2.0  # in offsets to the next joint. Nearly parallel axes meet far away, which would cost digits
# The operations of the articulated-body algorithm that each of these takes.
_TILT_COST = 60
_OFFSET_COST = 20  # for each entry that is not zero, and so too the next two
_CENTER_COST = 6
_BODY_AXES_COST = 1.5
_PHASE_COST = 1
Z = alg.IDENTITY[2]


@dataclass(frozen=True)
class LinkFrame:
    axes: Mat = alg.IDENTITY  # R_WL
    shift: Vec = alg.ZERO  # from the joint's point to the origin, along the axis, in W, m
    tilts: tuple[Rotation, ...] = ()  # their product is R_PJ
    offset: Vec = alg.ZERO  # from the parent's origin to the link's, in J, m
    axis: Vec = alg.ZERO  # of the joint, in J and in L alike
    phase: float = 0.0  # the turn from J to L in the pose as written, rad


@dataclass(frozen=True)
class Cargo:
    """What a link's frame needs to know of the body that its joint carries."""

    axes: Mat  # the body's own, in W
    center: Vec  # of mass, from the joint's point, in W, m
    remoteness: float  # the largest coordinate of the joint's point, which sets the rounding of lengths, m


def choose_frames(links: Sequence[Link], cargoes: Sequence[Cargo]) -> list[LinkFrame]:
    """A frame for each link, and last the ground's."""
    children: list[list[Link]] = [[] for _ in range(len(links) + 1)]
    for link in links:
        children[link.parent].append(link)
    frames = [LinkFrame()] * (len(links) + 1)
    for i, (link, cargo) in enumerate(zip(links, cargoes, strict=True)):
        parent = frames[link.parent]
        back = alg.scale(-1.0, parent.shift)
        if link.kind == "ball":
            offset = length_in(alg.IDENTITY, link.offset, cargo.remoteness, back)
            frames[i] = LinkFrame(tilts=(MatrixRotation(rotation_in(parent.axes, alg.IDENTITY)),), offset=offset)
        elif not _is_plain(link.axis):
            offset = length_in(parent.axes, link.offset, cargo.remoteness, back)
            frames[i] = LinkFrame(parent.axes, offset=offset, axis=alg.unapply(parent.axes, link.axis))
        elif link.kind == "slide":
            tilts, R_WJ = _tilts_onto(parent.axes, link.axis)
            offset = length_in(R_WJ, link.offset, cargo.remoteness, back)
            frames[i] = LinkFrame(R_WJ, tilts=tilts, offset=offset, axis=Z)
        else:
            frames[i] = _Hinge(link, cargo, parent, children[i][:_MOST_CHILDREN]).frame()
    return frames


def length_in(axes: Mat, vector: Vec, remoteness: float, shift: Vec = alg.ZERO) -> Vec:
    """A difference of two points plus a shift, in these axes, with what is zero to rounding made zero."""
    size = max(abs(x) for x in (*vector, *shift) if is_number(x))
    noise = _POSITION_ROUNDING * remoteness + _DIRECTION_ROUNDING * size
    return tuple(0.0 if is_number(x) and abs(x) <= noise else x for x in alg.unapply(axes, alg.add(vector, shift)))


def rotation_in(axes: Mat, rotation: Mat) -> Mat:
    """Other axes as seen from these, with what is 0 or ±1 to rounding made so."""
    return tuple(map(_snapped, alg.product(alg.transpose(axes), rotation)))


def _snapped(direction: Vec) -> Vec:
    entries = [0.0 if is_number(x) and abs(x) <= _DIRECTION_ROUNDING else x for x in direction]
    if _is_plain(direction) and _count(entries) == 1:
        return tuple(math.copysign(1.0, x) if x else 0.0 for x in entries)
    return tuple(entries)


def _is_plain(vector: Vec) -> bool:
    return all(map(is_number, vector))


def _count(entries: Sequence[Scalar]) -> int:
    """How many are not zero."""
    return sum(not is_zero(x) for x in entries)


def _axes_with(x: Vec, z: Vec) -> Mat:
    return alg.transpose((x, alg.cross(z, x), z))


def _tilts_onto(R_WP: Mat, axis: Vec) -> tuple[tuple[Rotation, ...], Mat]:
    """At most two Givens rotations and then a swap of axes, which bring z onto `axis`, and the axes R_WJ they give."""
    direction = _snapped(alg.unapply(R_WP, axis))
    nearest = max(range(3), key=lambda k: abs(direction[k]))
    sign = math.copysign(1.0, direction[nearest])
    tilts: list[Rotation] = []
    for step, handedness in ((1, 1.0), (2, -1.0)):
        other = (nearest + step) % 3
        if direction[other]:
            length = sign * math.hypot(direction[nearest], direction[other])
            cosine, sine = direction[nearest] / length, handedness * direction[other] / length
            tilts.append(PlaneRotation(3 - nearest - other, cosine, sine))
            direction = tilts[-1].unapply(direction)
    if nearest != 2 or sign < 0:
        tilts.append(
            MatrixRotation(_axes_with(alg.IDENTITY[(nearest + 1) % 3], alg.scale(sign, alg.IDENTITY[nearest])))
        )
    R_WJ = R_WP
    for tilt in tilts:
        R_WJ = tuple(map(tilt.unapply, R_WJ))
    return tuple(tilts), R_WJ


class _Hinge:
    """The search for the cheapest frame of a link that turns. Of equal choices, the first one listed wins."""

    def __init__(self, link: Link, cargo: Cargo, parent: LinkFrame, children: Sequence[Link]) -> None:
        self.link, self.cargo, self.children = link, cargo, children
        self.tilts, self.R_WJ = _tilts_onto(parent.axes, link.axis)
        self.offset = alg.sub(link.offset, parent.shift)
        self._by_phase: dict[float, tuple[Mat, list[Mat], float]] = {}

    def frame(self) -> LinkFrame:
        choices = [(phase, shift) for phase in dict.fromkeys(self._phases()) for shift in dict.fromkeys(self._shifts())]
        phase, distance = min(choices, key=lambda choice: self._cost(*choice))
        if phase:
            phase = self._nearest_to_body(phase)
        shift = alg.scale(distance, self.link.axis)
        return LinkFrame(self._axes(phase), shift, self.tilts, self._own_offset(shift), Z, phase)

    def _axes(self, phase: float) -> Mat:
        return tuple(map(PlaneRotation(2, math.cos(phase), math.sin(phase)).unapply, self.R_WJ))

    def _nearest_to_body(self, phase: float) -> float:
        """Plus the quarter turns that bring x nearest to the body's own. Like limbs then get like frames and code."""
        for direction in filter(_is_plain, alg.transpose(self.cargo.axes)):
            x, y, z = alg.unapply(self._axes(phase), direction)
            if abs(z) < 0.8:
                return phase + math.pi / 2 * round(math.atan2(y, x) / (math.pi / 2))
        return phase

    def _own_offset(self, shift: Vec) -> Vec:
        return self._length(self.R_WJ, self.offset, shift)

    def _length(self, axes: Mat, vector: Vec, shift: Vec) -> Vec:
        return length_in(axes, vector, self.cargo.remoteness, shift)

    def _phases(self) -> Iterator[float]:
        """The turns that bring the body's axes, or the next joints' axes or offsets, into a coordinate plane.

        A quarter turn changes no count of zeros, so they are the least such turns, and a square pose has none.
        """
        yield 0.0
        directions = [*alg.transpose(self.cargo.axes), *(child.axis for child in self.children)]
        for direction in filter(_is_plain, [*directions, *(c.offset for c in self.children), self.cargo.center]):
            x, y, _ = length_in(self.R_WJ, direction, 0.0)
            if x and y:
                yield math.atan(y / x) if abs(y) <= abs(x) else -math.atan(x / y)

    def _shifts(self) -> Iterator[float]:
        """Along the axis: the joint's point, and the points nearest to the parent's origin and to the next axes."""
        yield 0.0
        axis = self.link.axis
        if self.link.parent >= 0 and _is_plain(self.offset) and (along := length_in(self.R_WJ, self.offset, 0.0)[2]):
            yield -along
        for child in self.children:
            if _is_plain(child.offset) and _is_plain(child.axis):
                across = alg.cross(child.axis, alg.cross(axis, child.axis)) if child.kind == "turn" else axis
                approach, slope = alg.dot(across, child.offset), alg.dot(across, axis)
                if slope > 1e-6 and abs(approach) <= _FARTHEST_SHIFT * slope * alg.norm(child.offset):
                    yield approach / slope

    def _turned(self, phase: float) -> tuple[Mat, list[Mat], float]:
        """What the phase alone decides: R_WL, the axes of each next joint, and their cost."""
        if phase not in self._by_phase:
            R_WL, next_axes = self._axes(phase), []
            cost: float = _PHASE_COST if phase else 0
            cost += _BODY_AXES_COST * sum(map(_count, rotation_in(R_WL, self.cargo.axes)))
            for child in self.children:
                R_WJ = R_WL
                if child.kind != "ball" and _is_plain(child.axis):
                    tilts, R_WJ = _tilts_onto(R_WL, child.axis)
                    cost += _TILT_COST * sum(isinstance(tilt, PlaneRotation) for tilt in tilts)
                next_axes.append(R_WJ)
            self._by_phase[phase] = R_WL, next_axes, cost
        return self._by_phase[phase]

    def _cost(self, phase: float, distance: float) -> float:
        R_WL, next_axes, cost = self._turned(phase)
        shift = alg.scale(distance, self.link.axis)
        back = alg.scale(-1.0, shift)
        cost += _CENTER_COST * _count(self._length(R_WL, self.cargo.center, back))
        if self.link.parent >= 0:
            cost += _OFFSET_COST * _count(self._own_offset(shift))
        for child, R_WJ in zip(self.children, next_axes, strict=True):
            offset = self._length(R_WJ, child.offset, back)
            # A hinge can move its own origin along its axis.
            cost += _OFFSET_COST * _count(offset[:2] if child.kind == "turn" else offset)
        return cost
