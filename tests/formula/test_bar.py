"""The terms after a bar."""

import pytest

from lmpy import FormulaError, aov, datasets, lm, local_lm, model_matrix
from lmpy.formula.terms import expand
from lmpy.formula.update import updated


@pytest.mark.parametrize(
    ("formula", "text", "labels", "absorbed"),
    [
        ("y~x|a+b", "y ~ x | a + b", ("x",), ("a", "b")),
        ("y ~ 1 | b:a", "y ~ 1 | b:a", (), ("b:a",)),
        ("y ~ x | a/b", "y ~ x | a/b", ("x",), ("a", "a:b")),
        ("y ~ . | factor(a)", "y ~ x + b | factor(a)", ("x", "b"), ("factor(a)",)),
        ("y ~ x | a + a", "y ~ x | a + a", ("x",), ("a",)),
        ("y ~ x | 0", "y ~ x | 0", ("x",), ()),
    ],
)
def test_terms(formula, text, labels, absorbed):
    terms = expand(formula, ("y", "x", "a", "b"))
    assert (terms.text, terms.labels, terms.absorbed_labels, terms.intercept) == (text, labels, absorbed, not absorbed)


@pytest.mark.parametrize(
    ("old", "change", "new"),
    [
        ("y ~ x | a", "log(.) ~ . + z", "log(y) ~ x + z | a"),
        ("y ~ x | a", ". ~ z", "y ~ z | a"),
        ("y ~ x | a", ". ~ . - x", "y ~ 1 | a"),
        ("y ~ x | a", ". ~ . | b", "y ~ x | b"),
        ("y ~ x | a + b", ". ~ . | . - a", "y ~ x | b"),
        ("y ~ x | a + b", ". ~ . | .:c", "y ~ x | a:c + b:c"),
        ("y ~ x | a", ". ~ . + a | . - a", "y ~ x + a"),
        ("y ~ x | a", ". ~ . | 0", "y ~ x"),
        ("y ~ x - 1", ". ~ . | . + a", "y ~ x | a"),
        ("y ~ x + offset(z) | (a > 1)", ". ~ . - offset(z)", "y ~ x | (a > 1)"),
    ],
)
def test_update(old, change, new):
    assert updated(expand(old), change).text == new


@pytest.mark.parametrize(
    ("function", "formula", "message"),
    [
        (lm, "mpg ~ wt | cyl | am", "A second |"),
        (lm, "mpg ~ wt | cyl | hp ~ disp", "Instruments"),
        (lm, "mpg ~ wt | cyl | (hp ~ disp)", "Instruments"),
        (lm, "mpg ~ wt - 1 | cyl", "place of the intercept"),
        (lm, "mpg ~ wt | cyl - 1", "place of the intercept"),
        (lm, "mpg ~ wt + (1 | am) | cyl", "Random effects"),
        (lm, "mpg ~ wt | .", "Name the factors"),
        (lm, "mpg ~ wt | cyl^am", "write cyl:am"),
        (lm, "mpg ~ 1 | cyl[wt]", "wt:factor(cyl)"),
        (lm, "mpg ~ wt | cyl + offset(hp)", "Move this before"),
        (lm, "mpg ~ wt | mpg", "response cannot"),
        (lm, "mpg ~ wt | cly", "no column named 'cly'"),
        (aov, "mpg ~ wt + Error(am) | cyl", "Use one of them"),
        (aov, "mpg ~ wt | cyl", "use lm and its anova()"),
        (local_lm, "mpg ~ wt | cyl", "+ factor(cyl)"),
        (model_matrix, "~ wt | cyl:am", "+ factor(cyl):factor(am)"),
    ],
)
def test_refusals(function, formula, message):
    with pytest.raises(FormulaError) as caught:
        function(formula, datasets.load("mtcars"))
    assert message in str(caught.value)
