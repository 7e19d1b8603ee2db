"""Columns of one state, read by name."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from holonom.codegen.callbacks import Callback
from holonom.codegen.structs import Function
from holonom.equations.control_laws import check_count
from holonom.equations.tracing import State
from holonom.errors import InputError
from holonom.model.columns import all_columns, find_column, is_kinematic
from holonom.model.controllers import Controller
from holonom.model.rules import check_live_name

if TYPE_CHECKING:
    from holonom.system.system import System

_MOST_COLUMNS_AT_ONCE = 2000


class Readings:
    """`observing` wraps the function of a row, as a stepper's does, and `source` is as for `Columns`."""

    def __init__(self, system: "System", observing: Callable[[Function], Function] = lambda f: f, source: str = ""):
        self._system, self._observing, self._source = system, observing, source
        self._places: dict[str, tuple[Any, int]] = {}
        self._rows: dict[Any, np.ndarray] = {}

    def forget(self) -> None:
        """The state has changed."""
        self._rows.clear()

    def read(self, column: str, t: float, y: np.ndarray) -> float:
        if column not in self._places:
            self._prepare(column)
        (function, size), place = self._places[column]
        if function not in self._rows:
            self._rows[function] = row = np.empty(size)
            function(t, y, row)
        return float(self._rows[function][place])

    def _prepare(self, column: str) -> None:
        """Columns are compiled together with those like them, since more of them are usually read."""
        model = self._system.model

        def kind(name: str) -> bool:
            return is_kinematic(*find_column(model, name)[1:])

        wanted, suffix, alike = kind(column), column[column.rindex(".") :], all_columns(model)
        alike = alike if len(alike) < _MOST_COLUMNS_AT_ONCE else [name for name in alike if name.endswith(suffix)]
        names = tuple(name for name in alike if kind(name) == wanted)
        function = self._system.observer(names, self._source)
        reader = (function if wanted else self._observing(function), self._system.row_size(names))
        self._places |= {name: (reader, i) for i, name in enumerate(names)}


def called_back(name: str, controller: Controller, readings: Readings) -> Callback:
    """A controller's function as compiled code can call it: from the state to its saturated efforts."""
    system, (low, high) = readings._system, np.array(controller.limits).T
    parameters, allowed = system.model.parameter_values(), set[str]()

    def efforts(t: float, y: np.ndarray) -> np.ndarray:
        def lookup(column: str) -> float:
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
