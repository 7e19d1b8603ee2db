"""Which pairs of a model are compliant, and by what law. The others are hard."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from holonom.errors import InputError
from holonom.model.model import Model
from holonom.model.parts import Compliant, Pair
from holonom.names import GROUND, listing
from holonom.parts.keys import Written

Owners = frozenset[str]  # the two bodies, particles or planes of a pair


class Law(NamedTuple):
    """The force is stiffness δ^exponent (1 + dissipation δ'), and friction is μ tanh(slip / slip_speed) of it."""

    stiffness: Written = None  # in N/m^exponent, or None for hard contact
    exponent: Written = 1.5
    dissipation: Written = 0.0  # in s/m
    slip_speed: Written = 1e-3  # in m/s


def default_law(model: Model) -> Law:
    stated = model.contact.stated() if model.contact else {}
    return Law(**{key: stated[key] for key in Law._fields if key in stated})


def listed_laws(model: Model) -> dict[Owners, Law]:
    """Of the compliant pairs in `contact.pairs`. What a pair doesn't state comes from `contact`."""
    laws: dict[Owners, Law] = {}
    default = default_law(model)
    for pair in model.contact.pairs if model.contact else ():
        if pair.shapes is not None:
            continue
        own = {key: value for key, value in pair.stated().items() if key in Law._fields}
        laws[frozenset(pair.between)] = laws.get(frozenset(pair.between), default)._replace(**own)
    return {owners: law for owners, law in laws.items() if law.stiffness is not None and len(owners) == 2}


def is_all_compliant(model: Model) -> bool:
    return model.contact is not None and model.contact.stiffness is not None


def has_compliance(model: Model) -> bool:
    return is_all_compliant(model) or bool(listed_laws(model))


def as_pairs(model: Model) -> list[Pair]:
    """Its `contact.pairs`, made to state all that they would take from `contact`, which an assembly doesn't keep."""
    pairs = list(model.contact.pairs) if model.contact else []
    laws = listed_laws(model)
    if is_all_compliant(model):
        owners = [*_shaped(model), *model.planes]
        unlisted = (between for between in itertools.combinations(owners, 2) if frozenset(between) not in laws)
        pairs += [Pair(between=between) for between in unlisted if not set(between) <= model.planes.keys()]
    for k, pair in enumerate(pairs):
        law = laws.get(frozenset(pair.between), default_law(model))
        if law.stiffness is not None and pair.shapes is None:
            pairs[k] = Pair(**pair.stated() | law._asdict())
    return pairs


def _shaped(model: Model) -> list[str]:
    others = [name for name, part in (*model.particles.items(), *model.beams.items()) if part.collide]
    return others + [name for name, body in model.bodies.items() if body.colliding_shapes()]


def hard_pairs(model: Model) -> Iterator[tuple[str, str]]:
    """Those that have shapes, and that no stiffness, `collide = false` or joint keeps from a hard contact."""
    if model.contact is None or is_all_compliant(model):
        return
    cluster = _clusters(model) | dict.fromkeys(model.planes, GROUND)
    joined = [joint.between for joint in model.joints.values() if GROUND not in joint.between]
    hinged = {frozenset(cluster.get(name, name) for name in between) for between in joined}
    # A rule for two shapes can let their bodies collide, but can't keep them from it.
    rules = [pair for pair in model.contact.pairs if "collide" in pair.stated() and (pair.collide or not pair.shapes)]
    stated = {frozenset(pair.between): pair.collide for pair in rules}
    compliant = listed_laws(model)
    for a, b in itertools.combinations([*_shaped(model), *model.planes], 2):
        clusters = frozenset((cluster.get(a, a), cluster.get(b, b)))
        is_exempt = clusters in hinged and not (a in model.planes or b in model.planes)
        if len(clusters) == 2 and stated.get(frozenset((a, b)), not is_exempt) and frozenset((a, b)) not in compliant:
            yield a, b


def _clusters(model: Model) -> dict[str, str]:
    """For each body that is welded to others, one of them that stands for all: the ground, if it is among them."""
    members: dict[str, set[str]] = {}
    for joint in model.joints.values():
        if joint.welds and not any(name in model.particles for name in joint.between):
            joined = set().union(*(members.get(name, {name}) for name in joint.between))
            members |= dict.fromkeys(joined, joined)
    return {name: GROUND if GROUND in own else min(own) for name, own in members.items()}


def check_compliance(model: Model) -> list[str]:
    """Refuse keys that need a stiffness and have none. Returns warnings."""
    if model.contact is None:
        return []
    compliant = listed_laws(model)
    records: list[tuple[str, Compliant, bool]] = [("contact", model.contact, has_compliance(model))]
    for pair in model.contact.pairs:
        records.append((f"contact.pairs ({' with '.join(pair.between)})", pair, frozenset(pair.between) in compliant))
    for where, record, has_stiffness in records:
        for key in Law._fields:
            if key in record.stated() and not has_stiffness:
                raise InputError(f"{where}: {key} belongs to compliant contact. Add a stiffness, or remove {key}.")
    bouncing = [where for where, record, has_stiffness in records[1:] if has_stiffness and record.restitution]
    if has_compliance(model) and not any(hard_pairs(model)):
        bouncing += ["contact"] if model.contact.restitution else []
        for table, name, part in model.parts():
            surfaces = (part, *getattr(part, "shape", ())) if table in ("particles", "bodies", "planes") else ()
            bouncing += [f"{table}.{name}"] if any(getattr(own, "restitution", None) for own in surfaces) else []
    if not bouncing:
        return []
    return [f"Compliant contact has no restitution, so that of {listing(bouncing)} has no effect. Use dissipation."]


def about_untouched_beams(model: Model) -> list[str]:
    """Warnings for a model with no hard contact, in which a beam touches itself only by the default stiffness."""
    if model.contact is None or is_all_compliant(model):
        return []
    exempt = {frozenset(pair.between) for pair in model.contact.pairs if not pair.collide}
    return [
        f"beams.{name}: passes through itself, since only the listed pairs have a stiffness. Give the stiffness in "
        f'contact, or if it never meets itself add the pair {{ between = ["{name}", "{name}"], collide = false }}.'
        for name, beam in model.beams.items()
        if beam.collide and frozenset([name]) not in exempt
    ]
