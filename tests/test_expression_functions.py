"""The functions of expressions that switch, on numbers, on arrays and on symbols."""

import casadi as ca
import numpy as np
import pytest

import holonom as hn
from holonom.equations.tracing import on_symbols
from holonom.expressions import ARRAY_FUNCTIONS, parse

X = np.arange(-24, 25) / 8
U = np.clip((X + 1) / 3, 0, 1)
VALUES = {
    "step(x - 1)": np.where(X < 1, 0, 1),
    "floor(x)": np.floor(X),
    "mod(x, 0.75)": np.mod(X, 0.75),
    "mod(x, -0.75)": np.mod(X, -0.75),
    "clip(x, -1, 0.5)": np.clip(X, -1, 0.5),
    "clip(x, 1, -1)": np.clip(X, 1, -1),
    "smoothstep(x, -1, 2)": 10 * U**3 - 15 * U**4 + 6 * U**5,
    "max(x, -x, 1)": np.maximum(abs(X), 1),
}


@pytest.mark.parametrize("text", VALUES)
def test_numbers_arrays_and_symbols_agree_with_numpy(text):
    x = ca.SX.sym("x")
    graph = ca.Function("f", [x], [on_symbols(text, {"x": x}.get)])
    wanted = pytest.approx(VALUES[text], abs=1e-14)
    assert [parse(text).number({"x": float(value)}.get) for value in X] == wanted
    assert parse(text).evaluate({"x": X}.get, ARRAY_FUNCTIONS) == wanted
    assert [float(graph(value)) for value in X] == wanted
    assert [on_symbols(text, {"x": float(value)}.get) for value in X] == wanted


def test_a_parameter_may_have_the_name_of_a_function():
    assert parse("step * step(floor) + floor(floor)").number({"step": 3.0, "floor": 2.5}.get) == 5


@pytest.mark.parametrize(
    ("text", "cause"), [("clip(1, 2)", "takes 3"), ("mod(1, 0)", "by zero"), ("smoothstep(1, 2, 2)", "by zero")]
)
def test_bad_arguments_are_refused(text, cause):
    with pytest.raises(hn.InputError, match=cause):
        parse(text).number({}.get)
