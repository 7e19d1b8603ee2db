"""Data that compiled code searches, so that neither a graph nor its code grows with the data's length."""

import hashlib
import weakref
from typing import Self

import numpy as np

from holonom.codegen.structs import Function

# The header of `Lookup.memory`. After it come the guide, the knots and the entries.
FIRST_KNOT, CELLS_PER_UNIT, LAST_CELL, KNOTS_AT, ENTRIES_AT, LAST_ENTRY, HEADER = range(7)

_known: "weakref.WeakValueDictionary[float, Lookup | Query]" = weakref.WeakValueDictionary()


class Lookup:
    """Rising `knots` part a line into pieces, and `rows` has a row of numbers for each piece.

    A graph names it by its `key`, which follows from its content. It lives for as long as something else holds it.
    """

    key: float
    memory: np.ndarray
    knots: np.ndarray  # (n,)
    rows: np.ndarray  # (n + 1, width)

    def __new__(cls, knots: np.ndarray, rows: np.ndarray | None = None) -> Self:
        rows = np.zeros((len(knots) + 1, 1)) if rows is None else rows
        memory = _lay_out(knots, rows)
        key = _key_of(memory)
        made = super().__new__(cls)
        made.key, made.memory = key, memory
        made.knots = memory[int(memory[KNOTS_AT]) : int(memory[ENTRIES_AT])]
        made.rows = memory[int(memory[ENTRIES_AT]) :].reshape(rows.shape)
        return _known.setdefault(key, made)  # type: ignore[return-value]

    def __reduce__(self) -> tuple[type, tuple[np.ndarray, np.ndarray]]:
        return type(self), (self.knots, self.rows)

    def piece(self, x: float) -> int:
        """How many knots lie at or below x."""
        return int(np.searchsorted(self.knots, x, "right"))


class Query:
    """A search of its own kind: compiled code that takes six numbers as y, and writes one. It must change no memory.

    A graph names it by its `key`, which follows from the `content` that it searches.
    """

    def __init__(self, function: Function, content: np.ndarray) -> None:
        self.function, self.key = function, _key_of(np.ascontiguousarray(content))
        self.memory = np.frombuffer(function._integers)
        self._registered = _known.setdefault(self.key, self)  # an equal one may have come first


def _key_of(content: np.ndarray) -> float:
    return float(int(hashlib.sha256(content.data).hexdigest()[:13], 16))


def lookup_with(key: float) -> Lookup | Query:
    return _known[key]


def any_lookups() -> bool:
    return bool(_known)


def _lay_out(knots: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The line is cut into even cells, and the guide counts the knots before each, so a search takes few halvings."""
    cells = max(len(knots), 1)
    first = knots[0] if len(knots) else 0.0
    per_unit = cells / (knots[-1] - first) if len(knots) > 1 else 0.0
    own_cells = np.minimum((knots - first) * per_unit, cells - 1).astype(np.int64)
    guide = np.searchsorted(own_cells, np.arange(cells + 1))
    knots_at = HEADER + len(guide)
    header = [first, per_unit, cells - 1, knots_at, knots_at + len(knots), rows.size - 1]
    memory = np.concatenate([header, guide, knots, rows.ravel()])
    memory.flags.writeable = False
    return memory
