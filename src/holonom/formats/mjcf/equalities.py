"""MJCF equalities, as joints and constraints."""

import math
from collections.abc import Mapping

from holonom.formats.importing import Importer, Keys
from holonom.formats.mjcf.document import Document, choice
from holonom.formats.mjcf.skeleton import Site, Skeleton, combination, find
from holonom.formats.mjcf.tendons import Tendon
from holonom.formats.xml_files import Tag
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.linalg.pose import Pose
from holonom.names import GROUND

_ROUNDED_AXIS = 2e-3  # rad: 3.14 for π
_ROUNDED_POINT = 1e-3  # of the loop's size
_EXACT = 1e-12


class Equalities:
    def __init__(
        self, document: Document, importer: Importer, skeleton: Skeleton, tendons: Mapping[str, Tendon]
    ) -> None:
        self.document, self.importer, self.skeleton, self.tendons = document, importer, skeleton, tendons
        joints = importer.model.joints
        self._hung_from = {joint.between[1]: name for name, joint in joints.items() if joint.points is None}
        self._aligned: set[str] = set()  # the hinges of plane loops so far

    def read(self) -> None:
        for number, tag in enumerate(self.document.entries("equality"), 1):
            name = tag.read("solref", "solimp").get("name", f"{tag.tag}{number}")
            tendons = {tag.get(key) for key in ("tendon1", "tendon2")} - {None}
            is_known = tag.tag in ("connect", "weld", "joint", "tendon") and tendons <= self.tendons.keys()
            if not self.document.is_on("constraint", "equality"):
                tag.dismiss()
            elif not is_known or choice(tag, "active", "true", "false") == "false":
                self.importer.remark("Equalities left out, since they are not active, or on what is not read", name)
                tag.dismiss()
            else:
                self.importer.remark("Equalities are held rigidly, whatever their solref and solimp", name)
                if tag.tag in ("joint", "tendon"):
                    self.importer.add("constraints", name, tag, self._coupling(tag))
                else:
                    self._add_joint(tag, name)

    def _add_joint(self, tag: Tag, name: str) -> None:
        first, second = self._anchors(tag)
        rigid = tag.tag == "weld" and tag.number("torquescale", 1.0) != 0
        apart = (first.carrier.written @ first.local).inverse() @ second.carrier.written @ second.local
        if rigid and alg.norm(apart.quaternion[1:]) > 1e-9:
            self.importer.remark(
                "Welds hold the orientation that the bodies have as written, which is not their own", name
            )
        keys = {
            "between": [first.body, second.body],
            "points": [first.local.point, self._in_plane(name, first, second)],
        }
        self.importer.add("joints", name, tag, {"type": "fixed" if rigid else "spherical", **keys})

    def _anchors(self, tag: Tag) -> tuple[Site, Site]:
        """The two frames that a connect or a weld makes one."""
        sites, bodies = self.skeleton.sites, self.skeleton.bodies
        if tag.get("site1") is not None:
            return find(tag, "site1", sites), find(tag, "site2", sites)
        first, second = find(tag, "body1", bodies), find(tag, "body2", bodies, "world")
        relative = first.reference.inverse() @ second.reference
        if tag.tag == "connect":
            anchor = Pose(tag.numbers("anchor", 3))
            return Site(first, anchor), Site(second, relative.inverse() @ anchor)
        anchor = Pose(tag.numbers("anchor", 3, alg.ZERO))
        given = tag.numbers("relpose", 7, (0.0,) * 7)
        local = Pose(given[:3], alg.unit(given[3:])) if any(given[3:]) else relative @ anchor
        return Site(first, local), Site(second, anchor)

    def _lineage(self, body: str) -> list[str]:
        """The joints from a body up to the ground, or to a free body."""
        found = []
        while body != GROUND and body in self._hung_from:
            found.append(self._hung_from[body])
            body = self.importer.model.joints[found[-1]].between[0]
        return [*found, f"the root {body}"]

    def _in_plane(self, name: str, first: Site, second: Site) -> Vec:
        """The second's local point. A soft loop forgives a rounding across its plane, but a rigid one would
        lock or stay open. So the hinges of a loop that is all but plane are made parallel, and its ends are put level.
        """
        model = self.importer.model
        ups, downs = self._lineage(first.body), self._lineage(second.body)
        loop = {x: model.joints[x] for x in (*ups[:-1], *downs[:-1]) if (x in ups) != (x in downs)}
        moving = {x: joint for x, joint in loop.items() if not joint.welds}
        hinges = sorted((x for x, joint in moving.items() if joint.turns), key=lambda x: x not in self._aligned)
        if ups[-1] != downs[-1] or not hinges or not all(joint.has_position for joint in moving.values()):
            return second.local.point
        normal = moving[hinges[0]].axis
        axes = {x: _flattened(joint.axis, normal, joint.turns) for x, joint in moving.items()}
        tilts = {x: math.dist(axes[x], joint.axis) for x, joint in moving.items()}
        one, other = (site.carrier.written.moved(site.local.point) for site in (first, second))
        gap, size = alg.dot(normal, alg.sub(one, other)), max(math.dist(joint.at, one) for joint in moving.values())
        if max(tilts.values()) > _ROUNDED_AXIS or abs(gap) > _ROUNDED_POINT * size:
            return second.local.point
        self._aligned.update(hinges)
        if max(tilts.values()) <= _EXACT and abs(gap) <= _EXACT * size:
            return second.local.point
        for joint, axis in axes.items():
            model.update("joints", joint, {"axis": axis})
        moves = f"{name} by {abs(gap):.1g} m and {max(tilts.values()):.1g} rad"
        self.importer.remark("Loops that miss their plane by a rounding were moved into it", moves)
        return second.carrier.written.inverse().moved(alg.add(other, alg.scale(gap, normal)))

    def _coupling(self, tag: Tag) -> Keys:
        """y − y₀ is a polynomial in x − x₀."""
        a = tag.numbers("polycoef", range(1, 6), ())
        a = (*a, *(0.0, 1.0, 0.0, 0.0, 0.0)[len(a) :])
        follower, offset = self._coordinate(tag, f"{tag.tag}1")
        offset += a[0]
        terms = []
        if tag.get(f"{tag.tag}2") is not None:
            leader, reference = self._coordinate(tag, f"{tag.tag}2")
            if tag.tag == "joint" and not any(a[2:]):
                between = [self.skeleton.scalars[tag.text(key)].line.name for key in ("joint2", "joint1")]
                return {"type": "gear", "between": between, "ratio": a[1], "offset": offset - a[1] * reference or None}
            terms = [(a[n], f"({leader} - {reference!r})^{n}") for n in range(1, 5)]
        return {"equation": f"{follower} - {offset!r} - {combination(terms)}"}

    def _coordinate(self, tag: Tag, key: str) -> tuple[str, float]:
        """A joint's position or a tendon's length: its expression, and its value at qpos0."""
        if tag.tag == "joint":
            joint = find(tag, key, self.skeleton.scalars)
            return joint.line.columns[0], joint.reference
        tendon = find(tag, key, self.tendons)
        return tendon.lengths[0], tendon.length_at("reference")


def _flattened(axis: Vec, normal: Vec, turns: bool) -> Vec:
    """The nearest axis that a joint of a plane mechanism can have."""
    along = alg.dot(axis, normal)
    if turns:
        return alg.scale(math.copysign(1.0, along), normal)
    return alg.sub(axis, alg.scale(along, normal))
