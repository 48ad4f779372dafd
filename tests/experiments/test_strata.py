"""aov: R's print-outs, the strata against dense projections, the departures from R, and the refusals."""

import json
import pickle
import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import lmpy
from lmpy import FormulaError, LinearModel, LmpyError, LmpyWarning, aov, lm
from tests.support import peak_mb

# What R's print(aov(formula, data)) and summary() show for `study()`, with y missing in some rows.
PRINTED = [json.loads(line) for line in (Path(__file__).parents[1] / "data/aov.jsonl").read_text("utf-8").splitlines()]
ERRORS = [
    *["s", "s/a", "s/(a * b)", "block/s/a", "s + a", "s * a * b", "s + block", "s:a", "s + item"],
    *["s/t", "s/t + b", "s/(t * b)", "s/poly(t, 2)", "s:t"],
]
quiet = pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")
strict = pytest.mark.filterwarnings("error")


def study(subjects=8):
    s, a, b = np.indices((subjects, 3, 2)).reshape(3, -1)
    i = np.arange(len(s))
    codes = {"s": s, "a": a, "b": b, "g": s % 2, "block": s // 4, "item": i * i % 7}
    data = pd.DataFrame({name: [f"{name}{code}" for code in each] for name, each in codes.items()})
    numbers = {"y": 10 + 3 * np.sin(i * i) + 2 * np.cos(s * s) + a, "z": np.cos(i**3), "x": np.sin(7.0 * i)}
    return data.assign(id=s + 1, t=a * a + 1.0, w=1.0 + i % 5, **numbers)


def one_trial(subjects=8):
    return study(subjects).query("b == 'b0'")


def table(formula, data, **options):
    return aov(formula, data, **options).summary().table


@quiet
@pytest.mark.parametrize("case", PRINTED, ids=lambda case: case["formula"])
def test_prints_as_r_does(case):
    data = study()
    data.loc[case["missing"], "y"] = np.nan
    fit = aov(case["formula"], data)
    for got, want in ((fit, case["fit"]), (fit.summary(), case["summary"])):
        assert re.sub("[‘’]", "'", repr(got)) == re.sub("[‘’]", "'", want).replace(", data = d)", ")")


@quiet
@pytest.mark.parametrize("seed", range(3 * len(ERRORS)))
def test_strata_are_the_dense_projections_and_add_up(seed):
    rng, error = np.random.default_rng(seed), ERRORS[seed % len(ERRORS)]
    data = study(int(rng.integers(5, 10))).sample(frac=rng.choice([1, 0.9, 0.6]), random_state=seed)
    data["y"], data["w"] = rng.normal(size=len(data)), rng.choice([0, 0.5, 1, 7], len(data)) if seed % 2 else 1.0
    fixed = rng.choice(["t * g + x", "t * b"] if re.search(r"\bt\b", error) else ["g * a * b", "x + a", "1"])
    fit = aov(f"y ~ {fixed} + Error({error})", data, weights="w", offset="z")
    got, used = fit.summary().table, data[data.w > 0]
    total = lm("y ~ 1", data, weights="w", offset="z")
    assert got["Df"].sum() == total.df_residual
    assert_allclose(got["Sum Sq"].sum(), total.deviance)

    labels = lm(f"y ~ {error}", used).term_labels
    for count, name in enumerate([*labels, "Within"], 1):
        smaller = total
        total = lm(f"y ~ {' + '.join(labels[:count])}", used, weights="w", offset="z")
        left = (0, 0.0) if name == "Within" else (total.df_residual, total.deviance)
        own = got[got.index.get_level_values("stratum") == name]
        assert own["Df"].sum() == smaller.df_residual - left[0]
        assert_allclose(own["Sum Sq"].sum(), smaller.deviance - left[1], atol=1e-9)
    if "Within" in got.index:  # It is what lm tests after the error terms.
        after = lm(f"y ~ {error} + {fixed}", used, weights="w", offset="z")
        assert_allclose(got["Sum Sq"].get(("Within", "Residuals"), 0.0), after.deviance, atol=1e-9)


def test_without_error_it_is_a_linear_model():
    fit, plain = aov("y ~ g * a", study(), weights="w"), lm("y ~ g * a", study(), weights="w")
    assert isinstance(fit, LinearModel)
    assert fit.coef.equals(plain.coef)
    assert_allclose(fit.summary().table, plain.anova().table)
    assert fit.update(". ~ . - g:a").call == "aov(formula = y ~ g + a, weights = w)"
    robust = fit.update(vcov="HC3")
    for summary in (lambda: fit.summary("HC3"), robust.summary):
        with pytest.raises(LmpyError, match=r"anova\(type=2\)"):
            summary()
    assert_allclose(robust.summary("iid").table, plain.anova().table)


@strict
@pytest.mark.parametrize(("fixed", "error"), [("a", "id/a"), ("a", "I(id + 1)/a"), ("factor(t)", "id/t")])
def test_a_number_only_in_error_is_a_factor(fixed, error):
    assert_allclose(table(f"y ~ {fixed} + Error({error})", study()), table("y ~ a + Error(s/a)", study()))


@strict
def test_a_number_that_is_also_fixed_is_a_slope():
    with pytest.warns(LmpyWarning, match=r"factor\(t\)"):
        got = table("y ~ t + Error(s/t)", study())
    assert got.loc["s:t", "Df"].tolist() == [1, 7]
    assert_allclose(table("y ~ t + Error(s/I(t))", study()), got)
    assert_allclose(table("y ~ t + Error(s/I(t))", study().eval("t = t + 1.7e9")), got, rtol=1e-5)


@pytest.mark.parametrize("error", ["s", "s/(a * b)", "block/s/a"])
def test_incomplete_subjects_are_named(error):
    with pytest.warns(LmpyWarning, match=r"s are incomplete.*: '(block0:)?s0', '(block0:)?s3'\. So a falls in more"):
        aov(f"y ~ a * b + Error({error})", study().drop([0, 1, 20, 21]))


def test_missing_days_and_uneven_weights_also_split_a_term():
    with pytest.warns(LmpyWarning, match=r"'s0'\. So t falls"):
        aov("y ~ t + Error(s)", one_trial()[1:])
    with pytest.warns(LmpyWarning, match="With these weights a falls"):
        aov("y ~ a + Error(s)", one_trial(), weights="w")


@strict
def test_what_is_so_by_design_raises_no_alarm():
    data = one_trial()
    assert_allclose(table("y ~ a + Error(s + block + id)", data), table("y ~ a + Error(s)", data))
    assert table("y ~ x + a + Error(s)", data).index.get_level_values("term").tolist().count("x") == 2
    in_pairs = one_trial(6).query("id % 3 != (t - 1) ** 0.5")
    assert table("y ~ a + Error(s)", in_pairs)["Df"].tolist() == [2, 3, 2, 4]


@strict
def test_unequal_groups_are_sequential():
    fit = aov("y ~ g * a + Error(s/a)", study(7))
    for tests in (fit.summary, fit.anova, fit.sphericity, lambda: lmpy.effect_sizes(fit)):
        with pytest.warns(LmpyWarning, match="sequential"):
            tests()
    for kind in (2, 3):
        fit.anova(kind), fit.sphericity(kind), lmpy.effect_sizes(fit, kind)


def test_a_stratum_without_variation_is_flagged():
    with pytest.warns(LmpyWarning, match="perfect in the stratum s"):
        table("y ~ g + a + Error(s)", one_trial().assign(y=lambda data: data.groupby("s").y.rank()))


@quiet
def test_units_change_no_test():
    formula = "y ~ x * g + a + Error(s)"
    for change in ("x = x * 1e-9", "x = x + 1e9", "y = y * 1e-200", "y = y + 1e7"):
        assert_allclose(table(formula, study().eval(change))["F value"], table(formula, study())["F value"], rtol=1e-4)


@quiet
def test_a_timestamp_stays_in_its_stratum():
    got = table("y ~ I(t + 1.7e9) + Error(s)", study(5000))
    assert got["Df"].tolist() == [4999, 1, 24999]


@quiet
def test_rows_are_chosen_as_in_lm():
    data, formula = study(), "y ~ a + Error(s/a)"
    want = table(formula, data[6:])
    assert_frame_equal(table(formula, data, subset="id > 1"), want)
    assert_frame_equal(table(formula, data.assign(s=data.s.where(data.id > 1))), want)
    assert_frame_equal(table(formula, data, weights="1 * (id > 1)"), want)
    assert_frame_equal(table("y ~ a + offset(z) + Error(s/a)", data), table("I(y - z) ~ a + Error(s/a)", data))
    both = table("cbind(y, z) ~ a + Error(s/a)", data)
    assert_frame_equal(both.xs("z", level="response"), table("z ~ a + Error(s/a)", data))


@quiet
def test_update_keeps_adds_and_removes_error():
    data = study()
    fit = aov("y ~ a + Error(s/a)", data, subset="id > 2")
    assert_frame_equal(fit.update(". ~ . + b").summary().table, table("y ~ a + b + Error(s/a)", data[12:]))
    plain = fit.update(". ~ . - Error(s/a)")
    assert plain.df_residual == 33
    assert plain.update(". ~ . + Error(block)").formula == "y ~ a + Error(block)"
    assert repr(pickle.loads(pickle.dumps(fit)).update()) == repr(fit)


def test_means_and_sphericity_agree_with_the_table():
    """With two levels, F is the square of a contrast's t, and there is nothing to correct."""
    fit = aov("y ~ g * b + Error(s/b)", study().query("a == 'a0'"))
    tests = fit.summary().table.droplevel("stratum")["Pr(>F)"]
    for term in ("g", "b"):
        assert_allclose(fit.emmeans(term).pairs().table["p.value"], tests[term])
    assert_allclose(fit.sphericity().table["Pr(>F[GG])"], tests[["b", "g:b"]])
    slopes = aov("y ~ g * t + Error(s/I(t))", study())
    want = slopes.summary().table.loc[("s:I(t)", "g:t"), "Pr(>F)"]
    assert_allclose(slopes.emtrends("g", var="t").pairs().table["p.value"], want)


def test_other_doors_point_to_aov():
    data, formula = study(), "y ~ x + Error(s)"
    fit = lm("y ~ x", data)
    for door in (lm, lmpy.biglm, lmpy.model_matrix, lmpy.local_lm):
        with pytest.raises(FormulaError, match=r"lmpy\.aov"):
            door(formula, data)
    for door in (fit.update, fit.add1, fit.step):
        with pytest.raises(FormulaError, match=r"lmpy\.aov"):
            door(formula)


@pytest.mark.parametrize(
    "error", ["a:Error(s)", "Error(s) + Error(b)", "Error()", "Error(s, b)", "Error(1)", "Error(.)", "Error(s - 1)"]
)
def test_a_malformed_error_is_refused(error):
    with pytest.raises(FormulaError, match=r"Error\(\)"):
        aov(f"y ~ a + {error}", study())


def test_what_needs_one_residual_is_refused():
    fit = aov("y ~ a + Error(s/a)", study())
    for name in (name for name in dir(LinearModel) if name[0] != "_" and name not in dir(fit)):
        with pytest.raises(LmpyError, match=rf"has no {name}, .*(summary\(\)|emmeans\(\)|fit lm)"):
            getattr(fit, name)
        assert not hasattr(fit, name)
    for option in ({"vcov": "HC1"}, {"cluster": "s"}):
        with pytest.raises(LmpyError, match=r"Error\(\) alone"):
            fit.update(**option)


@pytest.mark.parametrize("error", ["s/(a * b)", "block/s/a", "s * a * b"])
def test_memory_grows_with_the_rows(error):
    data = study(3000).sample(frac=0.95, random_state=1)
    with warnings.catch_warnings(action="ignore", category=LmpyWarning):
        assert peak_mb(lambda: aov(f"y ~ g * a * b + Error({error})", data)) < 25  # A dense error model is 1,600.
