"""An MJCF file with its includes put in place, and its defaults and compiler settings at hand."""

import math
import os
from dataclasses import replace

from holonom import limits
from holonom.formats.importing import direction
from holonom.formats.xml_files import Tag, read_xml
from holonom.linalg import algebra as alg
from holonom.linalg.pose import Pose, quaternion_of, turn_onto
from holonom.names import suggest

ACTUATORS = ("general", "motor", "position", "velocity")
_ORIENTATIONS = ("quat", "axisangle", "euler", "xyaxes", "zaxis")
# A shorter list overrides only the start of its default.
_PARTIAL = ("size", "gear", "friction", "gainprm", "biasprm", "polycoef")

Attributes = dict[str, str]


class Document:
    def __init__(self, root: Tag) -> None:
        self.root = root
        _expand_includes(root)
        self.compiler = self.merged("compiler")
        self.option = self.merged("option")
        self.flags = {key: value for tag in self.option.all("flag") for key, value in tag.attributes.items()}
        if self.compiler.get("coordinate", "local") != "local":
            raise self.compiler.error('has coordinate="global", which MuJoCo has dropped. Save it with MuJoCo 2.3.3.')
        self.radians = math.pi / 180 if choice(self.compiler, "angle", "degree", "radian") == "degree" else 1.0
        self._classes: dict[str, dict[str, Attributes]] = {"main": {}}
        pending = [(tag, "main") for tag in root.all("default")]
        for tag, parent in pending:
            name = tag.get("class", "main")
            own = dict(self._classes[parent])
            self._classes[name] = own
            for child in tag.children:
                if child.tag == "default":
                    pending.append((child, name))
                else:
                    kind = "general" if child.tag in ACTUATORS else child.tag
                    own[kind] = _overlay(own.get(kind, {}), child)

    def merged(self, section: str) -> Tag:
        """A section may be written several times."""
        tags = self.root.all(section)
        attributes = {key: value for tag in tags for key, value in tag.attributes.items()}
        return replace(self.root.first(section), attributes=attributes, children=[c for t in tags for c in t.children])

    def with_defaults(self, tag: Tag, inherited: str = "main", kind: str = "") -> Tag:
        if (name := tag.get("class", inherited)) not in self._classes:
            raise tag.error(f'has the class "{name}", which no <default> defines. {suggest(name, self._classes)}')
        return replace(tag, attributes=_overlay(self._classes[name].get(kind or tag.tag, {}), tag))

    def is_on(self, *flags: str) -> bool:
        """Whether <option> disables none of the flags."""
        return all(self.flags.get(flag) != "disable" for flag in flags)

    def number_if_on(self, tag: Tag, key: str, *flags: str) -> float:
        """An attribute that counts as zero when it is missing, or when one of the flags is disabled."""
        value = tag.number(key, 0.0)
        return value if self.is_on(*flags) else 0.0

    def pose(self, tag: Tag) -> Pose:
        if tag.get("fromto") is not None:
            ends = tag.numbers("fromto", 6)
            axis = direction(tag, "fromto", alg.sub(ends[:3], ends[3:]))
            return Pose(alg.scale(0.5, alg.add(ends[:3], ends[3:])), turn_onto(axis))
        return Pose(tag.numbers("pos", 3, alg.ZERO), self._orientation(tag))

    def limited(self, tag: Tag, flag: str, key: str) -> tuple[float, float] | None:
        low, high = tag.numbers(key, 2, (0.0, 0.0))
        switch = choice(tag, flag, "auto", "true", "false")
        return (low, high) if low < high and switch != "false" else None

    def _orientation(self, tag: Tag) -> alg.Vec:
        written = [key for key in _ORIENTATIONS if key in tag.attributes]
        if len(written) > 1:
            raise tag.error(f"has both {written[0]} and {written[1]}. Keep one of them.")
        if written == ["axisangle"]:
            *axis, angle = tag.numbers("axisangle", 4)
            return alg.turn(direction(tag, "axisangle", tuple(axis)), angle * self.radians)
        if written == ["xyaxes"]:
            axes = tag.numbers("xyaxes", 6)
            direction(tag, "area between its xyaxes", alg.cross(axes[:3], axes[3:]))
            return quaternion_of(axes[:3], axes[3:])
        if written == ["zaxis"]:
            return turn_onto(direction(tag, "zaxis", tag.numbers("zaxis", 3)))
        if written != ["euler"]:
            return direction(tag, "quat", tag.numbers("quat", 4)) if written else alg.NO_TURN
        sequence = self.compiler.get("eulerseq", "xyz")
        total = alg.NO_TURN
        if len(sequence) != 3 or sequence.strip("xyzXYZ"):
            raise self.compiler.error(f'has eulerseq="{sequence}". Write three of x, y, z, X, Y and Z.')
        for letter, angle in zip(sequence, tag.numbers("euler", 3), strict=True):
            turn = alg.turn(alg.IDENTITY["xyz".index(letter.lower())], angle * self.radians)
            # Small letters are axes that move with the frame, and capitals are fixed ones.
            total = alg.compose(total, turn) if letter.islower() else alg.compose(turn, total)
        return total


def choice(tag: Tag, key: str, *choices: str) -> str:
    """An attribute that is one of `choices`, the first by default."""
    if (value := tag.get(key, choices[0])) not in choices:
        raise tag.error(f'has {key}="{value}". {suggest(value, choices)}')
    return value


def _overlay(defaults: Attributes, tag: Tag) -> Attributes:
    own = _as_general(defaults, tag) if tag.tag in ACTUATORS[1:] else dict(tag.attributes)
    for key in _PARTIAL:
        if key in own and key in defaults:
            own[key] = " ".join(own[key].split() + defaults[key].split()[len(own[key].split()) :])
    dropped = _ORIENTATIONS if own.keys() & set(_ORIENTATIONS) else ()
    return {key: value for key, value in defaults.items() if key not in dropped} | own


def _as_general(defaults: Attributes, tag: Tag) -> Attributes:
    """A motor or a servo is short for a general actuator's gain and bias, and they all share one set of defaults."""
    before = replace(tag, attributes=defaults)
    gain = before.numbers("gainprm", range(1, 11), (1.0,))[0]
    bias: tuple[float, ...] = (*before.numbers("biasprm", range(1, 11), ()), 0.0, 0.0, 0.0)
    if tag.tag == "motor":
        gain, bias = 1.0, (0.0, 0.0, 0.0)
    elif tag.tag == "position":
        gain = tag.number("kp", gain)
        bias = (bias[0], -gain, tag.number("dampratio", -tag.number("kv", -bias[2])))
    else:
        gain = tag.number("kv", gain)
        bias = (0.0, 0.0, -gain)
    general = {"gaintype": "fixed", "biastype": "affine", "gainprm": repr(gain), "biasprm": " ".join(map(repr, bias))}
    return tag.attributes | general | {"dyntype": "filterexact" if tag.number("timeconst", 0.0) else "none"}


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
