"""An imported MJCF file as release 0.1 had it, whose snapshots hold the hash of that. It decided contact by bodies."""

import itertools
from typing import TYPE_CHECKING, NamedTuple

from holonom.model import parts

if TYPE_CHECKING:
    from holonom.model.model import Model


class ReleasedOwner(NamedTuple):
    """A body or a plane, with the masks of all its geoms and the friction of its roughest."""

    name: str
    contype: int
    conaffinity: int
    friction: float

    def meets(self, other: "ReleasedOwner") -> bool:
        return bool(self.contype & other.conaffinity or self.conaffinity & other.contype)


class Released(NamedTuple):
    owners: tuple[ReleasedOwner, ...]
    excluded: frozenset[frozenset[str]]
    pairs: tuple[parts.Pair, ...]  # as they are imported today
    differs: bool  # the file has something else that is now read in another way, so that the hash can't be found


def as_in_release_0_1(model: "Model") -> "Model":
    """With whatever the user has changed since the import."""
    if (released := model._released) is None:
        return model
    twin = model.copy()
    twin._tables["sensors"] = {}
    for owner in released.owners:
        if (body := model.bodies.get(owner.name)) is not None:
            twin._restate("bodies", owner.name, {"shape": [x.stated() | {"friction": None} for x in body.shape]})
    if model.contact is not None and model.contact.pairs == released.pairs:
        rules: list[dict[str, object]] = []
        for one, other in itertools.combinations(released.owners, 2):
            between = [one.name, other.name]
            if not one.meets(other) or frozenset(between) in released.excluded:
                rules.append({"between": between, "collide": False})
            elif one.friction != other.friction:
                rules.append({"between": between, "friction": max(one.friction, other.friction)})
        twin.set_contact(pairs=rules or None)
    return twin
