"""The element of a beam: a force between two neighbouring nodes."""

from types import SimpleNamespace

from holonom.codegen.symbols import Scalar
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.parts.beams import strain
from holonom.parts.beams.section import largest_stress
from holonom.parts.kind import Force
from holonom.parts.stages import Context
from holonom.parts.terms import Load, Terms

RESULTANTS = ("axial", "shear_y", "shear_z", "torque", "moment_y", "moment_z")
_IN_PLANE = (0, 1, 5)
ROUND, RECTANGULAR = "round", "rectangular"  # the variants of an element that has a section
BEND = "bend squared"  # no column of the user's: how far the element has bent from its shape as written, in rad²


class BeamElement(Force):
    """No file names this kind. A beam makes its elements, with the data that `mesh` gives them."""

    name = "beam element"

    has_section: bool = False

    def own_columns(self, dimensions: int) -> list[str]:
        return self.columns(dimensions) + (["stress"] if self.has_section else [])

    @classmethod
    def columns(cls, dimensions: int) -> list[str]:
        return list(RESULTANTS) if dimensions == 3 else [RESULTANTS[k] for k in _IN_PLANE]

    @classmethod
    def law(cls, c: Context) -> Terms:
        (first, second), (a, b), data = c.frames, c.data.arms, c.data
        span = alg.add(alg.sub(second.center, first.center), second.turned(b))
        chord = alg.sub(alg.unapply(first.rotation, span), a)
        strains = strains_of(strain.turn_between(first.attitude, second.attitude), chord, data)
        used = _IN_PLANE if c.flat else range(6)
        loads, resultants = [], [0.0] * 6
        for k, rate in zip(used, c.rate([strains[k] for k in used]), strict=True):
            elastic, damper = -data.stiffnesses[k] * strains[k], alg.times(-data.stiffnesses[k], data.lag) * rate
            loads.append(Load(rate, elastic, damper, carried=None if k else c.spring_force()))
            resultants[k] = -loads[-1].force
        columns = dict(zip(RESULTANTS, resultants, strict=True)) | {BEND: _bend_squared(strains, data)}
        if c.variant:
            columns["stress"] = stress_of(tuple(resultants), c.variant, data)
        energy = sum(data.stiffnesses[k] * strains[k] ** 2 for k in used) / 2
        return Terms(loads=loads, potential=energy, columns=columns)


def strains_of(turn: Vec, chord: Vec, data: SimpleNamespace) -> Vec:
    """Summed over the element's length, and so in m and rad."""
    found = strain.measures(turn, chord, data.shares, data.span)
    return tuple(map(alg.minus, found, data.rest))


def stress_of(resultants: Vec, variant: tuple[str, ...], data: SimpleNamespace) -> Scalar:
    return largest_stress(ROUND in variant, data.unit_stress, resultants[:3], resultants[3:])


def _bend_squared(strains: Vec, data: SimpleNamespace) -> Scalar:
    """Of an arc it is the turn from end to end. An S turns one way and then back, by three times its mean in all."""
    s_bend = strain.s_bend(strains[:3], data.shares, data.span)
    return alg.dot(strains[3:], strains[3:]) + 9 * alg.dot(s_bend, s_bend)
