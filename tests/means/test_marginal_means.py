"""Marginal means are averages of cell means."""

import pytest
from numpy.testing import assert_allclose

from lmpy import lm

from ..support import simulated

DATA = simulated(rows=120)
NO_CELL = DATA[(DATA["a"] != "v") | (DATA["s"] != "pear")]


@pytest.mark.parametrize("contrasts", ["treatment", "sum"])
def test_marginal_means_average_the_cell_means_equally(contrasts):
    means = lm("y ~ a * s", NO_CELL, contrasts=contrasts).emmeans("a")
    cells = NO_CELL.pivot_table("y", "a", "s", observed=True)
    assert_allclose(means.table["emmean"], cells.mean(axis=1, skipna=False))
    assert means.pairs().table["p.value"].isna().tolist() == [False, True, True]


def test_marginal_means_over_an_interaction_factor():
    data = DATA[(DATA["k"] != 4) | DATA["l"]]
    cells = data.pivot_table("y", "k", "l")
    assert_allclose(lm("y ~ interaction(k, l)", data).emmeans("k").table["emmean"], cells.mean(axis=1, skipna=False))
