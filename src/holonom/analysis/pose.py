"""`Pose`: a mechanism at rest in one place."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from holonom.errors import NoColumn
from holonom.model.columns import find_column, unit_of
from holonom.names import suggest
from holonom.system.assembled import AssembledModel


class Pose(Mapping[str, float]):
    """`pose["pivot.position"]` is a column's value. Pass the pose as `start` to begin a run or a search at it.

    `stability` is "stable", "neutral" or "unstable" for an equilibrium, and None for any other pose.
    """

    def __init__(
        self, assembled: AssembledModel, y: np.ndarray, values: Mapping[str, float], shown: Sequence[str]
    ) -> None:
        self._model = assembled.model
        self._values = dict(values)
        self._shown = shown
        self._start = ([node.name for node in assembled.mechanism.nodes], y)
        self._holding: dict[str, float] = {}  # the efforts that were added to hold it
        self.stability: str | None = None
        self.not_unique: list[str] = []
        self.notes: list[str] = []

    def __getitem__(self, column: str) -> float:
        if column not in self._values:
            raise NoColumn(f'The pose has no column "{column}". {suggest(column, self._values)}')
        return self._values[column]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        lines = [("equilibrium", self.stability)] if self.stability else []
        units = {name: unit_of(*find_column(self._model, name)[1:]) for name in self._shown}
        for name, unit in units.items():
            largest = max(abs(self[other]) for other in units if units[other] == unit)
            if name in self._model.states:
                largest = 0.0  # each has a unit of its own
            if unit == "rad":
                largest = max(largest, 1.0)
            value = self[name] if abs(self[name]) > 1e-11 * largest else 0.0
            remark = " (not unique)" if name in self.not_unique else ""
            lines.append((name, f"{value:.7g} {unit}{remark}"))
        lines += [("note", note) for note in self.notes]
        width = max((len(label) for label, _ in lines), default=0)
        return "\n".join(f"{label:<{width}}  {text}" for label, text in lines)
