"""The tests of a fit's assumptions, against R's lmtest, car and MASS, and against identities where R has no answer."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import lmpy
from lmpy import DataError, LmpyError, datasets, lm
from lmpy.assumptions.functions import (
    bgtest,
    boxcox,
    bptest,
    dwtest,
    levene_test,
    outlier_test,
    resettest,
    shapiro_test,
)
from lmpy.assumptions.serial_correlation import probability_negative
from tests.support import peak_mb, simulated

CARS, BREAKS, DATA = datasets.load("mtcars"), datasets.load("warpbreaks"), simulated().eval("y = y + 12")
FIT, ORIGIN = lm("mpg ~ wt + hp", CARS), lm("mpg ~ 0 + wt + hp", CARS)
WEIGHTED, AIR = lm("mpg ~ wt + hp", CARS, weights="carb"), lm("Ozone ~ Temp + Wind", datasets.load("airquality"))
CELLS, TIME = lm("breaks ~ wool * tension", BREAKS), CARS["qsec"] + CARS["wt"] / 100
TESTS = [bptest, dwtest, bgtest, resettest, shapiro_test, outlier_test]


def numbers(result):
    if hasattr(result, "best"):
        return [result.best, *result.interval]
    return [result.statistic, result.p_value]


@pytest.mark.parametrize(
    ("test", "fit", "options", "from_r"),
    [
        (bptest, FIT, {}, [0.880722470179, 0.643803814544]),
        (bptest, FIT, {"studentize": False}, [1.02676592394, 0.598467557399]),
        (bptest, ORIGIN, {}, [3.66916500085, 0.15968015425]),  # bptest(fit, ~ wt + hp)
        (bptest, WEIGHTED, {"studentize": False}, [0.0705079027138, 0.9653602305858]),  # ncvTest(fit, ~ wt + hp)
        (dwtest, FIT, {}, [1.36239927295, 0.0206125490197]),
        (dwtest, FIT, {"alternative": "two.sided"}, [1.36239927295, 0.0412250980393]),
        (dwtest, FIT, {"alternative": "less"}, [1.36239927295, 0.97938745098]),
        (dwtest, FIT, {"exact": False}, [1.36239927295, 0.0206763399966]),
        (dwtest, FIT, {"order_by": TIME}, [1.67700317269, 0.117882972447]),
        (dwtest, ORIGIN, {}, [0.735268827335, 1.46079427758e-05]),
        (dwtest, AIR, {}, [1.89455564173, 0.258926933185]),
        (dwtest, AIR, {"exact": True}, [1.89455564173, 0.25998989926]),  # Imhof's integral in R, as dwtest drifts.
        (bgtest, FIT, {"order": 3}, [3.59463443254, 0.308694169021]),
        (bgtest, FIT, {"order": 3, "type": "F"}, [1.09674696287, 0.368170067116]),
        (bgtest, FIT, {"order": 2, "order_by": TIME}, [1.80972070714, 0.404598381878]),
        (bgtest, ORIGIN, {}, [13.1158636743, 0.000292805792211]),
        (bgtest, AIR, {"order": 2}, [1.17323525653, 0.556205400127]),
        (resettest, FIT, {}, [7.23840393516, 0.00304115761988]),
        (resettest, FIT, {"power": 3}, [1.90386077776, 0.178566565143]),
        (resettest, FIT, {"power": [2, 4]}, [7.25708973193, 0.00300440604685]),
        (resettest, ORIGIN, {"power": 3}, [42.903952998, special.fdtrc(1, 29, 42.903952998)]),
        (resettest, ORIGIN, {}, [166.345305743, 2.88618858982e-16]),
        (shapiro_test, FIT, {}, [0.927916476118, 0.0342747606137]),
        (outlier_test, WEIGHTED, {}, [3.22072169633625, 0.10339176710053]),
        (levene_test, CELLS, {}, [2.890980558802, 0.02321758242907]),
        (levene_test, CELLS, {"center": "mean"}, [5.14829463211, 7.35131271499e-04]),
    ],
)
def test_equals_r(test, fit, options, from_r):
    assert_allclose(numbers(test(fit, **options)), from_r, rtol=1e-4 if test is shapiro_test else 1e-7)


def test_box_cox_equals_r():
    # The first is from car's powerTransform. The others maximise R's logLik of a refit, plus the log Jacobian.
    best = [boxcox(fit).best for fit in (FIT, WEIGHTED, ORIGIN)]
    assert_allclose(best, [-0.1156814662, 0.24444320636, 1.940190483], atol=1e-5)
    assert_allclose(boxcox(FIT).interval, [-0.6840, 0.4718], atol=1e-4)  # MASS's boxcox, on a fine grid


@pytest.mark.parametrize("terms", ["x + a", "0 + x + z", "x + offset(u)", "x | a"])
def test_the_profile_is_the_likelihood_of_a_refit(terms):
    profile = boxcox(lm(f"y ~ {terms}", DATA, weights="w")).profile
    for power in (-1.0, 0.0, 0.5):
        refit = lm(f"y ~ {terms}", DATA.assign(y=special.boxcox(DATA["y"], power)), weights="w")
        variance = refit.deviance / len(DATA) / DATA["w"]
        expected = stats.norm.logpdf(refit.resid, scale=np.sqrt(variance)) + (power - 1) * np.log(DATA["y"])
        assert_allclose(profile[power], expected.sum())


def test_prints_as_r():
    assert bptest(CELLS).to_text().splitlines() == [
        *["\tstudentized Breusch-Pagan test", "", "data:  breaks ~ wool * tension"],
        "BP = 21.574, df = 5, p-value = 0.0006307",
    ]
    assert bptest(FIT).to_text(digits=4).endswith("BP = 0.88, df = 2, p-value = 0.6")
    assert bgtest(CELLS, 2, type="F").to_text().endswith("LM test = 0.64209, df1 = 2, df2 = 46, p-value = 0.5308")
    assert levene_test(CELLS).to_text().splitlines()[2].rstrip() == "group  5   2.891 0.02322 *"
    assert outlier_test(AIR).to_text().split()[-4:] == ["116", "5.203032", "8.9544e-07", "0.00010387"]
    assert outlier_test(CELLS).to_text().startswith("No Studentized residuals with Bonferroni p < 0.05\nLargest")
    assert (list(outlier_test(AIR).outliers), list(outlier_test(CELLS).outliers)) == ([116], [])


@pytest.mark.parametrize("test", [*TESTS, boxcox])
def test_what_leaves_the_model_alone_leaves_the_answer(test):
    expected = numbers(test(lm("y ~ x + a", DATA, weights="w")))
    rows = pd.concat(
        [DATA[:30], DATA[:5].assign(w=0.0, y=-1e6), DATA[:3].assign(x=np.nan), DATA[30:]], ignore_index=True
    )
    for fit in (
        lm("y ~ x + a", rows, weights="w", na_action="exclude"),
        lm("y ~ x + I(2 * x) + a", DATA, weights="w", method="svd"),
        lm("y ~ 0 + a + x", DATA, weights="I(1e6 * w)"),
        lm("y ~ I(x + 1e9) + a", DATA, weights="w"),
        lm("y ~ 0 + a + I(x + 1e9)", DATA, weights="w"),
        lm("I(y * 1e160) ~ x + a", DATA, weights="w"),
    ):
        assert_allclose(numbers(test(fit)), expected, rtol=2e-5, atol=1e-8)  # Adding 1e9 rounds x by 1e-7.


@pytest.mark.parametrize("test", TESTS)
def test_an_offset_or_a_constant_is_taken_from_the_response(test):
    expected = numbers(test(lm("I(y - z) ~ x + u", DATA)))
    assert_allclose(numbers(test(lm("y ~ x + u + offset(z)", DATA))), expected)
    assert_allclose(numbers(test(lm("I(y - z + 1e9) ~ x + u", DATA))), expected, rtol=1e-4)


@pytest.mark.parametrize("test", [dwtest, bgtest, shapiro_test, outlier_test])
def test_weights_multiply_the_rows_by_their_roots(test):
    by_hand = lm("I(y * r) ~ 0 + r + I(x * r)", DATA.assign(r=np.sqrt(DATA["w"])))
    assert_allclose(numbers(test(lm("y ~ x", DATA, weights="w"))), numbers(test(by_hand)), rtol=1e-6)


def test_weighted_reset_compares_two_weighted_fits():
    larger = lm("mpg ~ wt + hp + I(f^2) + I(f^3)", CARS.assign(f=WEIGHTED.fitted), weights="carb")
    assert_allclose(numbers(resettest(WEIGHTED)), lmpy.anova(WEIGHTED, larger).table.iloc[1, -2:])


def test_levene_allows_for_weights_offsets_and_empty_rows():
    w = np.where(BREAKS["tension"] == "L", 0.25, 1.0)
    expected = numbers(levene_test(lm("y ~ wool * tension", BREAKS.assign(y=BREAKS["breaks"] * np.sqrt(w)))))
    rows = pd.concat([BREAKS.assign(w=w), BREAKS[:4].assign(w=0.0)], ignore_index=True).assign(o=np.arange(58.0))
    fit = lm("I(breaks + o) ~ wool + tension + offset(o)", rows, weights="w")
    assert_allclose(numbers(levene_test(fit)), expected)


@pytest.mark.parametrize("test", [resettest, shapiro_test, outlier_test, boxcox])
def test_absorbing_equals_dummies(test):
    rows = DATA.assign(w=DATA["w"].where(DATA.index != 7, 0.0))
    absorbed, dummies = (lm(formula, rows, weights="w") for formula in ("y ~ x | a + s", "y ~ x + a + s"))
    assert_allclose(numbers(test(absorbed)), numbers(test(dummies)), rtol=1e-5)


def test_shapiro_leaves_out_rows_that_are_fitted_exactly():
    test = shapiro_test(lm("y ~ x + factor(g)", DATA.assign(g=np.minimum(np.arange(80), 20))))
    assert_allclose(numbers(test), numbers(shapiro_test(lm("y ~ x", DATA[20:]))), rtol=1e-5)
    assert "20 rows with leverage 1" in repr(test)


@pytest.mark.parametrize("test", [dwtest, bgtest])
def test_order_by_undoes_a_shuffle(test):
    rows = DATA.assign(day=pd.date_range("2020-01-01", periods=80), x=DATA["x"].mask(DATA.index.isin([0, 9, 10])))
    expected, shuffled = test(lm("y ~ x + day", rows)), lm("y ~ x + day", rows.sample(frac=1, random_state=1))
    assert "lacks 2 rows" in repr(expected)
    assert test(shuffled, order_by="day").to_text() == expected.to_text()
    with pytest.raises(DataError, match="day does not rise"):
        test(shuffled)
    for column, message in {"k": "repeats", "s": "text", "dy": "no column"}.items():
        with pytest.raises(LmpyError, match=message):
            test(shuffled, order_by=column)
    with pytest.raises(DataError, match="missing in 3 fitted rows"):
        test(lm("y ~ z", rows), order_by="x")


def test_a_tiny_tail_keeps_its_digits():
    for ratio in (1e-6, 0.1, 1, 30):  # A ratio of sums of squares is F.
        weights = np.repeat([1 / 12, -ratio / 5], [12, 5])
        assert_allclose(probability_negative(weights), special.fdtr(12, 5, ratio), rtol=1e-9)


def test_a_long_series_needs_little_memory():
    rng = np.random.default_rng(0)
    fit = lm("y ~ x", {"x": rng.normal(size=30_000), "y": rng.normal(size=30_000)})
    assert peak_mb(lambda: (dwtest(fit), bgtest(fit, 4))) < 30
    for call in (lambda: dwtest(fit, exact=True), lambda: shapiro_test(fit)):
        with pytest.raises(LmpyError, match="30,000"):
            call()


@pytest.mark.parametrize("test", [*TESTS, levene_test, boxcox])
def test_refuses_fits_without_one_set_of_residuals(test):
    for fit, message in [
        (lmpy.biglm("y ~ a", [DATA]), "rows were not kept"),
        (lm("cbind(y, z) ~ a", DATA), "one response"),
        (lmpy.aov("breaks ~ tension + Error(wool/tension)", BREAKS), "each stratum"),
        (lm("I(0.3 * x + 9) ~ x", DATA), "perfect"),
        (lm("y ~ x", DATA[:2]), "every row"),
        (DATA, "takes a fit"),
    ]:
        with pytest.raises(LmpyError, match=message):
            test(fit)


@pytest.mark.parametrize(
    ("test", "formula", "message"),
    [
        *[(test, "y ~ x | a", "absorbed") for test in (bptest, dwtest, bgtest, levene_test)],
        (bptest, "y ~ 1", "has none"),
        (resettest, "y ~ 1", "all the same"),
        (resettest, "y ~ a * b", "nothing to test"),
        (levene_test, "y ~ a + x", "unlike 'x'"),
        (levene_test, "y ~ 1", "only one"),
        (boxcox, "x ~ a", "positive response"),
        (boxcox, "I(z + 1e6) ~ a", "still rising"),
    ],
)
def test_refuses_what_has_no_answer(test, formula, message):
    with pytest.raises(LmpyError, match=message):
        test(lm(formula, DATA))


def test_the_plot_shows_the_profile_and_its_peak():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    result = boxcox(FIT)
    curve, peak, threshold = result.plot(ax=figure.add_subplot()).axes[0].lines
    assert_allclose(curve.get_ydata(), result.profile)
    assert peak.get_xdata()[0] == result.profile.idxmax() == result.best
    assert_allclose(result.profile.max() - threshold.get_ydata()[0], stats.chi2.ppf(0.95, 1) / 2)


@pytest.mark.parametrize("noise", [1e-7, 1e-9, 1e-11])
def test_boxcox_finds_the_narrow_peak_of_a_close_fit(noise):
    """Small errors move the best power, and the ends of its interval, in proportion to their size."""

    def shifts(size):
        x = np.arange(1.0, 21)
        power = lmpy.boxcox(lmpy.lm("y ~ x", {"x": x, "y": (x + size * np.sin(x**2)) ** (1 / 1.3)}))
        return (np.array([power.best, *power.interval]) - 1.3) / size

    assert_allclose(shifts(noise), shifts(1e-4), atol=0.005)
