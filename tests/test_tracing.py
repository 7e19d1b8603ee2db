"""A Python function is traced as NumPy would work it out, or is refused."""

import contextlib
import functools
import math
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import casadi as ca
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import interp1d

import holonom as hn
from holonom.equations.tracing import Untraceable, trace, trace_function

GRID = np.arange(-24, 25) / 4  # with halves, knots and ties
POINTS = [(t, x) for t in [*GRID.tolist(), -31.7, 0.123, 25.0, 35.0] for x in (-2.5, 0.0, 1.0, 3.3)]
NAMES = {"defaultdict": defaultdict, "interp1d": interp1d}  # that only the cases use
MATRIX = np.array([[2.0, 1.0], [-1.0, 3.0]])


@functools.lru_cache
def twice(t):
    return 2 * t


def summed_in_place(t, x):
    force = np.ones(2)
    force += t
    force *= x
    return force


def summed_under_another_name(t, x):
    force = other = np.zeros(2)
    other += ca.fmax(t - 5, 0)
    return force


def stored_as_float(t, x):
    slots = np.zeros(1)
    slots[0] = t
    return 1.0 if slots[0] > 5 else 0.0


def catches_what_numbers_raise_too(t, x):
    with contextlib.suppress(KeyError):
        return {}["gain"]
    with contextlib.suppress(TypeError):
        return len(t)
    return t


TRACED = """
t % 1.5; t % -1.5; 7 % (x + 4); t // 1.5; 7 // (x + 4); divmod(t, 2); np.mod(t, 2); np.floor_divide(t, -2)
np.divmod(t, 2); np.fmod(t, 2); np.array([t, x]) % 2; np.array([1.0, 2.0]) % (x + 4); t % np.array([1.0, 2.0])
round(t); round(t, 1); np.round(t); np.round(t, decimals=1); np.around(t, -1); np.rint(t); np.fix(t); np.trunc(t)
math.floor(t); math.ceil(t); math.trunc(t); np.modf(t); np.sign(t); np.heaviside(t, 0.3); np.copysign(2, t); abs(t)
np.clip(t, -1, x); np.clip(t, None, 2); np.where(t > x, t, 2); np.where(t, 1, 2); np.where(t > 0, [1, 2], [3, 4])
np.select([t < 0, t < 2], [1, x], 7); np.maximum(t, x); np.logical_and(t, x); np.logical_xor(t > 0, x); np.cbrt(t)
np.interp(t, [0, 1, 2], [0, 1, 4]); np.interp(t, [0, 1, 2], [0, 1, 4], left=-1, right=x); np.interp(t, [1], [2])
np.interp(t, [0, 1, 2], [0, 1, 4], period=3); np.interp(t, [4, -1, 2.5], [0, 1, 4], 8, 9, -3)
np.interp(t, [0, 1, 1, 2], [0, 1, 3, 4]); np.interp(t * np.array([1, 2]), [0, 1], [2, 3]); np.sinc(t)
np.digitize(t, [0, 1, 2]); np.digitize(t, [0, 1, 2], right=True); np.isclose(t, x, atol=0.3); np.isin(t, [1, 2])
np.choose(t > 1, [x, 2]); np.any(t * np.ones(2)); np.all(t * np.ones(2)); np.count_nonzero(t * np.ones(2))
np.linalg.norm(t * np.array([1, 2])); np.sum(t * np.array([1, 2])); np.max(t * np.array([1, 2])); np.hypot(t, x)
MATRIX @ (t * np.array([1, 2])); MATRIX @ np.array([t, x]); np.dot(t * MATRIX[0], x * MATRIX[1]); np.zeros_like(t)
np.linalg.solve(MATRIX, t * np.array([1, 2])); np.array([t, x]) * t; np.sin(np.array([t, x])); np.float64(2) * t
np.cross(t * np.array([1, 2, 3]), np.array([0, 1, 1])); np.hstack([t, x]); np.logaddexp(t, x); np.mean(t * np.ones(3))
ca.if_else(t > 1, x, t); ca.fmin(t, x); ca.norm_2(ca.vertcat(t, x)); ca.DM(MATRIX) @ ca.vertcat(t, x)
np.any(t * MATRIX > 1); np.tanh(t * MATRIX[0]); float(ca.SX(2)) * t; hn.pd({"a": "t"}, 2, 3)(t, defaultdict(lambda: x))
np.hstack([t * MATRIX[0], x, [1, t]]); np.nan_to_num(2 * t); np.sin(t, dtype=np.float64); twice(t) + twice(t)
summed_in_place(t, x); catches_what_numbers_raise_too(t, x)
"""
REFUSED = """
float(t) > 5; int(t); bool(t); math.fabs(t) > 5; math.isnan(t); max(t, 5); [0, 1][t > 5]; np.float64(t) > 5
{5: 1.0}.get(math.floor(t), 0.0); np.array([t], float) > 5; float(ca.if_else(t > 0, t, x)) > 5; ca.DM(t) > 5
math.sin(ca.fmax(t, 5)) > 2; np.isnan(np.sqrt(t)); np.nan_to_num(np.sqrt(t)); np.unwrap(t * np.array([0, 1]))
np.piecewise(t, [t < 5], [0, 1]); np.add(t, 1, where=False, out=np.zeros(1)); np.interp(t, [2, 0, 1], [0, 1, 4])
np.interp(1, [0, 2], [0, t]) > 5; np.isnan(np.array([t, x])); interp1d([5, 6], [1, 2])(t); t.is_integer()
np.sign(np.array([t, x])); np.choose(t > 1, [1, 2], mode="wrap"); stored_as_float(t, x); len(f"{t:.1f}")
"""


def cases(text):
    return [case.strip() for line in text.strip().splitlines() for case in line.split(";")]


def function_of(text):
    return eval(f"lambda t, x: {text}", globals() | NAMES)


def assert_traced_exactly(function, points=POINTS, sampled=False):
    _, graph = trace_function(lambda t, state: function(t, state["x"]), sampled)
    for t, x in points:
        wanted = np.array(function(t, x), float).ravel()
        assert graph([t, x]).full().ravel() == pytest.approx(wanted, rel=1e-12, abs=1e-12), (t, x)


@pytest.mark.parametrize("text", cases(TRACED))
def test_traced_as_numpy_works_it_out(text):
    assert_traced_exactly(function_of(text))


@pytest.mark.parametrize("text", cases(REFUSED))
def test_refused_even_if_the_error_is_caught(text):
    function = function_of(text)

    def forgiving():
        try:
            return function(*symbols)
        except Exception:
            return 0.0

    symbols = ca.SX.sym("t"), ca.SX.sym("x")
    for call in (lambda: function(*symbols), forgiving):
        with pytest.raises(Untraceable):
            trace(call)


def test_a_sum_under_another_name_is_not_lost():
    with pytest.raises(Untraceable):
        trace_function(lambda t, _: summed_under_another_name(t, 0))


@pytest.mark.parametrize(
    "text",
    cases("""
    np.linalg.norm(t * np.array([1, 2]), -1); np.sum(t * MATRIX, 1); np.std(t * np.array([1, 2]), ddof=1)
    np.sum(t * np.ones(2), initial=3); np.cumsum(t * MATRIX); np.full_like(t, 2.5, dtype=int); np.digitize(t, [2, 1, 0])
    np.isin(t, [1, 2], invert=True); np.clip(t, min=0, max=1); np.maximum.accumulate(t * np.array([2, 1]))
    """),
)
def test_options_are_honoured_or_refused_in_a_branch_that_is_seldom_taken(text):
    inner = function_of(text)
    with contextlib.suppress(Untraceable):
        assert_traced_exactly(lambda t, x: inner(t, x) * (x > 2))


def test_a_sampled_remainder_falls_on_numpys_side_of_each_jump():
    times = [(k / 100, 0.0) for k in range(-200, 200)]
    assert_traced_exactly(lambda t, x: [t % 0.1, t // 0.1, np.mod(t, -0.05)], times, sampled=True)


FORMS = cases("""
    ({} + {}); ({} * {}); ({} % 1.5 - {}); ({} // 0.5 + {}); np.round({} - {}); np.sign({} - {}); np.heaviside({}, {})
    np.clip({}, -1, {}); np.where({} > 1, {}, 0.25); np.select([{} <= 0], [{}], 2); np.minimum({}, {})
    np.interp({} + {}, [0, 1, 2], [0, 1, 4], period=4); np.interp({}, [0, 2], [1, 0], right={})
""")
FORMULAS = st.recursive(
    st.sampled_from(["t", "x", "(t - 0.5)"]),
    lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner),
    max_leaves=6,
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(FORMULAS)
def test_random_formulas_agree_with_numpy(text):
    assert_traced_exactly(function_of(text), [(t, x) for t in GRID.tolist() for x in (-2.5, 1.0)])


def test_casadi_is_left_as_it_was_and_other_threads_never_see_the_guard():
    x = ca.SX.sym("x")
    before = dict(vars(ca.SX)), dict(vars(ca.DM)), sys.gettrace()
    with ThreadPoolExecutor(1) as pool:
        assert math.isnan(trace(lambda: pool.submit(float, x).result())[0])
    with pytest.raises(Untraceable):
        trace(lambda: float(x))
    assert (dict(vars(ca.SX)), dict(vars(ca.DM)), sys.gettrace()) == before


def test_solve_ode_calls_back_and_keeps_the_branch():
    with pytest.warns(UserWarning, match="called in Python"):
        result = hn.solve_ode(lambda t, y: [1.0 if math.fabs(t) > 2 else 0.0], (0, 3), [1.0])
    assert result.y[0, -1] == pytest.approx(2, abs=1e-4)


def test_a_target_that_branches_is_refused():
    with pytest.raises(hn.InputError, match=r"targets\.elbow"):
        hn.pd({"elbow": lambda t: 1.0 if float(t) > 2 else 0.0}, 1, 1)
