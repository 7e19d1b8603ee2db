"""Teaches Numba our structs and intrinsics, and takes a kernel's LLVM text from it. Imported only on a cache miss."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from types import FunctionType

import numba
from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.imputils import lower_getattr_generic
from numba.core.typing.templates import AttributeTemplate, Signature
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_setattr_generic,
    models,
    overload,
    register_jitable,
    register_model,
)

from holonom.codegen import structs
from holonom.codegen.digests import bridge_digest
from holonom.codegen.native import ENTRY

DIGEST = bridge_digest()

# No reference counts and no exceptions: the code must stand without Numba's runtime.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}
_INNER_OPTIONS = {**_OPTIONS, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_FLOATS = types.CPointer(types.float64)
_TYPES: dict[object, types.Type] = {
    float: types.float64,
    int: types.int64,
    structs.Code: types.int64,
    structs.Floats: _FLOATS,
    structs.Complexes: types.CPointer(types.complex128),
    structs.Ints: types.CPointer(types.int32),
}


class StructType(types.Type):
    def __init__(self, struct: type[structs.Struct]) -> None:
        self.fields = struct.fields
        super().__init__(f"{struct.__module__}.{struct.__name__}")

    def field_type(self, name: str) -> types.Type:
        kind = self.fields[name]
        return _TYPES.get(kind) or StructType(kind)


register_model(StructType)(models.OpaqueModel)


@infer_getattr
class _Fields(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> types.Type | None:
        return struct.field_type(name) if name in struct.fields else None


def _field_pointer(
    context: BaseContext, builder: ir.IRBuilder, struct: StructType, value: ir.Value, name: str
) -> ir.Value:
    offset = ir.Constant(ir.IntType(64), 8 * list(struct.fields).index(name))
    kind = context.get_value_type(struct.field_type(name))
    return builder.bitcast(builder.gep(value, [offset]), kind.as_pointer())


@lower_getattr_generic(StructType)
def _get(context: BaseContext, builder: ir.IRBuilder, struct: StructType, value: ir.Value, name: str) -> ir.Value:
    return builder.load(_field_pointer(context, builder, struct, value, name))


@lower_setattr_generic(StructType)
def _set(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value], name: str
) -> None:
    struct, given = signature.args
    value = context.cast(builder, arguments[1], given, struct.field_type(name))
    builder.store(value, _field_pointer(context, builder, struct, arguments[0], name))


@intrinsic
def _invoke(
    _typing: object, code: types.Type, owner: types.Type, t: types.Type, y: types.Type, out: types.Type
) -> tuple[Signature, Callable[..., ir.Value]]:
    def generate(
        _context: BaseContext, builder: ir.IRBuilder, _signature: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        kind = ir.FunctionType(ir.IntType(64), [argument.type for argument in arguments[1:]])
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])

    return types.int64(types.int64, owner, types.float64, _FLOATS, _FLOATS), generate


@intrinsic
def _shifted(_typing: object, array: types.Type, start: types.Type) -> tuple[Signature, Callable[..., ir.Value]]:
    return array(array, types.int64), lambda _context, builder, _, arguments: builder.gep(arguments[0], arguments[1:])


overload(structs.invoke, jit_options=_INNER_OPTIONS, strict=False)(
    lambda code, owner, t, y, out: lambda code, owner, t, y, out: _invoke(code, owner, t, y, out)
)
overload(structs.shifted, jit_options=_INNER_OPTIONS, strict=False)(
    lambda array, start: lambda array, start: _shifted(array, start)
)


@cache
def _register(function: FunctionType) -> None:
    register_jitable(**_INNER_OPTIONS)(function)


def llvm_text(entry: FunctionType, owner: type[structs.Struct], functions: list[FunctionType]) -> str:
    """The LLVM module of `entry`, which takes an `owner` and calls the `functions`."""
    for function in functions:
        _register(function)
    signature = types.int64(StructType(owner), types.float64, _FLOATS, _FLOATS)
    result = numba.cfunc(signature, **_OPTIONS)(entry)
    name = result.native_name
    return without_runtime(result.inspect_llvm().replace(f'@"{name}"', f"@{ENTRY}").replace(f"@{name}", f"@{ENTRY}"))


def without_runtime(text: str) -> str:
    """Paths that raise call Numba's runtime, which a warm start doesn't have, and one missing symbol ends the linking.

    No kernel takes such a path, so each of those functions becomes a trap.
    """
    trap = r"define \1 {\n  call void @llvm.trap()\n  unreachable\n}"
    text = re.sub(r"(?m)^declare (.*@(?:numba_|NRT_)\w+\(.*\)).*$", trap, text)
    return text if "declare void @llvm.trap()" in text else text + "\ndeclare void @llvm.trap()\n"
