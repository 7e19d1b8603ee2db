"""Where a run's rows go, a block at a time: to memory, or to disk if they are many and a file is wanted anyway."""

import glob
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import IO, TextIO, cast

import numpy as np

from holonom.errors import InputError
from holonom.formats import tables
from holonom.formats.archives import blocks_of
from holonom.formats.files import as_path, is_closed_pipe, replacing
from holonom.simulation import snapshots
from holonom.simulation.driver import Driver
from holonom.simulation.output_times import EvenTimes
from holonom.simulation.result import Result
from holonom.simulation.snapshots import Snapshot
from holonom.simulation.tally import add_block, new_tally

_BLOCK = 200_000  # values
_MOST_IN_MEMORY = 2_000_000
_SECONDS_PER_CHECKPOINT = 2.0

FileName = str | os.PathLike[str]


@dataclass
class Recording:
    """`label` goes with the progress, `times` are the rows' if they are not even, and `on_pause` is called often.

    Close it with the result, within a `with` block, to have `out` written.
    """

    label: str | None = None
    times: np.ndarray | None = None
    on_pause: Callable[[], None] | None = None
    out: FileName | None = None
    checkpoint: Path | None = None
    resume: Snapshot | None = None
    given: dict[str, object] = field(default_factory=dict)  # the call's settings, for a checkpoint
    about: dict[str, object] = field(default_factory=dict)  # what else a checkpoint notes of the call
    _text: TextIO | None = None  # `out`, if the rows are streamed to it as text
    _spool: IO[bytes] | None = None  # holds the rows, if they are too many for memory
    _files: ExitStack = field(default_factory=ExitStack)

    @property
    def streams(self) -> bool:
        return self.out is not None or self.checkpoint is not None

    def __enter__(self) -> "Recording":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._files.__exit__(kind, error, trace)
        if self.streams and isinstance(error, OSError) and error.errno and not is_closed_pipe(error):
            place = self.out or self.checkpoint
            raise InputError(
                f"Can't write {place}: {error.strerror}. Free some space, or choose another place."
            ) from None

    def begin(self, times: EvenTimes | np.ndarray, columns: Sequence[str], width: int) -> None:
        """A row has `width` entries, of which the `columns` come first. A run that begins again calls this again."""
        self._times, self._columns, self._width = times, columns, width
        self._count = 0  # rows taken
        self.tally = new_tally(width)
        self._per_block = max(2, _BLOCK // width)
        self._next_checkpoint = time.perf_counter() + _SECONDS_PER_CHECKPOINT
        on_disk = self.streams and len(times) * width > _MOST_IN_MEMORY
        self._table = np.empty((self._per_block if on_disk else len(times), width))
        self._spool = self._files.enter_context(self._open_spool()) if on_disk else None
        if self.out is not None and not str(self.out).lower().endswith(".npz"):
            self._separator = tables.separator_of(self.out)
            self._text = self._text or self._open_text(self.out)
            self._text.seek(0)
            self._text.truncate()
            tables.write_header(self._text, columns, self._separator)

    def block(self) -> tuple[np.ndarray, np.ndarray, bool]:
        """The next times, room for their rows, and whether more follow."""
        times = self._times[self._count : self._count + self._per_block]
        room = self._table if self._spool else self._table[self._count :]
        return times, room[: len(times)], self._count + len(times) < len(self._times)

    def take(self, rows: np.ndarray) -> None:
        """The rows that were written at the start of the last block."""
        if len(rows):
            add_block(self.tally, rows)
            if self._spool:
                self._spool.write(rows.data)
            if self._text:
                tables.write_rows(self._text, rows[:, : len(self._columns)], self._separator)
            self._count += len(rows)

    def rows(self) -> np.ndarray:
        if not self._spool or not self._count:
            return self._table[: self._count]
        self._spool.flush()
        rows = np.memmap(self._spool, float, "r", shape=(self._count, self._width))
        self._spool.seek(0, os.SEEK_END)
        return rows

    def close(self, result: Result) -> None:
        if self._text and str(self.out) == "-":
            self._text.seek(0)
            shutil.copyfileobj(self._text, sys.stdout)
        elif self.out is not None and not self._text:
            result.save(self.out)

    @property
    def checkpoint_is_due(self) -> bool:
        return self.checkpoint is not None and time.perf_counter() > self._next_checkpoint

    def keep(self, snapshot: Snapshot, driver: Driver) -> None:
        """Write the checkpoint. Rows on disk stay in a file beside it, which only grows."""
        assert self.checkpoint
        began = time.perf_counter()
        spool_name = Path(self._spool.name).name if self._spool else None
        about_rows = {"rows": self._count, "width": self._width, "file": spool_name}
        snapshot._about["run"] = {"given": self.given, **self.about, **about_rows}
        snapshot._arrays["events"] = driver.log
        if self._spool:
            self._spool.flush()
            os.fsync(self._spool.fileno())
        else:
            snapshot._arrays["rows"] = self.rows()
        snapshot.save(self.checkpoint)
        for file in self.checkpoint.parent.glob(f"{glob.escape(self.checkpoint.name)}.*.rows"):
            if file.name != spool_name:
                with suppress(OSError):
                    file.unlink()
        self._next_checkpoint = time.perf_counter() + max(_SECONDS_PER_CHECKPOINT, 20 * (time.perf_counter() - began))

    def adopt(self, snapshot: Snapshot, driver: Driver) -> None:
        """Take over the rows and the events of a checkpoint."""
        for block in _earlier_rows(snapshot):
            for start in range(0, len(block), self._per_block):
                piece = block[start : start + self._per_block]
                times, room, _ = self.block()
                if not np.array_equal(piece[:, 0], times[: len(piece)]):
                    raise InputError(
                        "resume: the snapshot's rows are at other times. Leave every out, and make until later."
                    )
                room[: len(piece)] = piece
                self.take(room[: len(piece)])
        driver.next_block()
        driver.data.log = snapshot._arrays["events"].reshape(-1, self._width + 1).copy()
        driver.data.logged = driver.data.log_capacity = len(driver.data.log)

    def _open_spool(self) -> IO[bytes]:
        if self.checkpoint is not None:
            return self.checkpoint.with_name(f"{self.checkpoint.name}.{os.urandom(4).hex()}.rows").open("w+b")
        return tempfile.TemporaryFile(dir=None if str(self.out) == "-" else as_path(self.out).parent)

    def _open_text(self, out: FileName) -> TextIO:
        if str(out) == "-":
            spooled = partial(tempfile.SpooledTemporaryFile, 10**7, "w+", encoding="utf-8", newline="")
            return cast(TextIO, self._files.enter_context(spooled()))
        scratch = self._files.enter_context(replacing(as_path(out)))
        return self._files.enter_context(scratch.open("w", encoding="utf-8", newline=""))


def _earlier_rows(snapshot: Snapshot) -> Iterable[np.ndarray]:
    about, width = snapshot._about["run"], snapshot._about["run"]["width"]
    if not about["file"] or not about["rows"]:
        return [snapshot._arrays.get("rows", np.zeros((0, width)))]
    file = (snapshot._path or Path()).parent / Path(about["file"]).name
    try:
        return blocks_of(np.memmap(file, float, "r", shape=(about["rows"], width)))
    except snapshots.DAMAGE:
        raise InputError(
            f"resume: the rows in {file} are missing or cut short. Keep that file beside the snapshot."
        ) from None
