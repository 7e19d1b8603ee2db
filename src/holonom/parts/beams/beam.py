"""The keys of a beam, and their checks."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Annotated

from holonom import limits
from holonom.errors import InputError
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.names import listing
from holonom.parts.beams.path import ALONG, chords_of, tangents_of
from holonom.parts.beams.section import Section
from holonom.parts.element import Datum
from holonom.parts.keys import (
    FORCE,
    LENGTH,
    PLAIN,
    TIME,
    Across,
    Axis,
    Evaluate,
    Moments,
    NotNegative,
    Number,
    Positive,
    Unit,
    Vector,
    Waypoints,
)
from holonom.parts.record import Part

DEFAULT_ELEMENTS = 16
MOST_BEND = 0.7  # in rad, within one element. Beyond it the stiffness of a bend in space is off by percents
_MOST_ELEMENTS = limits.PARTS // 2
_MATERIAL = ("young", "poisson", "density", "section")
_STIFFNESSES = ("axial", "shear", "bending", "torsion", "mass_per_length", "inertia_per_length")
_SHARPEST = math.radians(120)  # the turn at a point. No smooth curve is meant by a sharper one
_SHARP = math.radians(50)


class BeamKeys(Part):
    start: Annotated[Vector, "world, as written"] = None
    end: Annotated[Vector, "world, as written"] = None
    points: Annotated[Waypoints, "world, as written: a node at each"] = None
    elements: Annotated[Positive, PLAIN, f"between start and end, {DEFAULT_ELEMENTS} by default"] = None
    up: Annotated[Axis, "world: the z of the section"] = None
    young: Annotated[Positive, Unit("Pa")] = None
    poisson: Annotated[Number, PLAIN] = None
    density: Annotated[Positive, Unit("kg/m^3")] = None
    section: Section | None = None
    axial: Annotated[Positive, FORCE, "EA"] = None
    shear: Annotated[Across, FORCE, "GA, with its shear factor"] = None
    bending: Annotated[Across, Unit("N m^2"), "EI"] = None
    torsion: Annotated[Positive, Unit("N m^2"), "GJ"] = None
    mass_per_length: Annotated[Positive, Unit("kg/m")] = None
    inertia_per_length: Annotated[Moments, Unit("kg m")] = None
    damping: Annotated[NotNegative, TIME, "in seconds"] = None
    radius: Annotated[Positive, LENGTH, "for contact and drawing, if the section doesn't give it"] = None

    def element_count(self, where: str, number: Evaluate) -> int:
        if self.points is not None:
            return len(self.points) - 1
        count = DEFAULT_ELEMENTS if self.elements is None else number(self.elements)
        if count != int(count) or not 1 <= count <= _MOST_ELEMENTS:
            raise InputError(f"{where}.elements: is {count:g}. Write a whole number from 1 to {_MOST_ELEMENTS:,}.")
        return int(count)

    def corners(self, value: Evaluate) -> list[Vec]:
        """The points that it is written through, in the world."""
        return [alg.pad(value(point)) for point in self.points or (self.start, self.end)]

    def usual_up(self) -> Vec | None:
        """The `up` that gives the sections which it has without one, if the points as written tell."""
        points = self.points or (self.start, self.end)
        if None in points:
            return None
        if all(point[:2] == points[0][:2] for point in points):
            return (-1.0, 0.0, 0.0)
        is_level = all(point[2:] == points[0][2:] for point in points)
        return alg.IDENTITY[2] if len(points) == 2 or is_level or (self.section and not self.section.is_round) else None

    def thickness(self, value: Evaluate) -> tuple[Datum, Datum] | None:
        """Half its size along y and along z, for contact and drawing. None if nothing tells."""
        if self.radius is not None:
            return (value(self.radius),) * 2
        if self.section is None:
            return None
        if self.section.is_round:
            return (value(self.section.radius),) * 2
        return value(self.section.width) / 2, value(self.section.height) / 2

    @property
    def is_round(self) -> bool:
        return self.radius is not None or self.section is None or self.section.is_round

    def check(self, where: str, values: Mapping[str, Datum], dimensions: int) -> list[str]:
        """Raise an InputError for what each key's own rule can't see, and return warnings."""
        self._check_description(where, values, dimensions)
        for other in ("start", "end", "elements"):
            self.at_most_one(where, "points", other)
        for key in (key for key in ("start", "end") if self.points is None and key not in values):
            raise InputError(f"{where}: {key} is missing. Give start and end, or points.")
        points = [alg.pad(point) for point in values.get("points") or (values["start"], values["end"])]
        warnings = self._check_points(where, points)
        if "up" in values:
            _check_up(f"{where}.up", alg.unit(alg.pad(values["up"])), points, dimensions)
        return warnings

    def _check_description(self, where: str, values: Mapping[str, Datum], dimensions: int) -> None:
        material, own = ([key for key in keys if getattr(self, key) is not None] for keys in (_MATERIAL, _STIFFNESSES))
        stiffnesses = [key for key in _STIFFNESSES if dimensions == 3 or key != "torsion"]
        choice = f"Give either {listing(_MATERIAL)}; or {listing(stiffnesses)}."
        if material and own:
            raise InputError(f"{where}: has both {listing(material)} and {listing(own)}. {choice}")
        if missing := [key for key in (stiffnesses if own else _MATERIAL) if getattr(self, key) is None]:
            raise InputError(f"{where}: lacks {listing(missing)}. {choice}")
        if not -1 < values.get("poisson", 0.0) <= 0.5:
            raise InputError(f"{where}.poisson: is {values['poisson']:g}, but must be above -1 and at most 0.5.")

    def _check_points(self, where: str, points: Sequence[Vec]) -> list[str]:
        chords = chords_of(points)
        lengths = list(map(alg.norm, chords))
        least = 1e-12 * max(abs(x) for point in points for x in point) + 1 / limits.NUMBER
        for i in (i for i, length in enumerate(lengths) if length <= least):
            if self.points is None:
                raise InputError(f"{where}.end: is the same point as start, so the beam has no length. Move one.")
            raise InputError(f"{where}.points: those of nodes {i} and {i + 1} are the same. Remove one of them.")
        turns = [math.atan2(alg.norm(alg.cross(a, b)), alg.dot(a, b)) for a, b in itertools.pairwise(chords)]
        worst = max(turns, default=0.0)
        if worst <= _SHARP:
            return []
        corner = f"{where}.points: it turns by {math.degrees(worst):.0f}° at node {turns.index(worst) + 1}"
        remedy = "Add points, or for a corner join two beams by a fixed joint."
        if worst > _SHARPEST:
            raise InputError(f"{corner}, which no smooth curve does. {remedy}")
        return [f"{corner}, and is taken as a smooth curve through them. {remedy}"]


def _check_up(path: str, up: Vec, points: Sequence[Vec], dimensions: int) -> None:
    if dimensions == 2 and up != alg.IDENTITY[2]:
        raise InputError(f"{path}: in 2D the section's z is the world's, and its y lies in the plane. Leave up out.")
    for i, tangent in enumerate(tangents_of(points)):
        if alg.norm(alg.cross(up, tangent)) <= ALONG:
            place = f" at node {i}" if len(points) > 2 else ""
            raise InputError(f"{path}: lies along the beam{place}, so it can't turn the section. Point it across.")
