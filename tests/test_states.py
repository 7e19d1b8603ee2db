"""First-order states of the user's, against closed forms and SciPy."""

import math
import runpy

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.linalg import expm
from scipy.optimize import brentq

import holonom as hn
from holonom.examples import all_examples

R, K, INERTIA, DRAG = 1.2, 0.08, 1e-4, 2e-4


def motor(inductance=0.01, supply="V"):
    model = hn.Model(dimensions=2, parameters={"R": R, "L": inductance, "K": K, "V": 24, "first": 2})
    model.add_body("rotor", mass=0.3, inertia=INERTIA)
    model.add_joint("shaft", "revolute", between=["ground", "rotor"], damping=DRAG, effort="K * current")
    model.add_state("current", start="first", rate=f"({supply} - R * current - K * shaft.velocity) / L")
    return model


def motor_matrix(inductance=0.01, resistance=R):
    return np.array([[-resistance / inductance, -K / inductance], [K / INERTIA, -DRAG / INERTIA]])


def motor_truth(times, inductance=0.01, resistance=R, first=2, on_at=0.0):
    """The current and the speed."""
    A = motor_matrix(inductance, resistance)
    steady = np.linalg.solve(A, [-24 / inductance, 0])
    return np.array([expm(A * t) @ [first, 0] + steady - expm(A * max(t - on_at, 0)) @ steady for t in times]).T


def test_motor_is_switched_on():
    result = hn.simulate(motor(supply="clip(30 * step(t - 0.01), -24, 24)"), 0.15, tol=1e-10)
    assert_allclose([result["current"], result["shaft.velocity"]], motor_truth(result["t"], on_at=0.01), atol=1e-6)


@pytest.mark.parametrize(
    ("method", "settings", "within"),
    [
        ("rk4", {}, 1e-7),
        ("semi-implicit-euler", {}, 1e-2),
        ("radau", {"dt": None}, 1e-5),
        ("radau", {"dt": None, "options": {"index": 3}}, 1e-5),
        ("bdf", {"dt": None}, 1e-5),
        ("generalized-alpha", {}, 1e-4),
        ("rattle", {}, 1e-4),
        ("xpbd", {}, 1e-2),
        ("moreau-jean", {"coordinates": "cartesian"}, 1e-4),
        ("moreau-jean", {"coordinates": "joint"}, 1e-4),
        ("event-driven", {"dt": None}, 1e-5),
    ],
)
def test_every_family_of_methods_takes_a_state(method, settings, within):
    result = hn.simulate(motor(), 0.05, method=method, every=0.01, **{"dt": 1e-4} | settings)
    current, speed = motor_truth(result["t"])
    assert_allclose(result["current"], current, atol=within * current.max())
    assert_allclose(result["shaft.velocity"], speed, atol=within * speed.max())


@pytest.mark.parametrize("coordinates", ["cartesian", "joint"])
def test_stiff_state_is_stable_under_time_stepping(coordinates):
    result = hn.simulate(motor(1e-7), 0.1, method="moreau-jean", dt=1e-3, every=0.01, coordinates=coordinates)
    current, speed = motor_truth(result["t"], 1e-7)
    # A state that settles within a step lags the motion by half a step, in which the speed gains 8 rad/s at most.
    assert_allclose(result["shaft.velocity"], speed, atol=8)
    assert_allclose(result["current"], current, atol=8 * K / R)


@pytest.mark.parametrize("method", ["dop853", "bdf"])
def test_each_state_is_judged_by_its_own_size(method):
    model = hn.Model(dimensions=2)
    model.add_particle("idle", mass=1, velocity=[100, 0])
    model.add_state("tiny", rate="1e-12 * 40 * cos(40 * t)")
    model.add_state("huge", rate="1e14 * 3 * t^2")
    model.add_state("noise", rate="sin(idle.x)^2 + cos(idle.x)^2 - 1 + 0 * tiny + 1e-3 * (idle.vx - 100)")
    result = hn.simulate(model, 1, method=method, tol=1e-9)
    assert_allclose(result["tiny"] * 1e12, np.sin(40 * result["t"]), atol=1e-6)
    assert_allclose(result["huge"] / 1e14, result["t"] ** 3, atol=1e-7)
    assert abs(result["noise"]).max() < 1e-12


def test_lugre_friction_sticks_and_slips():
    bending = "(slide.velocity - 1e5 * abs(slide.velocity) * z / (1 + 0.5 * exp(-(slide.velocity / 0.001)^2)))"
    model = hn.Model(dimensions=2)
    model.add_body("block", mass=1, inertia=1)
    effort = f"2 * (0.1 * t - slide.position) - 1e5 * z - sqrt(1e5) * {bending} - 0.4 * slide.velocity"
    model.add_joint("slide", "prismatic", between=["ground", "block"], axis=[1, 0], effort=effort)
    model.add_state("z", rate=bending)
    result = hn.simulate(model, 10, every=0.05, tol=1e-10, method="radau")

    def rates(t, state):
        x, v, z = state
        bending = v - 1e5 * abs(v) * z / (1 + 0.5 * np.exp(-((v / 0.001) ** 2)))
        return v, 2 * (0.1 * t - x) - 1e5 * z - np.sqrt(1e5) * bending - 0.4 * v, bending

    x, _, z = solve_ivp(rates, (0, 10), [0, 0, 0], "LSODA", result["t"], rtol=1e-11, atol=[1e-14, 1e-14, 1e-17]).y
    assert_allclose(result["z"], z, atol=1e-8)
    assert_allclose(result["slide.position"], x, atol=1e-5)


def test_simulator_snapshot_and_file(tmp_path):
    hn.save(motor(), tmp_path / "motor.toml")
    sim = hn.Simulator(hn.load(tmp_path / "motor.toml"), dt=1e-4)
    sim["current"] = 5
    sim.advance(0.01)
    snapshot = sim.snapshot()
    sim.advance(0.01)
    later = sim["current"]
    sim.restore(snapshot)
    sim.advance(0.01)
    assert sim["current"] == later == pytest.approx(motor_truth([0.02], first=5)[0, 0], rel=1e-7)


def test_sweep_and_rollout():
    runs = hn.sweep(motor(), {"first": [1, 2, 3]}, 0.02, dt=1e-4, every=0.02, columns=["current"])
    assert_allclose(runs["current"][:, -1], [motor_truth([0.02], first=x)[0, 0] for x in (1, 2, 3)], rtol=1e-7)
    runs = hn.rollout(motor(), np.zeros((2, 2, 1)), dt=1e-4, period=0.01, columns=["current"])
    assert_allclose(runs["current"], [motor_truth([0.01, 0.02])[0]] * 2, rtol=1e-7)


def test_sensitivities_to_a_rate_and_a_start():
    found = hn.sensitivity(motor(), ["R", "first"], 0.05, every=0.01, columns=["current"])
    t = found["t"]
    by_resistance = (motor_truth(t, resistance=R + 1e-5) - motor_truth(t, resistance=R - 1e-5))[0] / 2e-5
    assert_allclose(found["current", "R"], by_resistance, atol=1e-6)
    assert_allclose(found["current", "first"], (motor_truth(t, first=3) - motor_truth(t))[0], atol=1e-8)
    assert not found.notes


def test_stalled_motor_rests_and_has_its_linear_model():
    model = motor()
    model.set("shaft.stiffness", 4)
    model.add_state("used", rate="V * current")
    with pytest.warns(hn.HolonomWarning, match="never rest"):
        pose = hn.equilibrium(model)
    assert (pose["current"], pose["shaft.position"], pose.stability) == (
        pytest.approx(20),
        pytest.approx(0.4),
        "stable",
    )
    model.remove("used")
    linear = hn.linearize(model, ["V"], about=hn.equilibrium(model))
    assert linear.steady
    assert linear.states == ["shaft.position", "shaft.velocity", "current"]
    assert_allclose(linear.A, [[0, 1, 0], [-4 / INERTIA, -DRAG / INERTIA, K / INERTIA], [0, -K / 0.01, -R / 0.01]])
    assert_allclose(linear.B.ravel(), [0, 0, 100])


def ram(effort):
    model = hn.Model(gravity=[0, 0, -10])
    model.add_body("load", mass=50, inertia=1)
    model.add_joint("ram", "prismatic", between=["ground", "load"], axis=[0, 0, 1], effort=effort)
    return model


@pytest.mark.parametrize(("gain", "stability"), [(100, "stable"), (1e4, "unstable")])
def test_integral_takes_up_the_weight(gain, stability):
    model = ram(f"1000 * (0.2 - ram.position) - 100 * ram.velocity + {gain} * error")
    model.add_state("error", rate="0.2 - ram.position")
    pose = hn.equilibrium(model)
    assert_allclose([pose["ram.position"], pose["error"]], [0.2, 500 / gain], rtol=1e-9)
    assert pose.stability == stability  # Routh: 100 * 1000 > 50 * gain


def test_trapped_gas_is_a_spring():
    model = ram("1e-3 * p")
    model.add_state("p", start=1e5, rate="-1.4 * p * ram.velocity / (0.3 + ram.position)")
    pose = hn.equilibrium(model)
    height = brentq(lambda x: 1e5 * (0.3 / x) ** 1.4 - 5e5, 0.01, 1)
    assert_allclose([pose["ram.position"], pose["p"]], [height - 0.3, 5e5], rtol=1e-7)
    assert_allclose(
        hn.linearize(model, about=pose).frequencies, math.sqrt(1.4 * 500 / height / 50) / math.tau, rtol=1e-6
    )


def test_orifice_comes_to_its_supply():
    model = ram("1e-3 * p - 1e4 * ram.position")
    model.add_state("p", rate="1e4 * sign(2e6 - p) * sqrt(abs(2e6 - p)) - 1e8 * ram.velocity")
    assert hn.equilibrium(model)["ram.position"] == pytest.approx(0.15)


def test_boom_script_finds_the_bounce_on_the_oil(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = runpy.run_path(str(all_examples()["stop-a-boom"]))
    cap, rod = math.pi / 4 * 0.08**2, math.pi / 4 * (0.08**2 - 0.045**2)
    stiffness = 1.2e9 * (cap**2 / 0.8e-3 + rod**2 / (0.8e-3 + 0.6 * rod))
    lever, inertia = 1.2 * 0.8 / math.hypot(0.9, 0.8), 500 * 4**2 + 300 * 4**2 / 3
    found = hn.linearize(names["model"], about=names["rest"]).frequencies
    assert_allclose(
        found, lever * math.sqrt(stiffness / inertia) / math.tau, rtol=5e-3
    )  # the cylinder's mass is left out


def test_size_counts_a_states_force():
    model = motor()
    model.set("shaft.effort", None)
    model.set("first", 0)
    model.add_force("field", "torque", on="rotor", value="K * current")
    sizing = hn.size(model, "shaft", speed=100, until=0.2)
    assert sizing["shaft.effort"][-1] == pytest.approx(100 * DRAG - K * (24 - 100 * K) / R, rel=1e-6)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda m: m.add_state("V", rate=1), "states.V.*another meaning"),
        (lambda m: m.add_state("lost", rate="curent"), 'Did you mean "current"'),
        (lambda m: m.add_state("wild", rate="1 / wild"), "states.wild.rate: is not finite"),
        (lambda m: m.add_constraint("tie", equation="rotor.angle - current"), "constraint can't use the state"),
        (lambda m: m.update("joints", "shaft", {"effort": None, "motion": "current"}), "only t and parameters"),
    ],
)
def test_mistakes_are_named(change, words):
    model = motor()
    change(model)
    with pytest.raises(hn.InputError, match=words):
        hn.simulate(model, 0.01)
