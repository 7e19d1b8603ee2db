"""The range of each control, as the model's own expressions clip it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import casadi as ca

from holonom.codegen.graphs import walk
from holonom.equations.live import trace_key
from holonom.model.model import Model
from holonom.parts.record import rules_of


class _Clipped(NamedTuple):
    """A control on its way through `min` and `max`."""

    name: str
    low: float = -math.inf
    high: float = math.inf


_Value = _Clipped | float | None  # None is anything else


def control_ranges(model: Model, names: Sequence[str]) -> list[tuple[float, float]]:
    """Beyond these bounds a control changes nothing. One that some key reads as it is, or that none reads, has none."""
    uses: list[_Clipped] = []
    parameters = model.parameter_values()

    def operate(operation: int, arguments: Sequence[_Value]) -> _Value:
        controls = [x for x in arguments if isinstance(x, _Clipped)]
        bounds = [x for x in arguments if isinstance(x, float)]
        if controls and bounds and operation == ca.OP_FMAX:
            return controls[0]._replace(low=max(controls[0].low, bounds[0]))
        if controls and bounds and operation == ca.OP_FMIN:
            return controls[0]._replace(high=min(controls[0].high, bounds[0]))
        uses.extend(controls)
        return -bounds[0] if bounds and operation == ca.OP_NEG else None

    for _, _, part in model.parts():
        rules = rules_of(type(part))
        for key, written in part.stated().items():
            if key in rules and rules[key].live and (callable(written) or ".ctrl" in repr(written)):
                traced = trace_key(written, parameters.curves)
                given: list[_Value] = [_Clipped(x) if x in names else parameters.get(x) for x in traced.names]
                uses += [x for x in walk(traced.function, given, float, operate) if isinstance(x, _Clipped)]
    found = []
    for name in names:
        own = [use for use in uses if use.name == name] or [_Clipped(name)]
        found.append((min(use.low for use in own), max(use.high for use in own)))
    return found
