"""anova tests one fit against another only where the larger can make every mean that the smaller can."""

import numpy as np
import pandas as pd
import pytest

from lmpy import LmpyWarning, anova, biglm, lm

RNG = np.random.default_rng(1)
DATA = pd.DataFrame(RNG.normal(size=(60, 5)), columns=["x", "z", "w", "y", "v"]).assign(
    g=list("abc") * 20, k=[1, 2, 4, 8] * 15, year=RNG.uniform(1990, 2020, 60), size=RNG.uniform(1, 3, 60)
)
DATA["region"] = np.where(DATA.g == "a", "north", "south")

NESTED = [
    ("0", "x"),
    ("1", "0 + g"),
    ("x", "w + x + I(x + w)"),
    ("I(x + w)", "x + w"),
    ("x + g", "g / x"),
    ("k", "factor(k)"),
    ("year", "poly(year, 3)"),
    ("poly(x, 2)", "x + I(x^2) + I(x^3)"),
    ("x", "ns(x, knots = 0, Boundary.knots = c(-3, 3))"),
    ("log(size)", "log(2 * size) + z"),
    ("I(g == 'a')", "g"),
    ("offset(2 * x)", "x"),
    ("x + offset(z)", "x + w + offset(z)"),
    ("1", "x + offset(x + 1000)"),
]
NOT_NESTED = [
    ("z", "x + w"),
    ("z", "x"),
    ("1", "0 + x + w"),
    ("log(size)", "poly(size, 3)"),
    ("I(year > 2000)", "year + x"),
    ("x + offset(z)", "x + w"),
    ("x", "x + w + offset(z + 1e6)"),
]


def in_chunks(formula, data, **options):
    return biglm(formula, lambda: iter([data[:25], data[25:]]), **options)


def shuffled(formula, data, **options):
    return lm(formula, data.sample(frac=1, random_state=0), **options)


def relabelled(formula, data, **options):
    return lm(formula, data.sort_values("v", ignore_index=True), **options)


def pair(small, large, fitter, response="y"):
    return lm(f"{response} ~ {small}", DATA, weights="size"), fitter(f"{response} ~ {large}", DATA, weights="size")


@pytest.mark.parametrize("fitter", [lm, shuffled, relabelled, in_chunks])
@pytest.mark.parametrize(("small", "large"), NESTED)
def test_nested_fits_are_tested(small, large, fitter):
    a, b = pair(small, large, fitter)
    f = (a.deviance - b.deviance) / (a.df_residual - b.df_residual) / b.sigma**2
    assert anova(a, b).table["F"].iloc[1] == pytest.approx(f)
    assert anova(b, a).table["F"].iloc[1] == pytest.approx(f)


@pytest.mark.parametrize("fitter", [lm, shuffled, relabelled])
@pytest.mark.parametrize("response", ["y", "cbind(y, v)"])
@pytest.mark.parametrize(("small", "large"), NOT_NESTED)
def test_fits_that_are_not_nested_get_no_p_value(small, large, response, fitter):
    with pytest.warns(LmpyWarning, match="nested"):
        result = anova(*pair(small, large, fitter, response))
    assert result.table.filter(like="F").isna().all(axis=None)
    assert "nested" in str(result)


def test_nesting_that_only_the_rows_show():
    assert anova(lm("y ~ region", DATA), lm("y ~ g", DATA)).table["F"].notna().any()
    with pytest.warns(LmpyWarning, match="cannot be shown to be nested"):
        assert anova(in_chunks("y ~ region", DATA), in_chunks("y ~ g", DATA)).table["F"].isna().all()
    assert anova(in_chunks("y ~ region", DATA), in_chunks("y ~ region + g", DATA)).table["F"].notna().any()


def test_the_same_name_for_other_values_is_not_nested():
    for fitter in (lm, in_chunks):
        with pytest.warns(LmpyWarning, match="nested"):
            anova(fitter("y ~ x", DATA.assign(x=DATA.z)), fitter("y ~ x + w", DATA))


def test_only_the_steps_that_are_nested_are_tested():
    with pytest.warns(LmpyWarning, match="Model 2 is not nested in model 3"):
        table = anova(*(lm(f"y ~ {right}", DATA) for right in ("1", "z", "x + w", "x + w + z"))).table
    assert table["F"].notna().tolist() == [False, True, False, True]


def test_editing_a_table_changes_nothing():
    result = lm("y ~ x + g", DATA).anova()
    before, table = str(result), result.table
    table.iloc[:, 1] = 0.0
    table.index.name = "edited"
    assert str(result) == before
