"""The checks that each kind of part makes of its own numbers, for many sets of parameters."""

from collections.abc import Iterator, Mapping

import casadi as ca
import numpy as np

from holonom.codegen.program import column, evaluate
from holonom.codegen.symbols import Scalar
from holonom.errors import InputError
from holonom.linalg import algebra as alg
from holonom.model.rules import checked_values
from holonom.model.validation import Checker
from holonom.parts.element import Datum
from holonom.parts.kind import Typed
from holonom.parts.record import Part
from holonom.system.assembled import AssembledModel


class _Watched(Mapping[str, Datum]):
    """Values that remember which of them were read."""

    def __init__(self, values: Mapping[str, Datum]) -> None:
        self._values = values
        self.read: set[str] = set()

    def __getitem__(self, key: str) -> Datum:
        self.read.add(key)
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


class KindCheck:
    """One part's `check`. It `varies` only if it reads a number that the parameters decide, which few do."""

    def __init__(self, assembled: AssembledModel, where: str, part: Typed) -> None:
        self._assembled, self._where, self._part = assembled, where, part
        self._parameters = assembled.model.parameter_values()
        self._own = checked_values(assembled.model, self._parameters, where, part)
        mechanism = assembled.in_symbols[0]
        entries = {key: _flattened(mechanism.value(getattr(part, key))) for key in self._own}
        self._entries = {key: found for key, found in entries.items() if not all(map(alg.is_number, found))}
        watched = _Watched(self._own)
        self._own_warnings = self._warnings(watched)
        self.varies = not watched.read.isdisjoint(self._entries)
        if self.varies:
            free = column(list(assembled.in_symbols[1].values()))
            numbers = column([x for found in self._entries.values() for x in found])
            self._numbers = ca.Function("numbers", [free], [numbers])

    def passes(self, values: np.ndarray, may_warn: bool) -> np.ndarray:
        """For each row of the free parameters, whether the check finds nothing that it doesn't in the model itself."""
        distinct, places = np.unique(evaluate(self._numbers, values), axis=0, return_inverse=True)
        return np.array([self._passes(iter(row), may_warn) for row in distinct.tolist()], bool)[places.ravel()]

    def _passes(self, numbers: Iterator[float], may_warn: bool) -> bool:
        values = self._own | {key: _shaped_like(self._own[key], numbers) for key in self._entries}
        try:
            warnings = self._warnings(values)
        except (InputError, ArithmeticError):
            return False
        return may_warn or warnings <= self._own_warnings

    def _warnings(self, values: Mapping[str, Datum]) -> set[str]:
        checker = Checker(self._assembled.model, self._parameters)
        self._part.check(self._where, values, checker)
        return set(checker.warnings)


def varying_checks(assembled: AssembledModel) -> list[KindCheck]:
    """Those of the joints, forces, constraints and shapes whose verdict may differ from run to run."""
    named = [found for table, name, part in assembled.model.parts() for found in _typed(f"{table}.{name}", part)]
    checks = (KindCheck(assembled, where, part) for where, part in named)
    return [check for check in checks if check.varies]


def _typed(where: str, part: Part) -> Iterator[tuple[str, Typed]]:
    if isinstance(part, Typed):
        yield where, part
    for key, written in part.stated().items():
        for entry in written if isinstance(written, tuple) else ():
            if isinstance(entry, Part):
                yield from _typed(f"{where}.{key}", entry)


def _flattened(value: Datum) -> list[Scalar]:
    return [x for entry in value for x in _flattened(entry)] if isinstance(value, tuple) else [value]


def _shaped_like(example: Datum, numbers: Iterator[float]) -> Datum:
    return tuple(_shaped_like(entry, numbers) for entry in example) if isinstance(example, tuple) else next(numbers)
