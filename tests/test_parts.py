"""Bodies, joints, forces and the assembly, each against a closed form."""

import math

import numpy as np
import pytest
import trimesh
from mechanisms import G, add_hinge, add_rod, free_fall, plane_model, rod_pendulum

import holonom as hn
from holonom.model.inertia import mass_properties


def properties(dimensions=3, **keys):
    model = hn.Model(dimensions=dimensions)
    model.add_body("b", **keys)
    return mass_properties(model.bodies["b"], dimensions, lambda value: value)


@pytest.mark.parametrize(
    ("shape", "mesh"),
    [
        ({"type": "box", "size": [1, 2, 3]}, lambda: trimesh.creation.box([1, 2, 3])),
        ({"type": "sphere", "radius": 2}, lambda: trimesh.creation.icosphere(5, 2)),
        ({"type": "cylinder", "radius": 1, "length": 3}, lambda: trimesh.creation.cylinder(1, 3, 400)),
        ({"type": "capsule", "radius": 1, "length": 3}, lambda: trimesh.creation.capsule(3, 1, [200, 200])),
    ],
)
def test_shapes_against_their_meshes(shape, mesh, tmp_path):
    mesh().export(tmp_path / "m.stl")
    exact, meshed = (properties(density=2, shape=s) for s in (shape, {"type": "mesh", "file": str(tmp_path / "m.stl")}))
    assert exact.mass == pytest.approx(meshed.mass, rel=2e-3)
    np.testing.assert_allclose(exact.inertia, meshed.inertia, atol=3e-3 * exact.inertia[0][0])


def test_two_shapes_make_one_box():
    halves = [{"type": "box", "size": [2, 1, 1], "position": [5, 0, 0], "rpy": [0, 0, "90 deg"]}]
    halves.append({"type": "box", "size": [2, 2, 1], "position": [6.5, 0, 0]})
    joined, whole = properties(mass=6, shape=halves), properties(density=1, shape={"type": "box", "size": [3, 2, 1]})
    assert (joined.mass, *joined.center) == pytest.approx((6, 6, 0, 0))
    np.testing.assert_allclose(joined.inertia, whole.inertia, atol=1e-12)


def test_plane_shapes_against_a_grid():
    x, y = np.meshgrid(*[np.linspace(-2.5, 2.5, 2001)] * 2)
    inside = np.hypot(np.maximum(abs(x) - 1.5, 0), y) < 1
    found = properties(2, density=1, shape={"type": "capsule", "radius": 1, "length": 3})
    sums = np.array([inside.sum(), (x**2 + y**2)[inside].sum()]) * 0.0025**2
    assert (found.mass, found.inertia[2][2]) == pytest.approx(sums, rel=1e-3)


def test_a_nut_runs_down_a_screw():
    model = hn.Model(gravity=[0, 0, -G])
    model.add_body("nut", mass=2, inertia=[1, 1, 0.01])
    model.add_joint("thread", "screw", between=["ground", "nut"], axis=[0, 0, 1], pitch=0.3)
    result, lead = hn.simulate(model, 2, every=1), 0.3 / math.tau
    angle = -2 * G * lead / (0.01 + 2 * lead**2) * result["t"] ** 2 / 2
    np.testing.assert_allclose([result["thread.position"], result["nut.z"] / lead], [angle, angle], atol=1e-5)


def test_a_cardan_joint_varies_the_speed():
    model, bend = hn.Model(), 0.5
    out = [math.cos(bend), math.sin(bend), 0]
    for name, axis, motion in (("a", [1, 0, 0], "t"), ("b", out, None)):
        model.add_body(name, mass=1, inertia=[1, 1, 1])
        model.add_joint(name, "revolute", between=["ground", name], axis=axis, motion=motion)
    model.add_joint("cross", "universal", between=["a", "b"], axes=[[0, 1, 0], [0, 0, 1]])
    result = hn.simulate(model, 7)
    expected = math.cos(bend) / (1 - math.sin(bend) ** 2 * np.cos(result["t"]) ** 2)
    np.testing.assert_allclose(result["b.velocity"], expected, atol=1e-9)


@pytest.mark.parametrize(("kind", "freedoms"), [("cylindrical", 2), ("planar", 3), ("prismatic", 1), ("fixed", 0)])
def test_sliding_under_gravity(kind, freedoms):
    model, axis, gravity = hn.Model(gravity=[0, 0, -G]), np.array([2, 1, 2]) / 3, np.array([0, 0, -G])
    model.add_body("b", mass=1, inertia=[1, 2, 2.5], rpy=[1, 2, 3])
    model.add_joint("j", kind, between=["ground", "b"], axis=None if kind == "fixed" else axis)
    along = axis * (axis @ gravity)
    expected = {"planar": gravity - along, "fixed": 0 * along}.get(kind, along)
    result = hn.simulate(model, 1)
    np.testing.assert_allclose([result[f"b.{k}"][-1] for k in "xyz"], expected / 2, atol=1e-9)
    np.testing.assert_allclose([result[f"j.f{k}"][-1] for k in "xyz"], expected - gravity, atol=1e-9)
    assert hn.check(model).degrees_of_freedom == freedoms


@pytest.mark.parametrize("dimensions", [2, 3])
def test_gears_reflect_inertia(dimensions):
    model = plane_model(dimensions)
    add_hinge(model, "in", ["ground", add_rod(model, "a", (-1, 0), (1, 0), mass=3)], (0, 0), effort=5, armature=0.5)
    add_hinge(model, "out", ["ground", add_rod(model, "b", (2, 0), (4, 0), mass=6)], (3, 0))
    model.add_constraint("mesh", "gear", between=["in", "out"], ratio=-2)
    result, acceleration = hn.simulate(model, 6), 5 / (1.5 + 4 * 2)
    np.testing.assert_allclose(result["out.position"], -acceleration * result["t"] ** 2, atol=1e-6)
    np.testing.assert_allclose(result["mesh.multiplier"], -4 * acceleration)


def test_a_wheel_rolls_down_a_slope_in_the_plane():
    model, normal = plane_model(), np.array([math.sin(0.4), math.cos(0.4)])
    model.add_body("wheel", mass=1, shape={"type": "sphere", "radius": 0.2}, position=0.2 * normal)
    model.add_constraint("road", "rolling", on="wheel", radius=0.2, normal=normal)
    assert hn.simulate(model, 1)["wheel.alphaz"][-1] == pytest.approx(-2 / 3 * G * math.sin(0.4) / 0.2)


def test_terminal_speed_in_wind():
    model = free_fall()
    model.add_force("air", "drag", on="ball", quadratic=0.5, wind=[3, 0])
    result = hn.simulate(model, 30)
    assert (result["ball.vx"][-1], result["ball.vy"][-1]) == pytest.approx((3, -math.sqrt(4 * G)))


def test_python_functions_act_like_expressions():
    def run(effort, equation):
        model = rod_pendulum(effort=effort)
        model.add_parameter("k", 3)
        model.add_particle("bead", mass=1, position=[1, 1])
        model.add_constraint("wire", equation=equation)
        return hn.simulate(model, 2)

    written = run("-k * sin(pivot.position) + t", "bead.y - bead.x^2")
    traced = run(lambda t, s: -s["k"] * np.sin(s["pivot.position"]) + t, lambda t, s: s["bead.y"] - s["bead.x"] ** 2)
    for name in ("tip.x", "bead.x", "wire.multiplier"):
        np.testing.assert_allclose(traced[name], written[name], atol=1e-9)


@pytest.mark.parametrize("effort", [lambda t, s: math.sin(t), lambda t, s: 1 if t > 1 else 0, lambda t, s: max(t, 1)])
def test_a_function_that_cannot_be_traced_is_refused(effort):
    with pytest.raises(hn.InputError, match=r"joints\.pivot\.effort.*can't be compiled"):
        hn.simulate(rod_pendulum(effort=effort), 1)


def test_assembly_is_the_move_of_least_mass_times_distance_squared():
    model = hn.Model(dimensions=2)
    model.add_particle("light", mass=1)
    model.add_particle("heavy", mass=3, position=[2, 0], velocity=[1, 1])
    model.add_joint("rod", "distance", between=["light", "heavy"], length=1)
    with pytest.warns(hn.HolonomWarning, match=r"light moved most, by 0\.75 m"):
        sim = hn.Simulator(model)
    assert [sim[name] for name in ("light.x", "heavy.x", "light.vx", "light.vy")] == pytest.approx([0.75, 1.75, 1, 0])


def test_assembly_finds_the_nearest_point_of_a_curve():
    model = free_fall()
    model.set("ball.position", [1, 0])
    model.add_constraint("wire", equation="ball.y - ball.x^2")
    with pytest.warns(hn.HolonomWarning, match="assembled"):
        x = hn.Simulator(model)["ball.x"]
    assert 2 * x**3 + x - 1 == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("dimensions", [2, 3])
def test_a_stated_position_carries_the_limb_rigidly(dimensions):
    model = rod_pendulum(dimensions, position=10.0)
    add_hinge(model, "elbow", [add_rod(model, "forearm", (1, 0), (2, 0)), "rod"], (1, 0))
    sim = hn.Simulator(model)
    assert (sim["pivot.position"], sim["elbow.position"], sim["forearm.x"]) == pytest.approx(
        (10, 0, 1.5 * math.cos(10))
    )
    sim["pivot.velocity"], sim["elbow.velocity"], sim["elbow.position"] = 1.0, 2.0, 0.5
    assert (sim["pivot.velocity"], sim["elbow.velocity"], sim["forearm.wz"]) == pytest.approx((1, 2, -1))
    assert sim["forearm.y"] == pytest.approx(math.sin(10) + 0.5 * math.sin(9.5))
    sim.step(3)
    sim.reset()
    assert (sim.t, sim["elbow.position"]) == pytest.approx((0, 0))


def test_a_massless_link_between_crossed_hinges_is_a_universal_joint():
    def swing(cross):
        model = hn.Model(gravity=[0, 0, -G])
        model.add_body("b", mass=1, inertia=[0.1, 0.2, 0.25], position=[0.3, 0.4, -0.5])
        if cross:
            model.add_body("cross", mass=0, inertia=0)
            model.add_joint("x", "revolute", between=["ground", "cross"], at=[0, 0, 0], axis=[1, 0, 0])
            model.add_joint("y", "revolute", between=["cross", "b"], at=[0, 0, 0], axis=[0, 1, 0])
        else:
            model.add_joint("y", "universal", between=["ground", "b"], at=[0, 0, 0], axes=[[1, 0, 0], [0, 1, 0]])
        result = hn.simulate(model, 2, tol=1e-10)
        return [result[name] for name in ("b.x", "b.wz", "y.fx", "y.tz")]

    np.testing.assert_allclose(swing(True), swing(False), atol=1e-7)


def test_a_slender_rod_on_a_ball_joint_swings_like_one_on_a_hinge():
    model = plane_model(3)
    model.add_joint("ball", "spherical", between=["ground", add_rod(model, "rod", (0, 0), (1, 0))], at=[0, 0, 0])
    with pytest.warns(hn.HolonomWarning, match="spin about their length"):
        assert hn.simulate(model, 6).period("rod.x") == pytest.approx(1.933335, abs=1e-6)


@pytest.mark.parametrize("rpy", [(0.3, -0.8, 2.5), (0.4, math.pi / 2, 0.1)])
def test_roll_pitch_and_yaw_give_the_rotation_back(rpy):
    def attitude(angles):
        model = hn.Model()
        model.add_body("b", mass=1, inertia=1, rpy=angles)
        sim = hn.Simulator(model)
        return [sim[f"b.{k}"] for k in ("roll", "pitch", "yaw")], np.array([sim[f"b.q{k}"] for k in "wxyz"])

    angles, quaternion = attitude(rpy)
    assert abs(attitude(angles)[1] @ quaternion) == pytest.approx(1, abs=1e-14)
