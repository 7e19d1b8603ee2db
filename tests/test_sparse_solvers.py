"""The sparse LDLᵀ, LU and saddle-point solvers, against dense NumPy and SciPy.

Each runs as plain Python, where every index is checked against its bounds, and as machine code.
"""

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given, settings
from hypothesis import strategies as st

from holonom.codegen.kernels import compiled, kernel
from holonom.codegen.program import Place
from holonom.codegen.structs import Floats, Function
from holonom.linalg import saddle_kernels
from holonom.linalg.ldl import factor_ldl, substitute_ldl
from holonom.linalg.lu import (
    Combination,
    ComplexFactors,
    RealFactors,
    combination,
    factor_lu,
    factors_for,
    solve_lu,
    substitute_lu,
)
from holonom.linalg.pattern import Pattern, addresses, find_pattern, minimum_degree, offsets
from holonom.linalg.saddle import Saddle, SaddleEntries

SEEDS = st.integers(0, 10**6)
BOTH_WAYS = pytest.mark.parametrize("native", [False, True], ids=["python", "compiled"])


class Symmetric(Function):
    pattern: Pattern
    panels: Floats
    active: Floats
    inverse: Floats
    scratch: Floats


class Unsymmetric(Function):
    matrix: Combination
    real: RealFactors
    complex: ComplexFactors


@kernel
def solve_symmetric(s: Symmetric, t: float, y: Floats, x: Floats) -> int:
    factor_ldl(s.pattern, s.panels, s.active, s.inverse, s.scratch)
    substitute_ldl(s.pattern, s.panels, s.inverse, x)
    return 0


@kernel
def solve_unsymmetric(s: Unsymmetric, t: float, y: Floats, x: Floats) -> int:
    factor_lu(s.matrix, s.real)
    solve_lu(s.matrix.pattern, s.real, x)
    factor_lu(s.matrix, s.complex)
    substitute_lu(s.matrix.pattern, s.complex)
    return 0


def run(entry, owner, y, out, native):
    if not native:
        return entry(owner, 0.0, y, out)
    owner.code = compiled(entry)
    return owner(0.0, y, out)


def random_blocks(rng):
    """A pattern in a random or a fill-reducing order, and where its matrix may have entries."""
    count = rng.integers(1, 10)
    widths = rng.integers(1, 4, count)
    edges = rng.integers(count, size=(rng.integers(2 * count), 2))
    order = rng.permutation(count).tolist() if rng.random() < 0.5 else minimum_degree(list(range(count)), edges)
    coupled = np.eye(count, dtype=bool)
    coupled[tuple(edges.T)] = True
    allowed = (coupled | coupled.T).repeat(widths, axis=0).repeat(widths, axis=1)
    return find_pattern(offsets(widths)[:-1], widths, edges, order), allowed


def dominant(rng, matrix):
    """The matrix with a diagonal of both signs, large enough to need no pivoting."""
    return matrix + np.diag(rng.choice([-2, 2], len(matrix)) * (1 + np.abs(matrix).sum(axis=1)))


def solution_without(left_out, matrix, right):
    kept = np.flatnonzero(~left_out)
    x = np.zeros_like(right)
    x[kept] = np.linalg.solve(matrix[np.ix_(kept, kept)], right[kept])
    return x


@BOTH_WAYS
@settings(max_examples=40)
@given(SEEDS, st.sampled_from([0, 0.3]))
def test_ldl_solves_an_indefinite_system_and_keeps_its_inertia(native, seed, share_left_out):
    rng = np.random.default_rng(seed)
    pattern, allowed = random_blocks(rng)
    half = rng.normal(size=allowed.shape) * allowed
    dense = dominant(rng, half + half.T)[np.ix_(pattern.unknown, pattern.unknown)]
    left_out = rng.random(pattern.size) < share_left_out
    s = Symmetric(pattern=pattern, panels=np.zeros(pattern.stored), active=~left_out)
    s.inverse, s.scratch = np.zeros((2, pattern.size))
    rows, columns = np.nonzero(np.tril(dense))
    s.panels[addresses(pattern, rows, columns)] = dense[rows, columns]
    x = rng.normal(size=pattern.size)
    expected = solution_without(left_out, dense, x)
    run(solve_symmetric, s, None, x, native)
    np.testing.assert_allclose(x, expected, atol=1e-13)
    # Sylvester's law: D has as many negative entries as the matrix has negative eigenvalues.
    assert (s.inverse < 0).sum() == (np.linalg.eigvalsh(dense[np.ix_(~left_out, ~left_out)]) < 0).sum()


@BOTH_WAYS
@settings(max_examples=40)
@given(SEEDS, st.sampled_from([0, 0.3]))
def test_lu_solves_real_and_complex_sums_of_matrices(native, seed, share_left_out):
    rng = np.random.default_rng(seed)
    pattern, allowed = random_blocks(rng)
    terms = rng.normal(size=(3, *allowed.shape)) * allowed * (rng.random((3, *allowed.shape)) < 0.5)
    terms[0] += np.diag(np.diag(dominant(rng, np.abs(terms).sum(axis=0)))) * 4
    # Each entry is given as two halves, in a random order.
    kinds, rows, columns = rng.permutation(np.tile(np.argwhere(terms), (2, 1))).T
    matrix = combination(pattern, rows, columns, kinds, 3)
    matrix.values[:] = terms[kinds, rows, columns] / 2
    left_out = rng.random(pattern.size) < share_left_out
    matrix.active[:] = ~left_out[pattern.unknown]
    s = Unsymmetric(matrix=matrix, real=factors_for(matrix, RealFactors), complex=factors_for(matrix, ComplexFactors))
    s.real.coefficient[:] = 1, *rng.uniform(-1, 1, 2)
    s.complex.coefficient[:] = np.exp(1j * rng.uniform(0, 7, 3))
    for _ in range(2):  # the second factorisation must owe nothing to the first
        x = rng.normal(size=pattern.size)
        z = x + 1j * rng.normal(size=pattern.size)
        expected_x = solution_without(left_out, np.tensordot(s.real.coefficient, terms, 1), x)
        expected_z = solution_without(left_out, np.tensordot(s.complex.coefficient, terms, 1), z)
        s.complex.x[:] = z[pattern.unknown]
        run(solve_unsymmetric, s, None, x, native)
        np.testing.assert_allclose(x, expected_x, atol=1e-13)
        np.testing.assert_allclose(s.complex.x, expected_z[pattern.unknown], atol=1e-13)


class RandomSaddle:
    """[M Gᵀ; G 0]. G holds a tree's rows, then loop rows, of which `redundant` are sums of the other rows."""

    def __init__(self, rng, redundant, massless, native):
        self.native = native
        tree, loops = rng.integers(1, 4, 2)
        velocities = tree + loops + rng.integers(1, 4)
        # Rows near those of the identity are sparse, and surely independent.
        shape = (tree + loops, velocities)
        independent = np.eye(*shape) + rng.uniform(-0.2, 0.2, shape) * (rng.random(shape) < 0.4)
        loop_rows = np.vstack([independent[tree:], rng.normal(size=(redundant, tree + loops)) @ independent])
        self.G = np.vstack([independent[:tree], rng.permutation(loop_rows)])
        root = np.eye(velocities) + np.triu(rng.uniform(-0.3, 0.3, (velocities, velocities)))
        if massless:
            root[:, 0] = 0  # the first row holds this velocity
        self.M = root.T @ root
        rows, size = len(self.G), velocities + len(self.G)
        lower = np.vstack([np.tril(self.M), self.G])
        a, b = rng.permutation(np.argwhere(lower)).T
        self.values = lower[a, b]
        stiff_rows = np.arange(1 if massless else 0)
        entries = SaddleEntries(velocities, rows, a, b, Place("y", 0), np.arange(tree, rows), stiff_rows)
        held = np.flatnonzero(self.G[0])
        edges = np.vstack([np.column_stack([a, b]), [(i, j) for i in held for j in held]])
        order = [*rng.permutation(velocities).tolist(), *range(velocities, size)]
        pattern = find_pattern(np.arange(size), np.ones(size, int), edges, order)
        weights = np.concatenate([np.ones(velocities), np.zeros(rows)])
        inputs = np.concatenate([np.ones(rows), weights])
        self.saddle = Saddle(entries, pattern, inputs, Place("inputs", 0), Place("inputs", rows))
        self.data = self.saddle.data
        self.data.metric = weights
        self.data.preference = np.ones(rows - tree)

    def mask_redundant_rows(self):
        self.data.redundant = -1
        self.data.redundant = run(saddle_kernels.choose_rows, self.saddle.chooser(), self.values, None, self.native)

    def solve(self, force, rates, *operations):
        x = np.concatenate([force, rates])
        for operation in (saddle_kernels.FACTOR, saddle_kernels.SOLVE, *operations):
            call = saddle_kernels.SaddleCall(data=self.data, operation=operation)
            run(saddle_kernels.run_saddle, call, self.values, x, self.native)
        return np.split(x, [len(force)])

    def exact(self, force, rates):
        """By the null-space method, with the multipliers of least norm."""
        free = scipy.linalg.null_space(self.G, 1e-10)
        v = np.linalg.lstsq(self.G, rates, 1e-10)[0]
        v += free @ np.linalg.solve(free.T @ self.M @ free, free.T @ (force - self.M @ v))
        return v, np.linalg.lstsq(self.G.T, force - self.M @ v, 1e-10)[0]


@BOTH_WAYS
@settings(max_examples=40)
@given(SEEDS, st.integers(0, 3), st.booleans())
def test_the_saddle_point_solve_masks_redundant_rows_and_shares_their_load(native, seed, redundant, massless):
    rng = np.random.default_rng(seed)
    system = RandomSaddle(rng, redundant, massless, native)
    system.mask_redundant_rows()
    on = system.data.mask[: len(system.G)] == 1
    assert system.data.redundant == (~on).sum() == redundant
    assert np.linalg.matrix_rank(system.G[on]) == on.sum()

    force, motion = rng.normal(size=(2, len(system.M)))
    expected_v, least = system.exact(force, system.G @ motion)
    v, multipliers = system.solve(force, system.G @ motion)
    np.testing.assert_allclose(v, expected_v, atol=1e-10)
    np.testing.assert_allclose(system.G.T @ multipliers, system.G.T @ least, atol=1e-10)
    assert not multipliers[~on].any()
    v, multipliers = system.solve(force, system.G @ motion, saddle_kernels.LEAST_NORM)
    np.testing.assert_allclose(np.concatenate([v, multipliers]), np.concatenate([expected_v, least]), atol=1e-10)


@BOTH_WAYS
@settings(max_examples=20)
@given(SEEDS, st.integers(1, 3))
def test_rows_that_turn_out_dependent_still_give_the_motion(native, seed, redundant):
    """As at a singular pose, where no row is masked and only the regularisation keeps the pivots from zero."""
    rng = np.random.default_rng(seed)
    system = RandomSaddle(rng, redundant, False, native)
    force, motion = rng.normal(size=(2, len(system.M)))
    v, multipliers = system.solve(force, system.G @ motion)
    np.testing.assert_allclose(v, system.exact(force, system.G @ motion)[0], atol=1e-10)
    np.testing.assert_allclose(system.M @ v + system.G.T @ multipliers, force, atol=1e-10)
