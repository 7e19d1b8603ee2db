"""The collision kernels on their own, against Coal and against brute force."""

import itertools
import math

import numpy as np
import pytest
import trimesh
from scipy.optimize import brentq
from scipy.spatial.transform import Rotation

import holonom as hn
from holonom.collision.hulls import BOX_CORNERS, BOX_FACES
from holonom.collision.records import EDGE, END, FACE, FEATURE_KINDS, RIM, SIDE, VERTEX
from holonom.contact.scene import SceneBuilder
from holonom.contact.scene_shapes import SKIN
from holonom.equations.mechanism import Mechanism

coal = pytest.importorskip("coal")

KINDS = ["sphere", "capsule", "rod", "box", "cylinder", "mesh"]
POSES = 40
MARGIN = 0.01


class Solid:
    """A random shape about a metre across, as Holonom's keys and as Coal's geometry."""

    def __init__(self, kind, rng, file):
        self.kind, self.turn = kind, np.eye(3)
        self.radius, self.length, self.size = rng.uniform(0.2, 0.5), rng.uniform(0.3, 1.2), rng.uniform(0.3, 1.2, 3)
        keys = {"radius": self.radius, "length": self.length}
        if kind == "sphere":
            keys, self.peer = {"radius": self.radius}, coal.Sphere(self.radius)
        elif kind == "box":
            keys, self.peer = {"size": self.size}, coal.Box(*self.size)
        elif kind == "rod":
            keys, self.peer = {"length": self.length}, coal.Capsule(0.0, self.length)
            self.turn = Rotation.from_rotvec([0, math.pi / 2, 0]).as_matrix()
        elif kind == "mesh":
            keys, self.peer = {"file": str(file)}, self._stone(rng, file)
        else:
            self.peer = {"capsule": coal.Capsule, "cylinder": coal.Cylinder}[kind](self.radius, self.length)
        self.keys = {"type": kind, **keys}

    def _stone(self, rng, file):
        stone = trimesh.convex.convex_hull(rng.normal(size=(25, 3)) * self.size / 4)
        stone.apply_translation(-stone.center_mass).export(file)
        self.stone = stone
        corners, triangles = coal.StdVec_Vec3s(), coal.StdVec_Triangle()
        corners.extend(list(np.array(stone.vertices)))
        triangles.extend([coal.Triangle(*face) for face in stone.faces.tolist()])
        return coal.Convex(corners, triangles)

    def height(self, local):
        """Of a point near the surface, above it."""
        x, y, z = self.turn.T @ local
        if self.kind == "box":
            return (np.abs(local) - self.size / 2).max()
        if self.kind == "mesh":
            return ((local - self.stone.triangles_center) * self.stone.face_normals).sum(axis=1).max()
        if self.kind == "cylinder":
            return max(math.hypot(x, y) - self.radius, abs(z) - self.length / 2)
        half = 0.0 if self.kind == "sphere" else self.length / 2
        return math.hypot(x, y, max(abs(z) - half, 0)) - (0.0 if self.kind == "rod" else self.radius)

    def placed(self, position, rotation):
        return self.peer, coal.Transform3s(rotation @ self.turn, np.array(position, float))


def peer_distance(first, second):
    """Coal's signed distance and normal, for two placed solids."""
    request, result = coal.DistanceRequest(), coal.DistanceResult()
    request.gjk_tolerance = request.epa_tolerance = 1e-10
    request.gjk_max_iterations = request.epa_max_iterations = 1000
    return coal.distance(*first, *second, request, result), np.array(result.normal)


def scene_of(shapes, plane=None, dimensions=3):
    model = hn.Model(dimensions=dimensions)
    model.set_contact()
    if plane is not None:
        model.add_plane("floor", normal=plane)
    for i, shape in enumerate(shapes):
        model.add_body(f"b{i}", mass=1, shape=shape)
    mechanism = Mechanism(model)
    return SceneBuilder(mechanism).build(), SKIN * mechanism.length


def collide(scene, poses, margin=MARGIN):
    """The points, the deepest first, each as (gap, normal, point, shapes, features). A feature is (index, kind)."""
    frames = np.array([[*position, *rotation.T.ravel()] for position, rotation in poses], float)
    scene(0.0, frames, np.full(len(poses), margin / 2))
    p = scene.points
    return [
        (
            p.gap[k],
            p.normal.reshape(-1, 3)[k].copy(),
            p.point.reshape(-1, 3)[k].copy(),
            (p.first[k], p.second[k]),
            (divmod(p.first_feature[k], FEATURE_KINDS), divmod(p.second_feature[k], FEATURE_KINDS)),
        )
        for k in np.argsort(p.gap[: p.count])
    ]


def nearly_touching(first, second, rng, gap):
    """Random poses. The second solid comes in along a ray until it touches, and is then moved along the normal."""
    turns, ray = Rotation.random(2, rng).as_matrix(), Rotation.random(None, rng).apply([1, 0, 0])
    fixed = first.placed(np.zeros(3), turns[0])
    if {first.kind, second.kind} == {"rod"}:
        ray = np.cross(turns[0][:, 0], turns[1][:, 0])
        ray /= np.linalg.norm(ray)

    def beyond(reach):
        return peer_distance(fixed, second.placed(reach * ray, turns[1]))[0] - 1e-4

    position = brentq(beyond, 1e-6, 5, xtol=1e-9) * ray
    position += (gap - 1e-4) * peer_distance(fixed, second.placed(position, turns[1]))[1]
    return (np.zeros(3), turns[0]), (position, turns[1])


@pytest.mark.parametrize("kinds", list(itertools.combinations_with_replacement(KINDS, 2)), ids="-".join)
def test_gaps_depths_and_normals_match_coal(kinds, tmp_path):
    rng = np.random.default_rng([KINDS.index(kind) for kind in kinds])
    solids = [Solid(kind, rng, tmp_path / f"{i}.stl") for i, kind in enumerate(kinds)]
    scene, skin = scene_of([solid.keys for solid in solids])
    most_turn = 2e-3
    if set(kinds) == {"box"}:
        most_turn = math.acos(0.9999)  # within this, a face's normal is taken in place of that of two edges
    for wanted in np.resize([2e-4, -2e-4], POSES):
        poses = nearly_touching(*solids, rng, wanted)
        placed = [solid.placed(*pose) for solid, pose in zip(solids, poses, strict=True)]
        distance, normal = peer_distance(*placed)
        gap, own_normal, point, (_, second), _ = collide(scene, poses)[0]
        assert -2e-6 < gap + skin * kinds.count("rod") - distance < 2e-6
        turned_by = math.acos(min(1.0, own_normal @ (normal if second == 1 else -normal)))
        assert turned_by < most_turn
        position, rotation = poses[second]
        assert abs(solids[second].height(rotation.T @ (point - position))) < 2e-6 + skin


@pytest.mark.parametrize("kind", KINDS)
def test_each_shape_on_a_plane_matches_coal(kind, tmp_path):
    rng = np.random.default_rng(KINDS.index(kind))
    solid, up = Solid(kind, rng, tmp_path / "m.stl"), np.array([2, -1, 2]) / 3
    scene, _ = scene_of([solid.keys], plane=up)
    floor = (coal.Halfspace(up, 0.0), coal.Transform3s())
    for wanted, turn in zip(rng.uniform(-0.1, 0.004, POSES), Rotation.random(POSES, rng).as_matrix(), strict=True):
        position = (3 + wanted - peer_distance(floor, solid.placed(3 * up, turn))[0]) * up
        gap, normal, point, _, features = collide(scene, [(position, turn)])[0]
        assert (gap, point @ up, *normal) == pytest.approx((wanted, wanted, *up), abs=1e-6)
        assert [kind for _, kind in features] == [FACE, {"box": VERTEX, "mesh": VERTEX, "cylinder": RIM}.get(kind, END)]


def check_feature(solid, local, index, kind):
    """A point, in the solid's own axes, must lie on the feature."""
    if solid.kind == "box":
        on_faces = np.isclose(np.abs(local), solid.size / 2, atol=1e-6, rtol=0)
        assert on_faces.sum() == {FACE: 1, EDGE: 2, VERTEX: 3}[kind]
        if kind == VERTEX:
            assert tuple(np.sign(local)) == BOX_CORNERS[index]
        if kind == FACE:
            assert (on_faces.argmax(), np.sign(local[on_faces.argmax()])) == BOX_FACES[index]
    elif kind == END:
        half = solid.length / 2 if solid.kind == "capsule" else 0.0
        assert np.linalg.norm(local - [0, 0, half if index else -half]) == pytest.approx(solid.radius)
    else:
        assert (kind, math.hypot(*local[:2])) == (SIDE, pytest.approx(solid.radius))


@pytest.mark.parametrize("kinds", list(itertools.combinations_with_replacement(["sphere", "capsule", "box"], 2)))
def test_a_point_lies_on_the_features_that_it_names(kinds):
    rng = np.random.default_rng(1)
    solids = [Solid(kind, rng, None) for kind in kinds]
    scene, _ = scene_of([solid.keys for solid in solids])
    for _ in range(POSES):
        poses = nearly_touching(*solids, rng, 1e-4)
        gap, normal, point, shapes, features = collide(scene, poses)[0]
        for shape, feature, at in zip(shapes, features, (point - gap * normal, point), strict=True):
            position, rotation = poses[shape]
            check_feature(solids[shape], rotation.T @ (at - position), *feature)


@pytest.mark.parametrize("dimensions", [2, 3])
@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_a_small_box_stands_on_its_corners_whichever_comes_first(order, dimensions):
    sizes = [[0.2] * dimensions, [2.0, 0.2, 2.0][:dimensions]]
    poses = [([0.1, 0.2, 0], np.eye(3)), ([0, 0, 0], np.eye(3))]
    scene, _ = scene_of([{"type": "box", "size": sizes[k]} for k in order], dimensions=dimensions)
    found = collide(scene, [poses[k] for k in order])
    assert len(found) == 2 ** (dimensions - 1)
    for gap, _, point, shapes, features in found:
        (corner, small), (face, large) = features if order[shapes[0]] == 0 else features[::-1]
        assert (small, large, BOX_FACES[face], gap) == (VERTEX, FACE, (1, 1), pytest.approx(0))
        assert tuple(np.sign(point - poses[0][0])[:dimensions]) == BOX_CORNERS[corner][:dimensions]


@pytest.mark.parametrize("count", [10, 300])
def test_the_broad_phase_finds_each_near_pair_once(count):
    rng = np.random.default_rng(count)
    radii = np.where(np.arange(count) % 40 == 3, 0.8, rng.uniform(0.03, 0.12, count))
    centers = rng.uniform(-1, 1, (count, 3))
    scene, _ = scene_of([{"type": "sphere", "radius": radius} for radius in radii])
    found = collide(scene, [(center, np.eye(3)) for center in centers])
    gaps = np.linalg.norm(centers[:, None] - centers, axis=2) - radii[:, None] - radii
    near = [pair for pair in itertools.combinations(range(count), 2) if gaps[pair] < MARGIN]
    assert near and sorted(shapes for _, _, _, shapes, _ in found) == near
