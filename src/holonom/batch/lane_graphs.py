"""A system's unrolled graphs, with every number that may differ between runs taken from a table of inputs."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

import casadi as ca
import numpy as np

from holonom.codegen.inlining import inline
from holonom.codegen.lowering import Compiled
from holonom.codegen.program import Block, Place, Stage, Store, column, entries, evaluate
from holonom.codegen.symbols import Scalar
from holonom.equations.joint_space import JointSpace
from holonom.equations.outputs import watchers
from holonom.methods.explicit import Tableau
from holonom.simulation.settings import Settings
from holonom.system.rows import column_stages, row_stages, split_reactions
from holonom.system.switched import has_switches, held_keys, impact_stages, reading_stages, switched_columns
from holonom.system.system import System

# The first slots of a run's inputs.
CLOCK = 0  # how far the run's own time is ahead of the stepper's, in s
EFFORTS = 1  # one for each actuated joint, and then for each control, from here on


class Program:
    """Straight-line code for one run, which is compiled for any number of lanes."""

    def __init__(self, blocks: Sequence[Block] = ()) -> None:
        self.blocks = blocks
        self._code: dict[int, Compiled] = {}

    def code(self, lanes: int) -> Compiled:
        if lanes not in self._code:
            self._code[lanes] = Compiled([_widened(block, lanes) for block in self.blocks], lanes=lanes)
        return self._code[lanes]


def _widened(block: Block, lanes: int) -> Block:
    def spread(place: Place) -> Place:
        offsets = np.zeros(lanes, int) if place.array == "t" else np.arange(lanes)  # the lanes share the time
        return Place(place.array, place.index * lanes + offsets)

    stores = [Store(store.value, spread(store.place)) for store in block.stores]
    wide = Block(lanes, block.symbols, [spread(place) for place in block.sources], stores)
    wide.function = block.function
    return wide


@dataclass(eq=False)
class LaneSystem:
    system: System
    mask_slot: int  # where the mask of its rows starts among the inputs
    matrices: Program = field(default_factory=Program)  # work = the nonzeros of M and G, if any rows are redundant


class LaneGraphs:
    """The programs are those of a Flow and of a row. The system's inputs must be as at the start of a run."""

    def __init__(self, system: System, settings: Settings, tableau: Tableau, columns: Sequence[str]) -> None:
        self.system, self.settings, self.tableau, self.columns = system, settings, tableau, columns
        eq = system.equations
        self._slots: list[Scalar] = [0.0] * (EFFORTS + len(eq.layout.actuated))
        self.control_slots = {name: slot for slot, name in enumerate(eq.layout.control_of, len(self._slots))}
        self._slots += [system.model.parameters[name] for name in self.control_slots]
        self._slot_of: dict[Hashable, int] = {}
        self.systems: list[LaneSystem] = []
        self.own = self._add_system(system)
        self.cartesian: LaneSystem | None = None  # for the reactions, if the system is in joint coordinates

        constrained = eq.rows > 0
        self.rate = self._program(eq.rate(constrained and settings.stabilize == "baumgarte"))
        self.position_rate = self._program(eq.position_rate() if settings.method.splits else [])
        self.project = self._program(eq.projection() if constrained and settings.stabilize == "projection" else [])
        self.normalize = self._program(eq.normalization())
        self.watched, self.watch = self._stopping_events()
        self._add_rows()
        self.has_switches = has_switches(system.assembled)
        if self.has_switches:
            self._add_switches()
        if system.assembled.redundancy.count:
            for part in self.systems:
                part.matrices = self._program(part.system.equations.matrices, part, part.system.matrix_entries)
        self.slots = len(self._slots)
        self._numbers = ca.Function("numbers", [system.parameters], [column(self._slots)], {"cse": True})

    def numbers(self, values: np.ndarray) -> np.ndarray:
        """The inputs of each run, from a row of the free parameters for each."""
        return evaluate(self._numbers, values)

    def _add_system(self, system: System) -> LaneSystem:
        part = LaneSystem(system, mask_slot=len(self._slots))
        self._slots += system.equations.mask.tolist()
        self.systems.append(part)
        return part

    def _stopping_events(self) -> tuple[list[str], Program]:
        """The paths and the functions of what ends a run. No log of the other events is kept."""
        paths, stages = watchers(self.system.equations)
        going_on = {f"events.{name}" for name, event in self.system.model.events.items() if not event.stop}
        stopping = [i for i, path in enumerate(paths) if path not in going_on]
        program = self._program(stages if stopping else [])
        for block in program.blocks:
            stores = (store for store in block.stores if store.place.index in stopping)
            block.stores = [Store(store.value, Place("out", stopping.index(store.place.index))) for store in stores]
        return [paths[i] for i in stopping], program

    def _add_switches(self) -> None:
        """What the switches read: some columns, and the parameters."""
        assembled = self.system.assembled
        stages, self.is_position = reading_stages(self.system.equations, switched_columns(assembled))
        self.readings = self._program(stages)
        can_kink = held_keys(assembled) and not self.settings.dt
        self.impact = [self._program(stages) for stages in impact_stages(self.system.equations)] if can_kink else []
        parameters = assembled.in_symbols[0].parameters
        self.parameter_slots = {name: int(self._slot(value).index) for name, value in parameters.items()}
        self.parameter_slots |= self.control_slots

    def _add_rows(self) -> None:
        """In joint coordinates, reactions come from the Cartesian equations at the same state."""
        eq, source = self.system.equations, self.settings.row_source
        others, reactions = split_reactions(self.system.model, self.columns)
        if not (isinstance(eq, JointSpace) and any(reactions)):
            self.row = self._program(row_stages(eq, self.columns, source))
            return
        self.row = self._program(row_stages(eq, others, source))
        cartesian = System(self.system.assembled, "unrolled", self.system.extras)
        cartesian.reset()
        self.cartesian = self._add_system(cartesian)
        self.lift = self._program(eq.lifted())
        self.reactions = self._program(column_stages(cartesian.equations, reactions), self.cartesian)

    def _program(self, stages: Sequence[Stage], part: LaneSystem | None = None, kept: range = range(0)) -> Program:
        """The `kept` entries of the equations' work go to the start of the program's."""
        if not stages:
            return Program()
        blocks = []
        for block in inline(stages, self.system.parameters, kept):
            assert isinstance(block, Block)
            blocks.append(self._on_slots(block, part or self.own, kept.start))
        return Program(blocks)

    def _on_slots(self, block: Block, part: LaneSystem, first_kept: int) -> Block:
        """The block, reading its numbers from the slots, and its time from the run's own clock."""
        symbols = list(block.symbols)
        values = column([store.value for store in block.stores])
        sources = [self._source(Place(array, index[0]), part) for array, index in block.sources]
        if Place("t", 0) in sources:
            t, ahead = symbols[sources.index(Place("t", 0))], ca.SX.sym("ahead")
            values = ca.substitute(values, t, t + ahead)
            symbols.append(ahead)
            sources.append(Place("inputs", CLOCK))
        places = []
        for store in block.stores:
            array, index = store.place.array, int(store.place.index[0])
            places.append(Place(array, index - first_kept if array == "work" else index))
        return Block(1, symbols, sources, list(map(Store, entries(values), places)))

    def _source(self, place: Place, part: LaneSystem) -> Place:
        eq = part.system.equations
        if place.array == "constants":
            return self._slot(place.index)
        index = int(place.index)
        if place.array != "inputs":
            return Place(place.array, index)
        effort, row = index - int(eq.layout.efforts.index), index - int(eq.mask_place.index)
        if 0 <= effort < len(eq.layout.actuated) + len(eq.layout.control_of):
            return Place("inputs", EFFORTS + effort)
        if 0 <= row < eq.rows:
            return Place("inputs", part.mask_slot + row)
        return self._slot(float(eq.inputs[index]))

    def _slot(self, value: Scalar) -> Place:
        """The slot of a number, or of an expression of the parameters. Equal ones share it."""
        key = ("number", value) if isinstance(value, float) else ("symbol", value.element_hash())
        if key not in self._slot_of:
            self._slot_of[key] = len(self._slots)
            self._slots.append(value)
        return Place("inputs", self._slot_of[key])
