"""Round and finely meshed shapes in motion, against closed forms."""

from contextlib import nullcontext

import numpy as np
import pytest
import trimesh
from test_convex import Cone, Pillow

import holonom as hn

G = 9.81
BOTH = pytest.mark.parametrize("settings", [{}, {"dt": 1e-3}], ids=["events", "steps"])
LYING = [np.pi / 2, 0, 0]
FLOORS = {
    "box": {"type": "box", "size": [10, 1, 0.1], "position": [0, 0, -0.05]},
    "cylinder": {"type": "cylinder", "radius": 5, "length": 0.1, "position": [1, 0, -0.05]},
    "terrain": {"type": "heightfield", "heights": np.zeros((9, 9)).tolist(), "size": [1, 1]},
}


def model_on(floor, friction=0.8):
    """`floor` is a fixed shape, or None for a plane."""
    model = hn.Model(gravity=[0, 0, -G])
    model.set_contact(friction=friction)
    if floor is None:
        model.add_plane("floor", normal=[0, 0, 1])
    else:
        model.add_body("floor", mass=1, inertia=[1, 1, 1], shape=floor)
        model.add_joint("base", "fixed", between=["ground", "floor"])
    return model


@BOTH
def test_a_cup_stands_on_a_round_table_even_over_its_rim(settings):
    for x in (0.3, 0.49):
        model = model_on({"type": "cylinder", "radius": 0.5, "length": 0.04, "position": [0, 0, 0.73]})
        cup = {"type": "cylinder", "radius": 0.04, "length": 0.1}
        model.add_body("cup", mass=0.3, shape=cup, position=[x, 0, 0.8])
        result = hn.simulate(model, 0.5, **settings)
        assert max(abs(result["cup.z"] - 0.8).max(), abs(result["cup.x"] - x).max()) < 1e-6


@BOTH
@pytest.mark.parametrize("floor", ["box", "cylinder"])
def test_a_wheel_rolls_on_a_solid_as_on_a_plane(floor, settings):
    model, wheel = model_on(FLOORS[floor]), {"type": "cylinder", "radius": 0.03, "length": 0.03, "rpy": LYING}
    rolling = {"velocity": [4, 0, 0], "angular_velocity": [0, 4 / 0.03, 0]}
    model.add_body("wheel", mass=0.2, shape=wheel, position=[0, 0, 0.03], **rolling)
    result = hn.simulate(model, 0.3, **settings)
    assert abs(result["wheel.vx"] - 4).max() < 1e-4 and abs(result["wheel.z"] - 0.03).max() < 1e-6


@pytest.mark.parametrize("floor", [None, *FLOORS])
def test_an_ellipsoid_rocks_with_its_period(floor):
    """With the radius of curvature a² / c, ω² = g (a² / c − c) / ((a² + c²) / 5 + c²)."""
    a, b, c, tilt = 0.1, 0.07, 0.05, 0.01
    model, shape = model_on(FLOORS.get(floor)), {"type": "ellipsoid", "size": [2 * a, 2 * b, 2 * c]}
    height = np.hypot(a * np.sin(tilt), c * np.cos(tilt))
    model.add_body("pebble", density=2500, shape=shape, position=[0, 0, height], rpy=[0, tilt, 0])
    result = hn.simulate(model, 1)
    period = 2 * np.pi * np.sqrt(((a**2 + c**2) / 5 + c**2) / (G * (a**2 / c - c)))
    assert hn.check(model).masses["pebble"] == pytest.approx(2500 * 4 / 3 * np.pi * a * b * c)
    assert result.period("pebble.pitch") == pytest.approx(period, rel=1e-3)
    assert result["pebble.pitch"][result["t"] > 1 - period].max() == pytest.approx(tilt, abs=1e-5)


def test_a_roller_rolls_off_a_drum_and_keeps_its_energy():
    """Until it slips, its centre falls by h at the speed √(4 g h / 3)."""
    model = model_on({"type": "cylinder", "radius": 0.4, "length": 1, "rpy": LYING}, friction=2)
    roller = {"type": "cylinder", "radius": 0.1, "length": 0.3, "rpy": LYING}
    model.add_body("roller", mass=1, shape=roller, position=[0.5 * np.sin(0.1), 0.1, 0.5 * np.cos(0.1)])
    result = hn.simulate(model, 0.6)
    x, z, vx, vz = (result[f"roller.{name}"] for name in ("x", "z", "vx", "vz"))
    assert x[-1] > 0.15 and abs(np.hypot(x, z) - 0.5).max() < 1e-8
    assert abs(vx**2 + vz**2 - 4 / 3 * G * (z[0] - z)).max() < 1e-7


@BOTH
@pytest.mark.parametrize("floor", [None, *FLOORS])
def test_shapes_of_ones_own_land_and_rest(floor, settings):
    model = model_on(FLOORS.get(floor))
    cone, pillow = Cone(type="cone", radius=0.1, height=0.1), Pillow(type="pillow", radius=0.03, half=0.08)
    for name, shape, position in (("cone", cone, [-0.2, 0, 0.03]), ("pillow", pillow, [0.2, 0, 0.06])):
        model.add_body(name, mass=1, inertia=[3e-3] * 3, shape=shape, position=position, rpy=[0.1, 0.15, 0])
    result = hn.simulate(model, 0.4, **settings)
    assert (result["cone.z"][-1], result["pillow.z"][-1]) == pytest.approx((0, 0.03), abs=1e-5)


@BOTH
@pytest.mark.parametrize("floor", [None, "box"])
def test_a_disc_of_4096_triangles_lies_flat(floor, settings, tmp_path):
    trimesh.creation.cylinder(radius=0.1, height=0.02, sections=1024).export(tmp_path / "disc.stl")
    model = model_on(FLOORS.get(floor))
    model.add_body("disc", mass=2, shape={"type": "mesh", "file": str(tmp_path / "disc.stl")}, position=[0, 0, 0.02])
    result = hn.simulate(model, 0.3, **settings)
    assert (result["disc.z"][-1], result["disc.contact_fz"][-1]) == pytest.approx((0.01, 2 * G), rel=5e-5)


def test_a_wheel_of_1024_sides_rolls(tmp_path):
    """Each new edge leaves it 1 − α² / 3 of its speed, with α a side's angle, so it loses 0.5% in 0.5 s."""
    trimesh.creation.cylinder(radius=0.1, height=0.04, sections=1024).export(tmp_path / "wheel.stl")
    model, wheel = model_on(None), {"type": "mesh", "file": str(tmp_path / "wheel.stl"), "rpy": LYING}
    rolling = {"velocity": [0.5, 0, 0], "angular_velocity": [0, 5, 0]}
    model.add_body("wheel", mass=1, shape=wheel, position=[0, 0, 0.1], **rolling)
    result = hn.simulate(model, 0.5)
    assert abs(result["wheel.x"] - 0.5 * result["t"]).max() < 2.5e-3 and abs(result["wheel.z"] - 0.1).max() < 1e-5


def test_dense_meshes_bounce_head_on(tmp_path):
    ball = trimesh.creation.icosphere(subdivisions=4, radius=0.1)
    ball.apply_transform(trimesh.geometry.align_vectors(trimesh.creation.icosahedron().face_normals[0], [1, 0, 0]))
    ball.export(tmp_path / "ball.obj", digits=14)
    model, shape = hn.Model(), {"type": "mesh", "file": str(tmp_path / "ball.obj")}
    model.set_contact(restitution=0.5)
    model.add_body("first", mass=1, shape=shape, velocity=[1, 0, 0])
    model.add_body("second", mass=1, shape=shape, position=[0.205, 0, 0])
    result = hn.simulate(model, 0.01, dt=1e-3)
    found = [result[f"{body}.v{axis}"][-1] for body in ("first", "second") for axis in "xyz"]
    assert found == pytest.approx([0.25, 0, 0, 0.75, 0, 0], abs=1e-4)


@pytest.mark.parametrize("shape", ["cylinder", "ellipsoid"])
def test_the_height_after_a_bounce_has_its_slope(shape):
    """From a drop h, it rises as e √(2 g h) s − g s² / 2, with s = t − √(2 h / g)."""
    model, drop, end = model_on(FLOORS["box"], friction=0), 0.1, 0.2
    model.set_contact(restitution=0.5)
    keys = {"radius": 0.05, "length": 0.1, "rpy": LYING} if shape == "cylinder" else {"size": [0.2, 0.3, 0.1]}
    model.add_body("part", mass=1, shape={"type": shape, **keys}, position=[0, 0, 0.05 + drop])
    with pytest.warns(hn.HolonomWarning, match="no formula") if shape == "ellipsoid" else nullcontext():
        slopes = hn.sensitivity(model, ["contact.restitution"], until=end, columns=["part.z"])
    slope = slopes["part.z", "contact.restitution"][-1]
    assert slope == pytest.approx(np.sqrt(2 * G * drop) * (end - np.sqrt(2 * drop / G)), rel=1e-4)


def test_a_ball_circles_down_a_bowl_of_twelve_faces(tmp_path):
    """With no friction its centre moves on parabolas, and loses its normal velocity at each new face."""
    slope, angles = np.arctan(0.15 / (0.2 * np.cos(np.pi / 12))), (np.arange(12) + 0.5) * np.pi / 6
    normals = np.column_stack([-np.sin(slope) * np.cos(angles), -np.sin(slope) * np.sin(angles), [np.cos(slope)] * 12])
    bottom, gravity = np.array([0, 0, 0.03 / np.cos(slope)]), np.array([0, 0, -G])
    x, v, a, left = [0.04, 0.01, 0.2] - bottom, np.zeros(3), gravity, 1.0
    while left > 0:
        roots = [(r, k) for k, n in enumerate(normals) for r in np.roots([n @ a / 2, n @ v, n @ x]) if not r.imag]
        hits = [(r.real, k) for r, k in roots if r.real > 0 and normals[k] @ (v + a * r.real) < -1e-6]
        span, face = min([*hits, (left, 0)])
        x, v, n, left = x + v * span + a * span**2 / 2, v + a * span, normals[face], left - span
        v, a = v - (v @ n) * n, gravity - (gravity @ n) * n
    outline = [[0, -0.02], [0.22, -0.02], [0.22, 0.15], [0.2, 0.15], [0, 0]]
    trimesh.creation.revolve(outline, sections=12).export(tmp_path / "bowl.stl")
    model = model_on({"type": "mesh", "file": str(tmp_path / "bowl.stl")}, friction=0)
    model.add_body("ball", mass=0.1, shape={"type": "sphere", "radius": 0.03}, position=[0.04, 0.01, 0.2])
    result = hn.simulate(model, 1)
    assert [result[f"ball.{axis}"][-1] for axis in "xyz"] == pytest.approx(bottom + x, abs=1e-6)
