"""How contact depends on the parameters, for runs that share one set-up and differ in their numbers."""

from collections.abc import Iterator, Sequence

import numpy as np

from holonom.codegen.symbols import Scalar
from holonom.contact.bearings import LEAST_BOUND
from holonom.contact.colliders import colliders_of, materials_of
from holonom.contact.problem import ContactProblem
from holonom.equations.mechanism import Mechanism
from holonom.linalg import algebra as alg
from holonom.model.compliance import is_all_compliant
from holonom.parts.element import Datum
from holonom.parts.record import Part, rules_of

Formulas = tuple[np.ndarray, dict[int, Scalar]]  # an array, and what some of its entries are in the parameters
_SURFACE_KEYS = ("friction", "restitution")
_MASS_KEYS = ("mass", "density")


def laid_out_by(mechanism: Mechanism, slender: Sequence[int]) -> list[Scalar]:
    """The numbers that decide the scene and its scales. Runs that differ in one of them need a set-up of their own."""
    model, value = mechanism.model, mechanism.value
    parts = [*model.planes.values(), *(shape for body in model.bodies.values() for shape in body.colliding_shapes())]
    parts += [model.contact, *model.contact.pairs] if model.contact else []
    found = [mechanism.gravity, *(value(x) for part in parts for x in _stated_numbers(part))]
    found += [value(particle.radius) for particle in model.particles.values() if particle.radius is not None]
    found += [node.center for node in mechanism.nodes]
    found += [mechanism.nodes[i].inertia for i in slender]
    found += [element.arms for element in mechanism.elements if element.is_joint]
    # The seams between fixed shapes are found where those stand.
    found += [tuple(e.data.values()) for e in mechanism.elements if e.is_joint and e.joint.welds]
    return list(_flat(tuple(found)))


def frictions_of(mechanism: Mechanism) -> list[Scalar]:
    """Of the shapes and the pairs. Compliant contact is set up anew when one of them changes."""
    model, value = mechanism.model, mechanism.value
    materials = materials_of(model, colliders_of(mechanism, value), value)
    pairs = [pair for pair in (model.contact.pairs if model.contact else ()) if pair.friction is not None]
    return [material.friction for material in materials] + [value(pair.friction) for pair in pairs]


def _stated_numbers(part: Part) -> list[Datum]:
    rules = rules_of(type(part))
    skipped = (*_SURFACE_KEYS, *_MASS_KEYS, "between")
    return [written for key, written in part.stated().items() if key in rules and key not in skipped]


def _flat(value: Datum) -> Iterator[Scalar]:
    if isinstance(value, tuple):
        for entry in value:
            yield from _flat(entry)
    elif value is not None:
        yield value


def coefficients(problem: ContactProblem, mechanism: Mechanism) -> tuple[list[Formulas], list[Formulas]]:
    """The arrays of friction and of masses, and those of restitution. `mechanism` is the problem's, in symbols."""
    model, rows, scene = mechanism.model, problem.contacts.rows, problem.contacts.search.scene
    stops = [setting for element in mechanism.elements for setting in element.stop_settings]
    # A bearing's row holds its last bound, which is a part of the run's state.
    dry = {i: stop.bound for i, stop in enumerate(stops) if stop.bound_per_load is None}
    others: list[Formulas] = [(rows.dry_friction, dry)]
    if (bearings := problem.contacts.bearings).count:
        loaded = [stops[i] for i in bearings.stop.tolist()]
        others.append((bearings.constant, {k: stop.bound + LEAST_BOUND for k, stop in enumerate(loaded)}))
        others.append((bearings.per_load, {k: stop.bound_per_load for k, stop in enumerate(loaded)}))
    bounces: list[Formulas] = [(rows.restitution, {i: stop.restitution for i, stop in enumerate(stops)})]
    others.append((rows.nodes.inverse_mass, _inverse_masses(problem, mechanism)))
    if not scene.shapes or is_all_compliant(model):
        return others, bounces
    materials = materials_of(model, colliders_of(mechanism, mechanism.value), mechanism.value)
    others.append((scene.friction, {i: material.friction for i, material in enumerate(materials)}))
    bounces.append((scene.restitution, {i: material.restitution for i, material in enumerate(materials)}))
    for record, rules in zip((scene.rules, scene.shape_rules), problem.shapes.rules(mechanism.value), strict=True):
        others.append((record.friction, {i: friction for i, (friction, _) in enumerate(rules.values())}))
        bounces.append((record.restitution, {i: restitution for i, (_, restitution) in enumerate(rules.values())}))
    return others, bounces


def _inverse_masses(problem: ContactProblem, mechanism: Mechanism) -> dict[int, Scalar]:
    """Of the free nodes. The others respond through the equations."""
    nodes = problem.contacts.rows.nodes
    found: dict[int, Scalar] = {}
    for i, node in enumerate(mechanism.nodes[:-1]):
        if nodes.jointed[i] or not nodes.inverse_mass.reshape(-1, 10)[i, 0]:
            continue
        found[10 * i] = 1 / node.mass
        if node.kind == "body" and mechanism.flat and not alg.is_zero(node.inertia[2][2]):
            found[10 * i + 9] = 1 / node.inertia[2][2]
        elif node.kind == "body" and not mechanism.flat and i not in problem.system.assembled.slender:
            found |= enumerate(_flat(alg.inverse(node.inertia)), 10 * i + 1)
    return found
