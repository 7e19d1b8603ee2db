"""A model with a prefix on each of its names, wherever those stand."""

from collections.abc import Callable

from holonom.expressions import substituted
from holonom.model import parts
from holonom.model.compliance import as_pairs
from holonom.model.model import Model
from holonom.model.placing import name_keys
from holonom.model.records import make_record
from holonom.model.tables import Table
from holonom.names import GROUND
from holonom.parts.keys import Written
from holonom.parts.record import AnyPart, rules_of

Rename = Callable[[str], str]


def prefixed(model: Model, prefix: str, shared: frozenset[str]) -> Model:
    """The ground and the `shared` names of expressions stay as they are. Each part takes the defaults of contact."""

    def of_part(name: str) -> str:
        return name if name == GROUND else f"{prefix}.{name}"

    def in_expression(name: str) -> str | None:
        return None if name in shared else f"`{prefix}.{name}`"

    def rewrite(text: str) -> str:
        return substituted(text, in_expression, tables_too=True)

    twin = Model(prefix, model.dimensions)
    for name, value in model.parameters.items():
        twin.add_parameter(f"{prefix}.{name}", _each_text(value, rewrite))
    defaults = {} if model.contact is None else model.contact.stated()
    defaults = {key: value for key, value in defaults.items() if key in parts.Surface.model_fields}
    for table, name, part in model.parts():
        if isinstance(part, parts.Surface):
            part = changed(part, defaults | part.stated())
        twin.add(table, of_part(name), rewritten(part, of_part, rewrite).stated())
    if model.contact is not None:
        contact = rewritten(parts.Contact(**defaults, pairs=tuple(as_pairs(model))), of_part, rewrite)
        pairs = [changed(pair, {"name": of_part(pair.name)}) if pair.name else pair for pair in contact.pairs]
        twin.set_contact(**{key: x for key, x in contact.stated().items() if key not in defaults} | {"pairs": pairs})
    twin._imported = frozenset(map(of_part, model._imported))
    return twin


def rewritten(part: AnyPart, of_part: Rename, of_expression: Rename) -> AnyPart:
    """With each name of a part and each expression replaced, in the records within it too."""
    names, rules = name_keys(type(part)), rules_of(type(part))
    keys = {}
    for key, value in part.stated().items():
        if key in names or key in rules or (isinstance(part, Table) and key == "y"):
            keys[key] = _each_text(value, of_part if key in names else of_expression)
        else:
            keys[key] = each_record(value, lambda inner: rewritten(inner, of_part, of_expression))
    return changed(part, keys)


def changed(part: AnyPart, keys: dict[str, Written]) -> AnyPart:
    stated = part.stated()
    return part if stated | keys == stated else make_record(type(part), "", stated | keys)


def each_record(value: Written, change: Callable[[parts.Part], parts.Part]) -> Written:
    """Of a key that may hold a record, or a list of them."""
    if isinstance(value, tuple) and value and isinstance(value[0], parts.Part):
        return tuple(map(change, value))
    return change(value) if isinstance(value, parts.Part) else value


def _each_text(value: Written, change: Rename) -> Written:
    if isinstance(value, tuple):
        return tuple(_each_text(entry, change) for entry in value)
    return change(value) if isinstance(value, str) else value
