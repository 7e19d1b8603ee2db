"""Arrays to and from a stepper at work, with as little Python as may be: a loop asks for them at every step."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from holonom.codegen.structs import bound
from holonom.errors import InputError
from holonom.names import listing
from holonom.simulation.controls import NOT_FINITE, control_names, make_controls, takes_controls
from holonom.simulation.driver import Driver
from holonom.simulation.state_arrays import as_numbers, require_finite, state_arrays
from holonom.system.rows import column_stages, row_size
from holonom.system.system import System

_Bound = Callable[[float], int]  # a compiled function of the time alone


class _Reading(NamedTuple):
    write: _Bound  # fills the row
    row: np.ndarray  # its last entry is the time
    places: np.ndarray  # of the columns that were asked for


class LiveArrays:
    """Each function is compiled when it is first needed. `row_source` is as for `Columns`."""

    def __init__(self, system: System, driver: Driver, row_source: str) -> None:
        self._system, self._driver, self._stepper, self._row_source = system, driver, driver.stepper, row_source
        self._readings: dict[tuple[str, ...], _Reading] = {}

    @cached_property
    def takes_controls(self) -> bool:
        return takes_controls(self._system.model)

    def q(self) -> np.ndarray:
        write, q, _ = self._state
        write(self._stepper.t)
        return q.copy()

    def v(self) -> np.ndarray:
        write, _, v = self._state
        write(self._stepper.t)
        return v.copy()

    @cached_property
    def _state(self) -> tuple[_Bound, np.ndarray, np.ndarray]:
        arrays = state_arrays(self._system)
        row, positions = np.zeros(arrays.width + 1), len(arrays.q_names)
        return bound(arrays.reading(), self._stepper.y, row), row[:positions], row[positions:-1]

    def hold(self, controls: ArrayLike) -> None:
        hold, given = self._holding
        if type(controls) is not np.ndarray or controls.dtype != given.dtype:
            controls = as_numbers("controls", controls)
        if controls.shape != given.shape:
            raise InputError(
                f"controls: has the shape {controls.shape}, but must have {given.shape}. "
                f"The model's controls are: {listing(control_names(self._system.model), 12) or 'none'}."
            )
        given[...] = controls
        if hold(0.0) == NOT_FINITE:
            require_finite("controls", given, control_names(self._system.model))

    @cached_property
    def _holding(self) -> tuple[_Bound, np.ndarray]:
        controls = make_controls(self._system, self._driver)
        given = np.zeros(controls.count)
        return bound(controls, given, given), given

    def read(self, names: tuple[str, ...]) -> np.ndarray:
        write, row, places = self._readings.get(names) or self.prepare(names)
        row[-1] = t = self._stepper.t
        write(t)
        return row[places]

    def prepare(self, names: tuple[str, ...]) -> _Reading:
        """Make ready to read these columns."""
        system, columns = self._system, tuple(name for name in dict.fromkeys(names) if name != "t")
        if system.feels_forces(columns):
            function = self._stepper.observing(system.observer(columns, self._row_source))
        else:
            stages = column_stages(system.equations, columns)
            function = system.kept(("reader", columns), lambda: system.compile(stages))
        row = np.zeros(row_size(columns) + 1)
        places = np.array([-1 if name == "t" else columns.index(name) for name in names], int)
        self._readings[names] = reading = _Reading(bound(function, self._stepper.y, row), row, places)
        return reading
