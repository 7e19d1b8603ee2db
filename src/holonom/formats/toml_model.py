"""Holonom's own model file, read and written."""

import graphlib
import os
import re
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from holonom import limits
from holonom.errors import InputError
from holonom.formats.files import read_text, replacing
from holonom.model import parts
from holonom.model.model import Model
from holonom.model.records import TABLES
from holonom.names import suggest

TomlTable = dict[str, Any]  # whatever TOML holds, which the model then checks

FORMAT = 1
_TOP_KEYS = (
    "format",
    "name",
    "dimensions",
    "gravity",
    "include",
    "assemblies",
    "parameters",
    *TABLES,
    "contact",
    "run",
)
# Strings and comments are matched first, so that only a bare minus sign from a word processor is replaced.
_TYPOGRAPHIC_MINUS = re.compile(r"""("(?:[^"\\\n]|\\.)*"|'[^'\n]*'|#.*)|−""")
_KEY = r"""[ \t]*+(?:[A-Za-z0-9_-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+"""
_DEEP_KEY = re.compile(rf"(?m)(?:^|[\[{{,])(?:{_KEY}\.){{{limits.TOML_KEY_DEPTH}}}")


def read_toml(path: Path, include: Callable[..., Model]) -> Model:
    """`include` reads the model that the file builds on, and those of its assemblies."""
    notes: list[str] = []
    document = _parse(path, read_text(path, notes))
    for key in document:
        if key not in _TOP_KEYS:
            raise InputError(f'{path.name}: there is no table or key "{key}". {suggest(key, _TOP_KEYS)}')
    if str(document.get("format", FORMAT)) not in ("1", "1.0"):
        raise InputError(f"{path.name} has format {document['format']}, but this Holonom reads {FORMAT}. Upgrade it.")
    model = _base(path, document, include)
    model.notes += notes
    assemblies = _table(document, "assemblies")
    _add_tables(model, path, document, lambda name: not _lies_in(name, assemblies))
    if assemblies:
        _add_assemblies(model, path, assemblies, include)
        _add_tables(model, path, document, lambda name: _lies_in(name, assemblies))
    model.set_run(**_table(document, "run"))
    if "contact" in document:
        model.set_contact(**_table(document, "contact"))
    return model


def _add_tables(model: Model, path: Path, document: TomlTable, is_due: Callable[[str], bool]) -> None:
    assemblies = _table(document, "assemblies")
    for name, value in _entries(_table(document, "parameters"), assemblies, lambda x: not isinstance(x, dict)):
        if is_due(name) and name in model.parameters:
            model.set(name, value)
        elif is_due(name):
            model.add_parameter(name, value)
    for table in TABLES:
        for name, keys in _entries(_table(document, table), assemblies, _is_a_part):
            if not is_due(name):
                continue
            if not isinstance(keys, dict):
                raise InputError(f"{table}.{name}: each part needs a name. Write its keys under [{table}.NAME].")
            if table == "bodies":
                _anchor_files(keys.get("shape"), path.parent)
                _anchor_files(keys.get("visual"), path.parent)
            if table == "tables":
                _anchor_files(keys, path.parent)
            model.update(table, name, keys)


def _lies_in(name: str, assemblies: TomlTable) -> bool:
    return any(name[:at] in assemblies for at, letter in enumerate(name) if letter == ".")


def _entries(table: TomlTable, assemblies: TomlTable, is_entry: Callable[[Any], bool]) -> Iterator[tuple[str, Any]]:
    """TOML reads [joints.front.pivot] as a table within a table. Where front is an assembly, it is one name."""
    for name, value in table.items():
        if (name in assemblies or _lies_in(name, assemblies)) and not is_entry(value):
            yield from _entries({f"{name}.{key}": entry for key, entry in value.items()}, assemblies, is_entry)
        else:
            yield name, value


def _is_a_part(keys: object) -> bool:
    """And not just a table of parts. Only a body's shapes are tables that stand alone in a part."""
    if not isinstance(keys, dict) or not keys:
        return True
    return any(not isinstance(value, dict) or key in ("shape", "visual") for key, value in keys.items())


def _add_assemblies(model: Model, path: Path, assemblies: TomlTable, read: Callable[..., Model]) -> None:
    """In the file's order, except that each comes after the one that it is mounted on."""
    from holonom.model.assemblies import add_assembly

    carriers: dict[str, list[str]] = {}
    for name, keys in assemblies.items():
        if not isinstance(keys, dict):
            raise InputError(f"assemblies.{name}: each needs a name. Write its keys under [assemblies.NAME].")
        on = str(keys.get("on"))
        carriers[name] = [on[:at] for at, letter in enumerate(on) if letter == "." and on[:at] in assemblies]
    try:
        graphlib.TopologicalSorter(carriers).prepare()
    except graphlib.CycleError as error:
        circle = " -> ".join(error.args[1])
        raise InputError(f"assemblies: {circle} are each mounted on the other. Change `on` in one of them.") from None
    waiting, added = list(assemblies)[::-1], set[str]()
    while waiting:
        name = waiting.pop()
        if missing := [carrier for carrier in carriers[name] if carrier not in added]:
            waiting += [name, *missing]
        elif name not in added:
            keys = assemblies[name]
            if isinstance(keys.get("file"), str):
                keys["file"] = str(path.parent / keys["file"].replace("\\", "/"))
            if name in model._assemblies:  # of the model that this file includes
                model.update("assemblies", name, keys)
            else:
                add_assembly(model, name, keys, read)
            added.add(name)


def _base(path: Path, document: TomlTable, include: Callable[..., Model]) -> Model:
    own = Model(document.get("name", path.stem), document.get("dimensions", 3), document.get("gravity"))
    if "include" not in document:
        return own
    keys = document["include"] if isinstance(document["include"], dict) else {"file": document["include"]}
    if not isinstance(keys.get("file"), str) or keys.keys() - {"file", "floating", "keyframe"}:
        raise InputError(
            'include: write a file\'s name, or { file = "robot.urdf", floating = true, keyframe = "home" }.'
        )
    model = include(path.parent / keys["file"], bool(keys.get("floating")), keys.get("keyframe"))
    if "dimensions" in document and own.dimensions != model.dimensions:
        raise InputError(f"dimensions: the included model has {model.dimensions}. Leave dimensions out.")
    model.name = own.name
    model.gravity = own.gravity or model.gravity
    return model


def _parse(path: Path, text: str) -> TomlTable:
    if text.count(",") + text.count("=") > limits.TOML_VALUES or text.count("\n[") > limits.PARTS:
        raise InputError(
            f"{path.name} has over {limits.PARTS:,} parts or {limits.TOML_VALUES:,} values. Make the model smaller."
        )
    if _DEEP_KEY.search(text):
        raise InputError(f"{path.name}: a key nests over {limits.TOML_KEY_DEPTH} deep. Look for stray dots.")
    if "−" in text:
        text = _TYPOGRAPHIC_MINUS.sub(lambda found: found[1] or "-", text)
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise InputError(f"{path.name}: its brackets nest too deeply. Look for ones that are not closed.") from None
    except ValueError as error:
        lines = text.split("\n")
        found = re.search(r"line (\d+)", str(error))
        number = int(found[1]) if found else len(lines)
        raise InputError(
            f"{path.name}, line {number}: this is not valid TOML: {error}.\n    {lines[number - 1][:120]}\n"
            'Check brackets and commas, and put text and expressions in straight quotes, as in angle = "90 deg".'
        ) from None


def _table(document: TomlTable, name: str) -> TomlTable:
    table = document.get(name, {})
    if not isinstance(table, dict):
        heading = f"{name}.NAME" if name in TABLES else name
        raise InputError(f"{name}: must be a table. Write it as [{heading}], with single brackets.")
    return table


def _anchor_files(shapes: object, folder: Path) -> None:
    for shape in shapes if isinstance(shapes, list) else [shapes]:
        if isinstance(shape, dict) and isinstance(shape.get("file"), str):
            shape["file"] = os.path.abspath(folder / shape["file"].replace("\\", "/"))


def write_toml(model: Model, path: Path) -> None:
    for name in model.controllers:
        raise InputError(
            f"controllers.{name}: a file can't hold a Python function. Remove it from a copy, and save that."
        )
    head = {"format": FORMAT, "name": model.name, "dimensions": model.dimensions, "gravity": model.gravity}
    sections: list[tuple[str, TomlTable]] = [("", head)]
    if model.parameters:
        sections.append(("parameters", dict(model.parameters)))
    sections += [(f"{table}.{_key(name)}", part.stated()) for table, name, part in model.parts()]
    if model.contact is not None:
        sections.append(("contact", model.contact.stated()))
    if model.run.stated():
        sections.append(("run", model.run.stated()))
    lines = [f"# {line}" for note in model.notes for line in note.splitlines()]
    for heading, keys in sections:
        if heading:
            lines.append(f"\n[{heading}]")
        for key, value in keys.items():
            if callable(value):
                raise InputError(f"{heading}.{key}: a file can't hold a Python function. Write it as an expression.")
            if key == "file" and isinstance(value, str):
                value = _relative(value, path.parent)
            if value is not None:
                lines.append(f"{_key(key)} = {_written(value, path.parent)}")
    with replacing(path) as scratch:
        scratch.write_text("\n".join(lines) + "\n", encoding="utf-8")


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _written(name, Path())


def _written(value: object, folder: Path) -> str:
    """A value on one line, which is how people write vectors and shapes."""
    if isinstance(value, parts.Shape):
        value = {**value.stated(), **({"file": _relative(value.file, folder)} if value.file else {})}
    value = value.stated() if isinstance(value, parts.Part) else value
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(key)} = {_written(entry, folder)}" for key, entry in value.items()) + " }"
    if isinstance(value, tuple | list):
        if len(value) == 1 and isinstance(value[0], parts.Shape):
            return _written(value[0], folder)
        return "[" + ", ".join(_written(entry, folder) for entry in value) + "]"
    if isinstance(value, str):
        escaped = value.replace("\\", "\\\\").replace('"', '\\"')
        return '"' + re.sub(r"[\x00-\x1f\x7f]", lambda found: f"\\u{ord(found[0]):04x}", escaped) + '"'
    return str(value).lower()


def _relative(file: str, folder: Path) -> str:
    try:
        return Path(os.path.relpath(file, folder)).as_posix()
    except ValueError:  # on another drive
        return file
