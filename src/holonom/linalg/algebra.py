"""Three-vectors, 3x3 matrices and quaternions as tuples. The entries may be floats or CasADi scalars."""

import math
import operator
from collections.abc import Callable
from functools import cache, partial

from holonom.codegen.symbols import Scalar, is_number, is_zero

Vec = tuple[Scalar, ...]
Mat = tuple[Vec, ...]

ZERO: Vec = (0.0, 0.0, 0.0)
IDENTITY: Mat = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))
NO_TURN: Vec = (1.0, 0.0, 0.0, 0.0)


def _either(name: str) -> Callable[..., Scalar]:
    """The function of this name from `math` for numbers, and from CasADi for symbols."""
    plain = getattr(math, name)

    def function(*arguments: Scalar) -> Scalar:
        if all(map(is_number, arguments)):
            return plain(*arguments)
        import casadi

        return getattr(casadi, name)(*arguments)

    return function


sin, cos, sqrt, atan2, floor = map(_either, ("sin", "cos", "sqrt", "atan2", "floor"))


def larger(a: Scalar, b: Scalar) -> Scalar:
    if is_number(a) and is_number(b):
        return max(a, b)
    import casadi

    return casadi.fmax(a, b)


@cache
def _operation(name: str, left: str, right: str) -> Callable[[Scalar, Scalar], Scalar]:
    """An operator for the types of these names. CasADi's own try each kind of matrix, and take six times as long."""
    if {left, right} not in ({"SX"}, {"SX", "float"}):
        return getattr(operator, name)
    import casadi

    return partial(casadi.SX.binary, getattr(casadi, f"OP_{name.upper()}"))


def times(a: Scalar, b: Scalar) -> Scalar:
    """a * b. Literal zeros and ones are folded here, which spares most of the calls into CasADi."""
    if type(a) is float:
        if a == 0.0:
            return 0.0
        if a == 1.0:
            return b
    if type(b) is float:
        if b == 0.0:
            return 0.0
        if b == 1.0:
            return a
    return a * b if type(a) is float is type(b) else _operation("mul", type(a).__name__, type(b).__name__)(a, b)


def plus(a: Scalar, b: Scalar) -> Scalar:
    if type(a) is float and a == 0.0:
        return b
    if type(b) is float and b == 0.0:
        return a
    return a + b if type(a) is float is type(b) else _operation("add", type(a).__name__, type(b).__name__)(a, b)


def minus(a: Scalar, b: Scalar) -> Scalar:
    if type(b) is float and b == 0.0:
        return a
    return a - b if type(a) is float is type(b) else _operation("sub", type(a).__name__, type(b).__name__)(a, b)


def add(a: Vec, b: Vec) -> Vec:
    return (plus(a[0], b[0]), plus(a[1], b[1]), plus(a[2], b[2]))


def sub(a: Vec, b: Vec) -> Vec:
    return (minus(a[0], b[0]), minus(a[1], b[1]), minus(a[2], b[2]))


def scale(k: Scalar, a: Vec) -> Vec:
    return tuple([times(k, x) for x in a])


def dot(a: Vec, b: Vec) -> Scalar:
    return plus(plus(times(a[0], b[0]), times(a[1], b[1])), times(a[2], b[2]))


def cross(a: Vec, b: Vec) -> Vec:
    return (
        minus(times(a[1], b[2]), times(a[2], b[1])),
        minus(times(a[2], b[0]), times(a[0], b[2])),
        minus(times(a[0], b[1]), times(a[1], b[0])),
    )


def add_cross(base: Vec, a: Vec, b: Vec) -> Vec:
    """base + a × b, a product at a time, so that each is one fused multiply-add."""
    return (
        minus(plus(base[0], times(a[1], b[2])), times(a[2], b[1])),
        minus(plus(base[1], times(a[2], b[0])), times(a[0], b[2])),
        minus(plus(base[2], times(a[0], b[1])), times(a[1], b[0])),
    )


def add_applied(base: Vec, m: Mat, a: Vec) -> Vec:
    """base + m a, a product at a time."""
    for column, amount in zip(transpose(m), a, strict=True):
        base = add(base, scale(amount, column))
    return base


def norm(a: Vec) -> Scalar:
    return sqrt(sum(times(x, x) for x in a))


def unit(a: Vec) -> Vec:
    length = norm(a)
    return tuple([0.0 if is_zero(x) else x / length for x in a])


def apply(m: Mat, a: Vec) -> Vec:
    return a if m is IDENTITY or a is ZERO else (dot(m[0], a), dot(m[1], a), dot(m[2], a))


def transpose(m: Mat) -> Mat:
    return m if m is IDENTITY else tuple(zip(*m, strict=True))


def unapply(m: Mat, a: Vec) -> Vec:
    """mᵀ a: from world axes to local ones, when m is a rotation."""
    return apply(transpose(m), a)


def product(a: Mat, b: Mat) -> Mat:
    if a is IDENTITY or b is IDENTITY:
        return b if a is IDENTITY else a
    columns = transpose(b)
    return tuple([apply(columns, row) for row in a])


def inverse(m: Mat) -> Mat:
    columns = (cross(m[1], m[2]), cross(m[2], m[0]), cross(m[0], m[1]))
    per_determinant = 1 / dot(m[0], columns[0])
    return transpose(tuple(scale(per_determinant, column) for column in columns))


def add_matrices(a: Mat, b: Mat) -> Mat:
    return tuple(map(add, a, b))


def symmetric(m: Mat) -> Mat:
    """Built from the upper triangle, so that the work for the lower one falls away."""
    return (m[0], (m[0][1], m[1][1], m[1][2]), (m[0][2], m[1][2], m[2][2]))


def diagonal(a: Vec) -> Mat:
    return ((a[0], 0.0, 0.0), (0.0, a[1], 0.0), (0.0, 0.0, a[2]))


def rotate_tensor(rotation: Mat, tensor: Mat) -> Mat:
    return product(product(rotation, tensor), transpose(rotation))


def offset_inertia(mass: Scalar, r: Vec) -> Mat:
    """The parallel-axis term m (|r|² 1 − r rᵀ)."""
    x, y, z = r
    mx, my, mz = scale(mass, r)
    xx, yy, zz, xy, xz, yz = times(mx, x), times(my, y), times(mz, z), times(mx, y), times(mx, z), times(my, z)
    return ((yy + zz, -xy, -xz), (-xy, xx + zz, -yz), (-xz, -yz, xx + yy))


def pad(a: Vec | None) -> Vec:
    """A vector of the plane or of space as a three-vector. None is zero."""
    if a is None:
        return ZERO
    return a if len(a) == 3 else (a[0], a[1], 0.0)


def compose(a: Vec, b: Vec) -> Vec:
    """The quaternion product a b."""
    vector = add(add(scale(a[0], b[1:]), scale(b[0], a[1:])), cross(a[1:], b[1:]))
    return (times(a[0], b[0]) - dot(a[1:], b[1:]), *vector)


def conjugate(q: Vec) -> Vec:
    return (q[0], -q[1], -q[2], -q[3])


def turn(axis: Vec, angle: Scalar) -> Vec:
    """The quaternion of a turn about a unit axis."""
    return (cos(angle / 2), *scale(sin(angle / 2), axis))


def from_rpy(rpy: Vec) -> Vec:
    """Turns about the fixed axes x, y and z in that order."""
    x, y, z = (turn(axis, angle) for axis, angle in zip(IDENTITY, rpy, strict=True))
    return compose(z, compose(y, x))


def rotation_of(q: Vec) -> Mat:
    """The rotation matrix of a quaternion of any length."""
    if q is NO_TURN:
        return IDENTITY
    w, x, y, z = q
    twice = 2 / sum(times(c, c) for c in q)
    sx, sy, sz = scale(twice, (x, y, z))
    xx, yy, zz = times(sx, x), times(sy, y), times(sz, z)
    xy, xz, yz, wx, wy, wz = times(sx, y), times(sx, z), times(sy, z), times(sx, w), times(sy, w), times(sz, w)
    return ((1 - (yy + zz), xy - wz, xz + wy), (xy + wz, 1 - (xx + zz), yz - wx), (xz - wy, yz + wx, 1 - (xx + yy)))


def rotation_about(axis: Vec, angle: Scalar) -> Mat:
    """Rodrigues' formula, written so that about a coordinate axis only the cosine and the sine are left."""
    c, s = cos(angle), sin(angle)

    def entry(i: int, j: int) -> Scalar:
        along = times(axis[i], axis[j])
        if i == j:
            return along + times(1 - along, c)
        return times(along, 1 - c) + times(axis[3 - i - j], s if (i - j) % 3 == 1 else -s)

    return tuple(tuple(entry(i, j) for j in range(3)) for i in range(3))


def normals(axis: Vec, near: Vec) -> tuple[Vec, Vec]:
    """Unit vectors (b, c) that make (b, c, axis) right-handed. `near` is the axis as floats, to choose by."""
    longest = max(range(3), key=lambda i: abs(near[i]))
    c = unit(cross(axis, IDENTITY[(longest + 1) % 3]))
    return cross(c, axis), c


def tidy(vector: Vec, size: float = 0.0) -> Vec:
    """Without the rounding that cos 90° leaves, so that zeros and ones fold away in the compiled code."""
    if not (type(vector[0]) is type(vector[1]) is type(vector[2]) is float):
        return vector
    noise = 4e-16 * max(size, *map(abs, vector))

    def snapped(x: float) -> float:
        if abs(x) <= noise:
            return 0.0
        return math.copysign(1.0, x) if abs(abs(x) - 1) < 3e-16 else x

    return tuple(map(snapped, vector))


def offset(start: Vec, end: Vec) -> Vec:
    """end − start, tidied."""
    return tidy(sub(end, start), max([abs(x) for x in start if type(x) is float], default=0.0))
