"""What can be said of a model before anything is compiled: its start, its freedoms and its scales."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from holonom.equations.cartesian import Cartesian
from holonom.equations.mechanism import Mechanism
from holonom.equations.outputs import Columns
from holonom.equations.tracing import parameter_symbols
from holonom.model.controllers import SAMPLES_PER_DELAY
from holonom.model.model import Model
from holonom.model.names import listing
from holonom.model.validation import validate
from holonom.numerics import algebra as alg
from holonom.system import diagnosis
from holonom.system.assembly import assemble
from holonom.system.manifold import Manifold


class Analysis:
    """All of it is in Cartesian coordinates and plain numbers."""

    def __init__(self, model: Model) -> None:
        self.model = model.copy()
        self.warnings, self.notes = validate(self.model), list(model.notes)
        self.mechanism = Mechanism(self.model)
        self.slender: list[int] = []
        self.cartesian = Cartesian.of(self.mechanism)
        self.stated = {key: self._stated(key) for key in ("position", "velocity")}
        self.start, said = assemble(self.cartesian, self.stated["position"], self.stated["velocity"])
        self.notes += said + self._about_controllers()
        self.manifold = Manifold(self.cartesian)
        while (found := diagnosis.unheld_node(self.manifold, self.start)) is not None:
            self._give_thickness(*found)
        if self.slender:
            names = listing(self.mechanism.nodes[i].name for i in self.slender)
            self.notes.append(
                f"Free to spin about their length with no inertia, and given 1e-8 of their other: {names}."
            )
        self.redundancy = diagnosis.find_redundancy(self.manifold, self.start)
        if self.redundancy.singular_start:
            self.notes.append("The run starts at a singular pose, from which the mechanism may take either branch.")

    @property
    def freedoms(self) -> int | None:
        count = self.redundancy.count
        return None if count is None else self.cartesian.layout.velocities - self.cartesian.rows + count

    @cached_property
    def pace(self) -> float:
        """A typical rate of the motion, in 1/s, as far as gravity and the starting velocities tell."""
        speeds = self.start[self.cartesian.layout.positions :][: self.cartesian.layout.velocities]
        return max(math.sqrt(math.hypot(*self.mechanism.gravity) / self.mechanism.length), self.manifold.size(speeds))

    @cached_property
    def lift(self) -> float:
        """The energy that lifts the whole mechanism by a typical part's size."""
        return (
            sum(node.mass for node in self.mechanism.nodes)
            * math.hypot(*self.mechanism.gravity)
            * self.mechanism.length
        )

    @cached_property
    def in_symbols(self) -> tuple[Mechanism, dict[str, Any]]:
        """The mechanism in terms of a symbol for each parameter that is a plain number, and those symbols."""
        if not self.model.parameters:
            return self.mechanism, {}
        free, symbols = parameter_symbols(self.model)
        mechanism = Mechanism(self.model, symbols, self.mechanism.laws)
        for index in self.slender:
            thicken(mechanism, index)
        return mechanism, free

    def read(self, names: Sequence[str], y: np.ndarray, equations: Cartesian | None = None) -> np.ndarray:
        """Columns at one state and t = 0, with nothing compiled. `equations` may be a twin with other inputs."""
        eq, out = equations or self.cartesian, np.zeros(len(names) + 1)
        manifold, eq.mask[:] = Manifold(eq) if equations else self.manifold, self.redundancy.mask
        eq.saddle.data.redundant, y = self.redundancy.count or 0, np.pad(y, (0, eq.size - len(y)))
        if self.redundancy.count:
            manifold.run(eq.matrices, y)
            eq.saddle.chooser()(0.0, manifold.values)
        manifold.run(Columns(eq, names, len(names)).stages(), y, out)
        return out[:-1]

    @property
    def called_back(self) -> list[str]:
        """The continuous controllers that are called in Python."""
        return [n for n, c in self.model.controllers.items() if not c.is_sampled and n not in self.mechanism.inline]

    def _about_controllers(self) -> list[str]:
        said = []
        for name, controller in self.model.controllers.items():
            if isinstance(why := self.mechanism.laws[name], str) and why:
                said.append(
                    f"controllers.{name} is called in Python, which is slower ({why}). compile=False hides this."
                )
            if controller.delay and controller.period is None:
                said.append(f"controllers.{name} is sampled {SAMPLES_PER_DELAY} times within its delay.")
        return said

    def _stated(self, key: str) -> dict[str, float]:
        written = {name: getattr(joint, key) for name, joint in self.model.joints.items()}
        return {name: self.mechanism.number(value) for name, value in written.items() if value is not None}

    def _give_thickness(self, index: int, turning: bool) -> None:
        """A slender rod between ball joints is a usual model, though strictly its spin is undefined."""
        moments = np.linalg.eigvalsh(np.array(self.mechanism.nodes[index].inertia, float))
        if self.mechanism.flat or not turning or moments[1] <= 1e-6 * moments[2] or index in self.slender:
            raise diagnosis.singular_mass(self.mechanism.elements[index].path, turning)
        self.slender.append(index)
        thicken(self.mechanism, index)
        self.cartesian = Cartesian.of(self.mechanism)
        self.manifold = Manifold(self.cartesian)


def thicken(mechanism: Mechanism, index: int) -> None:
    """For a slender body, ½ tr(I) 1 − I is its moment across times the projector on its axis."""
    data = mechanism.elements[index].data
    across = sum(data["inertia"][i][i] for i in range(3)) / 2
    faded = tuple(alg.scale(1 - 1e-8, row) for row in data["inertia"])
    data["inertia"] = alg.add_matrices(faded, alg.diagonal((1e-8 * across,) * 3))
