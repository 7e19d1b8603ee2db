"""The fixed joint."""

from holonom.parts.element import Element
from holonom.parts.joints.geometry import JointGeometry
from holonom.parts.joints.kind import Freedom, Joint
from holonom.parts.stages import Placing
from holonom.parts.terms import Row


class Fixed(Joint):
    """It makes two bodies one. Of a particle it holds just the point."""

    name = "fixed"
    synonyms = ("weld",)
    freedom_count = 0
    in_plane = True
    holds_particles = True
    pins_points = True
    welds = True

    def place(self, element: Element, mechanism: Placing) -> None:
        self.place_triads(element, mechanism, axis=None)

    @classmethod
    def rows(cls, g: JointGeometry) -> list[Row]:
        return g.same_point() if g.has_particle else g.same_point() + g.same_axis() + g.no_twist()

    @classmethod
    def freedoms(cls, element: Element, flat: bool) -> list[Freedom]:
        return []
