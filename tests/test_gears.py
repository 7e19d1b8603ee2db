"""Spur gears, their tooth forces, and backlash."""

import numpy as np
import pytest
from mechanisms import add_hinge
from numpy.testing import assert_allclose

import holonom as hn
from holonom.assembly.model import assemble_model

PRESSURE = np.radians(20)


def pair(dimensions=2, **mesh):
    model = hn.Model(dimensions=dimensions)
    model.add_body("pinion", mass=0.5, inertia=0.001)
    model.add_body("wheel", mass=4, inertia=0.04, position=[0.12, 0.09, 0][:dimensions])
    add_hinge(model, "input", ["ground", "pinion"], (0, 0), effort="2 * cos(5 * t)")
    add_hinge(model, "output", ["ground", "wheel"], (0.12, 0.09))
    model.add_constraint("mesh", "gear", between=["input", "output"], **({"radii": [0.03, 0.12]} | mesh))
    return model


def force_on_wheel(torque):
    along = -torque / 0.12
    return np.outer([-0.6, 0.8], along) + np.outer([0.8, 0.6], abs(along) * np.tan(PRESSURE))


def test_the_teeth_part_the_shafts_whichever_flank_bears():
    result = hn.simulate(pair(), 1.2, tol=1e-10)
    torque = -0.01 * 2 * np.cos(5 * result["t"]) / (0.001 + 0.04 / 16)
    assert_allclose(result["mesh.multiplier"], torque, atol=1e-9)
    assert_allclose(result["mesh.force"], abs(torque) / 0.12 / np.cos(PRESSURE), atol=1e-8)
    assert_allclose([result["input.fx"], result["input.fy"]], force_on_wheel(torque), atol=1e-8)
    assert_allclose([result["output.fx"], result["output.fy"]], -force_on_wheel(torque), atol=1e-8)


def test_an_overhung_gear_tilts_its_bearings_whichever_way_their_axes_point():
    model = pair(3)
    model.update("joints", "input", {"effort": 2.0})
    model.update("joints", "output", {"at": [0.12, 0.09, 0.1], "axis": [0, 0, -1]})
    pose = hn.equilibrium(model, hold="output")
    force = np.append(force_on_wheel(np.array([-8.0])), 0)
    assert pose["output.effort"] == pytest.approx(-8)
    assert_allclose([pose[f"output.f{k}"] for k in "xyz"], -force, atol=1e-9)
    for joint in ("input", "output"):
        assert_allclose([pose[f"{joint}.t{k}"] for k in "xy"], np.cross([0, 0, 0.05], force)[:2], atol=1e-9)


def planetary(planets):
    model = hn.Model(dimensions=2)
    model.add_force("drive", "torque", on="sun", value=0.5)
    model.add_body("carrier", mass=2, inertia=0.05)
    model.add_body("sun", mass=0.5, inertia=0.002)
    add_hinge(model, "rim", ["carrier", "ground"], (0, 0))
    add_hinge(model, "hub", ["carrier", "sun"], (0, 0))
    for k in range(planets):
        at = 0.06 * np.array([np.cos(2 * np.pi * k / planets), np.sin(2 * np.pi * k / planets)])
        add_hinge(model, f"pin{k}", ["carrier", model.add_body(f"planet{k}", mass=0.4, inertia=0.001, position=at)], at)
        model.add_constraint(f"inner{k}", "gear", between=["hub", f"pin{k}"], radii=[0.03, 0.03])
        outer = {"between": [f"pin{k}", "rim"], "radii": [0.03, 0.09]}
        outer = {key: value[:: (-1) ** k] for key, value in outer.items()}
        model.add_constraint(f"outer{k}", "gear", internal=True, **outer)
    return model


@pytest.mark.parametrize("planets", [1, 2])
def test_a_planetary_set_follows_willis_and_loads_its_pins(planets):
    result = hn.simulate(planetary(planets), 0.5, tol=1e-10)
    t, alpha = result["t"], 0.5 / (0.002 + (0.05 + planets * 0.4 * 0.06**2) / 16 + planets * 0.001 / 4)
    speeds = [result["sun.wz"], result["carrier.wz"], result["planet0.wz"]]
    assert_allclose(speeds, np.outer([1, 1 / 4, -1 / 2], alpha * t), atol=1e-7)
    for k in range(planets):
        # Planets share the load in a way that rigid teeth leave open, so each is checked by its own balance.
        inner, outer = (result[f"{mesh}{k}.force"] * np.cos(PRESSURE) for mesh in ("inner", "outer"))
        assert_allclose(inner - outer, 0.001 * alpha / 2 / 0.03, atol=1e-7)
        radial = -0.4 * 0.06 * (alpha * t / 4) ** 2 - (inner - outer) * np.tan(PRESSURE)
        load = (radial + 1j * (0.4 * 0.06 * alpha / 4 - inner - outer)) * np.exp(1j * (alpha * t**2 / 8 + np.pi * k))
        assert_allclose(result[f"pin{k}.fx"] + 1j * result[f"pin{k}.fy"], load, atol=1e-6)
    whole = sum(result[f"inner{k}.force"] for k in range(planets)) * np.cos(PRESSURE)
    assert_allclose(whole, (0.5 - 0.002 * alpha) / 0.03, atol=1e-7)


@pytest.fixture(scope="module")
def loose():
    model = pair(backlash=0.02, restitution=0.7)
    model.update("joints", "input", {"effort": None, "velocity": 8})
    return model


@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [
        ({"tol": 1e-9}, 1e-9),
        ({"dt": 1e-5, "method": "moreau-jean", "coordinates": "cartesian"}, 2e-4),
        ({"dt": 1e-5, "method": "moreau-jean", "coordinates": "joint", "options": {"theta": 0.5}}, 2e-4),
    ],
    ids=str,
)
def test_teeth_rattle_across_their_backlash_by_newtons_law(loose, settings, tolerance):
    result = hn.simulate(loose, 0.1, **settings)
    blows = np.arange(6)
    times = np.cumsum([0, 0.01 / 2, *(0.02 / (2 * 0.7 ** blows[1:]))])
    assert_allclose(result["mesh.play"], np.interp(result["t"], times, [0, *(0.01 * (-1.0) ** blows)]), atol=tolerance)
    assert_allclose(0.001 * result["input.velocity"] - 0.01 * result["output.velocity"], 0.008, atol=1e-12)


def test_a_load_takes_up_the_backlash_and_loads_the_bearings():
    model = pair(backlash=0.02)
    pose = hn.equilibrium(model, hold="output")
    assert_allclose([pose["mesh.play"], pose["input.position"], pose["mesh.multiplier"]], [0.01, 0.04, -8])
    assert_allclose([pose["input.fx"], pose["input.fy"]], force_on_wheel(np.array([-8.0])).ravel())


def test_the_user_is_told_where_backlash_uncouples_the_joints(loose):
    with pytest.warns(UserWarning, match="constraints.mesh: input and output are not coupled in the linear model"):
        hn.linearize(loose)


def test_a_stated_position_takes_the_other_gear_along_once_it_passes_the_backlash(loose):
    runs = hn.sweep(loose, {"input.position": [0.02, 1, -7]}, 0.01, tol=1e-9, columns=["output.position"], workers=1)
    assert_allclose(runs["output.position"][:, 0], [0, -0.25, 1.75], atol=1e-9)
    sim = hn.Simulator(loose, tol=1e-9)
    sim["output.position"] = 0.5
    assert (sim["input.position"], sim["input.velocity"]) == pytest.approx((-2, 8))
    model = loose.copy()
    model.set("input.position", 1)
    model.set("output.position", -0.245)
    assert hn.Simulator(model, tol=1e-9)["mesh.play"] == pytest.approx(0.005)
    model.set("output.position", 0)
    with pytest.raises(hn.InputError, match=r"constraints.mesh: the stated positions lie beyond the free play"):
        hn.Simulator(model)


def test_a_sweep_takes_a_gear_along_as_a_single_run_does(loose):
    model = loose.copy()
    model.update("joints", "input", {"velocity": None, "motion": "phase + t"})
    model.add_parameter("phase", 0)
    runs = hn.sweep(model, {"phase": [0, 1]}, 0.01, tol=1e-9, columns=["output.position"], workers=1)
    assert_allclose(runs["output.position"][:, 0], [0, -0.25], atol=1e-9)


def test_the_plays_of_a_train_share_what_its_stated_ends_leave():
    model = pair(backlash=0.02)
    model.add_body("last", mass=1, inertia=0.01, position=[1, 0])
    add_hinge(model, "end", ["ground", "last"], (1, 0), position=-0.475)
    model.add_constraint("belt", "gear", between=["output", "end"], ratio=2, backlash=0.02)
    model.set("input.position", 1)
    assembled = assemble_model(model)
    assert_allclose(assembled.read(["mesh.play", "belt.play"], assembled.start), 0.025 / 3)
    model.set("end.position", -0.469)
    with pytest.raises(hn.InputError, match="beyond the free play"):
        assemble_model(model)


def test_setting_a_position_leaves_teeth_that_have_sunk_in(loose):
    sim = hn.Simulator(loose, "moreau-jean", dt=1e-3, coordinates="cartesian")
    sim.q = [0.041, 0]
    sim["input.position"] = 0.0405
    assert sim["output.position"] == pytest.approx(0)


def test_kinematics_take_gears_with_backlash_as_in_mesh(loose):
    assert_allclose(hn.travel(loose, "input", positions=[0, 2])["output.position"], [0, -0.5], atol=1e-12)
    assert_allclose(hn.jacobian(loose, "output.position", ["input"]), [[-0.25]])
    assert hn.inverse_kinematics(loose, {"output.position": 1})["input.position"] == pytest.approx(-4)


def test_computed_torque_knows_the_load_beyond_a_backlash():
    model = pair(backlash=1e-4)
    model.set("input.effort", None)
    model.add_controller("servo", hn.computed_torque(model, {"input": 1}, frequency=2), "input")
    assert hn.simulate(model, 1)["input.position"][-1] == pytest.approx(1 - 3 * np.exp(-2), abs=1e-3)


def test_sizing_says_that_it_leaves_out_the_blows_of_the_teeth():
    sizing = hn.size(pair(backlash=0.02), "input", motion="1 - cos(5 * t)", until=0.2)
    assert any("The run has impacts, the first of mesh at t = 0.0568" in note for note in sizing.notes)


def test_a_sweep_fails_the_runs_whose_gears_do_not_mesh():
    with pytest.warns(UserWarning, match="1 of 2 runs failed"):
        runs = hn.sweep(pair(), {"mesh.radii.0": [0.03, 0.05]}, 0.1, columns=["input.position"], workers=1)
    assert "axes 0.17 m apart" in runs.failures[1]


def test_methods_that_cannot_take_backlash_refuse_it_by_name(loose):
    with pytest.raises(hn.InputError, match=r"rk4 can't honour contact: constraints.mesh.backlash"):
        hn.simulate(loose, 0.1, method="rk4", dt=1e-3)
    with pytest.raises(hn.InputError, match=r"can't honour restitution: constraints.mesh"):
        hn.simulate(loose, 0.1, method="stewart-trinkle", dt=1e-3)


@pytest.mark.parametrize(
    ("mesh", "message"),
    [
        ({"radii": [0.03, 0.1]}, r"axes 0.13 m apart, but those of input and output are 0.15"),
        ({"internal": True}, r"axes 0.09 m apart"),
        ({"ratio": 2}, r"has both ratio and radii"),
        ({"radii": None}, r"ratio is missing"),
        ({"radii": None, "ratio": 2, "internal": True}, r"mesh.internal: is for spur gears"),
        ({"pressure_angle": 20}, r'"20 deg"'),
        ({"backlash": "0.1 mm"}, r"mesh.backlash: is in rad"),
        ({"restitution": 0.5}, r"only across a backlash"),
    ],
)
def test_gears_that_cannot_mesh_are_refused(mesh, message):
    with pytest.raises(hn.InputError, match=message):
        hn.check(pair(**mesh))
