"""Progress on stderr, for runs and compilations that take long enough to wonder about."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from holonom.codegen.builds import WATCHER

if TYPE_CHECKING:
    from rich.progress import Progress as Bar

_QUIET_SECONDS = 1.5
_SECONDS_PER_LINE = 10.0


class Progress:
    """A bar on a terminal, and a line now and then elsewhere."""

    def __init__(self, label: str, shown: bool) -> None:
        self._label = label
        self._bar: Bar | None = None
        self._next = time.perf_counter() + _QUIET_SECONDS if shown else float("inf")

    def update(self, share: float) -> None:
        if time.perf_counter() < self._next:
            return
        if not sys.stderr.isatty():
            print(f"{self._label}: {share:.0%}", file=sys.stderr, flush=True)
            self._next += _SECONDS_PER_LINE
            return
        bar = self._bar = self._bar or self._open()
        bar.update(bar.task_ids[0], completed=share)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()

    def _open(self) -> "Bar":
        from rich import console, markup, progress

        bar = progress.Progress(console=console.Console(stderr=True), transient=True, redirect_stdout=False)
        bar.add_task(markup.escape(self._label), total=1.0)
        bar.start()
        return bar


class _Compiling:
    """A line that counts the finished pieces of code. It is wiped after each, so it is in the way of nothing."""

    def __init__(self) -> None:
        self._start: float | None = None
        self._finished = 0
        self._line = ""

    def __call__(self, waiting: bool) -> None:
        self._start = self._start or time.perf_counter()
        seconds = time.perf_counter() - self._start
        self._finished += not waiting
        if waiting:
            self._line = f"Compiling, which later runs will skip: {self._finished} done, {seconds:.0f} s"
            print(f"\r{self._line}", end="", file=sys.stderr, flush=True)
        elif self._line:
            print(f"\r{' ' * len(self._line)}\r", end="", file=sys.stderr, flush=True)
            self._line = ""


@contextmanager
def showing_compilation(shown: bool = True) -> Iterator[None]:
    """Only on a terminal, so that what a script or a log receives doesn't depend on the cache."""
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    token = WATCHER.set(_Compiling() if shown and on_terminal else WATCHER.get())
    try:
        yield
    finally:
        WATCHER.reset(token)
