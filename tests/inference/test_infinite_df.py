"""Where the dispersion is known the df are infinite, so t is a z and F a χ²."""

from dataclasses import fields

import numpy as np
import pytest
from scipy import stats

import lmpy
from lmpy.covariance.covariance import Covariance
from lmpy.fit.fit import Fit
from lmpy.inference.contributions import predict_terms
from lmpy.inference.distributions import LargestT, f_p_value, range_p_value, range_quantile, t_multiplier, t_p_value
from lmpy.inference.prediction import PredictionOptions
from lmpy.inference.summary import summarise


def test_t_is_normal():
    z = np.array([0.0, -1.5, 3.0, 20.0])
    assert t_p_value(z, np.full(4, np.inf)) == pytest.approx(2 * stats.norm.sf(abs(z)), rel=1e-12, abs=0)
    assert t_multiplier(0.9, np.array([np.inf, 7])) == pytest.approx([stats.norm.ppf(0.95), stats.t.ppf(0.95, 7)])


def test_f_is_chi_squared_over_its_df():
    found = f_p_value([2.5, 2.5, 2.5], [3, 3, 0], [np.inf, 9, np.inf])
    assert found == pytest.approx([stats.chi2.sf(7.5, 3), stats.f.sf(2.5, 3, 9), np.nan], nan_ok=True)


def test_studentized_range():
    q = np.array([0.5, 3.0, 6.0])
    assert range_p_value(q, 5, np.inf) == pytest.approx(stats.studentized_range.sf(q, 5, np.inf))
    assert range_quantile(0.95, 5, np.inf) == pytest.approx(stats.studentized_range.ppf(0.95, 5, np.inf))


def test_multivariate_t_is_multivariate_normal():
    correlation = np.array([[1, 0.5], [0.5, 1]])
    inside = stats.multivariate_normal(cov=correlation).cdf([2, 2], lower_limit=[-2, -2])
    assert LargestT(correlation).p_value(2, np.inf) == pytest.approx(1 - inside, abs=1e-5)
    assert LargestT(np.eye(2)).quantile(0.95, np.inf) == pytest.approx(stats.norm.ppf((1 + 0.95**0.5) / 2))


class KnownVariance(Fit):
    """A kind of fit that is not least squares: normal errors whose σ is known to be 2."""

    sigmas = np.array([2.0])
    test_df = np.inf
    deviances = np.array([7.0])
    logliks = np.array([-50.0])
    variance_parameters = 0

    def refit(self, design, frame, solver):
        raise NotImplementedError

    def weighted_step(self, purpose):
        return LEAST_SQUARES._fit


class KnownVarianceModel(lmpy.Model):
    """A model with nothing but what it inherits."""

    _report = summary = anova = glance = None


CARS = lmpy.datasets.load("mtcars")
LEAST_SQUARES = lmpy.lm("mpg ~ wt + hp", CARS)
KNOWN = KnownVarianceModel(
    KnownVariance(*(getattr(LEAST_SQUARES._fit, field.name) for field in fields(Fit))), LEAST_SQUARES._snapshot
)
X = np.column_stack([np.ones(32), CARS.wt, CARS.hp])
BETA = np.linalg.lstsq(X, CARS.mpg, rcond=None)[0]
V = 4 * np.linalg.inv(X.T @ X)
CHI_SQUARED = BETA[1:] @ np.linalg.solve(V[1:, 1:], BETA[1:])


def test_a_summary_has_z_tests():
    summary = summarise(LEAST_SQUARES._fit, Covariance(2.0, np.inf))
    z = BETA / np.sqrt(V.diagonal())
    assert summary.coefficients["z value"].tolist() == pytest.approx(z)
    assert summary.coefficients["Pr(>|z|)"].tolist() == pytest.approx(2 * stats.norm.sf(abs(z)), rel=1e-8, abs=0)
    assert "z value Pr(>|z|)" in str(summary)
    assert f"Chi-squared: {CHI_SQUARED:.1f} on 2 DF" in str(summary)


def test_a_hypothesis_has_a_chi_squared_test():
    table = KNOWN.linear_hypothesis(["wt = 0", "hp = 0"]).table
    assert table.columns.tolist() == ["Res.Df", "Df", "Chisq", "Pr(>Chisq)"]
    assert table.iloc[1].tolist() == pytest.approx([29, 2, CHI_SQUARED, stats.chi2.sf(CHI_SQUARED, 2)], rel=1e-8, abs=0)


@pytest.mark.parametrize("vcov", ["iid", "HC1", lmpy.newey_west(0), V])
def test_a_covariance_without_clusters_has_the_df_of_the_fit(vcov):
    table = KNOWN.tidy(vcov=vcov)
    assert table["p.value"].tolist() == pytest.approx(2 * stats.norm.sf(abs(table["statistic"])), rel=1e-8, abs=0)


def test_predictions():
    errors = np.sqrt(np.diag(X @ V @ X.T))
    upper = KNOWN.predict(CARS, interval="confidence")["upr"]
    assert upper.tolist() == pytest.approx(X @ BETA + stats.norm.ppf(0.975) * errors)
    terms = predict_terms(KNOWN._fit, KNOWN._covariance, None, PredictionOptions())
    assert terms.to_numpy() == pytest.approx(((X - X.mean(axis=0)) * BETA)[:, 1:])
    assert terms.attrs["constant"] == pytest.approx(CARS.mpg.mean())
    with pytest.raises(lmpy.LmpyError, match="normal errors"):
        KNOWN.predict(CARS, interval="prediction")


def test_a_model_table_is_blank_where_a_model_lacks_a_statistic():
    cells = lmpy.model_table(LEAST_SQUARES, KNOWN, statistics=["r.squared", "AIC", "deviance"]).cells
    assert cells.loc["R-squared"].tolist() == ["0.827", ""]
    assert cells.loc[["AIC", "Deviance"], "(2)"].tolist() == ["106.000", "7.000"]
    assert lmpy.model_table(KNOWN).statistics.index.tolist() == ["Observations"]
