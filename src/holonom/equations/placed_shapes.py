"""A model's shapes and planes, placed for the laws that look at them."""

from collections.abc import Sequence

from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.model.inertia import orientation
from holonom.model.model import Model
from holonom.parts.element import Node
from holonom.parts.keys import Evaluate
from holonom.parts.shapes.kind import Geometry, Primitive
from holonom.parts.stages import PlacedShape


def placed_shapes(model: Model, nodes: Sequence[Node], value: Evaluate, number: Evaluate) -> list[PlacedShape]:
    """Whether they collide or not."""
    found = []
    for node, particle in enumerate(model.particles.values()):
        if particle.radius is not None:
            ball, plain = (Geometry(Primitive.ROUND, radius=f(particle.radius)) for f in (value, number))
            found.append(PlacedShape(node, ball, plain, alg.ZERO, alg.IDENTITY))
    for node, body in enumerate(model.bodies.values(), len(model.particles)):
        for shape in body.shape:
            geometry = shape.geometry(model.dimensions, value)
            center = nodes[node].arm(alg.pad(value(shape.position)))
            axes = alg.transpose(alg.rotation_of(orientation(shape, value)))
            cycled = tuple(alg.tidy(axes[(geometry.axis + k) % 3]) for k in (1, 2, 3))
            found.append(PlacedShape(node, geometry, shape.geometry(model.dimensions, number), center, cycled))
    return found


def placed_planes(model: Model, value: Evaluate) -> tuple[tuple[Vec, Vec], ...]:
    return tuple((alg.pad(value(p.point)), alg.unit(alg.pad(value(p.normal)))) for p in model.planes.values())
