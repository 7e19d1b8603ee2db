"""The rows that an assembly works on: the model's constraints, and one for each stated position or velocity."""

import dataclasses
import itertools
from collections.abc import Collection, Iterator

from holonom.codegen.symbols import Scalar
from holonom.equations.cartesian import Cartesian
from holonom.equations.layout import Layout
from holonom.equations.mechanism import Mechanism
from holonom.equations.numbering import Numbering
from holonom.equations.weights import Weights
from holonom.linalg import algebra as alg
from holonom.parts.element import Element

STATED_VELOCITY = "stated_velocity"  # the law of the rows that hold a node's stated velocity


def assembly_equations(
    mechanism: Mechanism, layout: Layout, weights: Weights, held: Collection[str], extra: list[Element]
) -> Cartesian:
    """The constraints alone, with a row along each `held` joint and the `extra` rows."""
    constraints = []
    for element in mechanism.elements:
        if element.is_joint and element.name in held:
            constraints.append(dataclasses.replace(element, variant=(*element.variant, "held")))
        elif element.constrains:
            constraints.append(element)
    nodes = [_with_some_mass(element, weights, layout) for element in mechanism.elements[: mechanism.node_count]]
    return Cartesian(mechanism, layout, weights, nodes, constraints + extra)


def has_play(element: Element) -> bool:
    """Whether it couples joints only at its stops, as a gear with backlash does. Without those it has one row."""
    return not element.is_joint and bool(element.couples and element.stop_settings)


def rows_by_element(numbering: Numbering) -> Iterator[tuple[Element, range]]:
    """Each constraint element with its rows."""
    spans = itertools.starmap(range, itertools.pairwise(numbering.row_start.tolist()))
    return zip(numbering.elements, spans, strict=True)


def stated_velocities(mechanism: Mechanism) -> list[tuple[Element, list[Scalar]]]:
    """For each node that states a velocity, the element that has a row for each entry, and the entries."""
    found = []
    model = mechanism.model
    for index, part in enumerate([*model.particles.values(), *model.bodies.values()]):
        keys = tuple(key for key in ("velocity", "angular_velocity") if getattr(part, key, None) is not None)
        if not keys:
            continue
        values: list[Scalar] = []
        for key in keys:
            value = mechanism.value(getattr(part, key))
            values += value if isinstance(value, tuple) else [value]
        node, table = mechanism.nodes[index], mechanism.elements[index].table
        element = Element(node.name, table, STATED_VELOCITY, (index,), {"arm": node.arm(alg.ZERO)}, keys)
        found.append((element, values))
    return found


def _with_some_mass(element: Element, weights: Weights, layout: Layout) -> Element:
    """A least move needs a definite mass matrix. Whether the true one will do is checked once the pose is known."""
    node = element.nodes[0]
    if not weights.deficient[node]:
        return element
    data = dict(element.data)
    if alg.is_zero(data["mass"]):
        data["mass"] = 1e-7 / weights.mobility[layout.velocity_start[node]]
    moment = 1e-7 / weights.mobility[layout.velocity_start[node + 1] - 1] + 2 * weights.negative[node]
    data["inertia"] = alg.add_matrices(data["inertia"], alg.diagonal((float(moment),) * 3))
    return dataclasses.replace(element, data=data)
