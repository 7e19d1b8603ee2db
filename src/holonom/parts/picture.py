"""What a part looks like, as data that `view` turns into meshes.

An `end` is 0 for a part's first point and 1 for its second, and an axis is local to that end's body. Sizes in *gauges*
are multiples of the radius with which links are drawn.
"""

from typing import NamedTuple

from holonom.linalg.algebra import Vec
from holonom.parts.element import Element


class Pin(NamedTuple):
    end: int
    axis: Vec
    radius: float  # in gauges
    length: float  # in gauges


class Ball(NamedTuple):
    end: int
    radius: float  # in gauges


class Sleeve(NamedTuple):
    """A rubber ring with a steel core, at the first end."""

    axis: Vec


class Rail(NamedTuple):
    """On the first body, as far as the second end travels along it."""

    axis: Vec


class Wire(NamedTuple):
    """A line through local points of the first body."""

    points: tuple[Vec, ...]


class Strut(NamedTuple):
    """A straight bar between the two ends."""

    radius: float  # in gauges


class Cord(NamedTuple):
    """Between the two ends. It sags when they are nearer than its length, and runs over any pulleys."""

    length: float  # in m


class Coil(NamedTuple):
    """Between the two ends. Many of them are drawn as threads, or as a cloth."""

    length: float  # at rest, in m


class Teeth(NamedTuple):
    """Two spur gears in mesh, each on the second body of a joint."""

    joints: tuple[Element, ...]
    radii: tuple[float, float]  # of the pitch circles, in m
    ring: int | None  # which of them has its teeth inside


class Wheel(NamedTuple):
    """About the part's point, on a body that has no shape."""

    axis: Vec
    radius: float  # in m


class Floor(NamedTuple):
    """A plane, in world axes."""

    point: Vec
    normal: Vec


Piece = Pin | Ball | Sleeve | Rail | Wire | Strut | Cord | Coil | Teeth | Wheel | Floor
