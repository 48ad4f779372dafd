"""Formulas that can be read in two ways, or that hold a term to no effect. Figures are R's."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from lmpy import FormulaError, LmpyError, LmpyWarning, biglm, lm, model_matrix

pytestmark = pytest.mark.filterwarnings("error::lmpy.LmpyWarning")


def in_chunks(formula, data, **options):
    return biglm(formula, [data[:2], data[2:9], data[9:]], **options)


@pytest.fixture
def d():
    rng = np.random.default_rng(1)
    d = pd.DataFrame({name: rng.normal(size=48) for name in "xzwe"})
    d = d.assign(g=np.tile(list("abc"), 16), id=np.repeat(np.arange(1, 13), 4), dose=np.tile([0, 1, 2, 10], 12))
    d["y"] = 1 + 2 * d.x + 0.5 * d.dose + d.e
    d["start"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(d.id, unit="D")
    d["end"] = d.start + pd.to_timedelta(d.dose + 1, unit="D")
    return d


@pytest.mark.parametrize("fit", [lm, in_chunks])
def test_a_subtracted_column_drops_no_rows(d, fit):
    model = fit("y ~ . - z", d[["y", "x"]].assign(z=d.z.where(d.index >= 20)))
    assert (model.nobs, model.coef["x"]) == (48, pytest.approx(2.022950, 1e-6))


@pytest.mark.parametrize("formula", ["y ~ . - zz", "y ~ x - log(zz)"])
def test_a_subtracted_name_must_be_a_column(d, formula):
    with pytest.raises(FormulaError, match="no column named 'zz'"):
        lm(formula, d)


@pytest.mark.parametrize("fit", [lm, in_chunks])
@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x * x", r"I\(x\^2\)"),
        ("y ~ x + x:x", r"I\(x\^2\)"),
        ("y ~ x + y", "response y"),
        ("y ~ x - z", "Subtracting z does nothing"),
    ],
)
def test_a_term_that_does_nothing_warns_on_every_call(d, fit, formula, message):
    for _ in range(2):
        with pytest.warns(LmpyWarning, match=message):
            assert list(fit(formula, d).coef.index) == ["(Intercept)", "x"]


@pytest.mark.parametrize("formula", ["y ~ (x + z)^2", "y ~ . * x", "y ~ g * g", "y ~ . - y", "y ~ x + z + g - x * g"])
def test_common_idioms_are_silent(d, formula):
    assert lm(formula, d[["y", "x", "z", "g"]]).nobs == 48


@pytest.mark.parametrize(
    ("change", "message"), [(". ~ . - zz", "zz"), ("z ~ .", "response z"), ("~ . + w * w", r"w\^2")]
)
def test_a_change_that_does_nothing(d, change, message):
    fit = lm("y ~ x + z", d)
    for _ in range(2):
        with pytest.warns(LmpyWarning, match=message):
            fit.update(change)


def test_refits_do_not_repeat_the_warning(d):
    with pytest.warns(LmpyWarning):
        fit = lm("y ~ x * x + z + y", d)
    assert "dose" in fit.step("~ . + dose + w").coef
    assert "x:z" in fit.update(". ~ .^2").coef
    assert "w" in fit.add1("~ . + w").table.index


@pytest.mark.parametrize("formula", ["y ~ x + (1 | id)", "y ~ (x | id)", "y ~ x + (1 + x || id)"])
def test_random_effects_are_refused(d, formula):
    with pytest.raises(FormulaError, match=r"Random effects.*lmer.*factor\(id\)"):
        lm(formula, d)


def test_a_bar_is_or_only_inside_a_call(d):
    with pytest.raises(FormulaError, match=r"one bar.*I\(\)"):
        lm("y ~ x || id", d)
    assert_allclose(model_matrix("~ I(x > 0 | z > 0)", d).iloc[:, 1], (d.x > 0) | (d.z > 0))


@pytest.mark.parametrize("fit", [lm, in_chunks])
@pytest.mark.parametrize("term", ["C(dose, base = {})", "relevel(factor(dose), ref = {})"])
def test_a_number_picks_a_level_by_label_or_position(d, fit, term):
    for number, dose in [(10, 10), (0, 0), (3, 2), ("'2'", 2)]:
        assert_allclose(fit("y ~ " + term.format(number), d).coef.iloc[0], d.y[d.dose == dose].mean())
    with pytest.raises(FormulaError, match=r'= "2" or \w+ = "1"'):
        fit("y ~ " + term.format(2), d)
    with pytest.raises(FormulaError, match="position from 1 to 4, not 7"):
        fit("y ~ " + term.format(7), d)


@pytest.mark.parametrize(
    "term",
    ["I(end - start > 5)", "I(5 <= abs(start - end))", "I((end - start) %in% 1:2)", "cut(end - start, c(0, 5, 20))"],
)
def test_a_duration_is_not_compared_with_a_bare_number(d, term):
    with pytest.raises(FormulaError, match="difftime"):
        lm(f"y ~ {term}", d)


@pytest.mark.parametrize(
    "condition",
    [
        'difftime(end, start, units = "days") > 5',
        'difftime(as.Date(end), as.Date(start), units = "hours") > 120',
        "as.Date(end) - as.Date(start) > 5",
        "(end - start) / 86400 > 5",
        "end - start > mean(end - start)",
        "end - start > limit & end - start > 0",
    ],
)
def test_a_duration_with_a_unit(d, condition):
    fit = lm(f"y ~ I({condition})", d, env={"limit": datetime.timedelta(days=5)})
    assert fit.coef.iloc[1] == pytest.approx(5.393981, 1e-6)


def test_difftime_reads_text_and_needs_its_units(d):
    assert_allclose(model_matrix("~ difftime(start, '2024-01-01', units = 'weeks')", d).iloc[:, 1], d.id / 7)
    for call in ("difftime(end, start)", "difftime(end, start, units = 'years')"):
        with pytest.raises(FormulaError, match="units"):
            lm(f"y ~ {call}", d)


@pytest.mark.parametrize("fit", [lm, in_chunks])
def test_as_numeric_of_categories_of_numbers_gives_the_numbers(d, fit):
    for data in (
        d.astype({"dose": "category"}),
        pl.DataFrame(d[["y", "x"]].to_dict("list")).with_columns(
            dose=pl.Series(d.dose.astype(str).tolist(), dtype=pl.Enum(["0", "1", "2", "10"]))
        ),
    ):
        assert fit("y ~ x + as.numeric(dose)", data).coef.iloc[-1] == pytest.approx(0.5981438, 1e-6)


def test_as_numeric_of_factor_numbers_the_values(d):
    assert model_matrix("~ as.numeric(factor(dose))", d).iloc[:4, 1].tolist() == [1, 2, 3, 4]


def test_contrasts_may_name_a_column_that_this_model_leaves_out(d):
    assert_allclose(lm("y ~ x", d, contrasts={"g": "sum"}).coef, lm("y ~ x", d).coef)
    for name in ("gg", "x"):
        with pytest.raises(LmpyError, match=f"contrasts names '{name}'"):
            lm("y ~ x", d, contrasts={name: "sum"})
