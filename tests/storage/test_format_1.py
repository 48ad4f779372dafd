"""Files of format 1, as 0.2.0 wrote them. Every release must open them, so they are never regenerated or edited.

The fits are of mtcars, with made-up labels and times. The expected values are R's, from lm, sandwich and estimatr.
"""

import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lmpy

FOLDER = Path(__file__).parents[1] / "data/format_1"
EXPECTED = [json.loads(line) for line in (FOLDER / "expected.jsonl").read_text().splitlines()]
NEW = pd.read_csv(FOLDER / "new_rows.csv")
NEW["when"] = pd.to_datetime(NEW["stamp"], utc=True)
NEW["month"] = pd.PeriodIndex(NEW["period"], freq="M")
ROBUST = {"periods.json", "hc3.json", "clusters.json", "cr2.json"}


def cases(without):
    return pytest.mark.parametrize("r", [r for r in EXPECTED if r["file"] not in without], ids=lambda r: r["file"])


def load(name):
    return lmpy.load(FOLDER / name, env={"cube_root": np.cbrt})


@pytest.mark.parametrize("r", EXPECTED, ids=lambda r: r["file"])
def test_a_file_of_format_1_predicts_as_r_does(r):
    fit = load(r["file"])
    new = NEW[["wt", "hp"]] if r["file"] == "lm_fit.json" else NEW
    assert_allclose(fit.predict(new), r["fit"], rtol=1e-9)
    assert_allclose(np.atleast_1d(fit.sigma), r["sigma"], rtol=1e-9)
    assert fit.df_residual == r["df_residual"]
    assert "Residual" in str(fit.summary())
    if "se_fit" in r:
        assert_allclose(fit.predict(new, se_fit=True)["se_fit"], r["se_fit"], rtol=1e-9)


@cases(without={*ROBUST, "responses.json"})
def test_one_more_row_moves_the_fit_by_its_leverage(r):
    """With h = w·SE²/σ², a row that is 1 above the fit raises it there by h/(1 + h), and RSS by w/(1 + h)."""
    row = NEW[:1].assign(when=NEW["when"].dt.tz_convert("Europe/Paris"))
    y = r["fit"][0] + 1
    (sigma,) = np.atleast_1d(r["sigma"])
    weight = {"absorbed.json": row["qsec"][0], "options.json": 1 / row["wt"][0]}.get(r["file"], 1.0)
    h = weight * (r["se_fit"][0] / sigma) ** 2
    fit = load(r["file"]).add_data(row.assign(y=y, mpg=math.exp(y) if r["file"] == "bases.json" else y))
    assert fit.df_residual == r["df_residual"] + 1
    assert_allclose(fit.predict(row[["wt", "hp"]] if r["file"] == "lm_fit.json" else row), y - 1 / (1 + h), rtol=1e-8)
    assert_allclose(fit.deviance, sigma**2 * r["df_residual"] + weight / (1 + h), rtol=1e-8)


def test_rows_on_the_fit_of_several_responses_change_only_the_df():
    (r,) = (r for r in EXPECTED if r["file"] == "responses.json")
    mpg, drat = np.transpose(r["fit"])
    fit = load(r["file"]).add_data(NEW.assign(mpg=mpg, drat=drat))
    assert_allclose(fit.predict(NEW), r["fit"], rtol=1e-9)
    assert_allclose(fit.sigma, np.multiply(r["sigma"], (r["df_residual"] / (r["df_residual"] + 3)) ** 0.5), rtol=1e-9)


@pytest.mark.parametrize("name", sorted(ROBUST))
def test_a_robust_fit_refuses_more_rows(name):
    with pytest.raises(lmpy.LmpyError, match="the fit's own covariance"):
        load(name).add_data(NEW.assign(mpg=20.0))


@cases(without={"responses.json", "absorbed.json", "times.json"})
def test_the_marginal_mean_at_a_row_is_rs_prediction(r):
    saved = json.loads((FOLDER / r["file"]).read_text("utf-8"))["fit"]
    at = {column["name"]: NEW[column["name"]][0] for column in saved["rows"]["columns"]}
    means = load(r["file"]).emmeans("~ 1", at=at).table
    assert_allclose(means[["emmean", "SE"]], [[r["fit"][0], r["se_fit"][0]]], rtol=1e-8)


def test_marginal_means_average_over_absorbed_levels_and_seasons():
    """With proportional weights the overall mean is that of the response, weighted as the fit was."""
    cars = lmpy.datasets.load("mtcars")
    at = {name: np.average(cars[name], weights=cars["qsec"]) for name in ("wt", "hp")}
    absorbed = load("absorbed.json").emmeans("~ 1", at=at, weights="proportional").table
    assert_allclose(absorbed["emmean"], np.average(cars["mpg"], weights=cars["qsec"]), rtol=1e-9)
    assert_allclose(load("times.json").emmeans("~ 1", weights="proportional").table["emmean"], cars["mpg"].mean())


def test_every_file_is_of_format_1_and_is_tested():
    files = sorted(FOLDER.glob("*.json"))
    assert [path.name for path in files] == sorted(r["file"] for r in EXPECTED)
    assert {json.loads(path.read_text("utf-8"))["version"] for path in files} == {1}
