"""Newey-West, HC4, given matrices, and Wald tests by term. The figures are from R's sandwich, fixest and car."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lmpy
from lmpy import datasets, lm, newey_west
from lmpy.common.errors import LmpyError

R = {
    "Newey-West": [2.46760606309, 0.285684920297, 4.27288064717e-05],
    "weighted Newey-West": [2.53756356582, 0.284294753872, 4.25163762619e-05],
    "HC4": [4.71065216952, 0.748280935601, 0.000190620881325],
    "weighted HC4": [4.87293617943, 0.690542456516, 0.000159362462675],
    "panel": [3.0567877854, 0.288050951976, 4.04168634009e-05],
    "absorbed": [0.615124302344, 6.77722954477e-05],
    "absorbed HC4": [1.51456061018, 0.00012295094701],
    "type 2": [22.7358672159, 3.88142804054, 2.77893838968, 1.76204593086],
    "type 3": [119.251858945, 25.4669947241, 2.75666099639, 2.77893838968, 1.76204593086],
    "clustered type 2": [40.4390447776, 3.63263388503, 2.99529580095, 4.71901826467],
}
CARS = datasets.load("mtcars").assign(id=np.repeat(range(4), 8), t=np.tile(range(8), 4), row=range(32))
SHUFFLED = CARS.sample(frac=1, random_state=1)
MODEL, CROSSED = "mpg ~ wt + hp", "mpg ~ wt * factor(cyl) + hp"


@pytest.mark.parametrize(
    ("name", "formula", "data", "weights", "vcov"),
    [
        ("Newey-West", MODEL, CARS, None, newey_west(3)),
        ("weighted Newey-West", MODEL, SHUFFLED, "qsec", newey_west(3, "row")),
        ("Newey-West", MODEL, SHUFFLED, None, newey_west(3, SHUFFLED["row"])),
        ("panel", MODEL, SHUFFLED, None, newey_west(2, "t", "id")),
        ("panel", MODEL, CARS.sort_values("t"), None, newey_west(2, unit="id")),
        ("absorbed", f"{MODEL} | id", SHUFFLED, None, newey_west(2, "t", "id")),
        ("HC4", MODEL, CARS, None, "HC4"),
        ("weighted HC4", MODEL, CARS, "qsec", "HC4"),
        ("absorbed HC4", f"{MODEL} | id", CARS, None, "HC4"),
    ],
)
def test_variances_are_those_of_r(name, formula, data, weights, vcov):
    assert_allclose(np.diag(lm(formula, data, weights=weights).vcov(vcov)), R[name], 1e-9)
    own = lm(formula, data, weights=weights, vcov=vcov)
    assert_allclose(np.diag(pickle.loads(pickle.dumps(own)).vcov()), R[name], 1e-9)
    assert_allclose(np.diag(own.update(". ~ . - hp").update(". ~ . + hp").vcov()), R[name], 1e-9)
    both = lm(formula.replace("mpg", "cbind(drat, mpg)"), data, weights=weights, vcov=vcov)
    assert_allclose(both.tidy()["std.error"][len(R[name]) :] ** 2, R[name], 1e-9)
    assert_allclose(np.diag(both.vcov())[len(R[name]) :], R[name], 1e-9)
    assert_allclose(both.summary()["mpg"].coefficients["Std. Error"] ** 2, R[name], 1e-9)
    alone = own.anova(2, vcov=vcov).table["F"]
    assert_allclose(both.anova(2, test="F", vcov=vcov).table["F"]["mpg"], alone, 1e-9)


def by_definition(data, periods, lag):
    x = np.column_stack([np.ones(len(data)), data[["wt", "hp"]]])
    inverse, periods = np.linalg.pinv(x), np.asarray(periods)
    scores = inverse * (data["mpg"].to_numpy() - x @ inverse @ data["mpg"].to_numpy())
    return scores @ np.maximum(1 - np.abs(periods[:, None] - periods) / (lag + 1), 0) @ scores.T


@pytest.mark.parametrize("lag", [0, 2, 50])
def test_dropped_rows_leave_gaps(lag):
    data = CARS.assign(mpg=CARS["mpg"].mask(CARS["row"].isin([3, 4, 5, 6, 20])))
    expected = by_definition(data.dropna(), data.dropna()["row"], lag)
    assert_allclose(lm(MODEL, data).vcov(newey_west(lag)), expected, 1e-9)
    assert_allclose(lm(MODEL, CARS, weights=data["mpg"].notna() * 1.0).vcov(newey_west(lag)), expected, 1e-9)
    no_time = CARS.assign(row=CARS["row"].where(data["mpg"].notna()))
    assert_allclose(lm(MODEL, no_time, vcov=newey_west(lag, "row")).vcov(), expected, 1e-9)


def dates(step, start="2024-03-01", zone=None):
    return pd.date_range(start, periods=32, freq=step, tz=zone)


@pytest.mark.parametrize(
    ("times", "step"),
    [
        (dates("D"), "1 day"),
        (dates("D").date, "1 day"),
        (dates("D", zone="America/New_York"), "1 day"),
        (dates("B"), "1 business day"),
        (dates("W"), "1 week"),
        (dates("28D"), "4 weeks"),
        (dates("MS", zone="Europe/London"), "1 month"),
        (dates(pd.offsets.MonthEnd()), "1 month"),
        (dates(pd.offsets.BMonthEnd()), "1 month"),
        (dates(pd.offsets.QuarterEnd()), "1 quarter"),
        (dates(pd.offsets.YearEnd()), "1 year"),
        (dates("60min", "2024-11-02 12:00", "America/New_York"), "1 hour"),
        (dates("360min", "2024-03-08").tz_localize("America/New_York"), "6 hours"),
        (dates("120min", "2024-03-30").tz_localize("Europe/London"), "2 hours"),
        (dates("120min", "2024-03-30", "Europe/London"), "2 hours"),
        (dates("100ms"), "0.1 seconds"),
        (pd.period_range("2020-01", periods=32, freq="M"), "1 month"),
        (pd.period_range("1700", periods=32, freq="Q-NOV"), "1 quarter"),
        (pd.period_range("2020", periods=32, freq="W"), "1 week"),
        (np.arange(1990, 2022), "1"),
        (1990 + np.arange(32) / 4, "0.25"),
    ],
)
def test_the_step_is_inferred_and_printed(times, step):
    data = CARS.assign(when=times).query("row not in (4, 9, 10)").sample(frac=1, random_state=2)
    fit = lm(MODEL, data, vcov=newey_west(3, "when"))
    assert_allclose(fit.vcov(), by_definition(data, data["row"], 3), 1e-9)
    assert f"lag 3, in steps of {step} of when" in str(fit.summary())
    assert fit.call.endswith('hp, vcov = newey_west(3, time = "when"))')


@pytest.mark.parametrize(
    ("time", "message"),
    [
        (CARS["t"], "unit="),
        (CARS["row"] * 5, "No two rows"),
        (np.sqrt(CARS["row"]), "no regular step"),
        (dates("D").astype(str), "pd.to_datetime"),
        (dates("MS").strftime("%Y%m").astype(int), "written as numbers"),
        (CARS["row"].where(CARS["row"] > 0), "missing in 1"),
        ("nothing", "no column named"),
    ],
)
def test_times_that_cannot_be_counted_are_refused(time, message):
    with pytest.raises(LmpyError, match=message):
        lm(MODEL, CARS).vcov(newey_west(2, time))


def test_clusters_and_newey_west_replace_each_other():
    serial, clustered = lm(MODEL, CARS, vcov=newey_west(3)), lm(MODEL, CARS, cluster="t")
    for matrix in (clustered.vcov(newey_west(3)), clustered.update(vcov=newey_west(3)).vcov()):
        assert_allclose(np.diag(matrix), R["Newey-West"], 1e-9)
    for matrix in (serial.vcov(cluster="t"), serial.update(cluster="t").vcov()):
        assert_allclose(matrix, clustered.vcov())
    for vcov in (newey_west(3), "HC4", np.eye(3)):
        with pytest.raises(LmpyError, match="cluster"):
            lm(MODEL, CARS, vcov=vcov, cluster="t")
    with pytest.raises(LmpyError, match="cluster"):
        clustered.vcov("HC4")


def test_an_array_of_times_is_not_carried_to_other_rows():
    with pytest.raises(LmpyError, match="Pass vcov= again"):
        lm(MODEL, CARS, vcov=newey_west(3, np.arange(32))).update(data=SHUFFLED)


@pytest.mark.parametrize("formula", [CROSSED, "mpg ~ wt + I(2 * wt) + hp", f"{MODEL} | id"])
def test_a_given_matrix_acts_as_the_covariance_that_it_came_from(formula):
    fit = lm(formula, CARS)
    matrix = fit.vcov("HC1")
    kept = matrix.dropna(how="all").dropna(axis=1)
    for given in (matrix, matrix.to_numpy(), matrix.iloc[::-1], kept.iloc[:, ::-1], kept.to_numpy()):
        assert_allclose(fit.vcov(given), matrix, 1e-9)
    assert_allclose(fit.anova(2, vcov=matrix).table, fit.anova(2, vcov="HC1").table, 1e-8)


def test_a_variance_that_a_given_matrix_has_rounded_away_is_refused():
    years = CARS.assign(year=CARS["row"] + 1990)
    square, cube = (lm(f"mpg ~ poly(year, {degree}, raw = TRUE)", years) for degree in (2, 3))
    own = square.update(vcov=square.vcov())
    assert_allclose(own.predict(interval="confidence"), square.predict(interval="confidence"), 1e-4)
    with pytest.raises(LmpyError, match="lost in the rounding"):
        cube.update(vcov=cube.vcov()).predict(interval="confidence")


def test_a_given_matrix_serves_one_fit():
    fit = lm(MODEL, CARS)
    own = fit.update(vcov=4 * fit.vcov())
    widths = [np.ptp(each.predict(interval="confidence").to_numpy(), axis=1) for each in (fit, own)]
    assert_allclose(2 * widths[0], widths[1])
    for refit in (lambda: own.update(data=CARS[:20]), lambda: own.update("drat ~ ."), own.step):
        with pytest.raises(LmpyError, match="does not hold for another fit"):
            refit()
    assert_allclose(own.update(vcov=None).vcov(), fit.vcov())
    assert "given covariance" in str(lmpy.model_table(fit, fit, vcov=[fit.vcov(), newey_west(1)]))
    with pytest.raises(LmpyError, match="one fit"):
        lmpy.model_table(fit, fit, vcov=fit.vcov())


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (np.eye(2), "3 coefficients"),
        (np.ones((3, 2)), "3 by 2"),
        (np.tri(3), "not symmetric"),
        (np.diag([1, np.nan, 1]), "missing or infinite"),
        (np.diag([1, -1e-20, 1]), "semi-definite"),
        (2 - np.eye(3), "semi-definite"),
        (np.full((3, 3), "a"), "real numbers"),
        (pd.DataFrame(np.eye(3), columns=["Intercept", "wt", "hp"]), "'Intercept'"),
        (pd.DataFrame(np.eye(2), columns=["wt", "hp"]), "lacks"),
    ],
)
def test_a_matrix_that_is_no_covariance_of_the_fit_is_refused(matrix, message):
    with pytest.raises(LmpyError, match=message):
        lm(MODEL, CARS).summary(matrix)


@pytest.mark.parametrize("contrasts", ["treatment", "helmert"])
@pytest.mark.filterwarnings("ignore:Type III tests .* outside its range")
def test_wald_tests_are_those_of_car(contrasts):
    fit = lm(CROSSED, CARS, contrasts=contrasts)
    assert_allclose(fit.anova(2, vcov="HC3").table["F"][:-1], R["type 2"], 1e-8)
    assert_allclose(fit.anova(3, vcov="HC3").table["F"][:-1], R["type 3"], 1e-8)
    table = fit.anova(2, cluster="t").table
    assert_allclose(table["F"][:-1], R["clustered type 2"], 1e-7)
    assert table["Df"].tolist() == [1, 2, 1, 2, 7]
    assert "has no test: 4 clusters" in str(fit.anova(2, cluster="id"))
    with pytest.raises(LmpyError, match="type=2"):
        fit.anova(vcov="HC3")


@pytest.mark.parametrize(
    ("formula", "kind"),
    [("mpg ~ factor(cyl) * factor(gear) + wt", 2), ("mpg ~ wt + I(2 * wt) + hp", 2), (f"{CROSSED} | id", 3)],
)
@pytest.mark.filterwarnings("ignore:Type III tests .* outside its range")
def test_wald_tests_with_the_classical_matrix_are_the_usual_ones(formula, kind):
    fit = lm(formula, CARS)
    assert_allclose(fit.anova(kind, vcov=fit.vcov()).table, fit.anova(kind).table.iloc[:, 1:], 1e-7)
