"""`sweep`: many runs of one model, over any of its numbers."""

import json
import math
import os
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from holonom import limits
from holonom.batch import chunks
from holonom.batch.designs import as_table, texts_of
from holonom.batch.jobs import Job
from holonom.batch.plan import Plan
from holonom.batch.reductions import named_reductions
from holonom.batch.results import Sweep, from_chunks, load_sweep, release
from holonom.batch.store import Folder
from holonom.errors import InputError, tell
from holonom.formats.files import as_path
from holonom.formats.tables import check_table_path
from holonom.model.controllers import as_names
from holonom.model.fingerprint import digest
from holonom.model.model import Model, require_model
from holonom.model.unit_kinds import check_as_value
from holonom.simulation.arguments import whole_number
from holonom.simulation.progress import Progress
from holonom.simulation.settings import AnyMethod

if TYPE_CHECKING:
    from distributed import Client


def sweep(
    model: Model,
    values: Mapping[str, object],
    until: float | None = None,
    *,
    every: float | None = None,
    method: AnyMethod | None = None,
    stabilize: str | None = None,
    dt: float | None = None,
    tol: float | None = None,
    options: Mapping[str, float | str] | None = None,
    coordinates: str | None = None,
    columns: Sequence[str] | None = None,
    reduce: str | Sequence[str] | None = None,
    workers: int | None = None,
    client: "Client | None" = None,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Sweep:
    """Run a model once for each entry of the lists in `values`, which are named by parameter or by path.

    `reduce` keeps only "last", "peak", "rms", "period", "mean", "min" or "max" of each column. The runs go to `workers`
    threads, by default one for each core, or to a Dask `client`. With `out` they are written as they finish, and the
    same call resumes a sweep that was stopped.
    """
    require_model(model)
    began = time.perf_counter()
    paths, table = as_table(values)
    for path, texts in texts_of(values).items():
        check_as_value(model, path, texts)
    kinds = named_reductions(reduce)
    if workers is not None and client is not None:
        tell(["workers has no effect, since the cluster's own workers make the runs."])
    workers = chunks.all_cores() if workers is None else whole_number("workers", workers, 1, 4096)
    if client is not None and not hasattr(client, "nthreads"):
        raise InputError('client: must be a Dask client, such as distributed.Client("tcp://127.0.0.1:8786").')
    if out is not None:
        check_table_path(as_path(out), stdout=False)
    given: dict[str, object] = {"until": until, "every": every, "dt": dt, "tol": tol, "method": method}
    given |= {"stabilize": stabilize, "options": options, "coordinates": coordinates}
    job = Job(model.copy(), paths, given, None if columns is None else as_names(columns, "columns"))
    work = _Work(job, kinds, table, None if out is None else as_path(out))
    bar = Progress(model.name, progress)
    done = work.count - len(work.unfinished)
    with closing(work.on_cluster(client) if client else work.on_threads(workers)) as finished, closing(bar):
        for _ in finished:
            done += 1
            bar.update(done / work.count)
    runs = work.finish()
    threads = "1 thread" if workers == 1 else f"{workers} threads"
    where = "a cluster" if client else threads
    runs._manner = f"{work.plan.manner}, on {where}, in {time.perf_counter() - began:.3g} s"
    tell(runs.notes + runs._doubts(), model._told)
    return runs


class _Work:
    def __init__(self, job: Job, kinds: Sequence[str], table: np.ndarray, out: Path | None) -> None:
        self.job, self.kinds, self.table, self.out = job, kinds, table, out
        self.plan = job.plan()
        self.size = chunks.chunk_size(self.plan, len(table))
        self.count = math.ceil(len(table) / self.size)  # chunks
        self.assembled: dict[int, int] = {}  # by chunk, the runs whose pose was moved
        self.runs = _empty_sweep(job, self.plan, kinds, table)
        self.folder: Folder | None = None
        if self.out:
            self.folder = Folder(self.out, digest((job.identity, kinds, table, self.size)))
        else:
            shape = (len(self.runs._units), len(table), *([] if kinds else [len(self.plan.times)]))
            if np.prod(shape, dtype=float) > limits.VALUES_IN_MEMORY:
                raise InputError(
                    f"The sweep would hold {np.prod(shape, dtype=float):.3g} values, and the limit in memory is "
                    f"{limits.VALUES_IN_MEMORY:.0e}. Name fewer columns, make every larger, "
                    "reduce them, or give a file as out."
                )
            self.data = np.empty(shape)
            self.runs._data = dict(zip(self.runs._units, self.data, strict=True))
        self.unfinished = [index for index in range(self.count) if not (self.folder and self.folder.holds(index))]

    def on_threads(self, workers: int) -> Generator[int, None, None]:
        def work(index: int, on_pause: Callable[[], None]) -> None:
            runs = self._runs_of(index)
            into = None if self.folder or self.kinds else self.data[:, runs]
            self._keep(index, chunks.work_out(self.job, self.kinds, self.table[runs], on_pause, into))

        return chunks.on_threads(work, self.unfinished, workers)

    def on_cluster(self, client: "Client") -> Generator[int, None, None]:
        found = chunks.on_cluster(client, self.job, self.kinds, lambda i: self.table[self._runs_of(i)], self.unfinished)
        with closing(found):
            for index, chunk in found:
                self._keep(index, chunk)
                yield index

    def finish(self) -> Sweep:
        runs, folder = self.runs, self.folder
        if folder is not None:
            for index in range(self.count):
                self._note(index, *json.loads(folder.read(index, "said").item()))
        runs.failures, runs.warnings = dict(sorted(runs.failures.items())), dict(sorted(runs.warnings.items()))
        if moved := sum(self.assembled.values()):
            runs.notes.append(
                f"The pose as written was moved to meet the joints in {moved:,} of {len(self.table):,} runs."
            )
        if folder is None or self.out is None:
            return runs
        archive = self.out if self.out.suffix.lower() == ".npz" else folder.path / "all.npz"
        from_chunks(runs, folder, self.count, archive)
        runs = load_sweep(archive)
        if archive != self.out:
            runs.save(self.out)
            release(archive, self.out.parent)
        folder.remove()
        return runs

    def _runs_of(self, index: int) -> slice:
        return slice(index * self.size, (index + 1) * self.size)

    def _keep(self, index: int, chunk: chunks.Chunk) -> None:
        if self.folder:
            self.folder.write(index, chunk)
        else:
            self.data[:, self._runs_of(index)] = chunk.data
            self.runs.end_times[self._runs_of(index)] = chunk.ends
            self._note(index, chunk.failures, chunk.warnings, chunk.assembled)

    def _note(self, index: int, failures: Mapping[int, str], warnings: Mapping[int, str], assembled: int) -> None:
        self.assembled[index] = assembled
        for known, new in ((self.runs.failures, failures), (self.runs.warnings, warnings)):
            known.update({index * self.size + int(run): text for run, text in new.items()})


def _empty_sweep(job: Job, plan: Plan, kinds: Sequence[str], table: np.ndarray) -> Sweep:
    units = dict(zip(plan.columns, plan.units, strict=True))
    if kinds:
        units = {f"{kind}({name})": "s" if kind == "period" else unit for name, unit in units.items() for kind in kinds}
    varied = dict(zip(job.paths, table.T, strict=True))
    runs = Sweep(job.model.name, varied, np.zeros(len(table)), plan.times.copy(), {}, units, kinds)
    runs.notes = [note for note in plan.system.assembled.notes if not note.startswith("The pose as written")]
    runs.notes += plan.settings.notes + plan.system.assembled.warnings
    written = [
        key
        for key, value in job.model.run.stated().items()
        if key in ("until", "every", "dt", "tol") and isinstance(value, str)
    ]
    runs.notes += [
        f"run.{key} is worked out once, from the model's own parameters." for key in written if job.given[key] is None
    ]
    return runs
