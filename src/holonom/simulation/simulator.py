"""`Simulator`: a model that is compiled once and then stepped, read and set."""

import math
import numbers
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from holonom.errors import InputError, SimulationError, tell
from holonom.model import parts
from holonom.model.columns import all_columns, find_column, is_kinematic
from holonom.model.model import Model
from holonom.simulation import setup
from holonom.simulation.driver import Driver
from holonom.simulation.driver_kernels import STOPPED
from holonom.simulation.settings import settle_settings
from holonom.system.assembly import Assembler
from holonom.system.system import AUDIT_SIZE

_MOST_COLUMNS_AT_ONCE = 2000


class Simulator:
    """`sim["tip.x"]` reads a column at the present time. `sim["pivot.position"] = 0.3` moves a joint."""

    def __init__(
        self,
        model: Model,
        method: str | Callable[..., Any] | None = None,
        *,
        stabilize: str | None = None,
        dt: float | None = None,
        tol: float | None = None,
        options: Mapping[str, Any] | None = None,
        coordinates: str | None = None,
    ) -> None:
        setup.require_model(model)
        given = {"method": method, "stabilize": stabilize, "options": options, "coordinates": coordinates}
        self._settings = settle_settings(model, stepwise=True, dt=dt, tol=tol, **given)
        self._system = system = setup.take_system(model, self._settings)
        self._places: dict[str, tuple[Any, int]] = {}
        self._rows: dict[Any, np.ndarray] = {}
        self._stated: dict[str, dict[str, float]] = {}
        self.stopped_by: str | None = None  # the event that ended the last `step` or `advance` early
        tell(system.analysis.notes + self._settings.notes + system.analysis.warnings + self._restart(), model._told)

    @property
    def t(self) -> float:
        return self._stepper.t

    @cached_property
    def columns(self) -> list[str]:
        return ["t", *all_columns(self._system.model)]

    def reset(self) -> None:
        """Go back to the start."""
        self._restart()

    def step(self, count: int = 1) -> None:
        """Take so many steps: of `dt`, or of the sizes that error control picks."""
        if not isinstance(count, numbers.Integral) or count < 0:
            raise InputError(f"step takes a whole number of steps, not {count!r}. For a span of time, use advance.")
        self._go(math.inf, int(count))

    def advance(self, seconds: float) -> None:
        """Go on by just so much time."""
        if not isinstance(seconds, numbers.Real) or not 0 <= float(seconds) < math.inf:
            raise InputError(f"advance takes a time that is finite and not negative, not {seconds!r}.")
        self._go(self.t + seconds, math.inf)
        self._stepper.origin, self._stepper.taken = self.t, 0

    def __getitem__(self, column: str) -> float:
        if column == "t":
            return self.t
        if column not in self._places:
            self._prepare(column)
        (function, size), place = self._places[column]
        if function not in self._rows:
            self._rows[function] = row = np.empty(size)
            function(self.t, self._stepper.y, row)
        return float(self._rows[function][place])

    def __setitem__(self, column: str, value: float) -> None:
        """Values that were set since the last step are all kept, as long as they can be."""
        name, part, key = find_column(self._system.model, column)
        if not isinstance(part, parts.Joint) or key not in ("position", "velocity") or part.motion is not None:
            raise InputError(f"{column} can't be set. Set the position or velocity of a joint that has no motion.")
        if not isinstance(value, numbers.Real) or not math.isfinite(value):
            raise InputError(f"{column}: {value!r} is not a finite number.")
        assembler, y = self._assembler, self._system.to_cartesian(self._stepper.y)
        assembler.manifold.t, rates = self.t, {}
        if key == "position":
            rates = assembler.limb_rates(y)
            y = self._meet("position", {name: float(value)}, lambda stated: assembler.reach(y, stated))
        newest = {name: float(value)} if key == "velocity" else {}
        y = self._meet("velocity", newest, lambda stated: assembler.launch(y, rates | stated, {}))
        self._stepper.place(self.t, self._system.from_cartesian(y))
        self._rows.clear()
        self._driver.look_again()
        if self._settings.row_source == "reported":
            self._system.report_exact_multipliers(self.t, self._stepper.y)

    def _meet(self, key: str, newest: dict[str, float], solve: Callable[[dict[str, float]], np.ndarray]) -> np.ndarray:
        stated = self._stated.get(key, {}) | newest
        try:
            y = solve(stated)
        except InputError:
            if stated == newest:
                raise
            y = solve(stated := newest)
        self._stated[key] = stated
        return y

    @cached_property
    def _assembler(self) -> Assembler:
        system = self._system
        held = {name for name, joint in system.model.joints.items() if joint.type in parts.SCALAR_JOINTS}
        return Assembler(system.analysis.mechanism, system.analysis.cartesian.weights, held, [])

    def _restart(self) -> list[str]:
        system = self._system
        self._stepper = setup.start_stepper(system, self._settings)
        self._driver = Driver(self._stepper, system.silence, 0, np.zeros(0))
        self._rows.clear()
        self._places.clear()
        self._stated, self.stopped_by = {key: dict(values) for key, values in system.analysis.stated.items()}, None
        return setup.watch_events(system, self._driver) + self._settings.method.doubts(system, self._settings.options)

    def _go(self, until: float, steps: float) -> None:
        driver = self._driver
        self._rows.clear()
        self._stated.clear()
        self.stopped_by, driver.data.logged = None, 0
        status = driver.run(until, steps)
        if status < 0:
            raise SimulationError(driver.explain(status, self._system.owner_of(self._stepper.culprit)))
        if status == STOPPED:
            table, _, self.stopped_by = (path := driver.events[driver.data.stopped_by].path).partition(".")
            if table != "events":
                raise SimulationError(setup.limit_reached(path, self.t))

    def _prepare(self, column: str) -> None:
        """Columns are compiled together with those like them, since more of them are usually read."""
        model = self._system.model

        def kind(name: str) -> bool:
            return is_kinematic(*find_column(model, name)[1:])

        wanted, suffix = kind(column), column[column.rindex(".") :]
        alike = self.columns[1:]
        alike = alike if len(alike) < _MOST_COLUMNS_AT_ONCE else [name for name in alike if name.endswith(suffix)]
        names = tuple(name for name in alike if kind(name) == wanted)
        function = self._stepper.observing(self._system.observer(names, self._settings.row_source))
        reader = (function, len(names) + AUDIT_SIZE + 1)
        self._places |= {name: (reader, i) for i, name in enumerate(names)}
