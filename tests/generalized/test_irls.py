"""The iterations: starts, precision, boundaries, rank and large fits. Expected values are identities."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import lmpy
from lmpy import datasets
from lmpy.generalized import steps

pytestmark = pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")

cars = datasets.load("mtcars")

SLOPES = {
    "logit": lambda mu: mu * (1 - mu),
    "cauchit": lambda mu: np.sin(np.pi * mu) ** 2 / np.pi,
    "cloglog": lambda mu: -(1 - mu) * np.log1p(-mu),
    "log": lambda mu: mu,
    "identity": np.ones_like,
    "sqrt": lambda mu: 2 * np.sqrt(mu),
    "inverse": lambda mu: -(mu**2),
    "1/mu^2": lambda mu: -(mu**3) / 2,
}
POWERS = {"gaussian": 0, "poisson": 1, "Gamma": 2, "inverse.gaussian": 3}
MODELS = [
    *(("binomial", link) for link in ["logit", "cauchit", "cloglog", "log"]),
    *(("poisson", link) for link in ["log", "identity", "sqrt"]),
    *(("gaussian", link) for link in ["log", "inverse"]),
    *(("Gamma", link) for link in ["inverse", "identity", "log"]),
    *(("inverse.gaussian", link) for link in ["1/mu^2", "identity", "log"]),
]


def table(family, rows=300):
    rng = np.random.default_rng(3)
    x = rng.uniform(-1, 1, rows)
    g = np.arange(rows) % 3
    mu = np.exp(0.5 * x + 0.2 * g)
    y = {"binomial": rng.random(rows) < mu / 4, "poisson": rng.poisson(2 * mu), "gaussian": rng.normal(mu)}
    y = y.get(family, rng.gamma(2, mu)).astype(float)
    return pd.DataFrame({"x": x, "g": g.astype(str), "y": y, "w": rng.integers(0, 3, rows)})


def errors(fit):
    return np.sqrt(np.diag(fit.vcov()))


@pytest.mark.parametrize(("family", "link"), MODELS)
def test_the_score_is_zero_and_errors_are_from_the_final_weights(family, link):
    d = table(family)
    fit = lmpy.glm("y ~ x + g", d, family, link=link, weights="w")
    d = d.assign(mu=fit.fitted).query("w > 0")
    x = np.column_stack([np.ones(len(d)), d.x, d.g == "1", d.g == "2"])
    mu = d.mu.to_numpy()
    slope = SLOPES[link](mu)
    ratio = d.w.to_numpy() * slope / (mu * (1 - mu) if family == "binomial" else mu ** POWERS[family])
    assert (d.y.to_numpy() - mu) * ratio @ x * errors(fit) == pytest.approx(0, abs=1e-9)
    assert fit.vcov().to_numpy() == pytest.approx(fit.dispersion * np.linalg.inv(x.T * (slope * ratio) @ x), rel=1e-8)


@pytest.mark.parametrize(("family", "link"), MODELS)
def test_absorbed_factors_equal_dummies(family, link):
    d = table(family)
    absorbed, dummies = (lmpy.glm(f, d, family, link=link, weights="w") for f in ["y ~ x | g", "y ~ x + g"])
    assert absorbed.coef["x"] == pytest.approx(dummies.coef["x"], rel=1e-9)
    assert errors(absorbed)[0] == pytest.approx(errors(dummies)[1], rel=1e-8)


@pytest.mark.parametrize(("family", "link"), [model for model in MODELS if model[0] not in ("binomial", "poisson")])
@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_units_and_origins_do_not_matter(family, link, unit):
    d = table(family).assign(x=lambda d: np.round(1024 * d.x))
    plain = lmpy.glm("y ~ x * g", d, family, link=link)
    moved = lmpy.glm("y ~ x * g", d.assign(y=d.y * unit, x=d.x + 1e12), family, link=link)
    assert (moved.fitted / unit).to_numpy() == pytest.approx(plain.fitted.to_numpy(), rel=1e-8)


@pytest.mark.parametrize("far", [50, 1e3, 1e9])
def test_a_far_row_that_is_fitted_well_does_no_harm(far):
    d = pd.DataFrame({"x": [-far, -2, -1, 0, 1, 2, far], "y": [0, 0, 1, 0, 1, 1, 1]})
    fit, inner = (lmpy.glm("y ~ x", rows, "binomial") for rows in [d, d[1:-1]])
    assert [*fit.coef, *errors(fit)] == pytest.approx([*inner.coef, *errors(inner)], rel=1e-9)


@pytest.mark.parametrize("far", [60, 1500])
def test_a_wildly_misfitted_row_keeps_its_score(far):
    d = pd.DataFrame({"x": [-1, 0, 1, far], "s": [1e4, 5e4, 9e4, 0], "f": [9e4, 5e4, 1e4, 1]})
    fit = lmpy.glm("cbind(s, f) ~ x", d, "binomial")
    x = np.column_stack([np.ones(4), d.x])
    assert (d.s - (d.s + d.f) * expit(x @ fit.coef.to_numpy())).to_numpy() @ x == pytest.approx(0, abs=1e-6)


def test_very_uneven_working_weights_do_not_alias_a_column():
    d = {"g": list("aabb"), "y": [1, 3, 1e16, 3e16]}
    assert list(lmpy.glm("y ~ g", d, "poisson").coef) == pytest.approx(np.log([2, 1e16]), rel=1e-6)


@pytest.mark.parametrize("absorbed", ["", "| cyl"])
def test_an_aliased_column_changes_nothing(absorbed):
    fit = lmpy.glm(f"carb ~ wt + hp + I(0.1 * wt + 0.7 * hp) {absorbed}", cars, "poisson")
    assert list(fit.coef) == pytest.approx(
        [*lmpy.glm(f"carb ~ wt + hp {absorbed}", cars, "poisson").coef, np.nan], nan_ok=True
    )


def test_a_start_is_found_where_no_constant_is_valid():
    d = {"y": [1, 2, 30, 1], "o": [-20, 0, 5, -3]}
    fit = lmpy.glm("y ~ offset(o)", d, "poisson", link="identity")
    assert np.sum(np.array(d["y"]) / (fit.coef.iloc[0] + np.array(d["o"]))) == pytest.approx(4, rel=1e-12)


def test_a_maximum_just_inside_the_boundary_is_found():
    d = {"g": list("aabb"), "y": [0, 1e-6, 4, 6]}
    assert list(lmpy.glm("y ~ 0 + g", d, "quasipoisson", link="identity").coef) == pytest.approx([5e-7, 5], rel=1e-8)


@pytest.mark.parametrize(
    ("y", "family", "link"),
    [
        ([0, 0, 0, 1, 4, 9], "poisson", "identity"),
        ([0, 0, 0, 0, 4, 19], "poisson", "sqrt"),
        ([0, 1, 0, 1, 1, 1], "binomial", "log"),
    ],
)
def test_a_maximum_on_the_boundary_is_refused(y, family, link):
    with pytest.raises(lmpy.LmpyError, match="boundary of the valid means"):
        lmpy.glm("y ~ x", {"x": range(6), "y": y}, family, link=link)


@pytest.mark.parametrize("formula", ["y ~ g", "y ~ 0 + g", "y ~ 1 | g"])
def test_a_negative_mean_has_no_logarithm(formula):
    with pytest.raises(lmpy.LmpyError, match="did not converge"):
        lmpy.glm(formula, {"g": list("aabb"), "y": [1, 2, -1, 0.5]}, "gaussian", link="log")


@pytest.mark.parametrize(
    "formula", ["y ~ x + h + offset(x / 9)", "y ~ I(x + 1e4) * g", "y ~ x + rare", "y ~ x | h + g"]
)
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_the_short_cuts_for_many_rows_change_nothing(formula, family, monkeypatch):
    d = table(family, 110_000)
    d = d.assign(h=(d.index % 11).astype(str), rare=(d.index < 25).astype(float))
    quick = lmpy.glm(formula, d, family, weights="w")
    monkeypatch.setattr(steps, "SAMPLE_FROM", np.inf)
    monkeypatch.setattr("lmpy.linalg.matrix.BY_COLUMN_FROM", np.inf)
    plain = lmpy.glm(formula, d, family, weights="w")
    assert [*quick.coef, *errors(quick)] == pytest.approx([*plain.coef, *errors(plain)], rel=1e-8)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_levels_whose_rows_are_all_far_out_do_not_stop_the_fit(link):
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"x": rng.normal(size=600), "g": np.arange(600) // 10})
    d["y"] = rng.random(600) < expit(12 * d.x + np.sin(d.g))
    absorbed, dummies = (lmpy.glm(f, d, "binomial", link=link) for f in ["y ~ x | g", "y ~ factor(g) + x"])
    assert np.isfinite(absorbed.coef["x"])
    assert [absorbed.coef["x"], errors(absorbed)[0]] == pytest.approx(
        [dummies.coef["x"], errors(dummies)[-1]], rel=1e-7
    )


@pytest.mark.parametrize("seed", range(12))
def test_the_lower_of_two_minima_is_found(seed):
    """Far too low a level makes the deviance fall towards both ends of the slope."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, 70)
    y = 7 + rng.normal(size=70)
    slopes = np.linspace(-5, 5, 2001)
    least = ((y - np.exp(np.outer(slopes, x))) ** 2).sum(axis=1).min()
    assert lmpy.glm("y ~ 0 + x", {"x": x, "y": y}, "gaussian", link="log").deviance <= least
