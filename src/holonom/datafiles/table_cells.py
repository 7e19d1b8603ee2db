"""The numbers under the header of a measured table, read by pandas."""

import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from holonom.datafiles.table_layout import GAPS, Layout, is_comment, is_number, squeezed
from holonom.errors import InputError

_PLAIN_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


class Cells(NamedTuple):
    columns: dict[int, np.ndarray]  # by their place in the header, with NaN in their gaps
    lines: np.ndarray  # of each row in the file, from 1


def read_columns(path: Path, lines: list[str], layout: Layout, wanted: Sequence[int] | None = None) -> Cells:
    """Of the columns that hold any number, or of just the `wanted` ones."""
    cells = _read_cells(path, lines, layout)
    cells = cells if wanted is None else cells[list(wanted)]
    numeric = cells.map(is_number).astype(bool)
    thousands = _thousands_mark(path, cells, numeric)
    remedy = "leave the cell empty" if wanted is None else "remove the row"
    columns = {}
    for k in cells.columns:
        heading = layout.headings[k]
        if wanted is not None or numeric[k].any():
            # A column with no name is left out, so its cells need not be sound.
            columns[k] = _values(path, cells[k], numeric[k], thousands, remedy) if heading.name else np.zeros(0)
    return Cells(columns, cells.index.to_numpy())


def _read_cells(path: Path, lines: list[str], layout: Layout) -> pd.DataFrame:
    """The cells as text, with a column for each of the header's, and the numbers of their lines as the index."""
    separator = layout.separator
    width = len(layout.header)
    rows = {
        number: _with_quote_closed(squeezed(line, separator), separator)
        for number, line in enumerate(lines[layout.first_line - 1 :], layout.first_line)
        if line.strip() and not is_comment(line)
    }
    text = "\n".join(rows.values())
    widest = max([width, *(row.count(separator) + 1 for row in rows.values())])
    # pandas fills every row up to the widest.
    if widest * len(rows) > 20 * len(text) + 10**6:
        raise InputError(f"{path.name} has a line of {widest:,} cells among far shorter ones. Remove that line.")
    try:
        cells = pd.read_csv(
            io.StringIO(text), sep=separator, names=range(widest), dtype=object, na_filter=False, skipinitialspace=True
        )
        cells.index = list(rows)
    except ValueError:
        raise InputError(f"{path.name} can't be read as a table. Look for a quote that is not closed.") from None
    cells = cells.map(str.strip).astype(object)
    filled = cells != ""
    overlong = filled.iloc[:, width:].any(axis=1)
    if overlong.any():
        line = overlong.idxmax()
        raise InputError(
            f"{path.name}, line {line}: has {np.flatnonzero(filled.loc[line])[-1] + 1} values under {width} names. "
            "If those are decimal commas, put semicolons between the columns."
        )
    cells = cells.iloc[:, :width]
    repeats_header = (cells == layout.header).all(axis=1)
    return cells[filled.any(axis=1) & ~repeats_header]


def _with_quote_closed(line: str, separator: str) -> str:
    """A row ends with its line, so that a stray quote in a remark can't swallow the rows below it."""
    if line.count('"') % 2 and re.search(rf'(?:^|[{separator}]) *"(?:[^"]|"")*+$', line):
        return line + '"'
    return line


def _thousands_mark(path: Path, cells: pd.DataFrame, numeric: pd.DataFrame) -> str:
    """Of the point and the comma, the one that is not the decimal mark."""
    chosen = numeric.to_numpy(bool)
    numbers = cells.to_numpy()[chosen]
    with_comma = [k for k, cell in enumerate(numbers) if "," in cell]
    if not with_comma:
        return ","
    decimal_comma = next((k for k in with_comma if _is_decimal_mark(",", numbers[k])), None)
    has_decimal_point = any(_is_decimal_mark(".", cell) for cell in numbers)
    if has_decimal_point and decimal_comma is None:
        return ","
    if decimal_comma is not None and not has_decimal_point:
        return "."
    culprit = with_comma[0] if decimal_comma is None else decimal_comma
    line = cells.index[np.nonzero(chosen)[0][culprit]]
    raise InputError(
        f'{path.name}, line {line}: it is unclear whether the comma in "{numbers[culprit]}" is a decimal mark. '
        "Use points throughout."
    )


def _is_decimal_mark(mark: str, cell: str) -> bool:
    """A mark is surely the decimal one where it is the last, and can't be grouping thousands."""
    whole, found, fraction = cell.lstrip("+-").rpartition(mark)
    if not found or mark in whole or "." in fraction or "," in fraction:
        return False
    return not (re.fullmatch(r"[1-9]\d{0,2}", whole) and re.fullmatch(r"\d{3}", fraction))


def _values(path: Path, cells: pd.Series, numeric: pd.Series, thousands: str, remedy: str) -> np.ndarray:
    plain = cells.str.replace(rf"[{thousands}' ](?=\d{{3}}(?!\d))", "", regex=True).str.replace(",", ".")
    values = plain.where(numeric & plain.str.fullmatch(_PLAIN_NUMBER), "nan").astype(float)
    faulty = ~np.isfinite(values) & ~cells.str.lower().isin(GAPS)
    if faulty.any():
        line = faulty.idxmax()
        raise InputError(f'{path.name}, line {line}: "{cells[line][:40]}" is not a number. Correct it, or {remedy}.')
    return values.to_numpy()
