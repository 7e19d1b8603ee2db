"""Tables of results as CSV, gnuplot data and NumPy archives."""

import csv
import json
import os
import sys
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from holonom.errors import InputError
from holonom.formats.files import as_path, check_writable, replacing

NPZ_FORMAT = 1
TEXT_KINDS = (".csv", ".dat")
_ABOUT = "holonom"  # every column but t has a dot in its name, so neither this nor an event's key can clash
_VALUES_PER_WRITE = 100_000


def check_table_path(path: str | os.PathLike[str], kinds: Sequence[str] = (*TEXT_KINDS, ".npz")) -> None:
    if str(path) != "-":
        if as_path(path).suffix.lower() not in kinds:
            raise InputError(
                f"Can't tell how to write {path}. End its name in {' or '.join(kinds)}, or use - for stdout."
            )
        check_writable(Path(path))


def write_table(
    path: str | os.PathLike[str], columns: Sequence[str], data: np.ndarray, about: Any, events: Mapping[str, Any]
) -> None:
    check_table_path(path)
    if str(path) == "-":
        _write_text(sys.stdout, columns, data, ",")
        return
    kind = Path(path).suffix.lower()
    with replacing(Path(path)) as scratch:
        if kind == ".npz":
            header = {"format": NPZ_FORMAT, "columns": list(columns), "events": list(events), **about}
            arrays = {f"event {i}": rows for i, rows in enumerate(events.values())}
            arrays |= {_ABOUT: np.array(json.dumps(header)), **dict(zip(columns, data.T, strict=True))}
            with scratch.open("wb") as archive:
                np.savez(archive, **arrays)
        else:
            with scratch.open("w", encoding="utf-8", newline="") as file:
                _write_text(file, columns, data, "," if kind == ".csv" else " ")


def _write_text(file: TextIO, columns: Sequence[str], data: np.ndarray, separator: str) -> None:
    if separator == " ":
        file.write("# ")
        columns = [" ".join(name.split()) for name in columns]
    # A spreadsheet would run a name that starts like a formula.
    names = ["'" + name if separator == "," and name[0] in "=+-@\t\r" else name for name in columns]
    csv.writer(file, delimiter=separator, lineterminator="\n").writerow(names)
    chunk = max(1, _VALUES_PER_WRITE // len(columns))
    for start in range(0, len(data), chunk):
        file.write("".join(separator.join(map(repr, row)) + "\n" for row in (data[start : start + chunk] + 0).tolist()))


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
