"""The mechanism as a graph: its spanning tree, its bridges, and an order of elimination. The ground is node -1."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from holonom.linalg.pattern import minimum_degree

MOST_LINKS_TO_WAIT = 32  # for one node, not counting the trees that hang from it. With more it is a hub


class Components:
    """Union-find over the nodes and the ground."""

    def __init__(self, nodes: int) -> None:
        self._parent = list(range(nodes + 1))

    def find(self, node: int) -> int:
        parent, node = self._parent, node % len(self._parent)
        while parent[node] != node:
            parent[node] = parent[parent[node]]
            node = parent[node]
        return node

    def join(self, a: int, b: int) -> bool:
        """False if they were joined already."""
        a, b = self.find(a), self.find(b)
        self._parent[a] = b
        return a != b


def elimination_order(
    nodes: Sequence[int], links: dict[int, list[int]], tree: set[int], edges: np.ndarray
) -> tuple[list[int], set[int]]:
    """An order of the blocks that needs no pivoting, and the hubs. `links` gives the nodes of each block of rows.

    Trees that hang from the rest go first, from their leaves, which makes no fill (Baraff 1996). The rest goes by
    minimum degree, except that rows wait for their nodes. They don't wait for a hub, which would couple them all with
    each other. Their pivots still can't vanish: a loop row is regularised, and a link of the tree waits for its child.
    """
    attached: dict[int, set[int]] = {node: set() for node in nodes}
    for link, ends in links.items():
        for node in ends:
            attached[node].add(link)
    order, leaves = [], [node for node in nodes if len(attached[node]) == 1]
    while leaves:
        node = leaves.pop()
        if len(attached[node]) == 1 and (link := next(iter(attached[node]))) in tree:
            order += [node, link]
            for other in links[link]:
                attached[other].discard(link)
                if len(attached[other]) == 1:
                    leaves.append(other)
    done = set(order)
    waiting = {link: set(ends) for link, ends in links.items() if link not in done}
    hubs = {node for node in nodes if len(attached[node]) > MOST_LINKS_TO_WAIT}
    if hubs:
        carrier = _carriers({link: links[link] for link in sorted(tree)}, sorted(hubs))
        for hub in hubs:
            for link in attached[hub] - {carrier.get(hub)}:
                waiting[link].discard(hub)
                attached[hub].discard(link)
    due = set()
    for block in minimum_degree([node for node in nodes if node not in done] + list(waiting), edges):
        if block in waiting:
            due.add(block)
            candidates = [block]
        else:
            order.append(block)
            candidates = sorted(attached[block])
            for link in candidates:
                waiting[link].discard(block)
        order += [link for link in candidates if link in due and not waiting[link]]
    return order, hubs


def _carriers(tree: dict[int, list[int]], roots: Sequence[int]) -> dict[int, int | None]:
    """The link by which each node hangs from the ground, or else from one of the `roots`, which has none."""
    around = defaultdict(list)
    for link, ends in tree.items():
        for node in ends:
            around[node].append(link)
    carrier: dict[int, int | None] = {}
    grounded = [(ends[0], link) for link, ends in tree.items() if len(ends) == 1]
    stack: list[tuple[int, int | None]] = [*((root, None) for root in roots), *grounded]
    while stack:
        node, came_by = stack.pop()
        if node not in carrier:
            carrier[node] = came_by
            stack += [(other, link) for link in around[node] for other in tree[link] if other != node]
    return carrier


def find_bridges(nodes: int, edges: Sequence[tuple[int, int]]) -> set[int]:
    """The edges that lie on no cycle, by Tarjan's low links."""
    around: list[list[tuple[int, int]]] = [[] for _ in range(nodes + 1)]
    for edge, (a, b) in enumerate(edges):
        around[a].append((edge, b))
        around[b].append((edge, a))
    seen, low, bridges, clock = [0] * (nodes + 1), [0] * (nodes + 1), set[int](), 0
    for root in range(-1, nodes):
        stack = [] if seen[root] else [(root, -1, iter(around[root]))]
        while stack:
            node, came_by, onward = stack[-1]
            if not seen[node]:
                seen[node] = low[node] = clock = clock + 1
            edge, other = next(onward, (-1, 0))
            if edge < 0:
                stack.pop()
                if stack:
                    low[stack[-1][0]] = min(low[stack[-1][0]], low[node])
                    if low[node] == seen[node]:
                        bridges.add(came_by)
            elif not seen[other]:
                stack.append((other, edge, iter(around[other])))
            elif edge != came_by:
                low[node] = min(low[node], seen[other])
    return bridges
