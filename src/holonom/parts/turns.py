"""The rotation vector of a quaternion, on symbols."""

from holonom.codegen.symbols import Scalar
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec

_SMALL = 1e-4  # of tan²(θ / 2), below which a series is exact to rounding


def rotation_vector(quaternion: Vec) -> tuple[Vec, Scalar]:
    """The shortest φ, and (1 − (θ/2) cot (θ/2)) / θ² for its length θ. A series keeps both smooth at no turn."""
    import casadi as ca

    w, vector = quaternion[0], quaternion[1:]
    x = alg.dot(vector, vector) / (w * w)  # tan²(θ / 2)
    tangent = ca.sqrt(ca.fmax(x, _SMALL / 2))
    series = 1 / 3 - x * (1 / 5 - x * (1 / 7 - x / 9))
    ratio = ca.if_else(x < _SMALL, 1 - x * series, ca.atan(tangent) / tangent)  # (θ/2) cot (θ/2)
    lack = ca.if_else(x < _SMALL, series, (1 - ratio) / (tangent * tangent))
    return alg.scale(2 * ratio / w, vector), lack / (4 * ratio * ratio)
