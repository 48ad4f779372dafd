"""A kind of model needs only a `Fit` and a `Model` of its own. The numbers are R's, from glm and car."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import lmpy
from lmpy.design.model_data import read_formula
from lmpy.fit.fit import Fit, Solver
from lmpy.fit.least_squares import fit_working
from lmpy.fit.residuals import fitted_and_residuals
from lmpy.fit.scale import Scale, Step
from lmpy.variance.wald import wald_anova

MTCARS = lmpy.datasets.load("mtcars")
FULL = "carb ~ wt + hp + factor(gear)"


class PoissonFit(Fit):
    """Counts with a log link."""

    sigmas = np.ones(1)
    test_df = math.inf
    variance_parameters = 0
    scale = Scale("log", (Step("log"),))
    scale_name = "log"

    @classmethod
    def refit(cls, design, frame, solver):
        y = frame.response.values
        prior_weights = frame.root_weights**2
        mean = y + 0.1
        for _ in range(12):
            step = fit_working(design, frame, np.log(mean) + (y - mean) / mean, prior_weights * mean, solver)
            mean = np.exp(fitted_and_residuals(step, "")[0][:, 0])
        fit = cls(design, step.solution, solver, frame)
        fit.y, fit.mean, fit.prior_weights, fit.step = y, mean, prior_weights, step
        return fit

    @property
    def deviances(self):
        return np.array([2 * self.prior_weights @ special.kl_div(self.y, self.mean)])

    @property
    def logliks(self):
        return np.array([self.prior_weights @ stats.poisson.logpmf(self.y, self.mean)])

    def weighted_step(self, purpose):
        return self.step


class QuasiPoissonFit(PoissonFit):
    test_df = Fit.df_residual
    logliks = np.full(1, np.nan)

    @property
    def sigmas(self):
        return np.sqrt([self.prior_weights @ ((self.y - self.mean) ** 2 / self.mean) / self.df_residual])


class CountModel(lmpy.Model):
    summary = glance = _report = None

    def anova(self, type=2):
        return wald_anova(self._fit, type, None, self._covariance())


def counts(formula, kind=PoissonFit, **options):
    terms, data = read_formula(formula, MTCARS)
    design, frame, snapshot = data.prepare(terms, **options)
    return CountModel(kind.refit(design, frame, Solver()), snapshot)


def assert_table(table, expected):
    assert list(table.columns) == list(expected)
    assert_allclose(table.to_numpy(float).T, list(expected.values()), rtol=1e-7)


def test_coefficients():
    table = counts(FULL).tidy()
    assert_allclose(table["estimate"], [-0.8643057204, 0.2489693698, 0.004582675781, 0.6201754303, 0.6178389693])
    assert_allclose(table["std.error"], [0.6247065730, 0.1904010830, 0.002583871722, 0.3287460109, 0.4281295450])


@pytest.mark.parametrize("rest", ["+ factor(am)", "| am"])
def test_weights_offsets_absorbing_and_robust_errors(rest):
    fit = counts(f"carb ~ hp + offset(log(wt)) {rest}", weights="gear")
    found = [fit.coef["hp"], fit.vcov("HC0").loc["hp", "hp"] ** 0.5, fit.deviance]
    assert_allclose(found, [0.00319501605, 0.000594303911, 41.0899211])


def test_a_link_is_not_taken_for_the_response():
    fit = counts("carb ~ factor(am)")
    assert_allclose(fit.emmeans("am", type="response").table.iloc[:, 1], MTCARS.groupby("am")["carb"].mean())
    with pytest.raises(lmpy.LmpyError, match="log scale"):
        fit.predict(type="response")


def test_drop1():
    expected = {
        "Df": [np.nan, 1, 1, 2],
        "Deviance": [7.633365747, 9.318201372, 10.78689988, 12.27803884],
        "AIC": [106.9990154, 106.6838510, 108.1525495, 107.6436885],
        "LRT": [np.nan, 1.684835625, 3.153534135, 4.644673090],
        "Pr(>Chi)": [np.nan, 0.1942831489, 0.07576270793, 0.09804423302],
    }
    assert_table(counts(FULL).drop1().table, expected)


def test_add1():
    expected = {
        "Df": [np.nan, 1, 2],
        "Deviance": [12.27920908, 12.27803884, 9.318201372],
        "AIC": [105.6448587, 107.6436885, 106.6838510],
        "LRT": [np.nan, 0.00117024033, 2.961007705],
        "Pr(>Chi)": [np.nan, 0.9727106687, 0.2275230214],
    }
    assert_table(counts("carb ~ hp").add1("~ . + wt + factor(gear)").table, expected)


def test_step():
    chosen = counts(FULL).step()
    assert isinstance(chosen, CountModel)
    assert chosen.path["Step"].tolist() == ["", "- wt", "- factor(gear)"]
    assert_allclose(chosen.path["AIC"], [106.9990154, 106.6838510, 105.6448587])
    assert_allclose(chosen.path["Resid. Dev"], [7.633365747, 9.318201372, 12.27920908])


def test_comparison():
    expected = {
        "Resid. Df": [30, 27],
        "Resid. Dev": [12.27920908, 7.633365747],
        "Df": [np.nan, 3],
        "Deviance": [np.nan, 4.645843330],
        "Pr(>Chi)": [np.nan, 0.1996445042],
    }
    assert_table(lmpy.anova(counts("carb ~ hp"), counts(FULL)).table, expected)
    with pytest.warns(lmpy.LmpyWarning, match="not nested"):
        assert lmpy.anova(counts("carb ~ qsec"), counts(FULL)).table["Pr(>Chi)"].isna().all()
    with pytest.raises(lmpy.LmpyError, match="one kind"):
        lmpy.anova(lmpy.lm("carb ~ hp", MTCARS), counts(FULL))


def test_an_estimated_dispersion_gives_f_tests():
    fit = counts(FULL, QuasiPoissonFit)
    assert_allclose(
        fit.drop1().table["Pr(>F)"], [np.nan, 0.02269334268, 0.002677706036, 0.001810884607]
    )  # car's Anova.
    table = lmpy.anova(counts("carb ~ hp", QuasiPoissonFit), fit).table
    assert_allclose(table.loc["2", ["F", "Pr(>F)"]], [5.368207281, 0.004968566316])
    with pytest.raises(lmpy.LmpyError, match="no likelihood"):
        fit.step()


def test_wald_tests_are_chi_squared():
    expected = {
        "Df": [1, 1, 2],
        "Chisq": [1.709830311, 3.145548363, 4.508066913],
        "Pr(>Chisq)": [0.1910073883, 0.07613440547, 0.1049749576],
    }
    fit = counts(FULL)
    assert_table(lmpy.anova(fit).table, expected)
    with pytest.warns(lmpy.LmpyWarning, match="where hp is 0"):
        type_3 = lmpy.anova(counts("carb ~ hp * factor(am)"), type=3).table
    assert_allclose(type_3["Chisq"], [0.3554835792, 12.30088555, 0.05211859662, 0.004187652913], rtol=1e-6)
    given = lmpy.anova(counts("carb ~ wt + hp"), fit, vcov=fit.vcov()).table
    assert_allclose(given.loc["2", ["Chisq", "Pr(>Chisq)"]], [4.508066913, 0.1049749576])


@pytest.mark.parametrize("formula", ["mpg ~ 0 + factor(cyl) + factor(am)", "mpg ~ wt * factor(cyl)"])
def test_a_refit_drops_the_columns_that_the_triangle_does(formula):
    fit = lmpy.lm(formula, MTCARS)._fit
    for term in np.unique(fit.design.assign):
        refitted, root_rise = Fit.score_without(fit, [term])
        score, root_ss = fit.score_without([term])
        assert_allclose([*refitted, root_rise], [*score, root_ss])


def test_what_assumes_least_squares_is_refused():
    fit = counts(FULL)
    assert not hasattr(fit, "press")
    with pytest.raises(lmpy.LmpyError, match="CountModel has no rstudent, which assumes a fit by least squares"):
        fit.rstudent()


def test_anova_of_a_fit_with_strata_is_its_own():
    fit = lmpy.aov("uptake ~ Type * factor(conc) + Error(Plant/conc)", lmpy.datasets.load("co2")[7:])
    with pytest.warns(lmpy.LmpyWarning, match="sequential"):
        assert lmpy.anova(fit).table.equals(fit.anova().table)
    assert lmpy.anova(fit, type=3).table.equals(fit.anova(type=3).table)
