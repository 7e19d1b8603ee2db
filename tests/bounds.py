"""Bounds checks for all compiled code: HOLONOM_BOUNDS=1 pytest ...

Compiled code uses raw pointers, so each load, store and block copy in its LLVM text gets a call that traps unless it
lies within one array or struct that Python handed over, or on the stack. No such array is ever freed. A load from
the code's own table of literals has a fixed index, which is checked in the text.
"""

import ctypes
import getpass
import os
import re
import sys
import tempfile

import llvmlite.binding as llvm
import numpy as np

from holonom.batch import chunks
from holonom.codegen import native, structs
from holonom.codegen.digests import source_digest

CHECK = """
define void @holonom_entry(ptr %p, i64 %size) {
start:
  %slot = alloca i64
  %a = ptrtoint ptr %p to i64
  %stack = ptrtoint ptr %slot to i64
  %above = sub i64 %a, %stack
  %near = icmp ult i64 %above, 4000000
  %empty = icmp eq i64 %size, 0
  %fine = or i1 %near, %empty
  %count = load i64, ptr inttoptr (i64 TABLE to ptr)
  br i1 %fine, label %pass, label %search
search:
  %low = phi i64 [1, %start], [%low2, %search]
  %high = phi i64 [%count, %start], [%high2, %search]
  %sum = add i64 %low, %high
  %middle = lshr i64 %sum, 1
  %at = getelementptr [2 x i64], ptr inttoptr (i64 TABLE to ptr), i64 %middle, i64 0
  %first = load i64, ptr %at
  %after = icmp uge i64 %a, %first
  %low2 = select i1 %after, i64 %middle, i64 %low
  %high2 = select i1 %after, i64 %high, i64 %middle
  %width = sub i64 %high2, %low2
  %more = icmp sgt i64 %width, 1
  br i1 %more, label %search, label %judge
judge:
  %to = getelementptr [2 x i64], ptr inttoptr (i64 TABLE to ptr), i64 %low2, i64 1
  %end = load i64, ptr %to
  %last = add i64 %a, %size
  %within = icmp ule i64 %last, %end
  br i1 %within, label %pass, label %fail
fail:
  call void @llvm.trap()
  unreachable
pass:
  ret void
}
declare void @llvm.trap()
"""
_ACCESS = re.compile(r"(?m)^ *(?:\S+ = load (.+?)|store (<[^>]+>|\{[^}]+\}|\S+) .*), ptr (%[\w.\"$-]+)(?:,.*)?$")
_BLOCK = re.compile(r"(?m)^.*call void @llvm\.mem(?:set|cpy|move)\S*\((.*)\).*$")
_LITERAL_COUNT = re.compile(r"@literals = private constant \[(\d+) x double\]")
_LITERAL = re.compile(r"(\S+) = getelementptr inbounds double, ptr %literals, i64 (\d+)")
# Row 0 holds the count, and the others the sorted (start, end) of each allocation, from an empty one at zero.
_table, _kept = np.zeros((4_000_000, 2), np.int64), {}


def allow(memory):
    while isinstance(getattr(memory, "base", None), np.ndarray):
        memory = memory.base
    start = memory.ctypes.data if isinstance(memory, np.ndarray) else ctypes.addressof(memory)
    if start not in _kept:
        _kept[start], count = memory, _table[0, 0]
        at = 1 + np.searchsorted(_table[1:count, 0], start)
        _table[at + 1 : count + 1] = _table[at:count]
        _table[at] = start, start + (memory.nbytes if isinstance(memory, np.ndarray) else ctypes.sizeof(memory))
        _table[0, 0] += 1


def checked(text):
    table = _LITERAL_COUNT.search(text)
    literals = {pointer for pointer, index in _LITERAL.findall(text) if int(index) < int(table[1])}

    def access(found):
        if found[1] == "double" and found[3] in literals:
            return found[0]
        kind = found[1] or found[2]
        count = int(kind[1:].split()[0]) if kind[0] == "<" else kind.count(",") + 1
        return f"call void @holonom_check(ptr {found[3]}, i64 {count * (4 if 'i32' in kind else 8)})\n{found[0]}"

    def block(found):
        *places, size, _ = (argument.split()[-1] for argument in found[1].split(", "))
        return "".join(f"call void @holonom_check(ptr {p}, i64 {size})\n" for p in places if p[0] == "%") + found[0]

    return _BLOCK.sub(block, _ACCESS.sub(access, text)) + "\ndeclare void @holonom_check(ptr, i64)\n"


_kept_code = []  # LLVM's table of symbols doesn't keep code loaded


def install():
    # The cache's keys know nothing of these checks, so each version of them has a folder of its own.
    folder = f"holonom-bounds-{getpass.getuser()}-{source_digest(__file__)[:8]}"
    os.environ["HOLONOM_CACHE"] = os.path.join(tempfile.gettempdir(), folder)
    _table[0, 0], plain = 2, native.object_code
    check = CHECK.replace("TABLE", str(_table.ctypes.data))
    _kept_code.append(native.address_of(check, lambda: plain(check)))
    llvm.add_symbol("holonom_check", _kept_code[-1])
    native.object_code = lambda text, *options: plain(checked(text), *options)
    # The table can't be searched while another thread adds to it.
    shared = chunks.on_threads
    chunks.on_threads = lambda work, indices, _workers: shared(work, indices, 1)
    # The spare entries around an aligned array would hide an overrun.
    padded = structs.aligned
    for module in [module for name, module in sys.modules.items() if name.startswith("holonom")]:
        if vars(module).get("aligned") is padded:
            module.aligned = lambda size, at=0: np.zeros(size)
    make, pointer = structs.Struct.__init__, structs._pointer

    def made(struct, **values):
        make(struct)
        allow(struct._integers.obj)
        for name, value in values.items():
            setattr(struct, name, value)

    def set_field(struct, name, value):
        object.__setattr__(struct, name, value)
        if name in struct.fields and isinstance(held := struct._kept.get(name), np.ndarray):
            allow(held)

    structs.Struct.__init__, structs.Struct.__setattr__ = made, set_field
    structs._pointer = lambda array: (array is not None and allow(array), pointer(array))[1]
