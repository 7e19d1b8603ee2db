"""What a part adds to the equations of motion."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from holonom.codegen.symbols import Scalar
from holonom.linalg.algebra import ZERO, Vec

TINY = 1e-200  # under a root, it keeps the direction of a vector of no length at zero instead of NaN
Rates = Callable[[Vec], Vec]  # gives the time derivatives of velocities, once the accelerations are known


class Row(NamedTuple):
    """A constraint: `position` = 0 if it is holonomic, or else `rate` = 0, linear in the velocities."""

    position: Scalar = None
    rate: Scalar = None
    unit: str = "m"


class Load(NamedTuple):
    """Forces along one velocity, kept apart by what becomes of their work."""

    velocity: Scalar
    elastic: Scalar = 0.0
    damper: Scalar = 0.0
    drive: Scalar = 0.0
    inertial: Scalar = 0.0
    carried: Scalar = None  # an unknown that stands for the elastic and the damper's force together

    @property
    def passive(self) -> Scalar:
        return self.elastic + self.damper if self.carried is None else self.carried

    @property
    def force(self) -> Scalar:
        return self.passive + self.drive + self.inertial


class Stop(NamedTuple):
    """A one-sided row or dry friction, as a contact: its gap, and its normal and two tangential velocities."""

    gap: Scalar
    rates: Vec


class Guard(NamedTuple):
    """A law holds only while the margin is not negative. No run starts or goes on without that."""

    margin: Scalar
    fault: str  # the text that follows the part's path in a message: the place, the cause and the remedy


class Fault(str):
    """A part's path and the text of its guard, in a list of the paths that a run watches."""


@dataclass
class Terms:
    rows: list[Row] = field(default_factory=list)
    loads: list[Load] = field(default_factory=list)
    inertias: list[tuple[Scalar, Scalar]] = field(default_factory=list)  # (momentum, velocity)
    gains: list[tuple[Scalar, Scalar]] = field(default_factory=list)  # the same, of forces that a step takes implicitly
    potential: Scalar = 0.0
    gaps: list[Scalar] = field(default_factory=list)  # must not become negative
    stops: list[Stop] = field(default_factory=list)  # only under a contact method
    guards: list[Guard] = field(default_factory=list)
    columns: dict[str, Scalar] = field(default_factory=dict)  # those that positions and velocities decide
    accelerated: Callable[[Rates], dict[str, Scalar]] | None = None  # gives the columns that need accelerations
    momentum: dict[str, Scalar] = field(default_factory=dict)
    center_of_mass: dict[str, Scalar] = field(default_factory=dict)  # its share of the whole model's
    state_rate: Scalar = None  # of a user's state
    point: Vec = ZERO  # about which the reaction torque is taken
    axis: Vec = ZERO  # in the world: that of a gear, or of a joint whose load across it is wanted
    # From a constraint's multiplier to the force at `point` on the second body of the second joint that it couples.
    # That of the first joint takes the opposite, and the two joints bear these forces.
    tooth_force: Callable[[Scalar], Vec] | None = None

    def share_of(self, column: str) -> Scalar:
        """This part's share of an `energy.`, `momentum.` or `center_of_mass.` column."""
        if column.startswith("center_of_mass."):
            return self.center_of_mass.get(column.removeprefix("center_of_mass."), 0.0)
        if column.startswith("momentum."):
            return self.momentum.get(column.removeprefix("momentum."), 0.0)
        kinetic = sum(momentum * velocity for momentum, velocity in self.inertias) / 2
        shares = {"energy.kinetic": kinetic, "energy.potential": self.potential}
        return shares.get(column, kinetic + self.potential)


def components(prefix: str, vector: Vec) -> dict[str, Scalar]:
    return {prefix + axis: value for axis, value in zip("xyz", vector, strict=True)}
