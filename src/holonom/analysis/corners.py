"""The keys that have a jump or a corner at one state, where a switch is just turning."""

from typing import NamedTuple

import casadi as ca
import numpy as np

from holonom.codegen.program import column, entries
from holonom.equations.switches import MODES_PER_SWITCH, Switch
from holonom.system.assembled import AssembledModel

_ROUNDING = 1e-12  # of the size of a function's terms
_SAME = 1e-6  # of the larger of two values or slopes
_FLAT = 1e-9  # a slope that is only rounding


class Corners(NamedTuple):
    """The paths of keys."""

    jumps: list[str]
    kinks: list[str]


def corners_at(assembled: AssembledModel, y: np.ndarray) -> Corners:
    """At t = 0. A key such as v |v|, which has one value and one slope on both sides, is in neither list."""
    switches = assembled.mechanism.live_keys.switches
    paths = [path for path, key in switches.frozen.items() if key.is_switched and not path.startswith("events.")]
    if not paths or not any(switch.columns for switch in switches.switches):
        return Corners([], [])
    names = sorted({*switches.columns, *(name for path in paths for name in switches.frozen[path].columns)})
    x, weights = ca.SX.sym("x", len(names)), ca.SX.sym("modes", switches.mode_count)
    named = {"t": 0.0, **assembled.model.parameter_values(), **dict(zip(names, entries(x), strict=True))}

    def with_slopes(values: list[ca.SX]) -> ca.Function:
        found = column(switches.substituted(values, named.__getitem__, entries(weights).__getitem__))
        return ca.Function("corner", [x, weights], [found, ca.jacobian(found, x)])

    readings = assembled.read(names, y)
    sizes = np.abs(readings) + min(assembled.mechanism.length, 1.0)
    functions = with_slopes([switch.function for switch in switches.switches])
    modes = np.zeros((len(switches.switches), MODES_PER_SWITCH))
    for _ in range(len(modes) + 1):  # an outer switch follows an inner one
        values, slopes = (found.full() for found in functions(readings, modes.ravel()))
        u = values.ravel()
        surfaces = np.where([switch.is_staircase for switch in switches.switches], np.round(u), 0.0)
        is_turning = np.abs(u - surfaces) <= _ROUNDING * (np.abs(slopes) @ sizes)
        u = np.where(is_turning, surfaces, u)
        earlier, modes = modes, np.array(list(map(_modes_for, switches.switches, u)))
        if np.array_equal(earlier, modes):
            break

    turning = [i for i, switch in enumerate(switches.switches) if is_turning[i] and switch.columns]
    corners = Corners([], [])
    for path in paths:
        own = [i for i in turning if path in switches.switches[i].owners]
        if not own:
            continue
        key = with_slopes(switches.frozen[path].values)
        for i in own:
            above, below = modes.copy(), modes.copy()
            above[i], below[i] = (_modes_for(switches.switches[i], u[i] + off) for off in (0.5, -0.5))
            (first, first_slopes), (second, second_slopes) = (
                [found.full() for found in key(readings, side.ravel())] for side in (above, below)
            )
            rounding = 10 * _ROUNDING * ((np.abs(first_slopes) + np.abs(second_slopes)) @ sizes)
            if _differ(first.ravel(), second.ravel(), rounding):
                corners.jumps.append(path)
            elif _differ(first_slopes, second_slopes, _FLAT):
                corners.kinks.append(path)
    return Corners(*(list(dict.fromkeys(found)) for found in corners))


def _modes_for(switch: Switch, u: float) -> tuple[float, float]:
    if switch.is_staircase:
        return float(np.floor(u)), 0.0
    return float(u > 0), float(u < 0)


def _differ(first: np.ndarray, second: np.ndarray, rounding: float | np.ndarray) -> bool:
    return bool((np.abs(first - second) > _SAME * np.fmax(np.abs(first), np.abs(second)) + rounding).any())
