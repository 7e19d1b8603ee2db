"""An MJCF file with its includes put in place, its defaults applied, and its settings at hand."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

from holonom import limits
from holonom.formats.importing import direction
from holonom.formats.mjcf.defaults import ORIENTATIONS, apply_defaults
from holonom.formats.xml_files import Tag, as_limits, read_xml
from holonom.linalg import algebra as alg
from holonom.linalg.pose import Pose, quaternion_of, turn_onto
from holonom.names import suggest


class Document:
    def __init__(self, root: Tag) -> None:
        self.root = root
        _expand_includes(root)
        self.as_written = root.outline()
        self.compiler, self.option = _merged(root, "compiler"), _merged(root, "option")
        self.flags, self.world = _merged(self.option, "flag"), _merged(root, "worldbody")
        if self.compiler.get("coordinate", "local") != "local":
            raise self.compiler.error('has coordinate="global", which MuJoCo has dropped. Save it with MuJoCo 2.3.3.')
        # With autolimits off, MuJoCo refuses a range that doesn't say whether it limits.
        self.compiler.read("angle", "eulerseq", "autolimits", "meshdir", "assetdir", "strippath")
        # For each file, the model that it is a part of. An attached model keeps its own compiler and its own folder.
        self.sources = dict.fromkeys({tag.file for tag in root.walk()}, self)
        apply_defaults(root)

    def entries(self, section: str) -> list[Tag]:
        """A section may be written several times."""
        return [child for tag in self.root.all(section) for child in tag.children]

    def unused(self) -> Iterator[tuple[str, str]]:
        """As `Tag.unused`, with the compilers of the attached models."""
        yield from self.root.unused()
        for source in dict.fromkeys(self.sources.values()):
            yield from source.compiler.unused()

    def compiler_of(self, tag: Tag) -> Tag:
        return self.sources[tag.file].compiler

    def radians(self, tag: Tag) -> float:
        """In each unit of its angles."""
        return math.pi / 180 if choice(self.compiler_of(tag), "angle", "degree", "radian") == "degree" else 1.0

    def asset_file(self, asset: Tag) -> str:
        compiler, file = self.compiler_of(asset), Path(asset.text("file").replace("\\", "/"))
        folder = self.sources[asset.file].root.file.parent / compiler.get("meshdir", compiler.get("assetdir", ""))
        return os.path.abspath(folder / (file.name if compiler.get("strippath") == "true" else file))

    def is_on(self, *flags: str) -> bool:
        """Whether <option> disables none of the flags."""
        return "disable" not in [choice(self.flags, flag, "enable", "disable") for flag in flags]

    def has_passive_forces(self) -> bool:
        """With both springs and dampers off, MuJoCo leaves out all of them."""
        return self.is_on("passive") and (self.is_on("spring") or self.is_on("damper"))

    def number_if_on(self, tag: Tag, key: str, *flags: str) -> float:
        """An attribute that counts as zero when it is missing, or when one of the flags is disabled."""
        value = tag.number(key, 0.0)
        return value if self.is_on(*flags) else 0.0

    def coefficients(self, tag: Tag, key: str, flag: str) -> alg.Vec:
        """Those of the first three powers, in a stiffness or a damping."""
        values = (*tag.numbers(key, (1, 2, 3), ()), *alg.ZERO)[:3]
        return values if self.is_on("passive", flag) else alg.ZERO

    def pose(self, tag: Tag) -> Pose:
        if tag.get("fromto") is not None:
            ends = tag.read("pos", *ORIENTATIONS).numbers("fromto", 6)
            axis = direction(tag, "fromto", alg.sub(ends[:3], ends[3:]))
            return Pose(alg.scale(0.5, alg.add(ends[:3], ends[3:])), turn_onto(axis))
        return Pose(tag.numbers("pos", 3, alg.ZERO), self.orientation(tag))

    def limited(self, tag: Tag, flag: str, key: str) -> tuple[float, float] | None:
        low, high = tag.numbers(key, 2, (0.0, 0.0), huge=True)
        switch = choice(tag, flag, "auto", "true", "false")
        return as_limits(low, high) if low < high and switch != "false" else None

    def orientation(self, tag: Tag) -> alg.Vec:
        written = [key for key in ORIENTATIONS if key in tag.attributes]
        if len(written) > 1:
            raise tag.error(f"has both {written[0]} and {written[1]}. Keep one of them.")
        if written == ["axisangle"]:
            *axis, angle = tag.numbers("axisangle", 4)
            return alg.turn(direction(tag, "axisangle", tuple(axis)), angle * self.radians(tag))
        if written == ["xyaxes"]:
            axes = tag.numbers("xyaxes", 6)
            direction(tag, "area between its xyaxes", alg.cross(axes[:3], axes[3:]))
            return quaternion_of(axes[:3], axes[3:])
        if written == ["zaxis"]:
            return turn_onto(direction(tag, "zaxis", tag.numbers("zaxis", 3)))
        if written != ["euler"]:
            return direction(tag, "quat", tag.numbers("quat", 4)) if written else alg.NO_TURN
        sequence = self.compiler_of(tag).get("eulerseq", "xyz")
        total = alg.NO_TURN
        if len(sequence) != 3 or sequence.strip("xyzXYZ"):
            raise self.compiler_of(tag).error(f'has eulerseq="{sequence}". Write three of x, y, z, X, Y and Z.')
        for letter, angle in zip(sequence, tag.numbers("euler", 3), strict=True):
            turn = alg.turn(alg.IDENTITY["xyz".index(letter.lower())], angle * self.radians(tag))
            # Small letters are axes that move with the frame, and capitals are fixed ones.
            total = alg.compose(total, turn) if letter.islower() else alg.compose(turn, total)
        return total


def choice(tag: Tag, key: str, *choices: str) -> str:
    """An attribute that is one of `choices`, the first by default."""
    if (value := tag.get(key, choices[0])) not in choices:
        raise tag.error(f'has {key}="{value}". {suggest(value, choices)}')
    return value


def _merged(parent: Tag, name: str) -> Tag:
    """Join its children of this name into the first, or give it an empty one."""
    first, *others = parent.all(name) or [Tag(name, {}, parent.file, parent.line).read()]
    for other in others:
        first.attributes |= other.attributes
        first.children += other.children
    parent.children = [child for child in parent.children if child.tag != name] + [first]
    return first


def _expand_includes(root: Tag) -> None:
    """As in MuJoCo, a file may be included only once. That also rules out loops and runaway growth."""
    seen = {root.file.resolve()}
    pending = [root]
    count = 0
    while pending:
        tag = pending.pop()
        waiting = tag.children[::-1]
        tag.children = []
        while waiting:
            child = waiting.pop()
            count += 1
            if count > limits.XML_ELEMENTS:
                raise root.error(f"has over {limits.XML_ELEMENTS:,} elements. Build a model of that size in Python.")
            if child.tag != "include":
                tag.children.append(child)
                continue
            places = [base.parent / child.text("file") for base in (root.file, child.file)]
            if (file := next(filter(os.path.isfile, places), None)) is None:
                raise child.error(f'names "{child.text("file")}", which does not exist. Correct the path.')
            if file.resolve() in seen:
                raise child.error(f"includes {file.name} a second time. Include each file once.")
            seen.add(file.resolve())
            waiting += read_xml(file).children[::-1]
        pending += tag.children
