"""How each mesh collides: as it is, as its hull, or as convex pieces. And what the user is told of that."""

from collections.abc import Iterator

from holonom.equations.mechanism import Mechanism
from holonom.errors import InputError
from holonom.model.validation import fixed_bodies
from holonom.names import listing
from holonom.parts.shapes.convex_pieces import split
from holonom.parts.shapes.kind import Geometry, Primitive
from holonom.parts.shapes.mesh_files import mesh_file


def colliding_pieces(body: str, mesh: Geometry, moves: bool) -> list[Geometry]:
    """Only a mesh that is fixed stays concave."""
    if mesh.vertices:
        return [mesh]
    try:
        mesh_file(mesh.file).check_not_flat()
    except InputError as error:
        raise InputError(f"bodies.{body}: contact needs its shape, but {error} Or set collide = false.") from None
    if not moves:
        return [mesh]
    hull = mesh._replace(convex=True)
    if not _is_concave(mesh):
        return [hull]
    try:
        count = len(split(mesh_file(mesh.file)).pieces)
    except ImportError:
        return [hull]
    return [hull._replace(piece=piece) for piece in range(count)]


def remarks_on_meshes(mechanism: Mechanism) -> tuple[list[str], list[str]]:
    """The notes and the warnings on the concave meshes that move. Bodies that share a mesh share a note."""
    users: dict[tuple[str, float], list[str]] = {}
    for body, mesh in _moving_meshes(mechanism):
        if _is_concave(mesh):
            users.setdefault((mesh.file, max(map(abs, mesh.scale))), []).append(body)
    notes, as_hulls = [], []
    for (file, scale), bodies in users.items():
        try:
            pieces, error = split(mesh_file(file))
        except ImportError:
            as_hulls += bodies
            continue
        count = "1 convex piece" if len(pieces) == 1 else f"{len(pieces)} convex pieces"
        notes.append(
            f'The concave mesh "{file}" of {listing(bodies)} collides as {count}, with an error of up to '
            f"{error * scale:.2g} m."
        )
    if not as_hulls:
        return notes, []
    warning = (
        f"Concave meshes that move collide as their convex hulls: {listing(as_hulls)}. To split them into convex "
        'pieces, install CoACD with the extra "holonom[concave]". If the hull will do, set convex = true.'
    )
    return notes, [warning]


def _is_concave(mesh: Geometry) -> bool:
    return not mesh.convex and not mesh_file(mesh.file).encloses_its_hull


def _moving_meshes(mechanism: Mechanism) -> Iterator[tuple[str, Geometry]]:
    model = mechanism.model
    if model.contact is None and not model.planes:
        return
    fixed = fixed_bodies(model)
    for name, body in model.bodies.items():
        for shape in () if name in fixed else body.colliding_shapes():
            geometry = shape.geometry(model.dimensions, mechanism.number)
            if geometry.primitive is Primitive.TRIANGLES:
                yield name, geometry
