"""What the plots of a mixed model draw. The numbers are from lme4, or identities."""

import numpy as np
import pandas as pd
import pytest

import lmpy

pyplot = pytest.importorskip("matplotlib.pyplot")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def sleep():
    return lmpy.lmer("Reaction ~ Days + (Days | Subject)", lmpy.datasets.load("sleepstudy"))


@pytest.fixture(scope="module")
def many():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"id": np.arange(300).repeat(3), "t": np.tile([0, 1, 2], 300)})
    return data.assign(y=data.t + 2 * rng.normal(size=300)[data.id] + rng.normal(size=900))


def faint(figure):
    return [line.get_xydata() for line in figure.axes[0].lines if line.get_gid() == "faint"]


def title(ax):
    return ax.get_title().replace("\n", " ")


def test_residuals_and_effects_with_their_intervals(sleep):
    residuals, quantiles, intercepts, slopes = sleep.plot().axes
    assert list(residuals.collections[0].get_offsets()[0]) == pytest.approx([253.663670, -0.160350886], rel=1e-4)
    assert quantiles.get_title() == "Q-Q Residuals"
    for ax, value, error in (intercepts, 2.2585655, 12.0708365), (slopes, 9.1989719, 2.3048370):
        place = [label.get_text() for label in ax.get_yticklabels()].index("308")
        ends = ax.collections[0].get_segments()[place][:, 0]
        assert list(ends) == pytest.approx([value - 1.959964 * error, value + 1.959964 * error], rel=1e-4)
        assert np.all(np.diff(ax.lines[0].get_xdata()) <= 0)


def test_many_levels_are_thinned_but_keep_their_extremes(many):
    fit = lmpy.lmer("y ~ t + (1 | id)", many)
    (ax,) = fit.plot("random").axes
    drawn = ax.lines[0].get_xdata()
    effects = fit.ranef()["id"].to_numpy()
    assert len(drawn) == 100
    assert [drawn[0], drawn[-1]] == pytest.approx([effects.max(), effects.min()])
    assert ax.get_ylabel() == "100 of 300 levels, by rank"


@pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")
def test_a_zero_variance_is_explained(many):
    fit = lmpy.lmer("y ~ t + (1 | id)", many.assign(y=many.y - many.groupby("id").y.transform("mean")))
    assert "zero" in fit.plot("random").axes[0].texts[0].get_text()


def test_the_population_s_line_lies_over_each_level_s(sleep):
    figure = sleep.plot_fit()
    lines = faint(figure)
    assert len(lines) == 18
    assert "all 18 levels of Subject" in title(figure.axes[0])
    assert any(line[:, 1] == pytest.approx(253.66367 + 19.6662579 * line[:, 0], rel=1e-5) for line in lines)
    x, y = figure.axes[0].lines[0].get_data()
    assert y == pytest.approx(251.405105 + 10.467286 * x)


def test_the_sample_does_not_depend_on_the_order_of_the_rows(many):
    data = many.assign(id=many.id.astype(str))
    one, other = (faint(lmpy.lmer("y ~ t + (1 | id)", rows).plot_fit()) for rows in (data, data[::-1]))
    assert len(one) == 24
    assert np.array(one) == pytest.approx(np.array(other), abs=1e-5)


def test_a_level_s_line_stops_where_it_dropped_out(many):
    data = many[(many.id < 5) & ((many.id > 0) | (many.t < 2))]
    ends = sorted(line[-1, 0] for line in faint(lmpy.lmer("y ~ t + (1 | id)", data).plot_fit()))
    assert ends == [1, 2, 2, 2, 2]


@pytest.mark.parametrize("response", ["Y", "log(Y)"])
def test_nested_levels_along_a_factor_are_their_fitted_values(response):
    fit = lmpy.lmer(f"{response} ~ V * N + (1 | B/V)", lmpy.datasets.load("oats"))
    heights = np.concatenate([line[:, 1] for line in faint(fit.plot_fit("N", by="V", type="response"))])
    assert sorted(heights) == pytest.approx(sorted(fit.fitted if response == "Y" else np.exp(fit.fitted)))
    assert "levels of B." in title(fit.plot_fit("V", by="N").axes[0])  # A whole plot has only one variety.


def test_coefficients_have_satterthwaite_s_intervals(sleep):
    ends = sleep.plot_coef().axes[0].collections[0].get_segments()[0][:, 0]
    assert list(ends) == pytest.approx(
        [10.467286 - 2.109816 * 1.545789, 10.467286 + 2.109816 * 1.545789], rel=1e-5
    )  # 17 df.


def test_there_are_no_faint_lines_where_x_is_constant_in_each_level(many):
    figure = lmpy.lmer("y ~ t + arm + (1 | id)", many.assign(arm=many.id % 2 == 0)).plot_fit("arm")
    assert not faint(figure)
    assert "population" in title(figure.axes[0])


@pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")
def test_there_are_no_faint_lines_where_x_is_a_factor_only_in_the_random_term(many):
    figure = lmpy.lmer("y ~ t + (factor(t) | g)", many.assign(g=many.id // 10)).plot_fit()
    assert not faint(figure)
    assert "no values along the line" in title(figure.axes[0])


def test_the_intervals_of_nested_effects():
    data = lmpy.datasets.load("oats").reset_index(drop=True).drop([0, 1, 6, 19, 32, 33, 34, 49])
    plots, blocks = lmpy.lmer("Y ~ V * N + (1 | B/V)", data).plot("random").axes
    for ax, name, value, error in (plots, "Victory:I", 10.1934061, 6.5736163), (blocks, "I", 26.1525006, 5.940334):
        place = [label.get_text() for label in ax.get_yticklabels()].index(name)
        ends = ax.collections[0].get_segments()[place][:, 0]
        assert list(ends) == pytest.approx([value - 1.959964 * error, value + 1.959964 * error], rel=1e-4)


def test_there_are_no_faint_lines_where_a_random_slope_would_be_held():
    rng = np.random.default_rng(0)
    week = np.tile(np.arange(4.0), 12)
    y = np.repeat(rng.normal(size=12), 4) + week * np.repeat(rng.normal(size=12), 4) + rng.normal(0, 0.3, 48)
    data = {"y": y, "week": week, "visit": list("abcd") * 12, "id": np.repeat(np.arange(12), 4)}
    figure = lmpy.lmer("y ~ visit + (week | id)", data).plot_fit("visit")
    assert not faint(figure)
    assert "week has only a random slope" in " ".join(figure.axes[0].get_title().split())
