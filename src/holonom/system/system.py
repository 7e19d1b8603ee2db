"""`System`: a model's equations, assembled and compiled. Each function is compiled when it is first asked for."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from holonom.equations.cartesian import Cartesian
from holonom.equations.mechanism import Mechanism
from holonom.equations.outputs import Columns, watchers
from holonom.equations.tracing import parameter_symbols
from holonom.errors import InputError
from holonom.model.model import Model
from holonom.model.names import listing
from holonom.model.validation import validate
from holonom.numerics import algebra as alg
from holonom.numerics.inlining import inline
from holonom.numerics.lowering import Compiled
from holonom.numerics.program import Place, Stage, column, each
from holonom.numerics.structs import Function
from holonom.system import diagnosis
from holonom.system.assembly import assemble
from holonom.system.flow import Flow
from holonom.system.manifold import Manifold

# After the columns that were asked for, every row holds these, for the run's summary, and then one spare entry.
AUDIT = ("energy.total", "energy.kinetic", "drift.position", "drift.velocity")
AUDIT_SIZE = len(AUDIT) + 2  # and the work of drives and of dampers
_MOST_UNROLLED = 9000  # operations; LLVM takes about 0.1 ms for each


class Analysis:
    """What can be said of a model before anything is compiled."""

    def __init__(self, model: Model) -> None:
        self.model = model.copy()
        self.warnings, self.notes = validate(self.model), list(model.notes)
        self.mechanism = Mechanism(self.model)
        self.slender: list[int] = []
        self.cartesian = Cartesian.of(self.mechanism)
        self.stated = {key: self._stated(key) for key in ("position", "velocity")}
        self.start, said = assemble(self.cartesian, self.stated["position"], self.stated["velocity"])
        self.notes += said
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


class System(Analysis):
    """It holds scratch memory and the mask of the redundant rows, so it serves one run at a time."""

    coordinates = "cartesian"

    def __init__(self, model: Model, style: str = "auto") -> None:
        super().__init__(model)
        self.equations, self._parameters, self._values = self.cartesian, column([]), []
        self.unrolled = style == "unrolled" or (style == "auto" and _operations(self.cartesian) <= _MOST_UNROLLED)
        if self.unrolled and self.model.parameters:
            free, symbols = parameter_symbols(self.model)
            mechanism = Mechanism(self.model, symbols)
            for index in self.slender:
                thicken(mechanism, index)
            self.equations = Cartesian.of(mechanism, self.cartesian.weights)
            self.equations.saddle.data.redundant = self.redundancy.count or 0
            self._parameters, self._values = column(list(free.values())), [self.model.parameters[n] for n in free]
        self.layout, self.length = self.equations.layout, self.mechanism.length
        live = [value for element in self.mechanism.elements for value in element.live.values()]
        self.has_live_parts, self.has_python_functions = bool(live), any(map(callable, live))
        self._kept: dict[Hashable, Any] = {}

    def kept(self, key: Hashable, make: Callable[[], Any]) -> Any:
        if key not in self._kept:
            self._kept[key] = make()
        return self._kept[key]

    def compile(self, stages: Sequence[Stage], unroll: bool = True) -> Function:
        """Without `unroll` the program leaves its work arrays behind for a kernel to read."""
        if self.unrolled and unroll:
            stages = inline(stages, self._parameters)
        return Compiled(stages, self._parameters).bind(self.equations.work, self.equations.inputs, self._values)

    def reset(self) -> None:
        self.equations.inputs[self.equations.mask.index :][: self.equations.rows] = self.redundancy.mask

    def set_baumgarte(self, alpha: float, beta: float) -> None:
        self.equations.inputs[self.equations.baumgarte.index :][:2] = alpha, beta

    @cached_property
    def pace(self) -> float:
        """A typical rate of the motion, in 1/s, as far as gravity and the starting velocities tell."""
        speeds = self.start[self.layout.positions :][: self.layout.velocities]
        return max(math.sqrt(math.hypot(*self.mechanism.gravity) / self.length), self.manifold.size(speeds))

    @cached_property
    def lift(self) -> float:
        """The energy that lifts the whole mechanism by a typical part's size."""
        return sum(node.mass for node in self.mechanism.nodes) * math.hypot(*self.mechanism.gravity) * self.length

    def flow(self, stabilize: str, needs_position_rate: bool = False) -> Flow:
        equations, constrained = self.equations, self.equations.rows > 0
        baumgarte = stabilize == "baumgarte" and constrained
        flow = self.kept(("flow", stabilize), self._blank_flow)
        flow.rate = self.kept(("rate", baumgarte), lambda: self.compile(equations.rate(baumgarte)))
        if needs_position_rate:
            flow.position_rate = self.kept("position rate", lambda: self.compile(equations.position_rate()))
        if stabilize == "projection" and constrained:
            flow.projects, flow.project = 1, self.kept("project", lambda: self.compile(equations.projection()))
        flow.reviewed[:] = self.start[: self.layout.positions]
        return flow

    def observer(self, columns: tuple[str, ...], baumgarte: bool) -> Function:
        """The function that writes a row: these columns, and then the audit."""

        def make() -> Function:
            plan = Columns(self.equations, columns + AUDIT, spare=len(columns) + AUDIT_SIZE)
            works = each(2, lambda x: x, Place("out", len(columns) + len(AUDIT)), Place("y", self.layout.drive_work))
            return self.compile(plan.stages(baumgarte and self.equations.rows > 0) + works)

        return self.kept(("columns", columns, baumgarte), make)

    @cached_property
    def silence(self) -> Function:
        """An observer that writes nothing."""
        return self.compile([])

    def watchers(self) -> tuple[list[str], Function | None]:
        def make() -> tuple[list[str], Function | None]:
            paths, stages = watchers(self.equations)
            return paths, self.compile(stages) if paths else None

        return self.kept("watchers", make)

    def not_unique(self, columns: tuple[str, ...]) -> list[str]:
        return self.kept(("not unique", columns), lambda: diagnosis.not_unique(self.manifold, self.redundancy, columns))

    def owner_of(self, state: int) -> str:
        """The part that an entry of the state belongs to."""
        layout = self.layout
        starts = np.concatenate([layout.position_start[:-1], layout.positions + layout.velocity_start[:-1]])
        return self.mechanism.elements[(np.searchsorted(starts, state, "right") - 1) % len(layout.is_body)].path

    def check_start(self, flow: Flow) -> None:
        """Refuse a model whose forces aren't even finite at the start."""
        rate = np.zeros(flow.size)
        flow.rate(0.0, self.start, rate)
        if not np.isfinite(rate[: flow.controlled]).all():
            live = [element.path for element in self.mechanism.elements if element.live]
            raise InputError(
                f"{self.owner_of(int(np.isfinite(rate).argmin()))}: its acceleration at the start is not finite. "
                f"Check {listing(live) or 'its forces'} for a division by zero or the root of a negative number."
            )

    def _blank_flow(self) -> Flow:
        layout, equations = self.layout, self.equations
        units = np.ones(layout.positions)
        units[layout.position_start[:-1, None] + np.arange(layout.dimensions)] = self.length
        flow = Flow(size=layout.size, positions=layout.positions, controlled=layout.drive_work, share=0.1, bound=1e12)
        flow.unit = np.concatenate([units, equations.weights.unit])
        flow.reviewed, flow.report = np.zeros(layout.positions), np.zeros(2)
        if layout.dimensions == 3 and layout.is_body.any():
            flow.tidies, flow.tidy = 1, self.kept("tidy", lambda: self.compile(equations.tidying()))
        if self.redundancy.count:
            flow.reviews, flow.choose = 1, equations.saddle.chooser()
            flow.matrices = self.kept("matrices", lambda: self.compile(equations.matrices, unroll=False))
            flow.values = equations.work[equations.sparsity.entries.values.index :]
        return flow


def _operations(equations: Cartesian) -> int:
    """About how many operations the accelerations take, once zeros are folded."""
    pattern = equations.sparsity.pattern
    solve = int(np.diff(pattern.first) @ np.diff(pattern.row_start).astype(np.int64) ** 2)
    return solve // 2 + sum(g.count * (20 + 8 * len(g.speed_indices) + 3 * len(g.jacobian)) for g in equations.groups)
