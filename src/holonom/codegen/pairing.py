"""Twin parts of a scalar graph, such as a robot's left and right legs, which can share vectors of two numbers.

This is superword-level parallelism (Larsen and Amarasinghe 2000), grown backwards from the outputs. Two instructions
are twins if their graphs have the same shape, whatever the inputs and constants. Twins are equally far from the
inputs, so neither needs the other, and pairs never wait on each other in a circle.
"""

from collections.abc import Sequence

import casadi as ca

from holonom.codegen.instructions import Instruction

Pair = tuple[int, int]

_PAIRED = (ca.OP_ADD, ca.OP_SUB, ca.OP_MUL, ca.OP_DIV, ca.OP_NEG, ca.OP_SQ, ca.OP_TWICE, ca.OP_INV, ca.OP_SQRT)
_FEWEST_INSTRUCTIONS = 500  # shorter code waits for its results, and not for its instructions
_SHUFFLE_COST = 3  # of joining two numbers or parting them, in operations saved


def find_pairs(instructions: Sequence[Instruction]) -> dict[int, Pair]:
    """The pair of each instruction that has a twin. There are none if shuffling would cost more than they save."""
    if len(instructions) < _FEWEST_INSTRUCTIONS:
        return {}
    pair_of: dict[int, Pair] = {}
    waiting = _twin_outputs(instructions)
    while waiting:
        pair = left, right = waiting.pop()
        if left != right and left not in pair_of and right not in pair_of and instructions[left].operation in _PAIRED:
            pair_of[left] = pair_of[right] = pair
            waiting += operand_pairs(instructions, pair)
    return pair_of if len(pair_of) // 2 > _SHUFFLE_COST * _shuffles(instructions, pair_of) else {}


def operand_pairs(instructions: Sequence[Instruction], pair: Pair) -> list[Pair]:
    return list(zip(instructions[pair[0]].operands, instructions[pair[1]].operands, strict=True))


def _twin_outputs(instructions: Sequence[Instruction]) -> list[Pair]:
    numbers: dict[tuple[int, ...], int] = {}  # of each shape
    shapes: list[int] = []
    for operation, operands, _, _ in instructions:
        shapes.append(numbers.setdefault((operation, *[shapes[k] for k in operands]), len(numbers)))
    alike: dict[int, list[int]] = {}
    for k in dict.fromkeys(x.operands[0] for x in instructions if x.operation == ca.OP_OUTPUT):
        alike.setdefault(shapes[k], []).append(k)
    return [pair for group in alike.values() for pair in zip(group[::2], group[1::2], strict=False)]


def _shuffles(instructions: Sequence[Instruction], pair_of: dict[int, Pair]) -> int:
    """How many vectors must be joined from two numbers, and how many numbers taken out of a vector."""
    read = {operands for pair in set(pair_of.values()) for operands in operand_pairs(instructions, pair)}
    joined = [pair for pair in read if pair_of.get(pair[0]) != pair and instructions[pair[0]].operation != ca.OP_CONST]
    alone = {i for k, instruction in enumerate(instructions) if k not in pair_of for i in instruction.operands}
    return len(joined) + len(alone.union(*joined) & pair_of.keys())
