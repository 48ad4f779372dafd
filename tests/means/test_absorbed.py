"""Marginal means and plots beside absorbed factors, against the model with dummies."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from lmpy import LmpyError, LmpyWarning, lm, tukey_hsd

PANEL = pd.read_csv(Path(__file__).parents[1] / "data/panel.csv").dropna()
PANEL = PANEL.assign(period=PANEL["year"].astype(str), arm=np.where(PANEL["id"] % 3, "control", "treated"))


def both(right, factors, data=PANEL, **options):
    dummies = " + ".join(f"factor({name})" for name in factors.split(" + ")).replace("factor(period)", "period")
    return lm(f"y ~ {right} | {factors}", data, **options), lm(f"y ~ {dummies} + {right}", data, **options)


def assert_same(results):
    got, want = (result.table.select_dtypes("number") for result in results)
    assert got.notna().all(axis=None)
    assert_allclose(got, want, rtol=1e-8)


@pytest.mark.parametrize("weights", ["equal", "proportional"])
@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"contrasts": "sum", "offset": "z"}])
@pytest.mark.parametrize("factors", ["id", "id + firm + year"])
def test_means_are_those_of_dummies(factors, options, weights):
    means = [fit.emmeans("g", weights=weights) for fit in both("x * g + log(z)", factors, **options)]
    assert_same(means)
    assert_same(each.contrast({"one": [1, 0, 0], "sum": [1, 1, 1]}) for each in means)
    assert means[0].notes == means[1].notes


def test_a_factor_between_units_is_averaged_only_where_that_is_estimable():
    fits = both("arm * g", "id")
    assert_same(fit.emmeans("g", weights="proportional") for fit in fits)
    assert_same(fit.emmeans("g", by="arm").pairs() for fit in fits)
    between = fits[0].emmeans("arm").pairs()
    assert between.table["estimate"].isna().all()
    assert "aliased" in str(between)


@pytest.mark.parametrize(
    ("right", "factors", "options", "reason"),
    [
        ("x + g", "id + island", {}, "not connected"),
        ("x + g", "id + year", {"vcov": "HC0"}, "no robust"),
        ("g + g:period", "period", {}, "both absorbed and"),
    ],
)
@pytest.mark.filterwarnings("ignore:There is no robust standard error")
def test_contrasts_work_where_the_means_are_not_estimable(right, factors, options, reason):
    fits = both(right, factors, **options)
    means = fits[0].emmeans("g")
    assert means.table["emmean"].isna().all()
    assert reason in str(means)
    assert reason not in str(means.pairs())
    assert_same(fit.emmeans("g").contrast("eff") for fit in fits)
    assert_same(tukey_hsd(fit, "g") for fit in fits)


def test_contrasts_between_absorbed_levels_are_not_estimable():
    fits = both("g + g:period", "period")
    assert_same(fit.emmeans("g", by="period").pairs() for fit in fits)
    assert fits[0].emmeans("period", by="g").pairs().table["estimate"].isna().all()
    assert tukey_hsd(fits[0], "g:period").table["diff"].notna().sum() == 6 * 3


@pytest.mark.parametrize(
    "call",
    [
        lambda fit: fit.emmeans("id"),
        lambda fit: fit.emmeans("g", weights="cells"),
        lambda fit: fit.emtrends("g", "year"),
        lambda fit: fit.plot_fit(),
        lambda fit: fit.plot_terms("id"),
        lambda fit: tukey_hsd(fit, "id"),
    ],
)
def test_what_needs_the_absorbed_levels_is_refused(call):
    with pytest.raises(LmpyError, match="absorbed"):
        call(lm("y ~ g + x:year | id + year", PANEL))


def drawn(figure):
    (ax,) = figure.axes
    bands = [each.get_paths()[0].vertices.ravel() for each in ax.collections[1:]]
    return np.concatenate([np.ravel(line.get_xydata()) for line in ax.lines] + bands)


def test_plots_are_those_of_dummies():
    fits = both("x + z", "id", weights="w")
    for plot in (lambda fit: fit.plot_fit("x"), lambda fit: fit.plot_terms("x"), lambda fit: fit.plot(6, labelled=0)):
        assert_allclose(*(drawn(plot(fit)) for fit in fits), rtol=1e-7, atol=1e-10)


def test_a_line_with_clusters_has_no_band_and_passes_through_the_means_if_levels_are_not_connected():
    with pytest.warns(LmpyWarning, match="no band"):
        figure = lm("y ~ x | id + island", PANEL, cluster="id").plot_fit()
    x, y = figure.axes[0].lines[0].get_data()
    assert_allclose(np.interp(PANEL["x"].mean(), x, y), PANEL["y"].mean())


@pytest.mark.filterwarnings("ignore:The data do not determine")
@pytest.mark.parametrize("weights", ["equal", "proportional"])
@pytest.mark.parametrize(("origin", "right"), [(0, "a + x"), (1e5, "a + x"), (1e8, "a + x"), (1e5, "a * x")])
def test_means_beside_an_aliased_column(origin, right, weights):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame({"x": rng.normal(size=80) + origin, "z": rng.uniform(1, 3, 80), "y": rng.normal(size=80)})
        data = data.assign(a=rng.choice(list("pqr"), 80), id=rng.integers(0, 6, 80), total=data["x"] + data["z"])
        fit, full_rank = lm(f"y ~ {right} + z + total | id", data), lm(f"y ~ factor(id) + {right} + z", data)
        means, expected = (each.emmeans("a", weights=weights) for each in (fit, full_rank))
        assert_allclose(means.table[["emmean", "SE"]], expected.table[["emmean", "SE"]], atol=1e-6)
        assert_allclose(means.contrast("eff").table["estimate"], expected.contrast("eff").table["estimate"], atol=1e-6)
        assert fit.emmeans("a", at={"z": 2.5}).table["emmean"].isna().all()
