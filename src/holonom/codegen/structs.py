"""Records that Python and compiled code share. Every field takes eight bytes, in the order declared."""

import copy
import ctypes
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias

import numpy as np

from holonom.codegen.native import SIGNATURE

if TYPE_CHECKING:
    Floats: TypeAlias = np.ndarray
    Complexes: TypeAlias = np.ndarray
    Ints: TypeAlias = np.ndarray
    Pointers: TypeAlias = np.ndarray | list[int]
    Code: TypeAlias = int
else:

    class Floats:
        """An array that compiled code sees as double*."""

    class Complexes:
        """An array that compiled code sees as double complex*."""

    class Ints:
        """An array that compiled code sees as int32_t*."""

    class Pointers:
        """An array of addresses, which generated code sees as void**."""

    class Code:
        """The address of a function that has the common signature."""


_DTYPES: dict[object, type] = {Floats: np.float64, Complexes: np.complex128, Ints: np.int32, Pointers: np.int64}
_DOUBLES_IN_A_CACHE_LINE = 8


class Struct:
    """A subclass declares fields by annotations. Its layout starts with its parent's, so it can stand in for it."""

    fields: ClassVar[dict[str, type]] = {}

    def __init_subclass__(cls) -> None:
        own = cls.__annotations__
        for position, (name, kind) in enumerate(own.items(), len(cls.fields)):
            setattr(cls, name, _field(name, kind, position))
        cls.fields = {**cls.fields, **own}

    def __init__(self, **values: object) -> None:
        memory = (ctypes.c_int64 * len(self.fields))()
        self.address = ctypes.addressof(memory)
        self._integers = memoryview(memory).cast("B").cast("q")
        self._floats = memoryview(memory).cast("B").cast("d")
        # Whatever the memory points to, of any type, so that it lives as long as the struct.
        self._kept: dict[str, Any] = {}
        for name, value in values.items():
            if name not in self.fields:
                raise TypeError(f"{type(self).__name__} has no field {name}")
            setattr(self, name, value)

    def clone(self) -> Self:
        """A copy that shares no memory with this one, nor within itself."""
        values = {name: getattr(self, name) for name in self.fields}
        for name, value in values.items():
            values[name] = value.clone() if isinstance(value, Struct) else copy.copy(value)
        return type(self)(**{name: value for name, value in values.items() if value is not None})


def aligned(size: int, at: int = 0) -> np.ndarray:
    """Zeros whose entry `at` starts a cache line, so that no vector straddles two."""
    spare = np.zeros(size + _DOUBLES_IN_A_CACHE_LINE)
    entry = spare.ctypes.data // spare.itemsize + at
    skipped = -entry % _DOUBLES_IN_A_CACHE_LINE
    return spare[skipped : skipped + size]


def _field(name: str, kind: type, position: int) -> property:
    def set_integer(struct: Struct, value: int) -> None:
        struct._integers[position] = int(value)

    def set_code(struct: Struct, value: int) -> None:
        struct._integers[position] = value
        struct._kept[name] = value

    def set_float(struct: Struct, value: float) -> None:
        struct._floats[position] = value

    def set_array(struct: Struct, value: object) -> None:
        array: np.ndarray = np.ascontiguousarray(value, _DTYPES[kind])
        struct._kept[name] = array
        struct._integers[position] = array.ctypes.data

    def set_struct(struct: Struct, value: Struct | None) -> None:
        struct._kept[name] = value
        struct._integers[position] = 0 if value is None else value.address

    if kind is float:
        return property(lambda struct: struct._floats[position], set_float)
    if kind is Code:
        return property(lambda struct: struct._kept.get(name, 0), set_code)
    if kind is int:
        return property(lambda struct: struct._integers[position], set_integer)
    if kind in _DTYPES:
        return property(lambda struct: struct._kept.get(name), set_array)
    return property(lambda struct: struct._kept.get(name), set_struct)


class Function(Struct):
    """Anything that compiled code can call: generated code, a kernel with its data, or Python."""

    code: Code  # status = code(this struct, t, y, out)

    def __call__(self, t: float = 0.0, y: np.ndarray | None = None, out: np.ndarray | None = None) -> int:
        return invoke(self.code, self, t, y, out)


def invoke(code: Code, owner: Struct, t: float, y: np.ndarray | None, out: np.ndarray | None) -> int:
    """Call compiled code. Kernels have this as an intrinsic."""
    return SIGNATURE(code)(owner.address, t, _pointer(y), _pointer(out))


def bound(function: Function, y: np.ndarray | None, out: np.ndarray | None) -> Callable[[float], int]:
    """A function of the time alone, since finding an array's address takes longer than most calls do.

    The caller keeps the arrays alive.
    """
    entry, y_address, out_address = SIGNATURE(function.code), _pointer(y), _pointer(out)
    return lambda t: entry(function.address, t, y_address, out_address)


def shifted(array: Floats, start: int) -> Floats:
    """The array from `start` on. Kernels have this as an intrinsic."""
    return array[start:]


def _pointer(array: np.ndarray | None) -> int | None:
    return None if array is None else array.ctypes.data
