"""A mixed model's file. A loaded fit must give the answers of the fit that was saved."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

import lmpy
from lmpy import LmpyError, LmpyWarning, lmer
from lmpy.storage import files

RNG = np.random.default_rng(4)
PEOPLE = np.repeat(range(12), 6)
DATA = pd.DataFrame(
    {
        "id": pd.Categorical([f"person{i:02}" for i in PEOPLE]),
        "number": PEOPLE * 7,
        "site": [f"site{i // 3}" for i in PEOPLE],
        "f": list("uvw") * 24,
        "x": RNG.normal(50, 2, 72),
        "z": RNG.normal(size=72),
        "w": np.where(PEOPLE == 11, 0, RNG.uniform(1, 2, 72)),
    }
)
DATA["y"] = DATA["x"] + RNG.normal(0, 2, (12, 3))[PEOPLE, np.arange(72) % 3] + RNG.normal(size=72) + PEOPLE
FITTED = DATA[:60]


def cube(x):
    return x**3


def reloaded(fit, path, **env):
    fit.save(path)
    return lmpy.load(path, env)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ f * I(x - 50) + (x | id)", {}),
        ("y ~ f + x + I(2 * x) + (1 | site/number)", {"reml": False, "weights": "w"}),
        ("y ~ f + offset(x) + (scale(z) + cube(z) || factor(number))", {"env": {"cube": cube}}),
        ("y ~ f + (0 + relevel(factor(f), 'v') | id)", {"contrasts": "sum", "subset": "number < 70"}),
    ],
)
def test_a_loaded_fit_gives_the_same_answers(formula, options, tmp_path):
    fit = lmer(formula, DATA, **options)
    env = options.get("env", {})
    loaded = reloaded(reloaded(fit, tmp_path / "first.json", **env), tmp_path / "second.json", **env)
    asked = [str, lambda m: m.summary(), lambda m: m.anova(2), lambda m: m.emmeans("f").pairs()]
    asked += [lambda m: m.anova()] if fit.coef.notna().all() else []
    for ask in asked:
        assert str(ask(loaded)) == str(ask(fit))
    tables = [lambda m: m.variances(), lambda m: m.tidy(), lambda m: m.confint(), lambda m: m.glance()]
    tables += [lambda m: m.predict(FITTED[["f", "x"]], interval="confidence", random=False)]
    tables += [lambda m, name=name: m.ranef()[name] for name in fit.ranef()]
    for ask in tables:
        assert_frame_equal(ask(loaded), ask(fit), check_exact=True)
    assert_series_equal(loaded.predict(FITTED), fit.predict(FITTED), check_exact=True)
    assert_series_equal(loaded.predict(FITTED[:1]), fit.predict(FITTED)[:1])


def test_a_fit_with_no_fixed_effects_and_one_on_the_boundary(tmp_path):
    for fit in lmer("y ~ 0 + (1 | id)", DATA), lmer("I(z - mean(z)) ~ 1 + (1 | f)", DATA.assign(z=PEOPLE)):
        assert str(reloaded(fit, tmp_path / "fit.json").summary()) == str(fit.summary())


@pytest.mark.parametrize("group", ["id", "factor(id)", "site:id", "factor(id, levels = unique(id))"])
@pytest.mark.parametrize("options", [{"weights": "w"}, {"subset": "number < 77"}])
def test_a_level_that_was_not_fitted_is_not_named(group, options, tmp_path):
    path = tmp_path / "fit.json"
    loaded = reloaded(lmer(f"y ~ x + (1 | {group})", DATA, **options), path)
    assert "person10" in path.read_text()
    assert "person11" not in path.read_text()
    if "unique" not in group:
        with pytest.warns(LmpyWarning, match="person11"):
            assert_series_equal(loaded.predict(DATA[-1:]), loaded.predict(DATA[-1:], random=False))


def test_what_needs_the_rows_is_refused(tmp_path):
    fit = lmer("y ~ x + (1 | id)", DATA)
    loaded = reloaded(fit, tmp_path / "fit.json")
    asked = [lambda: loaded.fitted, lambda: loaded.resid, loaded.predict, loaded.plot, loaded.augment, loaded.update]
    for ask in [*asked, lambda: lmpy.anova(loaded, fit)]:
        with pytest.raises(LmpyError, match="rows"):
            ask()


def test_a_grouping_that_new_rows_cannot_give_is_refused(tmp_path):
    fit = lmer("y ~ x + (1 | g)", DATA, env={"g": PEOPLE})
    with pytest.raises(LmpyError, match="cannot be saved"):
        fit.save(tmp_path / "fit.json")


def test_a_changed_function_in_a_random_term_is_noticed(tmp_path):
    lmer("y ~ x + (0 + cube(z) | id)", DATA, env={"cube": cube}).save(tmp_path / "fit.json")
    with pytest.raises(LmpyError, match="another cube"):
        lmpy.load(tmp_path / "fit.json", {"cube": np.square})


@pytest.fixture(scope="module")
def content(tmp_path_factory):
    path = tmp_path_factory.mktemp("mixed") / "fit.json"
    lmer("y ~ f + (z | id)", DATA).save(path)
    return path.read_text()


@pytest.mark.parametrize(
    ("place", "value"),
    [
        ("sigma", 0.0),
        ("loglik", "NaN"),
        ("random", []),
        ("random.0.text", "~x"),
        ("random.0.by", ["site"]),
        ("random.0.by", []),
        ("random.0.codings", []),
        ("random.0.column_names", ["a", "b"]),
        ("random.0.levels.0.codes", [0] * 12),
        ("random.0.covariance.values", [1.0, 1.5, 1.5, 1.0]),
        ("random.0.covariance.values", [-1.0, 0.0, 0.0, 1.0]),
        ("random.0.effects.shape", [2, 12]),
        ("satterthwaite.df", 0),
        ("satterthwaite.slopes.0.shape", [1, 9]),
        ("scaled_quartiles", [0.0]),
        ("fitted_by", "lm"),
    ],
)
def test_a_damaged_file_is_refused(content, place, value, tmp_path):
    part = fit = json.loads(content)["fit"]
    *outer, last = place.split(".")
    for key in outer:
        part = part[int(key) if key.isdigit() else key]
    part[last] = value
    (tmp_path / "fit.json").write_bytes(files.encode(fit))
    with pytest.raises(LmpyError, match="damaged"):
        lmpy.load(tmp_path / "fit.json")


def test_the_manual_names_every_field(content):
    manual = (Path(__file__).parents[2] / "docs/file-format.md").read_text("utf-8")
    fit = json.loads(content)["fit"]
    assert [key for key in (*fit, *fit["random"][0], *fit["satterthwaite"]) if f"`{key}`" not in manual] == []
