"""The dense contact solvers on their own, against the conditions of the law, brute force and SciPy."""

import itertools

import numpy as np
import pytest
from scipy.optimize import nnls

from holonom.contact.coulomb import gauss_seidel, make_round_cone
from holonom.contact.dense import set_effective_masses
from holonom.contact.lemke import make_polyhedral_cone

SEEDS = range(60)
METHODS = ["gauss-seidel", "newton", "proximal"]


def posed(problem, delassus, free_velocity, friction, dry_friction=0.0):
    problem.size = len(free_velocity)
    problem.delassus[:], problem.free_velocity[:] = delassus.ravel(), free_velocity
    problem.friction[:], problem.dry_friction[:] = friction, dry_friction
    set_effective_masses(problem)
    return problem


def random_problem(rng, contacts):
    """W = J M⁻¹ Jᵀ and b = J v."""
    speeds = 9 * contacts
    jacobian = rng.normal(size=(3 * contacts, speeds))
    return jacobian / rng.uniform(0.5, 2, speeds) @ jacobian.T, jacobian @ rng.normal(size=speeds)


def round_cone(method, delassus, free_velocity, friction, dry_friction=0.0):
    problem = posed(make_round_cone(len(free_velocity) // 3), delassus, free_velocity, friction, dry_friction)
    if method == "gauss-seidel":
        gauss_seidel(problem, 150)
        return problem.impulse
    problem.tolerance = 1e-13
    problem.most_iterations = 0 if method == "proximal" else 60
    problem.acceptable = {"newton": np.inf, "proximal": 0.0, "both": 1e-9}[method]
    problem()
    assert problem.residual < 1e-8
    return problem.impulse


def lemke(facets, delassus, free_velocity, friction, dry_friction=0.0):
    problem = make_polyhedral_cone(len(free_velocity) // 3, facets)
    posed(problem, delassus, free_velocity, friction, dry_friction)()
    assert problem.residual == 0
    return problem.impulse


def assert_coulomb(impulse, delassus, free_velocity, friction, dry_friction=0.0, facets=0, tolerance=1e-7):
    """Signorini's conditions, friction within its cone, and no other friction in the cone that dissipates more."""
    velocity, impulse = (delassus @ impulse + free_velocity).reshape(-1, 3), impulse.reshape(-1, 3)
    np.testing.assert_allclose(np.minimum(velocity[:, 0], impulse[:, 0]), 0, atol=tolerance)
    radius = friction * impulse[:, 0] + dry_friction
    if facets:
        angles = 2 * np.pi * np.arange(facets) / facets
        corners = np.array([np.cos(angles), np.sin(angles)])
        sides = np.array([np.cos(angles + np.pi / facets), np.sin(angles + np.pi / facets)]) / np.cos(np.pi / facets)
        used, slip = (impulse[:, 1:] @ sides).max(axis=1), (-velocity[:, 1:] @ corners).max(axis=1)
    else:
        used, slip = np.linalg.norm(impulse[:, 1:], axis=1), np.linalg.norm(velocity[:, 1:], axis=1)
    assert (used < radius + tolerance).all()
    np.testing.assert_allclose(-(impulse * velocity)[:, 1:].sum(axis=1), radius * slip, atol=10 * tolerance)


@pytest.mark.parametrize("method", METHODS)
def test_the_round_cone_obeys_coulombs_law(method):
    for seed in SEEDS[:8] if method == "gauss-seidel" else SEEDS:
        rng, contacts = np.random.default_rng(seed), 1 + seed % 5
        law = rng.uniform(0, 1, contacts), rng.choice([0, 0, 0.1], contacts)
        problem = random_problem(rng, contacts)
        assert_coulomb(round_cone(method, *problem, *law), *problem, *law)


@pytest.mark.parametrize("method", [*METHODS, "lemke"])
def test_without_friction_the_impulses_are_scipys_least_squares(method):
    """With W = L Lᵀ, the impulses λ ≥ 0 minimise |Lᵀ λ + L⁻¹ b|."""
    for seed in SEEDS[:8]:
        delassus, free_velocity = problem = random_problem(np.random.default_rng(seed), 1 + seed % 5)
        factor = np.linalg.cholesky(delassus[::3, ::3])
        expected = np.zeros(len(free_velocity))
        expected[::3] = nnls(factor.T, -np.linalg.solve(factor, free_velocity[::3]))[0]
        found = lemke(4, *problem, 0.0) if method == "lemke" else round_cone(method, *problem, 0.0)
        np.testing.assert_allclose(found, expected, atol=1e-8)


@pytest.mark.parametrize("method", ["newton", "proximal"])
def test_a_contact_that_opens_has_no_impulse_at_all(method):
    """Even rounding would count as a load, and be listed as an impact."""
    for seed in SEEDS:
        delassus, free_velocity = random_problem(np.random.default_rng(seed), 5)
        impulse = round_cone(method, delassus, free_velocity, 0.5)
        opens = (delassus @ impulse + free_velocity)[::3] > 1e-6
        assert not impulse.reshape(-1, 3)[opens].any()


def stacked_boxes(rng, masses):
    """Cubes of edge 2 on the ground and on each other, on four corners each, so the contacts are redundant."""
    jacobian = np.zeros((len(masses), 4, 3, len(masses), 6))
    axes = np.eye(3)[[2, 0, 1]]
    for box, (k, corner) in itertools.product(range(len(masses)), enumerate(itertools.product((-1, 1), repeat=2))):
        jacobian[box, k, :, box] = np.c_[axes, np.cross([*corner, -1], axes)]
        if box:
            jacobian[box, k, :, box - 1] = -np.c_[axes, np.cross([*corner, 1], axes)]
    jacobian = jacobian.reshape(12 * len(masses), -1)
    inertia = np.outer(masses, [1, 1, 1, 2 / 3, 2 / 3, 2 / 3]).ravel()
    twists = np.tile([0, 0, -1, 0, 0, 0], len(masses)) + 0.3 * rng.normal(size=len(inertia))
    return jacobian / inertia @ jacobian.T, jacobian @ twists


@pytest.mark.parametrize("masses", [[1], [1, 1, 1], [1, 1000]])
@pytest.mark.parametrize("facets", [0, 8])
def test_redundant_contacts_and_unequal_masses(masses, facets):
    for seed in SEEDS[:20]:
        problem = stacked_boxes(np.random.default_rng(seed), masses)
        impulse = lemke(facets, *problem, 0.5) if facets else round_cone("both", *problem, 0.5)
        assert_coulomb(impulse, *problem, 0.5, facets=facets, tolerance=1e-6 * max(masses))


@pytest.mark.parametrize("facets", [3, 4, 8, 17])
def test_lemke_meets_the_complementarity_conditions(facets):
    for seed in SEEDS:
        rng, contacts = np.random.default_rng(seed), 1 + seed % 5
        law = rng.uniform(0, 1.5, contacts), rng.choice([0, 0, 0.1], contacts)
        problem = random_problem(rng, contacts)
        assert_coulomb(lemke(facets, *problem, *law), *problem, *law, facets=facets)


def plane_solutions(delassus, free_velocity, friction):
    """By trying every contact as open, stuck, and sliding either way."""
    size = len(free_velocity)
    for modes in itertools.product(["open", "stuck", -1, 1], repeat=size // 3):
        matrix, side = np.eye(size), np.zeros(size)
        for row, mode in zip(range(0, size, 3), modes, strict=True):
            held = {"open": [], "stuck": [row, row + 1]}.get(mode, [row])
            matrix[held], side[held] = delassus[held], -free_velocity[held]
            if mode in (-1, 1):
                matrix[row + 1, row] = mode * friction
        impulse = np.linalg.solve(matrix, side)
        velocity = delassus @ impulse + free_velocity
        slips_its_way = all(mode * u > 0 for mode, u in zip(modes, velocity[1::3], strict=True) if mode in (-1, 1))
        within = (np.abs(impulse[1::3]) <= friction * impulse[::3] + 1e-12).all()
        if slips_its_way and within and velocity[::3].min() > -1e-12:
            yield impulse


@pytest.mark.parametrize("method", ["newton", "proximal", "lemke"])
def test_a_plane_problem_has_a_solution_that_brute_force_finds(method):
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        delassus, free_velocity = problem = random_problem(rng, 1 + seed % 3)
        delassus[2::3] = delassus[:, 2::3] = free_velocity[2::3] = 0.0
        friction = rng.uniform(0.1, 1.2)
        found = lemke(2, *problem, friction) if method == "lemke" else round_cone(method, *problem, friction)
        assert min(np.abs(found - impulse).max() for impulse in plane_solutions(*problem, friction)) < 1e-8
