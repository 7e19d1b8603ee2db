"""The units that values are written in: whether each is of the right kind for its key, and what may be misread."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from holonom.errors import InputError, tell
from holonom.expressions import as_term, parse
from holonom.model import parts
from holonom.model.parameters import evaluate
from holonom.parts.keys import Form, Written
from holonom.parts.kind import Constraint
from holonom.parts.record import rules_of, units_of
from holonom.units import is_kind_of

if TYPE_CHECKING:
    from holonom.model.model import Model

_HERTZ = 1.5  # the exponent of compliant contact, unless one is stated
_ANGLE_RATE = re.compile(r"\s*[-+]?[0-9.][0-9.eE+-]*\s*(?:deg|°)\s*/\s*(s|sec|ms|min)(?:\^2|2|²)?\s*")
_USUAL_AS_BOTH = ("m", "s")  # names of parameters that nobody would mean after a number with no *


def check_units(path: str, written: Written, wanted: Sequence[str] | None, names: Collection[str] = ()) -> None:
    """`wanted` are the SI units of which a value's must be a multiple. None takes any. `names` are the parameters."""
    if isinstance(written, tuple):
        for entry in written:
            if type(entry) is not float:
                check_units(path, entry, wanted, names)
        return
    for unit in parse(written).units if isinstance(written, str) else ():
        may_be_a_name = f" If {unit} is a name, put a * before it." if unit == "t" or unit in names else ""
        if wanted is None and "t" in re.findall(r"\w+", unit) and as_term(written):
            raise InputError(f'{path}: in "{written}", t would be a tonne. Put a * before the time, or write [t].')
        if wanted is not None and not any(is_kind_of(unit, kind) for kind in wanted):
            needed = f"is in {' or '.join(wanted)}" if any(wanted) else "has no unit"
            cause = f'{needed}, and "{unit}" in "{written}" can\'t be converted to that'
            raise InputError(f"{path}: {cause}. Correct the unit.{may_be_a_name}")


def wanted_units(model: "Model", part: parts.Part, key: str) -> list[str] | None:
    if key == "stiffness" and isinstance(part, parts.Compliant):
        stated = (own.exponent for own in (part, model.contact) if own is not None and own.exponent is not None)
        return [f"N/m^{evaluate(next(stated, _HERTZ), model.parameter_values(), 'contact.exponent'):g}"]
    unit = units_of(type(part)).get(key)
    if unit is None:
        return None
    if unit.per_size:
        shapes = part.shape if isinstance(part, parts.Body) else [part]
        has_volume = any(getattr(shape, "has_volume", True) for shape in shapes)
        return [f"{unit.si}/m^{model.dimensions}" if has_volume else f"{unit.si}/m"]
    if unit.turning is None:
        return [unit.si]
    # A constraint between two joints is measured at the second.
    joint = model.joints.get(part.stated().get("between", ("", ""))[1]) if isinstance(part, Constraint) else part
    if isinstance(joint, parts.Joint):
        return [unit.turning if joint.turns else unit.si]
    return [unit.si, unit.turning]


def check_units_of(model: "Model", where: str, part: parts.Part) -> None:
    """Of all its keys, and of the records within it."""
    for key, written in part.stated().items():
        if key in rules_of(type(part)) and rules_of(type(part))[key].form is not Form.NAMES:
            check_units(f"{where}.{key}", written, wanted_units(model, part, key), model.parameters)
        elif isinstance(written, parts.Part):
            check_units_of(model, f"{where}.{key}", written)
        elif isinstance(written, tuple) and written and isinstance(written[0], parts.Part):
            for k, inner in enumerate(written):
                check_units_of(model, f"{where}.{key}.{k}", inner)


def check_as_value(model: "Model", path: str, texts: Iterable[str]) -> None:
    """Refuse those whose units `model.set(path, text)` would not get past a run."""
    written = (with_angle_rates(text, model.parameters) for text in texts)
    by_units = {tuple(parse(text).units): text for text in written if parse(text).has_units}
    for text in by_units.values():
        trial = model.copy()
        trial.set(path, text)
        check_units("gravity", trial.gravity, ["m/s^2"])
        if trial.contact is not model.contact and trial.contact is not None:
            check_units_of(trial, "contact", trial.contact)
        for (table, name, new), (_, _, old) in zip(trial.parts(), model.parts(), strict=True):
            if new is not old:
                check_units_of(trial, f"{table}.{name}", new)


def with_angle_rates(value: Written, parameters: Collection[str]) -> Written:
    """ "30 deg/s" is an expression that divides by s. Where there is no such parameter, it is a number and a unit."""
    if isinstance(value, Mapping):
        return {key: x if type(x) is float else with_angle_rates(x, parameters) for key, x in value.items()}
    if type(value) in (list, tuple) and len(value) <= 3 and str in map(type, value):
        return [with_angle_rates(entry, parameters) for entry in value]
    found = _ANGLE_RATE.fullmatch(value) if isinstance(value, str) and "/" in value else None
    return as_term(value) or value if found and found[1] not in parameters else value


def warn_of_namesakes(name: str, written: Written, parameters: Collection[str]) -> None:
    """A parameter takes a unit of any kind, so nothing else would tell that "2 g" is two grams."""
    if isinstance(written, str) and parse(written).has_units and as_term(written):
        (unit,) = parse(written).units
        if unit in parameters and unit not in (name, *_USUAL_AS_BOTH):
            remedy = f"Write * {unit} for the parameter, or [{unit}] to hide this."
            tell([f'parameters.{name}: in "{written}", {unit} is taken as a unit. {remedy}'])
