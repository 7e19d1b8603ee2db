"""`Forces`: the contact forces as inputs of the equations, by which they reach the reactions and the accelerations."""

import itertools
from collections.abc import Sequence

import numpy as np

from holonom.codegen.kernels import fill, kernel
from holonom.codegen.structs import Floats, Ints, Struct
from holonom.collision.records import Scene
from holonom.collision.vectors import Vec3, add_scaled, load, scale, store
from holonom.contact.beam_owners import owners_named
from holonom.contact.rows import Rows, add_generalized_force, in_world
from holonom.equations.cartesian import Cartesian
from holonom.equations.layout import PAIR_COLUMNS
from holonom.linalg.pattern import offsets

_PAIR_SIZE, _NORMAL = len(PAIR_COLUMNS), PAIR_COLUMNS.index("normal")


class Forces(Struct):
    """Each named pair is listed under both of its owners."""

    size: int
    inputs: Floats  # (size,) what the equations read, in N and N m. It starts with the force on each Cartesian speed
    of_stops: int  # where the three forces of each stop start
    of_planes: int  # where the world force of each plane starts
    of_pairs: int  # where the PAIR_COLUMNS of each named pair start
    listed_start: Ints  # (owners + 1,) where each owner's list starts
    listed_pair: Ints  # (2 pairs,) the pair's number
    listed_partner: Ints  # (2 pairs,) its other owner
    listed_sign: Floats  # (2 pairs,) 1 under the pair's second owner, and −1 under its first


def make_forces(equations: Cartesian, owners: Sequence[str]) -> Forces:
    layout = equations.layout
    start = layout.applied.index
    forces = Forces(of_stops=layout.stop_forces.index - start, of_planes=layout.plane_forces.index - start)
    forces.of_pairs = layout.pair_columns.index - start
    forces.size = forces.of_pairs + _PAIR_SIZE * len(layout.pairs)
    forces.inputs = equations.inputs[start:]
    listed = []
    for number, pair in enumerate(equations.mechanism.model.named_pairs.values()):
        for first, second in itertools.product(*(owners_named(equations.mechanism, name) for name in pair.between)):
            listed += [(second, number, first, 1), (first, number, second, -1)]
    table = np.array(sorted(listed), int).reshape(-1, 4)
    owner, forces.listed_pair, forces.listed_partner, forces.listed_sign = table.T.copy()
    forces.listed_start = offsets(np.bincount(owner, minlength=len(owners)))
    return forces


@kernel
def add_to_pairs(forces: Forces, scene: Scene, point: int, force: Vec3, normal: float, out: Floats) -> None:
    """`force` is that on the point's second shape, in the world, and `normal` is its part along the normal."""
    first = scene.owner[scene.points.first[point]]
    second = scene.owner[scene.points.second[point]]
    for k in range(forces.listed_start[second], forces.listed_start[second + 1]):
        if forces.listed_partner[k] == first:
            at = forces.of_pairs + _PAIR_SIZE * forces.listed_pair[k]
            store(out, at, add_scaled(load(out, at), forces.listed_sign[k], force))
            out[at + _NORMAL] += normal


@kernel
def write_forces(forces: Forces, rows: Rows, scene: Scene, out: Floats) -> None:
    """f = λ / duration for the last impulses, into `out`, which is laid out as `inputs` is."""
    fill(out, forces.size)
    has_pairs = forces.size > forces.of_pairs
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
            if has_pairs:
                add_to_pairs(forces, scene, i - rows.stops, in_world(rows, i, force), force[0], out)
