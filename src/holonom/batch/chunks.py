"""A sweep's runs in chunks: how one is worked out, and how all are shared among threads or Dask's workers."""

import os
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent import futures
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from holonom.batch.jobs import Job
from holonom.batch.plan import Plan
from holonom.batch.reductions import reduced
from holonom.errors import InputError

if TYPE_CHECKING:
    from distributed import Client, Future

_MOST_VALUES = 1_000_000
_FEWEST_CHUNKS = 16


class Chunk(NamedTuple):
    """`data` is by key and run, and by time unless it is reduced. Its runs are numbered from 0."""

    data: np.ndarray
    ends: np.ndarray
    failures: dict[int, str]
    warnings: dict[int, str]
    assembled: int


def chunk_size(plan: Plan, runs: int) -> int:
    """It doesn't depend on the workers or the CPU, so that a sweep can be resumed anywhere."""
    fitting = _MOST_VALUES // (len(plan.times) * max(len(plan.columns), 1))
    if plan.graphs is None:
        return max(1, min(fitting, runs // (8 * _FEWEST_CHUNKS), 32))
    return max(8, min(fitting, runs // _FEWEST_CHUNKS, 8192) // 8 * 8)


def work_out(
    job: Job,
    kinds: Sequence[str],
    values: np.ndarray,
    on_pause: Callable[[], None] | None = None,
    into: np.ndarray | None = None,
) -> Chunk:
    plan = job.plan()
    found = plan.run(values, on_pause, into)
    data = reduced(found, plan.times, plan.columns, kinds) if kinds else found.values
    return Chunk(data, found.ends, found.failures, found.warnings, found.assembled)


def all_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_threads(
    work: Callable[[int, Callable[[], None]], None], unfinished: Sequence[int], workers: int
) -> Generator[int, None, None]:
    """Do `work(index, on_pause)` for each index, and yield those that are done. Ending early stops the rest."""
    stopping = threading.Event()
    waiting = iter(unfinished)

    def on_pause() -> None:
        if stopping.is_set():
            raise KeyboardInterrupt

    with futures.ThreadPoolExecutor(workers, "holonom") as pool:
        running: dict[futures.Future[None], int] = {}
        try:
            while True:
                for index in islice(waiting, 2 * workers - len(running)):
                    running[pool.submit(work, index, on_pause)] = index
                if not running:
                    return
                for done in futures.wait(running, 0.2, futures.FIRST_COMPLETED).done:
                    done.result()
                    yield running.pop(done)
        finally:
            stopping.set()
            pool.shutdown(cancel_futures=True)


def on_cluster(
    client: "Client", job: Job, kinds: Sequence[str], values: Callable[[int], np.ndarray], unfinished: Sequence[int]
) -> Generator[tuple[int, Chunk], None, None]:
    """Dask itself runs again what a dead worker held. Only a few chunks are under way at once, so memory stays flat."""
    from distributed import KilledWorker, as_completed

    waiting = iter(unfinished)
    running: dict[Future, int] = {}
    completed = as_completed(loop=client.loop)

    def submit(count: int) -> None:
        for index in islice(waiting, count):
            future = client.submit(work_out, job, kinds, values(index), pure=False)
            running[future] = index
            completed.add(future)

    try:
        submit(3 * max(sum(client.nthreads().values()), 2))
        for future in completed:
            yield running.pop(future), future.result()
            future.release()
            submit(1)
    except (KilledWorker, ImportError, OSError, futures.CancelledError) as error:
        raise InputError(
            f"The cluster could not do the work ({error}). Check that the scheduler is up, and that each worker has "
            "Holonom, the model's mesh files and enough memory."
        ) from None
    finally:
        if running and client.status == "running":
            client.cancel(list(running))
