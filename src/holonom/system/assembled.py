"""A model as it is known before anything is compiled: its start, its freedoms and its scales."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from holonom.codegen.symbols import Symbol
from holonom.equations.cartesian import Cartesian
from holonom.equations.mechanism import Mechanism
from holonom.equations.outputs import Columns
from holonom.equations.tracing import parameter_symbols
from holonom.linalg import algebra as alg
from holonom.model.model import Model
from holonom.system.manifold import Manifold
from holonom.system.redundancy import Redundancy
from holonom.system.user_states import rough_sizes


@dataclass(eq=False)
class AssembledModel:
    """All of it is in Cartesian coordinates and plain numbers. `assembly.model.assemble_model` makes it."""

    model: Model  # a copy, which the user's later changes don't reach
    mechanism: Mechanism
    cartesian: Cartesian
    manifold: Manifold
    start: np.ndarray  # the state at t = 0
    stated: dict[str, dict[str, float]]  # the "position" and the "velocity" that joints state, by joint
    redundancy: Redundancy
    slender: list[int]  # the nodes that were given a least moment of inertia
    notes: list[str]
    warnings: list[str]
    suits_a_tree: dict[Hashable, bool] = field(default_factory=dict, kw_only=True)  # by a method and its options
    without_controllers: "AssembledModel | None" = None  # what a controller in Python reads its columns from

    @property
    def freedoms(self) -> int:
        return self.cartesian.layout.velocities - self.cartesian.rows + self.redundancy.count

    @cached_property
    def pace(self) -> float:
        """A typical rate of the motion, in 1/s, as far as gravity and the starting velocities tell."""
        speeds = self.start[self.cartesian.layout.state.speeds]
        return max(math.sqrt(math.hypot(*self.mechanism.gravity) / self.mechanism.length), self.manifold.size(speeds))

    @cached_property
    def state_sizes(self) -> dict[str, float]:
        """A rough size of each of the user's states, by which its rounding is judged."""
        return rough_sizes(self.mechanism, self.pace or 1.0, lambda names: self.read(names, self.start))

    @cached_property
    def lift(self) -> float:
        """The energy that lifts the whole mechanism by a typical part's size."""
        mass = sum(node.mass for node in self.mechanism.nodes)
        return mass * math.hypot(*self.mechanism.gravity) * self.mechanism.length

    @cached_property
    def in_symbols(self) -> tuple[Mechanism, dict[str, Symbol]]:
        """The mechanism in terms of a symbol for each parameter that is a plain number, and those symbols."""
        if not self.model.parameters:
            return self.mechanism, {}
        free, symbols = parameter_symbols(self.model)
        mechanism = Mechanism(self.model, symbols, self.mechanism.laws)
        mechanism.live_keys = self.mechanism.live_keys
        for index in self.slender:
            thicken(mechanism, index)
        return mechanism, free

    def read(self, names: Sequence[str], y: np.ndarray, equations: Cartesian | None = None) -> np.ndarray:
        """Columns at one state and t = 0, with nothing compiled. `equations` may be a twin with other inputs."""
        eq = equations or self.cartesian
        manifold = Manifold(eq) if equations else self.manifold
        eq.mask[:] = self.redundancy.mask
        eq.saddle.data.redundant = self.redundancy.count
        y = np.pad(y, (0, eq.size - len(y)))
        out = np.zeros(len(names) + 1)  # the last entry takes what no column wants
        if self.redundancy.count:
            manifold.run(eq.matrices, y)
            eq.saddle.chooser()(0.0, manifold.values)
        manifold.run(Columns(eq, names, len(names)).stages(), y, out)
        return out[:-1]

    @property
    def called_back(self) -> list[str]:
        """The continuous controllers that are called in Python."""
        return [n for n, c in self.model.controllers.items() if not c.is_sampled and n not in self.mechanism.inline]


def thicken(mechanism: Mechanism, index: int) -> None:
    """For a slender body, ½ tr(I) 1 − I is its moment across times the projector on its axis."""
    data = mechanism.elements[index].data
    across = sum(data["inertia"][i][i] for i in range(3)) / 2
    faded = tuple(alg.scale(1 - 1e-8, row) for row in data["inertia"])
    data["inertia"] = alg.add_matrices(faded, alg.diagonal((1e-8 * across,) * 3))
