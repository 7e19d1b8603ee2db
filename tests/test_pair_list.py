"""The listed broad phase against the grid, and the pairs that are left out of a run."""

import itertools
import warnings

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import holonom as hn
from holonom.contact.scene import SceneBuilder
from holonom.contact.scene_pairs import MOST_LISTED
from holonom.equations.mechanism import Mechanism

NOTE = "overlap at the start pass through each other: base with hand."


def random_shape(rng, dimensions, stone):
    radius, length = rng.uniform(0.05, 0.2), rng.uniform(0.1, 0.8)
    shapes = [
        {"type": "sphere", "radius": radius},
        {"type": "capsule", "radius": radius, "length": length},
        {"type": "rod", "length": length},
        {"type": "box", "size": rng.uniform(0.1, 0.6, dimensions)},
    ]
    if dimensions == 3:
        shapes += [{"type": "cylinder", "radius": radius, "length": length}, {"type": "mesh", "file": str(stone)}]
    return shapes[rng.integers(len(shapes))] | {"position": rng.normal(0, 0.2, dimensions)}


def random_scene(rng, dimensions, bodies, stone):
    model = hn.Model(dimensions=dimensions)
    model.add_plane("floor", normal=np.eye(dimensions)[-1], point=-0.8 * np.eye(dimensions)[-1], friction=0.4)
    model.add_plane("wall", normal=rng.normal(size=dimensions), point=rng.normal(size=dimensions))
    for i in range(bodies):
        shapes = [random_shape(rng, dimensions, stone) for _ in range(rng.integers(1, 3))]
        inertia = 1 if dimensions == 2 else [1, 1, 1]
        model.add_body(f"b{i}", mass=1, inertia=inertia, shape=shapes, friction=rng.uniform())
    pairs = [{"between": ["b0", "b1"], "collide": False}, {"between": ["b1", "b2"], "friction": 2}]
    model.set_contact(friction=0.7, restitution=0.2, pairs=pairs)
    return SceneBuilder(Mechanism(model))


def wandering_frames(rng, dimensions, bodies, count):
    """Small steps, with now and then a jump of one body, a long way off and back, or frames that are no numbers."""
    moves, turns = np.array([1, 1, dimensions == 3]), np.array([dimensions == 3, dimensions == 3, 1])
    places, attitudes = rng.uniform(-1, 1, (bodies, 3)) * moves, Rotation.identity(bodies)
    for k in range(count):
        if k % 25 == 0:
            velocities, spins = rng.normal(0, 0.02, (2, bodies, 3)) * rng.integers(2, size=(2, bodies, 1))
        places = np.clip(places + velocities * moves, -1, 1)
        attitudes = Rotation.from_rotvec(4 * spins * turns) * attitudes
        if k % 7 == 0:
            places[rng.integers(bodies)] = rng.uniform(-1, 1, 3) * moves
        frames = np.concatenate([places[:, None], attitudes.as_matrix().transpose(0, 2, 1)], axis=1)
        if k % 90 == 40:
            frames[rng.integers(bodies), 0, 0] = rng.choice([1e15, np.nan])
        yield np.ascontiguousarray(frames), rng.uniform(0, 0.2 if k % 11 == 0 else 0.01, bodies)


def points_of(scene, frames, travel):
    """By key: the gap, the coefficients, the features, the normal and the point."""
    scene(0.0, frames, travel)
    p = scene.points
    columns = [p.key, p.gap, p.friction, p.restitution, p.first_feature, p.second_feature]
    table = np.column_stack([*columns, p.normal.reshape(-1, 3), p.point.reshape(-1, 3)])[: p.count]
    return table[np.argsort(table[:, 0], kind="stable")]


@pytest.mark.parametrize(("dimensions", "bodies"), [(2, 8), (3, 5), (3, 24)])
def test_list_finds_the_points_of_the_grid(dimensions, bodies, tmp_path):
    rng = np.random.default_rng(bodies)
    trimesh.convex.convex_hull(rng.normal(size=(30, 3)) * [0.2, 0.05, 0.1]).export(stone := tmp_path / "stone.stl")
    builder = random_scene(rng, dimensions, bodies, stone)
    listed, grid = builder.build(), builder.build(most_listed=0)
    found = skipped = 0
    for frames, travel in wandering_frames(rng, dimensions, bodies, 400):
        listed.pair_list.due[:] = -1
        ours, theirs = points_of(listed, frames, travel), points_of(grid, frames, travel)
        if np.abs(frames).max() < 10:
            assert ours == pytest.approx(theirs, abs=1e-12)
        found += len(ours)
        skipped += np.count_nonzero(listed.pair_list.due[: listed.pair_list.count] < 0)
    assert found > 400
    assert skipped > 0.3 * 400 * listed.pair_list.count


def test_points_do_not_depend_on_history(tmp_path):
    rng = np.random.default_rng(1)
    trimesh.convex.convex_hull(rng.normal(size=(30, 3)) / 8).export(stone := tmp_path / "stone.stl")
    builder = random_scene(rng, 3, 10, stone)
    forwards, shuffled = builder.build(), builder.build()
    poses = list(wandering_frames(rng, 3, 10, 300))
    expected = [points_of(forwards, *pose) for pose in poses]
    for k in rng.permutation(len(poses)):
        np.testing.assert_array_equal(points_of(shuffled, *poses[k]), expected[k])


def listed_owners(model):
    builder = SceneBuilder(Mechanism(model))
    scene = builder.build()
    shapes = scene.pair_list.shapes[: 2 * scene.pair_list.count].reshape(-1, 2)
    return {frozenset(builder.names[owner] for owner in pair) for pair in scene.owner[shapes]}


def test_pairs_that_can_never_touch_are_not_listed():
    """Pendulums of length 1 with balls of radius 0.1 hang from x = 0, 2.1 and 4.6, at 1.05 over one floor."""
    model = hn.Model(dimensions=2)
    model.add_plane("floor", normal=[0, 1], point=[0, -1.05])
    model.add_plane("cellar", normal=[0, 1], point=[0, -1.5])
    for name, x in {"a": 0, "b": 2.1, "c": 4.6}.items():
        model.add_body(name, mass=1, position=[x, -1], shape={"type": "sphere", "radius": 0.1})
        model.add_joint(f"{name}_pivot", "revolute", between=["ground", name], at=[x, 0])
    assert listed_owners(model) == {frozenset(pair) for pair in [("a", "b"), *itertools.product(["floor"], "abc")]}


def gripper(reach, **contact):
    """A hand on two slides in series, `reach` from the centre of a base that it overlaps below 0.2 m."""
    model = hn.Model(dimensions=2, gravity=[0, 0])
    ball = {"type": "sphere", "radius": 0.1}
    model.add_body("base", mass=1, shape=ball)
    model.add_body("arm", mass=1, inertia=1)
    model.add_body("hand", mass=1, shape=ball)
    model.add_joint("mount", "fixed", between=["ground", "base"])
    model.add_joint("lift", "prismatic", between=["base", "arm"], axis=[0, 1])
    model.add_joint("slide", "prismatic", between=["arm", "hand"], axis=[1, 0], position=reach, velocity=-1)
    model.set_contact(**contact)
    return model


def last_reach(model, method="moreau-jean", **keys):
    """After 0.5 s, and the notes on overlaps."""
    keys |= {} if method == "event-driven" else {"dt": 1e-3}
    with warnings.catch_warnings(action="ignore", category=hn.HolonomWarning):
        run = hn.simulate(model, until=0.5, method=method, **keys)
    return run["slide.position"][-1], [note for note in run.summary.notes if NOTE in note]


@pytest.mark.parametrize("method", ["moreau-jean", "event-driven", "stewart-trinkle", "anitescu-potra", "xpbd"])
def test_only_shapes_that_start_overlapping_pass_through(method):
    reach, notes = last_reach(gripper(0.15), method)
    assert reach == pytest.approx(-0.35)
    assert len(notes) == 1
    for start in (0.2, 0.3):
        reach, notes = last_reach(gripper(start), method)
        assert reach == pytest.approx(0.2, abs=2e-3)
        assert not notes


def test_a_listed_pair_keeps_its_contact():
    reach, notes = last_reach(gripper(0.15, pairs=[{"between": ["base", "hand"], "collide": True}]))
    assert reach > 0.149
    assert not notes


@pytest.mark.parametrize("tied", [False, True])
def test_free_bodies_are_still_pushed_apart(tied):
    model = gripper(0.4)
    model.add_body("stone", mass=1, position=[-0.15, 0], shape={"type": "sphere", "radius": 0.1})
    if tied:
        model.add_joint("cord", "rope", between=["arm", "stone"], max_length=5)
    with pytest.warns(hn.HolonomWarning) as told:
        run = hn.simulate(model, until=0.1, dt=1e-3, options={"anticipate": 1}, method="moreau-jean")
    assert any("Shapes overlapped by" in str(warning.message) for warning in told)
    assert run["stone.x"][-1] < -0.199


def test_a_robot_among_many_shapes_is_left_out_too():
    model = gripper(0.15)
    for i in range(MOST_LISTED):
        model.add_particle(f"p{i}", mass=1, position=[i, 5], radius=0.1)
    reach, notes = last_reach(model)
    assert reach == pytest.approx(-0.35)
    assert len(notes) == 1


def reach_after(sim, seconds):
    sim.advance(seconds)
    return sim["slide.position"]


def test_a_simulator_goes_by_the_pose_before_its_first_step():
    sim = hn.Simulator(gripper(0.3), "moreau-jean", dt=1e-3)
    sim["slide.position"] = 0.15
    with pytest.warns(hn.HolonomWarning, match=NOTE):
        sim.advance(0.001)
    snapshot = sim.snapshot()
    sim["slide.effort"] = 0.0
    assert reach_after(sim, 0.499) == pytest.approx(-0.35)
    sim.reset()
    assert reach_after(sim, 0.5) == pytest.approx(0.2, abs=2e-3)
    sim["slide.position"] = 0.15
    sim["slide.velocity"] = -1
    assert reach_after(sim, 0.5) > 0.149
    sim.restore(snapshot)
    assert reach_after(sim, 0.499) == pytest.approx(-0.35)
    other = hn.Simulator(gripper(0.3), "moreau-jean", dt=2e-3)
    with pytest.warns(hn.HolonomWarning, match="not to the bit"):
        other.restore(snapshot)
    assert reach_after(other, 0.499) == pytest.approx(-0.35)


def test_each_run_of_a_sweep_goes_by_its_own_start():
    with pytest.warns(hn.HolonomWarning, match=NOTE):
        runs = hn.sweep(gripper(0.3), {"slide.position": [0.3, 0.15, 0.4]}, until=0.5, dt=1e-3, columns=["hand.x"])
    assert runs["hand.x"][:, -1] == pytest.approx([0.2, -0.35, 0.2], abs=2e-3)


def test_each_episode_goes_by_its_own_start():
    pytest.importorskip("gymnasium")
    keys = {"observations": ["slide.position"], "period": 0.5, "randomize": {"slide.position": (0.1, 0.3)}}
    env = hn.make_env(gripper(0.3), {"slide": 1}, **keys)
    with pytest.warns(hn.HolonomWarning, match=NOTE) as told:
        episodes = [(env.reset(seed=seed)[0][0], env.step([0])[0][0]) for seed in range(8)]
    assert sum(NOTE in str(warning.message) for warning in told) == 1
    assert {start < 0.2 for start, _ in episodes} == {False, True}
    for start, end in episodes:
        assert end == pytest.approx(start - 0.5 if start < 0.2 else 0.2, abs=3e-3)
