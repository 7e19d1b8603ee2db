"""One number for each run, from a column's rows."""

from collections.abc import Sequence

import numpy as np

from holonom.batch.plan import Outcome
from holonom.errors import InputError
from holonom.model.controllers import as_names
from holonom.names import suggest
from holonom.simulation.period import find_period

KINDS = ("last", "peak", "rms", "period", "mean", "min", "max")


def named_reductions(given: str | Sequence[str] | None) -> tuple[str, ...]:
    kinds = tuple(dict.fromkeys(kind.lower() for kind in as_names(() if given is None else given, "reduce")))
    for kind in kinds:
        if kind not in KINDS:
            raise InputError(f'reduce: there is no "{kind}". {suggest(kind, KINDS)}')
    return kinds


def reduced(found: Outcome, times: np.ndarray, columns: Sequence[str], kinds: Sequence[str]) -> np.ndarray:
    """By column and kind, and then by run. A run that failed gives NaN. Doubts join the outcome's warnings."""
    table = np.empty((len(columns), len(kinds), len(found.ends)))
    for rows, last, name, out in zip(found.values, found.last, columns, table, strict=True):
        for k, kind in enumerate(kinds):
            if kind == "mean":
                out[k] = _mean(times, rows, last, found.ends)
            elif kind == "rms":
                out[k] = np.sqrt(_mean(times, rows**2, last**2, found.ends))
            elif kind == "period":
                out[k] = [_period(found, run, times, row, name) for run, row in enumerate(rows)]
            else:
                out[k] = last if kind == "last" else _extreme(kind, rows, last)
    table[:, :, list(found.failures)] = np.nan
    return table.reshape(-1, len(found.ends))


def _extreme(kind: str, rows: np.ndarray, last: np.ndarray) -> np.ndarray:
    if kind == "peak":
        rows, last = np.abs(rows), np.abs(last)
    pick = np.fmin if kind == "min" else np.fmax
    return pick(pick.reduce(rows, axis=1), last)


def _mean(times: np.ndarray, rows: np.ndarray, last: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """By the trapezoidal rule, up to the end of each run."""
    within = times <= ends[:, None]
    values, spans = np.where(within, rows, last[:, None]), np.diff(np.minimum(times, ends[:, None]))
    with np.errstate(invalid="ignore"):
        return ((values[:, 1:] + values[:, :-1]) * spans).sum(axis=1) / (2 * ends)


def _period(found: Outcome, run: int, times: np.ndarray, row: np.ndarray, name: str) -> float:
    doubts: list[str] = []
    period, known = np.nan, np.isfinite(row)
    try:
        period = np.nan if run in found.failures else find_period(times[known], row[known], name, doubts.extend)
    except InputError as error:
        doubts.append(str(error))
    if doubts:
        found.warnings[run] = " ".join([found.warnings.get(run, ""), *doubts]).strip()
    return period
