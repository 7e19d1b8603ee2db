"""One scalar graph as LLVM text. Where it has a single lane, its sines and its twin parts go into vectors."""

from collections.abc import Callable, Iterable

import casadi as ca

from holonom.codegen import lookup_calls
from holonom.codegen.emitter import Emitter
from holonom.codegen.instructions import independent_angles, instructions_of
from holonom.codegen.pairing import Pair, find_pairs, operand_pairs

_FEWEST_ANGLES_FOR_A_VECTOR = 3


class GraphWriter:
    """For a function of one column. `load` fetches an input by its place."""

    def __init__(self, function: ca.Function, emitter: Emitter, load: Callable[[int], str]) -> None:
        self.instructions = instructions_of(function)
        self.emitter, self.load = emitter, load
        self.twin_emitter = Emitter(emitter.module, 2, emitter.in_loop)
        self.pair_of = find_pairs(self.instructions) if emitter.width == 1 else {}
        # An input or a constant is only fetched when it is read.
        self.done = {k for k, instruction in enumerate(self.instructions) if not instruction.operands}
        self.values: dict[int, str] = {}
        self.vectors: dict[Pair, str] = {}

    def write(self) -> dict[int, str]:
        """Returns the outputs by their place."""
        angles = independent_angles(self.instructions) if self.emitter.width == 1 else []
        if len(angles) >= _FEWEST_ANGLES_FOR_A_VECTOR:
            self._emit(angles)
            self.emitter.sines_in_vectors([self._value(k) for k in angles])
        self._emit(k for k, x in enumerate(self.instructions) if x.operation != ca.OP_OUTPUT)
        return {x.place: self._value(x.operands[0]) for x in self.instructions if x.operation == ca.OP_OUTPUT}

    def _emit(self, wanted: Iterable[int]) -> None:
        """Each of these in turn, after what it and its twin still need."""
        for root in wanted:
            stack = [root]
            while stack:
                k = stack[-1]
                if k in self.done:
                    stack.pop()
                    continue
                together = self.pair_of.get(k, (k,))
                missing = [i for twin in together for i in self.instructions[twin].operands if i not in self.done]
                if missing:
                    stack += reversed(missing)
                else:
                    self._operate(k)
                    self.done.update(together)

    def _operate(self, k: int) -> None:
        operation, operands, _, key = self.instructions[k]
        if pair := self.pair_of.get(k):
            vectors = map(self._vector, operand_pairs(self.instructions, pair))
            self.vectors[pair] = self.twin_emitter.operate(operation, *vectors)
        elif operation in lookup_calls.NAMES:
            self.values[k] = self.emitter.look_up(operation, key, list(map(self._value, operands)))
        else:
            self.values[k] = self.emitter.operate(operation, *map(self._value, operands))

    def _value(self, k: int) -> str:
        if k not in self.values:
            instruction = self.instructions[k]
            if instruction.operation == ca.OP_INPUT:
                self.values[k] = self.load(instruction.place)
            elif instruction.operation == ca.OP_CONST:
                self.values[k] = self.emitter.number(instruction.constant)
            else:
                pair = self.pair_of[k]
                self.values[k] = self.twin_emitter.lane(self.vectors[pair], pair.index(k))
        return self.values[k]

    def _vector(self, pair: Pair) -> str:
        if pair not in self.vectors:
            if self.instructions[pair[0]].operation == ca.OP_CONST:
                self.vectors[pair] = self.twin_emitter.numbers([self.instructions[k].constant for k in pair])
            else:
                self.vectors[pair] = self.twin_emitter.join([self._value(k) for k in pair])
        return self.vectors[pair]
