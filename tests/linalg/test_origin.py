"""Adding 10⁹ to a predictor changes nothing that does not depend on its origin.

The predictors are multiples of 2⁻¹⁰, so the sum is exact, and the fit near zero is the expected answer.
"""

from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from lmpy import biglm, lm, lm_fit, local_lm, model_matrix
from lmpy.common.errors import DataError

from .test_routes import ROUTES

FAR = 1e9

# Each formula, and the variables whose origins it does not depend on.
MODELS = [
    ("g * t", "t"),
    ("t * g", "t"),
    ("g / t", "t"),
    ("x * t", "t"),
    ("x * t", "xt"),
    ("x + x:t", "t"),
    ("0 + g + t", "t"),
    ("0 + t + g", "t"),
    ("0 + x + t + h + g", "xt"),
    ("0 + t * g", "t"),
    ("0 + g + g:t + x", "xt"),
    ("g * x * t", "xt"),
    ("g * h * t", "t"),
    ("g / h / t", "t"),
    ("t:g:h + h * g", "t"),
    ("g:x + x:t", "t"),
    ("g * cbind(x, t)", "xt"),
]
CONTRASTS = ["treatment", "sum", "helmert", "poly", "SAS"]


def table(seed, rows=150):
    rng = np.random.default_rng(seed)
    x, t = np.round(rng.normal(size=(2, rows)) * 1024) / 1024
    g, h = rng.integers(3, size=rows), rng.integers(2, size=rows)
    y = g + h + x + t * (g - 0.5) + x * t + rng.normal(size=rows)
    columns = {"y": y, "x": x, "t": t, "u": rng.uniform(size=rows), "w": rng.uniform(0.5, 2, rows)}
    return pd.DataFrame(columns | {"g": np.array(list("abc"))[g], "h": np.array(list("pq"))[h]})


def moved(data, names):
    return data.assign(**{name: data[name] + FAR for name in names})


@pytest.fixture(params=enumerate(MODELS), ids=lambda param: "{}, {}".format(*param[1]))
def model(request):
    return request.param[0], "y ~ " + request.param[1][0], request.param[1][1]


def close(got, want):
    assert_allclose(np.asarray(got, float), np.asarray(want, float), rtol=1e-9, atol=1e-9)


def assert_same_model(far, near, names):
    new = table(99, 10)
    assert list(far.coef.isna()) == list(near.coef.isna())
    close(far.sigma, near.sigma)
    close(far.predict(moved(new, names), se_fit=True), near.predict(new, se_fit=True))


@pytest.mark.parametrize("route", ROUTES)
def test_every_result_of_lm(model, route):
    seed, formula, names = model
    seed += 100 * list(ROUTES).index(route)
    data, options = table(seed), {"contrasts": CONTRASTS[seed // 100 + seed % 2], "weights": "w" if seed % 3 else None}
    near = lm(formula, data, **options)
    with ExitStack() as stack:
        for change in ROUTES[route]:
            stack.enter_context(patch.object(*change))
        far = lm(formula, moved(data, names), **options)
        assert_same_model(far, near, names)
        for result in ("hatvalues", "rstudent", "cooks_distance"):
            close(getattr(far, result)(), getattr(near, result)())
        close(far.resid, near.resid)
    last = near.assign == near.assign.max()
    if formula not in ("y ~ 0 + t + g", "y ~ 0 + x + t + h + g"):
        for vcov in (None, "HC3"):
            close(far.summary(vcov).coefficients[last], near.summary(vcov).coefficients[last])


@pytest.mark.parametrize("method", ["qr", "svd", "cholesky", "inverse"])
def test_every_method(model, method):
    seed, formula, names = model
    assert_same_model(lm(formula, moved(table(seed), names), method=method), lm(formula, table(seed)), names)


@pytest.mark.parametrize("formula", ["g * t", "g / t", "x * t", "g * x * t", "g * h * t"])
@pytest.mark.filterwarnings("ignore:Type III tests .* outside its range")
def test_sums_of_squares(formula):
    data = table(1)
    near, far = (lm("y ~ " + formula, each, weights="w") for each in (data, moved(data, "xt")))
    for kind in (1, 2):
        close(far.anova(kind).table, near.anova(kind).table)
    close(far.drop1().table, near.drop1().table)
    # A type III test is at zero for the variables that its term lacks.
    whole = [label for label in near.term_labels if "t" in label and ("x" in label or "x" not in formula)]
    close(far.anova(3).table.loc[whole], near.anova(3).table.loc[whole])


@pytest.mark.parametrize("formula", ["g * t", "0 + t + g", "g * x * t"])
def test_the_overall_hypothesis(formula):
    near, far = (lm("y ~ " + formula, each)._fit.solution for each in (table(1), moved(table(1), "xt")))
    value, factor = far.overall
    close(np.sum(np.linalg.lstsq(factor, value, rcond=None)[0] ** 2), np.sum(near.effects[-len(value) :] ** 2))


def test_columns_keep_their_order_where_a_factor_stands_for_the_intercept():
    data = table(2)
    near, far = lm("y ~ 0 + t + g", data), lm("y ~ 0 + t + g", moved(data, "t"))
    t, y = data["t"] + FAR, data["y"]
    close(far.anova().table.loc["t", "Sum Sq"], (t @ y) ** 2 / (t @ t))
    close(far.anova().table["Sum Sq"].sum(), y @ y)
    close(far.drop1().table.loc["t"], near.drop1().table.loc["t"])
    close(far.coef, near.coef - FAR * near.coef["t"] * np.array([0, 1, 1, 1]))


def test_the_coefficients_are_those_of_the_columns_as_given():
    data = table(3)
    near, far = lm("y ~ x * t", data), lm("y ~ x * t", moved(data, "xt"))
    change = np.kron(*[[[1, -FAR], [0, 1]]] * 2)
    close(far.coef, change @ near.coef)
    close(far.vcov(), change @ near.vcov().to_numpy() @ change.T)


@pytest.mark.parametrize("formula", ["g * t", "g / t", "0 + t + g", "g * h * t"])
def test_marginal_means(formula):
    data = table(4)
    near, far = (lm("y ~ " + formula, each).emmeans("g") for each in (data, moved(data, "t")))
    # The mean of t is itself rounded to 10⁻⁷.
    assert_allclose(far.table[["emmean", "SE"]], near.table[["emmean", "SE"]], atol=1e-5)
    assert_allclose(far.pairs().table[["estimate", "SE"]], near.pairs().table[["estimate", "SE"]], atol=1e-5)


def test_a_combination_that_was_rounded_as_it_was_written_is_refused():
    fit = lm("y ~ g + x * t", moved(table(4), "xt"))
    with pytest.raises(DataError, match="Subtract a typical value"):
        fit.linear_hypothesis(np.array([[1, 0, 0, FAR, FAR, FAR * FAR]]))


def test_chunks(model):
    seed, formula, names = model
    data = table(seed).sort_values("t")
    near, far = lm(formula, data, weights="w"), moved(data, names)
    chunks = [far[:1], far[1:4], far[4:90], far[90:]]
    assert_same_model(biglm(formula, chunks, weights="w", progress=False), near, names)
    first = biglm(formula, [far[40:]], weights="w", progress=False)
    assert_same_model(first.add_data([far[:1], far[1:40]], progress=False), near, names)


def test_a_declared_level_may_come_late_or_never(model):
    seed, formula, names = model
    data = table(seed).astype({"g": pd.CategoricalDtype(["none", "a", "b", "c"])})
    far = moved(data, names)
    first = biglm(formula, [far[far["g"] != "a"]], progress=False)
    assert_same_model(first.add_data(far[far["g"] == "a"], progress=False), lm(formula, data), names)


@pytest.mark.parametrize(("old", "new"), [("g * t", "g + t"), ("g * x * t", "g / t"), ("g + t", "0 + t + g")])
def test_a_triangle_is_recoded(old, new):
    data = table(5)
    fit = biglm("y ~ " + old, [moved(data, "xt")], progress=False)
    assert_same_model(fit.update("y ~ " + new), lm("y ~ " + new, data), "xt")


@pytest.mark.parametrize("formula", ["g * t", "x * t", "0 + t + g"])
def test_local_fits(formula):
    data, new = table(6), table(7, 10)
    near, far = (local_lm("y ~ " + formula, each, by="u", bandwidth=0.2) for each in (data, moved(data, "xt")))
    close(far.predict(moved(new, "xt"), se_fit=True), near.predict(new, se_fit=True))
    slope = next(name for name in near.coef_at().columns[::-1] if "t" in name)
    close(far.coef_at()[slope], near.coef_at()[slope])


@pytest.mark.parametrize("contrasts", ["treatment", "sum", "helmert"])
@pytest.mark.parametrize("formula", ["x + t", "g * t", "g / t", "0 + g + t", "0 + t + g", "0 + g / t", "g * h * t"])
def test_a_bare_matrix(formula, contrasts):
    data = table(8)
    x, far_x = (model_matrix("~ " + formula, each, contrasts=contrasts) for each in (data, moved(data, "t")))
    near, far = lm_fit(x, data["y"], weights=data["w"]), lm_fit(far_x, data["y"], weights=data["w"])
    slopes = [name for name in x if name.endswith("t")]
    assert_allclose(far.coef[slopes], near.coef[slopes], atol=1e-6)
    assert_allclose(far.predict(far_x[:9], se_fit=True), near.predict(x[:9], se_fit=True), atol=1e-6)


@pytest.mark.parametrize("formula", ["g + t", "g * t", "0 + t + g"])
def test_groups_that_were_measured_a_month_apart(formula):
    data = table(9)
    apart = data.assign(t=FAR + data["t"] + 2.6e6 * (data["g"] == "b"))
    assert_allclose(lm("y ~ " + formula, apart).fitted, lm("y ~ " + formula, data).fitted, atol=1e-7)


@pytest.mark.parametrize(
    ("formula", "aliased"),
    [
        ("g * (t + hours)", ["hours", "gb:hours", "gc:hours"]),
        ("0 + t + hours + g", ["gc"]),
        ("0 + start + g", ["gc"]),
        ("g * start", ["start", "gb:start", "gc:start"]),
        ("g * t + hours + gap", ["hours"]),
        ("t + end + gap", ["gap"]),
        ("g * (t + end + gap)", ["gap", "gb:gap", "gc:gap"]),
    ],
)
def test_aliased_columns_stay_aliased(formula, aliased):
    data = moved(table(10), "t")
    data = data.assign(hours=data["t"] / 3600 + 1e5, start=FAR + data["g"].map({"a": 0.1, "b": 7.3, "c": 2.2}))
    data = data.assign(gap=data["u"] / 10, end=data["t"] + data["u"] / 10)
    coef = lm("y ~ " + formula, data).coef
    assert list(coef.index[coef.isna()]) == aliased


def test_a_margin_may_be_aliased_where_its_term_is_not():
    data = table(11).assign(same=lambda d: d["g"])
    near, far = lm("y ~ same + g * t", data), lm("y ~ same + g * t", moved(data, "t"))
    close(far.coef["sameb"], near.coef["sameb"] - FAR * near.coef["gb:t"])
    close(far.alias(), near.alias())


def test_an_empty_cell_cannot_be_estimated():
    data = table(12).query("g != 'b' or h != 'q'")
    near, far = lm("y ~ g * h * t", data), lm("y ~ g * h * t", moved(data, "t"))
    close(far.alias(), near.alias())
    assert_allclose(*(fit.emmeans("g").table["emmean"] for fit in (far, near)), atol=1e-5)
    with pytest.warns(match="cannot estimate"):
        assert_same_model(far, near, "t")


@pytest.mark.parametrize("formula", ["g:t", "t + g:t", "x:t", "0 + x * t", "g + h:t"])
def test_a_model_that_depends_on_the_origin_is_fitted_as_written(formula):
    data = table(13).assign(x=lambda d: d["x"] + 100, t=lambda d: d["t"] + 100)
    fit = lm("y ~ " + formula, data)
    assert_allclose(fit.coef, np.linalg.lstsq(fit.model_matrix(), data["y"], rcond=None)[0], rtol=1e-7)
