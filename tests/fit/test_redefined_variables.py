"""Updating a fit that had no table, after one of its variables has changed."""

# ruff: noqa: F841  (Formulas name variables that Python sees no use of.)

import pytest
from numpy.testing import assert_allclose

from lmpy import DataError, datasets, lm


def test_a_name_that_could_mean_the_copy_or_the_new_value_is_refused():
    cars = datasets.load("mtcars")
    y, x, w, k = cars["mpg"], cars["wt"], cars["hp"], 2
    fit = lm("y ~ poly(x, k)", weights="w")
    assert_allclose(fit.update(". ~ poly(x, k)", weights="w").coef, fit.coef)
    w, k = 1 / w, 3
    assert_allclose(fit.update().coef, fit.coef)
    with pytest.raises(DataError, match="'w' has changed since the fit"):
        fit.update(weights="w")
    with pytest.raises(DataError, match="'k' has changed since the fit"):
        fit.update().update(". ~ poly(x, k)")
    assert_allclose(fit.update(weights=w, env={"k": k}).coef, lm("mpg ~ poly(wt, 3)", cars, weights="1/hp").coef)
