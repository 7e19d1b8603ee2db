"""Teaches Numba our structs and intrinsics, and takes a kernel's LLVM text from it. Imported only on a cache miss."""

import re
from collections.abc import Sequence
from functools import cache
from types import FunctionType

from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.compiler_lock import global_compiler_lock
from numba.core.imputils import lower_getattr_generic
from numba.core.typing.templates import AttributeTemplate, Signature
from numba.extending import infer_getattr, lower_setattr_generic, models, register_model

from holonom.codegen import structs
from holonom.codegen.builds import lowering_settings
from holonom.codegen.digests import bridge_digest
from holonom.codegen.native import ENTRY
from holonom.codegen.numba_passes import CONTEXT, Library, Lowered, lowered, teach, teach_kernel

DIGEST = bridge_digest()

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


def _invoke(
    _context: BaseContext, builder: ir.IRBuilder, _called: Signature, arguments: Sequence[ir.Value]
) -> ir.Value:
    kind = ir.FunctionType(ir.IntType(64), [argument.type for argument in arguments[1:]])
    return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])


def _shift(_context: BaseContext, builder: ir.IRBuilder, _called: Signature, arguments: Sequence[ir.Value]) -> ir.Value:
    return builder.gep(arguments[0], arguments[1:])


teach(
    structs.invoke,
    lambda code, owner, t, y, out: types.int64(types.int64, owner, types.float64, _FLOATS, _FLOATS),
    _invoke,
)
teach(structs.shifted, lambda array, start: array(array, types.int64), _shift)


def llvm_text(entry: FunctionType, owner: type, functions: list[FunctionType]) -> str:
    """The LLVM module of `entry`, which takes a struct of the class `owner` and calls the `functions`."""
    return without_runtime(library_of(entry, owner, tuple(functions)).linked())


@cache
def library_of(entry: FunctionType, owner: type, functions: tuple[FunctionType, ...]) -> Library:
    """The texts that make up that module. Writing them needs Numba, and not LLVM."""
    library = Library()
    with global_compiler_lock, lowering_settings():
        for function in functions:
            teach_kernel(function)
        body = lowered(entry, (StructType(owner), types.float64, _FLOATS, _FLOATS))
        library.add_ir_module(_entry_module(body))
        library.add_linking_library(body.library)
    return library


def _entry_module(body: Lowered) -> ir.Module:
    """The common signature around Numba's own, which also tells of exceptions. No kernel raises one, so they trap."""
    module, called = CONTEXT.create_module(ENTRY), body.signature
    kind = ir.FunctionType(ir.IntType(64), [CONTEXT.get_value_type(argument) for argument in called.args])
    entry = ir.Function(module, kind, ENTRY)
    builder = ir.IRBuilder(entry.append_basic_block())
    outcome, status = CONTEXT.call_internal_no_propagate(builder, body.descriptor, called, entry.args)
    with builder.if_then(outcome.is_error, likely=False):
        builder.call(ir.Function(module, ir.FunctionType(ir.VoidType(), []), "llvm.trap"), [])
        builder.unreachable()
    builder.ret(CONTEXT.cast(builder, status, called.return_type, types.int64))
    return module


def without_runtime(text: str) -> str:
    """Paths that raise call Numba's runtime, which a warm start doesn't have, and one missing symbol ends the linking.

    No kernel takes such a path, so each of those functions becomes a trap.
    """
    trap = r"define \1 {\n  call void @llvm.trap()\n  unreachable\n}"
    text = re.sub(r"(?m)^declare (.*@(?:numba_|NRT_)\w+\(.*\)).*$", trap, text)
    return text if "declare void @llvm.trap()" in text else text + "\ndeclare void @llvm.trap()\n"
