"""`StateLayout`: what lies where in the state y, in any coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass

from holonom.equations.compliance import Compliance


@dataclass(frozen=True)
class Extras:
    """What a method adds to the state of a model."""

    spring_forces: tuple[str, ...] = ()  # the paths of very stiff springs, whose forces become unknowns
    contact: bool = False
    modes: int = 0  # under error control, the switches of live keys are frozen within a step
    compliance: Compliance | None = None  # adds nothing to the state, but forces to the equations
    beam_step: float = 0.0  # in s: that of time-stepping, which takes the forces of beams implicitly


NO_EXTRAS = Extras()
WITH_CONTACT = Extras(contact=True)


class StateLayout:
    """The slices follow each other in the order in which they are set below."""

    def __init__(
        self,
        positions: int,
        speeds: int,
        hinges: Sequence[str] = (),
        extras: Extras = NO_EXTRAS,
        user_states: Sequence[str] = (),
    ) -> None:
        self.size = 0
        self.extras = extras
        self.positions = self._take(positions)  # q, in m and rad, with a quaternion for each free turn in 3D
        self.speeds = self._take(speeds)  # v, in m/s and rad/s
        self.user_states = self._take(len(user_states))  # first-order states, in their own units
        self.work = self._take(2)  # of drives and of dampers since the start, in J
        self.angles = self._take(len(hinges))  # of hinges in 3D, never wrapped, in rad: they count the whole turns
        self.modes = self._take(extras.modes)  # the side that each switch is on, which is constant within a step
        self.spring_forces = self._take(len(extras.spring_forces))  # in N or N m
        self.contact_work = self._take(2 if extras.contact else 0)  # of impacts and of friction, in J

        self.motion = slice(0, self.speeds.stop)  # q and v
        self.controlled = slice(0, self.user_states.stop)  # what error control looks at; the rest follows from it
        self.own = slice(0, self.angles.stop)  # all that the model has under any method
        self.user_state_of = {name: i for i, name in enumerate(user_states, self.user_states.start)}
        self.angle_of = {name: i for i, name in enumerate(hinges, self.angles.start)}
        self.spring_force_of = {path: i for i, path in enumerate(extras.spring_forces, self.spring_forces.start)}

    def _take(self, count: int) -> slice:
        self.size += count
        return slice(self.size - count, self.size)


def force_key(path: str, load: int) -> str:
    """The name among `spring_forces` of one of a part's loads."""
    return f"{path}\n{load}" if load else path


def indices(part: slice) -> range:
    """The indices of one of a layout's slices."""
    return range(part.start, part.stop)
