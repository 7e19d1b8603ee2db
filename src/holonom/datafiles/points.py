"""Two columns of a file, as the points of a curve."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from holonom.datafiles.table_layout import Layout, NoNumbers, find_layout, is_number, read_lines
from holonom.errors import InputError
from holonom.names import listing, suggest
from holonom.units import factor_of_column


class Points(NamedTuple):
    x: np.ndarray  # in SI units, as is y
    y: np.ndarray
    lines: np.ndarray  # of each point in the file, from 1


def read_points(path: Path, headers: tuple[str, ...] | None) -> Points:
    """With no `headers`, the file must have just two columns."""
    found = path.stat() if path.is_file() else None
    return _read(path, headers, found and (found.st_mtime_ns, found.st_size))


@lru_cache(maxsize=8)
def _read(path: Path, headers: tuple[str, ...] | None, _version: object) -> Points:
    from holonom.datafiles.table_cells import read_columns

    lines = read_lines(path)
    try:
        layout = find_layout(path, lines, lambda name: bool(headers and name.casefold() == headers[0].casefold()))
    except NoNumbers:
        raise InputError(
            f"{path.name} has no row of two plain numbers. Put any units in the header, as in x [mm]."
        ) from None
    places = _places(path, layout, headers)
    columns, numbers = read_columns(path, lines, layout, places)
    x, y = (columns[k] for k in places)
    used = ~(np.isnan(x) & np.isnan(y))  # other columns may go on for longer
    found = []
    for k in places:
        name, unit = layout.headings[k]
        blank = np.isnan(columns[k]) & used
        if blank.any():
            raise InputError(
                f'{path.name}, line {numbers[blank.argmax()]}: the cell under "{name}" is blank. '
                "Fill it in, or remove the row."
            )
        found.append(columns[k][used] * factor_of_column(unit, f"{path.name}: {name}"))
    return Points(found[0], found[1], numbers[used])


def _places(path: Path, layout: Layout, headers: Sequence[str] | None) -> list[int]:
    names = {k: heading.name for k, heading in enumerate(layout.headings) if heading.name}
    where = f"{path.name}, line {layout.header_line}"
    if headers is None:
        # A first row with one bad cell would pass for the header, and the units in the true one would be lost.
        if any(map(is_number, layout.header)):
            bad = next((cell for cell in layout.header if not is_number(cell)), "")
            raise InputError(f'{where}: "{bad[:40]}" is not a number. Correct it, or remove the row.')
        if len(names) != 2:
            raise InputError(f"{where}: has the columns {listing(names.values(), 20)}. Name two, as columns = [x, y].")
        y_is_first = [name.casefold() for name in names.values()] == ["y", "x"]
        return sorted(names, reverse=y_is_first)
    places = []
    for header in headers:
        exact = [k for k, name in names.items() if header in (name, layout.header[k])]
        found = exact or [k for k, name in names.items() if name.casefold() == header.casefold()]
        if not found:
            raise InputError(f'{where}: there is no column "{header}". {suggest(header, names.values())}')
        if len(found) > 1:
            raise InputError(f'{where}: two columns are called "{header}". Rename one.')
        places += found
    if places[0] == places[1]:
        raise InputError(f'columns: names "{headers[0]}" twice. Name that of x, and then that of y.')
    return places
