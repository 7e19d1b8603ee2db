"""`System`: a model's equations, assembled and compiled. Each function is compiled when it is first asked for."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar, cast

import numpy as np

from holonom.codegen.callbacks import Callback
from holonom.codegen.inlining import inline
from holonom.codegen.lowering import Compiled
from holonom.codegen.program import Call, Place, Stage, column, each
from holonom.codegen.structs import Function
from holonom.equations.bending import bend_stages, squared_bends
from holonom.equations.cartesian import Cartesian
from holonom.equations.compliance import kernel_calls
from holonom.equations.formulation import Formulation
from holonom.equations.mechanism import Mechanism
from holonom.equations.outputs import watchers
from holonom.equations.state import NO_EXTRAS, Extras
from holonom.errors import InputError
from holonom.model.columns import find_column, is_gap, is_kinematic
from holonom.names import listing
from holonom.switching.running import RunningSwitches
from holonom.system import choice
from holonom.system.assembled import AssembledModel
from holonom.system.flow import Flow, RowChooser
from holonom.system.flows import flow_of, row_chooser_of
from holonom.system.readings import Readings, called_back
from holonom.system.redundancy import not_unique
from holonom.system.rows import row_stages
from holonom.system.switched import switches_of
from holonom.system.user_states import state_step

Kept = TypeVar("Kept")


class Form(NamedTuple):
    """Which equations of a model are wanted."""

    coordinates: str  # "auto", "joint" or "cartesian"
    style: str  # "auto", "unrolled" or "looped"
    contact: bool = False
    stiff_springs_as_unknowns: bool = False
    frozen_switches: bool = False  # the modes of switches are part of the state
    beam_step: float = 0.0  # see `Extras`


class System:
    """It holds scratch memory and the mask of the redundant rows, so it serves one run at a time."""

    def __init__(self, assembled: AssembledModel, style: str = "auto", extras: Extras = NO_EXTRAS) -> None:
        self.assembled = assembled
        self.model = assembled.model
        self.length = assembled.mechanism.length  # a typical part's size, in m
        self.extras = extras
        self.siblings: dict[Form, System] = {}  # the same model in other forms, kept along with this one
        self._kept: dict[Hashable, object] = {}

        small = choice.suits_unrolling(assembled.cartesian)
        self.unrolled = (style == "unrolled" or (style == "auto" and small)) and not assembled.called_back
        # Unrolled code keeps the parameters as symbols, so that it serves any values of them.
        is_symbolic = self.unrolled or (self.model._varied and not assembled.called_back)
        mechanism, free = assembled.in_symbols if is_symbolic else (assembled.mechanism, {})
        self.parameters = column(list(free.values()))
        self.values = [float(self.model.parameters[name]) for name in free]
        self.equations = self._formulate(mechanism)
        self.equations.saddle.data.redundant = assembled.redundancy.count
        self.equations.saddle.regularize(assembled.cartesian.saddle.regularization)
        self.start = self.from_cartesian(assembled.start)

        live = [value for element in mechanism.elements for value in element.live.values()]
        self.has_live_parts = bool(live)
        self.has_python_functions = any(map(callable, live)) or bool(self.model.controllers)
        self.callbacks = [self._call_back(name) for name in assembled.called_back]

    def _formulate(self, mechanism: Mechanism) -> Formulation:
        plain = self.assembled.cartesian
        same = mechanism is plain.mechanism and self.extras == NO_EXTRAS and not self.assembled.called_back
        self.cartesian = plain if same else Cartesian.of(mechanism, plain.weights, self.extras)
        return self.cartesian

    def _call_back(self, name: str) -> Callback:
        """Every program that needs the forces starts with the frames, so the call goes there."""
        controller = self.model.controllers[name]
        callback = called_back(name, controller, Readings(self.sensors))
        layout = self.equations.layout
        self.equations.frames.append(
            Call(callback, Place("y", 0), layout.efforts + layout.actuated[controller.joints[0]])
        )
        return callback

    @cached_property
    def sensors(self) -> "System":
        """The model without its controllers, from which those that are called in Python read their columns."""
        assert self.assembled.without_controllers is not None
        return System(self.assembled.without_controllers, "looped")

    @property
    def calls_python(self) -> bool:
        """Whether a controller, continuous or sampled, could not be compiled."""
        return any(isinstance(law, str) for law in self.assembled.mechanism.laws.values())

    def efforts_from(self, joint: str) -> np.ndarray:
        """The inputs that add to the joints' efforts, from this joint's on."""
        layout = self.equations.layout
        return self.equations.inputs[layout.efforts.index :][layout.actuated[joint] : len(layout.actuated)]

    def feels_forces(self, columns: Sequence[str]) -> bool:
        """Whether any of the columns depends on the forces, and not on the state alone."""
        return not all(is_kinematic(*find_column(self.model, name)[1:]) for name in columns)

    @cached_property
    def in_cartesian(self) -> "System":
        """The same model in Cartesian coordinates."""
        return self

    def to_cartesian(self, y: np.ndarray) -> np.ndarray:
        return y[self.equations.state.own]

    def from_cartesian(self, state: np.ndarray) -> np.ndarray:
        y = np.pad(state, (0, self.equations.size - len(state)))
        if self.extras.spring_forces:
            self.carry_springs(0.0, y, None)
        return y

    @cached_property
    def carry_springs(self) -> Function:
        """Writes the forces of the very stiff springs into y."""
        return self.bind(self.cartesian.carried_forces())

    def kept(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        """What `make` returns, made only once for each key."""
        if key not in self._kept:
            self._kept[key] = make()
        return cast(Kept, self._kept[key])

    def compile(self, stages: Sequence[Stage], kept: range = range(0)) -> Function:
        """Unrolled code leaves nothing behind in `work` but the `kept` entries."""
        if not self.unrolled:
            return self.bind(stages)
        calls = kernel_calls(stages)
        return self.bind([*(self._lifting() if calls else ()), *calls, *inline(stages, self.parameters, kept)])

    def _lifting(self) -> list[Stage]:
        """The stages that bring the Cartesian state to where kernels read it."""
        return []

    def bind(
        self, stages: Sequence[Stage], work: np.ndarray | None = None, inputs: np.ndarray | None = None
    ) -> Function:
        """Compile as loops, on the equations' own arrays or on others."""
        arrays = (self.equations.work if work is None else work, self.equations.inputs if inputs is None else inputs)
        return Compiled(stages, self.parameters).bind(*arrays, self.values)

    @cached_property
    def exact_multipliers(self) -> Function:
        """A method that reports its own constraint forces has none before its first step. This gives it those at y."""
        eq = self.equations
        copying = each(eq.rows, lambda x: x, eq.reported, eq.solution + eq.velocities)
        return self.bind(eq.accelerations() + eq.saddle.least_norm(eq.solution) + copying)

    def reset(self) -> None:
        """Forget what a run has left: its choice of rows, and its efforts."""
        self.equations.mask[:] = self._first_mask
        self.equations.saddle.data.shortfall = 0.0
        squared_bends(self.equations)[:] = 0.0
        actuated = self.equations.layout.actuated
        if actuated:
            self.efforts_from(next(iter(actuated)))[:] = 0.0
        for name, place in self.equations.layout.control_of.items():
            self.equations.inputs[place] = self.model.parameters[name]
        if self.assembled.called_back:
            self.sensors.reset()
        if "row_chooser" in self.__dict__:
            self.row_chooser.chosen_at[:] = self.start[self.equations.state.positions]

    def set_baumgarte(self, alpha: float, beta: float) -> None:
        self.equations.inputs[self.equations.baumgarte.index :][:2] = alpha, beta

    def flow(self, stabilize: str, needs_position_rate: bool = False) -> Flow:
        """The equations as a first-order system, with "projection", "baumgarte" or "none" against drift."""
        flow = self.kept(("flow", stabilize), lambda: self._make_flow(stabilize))
        if self.extras.modes and not self.extras.contact:
            self.sliding_rate(self._rate(stabilize))
        if needs_position_rate:
            flow.position_rate = self.kept("position rate", lambda: self.compile(self.equations.position_rate()))
        return flow

    def prepare_state_step(self, flow: Flow) -> None:
        """For a method that steps the user's states apart from q and v."""
        if flow.user_states:
            flow.user_step = self.kept("state step", lambda: self.compile(state_step(self.equations)))

    def switches(self, frozen: bool) -> RunningSwitches:
        """Under error control they are `frozen` within a step. At a fixed step they are only followed."""
        return self.kept(("switches", frozen), lambda: switches_of(self, frozen))

    def sliding_rate(self, rate: Function) -> Function:
        """A method's own rate of the state, with the switches that slide held on their surfaces."""
        return self.switches(frozen=True).sliding_rate(rate) if self.extras.modes else rate

    def while_sliding(self, function: Function) -> Function:
        return self.switches(frozen=True).while_sliding(function) if self.extras.modes else function

    def _make_flow(self, stabilize: str) -> Flow:
        equations = self.equations
        constrained = equations.rows > 0
        flow = flow_of(equations, self.assembled)
        flow.rate = self._rate(stabilize)
        if not self.extras.contact:  # a contact method adds its forces first
            flow.rate = self.sliding_rate(flow.rate)
        if constrained and stabilize == "projection":
            flow.projects = 1
            flow.project = self.compile(equations.projection())
        if normalizing := self.kept("normalizing", equations.normalization):
            flow.normalizes = 1
            flow.normalize = self.kept("normalize", lambda: self.compile(normalizing))
        if self.assembled.redundancy.count:
            flow.has_redundant_rows = 1
            flow.row_chooser = self.row_chooser
        return flow

    def _rate(self, stabilize: str) -> Function:
        baumgarte = self.equations.rows > 0 and stabilize == "baumgarte"
        return self.kept(("rate", baumgarte), lambda: self.compile(self.equations.rate(baumgarte)))

    def observer(self, columns: tuple[str, ...], source: str) -> Function:
        """The function that writes a row: these columns, and then the audit."""

        def make() -> Function:
            observer = self._observer(columns, source)
            if any(is_gap(self.model, name) for name in columns):
                self.gap_observers.add(observer)
            return observer

        return self.kept(("columns", columns, source), make)

    @cached_property
    def gap_observers(self) -> set[Function]:
        """The observers that show the gap of a named pair, which costs a search of its own."""
        return set()

    @cached_property
    def no_columns(self) -> Function:
        """An observer that writes nothing."""
        return self.bind([])

    @cached_property
    def watchers(self) -> tuple[list[str], Function | None]:
        paths, stages = watchers(self.equations)
        return paths, self.compile(stages) if paths else None

    def not_unique(self, columns: tuple[str, ...]) -> list[str]:
        manifold, redundancy = self.assembled.manifold, self.assembled.redundancy
        return self.kept(("not unique", columns), lambda: not_unique(manifold, redundancy, columns))

    def owner_of(self, state: int) -> str:
        """The part that an entry of the state belongs to."""
        for name, index in self.equations.state.user_state_of.items():
            if index == state:
                return f"states.{name}"
        owner = self.equations.owners[min(state, self.equations.state.motion.stop - 1)]
        return self.assembled.mechanism.elements[owner].path

    def check_start(self, flow: Flow, y: np.ndarray) -> None:
        """Refuse a model whose forces aren't even finite at the start."""
        rate = np.zeros(flow.size)
        flow.rate(0.0, y.copy(), rate)
        for callback in self.callbacks:
            callback.check()
        for name, index in self.equations.state.user_state_of.items():
            if not np.isfinite(rate[index]):
                raise InputError(
                    f"states.{name}.rate: is not finite at the start. Check it for a division by zero or the root of a "
                    "negative number, or give the state another start."
                )
        if not np.isfinite(rate[: flow.controlled]).all():
            live = [element.path for element in self.assembled.mechanism.elements if element.live]
            raise InputError(
                f"{self.owner_of(int(np.isfinite(rate).argmin()))}: its acceleration at the start is not finite. "
                f"Check {listing(live) or 'its forces'} for a division by zero or the root of a negative number."
            )

    @cached_property
    def _first_mask(self) -> np.ndarray:
        return self.assembled.redundancy.mask

    def _observer(self, columns: Sequence[str], source: str) -> Function:
        return self.compile(row_stages(self.equations, columns, source) + bend_stages(self.equations))

    @cached_property
    def measure_bends(self) -> Function:
        return self.bind(self.equations.frames + bend_stages(self.equations))

    @cached_property
    def row_chooser(self) -> RowChooser:
        """With one lane, it works straight on the equations' own values and mask."""
        equations = self.equations
        chooser = row_chooser_of(equations, equations.saddle.chooser())
        chooser.chosen_at = self.start[equations.state.positions].copy()
        chooser.matrices = self.matrices
        chooser.values = chooser.lane_values = equations.work[self.matrix_entries.start :]
        chooser.masks = chooser.lane_mask = equations.mask
        return chooser

    @property
    def matrix_entries(self) -> range:
        """Where the nonzeros of M and G lie in the equations' `work`."""
        entries = self.equations.saddle.entries
        return range(entries.values.index, entries.values.index + len(entries.a))

    @cached_property
    def matrices(self) -> Function:
        """Leaves the values of M and G in `work`. They are seldom needed, so it doesn't pay to unroll them."""
        return self.bind(self.equations.matrices)
