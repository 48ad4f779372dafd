"""A file names nobody who was left out of the fit, and what it does hold still gives the fit's answers."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lmpy
from lmpy import LmpyError, biglm, lm

pytestmark = pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")


def people():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({name: rng.normal(size=180) for name in "xzy"})
    data["id"] = np.repeat(rng.permutation(30), 6)
    data["name"] = [f"person{i:02}" for i in data.id]
    data["number"] = 987600 + data.id
    return data.assign(t=data.index % 12, g=rng.choice(["u", "v"], 180), w=1.0 * (data.id % 3 == 1))


DATA = people()
KEPT = DATA[DATA.w > 0]
LEFT_OUT = sorted(set(DATA.name) - set(KEPT.name))
ROUTES = {
    "subset": lambda formula, data: lm(formula, data, subset="w > 0"),
    "gaps": lambda formula, data: lm(formula, data.assign(y=data.y.where(data.w > 0))),
    "chunks": lambda formula, data: biglm(formula, [data[:70], data[70:]], subset="w > 0"),
    "clusters": lambda formula, data: lm(formula, data, subset="w > 0", cluster="name"),
    "unused categories": lambda formula, data: lm(formula, data.astype({"name": "category"})[data.w > 0]),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.json"


def strangers(path):
    text = path.read_text("utf-8")
    return {i for i in map(int, re.findall(r"(?:person|\b9876)(\d\d)(?!\d)", text)) if i % 3 != 1}


def saved(fit, path, env=None):
    fit.save(path)
    assert not strangers(path)
    loaded = lmpy.load(path, env)
    assert_allclose(loaded.predict(KEPT), fit.predict(KEPT), atol=1e-10)
    assert str(loaded.summary()).split("Coefficients")[1] == str(fit.summary()).split("Coefficients")[1]
    return loaded


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    "terms",
    [
        "| name",
        "| factor(number) + t",
        "| name:g",
        "| paste(name, g)",
        "+ name",
        "+ C(factor(name), sum)",
        "+ relevel(factor(name), 'person04')",
        "+ interaction(name, g)",
        "+ I(name == 'person04')",
        "+ as.numeric(factor(name))",
        "+ factor(name, labels = 'P')",
        "+ factor(number, labels = 'P')",
    ],
)
def test_no_route_names_anybody_who_was_left_out(path, terms, route):
    saved(ROUTES[route](f"y ~ x {terms}", DATA), path)


@pytest.mark.parametrize("kind", [str, "category"])
@pytest.mark.parametrize(
    "terms",
    [
        "+ factor(name, levels = unique(name))",
        "+ factor(number, rev(sort(unique(number))))",
        "| factor(name, levels = unique(name))",
        "+ relevel(factor(name), levels(factor(name))[5])",
        "+ I(name == sort(unique(name))[2])",
        f"+ I(name == name[{KEPT.index[0] + 1}])",
        "+ C(factor(name), contr.treatment(levels(factor(name))))",
        "+ I(z / nlevels(factor(name)))",
    ],
)
def test_what_the_formula_learned_from_other_rows_is_left_out(path, terms, kind):
    saved(lm(f"y ~ x {terms}", DATA.astype({"name": kind}), subset="w > 0"), path)


@pytest.mark.parametrize(
    "fit", [lm, lambda formula, data, **options: biglm(formula, [data[:70], data[70:]], **options)]
)
@pytest.mark.parametrize("terms", ["| name", "| number + t", "| t + name + g", "| name:g", "+ z:I(name == 'person04')"])
def test_levels_with_no_weight_are_left_out(path, fit, terms):
    """There are then fewer people than times, so another factor is the largest."""
    formula = f"y ~ x {terms}"
    data = DATA.assign(t=(DATA.t + 5 * DATA.id) % 12, w=DATA.w * (1 + DATA.z**2))
    first = fit(formula, data, weights="w")
    loaded = saved(first, path)
    for name, effects in (first.fixef() if "|" in terms else {}).items():
        assert_allclose(np.diff(loaded.fixef()[name]), np.diff(effects.dropna()), atol=1e-10)
    more = data.assign(w=1.0, y=data.z)
    whole = lm(formula, pd.concat([data, more], ignore_index=True), weights="w")
    assert_allclose(loaded.add_data(more).predict(data, se_fit=True), whole.predict(data, se_fit=True), atol=1e-9)


@pytest.mark.parametrize(
    ("options", "listed"),
    [
        ({"subset": "!(name %in% out)"}, LEFT_OUT),
        ({"subset": "!(number %in% out)"}, sorted(set(DATA.number) - set(KEPT.number))),
        ({"weights": "ifelse(name %in% out, 0, 1)"}, LEFT_OUT),
    ],
)
def test_a_list_of_those_left_out_is_needed_only_for_more_rows(path, options, listed):
    fit = lm("y ~ x", DATA, env={"out": listed}, **options)
    with pytest.raises(LmpyError, match=r"\bout\b"):
        saved(fit, path).add_data(DATA)
    assert saved(fit, path, {"out": listed}).add_data(DATA).nobs == 2 * len(KEPT)


def test_a_list_of_those_fitted_is_kept_without_its_spare_categories(path):
    keep = DATA.name.astype("category")[DATA.w > 0].drop_duplicates()
    assert saved(lm("y ~ x", DATA, subset="name %in% keep", env={"keep": keep}), path).add_data(DATA).nobs == 120


def test_a_list_that_a_subset_learned_is_left_out(path):
    loaded = saved(lm("y ~ x", DATA, subset="!(name %in% unique(name[w == 0]))"), path)
    with pytest.raises(LmpyError, match="unique"):
        loaded.add_data(DATA)


def test_contrasts_for_an_absent_factor_name_nobody(path):
    matrix = pd.DataFrame(np.eye(30, 2), sorted(set(DATA.name)))
    saved(lm("y ~ x", DATA, contrasts={"name": matrix}), path)


def test_levels_that_the_formula_declares_can_still_come_later(path):
    data = DATA.astype({"g": pd.CategoricalDtype(["u", "v", "late", "person00"])})
    lm("y ~ factor(g, levels = c('u', 'v', 'late'))", data).save(path)
    assert not strangers(path)
    assert len(lmpy.load(path).add_data(DATA.assign(g="late")).coef) == 3


def test_an_ordered_scale_predicts_for_every_step(path):
    data = DATA.assign(k=pd.Categorical.from_codes(DATA.id % 3, ["low", "mid", "high"], ordered=True))
    fit = lm("y ~ as.numeric(k)", data, subset="id %% 3 < 2")
    fit.save(path)
    assert_allclose(lmpy.load(path).predict(data), fit.predict(data))


@pytest.mark.parametrize("family", [None, "poisson"])
def test_a_row_of_leverage_1_is_not_named(path, family):
    cars = lmpy.datasets.load("mtcars")
    formula = "hp ~ wt + I(carb == 8)"
    fit = lmpy.glm(formula, cars, family, vcov="HC3") if family else lmpy.lm(formula, cars, vcov="HC3")
    with pytest.raises(lmpy.LmpyError, match="Maserati"):
        fit.vcov()
    fit.save(path)
    assert "Maserati" not in path.read_text("utf-8")
    with pytest.raises(lmpy.LmpyError, match="leverage"):
        lmpy.load(path).vcov()
