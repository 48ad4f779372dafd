"""Absorbing factors gives the model that their dummies do."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from lmpy.common.errors import DataError
from lmpy.linalg.absorb import equations, links
from lmpy.linalg.absorb.solve import absorbed_least_squares
from lmpy.linalg.matrix import LazyMatrix
from lmpy.linalg.products import Coded, expand
from lmpy.linalg.solve import least_squares, minimum_norm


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


def panel(rng, workers, firms, reach=None):
    """Codes of workers, firms and 5 years. Workers move at most `reach` places, or anywhere."""
    worker, year = np.indices((workers, 5)).reshape(2, -1)
    moves = rng.integers(firms, size=len(worker)) if reach is None else rng.integers(reach + 1, size=len(worker))
    firm = (worker * firms // workers + moves * (rng.random(len(worker)) < 0.3)).clip(max=2 * firms) % (firms + 3)
    return [np.unique(own, return_inverse=True)[1] for own in (worker, firm, year)]


def whole_effects(rng, codes, size, columns):
    """Whole numbers, so that adding them to values of few bits rounds nothing."""
    return sum(rng.integers(-size, size, (own.max() + 1, columns))[own] for own in codes)


@pytest.mark.parametrize("reach", [None, 1])
@pytest.mark.parametrize("factors", [1, 2, 3])
@pytest.mark.parametrize("size", [3, 10**6])
def test_effects_change_no_slope_however_large(reach, factors, size):
    rng = np.random.default_rng(factors)
    codes = panel(rng, 8000, 1200, reach)[:factors]
    xy, weights = np.round(rng.normal(size=(40_000, 4)) * 2**20) / 2**20, rng.uniform(0.5, 2, 40_000)
    xy[:, 3] += xy[:, :3].sum(axis=1)
    moved = xy + whole_effects(rng, codes, size, 4)
    plain, large = (
        absorb(xy[:, :3], xy[:, 3:], codes, weights, "qr"),
        absorb(moved[:, :3], moved[:, 3:], codes, weights),
    )
    assert_allclose(large.coef, plain.coef, rtol=1e-10)
    assert_allclose(large.residual_lengths, plain.residual_lengths, rtol=1e-10)
    assert_allclose(large.covariance_factor, plain.covariance_factor, rtol=1e-10, atol=1e-13)
    z = large.within(large.matrix([(moved[:, :3],)], 40_000), codes)
    residuals = large.fitted_and_residuals(z, moved[:, 3:])[1][:, 0]
    for own in codes:
        assert np.abs(np.bincount(own, weights * residuals) / np.bincount(own, weights)).max() < 1e-11 + 1e-14 * size


@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (1e-150, 0), (1e200, 0), (0.1, 1.7e9), (1e6, 1.7e18)])
def test_a_regressor_that_the_factors_determine_is_aliased(unit, origin):
    rng = np.random.default_rng(0)
    codes = panel(rng, 300, 40)
    x, y = rng.normal(size=(1500, 2)), rng.normal(size=(1500, 1))
    determined = sum(rng.normal(size=own.max() + 1)[own] for own in codes)
    columns = np.column_stack([determined * unit + origin, x[:, 0], (determined + x[:, 0]) * unit + origin, x[:, 1]])
    solution = absorb(columns, y, codes)
    assert solution.kept.tolist() == [1, 3]
    assert_allclose(solution.coef, absorb(x, y, codes).coef, rtol=1e-11)
    assert solution.estimable_rows(solution.within(solution.matrix([(columns,)], 1500), codes)).all()
    columns[:, 0] += unit
    assert not solution.estimable_rows(solution.within(solution.matrix([(columns,)], 1500), codes)).any()


@pytest.mark.parametrize("margins", [True, False])
def test_slopes_on_a_timestamp_are_those_on_seconds(margins):
    rng = np.random.default_rng(0)
    codes, seconds = [np.arange(200) // 5], rng.integers(20, size=(200, 1)).astype(float)
    g, y = Coded(codes[0] % 2, np.eye(2)[:, int(margins) :]), rng.normal(size=(200, 1))

    def fit(t):
        terms, names = ([(g,), (t,)], [["g"], ["t"]]) if margins else ([], [])
        matrix = LazyMatrix([*terms, (g, t), (y,)], 200, names=[*names, ["g", "t"]])
        return absorbed_least_squares(matrix, 1, codes, [40], "auto", 1e-7)

    near, far = fit(seconds), fit(seconds + 1.7e9)
    assert far.rank == 2
    assert_allclose(far.coef, near.coef, rtol=1e-10)
    slopes = near.coef[0] + np.array([0, near.coef[1, 0]]) if margins else near.coef[:, 0]
    assert_allclose(far.factor_effects[0][:, 0], near.factor_effects[0][:, 0] - 1.7e9 * np.tile(slopes, 20), rtol=1e-9)
    assert_allclose(far.mean_effect()[0][-2], near.mean_effect()[0][-2] + 0.85e9, rtol=1e-13)


@pytest.mark.parametrize("method", ["qr", "svd", "cholesky", "inverse"])
def test_every_method_agrees(method):
    rng = np.random.default_rng(0)
    codes, x, y = panel(rng, 50, 8), rng.normal(size=(250, 3)), rng.normal(size=(250, 2))
    assert_allclose(absorb(x, y, codes, method=method).coef, absorb(x, y, codes).coef, rtol=1e-11)


def test_no_predictors_and_many_responses():
    rng = np.random.default_rng(0)
    codes, x, y = panel(rng, 50, 8), rng.normal(size=(250, 2)), rng.normal(size=(250, 60))
    for predictors in (x, x[:, :0]):
        many, one = absorb(predictors, y, codes).response(41), absorb(predictors, y[:, [41]], codes)
        assert_allclose(many.coef, one.coef)
        assert_allclose(many.residual_lengths, one.residual_lengths)
        assert_allclose(many.factor_effects[1], one.factor_effects[1], atol=1e-12)


@pytest.mark.parametrize("weighted", [False, True])
def test_a_tabulated_term_equals_its_columns(weighted):
    rng = np.random.default_rng(0)
    codes, y = panel(rng, 3000, 50), rng.normal(size=(15_000, 1))
    weights = rng.uniform(0, 2, 15_000) if weighted else None
    term = (Coded(rng.integers(12, size=15_000), np.eye(12)[:, 1:]), rng.normal(size=(15_000, 2)))
    matrix = LazyMatrix([term, (y,)], 15_000, np.sqrt(weights) if weighted else None)
    assert matrix.tabulated
    tabulated = absorbed_least_squares(matrix, 1, codes, [own.max() + 1 for own in codes], "auto", 1e-7)
    x = expand(term, slice(None))
    plain = absorb(x, y, codes, weights, "qr")
    assert_allclose(tabulated.coef, plain.coef, atol=1e-13)
    assert_allclose(
        tabulated.predict(tabulated.within(tabulated.matrix([term], 15_000), codes)),
        plain.predict(plain.within(plain.matrix([(x,)], 15_000), codes)),
        atol=1e-11,
    )


@pytest.mark.parametrize("seed", range(40))
def test_past_the_limit_the_rank_is_an_upper_bound(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    codes = random_factors(rng, 300) + random_factors(rng, 300) + random_factors(rng, 300)
    x, y = rng.normal(size=(300, 2)), rng.normal(size=(300, 1))
    exact = absorb(x, y, codes)
    monkeypatch.setattr(links, "EXACT_LEVELS", 0)
    bound = absorb(x, y, codes)
    assert exact.rank_is_exact
    assert not bound.rank_is_exact
    assert exact.absorbed_rank <= bound.absorbed_rank <= sum(own.max() for own in codes) + 1
    assert_allclose(bound.coef, exact.coef, rtol=1e-10)
    new = [np.append(own, rng.permutation(own)) for own in codes]
    assert np.array_equal(bound.connected(new), exact.connected(new))


def test_one_row_in_many_can_decide_the_rank():
    rng = np.random.default_rng(0)
    worker, firm, _ = panel(rng, 10_000, 300)
    region, x, y = firm % 7, rng.normal(size=(50_000, 1)), rng.normal(size=(50_000, 1))
    nested = absorb(x, y, [worker, firm, region]).absorbed_rank
    assert nested == absorb(x, y, [worker, firm]).absorbed_rank
    region[31_234] = (region[31_234] + 1) % 7
    assert absorb(x, y, [worker, firm, region]).absorbed_rank == nested + 1


def test_an_iteration_that_does_not_converge_is_refused(monkeypatch):
    rng = np.random.default_rng(0)
    for name, value in {"QUICK_WORK": 0, "MOST_WORK": 0, "PATIENCE": 1}.items():
        monkeypatch.setattr(equations, name, value)
    monkeypatch.setattr(equations, "multigrid", lambda s, factor: np.copy)
    with pytest.raises(DataError, match="did not converge"):
        absorb(rng.normal(size=(5000, 1)), rng.normal(size=(5000, 1)), panel(rng, 1000, 200, reach=1))


@pytest.mark.parametrize("seed", range(20))
def test_iterating_without_the_schur_complement_gives_the_same(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    codes = random_factors(rng, 300) + random_factors(rng, 300)
    x, y, weights = rng.normal(size=(300, 2)), rng.normal(size=(300, 1)), rng.integers(4, size=300)
    factorised = absorb(x, y, codes, weights)
    monkeypatch.setattr(equations.Tables, "schur_size", 10 * equations.LARGE_SCHUR)
    monkeypatch.setattr(links, "EXACT_LEVELS", seed % 2 * 2000)
    iterated = absorb(x, y, codes, weights)
    assert_allclose(iterated.coef, factorised.coef, rtol=1e-10)
    assert_allclose(iterated.total_lengths, factorised.total_lengths, rtol=1e-10)


@pytest.mark.parametrize(("left", "kept"), [(0.0, [0, 2]), (1e-9, [0, 2]), (1e-6, [0, 1, 2])])
def test_a_large_fit_tells_a_vanishing_regressor_from_a_small_one(left, kept):
    rng = np.random.default_rng(0)
    codes, x, y = panel(rng, 8000, 100), rng.normal(size=(40_000, 3)), rng.normal(size=(40_000, 1))
    x[:, 1] = rng.normal(size=8000)[codes[0]] + left * x[:, 1]
    solution, by_rows = absorb(x, y, codes), absorb(x[:, kept], y, codes, method="qr")
    assert solution.kept.tolist() == kept
    assert_allclose(solution.coef, by_rows.coef, rtol=1e-9)
    assert_allclose(solution.residual_lengths, by_rows.residual_lengths, rtol=1e-12)
    assert solution.estimable_rows(solution.within(solution.matrix([(x,)], 40_000), codes)).all()
    assert solution.mean_effect() is not None


def test_the_effects_go_with_the_shortest_coefficients():
    rng = np.random.default_rng(0)
    codes, x, y = panel(rng, 50, 8), rng.normal(size=(250, 2)), rng.normal(size=(250, 1))
    x[:, 1] = x[:, 0] + 2 * codes[0] + 1000
    solution = absorb(x, y, codes, method="svd")
    fitted = x @ minimum_norm(solution) + sum(own[levels] for own, levels in zip(solution.factor_effects, codes))
    whole = np.hstack([x[:, :1], dummies(codes, solution.tables.sizes)])
    assert_allclose(fitted, whole @ np.linalg.lstsq(whole, y, rcond=1e-10)[0], atol=1e-10)
