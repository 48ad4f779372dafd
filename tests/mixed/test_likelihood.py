"""The sparse criterion and its derivatives, against the definitions with a dense V."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lmpy
from lmpy.mixed.likelihood import Likelihood
from lmpy.mixed.terms import Block
from tests.mixed import dense

ROWS = np.arange(180)


def drawn(levels, seed):
    return np.random.default_rng(seed).integers(levels, size=len(ROWS))


# Each term is its codes and its number of columns.
LAYOUTS = {
    "one": [(ROWS // 6, 1)],
    "slopes, with too few rows in some levels": [(drawn(70, 0), 3)],
    "terms that share a grouping": [(ROWS // 6, 1), (ROWS % 4, 1), (ROWS // 6, 2)],
    "few crossed": [(drawn(7, 1), 2), (drawn(20, 2), 2)],
    "many crossed": [(drawn(70, 1), 1), (drawn(60, 2), 1)],
    "three crossed": [(drawn(50, 1), 2), (drawn(30, 2), 2), (drawn(9, 3), 2)],
    "a large dense front": [(drawn(110, 1), 1), (drawn(100, 2), 3)],
    "densely crossed": [(drawn(15, 1), 1), (drawn(14, 2), 4)],
    "nested": [(ROWS // 2, 1), (ROWS // 4, 1), (ROWS // 12, 1), (ROWS // 60, 1)],
    "nested slopes": [(ROWS // 3, 2), (ROWS // 6, 2), (ROWS // 42, 2)],
    "crossed in clusters": [(ROWS // 2, 1), (ROWS // 6 * 2 + ROWS % 2, 2), (ROWS // 6, 1)],
    "nested and crossed": [(ROWS // 2, 1), (ROWS // 4, 2), (drawn(5, 1), 1)],
}


def problem(layout, fixed=2):
    rng = np.random.default_rng(0)
    columns = [np.column_stack([np.ones(len(ROWS)), rng.normal(size=(len(ROWS), q - 1))]) for _, q in layout]
    blocks = [Block(codes, codes.max() + 1, each) for (codes, _), each in zip(layout, columns)]
    root_weights = rng.uniform(0.5, 2, len(ROWS)) * (ROWS % 29 > 2)
    qe = np.linalg.qr(root_weights[:, None] * rng.normal(1, size=(len(ROWS), fixed + 1)))[0]
    return blocks, qe, root_weights, [np.tril(rng.normal(size=(q, q))) for _, q in layout]


@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize(("reml", "fixed", "singular"), [(True, 2, []), (False, 2, [0, 2]), (True, 0, [1, 3])])
def test_everything_agrees_with_the_definitions(name, reml, fixed, singular):
    blocks, qe, root_weights, factors = problem(LAYOUTS[name], fixed)
    for k, factor in enumerate(factors):
        factor[:, -1] *= k not in singular
    ours = Likelihood(blocks, qe, root_weights, reml).at(factors)
    defined = dense.Likelihood(blocks, qe, root_weights, reml).at(factors)
    for what in ["criterion", "triangle", "gradient", "information", "slopes"]:
        assert_allclose(getattr(ours, what), getattr(defined, what), rtol=1e-8, atol=1e-9, err_msg=what)
    for got, expected in zip(
        ours.modes + ours.conditional_variances(), defined.modes + defined.conditional_variances()
    ):
        assert_allclose(got, expected, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("is_nested", [True, False])
@pytest.mark.parametrize("ratios", [(1e8, 1e8), (1e8, 1), (1, 1e8), (0, 1e8), (1e8, 0)])
def test_huge_variances_keep_their_digits(is_nested, ratios):
    """In a balanced design V has four known eigenvalues, each with its stratum's sum of squares."""
    rng = np.random.default_rng(1)
    a = ROWS // 6
    b = ROWS // 36 if is_nested else ROWS % 6
    y = np.sqrt(ratios[0]) * rng.normal(size=30)[a] + np.sqrt(ratios[1]) * rng.normal(size=6)[b] + rng.normal(size=180)
    e = (y - y.mean()) / np.linalg.norm(y - y.mean())
    of_a, of_b = [(np.bincount(codes, e) / np.bincount(codes))[codes] for codes in (a, b)]
    if is_nested:
        strata = [(e - of_a, 150, [0, 0]), (of_a - of_b, 25, [6, 0]), (of_b, 4, [6, 36])]
    else:
        strata = [(e - of_a - of_b, 145, [0, 0]), (of_a, 29, [6, 0]), (of_b, 5, [0, 30])]
    squares, df, sizes = map(np.array, zip(*[(part @ part, df, size) for part, df, size in strata]))
    values = 1 + sizes @ ratios
    total = np.sum(squares / values)
    blocks = [Block(codes, codes.max() + 1, np.ones((180, 1))) for codes in (a, b)]
    likelihood = Likelihood(blocks, np.column_stack([np.full(180, 180**-0.5), e]), np.ones(180), True)
    at = likelihood.at([np.sqrt([[ratio]]) for ratio in ratios])
    assert at.criterion == pytest.approx(df @ np.log(values) + 179 * np.log(total), abs=1e-6)
    trace = (df / values) @ sizes
    assert_allclose(trace - at.gradient, 179 * (squares / values**2) @ sizes / total, rtol=1e-5)


def test_nested_factors_make_no_dense_block():
    rows = np.arange(24_000)
    blocks = [Block(rows // size, len(rows) // size, np.ones((len(rows), 1))) for size in (2, 4, 12_000)]
    likelihood = Likelihood(blocks, np.sin(rows)[:, None], np.ones(len(rows)), True)
    assert likelihood.rest.pattern.length == 3 * 6_000 + 2


def test_too_many_crossed_levels_are_refused():
    rng = np.random.default_rng(0)
    data = {"a": rng.integers(7_000, size=40_000), "b": rng.integers(6_000, size=40_000), "y": rng.normal(size=40_000)}
    with pytest.raises(lmpy.LmpyError, match=r"crossed.*5,000"):
        lmpy.lmer("y ~ (1 | a) + (1 | b)", data)


def test_too_many_crossed_pairs_are_refused():
    """Each of 6,000 subjects meets 150 of the same 300 items, in two sessions."""
    rows = np.arange(900_000)
    groupings = [rows // 75, rows // 150, (rows // 150 + rows % 150) % 300]
    blocks = [Block(codes, codes.max() + 1, np.ones((len(rows), 1))) for codes in groupings]
    with pytest.raises(lmpy.LmpyError, match="pairs of crossed"):
        Likelihood(blocks, np.ones((len(rows), 1)), np.ones(len(rows)), True)


def test_crossed_variances_that_dwarf_the_residuals_give_the_right_df_or_an_error():
    """The mean of a balanced table has Satterthwaite's df for the sum of its mean squares, in which σ² is nothing."""
    rng = np.random.default_rng(2)
    a, b, noise = rng.normal(size=30), rng.normal(size=6), rng.normal(size=180)
    data = {"a": ROWS // 6, "b": ROWS % 6, "effects": a[ROWS // 6] + b[ROWS % 6], "noise": noise}
    parts = np.array([a.var(ddof=1) / 30, b.var(ddof=1) / 6])
    fit = lmpy.lmer("I(effects + noise / 1e5) ~ (1 | a) + (1 | b)", data)
    assert fit.summary().coefficients.df.iloc[0] == pytest.approx(
        parts.sum() ** 2 / np.sum(parts**2 / [29, 5]), rel=2e-3
    )
    with pytest.raises(lmpy.LmpyError, match="residual"):
        lmpy.lmer("I(effects + noise / 2e6) ~ (1 | a) + (1 | b)", data)
