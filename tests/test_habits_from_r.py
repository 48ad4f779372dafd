"""A call written as in R gets an error that gives lmpy's spelling."""

import pytest

from lmpy import LmpyError, lm

from .support import simulated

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
    ],
)
def test_habits_from_r_get_the_mend(ask, message):
    with pytest.raises(LmpyError, match=message):
        ask(lm("y ~ x + a", DATA))
