"""Progress on stderr, for runs that take long enough to wonder about."""

import sys
import time
from typing import TYPE_CHECKING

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
