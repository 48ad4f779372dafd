"""bigglm gives glm's answer, however the rows are cut."""

import numpy as np
import pandas as pd
import pytest

import lmpy

rng = np.random.default_rng(1)
n = 240
d = pd.DataFrame({"x": rng.normal(size=n), "g": rng.choice(list("abc"), n), "t": rng.uniform(1, 9, n)})
d["w"] = rng.choice([0, 0.5, 2], n)
d["hit"] = (rng.random(n) < 1 / (1 + np.exp(1 - d.x))).astype(int)
d["answer"] = np.where(d.hit, "yes", "no")
d["declared"] = pd.Categorical(d.answer, ["yes", "maybe", "no"])
d["count"] = rng.poisson(d.t * np.exp(0.3 * d.x))
d["s"] = rng.binomial(6, 1 / (1 + np.exp(-d.x)))
d["size"] = rng.gamma(5, np.exp(0.2 * d.x))
d["time"] = 1.7e9 + 1000 * d.x
d["gappy"] = d.x.where(d.t > 2)
d = d.sort_values(["hit", "g"], ascending=False)
chunks = [d[:1], d[:0], d[1:30], d[30:150], d[150:]]

MODELS = [
    ("hit ~ x + g", "binomial", {}),
    ("answer ~ poly(x, 2)", "binomial", {"link": "probit"}),
    ("declared ~ x", "binomial", {"link": "cloglog"}),
    ("factor(5 * hit + 5) ~ x", "binomial", {"link": "cauchit"}),
    ("I(hit > 0) ~ gappy", "quasibinomial", {"weights": "w", "subset": "t < 8"}),
    ("hit ~ time * g", "binomial", {}),
    ("hit ~ 0 + x", "binomial", {}),
    ("hit ~ 1", "binomial", {}),
    ("cbind(s, 6 - s) ~ x + I(2 * x)", "binomial", {"weights": "w"}),
    ("s / 6 ~ x", "binomial", {"weights": "6 + 0 * x"}),
    ("count ~ x + g + offset(log(t))", "poisson", {}),
    ("count ~ 0 + g + x", "quasipoisson", {"offset": "log(t)"}),
    ("I(count + 1) ~ x + t", "quasipoisson", {"link": "identity"}),
    ("count ~ x + t", "poisson", {"link": "sqrt"}),
    ("size ~ x + g", "Gamma", {"weights": "w"}),
    ("I(size * 1e9) ~ x", "Gamma", {"link": "log"}),
    ("size ~ 0 + g + x", "inverse.gaussian", {}),
    ("I(size + 1e6) ~ x", "gaussian", {}),
    ("hit ~ g + offset(t / 4)", "binomial", {"link": "log"}),
    ("I(size^3) ~ x + t", "gaussian", {"link": "inverse"}),
    ("size ~ x", "gaussian", {"link": "log"}),
]


def assert_same(big, fit):
    pd.testing.assert_series_equal(big.coef, fit.coef, rtol=1e-6, atol=0)
    pd.testing.assert_frame_equal(big.vcov(), fit.vcov(), rtol=1e-5)
    for name in ("deviance", "null_deviance", "dispersion", "nobs", "df_residual"):
        assert getattr(big, name) == pytest.approx(getattr(fit, name), rel=1e-7, nan_ok=True), name
    assert big._fit.misfit.loglik == pytest.approx(fit._fit.misfit.loglik, nan_ok=True)
    assert big._fit.event == fit._fit.event
    pd.testing.assert_series_equal(big.predict(d), fit.predict(d), rtol=1e-6)


@pytest.mark.parametrize(("formula", "family", "options"), MODELS)
def test_it_equals_glm(formula, family, options):
    assert_same(lmpy.bigglm(formula, chunks, family, **options), lmpy.glm(formula, d, family, **options))


def test_dask():
    frame = pytest.importorskip("dask.dataframe").from_pandas(d, npartitions=3, sort=False)
    assert_same(lmpy.bigglm("answer ~ x + g", frame, "binomial"), lmpy.glm("answer ~ x + g", d, "binomial"))


def test_a_step_that_leaves_the_range_of_the_link_is_halved():
    """The first step gives negative means. At the fit, the score is zero."""
    x = np.arange(8.0)
    y = np.array([2, 0, 0, 1, 3, 9, 20, 30])
    fit = lmpy.bigglm("y ~ x", [{"x": x, "y": y}], "quasipoisson", link="identity")
    score = y / fit.predict({"x": x}).to_numpy() - 1
    assert [score.sum(), score @ x] == pytest.approx([0, 0], abs=1e-5)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
@pytest.mark.parametrize("formula", ["I(x > 0) ~ x", "I(hit | g == 'a') ~ x + g", "I(hit & g != 'c') ~ g", "0 * x ~ x"])
def test_separation_is_an_error(formula, link):
    with pytest.raises(lmpy.LmpyError, match="separation"):
        lmpy.bigglm(formula, [d[:100], d[100:]], "binomial", link=link)


def test_a_level_with_no_counts_is_an_error():
    with pytest.raises(lmpy.LmpyError, match="separation"):
        lmpy.bigglm("I(count * (g != 'b')) ~ g + offset(log(t))", chunks, "poisson")


def test_a_mean_at_the_boundary_is_an_error():
    with pytest.raises(lmpy.LmpyError, match="edge"):
        lmpy.bigglm("count ~ x + t", chunks, "poisson", link="identity")


def test_a_far_row_is_not_separation():
    far = pd.concat([d, d[:1].assign(x=1e6, hit=1)])
    assert lmpy.bigglm("hit ~ x", [far], "binomial").coef.tolist() == pytest.approx(
        lmpy.glm("hit ~ x", d, "binomial").coef.tolist()
    )


def test_overdispersion_is_warned_of():
    with pytest.warns(UserWarning, match="quasipoisson"):
        lmpy.bigglm("I(count^2) ~ x", chunks, "poisson")


@pytest.mark.parametrize(
    ("formula", "source", "family", "options", "message"),
    [
        ("hit ~ x | g", chunks, "binomial", {}, "absorb"),
        ("count ~ x", chunks, "negative.binomial", {}, "theta"),
        ("hit ~ x", iter(chunks), "binomial", {}, "only once"),
        ("hit ~ x", chunks, "binomial", {"vcov": "HC1"}, "needs the rows"),
        ("hit ~ x", chunks, None, {}, "family"),
        ("~ x", chunks, "binomial", {}, "response"),
        ("g ~ x", chunks, "binomial", {}, "levels"),
        ("answer ~ x", chunks, "poisson", {}, "answer"),
        ("s / 6 ~ x", chunks, "binomial", {}, "quasibinomial"),
        ("hit ~ x", chunks, "binomial", {"weights": "0 * x"}, "weights are all zero"),
        ("hit ~ x + I(2 * x)", chunks, "binomial", {"singular_ok": False}, "singular"),
    ],
)
def test_refusals(formula, source, family, options, message):
    with pytest.raises(lmpy.LmpyError, match=message):
        lmpy.bigglm(formula, source, family, **options)


def test_a_source_that_changes_is_refused():
    sizes = iter(range(200, 0, -1))
    with pytest.raises(lmpy.LmpyError, match="same chunks"):
        lmpy.bigglm("hit ~ x", lambda: [d[: next(sizes)]], "binomial")
