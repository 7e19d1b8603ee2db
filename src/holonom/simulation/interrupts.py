"""Ctrl-C and a polite kill, put off until the rows and the stepper agree with each other."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def put_off(wanted: bool) -> Iterator[Callable[[], bool]]:
    """Gives a function that tells whether a signal has come. A second one acts at once, and a user's handler stays."""
    came: list[int] = []

    def note(number: int, _frame: FrameType | None) -> None:
        came.append(number)
        if len(came) > 1:
            raise KeyboardInterrupt

    defaults: dict[int, Callable[[int, FrameType | None], object] | int] = {
        signal.SIGINT: signal.default_int_handler,
        signal.SIGTERM: signal.SIG_DFL,
    }
    may = wanted and threading.current_thread() is threading.main_thread()
    taken = {number: usual for number, usual in defaults.items() if may and signal.getsignal(number) == usual}
    for number in taken:
        signal.signal(number, note)
    try:
        yield lambda: bool(came)
    finally:
        for number, usual in taken.items():
            signal.signal(number, usual)
