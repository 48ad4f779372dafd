"""Weighted and nested marginal means. The recorded answers are those of R's emmeans on simulated data."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from lmpy import DataError, biglm, lm

HERE = Path(__file__).parent
DATA = pd.read_csv(HERE / "unbalanced.csv")  # b is nested in a, and one row has a weight of zero.
FROM_R = json.loads((HERE / "weighted_means_from_r.json").read_text())


@cache
def fits(formula, weighted):
    chunks = [DATA[:2], DATA[2:3], DATA[3:4], DATA[4:60], DATA[60:]]
    options = {"weights": "w"} if weighted else {}
    return lm(formula, DATA, **options), biglm(formula, chunks, **options)


@pytest.mark.parametrize("case", FROM_R, ids=lambda case: f"{case['formula']}-{case['specs']}-{case['weights']}")
def test_means_equal_those_of_r(case):
    for fit in fits(case["formula"], case["weighted"]):
        table = fit.emmeans(case["specs"], at=case["at"], weights=case["weights"]).table
        assert list(table)[:-5] == case["columns"]
        assert_allclose(table[["emmean", "SE"]].T, [case["emmean"], case["SE"]], rtol=1e-8)


def test_cell_weights_give_the_raw_means_even_with_empty_cells():
    fit = lm("y ~ a * k", DATA)
    assert fit.emmeans("a").table["emmean"].isna().any()
    assert_allclose(fit.emmeans("a", weights="cells").table["emmean"], DATA.groupby("a")["y"].mean())
    assert_allclose(fit.emmeans("~ 1", weights="cells").table["emmean"], DATA["y"].mean())
    assert lm("y ~ a + k + c", DATA).emmeans(["a", "k"], weights="cells").table["emmean"].isna().sum() == 1


def test_a_level_given_twice_counts_twice():
    means = DATA.groupby(["c", "g"])["y"].mean().unstack()[["l", "n"]]
    weights = DATA["g"].value_counts()[["l", "n"]] * [2, 1]
    table = lm("y ~ c * g", DATA).emmeans("c", at={"g": ["l", "n", "l"]}, weights="proportional").table
    assert_allclose(table["emmean"], means @ weights / weights.sum())


def test_binned_columns_are_counted_by_interval():
    fit = biglm("y ~ c * cut(x, c(0, 3, 9))", [DATA[:70], DATA[70:]])
    table = fit.emmeans("c", at={"x": [2, 5]}, weights="cells").table
    assert_allclose(table["emmean"], DATA.groupby("c")["y"].mean())


def test_counts_follow_added_rows_and_smaller_models():
    fit = biglm("y ~ c * g + two", [DATA[:70]]).add_data(DATA[70:])
    expected = lm("y ~ c * g + two", DATA)
    for big, whole in (fit, expected), (fit.step(), expected.step()):
        assert_allclose(*(each.emmeans("c", weights="proportional").table["emmean"] for each in (big, whole)))


def test_too_many_cells_are_refused_only_without_the_rows(monkeypatch):
    monkeypatch.setattr("lmpy.design.data_summary.MAX_CELL_VALUES", 10)
    big, whole = biglm("y ~ c * g", [DATA[:3], DATA[3:]]), lm("y ~ c * g", DATA)
    with pytest.raises(DataError, match="weights='equal', or fit with lm"):
        big.emmeans("c", weights="cells")
    assert "too many cells to look for nesting" in str(big.emmeans("c"))
    assert_allclose(big.emmeans("c").table["emmean"], whole.emmeans("c").table["emmean"])
    assert_allclose(whole.emmeans("c", weights="cells").table["emmean"], DATA.groupby("c")["y"].mean())


def test_many_factors_need_no_dense_grid():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(2, size=(300, 70))).add_prefix("v").assign(y=rng.normal(size=300))
    table = lm("y ~ .", data).emmeans("v69", weights="cells").table
    assert_allclose(table["emmean"], data.groupby("v69")["y"].mean())


@pytest.mark.parametrize(
    ("formula", "found"),  # As R reports them.
    [
        ("b + a", "b %in% a"),
        ("a * b", "b %in% a"),
        ("c / g", "g %in% c"),
        ("a / k / g", "k %in% a, g %in% (a*k)"),
        ("a + c + a:c:g", "g %in% (a*c)"),
        ("a + a:x:c", "c %in% a"),
        ("two / g", "g %in% two"),
        ("a * k", None),
        ("c:g + x", None),
        ("a + c:g", None),
        ("a / x", None),
    ],
)
def test_nesting_is_found_as_in_r(formula, found):
    notes = [note for note in lm(f"y ~ {formula}", DATA).emmeans("~ 1").notes if "nesting" in note]
    assert [note.partition("model: ")[2] for note in notes] == ([found] if found else [])


def test_choosing_a_level_of_another_factor_drops_no_nested_level():
    fit = lm("y ~ a + b + g", DATA.query("not (b == 'p' and g == 'n')"))
    assert_allclose(fit.emmeans("a", at={"g": "n"}).table["emmean"], fit.emmeans("a", by="g").table["emmean"][-2:])


def test_nested_groups_of_different_sizes_are_compared():
    pairs = lm("y ~ a / b", DATA).emmeans("b", by="a").pairs().table
    assert pairs["contrast"].tolist() == ["p - q", "r - s", "r - t", "s - t"]


def test_notes_say_when_a_factor_is_in_an_interaction():
    def noted(formula, *specs):
        return "involvement in interactions" in str(lm(formula, DATA).emmeans(*specs))

    assert all([noted("y ~ a * c", "a"), noted("y ~ a * x", "a"), noted("y ~ a * c * g", "a", "c")])
    assert not any([noted("y ~ a * c + g", "a", "c"), noted("y ~ a * c + g", "g"), noted("y ~ a / b", "a")])


def test_nested_levels_are_plotted_where_they_occur():
    ax = lm("y ~ a + b", DATA).plot_fit("b").axes[0]
    points = np.concatenate([line.get_xydata() for line in ax.lines if line.get_marker() == "D"])
    assert_allclose(points[~np.isnan(points[:, 1])].T, [range(5), DATA.groupby("b")["y"].mean()])
