"""Numbers the constraint rows, and the entries of M and G that the groups work out."""

from collections.abc import Sequence

import numpy as np

from holonom.codegen.program import Allocator, Store
from holonom.equations.groups import Group
from holonom.linalg.pattern import offsets
from holonom.parts.element import Element


class Numbering:
    """`elements` are those that have rows. Entry k lies at `values + k`, and belongs at (a[k], b[k]).

    In `a`, the rows are counted on from `speeds`.
    """

    def __init__(self, groups: Sequence[Group], speeds: int, work: Allocator) -> None:
        constraining = [group for group in groups if group.terms.rows]
        self.elements: list[Element] = [element for group in constraining for element in group.elements]
        self.touched: list[list[int]] = [sorted(set(ends)) for group in constraining for ends in group.touched.tolist()]
        self.sizes = np.array([len(group.terms.rows) for group in constraining for _ in group.elements], np.int64)
        self.row_start = offsets(self.sizes)
        rows = [row for group in constraining for row in group.terms.rows * group.count]
        self.rows, self.units = len(rows), np.array([row.unit for row in rows], str)
        self.holonomic = np.array([row.position is not None for row in rows], bool)
        self.element_of_row = np.repeat(np.arange(len(self.sizes)), self.sizes)
        for group, first in zip(constraining, offsets(np.array([g.count for g in constraining], int)), strict=False):
            group.first_row = self.row_start[first : first + group.count]

        a, b, self._starts = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)], {}
        for group in groups:
            self._starts[group] = sum(map(len, a))
            a += [group.speed_indices[i] for i, _, _ in group.mass]
            a += [speeds + group.first_row + row for row, _, _ in group.jacobian]
            b += [group.speed_indices[j] for _, j, _ in group.mass + group.jacobian]
        self.a, self.b = np.concatenate(a), np.concatenate(b)
        self.values = work.take(len(self.a))

    def stores(self, group: Group) -> list[Store]:
        """The stores that put a group's entries in their places."""
        if group not in self._starts:
            return []
        place, count = self.values + self._starts[group], group.count
        entries = enumerate(group.mass + group.jacobian)
        return [Store(value, place + (k * count + np.arange(count))) for k, (_, _, value) in entries]
