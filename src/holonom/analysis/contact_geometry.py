"""A contact that the collision kernels found, as formulas of the state and the parameters.

The kernels say which features touch. There are formulas for a face (of a plane or a box) or a ball, against a ball or a
cylinder's rim. A ball is a sphere or a round end, or a box's corner with no radius.
"""

from collections.abc import Sequence
from typing import NamedTuple

import casadi as ca
import numpy as np

from holonom.analysis.tangent_flow import NotDifferentiable
from holonom.codegen.symbols import Scalar
from holonom.collision.hulls import BOX_CORNERS, BOX_FACES
from holonom.collision.records import BOX, END, FACE, FEATURE_KINDS, PLANE, RIM, VERTEX
from holonom.contact.colliders import colliders_of, materials_of
from holonom.contact.pair_rules import pairs_of_shapes
from holonom.contact.problem import ContactProblem
from holonom.contact.scene_seams import is_continued
from holonom.equations.layout import Layout
from holonom.equations.mechanism import Mechanism
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Mat, Vec
from holonom.names import listing


class Touch(NamedTuple):
    gap: Scalar
    velocities: Vec  # along the normal and two tangents
    friction: Scalar = 0.0
    restitution: Scalar = 0.0
    dry_friction: Scalar = 0.0  # in a joint
    point: Vec = alg.ZERO
    normal: Vec = alg.ZERO


class Feature(NamedTuple):
    shape: int  # as the scene numbers them
    kind: int  # FACE, VERTEX, END or RIM
    number: int  # which of that kind


class Features(NamedTuple):
    base: Feature  # a face or a ball, which gives the normal
    tip: Feature  # a ball or a rim
    helper: int  # the world axis from which the tangents between two balls are made


class _Motion(NamedTuple):
    """Of a node, in the world."""

    center: Vec
    rotation: Mat
    velocity: Vec
    spin: Vec

    def to_world(self, arm: Vec) -> Vec:
        return alg.add(self.center, alg.apply(self.rotation, arm))

    def velocity_at(self, point: Vec) -> Vec:
        return alg.add(self.velocity, alg.cross(self.spin, alg.sub(point, self.center)))


class Geometry:
    """For a mechanism of numbers or of symbols, at the Cartesian state y."""

    def __init__(self, mechanism: Mechanism, layout: Layout, y: Sequence[Scalar]) -> None:
        self.mechanism, self.layout, self.y = mechanism, layout, y
        self._planes = list(mechanism.model.planes.values())
        colliders = colliders_of(mechanism, mechanism.value)
        self._colliders = dict(enumerate(colliders, len(self._planes)))
        self._materials = materials_of(mechanism.model, colliders, mechanism.value)
        self._owners = [*mechanism.model.planes, *(mechanism.nodes[collider.node].name for collider in colliders)]

    def touch(self, features: Features) -> Touch:
        """The gap is n · (point − surface), and the velocities are the tip's at its point, less the base's there."""
        base, tip, flat = features.base, features.tip, self.mechanism.flat
        first, second = self._motion(base.shape), self._motion(tip.shape)
        arm, radius = self._ball(tip)
        center = second.to_world(arm)
        if base.kind == FACE:
            arm, triad = self._face(base)
            along, across, normal = (alg.apply(first.rotation, way) for way in triad)
            surface = first.to_world(arm)
        else:
            arm, base_radius = self._ball(base)
            base_center = first.to_world(arm)
            normal = alg.unit(alg.sub(center, base_center))
            along = alg.unit(alg.cross(alg.IDENTITY[2 if flat else features.helper], normal))
            across = alg.cross(normal, along)
            surface = alg.add(base_center, alg.scale(base_radius, normal))
        inward = normal
        if tip.kind == RIM:
            axle = alg.apply(second.rotation, self._colliders[tip.shape].axes[2])
            inward = alg.unit(alg.sub(normal, alg.scale(alg.dot(normal, axle), axle)))
        point = alg.sub(center, alg.scale(radius, inward))
        slip = alg.sub(second.velocity_at(point), first.velocity_at(point))
        velocities = (alg.dot(normal, slip), alg.dot(along, slip), 0.0 if flat else alg.dot(across, slip))
        friction, restitution = (self._coefficient(features, key) for key in ("friction", "restitution"))
        gap = alg.dot(normal, alg.sub(point, surface))
        return Touch(gap, velocities, friction, restitution, point=point, normal=normal)

    def _face(self, face: Feature) -> tuple[Vec, Sequence[Vec]]:
        """A point of it from the node's centre of mass, and its two tangents and its normal, in the node's axes."""
        mechanism = self.mechanism
        if face.shape not in self._colliders:
            plane = self._planes[face.shape]
            return alg.pad(mechanism.value(plane.point)), mechanism.triad(plane.normal)
        box = self._colliders[face.shape]
        axis, side = BOX_FACES[face.number]
        normal = alg.scale(float(side), box.axes[axis])
        along = box.axes[(axis + 1) % mechanism.model.dimensions]
        point = alg.add(box.center, alg.scale(box.geometry.half_edges[axis], normal))
        return point, (along, alg.cross(normal, along), normal)

    def _ball(self, ball: Feature) -> tuple[Vec, Scalar]:
        """The centre of a ball or a rim, from the node's centre of mass in the node's axes, and its radius."""
        collider = self._colliders[ball.shape]
        geometry = collider.geometry
        if ball.kind == VERTEX:
            signs = BOX_CORNERS[ball.number]
            local = alg.pad(tuple(sign * half for sign, half in zip(signs, geometry.half_edges, strict=False)))
        else:
            local = (0.0, 0.0, geometry.half_length if ball.number == 1 else -geometry.half_length)
        return alg.add(collider.center, alg.unapply(collider.axes, local)), geometry.radius

    def _motion(self, shape: int) -> _Motion:
        if shape not in self._colliders:
            return _Motion(alg.ZERO, alg.IDENTITY, alg.ZERO, alg.ZERO)
        node, layout, size = self._colliders[shape].node, self.layout, self.layout.dimensions
        q = tuple(self.y[layout.state.positions][layout.position_start[node] : layout.position_start[node + 1]])
        v = tuple(self.y[layout.state.speeds][layout.velocity_start[node] : layout.velocity_start[node + 1]])
        if not layout.is_body[node]:
            rotation, spin = alg.IDENTITY, alg.ZERO
        elif self.mechanism.flat:
            rotation, spin = alg.rotation_about(alg.IDENTITY[2], q[2]), (0.0, 0.0, v[2])
        else:
            rotation, spin = alg.rotation_of(q[3:]), v[3:]
        return _Motion(alg.pad(q[:size]), rotation, alg.pad(v[:size]), alg.apply(rotation, spin))

    def _coefficient(self, features: Features, key: str) -> Scalar:
        model, value = self.mechanism.model, self.mechanism.value
        names = [self._owners[features.base.shape], self._owners[features.tip.shape]]
        shapes = (features.base.shape, features.tip.shape)
        places = [self._colliders[shape].place if shape in self._colliders else 0 for shape in shapes]
        of_shapes = pairs_of_shapes(model).get(tuple(sorted(zip(names, places, strict=True))))
        of_bodies = [pair for pair in model.contact.pairs if pair.shapes is None] if model.contact else []
        for pair in (of_shapes, *reversed(of_bodies)):
            if pair is not None and set(pair.between) == set(names) and getattr(pair, key) is not None:
                return value(getattr(pair, key))
        return ca.fmin(*(getattr(self._materials[feature.shape], key) for feature in (features.base, features.tip)))


def features_of(problem: ContactProblem, numbers: Geometry, i: int) -> Features:
    """The features that collision reported for the problem's contact i, if there is a formula for them."""
    c = problem.contacts
    scene, k = c.search.scene, i - c.rows.stops
    points = scene.points
    base = _decoded(points.first[k], points.first_feature[k])
    tip = _decoded(points.second[k], points.second_feature[k])
    point, normal = points.point.reshape(-1, 3)[k], points.normal.reshape(-1, 3)[k]
    if tip.kind == FACE or base.kind == RIM:
        base, tip, normal = tip, base, -normal

    if any(is_continued(scene.seams, feature.shape) for feature in (base, tip)):
        raise NotDifferentiable(f"{listing(problem.parts_of(i))} touch on shapes that are flush with others")

    def is_ball(feature: Feature) -> bool:
        return feature.kind == END or (feature.kind == VERTEX and scene.kind[feature.shape] == BOX)

    is_face = base.kind == FACE and scene.kind[base.shape] in (PLANE, BOX)
    if (is_face or is_ball(base)) and (is_ball(tip) or tip.kind == RIM):
        features = Features(base, tip, 0 if is_face else int(np.abs(normal).argmin()))
        if _agrees(numbers, features, point, normal, 1e-4 * c.length):
            return features
    raise NotDifferentiable(
        f"{listing(problem.parts_of(i))} touch along an edge or a mesh, or on a curve with no formula"
    )


def _decoded(shape: int, feature: int) -> Feature:
    number, kind = divmod(int(feature), FEATURE_KINDS)
    return Feature(int(shape), kind, number)


def _agrees(numbers: Geometry, features: Features, point: np.ndarray, normal: np.ndarray, tolerance: float) -> bool:
    """A formula misses the kernels' point where a rim lies flat."""
    try:
        touch = numbers.touch(features)
    except ZeroDivisionError:
        return False
    # The kernels' point may lie on either shape.
    aside = np.cross(np.subtract(touch.point, point), normal)
    return bool(np.abs(aside).max() < tolerance and np.dot(touch.normal, normal) > 1 - 1e-9)
