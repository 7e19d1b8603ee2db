"""Where the table lies in a file that a spreadsheet or a logger saved: its separator, its header and its first row."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from holonom import limits
from holonom.datafiles.comments import without_comment
from holonom.datafiles.text import read_bytes, read_text
from holonom.errors import InputError
from holonom.units import is_common_unit, is_time_or_position_unit

GAPS = ("", "nan", "na", "n/a", "#n/a", "#n/d", "#nv", "null", "none", "-", "--", "–", "—", "?")
_SEPARATORS = "\t;|, "
_LINES_TO_SAMPLE = 500
_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# A typographic minus, the spaces that group thousands, and the zero bytes with which a logger pads its file.
_PLAIN_CHARACTERS = str.maketrans({"−": "-", "\u00a0": " ", "\u202f": " ", "\0": None})
_NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,' ]\d+)*[.,]?|[.,]\d+)(?:[eE][-+]?\d+)?")
_WITH_UNIT = re.compile(r"(.*?)\s*[(\[]([^()\[\]]*)[)\]]")


class NoNumbers(InputError):
    """A file with no row of data."""


class Heading(NamedTuple):
    name: str
    unit: str  # as written, and empty if there is none


class Layout(NamedTuple):
    separator: str
    header: list[str]  # the header's cells as written
    headings: list[Heading]
    header_line: int  # lines count from 1
    first_line: int  # where the data start


class _Row(NamedTuple):
    line: int
    cells: list[str]


def read_lines(path: Path) -> list[str]:
    if read_bytes(path, limits.DATA_BYTES).startswith(_WORKBOOK_MARKS):
        raise InputError(f"{path.name} is a workbook or an archive, and not text. Save the sheet as CSV.")
    return read_text(path, [], limits.DATA_BYTES).translate(_PLAIN_CHARACTERS).split("\n")


def find_layout(path: Path, lines: list[str], is_time: Callable[[str], bool]) -> Layout:
    """`is_time` says whether a column of some name holds the times, or whatever else the rows go by."""
    sample = lines[:_LINES_TO_SAMPLE]
    separator = max(_SEPARATORS, key=lambda mark: sum(_is_data(row.cells) for row in _rows(path, sample, mark)))
    above, first_line = _above_the_data(path, _rows(path, lines, separator))
    if not above:
        raise InputError(f'{path.name} has no header. Name its columns on the line above the numbers, as in "t,tip.x".')

    # The last row that names the time is the header, if only units, comments and faulty data lie below it.
    for k in reversed(range(len(above))):
        times = [column for column, cell in enumerate(above[k].cells) if is_time(_heading(cell).name)]
        if not times:
            continue
        below = above[k + 1 :]
        units = below.pop(0).cells if below and _are_units(below[0].cells, times[0]) else []
        if all(is_comment(lines[row.line - 1]) or any(map(is_number, row.cells)) for row in below):
            return _layout(separator, above[k], units, below[0].line if below else first_line)
        break
    if len(above) > 1 and _are_common_units(above[-1].cells):
        return _layout(separator, above[-2], above[-1].cells, first_line)
    return _layout(separator, above[-1], [], first_line)


def is_number(cell: str) -> bool:
    """Whether the cell looks like a number, with any decimal mark and any marks between thousands."""
    return len(cell) < 100 and _NUMBER.fullmatch(cell) is not None


def is_comment(line: str) -> bool:
    start = line.lstrip()[:4].lower()
    return start.startswith("#") and start != "#n/a" and not without_comment(line).strip()


def squeezed(line: str, separator: str) -> str:
    """Where spaces part the cells, a run of them counts as one."""
    return " ".join(line.split()) if separator == " " else line


def _rows(path: Path, lines: Iterable[str], separator: str) -> Iterator[_Row]:
    for number, line in enumerate(lines, 1):
        text = squeezed(line, separator).removeprefix("# ")
        try:
            cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
        except csv.Error as error:
            raise InputError(f"{path.name} can't be read as a table ({error}). Save it as CSV.") from None
        yield _Row(number, [cell.strip() for cell in cells])


def _above_the_data(path: Path, rows: Iterable[_Row]) -> tuple[list[_Row], int]:
    """The rows that could be a header or its units, and the line of the first row of numbers."""
    above: list[_Row] = []
    for row in rows:
        if _is_data(row.cells):
            return above, row.line
        filled = [cell for cell in row.cells if cell]
        if len(filled) > 1 or (filled and _are_common_units(filled)):
            above.append(row)
    raise NoNumbers(
        f"{path.name} has no row of two or more plain numbers. It needs a column of times in seconds, not "
        "clock times or dates, and one of measurements with no units or text in the cells."
    )


def _is_data(cells: list[str]) -> bool:
    numbers = sum(map(is_number, cells))
    filled = sum(cell.lower() not in GAPS for cell in cells)
    return len(cells) > 1 and (numbers > 1 or numbers == filled == 1) and 2 * numbers >= filled


def _are_common_units(cells: list[str]) -> bool:
    return all(is_common_unit(cell.strip("()[]")) for cell in cells)


def _are_units(cells: list[str], time_column: int) -> bool:
    under_the_time = cells[time_column] if time_column < len(cells) else ""
    return is_time_or_position_unit(under_the_time.strip("()[]")) or _are_common_units(cells)


def _heading(title: str, unit_below: str = "") -> Heading:
    found = _WITH_UNIT.fullmatch(title[:500])
    name, unit = found.groups() if found else (title, unit_below.strip("()[]"))
    # A spreadsheet is told by an apostrophe that a name is no formula.
    return Heading(name.removeprefix("'"), unit.strip())


def _layout(separator: str, header: _Row, units: list[str], first_line: int) -> Layout:
    pairs = zip_longest(header.cells, units[: len(header.cells)], fillvalue="")
    return Layout(separator, header.cells, [_heading(title, unit) for title, unit in pairs], header.line, first_line)
