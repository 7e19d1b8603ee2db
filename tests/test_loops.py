"""Closed loops and reactions: faults that people meet in other simulators."""

import itertools

import numpy as np
import pytest
from mechanisms import FORMS, G, add_hinge, add_rod, four_bar, parallelogram, plane_model, rod_pendulum

import holonom as hn
from holonom.methods.catalogue import METHODS

PERIOD = 1.965297


@pytest.mark.parametrize("mass", [1e-3, 1, 1e4])
def test_a_loop_stays_closed_whatever_its_mass(mass):
    result = hn.simulate(parallelogram(mass=mass), 1000 * PERIOD, every=0.05, columns=["A.position", "drift.position"])
    assert result.period("A.position") == pytest.approx(PERIOD, abs=1e-6)
    assert result["drift.position"].max() < 1e-9


def test_a_plane_linkage_built_in_3d():
    model = parallelogram(dimensions=3)
    report = hn.check(model)
    assert (report.degrees_of_freedom, report.redundant_rows) == (1, 3)
    result, flat = hn.simulate(model, 10, tol=1e-10), hn.simulate(parallelogram(), 10, tol=1e-10)
    assert result.period("A.position") == pytest.approx(PERIOD, abs=1e-6)
    assert {name[2:] for name in result.not_unique} == {"fz", "tx", "ty"}
    np.testing.assert_allclose(result["B.fy"], flat["B.fy"], atol=1e-6)


@pytest.mark.parametrize("form", FORMS)
def test_redundant_hinges_share_the_load_by_least_norm(form):
    door = hn.Model(gravity=[0, 0, -G])
    door.add_body("door", mass=10, shape={"type": "box", "size": [1, 0.05, 2]}, position=[0.5, 0, 0])
    for name, z in (("top", 0.8), ("bottom", -0.8)):
        door.add_joint(name, "revolute", between=["ground", "door"], at=[0, 0, z], axis=[0, 0, 1])
    result = hn.simulate(door, 0.1, **FORMS[form])
    # Least f² + τ² on each hinge, given that 1.6 f + 2 τ bears the moment of the weight.
    force, torque = np.array([0.8, 1]) * 5 * G / (2 * (0.8**2 + 1))
    found = [result[name][-1] for name in ("top.fz", "bottom.fz", "top.fx", "bottom.fx", "top.ty")]
    np.testing.assert_allclose(found, [5 * G, 5 * G, -force, force, -torque], rtol=1e-9)


@pytest.mark.parametrize("order", list(itertools.permutations(range(4)))[::5])
def test_order_and_direction_of_joints_change_only_signs(order):
    usual = hn.simulate(parallelogram(), 2, tol=1e-10)
    other = hn.simulate(parallelogram(order=order, swap=True), 2, tol=1e-10)
    np.testing.assert_allclose(other["pin.x"], usual["pin.x"], atol=1e-8)
    for name in (f"{joint}.{suffix}" for joint in "ABCD" for suffix in ("fx", "fy", "position")):
        np.testing.assert_allclose(other[name], -usual[name], atol=1e-6)


def test_a_loop_that_cannot_close_is_named_with_its_gap():
    model = plane_model()
    add_rod(model, "left", (0, 0), (0, -1))
    add_rod(model, "right", (1, 0), (1, -1))
    add_rod(model, "coupler", (0, -1), (1, -1), length=5)
    add_hinge(model, "A", ["ground", "left"], (0, 0))
    add_hinge(model, "D", ["ground", "right"], (1, 0))
    model.add_joint("B", "revolute", between=["left", "coupler"], points=[[0.5, 0], [-2.5, 0]])
    model.add_joint("C", "revolute", between=["right", "coupler"], points=[[0.5, 0], [2.5, 0]])
    with pytest.raises(hn.InputError, match="gap of about 2 m") as error:
        hn.check(model)
    assert all(f"joints.{name}" in str(error.value) for name in "ABCD")


PINS = {0: (1.55, 0.580948), 90: (1.166266, 0.782532), 180: (0.516667, 0.637486)}


def crank_and_rocker(**keys):
    return four_bar((0.5, 0), (1.55, np.sqrt(0.8**2 - 0.55**2)), **keys)


@pytest.mark.parametrize("dimensions", [2, 3])
@pytest.mark.parametrize("degrees", [0, 90, 180, 450, -180])
def test_a_stated_position_keeps_the_branch(degrees, dimensions):
    sim = hn.Simulator(crank_and_rocker(position=f"{degrees} deg", dimensions=dimensions))
    assert (sim["pin.x"], sim["pin.y"]) == pytest.approx(PINS[degrees % 360], abs=1e-6)
    assert sim["A.position"] == pytest.approx(np.radians(degrees), abs=1e-12)


@pytest.mark.parametrize("stride", [10, 90, 180])
def test_setting_a_position_keeps_the_branch(stride):
    sim = hn.Simulator(crank_and_rocker())
    for degrees in range(0, 181, stride):
        sim["A.position"] = np.radians(degrees)
        assert degrees not in PINS or (sim["pin.x"], sim["pin.y"]) == pytest.approx(PINS[degrees], abs=1e-6)


def test_a_position_out_of_reach_is_refused():
    sim = hn.Simulator(crank_and_rocker())
    with pytest.raises(hn.InputError, match=r"locks with joints\.D"):
        sim["D.position"] = 3
    assert sim["pin.x"] == pytest.approx(1.55)


def test_a_parallelogram_is_set_through_its_flat_pose():
    sim = hn.Simulator(parallelogram())
    sim["A.position"] = np.radians(100)
    assert (sim["D.position"], sim["coupler.angle"]) == pytest.approx((np.radians(100), 0), abs=1e-9)


def test_a_start_at_a_singular_pose_keeps_its_true_rank():
    report = hn.check(four_bar((1, 0), (2, 0)))
    assert (report.degrees_of_freedom, report.redundant_rows) == (1, 0)
    assert "singular pose" in report.notes[0]


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_reactions_of_a_rod_released_level(method):
    model, dt = rod_pendulum(), None if method.adaptive else {1: 1e-6, 2: 1e-4}.get(method.order, 1e-3)
    model.add_event("bottom", when="tip.x", direction=-1)
    result = hn.simulate(model, 3, method=method.name, dt=dt, every=0.01, columns=["pivot.fy"])
    bottom = result.events["bottom"]
    assert result["pivot.fy"][0] == pytest.approx(2.4525, rel=1e-9)
    assert bottom["pivot.fy"][0] == pytest.approx(24.525, rel=1e-4)
    assert bottom["t"][1] - bottom["t"][0] == pytest.approx(1.933335, rel=1e-4)


@pytest.mark.parametrize("dimensions", [2, 3])
def test_a_drive_is_counted_once(dimensions):
    model = plane_model(dimensions)
    add_hinge(model, "motor", ["ground", add_rod(model, "rotor", (-1, 0), (1, 0))], (0, 0), effort=2)
    result = hn.simulate(model, 5, every=2.5)
    np.testing.assert_allclose([result["motor.tz"], result["motor.effort"]], 2, rtol=1e-9)
    np.testing.assert_allclose(result["motor.position"], 3 * result["t"] ** 2, rtol=1e-7)


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_no_hidden_damping(method):
    model = hn.Model()
    model.add_body("b", mass=1, inertia=[1, 2, 2.5], velocity=[1, 2, 3], angular_velocity=[0, 0, 0.01])
    result = hn.simulate(model, 10, method=method.name, dt=0.01, columns=["b.vy", "b.wz"])
    np.testing.assert_allclose([result["b.vy"][-1], result["b.wz"][-1]], [2, 0.01], rtol=1e-8)


@pytest.mark.parametrize("dimensions", [2, 3])
def test_outputs_are_never_stale(dimensions):
    sim = hn.Simulator(rod_pendulum(dimensions), "rk4", dt=0.01)
    for _ in range(30):
        sim.step(7)
        angle = sim["pivot.position"]
        assert (sim["tip.x"], sim["tip.y"]) == pytest.approx((np.cos(angle), np.sin(angle)), abs=1e-14, rel=0)
