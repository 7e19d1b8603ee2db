"""Pieces of the Cartesian equations for methods that treat forces, inertia and constraints apart."""

from collections.abc import Callable

import numpy as np

from holonom.codegen.program import Place, Stage, Store
from holonom.codegen.symbols import Scalar, is_zero
from holonom.equations import compliant_stages
from holonom.equations.cartesian import Cartesian
from holonom.equations.formulation import Formulation
from holonom.equations.groups import Group
from holonom.linalg.algebra import ZERO, Vec
from holonom.linalg.pattern import offsets
from holonom.parts.element import GROUND_INDEX, Element
from holonom.parts.frame import Frame
from holonom.parts.terms import Load

# Where each thing starts in the record of one stop, and the record's length.
STOP_GAP = 0  # in m or rad
STOP_VELOCITY_AT_REST = 1  # (3,)
STOP_BIAS = 4  # (3,) the rate of its velocities when no speed changes
STOP_JACOBIAN = 7  # (3, 2, 6) for each row and each of its two nodes
STOP_RECORD = 43
WIDE_RECORD = 18  # (3, 6) the slopes of a wide stop on one of its nodes. These follow the records of all stops


def wide_nodes(element: Element) -> list[int]:
    """The nodes that a part's stops act on, if they are wide: not between just two, as a rope over pulleys isn't."""
    return [node for node in element.nodes + element.others if node != GROUND_INDEX] if element.others else []


def mass_matrix(equations: Formulation) -> list[Stage]:
    """Adds M to `out`, row by row."""
    stages, n = list(equations.frames), equations.velocities
    for group in equations.groups:
        at, both = group.speed_indices, [*group.mass, *((j, i, x) for i, j, x in group.mass if i != j)]
        stages += group.reader.block([Store(x, Place("out", n * at[i] + at[j]), "add") for i, j, x in both])
    return stages


def forces(equations: Formulation, chosen: Callable[[Group, Load], Scalar]) -> list[Stage]:
    """The generalised force of the `chosen` share of each load, and of compliant contact, into `out`."""
    stages = equations.frames + compliant_stages.finding(equations.layout)
    for group in equations.groups:
        found = group.generalized([(chosen(group, load), load.velocity) for load in group.terms.loads])
        pairs = zip(found, group.speed_indices, strict=True)
        stages += group.reader.block([Store(f, Place("out", at), "set" if group.is_node else "add") for f, at in pairs])
    return stages + compliant_stages.adding_forces(equations.layout, Place("out", 0))


def row_residuals(equations: Cartesian, holonomic: bool) -> list[Stage]:
    """Φ of the holonomic rows, or the rate of the others, into `out` by row."""
    stages = []
    for group in equations.parts:
        pairs = enumerate(zip(group.terms.rows, group.rates, strict=True))
        chosen = [
            (k, row.position if holonomic else rate) for k, (row, rate) in pairs if (row.position is None) != holonomic
        ]
        stages += group.reader.block([Store(value, Place("out", group.first_row + k)) for k, value in chosen])
    return equations.frames + stages if stages else []


def does_work(equations: Cartesian) -> bool:
    """Whether the model has any drive, damper or compliant contact."""
    loads = (x for group in equations.parts for load in group.terms.loads for x in (load.drive, load.damper))
    timed = (x for group in equations.parts if group.rates for x in group.at_rest(group.rates))
    return equations.state.extras.compliance is not None or not all(map(is_zero, (*loads, *timed)))


def stop_records(equations: Cartesian) -> list[Stage]:
    """For each stop: its gap, its three velocities at rest, their biases, and their slopes on its nodes' twists."""
    stages, size = [], equations.layout.dimensions
    stopped = (element for element in equations.mechanism.elements for _ in element.stop_settings)
    wide_start = STOP_RECORD * equations.layout.stops + WIDE_RECORD * offsets(
        np.array([len(wide_nodes(element)) for element in stopped], int)
    )
    for group in (group for group in equations.parts if group.terms.stops):
        first, stores = np.array([equations.layout.first_stop[element.path] for element in group.elements]), []
        for k, (gap, rates) in enumerate(group.terms.stops):
            values = [gap, *group.at_rest(rates), *group.scope.rate(rates)]
            if group.elements[0].others:
                frames = [frame for frame in group.context.frames + group.context.other_frames if frame.speeds]
                slopes = _twist_slopes(group, rates, frames, size)
                wide = [x for own in zip(*slopes, strict=True) for row in own for x in row]
                stores += [Store(x, Place("out", wide_start[first + k] + i)) for i, x in enumerate(wide)]
            else:
                values += [
                    x for row in _twist_slopes(group, rates, group.context.frames, size) for own in row for x in own
                ]
            stores += [Store(x, Place("out", STOP_RECORD * (first + k) + i)) for i, x in enumerate(values)]
        stages += group.reader.block(stores)
    return equations.frames + stages if stages else []


def _twist_slopes(group: Group, rates: Vec, frames: list[Frame], size: int) -> list[list[Vec]]:
    """For each rate and each frame, six slopes. A frame that is listed again has zeros there."""
    found = []
    for rate in rates:
        slopes = dict(zip(map(id, group.scope.speeds), group.generalized([(1.0, rate)]), strict=True))
        by_frame = ([slopes.pop(id(speed), 0.0) for speed in frame.speeds] for frame in frames)
        found.append([(*(*own[:size], *ZERO)[:3], *(*ZERO, *own[size:])[-3:]) for own in by_frame])
    return found


def stop_terms(equations: Formulation) -> list[Stage]:
    """For each stop, its gap and its three velocities."""
    stages = list(equations.frames)
    for group in (group for group in equations.parts if group.terms.stops):
        first = np.array([equations.layout.first_stop[element.path] for element in group.elements])
        values = [x for gap, rates in group.terms.stops for x in (gap, *rates)]
        stages += group.reader.block([Store(x, Place("out", 4 * first + k)) for k, x in enumerate(values)])
    return stages
