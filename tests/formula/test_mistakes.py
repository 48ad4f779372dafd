"""A mistake in a formula is pointed at and named."""

import numpy as np
import pytest

from lmpy import FormulaError, LmpyWarning, lm

from ..support import simulated

DATA = simulated().assign(
    gap=[np.nan] * 3 + [1.5] * 77, far=[np.inf] + [1.0] * 79, count=np.arange(80), same="only", gone=np.nan
)


@pytest.mark.parametrize(
    ("formula", "marked", "message"),
    [
        ("y ~ x + cuont", "cuont", "no column named 'cuont'. Did you mean 'count'?"),
        ("y ~ sqtr(z)", "sqtr", "no function named 'sqtr'. Did you mean 'sqrt'?"),
        ("y ~ poly(x, dgree = 2)", "poly(x, dgree = 2)", "no argument 'dgree'. Did you mean 'degree'?"),
        ("y ~ x + x^2", "x^2", "write I(x^2)"),
        ("y ~ x + * z", "*", "Unexpected '*'"),
        ("y ~ log(x", "(", "never closed"),
        ("y ~ x z", "z", "operator is missing"),
        ("y ~ I(a = = 'u')", "=", "write =="),
        ("y ~ data$x", "data$x", "name the column alone"),
        ("y ~ x + 2", "2", "only be 0 or 1"),
        ("y + x", "y + x", "one ~"),
        ("y ~ I(l and l)", "and", "Write &"),
        ("y ~ I(k == c(1, 2))", "k == c(1, 2)", "%in%"),
        ("offset(y) ~ x", "offset(y)", "on the right"),
        ("y ~ as.POSIXct(k, 'Mars')", "as.POSIXct(k, 'Mars')", "no time zone"),
        ("y ~ I(x - mean(x, na.rm = l))", "mean(x, na.rm = l)", "must be a constant"),
        ("y ~ C()", "C()", "is missing"),
        ("y ~ log(s)", "log(s)", "needs numbers"),
        ("y ~ poly(gap, 2)", "poly(gap, 2)", "missing"),
        ("y ~ relevel(a, 'uu')", "relevel(a, 'uu')", "Did you mean 'u'?"),
    ],
)
def test_a_caret_stands_under_the_mistake(formula, marked, message):
    with pytest.raises(FormulaError) as caught:
        lm(formula, DATA)
    *sentences, shown, carets = str(caught.value).splitlines()
    assert message in " ".join(sentences)
    assert shown.strip() == formula
    assert shown[carets.index("^") : len(carets)] == marked


def test_an_undefined_value_is_missing_with_a_warning_at_the_callers_line():
    with pytest.warns(LmpyWarning, match=r"sqrt\(x\) is undefined") as caught:
        assert lm("y ~ sqrt(x)", DATA).summary().dropped == (DATA["x"] < 0).sum()
    assert caught[0].filename == __file__
