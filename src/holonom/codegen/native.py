"""LLVM text to machine code in this process, through the disk cache."""

import ctypes
import hashlib
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable
from functools import cache
from typing import Literal, NamedTuple

import llvmlite
import llvmlite.binding as llvm

from holonom.codegen import builds
from holonom.codegen import cache as disk
from holonom.codegen.digests import source_digest

# The one signature of all compiled code: status = entry(owner, t, y, out).
SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_double, ctypes.c_void_p, ctypes.c_void_p)
ENTRY = "holonom_entry"

_OWN_SOURCE = source_digest(__file__)
MOST_RECENT = 256  # functions that stay loaded though nothing uses them, so that a repeated run finds them


class _LoadedCode:
    """Machine code in this process's memory, which is freed along with this object."""

    def __init__(self, data: bytes) -> None:
        empty = llvm.parse_assembly("")
        empty.triple = _host().triple
        engine = llvm.create_mcjit_compiler(empty, _machine(0))
        # The finalizer holds the engine, so the collector can't take its parts in a wrong order.
        # At exit the code stays, since a thread may still be running it.
        weakref.finalize(self, engine.close).atexit = False
        engine.add_object_file(llvm.ObjectFileRef.from_data(data))
        engine.finalize_object()
        self.entry: int = engine.get_function_address(ENTRY)


class Address(int):
    """An entry point that keeps its code loaded. So does a struct's `Code` field that is set to it."""

    code: _LoadedCode


_lock = threading.RLock()
_loaded: weakref.WeakValueDictionary[str, _LoadedCode] = weakref.WeakValueDictionary()
_recent: OrderedDict[str, _LoadedCode] = OrderedDict()  # the most recently used is last


class _Host(NamedTuple):
    triple: str
    cpu: str
    features: str  # such as "+avx,-avx512f"


@cache
def _host() -> _Host:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:
        features = ""
    return _Host(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def vector_width() -> int:
    """The doubles in this CPU's vector register: 8 with AVX-512, 4 with AVX, and 2 with NEON or SSE."""
    features = _host().features.split(",")
    if "+avx512f" in features:
        return 8
    return 4 if "+avx" in features else 2


def _machine(level: int) -> llvm.TargetMachine:
    triple, cpu, features = _host()
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(cpu=cpu, features=features, opt=level, codemodel="jitdefault", jit=True)


Vectorize = bool | Literal["blocks"]  # "blocks" packs like statements, and leaves loops as they are


def object_code(text: str, optimize: bool = False, vectorize: Vectorize = False) -> bytes:
    """Straight-line model code gains little from LLVM's passes, and its code generator alone is far quicker."""
    # A context keeps every constant and type that it has seen, so each module has its own.
    with (
        _machine(2 if optimize else 1) as machine,
        llvm.create_context() as context,
        llvm.parse_assembly(text, context) as module,
    ):
        module.triple = _host().triple
        module.data_layout = str(machine.target_data)
        if optimize:
            _optimize(module, machine, vectorize)
        module.verify()
        return machine.emit_object(module)


def _optimize(module: llvm.ModuleRef, machine: llvm.TargetMachine, vectorize: Vectorize) -> None:
    for item in (*module.functions, *module.global_variables):
        if item.name != ENTRY and not item.is_declaration and not item.name.startswith("llvm."):
            item.linkage = "internal"
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    # Most kernels' inner loops are a few entries long: a vector prologue would cost more than it saves.
    tuning.loop_vectorization = tuning.loop_unrolling = vectorize is True
    tuning.slp_vectorization = bool(vectorize)
    with llvm.create_pass_builder(machine, tuning) as builder:
        builder.getModulePassManager().run(module, builder)


def _key(identity: str) -> str:
    return hashlib.sha256(repr((llvmlite.__version__, _OWN_SOURCE, _host(), identity)).encode()).hexdigest()[:40]


def is_cached(identity: str) -> bool:
    key = _key(identity)
    return key in _loaded or disk.has(key)


def prepare(identity: str, build: Callable[[], bytes]) -> None:
    """Begin to build what `address_of` will be asked for, unless a cache has it."""
    if not is_cached(identity):
        builds.begin(_key(identity), build)


def address_of(identity: str, build: Callable[[], bytes]) -> Address:
    """The entry point of the code that `identity` stands for. `build` makes it if no cache has it."""
    key = _key(identity)
    with _lock:
        code = _loaded.get(key)
        if code is None:
            code = _loaded[key] = _LoadedCode(builds.object_code_of(key, build))
        _recent[key] = code
        _recent.move_to_end(key)
        if len(_recent) > MOST_RECENT:
            _recent.popitem(last=False)
    address = Address(code.entry)
    address.code = code
    return address
