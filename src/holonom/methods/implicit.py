"""What the BDF and Radau steppers share."""

from collections.abc import Callable, Mapping

from holonom.codegen.kernels import copy, kernel
from holonom.codegen.structs import Floats
from holonom.methods.method import JointCoordinates, Method, Option, Options, Stabilization
from holonom.methods.stepper import LEFT_MANIFOLD, OK, ROUNDING, Stepper, check_bounds, reach_of, weigh
from holonom.system.flow import Flow, project_state
from holonom.system.implicit_form import Dae, implicit_form
from holonom.system.plain_ode import PlainOde
from holonom.system.system import System

INDEX = Option("hold the constraints on accelerations (1), on velocities and positions (2), or on positions (3)")
INDEX = INDEX._replace(choices=(1, 2, 3))
_AT_A_FIXED_STEP = 1e-14  # Newton's tolerance where there is no tol
_WORK_TOLERANCE = 1e-6  # of the energy in play, unless tol is looser

Problem = System | PlainOde


class Implicit(Stepper):
    dae: Dae
    strictness: float  # Newton's tolerance, over that of the step
    drive_work: int  # the index in the state of the work of drives
    inertia: float  # the whole mass times a typical size squared, in kg m². It is 0 unless a motion is prescribed


def implicit_method(
    name: str, order: int, build: Callable[..., Stepper], options: Mapping[str, Option], *, adaptive: bool
) -> Method:
    """The record of a method that solves the Dae by Newton's method."""
    return Method(
        name,
        "implicit",
        (order, order, order),
        adaptive,
        build,
        options,
        joint_coordinates=JointCoordinates.NEVER,
        stabilization=Stabilization.BY_INDEX,
        needs_only_flow=False,
        stiff_springs_as_unknowns=True,
    )


def prepare_implicit(s: Implicit, problem: Problem, flow: Flow, options: Options, strictness: float) -> Dae:
    s.flow = flow
    s.strictness = strictness
    if isinstance(problem, System):
        s.dae = implicit_form(problem, int(options.get("index", 2)), second_order=False)[0]
        # Between steps the stretch of a very stiff spring or of a beam is lost in the interpolant's error.
        s.lands_on_rows = bool(problem.extras.spring_forces or problem.model.beams)
        mechanism = problem.assembled.mechanism
        if any("motion" in element.live or element.table == "constraints" for element in mechanism.elements):
            s.drive_work = problem.cartesian.state.work.start
            s.inertia = sum(node.mass for node in mechanism.nodes) * mechanism.length**2
    else:
        s.dae = problem.implicit_form()
    return s.dae


@kernel
def weigh_for_newton(s: Implicit, h: float, weight: Floats) -> float:
    """Write the weights of Newton's changes, and return the weighted size below which a change may be rounding.

    Multipliers have no weight: they follow from the rest.
    """
    weigh(s, h, s.tol * s.strictness if s.dt == 0 else _AT_A_FIXED_STEP, 0.5 * ROUNDING, reach_of(s.flow, s.y_before))
    copy(s.weight, weight, s.flow.controlled)
    return 10.0 if s.dt == 0 else 200.0


@kernel
def work_error(s: Implicit, error: float) -> float:
    """An error in the work of drives, in tolerances.

    What a motion prescribes has no error of its own, so only its work tells whether the step resolves it.
    """
    fastest = s.flow.least_speed
    for i in range(s.flow.positions, s.flow.controlled):
        fastest = max(fastest, s.peak[i], abs(s.y[i]) / s.flow.unit[i])
    in_play = max(abs(s.y[s.drive_work]), s.inertia * fastest**2)
    return abs(error) / (max(s.tol, _WORK_TOLERANCE) * in_play)


@kernel
def commit(s: Implicit, t: float, w: Floats, write_back: bool) -> int:
    """Take y from w, and project it.

    With `write_back` the projected state replaces w's, and so it does at index 1, where nothing else holds the joints.
    """
    copy(w, s.y, s.flow.size)
    status = check_bounds(s)
    if status != OK:
        return status
    if not project_state(s.flow, t, s.y):
        return LEFT_MANIFOLD
    if write_back or (s.dae.index == 1 and s.flow.projects):
        copy(s.y, w, s.flow.size)
    return OK
