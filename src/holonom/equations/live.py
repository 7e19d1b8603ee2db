"""A live key as a graph on the names that it uses, whether it was written as an expression or as a function."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import casadi as ca

from holonom.codegen.graphs import apply, operations_in, walk
from holonom.codegen.program import column, entries
from holonom.codegen.symbols import Scalar
from holonom.equations.tracing import on_symbols, trace_function
from holonom.model.curves import AnyCurve
from holonom.parts.keys import Written
from holonom.parts.terms import TINY

_ROOTS = {ca.OP_SQRT, ca.OP_HYPOT, ca.OP_POW, ca.OP_CONSTPOW}


class Traced(NamedTuple):
    """`function` takes the values of `names` as one column."""

    names: tuple[str, ...]
    function: ca.Function

    def values(self, lookup: Callable[[str], Scalar]) -> list[Scalar]:
        return entries(self.function(column([lookup(name) for name in self.names])))

    def entry(self, place: int) -> "Traced":
        """One of its values, on just the names which that one uses."""
        symbols = [ca.SX.sym(name) for name in self.names]
        value = self.function(column(symbols))[place]
        used = ca.symvar(value)
        return Traced(tuple(symbol.name() for symbol in used), ca.Function("live", [column(used)], [value]))


def trace_key(written: Written, curves: Mapping[str, AnyCurve]) -> Traced:
    if callable(written):
        names, function = trace_function(written)
        return Traced(names, with_regular_roots(function))
    symbols = {"t": ca.SX.sym("t")}
    values = on_symbols(written, lambda name: symbols.setdefault(name, ca.SX.sym("name")), curves)
    results = column(values if isinstance(values, tuple) else [values])
    return Traced(tuple(symbols), with_regular_roots(ca.Function("live", [column(list(symbols.values()))], [results])))


def with_regular_roots(function: ca.Function) -> ca.Function:
    """The same function, with derivatives that are finite where the argument of a root is zero.

    A drag written as `sqrt(vx^2 + vy^2) * vx` has the derivative zero at rest, but the chain rule gives 0/0 there.
    """
    if not operations_in(function) & _ROOTS:
        return function
    given = ca.SX.sym("given", function.nnz_in(0))
    return ca.Function("live", [given], [column(walk(function, given.elements(), ca.SX, _regular))])


def _regular(operation: int, arguments: Sequence[Scalar]) -> Scalar:
    x, y = arguments[0], arguments[-1]
    if operation == ca.OP_SQRT:
        return ca.sqrt(x + TINY)
    if operation == ca.OP_HYPOT:
        return ca.sqrt(x * x + y * y + TINY)
    if operation in _ROOTS:
        return apply(operation, [x + TINY * (y > 0), y])
    return apply(operation, arguments)
