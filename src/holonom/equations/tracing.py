"""Expressions and plain Python functions, turned into symbols."""

import functools
import math
import warnings
from collections.abc import Callable, Mapping

import casadi as ca
import numpy as np

from holonom.codegen.program import column, entries
from holonom.codegen.symbols import Scalar, Symbol, is_number
from holonom.equations.numpy_calls import Untraceable as Untraceable
from holonom.equations.numpy_calls import divmod_by_floor
from holonom.equations.symbol_guard import describe, guarded
from holonom.equations.tables import symbolic_tables
from holonom.errors import InputError
from holonom.expressions import FLOAT_FUNCTIONS, parse, smooth_rise
from holonom.model.controllers import Law
from holonom.model.curves import AnyCurve
from holonom.model.inertia import Evaluate
from holonom.model.model import Model
from holonom.model.parameters import in_order
from holonom.parts.element import Datum
from holonom.parts.keys import Written

ADVICE = "Use NumPy's functions and not math's, and casadi.if_else, fmin and fmax in place of if, min and max."
_CASADI_NAMES = {"abs": "fabs", "pow": "power"}


def _step(x: Symbol) -> Symbol:
    return x >= 0


def _mod(a: Symbol, b: Symbol) -> Symbol:
    return divmod_by_floor(a, b)[1]


def _smoothstep(x: Symbol, x0: Symbol, x1: Symbol) -> Symbol:
    return smooth_rise(_clip((x - x0) / (x1 - x0), 0.0, 1.0))


def _clip(x: Symbol, low: Scalar, high: Scalar) -> Symbol:
    return ca.fmin(ca.fmax(x, low), high)


# Each is made of comparisons, floor, fmin and fmax, which is how its switches are found on the graph.
_COMPOSED: dict[str, Callable[..., Scalar]] = {
    "min": lambda *x: functools.reduce(ca.fmin, x),
    "max": lambda *x: functools.reduce(ca.fmax, x),
    "step": _step,
    "mod": _mod,
    "clip": _clip,
    "smoothstep": _smoothstep,
}


def _on_symbols(name: str) -> Callable[..., Scalar]:
    symbolic = _COMPOSED.get(name) or getattr(ca, _CASADI_NAMES.get(name, name))

    def function(*arguments: Scalar) -> Scalar:
        given = [ca.SX(x) if is_number(x) else x for x in arguments]
        return entries(symbolic(*given))[0]

    return function


SYMBOLIC_FUNCTIONS = {name: _on_symbols(name) for name in FLOAT_FUNCTIONS}


def on_symbols(
    written: Written, lookup: Callable[[str], Scalar], curves: Mapping[str, AnyCurve] | None = None
) -> Datum:
    """The value of a number, an expression, or a nested tuple of them."""
    if isinstance(written, tuple):
        return tuple([on_symbols(entry, lookup, curves) for entry in written])
    if not isinstance(written, str):
        return written
    tables = symbolic_tables(curves or {}, lambda point: on_symbols(point, lookup))
    return parse(written).evaluate(lookup, SYMBOLIC_FUNCTIONS, tables)


def parameter_symbols(model: Model) -> tuple[dict[str, Symbol], tuple[dict[str, Scalar], Evaluate]]:
    """A symbol for each parameter that is a plain number, and what `Mechanism` needs to work in terms of them."""
    free = {name: ca.SX.sym("parameter") for name, value in model.parameters.items() if not isinstance(value, str)}
    known: dict[str, Scalar] = dict(free)
    curves = model.parameter_values().curves
    for name in in_order(model.parameters):
        known[name] = free[name] if name in free else on_symbols(model.parameters[name], known.__getitem__, curves)
    return free, (known, lambda written: on_symbols(written, known.__getitem__, curves))


def trace(call: Callable[[], object], sampled: bool = False) -> list[Scalar]:
    """The outputs of a user's function that is being called on symbols. A `sampled` one is never integrated across."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # CasADi's notice about NumPy functions
            with guarded(sampled):
                pieces = _pieces(call())
            return [x for piece in pieces for x in entries(piece)]
    except InputError:
        raise
    except Exception as error:
        raise Untraceable(describe(error)) from None


def _pieces(result: Datum) -> list[Scalar]:
    if isinstance(result, ca.SX | ca.DM):
        return [result]
    if isinstance(result, list | tuple) or (isinstance(result, np.ndarray) and result.ndim):
        return [piece for entry in result for piece in _pieces(entry)]
    result = result.item() if isinstance(result, np.ndarray) else result
    return [result if isinstance(result, ca.SX) else float(result)]


def check_trace(traced: ca.Function, arguments: list[float], plain: object) -> None:
    """Hold the graph against a plain call, since a function may treat symbols otherwise than numbers."""
    for k in range(traced.n_instructions()):
        if traced.instruction_id(k) == ca.OP_CONST and math.isnan(traced.instruction_constant(k)):
            raise Untraceable("it gives NaN, or writes a symbol into an array of numbers")
    got = np.array(traced(arguments).nonzeros())
    wanted = got if plain is None else np.array([x for piece in _pieces(plain) for x in entries(piece)])
    if got.shape != wanted.shape or not (np.array_equal(got, wanted) or _close(got, wanted)):
        raise Untraceable("it gives other values on symbols than on numbers")


def _close(got: np.ndarray, wanted: np.ndarray) -> bool:
    return np.allclose(got, wanted, rtol=1e-9, atol=1e-12 * np.abs(np.nan_to_num(wanted)).max(), equal_nan=True)


class State:
    """What a live function gets: `state["bob.x"]` is a position or velocity column, or a parameter."""

    def __init__(self, lookup: Callable[[str], Scalar]) -> None:
        self._lookup = lookup

    def __getitem__(self, name: str) -> Scalar:
        return self._lookup(name)


def trace_function(function: Law, sampled: bool = False) -> tuple[tuple[str, ...], ca.Function]:
    """The names that a live function reads, the time first, and its graph on their values."""
    symbols = {"t": ca.SX.sym("t")}
    state = State(lambda name: symbols.setdefault(name, ca.SX.sym("column")))
    results = trace(lambda: function(symbols["t"], state), sampled)
    traced = ca.Function("live", [column(list(symbols.values()))], [column(results)])
    sample = {name: 0.3 + 0.6 * (0.618034 * (k + 1) % 1) for k, name in enumerate(symbols)}
    try:
        with np.errstate(all="ignore"):
            plain = function(sample["t"], State(sample.__getitem__))
    except (ArithmeticError, ValueError):  # the sample lies outside the function's range
        plain = None
    except KeyError as error:
        raise Untraceable(f"it reads {error} on numbers, but not on symbols") from None
    check_trace(traced, list(sample.values()), plain)
    return tuple(symbols), traced
