"""Straight-line code with its twin parts in vectors, against CasADi's own evaluation of the same graph."""

import operator

import casadi as ca
import numpy as np
import pytest

from holonom.codegen.instructions import instructions_of
from holonom.codegen.lowering import Compiled
from holonom.codegen.pairing import find_pairs
from holonom.codegen.program import Place, Reader, Store, interpret


def limb(shape, constants, inputs):
    """A random graph that stays bounded. `shape` seeds its operations, and `constants` its numbers."""
    shape, constants = np.random.default_rng(shape), np.random.default_rng(constants)
    values = [*inputs, *map(ca.sin, inputs), *(ca.cos(x + constants.uniform()) for x in inputs)]
    for k in range(120):
        a, b = values[-1], values[shape.integers(len(values))]
        mixed = shape.choice([operator.add, operator.sub, operator.mul])(a, constants.uniform(0.5, 1.5) * b)
        values.append(ca.sin(mixed) if k == 20 else mixed / ca.sqrt(1 + mixed**2))
    return values[-3:]


def program(shapes):
    """Limbs that share one input. The last output joins them, as a trunk does."""
    reader = Reader(1)
    y = [reader.read(Place("y", k)) for k in range(2 * len(shapes) + 1)]
    outputs = [x for k, shape in enumerate(shapes) for x in limb(shape, k, [y[2 * k], y[2 * k + 1], y[-1]])]
    outputs.append(sum(outputs))
    return reader.block([Store(value, Place("out", k)) for k, value in enumerate(outputs)]), len(y), len(outputs)


@pytest.mark.parametrize("shapes, twins", [((1, 1), True), ((2, 3, 2), True), ((4, 4, 4, 4, 4), True), ((5, 6), False)])
def test_twins_share_vectors_and_keep_their_values(shapes, twins):
    stages, inputs, outputs = program(shapes)
    assert bool(find_pairs(instructions_of(stages[0].function))) == twins
    y, (found, expected) = np.random.default_rng(0).uniform(-4, 4, inputs), np.zeros((2, outputs))
    Compiled(stages).bind(np.zeros(1), np.zeros(1))(0.0, y, found)
    interpret(stages, {"y": y, "out": expected})
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12)
