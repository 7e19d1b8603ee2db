"""A contact that the collision kernels found, as formulas of the state and the parameters.

It is a face (of a plane or a box) or a ball against a ball: a sphere, a round end, a corner or a cylinder's rim. Which
ones is found by trying each on numbers, against the kernels' own point.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import casadi as ca
import numpy as np

from holonom.analysis.tangent_flow import NotDifferentiable
from holonom.codegen.symbols import Scalar
from holonom.contact.problem import ContactProblem
from holonom.equations.layout import Layout
from holonom.equations.mechanism import Mechanism
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.model.inertia import orientation
from holonom.model.names import listing


class Touch(NamedTuple):
    gap: Scalar
    velocities: Vec  # along the normal and two tangents
    friction: Scalar = 0.0
    restitution: Scalar = 0.0
    bound: Scalar = 0.0  # of dry friction in a joint
    point: Vec = alg.ZERO
    normal: Vec = alg.ZERO


class Features(NamedTuple):
    """A face or a ball of one shape, and a ball of another. Shapes are numbered as in the scene."""

    shapes: tuple[int, int]
    is_face: bool
    first: int
    second: int
    helper: int  # the world axis from which the tangents between two balls are made


class Geometry:
    """For a mechanism of numbers or of symbols."""

    def __init__(self, mechanism: Mechanism, layout: Layout, y: Sequence[Scalar]) -> None:
        self.mechanism, self.layout, self.y, model = mechanism, layout, y, mechanism.model
        parts = [*model.particles.items(), *model.bodies.items()]
        self.shapes: list[tuple[int, str, Any, Any]] = [
            (-1, name, plane, plane) for name, plane in model.planes.items()
        ]
        for node, (name, part) in enumerate(parts):
            self.shapes += [(node, name, part, shape) for shape in getattr(part, "shape", [part]) if part.collide]

    def touch(self, features: Features) -> Touch:
        (a, b), flat = features.shapes, self.mechanism.flat
        (origin, turn, *_), (other, other_turn, *_) = self._motion(a), self._motion(b)
        local, radius, axle = self.balls(b)[features.second]
        center = alg.add(other, alg.apply(other_turn, local))
        if features.is_face:
            place, triad = self.faces(a)[features.first]
            (along, across, normal), base = (
                (alg.apply(turn, way) for way in triad),
                alg.add(origin, alg.apply(turn, place)),
            )
        else:
            place, own, _ = self.balls(a)[features.first]
            base = alg.add(origin, alg.apply(turn, place))
            normal = alg.unit(alg.sub(center, base))
            along = alg.unit(alg.cross(alg.IDENTITY[2 if flat else features.helper], normal))
            across, base = alg.cross(normal, along), alg.add(base, alg.scale(own, normal))
        down = normal
        if axle is not None:
            axle = alg.apply(other_turn, axle)
            down = alg.unit(alg.sub(normal, alg.scale(alg.dot(normal, axle), axle)))
        point = alg.sub(center, alg.scale(radius, down))
        slip = alg.sub(self._velocity(b, point), self._velocity(a, point))
        velocities = (alg.dot(normal, slip), alg.dot(along, slip), 0.0 if flat else alg.dot(across, slip))
        surface = (self._coefficient(a, b, key) for key in ("friction", "restitution"))
        return Touch(alg.dot(normal, alg.sub(point, base)), velocities, *surface, point=point, normal=normal)  # type: ignore[misc]

    def faces(self, index: int) -> list[tuple[Vec, Sequence[Vec]]]:
        """A point and a triad for each, from the node's centre of mass."""
        (node, _, _, shape), mechanism = self.shapes[index], self.mechanism
        if node < 0:
            return [(alg.pad(mechanism.value(shape.point)), mechanism.triad(shape.normal))]
        if getattr(shape, "type", "") != "box":
            return []
        (center, axes), size, found = self._placed(index), mechanism.value(shape.size), list[Any]()
        for k, sign in itertools.product(range(len(size)), (-1.0, 1.0)):
            normal = alg.scale(sign, axes[k])
            along = axes[1 - k] if mechanism.flat else axes[(k + 1) % 3]
            found.append((alg.add(center, alg.scale(size[k] / 2, normal)), (along, alg.cross(normal, along), normal)))
        return found

    def balls(self, index: int) -> list[tuple[Vec, Scalar, Vec | None]]:
        """A centre and a radius for each, and the axle if it is only a rim."""
        (node, _, part, shape), value, flat = self.shapes[index], self.mechanism.value, self.mechanism.flat
        if node < 0 or getattr(shape, "type", "") == "mesh":
            return []
        radius = 0.0 if shape.radius is None else value(shape.radius)
        if shape is part:
            return [(alg.ZERO, radius, None)]
        center, axes = self._placed(index)
        if shape.type == "box":
            size = value(shape.size)
            corners = (
                alg.pad(tuple(k * x for k, x in zip(signs, size, strict=True)))
                for signs in itertools.product((-0.5, 0.5), repeat=len(size))
            )
            return [(alg.add(center, alg.unapply(axes, corner)), 0.0, None) for corner in corners]
        if shape.type == "sphere" or (flat and shape.type == "cylinder"):
            return [(center, radius, None)]
        axis = axes[0 if flat or shape.type == "rod" else 2]
        ends = (alg.add(center, alg.scale(sign * value(shape.length), axis)) for sign in (-0.5, 0.5))
        return [(end, radius, axis if shape.type == "cylinder" else None) for end in ends]

    def _placed(self, index: int) -> tuple[Vec, tuple[Vec, ...]]:
        (node, _, _, shape), value = self.shapes[index], self.mechanism.value
        center = self.mechanism.nodes[node].arm(alg.pad(value(shape.position)))
        return center, alg.transpose(alg.rotation_of(orientation(shape, value)))

    def _motion(self, index: int) -> tuple[Vec, Any, Vec, Vec]:
        node, layout, size = self.shapes[index][0], self.layout, self.layout.dimensions
        if node < 0:
            return alg.ZERO, alg.IDENTITY, alg.ZERO, alg.ZERO
        q = tuple(self.y[layout.position_start[node] : layout.position_start[node + 1]])
        v = tuple(self.y[layout.positions :][layout.velocity_start[node] : layout.velocity_start[node + 1]])
        turn = (
            alg.IDENTITY
            if len(q) == size
            else alg.rotation_of(q[3:])
            if size == 3
            else alg.rotation_about(alg.IDENTITY[2], q[2])
        )
        return alg.pad(q[:size]), turn, alg.pad(v[:size]), alg.apply(turn, (*alg.ZERO, *v[size:])[-3:])

    def _velocity(self, index: int, point: Vec) -> Vec:
        center, _, velocity, spin = self._motion(index)
        return alg.add(velocity, alg.cross(spin, alg.sub(point, center)))

    def _coefficient(self, a: int, b: int, key: str) -> Scalar:
        contact, ends = self.mechanism.model.contact, [self.shapes[a], self.shapes[b]]
        for pair in contact.pairs if contact else ():
            if set(pair.between) == {end[1] for end in ends} and getattr(pair, key) is not None:
                return self.mechanism.value(getattr(pair, key))
        stated = (getattr(contact, key, None) if getattr(end[2], key) is None else getattr(end[2], key) for end in ends)
        return ca.fmin(*(0.0 if x is None else self.mechanism.value(x) for x in stated))


def identify(problem: ContactProblem, numbers: Geometry, i: int) -> tuple[Features, Touch]:
    """The features behind the problem's contact i."""
    c, k = problem.contacts, i - problem.contacts.stops
    points = c.scene.points
    pair, point, normal = (
        (int(points.first[k]), int(points.second[k])),
        points.point[3 * k :][:3],
        points.normal[3 * k :][:3],
    )
    for shapes, is_face in itertools.product((pair, pair[::-1]), (True, False)):
        firsts = (numbers.faces if is_face else numbers.balls)(shapes[0])
        for first, second in itertools.product(range(len(firsts)), range(len(numbers.balls(shapes[1])))):
            features = Features(shapes, is_face, first, second, 0 if is_face else int(np.abs(normal).argmin()))
            try:
                touch = numbers.touch(features)
            except ZeroDivisionError:
                continue
            close = (
                np.allclose(touch.point, point, rtol=0, atol=1e-4 * c.length)
                and abs(touch.gap - c.gap[i]) < 1e-4 * c.length
            )
            if close and np.dot(touch.normal, normal) * (1 if shapes == pair else -1) > 1 - 1e-9:
                return features, touch
    raise NotDifferentiable(f"{listing(problem.parts_of(i))} touch along an edge or a mesh")
