"""Identifiers that a float would merge give the same answers as the short numbers that they replace."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import lmpy
from lmpy import aov, biglm, lm, newey_west

pytestmark = pytest.mark.filterwarnings("ignore:k has fractional values")

rng = np.random.default_rng(1)
SHORT = pd.DataFrame({"k": np.repeat(np.arange(12), 4), "t": np.tile(np.arange(4), 12), "x": rng.normal(size=48)})
SHORT["y"] = SHORT.x + SHORT.k % 5 + rng.normal(size=48)
SHORT["g"] = list("abcd") * 12

START = pd.Timestamp("2024-01-01").as_unit("ns")
# The first of each is a value that a float holds, so a chunk of its rows does not look long.
KINDS = {
    "integers": lambda i: 10**17 + i,
    "unsigned": lambda i: 2**63 + i,
    "whole decimals": lambda i: Decimal(10**17 + 7 * i),
    "wide decimals": lambda i: Decimal(10**30 + i),
    "fractions": lambda i: Decimal("1234.5") + Decimal(i).scaleb(-15),
    "datetimes": lambda i: START + pd.Timedelta(10 * i, "ns"),
    "zoned": lambda i: START.tz_localize("Asia/Tokyo") + pd.Timedelta(10 * i, "ns"),
    "durations": lambda i: pd.Timedelta(5000, "D").as_unit("ns") + pd.Timedelta(i, "ns"),
}
HOLDERS = {
    "pandas": lambda table: table,
    "Arrow": lambda table: pa.Table.from_pandas(table, preserve_index=False),
    "polars": pl.from_pandas,
}


@pytest.fixture(params=KINDS)
def long(request):
    return SHORT.assign(k=[KINDS[request.param](i) for i in SHORT.k.tolist()])


@pytest.mark.parametrize("holder", HOLDERS)
def test_as_labels_in_a_fit(long, holder):
    table = HOLDERS[holder](long)
    for formula in ("y ~ x | k", "y ~ x + factor(k)", "y ~ x | k:I(t > 1)"):
        assert_allclose(lm(formula, table).fitted, lm(formula, SHORT).fitted)
    for options in ({"cluster": "k"}, {"vcov": newey_west(1, time="t", unit="k")}):
        assert_allclose(lm("y ~ x", table, **options).vcov(), lm("y ~ x", SHORT, **options).vcov())
    assert_allclose(lm("y ~ x", table).vcov(cluster="k"), lm("y ~ x", SHORT).vcov(cluster="k"))
    strata = "y ~ g + Error(factor(k))"
    assert str(aov(strata, table).summary()) == str(aov(strata, SHORT).summary())


@pytest.mark.parametrize("formula", ["y ~ x | k", "y ~ x + factor(k)"])
def test_new_rows_chunks_and_files(long, formula, tmp_path):
    expected = lm(formula, SHORT).fitted
    for fit in (lm(formula, long), biglm(formula, [long[30:], long[:4], long[4:30]])):
        fit.save(tmp_path / "fit.json")
        for each in (fit, lmpy.load(tmp_path / "fit.json")):
            assert list(each.coef.index) == list(lm(formula, long).coef.index)
            for holder in HOLDERS.values():
                for rows in (slice(0, 2), slice(9, 30)):
                    assert_allclose(each.predict(holder(long[rows])), expected[rows])
                    assert_allclose(each.augment(holder(long[rows]))[".fitted"], expected[rows])


def test_a_neighbour_is_not_taken_for_a_fitted_level(long):
    fitted = long[SHORT.k != 1]
    with pytest.raises(lmpy.DataError, match="did not see"):
        lm("y ~ x + factor(k)", fitted).predict(long[4:5])
    with pytest.warns(lmpy.LmpyWarning):
        assert lm("y ~ x | k", fitted).predict(long[4:5]).isna().all()


def test_effects_are_labelled_in_full(long):
    assert lm("y ~ x | k", long).fixef()["k"].index.tolist() == long.k[::4].tolist()


@pytest.mark.parametrize("weights", ["equal", "proportional"])
def test_marginal_means(long, weights, tmp_path):
    formula = "y ~ g + factor(k)"
    short = lm(formula, SHORT[:-2])
    biglm(formula, [long[:4], long[4:-2]]).save(tmp_path / "fit.json")
    for fit in (lm(formula, long[:-2]), lmpy.load(tmp_path / "fit.json")):
        for name in ("g", "k"):
            means = fit.emmeans(name, weights=weights).table
            assert means[name].is_unique
            assert all(label in str(fit.emmeans(name)) for label in means[name])
            assert_allclose(means["emmean"], short.emmeans(name, weights=weights).table["emmean"])
        chosen = fit.emmeans("g", at={"k": [long.k[4]]}).table
        assert_allclose(chosen["emmean"], short.emmeans("g", at={"k": [1]}).table["emmean"])


@pytest.mark.parametrize("kind", ["integers", "datetimes", "durations"])
def test_as_the_time_of_a_series(kind):
    series = SHORT.assign(t=rng.permutation(48))
    long = series.assign(t=[KINDS[kind](i) for i in series.t.tolist()])
    assert_allclose(*(lm("y ~ x", each, vcov=newey_west(2, time="t")).vcov() for each in (long, series)))


@pytest.mark.parametrize("kind", [int, Decimal])
def test_an_identifier_written_in_a_formula(kind):
    long = SHORT.assign(k=[kind(10**17 + i) for i in SHORT.k.tolist()])
    assert lm("y ~ x", long, subset="k == 100000000000000003").fitted.index.tolist() == [12, 13, 14, 15]
    assert lm("y ~ x", long, subset="k != 1e17").nobs == 44
    assert lm("y ~ x", long, subset="k %in% c(5, 100000000000000003, 100000000000000004)").nobs == 8
    assert lm("y ~ x", long, subset="k < last", env={"last": 10**17 + 5}).nobs == 20
    declared = lm("y ~ factor(k, levels = c(100000000000000002, 100000000000000001))", long)
    assert_allclose(declared.coef, lm("y ~ factor(k, levels = c(2, 1))", SHORT).coef)


def test_a_negated_duration_has_its_own_labels():
    waits = SHORT.assign(k=pd.to_timedelta(SHORT.k + 1, "ns"))
    assert lm("y ~ 0 + factor(-k)", waits).coef.index[-1] == "factor(-k)-1e-09"
