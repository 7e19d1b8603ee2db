"""The stages by which compliant contact enters the equations. There are none for a model that has none."""

from collections.abc import Iterator
from typing import NamedTuple

import casadi as ca
import numpy as np

from holonom.codegen.program import Place, Reader, Stage, Store, column
from holonom.codegen.symbols import Symbol
from holonom.equations.compliance import BLOCK_SIZE, FIRST_FORCE, LOSS_POWER, STORED_ENERGY, kernel_call
from holonom.equations.layout import Layout
from holonom.equations.mechanism import Mechanism
from holonom.equations.scope import Scope

_PLANE_SPEEDS = (0, 1, 5)  # vx, vy and wz within a twist


def finding(layout: Layout) -> list[Stage]:
    """Work out the forces at the present state. The other stages read what this leaves."""
    compliance = layout.state.extras.compliance
    return kernel_call(compliance.forces, layout.y, layout.compliant) if compliance else []


def finding_gaps(layout: Layout) -> list[Stage]:
    """A contact method finds the gaps itself."""
    compliance = layout.state.extras.compliance
    return kernel_call(compliance.gaps, layout.y, layout.pair_columns) if compliance and not layout.has_contact else []


def adding_forces(layout: Layout, target: Place, sign: float = 1.0) -> list[Stage]:
    """`target` holds a force for each Cartesian speed."""
    compliance = layout.state.extras.compliance
    if compliance is None:
        return []
    reader = Reader(len(compliance.speeds))
    force = reader.read(layout.compliant + (FIRST_FORCE + compliance.speeds))
    return reader.block([Store(sign * force, target + compliance.speeds, "add")])


def adding_energy(layout: Layout, target: Place) -> list[Stage]:
    if layout.state.extras.compliance is None:
        return []
    reader = Reader(1)
    return reader.block([Store(reader.read(layout.compliant + STORED_ENERGY), target, "add")])


def adding_loss(layout: Layout, target: Place, duration: Place | None = None) -> list[Stage]:
    """Its power, or its work over a duration. It counts with that of dampers."""
    if layout.state.extras.compliance is None:
        return []
    reader = Reader(1)
    power = reader.read(layout.compliant + LOSS_POWER)
    return reader.block([Store(power if duration is None else power * reader.read(duration), target, "add")])


class Slopes(NamedTuple):
    """Of the forces on some nodes, by the motion of as many others, which are those of the scope."""

    scope: Scope
    loaded: list[np.ndarray]  # for each row, the index of its speed in each instance
    by_move: Symbol
    by_speed: Symbol


def slopes_of(mechanism: Mechanism, layout: Layout) -> Iterator[Slopes]:
    """For each kind of loaded and of moved node. They read the blocks at `layout.compliant_slopes`."""
    compliance = layout.state.extras.compliance
    if compliance is None:
        return
    within_twist = _PLANE_SPEEDS if mechanism.flat else range(6)
    sizes = np.diff(layout.velocity_start)[compliance.blocks]
    for rows, columns in np.unique(sizes, axis=0).tolist():
        chosen = np.flatnonzero((sizes == (rows, columns)).all(axis=1))
        loaded, moved = compliance.blocks[chosen].T
        scope = Scope(mechanism, layout, len(chosen))
        scope.frame(moved)
        first = layout.compliant_slopes + BLOCK_SIZE * chosen
        places = [6 * i + j for j in within_twist[:columns] for i in within_twist[:rows]]
        by_move, by_speed = (
            ca.reshape(column([scope.reader.read(first + (start + k)) for k in places]), rows, columns)
            for start in (0, BLOCK_SIZE // 2)
        )
        yield Slopes(scope, [layout.velocity_start[loaded] + k for k in range(rows)], by_move, by_speed)
