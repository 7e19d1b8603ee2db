"""`Forces`: the contact forces as inputs of the equations, by which they reach the reactions and the accelerations."""

from holonom.codegen.kernels import fill, kernel
from holonom.codegen.structs import Floats, Struct
from holonom.collision.records import Scene
from holonom.collision.vectors import add_scaled, load, scale, store
from holonom.contact.rows import Rows, add_generalized_force, in_world
from holonom.equations.cartesian import Cartesian


class Forces(Struct):
    size: int
    inputs: Floats  # (size,) what the equations read, in N and N m. It starts with the force on each Cartesian speed
    of_stops: int  # where the three forces of each stop start
    of_planes: int  # where the world force of each plane starts


def make_forces(equations: Cartesian) -> Forces:
    layout = equations.layout
    start = layout.applied.index
    forces = Forces(of_stops=layout.stop_forces.index - start, of_planes=layout.plane_forces.index - start)
    forces.size = forces.of_planes + 3 * len(layout.planes)
    forces.inputs = equations.inputs[start:]
    return forces


@kernel
def write_forces(forces: Forces, rows: Rows, scene: Scene, out: Floats) -> None:
    """f = λ / duration for the last impulses, into `out`, which is laid out as `inputs` is."""
    fill(out, forces.size)
    for i in range(rows.count):
        if not rows.active[i]:
            continue
        force = scale(1 / rows.duration, load(rows.impulse, 3 * i))
        if i < rows.stops:
            store(out, forces.of_stops + 3 * i, force)
        elif force[0] != 0:
            add_generalized_force(rows, i, force, out)
            shape = scene.points.first[i - rows.stops]
            if shape < scene.planes:
                at = forces.of_planes + 3 * shape
                store(out, at, add_scaled(load(out, at), 1.0, in_world(rows, i, force)))
