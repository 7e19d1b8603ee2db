"""Measurements from a text table, a DataFrame or a dictionary."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from holonom.datafiles.table_layout import find_layout, read_lines
from holonom.errors import InputError
from holonom.formats.files import as_path
from holonom.names import listing, suggest
from holonom.units import factor_to_si

_TIMES = {"t", "time", "zeit", "temps", "tiempo", "tempo", "seconds", "elapsed time", "timestamp"}


class _Column(NamedTuple):
    values: np.ndarray  # in the order of the source's rows
    unit: str  # as written


class Measurements:
    """Columns in SI units, with NaN in their gaps, in the order of the times `t`."""

    def __init__(self, source: object, rename: Mapping[str, str] | None = None) -> None:
        self.notes: list[str] = []
        self._rename = rename or {}
        self._where = "data"
        self._header_place = ""
        self._without_numbers: list[str] = []
        if hasattr(source, "keys") and hasattr(source, "__getitem__"):
            table = {str(key): _Column(_numbers(key, source[key]), "") for key in source.keys()}  # noqa: SIM118
        else:
            table = self._read(as_path(source))
        for name in self._rename:
            if name not in table:
                raise InputError(f'{self._where} has no column "{name}" to rename. It has: {listing(table, 20)}.')
        self._table = {self._rename.get(name, name): column for name, column in table.items()}
        time = next((name for name in self._table if name.lower() in _TIMES), None)
        if time is None:
            raise InputError(
                f'{self._where}{self._header_place}: none of {listing(self._table)} is the time. Call that column "t".'
            )
        if len({len(column.values) for column in self._table.values()}) > 1:
            raise InputError(f"{self._where}: its columns differ in length. Fill the gaps with NaN.")
        times = self._table[time].values
        untimed = int(np.isnan(times).sum())
        if untimed:
            self.notes.append(f"{self._where}: {untimed} row(s) with no time were left out.")
        self._order = np.argsort(times, kind="stable")[: len(times) - untimed]
        self.t = self.column(time, "s")
        self.names = [name for name in self._table if name != time]

    def __getitem__(self, name: str) -> np.ndarray:
        return self.column(name, "")

    def column(self, name: str, unit: str) -> np.ndarray:
        """The values in the SI unit `unit`, which their own must fit. If that is empty, any dimension will do."""
        values, written = self._table[name]
        return values[self._order] * factor_to_si(written, unit, f"{self._where}: {name}")

    def among(self, columns: Sequence[str]) -> list[str]:
        """The names that are among a model's columns. The others get a note, with the spelling that may be meant."""
        known = set(columns)
        matched = [name for name in self.names if name in known]
        others = [name for name in self.names if name not in known]
        hints = [(name, suggest(name, columns)) for name in others[:3]]
        hint = "".join(f" {name}: {text}" for name, text in hints if text.startswith("Did you mean"))
        if blank := [name for name in self._without_numbers if self._rename.get(name, name) in known]:
            self.notes.append(f"{self._where}: these hold no plain number, and were left out: {listing(blank)}.")
        if not matched:
            raise InputError(
                f"data: none of its columns ({listing(others)}) is one of the model's.{hint} Name them like tip.x, or "
                'give rename={"angle": "pivot.position"} (--rename angle=pivot.position).'
            )
        if others:
            self.notes.append(f"These are not columns of the model, and were left out: {listing(others)}.{hint}")
        return matched

    def _read(self, path: Path) -> dict[str, _Column]:
        from holonom.datafiles.table_cells import read_columns

        lines = read_lines(path)
        layout = find_layout(path, lines, lambda name: str(self._rename.get(name, name)).lower() in _TIMES)
        self._where = path.name
        self._header_place = f", line {layout.header_line}"
        table: dict[str, _Column] = {}
        for k, values in read_columns(path, lines, layout).columns.items():
            name, unit = layout.headings[k]
            if not name:
                self.notes.append(f"{path.name}: column {k + 1} has no name, and was left out.")
            elif name in table:
                raise InputError(f'{path.name}{self._header_place}: two columns are called "{name}". Rename one.')
            else:
                table[name] = _Column(values, unit)
        self._without_numbers = [name for name, _ in layout.headings if name not in table]
        return table


def _numbers(name: object, given: object) -> np.ndarray:
    refusal = InputError(f"data: {name} must be a flat list of numbers, with NaN for a gap.")
    try:
        values = np.array(given, float)
    except (TypeError, ValueError):
        raise refusal from None
    if values.ndim != 1 or np.isinf(values).any():
        raise refusal
    return values
