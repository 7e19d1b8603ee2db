"""From what the user said, and what the model's `run` table says, to all the settings of a run."""

import dataclasses
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from holonom import limits
from holonom.errors import InputError
from holonom.methods.catalogue import find_method
from holonom.methods.custom import custom_method
from holonom.methods.method import JointCoordinates, Method, Option, Stabilization
from holonom.model import parts
from holonom.model.model import Model
from holonom.model.names import listing, suggest
from holonom.model.parameters import evaluate
from holonom.model.records import make_record
from holonom.model.rules import checked_values
from holonom.model.validation import contact_needs, may_touch

DEFAULT_TOL = 1e-9
DEFAULT_DT = 1e-3
DEFAULT_ROWS = 1000
LEAST_TOL = 1e-15
_FEW_SHAPES = 8
_STYLES = ("auto", "unrolled", "looped")
_COMMON_OPTIONS = {"max_step": Option("the longest step under error control", 1e-300)}
_BAUMGARTE = {"alpha": Option("damps the drift"), "beta": Option("pulls the drift back")}


@dataclass
class Settings:
    method: Method
    stabilize: str
    coordinates: str
    until: float | None
    every: float | None
    dt: float | None
    tol: float | None
    options: dict[str, Any]
    reason: str = ""  # why `auto` picked the method
    notes: list[str] = field(default_factory=list)

    @property
    def shown_stabilize(self) -> str:
        return self.stabilize if _takes_stabilize(self.method, self.options) else "none"

    @property
    def row_source(self) -> str:
        """Where the accelerations and multipliers of the rows come from; see `Columns`."""
        return "reported" if self.method.reports_multipliers else "baumgarte" * (self.stabilize == "baumgarte")

    @property
    def may_turn_implicit(self) -> bool:
        plain = self.stabilize == "projection" and self.coordinates != "joint"
        return bool(self.reason) and self.method.name == "dop853" and plain

    def turned_implicit(self, t: float) -> "Settings":
        reason = f"dop853 found the model stiff by t = {t:.3g}, so the run began again"
        return dataclasses.replace(self, method=find_method("radau"), reason=reason)


def resolve_settings(model: Model, method: Any = None, stepwise: bool = False, **given: Any) -> Settings:
    """With `stepwise` the run can't begin again under another method, so `auto` must allow for limits at once."""
    own = method if isinstance(method, Method) else custom_method(method) if callable(method) else None
    stated = make_record(parts.RunSettings, "run", given | {"method": own.name if own else method}).stated()
    written = model.run.stated()
    if any(stated.get(key, written.get(key)) != written.get(key) for key in ("method", "stabilize")):
        # These were written for the file's own method.
        written = {key: value for key, value in written.items() if key not in ("options", "stabilize")}
    merged, parameters = written | stated, model.parameter_values()
    numbers = checked_values(model, parameters, "run", parts.RunSettings.model_construct(**merged))
    name, dt, tol, notes = merged.get("method", "auto"), numbers.get("dt"), numbers.get("tol"), []
    if "tol" in stated and "dt" not in stated and not own and (name == "auto" or find_method(name).adaptive):
        dt = None
    method, reason = (own, "") if own else _pick(model, dt, stepwise) if name == "auto" else (find_method(name), "")
    if dt is None and not method.adaptive and not reason:
        dt = min(DEFAULT_DT, numbers.get("every", math.inf))
        notes.append(f"{method.name} has no error control and no dt was given, so the step is {dt:g} s.")
    if dt is not None and "tol" in stated:
        notes.append("The step is fixed, so tol has no effect.")
    tol = None if dt is not None or not method.adaptive else tol or DEFAULT_TOL
    if tol is not None and not LEAST_TOL <= tol < 1:
        raise InputError(f"run.tol: is {tol:g}, but must lie in {LEAST_TOL:g} to 1. Try {DEFAULT_TOL:g}.")
    if dt is not None and numbers.get("until", 0) / dt > limits.STEPS:
        raise InputError(f"run.dt: {dt:g} would take over {limits.STEPS:g} steps. Make dt larger or until smaller.")
    known = {**_COMMON_OPTIONS, **method.options, **(_BAUMGARTE if merged.get("stabilize") == "baumgarte" else {})}
    asked = (
        ({"anticipate": 1} if reason and method.name == "moreau-jean" else {})
        | written.get("options", {})
        | stated.get("options", {})
    )
    options = dict(_option(method, known, key, value, parameters) for key, value in asked.items())
    stabilize, coordinates = _stabilization(method, options, merged.get("stabilize")), merged.get("coordinates", "auto")
    if coordinates == "joint" and method.joint_coordinates is JointCoordinates.NEVER:
        notes.append(f"{method.name} works in Cartesian coordinates, so those were used and not joint ones.")
    if coordinates == "auto" and stabilize != "projection":
        coordinates = "cartesian"  # whoever asks for these wants to see the drift, and a tree of joints has none
    until, every = numbers.get("until"), numbers.get("every")
    return Settings(method, stabilize, coordinates, until, every, dt, tol, options, reason, notes)


def _pick(model: Model, dt: float | None, with_limits: bool) -> tuple[Method, str]:
    if may_touch(model) if with_limits else contact_needs(model):
        touching = model.contact is not None or bool(model.planes)
        shapes = sum(
            len(getattr(p, "shape", "p")) * p.collide for p in (*model.bodies.values(), *model.particles.values())
        )
        if dt is None and shapes * touching <= _FEW_SHAPES:
            return find_method("event-driven"), "there are few contacts"
        return find_method("moreau-jean"), "contact, " + ("with many shapes" if dt is None else "at a fixed step")
    if dt is not None:
        return find_method("rk4"), "the step is fixed"
    return find_method("dop853"), "the model is smooth"


def _takes_stabilize(method: Method, options: dict[str, Any]) -> bool:
    return method.stabilization is Stabilization.CHOSEN or options.get("index") == 1


def _stabilization(method: Method, options: dict[str, Any], asked: str | None) -> str:
    if not _takes_stabilize(method, options):
        if asked is not None:
            raise InputError(f"stabilize: {method.name} holds the constraints by itself. Leave stabilize out.")
        # At index 2 the steps are on the manifold, and projection only puts the rows between them there too.
        at_index_two = method.stabilization is Stabilization.BY_INDEX and options.get("index", 2) == 2
        return "projection" if at_index_two or method.stabilization is Stabilization.PROJECTION else "none"
    if asked == "baumgarte" and method.stabilization is not Stabilization.CHOSEN:
        raise InputError(f"stabilize: at index 1, {method.name} takes projection or none.")
    return asked or "projection"


def _option(method: Method, known: dict[str, Option], written: str, value: Any, parameters: Any) -> tuple[str, Any]:
    key = written.lower().replace("-", "_")
    if key == "compile":
        if str(value).lower() not in _STYLES:
            raise InputError(f'options.compile: there is no style "{value}". {suggest(value, _STYLES)}')
        return key, value.lower()
    if key not in known:
        hint = 'It belongs to stabilize = "baumgarte".' if key in _BAUMGARTE else suggest(key, [*known, "compile"])
        raise InputError(f'options: {method.name} has no option "{written}". {hint}')
    try:
        number, option = evaluate(parts.to_number(value), parameters), known[key]
    except ValueError as error:
        raise InputError(f"options.{key}: {error}") from None
    if option.choices and number not in option.choices:
        raise InputError(f"options.{key}: is {number:g}, but {method.name} takes {listing(map(str, option.choices))}.")
    if not option.low <= number <= option.high or (option.whole and number % 1):
        kind = "a whole number" if option.whole else "a number"
        raise InputError(f"options.{key}: is {number:g}, but must be {kind} from {option.low:g} to {option.high:g}.")
    return key, int(number) if option.whole or option.choices else number


class EvenTimes:
    """The start, each `every`, and the end. They are worked out as they are needed, since there may be very many."""

    def __init__(self, settings: Settings, columns: int, on_disk: bool = False) -> None:
        until, every, dt = settings.until, settings.every, settings.dt
        if until is None:
            raise InputError("run.until: the model doesn't say how long to run. Give until, such as --until 10.")
        if every is None:
            every = (
                until / DEFAULT_ROWS if dt is None else dt * max(1, math.ceil(until / dt / (10 * DEFAULT_ROWS) - 1e-9))
            )
        most = limits.VALUES_ON_DISK if on_disk else limits.VALUES_IN_MEMORY
        if not every or until / every > limits.ROWS or (until / every + 2) * columns > most:
            raise InputError(
                f"The result would hold {until / (every or 1e-320) + 1:.3g} rows of {columns} columns. The limits are "
                f"{limits.ROWS:.0e} rows, and {limits.VALUES_IN_MEMORY:.0e} values in memory or "
                f"{limits.VALUES_ON_DISK:.0e} with a file as out. Make every larger, or name fewer columns."
            )
        self.until, self.every, self._count = until, every, max(1, math.ceil(until / every - 1e-7)) + 1

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, which: Any) -> Any:
        if not isinstance(which, slice):
            return self.until if which == -1 else self[which : which + 1][0]
        counts, per_second = np.arange(*which.indices(self._count), dtype=float), min(1 / self.every, 1e300)
        # 3 / 10 is the double nearest to 0.3, and 3 * 0.1 is not.
        times = (
            counts / float(round(per_second))
            if abs(per_second - round(per_second)) < 1e-13 * per_second
            else counts * self.every
        )
        if len(times) and counts[-1] == self._count - 1:
            times[-1] = self.until
        return times


def output_times(settings: Settings, columns: int) -> np.ndarray:
    return EvenTimes(settings, columns)[:]
