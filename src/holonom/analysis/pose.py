"""`Pose`: a mechanism at rest in one place."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from holonom.errors import NoColumn
from holonom.model.columns import find_column, unit_of
from holonom.model.names import suggest
from holonom.system.assembled import AssembledModel


class Pose(Mapping[str, float]):
    """`pose["pivot.position"]` is a column's value. Pass the pose as `start` to begin a run or a search at it.

    `stability` is "stable", "neutral" or "unstable" for an equilibrium, and None for any other pose.
    """

    def __init__(
        self, assembled: AssembledModel, y: np.ndarray, values: Mapping[str, float], shown: Sequence[str]
    ) -> None:
        self._model, self._values, self._shown = assembled.model, dict(values), shown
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
            value = self[name] * (abs(self[name]) > 1e-11 * max(largest, unit == "rad")) + 0.0
            lines.append((name, f"{value:.7g} {unit}" + " (not unique)" * (name in self.not_unique)))
        lines += [("note", note) for note in self.notes]
        width = max((len(label) for label, _ in lines), default=0)
        return "\n".join(f"{label:<{width}}  {text}" for label, text in lines)
