"""What the reader of an MJCF file's bodies leaves for those of its tendons, actuators, equalities and contact."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from holonom.formats.xml_files import Tag
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.linalg.pose import Pose
from holonom.model.inertia import mass_properties
from holonom.model.model import Model
from holonom.names import GROUND, suggest

Found = TypeVar("Found")
_ORIGIN = Pose()


@dataclass
class Carrier:
    """A body of the model, with its pose in the world in each of the configurations that MJCF speaks of."""

    name: str = GROUND
    written: Pose = _ORIGIN  # with every hinge and slide at zero, and every ball and free joint as the keyframe has it
    reference: Pose = _ORIGIN  # at qpos0
    relaxed: Pose = _ORIGIN  # at each springref
    start: Pose = _ORIGIN  # at the keyframe
    spin: Vec = alg.ZERO  # its angular velocity there, in the world
    speeds: tuple[int, ...] = ()  # the entries of qvel that move it
    weld: str = GROUND  # the file's body that it is rigid with: the nearest that has a joint or is mocap
    parent_weld: str = GROUND  # the same for that body's parent

    def moved(self, local: Pose) -> "Carrier":
        poses = (self.written, self.reference, self.relaxed, self.start)
        written, reference, relaxed, start = (pose @ local for pose in poses)
        return replace(self, written=written, reference=reference, relaxed=relaxed, start=start)


class Site(NamedTuple):
    """A frame on a body."""

    carrier: Carrier
    local: Pose = _ORIGIN

    @property
    def body(self) -> str:
        return self.carrier.name


class Line(NamedTuple):
    """A part that has a length, and takes a force along it: a hinge, a slide, or a spring along a tendon."""

    name: str  # in the model
    is_joint: bool = True

    @property
    def columns(self) -> tuple[str, str]:
        """The expressions of its length and of its rate."""
        length, rate = ("position", "velocity") if self.is_joint else ("length", "rate")
        return f"`{self.name}`.{length}", f"`{self.name}`.{rate}"


class Scalar(NamedTuple):
    """A hinge or a slide."""

    line: Line
    reference: float  # its position at qpos0, in rad or m
    rest: float  # and where its spring is relaxed
    limits: tuple[float, float] | None
    most_effort: tuple[float, float] | None  # the range of all its actuators together
    speed: int  # its entry of qvel


class Speed(NamedTuple):
    """An entry of qvel, at qpos0. A point x then moves at slide + turn × (x − point)."""

    slide: Vec
    turn: Vec
    point: Vec
    armature: float


Terms = list[tuple[float, str]]  # a sum of (coefficient, expression)


@dataclass
class Skeleton:
    """Its dictionaries go by the file's names."""

    model: Model
    bodies: dict[str, Carrier] = field(default_factory=lambda: {"world": Carrier()})
    sites: dict[str, Site] = field(default_factory=dict)
    scalars: dict[str, Scalar] = field(default_factory=dict)
    balls: dict[str, tuple[str, str]] = field(default_factory=dict)  # the model's parent and child
    frees: dict[str, str] = field(default_factory=dict)  # the model's body
    speeds: list[Speed] = field(default_factory=list)
    passive: dict[Line, Terms] = field(default_factory=dict)  # the forces that lengthen each line
    actuated: dict[Line, Terms] = field(default_factory=dict)

    def write_efforts(self) -> None:
        most = {joint.line: joint.most_effort for joint in self.scalars.values()}
        for line in dict.fromkeys([*self.passive, *self.actuated]):
            terms = list(self.passive.get(line, ()))
            if line in self.actuated:
                terms.append((1, clamped(combination(self.actuated[line]), most.get(line))))
            if line.is_joint:
                self.model.update("joints", line.name, {"effort": combination(terms)[1:-1]})
            else:
                self.model.update("forces", line.name, {"tension": f"-{combination(terms)}"})

    @cached_property
    def mobility(self) -> np.ndarray:
        """For each entry of qvel, that of the diagonal of M⁻¹ at qpos0. MuJoCo scales its damping ratios by it."""
        mass = np.diag([speed.armature for speed in self.speeds])
        for carrier in self.bodies.values():
            if carrier.speeds:
                weight, center, inertia = mass_properties(self.model.bodies[carrier.name], 3, lambda value: value)
                slide, turn, point = (np.array([self.speeds[k][i] for k in carrier.speeds]) for i in range(3))
                slide = slide + np.cross(turn, carrier.reference.moved(center) - point)
                turn = turn @ np.array(alg.rotation_of(carrier.reference.quaternion))
                mass[np.ix_(carrier.speeds, carrier.speeds)] += weight * slide @ slide.T + turn @ inertia @ turn.T
        return np.diag(np.linalg.pinv(mass))


def find(tag: Tag, key: str, known: Mapping[str, Found], default: str | None = None) -> Found:
    if (name := tag.text(key) if default is None else tag.get(key, default)) not in known:
        raise tag.error(f'has {key}="{name}", but there is no such one that it can use. {suggest(name, known)}')
    return known[name]


def clamped(text: str, limits: tuple[float, float] | None) -> str:
    return text if limits is None else f"min(max({text}, {limits[0]!r}), {limits[1]!r})"


def combination(terms: Iterable[tuple[float, str]]) -> str:
    """The expression Σ k text, in brackets."""
    return "(" + (" + ".join(text if k == 1 else f"{k!r} * {text}" for k, text in terms if k) or "0") + ")"


def lengths(lines: Iterable[tuple[float, Line]]) -> tuple[str, str]:
    """The expressions of Σ k length, and of its rate."""
    length, rate = (combination((k, line.columns[i]) for k, line in lines) for i in (0, 1))
    return length, rate


def restoring(stiffness: Vec, stretch: str, damping: Vec, rate: str) -> Terms:
    """A polynomial spring's and damper's force. The damper's square keeps the sign of the rate."""
    powers = (stretch, f"{stretch}^2", f"{stretch}^3", rate, f"{rate} * abs({rate})", f"{rate}^3")
    return [(-k, text) for k, text in zip((*stiffness, *damping), powers, strict=True) if k]
