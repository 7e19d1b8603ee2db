"""What the URDF and MJCF readers share: the model being built, its names, and the list of what was not honoured."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from holonom.errors import InputError
from holonom.formats.xml_files import Tag
from holonom.linalg import algebra as alg
from holonom.linalg.pose import Pose
from holonom.model.inertia import MassProperties
from holonom.model.model import Model
from holonom.names import RESERVED, listing

Keys = dict[str, Any]  # a part's keys as a TOML file would give them, which the model then checks


class Importer:
    def __init__(self, name: str) -> None:
        self.model = Model(name, gravity=[0, 0, -9.81])
        self._remarks: dict[str, dict[str, None]] = {}
        self._tables_of: dict[str, set[str]] = {}

    def remark(self, what: str, part: str) -> None:
        """Note something that was not honoured. Parts with the same remark share one note."""
        self._remarks.setdefault(what, {})[part] = None

    def finish(self, unused: Iterable[tuple[str, str]], looks: Collection[str]) -> Model:
        """`unused` is as `Tag.unused` gives it. `looks` holds the elements, and each "element attribute" or
        "* attribute", that have no bearing on the motion. They are named too, but give no warning by themselves.
        """
        self.model.notes += [f"{what}: {listing(parts, 30)}." for what, parts in self._remarks.items()]
        found = dict.fromkeys(entry for entry in unused if not entry[1].startswith(("xmlns", "xsi:")))
        harmless = [(tag, key) for tag, key in found if any(x in looks for x in (tag, f"{tag} {key}", f"* {key}"))]
        others = [entry for entry in found if entry not in harmless]
        sentences = [f"Not used: {_named(others)}."] if others else []
        sentences += [f"Not used, with no bearing on the motion: {_named(harmless)}."] if harmless else []
        if sentences:
            self.model.notes.append(" ".join(sentences))
            self.model._told = frozenset(() if others else sentences)
        self.model._imported = frozenset(self.model.bodies)
        return self.model

    def add(self, table: str, wanted: str, tag: Tag, keys: Keys, own_name: bool = True) -> str:
        """Add a part under the wanted name, or under the nearest free one."""
        name = wanted
        count = 1
        while name.lower() in RESERVED or not self._is_free(name, table):
            count += 1
            name = f"{wanted}_{count}"
        if name != wanted and own_name:
            self.remark("Renamed, since the name is reserved or taken", f"{wanted} to {name}")
        self._tables_of.setdefault(name, set()).add(table)
        try:
            return self.model.add(table, name, keys)
        except InputError as error:
            raise tag.error(f"can't be used: {error}") from None

    def _is_free(self, name: str, table: str) -> bool:
        """Only a joint and a body may share a name."""
        return all({table, other} == {"joints", "bodies"} for other in self._tables_of.get(name, ()))


def _named(unused: Iterable[tuple[str, str]]) -> str:
    """As in "<geom> margin, solref; <light>, <camera>"."""
    attributes: dict[str, list[str]] = {}
    elements = []
    for tag, key in unused:
        if key:
            attributes.setdefault(tag, []).append(key)
        else:
            elements.append(f"<{tag}>")
    groups = [f"<{tag}> {listing(keys, 40)}" for tag, keys in attributes.items()]
    return "; ".join([*groups, listing(elements, 60)] if elements else groups)


def pose_keys(pose: Pose) -> Keys:
    """The keys that place a body or a shape, without those that would say nothing."""
    turned = any(abs(x) > 1e-16 for x in pose.quaternion[1:])
    return {
        "position": alg.tidy(pose.point) if any(pose.point) else None,
        "quaternion": pose.quaternion if turned else None,
    }


def shape_keys(pose: Pose, **keys: object) -> Keys:
    return {key: value for key, value in (keys | pose_keys(pose)).items() if value is not None}


def mass_keys(properties: MassProperties) -> Keys:
    mass, center, inertia = properties
    rows = [[(inertia[i][j] + inertia[j][i]) / 2 for j in range(3)] for i in range(3)]
    diagonal = not (rows[0][1] or rows[0][2] or rows[1][2])
    moments = [rows[i][i] for i in range(3)] if diagonal else rows
    keys = {"mass": mass, "center_of_mass": center if any(center) else None, "inertia": moments}
    # Real robot files have such links, and work as long as the robot as a whole resists every motion.
    return keys | {"check_inertia": False if np.linalg.eigvalsh(rows)[0] < 0 else None}


def direction(tag: Tag, key: str, values: alg.Vec) -> alg.Vec:
    if alg.norm(values) < 1e-100:
        raise tag.error(f"has a zero {key}, which gives no direction. Make an entry other than zero.")
    return alg.unit(values)
