"""Several fits in one table."""

import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from lmpy import LmpyError, biglm, datasets, lm, lm_fit, model_table, newey_west

from ..support import errors_of, simulated

DATA = simulated(rows=120)
CARS = datasets.load("mtcars")
FIT = lm("mpg ~ wt + hp", CARS)
BREAKS = lm("breaks ~ wool * tension", datasets.load("warpbreaks"))


def test_fits_side_by_side():
    moore = datasets.load("moore")
    small, large = lm("conformity ~ partner.status", moore), lm("conformity ~ partner.status * fscore", moore)
    table = model_table(small, large, names=["A", "B"], vcov=[None, "HC3"])
    assert_allclose(table.estimates, pd.DataFrame({"A": small.coef, "B": large.coef}).loc[large.coef.index])
    assert_allclose(table.std_errors["A"][:2], errors_of(small))
    assert_allclose(table.p_values["B"], large.summary("HC3").coefficients["Pr(>|t|)"])
    assert f"{small.coef.iloc[1]:.3f}**" in str(table)
    assert "Standard errors: heteroskedasticity-consistent (HC3), for B" in str(table)


def test_an_interaction_is_one_row_of_a_table_in_either_order():
    assert len(model_table(lm("y ~ x * z", DATA), lm("y ~ z * x", DATA)).estimates) == 4
    estimates = model_table(lm("y ~ a * s", DATA), lm("y ~ s * a", DATA)).estimates
    assert_allclose(estimates["(1)"], estimates["(2)"])


def test_colons_in_levels_do_not_merge_rows_of_a_table():
    fit = lm("y ~ factor(t)", DATA.assign(t=["08:00:00", "09:15:30", "09:30:15"] * 40))
    assert list(model_table(fit).estimates.index) == list(fit.coef.index)


def shown(*fits, **options):
    return [label for label in model_table(*fits, statistics=[], **options).cells.index[1:] if label]


def test_keep_and_drop_take_coefficients_and_terms():
    assert shown(BREAKS, keep=["tension", "woolB"]) == ["tensionM", "tensionH", "woolB"]
    assert shown(BREAKS, drop=["tension:wool", "(Intercept)"]) == ["woolB", "tensionM", "tensionH"]
    assert shown(BREAKS, keep=["tensionH", "tension"], drop="tensionM") == ["tensionH"]
    assert shown(FIT, lm("mpg ~ hp * wt", CARS), lm("mpg ~ wt * hp", CARS), keep="wt:hp") == ["hp:wt"]
    assert shown(lm_fit(CARS[["wt", "hp"]], CARS["mpg"]), keep="hp") == ["hp"]
    assert_allclose(model_table(FIT, keep=["hp", "wt"]).estimates["(1)"], FIT.coef[["hp", "wt"]])


def test_labels_reach_levels_and_interactions():
    labels = {"wool": "Wool", "tension": "Tension", "tensionH": "High", "(Intercept)": "Constant"}
    expected = ["Constant", "Wool B", "Tension M", "High", "Wool B × Tension M", "Wool B × Tension H"]
    assert shown(BREAKS, labels=labels) == expected
    assert shown(BREAKS, keep="wool:tension", labels={"wool:tension": "Both"}) == ["Both B × M", "Both B × H"]
    cells = model_table(lm("mpg ~ wt | cyl", CARS), labels={"mpg": "Miles", "cyl": "Engine"}).cells["(1)"]
    assert (cells["Response"], cells["Engine fixed effects"]) == ("Miles", "Yes")


def test_each_label_of_an_interaction_is_on_its_own_coefficient():
    fit = lm("mpg ~ 0 + factor(am):factor(cyl)", CARS)
    cells = model_table(fit, labels={"factor(am)": "Manual", "factor(cyl)": "Engine"}, stars=False).cells["(1)"]
    for (am, cyl), mean in CARS.groupby(["am", "cyl"])["mpg"].mean().items():
        assert float(cells[f"Manual {am:g} × Engine {cyl:g}"]) == pytest.approx(mean, abs=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": ["wt", "hpp"]}, "keep has 'hpp'.*Did you mean 'hp'"),
        ({"drop": "Intercept"}, r"drop has 'Intercept'.*Did you mean '\(Intercept\)'"),
        ({"keep": "zzz"}, "The terms are .*'wt', 'hp'"),
        ({"labels": {"mgp": "Miles"}}, "Did you mean 'mpg'"),
        ({"labels": {"wt": None}}, "labels must map names to text"),
        ({"statistics": ["nobs", "r_squared"]}, "Did you mean 'r.squared'"),
        ({"stars": [10, 5]}, "stars must be"),
        ({"stars": [0.05, 0.05]}, "different p-values"),
        ({"level": 0.9}, "conf_int=True"),
        ({"label": "tab:a"}, "needs caption"),
        ({"label": r"a}\b", "caption": "A"}, "label must be"),
        ({"vcov": ["HC1", "HC3"]}, "an entry for each fit"),
    ],
)
def test_mistakes_are_refused(options, message):
    with pytest.raises(LmpyError, match=message):
        model_table(FIT, **options)


def test_a_dict_of_fits():
    small = biglm("mpg ~ wt", [CARS[:16], CARS[16:]])
    assert str(model_table({"A": small, 2020: FIT})) == str(model_table(small, FIT, names=["A", "2020"]))
    with pytest.raises(LmpyError, match="Leave out names"):
        model_table({"A": FIT}, names=["B"])
    with pytest.raises(LmpyError, match="one or more models"):
        model_table({})


def test_the_statistics_are_those_of_glance():
    fit = lm("mpg ~ wt + hp | cyl", CARS, weights="qsec", vcov="HC3")
    expected = fit.glance().iloc[0]
    assert_allclose(model_table(fit, statistics=expected.index).statistics["(1)"], expected)


def test_star_levels():
    table = model_table(FIT, stars=[0.01, 0.1, 1e-7])  # R's p-values are 2.6e-20, 1.1e-06 and 0.0015.
    assert table.cells["(1)"][["(Intercept)", "wt", "hp"]].tolist() == ["37.227***", "-3.878**", "-0.032**"]
    assert table.notes[0].endswith("*** p < 1e-07, ** p < 0.01, * p < 0.1")
    assert "*" not in str(model_table(FIT, stars=False))


def test_intervals_use_each_fits_covariance():
    table = model_table(FIT, FIT, conf_int=True, level=0.9, vcov=[None, "HC3"], keep="wt")
    assert table.cells.iloc[2, 0] == "[-4.953, -2.803]"  # R's confint(fit, level = 0.9).
    limits = table.conf_low.loc["wt", "(2)"], table.conf_high.loc["wt", "(2)"]
    assert_allclose(limits, FIT.confint(level=0.9, vcov="HC3").loc["wt"])
    assert table.notes[0].startswith("90% confidence intervals in brackets.")
    assert table.notes[1] == "Standard errors: classical, for (1)"


def test_a_note_about_some_fits_is_one_sentence():
    table = model_table(FIT, FIT.update(cluster="carb"))
    assert table.notes[-1].endswith("gives more reliable tests, for (2)")


@pytest.mark.parametrize("conf_int", [False, True])
@pytest.mark.parametrize("scale", [1e-12, 1e-10, 1e-9, 1, 300, 1e3, 1e4])
def test_an_estimate_and_its_error_are_in_one_notation(scale, conf_int):
    fit = lm("mpg ~ wt", CARS.assign(wt=CARS["wt"] * scale))
    cells = model_table(fit, keep="wt", stars=False, conf_int=conf_int).cells.iloc[1:3, 0]
    numbers = re.findall(r"[-+.\de]+", " ".join(cells))
    assert len({"e" in number for number in numbers}) == 1
    error = errors_of(fit)[1]
    expected = [fit.coef["wt"], *(fit.confint().loc["wt"] if conf_int else [error])]
    assert_allclose(np.array(numbers, float), expected, atol=error / 2)


def test_latex_has_minus_signs_raised_stars_and_a_column_break_at_each_point():
    table = model_table(FIT)
    assert r"wt & \(-\)3&.878\textsuperscript{***} \\" + "\n" + r" & (0&.633) \\" in table.to_latex()
    assert "rule" not in table.to_latex()
    rules = re.findall(r"\\(\w+rule|hline)", table.to_latex(booktabs=True))
    assert rules == [
        "toprule",
        *["midrule"] * 2,
        "bottomrule",
    ]
    assert r"\(-\)3&.9\text" in table.to_latex(1)
    assert r"\(\times\)10\textsuperscript{\(-\)6}" in model_table(lm("mpg ~ I(wt * 1e6)", CARS)).to_latex()


TEXT = r"[a] <b> 5% & $x_1$ \bad{ σ²"
WITH_TEXT = model_table({TEXT: FIT, "*": FIT}, labels={"wt": TEXT}, caption=TEXT, label="tab:a_b", vcov=["HC1", None])


def test_captions_and_labels_stay_text():
    assert str(WITH_TEXT).startswith(TEXT + "\n")
    assert "<b>" not in WITH_TEXT.to_html() + WITH_TEXT.to_markdown()
    assert r"\bad" not in WITH_TEXT.to_latex()
    assert r"}\label{tab:a_b}" in WITH_TEXT.to_latex()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles_without_a_package(tmp_path):
    body = WITH_TEXT.to_latex() + model_table(FIT, conf_int=True, digits=1).to_latex()
    (tmp_path / "a.tex").write_text(rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}", "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-draftmode", "a.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=120)
    assert run.returncode == 0, re.findall(rb"(?m)^!.*", run.stdout)


def test_any_covariance_alone_or_one_for_each_fit():
    kinds = ["HC4", newey_west(2), newey_west(3), 4 * FIT.vcov(), 4 * FIT.vcov().to_numpy(), None]
    table = model_table(*[FIT] * 6, vcov=kinds)
    for heading, kind in zip(table.std_errors, kinds):
        assert_allclose(table.std_errors[heading], np.sqrt(np.diag(FIT.vcov(kind))))
        assert_allclose(model_table(FIT, vcov=kind).std_errors["(1)"], table.std_errors[heading])
        assert any(heading in note for note in table.notes)
    assert_allclose(table.std_errors["(4)"], 2 * errors_of(FIT))
    assert_allclose(model_table(FIT, FIT, vcov=kinds[1]).std_errors["(2)"], table.std_errors["(2)"])
    with pytest.raises(LmpyError, match="covariance of one fit"):
        model_table(FIT, FIT, vcov=FIT.vcov())


def test_notes_give_a_times_unit_and_say_when_criteria_do_not_compare():
    airline = datasets.load("airline")
    plain, logged = (lm(f"{y} ~ date", airline) for y in ("passengers", "log(passengers)"))
    *_, unit, caution = model_table(plain, logged, statistics="AIC").notes
    assert "per second" in unit
    assert "AIC cannot be compared" in caution
    assert "compared" not in str(model_table(plain, plain.update(". ~ 1"), statistics="AIC"))


@pytest.mark.parametrize("digits", [0, 1, 3])
def test_r_squared_is_never_in_scientific_notation(digits):
    data = {"x": [-1, 0, 1, -1, 0, 1], "y": [1, -2, 1.001, 1, -2, 1], "id": [1, 1, 1, 2, 2, 2]}
    cells = model_table(lm("y ~ x | id", data), digits=digits).cells["(1)"]
    assert cells["R-squared"] == cells["Within R-squared"] == f"{0:.{digits}f}"


def test_a_note_names_the_shown_coefficients_that_depend_on_an_aliased_one():
    cars = CARS.assign(total=CARS["wt"] + CARS["hp"], zero=0)
    fits = FIT, lm("mpg ~ qsec + wt + hp + total + zero", cars)
    note = "In (2), the data do not determine {}: the values depend on the aliased 'total'."
    assert model_table(*fits).notes[2:] == (note.format("'wt', 'hp'"),)
    assert model_table(*fits, keep="wt", labels={"wt": "Weight"}).notes[2:] == (note.format("'Weight'"),)
    assert not model_table(*fits, keep="qsec").notes[2:]
    bare = lm_fit(cars[["wt", "hp", "total"]].assign(ones=1), cars["mpg"])
    assert model_table(FIT, bare).notes[2:] == (note.format("'wt', 'hp'"),)
