"""The curve joint."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, ClassVar

from holonom.codegen.symbols import Scalar
from holonom.errors import InputError
from holonom.linalg import algebra as alg
from holonom.parts import picture
from holonom.parts.element import Datum, Element
from holonom.parts.joints.bearing import BearingJoint
from holonom.parts.joints.geometry import JointGeometry
from holonom.parts.keys import Waypoints, Written
from holonom.parts.stages import Checking, Context, Dice, Placing
from holonom.parts.terms import Guard, Row, Terms

if TYPE_CHECKING:
    from holonom.parts.joints.track import Track

_OVERRUN = 1e-3  # of an open curve's length: a point may start at an end, or come to rest there
_MOST_DRAWN = 600  # stretches


class CurveGeometry(JointGeometry):
    """The joint's running position tells where on the track to look. Its normals and tangent are local to the first."""

    def __init__(self, c: Context) -> None:
        super().__init__(c)
        track: Track = c.elements[0].extra
        local = alg.sub(alg.unapply(self.first.rotation, alg.sub(self.point, self.first.center)), c.data.origin)
        self.foot = track.foot(local, c.running_angle() + c.data.offset)
        self.aside, self.velocity = alg.sub(local, self.foot.point), tuple(c.rate(local))
        normal = alg.cross(track.upright, self.foot.tangent)
        self.normals = [normal] if c.flat else [alg.unit(normal), alg.cross(self.foot.tangent, alg.unit(normal))]

    @property
    def axis(self) -> alg.Vec:
        return self.first.turned(self.foot.tangent)

    def on_line(self) -> list[Row]:
        return [Row(alg.dot(normal, self.aside), alg.dot(normal, self.velocity)) for normal in self.normals]

    def slide(self) -> tuple[Scalar, Scalar]:
        return self.foot.arc - self.data.offset, alg.dot(self.foot.tangent, self.velocity)


class Curve(BearingJoint):
    """The second's point stays on a cubic spline that is fixed to the first. Its position is the arc length."""

    name = "curve"
    freedom_count = 4
    in_plane = True
    holds_particles = True
    has_running_position = True
    joint_geometry = CurveGeometry

    axis: ClassVar[None] = None  # type: ignore[misc]
    through: Annotated[Waypoints, "points, local to the first"]
    closed: bool = False

    @classmethod
    def needs(cls, dimensions: int) -> set[str]:
        return set()

    def check(self, where: str, values: Mapping[str, Datum], model: Checking) -> None:
        super().check(where, values, model)
        self._track(where, values["through"])

    def _track(self, where: str, points: tuple[alg.Vec, ...]) -> "Track":
        from holonom.parts.joints.track import track_through

        try:
            return track_through(points, self.closed)
        except InputError as error:
            raise InputError(f"{where}.through: {error}") from None

    def place_triads(self, element: Element, mechanism: Placing, axis: Written) -> None:
        """It has no axis. Its first end is the point of the track that is nearest to the second as written."""
        self.place_ends(element, mechanism)
        element.extra = track = self._track(element.path, mechanism.number(self.through))
        first = mechanism.nodes[element.nodes[0]]
        foot = track.nearest(first.to_local(element.ends[1]))
        element.ends = (first.to_world(foot.point), element.ends[1])
        element.data["arms"] = (first.arm(foot.point), element.arms[1])
        element.data |= {"origin": first.arm(alg.ZERO), "offset": foot.arc, "radius": track.radius}
        element.variant += (f"track {track.pieces.key} {self.closed}",)

    @classmethod
    def rows(cls, g: JointGeometry) -> list[Row]:
        return g.on_line()

    @classmethod
    def law(cls, c: Context) -> Terms:
        terms, track = super().law(c), c.elements[0].extra
        if not track.closed:
            arc, margin = terms.columns["position"] + c.data.offset, _OVERRUN * track.length
            for end, room in (("first", arc), ("last", track.length - arc)):
                fault = f": its point runs off the curve at the {end} point. Lengthen the curve, or give it limits."
                terms.guards.append(Guard(room + margin, fault))
        return terms

    @classmethod
    def columns(cls, dimensions: int) -> list[str]:
        return [*super().columns(dimensions), "load"]

    @classmethod
    def picture(cls, element: Element, flat: bool) -> list[picture.Piece]:
        corners = element.extra.corners.tolist()
        kept = [*corners[: -1 : 1 + len(corners) // _MOST_DRAWN], corners[-1]]
        return [picture.Wire(tuple(alg.pad(tuple(point)) for point in kept)), picture.Ball(1, radius=1.4)]

    @classmethod
    def example(cls, dice: Dice) -> dict[str, Written] | None:
        """A wide loop, which the assembly must bring the second to. So it is left out of trees that start closed."""
        if not dice.scalar_joints:
            return None
        corners = [(3, 0, 0), (0, 4, 1), (-3, 0, 0), (0, -2, -1)]
        through = [corner[: dice.dimensions] for corner in corners]
        return {"between": dice.bodies, "through": through, "closed": True, "damping": 0.1, "effort": "sin(3 * t)"}
