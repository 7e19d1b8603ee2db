"""`Method`: the record of an integration method, which says what the method can do. Nothing asks its name or family."""

import math
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from enum import Enum, StrEnum, auto
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from holonom.methods.stepper import Stepper
    from holonom.system.assembled import AssembledModel
    from holonom.system.system import System

Options = Mapping[str, float]  # the checked values of a method's options, by name


class Option(NamedTuple):
    """A number from `low` to `high`, or one of `choices`."""

    meaning: str
    low: float = 0.0
    high: float = math.inf
    choices: tuple[float, ...] = ()
    whole: bool = False


class Feature(StrEnum):
    """What a model may have that not every method can honour. The values are the words of messages."""

    ARMATURE = "armature"
    MASSLESS_BODIES = "massless bodies"
    RESTITUTION = "restitution"
    CONTACT = "contact"
    BEARINGS = "bearing friction"


ALL_FEATURES = frozenset(Feature)
SMOOTH_FEATURES = ALL_FEATURES - {Feature.CONTACT, Feature.RESTITUTION, Feature.BEARINGS}


class JointCoordinates(Enum):
    """When a method works in joint coordinates. Every method works in Cartesian ones."""

    PREFERRED = auto()  # `coordinates="auto"` may pick them
    ON_REQUEST = auto()
    NEVER = auto()


class Stabilization(Enum):
    """What keeps a method's states on the constraints."""

    CHOSEN = auto()  # it integrates accelerations, and `stabilize` picks projection, baumgarte or none
    BY_INDEX = auto()  # its option `index` decides; at index 1, `stabilize` picks projection or none
    PROJECTION = auto()  # it always projects
    BUILT_IN = auto()  # its steps satisfy the constraints


def _no_doubts(_system: "System", _options: Options) -> list[str]:
    return []


def _never(_assembled: "AssembledModel", _options: Options) -> bool:
    return False


@dataclass(frozen=True, eq=False)
class Method:
    """An integration method. The defaults are the abilities of an explicit Runge-Kutta method."""

    name: str
    family: str  # a label for the docs
    orders: tuple[int, int, int]  # of positions, velocities and reactions, with constraints and the default options
    adaptive: bool  # it has error control
    build: Callable[..., "Stepper"]  # from the problem (a System or a PlainOde), the Flow and the Options
    options: Mapping[str, Option] = field(default_factory=dict)
    _: KW_ONLY
    honours: frozenset[Feature] = SMOOTH_FEATURES
    joint_coordinates: JointCoordinates = JointCoordinates.PREFERRED
    stabilization: Stabilization = Stabilization.CHOSEN
    solves_odes: bool = True  # it needs only the Flow or the Dae, so `solve_ode` can use it
    needs_only_flow: bool = True  # so unrolled code speeds it up, and it runs in lanes if its stepper has a tableau
    splits: bool = False  # it advances velocities and positions apart, and so needs the Flow's `position_rate`
    nonsmooth: bool = False  # it solves a contact problem in every step, even on a model where nothing can touch
    reports_multipliers: bool = False  # reactions come from its own steps, and not from the accelerations
    stiff_springs_as_unknowns: bool = False  # the forces of very stiff springs join the state
    calls_python: bool = False  # its stepper holds a Python function, and so is built anew for each run
    is_quicker_on_a_tree: Callable[["AssembledModel", Options], bool] = _never  # then it needs no request for one
    kernels: tuple[Callable[..., int], ...] = ()  # large ones that every run needs, which are compiled ahead
    doubts: Callable[["System", Options], list[str]] = _no_doubts  # warnings for the user

    @property
    def order(self) -> int:
        return self.orders[0]


def nonsmooth_method(
    name: str,
    order: int,
    build: Callable[..., "Stepper"],
    options: Mapping[str, Option] | None = None,
    *,
    adaptive: bool = False,
    honours: frozenset[Feature] = ALL_FEATURES,
    kernels: tuple[Callable[..., int], ...] = (),
) -> Method:
    """The record of a method that is built around the contact problem."""
    return Method(
        name,
        "contact",
        (order, order, order),
        adaptive,
        build,
        options or {},
        honours=honours,
        joint_coordinates=JointCoordinates.ON_REQUEST,
        stabilization=Stabilization.PROJECTION,
        solves_odes=False,
        needs_only_flow=False,
        nonsmooth=True,
        kernels=kernels,
    )
