"""What each key may hold: its size, its range and, if it is live, the names that it may use."""

from collections.abc import Mapping

from holonom import limits
from holonom.errors import InputError
from holonom.expressions import parse
from holonom.model import parts
from holonom.model.columns import find_column, is_kinematic
from holonom.model.model import Model
from holonom.model.parameters import evaluate
from holonom.model.unit_kinds import check_units, wanted_units
from holonom.names import suggest
from holonom.parts.element import Datum
from holonom.parts.keys import Bounds, Form, Rule, Written
from holonom.parts.record import rules_of

_NUMBER = 0  # as a size: one number, and not a list
_ORIENTATIONS = {Form.ANGLE: (2, _NUMBER), Form.RPY: (3, 3), Form.QUATERNION: (3, 4)}  # dimensions and size


def checked_values(model: Model, parameters: Mapping[str, float], where: str, part: parts.Part) -> dict[str, Datum]:
    """The constant keys of a part as floats, once each has been checked on its own."""
    values, rules = {}, rules_of(type(part))
    for key in rules.keys() & part.model_fields_set:
        written, rule, path = getattr(part, key), rules[key], f"{where}.{key}"
        if callable(written) or rule.form is Form.NAMES:
            continue
        check_size(model.dimensions, path, rule.form, written)
        if type(written) is not float:
            check_units(path, written, wanted_units(model, part, key), parameters)
        if rule.live:
            for entry in written if isinstance(written, tuple) else (written,):
                _check_live(model, parameters, path, rule, entry)
        else:
            values[key] = evaluate(written, parameters, path)
            _check_range(path, rule, values[key])
    return values


def check_size(dimensions: int, path: str, form: Form, written: Written) -> None:
    if form in (Form.NUMBER, Form.INTERVAL, Form.EXTENT, Form.OUTLINE, Form.OUTLINES):
        return
    if form in (Form.VECTORS, Form.WAYPOINTS):
        for entry in written:
            check_size(dimensions, path, Form.VECTOR, entry)
        return
    wanted = _sizes(dimensions, path, form)
    size = len(written) if isinstance(written, tuple) else _NUMBER
    if size not in wanted or written == ():
        need = "one number" if wanted[-1] == _NUMBER else f"{wanted[0] or wanted[-1]} entries"
        has = f"{size} entries" if isinstance(written, tuple) else "one number"
        raise InputError(f"{path}: has {has}, but in a {dimensions}D model it needs {need}. Mend it, or dimensions.")
    if form is Form.INERTIA and size:
        rows = {len(row) if isinstance(row, tuple) else None for row in written}
        if rows not in ({None}, {3}):
            raise InputError(f"{path}: write three moments, or three rows of three numbers.")
    elif size and any(isinstance(entry, tuple) for entry in written):
        raise InputError(f"{path}: its entries must be numbers, not lists.")


def _sizes(dimensions: int, path: str, form: Form) -> tuple[int, ...]:
    if form is Form.VECTOR:
        return (dimensions,)
    if form is Form.PER_AXIS:
        return (_NUMBER, dimensions)
    if form is Form.AXIS:
        return (dimensions, 3)
    if form is Form.ACROSS:
        return (_NUMBER, 2)
    if form is Form.COLOR:
        return (3, 4)
    if form in _ORIENTATIONS:
        own_dimensions, size = _ORIENTATIONS[form]
        if own_dimensions != dimensions:
            remedy = "angle" if dimensions == 2 else "rpy or quaternion, or set dimensions = 2"
            raise InputError(f"{path}: a {dimensions}D model has no {path.rpartition('.')[2]}. Use {remedy}.")
        return (size,)
    if dimensions == 2:
        return (_NUMBER,)
    return (3,) if form is Form.SPIN else (_NUMBER, 3)


def check_magnitude(path: str, value: Datum) -> None:
    if isinstance(value, tuple):
        for entry in value:
            if type(entry) is not float or abs(entry) > limits.NUMBER:
                check_magnitude(path, entry)
    elif abs(value) > limits.NUMBER:
        raise InputError(f"{path}: {value:g} is beyond the limit of {limits.NUMBER:g}. Check its units, which are SI.")


def _check_range(path: str, rule: Rule, value: Datum) -> None:
    if not rule.may_be_huge:
        check_magnitude(path, value)
    bounds = rule.bounds
    if bounds is Bounds.POSITIVE or bounds is Bounds.NOT_NEGATIVE:
        least = min(value) if isinstance(value, tuple) else value
        if 0 < least < 1 / limits.NUMBER:
            raise InputError(
                f"{path}: {least:g} is below the limit of {1 / limits.NUMBER:g}. Check its units, which are SI."
            )
        if bounds is Bounds.POSITIVE and least <= 0:
            raise InputError(f"{path}: is {value}, but must be greater than zero.")
        if least < 0:
            raise InputError(f"{path}: is {least:g}, but can't be negative.")
    elif bounds is Bounds.DIRECTION:
        for direction in value if rule.form is Form.VECTORS else (value,):
            if sum(x * x for x in direction) < 1e-200:
                raise InputError(f"{path}: has no length, so it gives no direction. Make an entry other than zero.")
    elif bounds is Bounds.SHARE and not 0 <= value <= 1:
        raise InputError(f"{path}: is {value:g}, but must lie in 0 to 1. For 80%, write 0.8.")
    elif bounds is Bounds.SIGN and value not in (-1, 0, 1):
        raise InputError(f"{path}: is {value:g}. Write 1 (rising), -1 (falling) or 0 (both).")
    elif rule.form is Form.INTERVAL and value[0] > value[1]:
        raise InputError(f"{path}: the low limit {value[0]:g} is above the high one, {value[1]:g}. Swap them.")


def _check_live(model: Model, parameters: Mapping[str, float], path: str, rule: Rule, written: Written) -> None:
    if not isinstance(written, str):
        return
    try:
        parse(written).check_tables(model.tables)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    names = parse(written).names
    if names <= parameters.keys():
        evaluate(written, parameters, path)
    for name in sorted(names - parameters.keys() - {"t"}):
        if rule.of_time_only and ("." in name or name in model.states):
            raise InputError(f'{path}: may use only t and parameters, not "{name}". Use a constraint equation instead.')
        try:
            check_live_name(model, name)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None


def check_live_name(model: Model, name: str) -> None:
    """Refuse a name that is not a position or velocity column, or a state."""
    if name in model.tables and name not in model.parameters:
        raise InputError(f'"{name}" is a table. Call it with an argument, as in {name}(t).')
    if "." not in name and name not in model.states:
        raise InputError(f'there is no parameter "{name}". {suggest(name, [*model.parameters, *model.states, "t"])}')
    _, part, suffix = find_column(model, name)
    if not is_kinematic(part, suffix) or part == "drift":
        raise InputError(f'"{name}" depends on the forces being solved for. Use only position and velocity columns.')
