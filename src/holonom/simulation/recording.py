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
from pathlib import Path
from typing import IO, Any

import numpy as np

from holonom.errors import InputError
from holonom.formats import tables
from holonom.formats.archives import blocks_of
from holonom.formats.files import as_path, replacing
from holonom.simulation import snapshots
from holonom.simulation.audit import Tally
from holonom.simulation.driver import Driver
from holonom.simulation.snapshots import Snapshot

_BLOCK = 200_000  # values
_MOST_IN_MEMORY = 2_000_000
_SECONDS_PER_CHECKPOINT = 2.0


@dataclass
class Recording:
    """`label` goes with the progress, `times` are the rows' if they are not even, and `on_pause` is called often.

    Close it with the result, within a `with` block, to have `out` written.
    """

    label: str | None = None
    times: Any = None
    on_pause: Callable[[], None] | None = None
    out: Any = None
    checkpoint: Path | None = None
    resume: Snapshot | None = None
    about: dict[str, Any] = field(default_factory=dict)  # what a checkpoint notes of the call
    _text: Any = None
    _spool: Any = None
    _files: ExitStack = field(default_factory=ExitStack)

    @property
    def streams(self) -> bool:
        return self.out is not None or self.checkpoint is not None

    def __enter__(self) -> "Recording":
        return self

    def __exit__(self, *raised: Any) -> None:
        self._files.__exit__(*raised)
        if (
            isinstance(raised[1], OSError)
            and not isinstance(raised[1], BrokenPipeError)
            and self.streams
            and raised[1].errno
        ):
            place = self.out or self.checkpoint
            raise InputError(
                f"Can't write {place}: {raised[1].strerror}. Free some space, or choose another place."
            ) from None

    def begin(self, times: Any, columns: Sequence[str], width: int) -> None:
        """A row has `width` entries, of which the `columns` come first. A run that begins again calls this again."""
        self._times, self._columns, self._width, self._count, self.tally = times, columns, width, 0, Tally()
        self._per_block, self._next_checkpoint = max(2, _BLOCK // width), time.perf_counter() + _SECONDS_PER_CHECKPOINT
        on_disk = self.streams and len(times) * width > _MOST_IN_MEMORY
        self._table, self._spool = np.empty((self._per_block if on_disk else len(times), width)), None
        if on_disk:
            self._spool = self._files.enter_context(self._open_spool())
        if self.out is not None and not str(self.out).lower().endswith(".npz"):
            self._text = self._text or self._open_text()
            self._text.seek(0)
            self._text.truncate()
            tables.write_header(self._text, columns, tables.separator_of(self.out))

    def block(self) -> tuple[np.ndarray, np.ndarray, bool]:
        """The next times, room for their rows, and whether more follow."""
        times = self._times[self._count : self._count + self._per_block]
        return (
            times,
            self._table[0 if self._spool else self._count :][: len(times)],
            self._count + len(times) < len(self._times),
        )

    def take(self, rows: np.ndarray) -> None:
        """The rows that were written at the start of the last block."""
        if len(rows):
            self.tally.add(rows)
            if self._spool:
                self._spool.write(rows.data)
            if self._text:
                tables.write_rows(self._text, rows[:, : len(self._columns)], tables.separator_of(self.out))
            self._count += len(rows)

    def rows(self) -> np.ndarray:
        if not self._spool or not self._count:
            return self._table[: self._count]
        self._spool.flush()
        rows = np.memmap(self._spool, float, "r", shape=(self._count, self._width))
        self._spool.seek(0, os.SEEK_END)
        return rows

    def close(self, result: Any) -> None:
        if str(self.out) == "-":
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
        began, own = time.perf_counter(), self._spool and Path(self._spool.name)
        snapshot._about["run"] = self.about | {"rows": self._count, "width": self._width, "file": own and own.name}
        snapshot._arrays |= {"events": driver.log} | ({} if own else {"rows": self.rows()})
        if own:
            self._spool.flush()
            os.fsync(self._spool.fileno())
        snapshot.save(self.checkpoint)
        for file in self.checkpoint.parent.glob(f"{glob.escape(self.checkpoint.name)}.*.rows"):
            with suppress(OSError):
                file.unlink() if not own or file.name != own.name else None
        self._next_checkpoint = time.perf_counter() + max(_SECONDS_PER_CHECKPOINT, 20 * (time.perf_counter() - began))

    def adopt(self, snapshot: Snapshot, driver: Driver) -> None:
        """Take over the rows and the events of a checkpoint."""
        for block in _earlier_rows(snapshot):
            for start in range(0, len(block), self._per_block):
                piece, (times, room, _) = block[start : start + self._per_block], self.block()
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

    def _open_text(self) -> Any:
        if str(self.out) == "-":
            return self._files.enter_context(tempfile.SpooledTemporaryFile(10**7, "w+", encoding="utf-8", newline=""))
        scratch = self._files.enter_context(replacing(as_path(self.out)))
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
