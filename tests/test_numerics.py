"""Generated code against NumPy, and the keys of the compile cache."""

import os
import time

import casadi as ca
import numpy as np
import pytest

from holonom.codegen import cache, digests, native
from holonom.codegen.kernels import CompilationUnit
from holonom.codegen.lowering import Compiled
from holonom.codegen.numba_bridge import without_runtime
from holonom.codegen.program import Place, Reader, Store, each, interpret


def run(stages, y, size):
    out = np.zeros(size)
    Compiled(stages).bind(np.zeros(1), np.zeros(1))(0.0, y, out)
    return out


@pytest.mark.parametrize("reach", [1, 1e3, 1e7])
def test_sine_and_cosine_to_rounding(reach):
    y = np.random.default_rng(0).uniform(-reach, reach, 10_001)
    for symbolic, plain in ((ca.sin, np.sin), (ca.cos, np.cos)):
        found = run(each(len(y), symbolic, Place("out", 0), Place("y", 0)), y, len(y))
        np.testing.assert_allclose(found, plain(y), rtol=0, atol=3e-16)


def test_every_operation_in_lanes_matches_the_interpreter():
    rng, count = np.random.default_rng(0), 19
    reader, y = Reader(count), rng.uniform(-1, 1, 2 * count)
    a, b = reader.read(Place("y", rng.permutation(count))), reader.read(Place("y", count + np.arange(count)))
    values = [f(a) for f in (ca.tan, ca.asin, ca.acos, ca.atan, ca.tanh, ca.exp, ca.fabs, ca.sign, ca.floor, ca.ceil)]
    values += [f(a, b) for f in (ca.atan2, ca.fmin, ca.fmax, ca.copysign, ca.fmod, ca.hypot, ca.le, ca.ne)]
    values += [ca.log(2 + a) ** b, 1 / a, ca.if_else(ca.logic_or(a > 0, ca.logic_and(b > 0, a < -0.5)), a, b)]
    stores = [Store(x, Place("out", k * count + rng.permutation(count))) for k, x in enumerate(values)]
    end = len(values) * count
    stores += [Store(a, Place("out", end), "add"), Store(b, Place("out", end + 1), "max")]
    stages = reader.block([*stores, Store(a, Place("out", end + 2 + rng.integers(3, size=count)), "add")])
    interpret(stages, {"y": y, "out": (expected := np.zeros(end + 5))})
    np.testing.assert_allclose(run(stages, y, end + 5), expected, rtol=1e-13)


def test_a_damaged_cache_entry_is_a_miss(tmp_path, monkeypatch):
    monkeypatch.setenv("HOLONOM_CACHE", str(tmp_path))
    cache.write("key", b"machine code")
    assert cache.read("key") == b"machine code"
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:-1])
    assert cache.read("key") is None


def test_code_that_could_raise_links_without_numbas_runtime():
    text = """
declare void @numba_not_there(ptr) local_unnamed_addr
declare double @atan2(double, double)
define i64 @holonom_entry(ptr %owner, double %t, ptr %y, ptr %out) {
  %wrong = icmp ne ptr %y, null
  br i1 %wrong, label %raise, label %go
raise:
  call void @numba_not_there(ptr %y)
  ret i64 0
go:
  %angle = call double @atan2(double %t, double -1.0)
  %whole = fptosi double %angle to i64
  ret i64 %whole
}"""
    text = without_runtime(text)
    assert native.SIGNATURE(native.address_of(text, lambda: native.object_code(text, True)))(None, 0.1, None, None) == 3


KERNELS = """
from math import sin as wave
from holonom.codegen.kernels import kernel
from holonom.codegen.structs import Floats, Function
GAIN, WEIGHTS, VECTORIZE = 2.0, (1.0, 3.0), False
class Data(Function):
    size: int
class Other(Function):
    size: float
@kernel
def inner(x, scale=4.0):
    "A docstring."
    def nested(z):
        return z + 5.0 * GAIN
    return scale * nested(wave(x)) * WEIGHTS[1]
@kernel
def entry(data: Data, t, y, out):
    out[0] = inner(t) - 6.0
    return 0
"""


def identity_of(source):
    """The source is in no file, so only what was run can count."""
    exec(source, names := {})
    return CompilationUnit(names["entry"]).identity


@pytest.mark.parametrize(
    "old, new",
    [
        ("2.0", "2.5"),
        ("3.0", "3.5"),
        ("4.0", "4.5"),
        ("5.0", "5.5"),
        ("6.0", "6"),
        ("z + ", "z - "),
        ("False", "True"),
        ("import sin", "import cos"),
        ("size: int", "size: Floats"),
        ("size: int", "first: int; size: int"),
        ("data: Data", "data: Other"),
    ],
)
def test_whatever_changes_a_kernels_code_changes_its_key(old, new):
    assert identity_of(KERNELS.replace(old, new)) != identity_of(KERNELS)


def test_comments_leave_a_kernels_key_and_numbas_version_changes_it(monkeypatch):
    before = identity_of(KERNELS)
    assert identity_of(KERNELS.replace("A docstring", "Another").replace("@kernel", "# A comment.\n@kernel")) == before
    monkeypatch.setattr("holonom.codegen.numba_bridge.DIGEST", "of another Numba")
    assert identity_of(KERNELS) != before


def test_a_package_that_was_edited_while_it_ran_is_not_taken_for_its_files(tmp_path, monkeypatch):
    (tmp_path / "codegen").mkdir()
    (file := tmp_path / "codegen/digests.py").write_text("x = 1")
    monkeypatch.setattr(digests, "__file__", str(file))
    monkeypatch.setattr(digests, "_IMPORTED_AT", time.time() - 100)
    assert digests.package_digest.__wrapped__() != digests.source_digest(file)
    os.utime(file, (0, time.time() - 200))
    assert digests.package_digest.__wrapped__() == digests.source_digest(file)
