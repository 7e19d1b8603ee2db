"""Machine code stays loaded while anything holds its address, or while it is recent, and no longer."""

import gc
import weakref
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import holonom as hn
from holonom.codegen import native
from holonom.codegen.lowering import Compiled
from holonom.codegen.program import Place, each


@pytest.fixture(autouse=True)
def few_recent(monkeypatch):
    monkeypatch.setattr(native, "_recent", OrderedDict())
    monkeypatch.setattr(native, "MOST_RECENT", 2)


def scaling(factor):
    return Compiled(each(1, lambda x: factor * x, Place("out", 0), Place("y", 0))).bind(np.zeros(0), np.zeros(0))


def value_of(function):
    out = np.zeros(1)
    function(0.0, np.ones(1), out)
    return out[0]


def test_code_lives_as_long_as_a_struct_or_its_clone_holds_it():
    function = scaling(2.5)
    code, clone = weakref.ref(function.code.code), function.clone()
    del function
    assert [value_of(scaling(factor)) for factor in (3.5, 4.5, 5.5)] == [3.5, 4.5, 5.5]
    gc.collect()
    assert value_of(clone) == 2.5
    assert scaling(2.5).code.code is code()
    del clone
    gc.collect()
    assert code() is not None  # it is recent again
    scaling(3.5), scaling(4.5)
    assert code() is None


def test_threads_load_and_free_code_at_once():
    factors = [2.5 + k % 7 for k in range(100)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda factor: value_of(scaling(factor)), factors)) == factors


def test_a_loop_over_new_functions_leaves_no_code_behind():
    def loaded_after(rates):
        for k in rates:
            assert hn.solve_ode(lambda t, y, k=k: k * t, (0, 1), [0.0]).y[0, -1] == pytest.approx(k / 2)
        gc.collect()
        return len(native._loaded)

    assert loaded_after([1.5, 2.5, 3.5]) == loaded_after([4.5, 5.5, 6.5, 7.5])
