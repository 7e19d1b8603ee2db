"""`Simulator`: a model that is compiled once and then stepped, read and set."""

import copy
import math
import numbers
import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Concatenate, ParamSpec, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from holonom.assembly.assembler import Assembler
from holonom.equations.bending import bend_warnings
from holonom.errors import InputError, SimulationError, tell
from holonom.methods.contact_stepper import ContactStepper
from holonom.model import parts
from holonom.model.columns import default_columns, find_column
from holonom.model.controller_memory import (
    Unwritten,
    before_runs,
    laws_of,
    note_as_written,
    noting_writes,
    start_afresh,
)
from holonom.model.model import Model
from holonom.model.validation import drivable_joints
from holonom.parts.keys import Written
from holonom.simulation import setup, snapshots
from holonom.simulation.controls import (
    control_names,
    present_controls,
    with_controls,
)
from holonom.simulation.driver import Driver
from holonom.simulation.driver_data import STOPPED
from holonom.simulation.live_arrays import LiveArrays
from holonom.simulation.overlaps import Overlaps
from holonom.simulation.settings import AnyMethod, resolve_settings
from holonom.simulation.snapshots import Snapshot
from holonom.simulation.state_arrays import state_arrays
from holonom.system.readings import Readings

_SETTABLE = ("position", "velocity", "effort")
_WHOLE = (int, numbers.Integral)  # the first is far quicker to test for
_Arguments = ParamSpec("_Arguments")
_Returned = TypeVar("_Returned")


def _calls_controllers(
    method: Callable[Concatenate["Simulator", _Arguments], _Returned],
) -> Callable[Concatenate["Simulator", _Arguments], _Returned]:
    """What the method writes in controller objects is the run's. What changes between calls is the user's."""

    def noted(sim: "Simulator", /, *arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Returned:
        if not sim._python_laws:
            return method(sim, *arguments, **keywords)
        with noting_writes(sim._python_laws):
            return method(sim, *arguments, **keywords)

    return noted


def _rebuilt(
    model: Model,
    given: Mapping[str, Written],
    snapshot: Snapshot,
    stopped_by: str | None,
    unwritten: Sequence[Unwritten] = (),
) -> "Simulator":
    sim = Simulator(model, **given)
    sim.restore(snapshot)
    sim.stopped_by = stopped_by
    note_as_written(unwritten)
    return sim


class Simulator:
    """`sim["tip.x"]` reads a column at the present time. `sim["pivot.position"] = 0.3` moves a joint."""

    def __init__(
        self,
        model: Model,
        method: AnyMethod | None = None,
        *,
        stabilize: str | None = None,
        dt: float | None = None,
        tol: float | None = None,
        options: Mapping[str, float | str] | None = None,
        coordinates: str | None = None,
        start: object = None,
    ) -> None:
        model = setup.starting_at(model, start)
        given = {"method": method, "stabilize": stabilize, "options": options, "coordinates": coordinates}
        self._settings = resolve_settings(model, stepwise=True, dt=dt, tol=tol, **given)
        if any(controller.is_sampled for controller in model.controllers.values()):
            # Compiling again later, when an effort is first set, would lose these controllers' clocks.
            model = with_controls(model)
            model._actuated = drivable_joints(model)
        start_afresh(laws_of(model))
        self._system = system = setup.take_system(model, self._settings)
        traced = system.assembled.mechanism.laws
        self._python_laws = [c.law for name, c in model.controllers.items() if isinstance(traced[name], str)]
        self._given = given | {"dt": dt, "tol": tol}
        self._stated: dict[str, dict[str, float]] = {}
        self._overlap_notes: list[str] = []  # that were told. One will do, however often the run begins again
        self._beam_count = len(model.beams)
        self._bent: dict[str, str] = {}  # the warning that was told of each beam that bent too far
        self.stopped_by: str | None = None  # the event that ended the last `step` or `advance` early
        tell(system.assembled.notes + self._settings.notes + system.assembled.warnings + self._restart(), model._told)
        if isinstance(self._stepper, ContactStepper):
            tell(self._stepper.problem.shapes.notes + self._stepper.problem.shapes.warnings, model._told)
        if system.callbacks:
            self.reset()  # only the first start is checked, which calls the controllers once more

    @property
    def t(self) -> float:
        return self._stepper.t

    @cached_property
    def columns(self) -> list[str]:
        return ["t", *default_columns(self._system.model)]

    @property
    def q_names(self) -> list[str]:
        return list(state_arrays(self._system).q_names)

    @property
    def v_names(self) -> list[str]:
        return list(state_arrays(self._system).v_names)

    @property
    def control_names(self) -> list[str]:
        """Each actuator's NAME.ctrl, or with none each JOINT.effort that no controller supplies."""
        return control_names(self._system.model)

    @property
    def q(self) -> np.ndarray:
        """A copy of the positions. Assign a whole array to set them."""
        return self._live.q()

    @q.setter
    def q(self, values: ArrayLike) -> None:
        self._set_arrays(state_arrays(self._system).checked("q", values), self.v[None], None)

    @property
    def v(self) -> np.ndarray:
        """A copy of the velocities. Assign a whole array to set them."""
        return self._live.v()

    @v.setter
    def v(self, values: ArrayLike) -> None:
        speeds = state_arrays(self._system).checked("v", values)
        self._set_arrays(self.q[None], speeds, "v")

    @property
    def controls(self) -> np.ndarray:
        """A copy of the controls. Assign a whole array to set them; they hold until they are set again."""
        return present_controls(self._system)

    @controls.setter
    def controls(self, values: ArrayLike) -> None:
        if not self._live.takes_controls:
            self._compile_again(with_controls(self._system.model))
        self._live.hold(values)
        self._readings.forget()

    def reader(self, columns: Sequence[str]) -> Callable[[], np.ndarray]:
        """A function that gives these columns at the present time, as an array."""
        names = (columns,) if isinstance(columns, str) else tuple(columns)
        self._live.prepare(names)

        def read() -> np.ndarray:
            return self._live.read(names)

        def read_with_python() -> np.ndarray:
            with noting_writes(self._python_laws):
                return read()

        return read_with_python if self._system.callbacks else read

    def _set_arrays(self, q: np.ndarray, v: np.ndarray, v_name: str | None) -> None:
        arrays = state_arrays(self._system)
        (y,) = arrays.states(q, v, self._stepper.y)
        if arrays.has_ties:
            arrays.close(self.t, y, "q", v_name)
        self._stated.clear()
        self._place(y)

    def _set_entry(self, name: str, value: float) -> None:
        """One of the controls, or of a free body's entries of q and v."""
        arrays = (("controls", self.control_names), ("q", self.q_names), ("v", self.v_names))
        array, names = next((array, names) for array, names in arrays if name in names)
        if name.endswith((".qw", ".qx", ".qy", ".qz")):
            raise InputError(f"{name} can't be set alone. Change all four entries of the quaternion in sim.q.")
        values = getattr(self, array)
        values[names.index(name)] = value
        setattr(self, array, values)

    def reset(self) -> None:
        """Go back to the start."""
        start_afresh(self._python_laws)
        self._restart()

    def step(self, count: int = 1) -> None:
        """Take so many steps: of `dt`, or of the sizes that error control picks."""
        if not isinstance(count, _WHOLE) or count < 0:
            raise InputError(f"step takes a whole number of steps, not {count!r}. For a span of time, use advance.")
        self._go(math.inf, int(count))

    def advance(self, seconds: float) -> None:
        """Go on by just so much time."""
        if not isinstance(seconds, numbers.Real) or not 0 <= float(seconds) < math.inf:
            raise InputError(f"advance takes a time that is finite and not negative, not {seconds!r}.")
        self._go(self.t + seconds, math.inf)
        self._stepper.origin = self.t
        self._stepper.taken = 0

    def snapshot(self) -> Snapshot:
        """The present state, with all that the method remembers. `snapshot.save(path)` writes it."""
        return snapshots.capture(self._driver, self._system, self._settings)

    def restore(self, snapshot: Snapshot | str | os.PathLike[str]) -> None:
        """Go to a snapshot of the same model, or to one in a file. Under the same settings it goes on to the bit."""
        found, model = snapshots.open_snapshot(snapshot, self._system.model)
        is_other = model is not self._system.model
        if is_other:
            self._settings = resolve_settings(model, stepwise=True, **self._given)
            for cached in ("columns", "_assembler"):
                vars(self).pop(cached, None)
        inputs = (tuple(found._about["actuated"]), tuple(found._about.get("controls", ())))
        if is_other or inputs != (model._actuated, model._controls):
            model = model.copy()
            model._actuated, model._controls = inputs
            self._system = setup.take_system(model, self._settings)
        self._restart()
        self._stated.clear()
        told = snapshots.restore(found, self._driver, self._system, self._settings)
        if snapshots.INEXACT in told and model._controls:
            self.controls = list(found._about["controls"].values())
        tell(told)

    def __reduce__(self) -> tuple[Callable[..., "Simulator"], tuple[object, ...]]:
        """Machine code can't be copied or pickled, so a copy is built again and goes to a snapshot."""
        return _rebuilt, (
            self._system.model,
            self._given,
            self.snapshot(),
            self.stopped_by,
            before_runs(self._python_laws),
        )

    def __copy__(self) -> "Simulator":
        """Building a second one on the same controller objects would clear their memory."""
        return copy.deepcopy(self)

    def __getitem__(self, column: str) -> float:
        if column == "t":
            return self.t
        if self._system.callbacks:  # a continuous controller in Python may be called for the column
            with noting_writes(self._python_laws):
                return self._readings.read(column, self.t, self._stepper.y)
        return self._readings.read(column, self.t, self._stepper.y)

    def __setitem__(self, column: str, value: float) -> None:
        """Values that were set since the last step are all kept, as long as they can be."""
        if not isinstance(value, numbers.Real) or not math.isfinite(value):
            raise InputError(f"{column}: {value!r} is not a finite number.")
        if column.endswith(".ctrl") and column in self.control_names:
            self._set_entry(column, float(value))
            return
        name, part, key = find_column(self._system.model, column)
        if isinstance(part, parts.State):
            y = self._stepper.y.copy()
            y[self._system.equations.state.user_state_of[name]] = value
            self._place(y)
            return
        if not isinstance(part, parts.Joint) and column in state_arrays(self._system).free_entries:
            self._set_entry(column, float(value))
            return
        if not isinstance(part, parts.Joint) or key not in _SETTABLE or part.motion is not None:
            raise InputError(
                f"{column} can't be set. Set the position, velocity or effort of a joint with no motion, a state, or "
                "a free body's entry of q_names or v_names."
            )
        if key == "effort":
            self._set_effort(name, float(value))
            return
        y = self._system.to_cartesian(self._stepper.y)
        assembler = self._assembler.with_rigid_beams(y) if self._system.model.beams else self._assembler
        assembler.manifold.t = self.t
        rates = {}
        if key == "position":
            rates = assembler.limb_rates(y)
            y = self._meet("position", {name: float(value)}, lambda stated: assembler.move(y, stated))
        newest = {name: float(value)} if key == "velocity" else {}
        y = self._meet("velocity", newest, lambda stated: assembler.launch(y, rates | stated, {}))
        self._place(self._system.from_cartesian(y))

    @_calls_controllers
    def _place(self, y: np.ndarray) -> None:
        self._stepper.place(self.t, y)
        if self.t == 0:
            self._overlaps.start_at(y)
        self._readings.forget()
        self._driver.look_again()
        if self._settings.method.reports_multipliers:
            self._system.exact_multipliers(self.t, self._stepper.y, None)

    def _set_effort(self, joint: str, value: float) -> None:
        model = self._system.model
        for name, controller in model.controllers.items():
            if joint in controller.joints:
                raise InputError(f"{joint}.effort can't be set, since controllers.{name} supplies it.")
        if joint not in model._actuated:
            model = model.copy()
            model._actuated = drivable_joints(model)
            self._compile_again(model)
        for system in (self._system, self._system.in_cartesian):
            system.efforts_from(joint)[0] = value
        if not isinstance(self._stepper, ContactStepper):
            self._stepper.restarted = 1
        self._driver.forces_changed()
        self._readings.forget()

    def _compile_again(self, model: Model) -> None:
        """Go on from the same state, with a copy of the model that takes more inputs."""
        old, t, y, stated = self._system, self.t, self._stepper.y.copy(), self._stated
        frames = self._overlaps.start_frames
        controls = self.controls if old.model._controls else None
        efforts = {joint: old.efforts_from(joint)[0] for joint in old.model._actuated}
        self._system = system = setup.take_system(model, self._settings)
        self._restart()
        self._overlaps.start_at_frames(frames)
        self._stepper.t = t
        self._stated = stated
        self._place(y if type(system) is type(old) else system.from_cartesian(old.to_cartesian(y)))
        for joint, effort in efforts.items():
            for own in (system, system.in_cartesian):
                own.efforts_from(joint)[0] = effort
        if controls is not None:
            self.controls = controls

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
        held = {name for name, joint in system.model.joints.items() if joint.has_position}
        return Assembler(system.assembled.mechanism, system.assembled.cartesian.weights, held, [])

    @_calls_controllers
    def _restart(self) -> list[str]:
        system = self._system
        self._stepper = setup.start_stepper(system, self._settings)
        self._overlaps = Overlaps(system, self._stepper)
        self._driver = Driver(self._stepper, system.no_columns, 0, np.zeros(0))
        self._readings = Readings(system, self._stepper.observing, self._settings.row_source)
        self._live = LiveArrays(system, self._driver, self._settings.row_source)
        self._stated = {key: dict(values) for key, values in system.assembled.stated.items()}
        self.stopped_by = None
        return setup.equip(self._driver, system, self._settings)

    def _watch_bends(self) -> None:
        self._system.measure_bends(self.t, self._stepper.y, None)
        warnings = bend_warnings(self._system.equations)
        tell([warning for name, warning in warnings.items() if name not in self._bent])
        self._bent = warnings | self._bent

    def _go(self, until: float, steps: float) -> None:
        driver = self._driver
        self._readings.forget()
        self._stated.clear()
        self.stopped_by = None
        driver.data.logged = 0
        if not self._overlap_notes and self._stepper.t == 0:
            self._overlap_notes += self._overlaps.notes()
            tell(self._overlap_notes)
        if self._python_laws:
            with noting_writes(self._python_laws):
                status = driver.run(until, steps)
        else:
            status = driver.run(until, steps)
        if driver.switches is not None and driver.switches.has_news():
            tell(driver.notes() + driver.warnings())
        if len(self._bent) < self._beam_count:
            self._watch_bends()
        if status < 0:
            raise driver.failure(status, self._system.owner_of(self._stepper.culprit))
        if status == STOPPED:
            path = driver.events[driver.data.stopped_by].path
            table, _, self.stopped_by = path.partition(".")
            if table != "events":
                raise SimulationError(setup.limit_reached(path, self.t))
