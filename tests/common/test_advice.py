"""The advice in a message gives the right answer when it is followed: these tests run the code that it shows."""

import inspect
import re
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lmpy
from lmpy import LmpyError, LmpyWarning, aov, biglm, lm

pytestmark = pytest.mark.filterwarnings("error::lmpy.LmpyWarning")


@pytest.fixture
def d():
    """Twelve units, each seen at ten times, in order of time."""
    rng = np.random.default_rng(1)
    d = pd.DataFrame({"id": np.arange(120) % 12, "t": np.arange(120) // 12, "g": rng.choice(list("pqr"), 120)})
    d["x"] = rng.normal(size=120)
    d["y"] = d["x"] + rng.normal(size=12)[d["id"]] + rng.normal(size=120)
    return d.assign(site=d["id"] % 3 + 1)


def advised(call, pattern):
    """Return the piece of the call's error that the pattern's group picks out."""
    with pytest.raises(LmpyError) as error:
        call()
    found = re.search(pattern, str(error.value))
    assert found, str(error.value)
    return found[1]


def assert_same(got, want):
    assert got.df_residual == want.df_residual
    assert_allclose(got.fitted, want.fitted)


@pytest.mark.parametrize("in_env", [False, True])
@pytest.mark.parametrize("kind", [np.array, list, pd.Series])
@pytest.mark.parametrize("door", ["lm", "aov", "update"])
def test_positions_in_a_quoted_subset(d, door, kind, in_env):
    train = kind(range(60, 100))
    fit = {"lm": partial(lm, "y ~ x", d), "aov": partial(aov, "y ~ x", d), "update": lm("y ~ x", d).update}[door]
    options = {"env": {"train": train}} if in_env else {}
    code = advised(lambda: fit(subset="train", **options), r"fit these rows, pass subset=(\w+),")
    assert_same(fit(subset=eval(code)), lm("y ~ x", d.iloc[60:100]))


@pytest.mark.parametrize("subset", ["-test", "-(test)", "-c(test)", "-test[1:2]", "-split$test"])
def test_positions_to_leave_out(d, subset):
    env = {"test": [3, 7], "split": {"test": [3, 7]}}
    code = advised(lambda: lm("y ~ x", d, subset=subset, env=env), r"leave them out, pass subset=(.*), for n rows")
    assert_same(lm("y ~ x", d, subset=eval(code, {"np": np, "n": len(d), **env})), lm("y ~ x", d.drop([3, 7])))


def test_a_quoted_subset_still_takes_masks_labels_and_counts(d):
    env = {"keep": d["t"] < 5, "times": [0, 1, 2, 3, 4], "n": 60, "train": np.arange(60)}
    for subset in ("keep", "t %in% times", "1:n", "train + 1"):
        assert_same(lm("y ~ x", d, subset=subset, env=env), lm("y ~ x", d[:60]))


@pytest.mark.parametrize("term", ["lag(x)", "l(x, 1)", "lead(x)", "diff(x)", "d(x)", "I(diff(x) / x)", "np.diff(x)"])
def test_lags_and_differences_stay_within_units(d, term):
    code = advised(lambda: lm(f"y ~ {term} | id", d), r"several units write (\S+), and")
    x = d["x"].to_numpy().reshape(10, 12)
    gap = np.full((1, 12), np.nan)
    before = np.vstack([gap, x[:-1]])
    want = np.vstack([x[1:], gap]) if "lead" in term else before if term[0] == "l" else x - before
    assert_allclose(eval(code, {"data": d}), want.ravel())


@pytest.mark.parametrize(
    ("group", "dummies"),
    [("id", "factor(id)"), ("site/g", "factor(site) * g"), ("site:g", "factor(site) * g")],
)
def test_fixed_effects_in_place_of_random_ones(d, group, dummies):
    bar = advised(lambda: lm(f"y ~ x + (1 | {group})", d), r"end the formula with (\| \S+)\.")
    assert_same(lm(f"y ~ x {bar}", d), lm(f"y ~ x + {dummies}", d))


def test_a_division_is_not_offered_for_nested_groups(d):
    assert "factor(" not in advised(lambda: lm("y ~ x + (1 | site/id)", d), "(.*)")


def test_a_slope_in_each_group_keeps_the_group_s_intercept(d):
    slopes = advised(lambda: lm("y ~ 1 | id[x]", d), r"put (\S+) before the \|, and id alone after it")
    assert_same(lm(f"y ~ {slopes} | id", d), lm("y ~ x * factor(id)", d))


def test_numbered_subjects_as_ordinary_terms(d):
    d = d.assign(subject=d["id"], treatment=d["t"].map("t{}".format))
    fit = aov("y ~ treatment + Error(factor(subject))", d)
    formula = advised(lambda: lmpy.shapiro_test(fit), "as in '(.*)'")
    assert lm(formula, d).df_residual == (12 - 1) * (10 - 1)


def test_dummies_in_place_of_the_bar(d):
    dummies = advised(lambda: aov("y ~ x | site:t", d), r"write (\+ \S+) in place")
    assert_same(aov(f"y ~ x {dummies}", d), lm("y ~ x | site:t", d))


def test_classical_intervals_from_a_clustered_fit(d):
    fit = lm("y ~ x | id", d, cluster="id")
    code = advised(lambda: fit.predict(d[:3], interval="confidence"), r"predict from (.*)\.")
    want = lm("y ~ x + factor(id)", d).predict(d[:3], interval="confidence")
    assert_allclose(eval(code).predict(d[:3], interval="confidence"), want)


def test_residuals_as_a_column_line_up_though_rows_were_dropped(d):
    data = d.assign(x=d["x"].mask(d.index % 7 == 0))[::-1].copy()
    fit = lm("y ~ x", data)
    exec(advised(lambda: lm("resid(fit) ~ t", data), r"as in (.*)\."))
    assert_allclose(data["e"], data["y"] - fit.coef.iloc[0] - fit.coef["x"] * data["x"])


def test_a_reference_level_for_an_ordered_factor(d):
    d["x"] = pd.Categorical(d["g"], ordered=True)
    call = advised(lambda: lm("y ~ relevel(x, 'q')", d), r"Write (.*)\.").replace("...", "'q'")
    assert lm(f"y ~ {call}", d).coef.iloc[0] == pytest.approx(d["y"][d["g"] == "q"].mean())


def test_a_spreadsheet_s_dates(d):
    d["days"] = 45292 + d["t"]  # The first of January 2024.
    with pytest.warns(LmpyWarning, match="spreadsheet") as caught:
        lm("y ~ as.Date(days)", d)
    term = re.search(r"dates, write (.*?)\. If", str(caught[0].message))[1]
    assert_allclose(lm(f"y ~ {term}", d).coef, lm("y ~ day", d.assign(day=19723 + d["t"])).coef)


@pytest.mark.parametrize("term", ["i(g)", "s(x)", "lo(x)", "lag(x)", "q(x)", "strata(g)"])
def test_another_function_is_not_offered_as_a_spelling(d, term):
    assert "Did you mean" not in advised(lambda: lm(f"y ~ {term}", d), "(.*)")


@pytest.mark.parametrize(("adjust", "offered"), [("duncan", None), ("dunet", "dunnett"), ("tuckey", "tukey")])
def test_only_a_close_name_is_offered(d, adjust, offered):
    message = advised(lambda: lm("y ~ g", d).emmeans("g").pairs(adjust=adjust), "(.*)")
    assert f"Did you mean '{offered}'" in message if offered else "Did you mean" not in message


@pytest.mark.parametrize("door", [lm, biglm])
@pytest.mark.parametrize("term", ["cut(x, 3)", "cut(x, c(-5, 0, 5))", "cut(x, c(-5, 0, 5), labels = FALSE)"])
def test_a_new_value_outside_the_bins(d, door, term):
    fit = door(f"y ~ {term}", d)
    assert np.isnan(fit.predict({"x": [0.5, np.nan]})).tolist() == [False, True]
    with pytest.warns(LmpyWarning, match="no bin"):
        assert np.isnan(fit.predict({"x": [0.5, 9]})).tolist() == [False, True]


def test_a_fitted_value_on_the_open_end_of_the_bins(d):
    with pytest.warns(LmpyWarning, match=r"no bin.*c\(-Inf, 0, 10, Inf\)"):
        assert lm("y ~ cut(t, c(0, 5, 10))", d).nobs == 108
    assert lm("y ~ cut(t, c(-Inf, 0, 10, Inf))", d).nobs == 120


def public_functions():
    exported = [getattr(lmpy, name) for name in lmpy.__all__]
    methods = [each for kind in filter(inspect.isclass, exported) for _, each in inspect.getmembers(kind)]
    members = [*exported, *methods, lmpy.datasets.names, lmpy.datasets.load, lmpy.datasets.describe]
    return [f for f in filter(inspect.isfunction, members) if f.__module__.startswith("lmpy") and f.__name__[0] != "_"]


def test_every_public_function_refuses_surplus_arguments():
    functions = set(public_functions())
    assert {lmpy.bptest, lmpy.datasets.load, lmpy.LinearModel.summary} <= functions
    for function in functions:
        with pytest.raises(LmpyError, match="no option named 'nonsense'"):
            function(nonsense=1)
        if not any(p.kind is p.VAR_POSITIONAL for p in inspect.signature(function).parameters.values()):
            with pytest.raises(LmpyError, match="too many arguments"):
                function(*[None] * 30)


def test_the_error_names_the_options(d):
    fit = lm("y ~ x", d)
    with pytest.raises(LmpyError, match=r"takes fit by position, and these only by name: .*studentize="):
        lmpy.bptest(fit, "~ t")
    with pytest.raises(LmpyError, match="given data twice"):
        lm("y ~ x", d, data=d)
