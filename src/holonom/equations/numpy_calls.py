"""NumPy's functions on symbols: each gives what NumPy gives on numbers, or is refused.

CasADi answers many of NumPy's calls, but drops some of their arguments and rounds in its own way. Those that it gets
wrong are written here. Those in the lists are left to it, and held against NumPy with the arguments of each call.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from holonom.codegen.lookups import Lookup
from holonom.codegen.symbols import Scalar, Symbol
from holonom.equations.tables import value_at
from holonom.model.curves import Curve

Call = Callable[..., object]

UFUNCS = frozenset(
    """negative positive absolute fabs sqrt cbrt square reciprocal sign exp exp2 expm1 log log2 log10 log1p logaddexp
    logaddexp2 sin cos tan arcsin arccos arctan arctan2 sinh cosh tanh arcsinh arccosh arctanh hypot deg2rad radians
    rad2deg degrees floor ceil trunc modf fmod add subtract multiply divide power float_power ldexp matmul fmin fmax
    minimum maximum copysign signbit heaviside less less_equal greater greater_equal equal not_equal logical_not
    logical_and logical_or logical_xor""".split()  # noqa: SIM905
)
FUNCTIONS = frozenset(
    """allclose amax amin append array_equal array_equiv array_split atleast_1d atleast_2d average block
    broadcast_arrays broadcast_to cholesky choose clip column_stack concatenate convolve copy corrcoef count_nonzero cov
    cross cumprod cumsum delete det diag diagflat diagonal diff digitize dot ediff1d einsum empty_like fix flip fliplr
    flipud full_like geomspace gradient hsplit inner insert inv isclose iscomplex iscomplexobj isin isreal
    isrealobj kron linspace logspace matmul matrix_power max mean meshgrid min moveaxis multi_dot ndim norm ones_like
    outer pad pinv prod ptp ravel repeat reshape resize roll rollaxis rot90 select shape sinc size solve split squeeze
    stack std sum swapaxes take tensordot tile trace transpose trapezoid tril triu vander var vdot vsplit vstack where
    zeros_like real_if_close slogdet""".split()  # noqa: SIM905
)
# CasADi can't ask whether a value is NaN, so these are right only on values that never are.
SKIP_NAN = frozenset(("nan_to_num", "nansum", "nancumsum", "nanprod", "nanmax", "nanmin", "isposinf", "isneginf"))
_PARTIAL_OPERATIONS = {
    getattr(ca, f"OP_{name}")
    for name in "DIV INV SQRT LOG LOG1P POW CONSTPOW ASIN ACOS ACOSH ATANH FMOD REMAINDER".split()  # noqa: SIM905
}
_SIZES_OF_PROBES = (0.5, 3.0, 40.0)
_MOST_KNOTS_IN_A_GRAPH = 16  # with more, np.interp is a table
_traced_tables: set[Lookup] = set()  # no model holds these, and a graph may outlive its trace


class Untraceable(Exception):
    """A Python function that symbols can't pass through."""


def divmod_by_floor(a: Scalar, b: Scalar) -> tuple[Symbol, Symbol]:
    """The quotient and the remainder, with one switch. Their jumps are within a rounding error of NumPy's."""
    quotient = ca.floor(a / b)
    return quotient, a - b * quotient


def divmod_to_the_bit(a: Scalar, b: Scalar) -> tuple[Symbol, Symbol]:
    """The same for samples, which may lie right on a jump: 0.5 % 0.1 is nearly 0.1, though 0.5 / 0.1 is 5."""
    remainder = ca.fmod(a, b)
    remainder = remainder + b * (remainder * ca.sign(b) < 0)
    return ca.floor((a - remainder) / b + 0.5), remainder


def round_to_even(a: Symbol, decimals: int = 0) -> Symbol:
    """The nearest number with so many decimals. A half goes to the even neighbour."""
    scale = 10.0 ** abs(decimals)
    scaled = a * scale if decimals >= 0 else a / scale
    nearest = ca.floor(scaled + 0.5)
    is_odd = nearest - 2 * ca.floor(nearest / 2)
    nearest = nearest - is_odd * (nearest - scaled == 0.5)
    return nearest / scale if decimals >= 0 else nearest * scale


def interpolate(
    divide: Callable[[Scalar, Scalar], tuple[Symbol, Symbol]],
    x: Symbol,
    xp: ArrayLike,
    fp: ArrayLike,
    left: Scalar | None = None,
    right: Scalar | None = None,
    period: float | None = None,
) -> Symbol:
    """`np.interp`, through points that are numbers. `divide` gives a quotient and a remainder."""
    knots, values = np.array(xp, float).ravel(), np.array(fp, float).ravel()
    if len(knots) != len(values):
        raise ValueError("fp and xp are not of the same length")
    if period is not None:
        period = abs(float(period))
        x = divide(x, period)[1]
        order = np.argsort(knots % period)
        knots, values = knots[order] % period, values[order]
        knots = np.concatenate([[knots[-1] - period], knots, [knots[0] + period]])
        values = np.concatenate([values[-1:], values, values[:1]])
    if not np.all(np.diff(knots) >= 0):
        raise Untraceable("the points of np.interp are not in rising order")
    if len(knots) > _MOST_KNOTS_IN_A_GRAPH and np.all(np.diff(knots) > 0) and np.isfinite(knots + values).all():
        curve = Curve(knots, values, "linear", "hold")
        _traced_tables.add(curve.pieces)
        found = value_at(curve, x) if x.is_scalar() else ca.vcat([value_at(curve, entry) for entry in x.elements()])
        found = found if right is None or period else ca.if_else(x <= knots[-1], found, right)
        return found if left is None or period else ca.if_else(x < knots[0], left, found)
    points = list(zip(knots.tolist(), values.tolist(), strict=True))
    (first_x, first_y), (last_x, last_y) = points[0], points[-1]
    found = last_y if right is None or period else ca.if_else(x <= last_x, last_y, right)
    for (x0, y0), (x1, y1) in reversed(list(itertools.pairwise(points))):
        if x1 > x0:
            found = ca.if_else(x < x1, y0 + (x - x0) * ((y1 - y0) / (x1 - x0)), found)
    return ca.if_else(x < first_x, first_y if left is None or period else left, found)


def stack_flat(arrays: Sequence[Scalar]) -> Symbol:
    """`np.hstack`, for which a CasADi column is a flat array."""
    pieces = [ca.SX(ca.vcat(list(piece))) if isinstance(piece, list | tuple) else ca.SX(piece) for piece in arrays]
    return ca.vcat(pieces) if all(piece.is_column() for piece in pieces) else ca.hcat(pieces)


def may_be_nan(value: Symbol) -> bool:
    """Whether it comes through an operation that has no value for some arguments."""
    graph = ca.Function("value", ca.symvar(value), [value])
    return any(graph.instruction_id(k) in _PARTIAL_OPERATIONS for k in range(graph.n_instructions()))


def hold_against_numpy(
    name: str, by_casadi: Call, by_numpy: Call, arguments: Sequence[object], keywords: Mapping[str, object]
) -> None:
    """Refuse a call whose axes, shapes or options CasADi reads otherwise than NumPy does.

    Such a fault shows at any values. The call is tried alone, so it also shows in a branch that is seldom taken.
    """
    symbols: list[Symbol] = []

    def fresh(value: Symbol) -> Symbol:
        symbols.append(ca.SX.sym("probe", *value.shape))
        return symbols[-1]

    def call(function: Call, replace: Callable[[Symbol], object]) -> object:
        given = [_replaced(argument, replace) for argument in arguments]
        return function(*given, **{key: _replaced(value, replace) for key, value in keywords.items()})

    def on_numbers(values: list[np.ndarray]) -> np.ndarray | None:
        remaining = iter(values)
        try:
            with np.errstate(all="ignore"):
                found = call(by_numpy, lambda _: next(remaining))
            return np.concatenate([np.ravel(piece).astype(float) for piece in _leaves(found)])
        except (ValueError, TypeError, IndexError):  # these values or shapes are outside its range
            return None

    results = [ca.vec(ca.SX(piece).T) for piece in _leaves(call(by_casadi, fresh))]
    graph = ca.Function("probe", symbols, [ca.vcat(results)])
    generator = np.random.default_rng(0)
    for size in _SIZES_OF_PROBES:
        matrices = [generator.normal(0, size, symbol.shape) for symbol in symbols]
        got = graph.call(matrices)[0].full().ravel()
        # A CasADi column stands for a flat array, unless only a matrix makes sense in the call.
        wanted = on_numbers([matrix.squeeze()[()] for matrix in matrices])
        if wanted is None:
            wanted = on_numbers(matrices)
        if wanted is not None and not _agree(got, wanted):
            raise Untraceable(f"np.{name} gives other values on symbols than on numbers")


def _agree(got: np.ndarray, wanted: np.ndarray) -> bool:
    if got.shape != wanted.shape:
        return False
    finite = np.isfinite(wanted)
    return np.allclose(got[finite], wanted[finite], rtol=1e-7, atol=1e-9 * np.abs(wanted[finite]).max(initial=0))


def _replaced(value: object, replace: Callable[[Symbol], object]) -> object:
    """An argument with something else in place of each of its symbols."""
    if isinstance(value, ca.SX):
        return replace(value)
    if isinstance(value, list | tuple):
        entries = [_replaced(entry, replace) for entry in value]
        return entries if isinstance(value, list) else tuple(entries)
    if isinstance(value, np.ndarray) and value.dtype == object:
        return np.array([_replaced(entry, replace) for entry in value.flat]).reshape(value.shape)
    return value.full().squeeze() if isinstance(value, ca.DM) else value


def _leaves(result: object) -> Iterator[Scalar]:
    if isinstance(result, list | tuple):
        for entry in result:
            yield from _leaves(entry)
    else:
        yield result
