"""Digests of the code that this process runs. A file may be edited after its import, so none is trusted for long."""

import hashlib
import os
import sys
import time
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import CodeType

_IMPORTED_AT = time.time()


def source_digest(*files: str | Path) -> str:
    """The digest of the files as they are at this moment. Call it while they are being imported."""
    return hashlib.sha256(b"".join(Path(file).read_bytes() for file in files)).hexdigest()


@cache
def package_digest() -> str:
    """The digest of all of Holonom. If a file has changed since the import, it matches that of no other process."""
    files = sorted(Path(__file__).parent.parent.glob("*/**/*.py"))
    digest = source_digest(*files)
    if any(_IMPORTED_AT < file.stat().st_mtime <= time.time() for file in files):
        return f"{digest} edited during process {os.getpid()} of {_IMPORTED_AT}"
    return digest


def bridge_digest() -> str:
    """The digest of Numba's version and of the bridge to it: those that are imported, or else those that would be."""
    imported = getattr(sys.modules.get("holonom.codegen.numba_bridge"), "DIGEST", None)
    if imported is not None:
        return imported
    # Reading the version's file is far quicker than importing Numba, or asking importlib.metadata.
    numba = find_spec("numba")
    if numba is None or numba.origin is None:
        raise ModuleNotFoundError("No module named 'numba'", name="numba")
    bridge = (Path(__file__).with_name(name) for name in ("numba_bridge.py", "numba_passes.py"))
    return source_digest(Path(numba.origin).with_name("_version.py"), *bridge)


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """A function's code, and that of the functions and comprehensions within it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def instructions(code: CodeType, docstring: str | None = None) -> tuple[object, ...]:
    """What the code does, without its file, its line numbers and its docstring."""
    constants: list[object] = []
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            constants.append(instructions(constant))
        elif isinstance(constant, frozenset):
            constants.append(sorted(map(repr, constant)))
        else:
            constants.append(None if constant is docstring else constant)
    arguments = (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags)
    names = (code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars)
    return code.co_code, code.co_exceptiontable, arguments, names, constants
