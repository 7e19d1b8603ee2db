"""From what the user said, and what the model's `run` table says, to all the settings of a run."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from holonom import limits
from holonom.errors import InputError
from holonom.methods.catalogue import find_method
from holonom.methods.custom import StepFunction, custom_method
from holonom.methods.method import JointCoordinates, Method
from holonom.model import parts
from holonom.model.model import Model
from holonom.model.records import make_record
from holonom.model.rules import checked_values
from holonom.parts.keys import Written
from holonom.simulation.auto import Choice, choose_method
from holonom.simulation.options import checked_options, checked_stabilize, takes_stabilize

DEFAULT_TOL = 1e-9
DEFAULT_DT = 1e-3
LEAST_TOL = 1e-15
_SCIPY_NAMES = {"rk45": "dopri5"}  # DOP853, Radau and BDF differ from ours only by their capitals
_SCIPY_ONLY = {"rk23": "dopri5", "lsoda": "auto"}  # with the nearest of ours

AnyMethod = str | Method | StepFunction  # what a user may give as `method`
Given = Mapping[str, object]  # the keywords of a run as the user gave them, with None for those left out


@dataclass
class Settings:
    method: Method
    stabilize: str  # "projection", "baumgarte" or "none"
    coordinates: str  # "auto", "joint" or "cartesian"
    style: str  # "auto", "unrolled" or "looped"
    until: float | None  # in s
    every: float | None  # the time between rows, in s
    dt: float | None  # the fixed step, in s
    tol: float | None  # None at a fixed step
    options: dict[str, float]
    reason: str = ""  # why `auto` picked the method; empty if the user did
    if_stiff: Method | None = None  # the method under which the run begins again if the model proves stiff
    notes: list[str] = field(default_factory=list)

    @property
    def shown_stabilize(self) -> str:
        return self.stabilize if takes_stabilize(self.method, self.options) else "none"

    @property
    def row_source(self) -> str:
        """Where the accelerations and multipliers of the rows come from; see `Columns`."""
        if self.method.reports_multipliers:
            return "reported"
        return "baumgarte" if self.stabilize == "baumgarte" else ""

    def note_form(self, unrolled: bool) -> None:
        """Note what was asked for and is not so, once the equations have their form and `auto` has its step."""
        used = "unrolled" if unrolled else "looped"
        if self.style not in ("auto", used):
            self._note(f"options.compile: this run can't be {self.style}, so its code is {used}.")
        if self.reason:
            self.note_long_step()

    def note_long_step(self) -> None:
        if self.dt is not None and self.dt > self.options.get("max_step", math.inf):
            self._note(f"The step is fixed at {self.dt:g} s, so max_step has no effect. Make dt smaller.")

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def for_stiff_model(self, t: float) -> "Settings":
        """The settings with which the run begins again, once it has proved stiff by the time t."""
        assert self.if_stiff is not None
        reason = f"{self.method.name} found the model stiff by t = {t:.3g}, so the run began again"
        return dataclasses.replace(self, method=self.if_stiff, reason=reason, if_stiff=None)


def resolve_settings(model: Model, method: object = None, stepwise: bool = False, **given: object) -> Settings:
    """With `stepwise` the run can't begin again under another method, so `auto` must allow for limits at once."""
    own = _own_method(method)
    stated = make_record(parts.RunSettings, "run", given | {"method": own.name if own else method}).stated()
    written = model.run.stated()
    if own is None:
        stated = _with_our_name(stated)
    written = _with_our_name(written)
    if any(stated.get(key, written.get(key)) != written.get(key) for key in ("method", "stabilize")):
        # These were written for the file's own method. Only the longest step is a matter of the model.
        longest = {key: value for key, value in written.get("options", {}).items() if key == "max_step"}
        written = {key: value for key, value in written.items() if key != "stabilize"} | {"options": longest}
    merged = written | stated
    parameters = model.parameter_values()
    numbers = checked_values(model, parameters, "run", parts.RunSettings.model_construct(**merged))

    name = merged.get("method", "auto")
    if own is None and name in _SCIPY_ONLY:
        raise InputError(f'method: SciPy\'s {name.upper()} is not among ours. The nearest is "{_SCIPY_ONLY[name]}".')
    named = own or (None if name == "auto" else find_method(name))
    dt = numbers.get("dt")
    if "tol" in stated and "dt" not in stated and (named is None or named.adaptive):
        dt = None  # the user's tol overrides the file's dt
    own_options = {**written.get("options", {}), **stated.get("options", {})}
    choice = choose_method(model, dt, stepwise, own_options) if named is None else Choice(named)
    notes: list[str] = []
    dt, tol = _step_and_tolerance(choice, dt, numbers, notes)
    if dt is not None and "tol" in stated:
        notes.append("The step is fixed, so tol has no effect.")
    elif tol is None and "tol" in stated:
        notes.append(f"{choice.method.name} has no error control, so tol has no effect.")

    asked = {**choice.options, **own_options}
    options, style = checked_options(choice.method, merged.get("stabilize"), asked, parameters)
    stabilize = checked_stabilize(choice.method, options, merged.get("stabilize"))
    coordinates = merged.get("coordinates", "auto")
    if coordinates == "joint" and choice.method.joint_coordinates is JointCoordinates.NEVER:
        notes.append(f"{choice.method.name} works in Cartesian coordinates, so those were used and not joint ones.")
    elif coordinates == "joint" and model.beams:
        notes.append("The nodes of a beam have Cartesian coordinates, so those were used and not joint ones.")
    if coordinates == "auto" and stabilize != "projection":
        coordinates = "cartesian"  # whoever asks for these wants to see the drift, and a tree of joints has none
    # The implicit method could not honour another stabilisation, or joint coordinates.
    if_stiff = choice.if_stiff if stabilize == "projection" and coordinates != "joint" else None
    until, every = numbers.get("until"), numbers.get("every")
    settings = Settings(
        choice.method, stabilize, coordinates, style, until, every, dt, tol, options, choice.reason, if_stiff, notes
    )
    if stated.get("options"):
        settings.note_long_step()
    return settings


def method_name(method: AnyMethod) -> str:
    """The name by which a summary knows what was given as `method`."""
    if own := _own_method(method):
        return own.name
    name = str(method).lower()
    return _SCIPY_NAMES.get(name, name)


def _with_our_name(keys: dict[str, Written]) -> dict[str, Written]:
    return keys | {"method": method_name(keys["method"])} if "method" in keys else keys


def _own_method(method: object) -> Method | None:
    """The record of a method that was not given by its name."""
    if isinstance(method, Method):
        return method
    return custom_method(method) if callable(method) else None


def _step_and_tolerance(
    choice: Choice, dt: float | None, numbers: Mapping[str, float], notes: list[str]
) -> tuple[float | None, float | None]:
    """At most one is a number. Where `auto` picks a method with no error control, the step waits for the System."""
    method = choice.method
    if dt is None and method.adaptive:
        tol = numbers.get("tol") or choice.tol or DEFAULT_TOL
        if not LEAST_TOL <= tol < 1:
            raise InputError(f"run.tol: is {tol:g}, but must lie in {LEAST_TOL:g} to 1. Try {DEFAULT_TOL:g}.")
        return None, tol
    if dt is None and not choice.reason:
        dt = min(DEFAULT_DT, numbers.get("every", math.inf))
        notes.append(f"{method.name} has no error control and no dt was given, so the step is {dt:g} s.")
    if dt is not None and numbers.get("until", 0) / dt > limits.STEPS:
        raise InputError(f"run.dt: {dt:g} would take over {limits.STEPS:g} steps. Make dt larger or until smaller.")
    return dt, None
