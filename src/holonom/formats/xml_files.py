"""XML as elements that know their line. Entities are refused, so no file can swell or reach outside itself."""

import codecs
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import overload
from xml.parsers import expat

from holonom import limits
from holonom.errors import InputError
from holonom.formats.files import read_bytes


@dataclass(slots=True)
class Tag:
    tag: str
    attributes: dict[str, str]
    file: Path
    line: int
    children: list["Tag"] = field(default_factory=list)

    def error(self, cause: str) -> InputError:
        name = f' name="{self.attributes["name"]}"' if "name" in self.attributes else ""
        return InputError(f"{self.file.name}, line {self.line}: <{self.tag}{name}> {cause}")

    def all(self, tag: str) -> list["Tag"]:
        return [child for child in self.children if child.tag == tag]

    def first(self, tag: str) -> "Tag":
        """The first such child, or an empty one."""
        return next(iter(self.all(tag)), None) or Tag(tag, {}, self.file, self.line)

    @overload
    def get(self, key: str) -> str | None: ...

    @overload
    def get(self, key: str, default: str) -> str: ...

    def get(self, key: str, default: str | None = None) -> str | None:
        return self.attributes.get(key, default)

    def text(self, key: str) -> str:
        if key not in self.attributes:
            raise self.error(f"needs the attribute {key}. Add it.")
        return self.attributes[key]

    def numbers(
        self, key: str, sizes: int | Sequence[int], default: tuple[float, ...] | None = None
    ) -> tuple[float, ...]:
        """An attribute as floats. `sizes` says how many there may be."""
        if key not in self.attributes and default is not None:
            return default
        text = self.text(key)
        try:
            values = tuple(map(float, text.split()))
        except ValueError:
            values = (math.nan,)
        if "_" in text or not all(map(math.isfinite, values)):
            if "$" in text:
                remedy = "Expand the file with xacro first."
            elif "," in text:
                remedy = "Write a point for the decimals, and spaces between numbers."
            else:
                remedy = "Write finite numbers, with spaces between them."
            raise self.error(f'has {key}="{text[:60]}", which is not a number. {remedy}')
        if len(values) not in ((sizes,) if isinstance(sizes, int) else sizes):
            wanted = sizes if isinstance(sizes, int) else f"{min(sizes)} to {max(sizes)}"
            raise self.error(f"has {len(values)} numbers in {key}. Give it {wanted}.")
        return values

    def number(self, key: str, default: float | None = None) -> float:
        return self.numbers(key, 1, None if default is None else (default,))[0]


def read_xml(path: Path) -> Tag:
    whole = read_bytes(path).removeprefix(codecs.BOM_UTF8)
    # Editors leave blank lines before <?xml, which the standard forbids.
    data = whole.lstrip(b" \t\r\n")
    skipped = whole[: len(whole) - len(data)].count(b"\n")
    parser = expat.ParserCreate()
    stack = [Tag("", {}, path, 0)]  # the open elements, under one that holds the root
    count = 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal count
        count += 1
        if count > limits.XML_ELEMENTS:
            raise InputError(
                f"{path.name} has over {limits.XML_ELEMENTS:,} elements. Build a model of that size in Python."
            )
        if len(stack) > limits.XML_DEPTH:
            raise InputError(f"{path.name} nests over {limits.XML_DEPTH:,} deep. Build a model of that size in Python.")
        stack[-1].children.append(Tag(tag, attributes, path, parser.CurrentLineNumber + skipped))
        stack.append(stack[-1].children[-1])

    def refuse_entity(name: str, *_: object) -> None:
        line = parser.CurrentLineNumber + skipped
        raise InputError(f'{path.name}, line {line}: declares the entity "{name}". Write its text out in its place.')

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: stack.pop()
    parser.EntityDeclHandler = refuse_entity
    parser.specified_attributes = True
    try:
        parser.Parse(data, True)
    except InputError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:
        cause = str(error).partition(": line")[0]
        line = parser.ErrorLineNumber + skipped
        raise InputError(f"{path.name}, line {line}: this is not valid XML: {cause}. Check tags and quotes.") from None
    return stack[0].children[0]
