"""Each note that a command raises is shown once: within the report that holds it, or else after it."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from holonom.errors import HolonomWarning

_shown: list[str] = []  # the reports that the present command has printed


def show(report: object, file: TextIO | None = None) -> None:
    """Print a report, by default to stdout. The notes in it are not repeated."""
    _shown.append(str(report))
    print(_shown[-1], file=file)


@contextmanager
def showing_notes() -> Iterator[None]:
    """Hold the notes back until the command ends, and then print those that no report has shown."""
    notes: dict[str, None] = {}

    def take(message: Warning | str, category: type[Warning], *_where: object, **_more: object) -> None:
        if issubclass(category, HolonomWarning):
            notes[str(message)] = None
        else:
            print(f"warning: {message}", file=sys.stderr)

    _shown.clear()
    with warnings.catch_warnings():
        warnings.simplefilter("always", HolonomWarning)
        warnings.showwarning = take
        try:
            yield
        finally:
            for note in notes:
                if not any(note in report for report in _shown):
                    print(f"note     {note}", file=sys.stderr)
