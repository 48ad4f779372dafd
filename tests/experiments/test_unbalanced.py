"""Pooled means where a factor falls in several strata. The numbers are those of lmerTest and emmeans."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lmpy
from lmpy import LmpyError, LmpyWarning, aov, datasets, lm

pytestmark = pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")
OATS = datasets.load("oats").assign(x=np.arange(72) ** 2 % 13, w=1 + np.arange(72) % 5)
LOST = OATS.drop(index=5)
SPLIT_PLOT = "Y ~ V * N + Error(B/V)"
INCOMPLETE = {"B": np.repeat(range(6), 2), "V": list("abacadbcbdcd"), "Y": [3, 5, 6, 9, 1, 7, 8, 9, 2, 6, 7, 7.5]}
N, P, K, REPLICATE = np.indices((2, 2, 2, 3)).reshape(4, -1)
NPK = {"N": N > 0, "P": P > 0, "K": K > 0, "block": (N + P + K) % 2 + 2 * REPLICATE, "Y": OATS["Y"][:24]}
ONE_LOST = [105.272790639, 8.035365757, 8.640340567], [-4.5188760281, 7.1033049230, 10.1667143908]


def numbers(result):
    return result.table.select_dtypes("number").iloc[:, :3].to_numpy()


@pytest.mark.parametrize(
    ("formula", "data", "weights", "mean", "difference"),
    [
        (SPLIT_PLOT, LOST, None, *ONE_LOST),
        (SPLIT_PLOT, OATS, 1.0 * (OATS.index != 5), *ONE_LOST),
        (SPLIT_PLOT, OATS.assign(Y=OATS["Y"].mask(OATS.index == 5)), None, *ONE_LOST),
        ("Y ~ V * N + Error(B/V/N)", LOST, None, *ONE_LOST),
        ("Y ~ V * N + Error(factor(b) / plot + B:V)", LOST, None, *ONE_LOST),
        ("Y ~ B + V * N + Error(B/V)", LOST, None, [105.377265, 5.045876, 10.339398], [-4.414402, 7.103975, 10.167293]),
        (SPLIT_PLOT, OATS, "w", [107.39542, 8.040713, 8.398529], [-3.943684, 6.995109, 9.76278]),
        ("Y ~ V + Error(B)", INCOMPLETE, None, [3.142094, 0.9895567, 6.811768], [-1.972649, 0.7181986, 3.06083]),
    ],
)
def test_means_are_those_of_the_mixed_model(formula, data, weights, mean, difference):
    if "plot" in formula:
        data = data.assign(b=data["B"].cat.codes, plot=data.index // 4)
    means = aov(formula, data, weights=weights).emmeans("V", vcov="iid")
    assert_allclose(numbers(means)[0], mean, rtol=1e-5)
    assert_allclose(numbers(means.pairs())[0], difference, rtol=1e-5)


def test_slopes_and_tukeys_test_follow_and_say_so():
    slopes = aov("Y ~ V * x + N + Error(B/V)", LOST).emtrends("V", "x")
    assert_allclose(numbers(slopes)[0], [0.9433682937, 0.8573275989, 57.0960734286], rtol=1e-5)
    fit = aov(SPLIT_PLOT, LOST)
    tukey = lmpy.tukey_hsd(fit, "V")
    assert_allclose(tukey.table.iloc[0][["diff", "p adj"]], [4.5188760281, 0.8039968558], rtol=1e-5)
    for result in slopes, tukey, fit.emmeans("N"), fit.emmeans("N").pairs():
        assert "lmer with (1 | B) + (1 | B:V)" in str(result)


def test_the_warning_of_the_tables_names_lmer():
    with pytest.warns(LmpyWarning, match="falls in more than one stratum.*lmer"):
        aov(SPLIT_PLOT, LOST)


def test_blocks_that_are_fixed_leave_least_squares():
    means = aov("Y ~ B + V * N + Error(B)", LOST).emmeans("V")
    assert_allclose(numbers(means), numbers(lm("Y ~ B + V * N", LOST).emmeans("V")))


def test_a_number_in_the_error_has_a_random_slope():
    data = LOST.assign(n=LOST["N"].cat.codes)
    assert "lmer with (1 + I(n) | B)" in str(aov("Y ~ V + n + Error(B/I(n))", data).emmeans("V"))


def test_a_mixed_model_that_cannot_be_fitted_is_named():
    data = {"B": list("uuvv"), "V": list("abbc"), "Y": [3, 5, 6, 9]}
    with pytest.raises(LmpyError, match=r"\(1 \| B\), which cannot be fitted"):
        aov("Y ~ V + Error(B)", data).emmeans("V")


@pytest.mark.parametrize(
    ("formula", "data"),
    [
        ("Y ~ x + V * N + Error(B/V)", OATS),
        ("Y ~ V * x + N + Error(B/V)", OATS),
        ("Y ~ V:N + Error(B/V)", OATS),
        ("Y ~ B + V * N - 1 + Error(B/V)", OATS),
        ("Y ~ B + V * N + Error(B/V)", OATS),
        ("Y ~ V * N + Error(B:V)", OATS[4:]),
        ("Y ~ N * P * K + Error(block)", NPK),
    ],
)
def test_orthogonal_designs_keep_their_strata(formula, data):
    assert "lm" not in str(aov(formula, data).emmeans("N", vcov="iid"))


def test_a_term_that_is_part_confounded_in_every_block_keeps_its_strata():
    a, b, replicate = np.indices((3, 3, 2)).reshape(3, -1)
    data = {"a": a, "b": b, "block": (a + b) % 3 + 3 * replicate, "y": OATS["Y"][:18]}
    assert "lmer" not in str(aov("y ~ factor(a) * factor(b) + Error(block)", data).emmeans("a"))


def test_repeated_measures_keep_their_own_errors():
    data = datasets.load("co2").astype({"conc": "category"})
    formula = "uptake ~ conc + Error(Plant/conc)"
    fit = aov(formula, data[1:])
    assert_allclose(numbers(fit.emmeans("conc")), numbers(aov(formula, data[7:]).emmeans("conc")))
    assert "lmer with (1 | Plant) " in str(fit.emmeans("conc", vcov="iid"))
