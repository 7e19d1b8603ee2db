"""The analyses on awkward models: each is right against a closed form, or says that it isn't."""

import pickle

import numpy as np
import pytest

import holonom as hn
from holonom.analysis.residuals import is_noise


def cart(parameters=None, **keys):
    model = hn.Model(dimensions=2, parameters=parameters)
    model.add_body("cart", mass=2, inertia=1)
    model.add_joint("rail", "prismatic", between=["ground", "cart"], axis=[1, 0], **keys)
    return model


@pytest.mark.parametrize("between", [["arm", "bead"], ["bead", "arm"]])
def test_a_slider_on_a_turning_arm_bears_only_the_coriolis_force(between):
    model = hn.Model(dimensions=2)
    model.add_body("arm", mass=1, inertia=1)
    model.add_body("bead", mass=3, inertia=0.1, position=[0.6, 0.8], angle=0.4)
    model.add_joint("pivot", "revolute", between=["ground", "arm"], at=[0, 0], motion="5 * t")
    model.add_joint("slot", "prismatic", between=between, at=[0.6, 0.8], axis=[3, 4], stiffness=40, damping=7)
    found = hn.size(model, "slot", speed=0.2, until=1, every=0.1)
    assert found["slot.load"] == pytest.approx(2 * 3 * 5 * 0.2, rel=1e-7)


def test_a_slider_on_a_slope_in_space_bears_the_normal_share_of_the_weight():
    model = hn.Model(gravity=[0, 0, -10])
    model.add_body("car", mass=4, inertia=[1, 1, 1], rpy=[0.3, 0.2, 0.1])
    model.add_joint("ramp", "prismatic", between=["car", "ground"], axis=[2, 1, 2])
    found = hn.size(model, "ramp", motion="sin(4 * t)", until=1, every=0.1)
    assert found["ramp.load"] == pytest.approx(40 * np.sqrt(5) / 3, rel=1e-8)


def test_size_names_the_limits_that_its_motion_passes():
    model = cart(limits=[-1, 1], restitution=0.5)
    assert hn.size(model, "rail", motion="4 * t^2", until=0.5).peak == pytest.approx(16)
    with pytest.warns(hn.HolonomWarning, match=r"rail\.limits.*t = 0\.5"):
        assert hn.size(model, "rail", motion="4 * t^2", until=1).peak == pytest.approx(16)


def test_a_joint_that_is_named_twice_is_held_once_and_is_no_second_input():
    model = cart(stiffness=3, position=2)
    assert hn.equilibrium(model, hold=["rail", "rail"])["rail.effort"] == pytest.approx(6)
    for analysis in (hn.linearize, hn.to_casadi):
        with pytest.raises(hn.InputError, match="inputs: rail is named twice"):
            analysis(model, ["rail.effort", "rail.effort"])


def test_feedback_across_joints_is_not_taken_for_a_whirl():
    model = turntable(0, 50)
    model.add_controller("across", lambda t, state: 3 * state["y.velocity"], "x")
    assert hn.linearize(model).frequencies * 2 * np.pi == pytest.approx([5, 5])


def turntable(spin, stiffness):
    """A mass of 2 kg on two crossed slides, which turn about it."""
    model = hn.Model(dimensions=2)
    for name, mass in (("table", 1), ("saddle", 0), ("block", 2)):
        model.add_body(name, mass=mass, inertia=0.1)
    model.add_joint("spin", "revolute", between=["ground", "table"], motion=f"{spin} * t")
    model.add_joint("x", "prismatic", between=["table", "saddle"], axis=[1, 0], stiffness=stiffness, damping=0.3)
    model.add_joint("y", "prismatic", between=["saddle", "block"], axis=[0, 1], stiffness=stiffness, damping=0.3)
    return model


@pytest.mark.parametrize("spin", [0, 2, 5, 8])
def test_frequencies_on_a_turntable_are_split_by_its_spin(spin):
    linear = hn.linearize(turntable(spin, 50))
    assert linear.frequencies * 2 * np.pi == pytest.approx([abs(5 - spin), 5 + spin], abs=1e-6)
    gyroscopic = (linear.damping - linear.damping.T) / 2
    for omega, mode in zip(2 * np.pi * linear.frequencies, linear.modes.T, strict=True):
        assert abs((linear.stiffness + 1j * omega * gyroscopic - omega**2 * linear.mass) @ mode).max() < 1e-6
        assert mode.conj() @ linear.mass @ mode == pytest.approx(1)


def test_whirling_modes_can_be_pickled_and_drawn(tmp_path):
    linear = pickle.loads(pickle.dumps(hn.linearize(turntable(2, 50))))
    hn.animate(linear, tmp_path / "modes.png", size=(64, 48))
    assert (tmp_path / "modes.png").stat().st_size > 100


def test_frequencies_say_when_they_leave_the_spin_out():
    """A top that spins too slowly to stand falls in a spiral, which has no frequency."""
    model = hn.Model(gravity=[0, 0, -10])
    model.add_body("ring", mass=0, inertia=[0, 0, 0])
    model.add_body("frame", mass=0, inertia=[0, 0, 0])
    model.add_body("top", mass=1, inertia=[0.01, 0.01, 0.02], position=[0, 0, 0.1])
    model.add_joint("roll", "revolute", between=["ground", "ring"], at=[0, 0, 0], axis=[1, 0, 0])
    model.add_joint("pitch", "revolute", between=["ring", "frame"], at=[0, 0, 0], axis=[0, 1, 0])
    model.add_joint("spin", "revolute", between=["frame", "top"], at=[0, 0, 0], axis=[0, 0, 1], motion="3 * t")
    with pytest.warns(hn.HolonomWarning, match="gyroscopic"):
        assert (hn.linearize(model).frequencies < 0).all()


@pytest.mark.parametrize("stiffness", [1e1, 1e5, 1e9])
def test_a_preload_across_a_rail_is_steady_and_a_small_push_along_it_is_not(stiffness):
    model = hn.Model(dimensions=2)
    model.add_body("car", mass=1.3, inertia=0.2, position=[0.2, 0.1], angle=0.7)
    model.add_joint("rail", "prismatic", between=["ground", "car"], axis=[0.6, 0.8])
    model.add_force("clamp", on="car", value=[-0.8 * stiffness, 0.6 * stiffness])
    linear = hn.linearize(model)
    assert linear.steady
    assert not linear.eigenvalues.any()
    model.set("rail.effort", 1e-2)
    with pytest.warns(hn.HolonomWarning, match="not steady"):
        assert not hn.linearize(model).steady


@pytest.mark.parametrize("law", ["sqrt(rail.position)", "sqrt(rail.velocity)", "sqrt(rail.position + 1e-200)"])
def test_linearize_names_the_part_with_an_infinite_slope(law):
    model = cart(stiffness=3)
    model.add_force("smooth", on="cart", value=["sin(rail.position)", 0])
    model.add_force("valve", on="cart", value=[law, 0])
    with pytest.raises(hn.InputError, match=r"^forces\.valve: .*no finite derivative"):
        hn.linearize(model)


def test_linearize_names_the_part_with_an_infinite_slope_by_an_input():
    model = cart({"head": 0}, stiffness=3, effort="sqrt(head)")
    assert hn.linearize(model).steady
    with pytest.raises(hn.InputError, match=r"joints\.rail"):
        hn.linearize(model, ["head"])


def test_equilibrium_leaves_a_pose_with_an_infinite_slope():
    pose = hn.equilibrium(cart(effort="6 - 3 * sqrt(rail.position)"))
    assert pose["rail.position"] == pytest.approx(4)


@pytest.mark.parametrize("guess, count", [(0.7, 40), (1.5, 50)])
def test_fit_finds_a_frequency_from_few_samples_to_a_cycle(guess, count):
    rng = np.random.default_rng(1)
    t = np.linspace(0, 12, count)
    measured = 0.2 * np.cos(4 * t) + rng.normal(0, 0.004, count)
    model = cart({"k": 2 * (4 * guess) ** 2}, stiffness="k", position=0.2)
    assert hn.fit(model, {"t": t, "rail.position": measured}, "k").values["k"] == pytest.approx(32, rel=2e-3)


def test_fit_says_when_its_bounds_keep_it_in_a_false_minimum():
    t = np.linspace(0, 12, 40)
    model = cart({"k": 60}, stiffness="k", position=0.2)
    with pytest.warns(hn.HolonomWarning) as caught:
        hn.fit(model, {"t": t, "rail.position": 0.2 * np.cos(4 * t)}, "k", bounds={"k": (50, 70)}, noise=1e-3)
    said = " ".join(str(warning.message) for warning in caught)
    assert "doesn't follow the data" in said
    assert "times the noise that was given" in said


@pytest.mark.parametrize("count", [12, 30, 100, 600])
def test_white_noise_is_told_from_a_slipped_oscillation(count):
    rng = np.random.default_rng(count)
    for _ in range(10):
        t = np.sort(rng.uniform(0, count / 5, count))
        signal, noise = np.cos(2 * np.pi * t), rng.normal(0, 0.3, count)
        assert is_noise(t, signal + noise, -noise)
        assert not is_noise(t, signal, np.cos(2.9 * np.pi * t + 2) - signal)
