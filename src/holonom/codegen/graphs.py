"""Walking a CasADi graph operation by operation, to build another from it."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import casadi as ca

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
    for k in range(function.n_instructions()):
        operation = function.instruction_id(k)
        reads, writes = function.instruction_input(k), function.instruction_output(k)
        if operation == ca.OP_OUTPUT:
            results[writes[1]] = slots[reads[0]]
        elif operation == ca.OP_INPUT:
            slots[writes[0]] = arguments[reads[1]]
        elif operation == ca.OP_CONST:
            slots[writes[0]] = constant(function.instruction_constant(k))
        else:
            slots[writes[0]] = operate(operation, [slots[i] for i in reads])
    return [results[k] for k in range(len(results))]


def apply(operation: int, arguments: Sequence[Scalar]) -> Scalar:
    """One of CasADi's operations, on symbols."""
    if len(arguments) == 1:
        return ca.SX.unary(operation, arguments[0])
    return ca.SX.binary(operation, *arguments)


def operations_in(function: ca.Function) -> set[int]:
    return {function.instruction_id(k) for k in range(function.n_instructions())}
