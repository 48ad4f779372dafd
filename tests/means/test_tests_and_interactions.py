"""Tests of means and contrasts of contrasts. The expected values are from R's emmeans."""

import pytest

from lmpy import LmpyError, datasets, glm, lm

BREAKS = datasets.load("warpbreaks")


def cells():
    return lm("breaks ~ wool * tension", BREAKS).emmeans(["wool", "tension"])


def test_means_get_t_and_p():
    means = lm("breaks ~ wool * tension", BREAKS).emmeans("tension", by="wool")
    expected = [12.218, 6.581, 6.734, 7.739, 7.891, 5.149]
    assert means.test().table["t.ratio"].tolist() == pytest.approx(expected, abs=5e-4)
    assert means.letters().test().table.equals(means.test().table)
    assert means.test().letters().table.equals(means.letters().table)


def test_probabilities_are_tested_against_a_half():
    fit = glm("am ~ factor(cyl)", datasets.load("mtcars"), family="binomial")
    table = fit.emmeans("cyl", type="response").test().table
    assert table["null"].tolist() == [0.5] * 3
    assert table["z.ratio"].tolist() == pytest.approx([1.449, -0.377, -2.346], abs=5e-4)
    assert table["p.value"].tolist() == pytest.approx([0.1474, 0.7064, 0.0190], abs=5e-5)


@pytest.mark.parametrize(
    ("method", "wool", "tension", "t"),
    [
        ("pairwise", ["A - B"] * 3, ["L - M", "L - H", "M - H"], [2.895, 1.447, -1.447]),
        ("trt.vs.ctrl", ["B - A"] * 2, ["M - L", "H - L"], [2.895, 1.447]),
        ("poly", ["linear"] * 2, ["linear", "quadratic"], [1.447, -2.507]),
        ("eff", ["A effect", "B effect"] * 3, [f"{x} effect" for x in "LLMMHH"], [2.507, -2.507, -2.507, 2.507, 0, 0]),
    ],
)
def test_interactions_have_the_labels_and_order_of_r(method, wool, tension, t):
    table = cells().contrast(method, interaction=True).table
    assert table[f"wool_{method}"].tolist() == wool
    assert table[f"tension_{method}"].tolist() == tension
    assert table["t.ratio"].tolist() == pytest.approx(t, abs=5e-4)


def test_interactions_are_not_adjusted_by_default():
    table = cells().contrast("consec", interaction=True).table
    assert table["p.value"].tolist() == pytest.approx([0.005698286916591, 0.1543265804701])


def test_ratios_of_ratios():
    means = glm("breaks ~ wool * tension", BREAKS, family="quasipoisson").emmeans(["tension", "wool"], type="response")
    table = means.contrast("pairwise", interaction=True).table
    assert table["tension_pairwise"].tolist() == ["L / M", "L / H", "M / H"]
    assert table["ratio"].tolist() == pytest.approx([1.8930263925, 1.2072718851, 0.6377469907])


@pytest.mark.parametrize(
    "options", [{"method": "pairwise", "adjust": "tukey"}, {"method": "trt.vs.ctrl", "ref": 2}, {"method": {"a": [1]}}]
)
def test_what_interactions_refuse(options):
    with pytest.raises(LmpyError, match=r"Tukey|name of a method"):
        cells().contrast(interaction=True, **options)


def test_nested_factors_have_no_interaction():
    data = {"school": list("AAAABB"), "teacher": list("ppqqrr"), "y": [1, 2, 4, 3, 7, 9]}
    with pytest.raises(LmpyError, match="nested"):
        lm("y ~ school / teacher", data).emmeans("teacher").contrast("pairwise", interaction=True)
