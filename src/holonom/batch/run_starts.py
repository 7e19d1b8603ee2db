"""`RunStarts`: the starts of many runs that differ in some parameters, found together."""

from typing import NamedTuple

import numpy as np

from holonom.assembly.starts import Starts
from holonom.batch.ordinary import Ordinary
from holonom.equations.joint_space import JointSpace
from holonom.system.system import System


class Started(NamedTuple):
    """Each has a row or an entry for each run."""

    parameters: np.ndarray  # all the free ones
    states: np.ndarray
    ok: np.ndarray  # if not, the run needs `simulate`
    moved: np.ndarray  # whether its pose as written was moved to meet the joints


class RunStarts:
    """`uses_scales` is as for `Ordinary`."""

    def __init__(self, system: System, starts: Starts, names: list[str], uses_scales: bool) -> None:
        self._system, self._starts = system, starts
        self._ordinary = Ordinary(system, uses_scales)
        self._varied = [list(system.assembled.in_symbols[1]).index(name) for name in names]

    def __call__(self, values: np.ndarray) -> Started:
        starts, equations = self._starts, self._system.equations
        every = np.tile(starts.nominal, (len(values), 1))
        every[:, self._varied] = values
        ok = self._ordinary(every)
        every[~ok] = starts.nominal
        (closed, _, states), started = starts.stages(every)
        if not isinstance(equations, JointSpace):
            states = starts.cartesian(states, every)
        states = np.pad(states, ((0, 0), (0, equations.size - states.shape[1])))  # for what the method adds
        moved = np.abs(closed - starts.as_written(every)).max(axis=1) > 1e-9 * min(1.0, self._system.length)
        return Started(every, np.ascontiguousarray(states), ok & started, moved)
