"""Slender trusses, hubs and rows of mechanisms, against statics and the motion of a rigid body."""

import numpy as np
import pytest
from structures import G, add_strut, bridge, carousel, girder, parallelograms, wheel

import holonom as hn
from holonom.assembly.model import assemble_model

LOOPED = {"coordinates": "cartesian", "options": {"compile": "looped"}}


@pytest.mark.parametrize(
    ("bays", "dimensions", "crossed", "heavy"),
    [(3000, 2, False, 1), (600, 3, True, 1), (300, 2, True, 1e6), (8, 2, False, 1e9)],
)
def test_a_bridge_rests_with_half_its_weight_on_the_far_support(bays, dimensions, crossed, heavy):
    model = bridge(bays, dimensions, crossed=crossed, heavy=heavy)
    weight = G * sum(particle.mass for particle in model.particles.values())
    middle = f"n{bays // 2}_1.ay"
    result = hn.simulate(model, 0.002, dt=1e-3, columns=["far.fy", middle], **LOOPED)
    assert result["far.fy"] == pytest.approx(weight / 2, rel=1e-9)
    assert result[middle] == pytest.approx(0, abs=1e-6)


def test_the_equilibrium_of_a_long_bridge():
    pose = hn.equilibrium(bridge(600))
    assert (pose["far.fy"], pose["pin.fy"]) == pytest.approx((601 * G, 601 * G), rel=1e-9)
    assert (pose.stability, pose.not_unique) == ("stable", [])


def test_a_third_support_is_found_redundant_and_takes_a_continuous_beams_share():
    model = bridge(600)
    add_strut(model, "middle", "n300_0")
    assembled = assemble_model(model)
    assert assembled.redundancy.count == 1
    assert assembled.read(["middle.fy"], assembled.start) == pytest.approx(5 / 8 * 1202 * G, rel=2e-3)


@pytest.mark.parametrize("method", ["dop853", "radau"])
def test_a_long_girder_on_a_pin_turns_as_a_rigid_body(method):
    model, x = girder(800), np.arange(801.0)
    model.add_joint("pin", "spherical", between=["ground", "n0_0"], at=[0, 0])
    model.update("particles", "n800_0", {"velocity": [0, 0.08]})
    result = hn.simulate(model, 0.01, method=method, every=0.01, columns=["n400_0.vy"])
    angular_acceleration = -2 * G * x.sum() / (2 * x @ x + 801)
    assert result["n400_0.vy"] == pytest.approx(0.04 + 400 * angular_acceleration * result["t"], rel=1e-7)


def test_a_solve_that_cannot_be_accurate_is_named():
    assert any("ill-conditioned" in warning for warning in hn.check(bridge(1000, heavy=1e12)).warnings)


@pytest.mark.parametrize(
    ("build", "redundant_each"),
    [
        (lambda n: carousel(n, rods=4), 1),
        (wheel, 1),
        (lambda n: parallelograms(n, joined=True), 3),
        (lambda n: parallelograms(n, joined=False), 3),
    ],
    ids=["hub", "wheel", "row", "separate"],
)
def test_many_loops_take_memory_in_proportion(build, redundant_each):
    small, large = (assemble_model(build(count)) for count in (120, 360))
    assert large.redundancy.count - small.redundancy.count == 240 * redundant_each
    saddles = small.cartesian.saddle, large.cartesian.saddle
    assert saddles[1].data.pattern.stored < 3.3 * saddles[0].data.pattern.stored
    assert len(saddles[1].chooser().cells) < 3.3 * len(saddles[0].chooser().cells)


def test_a_carousel_turns_as_one_body_and_its_bobs_share_alike():
    columns = ["axle.acceleration", "axle.fz", "rod0_3.fz", "rod77_3.fz"]
    result = hn.simulate(carousel(120, rods=4), 0.3, every=0.1, columns=columns)
    assert result["axle.acceleration"] == pytest.approx(1 / (5 + 120 * 0.144), rel=1e-9)
    assert result["axle.fz"] == pytest.approx(22 * G, rel=1e-9)
    assert result["rod0_3.fz"] == pytest.approx(result["rod77_3.fz"], rel=1e-7)


def test_a_small_wheel_is_looped_and_hangs_on_its_axle():
    result = hn.simulate(wheel(40), 1, columns=["axle.acceleration", "axle.fy"])
    assert result.summary.compiled == "looped"
    assert (result["axle.acceleration"][-1], result["axle.fy"][-1]) == pytest.approx((0.5, 3 * G), rel=1e-9)
