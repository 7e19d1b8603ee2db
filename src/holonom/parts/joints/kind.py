"""What a kind of joint says of itself. Code that has an `Element` finds the class as `element.joint`."""

from collections.abc import Mapping
from inspect import getattr_static
from typing import Annotated, ClassVar, Literal, NamedTuple

from holonom.codegen.symbols import Scalar
from holonom.errors import InputError
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.parts.element import Datum, Element
from holonom.parts.joints.geometry import JointGeometry
from holonom.parts.keys import Axis, Names, Points, Vector, Written
from holonom.parts.kind import Kind, Retypable, force_columns, torque_columns
from holonom.parts.stages import Checking, Context, Dice, Placing
from holonom.parts.terms import Row, Terms

IN_TREE = (
    "in tree"  # in the variant of a joint that `acts_in_tree`, where the tree stands for its rows and its armature
)


class Freedom(NamedTuple):
    """One way in which the second body moves against the first: a link of the tree in joint coordinates.

    A joint's freedoms go in series from the first body to the second, all about the joint's point, with any slides
    before the turns. Seen from the second body they come in the reverse order, with their axes reversed.
    """

    motion: Literal["slide", "turn", "ball"]
    axis: Vec = alg.ZERO  # a unit vector, in the world as written. A ball has none
    lead: Scalar = 0.0  # the slide along the axis for each radian of a turn, in m
    start: Scalar = 0.0  # how far the second point lies along the axis where the freedom is zero, in m


def any_turn(flat: bool) -> list[Freedom]:
    return [Freedom("turn", alg.IDENTITY[2])] if flat else [Freedom("ball")]


class Joint(Kind, Retypable):
    freedom_count: ClassVar[int]  # in 3D. Joints with the fewest go into the spanning tree first
    in_plane: ClassVar[bool] = False  # it exists in 2D
    holds_particles: ClassVar[bool] = False  # in a tree, a particle is then fixed to the other side's point
    pins_points: ClassVar[bool] = False  # its two points coincide, and neither slides
    ends_apart: ClassVar[bool] = False  # its two points are the ends of a bar or a cord, so it takes no `at`
    acts_in_tree: ClassVar[bool] = False  # it has no one position, but loads or stops beside its rows
    welds: ClassVar[bool] = False  # it makes two bodies one

    # For the joints that have one position, which are those of `ScalarJoint`:
    has_position: ClassVar[bool] = False
    turns: ClassVar[bool] = False  # the position is an angle in rad, and not a length in m
    repeats: ClassVar[bool] = False  # a whole turn leads back to the same pose
    has_running_position: ClassVar[bool] = False  # the state carries it, as it does the angle of any hinge in 3D

    required_methods: ClassVar[tuple[str, ...]] = ()
    family_keys: ClassVar[dict[str, Written]] = {}

    between: Names
    at: Vector = None
    points: Annotated[Points, "local"] = None

    @classmethod
    def check_class(cls) -> None:
        super().check_class()
        law_reads_rows = cls.has_position or getattr_static(cls, "law") is vars(Joint)["law"]
        if law_reads_rows and not cls.overrides("rows"):
            raise InputError(f"{cls.__name__}: has no method rows. Add it, as docs/extending.md shows.")
        if cls.overrides("freedoms") and not hasattr(cls, "freedom_count"):
            raise InputError(f"{cls.__name__}: has freedoms but no freedom_count. Add their number in 3D.")

    @classmethod
    def rows(cls, g: JointGeometry) -> list[Row]:
        """What must be zero while the joint holds."""
        raise NotImplementedError

    @classmethod
    def freedoms(cls, element: Element, flat: bool) -> list[Freedom] | None:
        """With None it is never in the tree, and its rows close a loop in joint coordinates."""
        return None

    def has_limits(self) -> bool:
        """Whether it has stops that a method without contact can watch for."""
        return bool(self.limits)

    def check_keys(self, where: str, dimensions: int) -> None:
        super().check_keys(where, dimensions)
        self.at_most_one(where, "at", "points")
        if self.at is not None and self.ends_apart:
            raise InputError(f"{where}.at: a {self.name} joint has two ends. Give them as points = [first, second].")

    def check(self, where: str, values: Mapping[str, Datum], model: Checking) -> None:
        model.check_between(where, self.between, self.points)
        for name in self.between:
            if name in model.particles and not self.holds_particles:
                raise InputError(
                    f"{where}: {name} is a particle, which has no orientation for a {self.name} joint to hold. "
                    "Use a spherical or distance joint, or make it a body."
                )

    def place(self, element: Element, mechanism: Placing) -> None:
        self.place_ends(element, mechanism)

    def place_ends(self, element: Element, mechanism: Placing) -> Vec:
        """Returns the vector from the first point to the second, as written."""
        return mechanism.place_between(element, self.between, self.points, self.at)

    def place_length(self, element: Element, mechanism: Placing, length: Written) -> None:
        """Place the ends, and set `data["length"]`, which by default is their distance as written."""
        span = self.place_ends(element, mechanism)
        element.data["length"] = found = alg.norm(span) if length is None else mechanism.value(length)
        if alg.is_number(found) and found == 0:
            raise InputError(f"{element.path}: its two ends coincide. Give it a length, or use a spherical joint.")

    def place_triads(self, element: Element, mechanism: Placing, axis: Written) -> None:
        """Place the ends, and give each the triad of this axis that `JointGeometry` works with."""
        span = self.place_ends(element, mechanism)
        first, second = (mechanism.nodes[i] for i in element.nodes)
        element.axes = triad = mechanism.triad(axis)
        element.data["triads"] = tuple(tuple(map(node.direction, triad)) for node in (first, second))
        element.data["offset"] = alg.dot(triad[2], span)
        element.data["twist"] = second.angle - first.angle

    @classmethod
    def law(cls, c: Context) -> Terms:
        g = JointGeometry(c)
        return Terms(rows=cls.rows(g), point=g.point)

    @classmethod
    def columns(cls, dimensions: int) -> list[str]:
        return force_columns(dimensions) + torque_columns(dimensions)

    @classmethod
    def example(cls, dice: Dice) -> dict[str, Written] | None:
        if dice.dimensions == 2 and not cls.in_plane:
            return None
        return {"between": dice.bodies} | cls.example_keys(dice)

    @classmethod
    def example_keys(cls, dice: Dice) -> dict[str, Written]:
        if cls.ends_apart:
            return {"points": [dice.vector(), dice.vector()]}
        return {"at": dice.vector()} | {key: dice.vector() for key in cls.needs(dice.dimensions) & {"axis"}}


class AxialJoint(Joint):
    """A joint about or along one axis."""

    axis: Annotated[Axis, "world, as written"] = None

    @classmethod
    def needs(cls, dimensions: int) -> set[str]:
        return {"axis"}

    def place(self, element: Element, mechanism: Placing) -> None:
        self.place_triads(element, mechanism, self.axis)
