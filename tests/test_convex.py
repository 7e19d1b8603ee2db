"""Every pair of convex shapes, at sizes from 1 mm to 100 m, against a proof of its distance.

The shapes here have support functions of their own, in NumPy. The gap along any normal is a lower bound on
the signed distance, and two points of the shapes give an upper bound. Where the two meet, the answer is right.
"""

import itertools

import casadi as ca
import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import holonom as hn
from holonom.contact.scene import SceneBuilder
from holonom.equations.mechanism import Mechanism
from holonom.parts import ConvexShape
from holonom.parts.keys import Positive
from holonom.parts.shapes.convex import spread_directions
from holonom.parts.shapes.kind import centred

KINDS = ["sphere", "capsule", "box", "cylinder", "ellipsoid", "cone", "pillow", "stone", "boulder"]
WAYS = spread_directions(3000)


class Cone(ConvexShape):
    """Its base is at the origin."""

    name = "cone"
    radius: Positive = None
    height: Positive = None

    def solid(self, dimensions, value):
        return centred(1.0, (0.01, 0.01, 0.01))

    def support(self, direction, value):
        return [(0.0, 0.0, value(self.height)), self.on_circle(direction, value(self.radius), 0.0)]


class Pillow(ConvexShape):
    """The hull of four balls in a square."""

    name = "pillow"
    radius: Positive = None
    half: Positive = None

    def solid(self, dimensions, value):
        return centred(1.0, (0.01, 0.01, 0.01))

    def support(self, direction, value):
        x, y, z = (value(self.radius) * d for d in direction)
        half = value(self.half)
        return [(x + i * half, y + j * half, z) for i in (-1, 1) for j in (-1, 1)]


class Solid:
    """A random shape: Holonom's keys, and the height of the shape along unit vectors in its own axes."""

    def __init__(self, kind, size, rng, file):
        r, h, _ = halves = size * rng.uniform(0.15, 0.5, 3)
        self.size = size
        if kind in ("stone", "boulder"):
            points = halves * Rotation.random(16 if kind == "stone" else 400, rng).apply([1, 0, 0])
            trimesh.convex.convex_hull(points / size).export(file, digits=17)
            points = size * trimesh.load(file, process=False).vertices
            self.keys = {"type": "mesh", "file": str(file), "scale": size, "convex": True}
            self.height = lambda n: (n @ points.T).max(axis=-1)
            return
        self.keys, self.height = {
            "sphere": ({"radius": r}, lambda n: r + 0 * n[..., 2]),
            "capsule": ({"radius": r, "length": 2 * h}, lambda n: r + h * abs(n[..., 2])),
            "box": ({"size": 2 * halves}, lambda n: abs(n) @ halves),
            "cylinder": ({"radius": r, "length": 2 * h}, lambda n: r * aside(n) + h * abs(n[..., 2])),
            "ellipsoid": ({"size": 2 * halves}, lambda n: np.linalg.norm(n * halves, axis=-1)),
            "cone": ({"radius": r, "height": h}, lambda n: np.maximum(r * aside(n), h * n[..., 2])),
            "pillow": ({"radius": r / 2, "half": h}, lambda n: r / 2 + h * abs(n[..., :2]).sum(axis=-1)),
        }[kind]
        own = {"cone": Cone, "pillow": Pillow}.get(kind)
        self.keys = own(type=kind, **self.keys) if own else {"type": kind, **self.keys}

    def farthest(self, n):
        """The gradient of the height, at a normal where it has one."""
        steps = 1e-6 * np.eye(3)
        ahead, behind = (np.linalg.norm(m, axis=1) * self.height(unit(m)) for m in (n + steps, n - steps))
        point = (ahead - behind) / 2e-6
        return point + (self.height(n) - point @ n) * n


def aside(n):
    return np.hypot(n[..., 0], n[..., 1])


def unit(x):
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


def scene_of(shapes, floor=False):
    model = hn.Model(dimensions=3)
    model.set_contact()
    if floor:
        model.add_plane("floor", normal=[0, 0, 1])
    for i, shape in enumerate(shapes):
        model.add_body(f"b{i}", mass=1, inertia=[1, 1, 1], center_of_mass=[0, 0, 0], shape=shape)
    return SceneBuilder(Mechanism(model)).build()


def collide(scene, poses, margin):
    """The gaps, the normals from the earlier shape to the later, the points on the later, and the keys."""
    frames = np.array([[*position, *rotation.T.ravel()] for position, rotation in poses], float)
    scene(0.0, frames, np.full(len(poses), margin / 2))
    p = scene.points
    order = np.argsort(p.gap[: p.count])
    gaps, normals, points = p.gap[order], p.normal.reshape(-1, 3)[order], p.point.reshape(-1, 3)[order]
    if p.count and p.first[0] > p.second[0]:
        normals, points = -normals, points - gaps[:, None] * normals
    return gaps, normals, points, p.key[order]


def gap_along(solids, poses, n):
    (p, R), (q, Q) = poses
    return n @ (q - p) - solids[0].height(n @ R) - solids[1].height(-n @ Q)


def outside_by(solid, pose, point, n):
    """How far a point lies outside, as planes from all around show, and planes ever nearer to the normal n."""
    ways = np.concatenate([WAYS, *(unit(n + turn * WAYS[::30]) for turn in (1e-1, 1e-2, 1e-4, 1e-6))])
    return (ways @ (point - pose[0]) - solid.height(ways @ pose[1])).max()


def nearly_touching(solids, rng, gap):
    """Two points of the shapes face each other along a random normal, a gap apart."""
    R, Q = Rotation.random(2, rng).as_matrix()
    n = unit(rng.normal(size=3))
    return [(np.zeros(3), R), (R @ solids[0].farthest(n @ R) - Q @ solids[1].farthest(-n @ Q) + gap * n, Q)]


def slid_together(scene, solids, rng, gap):
    """Random poses. The second solid is moved along the normal to the wanted gap, after it has sunk in somewhere."""
    small = min(solid.size for solid in solids)
    poses = nearly_touching(solids, rng, -rng.uniform(0, 0.1) * small)
    if solids[0].size > 3 * small or solids[1].size > 3 * small:
        # A small shape would otherwise meet only the corners of a large one.
        poses[1] = (
            poses[1][0] * rng.uniform(1, 1.5) + max(s.size for s in solids) * rng.normal(size=3) / 4,
            poses[1][1],
        )
    for _ in range(3):
        gaps, normals, _, _ = collide(scene, poses, 1e3 * max(solid.size for solid in solids))
        poses[1] = (poses[1][0] + (gap - gaps[0]) * normals[0], poses[1][1])
    return poses


def assert_proven(solids, poses, found, within):
    gaps, normals, points, keys = found
    gap, n, point = gaps[0], normals[0], points[0]
    assert len(set(keys)) == len(keys) <= 4
    assert abs(gap_along(solids, poses, n) - gap) < within
    assert gap_along(solids, poses, WAYS).max() < gap + within
    assert outside_by(solids[0], poses[0], point - gap * n, n) < within
    assert outside_by(solids[1], poses[1], point, -n) < within


PAIRS = [pair for pair in itertools.combinations_with_replacement(KINDS, 2) if pair != ("box", "box")]


@pytest.mark.parametrize("kinds", PAIRS, ids="-".join)
def test_each_pair_has_its_true_distance_or_depth(kinds, tmp_path):
    rng = np.random.default_rng([KINDS.index(kind) for kind in kinds])
    for trial, sizes in enumerate([(1e-3, 2e-3), (100, 60), 10 ** rng.uniform(-3, 2, 2)]):
        solids = [Solid(kinds[i], sizes[i], rng, tmp_path / f"{trial}{i}.obj") for i in range(2)]
        scene = scene_of([solid.keys for solid in solids])
        # A capsule's closed forms place a point only to 1e-6 of its length.
        within = (1e-6 if "capsule" in kinds else 1e-9) * max(sizes)
        for gap in min(sizes) * np.array([0, 1e-9, -1e-9, 1e-6, -1e-5, 1e-2, -1e-2]):
            poses = slid_together(scene, solids, rng, gap)
            assert_proven(solids, poses, collide(scene, poses, 0.1 * min(sizes)), within)


@pytest.mark.parametrize("kinds", list(itertools.combinations_with_replacement(KINDS[2:7], 2))[1:], ids="-".join)
def test_faces_and_lines_that_are_all_but_parallel(kinds):
    rng = np.random.default_rng([KINDS.index(kind) for kind in kinds])
    solids = [Solid(kind, 1.0, rng, None) for kind in kinds]
    scene, square = scene_of([solid.keys for solid in solids]), Rotation.create_group("O").as_matrix()
    for tilt, gap in itertools.product([0, 1e-12, 1e-7, 1e-5, 1e-3], [0, 1e-6, -1e-3]):
        R, Q = square[rng.integers(24, size=2)]
        Q = Rotation.from_rotvec(tilt * unit(rng.normal(size=3))).as_matrix() @ Q
        poses = [(np.zeros(3), R), (np.array([*rng.normal(size=2) / 5, 2]), Q)]
        gaps, normals, _, _ = collide(scene, poses, 10.0)
        poses[1] = (poses[1][0] + (gap - gaps[0]) * normals[0], Q)
        assert_proven(solids, poses, collide(scene, poses, 0.1), 3e-7)


@pytest.mark.parametrize("kind", ["ellipsoid", "cone", "pillow", "boulder"])
def test_on_a_plane_the_lowest_point_touches(kind, tmp_path):
    rng = np.random.default_rng(KINDS.index(kind))
    solid = Solid(kind, 1.0, rng, tmp_path / "a.obj")
    scene = scene_of([solid.keys], floor=True)
    for R in Rotation.random(30, rng).as_matrix():
        gaps, _, points, keys = collide(scene, [([0, 0, solid.height(-R[2]) - 1e-3], R)], 0.1)
        assert (gaps[0], points[0][2]) == pytest.approx((-1e-3, -1e-3), abs=1e-14) and len(keys) <= 4


@pytest.mark.parametrize("turn, count", [([0, 0, 0], 4), ([np.pi / 2, 0, 0], 2)], ids=["standing", "lying"])
@pytest.mark.parametrize("base", [{"type": "box", "size": [1, 1, 1]}, {"type": "cylinder", "radius": 0.5, "length": 1}])
def test_a_cylinder_keeps_its_points_as_it_trembles(base, turn, count):
    rng = np.random.default_rng(0)
    scene, seen = scene_of([base, {"type": "cylinder", "radius": 0.1, "length": 0.2}]), set()
    for tremble in Rotation.from_rotvec(1e-8 * rng.normal(size=(40, 3))):
        R = (tremble * Rotation.from_rotvec(turn)).as_matrix()
        gaps, _, _, keys = collide(scene, [(np.zeros(3), np.eye(3)), ([0.2, 0.1, 0.6], R)], 1e-6)
        assert len(gaps) == count
        seen |= set(keys)
    assert len(seen) == count


@pytest.mark.parametrize(
    "support, cause",
    [
        (lambda d: [(0, 0, 1) if d[2] > 0 else (0, 0, -1)], "can't branch"),
        (lambda d: (d[0], d[1], d[2]), "a list of points"),
        (lambda d: [(-d[0], d[1], d[2])], "piece 1 of support is not always its own farthest"),
        (lambda d: [(d[0] / ca.hypot(d[0], d[1]), d[1] / ca.hypot(d[0], d[1]), 0), (0, 0, 1)], "finite points"),
        (lambda d: [(0, 0, 0), (1, 0, 0), (0, 1, 0)], "flat"),
        (lambda d: [(1, 0, 0), (0, 1, 0), (0, 0, ca.sign(d[2]))], "piece 3 of support is a segment"),
    ],
)
def test_a_wrong_support_function_is_refused(support, cause):
    class Wrong(Cone):
        def support(self, direction, value):
            return support(direction)

    with pytest.raises(hn.InputError, match=f"bodies.b0.shape: .*{cause}"):
        scene_of([Wrong(type="cone")], floor=True)
