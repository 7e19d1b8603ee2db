"""The spherical joint."""

from typing import ClassVar

from holonom.linalg import algebra as alg
from holonom.parts.element import Element
from holonom.parts.joints.geometry import JointGeometry
from holonom.parts.joints.kind import Freedom, Joint, any_turn
from holonom.parts.picture import Ball, Piece, Pin
from holonom.parts.terms import Row


class Spherical(Joint):
    """It turns freely about its point."""

    name = "spherical"
    synonyms: ClassVar[tuple[str, ...]] = ("ball",)
    freedom_count = 3
    in_plane = True
    holds_particles = True
    pins_points = True

    @classmethod
    def rows(cls, g: JointGeometry) -> list[Row]:
        return g.same_point()

    @classmethod
    def freedoms(cls, element: Element, flat: bool) -> list[Freedom]:
        return any_turn(flat)

    @classmethod
    def picture(cls, element: Element, flat: bool) -> list[Piece]:
        return [Pin(1, alg.IDENTITY[2], radius=1.35, length=16) if flat else Ball(1, radius=1.9)]
