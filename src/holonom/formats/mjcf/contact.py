"""Which MJCF geoms collide, and with what friction."""

import itertools
from typing import Any

from holonom.formats.importing import Importer, mass_keys
from holonom.formats.mjcf.document import Document
from holonom.formats.mjcf.geoms import NO_MASS, Geoms
from holonom.formats.xml_files import Tag
from holonom.linalg import algebra as alg
from holonom.linalg.pose import Pose
from holonom.model.names import GROUND

_MOST_PAIRS = 200_000


class Surfaces:
    """Holonom decides by bodies, so each body takes the masks of all its geoms, and the friction of its roughest."""

    def __init__(self, document: Document, importer: Importer, geoms: Geoms) -> None:
        self.document, self.importer, self.geoms = document, importer, geoms
        self._owners: dict[str, tuple[int, int, float]] = {}
        self._fixed: list[tuple[Tag, Pose]] = []

    def add(self, geom: Tag, offset: Pose, body: str, pose: Pose) -> None:
        if not self.document.is_on("contact", "constraint") or not any(self._surface(geom)[:2]):
            return
        if body == GROUND or self.geoms.kind(geom) == "plane":
            self._fixed.append((geom, pose @ offset @ self.document.pose(geom)))
        else:
            self._merge(body, geom)

    def finish(self, bodies: dict[str, str]) -> None:
        model, section, moving = self.importer.model, self.document.merged("contact"), bool(self._owners)
        for number, (geom, pose) in enumerate(self._fixed if moving else (), 1):
            self._add_fixed(geom, pose, geom.get("name", f"world{number}"))
        for pair in section.all("pair"):
            self.importer.remark("Explicit contact pairs are not honoured", pair.get("name", f"line {pair.line}"))
        if not moving:
            return
        excluded = {
            frozenset(bodies.get(tag.text(key)) for key in ("body1", "body2")) for tag in section.all("exclude")
        }
        pairs: list[dict[str, Any]] = []
        uniform = len(set(self._owners.values())) == 1 and not excluded
        for (a, one), (b, other) in itertools.combinations(
            () if uniform and self._touch_themselves() else self._owners.items(), 2
        ):
            if not (one[0] & other[1] or one[1] & other[0]) or frozenset((a, b)) in excluded:
                pairs.append({"between": [a, b], "collide": False})
            elif one[2] != other[2]:
                pairs.append({"between": [a, b], "friction": max(one[2], other[2])})
            if len(pairs) > _MOST_PAIRS:
                raise section.error("would need a rule for too many pairs of bodies. Give the geoms one friction.")
        for name, (_, _, friction) in self._owners.items():
            model.update("planes" if name in model.planes else "bodies", name, {"friction": friction})
        model.set_contact(pairs=pairs or None)
        self.importer.remark(
            "Contact is hard, with sliding friction only and no bounce, whatever is set in",
            "solref, solimp, margin and condim",
        )

    def _touch_themselves(self) -> bool:
        kind, affinity, _ = next(iter(self._owners.values()))
        return bool(kind & affinity)

    def _surface(self, geom: Tag) -> tuple[int, int, float]:
        friction = geom.numbers("friction", (1, 2, 3), (1.0,))[0] * (geom.number("condim", 3.0) > 1)
        return int(geom.number("contype", 1.0)), int(geom.number("conaffinity", 1.0)), friction

    def _merge(self, name: str, geom: Tag) -> None:
        new, old = self._surface(geom), self._owners.get(name, (0, 0, 0.0))
        self._owners[name] = (new[0] | old[0], new[1] | old[1], max(new[2], old[2]))

    def _add_fixed(self, geom: Tag, pose: Pose, wanted: str) -> None:
        add = self.importer.add
        if self.geoms.kind(geom) == "plane":
            self._merge(
                add("planes", wanted, geom, {"normal": pose.turned(alg.IDENTITY[2]), "point": pose.point}), geom
            )
        elif shape := self.geoms.shape(geom, pose, wanted):
            self._merge(name := add("bodies", wanted, geom, mass_keys(NO_MASS) | {"shape": shape}), geom)
            add("joints", name, geom, {"type": "fixed", "between": [GROUND, name]}, own_name=False)
        else:
            self.importer.remark("Height fields and other such geoms are left out", wanted)
