"""The record of a table: the points of a curve, from lists or from a file."""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import BeforeValidator

from holonom import limits
from holonom.datafiles.points import read_points
from holonom.errors import InputError
from holonom.model.curves import AnyCurve, Curve, VariedCurve
from holonom.parts.keys import Headers, Series, Word
from holonom.parts.record import Part


class Table(Part):
    x: Series = None
    y: Series = None
    file: Annotated[str | None, BeforeValidator(lambda file: str(file) if isinstance(file, Path) else file)] = None
    columns: Headers = None
    interpolation: Annotated[Literal["cubic", "pchip", "linear"], Word] = "cubic"
    outside: Annotated[Literal["hold", "extend", "repeat"], Word] = "hold"

    def curve(self, where: str) -> AnyCurve:
        try:
            return self._curve
        except InputError as error:
            raise InputError(f"{where}: {error}") from None

    @cached_property
    def _curve(self) -> AnyCurve:
        given = {key for key in ("x", "y", "file", "columns") if getattr(self, key) is not None}
        if given not in ({"x", "y"}, {"file"}, {"file", "columns"}):
            raise InputError("needs either x and y, or file and columns. Give it one of the two.")
        if self.file is None and str in {*map(type, self.x), *map(type, self.y)}:
            return self._varied_curve()
        if self.file is None:
            x, y = np.array(self.x, float), np.array(self.y, float)
            _check_points(x, y, lambda k: f"entry {k + 1}")
        else:
            path = Path(self.file).expanduser().absolute()
            x, y, lines = read_points(path, self.columns)
            _check_points(x, y, lambda k: f"{path.name}, line {lines[k]}")
        return Curve(x, self._closed(y), self.interpolation, self.outside)

    def _closed(self, y: np.ndarray) -> np.ndarray:
        """With the last point as the first, if it repeats and they differ only by rounding."""
        if self.outside == "repeat" and abs(y[-1] - y[0]) <= 1e-9 * np.ptp(y):
            return np.append(y[:-1], y[0])
        if self.outside == "repeat" and self.interpolation == "cubic":
            raise InputError(
                f"it repeats, but starts at y = {y[0]:g} and ends at {y[-1]:g}. "
                "End it with a point that has the first y, a whole period after the first x."
            )
        return y

    def _varied_curve(self) -> VariedCurve:
        if str in map(type, self.x):
            raise InputError("only y can use parameters, and not x. Shift or scale the argument where it is called.")
        if self.interpolation == "pchip":
            raise InputError(
                'the y of a pchip can\'t use parameters. Use "cubic" or "linear", or scale it where it is called.'
            )
        ends = {self.y[0], self.y[-1]}
        if self.outside == "repeat" and self.interpolation == "cubic" and len(ends) > 1 and str in map(type, ends):
            raise InputError(
                "it repeats, so its first and last y can only vary together. Write the same parameter for both."
            )
        x, fixed = np.array(self.x, float), np.array([0.0 if isinstance(y, str) else y for y in self.y])
        _check_points(x, fixed, lambda k: f"entry {k + 1}")
        fixed = self._closed(fixed)
        through = partial(Curve, x, interpolation=self.interpolation, outside=self.outside)
        texts = dict.fromkeys(y for y in self.y if isinstance(y, str))
        return VariedCurve(
            through(fixed), {text: through(np.array([y == text for y in self.y], float)) for text in texts}
        )


def _check_points(x: np.ndarray, y: np.ndarray, place: Callable[[int], str]) -> None:
    if len(x) != len(y):
        raise InputError(f"x has {len(x):,} entries, but y has {len(y):,}. Give one y for each x.")
    if len(x) < 2:
        raise InputError("has fewer than two points. Add more, or write a constant in its place.")
    is_huge = np.maximum(abs(x), abs(y)) > limits.NUMBER
    if is_huge.any():
        raise InputError(f"{place(int(is_huge.argmax()))}: is beyond the limit of {limits.NUMBER:g}. Check its units.")
    steps = np.diff(x)
    k = int((steps < 1 / limits.NUMBER).argmax())
    if steps[k] < 0:
        raise InputError(f"{place(k + 1)}: x falls from {x[k]:.10g} to {x[k + 1]:.10g}. Sort the points by rising x.")
    if steps[k] < 1 / limits.NUMBER:
        raise InputError(
            f"{place(k + 1)}: x = {x[k]:.10g} is repeated. Remove one of the two points. For a jump, move the "
            "second a little further on, or use step()."
        )
