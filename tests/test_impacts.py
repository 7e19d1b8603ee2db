"""Impacts in order and without a gain of energy, contacts that stay closed at speed, and how `auto` chooses."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mechanisms import G

import holonom as hn

BALL = {"type": "sphere", "radius": 0.05}
CUBE = {"type": "box", "size": [0.1] * 3}
QUIET = pytest.mark.filterwarnings("ignore::holonom.HolonomWarning")


def on_floor(dimensions=3, **contact):
    model = hn.Model(dimensions=dimensions, gravity=[0, 0, -G][3 - dimensions :])
    model.set_contact(**contact)
    model.add_plane("floor", normal=[0, 0, 1][3 - dimensions :])
    return model


@pytest.mark.parametrize("others", ["resting", "tower", "bouncing"])
def test_distant_bodies_leave_a_bounce_unchanged(others):
    model = on_floor(restitution=0.5, friction=0.4)
    model.add_body("ball", mass=1, shape=BALL, position=[0, 0, 0.25])
    for i in range({"resting": 130, "tower": 12, "bouncing": 12}[others]):
        position = {"resting": [9 + i, 0, 0.05], "tower": [9, 0, 0.05 + 0.1 * i], "bouncing": [9 + i, 0, 0.1 + i / 99]}
        model.add_body(f"far{i}", mass=1, shape=BALL if others == "bouncing" else CUBE, position=position[others])
    fall = np.sqrt(0.4 / G)
    result = hn.simulate(model, 1.5 * fall, every=fall / 2, columns=["ball.z"])
    assert result["ball.z"][-1] == pytest.approx(0.05 + 0.2 / 4, abs=1e-9)


@pytest.mark.parametrize(("count", "dt"), [(60, None), (12, 1e-3)])
def test_a_row_of_impacts_runs_in_order(count, dt):
    model = hn.Model()
    model.set_contact(restitution=1)
    for i in range(count):
        model.add_body(f"b{i}", mass=2, shape=BALL, position=[0, 0.10002 * i, 0], velocity=[0, 0 if i else 3, 0])
    result = hn.simulate(model, 0.02, dt=dt, columns=[f"b{i}.vy" for i in range(count)])
    assert [result[f"b{i}.vy"][-1] for i in range(count)] == pytest.approx([0] * (count - 1) + [3], abs=1e-9)


@pytest.mark.parametrize(("gap", "dt"), [(1e-8, None), (1e-7, None), (1e-4, None), (1e-4, 1e-3)])
def test_a_slider_pinched_against_its_stop_counts_the_digits_of_pi(gap, dt):
    """Galperin's billiard has 31 impacts at a mass ratio of 100."""
    model = hn.Model(dimensions=2)
    model.set_contact(restitution=1)
    model.add_body("light", mass=1, shape=BALL)
    model.add_joint("rail", "prismatic", between=["ground", "light"], axis=[1, 0], limits=[-gap, 1], restitution=1)
    model.add_body("heavy", mass=100, shape=BALL, position=[0.1103, 0], velocity=[-1, 0])
    result = hn.simulate(model, 0.03, dt=dt, every=1e-3)
    np.testing.assert_allclose(result["energy.total"], 50, rtol=1e-9)
    if gap > 1e-5:
        assert len(result.contact_events["t"]) == 31


@QUIET
def test_a_wobbling_coin_stays_on_the_floor_and_keeps_its_tilt():
    """Undoing its overlap must not loosen its grip on the floor."""
    model, tilt = on_floor(friction=0.5), 0.3
    coin, height = {"type": "cylinder", "radius": 0.05, "length": 0.01}, 0.05 * np.sin(tilt) + 0.005 * np.cos(tilt)
    model.add_body("coin", mass=1, shape=coin, position=[0, 0, height], rpy=[tilt, 0, 0], angular_velocity=[0, 8, 3])
    exact, stepped = (hn.simulate(model, 1, dt=dt, every=0.01) for dt in (None, 1e-4))
    assert stepped.summary.overlap < 1e-4
    np.testing.assert_allclose(stepped["coin.z"], exact["coin.z"], atol=1e-3)
    assert hn.simulate(model, 1, method="xpbd", dt=1e-4, every=0.01).summary.overlap < 2e-4
    model.set("coin.angular_velocity", [0, 30 * np.sin(tilt) * np.cos(tilt), 30 * np.sin(tilt) ** 2])
    assert hn.simulate(model, 10, dt=1e-3, every=0.1).summary.overlap < 2e-4


@pytest.mark.parametrize("dt", [3e-5, 1e-5, 7e-6])
def test_an_impact_whose_slip_turns_is_the_same_wherever_it_falls_in_a_step(dt):
    model, rod = on_floor(2, friction=0.3), {"type": "capsule", "radius": 0.01, "length": 1}
    model.add_body("rod", mass=1, shape=rod, position=[0, 0.55], angle=1, velocity=[0.5, -3])
    exact, stepped = (hn.simulate(model, 0.12, dt=step, every=0.01) for step in (None, dt))
    for column in ("rod.vx", "rod.vy"):
        assert stepped[column][-1] == pytest.approx(exact[column][-1], abs=10 * dt)
    assert stepped.contact_events["impulse"].sum() == pytest.approx(exact.contact_events["impulse"].sum(), rel=1e-3)
    assert stepped.summary.energy_error < 1e-6


def test_a_crowd_is_handed_to_time_stepping_with_a_note():
    model = on_floor(restitution=0.3)
    for i, height in enumerate(np.linspace(0.06, 0.08, 100)):
        model.add_body(f"b{i}", mass=1, shape=BALL, position=[i, 0, height])
    with pytest.warns(hn.HolonomWarning, match="Time-stepping took over"):
        result = hn.simulate(model, 1, every=0.02, columns=["b99.z"])
    assert result["b99.z"][-1] == pytest.approx(0.05, abs=1e-6)
    assert result.summary.steps < 200


def heap(count):
    model = on_floor(friction=0.5, restitution=0.1)
    for i, turn in enumerate(np.random.default_rng(0).normal(size=(count, 4))):
        position = [0.18 * (i % 2), 0.18 * (i // 2 % 2), 0.1 + 0.18 * (i // 4)]
        model.add_body(f"b{i}", mass=1, shape=CUBE, position=position, quaternion=turn / np.linalg.norm(turn))
    return model


@QUIET
def test_a_small_heap_stays_with_time_stepping_while_its_bodies_stop_by_turns():
    result = hn.simulate(heap(10), 2, every=0.01)
    assert result.summary.steps < 1500
    assert min(result[f"b{i}.z"][-1] for i in range(10)) == pytest.approx(0.05, abs=1e-5)


@QUIET
@pytest.mark.parametrize("options", [{"iterations": 20}, {"Anticipate": 1}])
def test_an_option_of_time_stepping_makes_auto_take_it(options, tmp_path):
    model, file = heap(10), tmp_path / "heap.npz"
    result = hn.simulate(model, 0.2, every=0.01, options=options)
    assert (result.summary.method, result.summary.dt) == ("moreau-jean", pytest.approx(0.01 / 3))
    hn.simulate(model, 0.1, every=0.01, options=options, checkpoint=file)
    np.testing.assert_array_equal(hn.simulate(model, 0.2, resume=file)["b0.z"], result["b0.z"])
    sim = hn.Simulator(model, options=options)
    sim.step(5)
    assert sim["b9.vz"] == pytest.approx(-G * 5 * 0.004)


@QUIET
@pytest.mark.parametrize(("method", "dt"), [("auto", None), ("auto", 5e-3), ("moreau-jean", 5e-3), ("xpbd", 5e-3)])
def test_a_tall_column_gains_no_energy(method, dt):
    model = on_floor(2, restitution=0.7)
    for i in range(200):
        model.add_particle(f"p{i}", mass=1 + i % 3, radius=0.05, position=[0, 0.05 + 0.1 * i])
    energy = hn.simulate(model, 0.5, method=method, dt=dt, every=0.01, columns=["energy.total"])["energy.total"]
    assert energy.max() < energy[0] * (1 + 1e-9)
    if method == "auto":
        assert energy.min() > energy[0] * (1 - 1e-8)


@QUIET
@pytest.mark.parametrize("method", ["event-driven", "auto", "moreau-jean", "anitescu-potra", "stewart-trinkle", "xpbd"])
@settings(max_examples=6)
@given(seed=st.integers(0, 10**6), dimensions=st.sampled_from([2, 3]))
def test_random_frictionless_scenes_gain_no_energy(method, seed, dimensions):
    """Balls and boxes of any size are thrown at each other across gaps from none to wide."""
    rng = np.random.default_rng(seed)
    size = 10 ** rng.uniform(-2, 1)
    period = np.sqrt(size / G)
    elastic = method != "stewart-trinkle"
    model = on_floor(dimensions, restitution=1 if elastic else 0)
    shapes = [{"type": "sphere", "radius": size / 2}, {"type": "box", "size": [size] * dimensions}]
    height = -size / 2
    for i in range(5):
        height += size * (1 + rng.choice([0, 1e-7, 1e-3, 0.3]))
        model.add_body(
            f"b{i}",
            mass=10 ** rng.uniform(-1, 1),
            shape=shapes[rng.integers(2)],
            position=[*rng.choice([0, 0.2]) * size * rng.uniform(-1, 1, dimensions - 1), height],
            velocity=[0] * (dimensions - 1) + [rng.uniform(-1, 1) * size / period],
            restitution=rng.choice([0, 0.5, 1]) if elastic else 0,
        )
    dt = None if method == "event-driven" else period / 200
    result = hn.simulate(model, 2 * period, every=period / 100, method=method, dt=dt, columns=["energy.total"])
    energy = result["energy.total"]
    by_events = dt is None and not any("took over" in note for note in result.summary.notes)
    assert energy.max() < energy[0] * (1 + (1e-7 if by_events else 1e-3))


def test_a_fast_cam_carries_its_flat_follower_in_every_row():
    """A disc of eccentricity a lifts a flat follower by a (1 − cos θ)."""
    throw, mass, stiffness, preload = 0.004, 0.05, 1e6, 0.01
    model = hn.Model()
    model.set_contact()
    disc = {"type": "sphere", "radius": 0.02, "position": [0, 0, -throw]}
    model.add_body("cam", mass=1, inertia=1e-3, center_of_mass=[0, 0, 0], shape=disc)
    turn = "4000 * t - 20 * (1 - exp(-200 * t))"
    model.add_joint("shaft", "revolute", between=["ground", "cam"], axis=[0, 1, 0], motion=turn)
    start = [0, 0, 0.025 - throw]
    model.add_body("tappet", mass=mass, shape={"type": "box", "size": [0.04, 0.04, 0.01]}, position=start)
    spring = {"stiffness": stiffness, "rest_position": -preload}
    model.add_joint("guide", "prismatic", between=["ground", "tappet"], at=start, axis=[0, 0, 1], **spring)
    result = hn.simulate(model, 0.05)
    fading = np.exp(-200 * result["t"])
    angle, speed, gain = 4000 * result["t"] - 20 * (1 - fading), 4000 * (1 - fading), 8e5 * fading
    lift = throw * (1 - np.cos(angle))
    force = mass * throw * (speed**2 * np.cos(angle) + gain * np.sin(angle)) + stiffness * (lift + preload)
    np.testing.assert_allclose(result["guide.position"], lift, atol=1e-8)
    np.testing.assert_allclose(result["shaft.fz"], force, rtol=1e-4)


@pytest.mark.parametrize("method", ["auto", "stewart-trinkle"])
def test_a_driven_pin_enters_a_close_slot_with_no_force(method):
    model = hn.Model(dimensions=2)
    model.set_contact()
    model.add_body("pin", mass=1, shape={"type": "sphere", "radius": 0.01})
    model.add_joint("feed", "prismatic", between=["ground", "pin"], axis=[1, 0], motion="0.7 * t")
    walls = [{"type": "box", "size": [0.1, 0.01], "position": [0, side * 0.015001]} for side in (1, -1)]
    model.add_body("fork", mass=1, shape=walls, position=[0.0803, 0])
    model.add_joint("float", "prismatic", between=["ground", "fork"], at=[0.0803, 0], axis=[0, 1])
    result = hn.simulate(model, 0.1, method=method, dt=2e-3)
    np.testing.assert_allclose(result["feed.effort"], 0, atol=1e-6)


def test_no_impact_is_listed_after_the_run_has_stopped():
    model = on_floor(restitution=0.5)
    model.add_body("ball", mass=1, shape=BALL, position=[0, 0, 1])
    model.add_event("low", when="ball.z - 0.051", stop=True)
    result = hn.simulate(model, 1)
    assert (result.summary.stopped_by, len(result.contact_events["t"])) == ("low", 0)


@QUIET
def test_a_starting_overlap_is_pushed_out():
    model = on_floor()
    model.add_body("ball", mass=1, shape=BALL, position=[0, 0, 0.049])
    assert hn.simulate(model, 0.5, dt=1e-3)["ball.z"][-1] == pytest.approx(0.05, abs=1e-7)


@pytest.mark.parametrize("method", ["auto", "anitescu-potra"])
@pytest.mark.parametrize("restitution", [0, 0.6])
def test_rows_within_a_step_keep_the_energy_balance(restitution, method):
    """Halfway through an impact's step, the kinetic energy is not halfway between its ends."""
    model = on_floor(restitution=restitution)
    for i in range(2):
        model.add_body(f"b{i}", mass=1, shape=BALL, position=[0, 0, 0.6 + 0.103 * i])
    summary = hn.simulate(model, 0.5, method=method, dt=1e-3, every=2.5e-4).summary
    assert summary.energy_error < 5e-3 * summary.energy_scale
    assert not any("gave" in note for note in summary.notes)
