"""Linear hypotheses, against the restricted model."""

import pytest
from numpy.testing import assert_allclose

from lmpy import LmpyError, lm

from ..support import simulated

DATA = simulated(rows=120)


def test_a_hypothesis_is_the_comparison_with_its_restricted_model():
    fit, restricted = lm("y ~ x + z + u", DATA), lm("y ~ I(2 * x + z) + offset(u)", DATA)
    for arguments in [(["x = 2 * z", "u = 1"],), (["x/2 - z", "2 u = 2"],), ([[0, 1, -2, 0], [0, 0, 0, 1]], [0, 1])]:
        assert_allclose(fit.linear_hypothesis(*arguments).table["RSS"], [restricted.deviance, fit.deviance])


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [
        ("xx = 0", "Did you mean 'x'"),
        ("x * u = 1", "must be linear"),
        (["x = 0", "x = 1"], "repeats or contradicts"),
        ("z = 0", "cannot test"),
        ([1, 0], "a column for each"),
    ],
)
def test_bad_hypotheses(hypothesis, message):
    with pytest.raises(LmpyError, match=message):
        lm("y ~ x + u + z + I(2 * z)", DATA).linear_hypothesis(hypothesis)
