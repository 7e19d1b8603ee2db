"""Where a beam's nodes are as written, and how their sections are turned. It works on floats and on symbols."""

import itertools
from collections.abc import Sequence

from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.linalg.pose import Pose, quaternion_of

_X, _Y, _Z = alg.IDENTITY
ALONG = 1e-6  # the sine of an angle below which two directions count as one


def chords_of(points: Sequence[Vec]) -> list[Vec]:
    return [alg.sub(b, a) for a, b in itertools.pairwise(points)]


def tangents_of(points: Sequence[Vec]) -> list[Vec]:
    """Those of the circle through each point and its neighbours, so that an arc is exact however it is divided."""
    chords = chords_of(points)
    lengths, ways = list(map(alg.norm, chords)), list(map(alg.unit, chords))
    if len(chords) == 1:
        return ways * 2
    inner = [
        alg.unit(alg.add(alg.scale(lengths[i + 1], ways[i]), alg.scale(lengths[i], ways[i + 1])))
        for i in range(len(chords) - 1)
    ]
    first, last = (alg.sub(alg.scale(2 * alg.dot(ways[i], inner[i]), ways[i]), inner[i]) for i in (0, -1))
    return [first, *inner, last]


def plane_poses(points: Sequence[Vec]) -> list[Pose]:
    """The angles count whole turns."""
    poses, before, angle = [], _X, 0.0
    for point, tangent in zip(points, tangents_of(points), strict=True):
        angle = angle + alg.atan2(alg.cross(before, tangent)[2], alg.dot(before, tangent))
        poses.append(Pose(point, alg.turn(_Z, angle), angle))
        before = tangent
    return poses


def space_poses(points: Sequence[Vec], up: Vec | None, near_tangent: Vec, near_up: Vec | None) -> list[Pose]:
    """Each section is carried from the last without twist, and then turned so that `up` lies in its xz-plane.

    The `near` directions are the first tangent and `up` as floats, to choose by.
    """
    side = alg.cross(_Z if near_up is None else alg.unit(near_up), near_tangent)
    quaternion = quaternion_of(near_tangent, side if alg.norm(side) > ALONG else alg.cross(near_tangent, _X))
    poses, before = [], near_tangent
    for point, tangent in zip(points, tangents_of(points), strict=True):
        swing = alg.unit((1 + alg.dot(before, tangent), *alg.cross(before, tangent)))
        quaternion = alg.compose(swing, quaternion)
        if up is not None:
            _, y, z = alg.unapply(alg.rotation_of(quaternion), up)
            quaternion = alg.compose(quaternion, alg.turn(_X, alg.atan2(-y * z, z * z)))  # by less than a right angle
        poses.append(Pose(point, quaternion))
        before = tangent
    return poses
