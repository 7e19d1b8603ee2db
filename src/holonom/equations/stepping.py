"""Pieces of the Cartesian equations for methods that treat forces, inertia and constraints apart."""

from collections.abc import Callable

import numpy as np

from holonom.codegen.program import Place, Stage, Store
from holonom.codegen.symbols import Scalar, is_zero
from holonom.equations.cartesian import Cartesian
from holonom.equations.formulation import Formulation
from holonom.equations.groups import Group
from holonom.linalg.algebra import ZERO
from holonom.parts.terms import Load

# Where each thing starts in the record of one stop, and the record's length.
STOP_GAP = 0  # in m or rad
STOP_VELOCITY_AT_REST = 1  # (3,)
STOP_BIAS = 4  # (3,) the rate of its velocities when no speed changes
STOP_JACOBIAN = 7  # (3, 2, 6) for each row and each of its two nodes
STOP_RECORD = 43


def mass_matrix(equations: Formulation) -> list[Stage]:
    """Adds M to `out`, row by row."""
    stages, n = list(equations.frames), equations.velocities
    for group in equations.groups:
        at, both = group.speed_indices, [*group.mass, *((j, i, x) for i, j, x in group.mass if i != j)]
        stages += group.reader.block([Store(x, Place("out", n * at[i] + at[j]), "add") for i, j, x in both])
    return stages


def forces(equations: Formulation, chosen: Callable[[Group, Load], Scalar]) -> list[Stage]:
    """The generalised force of the `chosen` share of each load, into `out`."""
    stages = list(equations.frames)
    for group in equations.groups:
        found = group.generalized([(chosen(group, load), load.velocity) for load in group.terms.loads])
        pairs = zip(found, group.speed_indices, strict=True)
        stages += group.reader.block([Store(f, Place("out", at), "set" if group.is_node else "add") for f, at in pairs])
    return stages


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
    """Whether the model has any drive or damper."""
    loads = (x for group in equations.parts for load in group.terms.loads for x in (load.drive, load.damper))
    timed = (x for group in equations.parts if group.rates for x in group.at_rest(group.rates))
    return not all(map(is_zero, (*loads, *timed)))


def stop_records(equations: Cartesian) -> list[Stage]:
    """For each stop: its gap, its three velocities at rest, their biases, and their slopes on 2 x 6 speeds."""
    stages, size = [], equations.layout.dimensions
    for group in (group for group in equations.parts if group.terms.stops):
        first, stores = np.array([equations.layout.first_stop[element.path] for element in group.elements]), []
        for k, (gap, rates) in enumerate(group.terms.stops):
            values = [gap, *group.at_rest(rates), *group.scope.rate(rates)]
            for rate in rates:
                slopes = dict(zip(map(id, group.scope.speeds), group.generalized([(1.0, rate)]), strict=True))
                for frame in group.context.frames:
                    own = [slopes[id(speed)] for speed in frame.speeds]
                    values += [*(*own[:size], *ZERO)[:3], *(*ZERO, *own[size:])[-3:]]
            stores += [Store(x, Place("out", STOP_RECORD * (first + k) + i)) for i, x in enumerate(values)]
        stages += group.reader.block(stores)
    return equations.frames + stages if stages else []


def stop_terms(equations: Formulation) -> list[Stage]:
    """For each stop, its gap and its three velocities."""
    stages = list(equations.frames)
    for group in (group for group in equations.parts if group.terms.stops):
        first = np.array([equations.layout.first_stop[element.path] for element in group.elements])
        values = [x for gap, rates in group.terms.stops for x in (gap, *rates)]
        stages += group.reader.block([Store(x, Place("out", 4 * first + k)) for k, x in enumerate(values)])
    return stages
