"""Dry friction that follows a joint's load."""

import numpy as np
import pytest
from mechanisms import G, add_hinge, plane_model
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.optimize import brentq
from test_gears import PRESSURE, pair

import holonom as hn
from holonom.errors import HolonomWarning


def rough_pendulum(dimensions=2):
    model = plane_model(dimensions)
    model.add_body("arm", mass=2, inertia=0.03, position=[0, -0.25, 0][:dimensions])
    add_hinge(model, "pin", ["ground", "arm"], (0, 0), position=1.2, bearing={"friction": 0.8, "radius": 0.05})
    return model


def swings(times):
    """By SciPy, one swing at a time. The pin's load depends on the acceleration."""

    def rates(_, state, way):
        def unbalance(alpha):
            load = 2 * np.hypot(0.25 * alpha + G * np.sin(state[0]), 0.25 * state[1] ** 2 + G * np.cos(state[0]))
            return 0.155 * alpha + 0.5 * G * np.sin(state[0]) + way * 0.04 * load

        return state[1], brentq(unbalance, -100, 100, xtol=1e-14)

    def turns(_, state, way):
        return way * state[1]

    turns.terminal, turns.direction = True, -1
    time, angle, angles = 0, 1.2, np.zeros(len(times))
    while 0.25 * abs(np.sin(angle)) > 0.04:
        keys = {"args": [-np.sign(angle)], "rtol": 1e-11, "atol": 1e-11}
        swing = solve_ivp(rates, (time, 9), [angle, 0], "DOP853", dense_output=True, events=turns, **keys)
        angles[times >= time] = swing.sol(np.minimum(times[times >= time], swing.t[-1]))[0]
        time, angle = swing.t[-1], swing.y[0, -1]
    return angles


@pytest.mark.parametrize(
    ("dimensions", "settings", "tolerance"),
    [
        (2, {"tol": 1e-10}, 1e-7),
        (3, {"tol": 1e-10, "coordinates": "joint"}, 1e-7),
        (2, {"dt": 2e-4, "method": "moreau-jean", "coordinates": "cartesian"}, 2e-3),
        (2, {"dt": 2e-4, "method": "moreau-jean", "coordinates": "joint"}, 2e-3),
        (2, {"dt": 2e-4, "method": "anitescu-potra"}, 2e-3),
    ],
    ids=str,
)
def test_a_pendulum_on_a_rough_pin_decays_and_sticks(dimensions, settings, tolerance):
    result = hn.simulate(rough_pendulum(dimensions), 3, every=0.05, **settings)
    assert_allclose(result["pin.position"], swings(result["t"]), atol=tolerance)
    assert abs(result["pin.velocity"][-1]) < 1e-7
    lost = result["energy.total"][-1] - result["energy.total"][0]
    assert result.summary.friction_work == pytest.approx(lost, abs=10 * tolerance)
    assert not result.summary.warnings


@pytest.mark.parametrize(("friction", "constant"), [(0.3, 0.0), (0.3, 1.0), (0.8, 0.0)])
def test_a_slider_on_a_slope_slides_or_sticks_by_coulombs_law(friction, constant):
    model = plane_model()
    model.add_body("block", mass=2, inertia=0.1)
    rough = {"bearing": {"friction": friction}, "friction": constant}
    model.add_joint("way", "prismatic", between=["ground", "block"], axis=[0.8, -0.6], **rough)
    result = hn.simulate(model, 0.5)
    assert_allclose(result["way.acceleration"], max(G * (0.6 - 0.8 * friction) - constant / 2, 0), atol=1e-7)


@pytest.mark.parametrize("settings", [{}, {"dt": 1e-4}], ids=str)
def test_a_blow_across_a_slider_takes_its_share_of_the_speed(settings):
    """A weight on a rope snaps taut, and the way takes the impulse of 1 N s."""
    model = hn.Model(dimensions=2)
    model.add_body("block", mass=2, inertia=0.1)
    model.add_body("hammer", mass=1, inertia=0.1)
    model.add_joint("way", "prismatic", between=["ground", "block"], axis=[1, 0], velocity=1, bearing={"friction": 0.6})
    model.add_joint("guide", "prismatic", between=["block", "hammer"], axis=[0, 1], velocity=1, limits=[-1, 0.01])
    assert hn.simulate(model, 0.05, **settings)["way.velocity"][-1] == pytest.approx(1 - 0.6 / 3, abs=1e-4)


def test_a_motor_overcomes_the_friction_that_the_tooth_force_makes():
    model = pair()
    model.update("joints", "input", {"effort": None, "bearing": {"friction": 0.1, "radius": 0.01}})
    model.update("joints", "output", {"effort": 6.0})
    found = hn.size(model, "input", speed=10)
    assert_allclose(found["input.effort"], 6 / 4 + 0.001 * 6 / 0.12 / np.cos(PRESSURE), rtol=1e-8)


def test_what_cannot_follow_the_load_says_so():
    model = rough_pendulum()
    with pytest.raises(hn.InputError, match=r"xpbd can't honour bearing friction: joints.pin"):
        hn.simulate(model, 1, method="xpbd", dt=1e-3)
    with pytest.raises(hn.InputError, match=r"radau can't honour contact: joints.pin.bearing"):
        hn.simulate(model, 1, method="radau")
    model.set("pin.position", 0)
    with pytest.warns(HolonomWarning, match="dry friction of pin"):
        hn.linearize(model)
    model.set("pin.bearing", {"friction": 0.1})
    with pytest.raises(hn.InputError, match=r"joints.pin.bearing: radius is missing"):
        hn.check(model)
