"""Each build runs on a thread of its own. LLVM may not return for many seconds, and Ctrl-C must not wait for it."""

import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING

from holonom.codegen import cache as disk

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

_SECONDS_BETWEEN_LOOKS = 0.1
_SECONDS_BETWEEN_TURNS = 1e-4

_begun: "dict[str, Future[bytes]]" = {}  # by key, until the code is taken
# It is told True again and again while its thread waits for a build, and False when the wait is over.
WATCHER: ContextVar[Callable[[bool], None]] = ContextVar("watcher", default=lambda _waiting: None)


def begin(key: str, build: Callable[[], bytes]) -> "Future[bytes]":
    """Build the code and store it, unless that has been begun."""

    def work() -> bytes:
        data = build()
        disk.write(key, data)
        return data

    task = _begun.get(key)
    if task is None:
        pool = _new_thread()
        task = _begun[key] = pool.submit(work)
        pool.shutdown(wait=False)
    return task


@cache
def queue() -> "ThreadPoolExecutor":
    """The thread that works ahead of need, on one job after another."""
    return _new_thread()


def _new_thread() -> "ThreadPoolExecutor":
    from concurrent.futures import ThreadPoolExecutor

    _guard_forks()
    return ThreadPoolExecutor(1, "holonom compiler")


@cache
def _guard_forks() -> None:
    """A forked process has none of its parent's threads, so no build may hold Numba's or LLVM's lock at a fork.

    The last hook runs first. This one must follow that of `concurrent.futures`, which stops all submissions.
    """
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_finish_all, after_in_child=queue.cache_clear)
        os.register_at_fork(after_in_child=_begun.clear)


def _finish_all() -> None:
    from concurrent import futures

    if queue.cache_info().currsize:
        queue().submit(lambda: None).result()
    futures.wait(list(_begun.values()))


def object_code_of(key: str, build: Callable[[], bytes]) -> bytes:
    """The code from the disk, or from its build when that has ended."""
    if key not in _begun and (stored := disk.read(key)):
        return stored
    from concurrent import futures

    task = begin(key, build)
    watcher = WATCHER.get()
    try:
        while not futures.wait([task], _SECONDS_BETWEEN_LOOKS).done:
            watcher(True)
    finally:
        watcher(False)
    del _begun[key]
    return task.result()


@contextmanager
def lowering_settings() -> Iterator[None]:
    """For one thread at a time, while it runs a compiler that is written in Python.

    That makes millions of objects which live to its end, so the collector rests. And a thread that is in LLVM needs
    Python's lock between any two calls, so the lock is handed over more often.
    """
    collects, interval = gc.isenabled(), sys.getswitchinterval()
    gc.disable()
    sys.setswitchinterval(_SECONDS_BETWEEN_TURNS)
    try:
        yield
    finally:
        sys.setswitchinterval(interval)
        if collects:
            gc.enable()
