"""The strain of an element, from the pose of its second node relative to its first. It works on floats and on symbols.

The logarithm of that pose on SE(3) gives a constant strain (Sonneville, Cardona and Brüls 2014). The curvature may
also change linearly along the element, which bends it into an S. By Magnus's expansion that moves the second end
sideways just as shear does, so the two act as springs in series, and the S takes the share μ = 1 / (1 + 12 EI / GA h²)
of that move. With it a straight beam under small loads at its nodes is exact, and a slender one of the fourth order.
"""

import math
from collections.abc import Sequence

import casadi as ca

from holonom.codegen.symbols import Scalar
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.linalg.pose import Pose

# Series in place of branches keep every derivative finite at zero. Cut anywhere, they still give no strain to a rigid
# motion, and up to a quarter turn they are exact to 1e-8.
_ARCTAN = tuple((-1) ** k / (2 * k + 1) for k in range(6))  # atan(x) / x, in x²
_LOGARITHM = (1 / 12, 1 / 720, 1 / 30240, 1 / 1209600, 1 / 47900160, 691 / 1307674368000)  # (1 − x/2 cot x/2) / x²


def turn_between(first: Vec, second: Vec) -> Vec:
    """The rotation vector from one attitude to the other, in the axes of either. Each is an angle or a quaternion."""
    if len(first) == 1:
        return (0.0, 0.0, second[0] - first[0])
    w, *vector = alg.compose(alg.conjugate(first), second)
    sines = alg.dot(tuple(vector), tuple(vector))
    # The angle is halved twice, so that the series is taken at tan(φ / 8).
    half = ca.fabs(w) + alg.sqrt(w * w + sines)
    quarter = half + alg.sqrt(half * half + sines)
    return alg.scale(ca.copysign(8.0, w) / quarter * _series(_ARCTAN, sines / quarter**2), tuple(vector))


def unrolled(turn: Vec, chord: Vec) -> Vec:
    """The translation of the logarithm: the chord, in the first node's axes, of the element once it is straightened."""
    once = alg.cross(turn, chord)
    twice = alg.scale(_series(_LOGARITHM, alg.dot(turn, turn)), alg.cross(turn, once))
    return alg.add(alg.sub(chord, alg.scale(0.5, once)), twice)


def s_bend(straight: Vec, shares: Vec, span: Scalar) -> Vec:
    """The mean rotation that the S adds to the sections. It adds none at the ends, and 1.5 times this in the middle."""
    return (0.0, alg.times(-shares[1] / span, straight[2]), alg.times(shares[0] / span, straight[1]))


def measures(turn: Vec, chord: Vec, shares: Vec, span: Scalar) -> Vec:
    """The arc length and the two sideways moves in m, and the integrals of the twist and the curvatures in rad.

    `shares` are μ along y and z. An S is longer than its chord, which gives the element its stiffening by tension.
    """
    along, *aside = straight = unrolled(turn, chord)
    longer = sum(alg.times(share * (2 - 0.8 * share), alg.times(x, x)) for share, x in zip(shares, aside, strict=True))
    return (alg.sqrt(along * along + longer), *aside, *alg.add_cross(turn, turn, s_bend(straight, shares, span)))


def relative(first: Pose, second: Pose, flat: bool) -> tuple[Vec, Vec]:
    """The turn and the chord from one node to the next."""
    attitudes = ((pose.angle,) if flat else pose.quaternion for pose in (first, second))
    chord = alg.unapply(alg.rotation_of(first.quaternion), alg.sub(second.point, first.point))
    return turn_between(*attitudes), chord


def midway(first: Pose, second: Pose, shares: Vec, flat: bool) -> Pose:
    """The section in the middle of an element."""
    turn, chord = relative(first, second, flat)
    straight = unrolled(turn, chord)
    rotation = alg.add(alg.scale(0.5, turn), alg.scale(1.5, s_bend(straight, shares, alg.norm(straight))))
    angle = math.hypot(*rotation)
    quaternion = alg.compose(first.quaternion, alg.turn(alg.scale(1 / (angle or 1.0), rotation), angle))
    # An arc rises above its chord c by c/2 tan(φ/4), towards the difference of its tangents.
    rise = alg.norm(chord) / (8 * math.cos(alg.norm(turn) / 4) ** 2)
    tangents = alg.sub(first.turned(alg.IDENTITY[0]), second.turned(alg.IDENTITY[0]))
    point = alg.add(alg.scale(0.5, alg.add(first.point, second.point)), alg.scale(rise, tangents))
    return Pose(point, quaternion, first.angle + rotation[2] if flat else 0.0)


def _series(coefficients: Sequence[float], x: Scalar) -> Scalar:
    total: Scalar = 0.0
    for coefficient in reversed(coefficients):
        total = alg.times(total, x) + coefficient
    return total
