"""`Solver`: the impulses λ of the active contacts, island by island.

The twists gain M⁻¹ Jᵀ λ, such that λ and J v + offset obey Coulomb's law. An island of free bodies goes by warm-started
Gauss-Seidel. One that is small, or that those sweeps leave far from solved, or that has joints, is solved on its dense
matrix, and one that is too large for that by sweeps with momentum.
Residuals are measured against the velocities in play in the island.
"""

import numpy as np

from holonom.codegen.kernels import call, compiled, fill, kernel
from holonom.codegen.structs import Floats, Function, Ints, shifted
from holonom.collision.vectors import load, load_index, store
from holonom.contact.accelerated import Accelerated, converge, make_accelerated
from holonom.contact.coulomb import MOST_FOR_NEWTON, make_round_cone
from holonom.contact.delassus import pose_island
from holonom.contact.dense import DenseProblem
from holonom.contact.gauss_seidel import (
    GaussSeidel,
    apply_impulse,
    apply_impulses,
    begin_contact,
    list_pairs,
    make_gauss_seidel,
    sweep_awake,
)
from holonom.contact.islands import Islands, find_islands, make_islands
from holonom.contact.lemke import make_polyhedral_cone
from holonom.contact.passivity import Passivity, limit_work, make_passivity, resume_recovery
from holonom.contact.response import Response, apply_load
from holonom.contact.rows import Rows, add_generalized_force, row_velocity
from holonom.contact.warm_start import WarmStart, make_warm_start, recall_impulse, remember_forces

VECTORIZE = True
SOLVED, UNCONVERGED, TOO_MANY = 0, 1, -5
SWEEPS = 60  # over an island of a large problem, by default
_MOST_DENSE = 500  # contacts in an island that has joints
_SMALL_ISLAND = 16  # contacts. It is worth a dense solve even in a large problem
_EXACT, _GOOD, _POOR = 1e-12, 1e-4, 0.1  # residuals
_MOST_UPDATES = 20_000_000  # of a contact, by sweeps with momentum
_WAKE_SPEED = 1.6  # of the speed that gravity gives in a step


class Solver(Function):
    """A call returns SOLVED, UNCONVERGED, or TOO_MANY if an island has no room."""

    rows: Rows
    response: Response
    islands: Islands
    warm_start: WarmStart
    gauss_seidel: GaussSeidel
    accelerated: Accelerated
    passivity: Passivity
    dense: DenseProblem
    polyhedral: int  # whether the cone has facets, so that every island is solved by pivoting
    length: float  # of a typical part, in m
    frequency: float  # typical of the motion, in 1/s
    most_sweeps: int  # over an island of a large problem
    is_exact: int  # whether every island is solved to rounding, however many there are, as events need
    limits_work: int  # whether `passivity` acts
    gave_up: int  # whether an island was too large to be solved to rounding
    in_heap: Ints  # (contacts,) see `mark_heaps`
    waiting: int  # how many contacts of the step are set aside for a later round
    is_large: int  # whether so many contacts are active or wait that only a few islands can have a dense solve
    residual: float  # of the worst island


def make_solver(rows: Rows, response: Response, facets: int, length: float, frequency: float) -> Solver:
    """With no facets, the cone is round."""
    contacts = min(rows.capacity, _MOST_DENSE)
    gauss_seidel = make_gauss_seidel(rows)
    return Solver(
        code=compiled(solve),
        rows=rows,
        response=response,
        islands=make_islands(rows),
        warm_start=make_warm_start(rows),
        gauss_seidel=gauss_seidel,
        accelerated=make_accelerated(gauss_seidel),
        passivity=make_passivity(rows, response, gauss_seidel, length),
        dense=make_polyhedral_cone(contacts, facets) if facets else make_round_cone(contacts),
        polyhedral=facets > 0,
        length=length,
        frequency=frequency,
        most_sweeps=SWEEPS,
        in_heap=np.zeros(rows.capacity),
    )


@kernel
def _solve_dense(solver: Solver, members: Ints, count: int, jointed: bool, in_play: float) -> float:
    """The twists must be without the island's impulses. Returns the residual."""
    rows, response, dense = solver.rows, solver.response, solver.dense
    pose_island(solver.gauss_seidel, response, members, count, jointed, dense)
    if solver.is_large and not jointed:
        dense.tolerance = _GOOD * in_play
        dense.most_iterations = 8
    else:
        dense.tolerance = _EXACT * in_play
        dense.most_iterations = 60
    if solver.is_large or count > 4 * _SMALL_ISLAND:
        dense.acceptable = np.inf
    elif count > _SMALL_ISLAND:
        dense.acceptable = _GOOD * in_play
    else:
        dense.acceptable = _GOOD**2 * in_play
    call(dense, 0.0, dense.impulse, dense.impulse)
    if jointed:
        fill(response.load, response.load_size)
    for m in range(count):
        i = load_index(members, m)
        impulse = load(dense.impulse, 3 * m)
        store(rows.impulse, 3 * i, impulse)
        if jointed:
            add_generalized_force(rows, i, impulse, response.load)
        else:
            apply_impulse(solver.gauss_seidel, i, impulse[0], impulse[1], impulse[2])
    if jointed:
        apply_load(response)
    return dense.residual / in_play


@kernel
def _sweep_island(solver: Solver, members: Ints, count: int, in_play: float, fastest: float) -> float:
    """Gauss-Seidel from the warm start. Returns the residual, which is 0 if the sweeps converged."""
    sweeps, wake_speed = 8, 0.0
    if solver.is_large or _goes_by_sweeps(solver, members, count):
        sweeps = solver.most_sweeps
        falling = solver.length * solver.frequency**2 * solver.rows.duration
        wake_speed = min(_WAKE_SPEED * falling, 0.03 * fastest + 1e-3 * falling)
    apply_impulses(solver.gauss_seidel, members, count, 1.0)
    list_pairs(solver.gauss_seidel, members, count)
    residual = 0.0
    for sweep in range(sweeps):
        residual = sweep_awake(solver.gauss_seidel, members, sweep, wake_speed) / in_play
        if residual <= max(_EXACT, wake_speed / in_play):
            return 0.0
    return residual


@kernel
def _converge_island(solver: Solver, members: Ints, count: int, in_play: float) -> float:
    """Sweeps with momentum from the warm start. Returns the residual."""
    apply_impulses(solver.gauss_seidel, members, count, 1.0)
    sweeps = min(40 * count, _MOST_UPDATES // count)
    residual = converge(solver.accelerated, members, count, sweeps, _EXACT * in_play) / in_play
    if residual > _GOOD**2:
        solver.gave_up = True
    return residual


@kernel
def mark_heaps(solver: Solver) -> None:
    """Mark the active contacts whose islands are too large for a dense solve, before some of them are set aside."""
    rows, islands = solver.rows, solver.islands
    find_islands(islands, rows)
    start = 0
    for root in range(rows.nodes.count):
        end = islands.end[root]
        if 3 * (end - start) > MOST_FOR_NEWTON:
            for member in range(start, end):
                solver.in_heap[islands.members[member]] = True
        start = end


@kernel
def _goes_by_sweeps(solver: Solver, members: Ints, count: int) -> bool:
    """Whether an island of free bodies is too large for a dense solve, or a part of one that is.

    So is one of middling size in the later impacts of a time step. The next step takes up what the sweeps leave.
    """
    if 3 * count > MOST_FOR_NEWTON:
        return True
    if solver.is_exact or not solver.limits_work:
        return False
    is_later_impact = solver.rows.duration == 0
    return solver.in_heap[load_index(members, 0)] != 0 or (is_later_impact and count > _SMALL_ISLAND)


@kernel
def _has_joints(rows: Rows, members: Ints, count: int) -> bool:
    for m in range(count):
        i = load_index(members, m)
        if rows.nodes.jointed[rows.first[i]] or rows.nodes.jointed[rows.second[i]]:
            return True
    return False


@kernel
def _solve_island(solver: Solver, members: Ints, count: int, jointed: bool) -> float:
    """Returns the residual, or a negative number if the island is too large."""
    rows = solver.rows
    least_share = solver.frequency * rows.duration if rows.duration > 0 else 1e-9
    falling = solver.length * solver.frequency * least_share
    in_play = falling
    fastest = 0.0
    is_warm = False
    pressing = 0
    for m in range(count):
        i = load_index(members, m)
        approach = -row_velocity(rows, i, 0) - rows.offset[3 * i]
        in_play = max(in_play, approach)
        if approach > 0:
            pressing += 1
        fastest = max(fastest, abs(rows.velocity_before[3 * i]))
        begin_contact(solver.gauss_seidel, i)
        recall_impulse(solver.warm_start, rows, i)
        is_warm |= rows.impulse[3 * i] != 0
    # Rigid contacts that are redundant leave their shares open. The first solve sets those, and warm starts keep them.
    is_first = not is_warm and rows.duration > 0 and not solver.is_large
    solver.dense.shares_evenly = is_first and pressing > 2 and count <= _SMALL_ISLAND
    if not jointed and not solver.polyhedral and not solver.dense.shares_evenly:
        too_large = 3 * count > MOST_FOR_NEWTON
        # A stack that starts at rest stays so if its first solve is exact, since the warm start keeps those forces.
        starts_at_rest = not is_warm and fastest < 1e-6 * falling
        if (too_large and solver.is_exact) or (starts_at_rest and (too_large or solver.is_large)):
            return _converge_island(solver, members, count, in_play)
        residual = _sweep_island(solver, members, count, in_play, fastest)
        worth_solving = not solver.is_large or count <= _SMALL_ISLAND or residual > _POOR
        if residual == 0 or not worth_solving or _goes_by_sweeps(solver, members, count):
            return residual
        apply_impulses(solver.gauss_seidel, members, count, -1.0)
    if count > solver.dense.most_contacts:
        return -1.0
    return _solve_dense(solver, members, count, jointed, in_play)


@kernel
def _solve_passively(solver: Solver, members: Ints, count: int, jointed: bool) -> float:
    """As `_solve_island`, with its work held to its credit."""
    residual = 0.0
    for attempt in range(2):
        residual = _solve_island(solver, members, count, jointed)
        # A prescribed motion must be able to push out what it has pushed in.
        if residual < 0 or not solver.limits_work or (jointed and solver.response.has_motions):
            break
        if attempt > 0:
            resume_recovery(solver.passivity, members, count, jointed)
        by_sweeps = solver.is_large or _goes_by_sweeps(solver, members, count)
        stopped_early = by_sweeps and not solver.is_exact and not jointed
        is_exact = residual <= _GOOD and not stopped_early
        may_repeat = attempt == 0 and (is_exact or count <= _SMALL_ISLAND)
        if not limit_work(solver.passivity, members, count, jointed, is_exact, may_repeat):
            break
    return residual


@kernel
def solve(solver: Solver, _t: float, _y: Floats, _out: Floats) -> int:
    rows, islands = solver.rows, solver.islands
    solver.is_large = find_islands(islands, rows) + solver.waiting > MOST_FOR_NEWTON and not solver.is_exact
    solver.residual = 0.0
    solver.gave_up = False
    start = 0
    for root in range(rows.nodes.count):
        count = islands.end[root] - start
        if count == 0:
            continue
        members = shifted(islands.members, start)
        jointed = _has_joints(rows, members, count)
        residual = _solve_passively(solver, members, count, jointed)
        if residual < 0:
            return TOO_MANY
        if residual > solver.residual or np.isnan(residual):
            solver.residual = residual
        start += count
    # An impact's impulses are no forces, and say nothing about the next step.
    if rows.duration > 0:
        remember_forces(solver.warm_start, rows)
    return SOLVED if solver.residual <= _GOOD else UNCONVERGED
