"""From a model to its assembled start, with what the user should be told about it."""

import numpy as np

from holonom.assembly import diagnosis
from holonom.assembly.assembler import assemble
from holonom.assembly.conditioning import fit_regularization, may_be_ill_conditioned
from holonom.assembly.own_kinds import check_own_kinds
from holonom.equations.cartesian import Cartesian
from holonom.equations.mechanism import Mechanism
from holonom.errors import InputError
from holonom.linalg.saddle import ILL_CONDITIONED
from holonom.model.controllers import SAMPLES_PER_DELAY
from holonom.model.model import Model
from holonom.model.validation import validate
from holonom.names import listing
from holonom.system.assembled import AssembledModel, thicken
from holonom.system.guards import fault_at
from holonom.system.manifold import Manifold


def assemble_model(model: Model) -> AssembledModel:
    """Validate a model, find its start, and count its redundant rows. Nothing is compiled for it yet."""
    model = model.copy()
    warnings = validate(model)
    mechanism = Mechanism(model)
    warnings += [warning for element in mechanism.elements for warning in element.warnings]
    cartesian = Cartesian.of(mechanism)
    check_own_kinds(cartesian)
    stated = {key: _stated(mechanism, key) for key in ("position", "velocity")}
    start, assembly_notes = assemble(cartesian, stated["position"], stated["velocity"])
    notes = model.notes + assembly_notes + _about_controllers(mechanism)

    manifold, slender = _thicken_slender_rods(cartesian, start)
    if fault := fault_at(manifold, start):
        raise InputError(str(fault))
    if slender:
        names = listing(mechanism.nodes[i].name for i in slender)
        notes.append(f"Free to spin about their length with no inertia, and given 1e-8 of their other: {names}.")

    redundancy = diagnosis.find_redundancy(manifold, start)
    if redundancy.singular_start:
        notes.append("The run starts at a singular pose, from which the mechanism may take either branch.")
    if may_be_ill_conditioned(manifold.equations):
        if not fit_regularization(manifold, redundancy.poses[-1] if redundancy.singular_start else start):
            warnings = [*warnings, ILL_CONDITIONED]
        manifold.equations.weights.regularization = manifold.equations.saddle.regularization

    assembled = AssembledModel(
        model, mechanism, manifold.equations, manifold, start, stated, redundancy, slender, notes, warnings
    )
    if assembled.called_back:
        bare = model.copy()
        bare._controllers = {}
        assembled.without_controllers = assemble_model(bare)
    return assembled


def _stated(mechanism: Mechanism, key: str) -> dict[str, float]:
    written = {name: getattr(joint, key) for name, joint in mechanism.model.joints.items()}
    return {name: mechanism.number(value) for name, value in written.items() if value is not None}


def _about_controllers(mechanism: Mechanism) -> list[str]:
    notes = []
    for name, controller in mechanism.model.controllers.items():
        why = mechanism.laws[name]
        if isinstance(why, str) and why:
            notes.append(f"controllers.{name} is called in Python, which is slower ({why}). compile=False hides this.")
        if controller.delay and controller.period is None:
            notes.append(f"controllers.{name} is sampled {SAMPLES_PER_DELAY} times within its delay.")
    return notes


def _thicken_slender_rods(cartesian: Cartesian, start: np.ndarray) -> tuple[Manifold, list[int]]:
    """A slender rod between ball joints is a usual model, though strictly its spin is undefined.

    Returns the manifold of the mended equations, and the nodes that were mended.
    """
    mechanism = cartesian.mechanism
    manifold = Manifold(cartesian)
    slender: list[int] = []
    while (unheld := diagnosis.unheld_node(manifold, start)) is not None:
        index, turning = unheld
        moments = np.linalg.eigvalsh(np.array(mechanism.nodes[index].inertia, float))
        if mechanism.flat or not turning or moments[1] <= 1e-6 * moments[2] or index in slender:
            raise diagnosis.singular_mass(mechanism.elements[index].path, turning)
        slender.append(index)
        thicken(mechanism, index)
        manifold = Manifold(Cartesian.of(mechanism))
    return manifold, slender
