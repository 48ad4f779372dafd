"""Files of format 2, as 0.3.0 wrote them. Every release must open them, so they are never regenerated or edited.

The fits are of mtcars and sleepstudy, with some made-up columns. The expected values are R's, from lm, glm, MASS,
sandwich, estimatr and lmerTest. Where some rows are fitted exactly, they are from R's fit to the other rows.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lmpy

FOLDER = Path(__file__).parents[1] / "data/format_2"
EXPECTED = {r["file"]: r for r in map(json.loads, (FOLDER / "expected.jsonl").read_text().splitlines())}
MIXED = [name for name, r in EXPECTED.items() if "population" in r]
NEW = pd.read_csv(FOLDER / "new_rows.csv")

# Some of the fits warn of their separation or few clusters.
pytestmark = pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")


def load(name, **env):
    return lmpy.load(FOLDER / name, env={"cube_root": np.cbrt} | env)


def assert_close(actual, expected, rtol=1e-5):
    assert_allclose(actual, np.array(expected, float), rtol=rtol)


@pytest.mark.parametrize("name", EXPECTED)
def test_a_file_of_format_2_answers_as_r_does(name):
    r = EXPECTED[name]
    fit = load(name)
    assert_close(fit.predict(NEW), r["fit"])
    assert str(fit.summary())
    if "se_fit" in r:
        options = {"random": False} if name in MIXED else {}
        assert_close(fit.predict(NEW, se_fit=True, **options)["se_fit"], r["se_fit"])
    if "tidy" in r:
        table = fit.tidy().set_index("term").loc[r["tidy"]["term"]]
        assert_close(table["estimate"], r["tidy"]["estimate"])
        assert_close(table["std.error"], r["tidy"]["std_error"])
        assert_close(table["p.value"], r["tidy"]["p_value"], rtol=1e-3)
    for key in r.keys() & {"deviance", "null_deviance", "df_residual", "theta", "sigma"}:
        assert_close(getattr(fit, key), r[key])
    if "aic" in r:
        assert_close(fit.glance()["AIC"], r["aic"])


@pytest.mark.parametrize("name", MIXED)
def test_a_mixed_model_has_rs_variances_and_df(name):
    r = EXPECTED[name]
    fit = load(name)
    variances = fit.variances()
    sd = np.sort(variances["sdcor"][variances["var2"].isna()])
    assert_allclose(sd, r["sd"], rtol=1e-5, atol=1e-7)  # On the boundary, lme4 stops just short of zero.
    assert_close(fit.summary().coefficients["df"], r["tidy"]["df"], rtol=1e-4)
    assert_close(fit.predict(NEW, random=False), r["population"])
    assert fit.is_singular == r["is_singular"] == (name == "singular.json")
    assert fit.reml == (name != "crossed_ml.json")


@pytest.mark.parametrize(
    ("name", "terms"),
    [
        ("one_cluster.json", ["one"]),
        ("one_row.json", ["I(carb == 8)TRUE"]),
        ("glm_clusters.json", ["(Intercept)", "factor(carb)2", "factor(carb)3", "factor(carb)4"]),
        ("separation.json", ["late"]),
    ],
)
def test_what_rests_on_one_cluster_or_diverges_has_no_test(name, terms):
    table = load(name).tidy()
    assert table["term"][table["p.value"].isna()].tolist() == terms


def test_the_limits_and_the_event_are_kept():
    assert load("complete_separation.json").coef.tolist() == [-np.inf, np.inf]
    assert load("separation.json").coef["late"] == -np.inf
    assert "box = 'manual'" in str(load("binomial.json").summary())


def test_an_undefined_matrix_stays_so():
    with pytest.raises(lmpy.LmpyError, match="leverage"):
        load("one_row.json").vcov()


def test_a_changed_function_is_refused():
    with pytest.raises(lmpy.LmpyError, match="another cube_root"):
        load("function.json", cube_root=np.sqrt)


def test_more_rows_need_the_list_that_was_withheld():
    r = EXPECTED["function.json"]
    rows = NEW.assign(mpg=r["fit"])
    with pytest.raises(lmpy.LmpyError, match="left out chosen"):
        load("function.json").add_data(rows)
    fit = load("function.json", chosen=[1, 2, 4, 7]).add_data(rows)
    assert fit.df_residual == r["df_residual"] + 3
    assert_close(fit.deviance, r["deviance"])


def test_labels_that_a_float_would_merge_have_their_own_marginal_means():
    r = EXPECTED["exact_labels.json"]
    fit = load("exact_labels.json")
    for i, wt in enumerate(NEW["wt"]):
        means = fit.emmeans("code", at={"wt": wt}).table
        assert_close(means[["emmean", "SE"]].iloc[i], [r["fit"][i], r["se_fit"][i]])


def test_every_file_is_of_format_2_and_is_tested():
    files = sorted(FOLDER.glob("*.json"))
    assert [path.name for path in files] == sorted(EXPECTED)
    assert {json.loads(path.read_text("utf-8"))["version"] for path in files} == {2}
