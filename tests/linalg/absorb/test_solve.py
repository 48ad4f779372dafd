"""Absorbing factors gives the model that their dummies do."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from lmpy.linalg.absorb.solve import absorbed_least_squares
from lmpy.linalg.matrix import LazyMatrix
from lmpy.linalg.solve import least_squares


def absorb(x, y, codes, weights=None, method="auto"):
    matrix = LazyMatrix([(x,), (y,)], len(x), None if weights is None else np.sqrt(weights))
    return absorbed_least_squares(matrix, y.shape[1], codes, [own.max() + 1 for own in codes], method, 1e-7)


def random_factors(rng, rows):
    """Crossed, nested, disconnected and chained factors, some with singletons."""
    codes = [rng.integers(rng.integers(1, 30), size=rows)]
    for _ in range(rng.integers(4)):
        other, noise = codes[rng.integers(len(codes))], rng.integers(rng.integers(1, 9), size=rows)
        kinds = [noise, other // 3, other % 3 * 10 + noise, other + noise % 2, other + codes[0]]
        codes.append(kinds[rng.integers(len(kinds))])
    return [np.unique(codes[i], return_inverse=True)[1] for i in rng.permutation(len(codes))]


def dummies(codes, sizes):
    return np.hstack([np.eye(size)[own] for own, size in zip(codes, sizes)])


@pytest.mark.parametrize("seed", range(80))
def test_absorbing_equals_dummies(seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.integers(20, 150))
    codes = random_factors(rng, rows)
    sizes = [own.max() + 1 for own in codes]
    d = dummies(codes, sizes)
    x, y = rng.normal(size=(rows, 3)), rng.normal(size=(rows, 2)) + 50
    if seed % 4 == 0:
        x[:, 1] = d @ rng.normal(size=d.shape[1]) + x[:, 0] * (seed % 8)
    weights = rng.uniform(0.1, 5, rows) * (rng.random(rows) > 0.2) if seed % 3 == 0 else np.ones(rows)
    root = np.sqrt(weights)
    solution = pickle.loads(pickle.dumps(absorb(x, y, codes, weights if seed % 3 == 0 else None)))

    treatment = np.delete(d, np.cumsum(sizes)[:-1], axis=1)
    full = least_squares(LazyMatrix([(treatment,), (x,), (y,)], rows, root), 2, False, "qr", 1e-7)
    coef = full.padded(full.coef)
    assert solution.absorbed_rank == np.linalg.matrix_rank(d * root[:, None])
    assert solution.absorbed_rank + solution.rank == full.rank
    assert_allclose(solution.padded(solution.coef), coef[-3:], atol=1e-9)
    assert_allclose(solution.residual_lengths, full.residual_lengths, atol=1e-10)
    assert_allclose(solution.total_lengths**2, weights @ (y - np.average(y, 0, weights)) ** 2)
    effects = np.delete(np.vstack(solution.factor_effects), np.cumsum(sizes)[:-1], axis=0)
    assert_allclose(np.nan_to_num(effects), coef[:-3], atol=1e-8)
    assert_allclose(solution.response(1).factor_effects[0], solution.factor_effects[0][:, 1:], atol=1e-9)

    # The fitted rows, and then random combinations of levels.
    new_codes = [np.append(own, rng.integers(size, size=40)) for own, size in zip(codes, sizes)]
    new_x, new_d = np.vstack([x, rng.normal(size=(40, 3))]), dummies(new_codes, sizes)
    inverse = np.linalg.pinv(d * root[:, None], 1e-10)
    connected = np.abs(new_d @ inverse @ (d * root[:, None]) - new_d).max(axis=1) < 1e-8
    assert np.array_equal(solution.connected(new_codes), connected)
    z = solution.within(solution.matrix([(new_x,)], rows + 40), new_codes)
    whole = full.matrix([(np.delete(new_d, np.cumsum(sizes)[:-1], axis=1),), (new_x,)], rows + 40)
    known = full.estimable_rows(whole)
    assert np.array_equal(solution.estimable_rows(z), known)
    assert_allclose(solution.predict(z)[known], full.predict(whole)[known], atol=1e-8)
    every = np.arange(rows + 40)
    variance = solution.absorbed_variance(new_codes) + np.sum(solution.factor_rows(z, every) ** 2, axis=1)
    assert_allclose(variance[known], np.sum(full.factor_rows(whole, every) ** 2, axis=1)[known], rtol=1e-8)

    average, mean = np.repeat(1 / np.array(sizes), sizes), solution.mean_effect()
    assert (mean is not None) == np.allclose(average @ inverse @ (d * root[:, None]), average)
    if mean is not None:
        assert_allclose(mean[0], average @ inverse @ (np.hstack([x, y]) * root[:, None]), atol=1e-9)
        assert_allclose(mean[1], np.sum((average @ inverse) ** 2))
