"""biglm with absorbed factors gives the answers of `lm` with their dummies, however the rows are cut."""

import pickle
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from lmpy import DataError, LmpyError, anova, biglm, lm


def panel(seed=0, units=30, years=6):
    rng = np.random.default_rng(seed)
    unit, year = np.divmod(rng.permutation(units * years)[: int(0.8 * units * years)], years)
    n = len(unit)
    data = pd.DataFrame({"id": unit, "year": 2000 + year, "state": unit % 4, "shift": rng.integers(3, size=n)})
    data["x"], data["z"] = rng.normal(size=(2, n)) + rng.normal(size=units)[unit]
    data["g"], data["w"] = rng.choice(["a", "b", "c"], n), rng.uniform(0.2, 3, n)
    data["y"] = data.x - data.z + rng.normal(size=units)[unit] + year + rng.normal(size=n)
    return data


def cut(data, rows):
    return [data[start : start + rows] for start in range(0, len(data), rows)]


def assert_same(big, whole, data, rtol=1e-9):
    assert (big.nobs, big.df_residual, big.rank) == (whole.nobs, whole.df_residual, whole.rank)
    pd.testing.assert_series_equal(big.coef, whole.coef, rtol=rtol, atol=1e-12)
    pd.testing.assert_frame_equal(big.vcov(), whole.vcov(), rtol=rtol, atol=1e-12)
    ours, theirs = ([fit.aic, fit.summary().r_squared, fit.summary().within_r_squared] for fit in (big, whole))
    assert_allclose(ours, theirs, rtol=rtol, atol=1e-12)
    for name, effects in whole.fixef().items():
        pd.testing.assert_series_equal(big.fixef()[name], effects, rtol=100 * rtol, atol=100 * rtol)
    with warnings.catch_warnings(action="ignore"):
        ours, theirs = (fit.predict(data, interval="prediction", weights=np.ones(len(data))) for fit in (big, whole))
    assert_allclose(ours, theirs, rtol=rtol, atol=rtol)


@pytest.mark.filterwarnings("ignore:state is a term on both sides")
@pytest.mark.parametrize("seed", range(12))
def test_any_cut_of_the_rows_gives_the_fit_with_dummies(seed):
    rng, data = np.random.default_rng(seed), panel(seed)
    data = data.sort_values(["id", "year", "x"][seed % 3])
    if seed % 2:  # Two sets of units that share no year.
        data["year"] += 10 * (data["id"] < 10)
    data.loc[data.index[:3], "x"], data.loc[data.index[-2:], "w"] = np.nan, 0.0
    data.loc[data["id"] == 7, "w"] = 0.0
    absorbed = [["id"], ["year", "id"], ["id", "year", "state"], ["shift", "id", "year"]][seed % 4]
    options = {"weights": "w", "offset": "z / 2"} if seed < 8 else {}
    formula = f"y ~ x * g + z + state | {' + '.join(absorbed)}"
    big = biglm(formula, cut(data, rng.integers(8, 60)), **options)
    dummies = lm(f"y ~ {' + '.join(f'factor({name})' for name in absorbed)} + x * g + z + state", data, **options)
    assert big.df_residual == dummies.df_residual
    assert_allclose(big.confint(), dummies.confint().loc[big.coef.index], rtol=1e-9)
    assert_allclose(big.aic, dummies.aic, rtol=1e-11)
    assert_same(big, lm(formula, data, **options), data)


@pytest.mark.parametrize("order", ["id", "year", "x"])
@pytest.mark.parametrize("absorbed", ["id", "id + year"])
def test_effects_a_million_times_the_remainder_cost_few_digits(order, absorbed):
    data, rng = panel(units=100).sort_values(order), np.random.default_rng(1)
    data[["x", "z", "y"]] = np.round(data[["x", "z", "y"]] * 2**20) / 2**20  # So that adding the effects is exact.
    large = data.copy()
    for name in absorbed.split(" + "):
        large[["x", "y"]] += rng.integers(-(10**6), 10**6, (3000, 2))[data[name]]
    big, small = biglm(f"y ~ x + z | {absorbed}", cut(large, 50)), lm(f"y ~ x + z | {absorbed}", data)
    assert_allclose(big.confint(), small.confint(), rtol=1e-10)
    assert_allclose(big.sigma, small.sigma, rtol=1e-10)


@pytest.mark.parametrize("formula", ["y ~ g * t | id", "y ~ x * t | id + year", "y ~ t:factor(state) | state"])
def test_timestamps_in_interactions(formula):
    data = panel().assign(t=lambda d: 1.7e9 + np.round(20 * d.z)).sort_values("t")
    big = biglm(formula, cut(data, 40))
    assert not big.coef.isna().any()
    assert_same(big, lm(formula, data), data, rtol=1e-6)


def test_weights_far_apart_leave_the_rank_of_three_factors_exact():
    data = panel().assign(year=lambda d: d.year + 10 * (d["id"] < 10), w=1.0)
    data.loc[data.index[data["id"] == 20][0], ["year", "w"]] = 2010, 1e-12  # All that links two sets of years.
    formula = "y ~ x | id + year + shift"
    assert biglm(formula, cut(data, 40), weights="w").df_residual == lm(formula, data).df_residual


@pytest.mark.filterwarnings("ignore:id has fractional values")
@pytest.mark.parametrize(
    "labels",
    [
        lambda i: "u" + i.astype(str),
        lambda i: pd.Categorical(i, range(40, -1, -1)),
        lambda i: i + 2**60,
        lambda i: i / 8,
        lambda i: pd.Timestamp("2020-01-01", tz="Europe/Oslo") + pd.to_timedelta(i, "h"),
    ],
)
def test_levels_of_any_type_are_matched_by_value(labels):
    data = panel().assign(id=lambda d: labels(d["id"]))
    formula = "y ~ x | id + state:year"
    assert_same(biglm(formula, iter(cut(data, 50))), lm(formula, data), data)


@pytest.mark.parametrize("source", [lambda d: dd.from_pandas(d, 10), lambda d: pl.from_pandas(d).lazy(), pa.table])
def test_other_sources(source):
    data, formula = panel().assign(id=lambda d: "u" + d["id"].astype(str)), "y ~ poly(x, 2) + g | id + year"
    big = biglm(formula, source(data), weights="w")
    assert_same(big, lm(formula, data, weights="w"), data)


@pytest.mark.parametrize(
    "term", ["interaction(state, shift)", "relevel(factor(g), 'c')", "cut(z, 3)", "I(z > mean(z))"]
)
def test_factors_that_a_function_makes_keep_their_order(term):
    data, formula = panel().sort_values(["g", "state"]), f"y ~ x | year + {term}"
    assert_same(biglm(formula, cut(data, 15)), lm(formula, data), data)


def test_chunks_with_no_rows_or_no_weight():
    data = panel()
    data.loc[:59, "w"], data.loc[60:79, "id"] = 0.0, np.nan
    for formula in "y ~ x | id", "y ~ 1 | id + year", "y ~ x * z | id + year + shift":
        assert_same(biglm(formula, [data[:0], *cut(data, 20)], weights="w"), lm(formula, data, weights="w"), data)
        with pytest.raises(DataError, match="weights are all zero"):
            biglm(formula, cut(data[:60], 20), weights="w")


@pytest.mark.parametrize("responses", [2, 50])
def test_several_responses(responses):
    data = dict(panel().items())
    data["Y"] = np.random.default_rng(0).normal(size=(len(data["x"]), responses))
    chunks = [{name: column[start : start + 50] for name, column in data.items()} for start in (0, 50, 100)]
    big, whole = biglm("Y ~ x + g | id + year", chunks), lm("Y ~ x + g | id + year", data)
    pd.testing.assert_frame_equal(big.tidy(), whole.tidy(), rtol=1e-9)
    pd.testing.assert_frame_equal(big.fixef()["id"], whole.fixef()["id"], rtol=1e-9)


def test_add_data_brings_new_levels_and_leaves_the_old_fit():
    data = panel().sort_values("year")
    data["g"] = pd.Categorical(data.g.where((data.g != "a") | (data.year > 2002), "b"), ["a", "b", "c"])
    data["late"] = np.where(data.year > 2002, data.z, data["id"])  # Aliased, until the later rows come.
    early = data[(data.year <= 2002) & (data["id"] < 20)]
    formula = "y ~ x * g + late | id + year"
    first = pickle.loads(pickle.dumps(biglm(formula, cut(early, 20))))
    assert_same(first.add_data(cut(data.drop(early.index), 40)), lm(formula, data), data)
    assert_same(first, lm(formula, early), early)


@pytest.mark.parametrize("contrasts", ["treatment", "sum"])
def test_terms_are_tested_and_dropped_without_the_rows(contrasts):
    data, formula = panel(), "y ~ x * g + z | id + year"
    options = {"weights": "w", "contrasts": contrasts}
    big, whole = biglm(formula, cut(data, 50), **options), lm(formula, data, **options)
    for table in (
        lambda fit: fit.anova(),
        lambda fit: fit.anova(type=2),
        lambda fit: fit.anova(type=3),
        lambda fit: fit.drop1(),
        lambda fit: fit.emmeans("g"),
        lambda fit: anova(fit.update(". ~ x"), fit),
    ):
        pd.testing.assert_frame_equal(table(big).table, table(whole).table, rtol=1e-8)
    assert_same(big.step(), whole.step(), data)


@pytest.mark.parametrize("change", [". ~ . - g:t", ". ~ . - g", ". ~ . - t", ". ~ g"])
def test_a_fit_with_fewer_terms_takes_more_rows(change):
    data = panel().assign(t=lambda d: 1e4 + d.z)
    fewer = biglm("y ~ g * t | id + year", cut(data[:100], 40)).update(change)
    assert_same(fewer.add_data(data[100:]), lm("y ~ g * t | id + year", data).update(change), data, rtol=1e-7)


def test_two_large_factors_are_refused():
    rows = np.arange(6000)
    data = pd.DataFrame({"y": np.sin(rows), "x": np.cos(rows), "id": rows // 2, "firm": rows % 2500})
    with pytest.raises(DataError, match=r"one large factor.*id has 3,000 levels, and firm has 2,500"):
        biglm("y ~ x | id + firm", [data])


def test_the_size_of_a_fit_follows_its_levels():
    data = panel()
    few, many = (len(pickle.dumps(biglm("y ~ x | id + year", [data] * copies))) for copies in (2, 40))
    assert many < 1.05 * few


def test_what_needs_the_rows_says_so():
    big = biglm("y ~ x | id + year", cut(panel(), 50))
    for call in lambda: big.resid, big.predict, lambda: big.update(". ~ . | id"), lambda: big.vcov("HC1"):
        with pytest.raises(LmpyError, match="rows were not kept"):
            call()
