"""Tukey's test. The expected values are those of R's TukeyHSD, or of emmeans where the design is not balanced."""

import pytest
from numpy.testing import assert_allclose

from lmpy import LmpyError, aov, biglm, datasets, lm, tukey_hsd

CARS, YARN = datasets.load("mtcars"), datasets.load("warpbreaks")
R_TEXT = """\
  Tukey multiple comparisons of means
    95% family-wise confidence level

Fit: aov(formula = breaks ~ wool * tension)

$wool
         diff       lwr       upr    p adj
B-A -5.777778 -11.76458 0.2090243 0.058213

$tension
          diff       lwr       upr     p adj
M-L -10.000000 -18.81965 -1.180353 0.0228554
H-L -14.722222 -23.54187 -5.902575 0.0005595
H-M  -4.722222 -13.54187  4.097425 0.4049442
"""


def test_the_layout_is_that_of_r():
    assert str(tukey_hsd(aov("breaks ~ wool * tension", YARN), ["wool", "tension"])) == R_TEXT


def test_one_way_with_unequal_groups():
    for fit in aov("mpg ~ factor(cyl)", CARS), biglm("mpg ~ factor(cyl)", [CARS[:9], CARS[9:]]):
        row = tukey_hsd(fit).table.loc[("factor(cyl)", "8-6")]
        assert_allclose(row, [-4.64285714, -8.32758297, -0.958131316, 0.011228681], rtol=1e-6)


@pytest.mark.parametrize("terms", ["factor(cyl) + factor(am) + wt", "wt + factor(am) + factor(cyl)"])
def test_the_order_of_the_terms_does_not_matter(terms):
    row = tukey_hsd(lm(f"mpg ~ {terms}", CARS)).table.loc[("factor(cyl)", "8-4")]
    assert_allclose(row, [-6.079118867, -10.253746909, -1.9044908253, 0.003406403772], rtol=1e-6)


def test_an_interaction_compares_cells_and_an_empty_one_has_no_comparisons():
    data = YARN[:45]
    table = tukey_hsd(lm("breaks ~ wool * tension", data), "tension:wool").table.loc["wool:tension"]
    cells = data.groupby(["wool", "tension"], observed=True)["breaks"].mean()
    assert_allclose(table.loc["A:M-B:L", "diff"], cells["A", "M"] - cells["B", "L"])
    assert list(table["diff"].isna()) == ["B:H" in name for name in table.index]


def test_levels_are_the_factors_and_not_the_columns():
    table = tukey_hsd(lm("breaks ~ relevel(tension, 'H')", YARN)).table.droplevel(0)
    assert table["diff"].round(4).to_dict() == {"L-H": 14.7222, "M-H": 4.7222, "M-L": -10.0}


@pytest.mark.parametrize("formula", ["Y ~ B + plot", "Y ~ B/plot"])
def test_a_factor_with_another_nested_in_it(formula):
    oats = datasets.load("oats")[:36].assign(plot=[f"p{i // 4}" for i in range(36)])
    table, means = tukey_hsd(lm(formula, oats), "B").table, oats["Y"].to_numpy().reshape(3, 12).mean(axis=1)
    assert_allclose(table["diff"], means[[1, 2, 2]] - means[[0, 0, 1]])


def test_a_whole_plot_factor_is_tested_in_its_stratum():
    row = tukey_hsd(aov("Y ~ V * N + Error(B/V)", datasets.load("oats")), "V").table.iloc[0]
    assert_allclose(row[["diff", "p adj"]], [5.29166667, 0.741872697], rtol=1e-6)


def test_the_plot_has_each_interval():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    result = tukey_hsd(lm("breaks ~ wool + tension", YARN))
    figure = result.plot()
    drawn = [segment[:, 0] for ax in figure.axes for segment in ax.collections[0].get_segments()]
    assert_allclose(drawn, result.table[["lwr", "upr"]])
    pyplot.close(figure)


@pytest.mark.parametrize(
    ("formula", "which", "message"),
    [
        ("mpg ~ cyl", None, r"write factor\(x\)"),
        ("mpg ~ wt + factor(cyl)", "wt", "no levels"),
        ("mpg ~ factor(cyl)", "factor(cly)", "Did you mean"),
        ("mpg ~ factor(cyl)", [], "empty"),
        ("mpg ~ I(wt > 3)", None, "column of the data"),
        ("cbind(mpg, hp) ~ factor(cyl)", None, "one response"),
    ],
)
def test_refusals(formula, which, message):
    with pytest.raises(LmpyError, match=message):
        tukey_hsd(lm(formula, CARS), which)
