"""From what the user said, and what the model's `run` table says, to all the settings of a run."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from holonom.errors import InputError
from holonom.methods.catalogue import find_method
from holonom.methods.stepper import Method
from holonom.model import parts
from holonom.model.model import Model
from holonom.model.names import suggest
from holonom.model.parameters import evaluate
from holonom.model.records import make_record
from holonom.model.rules import checked_values

DEFAULT_TOL = 1e-9
DEFAULT_DT = 1e-3
DEFAULT_ROWS = 1000
LEAST_TOL = 1e-15
MOST_VALUES = 500_000_000  # in a table of results: 4 GB
MOST_STEPS = 1e11
_STYLES = ("auto", "unrolled", "looped")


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


def settle_settings(model: Model, **given: Any) -> Settings:
    stated = make_record(parts.RunSettings, "run", given).stated()
    merged = {**model.run.stated(), **stated}
    parameters = model.parameter_values()
    numbers = checked_values(model, parameters, "run", parts.RunSettings.model_construct(**merged))
    name = merged.get("method", "auto")
    dt, tol = numbers.get("dt"), numbers.get("tol")
    if "tol" in stated and "dt" not in stated and (name == "auto" or find_method(name).adaptive):
        dt = None
    method, reason = _pick(dt) if name == "auto" else (find_method(name), "")
    stabilize, notes = merged.get("stabilize", "projection"), []
    if dt is None and not method.adaptive:
        dt = min(DEFAULT_DT, numbers.get("every", math.inf))
        notes.append(f"{method.name} has no error control and no dt was given, so the step is {dt:g} s.")
    if dt is not None and "tol" in stated:
        notes.append("The step is fixed, so tol has no effect.")
    tol = None if dt is not None else tol or DEFAULT_TOL
    if tol is not None and not LEAST_TOL <= tol < 1:
        raise InputError(f"run.tol: is {tol:g}, but must lie in {LEAST_TOL:g} to 1. Try {DEFAULT_TOL:g}.")
    if dt is not None and numbers.get("until", 0) / dt > MOST_STEPS:
        raise InputError(f"run.dt: {dt:g} would take over {MOST_STEPS:g} steps. Make dt larger or until smaller.")
    # The file's options were written for the file's method.
    same = all(merged.get(key) == getattr(model.run, key) for key in ("method", "stabilize"))
    written = {**(model.run.options or {} if same else {}), **stated.get("options", {})}
    options = {key.lower(): _option(key.lower(), value, stabilize, parameters) for key, value in written.items()}
    until, every, coordinates = numbers.get("until"), numbers.get("every"), merged.get("coordinates", "auto")
    if coordinates == "auto" and stabilize != "projection":
        coordinates = "cartesian"  # whoever asks for these wants to see the drift, and a tree of joints has none
    return Settings(method, stabilize, coordinates, until, every, dt, tol, options, reason, notes)


def _pick(dt: float | None) -> tuple[Method, str]:
    if dt is not None:
        return find_method("rk4"), "the step is fixed"
    return find_method("dop853"), "the model is smooth"


def _option(key: str, value: Any, stabilize: str, parameters: dict[str, float]) -> Any:
    known = ["max_step", "compile", "alpha", "beta"]
    if key not in known:
        raise InputError(f'options: there is no option "{key}". {suggest(key, known)}')
    if key in ("alpha", "beta") and stabilize != "baumgarte":
        raise InputError(f'options.{key}: belongs to stabilize = "baumgarte". Choose that, or leave {key} out.')
    if key == "compile":
        if str(value).lower() not in _STYLES:
            raise InputError(f'options.compile: there is no style "{value}". {suggest(value, _STYLES)}')
        return value.lower()
    try:
        number = evaluate(parts.to_number(value), parameters)
    except ValueError as error:
        raise InputError(f"options.{key}: {error}") from None
    if number < 0 or (number == 0 and key == "max_step"):
        raise InputError(f"options.{key}: is {number:g}, but must be positive.")
    return number


def output_times(settings: Settings, columns: int) -> np.ndarray:
    """The start, each `every`, and the end."""
    until, every, dt = settings.until, settings.every, settings.dt
    if until is None:
        raise InputError("run.until: the model doesn't say how long to run. Give until, such as --until 10.")
    if every is None:
        every = until / DEFAULT_ROWS if dt is None else dt * math.ceil(until / dt / (10 * DEFAULT_ROWS) - 1e-9)
    if (until / every + 2) * columns > MOST_VALUES:
        raise InputError(
            f"The result would hold {until / every + 1:.3g} rows of {columns} columns, which is over the limit of "
            f"{MOST_VALUES:.0e} values. Make every larger, or name only the columns that you need."
        )
    counts, per_second = np.arange(max(1, math.ceil(until / every - 1e-7)) + 1.0), 1 / every
    # 3 / 10 is the double nearest to 0.3, and 3 * 0.1 is not.
    times = counts / round(per_second) if abs(per_second - round(per_second)) < 1e-13 * per_second else counts * every
    times[-1] = until
    return times
