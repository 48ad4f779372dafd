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


@pytest.mark.parametrize(
    ("right", "specs", "noted"),
    [
        ("interaction(cyl, am)", "cyl", True),
        ("interaction(cyl, am)", ["cyl", "am"], False),
        ("I(am * wt)", "am", True),
        ("I(wt * hp) + factor(cyl)", "cyl", False),
        ("am + offset(am * wt)", "am", False),
    ],
)
def test_a_variable_made_of_several_columns_is_an_interaction_as_in_r(mtcars, right, specs, noted):
    notes = lm(f"mpg ~ {right}", mtcars).emmeans(specs).notes
    assert any("involvement in interactions" in note for note in notes) == noted
