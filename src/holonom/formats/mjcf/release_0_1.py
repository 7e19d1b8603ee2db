"""What a snapshot that release 0.1 wrote of an MJCF file needs, to be matched with the model that is read today."""

from holonom.formats.mjcf.contact import Surfaces
from holonom.formats.mjcf.document import Document
from holonom.formats.mjcf.skeleton import Skeleton
from holonom.model.released import Released, ReleasedOwner

# Release 0.1 left these out, or read them in another way, so it made another model of a file that has any.
_ELEMENTS = {"pair", "spatial", "connect", "weld", "intvelocity", "damper", "cylinder", "hfield"}
_ATTRIBUTES = {"gravcomp", "inheritrange", "springdamper", "vertex", "refpos", "refquat", "tendon1", "mpos", "mquat"}
_VALUES = {("type", "ball"), ("type", "ellipsoid"), ("gaintype", "affine")}
_VALUES |= {("dyntype", kind) for kind in ("integrator", "filter", "filterexact")}


def as_released(document: Document, surfaces: Surfaces, skeleton: Skeleton) -> Released:
    model, owners = skeleton.model, []
    for owner in surfaces.owners.values():
        contype = conaffinity = 0
        for surface in owner.surfaces:
            contype |= surface.contype
            conaffinity |= surface.conaffinity
        owners.append(ReleasedOwner(owner.name, contype, conaffinity, max(x.own_friction for x in owner.surfaces)))
    known = [pair for pair in surfaces.excluded if pair <= skeleton.bodies.keys()]
    excluded = frozenset(frozenset(skeleton.bodies[name].name for name in pair) for pair in known)
    differs = any(
        tag.tag in _ELEMENTS
        or not _ATTRIBUTES.isdisjoint(tag.attributes)
        or not _VALUES.isdisjoint(tag.attributes.items())
        for tag in document.root.walk()
    )
    # It had no actuator on a site or a free joint, and no damping ratio, which stands as a positive bias.
    for tag in document.entries("actuator"):
        bias = tag.attributes.get("biasprm", "").split()[2:3]
        is_spatial = "site" in tag.attributes or tag.attributes.get("joint") in skeleton.frees
        differs |= is_spatial or any(not word.startswith("-") and word.strip("0.") for word in bias)
    return Released(tuple(owners), excluded, model.contact.pairs if model.contact else (), differs)
