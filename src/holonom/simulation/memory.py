"""The memory that compiled code can reach from a struct: a copy for another thread, and a way back to its start."""

import copy
import ctypes
from collections.abc import Iterator
from typing import TypeVar

import numpy as np

from holonom.codegen.kernels import compiled, kernel
from holonom.codegen.lowering import Compiled, Generated
from holonom.codegen.program import Call, Place
from holonom.codegen.structs import Floats, Function, Ints, Struct, aligned
from holonom.contact.contacts import Contacts
from holonom.contact.log import Log
from holonom.methods.contact_stepper import ContactStepper
from holonom.methods.stepper import Stepper

AnyStruct = TypeVar("AnyStruct", bound=Struct)
VECTORIZE = True
_CACHE_LINE = 64  # bytes


class _Stretch(Function):
    """One array or struct, in words of four bytes."""

    size: int
    live: Ints  # (size,)
    saved: Ints  # (size,)


@kernel
def put_back(stretch: _Stretch, _t: float, _y: Floats, _out: Floats) -> int:
    live, saved = stretch.live, stretch.saved
    for i in range(stretch.size):
        live[i] = saved[i]
    return 0


def way_back(*roots: Struct) -> Function:
    """A function that makes all that these structs lead to as it is at present."""
    stretches = {(words.ctypes.data, words.size): words for words in _changing(roots) if words.size}
    code, unused = compiled(put_back), Place("y", 0)
    targets = [_Stretch(code=code, size=live.size, live=live, saved=live.copy()) for live in stretches.values()]
    return Compiled([Call(target, unused, unused) for target in targets]).bind(np.zeros(0), np.zeros(0))


def _changing(roots: tuple[Struct, ...]) -> Iterator[np.ndarray]:
    structs, seen = list(roots), set(map(id, roots))
    for struct in structs:
        if not isinstance(struct, Generated):
            yield np.frombuffer(struct._integers, np.int32)
        for value in [*(getattr(struct, name) for name in _changing_fields(struct)), *struct._kept.get("targets", ())]:
            if isinstance(value, np.ndarray) and value.flags.writeable:
                yield value.reshape(-1).view(np.int32)
            elif isinstance(value, Struct) and id(value) not in seen:
                seen.add(id(value))
                structs.append(value)


def _changing_fields(struct: Struct) -> list[str]:
    if isinstance(struct, Generated):
        return ["work", "inputs"]
    if isinstance(struct, ContactStepper) and struct.forget:
        return [*Stepper.fields, "contacts"]
    if isinstance(struct, Contacts) and struct.solver is None:
        return ["search", "log"]  # its method has a solver of its own, which writes the rest before it reads it
    if isinstance(struct, Log):
        return []  # its count of events says how much of its table holds
    return list(struct.fields)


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
