"""Type III tests do not depend on the contrasts."""

import pytest
from numpy.testing import assert_allclose

from lmpy import DataError, LmpyWarning, biglm, effect_sizes, lm

from ..support import simulated

DATA = simulated(rows=120)
NO_CELL = DATA[(DATA["a"] != "v") | (DATA["s"] != "pear")]


@pytest.mark.parametrize("contrasts", ["treatment", "helmert", "SAS", "poly"])
def test_type_3_is_dropping_each_term_under_sum_contrasts(contrasts):
    formula = "y ~ a * s * l + a * x + offset(z)"
    table = lm(formula, DATA, weights="w", contrasts=contrasts).anova(type=3).table
    summed = lm(formula, DATA, weights="w", contrasts="sum")
    assert_allclose(table["Sum Sq"][1:-1], summed.drop1("~ .").table["Sum of Sq"][1:])


@pytest.mark.parametrize("fit", [lm("y ~ a * s", NO_CELL), biglm("y ~ a * s", [NO_CELL])], ids=["lm", "biglm"])
def test_type_3_names_the_empty_cells(fit):
    with pytest.raises(DataError, match="cells of a:s are empty: 'v:pear'"):
        fit.anova(type=3)
    assert fit.anova(type=2).table["Df"].tolist()[:3] == [2, 2, 3]


AGES = DATA.assign(age=40 + 10 * DATA["u"])


@pytest.mark.parametrize(
    "ask",
    [
        lambda formula: lm(formula, AGES).anova(type=3),
        lambda formula: lm(formula, AGES, vcov="HC3").anova(type=3),
        lambda formula: lm(f"{formula} | k", AGES).anova(type=3),
        lambda formula: biglm(formula, [AGES[:50], AGES[50:]]).anova(type=3),
        lambda formula: effect_sizes(lm(formula, AGES), type=3),
    ],
)
def test_type_3_warns_of_a_zero_outside_the_range(ask):
    for number in "age", "log(age)", "I(-age)":
        with pytest.warns(LmpyWarning, match="'a' where .*age.* is 0"):
            ask(f"y ~ a * {number}")
    for terms in "a + age", "a * I(age - 40)", "a * scale(age)", "a * poly(age, 2)", "a * bs(age)", "a * x + age":
        ask(f"y ~ {terms}")
