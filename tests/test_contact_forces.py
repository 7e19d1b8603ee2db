"""Each shape's own surface, and the forces, gaps and impulses of contact, against closed forms."""

import pickle

import numpy as np
import pytest
import trimesh

import holonom as hn
from holonom.parts.shapes.triangles import triangles_of

G = 9.81
STEPPED = {"method": "moreau-jean", "dt": 1e-3, "options": {"anticipate": 1}}
METHODS = {
    "events": ({"method": "event-driven"}, 1e-6),
    "events in joints": ({"method": "event-driven", "coordinates": "joint"}, 1e-6),
    "moreau": (STEPPED, 1e-4),
    "moreau in joints": (STEPPED | {"coordinates": "joint"}, 1e-4),
    "stewart": ({"method": "stewart-trinkle", "dt": 1e-3}, 1e-4),
    "anitescu": ({"method": "anitescu-potra", "dt": 1e-3}, 1e-4),
    "xpbd": ({"method": "xpbd", "dt": 1e-3}, 1e-2),
}


def place(dimensions, along, up):
    return [along, up] if dimensions == 2 else [along, 0, up]


def stack_on_a_slope(dimensions, slope=0.2):
    """A box on a box and a particle in the air. Gravity is tilted, and friction holds."""
    model = hn.Model(dimensions=dimensions, gravity=place(dimensions, G * np.sin(slope), -G * np.cos(slope)))
    model.add_plane("floor", normal=place(dimensions, 0, 1))
    for name, mass, width, height in (("low", 3, 0.4, 0.05), ("top", 1, 0.3, 0.15)):
        size = [width, 0.1] if dimensions == 2 else [width, 0.3, 0.1]
        model.add_body(name, mass=mass, shape={"type": "box", "size": size}, position=place(dimensions, 0, height))
    model.add_particle("fly", mass=1, radius=0.1, position=place(dimensions, 0, 30))
    pairs = {"base": ["floor", "low"], "upper": ["top", "low"], "air": ["fly", "floor"], "far": ["fly", "top"]}
    model.set_contact(friction=0.6, pairs=[{"name": name, "between": between} for name, between in pairs.items()])
    return model


@pytest.mark.parametrize("dimensions", [2, 3])
@pytest.mark.parametrize("method", METHODS)
def test_a_stack_on_a_slope_reports_each_force_and_gap(method, dimensions):
    settings, within = METHODS[method]
    result = hn.simulate(stack_on_a_slope(dimensions), 0.1, every=0.05, **settings)
    up = "xyz"[dimensions - 1]
    holding, lifting = -G * np.sin(0.2), G * np.cos(0.2)
    right = {"low.contact_fx": 3 * holding, f"low.contact_f{up}": 3 * lifting, f"top.contact_f{up}": lifting}
    right |= {"base.fx": 4 * holding, f"base.f{up}": 4 * lifting, "base.normal": 4 * lifting}
    right |= {"upper.fx": -holding, f"upper.f{up}": -lifting, "upper.normal": lifting}
    right |= {"air.normal": 0, "far.fx": 0, f"fly.contact_f{up}": 0}
    assert {name: result[name][-1] for name in right} == pytest.approx(right, rel=within)
    np.testing.assert_allclose([result["base.gap"], result["upper.gap"]], 0, atol=1e-5)
    np.testing.assert_allclose(result["air.gap"], result[f"fly.{up}"] - 0.1, atol=1e-9)
    np.testing.assert_allclose(result["far.gap"], result[f"fly.{up}"] - 0.3, atol=1e-5)


def pushed_ball(**pair):
    """A pendulum leans on a ball that is fixed to the ground."""
    model = hn.Model(dimensions=2, gravity=[0, -G])
    model.add_body("post", mass=1, shape={"type": "sphere", "radius": 0.1}, position=[0.4, -0.8])
    model.add_joint("foot", "fixed", between=["ground", "post"], at=[0.4, -0.8])
    model.add_body("bob", mass=2, shape={"type": "sphere", "radius": 0.1}, position=[0.6, -0.8])
    model.add_joint("pivot", "revolute", between=["ground", "bob"], at=[0, 0])
    model.set_contact(pairs=[{"between": ["post", "bob"], **pair}])
    return model


@pytest.mark.parametrize("coordinates", ["cartesian", "joint"])
def test_forces_reach_jointed_and_fixed_bodies_in_a_simulator_and_its_snapshots(coordinates, tmp_path):
    sim = hn.Simulator(pushed_ball(name="lean"), "event-driven", coordinates=coordinates)
    sim.advance(0.05)
    sim.snapshot().save(tmp_path / "s.npz")
    sim.reset()
    sim.restore(tmp_path / "s.npz")
    push = 2 * G * 0.6 / 0.8
    read = [sim[name] for name in ("lean.fx", "lean.normal", "bob.contact_fx", "post.contact_fx", "lean.gap")]
    assert read == pytest.approx([push, push, push, -push, 0], abs=1e-6)
    assert "lean.gap" in sim.columns


def test_a_pair_that_cannot_collide_still_has_its_gap():
    result = hn.simulate(pushed_ball(name="lean", collide=False), 0.5, every=0.05)
    np.testing.assert_allclose(
        result["lean.gap"], np.hypot(result["bob.x"] - 0.4, result["bob.y"] + 0.8) - 0.2, atol=1e-9
    )
    assert result["lean.gap"].min() < -0.05
    assert not result["lean.normal"].any()


def test_with_no_named_pair_the_force_on_a_body_is_recorded_only_on_request(tmp_path):
    model, push = pushed_ball(), 2 * G * 0.6 / 0.8
    result = pickle.loads(pickle.dumps(hn.simulate(model, 0.05)))
    assert not any("contact" in name for name in result.columns)
    model.set("bob.mass", 4)
    np.testing.assert_allclose(result["bob.contact_fx"], np.full(len(result["t"]), push))
    result.save(tmp_path / "r.npz")
    with pytest.raises(hn.InputError, match="Name it in the run's columns"):
        hn.load_result(tmp_path / "r.npz")["bob.contact_fx"]
    assert hn.simulate(model, 0.05, columns=["bob.contact_fx"])["bob.contact_fx"][-1] == pytest.approx(2 * push)
    assert hn.Simulator(model)["post.contact_fx"] == pytest.approx(-2 * push)
    falling = hn.Model(dimensions=2, gravity=[0, -G])
    falling.add_particle("stone", mass=1)
    assert not hn.simulate(falling, 0.1, columns=["stone.contact_fy"])["stone.contact_fy"].any()


@pytest.mark.parametrize("method", [name for name in METHODS if name != "stewart"])
def test_impulses_are_the_change_of_momentum(method, tmp_path):
    model = hn.Model(dimensions=2)
    ball = {"type": "sphere", "radius": 0.1, "restitution": 0.5}
    model.add_body("a", mass=2, shape=ball, velocity=[3, 0], restitution=0.1)
    model.add_body("b", mass=1, shape=ball, position=[0.3003, 0])
    model.set_contact(restitution=1)
    hn.simulate(model, 0.1, **METHODS[method][0]).save(tmp_path / "r.npz")
    result = hn.load_result(tmp_path / "r.npz")
    assert result["b.vx"][-1] == pytest.approx(3)
    assert result.contact_events["impulse"].sum() == pytest.approx(1.5 * 3 * 2 / 3)


def sled(**rear):
    model = hn.Model(dimensions=2, gravity=[0, -G])
    model.add_plane("floor", normal=[0, 1], friction=1)
    foot = {"type": "sphere", "radius": 0.02}
    feet = [foot | {"position": [0.2, 0], "friction": 0.6}, foot | {"position": [-0.2, 0], **rear}]
    solid = {"mass": 3, "inertia": 0.1, "position": [0, 0.02], "velocity": [2, 0]}
    model.add_body("sled", shape=feet, friction=0.1, **solid)
    model.set_contact(pairs=[{"name": "track", "between": ["floor", "sled"], "restitution": 0}])
    return model


def test_a_sweep_varies_the_friction_of_one_shape():
    rear = np.array([0.0, 0.2, 0.4])
    found = hn.sweep(sled(friction=0.3), {"sled.shape.1.friction": rear}, 0.1, columns=["track.fx"], workers=1)
    share = (0.2 + 0.02 * rear) / (0.4 + 0.02 * (rear - 0.6))
    np.testing.assert_allclose(found["track.fx"][:, -1], -3 * G * (0.6 * share + rear * (1 - share)), rtol=1e-6)


def test_a_shape_that_does_not_collide_still_weighs():
    model = sled(collide=False)
    model.update("bodies", "sled", {"inertia": None, "velocity": None})
    assert hn.simulate(model, 0.1)["sled.angle"][-1] > 0.1
    model.set("sled.collide", False)
    model.set("sled.shape.0.collide", True)
    model.set("sled.shape.1.collide", True)
    assert hn.simulate(model, 0.1)["track.normal"][-1] == pytest.approx(3 * G)


@pytest.mark.parametrize(
    ("pair", "cause"),
    [
        ({"name": "bob"}, "taken"),
        ({"name": "energy"}, "reserved"),
        ({"name": "self", "between": ["bob", "bob"]}, "two different"),
    ],
)
def test_a_bad_named_pair_is_refused(pair, cause):
    with pytest.raises(hn.InputError, match=cause):
        hn.check(pushed_ball(**pair))


def test_the_gap_to_a_height_field_is_the_distance_to_its_nearest_triangle():
    heights = np.random.default_rng(0).uniform(0, 0.3, (30, 30))
    model = hn.Model()
    model.add_body("hill", mass=1, shape={"type": "heightfield", "heights": heights, "size": [3, 3]})
    model.add_joint("base", "fixed", between=["ground", "hill"])
    model.add_body("ball", mass=1, shape={"type": "sphere", "radius": 0.05}, position=[0, 0, 0.4], velocity=[3, 1, 2])
    model.set_contact(pairs=[{"name": "clear", "between": ["hill", "ball"]}])
    result = hn.simulate(model, 1, every=0.05, **STEPPED)
    vertices, faces = triangles_of(model.bodies["hill"].shape[0].geometry(3, lambda value: value))
    centers = np.column_stack([result[f"ball.{axis}"] for axis in "xyz"])
    _, distances, _ = trimesh.proximity.closest_point_naive(trimesh.Trimesh(vertices, faces), centers)
    np.testing.assert_allclose(result["clear.gap"], distances - 0.05, atol=1e-9)


@pytest.mark.parametrize("method", ["events", "events in joints", "moreau", "moreau in joints"])
def test_four_legs_share_a_load_as_equal_springs_would(method):
    model = hn.Model(gravity=[0, 0, -G])
    corners = {f"pad{k}": (x, y) for k, (x, y) in enumerate([(1, 1), (1, -1), (-1, 1), (-1, -1)])}
    for name, (x, y) in corners.items():
        shape = {"type": "box", "size": [0.2, 0.2, 0.2], "position": [x, y, -0.2]}
        model.add_body(name, mass=1, shape=shape)
        model.add_joint(name, "fixed", between=["ground", name])
    legs = [{"type": "sphere", "radius": 0.1, "position": [x, y, 0]} for x, y in corners.values()]
    model.add_body("table", mass=4, inertia=[2, 2, 4], shape=legs)
    model.set_contact(friction=0.5, pairs=[{"name": f"{name} load", "between": [name, "table"]} for name in corners])
    result = hn.simulate(model, 0.1, **METHODS[method][0])
    np.testing.assert_allclose([result[f"{name} load.normal"] for name in corners], G, rtol=1e-5)
    np.testing.assert_allclose([result[f"{name} load.fx"] for name in corners], 0, atol=1e-5)
