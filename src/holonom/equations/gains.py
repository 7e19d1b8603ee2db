"""How strongly each load of a model resists a move and a speed along its own line, in joint coordinates."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import casadi as ca
import numpy as np

from holonom.codegen.inlining import Cells, run_on_symbols
from holonom.codegen.program import Memory, Place, Store, column, entries
from holonom.codegen.symbols import Scalar, is_number, is_zero
from holonom.equations.groups import Group
from holonom.equations.joint_space import JointSpace
from holonom.linalg import algebra as alg
from holonom.parts.terms import TINY, Load

Sparse = dict[int, Scalar]  # a vector along the tree's speeds, without its zeros


class Gain(NamedTuple):
    """A load's force falls by (damping + drive_damping) Δu + (stiffness + drive_stiffness) Δx, where u = row · v.

    A slope of the other sign is taken as zero, which keeps the matrix of an implicit step positive.
    """

    row: Sparse
    damping: Scalar
    drive_damping: Scalar  # such as a servo's kd
    stiffness: Scalar
    drive_stiffness: Scalar  # such as a servo's kp


def instances(group: Group, values: Sequence[Scalar], memory: Memory) -> list[list[Scalar]]:
    """Expressions of a group's symbols for each of its elements, at the state whose frames are in `memory`."""
    size = len(values)
    starts = size * np.arange(group.count)
    memory["instances"] = found = Cells(lambda _: 0.0)
    stores = [Store(value, Place("instances", starts + k), "add") for k, value in enumerate(values)]
    run_on_symbols(group.reader.block(stores), memory)
    return [[found[start + k] for k in range(size)] for start in starts.tolist()]


def on_tree(equations: JointSpace, group: Group, element: int, slopes: Sequence[Scalar], memory: Memory) -> Sparse:
    """From a vector along the speeds of one of a group's elements to one along the tree's."""
    own: Sparse = {}
    for index, slope in zip(group.speed_indices, slopes, strict=True):
        speed = int(index[element])
        own[speed] = alg.plus(own.get(speed, 0.0), slope)
    pulled = equations.pull(memory["motion"], {k: x for k, x in own.items() if not is_zero(x)})
    return {k: x for k, x in pulled.items() if not is_zero(x)}


def gains(equations: JointSpace, memory: Memory) -> list[Gain]:
    """Those of the loads that have any."""
    found = []
    for group in equations.parts:
        for load in group.terms.loads:
            line = group.generalized([(1.0, load.velocity)])
            slopes = _resistances(group, load, line)
            if all(map(is_zero, slopes)):
                continue
            for element, values in enumerate(instances(group, [*slopes, *line], memory)):
                own = [max(x, 0.0) if is_number(x) else ca.fmax(x, 0) for x in values[: len(slopes)]]
                if not all(map(is_zero, own)):
                    found.append(Gain(on_tree(equations, group, element, values[len(slopes) :], memory), *own))
    return found


def _resistances(group: Group, load: Load, line: Sequence[Scalar]) -> list[Scalar]:
    """The four slopes of a `Gain`. Each is the part of the force's gradient that lies along the load's line."""
    if all(map(is_zero, line)):
        return [0.0] * 4
    along = column(line) / (ca.sumsqr(column(line)) + TINY)
    by_speed = ca.jacobian(column([load.damper, load.drive]), group.speeds)
    by_move = group.scope.slopes(column([load.elastic, load.drive]))
    return entries(-ca.vertcat(by_speed @ along, by_move @ along))


def on_groups(equations: JointSpace, part: Callable[[Load], Scalar], memory: Memory) -> Sparse:
    """The force of a part of each load, along the speeds that the groups know."""
    total: Sparse = {}
    for group in equations.parts:
        forces = group.generalized([(part(load), load.velocity) for load in group.terms.loads])
        if all(map(is_zero, forces)):
            continue
        for element, values in enumerate(instances(group, forces, memory)):
            for index, force in zip(group.speed_indices, values, strict=True):
                total[int(index[element])] = alg.plus(total.get(int(index[element]), 0.0), force)
    return total


def share_of_forces(equations: JointSpace, kind: str, memory: Memory) -> Sparse:
    """The generalised force of the loads' "drive" or "damper" parts."""
    forces = on_groups(equations, lambda load: getattr(load, kind), memory)
    pulled = equations.pull(memory["motion"], {k: x for k, x in forces.items() if not is_zero(x)})
    return {k: x for k, x in pulled.items() if not is_zero(x)}
