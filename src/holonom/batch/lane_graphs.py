"""A system's unrolled graphs, with every number that may differ between runs taken from a table of inputs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import casadi as ca
import numpy as np

from holonom.codegen.inlining import inline
from holonom.codegen.lowering import Compiled
from holonom.codegen.program import Block, Place, Stage, Store, column, entries, evaluate
from holonom.equations.joint_space import JointSpace
from holonom.equations.outputs import Columns, watchers
from holonom.methods.explicit import Tableau
from holonom.model.columns import find_column, is_reaction
from holonom.simulation.settings import Settings
from holonom.system.system import AUDIT_SIZE, System

CLOCK, EFFORTS = 0, 1  # the first slots: how far the run's own time is ahead of the stepper's, and the joints' efforts


class Form(NamedTuple):
    """One system's equations, and the slot at which the mask of its rows starts."""

    system: System
    mask: int


class LaneGraphs:
    """The system's inputs must be as at the start of a run."""

    def __init__(self, system: System, settings: Settings, tableau: Tableau, columns: Sequence[str]) -> None:
        self.tableau = tableau
        self.system, self.settings, self.columns, eq = system, settings, columns, system.equations
        self._slots: list[Any] = [0.0] * (EFFORTS + len(eq.layout.actuated))
        self._known: dict[Any, int] = {}
        self._blocks: dict[str, list[Block]] = {}
        self._code: dict[tuple[str, int], Compiled] = {}
        self.forms = {"own": self._form(system)}
        self._add("rate", eq.rate(settings.stabilize == "baumgarte" and eq.rows > 0))
        self._add("position rate", eq.position_rate() if settings.method.splits else [])
        self._add("project", eq.projection() if settings.stabilize == "projection" and eq.rows else [])
        self._add("tidy", eq.tidying())
        self._add_watchers()
        self._add_rows()
        for key, form in self.forms.items() if system.assembled.redundancy.count else ():
            table = form.system.equations.saddle.entries
            kept = range(table.values.index, table.values.index + len(table.a))
            self._add(f"{key} matrices", form.system.equations.matrices, key, kept)
        self.slots = len(self._slots)
        self._numbers = ca.Function("numbers", [system.parameters], [column(self._slots)], {"cse": True})

    def numbers(self, values: np.ndarray) -> np.ndarray:
        """The inputs of each run, from a row of the free parameters for each."""
        return evaluate(self._numbers, values)

    def has(self, name: str) -> bool:
        return bool(self._blocks.get(name))

    def code(self, name: str, width: int) -> Compiled:
        def spread(place: Place) -> Place:
            lanes = np.arange(width) * (place.array != "t")
            return Place(place.array, place.index * width + lanes)

        def widened(block: Block) -> Block:
            stores = [Store(store.value, spread(store.place)) for store in block.stores]
            wide = Block(width, block.symbols, [spread(place) for place in block.sources], stores)
            wide.function = block.function
            return wide

        if (name, width) not in self._code:
            self._code[name, width] = Compiled([widened(block) for block in self._blocks.get(name, ())], lanes=width)
        return self._code[name, width]

    def _form(self, system: System) -> Form:
        self._slots += system.equations.mask.tolist()
        return Form(system, len(self._slots) - system.equations.rows)

    def _add_watchers(self) -> None:
        """Only what ends a run is watched, since no log of events is kept."""
        paths, stages = watchers(self.system.equations)
        going_on = {f"events.{name}" for name, event in self.system.model.events.items() if not event.stop}
        kept = [i for i, path in enumerate(paths) if path not in going_on]
        self.watched = [paths[i] for i in kept]
        self._add("watch", stages if kept else [])
        for block in self._blocks["watch"]:
            stores = (store for store in block.stores if store.place.index in kept)
            block.stores = [Store(store.value, Place("out", kept.index(store.place.index))) for store in stores]

    def _add_rows(self) -> None:
        """In joint coordinates, reactions come from the Cartesian equations at the same state."""
        system, eq, names = self.system, self.system.equations, self.columns
        reacts = [isinstance(eq, JointSpace) and is_reaction(*find_column(system.model, n)[1:]) for n in names]
        own = [None if other else name for name, other in zip(names, reacts, strict=True)]
        self._add("row", system.row_stages(own, self.settings.row_source))
        if any(reacts) and isinstance(eq, JointSpace):
            twin = System(system.assembled, "unrolled")
            twin.reset()
            self.forms["twin"] = self._form(twin)
            others = [name if other else None for name, other in zip(names, reacts, strict=True)]
            self._add("lift", eq.lifted())
            self._add("reactions", Columns(twin.equations, others, len(names) + AUDIT_SIZE).stages(), "twin")

    def _add(self, name: str, stages: Sequence[Stage], form: str = "own", kept: range = range(0)) -> None:
        self._blocks[name] = []
        for block in inline(stages, self.system.parameters, kept) if stages else ():
            assert isinstance(block, Block)
            symbols, values = list(block.symbols), column([store.value for store in block.stores])
            sources = [self._source(Place(array, index[0]), self.forms[form]) for array, index in block.sources]
            if Place("t", 0) in sources:
                t, ahead = symbols[sources.index(Place("t", 0))], ca.SX.sym("ahead")
                values, symbols = ca.substitute(values, t, t + ahead), [*symbols, ahead]
                sources.append(Place("inputs", CLOCK))
            places = [Place(a, int(i[0]) - kept.start * (a == "work")) for _, (a, i), _ in block.stores]
            self._blocks[name].append(Block(1, symbols, sources, list(map(Store, entries(values), places))))

    def _source(self, place: Place, form: Form) -> Place:
        eq, (array, index) = form.system.equations, place
        if array == "inputs":
            if 0 <= index - eq.layout.efforts.index < len(eq.layout.actuated):
                return Place(array, EFFORTS + int(index - eq.layout.efforts.index))
            if 0 <= index - eq.mask_place.index < eq.rows:
                return Place(array, form.mask + int(index - eq.mask_place.index))
            index = float(eq.inputs[index])
        elif array != "constants":
            return Place(array, int(index))
        key = ("number", index) if isinstance(index, float) else ("symbol", index.element_hash())
        if key not in self._known:
            self._known[key] = len(self._slots)
            self._slots.append(index)
        return Place("inputs", self._known[key])
