"""Solving the chosen contacts, island by island: `v` gains M⁻¹ Jᵀ λ, with u = J v + offset under Coulomb's law.

An island of free bodies goes by warm-started Gauss-Seidel. One that is small, or that those sweeps leave far from
solved, or that has joints, is solved exactly on its dense matrix.
"""

import numpy as np

from holonom.codegen.kernels import call, fill, kernel
from holonom.codegen.structs import Floats, Ints, shifted
from holonom.collision.vectors import dot, load, scale, store
from holonom.contact.contacts import Contacts, add_forces, add_response, in_world, velocity
from holonom.contact.coulomb import MOST_FOR_NEWTON, solve_by_softening, solve_coulomb
from holonom.contact.lemke import solve_lemke

TOO_MANY = -5
VECTORIZE = True
_SMALL = 16  # contacts in an island that is solved exactly even in a crowd
_EXACT = 1e-12  # of the velocities in play
_GOOD = 1e-4
_POOR = 0.1


@kernel
def slot_of(c: Contacts, key: float) -> int:
    at = (int(key) * 2654435761 >> 7) & (c.table_size - 1)
    while c.table_key[at] != key + 1 and c.table_key[at] != 0:
        at = (at + 1) & (c.table_size - 1)
    return at


@kernel
def recall(c: Contacts, i: int) -> None:
    at = slot_of(c, c.key[i])
    if c.table_key[at] == 0:
        store(c.impulse, 3 * i, (0.0, 0.0, 0.0))
        return
    force = scale(c.duration, load(c.table_force, 3 * at))
    for row in range(3):
        c.impulse[3 * i + row] = dot(force, load(c.axes, 9 * i + 3 * row))


@kernel
def remember(c: Contacts) -> None:
    c.table_size = 16
    while c.table_size < 2 * c.count:
        c.table_size *= 2
    fill(c.table_key, c.table_size)
    for i in range(c.count):
        if c.chosen[i] and (c.impulse[3 * i] != 0 or c.bound[i] != 0):
            at = slot_of(c, c.key[i])
            c.table_key[at] = c.key[i] + 1
            store(c.table_force, 3 * at, in_world(c, i, scale(1 / c.duration, load(c.impulse, 3 * i))))


@kernel
def root_of(c: Contacts, node: int) -> int:
    while c.island[node] != node:
        c.island[node] = c.island[c.island[node]]
        node = c.island[node]
    return node


@kernel
def sort_islands(c: Contacts) -> None:
    """Afterwards the contacts of the island with root r are order[counts[r − 1] : counts[r]]."""
    for node in range(c.nodes):
        c.island[node], c.counts[node] = node, 0
    for i in range(c.count):
        a, b = c.family[c.first[i]], c.family[c.second[i]]
        c.chosen[i] = c.chosen[i] if max(a, b) >= 0 else 0
        if c.chosen[i] and min(a, b) >= 0:
            c.island[root_of(c, a)] = root_of(c, b)
    for counting in range(2):
        for i in range(c.count):
            if c.chosen[i]:
                root = root_of(c, max(c.family[c.first[i]], c.family[c.second[i]]))
                c.order[c.counts[root]] = i
                c.counts[root] += 1
        total = 0
        for node in range(0 if counting else c.nodes):
            total, c.counts[node] = total + c.counts[node], total


@kernel
def coupling(c: Contacts, row: int, other: int) -> float:
    total = 0.0
    for k in range(12):
        total += c.jacobian[12 * row + k] * c.push[12 * other + k]
    return total


@kernel
def prepare(c: Contacts, i: int) -> None:
    """M⁻¹ Jᵀ for free bodies, and what a sweep needs of the contact's own block of W. Most contacts never need it."""
    if c.pivots[4 * i] != 0:
        return
    for part in range(6):
        at, m = 36 * i + 6 * part, shifted(c.mobility, 10 * (c.second[i] if part % 2 else c.first[i]))
        torque = load(c.jacobian, at + 3)
        store(c.push, at, scale(m[0], load(c.jacobian, at)))
        store(c.push, at + 3, (dot(load(m, 1), torque), dot(load(m, 4), torque), dot(load(m, 7), torque)))
    row = 3 * i
    c.pivots[4 * i] = 1 / (coupling(c, row, row) + 1e-100)
    c.pivots[4 * i + 1] = 1 / (max(coupling(c, row + 1, row + 1), coupling(c, row + 2, row + 2)) + 1e-100)
    c.pivots[4 * i + 2], c.pivots[4 * i + 3] = coupling(c, row + 1, row), coupling(c, row + 2, row)


@kernel
def kick(c: Contacts, i: int, x: float, y: float, z: float) -> None:
    p, a, b = shifted(c.push, 36 * i), shifted(c.v, 6 * c.first[i]), shifted(c.v, 6 * c.second[i])
    for k in range(6):
        a[k] += p[k] * x + p[12 + k] * y + p[24 + k] * z
    for k in range(6):
        b[k] += p[6 + k] * x + p[18 + k] * y + p[30 + k] * z


@kernel
def relax(c: Contacts, members: Ints, count: int, sweep: int, calm: float) -> float:
    """One sweep over the contacts of nodes that the last one stirred. Returns the largest change of a velocity."""
    largest = 0.0
    for m in range(count):
        i = members[m]
        if max(c.stirred[c.first[i]], c.stirred[c.second[i]]) < sweep - 1:
            continue
        x, w = shifted(c.impulse, 3 * i), shifted(c.pivots, 4 * i)
        closing = velocity(c, i, 0) + c.offset[3 * i]
        if closing >= 0 and x[0] == 0 and c.bound[i] == 0:
            continue
        if w[0] == 0:
            prepare(c, i)
        normal = max(0.0, x[0] - w[0] * closing)
        change = normal - x[0]
        z1 = x[1] - w[1] * (velocity(c, i, 1) + c.offset[3 * i + 1] + w[2] * change)
        z2 = x[2] - w[1] * (velocity(c, i, 2) + c.offset[3 * i + 2] + w[3] * change)
        radius, square = c.friction[i] * normal + c.bound[i] * c.duration, z1 * z1 + z2 * z2
        if square > radius * radius:
            z1, z2 = z1 * (radius / np.sqrt(square)), z2 * (radius / np.sqrt(square))
        size = (abs(change) + abs(z1 - x[1]) + abs(z2 - x[2])) / w[0]
        largest = max(largest, size)
        if size >= calm:
            c.stirred[c.first[i]] = c.stirred[c.second[i]] = sweep
            c.stirred[-1] = 0
        kick(c, i, change, z1 - x[1], z2 - x[2])
        x[0], x[1], x[2] = normal, z1, z2
    return largest


@kernel
def fill_dense(c: Contacts, members: Ints, count: int, jointed: bool) -> None:
    d, n = c.dense, 3 * count
    d.size = n
    for m in range(count):
        prepare(c, members[m])
    for column in range(n):
        i, own = members[column // 3], 3 * members[column // 3] + column % 3
        d.b[column], d.x[column] = velocity(c, i, column % 3) + c.offset[own], c.impulse[own]
        d.friction[column // 3], d.bound[column // 3] = c.friction[i], c.bound[i] * c.duration
        if jointed:
            fill(c.x, c.size)
            add_forces(c, i, (1.0 * (column % 3 == 0), 1.0 * (column % 3 == 1), 1.0 * (column % 3 == 2)), c.x)
            call(c.respond, 0.0, c.x, c.x)
        for row in range(n):
            other, total = members[row // 3], 0.0
            for side in range(2):
                node = c.second[other] if side else c.first[other]
                j = shifted(c.jacobian, 36 * other + 12 * (row % 3) + 6 * side)
                p = shifted(c.push, 12 * own + (6 if node == c.second[i] else 0))
                for k in range(6 if node >= 0 and (jointed or node == c.first[i] or node == c.second[i]) else 0):
                    total += j[k] * (
                        p[k] if not jointed else c.x[c.speed[6 * node + k]] if c.speed[6 * node + k] >= 0 else 0.0
                    )
            d.w[row * n + column] = total
    largest = 1e-100
    for row in range(n):
        largest = max(largest, d.w[row * n + row])
    for a in range(0, n, 3):
        normal, across = d.w[a * (n + 1)], max(d.w[(a + 1) * (n + 1)], d.w[(a + 2) * (n + 1)])
        # A joint may leave a contact no motion along one of its rows.
        d.gain[a] = 1 / (normal if normal > 1e-9 * across + 1e-14 * largest else across + 1e-6 * largest)
        d.gain[a + 1] = d.gain[a + 2] = 1 / across if across * d.gain[a] > 1e-9 else d.gain[a]
        # Dry friction acts even where motions leave it nothing to slow down. It is then judged as on free bodies.
        free = c.pivots[4 * members[a // 3] + 1]
        if d.bound[a // 3] > 0 and across * free < 1e-9:
            d.gain[a] = d.gain[a + 1] = d.gain[a + 2] = free


@kernel
def solve_exactly(c: Contacts, members: Ints, count: int, jointed: bool, tolerance: float, tries: int) -> float:
    """`v` must be without the island's impulses."""
    d = c.dense
    fill_dense(c, members, count, jointed)
    error = solve_lemke(d) if d.facets else solve_coulomb(d, tolerance, tries)
    enough = tolerance / _EXACT * (_GOOD**2 if count <= _SMALL else _GOOD if count <= 4 * _SMALL else np.inf)
    if not (d.facets or c.hurried or error <= enough):
        error = solve_by_softening(d, 100 * tolerance, error)
    fill(c.x, c.size if jointed else 0)
    for m in range(count):
        store(c.impulse, 3 * members[m], load(d.x, 3 * m))
        if jointed:
            add_forces(c, members[m], load(d.x, 3 * m), c.x)
        else:
            kick(c, members[m], d.x[3 * m], d.x[3 * m + 1], d.x[3 * m + 2])
    if jointed:
        add_response(c)
    return error


@kernel
def kick_all(c: Contacts, members: Ints, count: int, sign: float) -> None:
    for m in range(count):
        x = shifted(c.impulse, 3 * members[m])
        if x[0] != 0 or x[1] != 0 or x[2] != 0:
            prepare(c, members[m])
            kick(c, members[m], sign * x[0], sign * x[1], sign * x[2])


@kernel
def solve_island(c: Contacts, members: Ints, count: int) -> float:
    """Returns the misfit over the velocities in play, or a negative number if the island is too large."""
    d, jointed, in_play = c.dense, False, c.length * c.pace * (c.pace * c.duration if c.duration else 1e-9)
    moving = 0.0
    for m in range(count):
        i = members[m]
        jointed |= c.jointed[c.first[i]] + c.jointed[c.second[i]] > 0
        in_play = max(in_play, -velocity(c, i, 0) - c.offset[3 * i])
        moving = max(moving, abs(c.before[3 * i]))
        c.stirred[c.first[i]] = c.stirred[c.second[i]] = 0
        c.pivots[4 * i] = 0.0
        recall(c, i)
    if jointed or d.facets:
        if 3 * count > d.capacity or (count * (d.facets + 2) + 2) ** 2 > d.room * (d.facets > 0) + 1e18 * (
            d.facets == 0
        ):
            return -1.0
        return solve_exactly(c, members, count, jointed, _EXACT * in_play, 60) / in_play
    kick_all(c, members, count, 1.0)
    falling = c.length * c.pace**2 * c.duration
    error, calm = 0.0, min(c.calm * falling, 0.03 * moving + 1e-3 * falling) * c.hurried
    for sweep in range(c.sweeps if c.hurried else 8):
        error = relax(c, members, count, sweep, calm) / in_play
        if error <= max(_EXACT, calm / in_play):
            return 0.0
    if 3 * count <= MOST_FOR_NEWTON and (not c.hurried or count <= _SMALL or error > _POOR):
        kick_all(c, members, count, -1.0)
        tolerance = (_GOOD if c.hurried else _EXACT) * in_play
        error = solve_exactly(c, members, count, False, tolerance, 8 if c.hurried else 60) / in_play
    return error


@kernel
def solve(c: Contacts, _t: float, _y: Floats, _out: Floats) -> int:
    """Returns 1 if an island was left poorly solved, and TOO_MANY if one has no room."""
    sort_islands(c)
    start, worst = 0, 0.0
    # In a crowd, only the islands that sweeps can't cope with are worth an exact solve.
    c.hurried = c.counts[c.nodes - 1] > MOST_FOR_NEWTON
    for root in range(c.nodes):
        if c.counts[root] > start:
            error = solve_island(c, shifted(c.order, start), c.counts[root] - start)
            if error < 0:
                return TOO_MANY
            start, worst = c.counts[root], error if not error <= worst else worst
    c.misfit = worst
    if c.duration:
        remember(c)
    return not worst <= _GOOD
