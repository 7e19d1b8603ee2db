"""Kernels: what has loops and branches, written as plain Python and compiled by Numba once for all models.

Their machine code is cached here and not by Numba, so that a warm start never pays for importing it.
"""

import hashlib
import sys
from collections.abc import Callable
from enum import EnumMeta
from functools import cache
from types import FunctionType, ModuleType
from typing import TypeVar, cast

import numpy as np

from holonom.codegen import builds, native
from holonom.codegen.digests import bridge_digest, instructions, nested_code
from holonom.codegen.structs import Floats, Function, Struct, invoke

Marked = TypeVar("Marked", bound=Callable[..., object])

_kernels: set[object] = set()


def kernel(function: Marked) -> Marked:
    """Mark a function that compiled code may call. Python can still call it, on floats or on symbols."""
    _kernels.add(function)
    return function


@kernel
def call(function: Function, t: float, y: Floats, out: Floats) -> int:
    """out = function(t, y). Returns the function's status."""
    return invoke(function.code, function, t, y, out)


@kernel
def copy(source: Floats, target: Floats, size: int) -> None:
    """target[:size] = source[:size]."""
    for i in range(size):
        target[i] = source[i]


@kernel
def fill(x: Floats, size: int) -> None:
    """x[:size] = 0."""
    for i in range(size):
        x[i] = 0.0


@cache
def compiled(entry: Callable[..., int]) -> int:
    """The address of a kernel `status = entry(owner, t, y, out)`. Its module may set VECTORIZE."""
    unit = _unit_of(entry)
    return native.address_of(unit.identity, unit.build)


def compile_ahead(*entries: Callable[..., int]) -> None:
    """Begin on kernels that are sure to be asked for, so that LLVM optimises one while Numba types the next."""
    for entry in entries:
        _begin_on(entry)


@cache
def _begin_on(entry: Callable[..., int]) -> None:
    unit = _unit_of(entry)
    if not native.is_cached(unit.identity):
        builds.queue().submit(unit.build_ahead)


@cache
def _unit_of(entry: Callable[..., int]) -> "CompilationUnit":
    return CompilationUnit(cast(FunctionType, entry))


class CompilationUnit:
    """An entry with the kernels that it leads to. `identity` holds all that decides their machine code."""

    def __init__(self, entry: FunctionType) -> None:
        self.entry = entry
        self.owner: type = next(iter(entry.__annotations__.values()))
        self.vectorize: native.Vectorize = entry.__globals__.get("VECTORIZE", False)
        self.functions = [entry]
        described = []
        for function in self.functions:  # the list grows as it is walked
            description = _description_of(function)
            self.functions += [callee for callee in description.callees if callee not in self.functions]
            described.append((description.digest, list(map(self.functions.index, description.callees))))
        tools = (sys.implementation.cache_tag, bridge_digest())
        self.identity = repr((tools, self.vectorize, _layout(self.owner), described))

    def build(self) -> bytes:
        from holonom.codegen.numba_bridge import llvm_text

        return native.object_code(llvm_text(self.entry, self.owner, self.functions), True, self.vectorize)

    def build_ahead(self) -> None:
        """Do Numba's part, and leave LLVM's to another thread."""
        from holonom.codegen.numba_bridge import library_of

        library_of(self.entry, self.owner, tuple(self.functions))
        native.prepare(self.identity, self.build)


class _Description:
    """One kernel's instructions and the values that it uses, as a digest, and the kernels that it calls."""

    def __init__(self, function: FunctionType) -> None:
        self.callees: list[FunctionType] = []
        names = [name for code in nested_code(function.__code__) for name in code.co_names]
        cells = tuple(cell.cell_contents for cell in function.__closure__ or ())
        defaults = (function.__defaults__, tuple((function.__kwdefaults__ or {}).items()))
        used = {name: function.__globals__[name] for name in names if name in function.__globals__}
        # A kernel may also reach a value through its module, as in `records.MARGIN`.
        for prefix, module in list(used.items()):
            if isinstance(module, ModuleType) and module.__name__.startswith("holonom."):
                used |= {f"{prefix}.{name}": vars(module)[name] for name in names if name in vars(module)}
        values = self._describe_value((tuple(used.items()), cells, defaults))
        self.digest = _digest((instructions(function.__code__, function.__doc__), values))

    def _describe_value(self, value: object) -> object:
        """Numba freezes the values that a kernel uses into its code."""
        if value is None or isinstance(value, str | int | float | complex | np.generic):
            return value
        if isinstance(value, tuple):
            return getattr(value, "_fields", ()), [self._describe_value(item) for item in value]
        if isinstance(value, np.ndarray):
            return value.dtype.str, value.shape, value.tobytes()
        if isinstance(value, EnumMeta):
            return repr(value.__members__)
        if isinstance(value, FunctionType) and value in _kernels:
            if value not in self.callees:
                self.callees.append(value)
            return "kernel", self.callees.index(value)
        # A module, a function that Numba knows, or a named tuple's class.
        return getattr(value, "__name__", type(value).__name__), getattr(value, "_fields", ())


_description_of = cache(_Description)


@cache
def _layout(kind: type) -> str:
    if not issubclass(kind, Struct):
        return kind.__name__
    return _digest([(name, _layout(field)) for name, field in kind.fields.items()])


def _digest(description: object) -> str:
    return hashlib.sha256(repr(description).encode()).hexdigest()
