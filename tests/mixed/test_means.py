"""Marginal means of mixed models. The numbers are from R's emmeans, with lmer.df = "satterthwaite"."""

import pytest
from scipy import stats

import lmpy

LIMITS = ["SE", "df", "lower.CL", "upper.CL"]


@pytest.fixture(scope="module")
def oats():
    """A split plot that has lost eight plots, so each comparison has its own df."""
    data = lmpy.datasets.load("oats").reset_index(drop=True).drop([0, 1, 6, 19, 32, 33, 34, 49])
    return lmpy.lmer("Y ~ V * N + (1 | B/V)", data)


@pytest.fixture(scope="module")
def chicks():
    return lmpy.lmer("weight ~ Time * Diet + (Time | Chick)", lmpy.datasets.load("chickweight"))


def row(result, i, columns):
    return result.table[columns].iloc[i].tolist()


@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        ("equal", [96.64524, 7.551611, 7.792056, 79.14997, 114.1405]),
        ("proportional", [97.14714, 7.542401, 7.755602, 79.65847, 114.6358]),
        ("cells", [98.85046, 7.524975, 7.689364, 81.37506, 116.3259]),
    ],
)
def test_means(oats, weights, expected):
    assert row(oats.emmeans("V", weights=weights), 2, ["emmean", *LIMITS]) == pytest.approx(expected, rel=2e-5)


@pytest.mark.parametrize(
    ("adjust", "upper", "p"),
    [
        ("tukey", [13.38412, 23.20580, 27.64408], [0.7878770, 0.6367836, 0.3061653]),
        ("sidak", [14.21454, 24.02789, 28.45256], [0.8906221, 0.7585519, 0.3867628]),
        ("scheffe", [14.17538, 23.99010, 28.43919], [0.8049482, 0.6623468, 0.3362456]),
        ("holm", [14.28057, 24.09330, 28.51801], [0.7546122, 0.7546122, 0.4512294]),
        ("fdr", [14.28057, 24.09330, 28.51801], [0.5217629, 0.5217629, 0.4512294]),
    ],
)
def test_each_comparison_is_adjusted_on_its_own_df(oats, adjust, upper, p):
    table = oats.emmeans("V").pairs(adjust=adjust).table
    assert list(table["df"]) == pytest.approx([8.905323, 8.919892, 9.289496], rel=2e-5)
    assert list(table["upper.CL"]) == pytest.approx(upper, rel=2e-5)
    assert list(table["p.value"]) == pytest.approx(p, rel=2e-5)


def test_comparisons_within_and_across_whole_plots(oats):
    assert row(oats.emmeans("V", by="N").pairs(), 2, ["df", "p.value"]) == pytest.approx(
        [35.91332, 0.3617377], rel=2e-5
    )
    assert row(oats.emmeans("N").contrast("poly"), 1, ["SE", "df"]) == pytest.approx([6.81941, 36.86955], rel=2e-5)
    pairs = oats.emmeans(["V", "N"]).pairs()
    assert row(pairs, 3, [*LIMITS, "p.value"]) == pytest.approx(
        [9.455392, 33.66471, -55.83573, 10.468271, 0.4335212], 5e-5
    )


def test_trends_with_their_comparisons_and_letters(chicks):
    trends = chicks.emtrends("Diet", var="Time")
    assert row(trends, 0, LIMITS) == pytest.approx([0.7613423, 46.99014, 4.745363, 7.808626], rel=1e-4)
    assert row(trends.pairs(), 2, ["df", "p.value"]) == pytest.approx([45.85763, 0.07425263], rel=2e-4)
    letters = trends.letters().table.set_index("Diet")[".group"].str.strip()
    assert letters.to_dict() == {"1": "a", "2": "ab", "3": "b", "4": "ab"}  # Only 1 and 3 differ.


def test_means_on_the_response_scale(chicks):
    means = chicks.update("log(weight) ~ Time + Diet + (Time | Chick)").emmeans("Diet", type="response")
    assert row(means, 0, ["response", *LIMITS]) == pytest.approx(
        [96.57994, 2.868887, 58.18424, 91.00500, 102.4964], rel=1e-4
    )


def test_a_grouping_is_no_axis_of_the_grid(oats):
    assert "levels of: N \n" in str(oats.emmeans("V"))
    with pytest.raises(lmpy.LmpyError, match=r"'B'.*only a fixed term"):
        oats.emmeans("B")


def test_tukey_s_intervals_where_every_pair_has_its_own_df(chicks):
    table = chicks.emmeans(["Diet", "Time"], at={"Time": [0, 3, 21]}).pairs().table
    assert table["df"].round(6).nunique() > 30
    table = table.sort_values("df").iloc[[0, 30, -1]]
    expected = stats.studentized_range.ppf(0.95, 12, table["df"]) / 2**0.5
    assert list((table["upper.CL"] - table["estimate"]) / table["SE"]) == pytest.approx(list(expected), rel=1e-7)
