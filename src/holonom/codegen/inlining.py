"""Unrolling: a program is run once on symbols, which leaves one straight-line block with its literals folded."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import overload

import casadi as ca
import numpy as np

from holonom.codegen.program import Block, Memory, Place, Reader, Stage, Store, column, entries
from holonom.codegen.symbols import Scalar, Symbol, is_number

Values = Sequence[float] | np.ndarray  # of the parameters


class Cells(dict[int, Scalar]):
    """An array of symbols. An entry that was never written is whatever `fresh` gives."""

    def __init__(self, fresh: Callable[[int], Scalar]) -> None:
        self.fresh = fresh

    def __missing__(self, index: int) -> Scalar:
        return self.fresh(index)

    def __getitem__(self, index: int) -> Scalar:
        """An entry may be left as a function, to be worked out only if it is read."""
        value = super().__getitem__(index)
        return value() if isinstance(value, partial) else value


class View:
    """A stretch of cells, which a kernel can index like an array."""

    def __init__(self, memory: Memory, place: Place) -> None:
        self.cells, self.start = memory[place.array], place.index

    @overload
    def __getitem__(self, index: int) -> Scalar: ...

    @overload
    def __getitem__(self, index: slice) -> "View": ...

    def __getitem__(self, index: int | slice) -> "Scalar | View":
        if isinstance(index, slice):
            return View({"": self.cells}, Place("", self.start + index.start))
        return self.cells[self.start + index]

    def __setitem__(self, index: int, value: Scalar) -> None:
        self.cells[self.start + index] = value


def symbolic_memory(reader: Reader) -> Memory:
    def cells(array: str) -> Cells:
        return Cells(lambda index: reader.read(Place(array, index)))

    return {array: cells(array) for array in ("t", "y", "out", "work", "inputs")}


def run_on_symbols(stages: Sequence[Stage], memory: Memory) -> None:
    for stage in stages:
        if not isinstance(stage, Block):
            assert stage.symbolic is not None
            stage.symbolic(memory)
            continue
        for i in range(stage.count):
            given = [index[i] if array == "constants" else memory[array][index[i]] for array, index in stage.sources]
            results = entries(stage.function(column(given)))
            for value, (_, (array, index), mode) in zip(results, stage.stores, strict=True):
                cells, at = memory[array], int(index[i])
                if mode == "add":
                    value = cells[at] + value
                elif mode == "max":
                    value = ca.fmax(cells[at], ca.fabs(value))
                cells[at] = value


def inline(stages: Sequence[Stage], parameters: Symbol, kept: range = range(0)) -> list[Stage]:
    """One block that writes `y`, `out` and the `kept` entries of `work` as the program does.

    What the parameters alone decide becomes its constants.
    """
    reader = Reader(1)
    memory = symbolic_memory(reader)
    run_on_symbols(stages, memory)
    places = [Place(array, index) for array in ("y", "out") for index in sorted(memory[array])]
    places += [Place("work", index) for index in kept]
    values = column([memory[array][index] for array, index in places])
    if parameters.numel() and places:
        values, symbols, hoisted = ca.extract_parametric(ca.cse(values), parameters, {"extract_trivial": True})
        if symbols:
            values = ca.substitute(values, column(symbols), column([reader.constant([x]) for x in hoisted]))
    return reader.block([Store(value, place) for value, place in zip(entries(values), places, strict=True)])


class Constants:
    """From the parameters' values to the constants of these blocks, in the order in which they are listed."""

    def __init__(self, blocks: Sequence[Block], parameters: Symbol | None) -> None:
        listed = [x for block in blocks for array, values in block.sources if array == "constants" for x in values]
        self.formulas = {i: value for i, value in enumerate(listed) if not is_number(value)}
        self._fixed = np.array([value if is_number(value) else 0.0 for value in listed])
        if self.formulas:
            varying = column(list(self.formulas.values()))
            self._function = ca.Function("constants", [parameters], [varying], {"cse": True})

    def __call__(self, values: Values) -> np.ndarray:
        if not self.formulas:
            return self._fixed
        result = self._fixed.copy()
        result[list(self.formulas)] = self._function(values).nonzeros()
        return result
