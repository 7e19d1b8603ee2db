"""Moreau and Jean's step in joint coordinates, against closed forms, events and the general step."""

from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mechanisms import G, parallelogram, plane_model, rod_pendulum

import holonom as hn
from holonom.methods.tree_contacts import TreeStepper

ON_A_TREE = {"method": "moreau-jean", "coordinates": "joint", "options": {"anticipate": 1}}
CUBE = {"type": "box", "size": [0.1, 0.1, 0.1]}


def on_a_floor(friction=0.5, slope=0.0, **contact):
    model = hn.Model(gravity=[G * np.sin(slope), 0, -G * np.cos(slope)])
    model.add_plane("floor", normal=[0, 0, 1])
    model.set_contact(friction=friction, **contact)
    return model


def oscillator(stiffness, damping=0.0, **keys):
    model = hn.Model(dimensions=2)
    model.add_body("cart", mass=1, inertia=1)
    model.add_joint(
        "rail", "prismatic", between=["ground", "cart"], axis=[1, 0], stiffness=stiffness, damping=damping, **keys
    )
    return model


def limb(friction=0.7, **contact):
    """Two capsules on a skew hinge with limits, thrown at the floor."""
    model = on_a_floor(friction, **contact)
    rod = {"type": "capsule", "radius": 0.03, "length": 0.3, "rpy": [0, np.pi / 2, 0]}
    model.add_body("thigh", mass=2, shape=rod, position=[0, 0, 0.2], rpy=[0, 0.3, 0], velocity=[0.5, 0.2, 0])
    model.add_body("shin", mass=1, shape=rod, position=[0.3, 0, 0.17])
    axis, at = [0.2, 1, 0.3], [0.15, 0, 0.16]
    model.add_joint("knee", "revolute", between=["thigh", "shin"], at=at, axis=axis, limits=[-0.2, 0.2], damping=0.02)
    return model


def thrown(model, speeds):
    model.set("thigh.velocity", [speeds[0], speeds[1], -1])
    model.set("thigh.angular_velocity", [0, speeds[2], 0])
    model.set("knee.velocity", speeds[3])
    return model


def steps_on_a_tree(model, **how):
    return isinstance(hn.Simulator(model, dt=1e-3, **how)._stepper, TreeStepper)


def test_auto_takes_it_for_a_robot_and_leaves_it_for_a_heap():
    model = limb()
    assert steps_on_a_tree(model) and not steps_on_a_tree(model, coordinates="cartesian")
    for k in range(8):
        model.add_body(f"box{k}", mass=1, shape=CUBE, position=[1 + k, 0, 0.05])
        if k in (2, 7):
            assert hn.simulate(model, 0.01, dt=1e-3).summary.coordinates == ("joint" if k == 2 else "cartesian")


@pytest.mark.parametrize("theta", [0.5, 0.7, 1.0])
def test_theta_gives_the_papers_amplification(theta):
    """y⁺ = (1 − θ h A)⁻¹ (1 + (1 − θ) h A) y, also at ω h = 10."""
    h, rate = 0.01, np.array([[0, 1], [-1e6, -30.0]])
    model = oscillator(1e6, 30, velocity=1)
    sim = hn.Simulator(model, method="moreau-jean", dt=h, options={"theta": theta})
    sim.step(7)
    one_step = np.linalg.solve(np.eye(2) - theta * h * rate, np.eye(2) + (1 - theta) * h * rate)
    exact = np.linalg.matrix_power(one_step, 7) @ [0, 1]
    np.testing.assert_allclose([sim["rail.position"], sim["rail.velocity"]], exact, rtol=1e-9)


def test_theta_is_refused_in_cartesian_coordinates():
    with pytest.raises(hn.InputError, match=r"options.theta: .* joint coordinates"):
        hn.simulate(oscillator(1), 1, method="moreau-jean", dt=0.1, coordinates="cartesian", options={"theta": 1})


def test_a_stiff_damper_settles_without_ringing():
    result = hn.simulate(oscillator(0, 1e4, effort=5, velocity=1), 0.1, method="moreau-jean", dt=0.01, every=0.01)
    np.testing.assert_allclose(result["rail.velocity"][1:], 5e-4, rtol=1e-9)
    assert result.summary.energy_error < 1e-12


def test_a_stiff_servo_holds_a_light_link():
    model = on_a_floor()
    model.add_body("finger", mass=0.01, shape={"type": "box", "size": [0.05, 0.01, 0.01]}, position=[0.025, 0, 0.5])
    model.add_joint("knuckle", "revolute", between=["ground", "finger"], at=[0, 0, 0.5], axis=[0, 1, 0])
    model.add_controller("hold", hn.pd({"knuckle": 0.0}, 500, 5))
    result = hn.simulate(model, 0.5, dt=2e-3)
    assert result["knuckle.position"][-1] == pytest.approx(0.01 * G * 0.025 / 500, rel=1e-6)


def test_geared_fingers_with_a_massless_frame_keep_their_servo_implicit():
    model, finger = on_a_floor(), {"type": "box", "size": [0.05, 0.01, 0.01]}
    for name, y in (("left", 0.1), ("right", -0.1)):
        model.add_body(name, mass=0.01, shape=finger, position=[0.025, y, 0.5])
        model.add_joint(f"{name}_knuckle", "revolute", between=["ground", name], at=[0, y, 0.5], axis=[0, 1, 0])
    model.add_body("frame", mass=0, inertia=0, position=[0.05, 0.1, 0.5])
    model.add_joint("weld", "fixed", between=["left", "frame"], at=[0.05, 0.1, 0.5])
    model.add_constraint("mimic", "gear", between=["left_knuckle", "right_knuckle"], ratio=1)
    model.add_controller("hold", hn.pd({"left_knuckle": 0.0}, 500, 5))
    result = hn.simulate(model, 0.5, dt=2e-3)
    assert result["right_knuckle.position"][-1] == pytest.approx(0.02 * G * 0.025 / 500, rel=1e-6)


def test_a_stiff_spring_between_two_branches_is_implicit():
    model = plane_model()
    for name, x, speed in (("left", 0, 1), ("right", 1, 0)):
        model.add_body(name, mass=1, inertia=1, position=[x, 0])
        model.add_joint(f"{name}_rail", "prismatic", between=["ground", name], axis=[1, 0], velocity=speed)
    model.add_force("link", "spring", between=["left", "right"], stiffness=1e8, damping=1e3)
    result = hn.simulate(model, 2, method="moreau-jean", dt=1e-3)
    assert [result["left.vx"][-1], result["right.vx"][-1]] == pytest.approx([0.5, 0.5], abs=1e-9)
    assert result.summary.damper_work == pytest.approx(-0.25, abs=1e-9)


@pytest.mark.parametrize("make", [limb, parallelogram])
def test_flight_has_the_second_order(make):
    model = make()
    if make is limb:
        model.set("floor.point", [0, 0, -9])
        model.set("knee.limits", [-9, 9])
        model.set("knee.velocity", 8)
    exact = hn.simulate(model, 0.5, method="event-driven")
    moving = [name for name in exact.columns if name.endswith((".x", ".y"))]
    runs = (hn.simulate(model, 0.5, dt=dt, **ON_A_TREE) for dt in (2e-3, 5e-4))
    coarse, fine = (max(abs(run[name][-1] - exact[name][-1]) for name in moving) for run in runs)
    assert np.log(coarse / fine) / np.log(4) > 1.8


@pytest.mark.parametrize("friction", [0, 0.2, 0.7])
def test_it_converges_to_events(friction):
    model = limb(friction)
    exact = hn.simulate(model, 0.3, method="event-driven", every=0.01)
    assert "impact" in exact.contact_events["kind"]
    errors = []
    for dt in (1e-3, 1e-4, 1e-5):
        run = hn.simulate(model, 0.3, dt=dt, every=0.01)
        errors.append(max(abs(run[f"shin.{axis}"] - exact[f"shin.{axis}"]).max() for axis in "xyz"))
        assert run.summary.energy_error < 30 * dt
    assert errors[2] < 3e-5 and errors[2] < errors[0] / 20


@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.lists(st.floats(-3, 3), min_size=4, max_size=4))
def test_a_step_gives_the_impulses_of_the_general_one(speeds):
    model = thrown(limb(), speeds)
    model.set("floor.point", [0, 0, 0.2 - 0.15 * np.sin(0.3) - 0.03])
    found = []
    for form in ("joint", "cartesian"):
        sim = hn.Simulator(model, dt=1e-6, coordinates=form)
        sim.step()
        found.append([sim[f"shin.{key}"] for key in ("vx", "vy", "vz", "wx", "wy", "wz")])
    np.testing.assert_allclose(*found, atol=2e-3)


def test_a_box_does_not_creep_on_a_slope():
    model = on_a_floor(0.5, np.radians(20))
    model.add_body("box", mass=1, shape=CUBE, position=[0, 0, 0.05])
    result = hn.simulate(model, 10, dt=2e-3, **ON_A_TREE)
    assert abs(result["box.x"]).max() < 1e-9
    np.testing.assert_allclose(result["floor.fz"], G * np.cos(np.radians(20)), rtol=1e-9)


def test_a_box_slides_straight_on_the_round_cone():
    model = on_a_floor(0.4)
    model.add_body("box", mass=1, shape=CUBE, position=[0, 0, 0.05], velocity=[1.2, 0.5, 0])
    result = hn.simulate(model, 0.5, dt=1e-3, **ON_A_TREE)
    way = 1.3**2 / (2 * 0.4 * G)
    assert [result["box.x"][-1], result["box.y"][-1]] == pytest.approx([way * 12 / 13, way * 5 / 13], rel=1e-4)


@pytest.mark.parametrize(("masses", "most"), [([1, 1000], 1e-6), ([1] * 6, 2e-5)])
def test_a_stack_stands(masses, most):
    model = on_a_floor()
    for k, mass in enumerate(masses):
        model.add_body(f"box{k}", mass=mass, shape=CUBE, position=[0, 0, 0.05 + 0.1 * k])
    result = hn.simulate(model, 10, dt=2e-3, every=1, **ON_A_TREE)
    top = np.array([result[f"box{len(masses) - 1}.{axis}"] for axis in "xyz"])
    assert abs(top - top[:, :1]).max() < most


def test_dry_friction_holds_a_joint_and_then_lets_it_go():
    result = hn.simulate(oscillator(0, friction=2, effort="4 * t"), 1, dt=1e-3)
    assert result.summary.coordinates == "joint"
    np.testing.assert_allclose(result["rail.velocity"], 2 * np.maximum(result["t"] - 0.5, 0) ** 2, atol=1e-9)


def test_a_motion_works_against_dry_friction():
    model = rod_pendulum(motion="2 * t", friction=0.3)
    result = hn.simulate(model, np.pi, dt=np.pi / 4000)
    assert result.summary.coordinates == "joint"
    assert result.summary.drive_work == pytest.approx(0.3 * 2 * np.pi, rel=1e-4)


@pytest.mark.parametrize("coordinates", ["joint", "cartesian"])
def test_a_motion_into_a_stop_ends_the_run(coordinates):
    """The general step finds no solution before it diverges, and tells that too."""
    jammed = pytest.raises(hn.SimulationError, match=r"t = 0\.5.*bodies.rod.*motion drives it into a stop")
    told = pytest.warns(hn.HolonomWarning, match="didn't converge|energy balance")
    with told if coordinates == "cartesian" else nullcontext(), jammed:
        hn.simulate(rod_pendulum(motion="t", limits=[-1, 0.5]), 1, dt=1e-3, coordinates=coordinates)
    result = hn.simulate(rod_pendulum(motion="0.5 * sin(3 * t)", limits=[-1, 0.5]), 1, dt=1e-3, coordinates="joint")
    assert result["pivot.position"].max() == pytest.approx(0.5, abs=1e-5)


def test_a_motion_balances_the_work_of_a_link_that_it_drags():
    model = rod_pendulum(motion="2 * t")
    model.add_body("flail", mass=1, shape={"type": "rod", "length": 0.5}, position=[1.25, 0])
    model.add_joint("wrist", "revolute", between=["rod", "flail"], at=[1, 0], friction=0.5)
    summary = hn.simulate(model, 2, dt=2e-4).summary
    assert summary.coordinates == "joint" and summary.friction_work < -1
    assert summary.energy_error < 1e-3 * summary.energy_scale


@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.lists(st.floats(-3, 3), min_size=4, max_size=4))
def test_bounces_add_no_energy(speeds):
    model = thrown(limb(0.0, restitution=0.9), speeds)
    result = hn.simulate(model, 1, method="moreau-jean", dt=2e-4, options={"theta": 0.5, "anticipate": 1})
    assert "impact" in result.contact_events["kind"]
    assert np.diff(result["energy.total"]).max() < 1e-3 * result["energy.total"][0]


def test_it_resumes_to_the_bit():
    sim = hn.Simulator(limb(), dt=1e-3)
    sim.advance(0.2)
    snapshot = sim.snapshot()
    sim.advance(0.2)
    end = sim["shin.x"]
    sim.restore(snapshot)
    sim.advance(0.2)
    assert sim["shin.x"] == end


@pytest.mark.parametrize("coordinates", ["joint", "cartesian"])
@pytest.mark.parametrize(("gap", "limit"), [(0.02, 1), (0.04, 1), (1, 0.03)])
def test_a_struck_lever_stops_at_its_limit_or_at_what_its_far_end_meets(gap, limit, coordinates):
    """The blow sends the tip at ten times the hammer's speed, which is 6 cm in a step."""
    model = hn.Model(dimensions=2, gravity=[0, 0])
    model.add_parameter("gap", gap)
    model.add_parameter("limit", limit)
    model.add_particle("hammer", mass=20, radius=0.02, position=[-0.05, 0.045], velocity=[0, -3])
    ends = [{"type": "sphere", "radius": 0.01, "position": [x, 0]} for x in (-0.05, 0.5)]
    model.add_body("lever", mass=0.1, inertia=0.002, shape=ends)
    model.add_joint("pivot", "revolute", between=["ground", "lever"], at=[0, 0], limits=[-1, "asin(min(2 * limit, 1))"])
    model.add_plane("stop", normal=[0, -1], point=[0, "0.01 + gap"])
    model.set_contact(pairs=[{"between": ["hammer", "stop"], "collide": False}])
    run = hn.simulate(model, 0.02, dt=2e-3, every=2e-3, columns=["pivot.position"], coordinates=coordinates)
    assert 0.5 * np.sin(run["pivot.position"]).max() == pytest.approx(min(gap, limit), abs=1e-3)
