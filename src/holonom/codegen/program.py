"""Programs: lists of stages that read and write a few flat arrays.

The arrays are `y` and `out` (the arguments), `t` (one entry), `work` (scratch) and `inputs` (what a run may change
without compiling again). A program can be lowered stage by stage into loops, inlined into one straight-line block,
or interpreted.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple

import casadi as ca
import numpy as np

from holonom.codegen.graphs import apply, walk
from holonom.codegen.lookup_calls import has_calls
from holonom.codegen.structs import Function
from holonom.codegen.symbols import Scalar, Symbol, is_number, is_zero

Mode = Literal["set", "add", "max"]  # "max" keeps the largest absolute value
# The arrays by name: of NumPy when a program is interpreted, and of symbols when it is inlined. A `Recursion` may also
# leave an object of its own there for a later one.
Memory = dict[str, Any]


class Place(NamedTuple):
    """Where each instance of a block finds a value. For the array `constants`, `index` holds the values themselves."""

    array: str
    index: Any  # one index for all instances, an array with one for each, or the constants

    def __add__(self, offset: int | np.ndarray) -> "Place":  # type: ignore[override]
        return Place(self.array, self.index + offset)


class Store(NamedTuple):
    value: Scalar
    place: Place
    mode: Mode = "set"


@dataclass
class Block:
    """One scalar graph, run for `count` instances. Only `in_turn` may one read what another writes."""

    count: int
    symbols: list[Symbol]
    sources: list[Place]
    stores: list[Store]
    in_turn: bool = False

    @cached_property
    def function(self) -> ca.Function:
        values = column([store.value for store in self.stores])
        function = ca.Function("block", [column(self.symbols)], [values], {"cse": True})
        if not has_calls(function):
            return function
        # The walk drops the calls that stand for a lookup's derivative, and all that they multiply.
        values = column(walk(function, self.symbols, ca.SX, apply))
        return ca.Function("block", [column(self.symbols)], [values], {"cse": True})


@dataclass
class Call:
    """A call of compiled code. `symbolic` does the same on symbols, for inlining."""

    target: Function
    y: Place
    out: Place
    t: Place = field(default_factory=lambda: Place("t", 0))
    symbolic: Callable[[Memory], None] | None = None


@dataclass
class Recursion:
    """Work that is written directly on symbols, such as a pass over a tree. It can only be inlined."""

    symbolic: Callable[[Memory], None]


Stage = Block | Call | Recursion


class Reader:
    """Hands out the symbols of one block, and remembers where each comes from."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._symbols: list[Symbol] = []
        self._sources: list[Place] = []
        self._known: dict[tuple[str, bytes], Symbol] = {}

    def read(self, place: Place) -> Symbol:
        index = self._for_each(place.index)
        key = (place.array, index.tobytes())
        if key not in self._known:
            self._known[key] = self._symbol(Place(place.array, index))
        return self._known[key]

    def constant(self, values: Sequence[Scalar]) -> Scalar:
        """A value for each instance. Only a shared 0 or ±1 becomes a literal, so that other values share the code."""
        first = values[0]
        if is_number(first) and first in (0, 1, -1) and all(is_number(x) and x == first for x in values):
            return float(first) + 0.0
        return self._symbol(Place("constants", values))

    def block(self, stores: Sequence[Store], in_turn: bool = False) -> list[Stage]:
        """The block that makes these stores, if any of them does anything."""
        kept = [
            Store(value, Place(place.array, self._for_each(place.index)), mode)
            for value, place, mode in stores
            if mode == "set" or not is_zero(value)
        ]
        if not kept or not self.count:
            return []
        used = {symbol.element_hash() for symbol in ca.symvar(column([store.value for store in kept]))}
        wanted = [i for i, symbol in enumerate(self._symbols) if symbol.element_hash() in used]
        return [
            Block(self.count, [self._symbols[i] for i in wanted], [self._sources[i] for i in wanted], kept, in_turn)
        ]

    def _for_each(self, index: int | np.ndarray) -> np.ndarray:
        indices = np.asarray(index, np.int64)
        return indices if indices.shape == (self.count,) else np.full(self.count, indices)

    def _symbol(self, source: Place) -> Symbol:
        self._sources.append(source)
        self._symbols.append(ca.SX.sym(f"s{len(self._symbols)}"))
        return self._symbols[-1]


def each(count: int, law: Callable[..., Scalar], target: Place, *sources: Place) -> list[Stage]:
    """target[i] = law(source[i], ...) over `count` entries in a row."""
    reader, steps = Reader(count), np.arange(count)
    return reader.block([Store(law(*(reader.read(source + steps) for source in sources)), target + steps)])


def largest(count: int, law: Callable[..., Scalar], target: Place, *sources: Place) -> list[Stage]:
    """Raise the one entry at `target` to the largest |law(source[i], ...)|."""
    reader, steps = Reader(count), np.arange(count)
    return reader.block([Store(law(*(reader.read(source + steps) for source in sources)), target, "max")])


def column(scalars: Sequence[Scalar]) -> Symbol:
    """A dense CasADi column of floats and symbols."""
    if not len(scalars):
        return ca.SX(0, 1)
    if all(map(is_number, scalars)):
        return ca.SX(ca.DM(scalars))
    stacked = ca.vcat([_literal(x) if is_number(x) else x for x in scalars])
    return stacked if stacked.is_dense() else ca.densify(stacked)


@lru_cache(maxsize=4096)
def _literal(value: float) -> Symbol:
    return ca.SX(value)


def entries(matrix: Symbol | ca.DM | float) -> list[Scalar]:
    """The entries of a CasADi column, with constants as floats."""
    if isinstance(matrix, float):
        return [matrix]
    scalars = [matrix] if isinstance(matrix, ca.SX) and matrix.is_scalar(True) else ca.densify(ca.SX(matrix)).elements()
    return [float(x) if x.is_constant() else x for x in scalars]


class Allocator:
    """Shares out an array."""

    def __init__(self, array: str) -> None:
        self.array, self.size = array, 0

    def take(self, size: int) -> Place:
        self.size += size
        return Place(self.array, self.size - size)


def interpret(stages: Sequence[Stage], memory: Memory) -> None:
    """Run a program on NumPy arrays, without compiling. This suits work that is done a few times only."""
    for stage in stages:
        assert not isinstance(stage, Recursion)
        if isinstance(stage, Call):
            y, out = (memory[place.array][place.index :] for place in (stage.y, stage.out))
            stage.target(memory[stage.t.array][stage.t.index], y, out)
            continue
        gathered = np.empty((stage.count, len(stage.sources)))
        for i, (array, index) in enumerate(stage.sources):
            gathered[:, i] = index if array == "constants" else memory[array][index]
        for values, (_, (array, index), mode) in zip(evaluate(stage.function, gathered).T, stage.stores, strict=True):
            if mode == "set":
                memory[array][index] = values
            elif mode == "add":
                np.add.at(memory[array], index, values)
            else:
                np.maximum.at(memory[array], index, abs(values))


def evaluate(function: ca.Function, arguments: np.ndarray) -> np.ndarray:
    """A function of one column, applied to each row of `arguments` by CasADi's virtual machine."""
    results = np.empty((len(arguments), function.nnz_out(0)))
    if not results.size:
        return results
    buffer, run = (function if len(arguments) == 1 else _mapped(function, len(arguments))).buffer()
    if arguments.size:
        buffer.set_arg(0, arguments.ravel().data)
    buffer.set_res(0, results.ravel().data)
    run()
    return results


@lru_cache(maxsize=64)
def _mapped(function: ca.Function, count: int) -> ca.Function:
    return function.map(count)
