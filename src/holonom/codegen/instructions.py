"""A scalar graph as a list of instructions, each of which names the earlier ones that it reads."""

from collections.abc import Sequence
from typing import NamedTuple

import casadi as ca

from holonom.codegen import lookup_calls

_TRIGONOMETRIC = (ca.OP_SIN, ca.OP_COS)


class Instruction(NamedTuple):
    operation: int  # one of CasADi's
    operands: tuple[int, ...] = ()  # by their place in the list
    place: int = 0  # of an input or an output, in its column
    constant: float = 0.0  # or the key of a lookup


def instructions_of(function: ca.Function) -> list[Instruction]:
    """Those of a function from one column to another."""
    found: list[Instruction] = []
    writer: dict[int, int] = {}  # the instruction that last wrote each of CasADi's slots
    called = lookup_calls.called(function)
    for k in range(function.n_instructions()):
        operation = function.instruction_id(k)
        reads, writes = function.instruction_input(k), function.instruction_output(k)
        if operation == ca.OP_OUTPUT:
            found.append(Instruction(operation, (writer[reads[0]],), writes[1]))
            continue
        if operation == ca.OP_INPUT:
            found.append(Instruction(operation, place=reads[1]))
        elif operation == ca.OP_CONST:
            found.append(Instruction(operation, constant=function.instruction_constant(k)))
        elif operation == ca.OP_CALL:
            key, *arguments = (writer[slot] for slot in reads)
            found.append(Instruction(called(k) or operation, tuple(arguments), constant=found[key].constant))
        else:
            found.append(Instruction(operation, tuple([writer[slot] for slot in reads])))
        writer[writes[0]] = k
    return found


def independent_angles(instructions: Sequence[Instruction]) -> list[int]:
    """The arguments of sines and cosines that need no other sine or cosine, so that all can be taken at once."""
    waiting: set[int] = set()
    angles: set[int] = set()
    for k, (operation, operands, _, _) in enumerate(instructions):
        if not waiting.isdisjoint(operands):
            waiting.add(k)
        elif operation in _TRIGONOMETRIC:
            waiting.add(k)
            angles.add(operands[0])
    return sorted(angles)
