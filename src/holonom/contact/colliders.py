"""The shapes of a mechanism that take part in contact, in numbers or in symbols."""

from typing import NamedTuple

from holonom.codegen.symbols import Scalar
from holonom.equations.mechanism import Mechanism
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Mat, Vec
from holonom.model.inertia import orientation
from holonom.model.model import Model
from holonom.parts.keys import Evaluate
from holonom.parts.shapes.kind import Geometry, Primitive


class Collider(NamedTuple):
    node: int
    geometry: Geometry
    center: Vec  # from the node's centre of mass, in the node's axes
    axes: Mat  # its three axes in the node's. A segment or a cylinder lies along the last


def colliders_of(mechanism: Mechanism, value: Evaluate) -> list[Collider]:
    """In the order of the scene's shapes, where they follow the planes."""
    model, found = mechanism.model, list[Collider]()
    if model.contact is None and not model.planes:
        return found
    for node, particle in enumerate(model.particles.values()):
        if particle.collide:
            ball = Geometry(Primitive.ROUND, radius=0.0 if particle.radius is None else value(particle.radius))
            found.append(Collider(node, ball, alg.ZERO, alg.IDENTITY))
    for node, body in enumerate(model.bodies.values(), len(model.particles)):
        if not body.collide:
            continue
        for shape in body.shape:
            geometry = shape.geometry(model.dimensions, value)
            center = mechanism.nodes[node].arm(alg.pad(value(shape.position)))
            axes = alg.transpose(alg.rotation_of(orientation(shape, value)))
            cycled = tuple(axes[(geometry.axis + k) % 3] for k in (1, 2, 3))
            found.append(Collider(node, geometry, center, cycled))
    return found


def surface_coefficient(model: Model, name: str, key: str, value: Evaluate) -> Scalar:
    """The "friction" or the "restitution" of a particle, a body or a plane: its own, or else the model's, or 0."""
    part = model.bodies.get(name) or model.particles.get(name) or model.planes[name]
    for source in (part, model.contact):
        if source is not None and getattr(source, key) is not None:
            return value(getattr(source, key))
    return 0.0
