"""The smoothing Newton method on its own, against the conditions of the law."""

import numpy as np
import pytest
from test_contact_solvers import assert_coulomb, posed, random_problem, stacked_boxes

from holonom.contact.coulomb import make_round_cone
from holonom.contact.smoothing import make_smoothing


def smoothed(delassus, free_velocity, friction, dry_friction=0.0, load=0.0):
    """From a cone whose own solver has found only about how large the impulses are."""
    cone = posed(make_round_cone(len(free_velocity) // 3), delassus, free_velocity, friction, dry_friction)
    cone.residual = np.inf
    cone.impulse[0] = load
    make_smoothing(cone)(1e-9)
    return cone.impulse


@pytest.mark.parametrize("friction", [0.0, 0.6])
def test_it_obeys_coulombs_law(friction):
    for seed in range(30):
        problem = random_problem(np.random.default_rng(seed), 6)
        assert_coulomb(smoothed(*problem, friction), *problem, friction)


def test_dry_friction_holds_or_slips():
    delassus, free_velocity = np.diag([0, 2.0, 0, 0, 2.0, 0]), np.array([0, 0.2, 0, 0, 3.0, 0])
    assert smoothed(delassus, free_velocity, 0.0, 0.5) == pytest.approx([0, -0.1, 0, 0, -0.5, 0], abs=1e-8)


def test_a_heavy_box_on_a_light_one():
    for seed in range(20):
        problem = stacked_boxes(np.random.default_rng(seed), [1, 1000])
        assert_coulomb(smoothed(*problem, 0.5, load=100), *problem, 0.5, tolerance=1e-3)
