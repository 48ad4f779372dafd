"""Aliases and variance inflation, against their definitions."""

import pytest
from numpy.testing import assert_allclose

from lmpy import DataError, LmpyWarning, lm

from ..support import simulated

DATA = simulated(rows=120)
NO_CELL = DATA[(DATA["a"] != "v") | (DATA["s"] != "pear")]


def test_aliases_rebuild_their_columns():
    fit = lm("y ~ a * s + x + I(3 - 2 * x + (a == 'v'))", NO_CELL, weights="w")
    x, aliases = fit.model_matrix(), fit.alias()
    assert list(aliases.index) == list(fit.coef.index[fit.coef.isna()])
    assert_allclose(x[aliases.columns] @ aliases.T, x[aliases.index], atol=1e-12)
    with pytest.raises(DataError, match="alias"):
        fit.vif()


def test_vif_is_one_over_what_the_others_leave():
    table = lm("y ~ x + z + a", DATA, weights="w").vif()
    assert_allclose(table.loc["x", "GVIF"], 1 / (1 - lm("x ~ z + a", DATA, weights="w").summary().r_squared))
    assert_allclose(table.loc["a"], [table.loc["a", "GVIF"], 2, table.loc["a", "GVIF"] ** 0.25])


def test_vif_warns_of_interactions():
    """The factors are orthogonal, yet treatment coding gives 27."""
    cells = [(a, b) for a in "pqrs" for b in "uvw"] * 3
    fit = lm("y ~ a * b", {"a": [a for a, _ in cells], "b": [b for _, b in cells], "y": DATA["y"][:36].to_numpy()})
    with pytest.warns(LmpyWarning, match="interaction"):
        fit.vif()
    assert_allclose(fit.update(". ~ . - a:b").vif()["GVIF"], 1)
