"""The covariance options of `lmpy.anova`."""

import pytest

from lmpy import LmpyError, anova, datasets, lm


@pytest.mark.parametrize("options", [{"vcov": "HC3"}, {"cluster": "carb"}])
def test_a_covariance_is_for_one_fit(options):
    fit = lm("mpg ~ wt + hp", datasets.load("mtcars"))
    tests = anova(fit, type=2, **options).table
    assert tests.loc["wt", "F"] == pytest.approx(fit.tidy(**options)["statistic"].iloc[1] ** 2)
    with pytest.raises(LmpyError, match="linear_hypothesis"):
        anova(fit.update(". ~ wt"), fit, **options)
