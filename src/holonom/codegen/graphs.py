"""Walking a CasADi graph operation by operation, to build another from it."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import casadi as ca

from holonom.codegen import lookup_calls
from holonom.codegen.symbols import Scalar

Value = TypeVar("Value")


def walk(
    function: ca.Function,
    arguments: Sequence[Value],
    constant: Callable[[float], Value],
    operate: Callable[[int, Sequence[Value]], Value],
) -> list[Value]:
    """Run a function of one dense column on values of any type."""
    slots: dict[int, Value] = {}
    results: dict[int, Value] = {}
    called = lookup_calls.called(function)
    for k in range(function.n_instructions()):
        operation = function.instruction_id(k)
        reads, writes = function.instruction_input(k), function.instruction_output(k)
        if operation == ca.OP_OUTPUT:
            results[writes[1]] = slots[reads[0]]
        elif operation == ca.OP_INPUT:
            slots[writes[0]] = arguments[reads[1]]
        elif operation == ca.OP_CONST:
            slots[writes[0]] = constant(function.instruction_constant(k))
        elif operation == ca.OP_CALL:
            own = called(k)
            slots |= dict.fromkeys(writes, constant(0.0) if own is None else operate(own, [slots[i] for i in reads]))
        else:
            slots[writes[0]] = operate(operation, [slots[i] for i in reads])
    return [results[k] for k in range(len(results))]


def apply(operation: int, arguments: Sequence[Scalar]) -> Scalar:
    """One of CasADi's operations or of a lookup's, on symbols."""
    if operation in lookup_calls.NAMES:
        return lookup_calls.call(operation, *arguments)
    if len(arguments) == 1:
        return ca.SX.unary(operation, arguments[0])
    return ca.SX.binary(operation, *arguments)


def lookups_in(function: ca.Function) -> set[float]:
    """The keys of the lookups that it uses."""
    keys: set[float] = set()

    def note(operation: int, arguments: Sequence[float]) -> float:
        if operation in lookup_calls.NAMES:
            keys.add(arguments[0])
        return 0.0

    if lookup_calls.has_calls(function):
        walk(function, [0.0] * function.nnz_in(0), float, note)
    return keys


def operations_in(function: ca.Function) -> set[int]:
    return {function.instruction_id(k) for k in range(function.n_instructions())}
