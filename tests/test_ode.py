import math

import numpy as np
import pytest

import holonom as hn

END = (-1.347855929521579, -0.5483812528295799)


def test_rk4_on_the_pendulum():
    result = hn.solve_ode(lambda t, y: [y[1], -np.sin(y[0])], (0, 25), [1.5, 0], method="rk4", dt=0.02)
    assert result.y.shape == (2, 1251)
    assert result.y[:, -1] == pytest.approx(END, abs=1e-12)


@pytest.mark.parametrize("sine", [math.sin, lambda x: np.sin(x) if x > -9 else 0])
def test_an_untraceable_function_works_and_the_user_is_told(sine):
    with pytest.warns(hn.HolonomWarning, match="called in Python"):
        result = hn.solve_ode(lambda t, y: [y[1], -sine(y[0])], (0, 25), [1.5, 0], method="rk4", dt=0.02)
    assert result.y[:, -1] == pytest.approx(END, abs=1e-12)


def test_array_code_is_traced():
    matrix = np.array([[0, 1], [-4, 0]])
    result = hn.solve_ode(lambda t, y: matrix @ y + 0 * np.tanh(y), (0, 3), [1, 0], tol=1e-11)
    np.testing.assert_allclose(result.y[0], np.cos(2 * result.t), atol=1e-9)


def test_backwards_from_zero():
    result = hn.solve_ode(lambda t, y: np.cos(t), (0, -3), [0], t_eval=[-1, -2])
    np.testing.assert_allclose(result.y[0], np.sin([-1, -2]), atol=1e-8)


@pytest.mark.filterwarnings("ignore:f can't be compiled")
def test_an_exception_in_f_reaches_the_caller():
    with pytest.raises(ValueError, match="math domain"):
        hn.solve_ode(lambda t, y: [math.sqrt(1 - t)], (0, 2), [0])


def test_blow_up_keeps_the_rows():
    with pytest.raises(hn.SimulationError, match=r"t = 1\b") as failure:
        hn.solve_ode(lambda t, y: y**2, (0, 2), [1])
    assert failure.value.result.t[-1] == pytest.approx(1)


@pytest.mark.parametrize(("span", "y0"), [((0, 0), [1]), ((0, 1), [np.nan]), ((0, 1), [1, 2]), ((0, 1), [1j])])
def test_bad_arguments(span, y0):
    with pytest.raises(hn.InputError):
        hn.solve_ode(lambda t, y: [1.0], span, y0)
