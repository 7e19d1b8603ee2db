"""XML as elements that know their line. Entities are refused, so no file can swell or reach outside itself."""

import codecs
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import overload
from xml.parsers import expat

from holonom import limits
from holonom.errors import InputError
from holonom.formats.files import read_bytes

NO_LIMIT = 1e30  # in place of one side of a range that is written as the largest double
_LARGEST = 1e300  # that a model takes
# What exporters write and MuJoCo reads, though the standard forbids it: -- within a comment, and a bare &.
_LIBERTIES = re.compile(rb"(?s)<!\[CDATA\[.*?(?:\]\]>|\Z)|<!--(.*?)(-->|\Z)|&(?!#?[\w.:-]+;)")

Outline = list[tuple[str, dict[str, str], Path, int, int]]  # each element in order, ending in its number of children


@dataclass(slots=True, eq=False)
class Tag:
    """It remembers what a reader has asked of it, so that `unused` can name all the rest."""

    tag: str
    attributes: dict[str, str]
    file: Path
    line: int
    children: list["Tag"] = field(default_factory=list)
    asked: set[str] = field(default_factory=set)  # the names of attributes
    is_read: bool = False

    def error(self, cause: str) -> InputError:
        name = f' name="{self.attributes["name"]}"' if "name" in self.attributes else ""
        return InputError(f"{self.file.name}, line {self.line}: <{self.tag}{name}> {cause}")

    def all(self, tag: str) -> list["Tag"]:
        return [child.read() for child in self.children if child.tag == tag]

    def first(self, tag: str) -> "Tag":
        """The first such child, or an empty one."""
        return next((child.read() for child in self.children if child.tag == tag), Tag(tag, {}, self.file, self.line))

    def read(self, *keys: str) -> "Tag":
        """Count it as used, and these attributes too: they are honoured, or have no meaning here."""
        self.is_read = True
        self.asked.update(keys)
        return self

    def dismiss(self) -> None:
        """Count all of it as used. It has no effect, or a note of its own says that it is left out."""
        for tag in self.walk():
            tag.read(*tag.attributes)

    def walk(self) -> Iterator["Tag"]:
        """It and all within it, in the file's order."""
        pending = [self]
        while pending:
            yield (tag := pending.pop())
            pending += reversed(tag.children)

    def outline(self) -> Outline:
        """A copy that is flat, so that it can be pickled however deep the file nests."""
        return [(x.tag, dict(x.attributes), x.file, x.line, len(x.children)) for x in self.walk()]

    def unused(self) -> Iterator[tuple[str, str]]:
        """Each (element, attribute) that was not asked for, and (element, "") for an element that was not read."""
        pending = [self.read()]
        while pending:
            tag = pending.pop()
            if tag.is_read:
                yield from ((tag.tag, key) for key in tag.attributes if key not in tag.asked)
                pending += reversed(tag.children)
            else:
                yield tag.tag, ""

    @overload
    def get(self, key: str) -> str | None: ...

    @overload
    def get(self, key: str, default: str) -> str: ...

    def get(self, key: str, default: str | None = None) -> str | None:
        self.asked.add(key)
        return self.attributes.get(key, default)

    def text(self, key: str) -> str:
        self.asked.add(key)
        if key not in self.attributes:
            raise self.error(f"needs the attribute {key}. Add it.")
        return self.attributes[key]

    def numbers(
        self, key: str, sizes: int | Sequence[int], default: tuple[float, ...] | None = None, huge: bool = False
    ) -> tuple[float, ...]:
        """An attribute as floats. `sizes` says how many there may be. With `huge` they may be infinite."""
        if key not in self.attributes and default is not None:
            return default
        text = self.text(key)
        try:
            values = tuple(map(float, text.split()))
        except ValueError:
            values = (math.nan,)
        if "_" in text or any(map(math.isnan if huge else _is_not_finite, values)):
            if "$" in text:
                remedy = "Expand the file with xacro first."
            elif "," in text:
                remedy = "Write a point for the decimals, and spaces between numbers."
            else:
                remedy = "Write finite numbers, with spaces between them."
            raise self.error(f'has {key}="{text[:60]}", which is not a number. {remedy}')
        if len(values) not in ((sizes,) if isinstance(sizes, int) else sizes):
            wanted = sizes if isinstance(sizes, int) else f"{sizes[0]} to {sizes[-1]}"
            if isinstance(sizes, range) and sizes.step > 1:
                wanted = f"a multiple of {sizes.step}, from {sizes[0]} on"
            raise self.error(f"has {len(values)} numbers in {key}. Give it {wanted}.")
        return values

    def number(self, key: str, default: float | None = None) -> float:
        return self.numbers(key, 1, None if default is None else (default,))[0]

    def limit(self, key: str) -> float:
        """A number that may be the largest double, or one that was rounded up past it. It is 0 by default."""
        return self.numbers(key, 1, (0.0,), huge=True)[0]


def from_outline(outline: Outline) -> Tag:
    done: list[Tag] = []
    for tag, attributes, file, line, count in reversed(outline):
        children = [done.pop() for _ in range(count)]
        done.append(Tag(tag, dict(attributes), file, line, children))
    return done[0]


def _is_not_finite(value: float) -> bool:
    return not math.isfinite(value)


def as_limits(low: float, high: float) -> tuple[float, float] | None:
    """None if both are the largest doubles, which is how exporters write that there is no limit."""
    if low <= -_LARGEST and high >= _LARGEST:
        return None
    return -NO_LIMIT if low <= -_LARGEST else low, NO_LIMIT if high >= _LARGEST else high


def _within_the_standard(found: re.Match[bytes]) -> bytes:
    if found[1] is not None:
        return b"<!--" + found[1].replace(b"-", b" ") + found[2]
    return b"&amp;" if found[0] == b"&" else found[0]


def read_xml(path: Path) -> Tag:
    whole = read_bytes(path).removeprefix(codecs.BOM_UTF8)
    is_wide = whole.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, b"<\0", b"\0<"))
    if is_wide:
        order = "utf-16-le" if whole.startswith((codecs.BOM_UTF16_LE, b"<")) else "utf-16-be"
        whole = whole.decode(order, "replace").encode().removeprefix(codecs.BOM_UTF8)
    # Editors leave blank lines before <?xml, which the standard forbids.
    data = whole.lstrip(b" \t\r\n")
    skipped = whole[: len(whole) - len(data)].count(b"\n")
    parser = expat.ParserCreate("utf-8" if is_wide else None)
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
        parser.Parse(_LIBERTIES.sub(_within_the_standard, data), True)
    except InputError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:
        cause = str(error).partition(": line")[0]
        line = parser.ErrorLineNumber + skipped
        raise InputError(f"{path.name}, line {line}: this is not valid XML: {cause}. Check tags and quotes.") from None
    return stack[0].children[0]
