"""`Islands`: the active contacts in groups that don't act on each other, found by union-find on the nodes."""

import numpy as np

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import Ints, Struct
from holonom.contact.nodes import FIXED
from holonom.contact.rows import Rows


class Islands(Struct):
    """The contacts of the island whose root is node r are members[end[r − 1] : end[r]]."""

    parent: Ints  # (nodes,) the next node on the way to its island's root
    members: Ints  # (contacts,) the active contacts, island after island
    end: Ints  # (nodes,) where the members of the island with this root end


def make_islands(rows: Rows) -> Islands:
    return Islands(parent=np.zeros(rows.nodes.count), members=np.zeros(rows.capacity), end=np.zeros(rows.nodes.count))


@kernel
def _root(islands: Islands, node: int) -> int:
    parent = islands.parent
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@kernel
def _island_of(islands: Islands, rows: Rows, i: int) -> int:
    component = rows.nodes.component
    return _root(islands, max(component[rows.first[i]], component[rows.second[i]]))


@kernel
def find_islands(islands: Islands, rows: Rows) -> int:
    """Returns how many contacts are active. One between two fixed nodes is made inactive."""
    nodes, end = rows.nodes, islands.end
    for node in range(nodes.count):
        islands.parent[node] = node
        end[node] = 0
    for i in range(rows.count):
        first, second = nodes.component[rows.first[i]], nodes.component[rows.second[i]]
        if first == FIXED and second == FIXED:
            rows.active[i] = False
        elif rows.active[i] and first != FIXED and second != FIXED:
            islands.parent[_root(islands, first)] = _root(islands, second)
    # A counting sort: `end` holds each island's size, then its start, and at last its end.
    for i in range(rows.count):
        if rows.active[i]:
            end[_island_of(islands, rows, i)] += 1
    total = 0
    for node in range(nodes.count):
        size = end[node]
        end[node] = total
        total += size
    for i in range(rows.count):
        if rows.active[i]:
            root = _island_of(islands, rows, i)
            islands.members[end[root]] = i
            end[root] += 1
    return total
