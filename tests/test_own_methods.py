"""A user's own `Method` record, wherever a built-in one works."""

import dataclasses

import numpy as np
import pytest
from mechanisms import rod_pendulum

import holonom as hn
from holonom.methods.catalogue import METHODS
from holonom.methods.explicit import Tableau, explicit_stepper
from holonom.methods.method import Feature, JointCoordinates
from holonom.methods.stepper import Method

TABLEAU = Tableau(stages=((1.0,),), weights=(0.5, 0.5), nodes=(0.0, 1.0))
HEUN = Method("heun", "explicit", (2, 2, 2), False, lambda system, flow, options: explicit_stepper(TABLEAU, flow))
NOT_HEUN = dataclasses.replace(METHODS["euler"], name="heun")
MASSES = {"rod.mass": [1.0, 2.0, 3.0]}
RUN = {"until": 0.5, "dt": 0.01, "columns": ["pivot.position"]}


@pytest.fixture(params=["by name", "as a record"])
def heun(request, monkeypatch):
    if request.param == "as a record":
        return HEUN
    monkeypatch.setitem(METHODS, "heun", HEUN)
    return "heun"


def damped():
    return rod_pendulum(damping=0.3)


def test_it_takes_the_steps_of_its_tableau(heun):
    found = hn.solve_ode(lambda t, y: -y, (0, 1), [1.0], heun, dt=0.1)
    assert found.y[0, -1] == pytest.approx((1 - 0.1 + 0.1**2 / 2) ** 10, rel=1e-14)


def test_it_has_its_order(heun):
    assert hn.compare(damped(), [heun], until=1, dt=0.01).rows[-1].order == pytest.approx(2, abs=0.1)


def test_it_is_swept_in_lanes(heun):
    runs = hn.sweep(damped(), MASSES, method=heun, **RUN)
    assert "runs to a vector" in repr(runs)
    for mass, row in zip(MASSES["rod.mass"], runs["pivot.position"], strict=True):
        model = damped()
        model.set("rod.mass", mass)
        assert row == pytest.approx(hn.simulate(model, method=heun, **RUN)["pivot.position"], abs=1e-13)


def test_it_steps_environments_and_simulators(heun):
    pytest.importorskip("gymnasium")
    env = hn.make_vector_env(damped(), 3, {"pivot": 2}, ["pivot.position"], method=heun, dt=0.01, period=0.1)
    env.reset(seed=0)
    seen = env.step(np.array([[1.0], [-1.0], [0.5]]))[0]
    sim = hn.Simulator(damped(), heun, dt=0.01)
    sim["pivot.effort"] = 0.5
    sim.advance(0.1)
    assert seen[2, 0] == pytest.approx(sim["pivot.position"], abs=1e-13)


def test_two_methods_of_one_name_share_nothing(monkeypatch):
    model = damped()
    for method, like in ((HEUN, HEUN), (NOT_HEUN, "euler")):
        monkeypatch.setitem(METHODS, "heun", method)
        wanted = hn.simulate(damped(), method=like, **RUN | {"dt": 1e-3})["pivot.position"]
        for given in ("heun", method):
            assert np.array_equal(hn.simulate(model, method=given, **RUN | {"dt": 1e-3})["pivot.position"], wanted)
            swept = hn.sweep(model, {"pivot.damping": [0.3]}, method=given, **RUN | {"dt": 1e-3})
            assert swept["pivot.position"][0] == pytest.approx(wanted, abs=1e-12)


def test_a_run_resumes_with_the_same_record(tmp_path):
    hn.simulate(damped(), method=HEUN, checkpoint=tmp_path / "run.npz", **RUN | {"until": 0.2})
    resumed = hn.simulate(damped(), 0.5, method=HEUN, resume=tmp_path / "run.npz")
    assert np.array_equal(resumed["pivot.position"], hn.simulate(damped(), method=HEUN, **RUN)["pivot.position"])


def test_its_fields_and_not_its_family_decide_what_it_can_do():
    relabelled = dataclasses.replace(HEUN, family="contact")
    assert hn.simulate(damped(), method=relabelled, **RUN).summary.coordinates == "joint"
    with pytest.raises(hn.InputError, match="heun can't honour contact"):
        hn.simulate(rod_pendulum(friction=0.1), method=relabelled, **RUN)

    honours = HEUN.honours - {Feature.ARMATURE}
    narrow = dataclasses.replace(HEUN, honours=honours, joint_coordinates=JointCoordinates.NEVER)
    assert hn.simulate(damped(), method=narrow, **RUN).summary.coordinates == "cartesian"
    with pytest.raises(hn.InputError, match=r"heun can't honour armature: joints\.pivot"):
        hn.simulate(rod_pendulum(armature=0.1), method=narrow, **RUN)
