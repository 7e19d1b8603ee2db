"""`Sweep`: the columns of many runs, and what can be done with them."""

import os
import weakref
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from holonom.batch import store
from holonom.errors import InputError, NoColumn
from holonom.formats import files, tables
from holonom.formats.archives import DAMAGE, Member, map_archive, moved_aside, write_archive
from holonom.formats.files import as_path
from holonom.names import listing, suggest

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

FORMAT = 1
_ABOUT = "holonom sweep"
_RUNS_NAMED = 3
_ENDS, _VARIED = "end times", "varied "  # a column's name has a dot in its last word, so these can't clash with one


@dataclass(eq=False, repr=False)
class Sweep(Mapping[str, np.ndarray]):
    """`runs["tip.x"]` has a row for each run and an entry for each of `runs["t"]`. Past a run's end it is NaN.

    A reduced sweep has `runs["peak(tip.x)"]`, with an entry for each run. `varied` holds the values that were swept.
    `failures` and `warnings` give their reasons by the number of the run.
    """

    name: str
    varied: dict[str, np.ndarray]
    end_times: np.ndarray
    _times: np.ndarray
    _data: dict[str, np.ndarray]
    _units: dict[str, str]
    _kinds: Sequence[str]
    failures: dict[int, str] = field(default_factory=dict)
    warnings: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    _manner: str = ""

    __eq__, __hash__ = object.__eq__, object.__hash__  # Mapping's would compare arrays

    @property
    def columns(self) -> list[str]:
        return ["t"] * (not self._kinds) + list(self._data)

    @property
    def ok(self) -> np.ndarray:
        """Whether each run came to its end, or to an event that stops it."""
        ok = np.ones(len(self.end_times), bool)
        ok[list(self.failures)] = False
        return ok

    def __getitem__(self, key: str) -> np.ndarray:
        if key == "t":
            return self._times
        if isinstance(key, str):
            only = f"{self._kinds[0]}({key})" if len(self._kinds) == 1 else key
            for known, name in ((self._data, key), (self._data, only), (self.varied, key)):
                if name in known:
                    return known[name]
        raise NoColumn(f'The sweep has no column "{key}". {suggest(key, [*self._data, *self.varied])}')

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)

    def __repr__(self) -> str:
        lines = [("method", self._manner)] * bool(self._manner) + [("columns", listing(self._data, 6) or "none")]
        lines += [("note", note) for note in self.notes] + [("warning", doubt) for doubt in self._doubts()]
        head = f"{self.name}: {len(self.end_times):,} runs over {listing(self.varied, 6)}"
        return "\n".join([head, *(f"{label:<8} {text}" for label, text in lines)])

    def to_frame(self) -> "DataFrame":
        """A pandas DataFrame: a row for each run if the sweep is reduced, or else for each run and time."""
        import pandas

        return pandas.DataFrame(self._rows(slice(None)), columns=self._header).astype({"run": int, "ok": bool})

    def plot(self, *columns: str, x: str | None = None, file: str | os.PathLike[str] | None = None) -> "Figure":
        """Each run against time, or each reduction against the varied value `x`. Returns the Matplotlib figure."""
        from holonom.batch.plots import draw_sweep

        return draw_sweep(self, columns, x, file)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `.npz`, which keeps all of it, or the rows of `to_frame` as `.csv` or `.dat`. "-" is CSV on stdout."""
        tables.check_table_path(path)
        release(as_path(path), as_path(path).parent)
        step = max(1, 1_000_000 // (len(self._header) * (1 if self._kinds else len(self._times))))
        blocks = [slice(start, start + step) for start in range(0, len(self.end_times), step)]
        if not str(path).lower().endswith(".npz"):
            tables.write_text(path, self._header, map(self._rows, blocks), whole=(0, len(self._header) - 1))
            return
        arrays = {_ENDS: self.end_times, **self._data}
        self._write(path, {name: (x.shape, map(x.__getitem__, blocks)) for name, x in arrays.items()})

    def _write(self, path: str | os.PathLike[str], members: Mapping[str, Member]) -> None:
        about: dict[str, object] = {"name": self.name, "varied": list(self.varied), "units": self._units}
        about |= {"reduce": list(self._kinds), "notes": self.notes}
        about |= {"failures": sorted(self.failures.items()), "warnings": sorted(self.warnings.items())}
        small = {"t": self._times} | {f"{_VARIED}{k}": values for k, values in enumerate(self.varied.values())}
        write_archive(
            as_path(path),
            _ABOUT,
            {"format": FORMAT, **about},
            {name: (x.shape, [x]) for name, x in small.items()} | dict(members),
        )

    def _doubts(self) -> list[str]:
        found = []
        for runs, verb in ((self.failures, "failed"), (self.warnings, "gave warnings")):
            if runs:
                first = min(runs)
                where = ", ".join(f"{name} = {x[first]:.6g}" for name, x in list(self.varied.items())[:_RUNS_NAMED])
                found.append(
                    f"{len(runs):,} of {len(self.end_times):,} runs {verb}. Run {first} ({where}): {runs[first]}"
                )
        return found

    @property
    def _header(self) -> list[str]:
        varied = [f"{name} (varied)" if name in (*self._data, "run", "ok") else name for name in self.varied]
        return ["run", *varied, *self.columns, "ok"]

    def _rows(self, runs: slice) -> np.ndarray:
        numbers = np.arange(*runs.indices(len(self.end_times)))
        ok = np.array([run not in self.failures for run in numbers.tolist()], bool)
        each = [numbers, *(values[runs] for values in self.varied.values())]
        if self._kinds:
            return np.column_stack([*each, *(values[runs] for values in self._data.values()), ok])
        *each, ok = (np.repeat(values, len(self._times)) for values in (*each, ok))
        stacked = (values[runs].ravel() for values in self._data.values())
        return np.column_stack([*each, np.tile(self._times, len(numbers)), *stacked, ok])


_archive_of: weakref.WeakKeyDictionary[Sweep, Path] = weakref.WeakKeyDictionary()  # of each loaded sweep


def release(archive: Path, folder: Path) -> None:
    """Make an archive free to be replaced or deleted. The sweeps that map it go on with copies in the `folder`."""
    if not files.LOCKS_OPEN_FILES:
        return
    for runs in [runs for runs, own in _archive_of.items() if own == archive.resolve()]:
        runs.end_times, runs._times = moved_aside(runs.end_times, folder), moved_aside(runs._times, folder)
        for arrays in (runs.varied, runs._data):
            arrays.update({name: moved_aside(array, folder) for name, array in arrays.items()})
        del _archive_of[runs]


def from_chunks(runs: Sweep, folder: store.Folder, count: int, path: str | os.PathLike[str]) -> None:
    """Write the archive of a sweep whose data lie in the folder, a chunk at a time."""

    def member(name: str, shape: tuple[int, ...]) -> Member:
        return shape, (folder.read(index, name) for index in range(count))

    shape = (len(runs.end_times), *([] if runs._kinds else [len(runs._times)]))
    members = {name: member(f"key {k}", shape) for k, name in enumerate(runs._units)}
    release(as_path(path), as_path(path).parent)
    runs._write(path, {_ENDS: member("ends", shape[:1]), **members})


def load_sweep(path: str | os.PathLike[str]) -> Sweep:
    """Open a sweep that was saved as `.npz`. Its columns stay on disk until they are read."""
    try:
        about, arrays = map_archive(as_path(path), _ABOUT)
        if about["format"] != FORMAT:
            raise InputError(f"{path} has format {about['format']}, but this Holonom reads {FORMAT}. Upgrade it.")
        varied = {name: arrays[f"{_VARIED}{k}"] for k, name in enumerate(about["varied"])}
        data = {name: arrays[name] for name in about["units"]}
        said = (dict(about["failures"]), dict(about["warnings"]), about["notes"])
        runs = Sweep(about["name"], varied, arrays[_ENDS], arrays["t"], data, about["units"], about["reduce"], *said)
        _archive_of[runs] = as_path(path).resolve()
        return runs
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"There is no file {path}. Check the path.") from None
    except DAMAGE:
        raise InputError(f"{path} is not a sweep that Holonom saved as .npz, or it is damaged.") from None
