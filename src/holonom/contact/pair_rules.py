"""Which bodies may touch, and the pairs that have a friction or a restitution of their own."""

import itertools
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from holonom.collision.records import FROM_SHAPES, NO_CONTACT, PairRules
from holonom.equations.mechanism import Mechanism
from holonom.equations.topology import Components
from holonom.parts.element import GROUND_INDEX


def pair_rules(mechanism: Mechanism, names: Sequence[str], shaped: Collection[int], welds: Components) -> PairRules:
    """`names` are those of the owners, and `shaped` holds the nodes that have shapes."""
    rules = dict.fromkeys(_joined_pairs(mechanism, shaped, welds), (NO_CONTACT, 0.0))
    index = {name: i for i, name in enumerate(names)}
    contact = mechanism.model.contact
    for pair in contact.pairs if contact else ():
        a, b = sorted(index[name] for name in pair.between)
        if (a, b) in rules and pair.model_fields_set == {"name", "between"}:  # a name alone changes no rule
            continue
        stated = (pair.friction, pair.restitution)
        friction, restitution = (FROM_SHAPES if x is None else mechanism.number(x) for x in stated)
        exempt = (a, b) in rules and "collide" not in pair.model_fields_set
        rules[a, b] = (friction if pair.collide and not exempt else NO_CONTACT, restitution)
    return rules_record(rules, len(names))


def rules_record(rules: Mapping[tuple[int, int], tuple[float, float]], owners: int) -> PairRules:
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
