"""Numba's compiler, cut down to what kernels need: it types a function and writes its LLVM text, and no more.

Left to itself, Numba optimises each function with its callees and makes machine code of it, at every level of calls.
Here a function is lowered once, and LLVM optimises once, when an entry has been linked.
"""

import inspect
import operator
from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from types import CodeType, FunctionType
from typing import NamedTuple

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, compiler, cpu, imputils, typed_passes, typing, untyped_passes
from numba.core.bytecode import FunctionIdentity
from numba.core.codegen import CodeLibrary
from numba.core.funcdesc import PythonFunctionDescriptor
from numba.core.ir import Expr
from numba.core.lowering import Lower
from numba.core.targetconfig import ConfigStack
from numba.core.typing import templates
from numba.cpython.builtins import do_minmax

Lowering = Callable[[cpu.CPUContext, ir.IRBuilder, templates.Signature, Sequence[ir.Value]], ir.Value]

_READING = (
    untyped_passes.ExtractByteCode,
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
)
_TYPE_INFERENCE = (
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
)


class _Context(cpu.CPUContext):
    """Knows numbers, tuples and ranges. Numba's arrays, strings and containers take a second to import."""

    def load_additional_registries(self) -> None:
        from numba.core import optional  # noqa: F401
        from numba.cpython import cmathimpl, enumimpl, iterators, listobj, mathimpl, numbers, rangeobj, tupleobj  # noqa: F401
        from numba.np import npyimpl

        for module in (cmathimpl, mathimpl, npyimpl):
            self.install_registry(module.registry)

    def post_lowering(self, module: ir.Module, library: object) -> None:
        """Numba would link its runtime here."""

    # LLVM takes one call at a time. These two ask it nothing twice, so they don't wait for a kernel that it optimises.

    def create_module(self, name: str) -> ir.Module:
        module = ir.Module(cgutils.normalize_ir_text(name))
        module.triple, module.data_layout = _EMPTY.triple, _EMPTY.data_layout
        return module

    def get_abi_sizeof(self, kind: ir.Type) -> int:
        return _size_of(kind)


class _Typing(typing.Context):
    """Finds the signature of a call once for each set of types. Numba would try all its templates at every call."""

    def __init__(self) -> None:
        self._signatures: dict[Hashable, templates.Signature] = {}
        super().__init__()

    def resolve_function_type(
        self, function: object, arguments: Sequence[types.Type], keywords: dict[str, types.Type]
    ) -> templates.Signature | None:
        key = (function, tuple(arguments), tuple(dict(keywords).items()))
        found = self._signatures.get(key) or super().resolve_function_type(function, arguments, keywords)
        if found is not None:
            self._signatures[key] = found
        return found

    def install_registry(self, registry: templates.Registry) -> None:
        """Leave out the methods of arrays and the like. Each would load all of Numba, and SciPy's BLAS with it."""
        loader = self._registries.setdefault(registry, templates.RegistryLoader(registry))
        for template in loader.new_registrations("attributes"):
            if not issubclass(template, templates._OverloadAttributeTemplate):
                self.insert_attributes(template(self))
        super().install_registry(registry)


class _Lower(Lower):
    def lower_binop(self, kind: types.Type, operation: Expr, function: Callable[..., object]) -> ir.Value:
        """Numba would search its templates again for each operation, and compile a function for x**2."""
        operands = (operation.lhs, operation.rhs)
        arguments = self.fndesc.calltypes[operation].args
        if function is operator.pow and self.typeof(operation.rhs.name) == types.literal(2):
            function, operands, arguments = operator.mul, (operation.lhs, operation.lhs), (kind, kind)
        overloaded, called = _overload(function, arguments)
        values = [
            self.context.cast(self.builder, self.loadvar(operand.name), self.typeof(operand.name), wanted)
            for operand, wanted in zip(operands, called.args, strict=True)
        ]
        result = self.context.get_function(overloaded, called)(self.builder, values)
        return self.context.cast(self.builder, result, called.return_type, kind)


# Contexts of our own leave Numba as it is for the user's code.
_TYPING = _Typing()
CONTEXT = _Context(_TYPING)
_EMPTY = cpu.CPUContext.create_module(CONTEXT, "empty")


@cache
def _overload(
    function: Callable[..., object], arguments: tuple[types.Type, ...]
) -> tuple[types.Function, templates.Signature]:
    overloaded = _TYPING.resolve_value_type(function)
    return overloaded, overloaded.get_call_type(_TYPING, arguments, {})


@cache
def _size_of(kind: ir.Type) -> int:
    return kind.get_abi_size(CONTEXT.target_data)


class Library:
    """What Numba writes a function into: its LLVM text, and the libraries of its callees."""

    codegen = CONTEXT.codegen()

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.callees: dict[Library, None] = {}

    def create_ir_module(self, name: str) -> ir.Module:
        return CONTEXT.create_module(name)

    def add_ir_module(self, module: ir.Module) -> None:
        self.texts.append(cgutils.normalize_ir_text(str(module)))

    def add_linking_library(self, library: "Library | CodeLibrary") -> None:
        self.callees[library if isinstance(library, Library) else _adopted(library)] = None

    def linked(self) -> str:
        """The text of the function with all that it leads to."""
        libraries = [self]
        with llvm.parse_assembly(str(CONTEXT.create_module("kernel"))) as module:
            # The list grows as it is walked.
            for library in libraries:
                libraries += [callee for callee in library.callees if callee not in libraries]
                for text in library.texts:
                    module.link_in(_in_registers(text), preserve=True)
            return str(module)


@cache
def _adopted(own: CodeLibrary) -> Library:
    """Numba compiles a few helpers for itself, such as complex division. Each holds its callees already."""
    library = Library()
    library.texts.append(str(own._get_module_for_linking()))
    return library


@cache
def _in_registers(text: str) -> llvm.ModuleRef:
    """Numba keeps each variable on the stack. Most of a function's text goes with that."""
    module, tuning = llvm.parse_assembly(text), llvm.create_pipeline_tuning_options()
    with (
        llvm.create_new_module_pass_manager() as passes,
        llvm.create_pass_builder(Library.codegen._tm, tuning) as builder,
    ):
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, builder)
    return module


class Lowered(NamedTuple):
    signature: templates.Signature
    descriptor: PythonFunctionDescriptor
    library: Library


def teach(function: Callable[..., object], typer: Callable[..., templates.Signature | None], lower: Lowering) -> None:
    """Let kernels call `function`. `typer` gives the signature for its arguments, and `lower` writes the call."""

    class Template(templates.AbstractTemplate):
        key = function

        def generic(self, arguments: Sequence[types.Type], keywords: dict[str, types.Type]) -> object:
            return typer(*arguments, **keywords)

    _TYPING.insert_global(function, types.Function(Template))
    CONTEXT.insert_func_defn([(lower, function, (types.VarArg(types.Any),))])


def _extreme(compare: Callable[[float, float], bool]) -> Callable[..., object]:
    """`min` or `max` of numbers, written in place. Numba would compile a function for each mix of types."""

    def extreme() -> None:
        """Only its identity counts."""

    def typer(*given: types.Type) -> templates.Signature | None:
        numbers = [types.unliteral(kind) for kind in given]
        if len(numbers) > 1 and all(isinstance(kind, types.Number | types.Boolean) for kind in numbers):
            return _TYPING.unify_types(*numbers)(*numbers)
        return None

    teach(
        extreme,
        typer,
        lambda context, builder, called, values: do_minmax(context, builder, called.args, values, compare),
    )
    return extreme


_BUILTINS = {"min": _extreme(operator.lt), "max": _extreme(operator.gt), "int": np.int64}


@cache
def lowered(function: FunctionType, arguments: tuple[types.Type, ...]) -> Lowered:
    """The function for these types of its arguments."""
    flags = compiler.Flags()
    # No reference counts and no exceptions: the code must stand without Numba's runtime.
    flags.nrt, flags.error_model = False, "numpy"
    library = Library()
    with ConfigStack().enter(flags):
        state = _typed(function, arguments, flags)
        descriptor = PythonFunctionDescriptor.from_specialized_function(
            state.func_ir, state.typemap, state.return_type, state.calltypes, CONTEXT.mangler, False, False, ()
        )
        with state.targetctx.push_code_library(library):
            _Lower(state.targetctx, library, descriptor, state.func_ir, state.metadata).lower()
    return Lowered(state.return_type(*arguments), descriptor, library)


def _typed(function: FunctionType, arguments: tuple[types.Type, ...], flags: compiler.Flags) -> compiler.StateDict:
    twin = FunctionType(function.__code__, _BUILTINS | function.__globals__, closure=function.__closure__)
    state = compiler.CompilerBase(_TYPING, CONTEXT, None, arguments, None, flags, {}).state
    state.func_id = FunctionIdentity.from_function(twin)
    has_inner_functions = any(isinstance(constant, CodeType) for constant in function.__code__.co_consts)
    inlining = (untyped_passes.InlineClosureLikes,) if has_inner_functions else ()
    for step in (*_READING, *inlining, *_TYPE_INFERENCE):
        step().run_pass(state)
    return state


@cache
def teach_kernel(function: FunctionType) -> None:
    """Let other kernels call this one."""
    teach(function, partial(_kernel_signature, function), partial(_call_kernel, function))


@cache
def _kernel_signature(function: FunctionType, /, *given: types.Type, **named: types.Type) -> templates.Signature:
    declared = inspect.signature(function)
    bound = declared.bind(*given, **named).arguments
    arguments = [
        bound[name] if name in bound else _TYPING.resolve_value_type(parameter.default)
        for name, parameter in declared.parameters.items()
    ]
    return lowered(function, tuple(map(types.unliteral, arguments))).signature.replace(pysig=declared)


def _call_kernel(
    function: FunctionType,
    context: cpu.CPUContext,
    builder: ir.IRBuilder,
    called: templates.Signature,
    values: Sequence[ir.Value],
) -> ir.Value:
    callee = lowered(function, called.args)
    context.add_linking_libs([callee.library])
    return imputils.user_function(callee.descriptor, ())(context, builder, called, values)
