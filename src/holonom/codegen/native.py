"""LLVM text to machine code in this process, through the disk cache."""

import ctypes
import hashlib
import threading
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import llvmlite
import llvmlite.binding as llvm

from holonom.codegen import cache as disk
from holonom.codegen.digests import source_digest

# The one signature of all compiled code: status = entry(owner, t, y, out).
SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_double, ctypes.c_void_p, ctypes.c_void_p)
ENTRY = "holonom_entry"

_OWN_SOURCE = source_digest(__file__)
_lock = threading.RLock()
# An engine owns its code, so each is kept for as long as the process may hold an address into it.
_loaded: dict[str, tuple[int, llvm.ExecutionEngine]] = {}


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


def object_code(text: str, optimize: bool = False, vectorize: bool = False) -> bytes:
    """Straight-line model code gains little from LLVM's passes, and its code generator alone is far quicker."""
    machine = _machine(2 if optimize else 1)
    module = llvm.parse_assembly(text)
    module.triple = _host().triple
    module.data_layout = str(machine.target_data)
    if optimize:
        for item in (*module.functions, *module.global_variables):
            if item.name != ENTRY and not item.is_declaration and not item.name.startswith("llvm."):
                item.linkage = "internal"
        tuning = llvm.create_pipeline_tuning_options(speed_level=2)
        # Most kernels' inner loops are a few entries long: a vector prologue would cost more than it saves.
        tuning.loop_vectorization = tuning.loop_unrolling = tuning.slp_vectorization = vectorize
        builder = llvm.create_pass_builder(machine, tuning)
        builder.getModulePassManager().run(module, builder)
    module.verify()
    return machine.emit_object(module)


def _build_aside(key: str, build: Callable[[], bytes]) -> bytes:
    """LLVM may not return for many seconds. On a thread of its own it doesn't keep Ctrl-C waiting."""
    from concurrent import futures

    def work() -> bytes:
        data = build()
        disk.write(key, data)
        return data

    pool = futures.ThreadPoolExecutor(1, "holonom compiler")
    task = pool.submit(work)
    pool.shutdown(wait=False)
    while not futures.wait([task], 0.1).done:
        pass
    return task.result()


def address_of(identity: str, build: Callable[[], bytes]) -> int:
    """The entry point of the code that `identity` stands for. `build` makes it if no cache has it."""
    key = hashlib.sha256(repr((llvmlite.__version__, _OWN_SOURCE, _host(), identity)).encode()).hexdigest()[:40]
    with _lock:
        if key not in _loaded:
            data = disk.read(key)
            if data is None:
                data = _build_aside(key, build)
            empty = llvm.parse_assembly("")
            empty.triple = _host().triple
            engine = llvm.create_mcjit_compiler(empty, _machine(0))
            engine.add_object_file(llvm.ObjectFileRef.from_data(data))
            engine.finalize_object()
            _loaded[key] = (engine.get_function_address(ENTRY), engine)
        address, _engine = _loaded[key]
        return address
