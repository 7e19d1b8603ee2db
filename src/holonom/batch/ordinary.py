"""Which sets of parameters are near enough to the model's own to need no analysis of their own."""

import casadi as ca
import numpy as np

from holonom.batch.kind_checks import varying_checks
from holonom.codegen.program import column, evaluate
from holonom.codegen.symbols import Scalar
from holonom.equations.mechanism import Mechanism
from holonom.linalg import algebra as alg
from holonom.parts.keys import Bounds, Evaluate, Form
from holonom.parts.record import Part, rules_of
from holonom.system.system import System

_FARTHEST = 30.0  # a length may differ by this factor, a mass by its cube, and an inertia by its fifth power
_LENGTH, _MASS, _INERTIA = 1, 3, 5  # those powers


class Ordinary:
    """A run that is not ordinary goes through `simulate`, which checks it, and words what is wrong."""

    def __init__(self, system: System, uses_scales: bool) -> None:
        """With `uses_scales` the compiled code holds weights or tolerances that suit only the model's own sizes."""
        mechanism, free = system.assembled.in_symbols
        sizes = [(size, power) for size, power in _sizes(mechanism) if not alg.is_number(size)]
        parts = [part for _, _, part in system.model.parts()] + ([system.model.contact] if system.model.contact else [])
        margins = [x for part in parts for x in _margins(part, mechanism.value)]
        margins += [x for element in mechanism.elements for x in element.margins]
        margins += _inertia_margins(mechanism) + _direction_margins(mechanism)
        margins = [x for x in margins if not alg.is_number(x)]
        values = column([size for size, _ in sizes] + margins)
        self._function = ca.Function("ordinary", [column(list(free.values()))], [values])
        self._size_count = len(sizes)
        own_sizes, own_margins = self._evaluate(np.array([system.values], float))
        factor = np.array([_FARTHEST**power if uses_scales else 1e100 for _, power in sizes])
        self._low, self._high = own_sizes / factor, own_sizes * factor
        self._signs = np.where(own_margins < 0, -1.0, 1.0)
        self._checks = varying_checks(system.assembled)
        # An environment has no other way to run a draw, so there a mere warning must not rule it out.
        self._may_warn = bool(system.model._actuated or system.model._controls)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """For each row of the free parameters, whether its sizes are near the model's, no margin changes sign, and
        each kind's own check passes.
        """
        sizes, margins = self._evaluate(values)
        ok = ((sizes >= self._low) & (sizes <= self._high)).all(axis=1) & (margins * self._signs >= 0).all(axis=1)
        for check in self._checks:
            ok &= check.passes(values, self._may_warn)
        return ok

    def _evaluate(self, values: np.ndarray) -> list[np.ndarray]:
        return np.hsplit(evaluate(self._function, values), [self._size_count])


def _sizes(mechanism: Mechanism) -> list[tuple[Scalar, int]]:
    """The masses, moments and lengths, each with its power of length. A spring's rest length sets no scale."""
    sizes = []
    for node in mechanism.nodes[:-1]:
        sizes.append((node.mass, _MASS))
        sizes += [(node.inertia[i][i], _INERTIA) for i in range(3)]
    for element in mechanism.elements:
        if element.constrains:
            sizes += [(element.data[key], _LENGTH) for key in ("length", "radius") if key in element.data]
    return sizes


def _inertia_margins(mechanism: Mechanism) -> list[Scalar]:
    """The determinant of each inertia, with room for a slender rod's rounding."""
    margins = []
    for node in mechanism.nodes[:-1]:
        determinant = alg.dot(node.inertia[0], alg.cross(node.inertia[1], node.inertia[2]))
        margins.append(determinant + 1e-9 * sum(node.inertia[i][i] for i in range(3)) ** 3)
    return margins


def _direction_margins(mechanism: Mechanism) -> list[Scalar]:
    """The driver holds each event's direction as a plain number, so it can't differ from the model's own."""
    directions = (event.direction for event in mechanism.model.events.values())
    return [-((mechanism.value(x) - mechanism.number(x)) ** 2) for x in directions]


def _margins(part: Part, value: Evaluate) -> list[Scalar]:
    """How far each of a part's numbers lies within the bounds of its key."""
    rules = rules_of(type(part))
    margins = []
    for key, written in part.stated().items():
        entries = written if isinstance(written, tuple) else (written,)
        bounds = rules[key].bounds if key in rules else Bounds.ANY
        if bounds is Bounds.POSITIVE or key == "radius":
            margins += [x - 1e-300 for x in value(entries)]
        elif bounds in (Bounds.NOT_NEGATIVE, Bounds.RESISTING):
            margins += value(entries)
        elif bounds is Bounds.SHARE:
            margins += [value(written), 1 - value(written)]
        elif bounds is Bounds.DIRECTION:
            directions = value(entries) if rules[key].form is Form.VECTORS else [value(entries)]
            margins += [sum(x * x for x in direction) - 1e-200 for direction in directions]
        elif key in rules and rules[key].form is Form.INTERVAL:
            low, high = value(entries)
            margins.append(high - low)
        else:
            margins += [x for shape in entries if isinstance(shape, Part) for x in _margins(shape, value)]
    return margins
