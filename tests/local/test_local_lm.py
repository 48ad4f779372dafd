"""Local regression against its definition: one weighted `lm` at each point."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from lmpy import LmpyError, LmpyWarning, datasets, lm, local_lm

from ..strategies import options, tables
from ..support import simulated

MCYCLE = datasets.load("mcycle")


def kernel(data, point, by, covariance):
    gaps = (data[by] - point[by].to_numpy(float)).to_numpy(float)
    return np.exp(-np.sum(gaps @ np.linalg.inv(covariance) * gaps, axis=1) / 2)


def lm_at(point, formula, data, by, covariance, weights=None, **options):
    prior = 1.0 if weights is None else data[weights].to_numpy()
    return lm(formula, data, weights=prior * kernel(data, point, by, covariance), **options)


def test_solar_against_r(external):
    solar, want = pd.read_csv(external / "solarAU.csv"), pd.read_csv(Path(__file__).parents[1] / "data/solar_local.csv")
    fit = local_lm("logprod ~ tod + toy + I(tod^2) + I(toy^2)", solar, by=["tod", "toy"], bandwidth=np.diag([1, 0.01]))
    assert_allclose(fit.predict(solar.iloc[want["row"]]), want["fit"], rtol=0, atol=1e-8)


@st.composite
def covariances(draw):
    spreads = np.array([10 ** draw(st.floats(-0.6, 2)) for _ in range(2)])
    correlation = draw(st.sampled_from([0, 0, 0.7, -0.7]))
    return np.outer(spreads, spreads) * [[1, correlation], [correlation, 1]]


@settings(max_examples=settings().max_examples // 2)
@given(
    st.sampled_from(["1", "x + u", "x * u + I(x^2)", "poly(u, 2) + l + offset(z)", "0 + z + x", "x + I(2 * x) + a"]),
    tables(150, 400),
    covariances(),
    options,
)
def test_one_weighted_lm_at_each_point(right, data, covariance, options):
    formula, by = f"y ~ {right}", ["x", "u"]
    fit = local_lm(formula, data, by, covariance, **options)
    points = data.loc[fit.fitted.index[:5]]
    each = [lm_at(point, formula, data, by, covariance, **options) for _, point in points.iterrows()]
    want = [one.fitted[row] for one, row in zip(each, points.index)]
    assert_allclose(fit.predict(points), want, rtol=0, atol=1e-8)
    assert_allclose(fit.fitted[:5], want, rtol=0, atol=1e-8)
    assert_allclose(fit.coef_at(points[by]), [one.coef for one in each], rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize(("origin", "spread"), [(0, 0.003), (1e3, 0.003), (1e3, 0.3), (1e5, 1)])
def test_a_narrow_kernel_far_from_the_origin(origin, spread):
    rng = np.random.default_rng(0)
    x = np.round(rng.uniform(0, 10, 8000) * 2**9) / 2**9  # With so few bits, the squares are exact.
    near = pd.DataFrame({"x": x, "y": np.sin(x) + rng.normal(size=len(x))})
    fit = local_lm("y ~ x + I(x^2)", near.assign(x=x + origin), bandwidth=spread, tol=1e-13)
    want = [
        lm_at(point, "y ~ I(x - at) + I((x - at)^2)", near, ["x"], [[spread**2]], env={"at": point["x"]}).coef.iloc[0]
        for _, point in near[:10].iterrows()
    ]
    assert_allclose(fit.predict({"x": x[:10] + origin}), want, rtol=0, atol=1e-15 * (10 + origin / spread) ** 2 + 1e-10)


@pytest.mark.parametrize("bandwidth", [1e7, 1e200])
def test_a_huge_bandwidth_gives_the_global_fit(bandwidth):
    data, formula = simulated(), "y ~ x * a + poly(z, 2) + offset(u)"
    fit, want = local_lm(formula, data, bandwidth=bandwidth, weights="w"), lm(formula, data, weights="w")
    assert fit.by == ["x", "z"]
    assert_allclose([fit.edf, fit.df_residual, fit.sigma], [want.rank, want.df_residual, want.sigma])
    assert_allclose(fit.coef_at(data[:1]).iloc[0], want.coef)
    assert_allclose(fit.resid, want.resid)
    for new in (None, data[:9]):
        asked = {"interval": "prediction", "se_fit": True, "weights": 2}
        pd.testing.assert_frame_equal(fit.predict(new, **asked), want.predict(new, **asked))


@pytest.mark.parametrize("weights", [None, "w"])
def test_the_score_is_that_of_refitting_without_each_row(weights):
    data, covariance = simulated(rows=40), np.array([[0.8, 0.2], [0.2, 0.4]])
    errors = [
        point["y"]
        - lm_at(point, "y ~ x + u", data.drop(row), ["x", "u"], covariance, weights).predict(data.loc[[row]]).item()
        for row, point in data.iterrows()
    ]
    fit = local_lm("y ~ x + u", data, bandwidth=covariance, weights=weights)
    assert_allclose(fit.score, np.average(np.square(errors), weights=weights and data[weights]), rtol=1e-9)


def test_standard_errors_and_degrees_of_freedom_are_those_of_the_smoother_matrix():
    n = len(MCYCLE)
    smoother = local_lm("I ~ times", {"I": np.eye(n), "times": MCYCLE["times"]}, bandwidth=2).fitted.to_numpy()
    fit = local_lm("accel ~ times", MCYCLE, bandwidth=2)
    assert_allclose(fit.fitted, smoother @ MCYCLE["accel"])
    assert_allclose([fit.edf, fit.df_residual], [smoother.trace(), np.sum((np.eye(n) - smoother) ** 2)])
    assert_allclose(fit.sigma**2, np.sum(fit.resid**2) / fit.df_residual)
    assert_allclose(fit.predict(MCYCLE, se_fit=True)["se_fit"], fit.sigma * np.linalg.norm(smoother, axis=1))


def test_cross_validation_finds_the_least_score():
    fit = local_lm("accel ~ times", MCYCLE)
    scores = [local_lm("accel ~ times", MCYCLE, bandwidth=h).score for h in np.geomspace(0.7, 50, 40)]
    assert fit.score <= min(scores) * (1 + 1e-4)
    assert all(words in str(fit) for words in ("cross-validation", "Effective degrees of freedom", "Leave-one-out"))


def test_cross_validation_widens_a_coordinate_that_does_not_matter_and_its_sample_is_seeded():
    data = simulated(rows=600)
    data["y"] = np.sin(6 * data["u"]) + data["w"] / 5
    first, again, other = (local_lm("y ~ x + u", data, sample=200, seed=seed).bandwidth for seed in (0, 0, 1))
    assert first.loc["x", "x"] > 100 * first.loc["u", "u"]
    assert first.equals(again)
    assert not first.equals(other)


def test_ways_to_give_a_bandwidth():
    data = simulated()
    want = local_lm("y ~ x + u", data, bandwidth=np.diag([4, 0.25]))
    by_column = pd.DataFrame({"u": [0.25, 0], "x": [0, 4]})
    for bandwidth in ([2, 0.5], by_column, {"u": 0.5, "x": 2}, want.bandwidth, want.bandwidth.iloc[::-1, ::-1]):
        assert_allclose(local_lm("y ~ x + u", data, bandwidth=bandwidth).fitted, want.fitted)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bandwidth": [[1, 2], [2, 1]]}, "positive definite"),
        ({"bandwidth": [[1, 0.5], [0, 1]]}, "symmetric"),
        ({"bandwidth": [1, 0]}, "positive"),
        ({"bandwidth": np.eye(3)}, r"shape \(3, 3\).*2 × 2"),
        ({"bandwidth": "gcv"}, "must be 'cv'"),
        ({"bandwidth": np.timedelta64(3, "h")}, "seconds for datetimes"),
        ({"bandwidth": pd.DataFrame(np.eye(2), ["p", "q"], ["x", "u"])}, "labelled 'p', 'q'"),
        ({"by": 0.5}, "bandwidth="),
        ({"by": "s"}, "must be numbers"),
        ({"by": "xx"}, "Did you mean 'x'"),
    ],
)
def test_bad_kernels(options, message):
    with pytest.raises(LmpyError, match=message):
        local_lm("y ~ x + u", simulated(), **options)


def test_tied_coordinates_under_a_narrow_kernel_give_their_means():
    data = simulated()
    assert_allclose(local_lm("y ~ k", data, bandwidth=0.01).fitted, data.groupby("k")["y"].transform("mean"))


def test_undetermined_points_are_nan_with_one_warning():
    data = simulated()
    with pytest.warns(LmpyWarning, match="neighbours of 3 points") as caught:
        predicted = local_lm("y ~ k", data, bandwidth=0.01).predict({"k": [1, 1.1, 1.5, 1e9, np.nan]}, "confidence")
    assert len(caught) == 1
    assert_allclose(predicted["fit"], [data["y"][data["k"] == 1].mean(), *[np.nan] * 4])


def test_rows_without_a_coordinate_are_dropped():
    data = simulated().set_axis(range(100, 180))
    data.loc[105, "u"] = np.nan
    fit = local_lm("y ~ x", data, by="u", bandwidth=0.5, na_action="exclude")
    assert_allclose(fit.resid, local_lm("y ~ x", data.dropna(), "u", 0.5).resid.reindex(data.index))
    assert "1 observation deleted" in str(fit)


def _wave():
    rng = np.random.default_rng(1)
    x, u, z = rng.uniform(0, 10, (3, 300))
    return pd.DataFrame({"y": np.sin(3 * x) + 0.1 * rng.normal(size=300), "x": x, "u": u, "z": z, "w": 1.0})


def _with_row(**row):
    return pd.concat([_wave(), _wave()[:1].assign(**row)], ignore_index=True)


@pytest.mark.parametrize(
    ("formula", "data"),
    [
        ("y ~ x + u + z", _wave()),
        ("y ~ x", _with_row(x=12, y=np.sin(36))),
        ("y ~ x", _with_row(x=15, y=np.sin(45))),
        ("y ~ x", _with_row(x=1e9, w=0)),
        ("y ~ x", _wave().assign(x=lambda data: data["x"] + 1000 * (data.index % 2))),
    ],
    ids=["idle coordinates", "a distant row", "a row out of reach", "a row of no weight", "two clusters"],
)
def test_cross_validation_gets_down_to_the_noise(formula, data):
    assert local_lm(formula, data, weights="w").sigma == pytest.approx(0.1, rel=0.15)


def test_the_summary_counts_isolated_rows():
    assert "if the global fit predicts 1 isolated row" in str(local_lm("y ~ x", _with_row(x=15), bandwidth=0.1))


def test_a_slope_is_given_where_a_level_is_locally_absent():
    data = _wave().assign(late=lambda data: data["x"] > 5)
    with pytest.warns(LmpyWarning, match="neighbours of 1 point"):
        coef = local_lm("y ~ x + late", data, bandwidth=0.2).coef_at({"x": [9]})
    assert_allclose(coef["x"], local_lm("y ~ x", data, bandwidth=0.2).coef_at({"x": [9]})["x"])
