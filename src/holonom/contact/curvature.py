"""`Curvature`: how much wider a gap will be after a step than its rate says.

Time-stepping takes each surface for its tangent plane. A pin that passes close by a corner would hit that plane, and
between the two corners of a slot the planes leave it no way through, so a drive would push without bound.
"""

import numpy as np

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import Floats, Struct
from holonom.collision.vectors import dot, load, store
from holonom.contact.contacts import Contacts
from holonom.contact.rows import Rows

_SAME_SIDE = 0.8  # the cosine by which a normal may turn in a step. Beyond it the shapes may have passed through


class Curvature(Struct):
    """The contacts as they will be after a step at the present twists."""

    count: int
    key: Floats  # (count,) as in the rows
    gap: Floats  # (count,) in m
    normal: Floats  # (count, 3) in the world


def make_curvature(rows: Rows) -> Curvature:
    key, gap = np.zeros((2, rows.capacity))
    return Curvature(key=key, gap=gap, normal=np.zeros(3 * rows.capacity))


@kernel
def _may_pass_by(c: Contacts, i: int) -> bool:
    """Whether contact i lies between two shapes, and one of them belongs to a mechanism."""
    rows, scene = c.rows, c.search.scene
    in_mechanism = rows.nodes.jointed[rows.first[i]] or rows.nodes.jointed[rows.second[i]]
    return in_mechanism != 0 and scene.points.first[i - rows.stops] >= scene.planes


@kernel
def needs_curvature(c: Contacts, h: float) -> bool:
    """Whether such a contact is open, and its rate would close it within a step h."""
    rows = c.rows
    closes = False
    for i in range(rows.stops, rows.count):
        closes |= 0 < rows.gap[i] < -h * rows.velocity_before[3 * i] and _may_pass_by(c, i)
    return closes


@kernel
def keep_gaps_ahead(ahead: Curvature, rows: Rows) -> None:
    ahead.count = rows.count
    for i in range(rows.count):
        ahead.key[i] = rows.key[i]
        ahead.gap[i] = rows.gap[i]
        store(ahead.normal, 3 * i, load(rows.axes, 9 * i))


@kernel
def widen_gaps(ahead: Curvature, c: Contacts, h: float) -> None:
    """g ← max(g, g(t + h) − h u), so that the linearised gap at the end of the step is the true one."""
    rows = c.rows
    for i in range(rows.stops, rows.count):
        if not (rows.gap[i] > 0 and _may_pass_by(c, i)):
            continue
        for k in range(ahead.count):
            if ahead.key[k] == rows.key[i] and dot(load(ahead.normal, 3 * k), load(rows.axes, 9 * i)) > _SAME_SIDE:
                rows.gap[i] = max(rows.gap[i], ahead.gap[k] - h * rows.velocity_before[3 * i])
