"""MJCF tendons. A fixed one is a sum of joints' positions, and a spatial one a sum of the lengths of springs."""

import itertools
import math
from functools import cached_property

from holonom.formats.importing import Importer, Keys
from holonom.formats.mjcf.document import Document
from holonom.formats.mjcf.skeleton import Line, Site, Skeleton, clamped, combination, find, lengths, restoring
from holonom.formats.xml_files import NO_LIMIT, Tag

Branch = tuple[float, list[Site]]  # what its length counts for, and its path


class Tendon:
    def __init__(self, tag: Tag, name: str, importer: Importer, skeleton: Skeleton) -> None:
        self.tag, self.name, self.importer = tag, name, importer
        self.limits: tuple[float, float] | None = None
        self.joints = [(x.number("coef"), find(x, "joint", skeleton.scalars)) for x in tag.all("joint")]
        self.branches: list[Branch] = [(1.0, [])]
        for child in tag.children:
            if child.tag == "site":
                self.branches[-1][1].append(find(child.read(), "site", skeleton.sites))
            elif child.tag == "pulley":
                if (divisor := child.read().number("divisor")) <= 0:
                    raise child.error("needs a divisor above zero. Write the number of its branches.")
                self.branches.append((1 / divisor, []))
        # A branch that lies on one body has a length that never changes.
        rigid = [branch for branch in self.branches if len({site.body for site in branch[1]}) < 2]
        self.moving = [branch for branch in self.branches if branch not in rigid]
        self.constant = sum(share * _length(path, "reference") for share, path in rigid)

    @cached_property
    def lines(self) -> list[tuple[float, Line]]:
        """The springs are added when they are first needed, so a tendon that is only drawn costs nothing."""
        found = [(k, joint.line) for k, joint in self.joints]
        for share, path in self.moving:
            keys = {"type": "spring", **_path_keys(path), "tension": 0.0}
            found.append((share, Line(self.importer.add("forces", self.name, self.tag, keys, False), is_joint=False)))
        return found

    @property
    def lengths(self) -> tuple[str, str]:
        """The expressions of its length and of its rate."""
        length, rate = lengths(self.lines)
        return f"({length} + {self.constant!r})" if self.constant else length, rate

    def length_at(self, configuration: str) -> float:
        """At "reference" or "relaxed"."""
        of_joints = sum(k * (x.rest if configuration == "relaxed" else x.reference) for k, x in self.joints)
        return of_joints + sum(share * _length(path, configuration) for share, path in self.branches)


def read_tendons(document: Document, importer: Importer, skeleton: Skeleton) -> dict[str, Tendon]:
    tendons = {}
    for number, tag in enumerate(document.entries("tendon"), 1):
        if tag.tag not in ("fixed", "spatial"):
            continue
        name = tag.read().get("name", f"tendon{number}")
        if any(child.tag == "geom" for child in tag.children):
            importer.remark("Tendons left out, since they wrap around a geom", name)
            tag.dismiss()
            continue
        tendons[name] = tendon = Tendon(tag, name, importer, skeleton)
        _add_spring(document, skeleton, tendon)
        tendon.limits = document.limited(tag, "limited", "range")
        if tendon.limits is not None and document.is_on("constraint", "limit"):
            _add_rope(tendon, *tendon.limits)
        for key in ("frictionloss", "armature"):
            if tag.number(key, 0.0):
                importer.remark(f"Not honoured on tendons is {key}", name)
    return tendons


def _add_spring(document: Document, skeleton: Skeleton, tendon: Tendon) -> None:
    stiffness = document.coefficients(tendon.tag, "stiffness", "spring")
    damping = document.coefficients(tendon.tag, "damping", "damper")
    rest = tendon.tag.numbers("springlength", (1, 2), (-1.0,))
    if not any((*stiffness, *damping)):
        return
    if set(rest) == {-1}:
        rest = (tendon.length_at("relaxed"),)
    is_one_spring = [share for share, _ in tendon.moving] == [1.0] and not tendon.constant
    if is_one_spring and rest[0] == rest[-1] >= 0:
        keys = {"stiffness": stiffness[0], "damping": damping[0], "rest_length": rest[0]}
        skeleton.model.update("forces", tendon.lines[0][1].name, keys)
        stiffness, damping = (0.0, *stiffness[1:]), (0.0, *damping[1:])
    length, rate = tendon.lengths
    if terms := restoring(stiffness, f"({length} - {clamped(length, (rest[0], rest[-1]))})", damping, rate):
        for k, line in tendon.lines:
            skeleton.passive.setdefault(line, []).append((k, combination(terms)))


def _add_rope(tendon: Tendon, low: float, high: float) -> None:
    if len(tendon.moving) != 1:
        tendon.importer.remark("The range of a tendon is not honoured where it is fixed or has branches", tendon.name)
        return
    ((share, path),) = tendon.moving
    low, high = ((limit - tendon.constant) / share for limit in (low, high))
    keys = {
        "type": "rope",
        **_path_keys(path),
        "max_length": min(high, NO_LIMIT),
        "min_length": low if low > 0 else None,
    }
    tendon.importer.add("joints", f"{tendon.name}_limit", tendon.tag, keys, own_name=False)


def _path_keys(path: list[Site]) -> Keys:
    first, *eyelets, last = path
    over = [{"on": site.body, "point": site.local.point} for site in eyelets]
    keys: Keys = {"between": [first.body, last.body], "points": [first.local.point, last.local.point]}
    return keys | ({"over": over} if over else {})


def _length(path: list[Site], configuration: str) -> float:
    points = [getattr(site.carrier, configuration).moved(site.local.point) for site in path]
    return sum(itertools.starmap(math.dist, itertools.pairwise(points)))
