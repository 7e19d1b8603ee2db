"""Numbers the rows, finds those that close loops, and lays out the saddle-point matrix."""

from collections.abc import Sequence

import numpy as np

from holonom.equations.groups import Group
from holonom.equations.layout import Layout
from holonom.equations.mechanism import Element
from holonom.equations.topology import Components, elimination_order
from holonom.numerics.pattern import find_pattern, offsets, ranges
from holonom.numerics.program import Store
from holonom.numerics.saddle import SaddleEntries


class Sparsity:
    """The blocks of the matrix are the nodes, and then the elements that have rows, which are called links here."""

    def __init__(self, layout: Layout, groups: Sequence[Group], bound: np.ndarray, deficient: np.ndarray) -> None:
        linking = [group for group in groups if group.terms.rows]
        self.links: list[Element] = [element for group in linking for element in group.elements]
        self.touched: list[list[int]] = [sorted(set(ends)) for group in linking for ends in group.touched.tolist()]
        sizes = np.array([len(group.terms.rows) for group in linking for _ in group.elements], np.int64)
        self.row_start = offsets(sizes)
        rows = [row for group in linking for row in group.terms.rows * group.count]
        self.holonomic = np.array([row.position is not None for row in rows], bool)
        self.units = np.array([row.unit for row in rows], str)
        self.link_of_row = np.repeat(np.arange(len(sizes)), sizes)
        for group, first in zip(linking, offsets(np.array([g.count for g in linking], int)), strict=False):
            group.first_row = self.row_start[first : first + group.count]

        nodes, components = len(bound), Components(len(bound))
        # Joints with many rows go into the tree first, which leaves the fewest rows to close loops.
        joints = [i for i in np.argsort(-sizes, kind="stable").tolist() if self.links[i].law == "joint"]
        self.tree = tree = {i for i in joints if components.join(*self.links[i].nodes)}
        loops = np.array([i for i in range(len(sizes)) if i not in tree], np.int64)
        weak = set(np.flatnonzero(deficient).tolist())
        stiff = np.array([i for i, ends in enumerate(self.touched) if weak.intersection(ends)], np.int64)

        self._entered = [g for g in groups if (bound[g.elements[0].nodes[0]] if g.is_node else g.mass or g.jacobian)]
        a, b = self._list_entries(layout)
        values = layout.work.take(len(a))
        counts = np.array([group.count * (len(group.mass) + len(group.jacobian)) for group in self._entered], int)
        self._places = {id(g): values + start for g, start in zip(self._entered, offsets(counts), strict=False)}
        loop_rows, stiff_rows = (ranges(self.row_start[chosen], sizes[chosen]) for chosen in (loops, stiff))
        self.entries = SaddleEntries(layout.velocities, len(rows), a, b, values, loop_rows, stiff_rows)

        coupled = {*stiff.tolist(), *(i for i, link in enumerate(self.links) if "armature" in link.variant)}
        pairs = [(nodes + i, node) for i, ends in enumerate(self.touched) for node in ends]
        pairs += [(one, other) for i in coupled for one in self.touched[i] for other in self.touched[i] if one < other]
        edges = np.array(pairs, np.int64).reshape(-1, 2)
        ends = {nodes + i: touched for i, touched in enumerate(self.touched)}
        order = elimination_order(np.flatnonzero(bound).tolist(), ends, {nodes + i for i in tree}, edges)
        starts = np.concatenate([layout.velocity_start[:-1], layout.velocities + self.row_start])
        self.pattern = find_pattern(starts[:-1], np.diff(starts), edges, order)

    def stores(self, group: Group) -> list[Store]:
        """The stores that put a group's entries where the solver looks for them."""
        if id(group) not in self._places:
            return []
        place, steps = self._places[id(group)], np.arange(group.count)
        return [Store(x, place + (k * group.count + steps)) for k, (_, _, x) in enumerate(group.mass + group.jacobian)]

    def _list_entries(self, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
        a, b = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
        for group in self._entered:
            a += [group.speed_indices[i] for i, _, _ in group.mass]
            a += [layout.velocities + group.first_row + row for row, _, _ in group.jacobian]
            b += [group.speed_indices[j] for _, j, _ in group.mass + group.jacobian]
        return np.concatenate(a), np.concatenate(b)
