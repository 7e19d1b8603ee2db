"""Compliant contact as the equations see it: kernels that read the Cartesian state, and write some of the inputs."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from holonom.codegen.program import Call, Memory, Place, Stage
from holonom.codegen.structs import Function

# The forces' kernel writes these two, the force on each Cartesian speed, and the columns of the planes and the pairs.
STORED_ENERGY = 0  # in J
LOSS_POWER = 1  # the power of all its forces, and the rate of that energy, in W
FIRST_FORCE = 2
BLOCK_SIZE = 72  # (2, 6, 6): the slopes of the forces on one node's twist, by a move of another and by its twist


class Compliance(Protocol):
    """`contact.compliant` makes it."""

    speeds: np.ndarray  # the Cartesian speeds that it may load
    blocks: np.ndarray  # (blocks, 2) the loaded node and the moved one, for each block of slopes
    notes: list[str]
    warnings: list[str]

    @property
    def forces(self) -> Function: ...

    @property
    def slopes(self) -> Function:
        """Writes the blocks. They are good enough for Newton's method, and leave out how the contact points move."""

    @property
    def gaps(self) -> Function:
        """Writes the gap of each named pair, among the pairs' columns."""


def _leave_as_inputs(_memory: Memory) -> None:
    """On symbols, what the kernel writes is read like any other input."""


def kernel_call(target: Function, y: Place, out: Place) -> list[Stage]:
    return [Call(target, y, out, symbolic=_leave_as_inputs)]


def kernel_calls(stages: Sequence[Stage]) -> list[Stage]:
    """Those among the stages that unrolling leaves out. They must be made before the unrolled code."""
    return [stage for stage in stages if isinstance(stage, Call) and stage.symbolic is _leave_as_inputs]
