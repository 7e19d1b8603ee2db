"""Rewrites the model file's JSON Schema from the records of its parts: python docs/make_schema.py"""

import json
import typing
from pathlib import Path

from pydantic.fields import FieldInfo

from holonom.model import parts
from holonom.model.records import PLAIN_TABLES, TYPED_TABLES
from holonom.parts.joints.bearing import Bearing
from holonom.parts.keys import Form, Grid, Headers, Rule, Series
from holonom.parts.kind import Typed
from holonom.parts.pulleys import Pulley
from holonom.parts.record import Part
from holonom.parts.registry import SHAPES

FILE = Path(__file__).parent.parent / "src/holonom/model.schema.json"
NUMBER, TEXT, FLAG = {"$ref": "#/$defs/number"}, {"type": "string"}, {"type": "boolean"}


def listed(entry: dict, count: int | None = None) -> dict:
    return {"type": "array", "items": entry} | ({"minItems": count, "maxItems": count} if count else {})


def words(known: list[str]) -> dict:
    """The list is for editors to offer, and the pattern lets any letter case through."""
    folded = "|".join("".join(f"[{c}{c.upper()}]" for c in word) for word in known)
    return {"anyOf": [{"enum": known}, {"type": "string", "pattern": f"^ *({folded}) *$"}]}


def one_of(records: list[type[Part]]) -> dict:
    choices = [{"$ref": f"#/$defs/{record.__name__}"} for record in records]
    return {"anyOf": choices} if len(choices) > 1 else choices[0]


VECTOR, SHAPE = listed(NUMBER), {"$ref": "#/$defs/Shape"}
FORMS = {
    Form.NUMBER: NUMBER,
    Form.ANGLE: NUMBER,
    Form.SPIN: {"anyOf": [NUMBER, VECTOR]},
    Form.PER_AXIS: {"anyOf": [NUMBER, VECTOR]},
    Form.ACROSS: {"anyOf": [NUMBER, listed(NUMBER, 2)]},
    Form.FACTORS: {"anyOf": [NUMBER, VECTOR]},
    Form.INERTIA: {"anyOf": [NUMBER, VECTOR, listed(VECTOR)]},
    Form.NAMES: listed(TEXT, 2),
    Form.VECTORS: listed(VECTOR, 2),
    Form.INTERVAL: listed(NUMBER, 2),
    Form.EXTENT: listed(NUMBER, 2),
    Form.WAYPOINTS: listed(VECTOR),
    Form.OUTLINE: listed(listed(NUMBER, 2)),
    Form.OUTLINES: listed(listed(listed(NUMBER, 2))),
}
TYPES = [
    (tuple[parts.Shape, ...], {"anyOf": [SHAPE, listed(SHAPE)]}),
    (tuple[parts.Pair, ...], listed({"$ref": "#/$defs/Pair"})),
    (dict[str, typing.Any] | None, {"type": "object"}),
    (str | int | None, {"type": ["string", "integer"]}),
    (tuple[Pulley, ...], listed({"$ref": "#/$defs/Pulley"})),
    (Bearing | None, {"$ref": "#/$defs/Bearing"}),
    (parts.Section | None, {"$ref": "#/$defs/Section"}),
    (tuple[int, int] | None, listed({"type": "integer", "minimum": 0}, 2)),
    (bool, FLAG),
    (bool | None, FLAG),
]


def literals(hint: object) -> list[str]:
    inner = typing.get_args(hint)
    return list(inner) if typing.get_origin(hint) is typing.Literal else [x for arg in inner for x in literals(arg)]


def key(field: FieldInfo) -> dict:
    texts = [entry for entry in field.metadata if isinstance(entry, str)]
    meaning = {"description": texts[0]} if texts else {}
    for rule in field.metadata:
        if isinstance(rule, Rule):
            return FORMS.get(rule.form, VECTOR) | meaning
    if typing.get_args(Grid)[1] in field.metadata:
        return listed(VECTOR) | meaning
    if typing.get_args(Series)[1] in field.metadata:
        return VECTOR | meaning
    if typing.get_args(Headers)[1] in field.metadata:
        return listed(TEXT, 2) | meaning
    if choices := literals(field.annotation):
        return words(choices) | meaning
    return next((schema for hint, schema in TYPES if field.annotation == hint), TEXT) | meaning


def table(properties: dict) -> dict:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def record(kind: type[Part]) -> dict:
    """No key is required, since a file may only change a part of one that it includes."""
    keys = {name: key(field) for name, field in kind.model_fields.items()}
    if issubclass(kind, Typed):
        keys["type"] = words([kind.name, *kind.synonyms])
    return table(keys)


def schema() -> str:
    tables = {name: [kind] for name, kind in PLAIN_TABLES.items()} | {n: list(k) for n, k in TYPED_TABLES.items()}
    kinds = [
        *SHAPES,
        parts.Pair,
        parts.Section,
        parts.Contact,
        parts.RunSettings,
        parts.Assembly,
        Pulley,
        Bearing,
        *(k for own in tables.values() for k in own),
    ]
    top = {"format": {"enum": [1, "1"]}, "name": TEXT, "dimensions": {"enum": [2, 3, "2", "3"]}, "gravity": VECTOR}
    top["include"] = {
        "anyOf": [TEXT, table({"file": TEXT, "floating": FLAG, "keyframe": {"type": ["string", "integer"]}})]
    }
    top["assemblies"] = {"type": "object", "additionalProperties": one_of([parts.Assembly])}
    top["parameters"] = {"type": "object", "additionalProperties": NUMBER}
    top |= {name: {"type": "object", "additionalProperties": one_of(own)} for name, own in tables.items()}
    top |= {"contact": one_of([parts.Contact]), "run": one_of([parts.RunSettings])}
    known = {"number": {"type": ["number", "string"], "description": "A number, or an expression in quotes"}}
    known |= {"Shape": one_of(list(SHAPES))} | {kind.__name__: record(kind) for kind in kinds}
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "Holonom model file, format 1"}
    return json.dumps(head | table(top) | {"$defs": known}, indent=1) + "\n"


if __name__ == "__main__":
    FILE.write_text(schema(), "utf-8")
