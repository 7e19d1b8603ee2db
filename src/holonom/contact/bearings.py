"""Dry friction that follows the load on a joint.

The friction's bound is b = b₀ + k N, where the load N is the joint's force across its axis. N depends on the
accelerations, and so on the friction itself. So the contact problem is solved again until b settles, which Aitken's
relaxation speeds up (Irons and Tuck 1969). In an impact, b and N are impulses.
"""

import numpy as np

from holonom.codegen.kernels import call, compiled, copy, fill, kernel
from holonom.codegen.program import Call, Place, Store
from holonom.codegen.structs import Floats, Function, Ints, shifted
from holonom.collision.records import Scene
from holonom.collision.vectors import add_scaled, dot, load, norm
from holonom.contact.forces import Forces, write_forces
from holonom.contact.rows import Rows
from holonom.contact.solver import SOLVED, TOO_MANY, UNCONVERGED, Solver
from holonom.equations.outputs import Columns
from holonom.parts.element import Element
from holonom.system.system import System

SETTLED, AGAIN, UNSETTLED = range(3)
LEAST_BOUND = 1e-100  # a row is one of dry friction as long as its bound is above zero
_INSTANT = 1e-30  # in s: an impulse over this is a force beside which all others vanish
_EXACT, _ROUNDING, _GOOD = 1e-11, 1e-7, 1e-4  # changes of a bound, over that bound
_MOST_ATTEMPTS = 60
_MOST_POOR_ATTEMPTS = 2  # where the contact problem itself has no good solution, its loads mean little


class Bearings(Function):
    """Called with a Cartesian state once the rows hold their impulses, it brings the bounds nearer to the loads'."""

    count: int
    rows: Rows
    scene: Scene
    forces: Forces
    measure: Function  # from a Cartesian state to `measured`
    measured: Floats  # (2, count, 3) each joint's force in N, and its axis; then a spare entry
    stop: Ints  # (count,) the row of its friction
    constant: Floats  # (count,) b₀, in N or N m
    per_load: Floats  # (count,) k, which is in m if it turns
    least_load: float  # a smaller one counts as this in judging a change, in N
    duration: float  # typical of the motion, in s
    is_exact: int  # whether the bounds must settle to rounding, as error control needs
    attempt: int  # how often they have changed for the present problem
    relaxation: float  # ω
    change: Floats  # (count,) what each bound lacked at the last attempt
    error: float  # the largest of those, over its bound


class BearingSolver(Function):
    """Stands in for the solver, and calls it until the bounds have settled."""

    solver: Solver
    bearings: Bearings
    twist: Floats  # the next three are what a solve changes, as it was before
    speed_change: Floats
    credit: Floats


def make_bearings(system: System, rows: Rows, scene: Scene, forces: Forces, frequency: float) -> Bearings:
    mechanism = system.assembled.mechanism
    stops = [(element, setting) for element in mechanism.elements for setting in element.stop_settings]
    own = [i for i, (_, setting) in enumerate(stops) if setting.bound_per_load is not None]
    if not own:
        return Bearings()
    b = Bearings(code=compiled(follow_loads), count=len(own), rows=rows, scene=scene, forces=forces, stop=own)
    b.constant = np.array([stops[i][1].bound + LEAST_BOUND for i in own])
    b.per_load = np.array([stops[i][1].bound_per_load for i in own])
    b.measure = system.kept("bearing loads", lambda: _measure(system, [stops[i][0] for i in own]))
    b.measured = np.zeros(6 * len(own) + 1)
    b.change = np.zeros(len(own))
    lightest = min((node.mass for node in mechanism.nodes if node.mass), default=1.0)
    b.least_load = 1e-3 * lightest * system.length * frequency**2
    b.duration = 1 / frequency
    forget_loads(b)
    return b


def _measure(system: System, joints: list[Element]) -> Function:
    cartesian = system.in_cartesian
    equations, size = cartesian.cartesian, 3 * len(joints)
    axes = "xyz"[: system.model.dimensions]
    names = [f"{joint.name}.f{axis}" if axis in axes else None for joint in joints for axis in "xyz"]
    stages = Columns(equations, names, spare=2 * size).stages()
    axis_of = {joint.path: size + 3 * k for k, joint in enumerate(joints)}
    for group in (group for group in equations.parts if group.elements[0].path in axis_of):
        first = np.array([axis_of[element.path] for element in group.elements])
        stages += group.reader.block([Store(x, Place("out", first + k)) for k, x in enumerate(group.terms.axis)])
    if system.assembled.redundancy.count and cartesian is not system:
        stages = [Call(cartesian.row_chooser, Place("y", 0), Place("out", 0)), *stages]
    return cartesian.bind(stages)


def make_bearing_solver(solver: Solver, bearings: Bearings) -> BearingSolver:
    s = BearingSolver(code=compiled(solve_with_bearings), solver=solver, bearings=bearings)
    s.twist = np.zeros(6 * solver.rows.nodes.count)
    s.speed_change = np.zeros(solver.response.places.speed_count)
    s.credit = np.zeros(solver.rows.nodes.count)
    return s


@kernel
def forget_loads(b: Bearings) -> None:
    b.attempt = 0
    for k in range(b.count):
        b.rows.dry_friction[b.stop[k]] = b.constant[k]


@kernel
def _measure_loads(b: Bearings, t: float, y: Floats) -> None:
    rows = b.rows
    duration = rows.duration
    rows.duration = max(duration, _INSTANT)
    write_forces(b.forces, rows, b.scene, b.forces.inputs)
    rows.duration = duration
    call(b.measure, t, y, b.measured)
    fill(b.forces.inputs, b.forces.size)


@kernel
def follow_loads(b: Bearings, t: float, y: Floats, _out: Floats) -> int:
    """b ← b + ω r with r = b₀ + k N − b, and ω ← −ω r⁻ · (r − r⁻) / |r − r⁻|² from the last attempt's r⁻."""
    _measure_loads(b, t, y)
    is_impact = b.rows.duration == 0
    bounds = b.rows.dry_impulse if is_impact else b.rows.dry_friction
    least_load = b.least_load * (b.duration if is_impact else 1.0)
    along = square = b.error = 0.0
    for k in range(b.count):
        force, axis = load(b.measured, 3 * k), load(shifted(b.measured, 3 * b.count), 3 * k)
        following = b.per_load[k] * norm(add_scaled(force, -dot(force, axis), axis))
        wanted = following * _INSTANT if is_impact else following + b.constant[k]
        change = wanted - bounds[b.stop[k]]
        b.error = max(b.error, abs(change) / (wanted + b.per_load[k] * least_load + LEAST_BOUND))
        along += b.change[k] * (change - b.change[k])
        square += (change - b.change[k]) ** 2
        b.change[k] = change
    tolerance = _GOOD
    if b.is_exact:
        tolerance = _EXACT if b.attempt < 8 else _ROUNDING
    settled = not b.error > tolerance
    if b.attempt == 0 or settled:
        b.relaxation = 1.0
    elif along < 0:
        b.relaxation = min(max(-b.relaxation * along / square, 0.02), 20.0)
    else:
        # More friction makes still more load, as in a wedge that jams.
        b.relaxation = 2.0
    for k in range(b.count):
        least = 0.0 if is_impact else b.constant[k]
        bounds[b.stop[k]] = max(least, bounds[b.stop[k]] + b.relaxation * b.change[k])
    b.attempt += 1
    if not settled and b.attempt < _MOST_ATTEMPTS:
        return AGAIN
    if settled:
        b.attempt = 0
        return SETTLED
    forget_loads(b)
    return UNSETTLED


@kernel
def solve_with_bearings(s: BearingSolver, t: float, y: Floats, out: Floats) -> int:
    solver, b = s.solver, s.bearings
    response, nodes = solver.response, solver.rows.nodes
    joint_speeds = response.places.speed_count if response.in_joint_coordinates else 0
    cartesian = response.cartesian_state if response.in_joint_coordinates else y
    copy(nodes.twist, s.twist, 6 * nodes.count)
    copy(response.speed_change, s.speed_change, joint_speeds)
    copy(solver.passivity.credit, s.credit, nodes.count)
    b.is_exact = solver.is_exact
    status = SOLVED
    outcome = AGAIN
    while outcome == AGAIN:
        copy(s.twist, nodes.twist, 6 * nodes.count)
        copy(s.speed_change, response.speed_change, joint_speeds)
        copy(s.credit, solver.passivity.credit, nodes.count)
        status = call(solver, t, y, out)
        if status == TOO_MANY:
            return status
        outcome = call(b, t, cartesian, out)
        if status == UNCONVERGED and b.attempt > _MOST_POOR_ATTEMPTS:
            b.attempt = 0
            break
    fill(solver.rows.dry_impulse, solver.rows.stops)
    if outcome == UNSETTLED:
        solver.residual = max(solver.residual, b.error)
        return UNCONVERGED
    return status
