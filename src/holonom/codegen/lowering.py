"""A program as one machine-code function: a loop for each block, with gather and scatter, in SIMD where it pays."""

from collections.abc import Sequence
from typing import NamedTuple

import casadi as ca
import numpy as np

from holonom.codegen import emitter, graph_writer, instructions, lookup_calls, lookups, native, pairing
from holonom.codegen.digests import source_digest
from holonom.codegen.emitter import Emitter, Module
from holonom.codegen.graph_writer import GraphWriter
from holonom.codegen.graphs import lookups_in
from holonom.codegen.inlining import Constants, Values
from holonom.codegen.program import Block, Call, Mode, Place, Stage
from holonom.codegen.structs import Floats, Function, Ints, Pointers
from holonom.codegen.symbols import Scalar, Symbol

LANES = 4
_FEWEST_FOR_LANES = 8
_MOST_WRITTEN_OUT = 60  # operations of an instance, for which a few copies are cheaper than a loop
_OWN_SOURCE = source_digest(
    __file__, *(str(x.__file__) for x in (emitter, graph_writer, instructions, lookup_calls, lookups, pairing))
)


class Generated(Function):
    work: Floats  # scratch
    inputs: Floats  # what a run may change without compiling again
    constants: Floats  # what the parameters alone decide, for each instance of each block in turn
    indices: Ints  # the tables of `Access`
    links: Pointers  # the targets of the program's calls, in their order
    lookups: Pointers  # the memory of each `Lookup` that it uses, in the order of their keys

    @property
    def formulas(self) -> dict[int, Scalar]:
        """The constants that depend on the parameters, by their place."""
        return self._kept.get("formulas", {})


class Access(NamedTuple):
    """Instance i uses array[start + stride * i], plus indices[table + i] if it has a table."""

    array: str
    start: int
    stride: int
    table: int | None = None

    @property
    def is_shared(self) -> bool:
        return self.table is None and self.stride == 0


class _BlockPlan(NamedTuple):
    instances: int
    in_turn: bool
    sources: list[Access]
    stores: list[tuple[Access, Mode]]


class _CallPlan(NamedTuple):
    t: Access
    y: Access
    out: Access


class Compiled:
    """The machine code of a program. `bind` gives it memory and the parameters' values.

    With `lanes`, the instances of its blocks are separate runs, and always go so many to a vector.
    """

    def __init__(self, stages: Sequence[Stage], parameters: Symbol | None = None, lanes: int = 0) -> None:
        self.targets = [stage.target for stage in stages if isinstance(stage, Call)]
        self._constants = Constants([stage for stage in stages if isinstance(stage, Block)], parameters)
        self._tables: dict[bytes, int] = {}
        self._index_count = self._constant_count = 0
        plans = [self._plan(stage) for stage in stages]
        self._indices = np.frombuffer(b"".join(self._tables), np.int32)
        graphs = [stage.function.serialize() for stage in stages if isinstance(stage, Block)]
        keys = sorted({key for stage in stages if isinstance(stage, Block) for key in lookups_in(stage.function)})
        self._lookups = list(map(lookups.lookup_with, keys))
        identity = repr((_OWN_SOURCE, graphs, plans, lanes))
        self.code = native.address_of(identity, lambda: native.object_code(_Writer(lanes, keys).text(stages, plans)))

    def bind(
        self, work: np.ndarray, inputs: np.ndarray, values: Values = (), targets: Sequence[Function] = ()
    ) -> Generated:
        """`targets` replace those of the program's calls, one for one."""
        function = Generated(code=self.code, work=work, inputs=inputs, indices=self._indices)
        function.constants = self._constants(values)
        function._kept["formulas"] = self._constants.formulas
        function._kept["targets"] = targets = targets or self.targets
        function.links = [target.address for target in targets]
        function._kept["lookup owners"] = self._lookups
        function.lookups = [lookup.memory.ctypes.data for lookup in self._lookups]
        return function

    def _plan(self, stage: Stage) -> _BlockPlan | _CallPlan:
        if isinstance(stage, Call):
            return _CallPlan(*(Access(place.array, int(place.index), 0) for place in (stage.t, stage.y, stage.out)))
        assert isinstance(stage, Block)
        sources = [self._access(place) for place in stage.sources]
        stores = [(self._access(store.place), store.mode) for store in stage.stores]
        return _BlockPlan(stage.count, stage.in_turn, sources, stores)

    def _access(self, place: Place) -> Access:
        array, index = place
        if array == "constants":
            self._constant_count += len(index)
            return Access(array, self._constant_count - len(index), 1)
        start = int(index[0])
        stride = int(index[1]) - start if len(index) > 1 else 0
        if len(index) < 3 or np.array_equal(index, start + stride * np.arange(len(index))):
            return Access(array, start, stride)
        # The x, y and z of one body differ only in their start, so they share a table.
        table = (index - start).astype(np.int32).tobytes()
        if table not in self._tables:
            self._tables[table] = self._index_count
            self._index_count += len(index)
        return Access(array, start, 0, self._tables[table])


class _Writer:
    def __init__(self, lanes: int, lookup_keys: Sequence[float]) -> None:
        self.module, self.lanes = Module(lookup_keys), lanes
        self.let, self.say = self.module.let, self.module.lines.append
        self.label = "start"
        self.offsets: dict[int, str] = {}

    def text(self, stages: Sequence[Stage], plans: list[_BlockPlan | _CallPlan]) -> str:
        self.say("%t = alloca double\nstore double %time, ptr %t")
        for position, name in list(enumerate(Generated.fields))[1:]:
            self.say(f"%{name} = load ptr, ptr {self.let(f'getelementptr ptr, ptr %self, i64 {position}')}")
        calls = 0
        for stage, plan in zip(stages, plans, strict=True):
            if isinstance(plan, _CallPlan):
                self.call(calls, *plan)
                calls += 1
            elif isinstance(stage, Block):
                self.block(stage.function, plan)
        self.say("ret i64 0")
        return self.module.text(f"i64 @{native.ENTRY}(ptr %self, double %time, ptr %y, ptr %out)")

    def call(self, number: int, t: Access, y: Access, out: Access) -> None:
        target = self.let(f"load ptr, ptr {self.let(f'getelementptr ptr, ptr %links, i64 {number}')}")
        code, time = self.let(f"load ptr, ptr {target}"), self.let(f"load double, ptr {self.pointer(t)}")
        self.let(f"call i64 {code}(ptr {target}, double {time}, ptr {self.pointer(y)}, ptr {self.pointer(out)})")

    def block(self, function: ca.Function, plan: _BlockPlan) -> None:
        for steps in self.stretches(function, plan):
            if steps:
                self.loop(function, plan, steps)

    def stretches(self, function: ca.Function, plan: _BlockPlan) -> list[range]:
        """The loops that cover a block's instances. The step of each is the width of its vectors."""
        count = plan.instances
        accesses = plan.sources + [access for access, _ in plan.stores]
        scattered = sum(access.stride not in (0, 1) or access.table is not None for access in accesses)
        arithmetic = function.n_instructions() - len(accesses)
        if self.lanes > 1 and count % self.lanes == 0:
            return [range(0, count, self.lanes)]
        if count <= LANES and arithmetic < _MOST_WRITTEN_OUT:
            return [range(i, i + 1) for i in range(count)]
        if count >= _FEWEST_FOR_LANES and arithmetic >= scattered and not plan.in_turn:
            in_vectors = count - count % LANES
            return [range(0, in_vectors, LANES), range(in_vectors, count)]
        return [range(count)]

    def loop(self, function: ca.Function, plan: _BlockPlan, steps: range) -> None:
        self.offsets = {}
        sources, stores = plan.sources, plan.stores
        repeats = len(steps) > 1
        emitter = Emitter(self.module, steps.step, in_loop=repeats)
        name, kind = f"loop{len(self.module.lines)}", emitter.double
        i = f"%{name}.i" if repeats else str(steps.start)
        # What all instances send to one entry is gathered in a register.
        gathered = [k for k, (access, mode) in enumerate(stores) if repeats and access.is_shared and mode != "set"]
        totals = {k: f"%{name}.{k}" for k in gathered}
        if repeats:
            self.say(f"br label %{name}\n{name}:\n{i} = phi i64 [{steps.start}, %{self.label}], [{i}.next, %{name}]")
            for total in totals.values():
                self.say(f"{total} = phi {kind} [zeroinitializer, %{self.label}], [{total}.next, %{name}]")
        # Every load comes before the first store, so a block may work in place.
        results = GraphWriter(function, emitter, lambda k: self.load(emitter, sources[k], i)).write()
        for k, (access, mode) in enumerate(stores):
            if k in totals:
                self.say(f"{totals[k]}.next = bitcast {kind} {_merged(emitter, totals[k], results[k], mode)} to {kind}")
            else:
                self.scatter(emitter, access, i, results[k], mode)
        if repeats:
            self.say(f"{i}.next = add i64 {i}, {steps.step}")
            self.say(f"br i1 {self.let(f'icmp slt i64 {i}.next, {steps.stop}')}, label %{name}, label %{name}.end")
            self.say(f"{name}.end:")
            self.label = f"{name}.end"
        for k, total in totals.items():
            self.scatter(emitter, stores[k][0], "0", f"{total}.next", stores[k][1])

    def scatter(self, emitter: Emitter, access: Access, i: str, value: str, mode: Mode) -> None:
        if access.table is None and access.stride == 1:
            self.store(emitter, self.pointer(access, i), value, mode)
        else:
            for lane in range(emitter.width):
                self.store(Emitter(self.module, 1), self.pointer(access, i, lane), emitter.lane(value, lane), mode)

    def load(self, emitter: Emitter, access: Access, i: str) -> str:
        if access.table is None and access.stride == 1:
            return self.let(f"load {emitter.double}, ptr {self.pointer(access, i)}, align 8")
        if access.is_shared:
            return emitter.join([self.let(f"load double, ptr {self.pointer(access)}")] * emitter.width)
        lanes = range(emitter.width)
        return emitter.join([self.let(f"load double, ptr {self.pointer(access, i, lane)}") for lane in lanes])

    def store(self, emitter: Emitter, pointer: str, value: str, mode: Mode) -> None:
        if mode != "set":
            value = _merged(emitter, self.let(f"load {emitter.double}, ptr {pointer}, align 8"), value, mode)
        self.say(f"store {emitter.double} {value}, ptr {pointer}, align 8")

    def pointer(self, access: Access, i: str = "0", lane: int = 0) -> str:
        base, start = f"%{access.array}", access.start + access.stride * lane
        if access.table is not None:
            base = self.let(f"getelementptr double, ptr {base}, i32 {self.index(access.table + lane, i)}")
        elif i.isdigit():
            start += access.stride * int(i)
        elif access.stride:
            base = self.let(f"getelementptr double, ptr {base}, i64 {self.let(f'mul i64 {i}, {access.stride}')}")
        return self.let(f"getelementptr double, ptr {base}, i64 {start}")

    def index(self, start: int, i: str) -> str:
        if start not in self.offsets:
            row = self.let(f"getelementptr i32, ptr %indices, i64 {i}")
            self.offsets[start] = self.let(f"load i32, ptr {self.let(f'getelementptr i32, ptr {row}, i64 {start}')}")
        return self.offsets[start]


def _merged(emitter: Emitter, old: str, new: str, mode: Mode) -> str:
    if mode == "add":
        return emitter.binary("fadd", old, new)
    return emitter.operate(ca.OP_FMAX, old, emitter.intrinsic("fabs", new))
