"""The direct solve of the step for robots on its own, against the conditions of the law and SciPy."""

import numpy as np
import pytest
from scipy.optimize import lsq_linear
from test_contact_solvers import assert_coulomb, random_problem, round_cone, stacked_boxes

from holonom.contact.active_set import make_active_set
from holonom.contact.tree_rows import TreeRows


def stepped(delassus, free_velocity, guess, friction=0.0, dry_friction=0.0):
    """The impulses after one call, for contacts of three columns each."""
    size, count = len(guess), len(guess) // 3
    rows = TreeRows(most=count, count=count, stride=size + 4, start=np.arange(0, size + 1, 3))
    rows.mobility = np.diag(delassus).reshape(-1, 3).sum(axis=1)
    impulse, velocity = guess.copy(), delassus @ guess + free_velocity
    solve = make_active_set(rows, np.full(count, friction), np.full(count, dry_friction), impulse)
    solve(size, np.ascontiguousarray(delassus), velocity)
    np.testing.assert_allclose(velocity, delassus @ impulse + free_velocity, atol=1e-7)
    return impulse


def test_from_near_the_solution_it_settles_contacts_that_stick_slip_and_open():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        delassus, free_velocity = random_problem(rng, 6)
        impulse = round_cone("both", delassus, free_velocity, 0.6)
        free_velocity = free_velocity + 1e-4 * rng.normal(size=18)
        for _ in range(2):
            impulse = stepped(delassus, free_velocity, impulse, friction=0.6)
        assert_coulomb(impulse, delassus, free_velocity, 0.6, tolerance=1e-7)


def test_dry_friction_is_scipys_bounded_least_squares():
    """With W = L Lᵀ, the impulses minimise |Lᵀ λ + L⁻¹ b| within their bounds. From zero, some reach those."""
    bound_counts = []
    for seed in range(20):
        delassus, free_velocity = random_problem(np.random.default_rng(seed), 5)
        factor = np.linalg.cholesky(delassus[1::3, 1::3])
        expected = lsq_linear(factor.T, -np.linalg.solve(factor, free_velocity[1::3]), (-0.2, 0.2), "bvls").x
        found = stepped(delassus, free_velocity, np.zeros(15), dry_friction=0.2)
        np.testing.assert_allclose(found[1::3], expected, atol=1e-4)
        bound_counts.append(np.isclose(abs(expected), 0.2).sum())
    assert max(bound_counts) >= 3


def test_redundant_corners_keep_equal_shares_under_a_heavy_box():
    delassus, _ = stacked_boxes(np.random.default_rng(0), [1, 20])
    falling = np.r_[np.tile([-1.0, 0, 0], 4), np.zeros(12)]
    impulse = np.tile([1.0, 0, 0], 8)
    for _ in range(3):
        impulse = stepped(delassus, falling, impulse, friction=0.5)
    np.testing.assert_allclose(
        impulse.reshape(2, 4, 3), np.outer([21] * 4 + [20] * 4, [0.25, 0, 0]).reshape(2, 4, 3), atol=1e-6
    )


def test_two_contacts_that_push_against_each_other_get_no_boundless_impulse():
    """Both ask to open, which no impulse can give."""
    jacobian = np.r_[np.eye(3), -np.eye(3)]
    guess = np.tile([1.0, 0, 0], 2)
    assert stepped(jacobian @ jacobian.T, -guess, guess, friction=0.5) == pytest.approx(guess)
