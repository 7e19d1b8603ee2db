"""Which bodies may touch, and the pairs that have a friction or a restitution of their own."""

import itertools
from collections.abc import Collection, Sequence

import numpy as np

from holonom.codegen.symbols import Scalar, is_number
from holonom.collision.records import FROM_SHAPES, NO_CONTACT, PairRules
from holonom.contact.beam_owners import neighbours, owners_named
from holonom.contact.colliders import Collider
from holonom.equations.mechanism import Mechanism
from holonom.equations.topology import Components
from holonom.model.compliance import is_all_compliant, listed_laws
from holonom.model.model import Model
from holonom.model.parts import Pair
from holonom.parts.element import GROUND_INDEX
from holonom.parts.keys import Evaluate

Rules = dict[tuple[int, int], tuple[Scalar, Scalar]]  # the friction and the restitution, with the lower of a pair first


def pair_rules(
    mechanism: Mechanism,
    names: Sequence[str],
    shaped: Collection[int],
    welds: Components,
    compliant: bool,
    value: Evaluate,
) -> Rules:
    """`names` are those of the owners, and `shaped` holds the nodes that have shapes. See `SceneBuilder.build`."""
    rules: Rules = dict.fromkeys(_joined_pairs(mechanism, shaped, welds), (NO_CONTACT, 0.0))
    contact = mechanism.model.contact
    for pair in contact.pairs if contact else ():
        if pair.shapes is not None:
            continue
        stated = (pair.friction, pair.restitution)
        friction, restitution = (FROM_SHAPES if x is None else value(x) for x in stated)
        for a, b in owner_pairs(mechanism, pair.between):
            if (a, b) in rules and pair.model_fields_set == {"name", "between"}:  # a name alone changes no rule
                continue
            exempt = (a, b) in rules and "collide" not in pair.model_fields_set
            rules[a, b] = (friction if pair.collide and not exempt else NO_CONTACT, restitution)
    listed = {pair for owners in listed_laws(mechanism.model) for pair in owner_pairs(mechanism, list(owners))}
    if not compliant:
        rules |= dict.fromkeys(listed, (NO_CONTACT, 0.0))
    elif not is_all_compliant(mechanism.model):
        owners = [*sorted(shaped), *range(mechanism.node_count, len(names))]
        rules |= {pair: (NO_CONTACT, 0.0) for pair in itertools.combinations(owners, 2) if pair not in listed}
    rules |= dict.fromkeys(neighbours(mechanism), (NO_CONTACT, 0.0))
    return dict(sorted(rules.items()))


def owner_pairs(mechanism: Mechanism, between: Sequence[str]) -> set[tuple[int, int]]:
    """With the lower owner first. The name of a beam stands for each of its nodes."""
    return {(min(a, b), max(a, b)) for a, b in itertools.product(*(owners_named(mechanism, name) for name in between))}


def shape_rules(
    model: Model, names: Sequence[str], colliders: Sequence[Collider], owners: Rules, compliant: bool, value: Evaluate
) -> Rules:
    """Those of the pairs that name their shapes. What such a pair doesn't state is as in the rule of its `owners`."""
    rules: Rules = {}
    if not (pairs := pairs_of_shapes(model)):
        return rules
    pieces = {(name, 0): [shape] for shape, name in enumerate(model.planes)}  # the scene's shapes
    for shape, collider in enumerate(colliders, len(model.planes)):
        pieces.setdefault((names[collider.node], collider.place), []).append(shape)
    index = {name: i for i, name in enumerate(names)}
    listed = listed_laws(model)
    for sides, pair in pairs.items():
        if compliant != (is_all_compliant(model) or frozenset(pair.between) in listed):
            continue
        lower, higher = sorted(index[name] for name in pair.between)
        friction, restitution = owners.get((lower, higher), (FROM_SHAPES, FROM_SHAPES))
        if is_number(friction) and friction == NO_CONTACT:
            if "collide" not in pair.model_fields_set:
                continue
            friction = restitution = FROM_SHAPES
        friction = friction if pair.friction is None else value(pair.friction)
        restitution = restitution if pair.restitution is None else value(pair.restitution)
        for a, b in itertools.product(*(pieces.get(side, ()) for side in sides)):
            rules[min(a, b), max(a, b)] = (friction if pair.collide else NO_CONTACT, restitution)
    return dict(sorted(rules.items()))


def pairs_of_shapes(model: Model) -> dict[tuple[tuple[str, int], ...], Pair]:
    """By their two owners and places, sorted. A later pair of the whole bodies that states a rule ends theirs."""
    found: dict[frozenset[str], dict[tuple[tuple[str, int], ...], Pair]] = {}
    for pair in model.contact.pairs if model.contact else ():
        if pair.shapes is not None:
            sides = tuple(sorted(zip(pair.between, pair.shapes, strict=True)))
            found.setdefault(frozenset(pair.between), {})[sides] = pair
        elif not pair.model_fields_set.isdisjoint(("friction", "collide")):
            found.pop(frozenset(pair.between), None)
    return {sides: pair for pairs in found.values() for sides, pair in pairs.items()}


def rules_record(rules: Rules, owners: int) -> PairRules:
    """From the friction and the restitution of each pair of owners, with the lower owner first."""
    rules = dict(sorted(rules.items()))
    record = PairRules(count=len(rules), key=[a * owners + b for a, b in rules])
    record.friction, record.restitution = np.reshape(list(rules.values()), (-1, 2)).T
    return record


def _joined_pairs(mechanism: Mechanism, shaped: Collection[int], welds: Components) -> list[tuple[int, int]]:
    """Bodies don't collide if a joint connects them, or what is welded to them, or a massless link between them."""
    count = mechanism.node_count
    members: dict[int, list[int]] = {}
    for node in sorted(shaped):
        members.setdefault(welds.find(node), []).append(node)
    solid = {welds.find(i) for i, node in enumerate(mechanism.nodes) if node.mass or node.kind == "ground"}
    joints = [e.nodes for e in mechanism.elements if e.is_joint and GROUND_INDEX not in e.nodes]
    through, around = Components(count + len(joints)), dict[int, set[int]]()
    for k, ends in enumerate(joints, count):
        for cluster in {welds.find(node) for node in ends} - solid - members.keys():
            through.join(k, cluster)
    for k, ends in enumerate(joints, count):
        around.setdefault(through.find(k), set()).update(welds.find(node) for node in ends)
    return [
        (min(a, b), max(a, b))
        for clusters in around.values()
        for one, other in itertools.combinations(clusters, 2)
        for a, b in itertools.product(members.get(one, ()), members.get(other, ()))
    ]
