"""What each key may hold: its size, its range and, if it is live, the names that it may use."""

from collections.abc import Mapping
from typing import Any

from holonom import limits
from holonom.errors import InputError
from holonom.model import parts
from holonom.model.columns import find_column, is_kinematic
from holonom.model.expressions import parse
from holonom.model.model import Model
from holonom.model.names import suggest
from holonom.model.parameters import evaluate

_VECTORS = {"at", "axis", "point", "normal", "center", "center_of_mass", "size", "wind", "gravity"}
_DIRECTIONS = {"axis", "axes", "normal", "quaternion"}
POSITIVE = {"length", "max_length", "size", "until", "every", "dt", "tol"}
NOT_NEGATIVE = {"mass", "density", "radius", "rest_length", "min_length", "friction", "armature"}
_SKIPPED = parts.TEXT_KEYS | {"shape", "visual", "pairs", "options", "coordinates"}


def checked_values(model: Model, parameters: Mapping[str, float], where: str, part: parts.Part) -> dict[str, Any]:
    """The constant keys of a part as floats, once each has been checked on its own."""
    values = {}
    for key in part.model_fields_set - _SKIPPED:
        written, path = getattr(part, key), f"{where}.{key}"
        if callable(written):
            continue
        check_size(model.dimensions, path, key, part, written)
        if key in parts.LIVE_KEYS:
            for entry in written if isinstance(written, tuple) else (written,):
                _check_live(model, parameters, path, entry)
        else:
            values[key] = evaluate(written, parameters, path)
            _check_range(path, key, values[key])
    return values


def check_size(dimensions: int, path: str, key: str, part: Any, written: Any) -> None:
    wanted: tuple[int, ...] = ()
    if key == "angular_velocity" or (key == "value" and isinstance(part, parts.Torque)):
        wanted = (0,) if dimensions == 2 else (3,)
    elif key in _VECTORS or key == "value" or (key in ("position", "velocity") and not isinstance(part, parts.Joint)):
        wanted = (dimensions, 3) if key == "axis" else (dimensions,)
    elif key in ("points", "axes"):
        for entry in written:
            check_size(dimensions, path, "point", part, entry)
    elif key in ("rpy", "quaternion", "angle"):
        if (key == "angle") != (dimensions == 2):
            remedy = "angle" if dimensions == 2 else "rpy or quaternion, or set dimensions = 2"
            raise InputError(f"{path}: a {dimensions}D model has no {key}. Use {remedy}.")
        wanted = {"rpy": (3,), "quaternion": (4,), "angle": (0,)}[key]
    elif key == "color":
        wanted = (3, 4)
    elif key in ("inertia", "scale"):
        wanted = (0,) if dimensions == 2 else (0, 3)
    size = len(written) if isinstance(written, tuple) else 0 if written != () else -1
    if wanted and (size not in wanted or written == ()):
        need = "one number" if wanted[-1] == 0 else f"{wanted[0] or wanted[-1]} entries"
        has = f"{size} entries" if isinstance(written, tuple) else "one number"
        raise InputError(f"{path}: has {has}, but in a {dimensions}D model it needs {need}. Mend it, or dimensions.")
    if key == "inertia" and size:
        rows = {len(row) if isinstance(row, tuple) else -1 for row in written}
        if rows not in ({-1}, {3}):
            raise InputError(f"{path}: write three moments, or three rows of three numbers.")
    elif size and key not in ("points", "axes") and any(isinstance(entry, tuple) for entry in written):
        raise InputError(f"{path}: its entries must be numbers, not lists.")


def check_magnitude(path: str, value: Any) -> None:
    if isinstance(value, tuple):
        for entry in value:
            if type(entry) is not float or abs(entry) > limits.NUMBER:
                check_magnitude(path, entry)
    elif abs(value) > limits.NUMBER:
        raise InputError(f"{path}: {value:g} is beyond the limit of {limits.NUMBER:g}. Check its units, which are SI.")


def _check_range(path: str, key: str, value: Any) -> None:
    if key not in ("limits", "max_length"):
        check_magnitude(path, value)
    sizes = (value if isinstance(value, tuple) else (value,)) if key in POSITIVE or key in NOT_NEGATIVE else ()
    if 0 < (least := min(sizes, default=1)) < 1 / limits.NUMBER:
        raise InputError(
            f"{path}: {least:g} is below the limit of {1 / limits.NUMBER:g}. Check its units, which are SI."
        )
    if key in _DIRECTIONS:
        for direction in value if key == "axes" else (value,):
            if sum(x * x for x in direction) < 1e-200:
                raise InputError(f"{path}: has no length, so it gives no direction. Make an entry other than zero.")
    elif key in POSITIVE:
        if min(value if isinstance(value, tuple) else (value,), default=1) <= 0:
            raise InputError(f"{path}: is {value}, but must be greater than zero.")
    elif key in NOT_NEGATIVE and value < 0:
        raise InputError(f"{path}: is {value:g}, but can't be negative.")
    elif key == "restitution" and not 0 <= value <= 1:
        raise InputError(f"{path}: is {value:g}, but must lie in 0 to 1. For 80%, write 0.8.")
    elif key == "limits" and value[0] > value[1]:
        raise InputError(f"{path}: the low limit {value[0]:g} is above the high one, {value[1]:g}. Swap them.")
    elif key == "direction" and value not in (-1, 0, 1):
        raise InputError(f"{path}: is {value:g}. Write 1 (rising), -1 (falling) or 0 (both).")


def _check_live(model: Model, parameters: Mapping[str, float], path: str, written: Any) -> None:
    if not isinstance(written, str):
        return
    names = parse(written).names
    if names <= parameters.keys():
        evaluate(written, parameters, path)
    for name in sorted(names - parameters.keys() - {"t"}):
        if path.endswith(".motion") and "." in name:
            raise InputError(f'{path}: may use only t and parameters, not "{name}". Use a constraint equation instead.')
        try:
            check_live_name(model, name)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None


def check_live_name(model: Model, name: str) -> None:
    """Refuse a name that is not a position or velocity column."""
    if "." not in name:
        raise InputError(f'there is no parameter "{name}". {suggest(name, [*model.parameters, "t"])}')
    _, part, suffix = find_column(model, name)
    if not is_kinematic(part, suffix) or part == "drift":
        raise InputError(f'"{name}" depends on the forces being solved for. Use only position and velocity columns.')
