"""Keys and values to a part, with pydantic's findings put into words that a user can act on."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import ValidationError

from holonom.errors import InputError
from holonom.model import parts
from holonom.model.names import suggest

AnyPart = TypeVar("AnyPart", bound=parts.Part)

PLAIN_TABLES: dict[str, type[parts.Part]] = {
    "particles": parts.Particle,
    "bodies": parts.Body,
    "joints": parts.Joint,
    "planes": parts.Plane,
    "probes": parts.Probe,
    "events": parts.Event,
}
TYPED_TABLES = {"forces": parts.FORCES, "constraints": parts.CONSTRAINTS}
TABLES = ("particles", "bodies", "joints", "forces", "constraints", "planes", "probes", "events")


def make_part(table: str, name: str, keys: Mapping[str, Any]) -> parts.Part:
    """The part that `keys` describe in this table."""
    where = f"{table}.{name}"
    if table in PLAIN_TABLES:
        return make_record(PLAIN_TABLES[table], where, keys)
    kinds = TYPED_TABLES[table]
    kind = keys.get("type", "equation" if table == "constraints" else None)
    if kind is None:
        raise InputError(f"{where}: type is missing. Choose from: {', '.join(kinds)}.")
    if str(kind).strip().lower() not in kinds:
        raise InputError(f'{where}.type: there is no type "{kind}". {suggest(kind, kinds)}')
    return make_record(kinds[kind.strip().lower()], where, {**keys, "type": kind})


def make_record(kind: type[AnyPart], where: str, keys: Mapping[str, Any]) -> AnyPart:
    try:
        return kind.model_validate({key: value for key, value in keys.items() if value is not None})
    except ValidationError as error:
        # A misspelt key is also a missing one, and the misspelling says more.
        first = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
        raise InputError(_explain(kind, where, first)) from None


def _explain(kind: type[parts.Part], where: str, error: Any) -> str:
    steps = [str(step) for step in error["loc"] if not isinstance(step, int)]
    key, owner = steps[-1], ".".join([where, *steps[:-1]])
    if error["type"] == "extra_forbidden":
        known = (kind if len(steps) == 1 else parts.Pair if steps[0] == "pairs" else parts.Shape).model_fields
        return f'{owner}: there is no key "{key}". {suggest(key, known)}'
    if error["type"] == "missing":
        return f"{owner}: {key} is missing. Add it."
    if error["type"] == "literal_error":
        choices = error["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        return f'{owner}.{key}: there is no {key} "{error["input"]}". {suggest(error["input"], choices)}'
    if error["type"] == "value_error":
        return f"{owner}.{key}: {error['ctx']['error']}"
    if key in ("shape", "visual"):
        return f'{owner}.{key}: write it as a table, such as {{ type = "sphere", radius = 0.1 }}.'
    return f"{owner}.{key}: {error['msg'].lower()}, not {str(error['input'])[:60]!r}."
