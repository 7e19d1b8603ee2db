"""What a kind of part is handed at each stage on its way from the file to the equations."""

from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, NamedTuple, Protocol

from holonom.codegen.symbols import Scalar
from holonom.linalg.algebra import Mat, Vec
from holonom.parts.element import Datum, Element, Node
from holonom.parts.frame import Frame
from holonom.parts.keys import Evaluate, Written
from holonom.parts.record import Part
from holonom.parts.terms import Stop, Terms

if TYPE_CHECKING:
    from holonom.parts.joints.kind import Joint
    from holonom.parts.shapes.kind import Geometry


class PlacedShape(NamedTuple):
    node: int
    geometry: "Geometry"
    plain: "Geometry"  # the same in floats
    center: Vec  # from the node's centre of mass, in the node's axes
    axes: Mat  # its three axes in the node's. A segment or a cylinder lies along the last


class Checking(Protocol):
    """The model that a part is checked against. Each `check_` method raises an InputError."""

    dimensions: int
    particles: Mapping[str, object]
    joints: Mapping[str, "Joint"]
    warnings: list[str]

    def checked_values(self, where: str, part: Part) -> dict[str, Datum]:
        """The constant keys of a record within a part as floats, each checked by its rule."""

    def check_name(self, path: str, name: str) -> None:
        """A body, a particle or the ground."""

    def check_point(self, path: str, name: str, point: Written) -> None:
        """A local point on one of those."""

    def check_between(self, where: str, between: Sequence[str], points: Written) -> None:
        """Two different bodies or particles, or the ground, with a local point on each."""

    def check_on(self, where: str, name: str, point: Written = None, turns: bool = False) -> None:
        """Something that moves, with a local point on it. If it `turns`, it can't be a particle."""

    def check_scalar_joint(self, where: str, name: str) -> None:
        """A joint that has one position."""


class Placing(Protocol):
    """The mechanism in its pose as written."""

    flat: bool
    nodes: list[Node]
    gravity: Vec
    index: dict[str, int]  # of each node, by its name
    value: Evaluate  # gives symbols where the compiled code takes the parameters as inputs
    number: Evaluate  # always gives floats

    @property
    def joints(self) -> Mapping[str, "Joint"]:
        """As the model has them."""

    def or_zero(self, written: Written) -> Scalar: ...

    def joint(self, name: str) -> Element:
        """A joint, placed."""

    def place_on(self, element: Element, name: str, point: Written = None) -> None:
        """Set its node, and `data["arm"]` from that node's centre of mass to a local point."""

    def place_between(self, element: Element, between: Sequence[str], points: Written, at: Written = None) -> Vec:
        """Set its two nodes, `ends` and `data["arms"]`. Returns the vector from the first end to the second."""

    def set_live(self, element: Element, key: str, written: Written, default: Datum = 0.0) -> None:
        """Make a live key known to `Context.live`."""

    def placed_shapes(self) -> list[PlacedShape]:
        """Those of all bodies, and the particles that have a radius."""

    def placed_planes(self) -> tuple[tuple[Vec, Vec], ...]:
        """A point and the unit normal of each, in the world."""

    def triad(self, axis: Written) -> tuple[Vec, Vec, Vec]:
        """Two normals and the axis, right-handed, in the world. With no axis it is z."""


class Context(Protocol):
    """The symbols of a group of like elements."""

    flat: bool
    path: str  # of the first element, for messages
    elements: Sequence[Element]
    variant: tuple[str, ...]
    data: SimpleNamespace  # the elements' `data`

    @property
    def frames(self) -> list[Frame]:
        """One for each of the element's nodes."""

    def frame_of(self, node: int) -> Frame:
        """Of any node, which must be the same for all the elements."""

    @property
    def other_frames(self) -> list[Frame]:
        """One for each of the element's `others`."""

    @property
    def speeds(self) -> list[Scalar]:
        """Those of all the frames that the law has used so far."""

    def rate(self, values: Sequence[Scalar]) -> list[Scalar]:
        """The time derivatives of `values`, with the speeds held."""

    def live(self, key: str, size: int = 0) -> Datum:
        """A live key's value: a scalar, or a tuple of `size` of them."""

    def control(self) -> Scalar:
        """What a controller and the inputs add to a joint's effort."""

    def running_angle(self) -> Scalar:
        """Near to a hinge's angle in 3D, with its whole turns, or to another position that the state carries."""

    def spring_force(self, load: int = 0) -> Scalar:
        """The unknown that holds the force of a very stiff spring, or None. `load` is its place among the loads."""

    def implicit_step(self) -> Scalar:
        """The step of time-stepping in s, if that is to take the forces of beams implicitly, and otherwise 0."""

    def tree_coordinate(self) -> Vec | None:
        """A joint's position and velocity, if they are coordinates of the state."""

    def joint_columns(self, name: str) -> dict[str, Scalar]:
        """The position and velocity columns of a joint."""

    def add_stops(self, terms: Terms, stops: list[Stop]) -> list[Scalar]:
        """Returns the normal force of each, or nothing if the method has no contact."""


class Dice(Protocol):
    """What a kind draws its random example from. The example may use the bodies and the joints named here."""

    dimensions: int
    bodies: Sequence[str]  # two of them, of which one may be the ground
    body: str  # one that moves
    scalar_joints: Sequence[str]

    def vector(self) -> list[float]:
        """With entries from -1 to 1."""

    def number(self, low: float, high: float) -> float: ...
