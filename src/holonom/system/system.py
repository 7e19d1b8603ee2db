"""`System`: a model's equations, assembled and compiled. Each function is compiled when it is first asked for."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from holonom.codegen.callbacks import Callback
from holonom.codegen.inlining import inline
from holonom.codegen.kernels import compiled
from holonom.codegen.lowering import Compiled
from holonom.codegen.program import Call, Place, Stage, column, each
from holonom.codegen.structs import Function
from holonom.equations.cartesian import Cartesian
from holonom.equations.formulation import Formulation
from holonom.equations.joint_space import JointSpace
from holonom.equations.mechanism import Mechanism
from holonom.equations.outputs import Columns, watchers
from holonom.equations.state import NO_EXTRAS, Extras
from holonom.equations.tree import Tree
from holonom.errors import InputError
from holonom.model.columns import find_column, is_kinematic, is_reaction
from holonom.model.names import listing
from holonom.system import choice
from holonom.system.assembled import AssembledModel
from holonom.system.conversion import Conversion
from holonom.system.flow import DIVERGED_BEYOND, Flow, RowChooser, blank_flow, choose_rows
from holonom.system.readings import Readings, called_back
from holonom.system.redundancy import not_unique

# After the columns that were asked for, every row holds these, for the run's summary, and then one spare entry.
AUDIT = ("energy.total", "energy.kinetic", "drift.position", "drift.velocity")
AUDIT_SIZE = len(AUDIT) + 4  # and the work of drives, dampers, impacts and friction


class Form(NamedTuple):
    """Which equations of a model are wanted."""

    coordinates: str  # "auto", "joint" or "cartesian"
    style: str  # "auto", "unrolled" or "looped"
    contact: bool = False
    stiff_springs_as_unknowns: bool = False


def make_system(assembled: AssembledModel, form: Form) -> "System":
    tree = None if assembled.called_back else choice.choose_tree(assembled.cartesian, form.coordinates, form.style)
    stiff = choice.very_stiff(assembled) if form.stiff_springs_as_unknowns else []
    extras = Extras(tuple(stiff), contact=form.contact)
    return JointSystem(assembled, tree, extras) if tree else System(assembled, form.style, extras)


class System:
    """It holds scratch memory and the mask of the redundant rows, so it serves one run at a time."""

    def __init__(self, assembled: AssembledModel, style: str = "auto", extras: Extras = NO_EXTRAS) -> None:
        self.extras = extras
        self.siblings: dict[Any, System] = {}  # the same model in other forms, kept along with this one
        self.assembled, self.model, self.length = assembled, assembled.model, assembled.mechanism.length
        small = choice.cartesian_operations(assembled.cartesian) <= choice.MOST_UNROLLED
        self.unrolled = style == "unrolled" or (style == "auto" and small)
        self.unrolled &= not assembled.called_back
        mechanism, free = assembled.in_symbols if self.unrolled else (assembled.mechanism, {})
        self.parameters, self.values = column(list(free.values())), [self.model.parameters[name] for name in free]
        self._kept: dict[Hashable, Any] = {}
        self._flows: dict[str, Flow] = {}
        self.equations = self._formulate(mechanism)
        self.equations.saddle.data.redundant = assembled.redundancy.count or 0
        self.start = self.from_cartesian(assembled.start)
        live = [value for element in mechanism.elements for value in element.live.values()]
        self.has_live_parts, self.has_python_functions = bool(live), any(map(callable, live))
        self.has_python_functions |= bool(self.model.controllers)
        self.callbacks = [self._call_back(name) for name in assembled.called_back]

    def _formulate(self, mechanism: Mechanism) -> Formulation:
        plain = self.assembled.cartesian
        same = mechanism is plain.mechanism and self.extras == NO_EXTRAS and not self.assembled.called_back
        self.cartesian = plain if same else Cartesian.of(mechanism, plain.weights, self.extras)
        return self.cartesian

    def _call_back(self, name: str) -> Callback:
        """Every program that needs the forces starts with the frames, so the call goes there."""
        controller, bare = self.model.controllers[name], self.assembled.without_controllers
        assert bare is not None
        sensors = self.kept("sensors", lambda: System(bare, "looped"))
        callback = called_back(name, controller, Readings(sensors))
        layout = self.equations.layout
        self.equations.frames.append(
            Call(callback, Place("y", 0), layout.efforts + layout.actuated[controller.joints[0]])
        )
        return callback

    def efforts_from(self, joint: str) -> np.ndarray:
        """The inputs that add to the joints' efforts, from this joint's on."""
        layout = self.equations.layout
        return self.equations.inputs[layout.efforts.index :][layout.actuated[joint] : len(layout.actuated)]

    def row_size(self, columns: Sequence[str]) -> int:
        return len(columns) + AUDIT_SIZE + 1

    def feels_forces(self, columns: Sequence[str]) -> bool:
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
            self.kept("carried", lambda: self.bind(self.cartesian.carried_forces()))(0.0, y, None)
        return y

    def kept(self, key: Hashable, make: Callable[[], Any]) -> Any:
        if key not in self._kept:
            self._kept[key] = make()
        return self._kept[key]

    def compile(self, stages: Sequence[Stage], kept: range = range(0)) -> Function:
        """Unrolled code leaves nothing behind in `work` but the `kept` entries."""
        return self.bind(inline(stages, self.parameters, kept) if self.unrolled else stages)

    def bind(self, stages: Sequence[Stage], work: Any = None, inputs: Any = None) -> Function:
        """Compile as loops, on the equations' own arrays or on others."""
        arrays = (self.equations.work if work is None else work, self.equations.inputs if inputs is None else inputs)
        return Compiled(stages, self.parameters).bind(*arrays, self.values)

    def report_exact_multipliers(self, t: float, y: np.ndarray) -> None:
        """A method that reports its own constraint forces has none before its first step."""
        eq = self.equations

        def make() -> Function:
            copying = each(eq.rows, lambda x: x, eq.reported, eq.solution + eq.velocities)
            return self.bind(eq.accelerations() + eq.saddle.least_norm(eq.solution) + copying)

        self.kept("exact multipliers", make)(t, y, None)

    def reset(self) -> None:
        self.equations.mask[:] = self._first_mask
        for joint in list(self.equations.layout.actuated)[:1]:
            self.efforts_from(joint)[:] = 0.0
        if "row_chooser" in self.__dict__:
            self.row_chooser.chosen_at[:] = self.start[self.equations.state.positions]

    def set_baumgarte(self, alpha: float, beta: float) -> None:
        self.equations.inputs[self.equations.baumgarte.index :][:2] = alpha, beta

    def flow(self, stabilize: str, needs_position_rate: bool = False) -> Flow:
        equations, constrained = self.equations, self.equations.rows > 0
        baumgarte = stabilize == "baumgarte" and constrained
        flow = self._blank_flow(stabilize)
        flow.rate = self.kept(("rate", baumgarte), lambda: self.compile(equations.rate(baumgarte)))
        if needs_position_rate:
            flow.position_rate = self.kept("position rate", lambda: self.compile(equations.position_rate()))
        if stabilize == "projection" and constrained:
            flow.projects, flow.project = 1, self.kept("project", lambda: self.compile(equations.projection()))
        if tidying := self.kept("tidying", equations.tidying):
            flow.normalizes, flow.normalize = 1, self.kept("tidy", lambda: self.compile(tidying))
        return flow

    def observer(self, columns: tuple[str, ...], source: str) -> Function:
        """The function that writes a row: these columns, and then the audit."""
        return self.kept(("columns", columns, source), lambda: self._observer(columns, source))

    @cached_property
    def silence(self) -> Function:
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
        return self.assembled.mechanism.elements[
            self.equations.owners[min(state, self.equations.state.motion.stop - 1)]
        ].path

    def check_start(self, flow: Flow) -> None:
        """Refuse a model whose forces aren't even finite at the start."""
        rate = np.zeros(flow.size)
        flow.rate(0.0, self.start, rate)
        for callback in self.callbacks:
            callback.check()
        if not np.isfinite(rate[: flow.controlled]).all():
            live = [element.path for element in self.assembled.mechanism.elements if element.live]
            raise InputError(
                f"{self.owner_of(int(np.isfinite(rate).argmin()))}: its acceleration at the start is not finite. "
                f"Check {listing(live) or 'its forces'} for a division by zero or the root of a negative number."
            )

    @cached_property
    def _first_mask(self) -> np.ndarray:
        return self.assembled.redundancy.mask

    def _observer(self, columns: Sequence[str | None], source: str) -> Function:
        return self.compile(self.row_stages(columns, source))

    def row_stages(self, columns: Sequence[str | None], source: str) -> list[Stage]:
        plan = Columns(self.equations, (*columns, *AUDIT), spare=len(columns) + AUDIT_SIZE)
        state = self.equations.state
        first = Place("out", len(columns) + len(AUDIT))
        works = each(2, lambda x: x, first, Place("y", state.work.start))
        if self.extras.contact:
            works += each(2, lambda x: x, first + 2, Place("y", state.contact_work.start))
        else:
            works += each(2, lambda: 0.0, first + 2)
        return plan.stages(source) + works

    def _blank_flow(self, key: str) -> Flow:
        if key in self._flows:
            return self._flows[key]
        equations = self.equations
        flow = blank_flow(equations.size, equations.positions, equations.state.controlled.stop)
        flow.unit = equations.unit
        flow.length = self.length
        flow.share = 0.1
        flow.bound = DIVERGED_BEYOND
        if self.assembled.redundancy.count:
            flow.has_redundant_rows = 1
            flow.row_chooser = self.row_chooser
        return self._flows.setdefault(key, flow)

    @cached_property
    def row_chooser(self) -> RowChooser:
        equations, entries = self.equations, self.equations.saddle.entries
        chooser = RowChooser(code=compiled(choose_rows), lanes=1, positions=equations.positions, rows=equations.rows)
        chooser.entries = len(entries.a)
        chooser.unit = equations.unit
        chooser.chosen_at = self.start[equations.state.positions].copy()
        chooser.matrices = self.matrices
        chooser.choose = equations.saddle.chooser()
        chooser.values = chooser.lane_values = equations.work[entries.values.index :]
        chooser.masks = chooser.lane_mask = equations.mask
        return chooser

    @cached_property
    def matrices(self) -> Function:
        """Leaves the values of M and G in `work`. They are seldom needed, so it doesn't pay to unroll them."""
        return self.bind(self.equations.matrices)


class JointSystem(System):
    """Reactions come from a Cartesian twin, since they need every joint's rows and the least norm over all of them."""

    def __init__(self, assembled: AssembledModel, tree: Tree, extras: Extras = NO_EXTRAS) -> None:
        self._conversion = Conversion(tree, assembled.cartesian.layout)
        super().__init__(assembled, "unrolled", extras)
        # In the plane a joint's angle comes from the difference of two bodies', which rounds it if those are large.
        rounding = 1e-15 * np.abs(assembled.start[: assembled.cartesian.positions]).max()
        for name, link in tree.scalar.items() if tree.mechanism.flat else ():
            written = assembled.stated["position"].get(name, 0.0)
            if link.kind == "turn" and abs(self.start[link.q] - written) < min(rounding, 1e-7):
                self.start[link.q] = written

    def _formulate(self, mechanism: Mechanism) -> Formulation:
        tree, cartesian = self._conversion.tree, self.assembled.cartesian
        equations = JointSpace(tree if mechanism is tree.mechanism else Tree(mechanism), cartesian.weights, self.extras)
        if self.extras.contact:
            self.cartesian = self.in_cartesian.cartesian
        if equations.rows:
            # On the tree a whole row can vanish, so its weight is taken from the same row in Cartesian coordinates.
            ends = dict(
                zip((link.path for link in cartesian.numbering.links), cartesian.numbering.row_start[1:], strict=True)
            )
            own = equations.numbering
            rows = np.concatenate(
                [ends[link.path] + np.arange(-n, 0) for link, n in zip(own.links, own.sizes, strict=True)]
            )
            manifold, data = self.assembled.manifold, equations.saddle.data
            manifold.factor(self.assembled.start)
            data.mobility[equations.velocities :][: len(rows)] = manifold.row_weights(cartesian.weights.mobility)[rows]
            data.metric[equations.velocities :] = manifold.scales[rows] ** 2
        return equations

    def to_cartesian(self, y: np.ndarray) -> np.ndarray:
        return self._conversion.to_cartesian(y[self.equations.state.own])

    def from_cartesian(self, state: np.ndarray) -> np.ndarray:
        own = self._conversion.from_cartesian(state)
        return np.pad(own, (0, self.equations.size - len(own)))

    def reset(self) -> None:
        super().reset()
        if "in_cartesian" in self.__dict__:
            self.in_cartesian.reset()

    @cached_property
    def in_cartesian(self) -> System:
        twin = System(self.assembled, "looped" if self.extras.contact else "auto", self.extras)
        twin.reset()
        return twin

    @cached_property
    def lift(self) -> Function:
        """From the state to the Cartesian one."""
        assert isinstance(self.equations, JointSpace)
        return self.compile(self.equations.lifted())

    @cached_property
    def _first_mask(self) -> np.ndarray:
        if self.assembled.redundancy.count:
            chooser = self.row_chooser
            for pose in reversed(self.assembled.redundancy.poses):
                chooser.matrices(0.0, self.from_cartesian(pose), None)
                chooser.choose(0.0, chooser.values, None)
        return self.equations.mask.copy()

    @cached_property
    def matrices(self) -> Function:
        entries = self.equations.saddle.entries
        return self.compile(self.equations.matrices, range(entries.values.index, entries.values.index + len(entries.a)))

    def _observer(self, columns: Sequence[str | None], source: str) -> Function:
        layout, y, out = self.equations.layout, Place("y", 0), Place("out", 0)
        if self.extras.contact:
            # The forces of contact are inputs of the twin's equations only.
            first, rest = Call(self.lift, y, layout.y), self.in_cartesian._observer(columns, source)
        else:
            reactions = [name if is_reaction(*find_column(self.model, str(name))[1:]) else None for name in columns]
            own = self.row_stages([None if r else name for name, r in zip(columns, reactions, strict=True)], source)
            if not any(reactions):
                return self.compile(own)
            first = Call(self.compile(own, range(layout.y.index, layout.y.index + layout.size)), y, out)
            rest = self.in_cartesian.compile(
                Columns(self.in_cartesian.equations, reactions, len(columns) + AUDIT_SIZE).stages()
            )
        reviewing = [Call(self.in_cartesian.row_chooser, layout.y, out)] if self.assembled.redundancy.count else []
        return self.bind([first, *reviewing, Call(rest, layout.y, out)])
