"""The correlations of the estimates in a summary. Their print-out is compared with R's in test_digits.py."""

import numpy as np
import pytest

import lmpy


def _scaled(vcov):
    errors = np.sqrt(np.diag(vcov))
    return vcov / np.outer(errors, errors)


@pytest.mark.parametrize(
    "options",
    [{}, {"vcov": "HC3"}, {"cluster": "carb"}, {"vcov": "HC2", "cluster": "carb"}, {"cluster": ["carb", "gear"]}],
)
@pytest.mark.parametrize("formula", ["mpg ~ wt + I(2 * wt) + hp", "mpg ~ wt + hp | cyl"])
def test_it_is_the_covariance_in_use_scaled(mtcars, formula, options):
    fit = lmpy.lm(formula, mtcars, weights="drat")
    got, want = fit.summary(correlation=True, **options).correlation, _scaled(fit.vcov(**options))
    assert list(got.index) == list(got.columns) == list(want.index)
    np.testing.assert_allclose(got, want, rtol=1e-9)


def test_it_is_absent_unless_asked_for(mtcars):
    summary = lmpy.lm("mpg ~ wt", mtcars).summary()
    assert summary.correlation is None
    assert "Correlation" not in summary.to_text()


def test_each_response_has_its_own(mtcars):
    summaries = lmpy.lm("cbind(mpg, hp) ~ wt + qsec", mtcars).summary("HC1", correlation=True)
    for name, summary in summaries.items():
        np.testing.assert_allclose(summary.correlation, _scaled(lmpy.lm(f"{name} ~ wt + qsec", mtcars).vcov("HC1")))


def test_units_do_not_matter(mtcars):
    plain, tiny = (lmpy.lm(f"mpg ~ {x} + hp", mtcars).summary(correlation=True) for x in ("wt", "I(wt * 1e-170)"))
    np.testing.assert_allclose(tiny.correlation, plain.correlation)
