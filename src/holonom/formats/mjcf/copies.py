"""<attach> and <replicate>, written out as <frame> elements that hold renamed copies."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from holonom import limits
from holonom.formats.mjcf.document import Document
from holonom.formats.xml_files import Tag, read_xml
from holonom.linalg import algebra as alg
from holonom.linalg.pose import Pose
from holonom.names import suggest

Named = tuple[str, str]  # a kind of element, and a name
Rename = Callable[[str], str]

_SECTIONS = ("tendon", "equality", "actuator", "sensor", "contact")  # each refers only to bodies and to earlier ones
_ASSETS = ("mesh", "hfield", "material")
_REFERENCES = {
    **{f"{kind}{end}": kind for kind in ("body", "joint", "geom", "site", "tendon") for end in ("", "1", "2")},
    **dict.fromkeys(("refsite", "sidesite", "cranksite", "slidersite"), "site"),
    **{kind: kind for kind in (*_ASSETS, "actuator")},
    "jointinparent": "joint",
}


class Copier:
    def __init__(self, document: Document, outer: tuple[Path, ...] = ()) -> None:
        self.document = document
        self.chain = (*outer, document.root.file.resolve())  # the files that attach each other, down to this one
        self.left_out: list[str] = []  # the sections of attached models that have no effect
        self._count = 0  # of the elements made so far

    def expand(self) -> None:
        tags = list(self.document.world.walk())
        for tag in tags:
            if tag.tag == "attach":
                self._attach(tag)
        # The inner ones come first, and each other one in the file's order.
        for tag in _inside_out(self.document.world):
            if tag.tag == "replicate":
                self._replicate(tag)

    def _attach(self, tag: Tag) -> None:
        source, prefix = self._source(tag), tag.text("prefix")
        subtree = source.world.children
        for kind in ("body", "frame"):
            if (name := tag.get(kind)) is not None:
                known = {x.attributes.get("name", ""): x for x in source.world.walk() if x.tag == kind}
                if name not in known:
                    raise tag.error(f'has {kind}="{name}", which its model lacks. {suggest(name, filter(None, known))}')
                subtree = [known[name]]
        owned = _names_in(subtree)
        entries = _dependents(source, owned)
        if source is not self.document:
            entries = [(section, x) for section, x in entries if _references(x) <= owned | {("body", "world")}]
            others = (x for x in source.entries("sensor") if not _references(x))  # of kinds that are not read
            self.left_out += [f"<{x.tag}> of {x.file.name}" for x in others]
            for asset in source.entries("asset"):
                if asset.tag in _ASSETS:
                    asset.attributes["name"] = asset_name(asset)
                    owned.add((asset.tag, asset.attributes["name"]))
                    entries.append(("asset", asset))

        def rename(name: str) -> str:
            return prefix + name

        tag.children = [self._copy(child, owned, rename) for child in subtree]
        tag.tag = "frame"
        self._add_entries(entries, owned, rename)

    def _source(self, attach: Tag) -> Document:
        if (name := attach.get("model")) is None:
            return self.document
        known = {}
        for asset in (entry for entry in self.document.entries("asset") if entry.tag == "model"):
            file = asset.read("content_type").file.parent / asset.text("file").replace("\\", "/")
            if not os.path.isfile(file):
                raise asset.error(f'names "{asset.text("file")}", which does not exist. Correct the path.')
            known[asset.get("name") or read_xml(file).get("model", "")] = file
        if name not in known:
            raise attach.error(f'uses the model "{name}", which <asset> doesn\'t have. {suggest(name, known)}')
        if known[name].resolve() in self.chain or len(self.chain) > limits.INCLUDE_DEPTH:
            raise attach.error(f"makes {known[name].name} a part of itself. Take it out, or name another model.")
        if (root := read_xml(known[name])).tag != "mujoco":
            raise root.error("is not MJCF's <mujoco>, so it can't be attached. Add it as an assembly in a TOML file.")
        inner = Copier(Document(root), self.chain)
        inner._count = self._count
        inner.expand()
        self._count = inner._count
        self.document.sources = inner.document.sources | self.document.sources
        kept = ("compiler", "default", "asset", "worldbody", "visual", "statistic", "size", *_SECTIONS)
        others = [x for x in root.children if x.tag not in kept and any(tag.attributes for tag in x.walk())]
        self.left_out += [*inner.left_out, *(f"<{section.tag}> of {root.file.name}" for section in others)]
        return inner.document

    def _replicate(self, tag: Tag) -> None:
        count = tag.number("count")
        if not 1 <= count <= limits.XML_ELEMENTS or count % 1:
            raise tag.error(f'has count="{count:g}". Write a whole number from 1 to {limits.XML_ELEMENTS:,}.')
        offset, angles, separator = (
            tag.numbers("offset", 3, alg.ZERO),
            tag.numbers("euler", 3, alg.ZERO),
            tag.get("sep"),
        )
        owned = _names_in(tag.children)
        entries = _dependents(self.document, owned)
        originals = {entry for _, entry in entries}
        for section in self.document.root.children:
            section.children = [child for child in section.children if child not in originals]
        frames, point = [], alg.ZERO
        for k in range(int(count)):
            suffix = f"{separator or ''}{k:0{len(str(int(count)))}}"

            def rename(name: str, suffix: str = suffix) -> str:
                return name + suffix

            place = {"pos": _words(point), "euler": _words(alg.scale(float(k), angles))}
            frames.append(Tag("frame", place, tag.file, tag.line, [self._copy(x, owned, rename) for x in tag.children]))
            self._add_entries(entries, owned, rename)
            point = Pose(point, self.document.orientation(frames[-1])).moved(offset)
        tag.attributes = {key: value for key, value in tag.attributes.items() if key not in tag.asked}
        tag.tag, tag.children = "frame", frames

    def _add_entries(self, entries: Iterable[tuple[str, Tag]], owned: set[Named], rename: Rename) -> None:
        for section, entry in entries:
            copy = self._copy(entry, owned, rename)
            self.document.root.children.append(Tag(section, {}, entry.file, entry.line, [copy]))

    def _copy(self, original: Tag, owned: set[Named], rename: Rename) -> Tag:
        """With each name that it gives, and each `owned` one that it refers to, renamed."""
        copies = {}
        for tag in original.walk():
            attributes = {
                key: rename(value) if key == "name" or (_REFERENCES.get(key), value) in owned else value
                for key, value in tag.attributes.items()
            }
            copies[tag] = Tag(tag.tag, attributes, tag.file, tag.line, asked=set(tag.asked))
        for tag, copy in copies.items():
            copy.children = [copies[child] for child in tag.children]
        self._count += len(copies)
        if self._count > limits.XML_ELEMENTS:
            raise original.error(f"is copied into over {limits.XML_ELEMENTS:,} elements. Make fewer copies.")
        return copies[original]


def asset_name(asset: Tag) -> str:
    return asset.get("name", Path(asset.attributes.get("file", "").replace("\\", "/")).stem)


def _inside_out(root: Tag) -> list[Tag]:
    found, pending = [], [root]
    while pending:
        found.append(pending.pop())
        pending += found[-1].children
    return found[::-1]


def _names_in(tags: Iterable[Tag]) -> set[Named]:
    named = (tag for top in tags for tag in top.walk() if "name" in tag.attributes)
    return {("joint" if tag.tag == "freejoint" else tag.tag, tag.attributes["name"]) for tag in named}


def _references(entry: Tag) -> set[Named]:
    pairs = ((_REFERENCES.get(key), value) for tag in entry.walk() for key, value in tag.attributes.items())
    return {(kind, name) for kind, name in pairs if kind is not None and kind not in _ASSETS}


def _dependents(document: Document, owned: set[Named]) -> list[tuple[str, Tag]]:
    """The entries that refer to any of the `owned` names, with their sections. Their own names are added to those."""
    found = []
    for section in _SECTIONS:
        for entry in document.entries(section):
            if not owned.isdisjoint(_references(entry)):
                found.append((section, entry))
                owned |= {(section, entry.attributes["name"])} if "name" in entry.attributes else set()
    return found


def _words(values: alg.Vec) -> str:
    return " ".join(map(repr, values))
