"""Mass properties of bodies, on numbers or on symbols."""

from holonom.codegen.symbols import Scalar
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.model.parts import Body
from holonom.parts.keys import Evaluate as Evaluate
from holonom.parts.shapes.kind import MassProperties as MassProperties
from holonom.parts.shapes.kind import Shape


def orientation(part: Body | Shape, value: Evaluate) -> Vec:
    """The unit quaternion of a body or a shape, however it was written."""
    if part.angle is not None:
        return alg.turn(alg.IDENTITY[2], value(part.angle))
    if part.rpy is not None:
        return alg.from_rpy(value(part.rpy))
    return alg.NO_TURN if part.quaternion is None else alg.unit(value(part.quaternion))


def mass_properties(body: Body, dimensions: int, value: Evaluate) -> MassProperties:
    """What the body states wins over what its shapes give."""
    if body.mass is not None and body.inertia is not None:
        mass, center, inertia = value(body.mass), alg.ZERO, alg.diagonal(alg.ZERO)
    else:
        mass, center, inertia = _from_shapes(body, dimensions, value)
    if body.center_of_mass is not None:
        center = alg.pad(value(body.center_of_mass))
    if body.inertia is not None:
        given = value(body.inertia)
        if not isinstance(given, tuple):
            given = (0.0, 0.0, given) if dimensions == 2 else (given, given, given)
        inertia = given if isinstance(given[0], tuple) else alg.diagonal(given)
    return MassProperties(mass, center, inertia)


def _from_shapes(body: Body, dimensions: int, value: Evaluate) -> MassProperties:
    solids = [shape.solid(dimensions, value) for shape in body.shape]
    masses = [_mass_of(shape, body, solid.mass, value) for shape, solid in zip(body.shape, solids, strict=True)]
    if body.mass is not None:
        whole = sum(masses)
        masses = [value(body.mass)] if len(masses) == 1 else [value(body.mass) * m / whole for m in masses]
    return combine([placed(*piece, value) for piece in zip(body.shape, solids, masses, strict=True)])


def placed(shape: Shape, solid: MassProperties, mass: Scalar, value: Evaluate) -> MassProperties:
    """A shape's solid with this mass, in its body's axes."""
    rotation = alg.rotation_of(orientation(shape, value))
    center = alg.add(alg.pad(value(shape.position)), alg.apply(rotation, solid.center))
    inertia = tuple(alg.scale(mass, row) for row in alg.rotate_tensor(rotation, solid.inertia))
    return MassProperties(mass, center, inertia)


def combine(pieces: list[MassProperties]) -> MassProperties:
    """The mass properties of pieces that are welded together."""
    if len(pieces) == 1:
        return pieces[0]
    mass = sum(piece.mass for piece in pieces)
    center, inertia = alg.ZERO, alg.diagonal(alg.ZERO)
    for piece in pieces if not alg.is_zero(mass) else ():
        center = alg.add(center, alg.scale(piece.mass / mass, piece.center))
    for piece in pieces:
        shifted = alg.offset_inertia(piece.mass, alg.sub(piece.center, center))
        inertia = alg.add_matrices(inertia, alg.add_matrices(piece.inertia, shifted))
    return MassProperties(mass, center, inertia)


def _mass_of(shape: Shape, body: Body, measure: Scalar, value: Evaluate) -> Scalar:
    if shape.mass is not None:
        return value(shape.mass)
    density = shape.density if shape.density is not None else body.density
    return measure if density is None else measure * value(density)
