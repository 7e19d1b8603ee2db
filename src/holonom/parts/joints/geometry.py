"""The rows and the coordinates that joints are made of."""

import math
from functools import cached_property

from holonom.codegen.symbols import Scalar
from holonom.errors import InputError
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.parts.stages import Context
from holonom.parts.terms import Row


class JointGeometry:
    """Each side carries a point and a triad (b, c, axis). The triads coincide in the pose as written."""

    def __init__(self, c: Context) -> None:
        self.context, self.data, self.flat = c, c.data, c.flat
        self.first, self.second = c.frames
        self.point = self.second.point(c.data.arms[1])  # in the world
        self.span = alg.sub(self.point, self.first.point(c.data.arms[0]))  # from the first point to the second

    @cached_property
    def triads(self) -> list[list[Vec]]:
        """The first side's and the second's, in the world."""
        if not hasattr(self.data, "triads"):
            raise InputError(f"{self.context.path}: its rows need an axis. Derive its class from AxialJoint.")
        sides = zip((self.first, self.second), self.data.triads, strict=True)
        return [[frame.turned(way) for way in triad] for frame, triad in sides]

    @property
    def axis(self) -> Vec:
        """The first side's, in the world."""
        return self.triads[0][2]

    @property
    def has_particle(self) -> bool:
        return any(frame.nodes is not None and not frame.turns for frame in (self.first, self.second))

    def same_point(self) -> list[Row]:
        """The two points coincide."""
        return [Row(x) for x in self.span[: 2 if self.flat else 3]]

    def on_line(self) -> list[Row]:
        """The second point lies on the first's axis."""
        return [Row(alg.dot(normal, self.span)) for normal in self.triads[0][: 1 if self.flat else 2]]

    def same_axis(self) -> list[Row]:
        """The two axes stay parallel."""
        normals, axis = self.triads[0][:2], self.triads[1][2]
        return [] if self.flat else [Row(alg.dot(normal, axis), unit="rad") for normal in normals]

    def no_twist(self) -> list[Row]:
        """Nothing turns about the axis."""
        twist = self._plane_angle() if self.flat else alg.dot(self.triads[0][1], self.triads[1][0])
        return [Row(twist, unit="rad")]

    def slide(self) -> tuple[Scalar, Scalar]:
        """How far the second point has moved along the axis from the pose as written, and its rate."""
        distance = alg.dot(self.triads[0][2], self.span) - self.data.offset
        return distance, self.context.rate([distance])[0]

    def turn(self) -> tuple[Scalar, Scalar]:
        """The angle about the axis, never wrapped, and its rate."""
        b, c, axis = self.triads[0]
        rate = alg.dot(axis, alg.sub(self.second.spin, self.first.spin))
        if self.flat:
            return axis[2] * self._plane_angle(), rate
        mark = self.triads[1][0]
        wrapped = alg.atan2(alg.dot(c, mark), alg.dot(b, mark))
        whole_turns = alg.floor((self.context.running_angle() - wrapped) / math.tau + 0.5)
        return wrapped + math.tau * whole_turns, rate

    def _plane_angle(self) -> Scalar:
        return self.second.attitude[0] - self.first.attitude[0] - self.data.twist
