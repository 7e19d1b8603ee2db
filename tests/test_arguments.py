"""An argument or a flag is honoured, or else it is refused or noted by name."""

import copy
import dataclasses
import pickle

import numpy as np
import pytest
from mechanisms import rod_pendulum

import holonom as hn
from holonom.methods.catalogue import METHODS
from holonom.parts.forces.spring import Spring


def noted(words):
    return pytest.warns(hn.HolonomWarning, match=words)


def pickled(thing):
    return pickle.loads(pickle.dumps(thing))


def two_carts(**keys):
    model = hn.Model(dimensions=2)
    for name, mass in (("near", 2), ("far", 4)):
        model.add_body(name, mass=mass, inertia=1)
        model.add_joint(f"{name}_rail", "prismatic", between=["ground", name], axis=[0, 1], **keys)
    return model


@pytest.mark.parametrize("theirs, ours", [("RK45", "dopri5"), ("DOP853", "dop853"), ("Radau", "radau"), ("BDF", "bdf")])
def test_scipys_names_are_taken(theirs, ours):
    assert hn.simulate(rod_pendulum(), 0.01, method=theirs).summary.method == ours


def test_a_method_of_scipys_that_we_lack_is_refused_with_the_nearest():
    with pytest.raises(hn.InputError, match=r"RK23.*dopri5"):
        hn.solve_ode(lambda t, y: -y, (0, 1), [1.0], "RK23")


def test_settings_with_no_effect_are_noted():
    with noted("max_step has no effect"):
        hn.simulate(rod_pendulum(), 0.1, method="rk4", dt=0.01, options={"max_step": 0.001})
    with noted("options.compile"):
        hn.simulate(rod_pendulum(), 0.01, method="event-driven", options={"compile": "unrolled"})
    with noted("options.compile"):
        hn.solve_ode(lambda t, y: -y, (0, 1), [1.0], options={"compile": "looped"})


def test_the_models_longest_step_holds_under_another_method():
    model = rod_pendulum()
    model.set_run(method="dop853", options={"max_step": 0.001})
    assert hn.simulate(model, 0.1, method="dopri5").summary.steps >= 100


def drift(_equations, _t, q, v, _h):
    return q, v


@pytest.mark.parametrize("method", [drift, dataclasses.replace(METHODS["euler"], name="mine")])
def test_a_checkpoint_under_ones_own_method_says_so_when_it_goes_on_under_another(tmp_path, method):
    model, file = two_carts(), tmp_path / "run.npz"
    name = hn.simulate(model, 0.05, method=method, dt=0.01, checkpoint=file).summary.method
    with pytest.warns(hn.HolonomWarning) as caught:
        hn.simulate(model, 0.1, resume=file)
    assert any(f"your own {name}" in str(warning.message) for warning in caught)


def test_a_checkpoint_under_a_record_of_ours_goes_on_under_it(tmp_path):
    model, file = rod_pendulum(), tmp_path / "run.npz"
    hn.simulate(model, 0.05, method=METHODS["dopri5"], dt=0.01, checkpoint=file)
    resumed = hn.simulate(model, 0.1, resume=file)
    assert np.array_equal(resumed["tip.x"], hn.simulate(model, 0.1, method="dopri5", dt=0.01)["tip.x"])


def test_a_sweep_in_lanes_runs_a_kinds_own_check(monkeypatch):
    def check(self, where, values, model):
        if values["stiffness"] > 10:
            raise hn.InputError(f"{where}: is too stiff.")
        if values["stiffness"] > 5:
            model.warnings.append(f"{where}: is rather stiff.")

    monkeypatch.setattr(Spring, "check", check)
    model = two_carts()
    model.add_spring("coil", between=["ground", "near"], points=[[0, 1], [0, 0]], stiffness=1)
    with pytest.warns(hn.HolonomWarning):
        runs = hn.sweep(model, {"coil.stiffness": [1, 20, 7, 2]}, 0.1, dt=0.01, columns=["near.y"])
    assert "runs to a vector" in repr(runs)
    assert runs.failures == {1: "forces.coil: is too stiff."}
    assert runs.warnings == {2: "forces.coil: is rather stiff."}


def test_a_sweep_in_lanes_refuses_an_axis_out_of_the_plane():
    model = two_carts()
    model.add_parameter("tilt", 0)
    model.set("near_rail.axis", [0, 1, "tilt"])
    with noted("out of the plane"):
        runs = hn.sweep(model, {"tilt": [0, 0.5]}, 0.1, dt=0.01, columns=["near.y"])
    assert runs.ok.tolist() == [True, False]


@pytest.mark.parametrize("twin_of", [copy.deepcopy, pickled])
@pytest.mark.parametrize("limits", [None, [-9, 9]])
def test_a_copy_of_an_environment_goes_on_alone_and_alike(twin_of, limits):
    pytest.importorskip("gymnasium")
    task = {"period": 0.1, "duration": 0.3, "randomize": {"near_rail.velocity": (-1, 1)}}
    env = hn.make_vector_env(two_carts(limits=limits), 3, {"near_rail": 5, "far_rail": 5}, **task)
    forces = np.arange(6.0).reshape(3, 2)
    env.reset(seed=3)
    env.step(forces)
    twin = twin_of(env)
    own = [env.step(forces)[0] for _ in range(4)]  # which passes the end of an episode, and new draws
    assert np.array_equal(own, [twin.step(forces)[0] for _ in range(4)])


@pytest.mark.parametrize("twin_of", [copy.deepcopy, pickled])
def test_a_copy_of_a_simulator_goes_on_alone_and_alike(twin_of):
    sim = hn.Simulator(two_carts())
    sim["near_rail.effort"] = 4
    sim.advance(1)
    twin = twin_of(sim)
    twin.advance(1)
    assert (sim["near.y"], twin["near.y"]) == pytest.approx((1, 4))


def test_actions_and_masks_reach_the_members_that_they_are_meant_for():
    pytest.importorskip("gymnasium")
    env = hn.make_vector_env(two_carts(), 4, {"near_rail": 9, "far_rail": 9}, ["far_rail.velocity"], period=0.1)
    forces = np.arange(8.0).reshape(4, 2)
    env.reset()
    with pytest.raises(hn.InputError, match=r"\(2, 4\).*\(4, 2\)"):
        env.step(forces.T)
    speeds = env.step(forces.ravel())[0].ravel()
    assert speeds == pytest.approx(0.1 * forces[:, 1] / 4)
    assert env.reset(options={"reset_mask": [0, 0, 1, 0]})[0].ravel() == pytest.approx(speeds * [1, 1, 0, 1])
    with noted("no option low"):
        env.reset(options={"low": 1})


def test_compare_notes_a_step_that_no_method_takes():
    with noted("dt has no effect"):
        hn.compare(two_carts(), "dop853", until=0.1, dt=0.01, tol=1e-6)


@pytest.mark.parametrize(
    "file, keys, words",
    [
        ("a.gif", {"at": 0.1}, "at has no effect"),
        ("a.png", {"at": 7}, "at: the motion lasts"),
        ("a.png", {"speed": 2}, "speed has no effect"),
        ("a.png", {"method": "rk4", "methods": "dop853"}, "method has no effect"),
        ("a.png", {"model": hn.Model()}, "model has no effect"),
    ],
)
def test_animate_notes_what_it_does_not_use(tmp_path, file, keys, words):
    with noted(words):
        hn.animate(two_carts(), tmp_path / file, until=0.1, size=(32, 32), **keys)


@pytest.mark.parametrize(
    "command, words",
    [
        ("run pendulum --until 0.1 --against bob.x", "--against has no effect"),
        ("run pendulum --until 0.1 --set theta0=1 --set theta0=2", "--set theta0 is given more than once"),
        ("run pendulum --until 0.1 --dt 0.01 --tol 1e-3", "tol has no effect"),
        ("sweep pendulum --until 0.1 --set theta0=1,2 --samples 5", "--samples has no effect"),
        ("sweep pendulum --until 0.1 --set theta0=1,2 --seed 5", "--seed has no effect"),
        ("convert pendulum a.toml --out b.toml", "--out has no effect"),
        ("compare pendulum --until 0.1 --methods dop853 --dt 0.01", "dt has no effect"),
        ("travel double-pendulum --joint elbow --range 0:1:3 --columns tip", "--columns has no effect"),
        ("linearize double-pendulum --equilibrium --set elbow.damping=-1", "is negative"),
    ],
)
def test_a_command_shows_each_note_once(cli, tmp_path, monkeypatch, command, words):
    monkeypatch.chdir(tmp_path)
    status, out, err = cli(*command.split())
    assert status == 0
    assert (out + err).count(words) == 1
