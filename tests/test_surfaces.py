"""The kernels for surfaces of triangles on their own, against Coal's distance to each triangle."""

import numpy as np
import pytest
import trimesh
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from test_collision import KINDS, Solid, peer_distance

import holonom as hn
from holonom.collision import tree
from holonom.collision.records import KEYS_PER_PAIR
from holonom.collision.surface_records import MOST_POINTS
from holonom.contact.scene import SceneBuilder
from holonom.contact.scene_shapes import SKIN
from holonom.equations.mechanism import Mechanism
from holonom.parts.shapes.surface import Triangles

coal = pytest.importorskip("coal")

CUBE = {"type": "box", "size": [0.4, 0.4, 0.4]}
BALL = {"type": "sphere", "radius": 0.2}


class Stage:
    """One moving shape and one fixed, whose nodes are put where the test wants them."""

    def __init__(self, ground, shape):
        model = hn.Model()
        model.set_contact()
        model.add_body("land", mass=1, inertia=[1, 1, 1], center_of_mass=[0, 0, 0], shape=ground)
        model.add_joint("base", "fixed", between=["ground", "land"])
        model.add_body("part", mass=1, shape=shape)
        self.mechanism = Mechanism(model)
        self.scene = SceneBuilder(self.mechanism).build()

    def points(self, position, rotation=np.eye(3), margin=0.01, turn=np.eye(3), advances=False):  # noqa: B008
        """The gaps, normals, points and labels, with the deepest first. The whole is seen turned by `turn`."""
        frames = np.array([[0, 0, 0, *turn.T.ravel()], [*(turn @ position), *(turn @ rotation).T.ravel()]], float)
        self.scene.advances = advances
        self.scene(0.0, frames, np.full(2, margin / 2))
        p = self.scene.points
        order = np.argsort(p.gap[: p.count])
        normals, points = (vectors.reshape(-1, 3)[order] @ turn for vectors in (p.normal, p.point))
        return p.gap[order], normals, points, p.key[order] % KEYS_PER_PAIR


def flat_field(cells, size=4):
    return {"type": "heightfield", "heights": np.zeros((cells + 1, cells + 1)), "size": [size, size]}


def crumpled(rng):
    """A rough sheet 4 m across, with a hole, doubled faces and flipped normals."""
    x, y = np.meshgrid(*[np.linspace(-2, 2, 7)] * 2)
    vertices = np.column_stack([x.ravel(), y.ravel(), 0 * x.ravel()]) + rng.uniform(-0.25, 0.25, (49, 3))
    corner = np.arange(49).reshape(7, 7)[:-1, :-1].reshape(-1, 1)
    faces = np.delete((corner + np.array([0, 1, 8, 0, 8, 7])).reshape(-1, 3), rng.integers(72, size=3), axis=0)
    flipped = rng.random(len(faces)) < 0.3
    faces[flipped] = faces[flipped, ::-1]
    return vertices, np.vstack([faces, faces[:5]])


def scaled(keys, factor):
    if keys["type"] == "mesh":
        return keys | {"scale": factor}
    return {key: value if key == "type" else factor * value for key, value in keys.items()}


def peer_triangle(corners):
    points, faces = coal.StdVec_Vec3s(), coal.StdVec_Triangle()
    points.extend(list(corners))
    faces.extend([coal.Triangle(0, 1, 2), coal.Triangle(0, 2, 1)])
    return coal.Convex(points, faces), coal.Transform3s()


def peer_nearest(triangles, placed):
    """Coal's least distance to any triangle, and its normal."""
    return min((peer_distance(triangle, placed) for triangle in triangles), key=lambda found: found[0])


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=25, phases=[Phase.generate])
@given(seed=st.sampled_from(range(64)), exponent=st.floats(-3, 2))
def test_the_least_gap_matches_coal(kind, tmp_path_factory, seed, exponent):
    gap = [5e-3, 1e-5, -1e-5, -1e-3][seed % 4]
    rng, size, folder = np.random.default_rng(seed), 10**exponent, tmp_path_factory.mktemp("sheet")
    vertices, faces = crumpled(rng)
    trimesh.Trimesh(vertices, faces, process=False).export(folder / "sheet.off")
    solid = Solid(kind, rng, folder / "stone.off")
    stage = Stage({"type": "mesh", "file": str(folder / "sheet.off"), "scale": size}, scaled(solid.keys, size))
    triangles = [peer_triangle(corners) for corners in vertices[faces]]
    rotation, turn = Rotation.random(2, rng).as_matrix()
    # It comes from above or below, and takes steps that are too short to touch.
    side = rng.choice([-1, 1])
    position = np.array([*rng.uniform(-1.8, 1.8, 2), 2.0 * side])
    for _ in range(200):
        distance, normal = peer_nearest(triangles, solid.placed(position, rotation))
        if distance < 0.011:
            break
        position -= (distance - 0.01) * normal
    stage.points(size * position, rotation, 0.02 * size, turn, advances=True)
    position += (gap - distance) * normal
    distance, normal = peer_nearest(triangles, solid.placed(position, rotation))
    skin = SKIN * stage.mechanism.length / size if kind == "rod" else 0.0

    gaps, normals, _, labels = stage.points(size * position, rotation, 0.02 * size, turn)
    if distance > 0:
        assert gaps[0] / size + skin == pytest.approx(distance, abs=2e-7)
        assert normals[0] @ normal > 1 - 1e-3
    else:
        # It has sunk no farther than it has moved. Beside a corner, the depth is only that of an edge, or half of it.
        assert 1.02 * gap - 2e-7 < gaps[0] / size + skin < 0.4 * max(distance, gap) + 2e-7
    assert len(set(labels)) == len(labels) <= MOST_POINTS


def test_the_tree_finds_every_triangle_that_meets_a_box():
    rng = np.random.default_rng(1)
    for count in (1, 4, 5, 333):
        corners = rng.uniform(-1, 1, (count, 1, 3)) + rng.uniform(-0.1, 0.1, (count, 3, 3))
        made = tree.tree_of(Triangles(corners.reshape(-1, 3), np.arange(3 * count).reshape(-1, 3)), False)
        meshes, found, corners = tree.pack([made, made]), np.zeros(count, int), made.vertices[made.faces]
        for center in corners[:20, 0]:
            listed = found[: tree.gather(meshes, 1, tuple(center), (0.1, 0.1, 0.1), np.zeros(16), False, found)]
            meets = ((corners.min(axis=1) <= center + 0.1) & (corners.max(axis=1) >= center - 0.1)).all(axis=1)
            assert set(np.flatnonzero(meets) + count) <= set(listed)
            assert len(set(listed)) == len(listed) < 60


@pytest.mark.parametrize(("shape", "count"), [(CUBE, 4), (BALL, 1)], ids=["box", "ball"])
@pytest.mark.parametrize("gap", [1e-3, 0.0, -1e-3])
def test_a_fine_flat_mesh_gives_the_points_of_a_plane(shape, count, gap):
    stage, seen = Stage(flat_field(200), shape), set()
    for x in np.linspace(0, 0.1, 21):
        gaps, normals, _, labels = stage.points([x, 0.4 * x, 0.2 + gap], margin=0.05)
        assert gaps == pytest.approx([gap] * count, abs=1e-12)
        assert normals == pytest.approx(np.tile([0, 0, 1], (count, 1)), abs=1e-12)
        seen |= set(labels)
    assert len(seen) == count


def test_a_box_that_overhangs_a_fine_rim_stands_on_four_points():
    gaps, normals, points, _ = Stage(flat_field(200), CUBE).points([1.9, 0.005, 0.2 - 1e-4])
    assert gaps == pytest.approx([-1e-4] * 4, abs=1e-9)
    assert normals[:, 2] == pytest.approx(1)
    assert sorted(points[:, 0]) == pytest.approx([1.7, 1.7, 2, 2], abs=1e-6)
    assert sorted(points[:, 1]) == pytest.approx([-0.195, -0.195, 0.205, 0.205], abs=1e-3)


def test_a_ball_keeps_its_label_over_a_ridge():
    stage = Stage({"type": "heightfield", "heights": [[0, 1, 0]] * 3, "size": [4, 4]}, BALL)
    slope, seen = np.arctan(0.5), set()
    for way in np.linspace(-1, 1, 81):
        angle = np.clip(way, -slope, slope)
        normal, along = np.array([np.sin(angle), 0, np.cos(angle)]), np.array([np.cos(angle), 0, -np.sin(angle)])
        position = [0, way / 10, 1] + 0.2 * (normal + (way - angle) * along)
        gaps, normals, _, labels = stage.points(position, advances=True)
        assert gaps == pytest.approx([0], abs=1e-12)
        assert normals[0] == pytest.approx(normal, abs=1e-9)
        seen |= set(labels)
    assert len(seen) == 1


def test_a_sunk_box_is_not_pushed_by_the_side_of_the_ledge_that_it_overhangs(tmp_path):
    ledge = trimesh.creation.box(bounds=[[-2, -2, -1], [0, 2, 0]])
    wall = trimesh.creation.box(bounds=[[-2, -2, 0], [-1.5, 2, 1]])
    trimesh.util.concatenate(ledge, wall).export(tmp_path / "ledge.off")
    gaps, normals, _, _ = Stage({"type": "mesh", "file": str(tmp_path / "ledge.off")}, CUBE).points([0.1, 0, 0.199])
    assert gaps == pytest.approx([-1e-3] * 4, abs=1e-9)
    assert normals[:, 2] == pytest.approx(1)


def test_a_particle_that_sinks_into_a_seam_takes_the_normal_of_the_top():
    tiles = [{"type": "box", "size": [1, 1, 1], "position": [x, 0, -0.5]} for x in (-0.5, 0.5)]
    gaps, normals, _, _ = Stage(tiles, {"type": "sphere", "radius": 1e-3}).points([1e-4, 0, -5e-3])
    assert gaps[0] == pytest.approx(-6e-3)
    assert normals[:, 2] == pytest.approx(1)


def test_kernels_for_surfaces_and_seams_are_left_out_where_there_are_none():
    scene = Stage(CUBE, BALL).scene
    assert scene.surfaces is None
    assert not scene.seams.mend
