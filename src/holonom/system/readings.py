"""Columns of one state, read by name."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from holonom.codegen.callbacks import Callback
from holonom.codegen.structs import Function
from holonom.equations.control_laws import check_count
from holonom.equations.tracing import State
from holonom.errors import InputError
from holonom.model.columns import contact_columns, default_columns, find_column, is_gap, is_kinematic
from holonom.model.controllers import Controller
from holonom.model.rules import check_live_name
from holonom.system.rows import row_size

if TYPE_CHECKING:
    from holonom.system.system import System

_MOST_COLUMNS_AT_ONCE = 2000


class _Source(NamedTuple):
    """Where a column is read."""

    observer: Function
    row_size: int
    place: int  # in the row


class Readings:
    """`observing` wraps the function of a row, as a stepper's does, and `source` is as for `Columns`."""

    def __init__(self, system: "System", observing: Callable[[Function], Function] = lambda f: f, source: str = ""):
        self._system, self._observing, self._source = system, observing, source
        self._places: dict[str, _Source] = {}
        self._rows: dict[Function, np.ndarray] = {}

    def forget(self) -> None:
        """The state has changed."""
        self._rows.clear()

    def read(self, column: str, t: float, y: np.ndarray) -> float:
        if column not in self._places:
            self._prepare(column)
        function, size, place = self._places[column]
        if function not in self._rows:
            self._rows[function] = row = np.empty(size)
            function(t, y, row)
        return float(self._rows[function][place])

    def _prepare(self, column: str) -> None:
        """Columns are compiled together with those like them, since more of them are usually read."""
        model = self._system.model

        def kinematic(name: str) -> bool:
            return is_kinematic(*find_column(model, name)[1:])

        find_column(model, column)
        alike = default_columns(model)
        if column not in alike:
            alike = contact_columns(model)
        if len(alike) >= _MOST_COLUMNS_AT_ONCE:
            suffix = column[column.rindex(".") :]
            alike = [name for name in alike if name.endswith(suffix)]
        alike = [name for name in alike if is_gap(model, name) == is_gap(model, column)]
        wants_kinematic = kinematic(column)
        names = tuple(name for name in alike if kinematic(name) == wants_kinematic)
        observer = self._system.observer(names, self._source)
        if not wants_kinematic:
            observer = self._observing(observer)
        self._places |= {name: _Source(observer, row_size(names), i) for i, name in enumerate(names)}


def called_back(name: str, controller: Controller, readings: Readings) -> Callback:
    """A controller's function as compiled code can call it: from the state to its saturated efforts."""
    system = readings._system
    low, high = np.array(controller.limits).T
    parameters = system.model.parameter_values()
    allowed: set[str] = set()

    def efforts(t: float, y: np.ndarray) -> np.ndarray:
        def lookup(column: str) -> float:
            if column in system.equations.layout.control_of:
                return float(system.equations.inputs[system.equations.layout.control_of[column]])
            if column == "t" or column in parameters:
                return parameters.get(column, t)
            if column not in allowed and not controller.is_sampled:
                check_live_name(system.model, column)
                allowed.add(column)
            return readings.read(column, t, y)

        readings.forget()
        try:
            found = controller.law(t, State(lookup))
        except InputError as error:
            raise InputError(f"controllers.{name}: {error}") from None
        try:
            values = np.array(found, float).ravel() if found is not None else np.zeros(0)
        except (TypeError, ValueError):
            raise InputError(f"controllers.{name}: its function returns {str(found)[:60]}. Return numbers.") from None
        check_count(name, controller, len(values))
        return np.clip(values, low, high)

    return Callback(efforts, system.equations.size, len(controller.joints))
