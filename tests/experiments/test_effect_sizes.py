"""Effect sizes. The expected values are those of R's effectsize and afex."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from lmpy import LmpyError, aov, biglm, datasets, effect_sizes, lm
from tests.experiments.obrien_kaiser import FORMULA, SCORES

CARS = datasets.load("mtcars")
BY_TYPE = {
    2: [[0.298098948, 0.43125529, 0.36901938], [0.240244819, 0.37930518, 0.302658146]],
    3: [[0.20617331, 0.29198991, 0.233030324], [0.206770888, 0.2925886, 0.214795591]],
}


@pytest.mark.parametrize("kind", [2, 3])
@pytest.mark.parametrize("formula", ["mpg ~ wt * factor(cyl)", "I(mpg * 1e170) ~ wt * factor(cyl)"])
@pytest.mark.filterwarnings("ignore:Type III tests .* outside its range")
def test_types(kind, formula):
    for fit in lm(formula, CARS), aov(formula, CARS), biglm(formula, [CARS[:9], CARS[9:]]):
        table = effect_sizes(fit, type=kind)
        assert list(table.index) == ["wt", "factor(cyl)", "wt:factor(cyl)"]
        assert_allclose(table.iloc[:2, :3], BY_TYPE[kind], rtol=1e-7)
        assert_allclose(table["generalized_eta2"], table["partial_eta2"])


def test_sequential_shares_add_up_to_r_squared():
    fit = lm("mpg ~ wt + hp + factor(cyl)", CARS, weights="disp")
    assert_allclose(effect_sizes(fit)["eta2"].sum(), fit.summary().r_squared)


@pytest.mark.parametrize("kind", [1, 2, 3])
def test_a_split_plot(kind):
    table = effect_sizes(aov("Y ~ V * N + Error(B/V)", datasets.load("oats")), kind)
    assert_allclose(table["eta2"], [0.0343623864, 0.3851137113, 0.0061891729], rtol=1e-7)
    assert_allclose(table["partial_omega2"], [0.021739292, 0.414315957, 0], rtol=1e-7)
    assert_allclose(table["generalized_eta2"], [0.056452356, 0.401390731, 0.010661358], rtol=1e-7)


@pytest.mark.parametrize("contrasts", ["treatment", "helmert"])
@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (2, [[0.480915713, 0.3115003726], [0.676008969, 0.2639873916], [0.103341103, 0.0231828482]]),
        (3, [[0.440746818, 0.2779061434], [0.617340882, 0.2171148343], [0.105537935, 0.0237207495]]),
    ],
)
def test_unequal_groups_in_strata(kind, expected, contrasts):
    table = effect_sizes(aov(FORMULA, SCORES, contrasts=contrasts), kind)
    assert_allclose(table.loc[["treatment", "phase", "phase:hour"], ["partial_eta2", "generalized_eta2"]], expected)


def test_without_residual_df_only_eta2_exists():
    table = effect_sizes(lm("y ~ g", {"y": [1, 2, 4], "g": list("abc")}))
    assert_allclose(table, [[1, np.nan, np.nan, np.nan]])


def test_no_terms_give_no_rows():
    assert effect_sizes(lm("mpg ~ 1", CARS)).shape == (0, 4)


def test_refusals():
    with pytest.raises(LmpyError, match="one response"):
        effect_sizes(lm("cbind(mpg, hp) ~ wt", CARS))
    with pytest.raises(LmpyError, match="takes a fit"):
        effect_sizes(lm("mpg ~ wt", CARS).anova())
