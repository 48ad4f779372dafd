"""The search for a mixed model's variances. The numbers are from lme4 at the true optimum, or identities."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

import lmpy

pytestmark = pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")


def noise(n, seed):
    return np.sin((np.arange(1.0, n + 1) + seed) ** 2)


def panel(groups, times):
    return pd.DataFrame({"g": np.repeat(range(groups), times), "t": np.tile(range(times), groups)})


def row(fit, name):
    return list(fit.summary().coefficients.loc[name, ["Estimate", "Std. Error", "df"]])


@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (1, 2015), (86400, 0), (1e-4, 0), (86400, 1.7e9)])
def test_the_unit_and_origin_of_a_random_slope_do_not_matter(unit, origin):
    d = panel(12, 6)
    d["y"] = 10 + 2 * noise(12, 3)[d.g] + (0.5 + 0.6 * noise(12, 20)[d.g]) * d.t + noise(72, 7)
    fit = lmpy.lmer("y ~ t + (t | g)", d.assign(t=origin + unit * d.t))
    assert row(fit, "t") == pytest.approx([0.5572377 / unit, 0.1249475 / unit, 11], rel=1e-6)
    assert fit.loglik + np.log(unit) == pytest.approx(-110.616643, abs=1e-5)
    assert not fit.is_singular


def test_a_boundary_that_is_not_the_optimum_is_left():
    d = panel(10, 5)
    d["y"] = 0.3 * noise(10, 70)[d.g] + 0.25 * noise(10, 110)[d.g] * d.t + noise(50, 20)
    fit = lmpy.lmer("y ~ t + (t | g)", d)
    assert fit.loglik == pytest.approx(-60.944413, abs=1e-5)
    assert not fit.is_singular
    assert row(fit, "(Intercept)") == pytest.approx([0.2074167, 0.1836726, 9], rel=1e-3)


@pytest.mark.parametrize(
    ("seed", "gap", "loglik", "singular"), [(4, 1.4, -51.800579, False), (5, 1.8, -51.413141, True)]
)
def test_the_higher_of_two_peaks_is_found(seed, gap, loglik, singular):
    g = np.repeat(range(4), [20, 20, 1, 1])
    fit = lmpy.lmer("y ~ 1 + (1 | g)", pd.DataFrame({"g": g, "y": noise(42, seed) + np.array([0, 0, gap, -gap])[g]}))
    assert fit.loglik == pytest.approx(loglik, abs=1e-5)
    assert fit.is_singular == singular


@pytest.mark.parametrize("share", [0, 0.2])
def test_a_variance_at_the_boundary_is_exactly_zero_and_gives_least_squares(share):
    d = panel(8, 4).assign(z=noise(32, 5))
    d["y"] = d.t + d.z - (1 - share) * d.groupby("g").z.transform("mean")
    fit = lmpy.lmer("y ~ t + (1 | g)", d)
    assert fit.is_singular
    assert fit.variances().sdcor.iloc[0] == 0
    ordinary = lmpy.lm("y ~ t", d).summary().coefficients.loc["t"]
    assert row(fit, "t") == pytest.approx([ordinary["Estimate"], ordinary["Std. Error"], 30], rel=1e-10)


@pytest.mark.parametrize("size", [3, 1e2, 1e4])
def test_balanced_slopes_give_the_t_test_of_each_group_s_own_however_large_they_are(size):
    d = panel(12, 6)
    d["y"] = 5 * noise(12, 3)[d.g] + size * noise(12, 20)[d.g] * d.t + noise(72, 7)
    own = np.polyfit(range(6), d.y.to_numpy().reshape(12, 6).T, 1)
    fit = lmpy.lmer("y ~ t + (t | g)", d)
    for name, each in zip(["t", "(Intercept)"], own):
        assert row(fit, name) == pytest.approx([each.mean(), each.std(ddof=1) / np.sqrt(12), 11], rel=2e-7)


def test_a_response_that_the_random_effects_fit_exactly_is_refused():
    d = panel(8, 4)
    with pytest.raises(lmpy.LmpyError, match="residual variance"):
        lmpy.lmer("y ~ t + (1 | g)", d.assign(y=noise(8, 1)[d.g]))


@pytest.mark.parametrize("seed", range(4))
def test_no_start_of_a_plain_search_finds_a_higher_likelihood(seed):
    rng = np.random.default_rng(seed)
    g = np.repeat(range(6), [12, 8, 3, 2, 1, 1])
    x = np.column_stack([np.ones(27), rng.normal(size=27) + rng.normal(size=6)[g]])
    y = (rng.standard_t(2, (6, 2))[g] * x).sum(axis=1) / 2 + rng.normal(size=27)

    def deviance(theta):
        z = x @ [[theta[0], 0], [theta[1], theta[2]]]
        root = np.linalg.cholesky(np.eye(27) + z @ z.T * (g[:, None] == g))
        length = np.linalg.qr(np.linalg.solve(root, np.column_stack([x, y])), "r")[-1, -1]
        return 2 * np.log(root.diagonal()).sum() + 27 * (1 + np.log(2 * np.pi * length**2 / 27))

    least = min(minimize(deviance, rng.normal(size=3) * size, tol=1e-4).fun for size in [0.1, 0.3, 1, 1, 3, 3])
    fit = lmpy.lmer("y ~ x + (x | g)", pd.DataFrame({"y": y, "x": x[:, 1], "g": g}), reml=False)
    assert least - 1e-4 < -2 * fit.loglik < least + 1e-9


def test_a_residual_variance_at_the_boundary_is_singular_and_gives_the_paired_t_test():
    d = panel(12, 2)
    before = noise(12, 1)
    change = before + noise(12, 30)  # With any residual variance, the change would fall as the start rises.
    fit = lmpy.lmer("y ~ t + (t || g)", d.assign(y=before[d.g] + change[d.g] * d.t))
    assert fit.is_singular
    assert fit.sigma < 1e-3
    assert row(fit, "t") == pytest.approx([change.mean(), change.std(ddof=1) / np.sqrt(12), 11], rel=1e-5)
