"""Linear models, control and export."""

import math
import tomllib

import casadi as ca
import numpy as np
import pytest
from mechanisms import (
    DATA,
    FORMS,
    G,
    arm,
    cart_and_poles,
    five_bar,
    parallelogram,
    plane_model,
    random_mechanism,
    rod_pendulum,
)
from scipy.linalg import expm
from scipy.optimize import brentq

import holonom as hn

PUBLISHED = tomllib.loads((DATA / "problems/whipple-bicycle/expected.toml").read_text("utf-8"))["published"]


def bicycle(speed):
    linear = hn.linearize(hn.load("whipple-bicycle", {"lean_rate": 0, "speed": speed}))
    roots = linear.eigenvalues
    return np.sort_complex(roots[np.argsort(abs(roots))[-4:]]), linear


@pytest.mark.parametrize("row", PUBLISHED["eigenvalues"], ids=lambda row: row["speed"])
def test_the_bicycle_has_the_published_eigenvalues(row):
    roots, linear = bicycle(row["speed"])
    assert roots == pytest.approx(np.sort_complex(np.array(row["real"]) + 1j * np.array(row["imag"])), abs=1e-10)
    assert linear.steady and len(linear.states) == 10 and np.sum(abs(linear.eigenvalues) < 1e-9) == 6
    assert linear.coordinates == ["rear_hub.position", "steer.position", "frame.roll"]
    assert linear.mass[2, 2] == pytest.approx(80.81722)


def test_the_bicycle_has_the_published_weave_and_capsize_speeds():
    for key, span in (("weave_speed", (4.2, 4.4)), ("capsize_speed", (5.9, 6.1))):
        assert brentq(lambda v: bicycle(v)[0].real.max(), *span, xtol=1e-10) == pytest.approx(PUBLISHED[key], abs=1e-8)


@pytest.mark.parametrize("dimensions", [2, 3])
def test_the_upright_parallelogram(dimensions):
    linear = hn.linearize(parallelogram(180, dimensions=dimensions), inputs=["A.effort"], outputs=["pin.x", "A.tz"])
    assert linear.states == ["A.position", "A.velocity"]
    assert linear.eigenvalues == pytest.approx([-3.431035, 3.431035], abs=1e-6)
    assert [x.item() for x in (linear.mass, linear.stiffness, linear.forcing)] == pytest.approx([5 / 3, -2 * G, 1])
    assert np.hstack([linear.C, linear.D]) == pytest.approx(np.array([[-1, 0, 0], [0, 0, 1]]), abs=1e-9)
    assert linear.to_scipy().A.shape == (2, 2)


def test_the_modes_of_a_chain_and_its_matrices_simulated():
    model = plane_model()
    model.gravity = None
    for i in range(3):
        model.add_body(f"m{i}", mass=2, inertia=1, position=[i + 1, 0])
        model.add_joint(f"s{i}", "prismatic", between=["ground", f"m{i}"], at=[i + 1, 0], axis=[1, 0], damping=0.1)
        model.add_spring(f"k{i}", between=[f"m{i - 1}" if i else "ground", f"m{i}"], stiffness=50)
    linear = hn.linearize(model, ["s2.effort"])
    assert linear.frequencies == pytest.approx(10 * np.sin(np.array([1, 3, 5]) * math.pi / 14) / math.tau)
    assert linear.modes.T @ linear.mass @ linear.modes == pytest.approx(np.eye(3), abs=1e-12)
    found = hn.simulate_linear(linear.mass, linear.damping, linear.stiffness, lambda t: [0, 0, np.sin(t)], until=3)
    model.set("s2.effort", "sin(t)")
    assert found["x1.position"] == pytest.approx(hn.simulate(model, 3)["s1.position"], abs=1e-8)


def test_a_rolling_disc_is_steady_and_stable_above_its_critical_speed():
    def growth(speed):
        model = hn.Model(gravity=[0, 0, -G])
        model.add_body("disc", mass=1, inertia=[0.25, 0.5, 0.25], position=[0, 0, 1], angular_velocity=[0, speed, 0])
        model.add_constraint("rim", "rolling", on="disc", radius=1, axis=[0, 1, 0], normal=[0, 0, 1])
        return hn.linearize(model).eigenvalues.real.max()

    assert growth(0.99 * math.sqrt(G / 3)) > 0.1 and growth(1.01 * math.sqrt(G / 3)) < 1e-6


@pytest.mark.parametrize("seed", range(4))
def test_a_linear_model_follows_a_small_motion(seed):
    model = random_mechanism(seed, 2 + seed % 2, loop=True)
    for name, joint in model.joints.items():
        model.update("joints", name, {"effort": None} if joint.effort else {})
    with pytest.warns(hn.HolonomWarning, match="not steady"):
        linear = hn.linearize(model, inputs=["push.value.x"], outputs=["b1.y"])
    runs = []
    for change in (-1e-3, 1e-3):
        changed = model.copy()
        changed.set("push.value.x", model.forces["push"].value[0] + change)
        runs.append(hn.simulate(changed, 1e-3, tol=1e-13, columns=["b1.y"])["b1.y"][-1])
    whole = expm(np.block([[linear.A, linear.B], [np.zeros((1, len(linear.A) + 1))]]) * 1e-3)
    assert (runs[1] - runs[0]) / 2e-3 == pytest.approx((linear.C @ whole[:-1, -1]).item(), rel=1e-2, abs=1e-11)


def test_a_closed_contact_has_no_linear_model():
    with pytest.raises(hn.InputError, match="closed at pivot"):
        hn.linearize(rod_pendulum(limits=[0, 1]))


@pytest.mark.parametrize("form", FORMS)
def test_a_sampled_controller_is_called_at_just_its_times(form):
    calls, model = [], rod_pendulum()

    def law(t, state):
        calls.append((t, state["pivot.position"]))
        return 100 * t

    model.add_controller("ramp", law, "pivot", period=0.1, limit=35, delay=0.15, compile=False)
    result = hn.simulate(model, 1, every=0.05, **FORMS[form])
    assert [t for t, _ in calls] == [k / 10 for k in range(11)]
    assert [x for _, x in calls] == pytest.approx(result["pivot.position"][::2], abs=1e-12)
    wanted = np.clip(10 * ((np.arange(21) - 3) // 2), 0, 35)
    assert result["pivot.effort"] == pytest.approx(wanted) and result["pivot.tz"] == pytest.approx(wanted)


@pytest.mark.parametrize(
    "method", ["auto", "rk4", "radau", "bdf", "generalized-alpha", "rattle", "xpbd", "moreau-jean", "event-driven"]
)
@pytest.mark.parametrize("period", [None, 0.013])
def test_compiled_and_called_back_controllers_agree_under_each_family(method, period):
    ends = []
    for compiled in (True, False, None):
        model = rod_pendulum()
        model.add_controller(
            "servo", hn.pd({"pivot": "0.3 * sin(2 * t)"}, 20, 1), period=period, limit=6, compile=compiled is not False
        )
        fixed = {"dt": 2e-4} if method in ("rk4", "generalized-alpha", "rattle", "xpbd", "moreau-jean") else {}
        ends.append(
            hn.simulate(model, 0.5, **({} if compiled is None else {"method": method, **fixed}))["pivot.position"][-1]
        )
    assert ends[0] == pytest.approx(ends[1], abs=1e-6) and ends[0] == pytest.approx(ends[2], abs=2e-3)


def test_a_law_with_a_memory_or_a_branch_is_called_back_and_its_errors_come_through():
    class Integrator:
        total = 0.0

        def __call__(self, _t, state):
            self.total -= state["pivot.position"] * 0.01
            return 60 * self.total - 40 * state["pivot.position"] - 5 * state["pivot.velocity"]

    for law, period in ((Integrator(), 0.01), (lambda t, _: G / 2 if t >= 0 else 0, None)):
        model = rod_pendulum()
        model.add_controller("own", law, "pivot", period=period)
        with pytest.warns(hn.HolonomWarning, match="called in Python"):
            assert hn.simulate(model, 8)["pivot.position"][-1] == pytest.approx(0, abs=1e-5)
    model = rod_pendulum()
    model.add_controller("own", lambda t, _: [0.0][int(t > 0.5)], "pivot", period=0.1, compile=False)
    with pytest.raises(IndexError):
        hn.simulate(model, 1)


def test_a_continuous_delay_makes_an_oscillator_grow_as_theory_says():
    model = rod_pendulum(velocity=1e-3)
    model.gravity = None
    model.add_controller("late", lambda _, state: -12 * state["pivot.position"], "pivot", delay=0.02)
    with pytest.warns(hn.HolonomWarning, match="sampled 50 times"):
        result = hn.simulate(model, 10, every=0.002)
    root = 6j
    for _ in range(30):
        root = 6j * np.exp(-0.01 * root)
    assert result.period("pivot.position") == pytest.approx(math.tau / root.imag, rel=1e-5)


def test_a_simulator_takes_efforts():
    sim = hn.Simulator(rod_pendulum(), dt=1e-3)
    sim["pivot.effort"] = G / 2
    sim.step(500)
    assert (sim["pivot.position"], sim["pivot.tz"]) == pytest.approx((0, G / 2), abs=1e-12)


@pytest.mark.parametrize("make, joints, axes", [(five_bar, ["left", "right"], "xy"), (arm, None, "yzx")])
def test_operational_space_control_tracks_a_circle(make, joints, axes):
    model = make()
    first = hn.Simulator(model)
    targets = {f"tip.{axis}": first[f"tip.{axis}"] for axis in axes}
    (a, x), (b, y) = list(targets.items())[:2]
    targets |= {a: f"{x} + 0.08 * (cos(3 * t) - 1)", b: lambda t: y + 0.08 * np.sin(3 * t)}
    null = {"link0.position": 0.5} if joints is None else None
    model.add_controller("circle", hn.operational_space(model, targets, joints, null=null))
    result = hn.simulate(model, 3, columns=[a, b, *(null or ())])
    t = result["t"]
    off = np.hypot(result[a] - x - 0.08 * (np.cos(3 * t) - 1), result[b] - y - 0.08 * np.sin(3 * t))
    assert off[t > 1].max() < 1e-7
    assert not null or result["link0.position"][-1] == pytest.approx(0.5, abs=0.1)


def test_computed_torque_gives_the_error_that_it_promises():
    model = parallelogram(0)
    model.add_controller("servo", hn.computed_torque(model, {"A": 0.5}, frequency=4))
    result = hn.simulate(model, 1)
    assert result["A.position"] == pytest.approx(0.5 - 0.5 * (1 + 4 * result["t"]) * np.exp(-4 * result["t"]), abs=1e-8)


def test_lqr_balances_a_double_pendulum_on_a_cart():
    law, model = hn.lqr(cart_and_poles(), "track", Q={"track.position": 10}, R=0.01), cart_and_poles(0.1)
    model.add_controller("balance", law, period=0.002, limit=200)
    result = hn.simulate(model, 10)
    assert max(abs(result[name][-1]) for name in law.states) < 1e-3


def test_lqr_holds_a_pose_against_gravity():
    model = rod_pendulum()
    model.add_controller(
        "hold", hn.lqr(model, "pivot", R=0.01, about=hn.inverse_kinematics(model, {"pivot.position": 0.4}))
    )
    assert hn.simulate(model, 15)["pivot.position"][-1] == pytest.approx(0.4, abs=1e-5)
    assert hn.linearize(model, about=hn.equilibrium(model)).eigenvalues.real.max() < 0


@pytest.mark.parametrize(
    "model", [parallelogram(), parallelogram(dimensions=3), rod_pendulum()], ids=["loop", "redundant", "tree"]
)
def test_exported_equations_give_the_same_motion(model):
    joint = next(iter(model.joints))
    found = hn.to_casadi(model, [f"{joint}.effort"], [f"{joint}.position", f"{joint}.fy"])
    t, x = ca.SX.sym("t"), ca.SX.sym("x", len(found.x0))
    ode = {"t": t, "x": x, "ode": found.dynamics(t, x, 2, found.p0)}
    end = ca.integrator("run", "cvodes", ode, 0, 0.5, {"abstol": 1e-11, "reltol": 1e-11})(x0=found.x0)["xf"]
    model = model.copy()
    model.set(f"{joint}.effort", 2)
    result = hn.simulate(model, 0.5)
    assert found.outputs(0.5, end, 2, found.p0).nonzeros() == pytest.approx(
        [result[f"{joint}.{key}"][-1] for key in ("position", "fy")], abs=1e-6
    )
    assert np.abs(found.constraints(0.5, end, 2, found.p0).full()).max(initial=0) < 1e-7
    assert found.states[0] == f"{joint}.position"
