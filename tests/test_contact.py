"""Contact, friction and stops: faults that people meet in other simulators, and every pair of shapes."""

import itertools
import math
import sys

import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from mechanisms import G, add_hinge, add_rod, four_bar, free_fall, parallelogram, plane_model, rod_pendulum

import holonom as hn

CUBE = {"type": "box", "size": [0.1] * 3}
STEPPERS = ["moreau-jean", "anitescu-potra", "stewart-trinkle", "xpbd", "pbd"]


def on_floor(dimensions=3, gravity=None, **contact):
    model = hn.Model(dimensions=dimensions, gravity=[0, 0, -G][3 - dimensions :] if gravity is None else gravity)
    model.set_contact(**contact)
    model.add_plane("floor", normal=[0, 0, 1][3 - dimensions :])
    return model


def drop(height, restitution):
    model = on_floor(restitution=restitution)
    model.add_particle("ball", mass=1, radius=0.1, position=[0, 0, height + 0.1])
    return model


def test_no_impact_is_missed_on_the_way_to_rest():
    result = hn.simulate(drop(1, 0.5), 3)
    times = result.contact_events["t"]
    assert (times[0], times[-1]) == pytest.approx((0.451524, 1.354571), abs=2e-5)
    assert (result.summary.steps < 100, set(result.contact_events["second"])) == (True, {"ball"})
    assert (result["floor.fz"][-1], result.summary.impact_work) == pytest.approx((G, -G))


@pytest.mark.parametrize(("height", "restitution"), list(itertools.product([0.1, 1, 10], [0.5, 0.9, 1])))
def test_a_bounce_does_not_depend_on_the_height(height, restitution):
    model = drop(height, restitution)
    model.add_event("apex", when="ball.vz", direction=-1)
    apexes = hn.simulate(model, 8 * math.sqrt(2 * height / G)).events["apex"]["ball.z"][:3] - 0.1
    np.testing.assert_allclose(apexes, height * restitution ** (2 * np.arange(1, 4)), rtol=1e-9)


@pytest.mark.parametrize("method", ["auto", "moreau-jean"])
@pytest.mark.parametrize("heading", [0, 0.4, 0.785, 2.5])
def test_friction_does_not_depend_on_the_heading(heading, method):
    model = on_floor(gravity=[G / 2 * math.cos(heading), G / 2 * math.sin(heading), -G * 0.75**0.5], friction=0.5)
    model.add_body("box", mass=1, shape=CUBE, position=[0, 0, 0.05])
    result = hn.simulate(model, 1, method=method, dt=None if method == "auto" else 1e-3)
    assert math.hypot(result["box.vx"][-1], result["box.vy"][-1]) == pytest.approx(0.657145, abs=1e-6)
    np.testing.assert_allclose(result["box.z"], 0.05, atol=1e-9)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_stop_does_not_give_way(sign):
    model = hn.Model()
    model.add_body("rotor", mass=1, inertia=0.01)
    model.add_joint(
        "j", "revolute", between=["ground", "rotor"], axis=[0, sign, sign], effort=10 * sign, limits=[-1, 1]
    )
    assert hn.simulate(model, 1)["j.position"][-1] == pytest.approx(sign, abs=1e-9)


@pytest.mark.parametrize(("masses", "tilt", "most"), [([1] * 20, 0, 2e-5), ([1, 1000], 0, 1e-6), ([1], 20, 1e-9)])
def test_what_should_stand_still_does(masses, tilt, most):
    model = on_floor(gravity=[G * math.sin(math.radians(tilt)), 0, -G * math.cos(math.radians(tilt))], friction=0.5)
    top = [model.add_body(f"b{i}", mass=m, shape=CUBE, position=[0, 0, 0.05 + 0.1 * i]) for i, m in enumerate(masses)][
        -1
    ]
    result = hn.simulate(model, 10, every=0.1, columns=[f"{top}.{axis}" for axis in "xyz"])
    assert np.linalg.norm([np.ptp(result[name]) for name in result.columns[1:]]) < most


@pytest.mark.filterwarnings("ignore:.*energy balance")
@pytest.mark.parametrize("method", ["event-driven", *STEPPERS])
@pytest.mark.parametrize("dimensions", [2, 3])
def test_a_box_slides_to_a_stop(dimensions, method):
    model, zero = on_floor(dimensions, friction=0.5), [0] * (dimensions - 2)
    shape = {"type": "box", "size": [0.3] * (dimensions - 1) + [0.1]}
    model.add_body("box", mass=1, shape=shape, position=[0, *zero, 0.05], velocity=[2, *zero, 0])
    result = hn.simulate(model, 1, method=method, dt=None if method == "event-driven" else 1e-3)
    assert result["box.x"][-1] == pytest.approx(0.407747, abs=1e-6 if method == "event-driven" else 3e-3)
    assert result.summary.friction_work == pytest.approx(-2, rel=1e-2)


@pytest.mark.filterwarnings("ignore:.*energy balance")
@pytest.mark.parametrize("method", ["event-driven", *STEPPERS])
def test_dry_friction_in_a_joint(method):
    model = plane_model()
    add_hinge(
        model,
        "j",
        ["ground", add_rod(model, "rotor", (-1, 0), (1, 0), mass=3)],
        (0, 0),
        velocity=4,
        friction=2,
        effort=1,
    )
    result = hn.simulate(model, 5, method=method, dt=None if method == "event-driven" else 2e-4)
    assert (result["j.position"][-1], result["j.velocity"][-1], result["j.tz"][-1]) == pytest.approx(
        (8, 0, 0), abs=1e-2
    )


@pytest.mark.parametrize(("grip", "across"), [(False, 1), (True, 0)])
@pytest.mark.parametrize("dt", [None, 1e-4])
def test_a_rope_that_snaps_taut(grip, across, dt):
    model = hn.Model()
    model.add_particle("bob", mass=1, position=[0.6, 0, 0], velocity=[0, 0, 2])
    model.add_joint("rope", "rope", between=["ground", "bob"], max_length=1, grip=grip)
    assert hn.simulate(model, 1, dt=dt)["energy.kinetic"][-1] == pytest.approx(across * 1.2**2 / 2, abs=2e-3)


@pytest.mark.parametrize("dt", [None, 1e-3])
def test_a_loop_stays_closed_as_it_lands(dt):
    model = parallelogram()
    model.add_plane("floor", normal=[0, 1], point=[0, -0.8])
    result = hn.simulate(model, 2, dt=dt)
    assert result["drift.position"].max() < 1e-9
    assert (result["pin.y"][-1], result["floor.fy"][-1]) == pytest.approx((-0.8, 2 * G), abs=1e-5)


LYING = [math.pi / 2, 0, 0.3]
SHAPES = {
    "sphere": ({"type": "sphere", "radius": 0.1}, None, 0.1),
    "box": ({"type": "box", "size": [0.3, 0.25, 0.2]}, [0, 0, 0.2], 0.1),
    "capsule": ({"type": "capsule", "radius": 0.1, "length": 0.4}, LYING, 0.1),
    "lying cylinder": ({"type": "cylinder", "radius": 0.1, "length": 0.4}, LYING, 0.1),
    "standing cylinder": ({"type": "cylinder", "radius": 0.15, "length": 0.2}, None, 0.1),
    "mesh": ({"type": "mesh"}, None, 0.1),
    "rod": ({"type": "rod", "length": 0.5}, [0, 0, 0.5], 0.0),
}


@pytest.mark.parametrize(("lower", "upper"), list(itertools.combinations_with_replacement(SHAPES, 2)))
def test_every_pair_meets_at_its_surface(lower, upper, tmp_path):
    """The upper one falls along a slider onto the lower one, which is fixed and turned across it."""
    trimesh.creation.cylinder(0.15, 0.2, 7).export(tmp_path / "m.stl")
    model = hn.Model(gravity=[0, 0, -G])
    model.set_contact(friction=0.3)
    for name, kind, z, turn in (("lower", lower, 0, 1.1), ("upper", upper, 0.4, 0)):
        shape, rpy, _ = SHAPES[kind]
        shape = shape | ({"file": str(tmp_path / "m.stl")} if kind == "mesh" else {})
        model.add_body(name, mass=1, inertia=0.01, shape=shape, position=[0, 0, z], rpy=np.add(rpy or 0, [0, 0, turn]))
    model.add_joint("mount", "fixed", between=["ground", "lower"])
    model.add_joint("slide", "prismatic", between=["ground", "upper"], at=[0, 0, 0.4], axis=[0, 0, 1])
    for dt in (None, 1e-3):
        result = hn.simulate(model, 0.5, every=0.1, dt=dt, columns=["upper.z", "mount.fz"])
        assert result["upper.z"][-1] == pytest.approx(SHAPES[lower][2] + SHAPES[upper][2], abs=2e-5)
        assert result["mount.fz"][-1] == pytest.approx(2 * G, rel=0.05)


def test_a_cylinder_rolls_on_a_box_as_on_a_plane():
    model = hn.Model(gravity=[3, 0, -G])
    model.set_contact(friction=0.5)
    model.add_body("table", mass=1, shape={"type": "box", "size": [6, 2, 0.2]}, position=[0, 0, -0.1])
    model.add_joint("mount", "fixed", between=["ground", "table"], at=[0, 0, -0.1])
    model.add_body("roller", mass=1, shape=SHAPES["lying cylinder"][0], position=[0, 0, 0.1], rpy=[math.pi / 2, 0, 0])
    result = hn.simulate(model, 1, dt=1e-3)
    assert (result["roller.x"][-1], np.ptp(result["roller.z"])) == pytest.approx((1, 0), abs=1e-5)


@pytest.mark.parametrize("dt", [None, 0.01])
def test_a_fast_small_body_does_not_tunnel(dt):
    model = hn.Model()
    model.set_contact()
    model.add_body("sheet", mass=1, shape={"type": "box", "size": [0.002, 1, 1]}, position=[3.3, 0, 0])
    model.add_particle("bullet", mass=0.01, radius=0.002, velocity=[500, 0, 0])
    result = hn.simulate(model, 0.1, dt=dt)
    assert result["bullet.vx"][-1] == pytest.approx(5 / 1.01)


def test_pairs_can_be_filtered_and_given_coefficients():
    def rebound(**pair):
        model = drop(1, 0.5)
        model.set_contact(pairs=[{"between": ["floor", "ball"], **pair}])
        return hn.simulate(model, 0.5)["energy.total"][-1] / G - 0.1

    assert (rebound(collide=False), rebound(restitution=0.9)) == pytest.approx((1, 0.81))


def test_without_the_extra_a_concave_mesh_is_its_hull_and_the_user_is_told(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "coacd", None)
    trimesh.creation.annulus(0.05, 0.1, 0.04, 12).export(tmp_path / "ring.stl")
    model = on_floor()
    model.add_body("ring", mass=1, shape={"type": "mesh", "file": str(tmp_path / "ring.stl")}, position=[0, 0, 0.02])
    with pytest.warns(hn.HolonomWarning, match=r"convex hulls: ring.*holonom\[concave\]"):
        assert hn.simulate(model, 0.1)["floor.fz"][-1] == pytest.approx(G)


def test_newtons_cradle_passes_the_swing_on():
    result = hn.simulate(hn.load("newtons-cradle"), 0.46)
    assert result["ball4.y"].max() == pytest.approx(result["ball0.y"][0], abs=2e-4)
    assert abs(result["ball0.x"][-1]) < 1e-4


def test_crowding_events_are_handed_over_with_a_note():
    model = free_fall()
    model.add_plane("floor", normal=[0, 1], point=[0, 1 - 1e-3])
    model.set_contact(restitution=0.999)
    model.add_body("ruler", mass=1, inertia=1, position=[5, 5])
    with pytest.warns(hn.HolonomWarning, match="Time-stepping took over"):
        result = hn.simulate(model, 40, columns=["ball.y"])
    assert result["ball.y"][-1] == pytest.approx(1 - 1e-3, abs=1e-7)


def test_a_bounce_with_friction_that_gains_energy_is_reported():
    model = on_floor(2, gravity=[0, 0], friction=0.6, restitution=1)
    model.add_body("rod", mass=1, shape={"type": "rod", "length": 1}, position=[0, 0.4], angle=0.8, velocity=[0.2, -1])
    with pytest.warns(hn.HolonomWarning, match="Contact gave the mechanism"):
        assert hn.simulate(model, 0.1).summary.energy_change > 0


@pytest.mark.filterwarnings("ignore::holonom.HolonomWarning")
@settings(max_examples=12)
@given(st.integers(0, 10**6), st.sampled_from([2, 3]), st.booleans(), st.sampled_from([None, 1e-3]))
def test_random_scenes_gain_no_energy(seed, dimensions, rough, dt):
    rng = np.random.default_rng(seed)
    model = on_floor(dimensions, **({"friction": 0.6} if rough else {"restitution": 0.6}))
    shapes = [{"type": "box", "size": [0.2, 0.15, 0.1][:dimensions]}, {"type": "sphere", "radius": 0.08}]
    shapes += [{"type": kind, "radius": 0.06, "length": 0.12} for kind in ("capsule", "cylinder")]
    for i in range(4):
        turn = {"angle": rng.uniform(0, 6)} if dimensions == 2 else {"rpy": rng.uniform(0, 6, 3)}
        position = [*rng.uniform(-0.05, 0.05, dimensions - 1), 0.2 + 0.3 * i]
        model.add_body(f"b{i}", mass=rng.uniform(0.5, 5), shape=shapes[rng.integers(4)], position=position, **turn)
    result = hn.simulate(model, 1, every=0.01, dt=dt, columns=["energy.total"])
    energy = result["energy.total"]
    assert (energy - np.minimum.accumulate(energy)).max() < 2e-3 * energy[0]
    assert result.summary.overlap < 1e-3


def test_compare_across_contact_methods():
    rows = hn.compare(
        rod_pendulum(limits=[-1, 1], restitution=0.5), "moreau-jean,anitescu-potra,rk4", until=1, dt=[1e-3, 1e-4]
    ).rows
    assert [row.error < 3e-3 for row in rows[1:4:2]] == [True, True]
    assert "limit" in rows[-1].failure


@pytest.mark.parametrize("method", ["event-driven", "moreau-jean", "stewart-trinkle", "anitescu-potra"])
@pytest.mark.parametrize("dimensions", [2, 3])
def test_a_loop_falls_on_a_plane_alike_in_both_formulations(method, dimensions):
    model = four_bar((0.6, 0.8), (1.8, 0.6), dimensions)
    model.set("D.limits", [-1.5, 0.5])
    model.add_plane("floor", normal=[0, 1, 0][:dimensions], point=[0, -0.2, 0][:dimensions], friction=0.3)
    model.set_contact(friction=0.3)
    keys = {"method": method, "until": 1, "every": 0.1, "dt": None if method == "event-driven" else 1e-4}
    joint, cartesian = (hn.simulate(model, coordinates=form, **keys) for form in ("joint", "cartesian"))
    assert joint.summary.coordinates == "joint" and joint.summary.impact_work < -0.1
    assert joint.summary.position_drift < 1e-9
    # Friction leaves open how the floor and the pivots share the weight.
    assert sum(joint[f"{name}.fy"][-1] for name in ("floor", "A", "D")) == pytest.approx(3 * G, rel=1e-4)
    for name in ("A.position", "pin.y", "energy.total"):
        scale = (1e-6 if method == "event-driven" else 1e-2) * (1 + abs(cartesian[name]).max())
        assert joint[name][-1] == pytest.approx(cartesian[name][-1], abs=scale)


@pytest.mark.filterwarnings("ignore::holonom.HolonomWarning")
def test_a_free_robot_stands_alike_in_both_formulations():
    runs = [hn.simulate(hn.load("legged-robot"), 0.5, coordinates=form) for form in ("joint", "cartesian")]
    assert runs[0].summary.coordinates == "joint"
    for name in (name for name in runs[0] if name.endswith((".z", ".position"))):
        assert runs[0][name][-1] == pytest.approx(runs[1][name][-1], abs=1e-3)


def test_an_irregular_hull_rests_on_a_table_on_its_lowest_corners(tmp_path):
    import trimesh

    points = np.random.default_rng(0).normal(size=(150, 3))
    stone = trimesh.convex.convex_hull(points / np.linalg.norm(points, axis=1, keepdims=True) * [0.1, 0.08, 0.03])
    stone.export(tmp_path / "stone.stl")
    model = hn.Model(gravity=[0, 0, -9.81])
    model.add_body("table", mass=1, shape={"type": "box", "size": [2, 2, 0.1]}, position=[0, 0, -0.05])
    model.add_joint("legs", "fixed", between=["ground", "table"], at=[0, 0, 0])
    model.add_body(
        "stone",
        mass=1,
        shape={"type": "mesh", "file": str(tmp_path / "stone.stl")},
        position=[0, 0, 0.08],
        rpy=[0.4, 0.3, 0],
    )
    model.set_contact(friction=0.5)
    summary = hn.simulate(model, 0.8, dt=5e-4, columns=[]).summary
    assert summary.overlap < 1e-4 and summary.impact_work < 0


@pytest.mark.parametrize("keys", [{}, {"dt": 1e-4}, {"dt": 1e-4, "method": "moreau-jean", "coordinates": "joint"}])
def test_the_work_of_a_driven_paddle_is_in_the_energy_balance(keys):
    model = hn.Model(dimensions=2)
    model.add_body("paddle", mass=1, shape={"type": "box", "size": [0.1, 1]})
    model.add_joint("rail", "prismatic", between=["ground", "paddle"], axis=[1, 0], motion="t + t^2")
    model.add_particle("ball", mass=2, radius=0.05, position=[0.2, 0])
    model.set_contact()
    result = hn.simulate(model, 0.5, **keys)
    assert result["ball.vx"][-1] == pytest.approx(2, abs=1e-3)
    assert result.summary.energy_error < 1e-3 * result.summary.energy_scale


def test_a_motor_that_presses_on_a_stop_does_no_work():
    result = hn.simulate(rod_pendulum(limits=[-1, 0], effort=50), 1, dt=1e-3)
    assert result.summary.drive_work == pytest.approx(0, abs=1e-9)
