"""A loaded generalised model gives what the saved one gave."""

import warnings

import numpy as np
import pandas as pd
import pytest

import lmpy
from lmpy import datasets
from lmpy.storage import files

cars = datasets.load("mtcars")
cars["box"] = np.where(cars.am, "manual", "automatic")
cars["g"] = cars.gear.astype(str)
cars["extra"] = cars.carb * (cars.gear != 3)
MODELS = [
    ("box ~ wt + factor(vs)", "binomial", {}),
    ("cbind(carb, 8 - carb) ~ poly(wt, 2) + factor(vs)", "quasibinomial", {"link": "probit", "weights": "cyl - 4"}),
    ("carb ~ wt + I(2 * wt) + factor(vs) + offset(log(hp))", "poisson", {"vcov": "HC3"}),
    ("hp ~ wt + factor(vs)", "negative.binomial", {}),
    ("carb ~ wt + factor(vs)", "negative.binomial", {}),
    ("mpg ~ wt + factor(vs)", "Gamma", {"cluster": "carb"}),
    ("carb ~ wt + factor(vs) | g + cyl", "poisson", {}),
    ("carb ~ wt + factor(vs) | g + cyl + am", "quasipoisson", {"vcov": "HC1"}),
    # Separation.
    ("am ~ wt + factor(vs) + g", "binomial", {}),
    ("I(wt > 3) ~ wt + factor(vs)", "binomial", {}),
    ("extra ~ wt + factor(vs) + g", "quasipoisson", {"vcov": "HC0"}),
    ("extra ~ wt + factor(vs) | g", "poisson", {}),
    ("extra ~ wt + factor(vs) | g + cyl", "poisson", {"weights": "drat"}),
]


def reloaded(fit, tmp_path):
    fit.save(tmp_path / "fit.json")
    return lmpy.load(tmp_path / "fit.json")


@pytest.mark.parametrize(("formula", "family", "options"), MODELS)
def test_a_loaded_fit_gives_the_same_answers(formula, family, options, tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        fit = lmpy.glm(formula, cars, family, **options)
        loaded = reloaded(reloaded(fit, tmp_path), tmp_path)
        assert type(loaded) is type(fit)
        assert str(loaded) == str(fit)
        assert str(loaded.summary()) == str(fit.summary())
        new = pd.concat([cars, cars.assign(wt=cars.wt - 0.2)])
        for ask in (
            lambda model: model.vcov(),
            lambda model: model.glance(),
            lambda model: model.confint(method="wald"),
            lambda model: model.predict(new),
            lambda model: model.predict(new, None if "|" in formula and "vcov" in options else "confidence"),
        ):
            assert ask(loaded).equals(ask(fit))
        if np.isfinite(fit.coef.dropna()).all() and "|" not in formula:
            assert str(loaded.emmeans("vs", type="response")) == str(fit.emmeans("vs", type="response"))
            assert str(loaded.linear_hypothesis("factor(vs)1 = 0")) == str(fit.linear_hypothesis("factor(vs)1 = 0"))


def test_a_refit_and_a_saved_fit_keep_the_family(tmp_path):
    loaded = reloaded(lmpy.glm("am ~ wt + hp", cars, "binomial").update(". ~ . - hp"), tmp_path)
    assert loaded.predict({"wt": [4]}).iloc[0] == pytest.approx(0.01703, abs=1e-5)


def test_only_the_rows_that_bound_a_separation_are_saved(tmp_path):
    rng = np.random.default_rng(0)
    d = pd.DataFrame(rng.normal(size=(900, 2)), columns=["a", "b"])
    with pytest.warns(UserWarning, match="finite"):
        fit = lmpy.glm("I(a + b > 0.3) ~ a + b", d[:500], "binomial")
    with pytest.warns(UserWarning, match="finite"):
        loaded = reloaded(fit, tmp_path)
    assert len(loaded._fit.limit.cone) < 15
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        assert loaded.predict(d).equals(fit.predict(d))


def test_a_fit_to_chunks_is_saved(tmp_path):
    fit = lmpy.bigglm("box ~ wt", [cars[:9], cars[9:]], "binomial")
    assert str(reloaded(fit, tmp_path).summary()) == str(fit.summary())


def test_what_needs_the_rows_is_refused(tmp_path):
    loaded = reloaded(lmpy.glm("am ~ wt + hp", cars, "binomial"), tmp_path)
    for ask in (loaded.confint, loaded.anova, loaded.drop1, loaded.predict, lambda: loaded.update(". ~ wt")):
        with pytest.raises(lmpy.LmpyError, match="rows"):
            ask()


def test_the_file_has_no_label_that_the_model_does_not_need(tmp_path):
    d = cars.assign(box=np.where(cars.gear == 5, "secret", cars.box), g=cars.g.replace("5", "hidden"))
    lmpy.glm("box ~ wt", d, "binomial", subset="gear < 5", cluster="carb").save(tmp_path / "a.json")
    lmpy.glm("extra ~ wt | g", d, "poisson", weights="1 * (gear < 5)").save(tmp_path / "b.json")
    text = (tmp_path / "a.json").read_text("utf-8") + (tmp_path / "b.json").read_text("utf-8")
    assert not [word for word in ("secret", "hidden", "Mazda") if word in text]


@pytest.mark.parametrize(
    ("part", "field", "value"),
    [
        ("family", "type", "cox"),
        ("family", "link", "sqrt"),
        ("misfit", "deviance", -1.0),
        ("misfit", "pearson_df", 999),
        ("misfit", "loglik", None),
    ],
)
def test_a_damaged_file_is_refused(part, field, value, tmp_path):
    path = tmp_path / "fit.json"
    lmpy.glm("am ~ wt", cars, "binomial").save(path)
    content = files.decode(path.read_bytes()).value
    content[part][field] = value
    path.write_bytes(files.encode(content))
    with pytest.raises(lmpy.LmpyError, match="damaged"):
        lmpy.load(path)
