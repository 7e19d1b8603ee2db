"""Measurements in text tables, as spreadsheets and loggers save them."""

import csv
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from holonom import limits
from holonom.errors import InputError
from holonom.formats.files import as_path, read_bytes, read_text
from holonom.model.names import listing

_GAPS = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-", "--", "–", "—", "?"}
_TIMES = {"t", "time", "zeit", "temps", "tiempo", "tempo", "seconds", "elapsed time", "timestamp"}
_NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,' ]\d+)*[.,]?|[.,]\d+)(?:[eE][-+]?\d+)?")
_WITH_UNIT = re.compile(r"(.*?)\s*[(\[]([^()\[\]]*)[)\]]")
_LENGTHS = {"m": 1.0, "mm": 1e-3, "cm": 1e-2, "km": 1e3, "um": 1e-6, "µm": 1e-6, "in": 0.0254, "ft": 0.3048}
_ANGLES = {"rad": 1.0, "deg": math.pi / 180, "°": math.pi / 180, "degrees": math.pi / 180, "rev": math.tau}
_UNITS = {
    "s": 1.0,
    "sec": 1.0,
    "ms": 1e-3,
    "us": 1e-6,
    "µs": 1e-6,
    "min": 60.0,
    "rpm": math.tau / 60,
    "": 1.0,
    "-": 1.0,
}
_UNITS |= {"n": 1.0, "kn": 1e3, "nm": 1.0, "n m": 1.0, "n·m": 1.0, "n*m": 1.0, "j": 1.0}
_UNITS |= {name + per: k for name, k in (_LENGTHS | _ANGLES).items() for per in ("", "/s", "/s²", "/s^2", "/s2")}


class Measurements:
    """Columns in SI units, with NaN in their gaps, in the order of the times `t`."""

    def __init__(self, source: Any, rename: Mapping[str, str] | None = None) -> None:
        self.notes: list[str] = []
        if hasattr(source, "keys"):
            self._where, table = "data", {str(key): (_numbers(key, source[key]), "") for key in source.keys()}  # noqa: SIM118
        else:
            self._where, table = as_path(source).name, _read(as_path(source), self.notes)
        for name in set(rename or ()) - table.keys():
            raise InputError(f'{self._where} has no column "{name}" to rename. It has: {listing(table, 20)}.')
        self._table = {(rename or {}).get(name, name): values for name, values in table.items()}
        time = next((name for name in self._table if name.lower() in _TIMES), None)
        if time is None:
            raise InputError(f'{self._where}: none of {listing(self._table)} is the time. Call that column "t".')
        if len({len(values) for values, _ in self._table.values()}) > 1:
            raise InputError(f"{self._where}: its columns differ in length. Fill the gaps with NaN.")
        self._order: Any = slice(None)
        times = self[time]
        if np.isnan(times).any():
            self.notes.append(f"{self._where}: {np.isnan(times).sum()} row(s) with no time were left out.")
        self._order = np.argsort(times, kind="stable")[: np.isfinite(times).sum()]
        self.t, self.names = self[time], [name for name in self._table if name != time]

    def __getitem__(self, name: str) -> np.ndarray:
        values, unit = self._table[name]
        if unit.lower() not in _UNITS:
            raise InputError(
                f'{self._where}: the unit "{unit}" of {name} is not known. Convert it to SI, or to mm or deg.'
            )
        return values[self._order] * _UNITS[unit.lower()]


def _numbers(name: Any, given: Any) -> np.ndarray:
    try:
        values = np.array(given, float)
    except (TypeError, ValueError):
        values = np.array(np.inf)
    if values.ndim != 1 or np.isinf(values).any():
        raise InputError(f"data: {name} must be a flat list of numbers, with NaN for a gap.")
    return values


def _read(path: Path, notes: list[str]) -> dict[str, tuple[np.ndarray, str]]:
    if read_bytes(path)[:4] in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path.name} is a workbook or an archive, and not text. Save the sheet as CSV.")
    lines = (
        read_text(path, [], limits.DATA_BYTES)
        .replace("−", "-")
        .replace("\u00a0", " ")
        .replace("\u202f", " ")
        .replace("\0", "")
        .split("\n")
    )
    separator = max("\t;|, ", key=lambda mark: sum(map(_is_data, _split(path, lines[:500], mark))))
    rows = _split(path, lines, separator)
    first = next((i for i, row in enumerate(rows) if _is_data(row)), None)
    if first is None:
        raise InputError(
            f"{path.name} has no row of two or more plain numbers. It needs a column of times in seconds, not "
            "clock times or dates, and one of measurements with no units or text in the cells."
        )
    above = [row for row in rows[:first] if sum(map(bool, row)) > 1 or (any(row) and _are_units(row))]
    units = above.pop() if len(above) > 1 and _are_units(above[-1]) else []
    if not above:
        raise InputError(f'{path.name} has no header. Name its columns on the line above the numbers, as in "t,tip.x".')
    header, cells = above[-1], []
    for number, row in enumerate(rows[first:], first + 1):
        if (
            any(row)
            and row != header
            and not (lines[number - 1].lstrip().startswith("#") and not row[0].lower().startswith("#n/a"))
        ):
            if any(row[len(header) :]):
                raise InputError(
                    f"{path.name}, line {number}: has {len(row)} values under {len(header)} names. If those are "
                    "decimal commas, put semicolons between the columns."
                )
            cells.append((number, [*row, *[""] * len(header)][: len(header)]))
    return _columns(path, header, [*units, *[""] * len(header)], cells, notes)


def _split(path: Path, lines: list[str], separator: str) -> list[list[str]]:
    lines = [" ".join(line.split()) for line in lines] if separator == " " else lines
    try:
        return [
            [
                cell.strip()
                for cell in next(csv.reader([line.removeprefix("# ")], delimiter=separator, skipinitialspace=True))
            ]
            for line in lines
        ]
    except csv.Error as error:
        raise InputError(f"{path.name} can't be read as a table ({error}). Save it as CSV.") from None


def _is_number(cell: str) -> bool:
    return len(cell) < 100 and bool(_NUMBER.fullmatch(cell))


def _is_data(row: list[str]) -> bool:
    numbers = sum(map(_is_number, row))
    filled = sum(cell.lower() not in _GAPS for cell in row)
    return len(row) > 1 and (numbers > 1 or numbers == filled == 1) and 2 * numbers >= filled


def _are_units(row: list[str]) -> bool:
    return all(cell.strip("()[]").lower() in _UNITS for cell in row)


def _columns(path: Path, header: list[str], units: list[str], cells: list[Any], notes: list[str]) -> Any:
    numbers = [(line, cell) for line, row in cells for cell in row if _is_number(cell)]
    # A mark is surely the decimal one where it is the last, and can't be grouping thousands.
    sure = {mark: next(((line, cell) for line, cell in numbers if _is_decimal(cell, mark)), None) for mark in ".,"}
    unsure = next(((line, cell) for line, cell in numbers if "," in cell), None)
    if (sure["."] and sure[","]) or (unsure and not sure["."] and not sure[","]):
        line, cell = sure[","] or unsure or (0, "")
        raise InputError(
            f'{path.name}, line {line}: it is unclear whether the comma in "{cell}" is a decimal mark. '
            "Use points throughout."
        )
    table, grouping = {}, "." if sure[","] else ","
    for k, title in enumerate(header):
        name, unit = found.groups() if (found := _WITH_UNIT.fullmatch(title[:500])) else (title, units[k].strip("()[]"))
        name, texts = name.removeprefix("'"), [(line, row[k]) for line, row in cells]
        if not any(_is_number(cell) for _, cell in texts) or not name:
            notes += [f"{path.name}: column {k + 1} has no name, and was left out."] * any(
                _is_number(cell) for _, cell in texts
            )
            continue
        if name in table:
            raise InputError(f'{path.name}: two columns are called "{name}". Rename one.')
        table[name] = (np.array([_value(path, line, cell, grouping) for line, cell in texts]), unit.strip())
    return table


def _is_decimal(cell: str, mark: str) -> bool:
    whole, found, fraction = cell.lstrip("+-").rpartition(mark)
    if not found or mark in whole or "." in fraction or "," in fraction:
        return False
    return not (re.fullmatch(r"[1-9]\d{0,2}", whole) and re.fullmatch(r"\d{3}", fraction))


def _value(path: Path, line: int, cell: str, grouping: str) -> float:
    if cell.lower() in _GAPS:
        return math.nan
    try:
        value = (
            float(re.sub(rf"[{grouping}' ](?=\d{{3}}(?!\d))", "", cell).replace(",", "."))
            if _is_number(cell)
            else math.inf
        )
    except ValueError:
        value = math.inf
    if math.isinf(value):
        raise InputError(
            f'{path.name}, line {line}: "{cell[:40]}" is not a number. Correct it, or leave the cell empty.'
        )
    return value
