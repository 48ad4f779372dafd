"""A call written as in R or statsmodels gets an error that gives lmpy's spelling."""

import re

import pytest

from lmpy import LmpyError, biglm, lm
from tests.support import simulated

DATA = simulated(rows=120)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.step(fit), r"\.formula"),
        (lambda fit: fit.step({"lower": "~ 1"}), "lower="),
        (lambda fit: fit.update(DATA), "data="),
        (lambda fit: fit.anova(fit), r"not LinearModel\. To compare"),
        (lambda fit: fit.linear_hypothesis("x = 0, as = 1"), "as a list"),
        (lambda fit: fit.emmeans("pairwise ~ a"), r"\.pairs\(\)"),
        (lambda fit: fit.summary(cov_type="HC3"), 'vcov="HC3"'),
        (lambda fit: fit.confint(alpha=0.05), "level=0.95"),
        (lambda fit: fit.drop1(test="F"), "model decides the test"),
        (lambda fit: fit.step(trace=0), r"\.path"),
        (lambda fit: fit.summary("HAC"), "newey_west"),
        (lambda fit: fit.summary().as_latex(), "to_latex"),
        (lambda fit: fit.predict(x=3), "in a table"),
        (lambda fit: lm(DATA["y"], DATA["x"]), "lm_fit"),
        (lambda fit: fit.update(". ~ t.dt.month", DATA), r"Write month\(t\)"),
        (lambda fit: fit.fit(), "already fitted"),
        (lambda fit: fit.hatvalues(cov_type="HC3"), r"named 'cov_type'\.$"),
    ],
)
def test_habits_from_r_get_the_mend(ask, message):
    with pytest.raises(LmpyError, match=message):
        ask(lm("y ~ x + a", DATA))


@pytest.mark.parametrize(
    "name", ["coefficients", "params", "bse", "pvalues", "tvalues", "r_squared", "rsquared_adj", "conf_int", "llf"]
)
def test_another_librarys_name_is_no_alias_and_its_advice_runs(name):
    fit = lm("y ~ x + a", DATA)
    assert not hasattr(fit, name)
    with pytest.raises(LmpyError) as caught:
        getattr(fit, name)
    assert eval(re.search(r"Write (.*)\.$", str(caught.value))[1]) is not None


def test_other_missing_attributes_keep_their_own_errors():
    fit = biglm("y ~ x", DATA)
    with pytest.raises(AttributeError, match="no attribute 'nonsense'"):
        _ = fit.nonsense
    with pytest.raises(LmpyError, match="rows"):
        _ = fit.resid
