"""Each example script runs, and reaches what it sets out to."""

import runpy

import numpy as np
import pytest

from holonom.examples import all_examples


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda name: runpy.run_path(str(all_examples()[name]), run_name="__main__")


def test_linkage_travel(script):
    names = script("linkage-travel")
    assert sum(mark.cause == "D reverses" for mark in names["turn"].dead_points) == 2
    assert (names["pose"]["tip.x"], names["pose"]["tip.y"]) == pytest.approx((0.25, 0.6))


def test_size_a_motor(script):
    peaks = script("size-a-motor")["peaks"]
    assert peaks[5] > peaks[20] and peaks[50] < peaks[200]


def test_rest_and_modes(script):
    names = script("rest-and-modes")
    static = np.linalg.solve(names["linear"].stiffness, names["load"])[0]
    assert names["rest"].stability == "stable" and names["step"]["x0.position"][-1] == pytest.approx(static, rel=1e-3)


def test_track_a_circle(script):
    assert script("track-a-circle")["error"] < 1e-4


def test_balance_a_cart(script):
    assert abs(script("balance-a-cart")["result"]["lower.position"][-1]) < 1e-3


def test_fit_a_pendulum(script):
    fitted = script("fit-a-pendulum")["fitted"]
    assert abs(fitted.values["L"] - 1.2) < 3 * fitted.errors["L"] < 0.01


def test_optimal_swing(script):
    assert 1 < abs(script("optimal-swing")["torques"]).max() < 3 + 1e-6


def test_learn_a_swing_up(script):
    pytest.importorskip("gymnasium")
    assert script("learn-a-swing-up")["upright"] > 0.9


def test_foot_forces(script, tmp_path):
    result = script("foot-forces")["result"]
    late = result["t"] > 2  # eight whole strides
    fl, fr, rl, rr = (result[f"{leg}_shank.contact_fz"][late] for leg in ("fl", "fr", "rl", "rr"))
    assert result["trunk.x"][-1] > 1.5 and result["trunk.z"].min() > 0.3
    assert np.mean(fl + fr + rl + rr) == pytest.approx(9.2 * 9.81, rel=0.05)
    assert np.mean((fl + rr > 0) != (fr + rl > 0)) > 0.8  # the diagonal pairs take turns
    assert (tmp_path / "foot-forces.png").stat().st_size > 10_000


def test_valve_float(script):
    """A rigid valve would press on the tip of the nose with the spring's force, less m ω² times 18.7 mm/rad²."""
    names = script("valve-float")
    rigid = 180 + 25 * 7.9 - 0.12 * 0.0187 * (names["speeds"] * np.pi / 60) ** 2
    assert names["floats"] == 7000
    assert (names["least"] <= np.maximum(rigid, 0)).all()


def test_balance_a_payload(script):
    names = script("balance-a-payload")
    assert names["payload"] == pytest.approx(1.5, abs=1e-3) and names["errors"][-1] < 1e-5


@pytest.mark.filterwarnings("ignore::holonom.HolonomWarning")  # on the settings in the file
def test_learn_to_hop(script, tmp_path):
    pytest.importorskip("gymnasium")
    names = script("learn-to-hop")
    assert np.quantile(names["totals"], 0.9) > 200  # over 2.8 m in 4 s, where a dive forwards earns about 90
    assert (tmp_path / "hopper.gif").stat().st_size > 10_000
