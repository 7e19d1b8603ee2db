"""Kernels: what has loops and branches, written as plain Python and compiled by Numba once for all models.

Their machine code is cached here and not by Numba, so that a warm start never pays for importing it.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from holonom.codegen import native
from holonom.codegen.structs import Floats, Function, Struct, invoke

AnyFunction = TypeVar("AnyFunction", bound=Callable[..., Any])

_kernels: set[Any] = set()


def kernel(function: AnyFunction) -> AnyFunction:
    """Mark a function that compiled code may call. Python can still call it, on floats or on symbols."""
    _kernels.add(function)
    return function


@kernel
def call(function: Function, t: float, y: Floats, out: Floats) -> int:
    return invoke(function.code, function, t, y, out)


@kernel
def copy(source: Floats, target: Floats, size: int) -> None:
    for i in range(size):
        target[i] = source[i]


@kernel
def fill(x: Floats, size: int) -> None:
    for i in range(size):
        x[i] = 0.0


@cache
def compiled(entry: Callable[[Any, float, Floats, Floats], int]) -> int:
    """The address of a kernel that has the common signature. Its module may set VECTORIZE."""
    functions, constants = _reach(entry)
    owner = next(iter(entry.__annotations__.values()))
    files = {function.__code__.co_filename for function in functions}
    files |= {str(Path(__file__).with_name(name)) for name in ("numba_bridge.py", "native.py")}
    identity = repr((entry.__name__, constants, _layout(owner), sorted(map(_source, files))))

    def build() -> bytes:
        from holonom.codegen.numba_bridge import llvm_text

        return native.object_code(llvm_text(entry, owner, functions), True, entry.__globals__.get("VECTORIZE", False))

    return native.address_of(identity, build)


def _reach(entry: Any) -> tuple[list[Any], list[tuple[str, Any]]]:
    """The kernels that `entry` leads to, and the global numbers that they use."""
    functions, constants = [entry], []
    for function in functions:
        for name in function.__code__.co_names:
            found = function.__globals__.get(name)
            if isinstance(found, int | float):
                constants.append((name, found))
            elif callable(found) and found in _kernels and found not in functions:
                functions.append(found)
    return functions, constants


def _layout(kind: Any) -> Any:
    if not issubclass(kind, Struct):
        return kind.__name__
    return [(name, _layout(field)) for name, field in kind.fields.items()]


@cache
def _source(file: str) -> bytes:
    return Path(file).read_bytes()
