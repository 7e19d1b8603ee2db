"""Any number of a model as a parameter, so that compiled code can take it as an input."""

from collections.abc import Sequence

from holonom.errors import InputError
from holonom.model import parts
from holonom.model.bases import as_rpy
from holonom.model.columns import all_columns
from holonom.model.model import Model
from holonom.model.parameters import evaluate
from holonom.parts.keys import Rule, Written
from holonom.parts.record import rules_of

_KEY_OF_COLUMN = {
    **{axis: f"position.{axis}" for axis in "xyz"},
    **{f"v{axis}": f"velocity.{axis}" for axis in "xyz"},
    **{angle: f"rpy.{k}" for k, angle in enumerate(("roll", "pitch", "yaw"))},
}


def with_parameters(model: Model, paths: Sequence[str]) -> tuple[Model, list[str]]:
    """A copy in which each path is a parameter of the same value, and the names of those parameters."""
    twin, numbers, names = model.copy(), model.parameter_values(), []
    if len(set(paths)) < len(paths):
        raise InputError(f"{next(path for path in paths if paths.count(path) > 1)} is named twice. Name it once.")
    for path in paths:
        name = path.removeprefix("parameters.") if path not in numbers else path
        if name not in numbers and path.startswith("assemblies.") and ".parameters." in path:
            name = path.removeprefix("assemblies.").replace(".parameters.", ".", 1)
        if name in numbers:
            twin.set(name, numbers[name])
        else:
            # Under the path's own name it would hide a column such as pivot.position.
            name = f"{path.replace('`', '')} as varied"
            value = _value_at(model, path, numbers)
            twin.add_parameter(name, value)
            twin.set(path, f"`{name}`")
        names.append(name)
    return twin, names


def _value_at(model: Model, path: str, numbers: dict[str, float]) -> float:
    """What stood where `set` puts a mark."""
    marked, mark = model.copy(), "`what is varied`"
    try:
        marked.set(path, mark)
    except InputError as error:
        raise _refusal(model, path, mark, error) from None
    pairs = [(a[2], b[2]) for a, b in zip(model.parts(), marked.parts(), strict=True) if a[2] is not b[2]]
    pairs = [(_with_attitude_of(new, old, numbers), new) for old, new in pairs]
    placed = [(member.keys, marked._assemblies[name].keys) for name, member in model._assemblies.items()]
    for old, new in [*placed, *pairs, (model.gravity, marked.gravity), (model.contact, marked.contact)]:
        for rule, found in _replaced_by(mark, old, new, Rule()):
            if found is None and not rule.defaults_to_zero:
                raise InputError(f"{path}: the model doesn't state it, so it has no value to vary. State it first.")
            if isinstance(found, tuple) or callable(found):
                raise InputError(f"{path}: is not one number. Name an entry of it, such as {path}.x.")
            return evaluate(found or 0.0, numbers, path)
    raise InputError(f"{path}: is not a number of the mechanism. Name a parameter, or a value such as crank.mass.")


def _with_attitude_of(new: parts.Part, old: parts.Part, numbers: dict[str, float]) -> parts.Part:
    """Setting an angle of a robot's base restates its quaternion as angles."""
    if isinstance(old, parts.Body) and isinstance(new, parts.Body) and old.quaternion and not new.quaternion:
        return old.model_copy(update={"rpy": as_rpy(evaluate(old.quaternion, numbers))})
    return old


def _refusal(model: Model, path: str, mark: str, error: InputError) -> InputError:
    """Why a path can't be varied, in words that don't show the mark."""
    name, _, suffix = path.rpartition(".")
    if suffix in _KEY_OF_COLUMN and path in all_columns(model) and (name in model.bodies or name in model.particles):
        return InputError(
            f"{path}: is a column of the result, and not a value of the model. "
            f"To vary where it starts, name {name}.{_KEY_OF_COLUMN[suffix]}."
        )
    if mark.strip("`") not in str(error):
        return error
    if "list" in str(error):
        return InputError(f"{path}: is not one number. Name an entry of it, such as {path}.x.")
    return InputError(f"{path}: is not a number of the mechanism. Name a parameter, or a value such as crank.mass.")


def _replaced_by(mark: str, old: Written, new: Written, rule: Rule) -> list[tuple[Rule, Written]]:
    """The rule of the key in which `new` holds the mark, and what `old` holds there."""
    if isinstance(new, parts.Part):
        rules = rules_of(type(new))
        changes = ((getattr(old, key, None), value, rules.get(key, rule)) for key, value in new.stated().items())
        return [found for change in changes for found in _replaced_by(mark, *change)]
    if isinstance(new, tuple):
        olds = old if isinstance(old, tuple) else (None,) * len(new)
        return [found for was, now in zip(olds, new, strict=False) for found in _replaced_by(mark, was, now, rule)]
    return [(rule, old)] if isinstance(new, str) and new == mark else []
