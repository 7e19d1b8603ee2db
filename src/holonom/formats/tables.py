"""Tables of results as CSV, gnuplot data and NumPy archives."""

import csv
import json
import os
import sys
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from holonom.errors import InputError
from holonom.formats.files import as_path, check_writable, replacing

NPZ_FORMAT = 1
TEXT_KINDS = (".csv", ".dat")
_ABOUT = "holonom"  # every column but t has a dot in its name, so neither this nor an event's key can clash
_VALUES_PER_WRITE = 100_000


def check_table_path(path: Any, kinds: Sequence[str] = (*TEXT_KINDS, ".npz"), stdout: bool = True) -> None:
    if str(path) != "-" or not stdout:
        if as_path(path).suffix.lower() not in kinds:
            other = ", or use - for stdout" * stdout
            raise InputError(f"Can't tell how to write {path}. End its name in {' or '.join(kinds)}{other}.")
        check_writable(as_path(path))


def write_table(
    path: str | os.PathLike[str], columns: Sequence[str], data: np.ndarray, about: Any, events: Mapping[str, Any]
) -> None:
    check_table_path(path)
    if not str(path).lower().endswith(".npz"):
        write_text(path, columns, [data])
        return
    header = {"format": NPZ_FORMAT, "columns": list(columns), "events": list(events), **about}
    arrays = {f"event {i}": rows for i, rows in enumerate(events.values())}
    arrays |= {_ABOUT: np.array(json.dumps(header)), **dict(zip(columns, data.T, strict=True))}
    with replacing(as_path(path)) as scratch, scratch.open("wb") as archive:
        np.savez(archive, **arrays)


def write_text(path: Any, columns: Sequence[str], blocks: Iterable[np.ndarray], whole: Sequence[int] = ()) -> None:
    """The columns at `whole` hold whole numbers."""
    if str(path) == "-":
        _write_text(sys.stdout, columns, blocks, ",", whole)
        return
    with replacing(as_path(path)) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        _write_text(file, columns, blocks, "," if str(path).lower().endswith(".csv") else " ", whole)


def _write_text(
    file: TextIO, columns: Sequence[str], blocks: Iterable[np.ndarray], separator: str, whole: Sequence[int]
) -> None:
    if separator == " ":
        file.write("# ")
        columns = [" ".join(name.split()) for name in columns]
    # A spreadsheet would run a name that starts like a formula.
    names = [
        "'" + name if separator == "," and (name.lstrip()[:1] in "=+-@" or name[0] in "\t\r") else name
        for name in columns
    ]
    csv.writer(file, delimiter=separator, lineterminator="\n").writerow(names)
    line = separator.join("%d" if k in whole else "%r" for k in range(len(columns))) + "\n"
    chunk = max(1, _VALUES_PER_WRITE // len(columns))
    for data in blocks:
        for start in range(0, len(data), chunk):
            rows = data[start : start + chunk] + 0
            file.write(line * len(rows) % tuple(rows.ravel().tolist()))


def read_npz(path: Path) -> tuple[list[str], np.ndarray, Any, dict[str, np.ndarray]]:
    try:
        with np.load(path, allow_pickle=False) as archive:
            about = json.loads(archive[_ABOUT].item())
            if about["format"] == NPZ_FORMAT:
                data = np.column_stack([archive[name] for name in about["columns"]])
                events = {name: archive[f"event {i}"] for i, name in enumerate(about["events"])}
                return about["columns"], data, about, events
    except FileNotFoundError:
        raise InputError(f"There is no file {path}. Check the path.") from None
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):
        raise InputError(f"{path} is not a result that Holonom saved as .npz, or it is damaged.") from None
    raise InputError(f"{path} has format {about['format']}, but this Holonom reads {NPZ_FORMAT}. Upgrade it.")
