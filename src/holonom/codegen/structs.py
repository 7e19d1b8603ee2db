"""Records that Python and compiled code share. Every field takes eight bytes, in the order declared."""

import copy
import ctypes
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from holonom.codegen.native import SIGNATURE

if TYPE_CHECKING:
    Floats = Any
    Complexes = Any
    Ints = Any
    Pointers = Any
    Code = int
else:
    # Compiled code sees these as double*, double complex*, int32_t*, void** and a function pointer.
    Floats, Complexes, Ints, Pointers, Code = (type(n, (), {}) for n in "Floats Complexes Ints Pointers Code".split())  # noqa: SIM905

_DTYPES = {Floats: np.float64, Complexes: np.complex128, Ints: np.int32, Pointers: np.int64}


class Struct:
    """A subclass declares fields by annotations. Its layout starts with its parent's, so it can stand in for it."""

    fields: ClassVar[dict[str, Any]] = {}

    def __init_subclass__(cls) -> None:
        own = cls.__annotations__
        for position, (name, kind) in enumerate(own.items(), len(cls.fields)):
            setattr(cls, name, _field(name, kind, position))
        cls.fields = {**cls.fields, **own}

    def __init__(self, **values: Any) -> None:
        memory = (ctypes.c_int64 * len(self.fields))()
        self.address = ctypes.addressof(memory)
        self._integers = memoryview(memory).cast("B").cast("q")
        self._floats = memoryview(memory).cast("B").cast("d")
        self._kept: dict[str, Any] = {}
        for name, value in values.items():
            if name not in self.fields:
                raise TypeError(f"{type(self).__name__} has no field {name}")
            setattr(self, name, value)

    def clone(self) -> Any:
        """A copy that shares no memory with this one, nor within itself."""
        values = {name: getattr(self, name) for name in self.fields}
        for name, value in values.items():
            values[name] = value.clone() if isinstance(value, Struct) else copy.copy(value)
        return type(self)(**{name: value for name, value in values.items() if value is not None})


def aligned(size: int, at: int = 0) -> np.ndarray:
    """Zeros whose entry `at` starts a cache line, so that no vector straddles two."""
    spare = np.zeros(size + 8)
    return spare[(-(spare.ctypes.data // 8) - at) % 8 :][:size]


def _field(name: str, kind: Any, position: int) -> property:
    def set_integer(struct: Struct, value: int) -> None:
        struct._integers[position] = int(value)

    def set_float(struct: Struct, value: float) -> None:
        struct._floats[position] = value

    def set_pointer(struct: Struct, value: Any) -> None:
        if kind in _DTYPES:
            value = np.ascontiguousarray(value, _DTYPES[kind])
        struct._kept[name] = value
        struct._integers[position] = 0 if value is None else value.ctypes.data if kind in _DTYPES else value.address

    if kind is float:
        return property(lambda struct: struct._floats[position], set_float)
    if kind in (int, Code):
        return property(lambda struct: struct._integers[position], set_integer)
    return property(lambda struct: struct._kept.get(name), set_pointer)


class Function(Struct):
    """Anything that compiled code can call: generated code, a kernel with its data, or Python."""

    code: Code

    def __call__(self, t: float = 0.0, y: Any = None, out: Any = None) -> int:
        return invoke(self.code, self, t, y, out)


def invoke(code: Code, owner: Struct, t: float, y: Floats, out: Floats) -> int:
    """Call compiled code. Kernels have this as an intrinsic."""
    return SIGNATURE(code)(owner.address, t, _pointer(y), _pointer(out))


def shifted(array: Floats, start: int) -> Floats:
    """The array from `start` on. Kernels have this as an intrinsic."""
    return array[start:]


def _pointer(array: Any) -> int | None:
    return None if array is None else array.ctypes.data
