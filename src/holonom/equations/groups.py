"""Elements that share a law, with the derivatives that the equations need of them."""

from collections.abc import Hashable, Sequence
from functools import cached_property

import casadi as ca
import numpy as np

from holonom.codegen.program import column, entries
from holonom.codegen.symbols import Scalar, Symbol, is_zero
from holonom.equations.context import Context
from holonom.equations.laws import LAWS
from holonom.equations.layout import Layout
from holonom.equations.mechanism import Mechanism
from holonom.equations.scope import Scope
from holonom.equations.state import force_key
from holonom.parts.element import Element
from holonom.parts.terms import Load


class Group:
    def __init__(self, mechanism: Mechanism, layout: Layout, elements: Sequence[Element]) -> None:
        self.elements, self.count, self.law = elements, len(elements), elements[0].law
        self.scope = Scope(mechanism, layout, self.count)
        self.context = Context(self.scope, LAWS, elements)
        self.terms = self.context.terms()
        self.reader = self.scope.reader
        self.speeds, self.speed_indices = column(self.scope.speeds), self.scope.speed_indices
        self.first_row = np.zeros(self.count, np.int64)  # set once all rows are counted

    @property
    def is_node(self) -> bool:
        return self.law in ("particle", "body")

    @property
    def carried(self) -> list[tuple[Load, np.ndarray]]:
        """The loads whose forces are in the state, with their places there."""
        places, loads = self.scope.layout.state.spring_force_of, enumerate(self.terms.loads)
        return [
            (x, np.array([places[force_key(e.path, k)] for e in self.elements]))
            for k, x in loads
            if x.carried is not None
        ]

    @property
    def coupled(self) -> list[list[int]]:
        """For each instance, the nodes that its gains tie to each other in M."""
        return self.touched.tolist() if self.terms.gains else []

    @cached_property
    def rates(self) -> list[Scalar]:
        """Each row at velocity level: G v + g."""
        return [self.scope.rate([row.position])[0] if row.rate is None else row.rate for row in self.terms.rows]

    @cached_property
    def biases(self) -> list[Scalar]:
        """Each row at acceleration level, less G v'."""
        return self.scope.rate(self.rates)

    @cached_property
    def jacobian(self) -> list[tuple[int, int, Scalar]]:
        """The entries (row, speed, value) of G."""
        return nonzeros(self._slopes(self.rates))

    @cached_property
    def mass(self) -> list[tuple[int, int, Scalar]]:
        """The lower triangle of this group's share of M."""
        momenta, velocities = ([pair[k] for pair in self.terms.inertias + self.terms.gains] for k in (0, 1))
        return [(i, j, x) for i, j, x in nonzeros(self._slopes(velocities).T @ self._slopes(momenta)) if i >= j]

    @cached_property
    def touched(self) -> np.ndarray:
        """The nodes that each instance's rows and inertia involve, one row for each instance."""
        used = {j for _, j, _ in self.jacobian} | {k for i, j, _ in self.mass for k in (i, j)}
        owners = [frame for frame in self.scope.frames.values() for _ in frame.speeds]
        frames = {id(owners[j]): owners[j].nodes for j in sorted(used) if owners[j].nodes is not None}
        return np.array(list(frames.values()), np.int64).reshape(-1, self.count).T

    def generalized(self, pairs: Sequence[tuple[Scalar, Scalar]]) -> list[Scalar]:
        """The force on each speed of (force, velocity) pairs, by virtual power."""
        pairs = [pair for pair in pairs if not is_zero(pair[0]) and not is_zero(pair[1])]
        if not pairs or not self.speed_indices:
            return [0.0] * len(self.speed_indices)
        forces, velocities = (column([pair[k] for pair in pairs]) for k in (0, 1))
        return entries(ca.jtimes(velocities, self.speeds, forces, True))

    def at_rest(self, values: Sequence[Scalar]) -> list[Scalar]:
        """The values with v = 0."""
        return entries(ca.substitute(column(values), self.speeds, ca.SX.zeros(self.speeds.shape)))

    def _slopes(self, values: Sequence[Scalar]) -> Symbol:
        return ca.jacobian(column(values), self.speeds) if values else ca.SX(0, self.speeds.numel())


def nonzeros(matrix: Symbol) -> list[tuple[int, int, Scalar]]:
    found = zip(*matrix.sparsity().get_triplet(), matrix.nonzeros(), strict=True)
    return [(i, j, value) for i, j, value in found if not value.is_zero()]


def make_groups(
    mechanism: Mechanism, layout: Layout, elements: Sequence[Element], tags: Sequence[bool] | None = None
) -> list[Group]:
    """Groups in the order in which they first occur. Elements with different `tags` are kept apart."""
    found: dict[Hashable, list[Element]] = {}
    kinds = [node.kind for node in mechanism.nodes]
    for i, element in enumerate(elements):
        ends = tuple([kinds[node] for node in element.nodes + element.others])
        tag = (element.name in layout.tree or element.path in layout.state.spring_force_of) if tags is None else tags[i]
        stops = tuple([setting.name for setting in element.stop_settings])
        key = (element.law, element.kind, element.variant, stops, ends, tuple(element.live.items()), tag)
        found.setdefault(key, []).append(element)
    return [Group(mechanism, layout, members) for members in found.values()]
