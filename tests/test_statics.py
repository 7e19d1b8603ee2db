"""Kinematics, motor sizing and equilibrium, against closed forms."""

import math

import numpy as np
import pytest
from mechanisms import G, add_hinge, add_rod, arm, five_bar, four_bar, parallelogram, plane_model, rod_pendulum

import holonom as hn


def crank_and_rocker(dimensions=2):
    return four_bar((0.5, 0), (1.55, math.sqrt(0.64 - 0.55**2)), dimensions)


@pytest.mark.parametrize("dimensions", [2, 3])
def test_travel_stays_on_its_branch_and_finds_the_dead_points(dimensions):
    found = hn.travel(crank_and_rocker(dimensions), "A")
    assert found.limits == (None, None)
    for row, pin in ((90, (1.166266, 0.782532)), (180, (0.516667, 0.637486))):
        assert (found["pin.x"][row], found["pin.y"][row]) == pytest.approx(pin, abs=1e-6)
    # The rocker reverses where the crank and the coupler are in line.
    wanted = [math.acos((1 + 1.7**2 - 0.64) / 3.4), math.pi + math.acos((1 + 0.7**2 - 0.64) / 1.4)]
    assert [mark.position for mark in found.dead_points if mark.cause == "D reverses"] == pytest.approx(
        wanted, abs=1e-9
    )
    assert np.gradient(found["D.position"], found["A.position"])[90] == pytest.approx(found["D.velocity"][90], rel=1e-3)


def test_travel_finds_where_a_rocker_locks_and_where_a_joint_meets_its_limit():
    model, start = crank_and_rocker(), math.atan2(math.sqrt(0.64 - 0.55**2), 0.55)
    found = hn.travel(model, "D", [-1.0, 0.0, 0.5])
    assert found.limits[0].position == pytest.approx(math.acos((1.7**2 - 1.64) / 1.6) - start, abs=1e-8)
    assert np.isnan(found["pin.x"][0]) and found["pin.x"][1] == pytest.approx(1.55)
    model.set("A.limits", [-0.5, 2])
    assert [mark.position for mark in hn.travel(model, "A").limits] == pytest.approx([-0.5, 2], abs=1e-9)


def test_travel_passes_the_change_points_of_a_parallelogram():
    found = hn.travel(parallelogram(10), "A")
    assert found["D.position"] == pytest.approx(found["A.position"], abs=1e-6)
    singular = [mark.position for mark in found.dead_points if "singular" in mark.cause]
    assert singular == pytest.approx(np.radians([80, 260]), abs=1e-5)


def test_the_jacobian_of_a_loop_is_the_slope_of_its_inverse_kinematics():
    model = five_bar()
    here = hn.inverse_kinematics(model, {"tip.x": 0.25, "tip.y": 0.6})
    there = hn.inverse_kinematics(model, {"tip.x": 0.25 + 1e-6, "tip.y": 0.6 - 2e-6}, start=here)
    turned = [there[name] - here[name] for name in ("left.position", "right.position")]
    assert hn.jacobian(model, "tip", at=here) @ turned == pytest.approx([1e-6, -2e-6], rel=1e-4)
    assert hn.simulate(model, 0.1, start=here)["tip.x"][0] == pytest.approx(0.25, abs=1e-10)
    with pytest.raises(hn.InputError, match="stand still"):
        hn.jacobian(model, "tip", ["left"])


def test_inverse_kinematics_keeps_to_limits_and_says_what_is_out_of_reach():
    model = arm(limits=[-1.2, 1.2])
    pose = hn.inverse_kinematics(model, {"tip.x": -0.3, "tip.y": 0.2, "tip.z": 0.9, "link6.yaw": "30 deg"})
    assert (pose["tip.x"], pose["link6.yaw"]) == pytest.approx((-0.3, math.pi / 6), abs=1e-9)
    assert max(abs(pose[f"link{i}.position"]) for i in range(7)) <= 1.2 + 1e-9
    with pytest.raises(hn.InputError, match=r"out of reach.*tip.x = 1\b"):
        hn.inverse_kinematics(rod_pendulum(position=1), {"tip.x": 2})


@pytest.mark.parametrize("dimensions", [2, 3])
def test_one_motor_holds_the_parallelogram(dimensions):
    pose = hn.equilibrium(parallelogram(40, dimensions=dimensions), hold="A")
    assert pose["A.effort"] == pytest.approx(2 * G * math.sin(math.radians(40)), abs=1e-9)
    assert pose["A.fy"] + pose["D.fy"] == pytest.approx(3 * G)
    assert bool(pose.not_unique) == (dimensions == 3)


@pytest.mark.parametrize("start", [0, 10.1])
def test_one_motor_turns_the_parallelogram(start):
    with pytest.warns(hn.HolonomWarning, match="unbounded"):
        found = hn.size(parallelogram(start), "A", speed=2)
    assert (found.peak, found.rms) == pytest.approx((19.62, 13.873), abs=5e-4)
    assert math.degrees(found.unbounded["B"]) + start == pytest.approx(90, abs=0.01)
    assert found.peak_of("C.load") == math.inf


def test_sizing_through_a_gear_and_from_a_noisy_table(tmp_path):
    found = hn.size(rod_pendulum(), "pivot", motion="0.5 * sin(3 * t)", until=2, gear=10, rotor=1e-3)
    angle = 0.5 * np.sin(3 * found["t"])
    effort = -9 * angle / 3 + G / 2 * np.cos(angle)
    assert found["motor.torque"] == pytest.approx(effort / 10 - 1e-2 * 9 * angle, abs=1e-7)
    assert found["shaking.force"] == pytest.approx(np.hypot(9 * angle, found["pivot.velocity"] ** 2) / 2, abs=1e-7)
    assert not found.unbounded and found.plot(file=tmp_path / "size.png")
    t = np.sort(np.random.default_rng(0).uniform(0, 2, 500)) * (np.arange(500) > 0)
    measured = np.degrees(0.5 * np.sin(3 * t)) + np.random.default_rng(1).normal(0, 0.01, 500)
    lines = [f"{a:.6f};{b:.4f}".replace(".", ",") for a, b in zip(t, measured, strict=True)]
    (tmp_path / "log.csv").write_text("\n".join(["Encoder log", "Time (s);Angle [deg]", *lines]))
    assert hn.size(rod_pendulum(), "pivot", table=tmp_path / "log.csv", gear=10, rotor=1e-3).rms == pytest.approx(
        found.rms, rel=5e-3
    )


def test_equilibria_and_their_stability():
    hanging = hn.equilibrium(rod_pendulum(position=1.4))
    assert (hanging["tip.y"], hanging["pivot.fy"], hanging.stability) == (pytest.approx(-1), pytest.approx(G), "stable")
    upright = hn.equilibrium(rod_pendulum(position=1.4), nearest=True)
    assert (upright["tip.y"], upright.stability) == (pytest.approx(1), "unstable")
    stopped = hn.equilibrium(rod_pendulum(limits=[-0.5, 1]))
    assert (stopped["pivot.position"], stopped["pivot.tz"]) == pytest.approx((-0.5, G / 2 * math.cos(0.5)))
    wheel = plane_model()
    add_hinge(wheel, "axle", ["ground", add_rod(wheel, "rod", (-1, 0), (1, 0))], (0, 0))
    assert hn.equilibrium(wheel).stability == "neutral"


def test_equilibrium_on_a_rope_and_a_soft_spring_and_with_nothing_to_hold_it():
    model = plane_model()
    model.add_particle("bob", mass=2, position=[0.5, 0])
    with pytest.raises(hn.SimulationError, match=r"nothing balances the forces on particles\.bob"):
        hn.equilibrium(model)
    model.add_spring("spring", between=["ground", "bob"], stiffness=1)
    assert hn.equilibrium(model)["bob.y"] == pytest.approx(-0.5 - 2 * G)
    model.add_joint("rope", "rope", between=["ground", "bob"], max_length=2)
    assert hn.equilibrium(model)["rope.tension"] == pytest.approx(2 * G - 1.5)


def test_the_commands(cli, tmp_path):
    status, out, _ = cli(
        "size", "driven-four-bar", "--gear", 5, "--out", tmp_path / "a.csv", "--plot", tmp_path / "a.png"
    )
    assert status == 0 and "motor.torque" in out and (tmp_path / "a.csv").read_text().startswith("t,motor.position")
    assert "D reverses" in cli("travel", "driven-four-bar", "--joint", "motor", "--plot", tmp_path / "b.png")[1]
    assert "stable" in cli("equilibrium", "double-pendulum")[1]
    assert "± 1i" in cli("linearize", "pendulum", "--equilibrium", "--out", tmp_path / "a.mat")[1]
    assert cli("size", "pendulum")[0] == 2


def slider_crank(**keys):
    model = plane_model()
    add_hinge(model, "motor", ["ground", add_rod(model, "crank", (0, 0), (0.05, 0))], (0, 0))
    add_hinge(model, "pin", ["crank", add_rod(model, "rod", (0.05, 0), (0.25, 0))], (0.05, 0))
    model.add_body("ram", mass=3, inertia=0.01, position=[0.25, 0])
    add_hinge(model, "wrist", ["rod", "ram"], (0.25, 0))
    model.add_joint("guide", "prismatic", between=["ground", "ram"], at=[0.25, 0], axis=[1, 0], **keys)
    return model


def test_a_motor_supplies_the_dry_friction_of_a_mechanism_with_no_freedom():
    rough, smooth = (hn.size(slider_crank(friction=friction), "motor", speed=math.tau) for friction in (20, 0))
    assert np.mean((rough["motor.power"] - smooth["motor.power"])[1:]) == pytest.approx(20 * 0.2, rel=1e-4)


@pytest.mark.parametrize("method", ["event-driven", "moreau-jean", "stewart-trinkle", "anitescu-potra", "xpbd"])
def test_a_driven_joint_feels_its_own_dry_friction(method):
    model = rod_pendulum(motion="2 * t", friction=0.7)
    model.gravity = None
    result = hn.simulate(model, 0.1, method=method, dt=1e-4, every=0.05)
    assert result["pivot.effort"][-1] == pytest.approx(0.7, abs=1e-3)


def test_a_dead_point_at_the_start_of_a_turn_is_found():
    found = hn.travel(slider_crank(), "motor").dead_points
    assert [mark.position for mark in found if mark.cause == "guide reverses"] == pytest.approx([0, math.pi])


def test_no_joint_seems_to_reverse_where_a_linkage_locks():
    found = hn.travel(four_bar((0.1, 0.7), (1.3, 0.4)), "A")
    assert [end.cause for end in found.limits] == ["the mechanism locks"] * 2
    assert found.dead_points
    assert all(abs(mark.position - end.position) > 1e-3 for mark in found.dead_points for end in found.limits)
