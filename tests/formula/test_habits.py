"""A function from elsewhere gets an error with lmpy's spelling."""

import pytest

from lmpy import FormulaError, lm

DATA = {"y": [1, 3, 2, 5], "x": [1, 2, 3, 4], "g": list("abab")}


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("y ~ C(g, Treatment('b'))", "relevel"),
        ("y ~ C(g, Sum)", '"sum"'),
        ('y ~ Q("a b")', "backticks"),
        ("y ~ ln(x)", r"log\(x\)"),
        ("y ~ lag(x)", "groupby"),
        ("residuals(fit) ~ x", r"fit\.resid"),
    ],
)
def test_advice(formula, advice):
    with pytest.raises(FormulaError, match=advice):
        lm(formula, DATA)


def test_a_function_of_that_name_in_env_is_called():
    assert lm("y ~ ln(x)", DATA, env={"ln": lambda x: 2 * x}).coef["ln(x)"] == pytest.approx(0.55)
