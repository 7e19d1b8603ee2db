"""Tables of results as CSV, gnuplot data and NumPy archives."""

import csv
import itertools
import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TextIO

import numpy as np
from pydantic_core import to_json

from holonom.errors import InputError
from holonom.formats.archives import DAMAGE, Header, Member, blocks_of, columns_of, write_archive
from holonom.formats.files import FileName, as_path, check_writable, replacing

NPZ_FORMAT = 1
TEXT_KINDS = (".csv", ".dat")
_ABOUT = "holonom"  # every column but t has a dot in its name, so neither this nor an event's key can clash
_VALUES_PER_WRITE = 100_000


def check_table_path(path: FileName, kinds: Sequence[str] = (*TEXT_KINDS, ".npz"), stdout: bool = True) -> None:
    """Refuse a name that is none of the `kinds`, or can't be written. With `stdout`, "-" stands for that."""
    if stdout and str(path) == "-":
        return
    if as_path(path).suffix.lower() not in kinds:
        other = ", or use - for stdout" if stdout else ""
        raise InputError(f"Can't tell how to write {path}. End its name in {' or '.join(kinds)}{other}.")
    check_writable(as_path(path))


def write_table(
    path: FileName, columns: Sequence[str], data: np.ndarray, about: Header, events: Mapping[str, np.ndarray]
) -> None:
    check_table_path(path)
    if not str(path).lower().endswith(".npz"):
        write_text(path, columns, [data])
        return
    header = {"format": NPZ_FORMAT, "columns": list(columns), "events": list(events), **about}
    members: dict[str, Member] = {f"event {i}": (rows.shape, [rows]) for i, rows in enumerate(events.values())}
    members |= zip(columns, columns_of(data, as_path(path).parent), strict=True)
    write_archive(as_path(path), _ABOUT, header, members)


def write_text(path: FileName, columns: Sequence[str], blocks: Iterable[np.ndarray], whole: Sequence[int] = ()) -> None:
    """The columns at `whole` hold whole numbers."""
    with ExitStack() as files:
        file: TextIO = sys.stdout
        if str(path) != "-":
            scratch = files.enter_context(replacing(as_path(path)))
            file = files.enter_context(scratch.open("w", encoding="utf-8", newline=""))
        write_header(file, columns, separator_of(path))
        for rows in blocks:
            write_rows(file, rows, separator_of(path), whole)


def separator_of(path: FileName) -> str:
    return " " if str(path).lower().endswith(".dat") else ","


def write_header(file: TextIO, columns: Sequence[str], separator: str) -> None:
    if separator == " ":
        file.write("# ")
    names = map(as_text, columns) if separator == "," else (" ".join(name.split()) for name in columns)
    csv.writer(file, delimiter=separator, lineterminator="\n").writerow(names)


def as_text(name: str) -> str:
    """A spreadsheet would run a name that starts like a formula."""
    return "'" + name if name.lstrip().startswith(tuple("=+-@")) or name.startswith(("\t", "\r")) else name


def write_rows(file: TextIO, data: np.ndarray, separator: str, whole: Sequence[int] = ()) -> None:
    """Each number has the fewest digits that read back as itself. JSON's writer finds them far faster than `repr`."""
    for block in blocks_of(data, _VALUES_PER_WRITE):
        rows = (block + 0.0).tolist()  # adding zero turns −0.0 into 0.0
        for row, k in itertools.product(rows, whole):
            row[k] = int(row[k])
        lines = to_json(rows).decode().removeprefix("[[").removesuffix("]]").replace("],[", "\n")
        file.write(lines.replace(",", separator).replace("NaN", "nan").replace("Infinity", "inf") + "\n")


def read_npz(path: Path) -> tuple[list[str], np.ndarray, Header, dict[str, np.ndarray]]:
    """A result's columns, its rows, its header, and the rows of each event."""
    try:
        with np.load(path, allow_pickle=False) as archive:
            about = json.loads(archive[_ABOUT].item())
            if about["format"] == NPZ_FORMAT:
                data = np.column_stack([archive[name] for name in about["columns"]])
                events = {name: archive[f"event {i}"] for i, name in enumerate(about["events"])}
                return about["columns"], data, about, events
    except FileNotFoundError:
        raise InputError(f"There is no file {path}. Check the path.") from None
    except DAMAGE:
        raise InputError(f"{path} is not a result that Holonom saved as .npz, or it is damaged.") from None
    raise InputError(f"{path} has format {about['format']}, but this Holonom reads {NPZ_FORMAT}. Upgrade it.")
