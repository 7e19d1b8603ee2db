"""A `Lookup` within a graph. CasADi has no such operation, so it is a call, which the rest of `codegen` takes as one.

    SEARCH(key, x): how many knots lie at or below x        FETCH(key, i): entry i of the rows, counted row by row
    ASK(key, six numbers): the answer of a `Query`

All have the derivative zero. CasADi's virtual machine calls Python for them, and compiled code the LLVM text below.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

import casadi as ca
import numpy as np

from holonom.codegen import lookups
from holonom.codegen.lookups import Lookup, Query, any_lookups, lookup_with
from holonom.codegen.symbols import Scalar
from holonom.errors import InputError

SEARCH, FETCH, ASK = 1001, 1002, 1003  # beside CasADi's own operations
NAMES = {SEARCH: "holonom_search", FETCH: "holonom_fetch", ASK: "holonom_ask"}
_ASKED = 6  # numbers


class _Call(ca.Callback):
    def __init__(self, name: str, law: Callable[..., float], arguments: int) -> None:
        super().__init__()
        self._law, self._inputs = law, 1 + arguments
        self.construct(name, {"never_inline": True})

    def get_n_in(self) -> int:
        return self._inputs

    def eval(self, arguments: Sequence[ca.DM]) -> list[float]:
        return [float(self._law(lookup_with(float(arguments[0])), *map(float, arguments[1:])))]

    def has_jac_sparsity(self, _output: int, _input: int) -> bool:
        return True

    def get_jac_sparsity(self, _output: int, _input: int, _symmetric: bool) -> ca.Sparsity:
        return ca.Sparsity(1, 1)

    def has_forward(self, _count: int) -> bool:
        return True

    def has_reverse(self, _count: int) -> bool:
        return True

    # The zeros are dense, since CasADi takes a sparse one for NaN here.

    def get_forward(self, count: int, name: str, inputs: list[str], outputs: list[str], _: Mapping) -> ca.Function:
        given = [ca.SX.sym("given", 1, size) for size in [1] * (self._inputs + 1) + [count] * self._inputs]
        return ca.Function(name, given, [ca.SX.zeros(1, count)], inputs, outputs)

    def get_reverse(self, count: int, name: str, inputs: list[str], outputs: list[str], _: Mapping) -> ca.Function:
        given = [ca.SX.sym("given", 1, size) for size in [1] * (self._inputs + 1) + [count]]
        return ca.Function(name, given, [ca.SX.zeros(1, count)] * self._inputs, inputs, outputs)


def _entry(lookup: Lookup, index: float) -> float:
    return lookup.rows.flat[int(min(index, lookup.rows.size - 1)) if index > 0 else 0]


def _answer(query: Query, *numbers: float) -> float:
    found = np.zeros(1)
    query.function(0.0, np.array(numbers), found)
    return found[0]


@cache
def _callback(operation: int) -> _Call:
    if operation == ASK:
        return _Call(NAMES[ASK], _answer, _ASKED)
    return _Call(NAMES[operation], Lookup.piece if operation == SEARCH else _entry, 1)


def call(operation: int, key: Scalar, *arguments: Scalar) -> Scalar:
    return _callback(operation)(ca.SX(key), *map(ca.SX, arguments))


def search(lookup: Lookup, x: Scalar) -> Scalar:
    return call(SEARCH, lookup.key, x)


def fetch(lookup: Lookup, piece: Scalar, place: int) -> Scalar:
    """The entry at this place in a piece's row."""
    return call(FETCH, lookup.key, lookup.rows.shape[1] * piece + place)


def has_calls(function: ca.Function) -> bool:
    return any_lookups() and bool(function.find_functions(0))


def called(function: ca.Function) -> Callable[[int], int | None]:
    """From the place of a call among a function's instructions to its operation, or to None for a derivative."""
    nodes = cache(function.instructions_sx)

    def operation(place: int) -> int | None:
        name = nodes()[place].which_function().name()
        for found, own in NAMES.items():
            if name.endswith(own):
                return found if name == own else None
        raise InputError(f"A function calls the CasADi function {name}, which can't be compiled. Let it be inlined.")

    return operation


def _load(name: str, place: int | str) -> str:
    return f"%{name}.at = getelementptr double, ptr %data, i64 {place}\n%{name} = load double, ptr %{name}.at"


def _load_index(name: str, place: int | str) -> str:
    return f"{_load(f'{name}.real', place)}\n%{name} = fptosi double %{name}.real to i64"


def _clipped(name: str, value: str, last: str) -> str:
    """To a whole number from 0 to `last`. NaN gives 0."""
    return f"""%{name}.positive = fcmp ogt double {value}, 0.0
%{name}.raised = select i1 %{name}.positive, double {value}, double 0.0
%{name}.inside = fcmp olt double %{name}.raised, {last}
%{name}.clipped = select i1 %{name}.inside, double %{name}.raised, double {last}
%{name} = fptosi double %{name}.clipped to i64"""


def _asking() -> str:
    numbers = "".join(f", double %x{k}" for k in range(_ASKED))
    stores = (f"%at{k} = getelementptr double, ptr %y, i64 {k}\nstore double %x{k}, ptr %at{k}" for k in range(_ASKED))
    return "\n".join(
        [
            f"define internal double @{NAMES[ASK]}(ptr %data{numbers}) nounwind {{",
            f"%y = alloca double, i32 {_ASKED}\n%out = alloca double",
            *stores,
            "%code = load ptr, ptr %data",
            "%status = call i64 %code(ptr %data, double 0.0, ptr %y, ptr %out)",
            "%answer = load double, ptr %out\nret double %answer\n}",
        ]
    )


DEFINITIONS = {
    ASK: _asking(),
    SEARCH: f"""define internal double @{NAMES[SEARCH]}(ptr %data, double %x) nounwind readonly {{
start:
{_load("first", lookups.FIRST_KNOT)}
{_load("scale", lookups.CELLS_PER_UNIT)}
{_load("last", lookups.LAST_CELL)}
{_load_index("knots", lookups.KNOTS_AT)}
%offset = fsub double %x, %first
%scaled = fmul double %offset, %scale
{_clipped("cell", "%scaled", "%last")}
%here = add i64 %cell, {lookups.HEADER}
%next = add i64 %here, 1
{_load_index("least", "%here")}
{_load_index("most", "%next")}
br label %test
test:
%low = phi i64 [%least, %start], [%new.low, %halve]
%high = phi i64 [%most, %start], [%new.high, %halve]
%open = icmp slt i64 %low, %high
br i1 %open, label %halve, label %found
halve:
%sum = add i64 %low, %high
%middle = lshr i64 %sum, 1
%place = add i64 %knots, %middle
{_load("knot", "%place")}
%passed = fcmp ole double %knot, %x
%beyond = add i64 %middle, 1
%new.low = select i1 %passed, i64 %beyond, i64 %low
%new.high = select i1 %passed, i64 %high, i64 %middle
br label %test
found:
%piece = sitofp i64 %low to double
ret double %piece
}}""",
    FETCH: f"""define internal double @{NAMES[FETCH]}(ptr %data, double %x) nounwind readonly {{
{_load("last", lookups.LAST_ENTRY)}
{_load_index("entries", lookups.ENTRIES_AT)}
{_clipped("index", "%x", "%last")}
%place = add i64 %entries, %index
{_load("entry", "%place")}
ret double %entry
}}""",
}
