"""A part with its geometry worked out: world points and axes have become local ones, and defaults are filled in."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, cast

from holonom.codegen.symbols import Scalar
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Mat, Vec
from holonom.parts.keys import Written

if TYPE_CHECKING:
    from holonom.parts.joints.kind import Joint
    from holonom.parts.kind import Kind

GROUND_INDEX = -1
Datum: TypeAlias = Any  # a number or a symbol, or nested tuples of them


@dataclass(slots=True)
class Node:
    """A body, a particle or the ground, in its pose as written."""

    name: str
    kind: str
    mass: Scalar = 0.0
    center: Vec = alg.ZERO  # of mass, in local axes
    inertia: Mat = (alg.ZERO, alg.ZERO, alg.ZERO)
    origin: Vec = alg.ZERO
    quaternion: Vec = alg.NO_TURN
    rotation: Mat = alg.IDENTITY
    angle: Scalar = 0.0
    beam: str = ""  # the name of the beam whose node it is

    def to_world(self, local: Vec) -> Vec:
        return self.origin if local is alg.ZERO else alg.add(self.origin, alg.apply(self.rotation, local))

    def to_local(self, world: Vec) -> Vec:
        return alg.tidy(alg.unapply(self.rotation, alg.offset(self.origin, world)))

    def arm(self, local: Vec) -> Vec:
        """From the centre of mass to a local point."""
        return local if self.center is alg.ZERO else alg.sub(local, self.center)

    def direction(self, world: Vec) -> Vec:
        return alg.tidy(alg.unapply(self.rotation, world))


class StopSetting(NamedTuple):
    """A one-sided row of a joint, whose gap is side * (column - limit); or its dry friction, which has no column."""

    name: str
    column: str = ""  # such as "position"
    side: float = 0.0  # 1 for a lower limit, and -1 for an upper one
    limit: Scalar = 0.0
    restitution: Scalar = 0.0
    bound: Scalar = 0.0  # the largest effort of dry friction, in N or N m
    grips: bool = False  # an impact also stops the motion across it
    bound_per_load: Scalar = None  # what each newton across the joint's axis adds to `bound`


@dataclass(slots=True)
class Element:
    """One part as its law sees it. Elements with equal `kind`, `variant`, `live` and kinds of nodes share code."""

    name: str
    table: str  # of the model file: "joints", "forces", "constraints", "bodies", ...
    law: str  # which of `equations.laws` it follows, if it has no kind
    nodes: tuple[int, ...]
    data: dict[str, Datum]  # the numbers that its law needs
    variant: tuple[str, ...] = ()  # whatever else changes the form of its law
    live: dict[str, Written] = field(default_factory=dict)
    ends: tuple[Vec, ...] = ()  # a joint's two points and its axes, in the world as written
    axes: tuple[Vec, ...] = ()
    kind: "type[Kind] | None" = None  # of a joint, a force or a constraint
    stop_settings: tuple[StopSetting, ...] = ()  # in the order in which its law gives the stops
    couples: tuple[str, ...] = ()  # the joints on whose positions a constraint acts, or the hinge of a rope's drum
    others: tuple[int, ...] = ()  # more nodes that it acts on, such as those of a rope's pulleys
    extra: Any = None  # what its law or its picture needs that is not numbers. Its `variant` must tell these apart
    margins: tuple[Scalar, ...] = ()  # placing refuses it if one is negative. A sweep checks them for each run
    warnings: tuple[str, ...] = ()  # about how it lies as written

    @property
    def path(self) -> str:
        return f"{self.table}.{self.name}"

    @property
    def arms(self) -> tuple[Vec, ...]:
        """From the centre of mass of each of its nodes to its point there, in that node's axes."""
        if "arms" in self.data:
            return self.data["arms"]
        return (self.data.get("arm", alg.ZERO),) * len(self.nodes)

    @property
    def is_joint(self) -> bool:
        return self.table == "joints"

    @property
    def constrains(self) -> bool:
        """Whether it is a joint or a constraint, and so may have rows."""
        return self.table in ("joints", "constraints")

    @property
    def joint(self) -> "type[Joint]":
        """The kind of a joint."""
        return cast("type[Joint]", self.kind)
