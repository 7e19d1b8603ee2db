"""The method `moreau-jean`, and the choice between its two steps.

The step in joint coordinates takes dampers, springs and servos implicitly, and is many times faster on a robot. The
general one serves piles, and runs a row of impacts in order.
"""

from dataclasses import replace

import numpy as np

from holonom.contact.problem import ContactProblem, bouncing_parts
from holonom.contact.solver import SWEEPS
from holonom.equations.kinematics import Motion
from holonom.equations.recursions import mass_matrix
from holonom.equations.tree import Tree
from holonom.errors import InputError
from holonom.methods.contact_stepper import ANTICIPATING, MOREAU, TimeStepper
from holonom.methods.method import Option, Options, nonsmooth_method
from holonom.methods.stepper import Stepper
from holonom.methods.time_stepping import advance, time_stepper
from holonom.methods.tree_step import tree_stepper
from holonom.model.compliance import has_compliance
from holonom.system import choice
from holonom.system.assembled import AssembledModel
from holonom.system.conversion import Conversion
from holonom.system.flow import Flow
from holonom.system.joint_system import JointSystem
from holonom.system.system import System

_MOST_SPEEDS = 120  # beyond so many, the generated code takes too long to compile
_MOST_BODIES = 500  # with those that are welded together, such as a robot file's frames
_MOST_FREE_OBJECTS = 6
_LEAST_MASS = 1e-7  # an eigenvalue of M, once that is scaled to a diagonal of ones


def _has_weak_loops(assembled: AssembledModel, tree: Tree) -> bool:
    """Whether a body with no mass or inertia may be held by a loop alone, so that the tree's M is singular."""
    cartesian = assembled.cartesian
    has_rows = any(e.name not in tree.joints or "motion" in e.variant for e in cartesian.numbering.elements)
    return has_rows and bool(cartesian.weights.deficient.any()) and not _has_regular_mass(assembled, tree)


def _has_regular_mass(assembled: AssembledModel, tree: Tree) -> bool:
    """At the start. A robot file's massless frames leave it so, since they are welded to links or carry them."""
    y = Conversion(tree, assembled.cartesian.layout).from_cartesian(assembled.start).tolist()
    lower = np.zeros((tree.velocities, tree.velocities))
    for place, value in mass_matrix(Motion(tree, y, y[tree.positions :])).items():
        lower[place] = value
    roots = np.sqrt(np.abs(np.diag(lower)))
    if not (roots > _LEAST_MASS * roots.max(initial=0.0)).all():
        return False
    return bool((np.linalg.eigvalsh(lower / np.outer(roots, roots)) > _LEAST_MASS).all())


def _suits_general_step(assembled: AssembledModel) -> bool:
    """Whether it is a mechanism of impacts or of cams, with no gain that must be taken implicitly."""
    model, elements = assembled.model, assembled.mechanism.elements
    is_driven = any("motion" in element.variant for element in elements)
    if not (bouncing_parts(assembled) or (is_driven and model.contact is not None)):
        return False
    has_servos = model.controllers or any("effort" in element.live for element in elements)
    return not (has_servos or choice.has_stiff_gains(assembled))


def _is_quicker_on_a_tree(assembled: AssembledModel, options: Options) -> bool:
    if "theta" in options:
        return True
    if has_compliance(assembled.model):
        return False
    if "iterations" in options or assembled.mechanism.node_count > _MOST_BODIES or assembled.called_back:
        return False
    tree = Tree(assembled.mechanism)
    roots = set(range(assembled.mechanism.node_count)) - set(tree.carried.values())
    jointed = {node for e in assembled.mechanism.elements if e.is_joint and not e.joint.welds for node in e.nodes}
    if not tree.links or len(roots - jointed) > _MOST_FREE_OBJECTS:
        return False
    if not (jointed or choice.has_stiff_gains(assembled)):
        return False
    is_small = tree.velocities <= _MOST_SPEEDS and choice.fits_joint_space(tree, assembled.cartesian)
    return is_small and not _has_weak_loops(assembled, tree) and not _suits_general_step(assembled)


def _build(system: System, flow: Flow, options: Options) -> Stepper:
    theta, assembled = options.get("theta"), system.assembled
    can_step_on_tree = isinstance(system, JointSystem) and not _has_weak_loops(assembled, system.tree)
    can_step_on_tree &= not has_compliance(assembled.model)
    if theta is not None and not can_step_on_tree:
        raise InputError(
            "options.theta: moreau-jean has it in joint coordinates only, with no massless body in a loop, no "
            "compliant contact and no continuous controller in Python. Leave out theta, or coordinates."
        )
    if can_step_on_tree and (theta is not None or not ("iterations" in options or _suits_general_step(assembled))):
        assert isinstance(system, JointSystem)
        return tree_stepper(system, flow, theta, bool(options.get("anticipate")))
    problem = ContactProblem(system)
    problem.contacts.solver.most_sweeps = int(options.get("iterations", SWEEPS))
    return time_stepper(problem, flow, ANTICIPATING if options.get("anticipate") else MOREAU, TimeStepper, advance)


_OPTIONS = {
    "anticipate": Option("1 adds a gap term, so that bodies stop at the surface, as under auto", choices=(0, 1)),
    "iterations": Option(f"the most sweeps over a large island, {SWEEPS} by default", 1, 1e6, whole=True),
    "theta": Option("the weight of the step's end: 0.5 keeps the energy of springs, and 1 damps them", 0.5, 1.0),
}
MOREAU_JEAN = replace(nonsmooth_method("moreau-jean", 1, _build, _OPTIONS), is_quicker_on_a_tree=_is_quicker_on_a_tree)
