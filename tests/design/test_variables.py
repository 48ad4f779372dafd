"""Fits with no table. Each is compared with the same fit to a table."""

# ruff: noqa: F841  (Formulas name variables that Python sees no use of.)

import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from lmpy import DataError, FormulaError, LmpyError, aov, datasets, lm, model_matrix, newey_west

CARS = datasets.load("mtcars").assign(gears=lambda cars: cars["gear"].astype(str))
mpg, wt, hp, gears = (CARS[name] for name in ("mpg", "wt", "hp", "gears"))


def same(fit, formula, data=CARS, **options):
    expected = lm(formula, data, **options)
    assert_allclose(fit.coef, expected.coef)
    assert_allclose(fit.vcov(), expected.vcov())


@pytest.mark.parametrize("kind", [list, tuple, np.array, pd.Series])
def test_vectors_of_each_kind(kind):
    y, x, g = kind(mpg), kind(wt), kind(gears)
    same(lm("log(y) ~ x * g"), "log(mpg) ~ wt * gears")


def test_locals_come_before_globals_and_after_env():
    wt = hp
    same(lm("mpg ~ wt"), "mpg ~ hp")
    same(lm("mpg ~ wt", env={"wt": CARS["qsec"]}), "mpg ~ qsec")


def test_comprehensions_and_inner_functions_see_the_function_around_them():
    wt = hp

    def inner():
        return lm("mpg ~ poly(wt, 2)")

    fits = [lm("mpg ~ poly(wt, k)") for k in [2]]
    fits += [*(lm("mpg ~ poly(wt, k)") for k in [2]), inner(), (lambda: lm("mpg ~ poly(wt, 2)"))()]
    for fit in fits:
        same(fit, "mpg ~ poly(hp, 2)")


def fit_later(wt):
    def between():
        return lambda formula: lm(formula)

    return between(), lambda: lm("mpg ~ wt", env={"mpg": mpg, "wt": wt})


class Study:
    @staticmethod
    def fits(wt):
        return (lm(formula) for formula in ["mpg ~ wt"])


def test_a_global_does_not_stand_in_for_a_variable_of_a_function_that_has_returned():
    fit, with_env = fit_later(hp)
    for call in (lambda: fit("mpg ~ wt"), lambda: fit("mpg ~ log(wt)"), lambda: next(Study.fits(hp))):
        with pytest.raises(FormulaError, match=r"'mpg' may be a variable of an outer function.*env={'mpg': mpg}"):
            call()
    same(with_env(), "mpg ~ hp")


@pytest.mark.parametrize(
    "cells",
    [
        ["{make}fit = make()", "{make}"],
        ["def timed(f):\n    return lambda: f()\n@timed\n{make}fit = make()"],
        ["{make}fit = make()\ndel make"],
        ["fit = (lambda y: lambda: lm('y ~ x'))(5 * x)"],
        ["fit, = [lambda: lm('y ~ x') for y in [5 * x]]"],
    ],
    ids=["a cell is run again", "a decorator", "deleted", "a lambda", "a comprehension"],
)
def test_no_global_is_taken_however_the_outer_function_was_made(cells):
    space = {"lm": lm, "x": wt, "y": mpg}
    for cell in cells:
        exec(cell.format(make="def make():\n    y = 5 * x\n    return lambda: lm('y ~ x')\n"), space)
    with pytest.raises(FormulaError, match="outer function"):
        space["fit"]()


def fit_x():
    return lm("mpg ~ x")


def test_the_variables_of_other_functions_are_not_seen():
    x = wt
    with pytest.raises(FormulaError, match="no variable named 'x'"):
        fit_x()


def test_a_notebook():
    cell = {"lm": lm, "a": mpg, "b": wt}
    exec("fits = [lm('a ~ b') for _ in 'a']", cell)
    same(cell["fits"][0], "mpg ~ wt")


def test_matrices_and_constants():
    X, knots = CARS[["wt", "hp"]].to_numpy(), [2.5, 3.5]
    same(lm("mpg ~ X"), "mpg ~ wt + hp")
    fit = lm("mpg ~ bs(wt, knots = knots)")
    knots[0] = 3
    expected = lm("mpg ~ bs(wt, knots = c(2.5, 3.5))", CARS)
    assert_allclose(fit.predict({"wt": [2, 3]}), expected.predict({"wt": [2, 3]}))


def test_aov_and_model_matrix():
    y, subject, time = [1, 2, 4, 7, 2, 5], list("aabbcc"), ["early", "late"] * 3
    expected = aov("y ~ time + Error(subject)", {"y": y, "subject": subject, "time": time}).summary().table
    assert aov("y ~ time + Error(subject)").summary().table.equals(expected)
    assert aov("y ~ time").update(". ~ . + Error(subject)").summary().table.equals(expected)
    assert model_matrix("~ wt * gears").equals(model_matrix("~ wt * gears", CARS))


def test_row_options_and_clusters():
    options = {"weights": "1/hp", "subset": "wt > 2", "cluster": "gears"}
    same(lm("mpg ~ wt", **options), "mpg ~ wt", **options)
    same(lm("mpg ~ wt").update(**options), "mpg ~ wt", **options)
    same(lm("mpg ~ wt", cluster="CARS$cyl"), "mpg ~ wt", cluster="cyl")
    same(lm("mpg ~ wt | gears", weights=hp), "mpg ~ wt | gears", weights="hp")
    for name in ("gears", "CARS$gear"):
        assert_allclose(lm("mpg ~ wt").vcov(cluster=name), lm("mpg ~ wt", CARS).vcov(cluster="gears"))
    with pytest.raises(DataError, match=r"no variable named 'gaers'. Did you mean 'gears'"):
        lm("mpg ~ wt").vcov(cluster="gaers")
    train = np.arange(1, 20)
    with pytest.raises(FormulaError, match="subset=train, without quotes"):
        lm("mpg ~ wt", subset="train")


def test_refits_find_new_variables():
    fit, expected, k = lm("mpg ~ wt"), lm("mpg ~ wt", CARS), 2
    same(fit.update(". ~ . + poly(hp, k) + CARS$qsec"), "mpg ~ wt + poly(hp, 2) + qsec")
    same(fit.update(data=CARS[:20]), "mpg ~ wt", CARS[:20])
    assert fit.add1("~ . + hp + gears").table.equals(expected.add1("~ . + hp + gears").table)
    assert fit.step("~ . + hp + gears").formula == expected.step("~ . + hp + gears").formula


def test_a_refit_refuses_a_variable_that_may_not_line_up():
    y, short, backwards = mpg.to_numpy().copy(), [1, 2, 3], hp[::-1]
    fit = lm("y ~ wt")
    with pytest.raises(DataError, match="short has 3"):
        fit.update(". ~ . + short")
    with pytest.raises(DataError, match="different indexes"):
        fit.update(". ~ . + backwards")
    y.sort()
    same(fit.update(". ~ log(wt)"), "mpg ~ log(wt)")
    with pytest.raises(DataError, match="'y' is not as it was"):
        fit.update(". ~ . + hp")


def test_a_fit_keeps_only_copies():
    def make():
        x, other = wt.to_numpy().copy(), np.zeros(32)
        d = CARS.copy()
        return lm("d$mpg ~ x"), [weakref.ref(each) for each in (x, other, d)]

    fit, references = make()
    gc.collect()
    assert [each() for each in references] == [None] * 3
    same(pickle.loads(pickle.dumps(fit)).update(), "mpg ~ wt")


@pytest.mark.parametrize("library", ["pandas", "dict", "polars", "pyarrow"])
def test_columns_of_a_table(library):
    d = {"y": list(mpg), "the weight": list(wt), "g": list(gears)}
    if library != "dict":
        module = pytest.importorskip(library)
        d = module.table(d) if library == "pyarrow" else module.DataFrame(d)
    fit = lm("d$y ~ d$`the weight` + d[['g']]")
    same(fit, "mpg ~ wt + gears")
    assert list(fit.coef.index) == ["(Intercept)", "d$`the weight`", 'd[["g"]]4', 'd[["g"]]5']
    same(lm("mpg ~ e$g", CARS.reset_index(drop=True), env={"e": d}), "mpg ~ gears")


def test_means_and_hypotheses_of_table_columns():
    fit, expected = lm("CARS$mpg ~ CARS$wt * CARS$gears"), lm("mpg ~ wt * gears", CARS)
    assert_allclose(fit.emmeans("CARS$gears").table["emmean"], expected.emmeans("gears").table["emmean"])
    assert_allclose(fit.emtrends("CARS$gears", "CARS$wt").table["SE"], expected.emtrends("gears", "wt").table["SE"])
    assert_allclose(fit.linear_hypothesis("CARS$wt = 1").table, expected.linear_hypothesis("wt = 1").table)


def test_predicting_from_a_table_column_is_refused():
    with pytest.raises(FormulaError, match=r"no values for new rows. Fit with data=CARS"):
        lm("mpg ~ log(CARS$wt)").predict(CARS)
    with pytest.raises(FormulaError, match="Compute it as a column"):
        lm("mpg ~ d$wt", CARS, env={"d": CARS}).predict(CARS)
    with pytest.raises(FormulaError, match="no column named 'wt'"):
        lm("mpg ~ wt").predict({"x": wt})


def test_indexes_must_agree():
    d = CARS[::-1]
    x = d["wt"]
    for formula in ("mpg ~ x", "mpg ~ log(d$wt)"):
        with pytest.raises(DataError, match="different indexes"):
            lm(formula)
        with pytest.raises(DataError, match="different indexes"):
            lm(formula, CARS, env={"x": x, "d": d})


def test_with_data_the_caller_is_not_searched():
    x = wt
    with pytest.raises(FormulaError, match=r"You have a variable named 'x'.*env=\{'x': x\}"):
        lm("mpg ~ x", CARS)
    with pytest.raises(FormulaError, match=r"env=\{'x': x\}"):
        lm("mpg ~ wt", CARS).update(". ~ . + x")
    with pytest.raises(FormulaError, match="name the column alone, as wt"):
        lm("mpg ~ CARS$wt", CARS)


class Untouchable:
    def __getattr__(self, name):
        raise AssertionError(f"{name} was read")

    def __call__(self, *arguments):
        raise AssertionError("it was called")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("mpg ~ thing", "of type Untouchable"),
        ("mpg ~ thing$x", "No attribute is ever read"),
        ("mpg ~ thing.x", "a formula reads none"),
        ("mpg ~ thing(wt)", "no function named 'thing'"),
        ("mpg ~ CARS.wt", r"Write CARS\$wt"),
        ("mpg ~ CARS['wt']", r"write CARS\$wt"),
        ("mpg ~ CARS$shape", "CARS has no column named 'shape'"),
        ("mpg ~ .", "Pass one as data="),
        ("mpg ~ short", "mpg has 32, short has 2"),
        ("mpg ~ I(wt * short)", "length"),
        ("mpg = wt + hp", r"Write 'mpg ~ wt \+ hp'"),
    ],
)
def test_mistakes(formula, message):
    thing, short = Untouchable(), [1, 2]
    with pytest.raises(LmpyError, match=message):
        lm(formula)


@pytest.mark.parametrize("name", ["Weight (lb)", "Length (in)", "Rate (%)", "Cost ($)", "body mass", "km/h", "log(w)"])
def test_a_column_that_needs_backticks(name):
    for formula in (f"y ~ {name}", f"log({name}) ~ y"):
        with pytest.raises(FormulaError) as error:
            lm(formula, {"y": mpg, name: wt})
        assert f"write `{name}`" in str(error.value)


def test_a_summary_of_a_table_column_is_kept_for_predicting():
    expected = lm("mpg ~ I(wt - mean(wt))", CARS).predict({"wt": [3]})
    assert_allclose(lm("mpg ~ I(wt - mean(CARS$wt))").predict({"wt": [3]}), expected)


def test_a_name_reused_for_something_else_does_not_stop_a_refit():
    x = wt
    fit = lm("mpg ~ x")
    for x in (np.linspace(0, 1, 5), [[1], [2, 3]], "text"):  # noqa: B007
        same(fit.update(". ~ . + I(x^2) + hp"), "mpg ~ wt + I(wt^2) + hp")


def test_the_time_of_newey_west():
    when = np.arange(32)[::-1] * 2
    vcov = newey_west(4, time="when")
    same(lm("mpg ~ wt", vcov=vcov), "mpg ~ wt", CARS.assign(when=when), vcov=vcov)
    assert_allclose(lm("mpg ~ wt").vcov(vcov), lm("mpg ~ wt", CARS.assign(when=when)).vcov(vcov))
