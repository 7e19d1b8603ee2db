"""`Table`: named columns with units, which can be read, plotted and saved."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from holonom.errors import InputError, NoColumn
from holonom.formats import tables
from holonom.model.columns import VELOCITY_OF
from holonom.names import suggest

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from holonom.plots.figures import Curve


class Table(Mapping[str, np.ndarray]):
    """The first column is the one that the others are plotted against."""

    __eq__, __hash__ = object.__eq__, object.__hash__  # Mapping's would compare arrays

    def __init__(self, name: str, columns: Sequence[str], data: np.ndarray, units: Sequence[str]) -> None:
        self.name, self.columns, self._data, self._units = name, list(columns), data, units

    @cached_property
    def _index(self) -> dict[str, int]:
        return {name: i for i, name in enumerate(self.columns)}

    def __getitem__(self, column: str) -> np.ndarray:
        if not isinstance(column, str) or column not in self._index:
            raise NoColumn(f'The result has no column "{column}". {suggest(column, self.columns)}')
        return self._data[:, self._index[column]]

    def __contains__(self, column: object) -> bool:
        return column in self._index

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)

    def to_frame(self) -> "DataFrame":
        """A pandas DataFrame."""
        import pandas

        return pandas.DataFrame(self._data, columns=self.columns, copy=True)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `.csv`, or `.dat` for gnuplot. "-" is CSV on stdout."""
        tables.check_table_path(path, tables.TEXT_KINDS)
        tables.write_table(path, self.columns, self._data, {}, {})

    def plot(self, *columns: str, x: str | None = None, file: str | os.PathLike[str] | None = None) -> "Figure":
        """Plot columns against the first one, or against `x`. Returns the Matplotlib figure."""
        from holonom.plots.figures import default_columns, draw

        x = x or self.columns[0]
        named = [name for entry in columns for name in ([entry] if isinstance(entry, str) else entry)]
        named = named or default_columns({name: self[name] for name in self.columns if name != x})
        across, *curves = map(self._curve, (x, *named))
        return draw(self.name, across, curves, None if file is None else Path(file))

    def plot_paths(self, *points: str, file: str | os.PathLike[str] | None = None) -> "Figure":
        """The paths of probes, particles or bodies, such as coupler curves, in the plane where they move most."""
        from holonom.plots.figures import draw_paths

        if not points:
            raise InputError('plot_paths needs the names of points, as in plot_paths("tip").')
        axes = [axis for axis in "xyz" if axis != "z" or f"{points[0]}.z" in self]
        spans = {axis: max(np.ptp(np.nan_to_num(self[f"{name}.{axis}"])) for name in points) for axis in axes}
        plane = sorted(sorted(axes, key=lambda axis: -spans[axis])[:2])
        paths = {name: [self[f"{name}.{axis}"] for axis in plane] for name in points}
        return draw_paths(self.name, paths, [f"{axis} (m)" for axis in plane], True, file and Path(file))

    def plot_phase(self, *columns: str, file: str | os.PathLike[str] | None = None) -> "Figure":
        """The phase portrait of position columns: each one's velocity against itself."""
        from holonom.plots.figures import draw_paths, label_of

        pairs = {}
        for column in columns or [name for name in self.columns if name.endswith(".position")][:1]:
            owner, _, suffix = column.rpartition(".")
            if suffix not in VELOCITY_OF:
                raise InputError(f"{column} has no velocity column. Name a joint's position, an angle, or x, y or z.")
            pairs[column] = [self._curve(column), self._curve(f"{owner}.{VELOCITY_OF[suffix]}")]
        if not pairs:
            raise InputError('plot_phase needs a column, as in plot_phase("bob.x").')
        first = next(iter(pairs.values()))
        names = [curve.name for curve in first] if len(pairs) == 1 else ["position", "velocity"]
        labels = [label_of(name, curve.unit) for name, curve in zip(names, first, strict=True)]
        paths = {name: [curve.values for curve in pair] for name, pair in pairs.items()}
        return draw_paths(self.name, paths, labels, False, file and Path(file))

    def _curve(self, name: str) -> "Curve":
        from holonom.plots.figures import Curve

        return Curve(name, self[name], self._units[self._index[name]])
