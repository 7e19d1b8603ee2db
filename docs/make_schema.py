"""Rewrites the model file's JSON Schema from the records of its parts: python docs/make_schema.py"""

import json
import typing
from pathlib import Path
from typing import Any

from holonom.model import parts
from holonom.model.records import PLAIN_TABLES, TYPED_TABLES

FILE = Path(__file__).parent.parent / "src/holonom/model.schema.json"
NUMBER, TEXT, FLAG = {"$ref": "#/$defs/number"}, {"type": "string"}, {"type": "boolean"}


def listed(entry: Any, count: int | None = None) -> dict[str, Any]:
    return {"type": "array", "items": entry} | ({"minItems": count, "maxItems": count} if count else {})


def words(choices: Any) -> dict[str, Any]:
    """The list is for editors to offer, and the pattern lets any letter case through."""
    known = [*choices, *(other for other, word in parts.SYNONYMS.items() if word in choices)]
    folded = "|".join("".join(f"[{c}{c.upper()}]" for c in word) for word in known)
    return {"anyOf": [{"enum": known}, {"type": "string", "pattern": f"^ *({folded}) *$"}]}


VECTOR, SHAPE = listed(NUMBER), {"$ref": "#/$defs/Shape"}
KINDS = [
    (parts.Number, NUMBER),
    (parts.Live, NUMBER),
    (parts.Vector, VECTOR),
    (parts.Tensor, {"anyOf": [NUMBER, VECTOR, listed(VECTOR)]}),
    (parts.LiveTensor, {"anyOf": [NUMBER, VECTOR]}),
    (parts.Names, listed(TEXT, 2)),
    (parts.Vectors, listed(VECTOR, 2)),
    (parts.Range, listed(NUMBER, 2)),
    (parts.Shapes, {"anyOf": [SHAPE, listed(SHAPE)]}),
    (tuple[parts.Pair, ...], listed({"$ref": "#/$defs/Pair"})),
    (dict[str, Any] | None, {"type": "object"}),
    (bool, FLAG),
]


def literals(hint: Any) -> list[str]:
    inner = typing.get_args(hint)
    return list(inner) if typing.get_origin(hint) is typing.Literal else [x for arg in inner for x in literals(arg)]


def table(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def record(kind: type[parts.Part]) -> dict[str, Any]:
    """No key is required, since a file may only change a part of one that it includes."""
    hints = typing.get_type_hints(kind, include_extras=True)
    keys = {key: words(literals(hints[key])) if literals(hints[key]) else TEXT for key in kind.model_fields}
    return table(keys | {key: schema for key in keys for hint, schema in KINDS if hints[key] == hint})


def schema() -> str:
    tables = {name: [kind] for name, kind in PLAIN_TABLES.items()} | {n: [*k.values()] for n, k in TYPED_TABLES.items()}
    kinds = [parts.Shape, parts.Pair, parts.Contact, parts.RunSettings, *(k for own in tables.values() for k in own)]
    top = {"format": {"enum": [1, "1"]}, "name": TEXT, "dimensions": {"enum": [2, 3, "2", "3"]}, "gravity": VECTOR}
    top["include"] = {
        "anyOf": [TEXT, table({"file": TEXT, "floating": FLAG, "keyframe": {"type": ["string", "integer"]}})]
    }
    top["parameters"] = {"type": "object", "additionalProperties": NUMBER}
    for name, own in tables.items():
        choices = [{"$ref": f"#/$defs/{kind.__name__}"} for kind in own]
        top[name] = {"type": "object", "additionalProperties": {"anyOf": choices} if len(own) > 1 else choices[0]}
    top |= {"contact": {"$ref": "#/$defs/Contact"}, "run": {"$ref": "#/$defs/RunSettings"}}
    known = {"number": {"type": ["number", "string"], "description": "A number, or an expression in quotes"}}
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "Holonom model file, format 1"}
    return (
        json.dumps(head | table(top) | {"$defs": known | {kind.__name__: record(kind) for kind in kinds}}, indent=1)
        + "\n"
    )


if __name__ == "__main__":
    FILE.write_text(schema())
