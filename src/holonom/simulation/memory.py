"""The memory that compiled code can reach from a struct: a copy for a thread, a way back, and a table of runs."""

import copy
import ctypes
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from holonom.codegen.kernels import compiled, kernel
from holonom.codegen.lowering import Compiled, Generated
from holonom.codegen.program import Call, Place
from holonom.codegen.structs import Floats, Function, Ints, Struct, aligned, shifted
from holonom.collision.records import Pair, Points
from holonom.contact.contacts import Contacts
from holonom.contact.log import Log
from holonom.contact.passivity import Passivity
from holonom.contact.rows import Rows
from holonom.contact.search import Search
from holonom.contact.solver import Solver
from holonom.methods.contact_stepper import ContactStepper, Observer
from holonom.methods.stepper import Stepper
from holonom.methods.tree_contacts import TreeStepper
from holonom.simulation.driver_data import DriverData

AnyStruct = TypeVar("AnyStruct", bound=Struct)
_Fields = Callable[[Struct], list[str]]  # those of a struct's fields that count
VECTORIZE = True
_CACHE_LINE = 64  # bytes


class _Stretch(Function):
    """An array or a part of a struct, in words of four bytes. It is called with the number of a saved copy as t."""

    size: int
    live: Ints  # (size,)
    saved: Ints  # (copies, stride)
    stride: int


@kernel
def put_back(stretch: _Stretch, t: float, _y: Floats, _out: Floats) -> int:
    live, saved = stretch.live, shifted(stretch.saved, int(t) * stretch.stride)
    for i in range(stretch.size):
        live[i] = saved[i]
    return 0


@kernel
def put_aside(stretch: _Stretch, t: float, _y: Floats, _out: Floats) -> int:
    live, saved = stretch.live, shifted(stretch.saved, int(t) * stretch.stride)
    for i in range(stretch.size):
        saved[i] = live[i]
    return 0


def way_back(*roots: Struct) -> Function:
    """A function that makes all that these structs lead to as it is at present. Call it with t = 0."""
    stretches = _stretches(roots, _changing_fields)
    return _mover(compiled(put_back), stretches, np.concatenate(stretches)[None])


class Memories:
    """What a run hands from one step to the next, so that many can take turns in the same memory. It has no address."""

    def __init__(self, driver: DriverData, observer: Function) -> None:
        # A sample comes before the period's first step, so one that reads forces needs the last step's contacts.
        samples_forces = driver.control and any(isinstance(x, Observer) for x in reachable([driver.control]))
        is_brief = isinstance(driver.stepper, TreeStepper) and not samples_forces
        self._stretches = _stretches([driver, observer], _tree_step_fields if is_brief else _remembered_fields)

    def table(self, runs: int) -> np.ndarray:
        return np.zeros((runs, sum(words.size for words in self._stretches)), np.int32)

    def movers(self, table: np.ndarray) -> tuple[Function, Function]:
        """Called with a run as t, the first brings in its row of the table, and the second writes that row."""
        return _mover(compiled(put_back), self._stretches, table), _mover(compiled(put_aside), self._stretches, table)


def _mover(code: int, stretches: list[np.ndarray], table: np.ndarray) -> Function:
    calls, start, unused = [], 0, Place("y", 0)
    for live in stretches:
        stretch = _Stretch(code=code, size=live.size, live=live, saved=table.reshape(-1)[start:], stride=table.shape[1])
        calls.append(Call(stretch, unused, unused))
        start += live.size
    return Compiled(calls).bind(np.zeros(0), np.zeros(0))


def reachable(roots: Sequence[Struct], fields_of: _Fields = lambda struct: list(struct.fields)) -> list[Struct]:
    structs, seen = list(roots), set(map(id, roots))
    for struct in structs:
        for value in [*(getattr(struct, name) for name in fields_of(struct)), *struct._kept.get("targets", ())]:
            if isinstance(value, Struct) and id(value) not in seen:
                seen.add(id(value))
                structs.append(value)
    return structs


def _stretches(roots: Sequence[Struct], fields_of: _Fields) -> list[np.ndarray]:
    found: list[np.ndarray] = []
    for struct in reachable(roots, fields_of):
        found += _numbers_of(struct)
        arrays = (getattr(struct, name) for name in fields_of(struct))
        found += [a.reshape(-1).view(np.int32) for a in arrays if isinstance(a, np.ndarray) and a.flags.writeable]
    return list({(words.ctypes.data, words.size): words for words in found if words.size}.values())


def _numbers_of(struct: Struct) -> Iterator[np.ndarray]:
    """Each row of its fields that are numbers."""
    words, start = np.frombuffer(struct._integers, np.int32), 0
    for are_numbers, kinds in itertools.groupby(struct.fields.values(), lambda kind: kind in (int, float)):
        end = start + 2 * len(list(kinds))
        if are_numbers:
            yield words[start:end]
        start = end


def _changing_fields(struct: Struct) -> list[str]:
    if isinstance(struct, Generated):
        return ["work", "inputs"]
    if isinstance(struct, ContactStepper) and struct.forget:
        return [*Stepper.fields, "contacts"]
    if isinstance(struct, Contacts) and struct.solver is None:
        return [
            "search",
            "log",
            "bearings",
        ]  # its method's own solver writes the rest before it reads it
    if isinstance(struct, Solver):
        return ["warm_start", "passivity"]  # the rest is scratch
    if isinstance(struct, Passivity):
        return ["credit"]
    if isinstance(struct, Log):
        return []  # its count of events says how much of its table holds
    return list(struct.fields)


def _remembered_fields(struct: Struct) -> list[str]:
    if isinstance(struct, DriverData):
        return [name for name in struct.fields if name not in ("rows", "log")]
    return list(struct.fields) if isinstance(struct, ContactStepper) else _changing_fields(struct)


def _tree_step_fields(struct: Struct) -> list[str]:
    """That step finds its contacts anew each time."""
    if isinstance(struct, TreeStepper):
        return [*Stepper.fields, "contacts", "lead", "put_off", "remembered_key", "remembered_force"]
    if isinstance(struct, Generated):
        return ["inputs"]
    if isinstance(struct, Rows):
        return ["dry_friction"]  # a bearing's last bound
    if isinstance(struct, Search):
        return ["scene"]
    return [] if isinstance(struct, Points | Pair) else _remembered_fields(struct)


def twin_of(root: AnyStruct) -> AnyStruct:
    """A copy that shares no memory that may change. What overlaps in the original overlaps in the copy."""
    return _Twins().of_struct(root)


class _Twins:
    def __init__(self) -> None:
        self._structs: dict[int, Struct] = {}
        self._bytes: dict[int, np.ndarray] = {}  # by the address of the array that owns the original's

    def of_struct(self, struct: AnyStruct) -> AnyStruct:
        if isinstance(known := self._structs.get(id(struct)), type(struct)):
            return known
        twin = self._structs[id(struct)] = copy.copy(struct)
        Struct.__init__(twin)
        for name in struct.fields:
            value = getattr(struct, name)
            if isinstance(value, Struct):
                value = self.of_struct(value)
            elif isinstance(value, np.ndarray) and value.flags.writeable:
                value = self._of_array(value)
            if value is not None:
                setattr(twin, name, value)
        if isinstance(twin, Generated):
            twin._kept["targets"] = targets = [self.of_struct(target) for target in struct._kept["targets"]]
            twin.links = [target.address for target in targets]
        return twin

    def _of_array(self, array: np.ndarray) -> np.ndarray:
        owner = array
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        if not owner.size:
            return array
        address = owner.ctypes.data
        if address not in self._bytes:
            shift = address % _CACHE_LINE  # so that vectors lie in the cache's lines as they did
            self._bytes[address] = aligned((shift + owner.nbytes + _CACHE_LINE) // 8).view(np.uint8)[shift:]
            ctypes.memmove(self._bytes[address].ctypes.data, address, owner.nbytes)
        return np.ndarray(array.shape, array.dtype, self._bytes[address], array.ctypes.data - address)
