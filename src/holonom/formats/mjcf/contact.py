"""Which MJCF geoms collide, and with what friction."""

import itertools
from typing import NamedTuple

from holonom.formats.importing import Importer, Keys, mass_keys
from holonom.formats.mjcf.document import Document
from holonom.formats.mjcf.geoms import NO_MASS, Geoms
from holonom.formats.xml_files import Tag
from holonom.linalg import algebra as alg
from holonom.linalg.pose import Pose
from holonom.names import GROUND

_MOST_PAIRS = 200_000


class _Surface(NamedTuple):
    contype: int  # MuJoCo's bit masks
    conaffinity: int
    friction: float

    def meets(self, other: "_Surface") -> bool:
        return bool(self.contype & other.conaffinity or self.conaffinity & other.contype)


def _surface_of(geom: Tag) -> _Surface:
    friction = geom.numbers("friction", (1, 2, 3), (1.0,))[0]
    if geom.number("condim", 3.0) <= 1:
        friction = 0.0
    return _Surface(int(geom.number("contype", 1.0)), int(geom.number("conaffinity", 1.0)), friction)


class Surfaces:
    """Holonom decides by bodies, so each body takes the masks of all its geoms, and the friction of its roughest."""

    def __init__(self, document: Document, importer: Importer, geoms: Geoms) -> None:
        self.document = document
        self.importer = importer
        self.geoms = geoms
        self._owners: dict[str, _Surface] = {}  # by the name of a body or a plane
        self._fixed: list[tuple[Tag, Pose]] = []  # geoms that wait until it is known that something can touch them

    def add(self, geom: Tag, offset: Pose, body: str, pose: Pose) -> None:
        if not self.document.is_on("contact", "constraint"):
            return
        surface = _surface_of(geom)
        if not (surface.contype or surface.conaffinity):
            return
        if body == GROUND or self.geoms.kind(geom) == "plane":
            self._fixed.append((geom, pose @ offset @ self.document.pose(geom)))
        else:
            self._merge(body, geom)

    def finish(self, bodies: dict[str, str]) -> None:
        """`bodies` gives the model's name for each of the file's."""
        model = self.importer.model
        section = self.document.merged("contact")
        if self._owners:
            for number, (geom, pose) in enumerate(self._fixed, 1):
                self._add_fixed(geom, pose, geom.get("name", f"world{number}"))
        for pair in section.all("pair"):
            self.importer.remark("Explicit contact pairs are not honoured", pair.get("name", f"line {pair.line}"))
        if not self._owners:
            return
        rules = self._pair_rules(section, bodies)
        for name, surface in self._owners.items():
            model.update("planes" if name in model.planes else "bodies", name, {"friction": surface.friction})
        model.set_contact(pairs=rules or None)
        self.importer.remark(
            "Contact is hard, with sliding friction only and no bounce, whatever is set in",
            "solref, solimp, margin and condim",
        )

    def _pair_rules(self, section: Tag, bodies: dict[str, str]) -> list[Keys]:
        """A rule for each pair that doesn't collide, or whose two frictions differ."""
        excluded = {
            frozenset(bodies.get(tag.text(key)) for key in ("body1", "body2")) for tag in section.all("exclude")
        }
        first, *others = set(self._owners.values())
        if not others and not excluded and first.meets(first):
            return []
        rules: list[Keys] = []
        for (a, one), (b, other) in itertools.combinations(self._owners.items(), 2):
            if not one.meets(other) or frozenset((a, b)) in excluded:
                rules.append({"between": [a, b], "collide": False})
            elif one.friction != other.friction:
                rules.append({"between": [a, b], "friction": max(one.friction, other.friction)})
            if len(rules) > _MOST_PAIRS:
                raise section.error("would need a rule for too many pairs of bodies. Give the geoms one friction.")
        return rules

    def _merge(self, name: str, geom: Tag) -> None:
        new = _surface_of(geom)
        old = self._owners.get(name, _Surface(0, 0, 0.0))
        self._owners[name] = _Surface(
            new.contype | old.contype, new.conaffinity | old.conaffinity, max(new.friction, old.friction)
        )

    def _fixed_shape(self, geom: Tag, pose: Pose, name: str) -> Keys:
        if self.geoms.kind(geom) == "hfield":
            return self.geoms.terrain(geom, pose)
        return self.geoms.shape(geom, pose, name)

    def _add_fixed(self, geom: Tag, pose: Pose, wanted: str) -> None:
        add = self.importer.add
        if self.geoms.kind(geom) == "plane":
            name = add("planes", wanted, geom, {"normal": pose.turned(alg.IDENTITY[2]), "point": pose.point})
            self._merge(name, geom)
        elif shape := self._fixed_shape(geom, pose, wanted):
            name = add("bodies", wanted, geom, mass_keys(NO_MASS) | {"shape": shape})
            self._merge(name, geom)
            add("joints", name, geom, {"type": "fixed", "between": [GROUND, name]}, own_name=False)
        else:
            self.importer.remark("Geoms left out, since their shapes can't be read", wanted)
