"""Which sets of parameters are near enough to the model's own to need no analysis of their own."""

from typing import Any

import casadi as ca
import numpy as np

from holonom.codegen.program import column, evaluate
from holonom.linalg import algebra as alg
from holonom.model import parts
from holonom.model.rules import NOT_NEGATIVE, POSITIVE
from holonom.system.system import System

_SIGNED = POSITIVE | NOT_NEGATIVE | {"stiffness", "damping", "linear", "quadratic"}
_FARTHEST = 30.0  # a length may differ by this factor, a mass by its cube, and an inertia by its fifth power


class Ordinary:
    """A run that is not ordinary goes through `simulate`, which checks it, and words what is wrong."""

    def __init__(self, system: System, uses_scales: bool) -> None:
        mechanism, free = system.assembled.in_symbols
        signs, sizes = [x for _, _, part in system.model.parts() for x in _signed(part, mechanism.value)], []
        for node in mechanism.nodes[:-1]:
            moments = [node.inertia[i][i] for i in range(3)]
            sizes += [(node.mass, 3), *((moment, 5) for moment in moments)]
            volume = alg.dot(node.inertia[0], alg.cross(node.inertia[1], node.inertia[2]))
            signs.append(volume + 1e-9 * sum(moments) ** 3)
        for element in mechanism.elements:
            sizes += [
                (element.data[key], 1)
                for key in ("length", "radius")
                if key in element.data and element.law != "spring"
            ]
        sizes = [(size, power) for size, power in sizes if not alg.is_number(size)]
        signs = [sign for sign in signs if not alg.is_number(sign)]
        values = column([size for size, _ in sizes] + signs)
        self._function, self._count = ca.Function("ordinary", [column(list(free.values()))], [values]), len(sizes)
        nominal = evaluate(self._function, np.array([system.values], float))[0]
        reach = np.array([_FARTHEST**power if uses_scales else 1e100 for _, power in sizes])
        self._low, self._high = nominal[: len(sizes)] / reach, nominal[: len(sizes)] * reach
        self._signs = np.where(nominal[len(sizes) :] < 0, -1.0, 1.0)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        found = evaluate(self._function, values)
        sizes, signs = found[:, : self._count], found[:, self._count :]
        return ((sizes >= self._low) & (sizes <= self._high)).all(axis=1) & (signs * self._signs >= 0).all(axis=1)


def _signed(part: parts.Part, value: Any) -> list[Any]:
    """What must not be negative."""
    found = []
    for key, written in part.stated().items():
        if key in ("shape", "visual"):
            found += [x for shape in written for x in _signed(shape, value)]
        elif key in _SIGNED:
            least = 1e-300 * (key in POSITIVE or key == "radius")
            found += [x - least for x in value(written if isinstance(written, tuple) else (written,))]
        elif key == "restitution":
            found += [value(written), 1 - value(written)]
    return found
