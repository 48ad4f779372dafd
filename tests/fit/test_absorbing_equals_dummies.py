"""A model with absorbed factors is the one with their dummies written first, in everything that it can be asked."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lmpy
from lmpy import lm

SHAPES = {
    "one": ["id"],
    "crossed": ["id", "year"],
    "movers": ["id", "firm"],
    "three": ["id", "firm", "year"],
    "nested": ["state", "id"],
    "disconnected": ["id", "island"],
    "chain": ["id", "link"],
    "combinations": ["id", "state:year"],
}
RIGHT_SIDES = ["x + z", "x * g", "g * h + x + offset(z)", "x + fixed + poly(z, 2)", "x:g + z"]

pytestmark = pytest.mark.parametrize("seed", range(24))


def panel(rng):
    """Workers with gaps in their years, some seen only once, with missing values and weights of zero."""
    workers, years = rng.integers(16, 28), rng.integers(6, 9)
    worker, year = np.divmod(np.arange(workers * years), years)
    n = len(worker)
    factors = {"id": worker, "year": year, "firm": rng.integers(5, size=n), "state": worker // 6}
    factors |= {"island": 2 * (worker % 3) + rng.integers(2, size=n), "link": worker + (year >= years // 2)}
    effect = rng.normal(size=workers)[worker]
    x, z = effect + rng.normal(size=n), rng.lognormal(size=n) * 10.0 ** rng.integers(-2, 2)
    data = pd.DataFrame({name: [f"{name}{code}" for code in codes] for name, codes in factors.items()})
    data = data.assign(x=x, z=z, g=rng.choice(list("pqr"), n), h=rng.choice(list("uv"), n), fixed=effect / 3)
    data["y"] = 50 + 3 * effect + np.sin(year) + x + (data["g"] == "q") + rng.normal(size=n)
    data["w"] = rng.uniform(0.2, 3, n) * ((rng.random(n) > 0.04) | (year == 0))
    data.loc[rng.choice(np.flatnonzero(year > 0), 3), "x"] = np.nan
    data = data[(year == 0) | ((rng.random(n) > 0.15) & (worker % 9 > 0))]
    return data.sample(frac=1, random_state=rng)


def both(seed):
    """The fit that absorbs, the one with dummies, and the data."""
    rng = np.random.default_rng(seed)
    factors, right = list(SHAPES.values())[seed % len(SHAPES)], RIGHT_SIDES[seed % len(RIGHT_SIDES)]
    data, options = panel(rng), {"weights": "w"} if seed % 3 else {}
    data["cell"] = data["state"] + data["year"]
    dummies = " + ".join(factors).replace("state:year", "cell")
    absorbed = lm(f"y ~ {right} | {' + '.join(factors)}", data, **options)
    return absorbed, lm(f"y ~ {dummies} + {right}", data, **options), data


def assert_same_rows(got, want):
    """Each row of a table is that of the dummy model's table, which also has rows for the factors."""
    assert len(got) > 0
    assert_allclose(got, want.loc[got.index], rtol=1e-7, atol=1e-9)


def test_the_fit(seed):
    got, want, data = both(seed)
    assert (got.nobs, got.df_residual) == (want.nobs, want.df_residual)
    assert_same_rows(got.coef, want.coef)
    assert_same_rows(got.confint(), want.confint())
    columns = ["r.squared", "adj.r.squared", "sigma", "logLik", "AIC", "BIC", "deviance"]
    assert_allclose(got.glance()[columns], want.glance()[columns], rtol=1e-9)
    assert_same_rows(got.hatvalues(), want.hatvalues())
    rows = got.hatvalues().index
    assert_same_rows(got.resid[rows], want.resid)
    assert_same_rows(*(fit.predict(data.loc[rows].assign(x=1.5), "confidence") for fit in (got, want)))


def test_tests_of_terms(seed):
    got, want, _ = both(seed)
    for kind in (1, 2) if want.coef.isna().any() else (1, 2, 3):
        assert_same_rows(got.anova(kind).table, want.anova(kind).table)
        assert_same_rows(lmpy.effect_sizes(got, kind), lmpy.effect_sizes(want, kind))
    assert_same_rows(got.drop1().table, want.drop1().table)
    scope = "~ . + h + I(x^2) + fixed:x + fixed"
    assert_same_rows(got.add1(scope).table, want.add1(scope).table)
    factors = [term for term in want.term_labels if term not in got.term_labels]
    paths = got.step(scope).path, want.step(scope, lower=factors).path
    assert paths[0]["Step"].tolist() == paths[1]["Step"].tolist()
    assert_same_rows(*(path.drop(columns="Step") for path in paths))


def test_comparing_fits(seed):
    got, want, data = both(seed)
    options = {"weights": "w"} if seed % 3 else {}
    pooled, larger = lm("y ~ 1", data.dropna(), **options), got.update(". ~ . + I(x^2)")
    if "offset" in got.formula:
        pooled = pooled.update(". ~ . + offset(z)")
    expected = lmpy.anova(pooled, want, want.update(". ~ . + I(x^2)")).table
    assert expected["F"].notna().sum() == 2
    assert_same_rows(lmpy.anova(pooled, got, larger).table, expected)
    assert_same_rows(lmpy.anova(pooled, want, larger).table, expected)


def test_hypotheses_and_contrasts(seed):
    got, want, _ = both(seed)
    first = got.coef.index[0]
    for vcov in ("iid", "HC0"):
        assert_allclose(*(fit.linear_hypothesis(f"{first} = 1", vcov=vcov).table for fit in (got, want)))
    for cluster in ("id", "state", "year"):
        variances = (fit.vcov("HC2", cluster=cluster).loc[first, first] for fit in (got, want))
        assert_allclose(*variances, rtol=1e-7)
    if "g" in got.xlevels:
        pairs = [fit.emmeans("g", weights="proportional").pairs().table.set_index("contrast") for fit in (got, want)]
        assert_same_rows(*pairs)
        assert_same_rows(*(fit.emmeans("g", weights="proportional").table.set_index("g") for fit in (got, want)))
        assert_same_rows(*(fit.emtrends("g", "x").table.set_index("g") for fit in (got, want)))
