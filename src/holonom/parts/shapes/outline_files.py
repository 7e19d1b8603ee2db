"""The points of an outline from a table of text, as a spreadsheet or a CAD program saves it."""

import re
from functools import lru_cache
from pathlib import Path

from holonom import limits
from holonom.datafiles.table_layout import GAPS
from holonom.errors import InputError
from holonom.parts.shapes.height_files import lines_of, separator_of
from holonom.parts.shapes.outline import Outline

_METRES_IN = {"m": 1.0, "cm": 1e-2, "mm": 1e-3, "um": 1e-6, "µm": 1e-6, "in": 0.0254, "inch": 0.0254, "ft": 0.3048}
_METRES_IN |= {"μm": 1e-6, "\ufffdm": 1e-6}  # with a Greek μ, and with the µ of a file that is not UTF-8
_UNIT = re.compile(r"[\[(]\s*([^\])]*?)\s*[\])]|[_/ ](mm|cm|in)\b")
_STARTS_WITH_NUMBER = re.compile(r"\s*[-+,;]*\s*[.,]?\d|\s*#")  # or with a spreadsheet's error in its place
_NUMBER = re.compile(r"\s*[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?\s*")
_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_outline(file: str) -> Outline:
    """In metres, unless the headings state a unit."""
    if not Path(file).is_file():
        raise InputError(f'the outline file "{file}" does not exist. Correct its path.')
    status = Path(file).stat()
    if status.st_size > limits.DATA_BYTES:
        raise InputError(f'the outline file "{file}" is over {limits.DATA_BYTES // 10**6} MB. Give it fewer points.')
    try:
        return _read(Path(file).absolute(), status.st_mtime_ns, status.st_size)
    except OSError as error:
        raise InputError(f'the outline file "{file}" can\'t be read ({error.strerror}). Check it.') from None


@lru_cache(maxsize=32)
def _read(path: Path, _modified: int, _size: int) -> Outline:
    where = f'the outline file "{path}"'
    if path.read_bytes().startswith(_WORKBOOK_MARKS):
        raise InputError(f"{where} is a workbook or an archive, and not text. Save the sheet as CSV.")
    lines = [line.replace("\xa0", " ") for line in lines_of(path)]
    first = next((k for k, line in enumerate(lines) if _STARTS_WITH_NUMBER.match(line)), None)
    if first is None:
        raise InputError(f"{where} holds no points. Write an x and a y on each line.")
    separator = separator_of("\n".join(lines[first:]))
    if first and _is_faulty_point(lines[first - 1], separator):
        first -= 1  # it would pass for the headings
    rows = [_row(f"{where}, line {k}", line, separator) for k, line in enumerate(lines[first:], first + 1) if line]
    if len({len(row) for row in rows}) > 1 or any(row[2:] != rows[0][2:] for row in rows):
        raise InputError(f"{where} has a third column that is not one constant z. Keep only x and y.")
    headings = [line.lower() for line in lines[:first] if line][-2:]
    factor = _metres_in(where, headings)
    if headings and re.search(r"^\W*y(?![a-z]).*(?<![a-z])x(?![a-z])", "\n".join(headings), re.MULTILINE):
        rows = [row[1::-1] for row in rows]
    return tuple((factor * row[0], factor * row[1]) for row in rows)


def _cells(line: str, separator: str | None) -> list[str]:
    """Without any remarks to the right of x and y."""
    cells = line.split(",") if separator == "," else line.replace(",", ".").split(separator)
    return cells[:2] + [cell for cell in cells[2:] if _NUMBER.fullmatch(cell)]


def _is_faulty_point(line: str, separator: str | None) -> bool:
    """Whether it has a y. Where spaces part the cells, so has a title such as "Cam 12"."""
    cells = _cells(line, separator)
    if len(cells) < 2 or not _NUMBER.fullmatch(cells[1]):
        return False
    return separator is not None or "\t" in line or cells[0].lower().lstrip("+-") in (*GAPS, "inf")


def _row(where: str, line: str, separator: str | None) -> list[float]:
    cells = _cells(line, separator)
    if len(cells) not in (2, 3):
        raise InputError(f"{where}: has {len(cells)} value(s). Write an x and a y on each line.")
    values = []
    for cell in cells:
        try:
            values.append(float(cell))
        except ValueError:
            values.append(float("nan"))
        if not abs(values[-1]) < limits.NUMBER:
            raise InputError(f'{where}: "{cell.strip()[:40]}" is not a number. Write an x and a y on each line.')
    return values


def _metres_in(where: str, headings: list[str]) -> float:
    """The unit stands in the headings, as in "x [mm]", or on a line of its own below them."""
    words = re.findall(r"[^\s,;]+", headings[-1]) if headings else []
    units = set(words)
    if not units <= _METRES_IN.keys():
        units = {bracketed or bare for bracketed, bare in _UNIT.findall(headings[-1])}
    if len(units) > 1 or not units <= _METRES_IN.keys():
        raise InputError(f"{where} has the unit {' and '.join(sorted(units))}. Give x and y in one of m, cm, mm or in.")
    return _METRES_IN[units.pop()] if units else 1.0
