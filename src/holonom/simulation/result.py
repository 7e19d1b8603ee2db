"""`Result`: the columns of a run, and what can be done with them."""

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from holonom.errors import NoColumn
from holonom.formats import tables
from holonom.formats.files import as_path
from holonom.model.columns import CONTACT_FORCES
from holonom.model.model import Model
from holonom.names import listing
from holonom.notebook import html_of
from holonom.simulation.period import find_period
from holonom.simulation.summary import Summary
from holonom.simulation.table import Table
from holonom.simulation.verification import Verification


class Result(Table):
    """`result["tip.x"]` is a column. `events[name]` holds the same columns at the times when that event fired.

    `not_unique` names the reactions that redundant constraints leave open; they hold the least-norm values.
    """

    def __init__(
        self,
        name: str,
        columns: Sequence[str],
        data: np.ndarray,
        summary: Summary,
        units: Sequence[str],
        events: Mapping[str, np.ndarray] | None = None,
        not_unique: Sequence[str] = (),
    ) -> None:
        super().__init__(name, columns, data, units)
        self.summary, self.not_unique, self._events = summary, list(not_unique), dict(events or {})
        self.contact_events: dict[str, np.ndarray] = {}  # t, kind, first, second, speed and impulse
        self.verification: Verification | None = None
        self._model: Model | None = None  # to draw it by
        self._run_again: Callable[[], Result] | None = None  # with the forces of contact as its columns

    def __getitem__(self, column: str) -> np.ndarray:
        """The force of contact on a body is recorded only on request, so asking for it later repeats the run."""
        if isinstance(column, str) and column not in self and column.rpartition(".")[2] in CONTACT_FORCES:
            if self._run_again is None:
                raise NoColumn(f'The result has no column "{column}". Name it in the run\'s columns.')
            return self._contact_forces[column]
        return super().__getitem__(column)

    @cached_property
    def _contact_forces(self) -> "Result":
        assert self._run_again is not None
        return self._run_again()

    @cached_property
    def events(self) -> dict[str, dict[str, np.ndarray]]:
        return {name: dict(zip(self.columns, rows.T, strict=True)) for name, rows in self._events.items()}

    def __repr__(self) -> str:
        return (
            f"{self.name}: {len(self._data):,} rows of {listing(self.columns, 5)}\n{self.summary}"
            + f"\n{self.verification}" * bool(self.verification)
        )

    def _repr_html_(self) -> str:
        return html_of(self)

    def period(self, column: str) -> float:
        """The period with which a column oscillates, from the times of its peaks."""
        return find_period(self["t"], self[column], column)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `.csv`, `.dat` for gnuplot, or `.npz`, which keeps the summary and the events too. "-" is stdout."""
        about: dict[str, Any] = {"name": self.name, "units": list(self._units), "not_unique": self.not_unique}
        about["summary"] = dataclasses.asdict(self.summary)
        about["verification"] = self.verification and dataclasses.asdict(self.verification)
        about["contact_events"] = {name: values.tolist() for name, values in self.contact_events.items()}
        tables.write_table(path, self.columns, self._data, about, self._events)


def load_result(path: str | os.PathLike[str]) -> Result:
    """Read back a result that was saved as `.npz`."""
    columns, data, about, events = tables.read_npz(as_path(path))
    known = {field.name for field in dataclasses.fields(Summary)}
    summary = Summary(**{key: value for key, value in about["summary"].items() if key in known})
    result = Result(about["name"], columns, data, summary, about["units"], events, about["not_unique"])
    result.verification = Verification(**about["verification"]) if about.get("verification") else None
    result.contact_events = {name: np.array(values) for name, values in about.get("contact_events", {}).items()}
    return result
