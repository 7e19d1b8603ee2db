"""Mass properties of shapes and bodies, on numbers or on symbols."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from holonom.codegen.symbols import Scalar
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Mat, Vec
from holonom.model.parts import Body, Shape

# Turns what a key holds (a number, an expression, or a tuple of them) into scalars.
Evaluate = Callable[[Any], Any]


class MassProperties(NamedTuple):
    mass: Scalar
    center: Vec  # in the body's local axes
    inertia: Mat  # about the centre, in local axes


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
    solids = [solid_of(shape, dimensions, value) for shape in body.shape]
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


def solid_of(shape: Shape, dimensions: int, value: Evaluate) -> MassProperties:
    """The length, area or volume of a shape, its centroid, and its inertia per unit mass."""
    if shape.type == "mesh":
        return mesh_solid(shape, value)
    r, length = value(shape.radius), value(shape.length)
    if shape.type == "rod":
        measure, moments = length, (0.0, length**2 / 12, length**2 / 12)
    elif shape.type == "box":
        size = value(shape.size)
        x, y, z = (edge * edge / 12 for edge in alg.pad(size))
        measure, moments = math.prod(size), (y + z, x + z, x + y)
    elif dimensions == 2:
        measure, polar = _stadium(r, length) if shape.type == "capsule" else (math.pi * r**2, r**2 / 2)
        moments = (0.0, 0.0, polar)
    elif shape.type == "sphere":
        measure, moments = 4 / 3 * math.pi * r**3, (0.4 * r**2,) * 3
    elif shape.type == "cylinder":
        across = r**2 / 4 + length**2 / 12
        measure, moments = math.pi * r**2 * length, (across, across, r**2 / 2)
    else:
        tube, ball = math.pi * r**2 * length, 4 / 3 * math.pi * r**3
        measure = tube + ball
        across = tube * (r**2 / 4 + length**2 / 12) + ball * (0.4 * r**2 + length**2 / 4 + 3 * length * r / 8)
        moments = (across / measure, across / measure, (tube / 2 + 0.4 * ball) * r**2 / measure)
    return MassProperties(measure, alg.ZERO, alg.diagonal(moments))


def _stadium(r: Scalar, length: Scalar) -> tuple[Scalar, Scalar]:
    """Area and polar moment per unit mass of a plane capsule: a rectangle between two half discs."""
    middle, ends = 2 * r * length, math.pi * r**2
    moment = middle * (length**2 + 4 * r**2) / 12 + ends * (r**2 / 2 + length**2 / 4 + 4 * r * length / (3 * math.pi))
    return middle + ends, moment / (middle + ends)


def mesh_solid(shape: Shape, value: Evaluate, hull: bool = False) -> MassProperties:
    from holonom.model.meshes import mesh_moments

    volume, center, second = mesh_moments(str(shape.file), hull)
    k = value(1.0 if shape.scale is None else shape.scale)
    k = k if isinstance(k, tuple) else (k, k, k)
    spread = [[k[i] * k[j] * second[i][j] for j in range(3)] for i in range(3)]
    trace = spread[0][0] + spread[1][1] + spread[2][2]
    inertia = tuple(tuple((trace if i == j else 0.0) - spread[i][j] for j in range(3)) for i in range(3))
    stretch = alg.sqrt((k[0] * k[1] * k[2]) ** 2)
    return MassProperties(volume * stretch, tuple(a * b for a, b in zip(k, center, strict=True)), inertia)
