"""Sweeps and environments under the methods that have no lanes, against single runs."""

import copy
import pickle

import numpy as np
import pytest
from mechanisms import G, parallelogram, rod_pendulum
from test_tree_step import CUBE, limb, on_a_floor

import holonom as hn
from holonom.batch.compiled_members import CompiledMembers


def with_values(model, values, run):
    twin = model.copy()
    for path, listed in values.items():
        twin.set(path, listed[run])
    return twin


def assert_sweep_is_single_runs(model, values, columns, within, **how):
    runs = hn.sweep(model, values, columns=columns, workers=2, **how)
    assert "a run at a time," in str(runs) and "afresh" not in str(runs)
    for run in range(len(runs.end_times)):
        alone = hn.simulate(with_values(model, values, run), columns=columns, **how)
        for name in columns:
            np.testing.assert_allclose(runs[name][run], alone[name], atol=within * (1 + abs(alone[name]).max()))
    backwards = hn.sweep(
        model, {path: listed[::-1] for path, listed in values.items()}, columns=columns, workers=1, **how
    )
    assert all((backwards[name][::-1] == runs[name]).all() for name in columns)


def sled():
    model = on_a_floor(0.3, restitution=0.2, pairs=[{"between": ["puck", "sled"], "restitution": 0.5}])
    model.add_body("sled", mass=1, shape=CUBE, position=[0, 0, 0.05], velocity=[1, 0, 0])
    model.add_particle("puck", mass=0.3, radius=0.05, position=[0.2, 0, 0.05])
    return model


@pytest.mark.parametrize("how", [{"dt": 1e-3}, {}, {"method": "xpbd", "dt": 1e-3}])
def test_a_sweep_of_free_bodies_is_its_single_runs(how):
    values = {
        "contact.friction": [0.1, 0.3, 0.2],
        "sled.mass": [1, 3, 0.5],
        "puck.mass": [0.3, 0.1, 2],
        "sled.velocity.x": [1, 2, 1.5],
    }
    model = sled()
    model.set_contact(pairs=[{"between": ["puck", "sled"], "restitution": "e"}])
    model.add_parameter("e", 0.5)
    values["e"] = [0.1, 0.9, 0.5]
    assert_sweep_is_single_runs(model, values, ["sled.x", "puck.vx", "floor.fz"], 1e-6, until=0.3, every=0.05, **how)


def test_a_sweep_of_a_robot_under_a_sampled_law_is_its_single_runs():
    model = limb()
    model.add_parameter("gain", 2)
    model.set("knee.friction", 0.01)
    model.add_controller("hold", lambda t, s: -s["gain"] * s["knee.position"], "knee", period=0.004)
    values = {"gain": [1, 5], "knee.friction": [0.02, 0.1], "shin.mass": [1, 2], "contact.friction": [0.2, 0.9]}
    assert_sweep_is_single_runs(model, values, ["shin.x", "knee.effort"], 1e-4, until=0.25, every=0.05, dt=1e-3)


@pytest.mark.parametrize("how", [{"method": "radau"}, {"method": "bdf"}, {"method": "generalized-alpha", "dt": 2e-3}])
def test_a_sweep_under_an_implicit_method_is_its_single_runs(how):
    model = rod_pendulum(stiffness=3, effort="push * step(t - 0.1)")
    model.add_parameter("push", 1)
    values = {"pivot.stiffness": [1, 30], "rod.mass": [1, 2], "push": [0.5, -2]}
    assert_sweep_is_single_runs(model, values, ["tip.x", "pivot.fy"], 1e-5, until=0.3, every=0.1, **how)


def test_runs_of_other_shapes_or_of_bad_numbers_are_set_up_alone():
    runs = hn.sweep(sled(), {"puck.radius": [0.05, 0.03]}, until=0.5, dt=1e-3, columns=["puck.z"])
    assert "afresh" in str(runs) and runs["puck.z"][:, -1] == pytest.approx([0.05, 0.03], abs=1e-4)
    with pytest.warns(hn.HolonomWarning, match="can't be negative"):
        runs = hn.sweep(sled(), {"contact.friction": [0.3, -1]}, until=0.1, dt=1e-3, columns=["puck.z"])
    assert list(runs.failures) == [1]


def kicker(model):
    model.add_parameter("motor.ctrl", 0)
    model.add_parameter("strength", 2)
    joint = next(iter(model.joints))
    model.set(f"{joint}.effort", "strength * clip(motor.ctrl, -1, 0.5)")
    return model


@pytest.mark.parametrize(
    ("make", "seen", "how"),
    [
        (limb, ["shin.x", "knee.velocity", "floor.fz"], {"dt": 2e-3}),
        (limb, ["shin.x", "knee.velocity", "floor.fz"], {"dt": 2e-3, "coordinates": "cartesian"}),
        (limb, ["shin.x", "knee.velocity"], {"method": "event-driven"}),
        (parallelogram, ["energy.total"], {"method": "radau"}),
        (rod_pendulum, ["tip.x"], {"method": "generalized-alpha", "dt": 2e-3}),
        (rod_pendulum, ["tip.x"], {"dt": 2e-3}),
    ],
)
def test_each_member_is_a_simulator_of_its_own(make, seen, how):
    model, actions = kicker(make()), np.random.default_rng(0).uniform(-1.5, 1.5, (12, 3, 1))
    task = {"observations": ["strength", *seen], "randomize": {"strength": (1, 3)}, "reward": "motor.ctrl^2"}
    env = hn.make_vector_env(model, 3, "controls", **task, **how)
    assert (env.single_action_space.low, env.single_action_space.high) == (-1, 0.5)
    strengths = env.reset(seed=0)[0][:, 0]
    steps = [env.step(action) for action in actions]
    np.testing.assert_allclose(steps[-1][1], np.clip(actions[-1, :, 0], -1, 0.5) ** 2)
    model.set("strength", strengths[1])
    sim = hn.Simulator(model, **how)
    for action in actions:
        sim.controls = np.clip(action[1], -1, 0.5)
        sim.advance(0.02)
    np.testing.assert_allclose(steps[-1][0][1, 1:], [sim[name] for name in seen], rtol=1e-9, atol=1e-11)


def test_members_depend_on_no_thread_and_are_copied_whole(monkeypatch):
    monkeypatch.setattr("holonom.batch.compiled_members._WORTH_A_THREAD", 1e-9)
    task = {"observations": ["shin.x", "t", "shin.mass"], "terminated": "0.1 - thigh.z", "duration": 0.3}
    task["randomize"] = {"knee.position": (-0.1, 0.1), "shin.mass": (0.5, 2), "contact.friction": (0.2, 1)}
    envs = [hn.make_vector_env(limb(), 5, {"knee": 1}, workers=workers, **task) for workers in (1, 2)]
    assert all(isinstance(env._episodes.members, CompiledMembers) for env in envs)
    for env in envs:
        env.reset(seed=3)
    endings = 0
    for k, action in enumerate(np.random.default_rng(0).uniform(-1, 1, (30, 5, 1))):
        if k == 7:
            envs += [copy.deepcopy(envs[1]), pickle.loads(pickle.dumps(envs[1]))]
        first, *others = (env.step(action) for env in envs)
        assert all((other[0] == first[0]).all() for other in others)
        endings += first[2].sum()
    assert endings >= 5


def test_a_member_that_fails_spoils_no_other():
    model = kicker(limb())
    model.set("knee.effort", "sqrt(motor.ctrl)")
    env = hn.make_vector_env(model, 2, "controls", ["center_of_mass.vz"])
    assert np.isinf(env.single_action_space.high).all()
    first, _ = env.reset(seed=0)
    seen, _, terminated, _, info = env.step([[-1], [0]])
    assert terminated.tolist() == [True, False] and "diverged" in info["failure"][0]
    assert (seen - first)[:, 0] == pytest.approx([0, -0.02 * G], abs=1e-5)
    assert not env.step([[0], [0]])[2].any()
    with pytest.raises(hn.InputError, match="infinite"):
        env.step([[np.inf], [0]])


def test_a_sweep_reaches_the_pairs_of_shapes_and_what_they_inherit():
    model = sled()
    pairs = [
        {"between": ["sled", "floor"], "friction": "slide"},
        {"between": ["sled", "floor"], "shapes": [0, 0], "restitution": 0},
        {"between": ["puck", "sled"], "shapes": [0, 0], "restitution": "e"},
    ]
    model.add_parameter("slide", 0.3)
    model.add_parameter("e", 0.5)
    model.set_contact(pairs=pairs)
    values = {"slide": [0.05, 0.2], "e": [0.1, 0.9]}
    assert_sweep_is_single_runs(model, values, ["sled.x", "puck.vx"], 1e-6, until=0.3, every=0.05, dt=1e-3)


def test_a_sampled_law_reads_the_contact_forces_of_its_own_member():
    model, actions = kicker(limb()), np.random.default_rng(0).uniform(-1, 0.5, (15, 2, 1))
    model.add_controller("feel", lambda t, s: 0.002 * s["floor.fz"], "knee", period=0.02)
    env = hn.make_vector_env(model, 2, "controls", ["shin.x", "knee.velocity"], dt=2e-3)
    env.reset(seed=0)
    seen = [env.step(action)[0] for action in actions]
    alone = hn.rollout(model, actions.transpose(1, 0, 2), dt=2e-3, period=0.02, columns=["shin.x"])
    np.testing.assert_allclose(np.stack(seen, 1), np.stack([alone["shin.x"], alone["knee.velocity"]], 2), atol=1e-8)


@pytest.mark.filterwarnings("ignore:.*pass through each other")
def test_each_start_decides_which_compliant_overlaps_are_left_out():
    """Folded, the outer two of three links overlap. Nothing else acts, so they stay as they are."""
    model, bar = hn.Model(dimensions=2, gravity=[0, 0]), {"type": "box", "size": [0.3, 0.04]}
    model.set_contact(stiffness=1e4)
    model.add_body("a", mass=1, shape=bar)
    model.add_body("b", mass=1, inertia=0.01, position=[0.2, 0])
    model.add_body("c", mass=1, shape=bar, position=[0.4, 0])
    model.add_joint("first", "revolute", between=["a", "b"], at=[0.19, 0])
    model.add_joint("fold", "revolute", between=["b", "c"], at=[0.21, 0])
    runs = hn.sweep(model, {"fold.position": [3.0, 0.0]}, until=0.05, dt=1e-3, columns=["fold.position"])
    assert runs["fold.position"][:, -1] == pytest.approx([3, 0]) and list(runs.warnings) == [0]

    sim = hn.Simulator(model, dt=1e-3)
    sim["fold.position"] = 3
    rolled = hn.rollout(model, np.zeros((1, 50, 2)), q=sim.q, dt=1e-3)
    sim.step(25)
    other = hn.Simulator(model, dt=2e-3)
    with pytest.warns(hn.HolonomWarning, match="not to the bit"):
        other.restore(sim.snapshot())
    other.advance(0.02)
    assert [rolled["fold.position"][0, -1], other["fold.position"]] == pytest.approx([3, 3])


def test_a_sweep_follows_the_direction_of_an_event():
    model = sled()
    model.add_parameter("way", 1)
    model.add_event("past", when="sled.x - 0.05", direction="way", stop=True)
    runs = hn.sweep(model, {"way": [1, -1]}, until=0.1, every=0.05, dt=1e-3, columns=["sled.x"])
    assert runs.end_times == pytest.approx([(1 - np.sqrt(1 - 0.03 * G)) / (0.3 * G), 0.1], abs=1e-3)


def test_a_member_that_undoes_an_overlap_spends_no_other_members_energy():
    model = kicker(limb())
    model.set("strength", 30)
    how = {"observations": ["shin.z", "knee.velocity"], "reward": "0", "dt": 2e-3, "coordinates": "cartesian"}
    actions = np.random.default_rng(0).uniform(-1, 0.5, (300, 3, 1))
    ends = []
    for members in (1, 3):
        env = hn.make_vector_env(model, members, "controls", workers=1, **how)
        env.reset(seed=0)
        ends.append([env.step(action[:members])[0][0].copy() for action in actions])
    np.testing.assert_array_equal(*ends)
