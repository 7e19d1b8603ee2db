"""The shapes of a mechanism that take part in contact, in numbers or in symbols."""

from collections.abc import Sequence
from typing import NamedTuple

from holonom.codegen.symbols import Scalar
from holonom.contact.mesh_pieces import colliding_pieces
from holonom.equations.mechanism import Mechanism
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Mat, Vec
from holonom.model.inertia import orientation
from holonom.model.model import Model
from holonom.model.parts import Shape, Surface
from holonom.model.validation import fixed_bodies
from holonom.parts.beams.shapes import shapes_of
from holonom.parts.keys import Evaluate
from holonom.parts.shapes.kind import Geometry, Primitive


class Material(NamedTuple):
    friction: Scalar = 0.0
    restitution: Scalar = 0.0


class Collider(NamedTuple):
    node: int
    geometry: Geometry
    center: Vec  # from the node's centre of mass, in the node's axes
    axes: Mat  # its three axes in the node's. A segment or a cylinder lies along the last
    material: Material = Material()
    place: int = 0  # of its shape in its body's list


def colliders_of(mechanism: Mechanism, value: Evaluate) -> list[Collider]:
    """In the order of the scene's shapes, where they follow the planes."""
    model, found = mechanism.model, list[Collider]()
    if model.contact is None and not model.planes:
        return found
    for node, particle in enumerate(model.particles.values()):
        if particle.collide:
            ball = Geometry(Primitive.ROUND, radius=0.0 if particle.radius is None else value(particle.radius))
            found.append(Collider(node, ball, alg.ZERO, alg.IDENTITY, _material(value, particle, model.contact)))
    fixed = fixed_bodies(model)
    for node, (name, body) in enumerate(model.bodies.items(), len(model.particles)):
        places = {id(shape): place for place, shape in enumerate(body.shape)}
        for shape in body.colliding_shapes():
            geometry = shape.geometry(model.dimensions, value)
            center = mechanism.nodes[node].arm(alg.pad(value(shape.position)))
            axes = alg.transpose(alg.rotation_of(orientation(shape, value)))
            cycled = tuple(axes[(geometry.axis + k) % 3] for k in (1, 2, 3))
            material = _material(value, shape, body, model.contact)
            pieces = [geometry]
            if geometry.primitive is Primitive.TRIANGLES:
                pieces = colliding_pieces(name, geometry, moves=name not in fixed)
            found += [Collider(node, piece, center, cycled, material, places[id(shape)]) for piece in pieces]
    for name, beam in model.beams.items():
        material = _material(value, beam, model.contact)
        shapes = shapes_of(mechanism.meshes[name], value) if beam.collide else []
        found += [Collider(x.node, x.geometry, x.center, x.axes, material) for x in shapes]
    return found


def materials_of(model: Model, colliders: Sequence[Collider], value: Evaluate) -> list[Material]:
    """Of the planes, and then of the colliders."""
    planes = [_material(value, plane, model.contact) for plane in model.planes.values()]
    return planes + [collider.material for collider in colliders]


def _material(value: Evaluate, *sources: Shape | Surface | None) -> Material:
    """Each coefficient comes from the first source that states it, or else is 0."""
    frictions = [source.friction for source in sources if source and source.friction is not None]
    restitutions = [source.restitution for source in sources if source and source.restitution is not None]
    return Material(value(frictions[0]) if frictions else 0.0, value(restitutions[0]) if restitutions else 0.0)
