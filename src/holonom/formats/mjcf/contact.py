"""Which MJCF geoms collide, and with what friction.

Holonom gives two shapes the lesser of their frictions, and keeps joined bodies apart. MuJoCo goes by masks, priorities,
the greater friction and the tree. So a rule is written for each pair on which the two would differ.
"""

import itertools
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from holonom.formats.importing import Importer, Keys, mass_keys
from holonom.formats.mjcf.document import Document
from holonom.formats.mjcf.geoms import NO_MASS, Geoms
from holonom.formats.mjcf.skeleton import Carrier, Skeleton, find
from holonom.formats.xml_files import Tag
from holonom.linalg import algebra as alg
from holonom.linalg.pose import Pose
from holonom.names import GROUND

_MOST_RULES = 200_000
_SOFTNESS = ("solref", "solimp", "solmix", "solreffriction", "margin", "gap")
Verdict = float | None  # the friction between two geoms, or None if they don't collide


class Surface(NamedTuple):
    contype: int  # MuJoCo's bit masks
    conaffinity: int
    priority: int
    is_rough: bool  # condim is above 1
    friction: float

    @property
    def own_friction(self) -> float:
        return self.friction if self.is_rough else 0.0

    def against(self, other: "Surface") -> Verdict:
        if not (self.contype & other.conaffinity or self.conaffinity & other.contype):
            return None
        if self.priority != other.priority:
            return max(self, other, key=lambda surface: surface.priority).own_friction
        return max(self.friction, other.friction) if self.is_rough or other.is_rough else 0.0


class Owner(NamedTuple):
    """A body or a plane of the model."""

    name: str
    body: str  # of the file
    carrier: Carrier
    surfaces: list[Surface]  # of its shapes, in their order


class Surfaces:
    def __init__(self, document: Document, importer: Importer, geoms: Geoms) -> None:
        self.document, self.importer, self.geoms = document, importer, geoms
        self.owners: dict[str, Owner] = {}
        self.excluded: set[frozenset[str]] = set()  # pairs of the file's bodies
        self._is_on = document.is_on("contact", "constraint")
        self._filters_parents = document.is_on("filterparent")
        self._pairs = [tag.read("name") for tag in document.entries("contact") if tag.tag == "pair"]
        self._paired = {tag.text(key) for tag in self._pairs for key in ("geom1", "geom2")}
        self._places: dict[str, tuple[Owner, int] | None] = {}  # of each named geom. None if it was left out
        self._fixed: list[tuple[Tag, Pose, str, Carrier]] = []  # they wait until it is known that they can be touched

    def collides(self, geom: Tag) -> bool:
        masks = [geom.number(key, 1.0) for key in ("contype", "conaffinity")]
        return any(masks) or geom.get("name") in self._paired

    def add(self, geom: Tag, offset: Pose, body: str, carrier: Carrier, place: int | None) -> None:
        """`place` is that of its shape in its body's list, if it has one."""
        geom.read("friction", "condim", "priority", *_SOFTNESS)
        self._places[geom.get("name", "")] = None
        is_apart = carrier.name == GROUND or self.geoms.kind(geom) == "plane"
        if self.collides(geom) and self._is_on and is_apart:
            self._fixed.append((geom, carrier.written @ offset @ self.document.pose(geom), body, carrier))
        elif self._is_on and place is not None:
            self._add_surface(geom, carrier.name, body, carrier)
        elif is_apart:
            geom.dismiss()  # nothing can touch it

    def finish(self, skeleton: Skeleton) -> None:
        for tag in self.document.entries("contact"):
            if tag.tag == "exclude":
                bodies = [tag.read("name").text(key) for key in ("body1", "body2")]
                self.excluded.add(frozenset(bodies))
                if unknown := [name for name in bodies if name not in skeleton.bodies]:
                    self.importer.remark("<exclude> names bodies that the model lacks", unknown[0])
        if not self.owners:
            for tag in (*self._pairs, *(geom for geom, *_ in self._fixed)):
                tag.dismiss()
            return
        for number, (geom, pose, body, carrier) in enumerate(self._fixed, 1):
            self._add_fixed(geom, pose, geom.get("name", f"world{number}"), body, carrier)
        for owner in self.owners.values():
            self._state_frictions(owner)
        rules = list(itertools.islice(self._rules(skeleton), _MOST_RULES + 1))
        if len(rules) > _MOST_RULES:
            raise self.document.root.error("would need a rule for too many pairs of geoms. Give them one friction.")
        self.importer.model.set_contact(pairs=[*rules, *self._explicit_rules()] or None)
        self.importer.remark(
            "Contact is hard, with sliding friction only and no bounce, whatever is set in",
            "solref, solimp, solmix, margin, gap and a condim above 3",
        )

    def _add_surface(self, geom: Tag, name: str, body: str, carrier: Carrier) -> None:
        contype, conaffinity, priority = (
            geom.number(*x) for x in (("contype", 1), ("conaffinity", 1), ("priority", 0))
        )
        friction = geom.numbers("friction", (1, 2, 3), (1.0,))[0]
        owner = self.owners.setdefault(name, Owner(name, body, carrier, []))
        self._places[geom.get("name", "")] = (owner, len(owner.surfaces))
        owner.surfaces.append(
            Surface(int(contype), int(conaffinity), int(priority), geom.number("condim", 3) > 1, friction)
        )

    def _add_fixed(self, geom: Tag, pose: Pose, wanted: str, body: str, carrier: Carrier) -> None:
        add = self.importer.add
        geom.read("mass", "density")
        if self.geoms.kind(geom) == "plane":
            geom.read("size")  # a plane has no end, whatever is drawn of it
            name = add("planes", wanted, geom, {"normal": pose.turned(alg.IDENTITY[2]), "point": pose.point})
            self._add_surface(geom, name, body, carrier)
        elif shape := self.geoms.shape(geom, pose, wanted, is_fixed=True):
            name = add("bodies", wanted, geom, mass_keys(NO_MASS) | {"shape": shape})
            self._add_surface(geom, name, body, carrier)
            add("joints", name, geom, {"type": "fixed", "between": [GROUND, name]}, own_name=False)

    def _state_frictions(self, owner: Owner) -> None:
        """A body has that of its roughest geom, and a smoother geom its own."""
        model, frictions = self.importer.model, [surface.own_friction for surface in owner.surfaces]
        keys: Keys = {"friction": max(frictions)}
        if len(set(frictions)) > 1:
            shapes = zip(model.bodies[owner.name].shape, frictions, strict=True)
            keys["shape"] = [x.stated() | {"friction": own if own < keys["friction"] else None} for x, own in shapes]
        model.update("planes" if owner.name in model.planes else "bodies", owner.name, keys)

    def _rules(self, skeleton: Skeleton) -> Iterator[Keys]:
        """Like owners are judged together, so that a thousand like boxes cost no more than two."""
        joined, special = self._joined(skeleton), set[frozenset[str]]()
        by_body, by_weld, by_surfaces = (dict[object, list[Owner]]() for _ in range(3))
        for owner in self.owners.values():
            by_body.setdefault(owner.body, []).append(owner)
            by_weld.setdefault(_cluster(owner.carrier), []).append(owner)
            by_surfaces.setdefault(tuple(owner.surfaces), []).append(owner)
        sides = [[by_weld.get(name, []) for name in sorted(pair)] for pair in sorted(joined, key=sorted)]
        sides += [[by_body.get(name, []) for name in sorted(pair)] for pair in sorted(self.excluded, key=sorted)]
        for one, other in (pair for side in sides for pair in itertools.product(side[0], side[-1])):
            if frozenset((one.name, other.name)) not in special:
                special.add(frozenset((one.name, other.name)))
                yield from self._rules_between(one, other, joined)
        for (first, ones), (second, others) in itertools.combinations_with_replacement(by_surfaces.items(), 2):
            if all(_is_plain(a, b) for a in set(ones[0].surfaces) for b in set(others[0].surfaces)):
                continue
            for one, other in itertools.combinations(ones, 2) if first == second else itertools.product(ones, others):
                if frozenset((one.name, other.name)) not in special:
                    yield from self._rules_between(one, other, joined)

    def _joined(self, skeleton: Skeleton) -> set[frozenset[str]]:
        """The pairs of rigid clusters that Holonom keeps apart: those that a joint connects, unless to the ground."""
        carriers = {carrier.name: carrier for carrier in skeleton.bodies.values()}
        parents = {
            joint.between[1]: joint.between[0] for joint in self.importer.model.joints.values() if not joint.points
        }
        found = set()
        for joint in self.importer.model.joints.values():
            first, second = joint.between
            while first not in carriers:  # a link between two joints of one body
                first = parents.get(first, GROUND)
            if first != GROUND and second != GROUND and second in carriers:
                found.add(frozenset(_cluster(carriers[name]) for name in (first, second)))
        return {pair for pair in found if len(pair) == 2}

    def _rules_between(self, one: Owner, other: Owner, joined: set[frozenset[str]]) -> Iterator[Keys]:
        """One for the two as a whole if that helps, and one for each pair of their shapes that it doesn't suit."""
        a, b = one.carrier, other.carrier
        if _cluster(a) == _cluster(b):
            return
        is_family = GROUND not in (a.weld, b.weld) and (a.parent_weld == b.weld or b.parent_weld == a.weld)
        is_filtered = (is_family and self._filters_parents) or frozenset((one.body, other.body)) in self.excluded
        planes = self.importer.model.planes  # no joint exempts those
        is_joined = frozenset((_cluster(a), _cluster(b))) in joined and not (one.name in planes or other.name in planes)
        pairs = list(itertools.product(enumerate(one.surfaces), enumerate(other.surfaces)))
        wanted = {(i, j): None if is_filtered else x.against(y) for (i, x), (j, y) in pairs}
        given = {(i, j): None if is_joined else min(x.own_friction, y.own_friction) for (i, x), (j, y) in pairs}
        ((commonest, count),) = Counter(wanted.values()).most_common(1)
        between = {"between": [one.name, other.name]}
        if count > sum(wanted[pair] == given[pair] for pair in wanted):
            yield between | _keys_of(commonest, is_joined)
            given, is_joined = dict.fromkeys(wanted, commonest), commonest is None
        for pair, verdict in wanted.items():
            if verdict != given[pair]:
                yield between | {"shapes": pair} | _keys_of(verdict, is_joined)

    def _explicit_rules(self) -> Iterator[Keys]:
        """A <pair> has its own friction, and passes every filter."""
        for tag in self._pairs:
            first, second = (find(tag.read(*_SOFTNESS), key, self._places) for key in ("geom1", "geom2"))
            along, across, *_ = (*tag.numbers("friction", range(1, 6), ()), 1.0, 1.0)
            friction = along if tag.number("condim", 3.0) > 1 else 0.0
            label = tag.get("name", f"{tag.text('geom1')} with {tag.text('geom2')}")
            if first is None or second is None:
                self.importer.remark("Contact pairs left out, since a geom of theirs is", label)
                continue
            if friction and across != along:
                self.importer.remark("Friction is the same in every direction, and is the first of its numbers", label)
            between = [first[0].name, second[0].name]
            yield {"between": between, "shapes": (first[1], second[1])} | _keys_of(friction, is_kept_apart=True)


def _cluster(carrier: Carrier) -> str:
    """What it is rigid with in the model, where a mocap body is fixed."""
    return carrier.weld if carrier.speeds else GROUND


def _is_plain(one: Surface, other: Surface) -> bool:
    return one.against(other) == min(one.own_friction, other.own_friction)


def _keys_of(verdict: Verdict, is_kept_apart: bool) -> Keys:
    if verdict is None:
        return {"collide": False}
    return {"friction": verdict, "collide": True} if is_kept_apart else {"friction": verdict}
