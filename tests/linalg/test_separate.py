"""A fit of many responses gives each the answers of its own fit, which other tests compare with R."""

import tracemalloc
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from lmpy import anova, aov, biglm, lm, lm_fit
from lmpy.common.errors import DataError
from lmpy.common.limits import MAX_JOINT_RESPONSES

MANY = MAX_JOINT_RESPONSES + 1


def table(responses, rows=90):
    rng = np.random.default_rng(3)
    x, weights = rng.normal(size=rows), rng.uniform(0.5, 2, rows)
    y = rng.normal(size=(rows, responses)) + np.outer(x, rng.normal(size=responses))
    y[:, -1] += 1e6
    weights[4] = 0
    groups = {"g": np.resize(list("abc"), rows), "c": rng.integers(12, size=rows), "d": rng.integers(15, size=rows)}
    return {"Y": y, "y": y[:, -1], "x": x, "t": 1e9 + rng.normal(size=rows), "w": weights, **groups}


def chunks(data, size=40):
    return [{name: each[i : i + size] for name, each in data.items()} for i in range(0, len(data["x"]), size)]


def assert_last_is(long, own, rtol=1e-7):
    assert_allclose(long[own.columns].tail(len(own)).select_dtypes("number"), own.select_dtypes("number"), rtol=rtol)


@pytest.mark.parametrize("right", ["g * x", "x + I(2 * x) + g", "0 + t + g + g:t", "g * t", "1", "0"])
@pytest.mark.parametrize("big", [False, True])
@pytest.mark.filterwarnings("ignore:Type III tests")
def test_each_response_has_the_answers_of_its_own_fit(right, big):
    data = table(MANY)
    many = biglm(f"Y ~ {right}", chunks(data), weights="w") if big else lm(f"Y ~ {right}", data, weights="w")
    one = lm(f"y ~ {right}", data, weights="w")
    assert_last_is(many.tidy(True), one.tidy(True), 1e-6)
    assert_last_is(many.glance(), one.glance())
    assert_last_is(many.confint(), one.confint(), 1e-6)
    assert_last_is(many.summary()[f"Y{MANY}"].coefficients, one.summary().coefficients, 1e-6)
    for kind in (1, 2, 3) if right in ("g * x", "g * t") else (1, 2):
        assert_last_is(many.anova(kind, test="F").table, one.anova(kind).table, 1e-6)


@pytest.mark.parametrize("method", ["qr", "svd", "cholesky", "inverse"])
def test_every_method_of_lm_fit(method):
    data = table(60, rows=2500)
    x = np.column_stack([np.ones(2500), data["x"]])
    coef, rss = np.linalg.lstsq(x, data["Y"], rcond=None)[:2]
    fit = lm_fit(x, data["Y"], method=method)
    assert_allclose(fit.coef, coef, atol=1e-8)
    assert_allclose(fit.deviance, rss)


@pytest.mark.filterwarnings("ignore:The robust variance")
@pytest.mark.parametrize("cluster", [None, "c", ["c", "d"]])
@pytest.mark.parametrize("vcov", ["HC0", "HC1", "HC2", "HC3"])
def test_robust_errors_are_those_of_each_response(vcov, cluster):
    data = table(45)
    many, one = (lm(f"{y} ~ x + I(2 * x) + g", data, weights="w", vcov=vcov, cluster=cluster) for y in "Yy")
    assert_last_is(many.tidy(True), one.tidy(True))
    assert_last_is(many.glance(), one.glance())
    assert_last_is(many.summary()["Y45"].coefficients, one.summary().coefficients)
    assert_allclose(many.vcov().iloc[-5:, -5:], one.vcov(), rtol=1e-7)


def test_robust_covariance_between_responses():
    data = table(2)
    first, second, total = (
        lm("y ~ x", data | {"y": data["Y"] @ each}).vcov(cluster="c") for each in ([1, 0], [0, 1], [1, 1])
    )
    between = lm("Y ~ x", data).vcov(cluster="c").to_numpy()[:2, 2:]
    assert_allclose(between + between.T, total - first - second, rtol=1e-6)


def test_biglm_adds_rows_and_drops_terms():
    data = table(MANY)
    first, *rest = chunks(data)
    fit = biglm("Y ~ g * x", [first]).add_data(rest)
    smaller = fit.update(". ~ x")
    assert_last_is(smaller.tidy(), lm("y ~ x", data).tidy())
    assert_last_is(anova(smaller, fit, test="F").table, anova(lm("y ~ x", data), lm("y ~ g * x", data)).table)


def test_a_nearly_perfect_fit_far_from_zero_keeps_its_digits():
    data = table(50)
    x = np.round(data["x"] * 100)
    data["Y"][:, 7] = 1e6 + 3e3 * x + 1e-7 * data["w"]
    xs, ys = ([Fraction(each) for each in column] for column in (x, data["Y"][:, 7]))
    xs, ys = ([each - mean for each in column] for column, mean in ((xs, sum(xs) / 90), (ys, sum(ys) / 90)))
    rss = sum(b * b for b in ys) - sum(a * b for a, b in zip(xs, ys)) ** 2 / sum(a * a for a in xs)
    assert_allclose(lm("Y ~ x", data | {"x": x}).deviance.iloc[7], float(rss), rtol=1e-6)


def test_cross_products_are_there_under_the_limit():
    data = table(50)
    kept, formed = biglm("Y ~ g * x", chunks(data)), lm("Y ~ g * x", data)
    assert_allclose(formed.anova(2).table, kept.anova(2).table, rtol=1e-6)
    x, e = formed.model_matrix().to_numpy(), formed.resid.to_numpy()
    for fit in (kept, formed):
        assert_allclose(fit.vcov(), np.kron(e.T @ e / 84, np.linalg.inv(x.T @ x)), atol=1e-9)


def test_cross_products_are_refused_past_the_limit():
    data = table(MANY)
    for fit in (lm("Y ~ x", data), biglm("Y ~ x", chunks(data))):
        for call in (fit.anova, fit.vcov):
            with pytest.raises(DataError, match="limit for those is 1,000 responses"):
                call()


@pytest.mark.filterwarnings("ignore:Type III tests")
def test_memory_is_linear():
    data = table(4000, rows=30)
    tracemalloc.start()
    for fit in (lm("Y ~ g * t", data), biglm("Y ~ g * t", chunks(data, 15))):
        fit.anova(2, test="F"), fit.anova(3, test="F"), anova(fit.update(". ~ t"), fit, test="F")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * data["Y"].nbytes  # The cross-products alone would be 133 times the data.


def test_error_strata():
    data = table(50) | {"s": np.repeat(np.arange(30), 3)}
    many, one = (aov(f"{y} ~ g + Error(s)", data).summary().table for y in "Yy")
    assert_allclose(many.xs("50", level="response"), one, rtol=1e-7)


def test_print_outs_show_a_few_responses():
    data = table(40)
    frame = pd.DataFrame(data["Y"]).add_prefix("gene").assign(x=data["x"])
    formula = f"cbind({', '.join(frame.columns[:-1])}) ~ x"
    fit, by_term = lm(formula, frame), aov(formula, frame)
    for result in (fit, fit.summary(), fit.anova(test="F"), fit.dummy_coef(), by_term, by_term.summary()):
        for text in (repr(result), result.to_html()):
            assert "and 35 more responses" in text
            assert "gene4" in text
            assert "gene5" not in text


def test_clustered_hc3_with_a_cluster_of_fewer_rows_than_columns():
    data = table(45)
    fit, root = lm("y ~ x + g", data, weights="w"), np.sqrt(data["w"])
    x, e = fit.model_matrix().to_numpy() * root[:, None], fit.resid.to_numpy() * root
    bread, masks = np.linalg.inv(x.T @ x), [data["c"] == label for label in range(12)]
    assert min(map(sum, masks)) < fit.rank
    scores = np.array([x[i].T @ np.linalg.solve(np.eye(i.sum()) - x[i] @ bread @ x[i].T, e[i]) for i in masks])
    assert_allclose(fit.vcov("HC3", cluster="c"), bread @ scores.T @ scores @ bread, rtol=1e-7)


@pytest.mark.parametrize("right", ["x * g + I(2 * x) | c", "x + I(c^2) | c + d", "1 | c"])
@pytest.mark.filterwarnings("ignore:The data do not determine")
def test_absorbed_factors(right):
    data = table(MANY)
    many, one = (lm(f"{y} ~ {right}", data, weights="w") for y in "Yy")
    assert_last_is(many.tidy(), one.tidy())
    assert_last_is(many.glance(), one.glance())
    for kind in (1, 2):
        assert_last_is(many.anova(kind, test="F").table, one.anova(kind).table)


@pytest.mark.filterwarnings("ignore:The robust variance")
@pytest.mark.parametrize("right", ["x + g | c", "x | c + g"])
@pytest.mark.parametrize(
    ("vcov", "cluster"), [("HC1", None), ("HC0", "c"), ("HC1", "d"), ("HC1", ["c", "d"]), ("HC2", None), ("HC2", "c")]
)
def test_robust_errors_with_absorbed_factors(right, vcov, cluster):
    data = table(45)
    data["c"][:2] = 20, 21  # Singletons.
    many, one = (lm(f"{y} ~ {right}", data, weights="w", vcov=vcov, cluster=cluster) for y in "Yy")
    assert_last_is(many.tidy(), one.tidy())
    assert_last_is(many.glance(), one.glance())
