"""`rollout`, and the arrays of `Simulator`: against closed forms, each other, and both sets of coordinates."""

import copy
import signal
from importlib.resources import files

import numpy as np
import pytest
from mechanisms import random_mechanism

import holonom as hn

pytestmark = pytest.mark.filterwarnings("ignore::holonom.HolonomWarning")


def cart(**keys):
    model = hn.Model(gravity=[0, 0, -9.81])
    model.add_body("cart", mass=2, position=[1, 0, 0], inertia=[0.1, 0.1, 0.1])
    model.add_joint("rail", "prismatic", between=["ground", "cart"], at=[1, 0, 0], axis=[1, 0, 0], **keys)
    return model


def noise(*shape):
    return np.random.default_rng(0).uniform(-1, 1, shape)


def in_a_loop(model, controls, period, columns=(), q=None, v=None, **settings):
    """The rows of one run, by a Simulator."""
    sim = hn.Simulator(model, **settings)
    if q is not None:
        sim.q = q
    if v is not None:
        sim.v = v
    read, rows = sim.reader(columns), []
    for control in controls:
        sim.controls = control
        if "dt" in settings:
            sim.step(round(period / settings["dt"]))
        else:
            sim.advance(period)
        rows.append(np.r_[sim.q, sim.v, read()])
    return np.array(rows)


def rows_of(runs, run, columns=()):
    return np.column_stack([runs.q[run], runs.v[run], *(runs[name][run] for name in columns)])


@pytest.mark.parametrize(
    "settings", [{"dt": 2e-3}, {}, {"method": "radau"}, {"dt": 2e-3, "method": "rattle"}, {"coordinates": "cartesian"}]
)
def test_held_efforts_meet_their_closed_form(settings):
    efforts, q, v = 5 * noise(5, 20, 1), noise(5, 1), np.array([-0.4])
    columns = ["rail.fz", "cart.x", "cart.ax"]
    runs = hn.rollout(cart(), efforts, q=q, v=v, period=0.01, columns=columns, workers=2, **settings)
    speed = v + np.cumsum(efforts / 2 * 0.01, axis=1)
    place = q[:, None] + np.cumsum(speed * 0.01 - efforts / 2 * 0.01**2 / 2, axis=1)
    found = [runs.q, runs.v, runs["cart.x"][..., None] - 1, runs["cart.ax"][..., None]]
    np.testing.assert_allclose(found, [place, speed, place, efforts / 2], atol=1e-9)
    np.testing.assert_allclose(runs["rail.fz"], 2 * 9.81)
    np.testing.assert_allclose(runs["t"][[0, -1]], [0.01, 0.2])
    assert runs.ok.all() and runs.control_names == ["rail.effort"]


@pytest.mark.parametrize("settings", [{"dt": 2e-3}, {"dt": 2e-3, "coordinates": "cartesian"}, {"tol": 1e-6}])
def test_a_walker_runs_alike_alone_in_a_batch_and_in_a_loop(settings):
    pytest.importorskip("gymnasium")
    model = hn.load(files("gymnasium") / "envs/mujoco/assets/hopper.xml")
    controls, columns = noise(4, 25, 3), ["foot.z", "floor.fz"]
    q = np.array([0, 1.23, 0, -0.1, -0.1, 0]) + 0.01 * noise(4, 6)
    runs = hn.rollout(model, controls, q=q, period=0.01, columns=columns, workers=1, **settings)
    assert runs.ok.all() and runs["floor.fz"].max() > 50
    back = hn.rollout(model, controls[::-1], q=q[::-1], period=0.01, columns=columns, workers=3, **settings)
    for run in range(4):
        np.testing.assert_array_equal(rows_of(back, 3 - run, columns), rows_of(runs, run, columns))
    loop = in_a_loop(model, controls[2], 0.01, columns, q[2], **settings)
    np.testing.assert_allclose(rows_of(runs, 2, columns), loop, rtol=1e-9, atol=1e-9)


def every_joint(dimensions):
    """A free body with a chain of each kind of joint that has several freedoms, every other one the wrong way round."""
    rng = np.random.default_rng(1)
    model = hn.Model(dimensions=dimensions)
    kinds = ["spherical", "universal", "cylindrical", "planar"] * 2 if dimensions == 3 else ["spherical"] * 2
    for i in range(len(kinds) + 1):
        turn = {"rpy": rng.normal(size=3), "inertia": [1, 1.2, 1.5]} if dimensions == 3 else {"angle": i, "inertia": 1}
        position, center = rng.normal(size=(2, dimensions))
        model.add_body(f"b{i}", mass=1, position=position, center_of_mass=center, **turn)
    for i, kind in enumerate(kinds):
        axis = rng.normal(size=3)
        keys = {"spherical": {}, "universal": {"axes": [axis, np.cross(axis, [1, 2, 3])]}}.get(kind, {"axis": axis})
        ends = [f"b{i}", f"b{i + 1}"] if i < len(kinds) / 2 else [f"b{i + 1}", f"b{i}"]
        model.add_joint(f"j{i}", kind, between=ends, at=rng.normal(size=dimensions), **keys)
    return model


@pytest.mark.parametrize("dimensions", [2, 3])
def test_q_and_v_mean_the_same_in_both_coordinates(dimensions):
    found = []
    for coordinates in ("joint", "cartesian"):
        sim = hn.Simulator(every_joint(dimensions), "rk4", dt=1e-3, coordinates=coordinates)
        q, v = noise(len(sim.q_names)), noise(len(sim.v_names))[::-1]
        for first in (k for k, name in enumerate(sim.q_names) if name.endswith(".qw")):
            q[first : first + 4] /= np.linalg.norm(q[first : first + 4])
        sim.q, sim.v = q, v
        np.testing.assert_allclose(np.r_[sim.q, sim.v], np.r_[q, v], atol=1e-12)
        assert (sim["b0.y"], sim["b0.wz"]) == pytest.approx((q[1], v[sim.v_names.index("b0.wz")]))
        sim.step(20)
        found.append(np.r_[sim.q, sim.v, sim["b2.x"]])
    np.testing.assert_allclose(*found, atol=1e-8)


@pytest.mark.parametrize("coordinates", ["joint", "cartesian"])
def test_a_loop_takes_only_states_that_close_it(coordinates):
    model, settings = random_mechanism(3, 3, loop=True), {"dt": 1e-3, "coordinates": coordinates}
    sim = hn.Simulator(model, **settings)
    sim.step(30)
    controls = noise(2, 4, len(sim.control_names))
    q, v = sim.q.round(7), sim.v.round(7)
    runs = hn.rollout(model, controls, q=q, v=v, period=5e-3, columns=["drift.position"], **settings)
    assert runs["drift.position"].max() < 1e-9
    np.testing.assert_allclose(rows_of(runs, 1), in_a_loop(model, controls[1], 5e-3, q=q, v=v, **settings), atol=1e-5)
    turned = q + [0.3 * ("position" in name) for name in sim.q_names]
    with pytest.raises(hn.InputError, match=r"q\[1\]: misses a loop"):
        hn.rollout(model, controls, q=[q, turned], period=5e-3, columns=["drift.position"], **settings)
    with pytest.raises(hn.InputError, match="v: opens a loop"):
        sim.v = v + noise(len(v))


def test_a_failure_and_an_event_end_only_their_own_runs():
    model = cart()
    model.add_event("wall", when="rail.position + 0.25", stop=True)
    efforts = np.ones((3, 10, 1)) * np.array([1e200, -4, 2])[:, None, None]
    efforts[0, :3] = 0
    runs = hn.rollout(model, efforts, dt=0.03, period=0.06, workers=1)
    assert runs.ok.tolist() == [False, True, True] and runs.stopped_by == {1: "wall"}
    assert "t = 0.18" in runs.failures[0] and "diverged" in runs.failures[0]
    assert np.isfinite(runs.q[..., 0]).sum(axis=1).tolist() == [3, 9, 10]
    np.testing.assert_allclose([runs.end_times[1], runs.q[1, 8, 0], runs.q[2, -1, 0]], [0.5, -0.25, 0.18], atol=1e-9)


class Integral:
    def __init__(self):
        self.total = 0.0

    def __call__(self, _t, state):
        self.total += state["goal.ctrl"] - state["rail.position"]
        return self.total


def servo(_t, state):
    return 30 * (state["goal.ctrl"] - state["rail.position"])


@pytest.mark.parametrize(
    "keys",
    [
        {"law": servo},
        {"law": servo, "compile": False},
        {"law": servo, "period": 0.02, "delay": 0.01},
        {"law": Integral(), "period": 0.01},
    ],
)
def test_a_controller_follows_a_control_and_begins_each_run_afresh(keys):
    model = cart()
    model.add_parameter("goal.ctrl", 0)
    model.add_controller("law", joints="rail", **keys)
    runs = hn.rollout(model, np.full((3, 5, 1), 0.7), dt=5e-3, period=0.04, workers=2)
    model.set("goal.ctrl", 0.7)
    wanted = hn.simulate(model, 0.2, dt=5e-3, every=0.04)["rail.position"][1:]
    np.testing.assert_allclose(runs["rail.position"], [wanted] * 3, atol=1e-12)


def test_a_control_turns_a_switch_under_error_control():
    model = cart(effort="clip(100 * (`goal.ctrl` - rail.position), -2, 2)")
    model.add_parameter("goal.ctrl", 0)
    runs = hn.rollout(model, [[[5], [-5]], [[-5], [5]]], period=0.5)
    np.testing.assert_allclose(runs.v[..., 0], [[0.5, 0], [-0.5, 0]], atol=1e-9)


def test_a_later_call_sees_a_changed_model_and_a_changed_function():
    push = [2.0]
    model = cart(effort=lambda _t, _state: push[0])
    speeds = []
    for push[0], mass in ((2.0, 2), (4.0, 2), (4.0, 8)):
        if mass != model.bodies["cart"].mass:
            model.set("cart.mass", mass)
        speeds.append(hn.rollout(model, np.zeros((1, 1, 1)), dt=0.5, period=1).v.item())
    assert speeds == pytest.approx([1, 2, 0.5])


def test_a_copy_of_a_simulator_keeps_its_controls():
    model = cart(effort="`push.ctrl`")
    model.add_parameter("push.ctrl", 1)
    sim = hn.Simulator(model, dt=0.1)
    assert sim.controls == [1]
    sim["push.ctrl"] = 4
    twin = copy.deepcopy(sim)
    twin.step(10)
    sim.reset()
    assert [*twin.controls, *twin.v, *sim.controls] == pytest.approx([4, 2, 1])


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="it needs a timer's signal")
@pytest.mark.parametrize("workers", [1, 2])
def test_ctrl_c_ends_a_call(workers):
    model = cart()
    hn.rollout(model, np.zeros((2, 1, 1)), dt=1e-3, workers=workers)
    usual = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
    try:
        with pytest.raises(KeyboardInterrupt):
            hn.rollout(model, np.zeros((2, 1, 1)), dt=1e-3, period=1e7, workers=workers)
    finally:
        signal.signal(signal.SIGVTALRM, usual)
    assert hn.rollout(model, np.ones((2, 1, 1)), dt=1e-3, period=1, workers=workers).v == pytest.approx(0.5)


def test_bad_input_is_explained():
    model = cart()
    model.add_body("ball", mass=1, inertia=[1, 1, 1])
    good = {"controls": np.zeros((2, 3, 1)), "dt": 0.01}
    for change, words in (
        ({"controls": np.zeros((3, 1))}, r"\(runs, periods, 1\). For one run.*rail.effort"),
        ({"controls": np.zeros((0, 3, 1))}, "at least one run"),
        ({"controls": [[[0], [np.nan]]]}, r"controls\[0, 1, 0\]: rail.effort is nan"),
        ({"controls": "none"}, "array of real numbers"),
        ({"q": np.zeros(3)}, r"must have \(8,\), or \(2, 8\)"),
        ({"q": np.zeros(8)}, r"q\[3:7\]: the quaternion of ball has the length 0"),
        ({"v": np.full((2, 7), np.inf)}, "ball.vx is inf"),
        ({"period": 0.025}, "not a whole number of steps"),
        ({"period": -1}, "positive time"),
        ({"dt": None}, "period: is needed"),
        ({"columns": ["cart.w"]}, "no column"),
        ({"workers": 0}, "workers"),
    ):
        with pytest.raises(hn.InputError, match=words):
            hn.rollout(model, **good | change)
    sim = hn.Simulator(model, dt=0.01)
    for name, value in (("controls", [1, 2]), ("controls", [np.nan]), ("q", np.zeros(8)), ("v", 0)):
        with pytest.raises(hn.InputError, match=name):
            setattr(sim, name, value)
    model.add_parameter("load.ctrl", 1)
    model.set("cart.mass", "`load.ctrl`")
    with pytest.raises(hn.InputError, match=r"bodies\.cart\.mass: uses the control"):
        hn.rollout(model, **good)


def test_each_run_leaves_out_the_overlaps_of_its_own_start():
    """A hand that starts inside its robot's post passes through it. One that swings towards the post is stopped."""
    model = hn.Model(gravity=[0, 0, 0])
    model.set_contact(friction=0)
    ball = {"type": "sphere", "radius": 0.1}
    model.add_body("post", mass=1, shape=ball, position=[1, 0, 0])
    model.add_body("arm", mass=1, inertia=[1, 1, 1])
    model.add_body("hand", mass=1, shape=ball, position=[1, 0, 0])
    model.add_joint("mount", "fixed", between=["ground", "post"], at=[1, 0, 0])
    model.add_joint("hinge", "revolute", between=["post", "arm"], at=[0, 0, 0], axis=[0, 0, 1])
    model.add_joint("wrist", "revolute", between=["arm", "hand"], at=[1, 0, 0], axis=[0, 0, 1])
    q = [[-0.1, 0], [-0.5, 0], [-0.1, 0]]
    runs = hn.rollout(model, np.zeros((3, 1, 2)), q=q, v=[1, 0], dt=2e-3, period=1, workers=1)
    np.testing.assert_allclose(runs.q[:, 0, 0], [0.9, -2 * np.arcsin(0.1), 0.9], atol=1e-3)
