"""The IMU, the range sensor and the centre of mass, against closed forms and MuJoCo's rays."""

import numpy as np
import pytest
from mechanisms import G
from scipy.spatial.transform import Rotation

import holonom as hn


def rows(result, stem):
    return np.transpose([result[stem + axis] for axis in "xyz"])


def test_an_imu_in_free_fall_feels_only_its_turning():
    model, spin = hn.Model(gravity=[0, 0, -G]), np.array([1, -2, 3])
    model.add_body("ball", mass=2, inertia=0.05, center_of_mass=[0.1, 0, 0], velocity=[1, 0, 4], angular_velocity=spin)
    model.add_sensor("middle", "imu", on="ball", point=[0.1, 0, 0])
    model.add_sensor("rim", "imu", on="ball", point=[0.1, 0.2, 0.1])
    result = hn.simulate(model, 1, every=0.1)
    assert abs(rows(result, "middle.a")).max() < 1e-6
    assert abs(rows(result, "rim.a") - np.cross(spin, np.cross(spin, [0, 0.2, 0.1]))).max() < 1e-6
    launch, t = np.add([1, 0, 4], np.cross(spin, [0.1, 0, 0])), result["t"][:, None]
    assert abs(rows(result, "center_of_mass.") - [0.1, 0, 0] - launch * t + [0, 0, G] * t**2 / 2).max() < 1e-6
    assert abs(rows(result, "center_of_mass.v") - launch + [0, 0, G] * t).max() < 1e-6


def test_a_tilted_imu_on_a_turntable():
    model, tilt = hn.Model(gravity=[0, 0, -G]), [0.3, -0.4, 0.8]
    model.add_body("table", mass=3, inertia=[0.1, 0.1, 0.2])
    model.add_joint("spindle", "revolute", between=["ground", "table"], axis=[0, 0, 1], motion="2 * t + 1.5 * t^2")
    model.add_sensor("imu", "imu", on="table", point=[0.4, 0, 0.1], rpy=tilt)
    result = hn.simulate(model, 1, every=0.1)
    rate, axes = 2 + 3 * result["t"], Rotation.from_euler("xyz", tilt).as_matrix()
    np.testing.assert_allclose(rows(result, "imu.a"), [[-0.4 * w**2, 1.2, G] for w in rate] @ axes, atol=1e-6)
    np.testing.assert_allclose(rows(result, "imu.w"), np.outer(rate, axes[2]), atol=1e-6)


def test_an_imu_at_rest_on_the_floor_reads_gravity():
    model = hn.Model(dimensions=2, gravity=[0, -G])
    model.add_plane("floor", normal=[0, 1])
    model.add_body("box", mass=1, shape={"type": "box", "size": [0.2, 0.2]}, position=[0, 0.1])
    model.add_sensor("imu", "imu", on="box", angle="90 deg")
    result = hn.simulate(model, 0.1, dt=1e-3)
    assert [result["imu.ax"][-1], result["imu.ay"][-1]] == pytest.approx([G, 0], abs=1e-6)


def test_a_part_keeps_the_name_center_of_mass():
    model = hn.Model(dimensions=2)
    model.add_particle("center_of_mass", mass=1, position=[1, 0])
    model.add_particle("other", mass=1)
    result = hn.simulate(model, 0.1)
    assert result["center_of_mass.x"][-1] == 1 and list(result.columns).count("center_of_mass.x") == 1


def test_rays_meet_each_shape_where_mujoco_does():
    mujoco = pytest.importorskip("mujoco")
    shapes = {
        "box": ({"size": [0.4, 0.6, 0.8]}, "0.2 0.3 0.4"),
        "sphere": ({"radius": 0.4}, "0.4"),
        "cylinder": ({"radius": 0.3, "length": 0.6}, "0.3 0.3"),
        "capsule": ({"radius": 0.2, "length": 0.6}, "0.2 0.3"),
        "ellipsoid": ({"size": [0.4, 0.6, 0.8]}, "0.2 0.3 0.4"),
    }
    model, geoms = hn.Model(), '<geom type="plane" size="0 0 1" pos="0 0 -1"/>'
    model.add_plane("floor", normal=[0, 0, 1], point=[0, 0, -1])
    model.add_body("head", mass=1, shape={"type": "sphere", "radius": 0.1})
    model.add_sensor("eye", "range", on="head", direction=[2, 0, 0], max=3)
    for k, (kind, (keys, size)) in enumerate(shapes.items()):
        at, turn = np.array([np.cos(k), np.sin(k), 0]), Rotation.random(random_state=k).as_quat(scalar_first=True)
        model.add_body(kind, mass=1, shape={"type": kind, **keys}, position=at, quaternion=turn)
        geoms += f'<geom type="{kind}" size="{size}" pos="{str(at)[1:-1]}" quat="{" ".join(map(str, turn))}"/>'
    peer = mujoco.MjModel.from_xml_string(f"<mujoco><worldbody>{geoms}</worldbody></mujoco>")
    data, sim, met = mujoco.MjData(peer), hn.Simulator(model, dt=1e-3), set()
    mujoco.mj_forward(peer, data)
    q, geom = sim.q, np.zeros(1, np.int32)
    for turn in Rotation.random(400, random_state=0):
        q[3:7] = turn.as_quat(scalar_first=True)
        sim.q = q
        distance = mujoco.mj_ray(peer, data, np.zeros(3), turn.apply([1, 0, 0]), None, 1, -1, geom)
        assert sim["eye.distance"] == pytest.approx(min(distance, 3) if distance > 0 else 3, abs=1e-6)
        met.add(int(geom[0]))
    assert len(met) == len(shapes) + 2


def test_a_range_sensor_stops_a_run_in_the_plane():
    model = hn.Model(dimensions=2)
    model.add_particle("cart", mass=1, velocity=[1, 0])
    model.add_body("gate", mass=1, shape={"type": "rod", "length": 1}, position=[2, 0.2], angle="45 deg")
    model.add_sensor("eye", "range", on="cart", direction=[1, 0], max=1)
    model.add_event("near", when="eye.distance - 0.5", stop=True)
    result = hn.simulate(model, 3)
    assert result["eye.distance"][0] == 1 and result["t"][-1] == pytest.approx(1.3, abs=1e-9)


def test_rays_meet_a_terrain_on_its_triangles_in_lanes_too():
    heights = np.random.default_rng(0).uniform(0, 0.5, (9, 9))
    model = hn.Model(parameters={"rise": 1.0})
    model.add_body("land", mass=1, shape={"type": "heightfield", "heights": heights, "size": [8, 8], "scale": "rise"})
    model.add_joint("anchor", "fixed", between=["ground", "land"])
    model.add_particle("drone", mass=1, position=[-5, 1, 2], velocity=[1, 0, 0])
    model.add_sensor("down", "range", on="drone", direction=[0, 0, -1], max=10)
    runs = hn.sweep(model, {"rise": [1, 2]}, until=8, every=0.25, dt=0.05, columns=["drone.x", "down.distance"])
    assert "to a vector" in str(runs)
    x = runs["drone.x"][0]
    below = np.outer([1, 2], np.interp(x, np.arange(-4, 5), heights[5]))
    np.testing.assert_allclose(runs["down.distance"][:, x > -3.9], 2 - below[:, x > -3.9], atol=1e-12)
    assert (runs["down.distance"][:, x < -4.1] == 10).all()


def test_a_ray_follows_a_smooth_cam_from_within_its_hole():
    from scipy.interpolate import CubicSpline

    angles = np.linspace(0, 2 * np.pi, 9)
    points = np.column_stack([np.cos(angles), 0.7 * np.sin(angles)])
    points[-1] = points[0]
    model = hn.Model(dimensions=2)
    shape = {"type": "polygon", "points": 2 * points[:-1], "holes": [points[:-1]], "smooth": True}
    model.add_body("cam", mass=1, shape=shape, angular_velocity=1)
    model.add_sensor("gauge", "range", on="ground", direction=[1, 0], max=5)
    result = hn.simulate(model, 6, every=0.1)
    chords = np.cumsum([0, *np.linalg.norm(np.diff(points, axis=0), axis=1)])
    x, y = CubicSpline(chords, points, bc_type="periodic")(np.linspace(0, chords[-1], 20_001)).T
    radius = np.interp(-result["t"], np.arctan2(y, x), np.hypot(x, y), period=2 * np.pi)
    np.testing.assert_allclose(result["gauge.distance"], radius, atol=1e-7)
