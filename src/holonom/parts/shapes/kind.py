"""What a kind of shape says of itself: its mass properties, and its geometry for collision and for drawing."""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from typing import Annotated, ClassVar, NamedTuple

from holonom.codegen.symbols import Scalar
from holonom.errors import InputError
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Mat, Vec
from holonom.parts.element import Datum
from holonom.parts.keys import (
    DENSITY,
    MASS,
    PLAIN,
    Amount,
    Angle,
    Color,
    Evaluate,
    NotNegative,
    Quaternion,
    Rpy,
    Share,
    Vector,
    Written,
)
from holonom.parts.kind import Retypable
from holonom.parts.stages import Checking


class MassProperties(NamedTuple):
    mass: Scalar
    center: Vec  # in local axes
    inertia: Mat  # about the centre, in local axes


def centred(measure: Scalar, moments: Vec) -> MassProperties:
    """Of a solid whose centroid is its origin, and whose axes are principal."""
    return MassProperties(measure, alg.ZERO, alg.diagonal(moments))


class Primitive(Enum):
    """What collision and drawing know."""

    CUBOID = auto()
    ROUND = auto()  # all within a radius of a segment: a ball, a capsule, a disc in the plane, or a bare segment
    CYLINDER = auto()
    TRIANGLES = auto()  # of a mesh. `triangles.py` gives them, and those of a height field
    HEIGHTS = auto()
    OUTLINES = auto()  # of a plate in the plane. `outline.py` gives their pieces
    SUPPORT = auto()  # any convex solid, by its support function. `convex.py` gives points of it


class Geometry(NamedTuple):
    """About the shape's own origin, in its own axes. Its entries are numbers or symbols, as `value` gives them."""

    primitive: Primitive
    half_edges: Vec = ()  # of a cuboid, one for each dimension; of a height field, along x and y
    radius: Scalar = 0.0
    half_length: Scalar = 0.0  # of the segment, or of the cylinder
    half_axes: Vec = ()  # if its support function is an ellipsoid's
    axis: int = 2  # along which that lies: 0 for x, and 2 for z
    file: str = ""  # of the triangles, or of the heights
    scale: Vec = (1.0, 1.0, 1.0)  # of the triangles. A height field is scaled along z only
    convex: bool = False  # whether the triangles stand for their hull
    piece: int | None = None  # if only this one of the convex pieces of a concave mesh is meant
    heights: tuple[Vec, ...] = ()  # of a height field that has no file
    vertices: tuple[Vec, ...] = ()  # of a hull that has no file
    support: Callable[[Vec, Evaluate], Sequence[Vec]] | None = None  # see `ConvexShape.support`
    outlines: tuple[tuple[Vec, ...], ...] = ()  # the points of a plate's outer one, and then those of each hole
    smooth: bool = False  # whether those are splines


class Shape(Retypable):
    """A solid, placed in its body's local axes. It may carry its own mass or density, and its own surface."""

    has_volume: ClassVar[bool] = True  # if not, its density is per length
    may_move: ClassVar[bool] = True  # if not, its body must be fixed to the ground
    required_methods: ClassVar[tuple[str, ...]] = ("solid", "geometry")
    family_keys: ClassVar[dict[str, Written]] = {}

    position: Vector = None
    angle: Angle = None
    quaternion: Quaternion = None
    rpy: Rpy = None
    mass: Annotated[Amount, MASS] = None
    density: Annotated[Amount, DENSITY] = None
    color: Color = None
    friction: Annotated[NotNegative, PLAIN] = None
    restitution: Share = None
    collide: bool | None = None

    def solid(self, dimensions: int, value: Evaluate) -> MassProperties:
        """Its length, area or volume, its centroid, and its inertia per unit mass."""
        raise NotImplementedError

    def geometry(self, dimensions: int, value: Evaluate) -> Geometry:
        raise NotImplementedError

    def mass_remarks(self) -> list[str]:
        """What the user should know if `solid` gives the body its mass."""
        return []

    def check(self, where: str, values: Mapping[str, Datum], model: Checking) -> None:
        self.at_most_one(where, "mass", "density")
        self.at_most_one(where, "quaternion", "rpy")
        if values.get("radius") == 0:
            raise InputError(f"{where}.radius: is zero. Give it a size, or use a rod or a particle.")
