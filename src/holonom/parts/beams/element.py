"""The element of a beam: a force between two neighbouring nodes."""

from types import SimpleNamespace

import casadi as ca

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
_TENSION_LAG = 4  # in steps. With 1 a loaded rope on a drum only just stays stable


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
        turn = strain.turn_between(first.attitude, second.attitude)
        whole, relief, across = strains_of(turn, chord, data)
        # The relief makes the energy least, so its own rate does no work.
        changes = tuple(c.rate([*whole, *across]))
        strains, rates = relieved(whole, relief, across), relieved(changes[:6], relief, changes[6:])
        used, resultants = _IN_PLANE if c.flat else range(6), [0.0] * 6
        terms = Terms(potential=6 * alg.times(data.stiffnesses[3], relief**2))
        for k in used:
            stiffness = data.stiffnesses[k]
            elastic, damper = -stiffness * strains[k], alg.times(-stiffness, data.lag) * rates[k]
            terms.loads.append(Load(rates[k], elastic, damper, carried=c.spring_force(len(terms.loads))))
            terms.potential += stiffness * strains[k] ** 2 / 2
        if not alg.is_zero(step := c.implicit_step()):
            _take_implicitly(terms, c, step, [data.stiffnesses[k] for k in used], span)
        for k, load in zip(used, terms.loads, strict=True):
            resultants[k] = -load.passive
        terms.columns = dict(zip(RESULTANTS, resultants, strict=True)) | {BEND: _bend_squared(whole, data)}
        if c.variant:
            terms.columns["stress"] = stress_of(tuple(resultants), c.variant, data)
        return terms


def _take_implicitly(terms: Terms, c: Context, step: Scalar, stiffnesses: list[Scalar], span: Vec) -> None:
    """For time-stepping, whose forces are otherwise explicit. With the strains e at the step h's start, the stress is

        K (e + (d + h / 4) e' + (d + h / 2) h e''),

    which is stable at any h, and damps a mode by ω h / 8. The last term joins the mass matrix, and so does the like
    share of the stiffness that tension gives. The speeds are those of the last step, so e' is taken half a step back.

    The tension is that of the last step, and in a limp rope its ripple would pump up the bends within elements. So the
    stiffness that tension gives to those is damped too. That brakes no rigid motion, and a long wave hardly at all.
    """
    data, rates = c.data, [load.velocity for load in terms.loads]
    weight, tension = (data.lag + step / 2) * step, ca.fabs(terms.loads[0].elastic)
    of_tension = [0.0, 1 / (5 * data.span), 1 / (5 * data.span), 0.0, data.span / 12, data.span / 12]
    of_tension = [of_tension[k] for k in _IN_PLANE] if c.flat else of_tension
    for k, (load, bias, stiffness) in enumerate(zip(terms.loads, c.rate(rates), stiffnesses, strict=True)):
        taut = tension * of_tension[k]
        viscosity = stiffness * (data.lag + step / 4) + taut * _TENSION_LAG * step
        damper = -viscosity * (load.velocity - step / 2 * bias)
        gain = stiffness * weight + taut * (_TENSION_LAG + 1 / 2) * step**2
        terms.loads[k] = load._replace(damper=damper, inertial=-stiffness * weight * bias)
        terms.gains.append((gain * load.velocity, load.velocity))
    terms.gains += [(tension / data.span * step**2 / 2 * rate, rate) for rate in c.rate(span)]


def strains_of(turn: Vec, chord: Vec, data: SimpleNamespace) -> tuple[Vec, Scalar, Vec]:
    """The strains, summed over the element's length and so in m and rad; and the relief α of the bend, along φ × x.

    In a curved element a bending moment out of its plane makes the torque change along it. The twist that follows lets
    the element give way by α φ × x, at the cost of the energy 6 α² GJ / h.
    """
    strains = tuple(map(alg.minus, strain.measures(turn, chord, data.shares, data.span), data.rest))
    across = alg.cross(turn, alg.IDENTITY[0])
    moments = tuple(map(alg.times, data.stiffnesses[3:], across))
    if alg.is_zero(drive := alg.dot(moments, strains[3:])):
        return strains, 0.0, alg.ZERO
    return strains, drive / (12 * data.stiffnesses[3] + alg.dot(moments, across)), across


def relieved(strains: Vec, relief: Scalar, across: Vec) -> Vec:
    return (*strains[:3], *alg.sub(strains[3:], alg.scale(relief, across)))


def stress_of(resultants: Vec, variant: tuple[str, ...], data: SimpleNamespace) -> Scalar:
    return largest_stress(ROUND in variant, data.unit_stress, resultants[:3], resultants[3:])


def _bend_squared(strains: Vec, data: SimpleNamespace) -> Scalar:
    """Of an arc it is the turn from end to end. An S turns one way and then back, by three times its mean in all."""
    s_bend = strain.s_bend(strains[:3], data.shares, data.span)
    return alg.dot(strains[3:], strains[3:]) + 9 * alg.dot(s_bend, s_bend)
