"""Every pair of convex shapes, at sizes from 1 mm to 100 m, against a proof of its distance.

The shapes here have support functions and distance functions of their own. The gap along any normal is a lower bound
on the signed distance, and two points of the shapes give an upper bound. Where the two meet, the answer is right.
"""

import itertools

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

G = 9.81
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
    """Two points of the shapes face each other along a random normal, a gap apart. Then come the shapes' edges too."""
    R, Q = Rotation.random(2, rng).as_matrix()
    n = unit(rng.normal(size=3))
    return [(np.zeros(3), R), (R @ solids[0].farthest(n @ R) - Q @ solids[1].farthest(-n @ Q) + gap * n, Q)]


def slid_together(scene, solids, rng, gap):
    """Random poses. The second solid is moved along the normal to the wanted gap, after it has sunk in somewhere."""
    small = min(solid.size for solid in solids)
    poses = nearly_touching(solids, rng, -rng.uniform(0, 0.1) * small)
    if solids[0].size > 3 * small or solids[1].size > 3 * small:
        # A small shape would otherwise meet only the corners of a large one.
        poses[1] = (poses[1][0] * rng.uniform(1, 1.5) + max(s.size for s in solids) * rng.normal(size=3) / 4, poses[1][1])
    for _ in range(3):
        gaps, normals, _, _ = collide(scene, poses, 1e3 * max(solid.size for solid in solids))
        poses[1] = (poses[1][0] + (gap - gaps[0]) * normals[0], poses[1][1])
    return poses
