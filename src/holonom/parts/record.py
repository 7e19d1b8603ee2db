"""`Part`: the keys of a table as a frozen record, with pydantic's findings put into words that a user can act on."""

import typing
from collections.abc import Mapping
from functools import cache
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from holonom.errors import InputError
from holonom.names import suggest
from holonom.parts.keys import Rule, Unit, Written


class Part(BaseModel):
    """Each attribute is a key of the model file. None means that it was not stated."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def stated(self) -> dict[str, Written]:
        """The keys that were given, with their values."""
        given = self.model_fields_set
        return {key: value for key, value in self.__dict__.items() if key in given} | (self.model_extra or {})

    def at_most_one(self, where: str, first: str, second: str) -> None:
        if getattr(self, first) is not None and getattr(self, second) is not None:
            raise InputError(f"{where}: has both {first} and {second}. Keep one of them.")


class NestedError(ValueError):
    """About a record within a key. Its text goes on from that key's path."""


AnyPart = TypeVar("AnyPart", bound=Part)


@cache
def rules_of(record: type[Part]) -> dict[str, Rule]:
    """The rule of each key that has one. Text and flags have none."""
    fields = record.model_fields.items()
    return {key: entry for key, field in fields for entry in field.metadata if isinstance(entry, Rule)}


@cache
def units_of(record: type[Part]) -> dict[str, Unit]:
    """The kind of each key that has one. A key's own wins over that of its type."""
    fields = record.model_fields.items()
    return {key: entry for key, field in fields for entry in field.metadata if isinstance(entry, Unit)}


def make_record(record: type[AnyPart], where: str, keys: Mapping[str, Written]) -> AnyPart:
    try:
        return record.model_validate({key: value for key, value in keys.items() if value is not None})
    except ValidationError as error:
        # A misspelt key is also a missing one, and the misspelling says more.
        first = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
        raise InputError(_explain(record, where, first)) from None


def _explain(record: type[Part], where: str, error: ErrorDetails) -> str:
    *outer, key = [str(step) for step in error["loc"] if not isinstance(step, int)]
    owner = ".".join([where, *outer])
    if error["type"] == "extra_forbidden":
        inner = typing.get_args(record.model_fields[outer[0]].annotation)[0] if outer else record
        return f'{owner}: there is no key "{key}". {suggest(key, inner.model_fields)}'
    if error["type"] == "missing":
        return f"{owner}: {key} is missing. Add it."
    if error["type"] == "literal_error":
        choices = error["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        return f'{owner}.{key}: there is no {key} "{error["input"]}". {suggest(error["input"], choices)}'
    if error["type"] == "value_error":
        cause = error["ctx"]["error"]
        return f"{owner}.{key}{cause}" if isinstance(cause, NestedError) else f"{owner}.{key}: {cause}"
    return f"{owner}.{key}: {error['msg'].lower()}, not {str(error['input'])[:60]!r}."


def nested_record(record: type[AnyPart], step: str, value: Written) -> AnyPart:
    """A record within a key, for that key's validator. `step` follows the key in its path, such as ".0"."""
    if isinstance(value, record):
        return value
    if not isinstance(value, Mapping):
        raise NestedError(f"{step}: write it as a table in braces, with the keys {', '.join(record.model_fields)}.")
    try:
        return make_record(record, step, value)
    except InputError as error:
        raise NestedError(str(error)) from None
