"""A beam's cross-section: its constants, and the largest stress that the forces on it make."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Annotated, Literal, NamedTuple

import casadi as ca

from holonom.codegen.symbols import Scalar
from holonom.errors import InputError
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.parts.element import Datum
from holonom.parts.keys import LENGTH, Evaluate, Positive, Word
from holonom.parts.record import Part
from holonom.parts.terms import TINY

_SIZES = {"circle": ("radius",), "tube": ("radius", "wall"), "rectangle": ("width", "height")}
_ODD = range(1, 50, 2)  # the terms of Saint-Venant's series
_ALONG_SIDE = (0.0, 0.2, 0.4, 0.6, 0.8, 0.9, 1.0)  # where the stress is sampled, from a side's middle to its corner
_AROUND = tuple(math.radians(angle) for angle in (0, 3, 8, 15, 30, 45, 60, 75, 90))  # from the outermost fibre


class Constants(NamedTuple):
    area: Scalar
    about_y: Scalar  # the second moments of area
    about_z: Scalar
    torsion: Scalar  # Saint-Venant's constant
    shear_factor: Scalar  # Cowper's (1966)
    stress: Datum  # the stresses for unit forces, as `largest_stress` takes them


class Section(Part):
    type: Annotated[Literal["circle", "tube", "rectangle"], Word]
    radius: Annotated[Positive, LENGTH, "the outer one"] = None
    wall: Annotated[Positive, LENGTH] = None
    width: Annotated[Positive, LENGTH, "along local y"] = None
    height: Annotated[Positive, LENGTH, "along local z"] = None

    @property
    def is_round(self) -> bool:
        return self.type != "rectangle"

    def check(self, where: str, values: dict[str, float]) -> None:
        sizes = _SIZES[self.type]
        for key in sorted(values.keys() - set(sizes)):
            raise InputError(f"{where}.{key}: a {self.type} has no {key}. It takes {' and '.join(sizes)}.")
        for key in (key for key in sizes if key not in values):
            raise InputError(f"{where}: a {self.type} needs {key}. Add it.")
        if values.get("wall", 0.0) > values.get("radius", 0.0):
            raise InputError(f"{where}.wall: is thicker than the radius, which is the outer one. Make it thinner.")

    def constants(self, poisson: Scalar, value: Evaluate, number: Evaluate) -> Constants:
        if not self.is_round:
            return _rectangle(value(self.width), value(self.height), poisson, number(self.width) > number(self.height))
        radius = value(self.radius)
        return _ring(radius, 0.0 if self.wall is None else radius - value(self.wall), poisson)


def _ring(outer: Scalar, inner: Scalar, poisson: Scalar) -> Constants:
    area, second = math.pi * (outer**2 - inner**2), math.pi * (outer**4 - inner**4) / 4
    ratio = (inner / outer) ** 2
    solid = (1 + ratio) ** 2
    factor = 6 * (1 + poisson) * solid / ((7 + 6 * poisson) * solid + (20 + 12 * poisson) * ratio)
    across = 4 / 3 * (outer**2 + outer * inner + inner**2) / (outer**2 + inner**2) / area
    return Constants(area, second, second, 2 * second, factor, (1 / area, outer / second, across))


def _rectangle(width: Scalar, height: Scalar, poisson: Scalar, is_wide: bool) -> Constants:
    """The series are in Timoshenko and Goodier, Theory of Elasticity."""
    short, long = (height, width) if is_wide else (width, height)
    rates = {n: n * math.pi / 2 * long / short for n in _ODD}
    series = sum(ca.tanh(rate) / n**5 for n, rate in rates.items())
    torsion = long * short**3 / 3 * (1 - 192 / math.pi**5 * short / long * series)

    def on_long_side(at: float) -> Scalar:
        fading = (
            (ca.exp(r * (at - 1)) + ca.exp(-r * (at + 1))) / (1 + ca.exp(-2 * r)) / n**2 for n, r in rates.items()
        )
        return math.pi**2 / 8 - sum(fading)

    def on_short_side(at: float) -> Scalar:
        return sum((-1) ** (n // 2) * math.cos(n * math.pi * at / 2) / n**2 * ca.tanh(r) for n, r in rates.items())

    def of_torque(side: Callable[[float], Scalar]) -> Vec:
        return (*(8 / math.pi**2 * short / torsion * side(at) for at in _ALONG_SIDE[:-1]), 0.0)

    along_y, along_z = map(of_torque, (on_long_side, on_short_side) if is_wide else (on_short_side, on_long_side))
    area, about_y, about_z = width * height, width * height**3 / 12, height * width**3 / 12
    stress = (1 / area, height / 2 / about_y, width / 2 / about_z, along_y, along_z)
    return Constants(area, about_y, about_z, torsion, 10 * (1 + poisson) / (12 + 11 * poisson), stress)


def largest_stress(is_round: bool, unit: Datum, force: Vec, moment: Vec) -> Scalar:
    """By von Mises, among points of the outline. The shear stresses of the torque and of the force are taken to add."""
    pairs = (_on_ring if is_round else _on_rectangle)(unit, force, moment)
    return alg.sqrt(reduce(ca.fmax, (normal**2 + 3 * shear**2 for normal, shear in pairs)) + TINY)


def _on_ring(unit: Datum, force: Vec, moment: Vec) -> list[tuple[Scalar, Scalar]]:
    per_area, per_moment, per_force = unit
    stretch, twist = ca.fabs(force[0]) * per_area, ca.fabs(moment[0]) * per_moment / 2
    bend, shear = (alg.sqrt(y * y + z * z + TINY) for _, y, z in (moment, force))
    return [(stretch + bend * per_moment * math.cos(a), twist + shear * per_force * math.sin(a)) for a in _AROUND]


def _on_rectangle(unit: Datum, force: Vec, moment: Vec) -> list[tuple[Scalar, Scalar]]:
    per_area, per_moment_y, per_moment_z, along_y, along_z = unit
    stretch, shear_y, shear_z = (ca.fabs(x) * per_area for x in force)
    torque, bend_y, bend_z = ca.fabs(moment[0]), ca.fabs(moment[1]) * per_moment_y, ca.fabs(moment[2]) * per_moment_z
    sides = ((bend_y, bend_z, shear_y, along_y), (bend_z, bend_y, shear_z, along_z))
    return [
        (stretch + even + growing * at, torque * per_torque + 1.5 * shear * (1 - at**2))
        for even, growing, shear, profile in sides
        for at, per_torque in zip(_ALONG_SIDE, profile, strict=True)
    ]
