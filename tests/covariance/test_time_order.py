"""Newey-West and the tests of serial correlation never take rows in an order that their dates contradict."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from lmpy import DataError, bgtest, dwtest, lm, newey_west

RANDOM = np.random.default_rng(3)
SERIES = pd.DataFrame(
    {"date": pd.date_range("2020-01-01", periods=40), "x": RANDOM.normal(size=40), "y": RANDOM.normal(size=40).cumsum()}
)
SHUFFLED = SERIES.sample(frac=1, random_state=1)
PANEL = pd.concat([SERIES.assign(store="North", id=1), SERIES.assign(store="South", id=2, y=SERIES["y"] ** 2)])


def errors(fit, order_by=None):
    return fit.vcov(newey_west(3, time=order_by)).to_numpy()


def durbin_watson(fit, order_by=None):
    return dwtest(fit, order_by=order_by).p_value


def breusch_godfrey(fit, order_by=None):
    return bgtest(fit, order_by=order_by).p_value


each_statistic = pytest.mark.parametrize("statistic", [errors, durbin_watson, breusch_godfrey])


@each_statistic
@pytest.mark.parametrize(
    ("formula", "prepare"),
    [
        ("y ~ x + date", lambda rows: rows),
        ("y ~ x + month(as.Date(date))", lambda rows: rows.astype({"date": str})),
        ("y ~ x", lambda rows: rows.set_index("date")),
        ("y ~ x", lambda rows: rows.set_index("date").to_period("D")),
        ("y ~ x", lambda rows: rows.set_index(rows["date"].dt.date.to_numpy())),
        ("y ~ x", lambda rows: rows.set_index("date", append=True)),
    ],
)
def test_shuffled_dates_are_refused_with_a_mend_that_works(statistic, formula, prepare):
    data = prepare(SHUFFLED)
    fit = lm(formula, data)
    with pytest.raises(DataError, match="does not rise") as caught:
        statistic(fit)
    time = eval(re.search(r"observed, pass \w+=(.*?)\. If", str(caught.value))[1], {"data": data, "pd": pd})
    assert_allclose(statistic(fit, time), statistic(lm(formula, prepare(SERIES))), rtol=1e-6)


@each_statistic
def test_birthdays_are_not_the_time(statistic):
    data = SERIES.assign(born=SHUFFLED["date"].to_numpy())
    expected = statistic(lm("y ~ born", data), "date")
    assert_allclose(statistic(lm("y ~ born", data), range(len(data))), expected)
    assert_allclose(statistic(lm("y ~ born", data.set_index("date"))), expected)


def test_falling_dates_are_taken_only_where_the_direction_does_not_matter():
    rising, falling = lm("y ~ date", SERIES), lm("y ~ date", SERIES[::-1])
    for statistic in (errors, durbin_watson):
        assert_allclose(statistic(falling), statistic(rising), rtol=1e-6)
    with pytest.raises(DataError, match='order_by="date"'):
        bgtest(falling)


@each_statistic
def test_the_time_of_the_fits_own_covariance_is_the_default(statistic):
    fit = lm("y ~ x", SHUFFLED.assign(t=SHUFFLED.index), vcov=newey_west(1, time="t"))
    assert_allclose(statistic(fit), statistic(lm("y ~ x", SERIES)), rtol=1e-6)


def test_a_panel_needs_its_unit_and_dates_in_order_within_each():
    fit = lm("y ~ date", PANEL.sort_values("date"))
    with pytest.raises(DataError, match=r'date repeats.*time="date".*unit='):
        errors(fit)
    assert_allclose(fit.vcov(newey_west(3, unit="store")), fit.vcov(newey_west(3, "date", "store")))
    with pytest.raises(DataError, match="within a unit"):
        lm("y ~ date", PANEL.sample(frac=1, random_state=1)).vcov(newey_west(3, unit="store"))


def test_a_repeated_time_is_named():
    with pytest.raises(DataError, match="date is 2020-01-01 in more than one"):
        errors(lm("y ~ x", PANEL), "date")
    with pytest.raises(DataError, match="date is 2020-01-01 and store is North in more"):
        lm("y ~ x", pd.concat([PANEL, PANEL])).vcov(newey_west(3, "date", "store"))


@pytest.mark.parametrize(
    ("formula", "unit"),
    [
        ("y ~ x + store", None),
        ("y ~ x * factor(id)", None),
        ("y ~ 0 + store / x", None),
        ("y ~ x + store", "store"),
        ("y ~ x", "id"),
    ],
)
def test_the_call_shown_for_one_series_of_a_panel_works(formula, unit):
    fit = lm(formula, PANEL, vcov=newey_west(2, "date", unit) if unit else None)
    with pytest.raises(DataError, match="each series") as caught:
        dwtest(fit, order_by=None if unit else "date")
    north = eval(re.search(r"fit\.update\(.*'\)", str(caught.value))[0], {"fit": fit})
    assert_allclose(durbin_watson(north, "date"), durbin_watson(lm("y ~ x", SERIES)))


@each_statistic
@pytest.mark.parametrize(
    ("formula", "prepare"),
    [
        ("y ~ x", lambda rows: rows),
        ("y ~ x", lambda rows: rows.astype({"date": str}).assign(lists=[[1, "a"]] * 40)),
        ("y ~ x", lambda rows: dict(rows)),
        ("y ~ year", lambda rows: rows.assign(year=1980 + rows.index).drop(columns="date")),
        ("y ~ x + log(year)", lambda rows: rows.assign(year=1980.0 + rows.index).drop(columns="date", index=7)),
    ],
)
def test_unused_dates_and_shuffled_years_are_refused_with_a_mend_that_works(statistic, formula, prepare):
    data = prepare(SHUFFLED)
    fit, ordered = lm(formula, data), lm(formula, prepare(SERIES))
    with pytest.raises(DataError, match=r"(date|year) does not rise") as caught:
        statistic(fit)
    time = eval(re.search(r"observed, pass \w+=(.*?)\. If", str(caught.value))[1], {"data": data, "pd": pd})
    assert_allclose(statistic(fit, time), statistic(ordered, time if isinstance(time, str) else None), rtol=1e-6)
    statistic(ordered)


def test_the_fits_own_covariance_sees_unused_dates():
    with pytest.raises(DataError, match="date does not rise"):
        lm("y ~ x", SHUFFLED, vcov=newey_west(3)).summary()


@each_statistic
def test_counts_and_unused_dates_beside_an_ordered_time_are_let_be(statistic):
    data = SERIES.assign(count=RANDOM.integers(0, 9, 40), rank=SHUFFLED.index, born=SHUFFLED["date"].to_numpy())
    for formula, columns in [("y ~ count", ["rank"]), ("y ~ I(rank^2)", ["date", "born"]), ("y ~ t", ["born"])]:
        fit = lm(formula, data.assign(t=range(40))[["y", re.search("count|rank|t", formula)[0], *columns]])
        assert_allclose(statistic(fit), statistic(fit, range(40)))


def test_years_are_a_run_within_each_unit_and_do_not_vouch_for_the_models_dates():
    panel = PANEL.assign(year=PANEL.index).drop(columns="date").sample(frac=1, random_state=1)
    with pytest.raises(DataError, match="year does not rise from row to row within a unit"):
        lm("y ~ year", panel).vcov(newey_west(3, unit="store"))
    with pytest.raises(DataError, match="date does not rise"):
        dwtest(lm("y ~ t + date", SHUFFLED.assign(t=range(40))))


def test_a_date_of_each_unit_or_of_a_few_rows_says_nothing_of_the_order():
    panel = PANEL.assign(opened=pd.to_datetime(PANEL["id"], unit="D"))
    fit, dated = lm("y ~ x", panel.drop(columns="date")), lm("y ~ x", panel)
    assert_allclose(fit.vcov(newey_west(3, unit="store")), dated.vcov(newey_west(3, "date", "store")))
    with pytest.raises(DataError, match="date does not rise"):
        dwtest(lm("y ~ x", SHUFFLED.assign(audit=SERIES["date"].where(SERIES.index < 2).to_numpy())))
