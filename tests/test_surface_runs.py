"""Whole runs on fixed meshes, height fields and flush boxes, against closed forms and against a plane."""

import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose

import holonom as hn

G = 9.81
RESTING = np.array([0, 0, 0.05])
EVENTS = {"method": "event-driven"}
STEPS = {"dt": 1e-3}
BOTH = pytest.mark.parametrize("run", [EVENTS, STEPS], ids=["events", "steps"])
BALL = {"type": "sphere", "radius": 0.05}
BOX = {"type": "box", "size": [0.2, 0.15, 0.1]}
WHEEL = {"type": "cylinder", "radius": 0.05, "length": 0.08, "rpy": [np.pi / 2, 0, 0]}
LOG = {"type": "capsule", "radius": 0.05, "length": 0.2, "rpy": [np.pi / 2, 0, 0]}
FIELD = {"type": "heightfield", "heights": np.zeros((31, 41)), "size": [4, 2]}
TILES = [
    {"type": "box", "size": [0.25, 0.5, 0.1], "position": [0.25 * i + 0.1 * j, 0.5 * j - 0.25, -0.05]}
    for i in range(-2, 8)
    for j in range(2)
]


def world(ground, friction=0.0, gravity=(0, 0, -G), restitution=0.0):
    model = hn.Model(dimensions=len(gravity), gravity=gravity)
    model.set_contact(friction=friction, restitution=restitution)
    model.add_body("land", mass=1, inertia=[1, 1, 1] if len(gravity) == 3 else 1, shape=ground)
    model.add_joint("base", "fixed", between=["ground", "land"])
    return model


def path(result, name="part"):
    return np.column_stack([result[f"{name}.{axis}"] for axis in "xyz"])


def mesh(folder, made):
    made.export(folder / "land.off")
    return {"type": "mesh", "file": str(folder / "land.off")}


def tray(folder):
    """An open sheet: a floor of 1 m by 1 m, and four walls. Half its normals are flipped."""
    box = trimesh.creation.box(bounds=[[-0.5, -0.5, 0], [0.5, 0.5, 0.5]]).subdivide().subdivide()
    faces = np.array(box.faces[box.face_normals[:, 2] < 0.5])
    faces[::2] = faces[::2, ::-1]
    return mesh(folder, trimesh.Trimesh(box.vertices, faces, process=False))


@BOTH
@pytest.mark.parametrize("ground", [FIELD, TILES], ids=["field", "tiles"])
def test_a_spinning_box_glides_with_no_loss(ground, run):
    model = world(ground)
    model.add_body("part", mass=1, shape=BOX, position=[0, 0, 0.05], velocity=[2, 0.1, 0], angular_velocity=[0, 0, 3])
    result = hn.simulate(model, 0.7, **run)
    assert_allclose(path(result), np.outer(result["t"], [2, 0.1, 0]) + RESTING, atol=1e-7)
    assert "impact" not in result.contact_events["kind"]


@BOTH
@pytest.mark.parametrize(
    ("ground", "shape"), [(FIELD, BALL), (FIELD, WHEEL), (FIELD, LOG), (TILES, BALL), (TILES, LOG)]
)
def test_round_shapes_roll_with_no_loss(ground, shape, run):
    model = world(ground, friction=0.5)
    model.add_body("part", mass=1, shape=shape, position=[0, 0, 0.05], velocity=[2, 0, 0], angular_velocity=[0, 40, 0])
    result = hn.simulate(model, 0.7, **run)
    assert_allclose(path(result), np.outer(result["t"], [2, 0, 0]) + RESTING, atol=1e-6)
    assert len(result.contact_events["t"]) == 0


def test_a_box_slides_to_rest_on_a_field_with_one_event():
    model = world(FIELD, friction=0.3)
    model.add_body("part", mass=1, shape=BOX, position=[-1, 0, 0.05], velocity=[2.4, 0.7, 0])
    result = hn.simulate(model, 1, **EVENTS)
    assert_allclose(path(result)[-1], [-1, 0, 0.05] + np.array([2.4, 0.7, 0]) * 2.5 / (2 * 0.3 * G), atol=1e-7)
    assert_allclose(result.contact_events["t"], 2.5 / (0.3 * G), atol=1e-6)


@BOTH
@pytest.mark.parametrize("shape", [{"type": "box", "size": [0.2, 0.1]}, {"type": "sphere", "radius": 0.05}])
def test_flush_boxes_are_one_floor_in_2d(shape, run):
    tiles = [{"type": "box", "size": [0.25, 0.1], "position": [0.25 * i, -0.05]} for i in range(8)]
    model = world(tiles, gravity=(0, -G))
    model.add_body("part", mass=1, shape=shape, position=[0, 0.05], velocity=[2, 0])
    result = hn.simulate(model, 0.7, **run)
    assert_allclose(result["part.vx"], 2, atol=1e-8)
    assert_allclose(result["part.y"], 0.05, atol=1e-8)


@BOTH
@pytest.mark.parametrize("shape", [BOX, BALL], ids=["box", "ball"])
def test_a_box_that_is_let_into_a_plane_is_not_felt(shape, run):
    model = world({"type": "box", "size": [0.5, 1, 0.2], "position": [0.6, 0, -0.1]})
    model.add_plane("floor", normal=[0, 0, 1])
    model.add_body("part", mass=1, shape=shape, position=[0, 0, 0.05], velocity=[2, 0, 0])
    result = hn.simulate(model, 0.7, **run)
    assert_allclose(path(result), np.outer(result["t"], [2, 0, 0]) + RESTING, atol=1e-8)


@BOTH
def test_a_wall_that_stands_on_tiles_still_stops_a_box(run):
    model = world([*TILES, {"type": "box", "size": [0.1, 1, 0.5], "position": [1.05, 0, 0.2]}])
    model.add_body("part", mass=1, shape=BOX, position=[0, 0, 0.05], velocity=[2, 0, 0])
    assert_allclose(path(hn.simulate(model, 0.7, **run))[-1], [0.9, 0, 0.05], atol=1e-6)


@pytest.mark.parametrize(("run", "tolerance"), [(EVENTS, 1e-7), (STEPS, 1e-3)], ids=["events", "steps"])
def test_a_ball_rolls_down_and_across_a_slope(run, tolerance):
    angle = 0.3
    normal, down = np.array([np.sin(angle), 0, np.cos(angle)]), np.array([np.cos(angle), 0, -np.sin(angle)])
    model = world(FIELD | {"heights": np.tile(-np.tan(angle) * np.linspace(-2, 2, 41), (9, 1))}, friction=0.6)
    across = np.array([0, 0.5, 0])
    rolling = {"velocity": across, "angular_velocity": np.cross(normal, across) / 0.05}
    model.add_body("part", mass=1, shape=BALL, position=0.05 * normal, **rolling)
    result = hn.simulate(model, 1, **run)
    t = result["t"][:, None]
    assert_allclose(path(result), 0.05 * normal + across * t + 5 / 14 * G * np.sin(angle) * t**2 * down, atol=tolerance)


def test_a_ball_rolls_over_a_ridge_with_no_event_and_no_loss():
    model = world({"type": "heightfield", "heights": [[-0.1, 0, -0.1]] * 5, "size": [2, 2]}, friction=1)
    normal, up = np.array([-0.1, 0, 1]) / np.hypot(0.1, 1), np.array([1, 0, 0.1]) / np.hypot(0.1, 1)
    velocity = 0.4 * up + [0, 0.3, 0]
    rolling = {"velocity": velocity, "angular_velocity": np.cross(normal, velocity) / 0.05}
    model.add_body("part", mass=1, shape=BALL, position=0.05 * normal - 0.05 * up + [0, -0.05, 0], **rolling)
    result = hn.simulate(model, 0.8, **EVENTS)
    assert result["part.x"][-1] > 0.2
    assert len(result.contact_events["t"]) == 0
    assert np.ptp(result["energy.total"]) < 1e-7


@BOTH
def test_a_ball_settles_in_a_bowl(run, tmp_path):
    bowl = trimesh.creation.revolve([[0, -0.02], [0.22, -0.02], [0.22, 0.2], [0.2, 0.2], [0, 0]], sections=4)
    model = world(mesh(tmp_path, bowl))
    model.add_body("part", mass=1, shape=BALL, position=[0.03, 0.01, 0.2])
    slope = np.arctan(1 / np.cos(np.pi / 4))
    assert_allclose(path(hn.simulate(model, 1, **run))[-1], [0, 0, 0.05 / np.cos(slope)], atol=1e-6)


@pytest.mark.parametrize("run", [EVENTS, STEPS, {"method": "moreau-jean", "dt": 1e-3}], ids=["events", "steps", "late"])
@pytest.mark.parametrize("size", [[0.1, 0.1, 0.001], 0.002, None], ids=["plate", "pellet", "point"])
def test_a_fast_thin_body_stays_in_a_tray_of_no_thickness(size, run, tmp_path, recwarn):
    """Without anticipation, Moreau and Jean's scheme lets it sink by up to a step's travel."""
    model = world(tray(tmp_path))
    start = {"mass": 1, "position": [0, 0, 0.3], "velocity": [7, 5, -20]}
    if isinstance(size, list):
        model.add_body("part", shape={"type": "box", "size": size}, **start)
    else:
        model.add_particle("part", radius=size, **start)
    way = path(hn.simulate(model, 0.4, **run))
    sunk = 0.021 if run.get("method") == "moreau-jean" else 1e-3
    assert way[:, 2].min() > -sunk
    assert np.abs(way[:, :2]).max() < 0.5 + sunk
    assert all("overlapped" in str(warning.message) and sunk > 1e-3 for warning in recwarn)


def test_a_ball_that_starts_buried_comes_up_out_of_a_terrain():
    model = world(FIELD)
    model.add_body("part", mass=1, shape=BALL, position=[0, 0, -0.02])
    with pytest.warns(hn.HolonomWarning):
        assert hn.simulate(model, 1, **STEPS)["part.z"][-1] == pytest.approx(0.05, abs=1e-6)


@BOTH
def test_a_box_bridges_two_ridges(run):
    model = world({"type": "heightfield", "heights": [[0, 0.1, 0, 0.1, 0]] * 12, "size": [0.24, 1]}, friction=0.5)
    model.add_body("part", mass=1, shape=BOX, position=[0.01, 0, 0.17])
    assert_allclose(path(hn.simulate(model, 0.5, **run))[-1], [0.01, 0, 0.15], atol=1e-6)


def test_a_body_of_many_pieces_rests_on_a_field():
    pieces = [BOX | {"position": [0.2 * i, 0.15 * j, 0]} for i in range(-3, 4) for j in range(-2, 3)]
    model = world(FIELD, friction=0.5)
    model.add_body("part", mass=1, shape=pieces, position=[0, 0, 0.1], rpy=[0.02, 0.01, 0])
    assert hn.simulate(model, 0.5, **STEPS)["part.z"][-1] == pytest.approx(0.05, abs=1e-6)


def test_the_size_of_a_terrain_does_not_coarsen_the_run():
    model = hn.Model(gravity=[0, 0, -G])
    model.set_contact(restitution=0.5)
    model.add_body("land", mass=1, shape=FIELD | {"size": [5000, 5000]})
    model.add_joint("base", "fixed", between=["ground", "land"])
    model.add_body("part", mass=1, shape=BALL, position=[0, 0, 0.06])
    times = hn.simulate(model, 0.133).contact_events["t"]
    assert_allclose(times[:5], np.sqrt(0.02 / G) * (3 - 2 * 0.5 ** np.arange(5)), atol=1e-9)


@pytest.mark.parametrize(
    "shape",
    [
        {"type": "capsule", "radius": 1e-3, "length": 0.5, "rpy": [0, np.pi / 2, 0]},
        {"type": "box", "size": [0.5, 0.1, 0.001]},
    ],
)
def test_a_thin_body_that_sinks_past_a_ridge_is_held(shape):
    model = world({"type": "heightfield", "heights": [[-0.5, 0, -0.5]] * 4, "size": [1, 1]})
    model.add_body("part", mass=1, shape=shape, position=[0, 0.02, 0.1], velocity=[0, 0, -10])
    result = hn.simulate(model, 0.1, method="moreau-jean", dt=1.7e-3)
    assert -0.018 < result["part.z"][-1] < -0.002


def test_sensitivities_on_a_field_and_on_tiles_match_the_closed_form():
    """A box slides v² / 2 μ g. Tiles and triangles have no formulas, so differences stand in."""
    for ground in (FIELD, TILES):
        model = hn.Model(gravity=[0, 0, -G], parameters={"v": 2.0})
        model.set_contact(friction=0.4)
        model.add_body("land", mass=1, shape=ground)
        model.add_joint("base", "fixed", between=["ground", "land"])
        model.add_body("part", mass=1, shape=BOX, position=[0, 0, 0.05], velocity=["v", 0, 0])
        with pytest.warns(hn.HolonomWarning, match="central differences"):
            slopes = hn.sensitivity(model, "v", 0.7, columns=["part.x"])
        assert slopes["part.x", "v"][-1] == pytest.approx(2 / (0.4 * G), rel=1e-4)


def test_the_hopper_example_is_copied_with_its_mesh_and_pours_every_part_into_the_tray(cli, tmp_path):
    assert cli("examples", "hopper", str(tmp_path))[0] == 0
    model = hn.load(tmp_path / "hopper.toml")
    result = hn.simulate(model)
    for name in model.bodies.keys() - {"hopper", "tray"}:
        way = path(result, name)
        in_throat = np.argmax(way[:, 2] < 0.28)
        assert np.hypot(*way[in_throat, :2]) < 0.085
        assert way[-1, 2] < 0.1


def test_the_rover_example_crosses_its_terrain():
    result = hn.simulate(hn.load("rover"))
    assert result["chassis.x"][-1] > 1
    assert np.ptp(result["chassis.z"]) > 0.1
    assert np.ptp(result["rocker.position"]) > 0.1
