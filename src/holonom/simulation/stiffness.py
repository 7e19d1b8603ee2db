"""Whether an explicit run is held back by stability and not by accuracy."""

import numpy as np

from holonom.codegen.structs import Function
from holonom.methods.stepper import Stepper

FIRST_LOOK = 100  # steps; each later look is four times as far on
_AT_THE_BORDER = 1.5  # step times spectral radius. DOP853 is stable up to 6, and accurate only far below
_WORTH_SWITCHING = 5000  # steps still to go


def is_stiff(s: Stepper, start: float, until: float, cost: float = 1.0) -> bool:
    """`cost` is that of an implicit step, in explicit ones."""
    worth = _WORTH_SWITCHING * cost
    few_at_mean_pace = s.steps * (until - s.t) < worth * (s.t - start)
    few_at_present_pace = s.h * worth > until - s.t
    if few_at_mean_pace and few_at_present_pace:
        return False
    radius = spectral_radius(s.flow.rate, s.t, s.y, s.weight[: s.flow.controlled], 0.2 * _AT_THE_BORDER / s.h)
    return s.h * radius > _AT_THE_BORDER


def spectral_radius(rate: Function, t: float, y: np.ndarray, weight: np.ndarray, harmless: float = 0.0) -> float:
    """Of ∂f/∂y, by power iteration on differences in the norm of the error. The mean growth serves a complex pair too.

    An estimate that is soon below `harmless` is not refined.
    """
    size = len(weight)
    base, moved = np.zeros((2, len(y)))
    growth = []
    rate(t, y, base)
    nudge = np.sin(np.arange(1.0, size + 1) ** 2)
    for _ in range(14):
        nudge = nudge / (np.abs(nudge).max() + 1e-300)
        trial = y.copy()
        trial[:size] += nudge / weight
        rate(t, trial, moved)
        nudge = (moved - base)[:size] * weight
        growth.append(np.abs(nudge).max())
        if len(growth) == 3 and growth[1] * growth[2] < harmless**2:
            return float(np.sqrt(growth[1] * growth[2]))
    return float(np.exp(np.log(np.array(growth[4:]) + 1e-300).mean()))
