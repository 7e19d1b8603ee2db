"""Generated code and the sparse factorisation, against NumPy."""

import casadi as ca
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from holonom.codegen import cache, native
from holonom.codegen.lowering import Compiled
from holonom.codegen.numba_bridge import without_runtime
from holonom.codegen.program import Place, Reader, Store, each, interpret
from holonom.linalg.ldl import factor_ldl, substitute_ldl
from holonom.linalg.pattern import addresses, find_pattern, minimum_degree, offsets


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


@settings(max_examples=20)
@given(st.integers(0, 10**6))
def test_block_ldl_solves_a_random_sparse_system(seed):
    """As plain Python, where every index is checked against its bounds."""
    rng = np.random.default_rng(seed)
    widths, edges = rng.integers(1, 4, 9), rng.integers(9, size=(12, 2))
    starts = offsets(widths)
    dense = 20 * np.diag(rng.choice([-1.0, 1.0], starts[-1]))
    for a, b in edges:
        dense[starts[a] : starts[a + 1], starts[b] : starts[b + 1]] += rng.normal(size=(widths[a], widths[b]))
    pattern = find_pattern(starts[:-1], widths, edges, minimum_degree(list(range(9)), edges))
    dense = (dense + dense.T)[np.ix_(pattern.unknown, pattern.unknown)]
    rows, columns = np.nonzero(np.tril(dense))
    panels, inverse, x = np.zeros(pattern.stored), np.zeros(len(dense)), rng.normal(size=len(dense))
    panels[addresses(pattern, rows, columns)], expected = dense[rows, columns], np.linalg.solve(dense, x)
    factor_ldl(pattern, panels, np.ones(len(x)), inverse, np.zeros(len(x)))
    substitute_ldl(pattern, panels, inverse, x)
    np.testing.assert_allclose(x, expected, atol=1e-12)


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
