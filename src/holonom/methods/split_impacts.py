"""An impact that a gap term spreads over two steps, taken as one.

The first step stops the approach only so far as to close the gap. If the slip turns within the impact, Coulomb's law
on each part doesn't add up to that on the whole, however short the step. So the second step takes the first one's
impulses back, and solves for the sum of both.
"""

import numpy as np

from holonom.codegen.kernels import copy, fill, kernel
from holonom.codegen.structs import Floats, Struct
from holonom.collision.vectors import dot, load, scale, store
from holonom.contact.contacts import Contacts, add_contact_work, add_motion_work, slowest_impact, solve_impulses
from holonom.contact.response import apply_load
from holonom.contact.rows import Rows, add_generalized_force, in_world

_MOST_LOADED = 16  # contacts. In a crowd, impacts overlap at any step that one can afford
_MOST_ROWS = 200


class SplitImpact(Struct):
    """The impulses of the last step, if that began an impact."""

    count: int
    key: Floats  # (count,) as in the rows
    impulse: Floats  # (count, 3) in the world, in N s
    taken_back: Floats  # (contacts, 3) less those, on the axes of the present rows
    total: Floats  # (contacts, 3) over both steps


def make_split_impact(rows: Rows) -> SplitImpact:
    taken_back, total = np.zeros((2, 3 * min(rows.capacity, _MOST_ROWS)))
    key, impulse = np.zeros(_MOST_LOADED), np.zeros(3 * _MOST_LOADED)
    return SplitImpact(key=key, impulse=impulse, taken_back=taken_back, total=total)


@kernel
def _keep_if_begun(split: SplitImpact, c: Contacts) -> None:
    rows = c.rows
    slowest = slowest_impact(c, rows.duration)
    count, has_friction, is_begun = 0, False, False
    for i in range(rows.count):
        if not (rows.active[i] and rows.impulse[3 * i] > 0):
            continue
        if count == _MOST_LOADED:
            return
        has_friction |= rows.friction[i] > 0
        if rows.restitution[i] == 0:
            is_begun |= rows.gap[i] > slowest * rows.duration and rows.velocity_before[3 * i] < -slowest
            split.key[count] = rows.key[i]
            store(split.impulse, 3 * count, in_world(rows, i, load(rows.impulse, 3 * i)))
            count += 1
    if is_begun and has_friction:
        split.count = count


@kernel
def _take_back(split: SplitImpact, c: Contacts) -> None:
    """v −= M⁻¹ Jᵀ λ, with the last step's impulses on the contacts that take part again."""
    rows, response = c.rows, c.response
    fill(split.taken_back, 3 * rows.count)
    fill(response.load, response.load_size)
    for i in range(rows.count):
        for k in range(split.count):
            if rows.active[i] and rows.key[i] == split.key[k]:
                back = scale(-1.0, load(split.impulse, 3 * k))
                for row in range(3):
                    split.taken_back[3 * i + row] = dot(back, load(rows.axes, 9 * i + 3 * row))
                add_generalized_force(rows, i, load(split.taken_back, 3 * i), response.load)
    apply_load(response)


@kernel
def solve_whole_impacts(split: SplitImpact, c: Contacts, t: float, y: Floats) -> int:
    """As `solve_impulses`. The rows are left with this step's own share."""
    rows = c.rows
    is_small = rows.count <= _MOST_ROWS
    goes_on = is_small and split.count > 0
    if goes_on:
        _take_back(split, c)
    split.count = 0
    status = solve_impulses(c, t, y)
    if goes_on:
        copy(rows.impulse, split.total, 3 * rows.count)
        copy(split.taken_back, rows.impulse, 3 * rows.count)
        add_contact_work(c, y)
        add_motion_work(c, t, y, y)
        for k in range(3 * rows.count):
            rows.impulse[k] += split.total[k]
    elif is_small:
        _keep_if_begun(split, c)
    return status
