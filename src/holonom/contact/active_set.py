"""`ActiveSet`: a direct solve for the contacts of a tree, with each held in the mode that the sweeps have found.

Sweeps soon find which contacts press, stick or slip, but are slow to settle the impulses of those that act on each
other, as do a foot's corners and the dry friction of a leg's joints. With the modes held, the problem is linear:

    a contact that sticks         u = 0, for its three impulses
    a contact that slips          uₙ = 0 and uₜ = −γ λₜ across the slip, while λ stays on the cone
    dry friction that holds       uₜ = 0

A step that would take a contact out of its mode ends there, and the rest is solved again.
"""

import numpy as np

from holonom.codegen.kernels import compiled, kernel
from holonom.codegen.structs import Floats, Function, Ints, shifted
from holonom.collision.vectors import Vec3, add_scaled, dot, load, load_index, scale, store
from holonom.contact.tree_rows import TreeRows
from holonom.linalg.gauss import eliminate

VECTORIZE = True
_MOST_SOLVES = 8  # in one call
_SOFTNESS = 1e-5  # of a contact's mobility. Redundant contacts then keep the shares that they have
_WITHIN = 1 - 1e-9  # of its bound, for friction that holds
_NORMAL, _ALONG, _ACROSS = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)


class ActiveSet(Function):
    """A call takes W as `y`, its width as `t` and u as `out`. It changes `impulse`, and u with it."""

    rows: TreeRows
    friction: Floats  # these three are those of the `TreeSolver`
    dry_friction: Floats
    impulse: Floats
    size: int  # the unknowns, each with its equation
    contact: Ints  # (size,) that each belongs to
    push: Floats  # (size, 3) the change of that contact's λ for a unit of the unknown
    measure: Floats  # (size, 3) the part of its u that the equation brings to zero
    compliance: Floats  # (size,) what the equation gains for a unit of its own unknown, besides W's part, in 1/kg
    response: Floats  # (size, width) W times each push
    matrix: Floats  # (size, size) in 1/kg
    amount: Floats  # (size,) of each unknown, in N s
    change: Floats  # (contacts, 3) of λ, in N s


def make_active_set(rows: TreeRows, friction: Floats, dry_friction: Floats, impulse: Floats) -> ActiveSet:
    a = ActiveSet(code=compiled(solve_active_set), rows=rows, friction=friction, dry_friction=dry_friction)
    a.impulse = impulse
    a.contact, a.compliance, a.amount, a.change = np.zeros((4, 3 * rows.most))
    a.push, a.measure = np.zeros((2, 9 * rows.most))
    a.response, a.matrix = np.zeros((2, rows.stride**2))
    return a


@kernel
def _sticks(impulse: Vec3, friction: float) -> bool:
    return np.sqrt(impulse[1] ** 2 + impulse[2] ** 2) < _WITHIN * friction * impulse[0]


@kernel
def _add_unknown(a: ActiveSet, i: int, push: Vec3, measure: Vec3, compliance: float) -> None:
    a.contact[a.size] = i
    store(a.push, 3 * a.size, push)
    store(a.measure, 3 * a.size, measure)
    a.compliance[a.size] = compliance + _SOFTNESS * a.rows.mobility[i] + 1e-100
    a.size += 1


@kernel
def _list_unknowns(a: ActiveSet, velocity: Floats) -> None:
    t = a.rows
    a.size = 0
    for i in range(t.count):
        impulse, columns = load(a.impulse, 3 * i), t.start[i + 1] - t.start[i]
        if a.dry_friction[i] > 0:
            if abs(impulse[1]) < _WITHIN * a.dry_friction[i]:
                _add_unknown(a, i, _ALONG, _ALONG, 0.0)
        elif _sticks(impulse, a.friction[i]):
            _add_unknown(a, i, _NORMAL, _NORMAL, 0.0)
            _add_unknown(a, i, _ALONG, _ALONG, 0.0)
            if columns == 3:
                _add_unknown(a, i, _ACROSS, _ACROSS, 0.0)
        elif impulse[0] > 0:
            _add_unknown(a, i, scale(1 / impulse[0], impulse), _NORMAL, 0.0)
            square = impulse[1] ** 2 + impulse[2] ** 2
            if columns == 3 and square > 0:
                aside = scale(1 / np.sqrt(square), (0.0, -impulse[2], impulse[1]))
                slip = -dot(load(velocity, load_index(t.start, i)), (0.0, impulse[1], impulse[2]))
                _add_unknown(a, i, aside, aside, max(slip, 0.0) / square)


@kernel
def _solve(a: ActiveSet, delassus: Floats, width: int, velocity: Floats) -> bool:
    """Find the amounts. Returns False if mostly the softness meets the equations, so that the modes can't all hold."""
    t, n = a.rows, a.size
    for j in range(n):
        push, response = load(a.push, 3 * j), shifted(a.response, j * width)
        own = shifted(delassus, t.start[a.contact[j]] * width)
        for k in range(width):
            response[k] = push[0] * own[k] + push[1] * own[width + k] + push[2] * own[2 * width + k]
    store(a.response, n * width, (0.0, 0.0, 0.0))  # a contact with one column reads two more
    wanted = 0.0
    for row in range(n):
        measure, first = load(a.measure, 3 * row), load_index(t.start, a.contact[row])
        entries = shifted(a.matrix, row * n)
        for j in range(n):
            entries[j] = dot(measure, load(a.response, j * width + first))
        entries[row] += a.compliance[row]
        a.amount[row] = -dot(measure, load(velocity, first))
        wanted += a.amount[row] ** 2
    eliminate(a.matrix, a.amount, n)
    left = 0.0
    for j in range(n):
        left += (_SOFTNESS * t.mobility[a.contact[j]] * a.amount[j]) ** 2
    return left < 0.25 * wanted


@kernel
def _room(impulse: Vec3, change: Vec3, friction: float, dry: float) -> float:
    """The share of a change that keeps a contact in its mode. It is 1 if all of it does."""
    end = add_scaled(impulse, 1.0, change)
    if dry > 0:
        return (np.copysign(dry, change[1]) - impulse[1]) / change[1] if abs(end[1]) > dry else 1.0
    if not _sticks(impulse, friction):
        return -impulse[0] / change[0] if end[0] < 0 else 1.0
    if _sticks(end, friction):
        return 1.0
    # |λₜ|² − (μ λₙ)² is a quadratic in the share, and is negative at the start.
    cone = friction * friction
    constant = impulse[1] ** 2 + impulse[2] ** 2 - cone * impulse[0] ** 2
    linear = impulse[1] * change[1] + impulse[2] * change[2] - cone * impulse[0] * change[0]
    square = change[1] ** 2 + change[2] ** 2 - cone * change[0] ** 2
    return -constant / (linear + np.sqrt(max(linear * linear - square * constant, 0.0)))


@kernel
def _longest_step(a: ActiveSet) -> float:
    """Gather the amounts into each contact's change, and return the share of it that keeps all modes."""
    for i in range(a.rows.count):
        store(a.change, 3 * i, (0.0, 0.0, 0.0))
    for j in range(a.size):
        at = 3 * load_index(a.contact, j)
        store(a.change, at, add_scaled(load(a.change, at), a.amount[j], load(a.push, 3 * j)))
    share = 1.0
    for j in range(a.size):
        i = load_index(a.contact, j)
        share = min(share, _room(load(a.impulse, 3 * i), load(a.change, 3 * i), a.friction[i], a.dry_friction[i]))
    return share


@kernel
def _take_step(a: ActiveSet, share: float, width: int, velocity: Floats) -> None:
    for i in range(a.rows.count):
        old = load(a.impulse, 3 * i)
        new = add_scaled(old, share, load(a.change, 3 * i))
        has_opened = new[0] < (1 - _WITHIN) * old[0] and share < 1
        store(a.impulse, 3 * i, (0.0, new[1], new[2]) if has_opened else new)
    for j in range(a.size):
        amount, response = share * a.amount[j], shifted(a.response, j * width)
        for k in range(width):
            velocity[k] += amount * response[k]


@kernel
def solve_active_set(a: ActiveSet, width: float, delassus: Floats, velocity: Floats) -> int:
    for _ in range(_MOST_SOLVES):
        _list_unknowns(a, velocity)
        can_hold = _solve(a, delassus, int(width), velocity)
        share = _longest_step(a)
        if not (can_hold or 0 < share < 1):
            break
        _take_step(a, share, int(width), velocity)
        if share == 1:
            break
    return 0
