"""A balanced design has aov's tests, and the order of the rows, the labels and the units change nothing."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lmpy

pytestmark = pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")

# The fixed terms, aov's error terms, and the groups that have a random intercept.
BALANCED = {
    "blocks": ("a * b", "g", ["g"]),
    "split plot": ("a * b", "g/a", ["g", "g:a"]),
    "strip plot": ("a * b", "g/(a + b)", ["g", "g:a", "g:b"]),
    "split-split plot": ("a * b * c", "g/a/b", ["g", "g:a", "g:a:b"]),
    "between and within": ("arm * a", "g/a", ["g", "g:a"]),
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("design", BALANCED)
def test_a_balanced_design_has_the_tests_of_aov(design, seed):
    fixed, errors, groups = BALANCED[design]
    rng = np.random.default_rng(seed)
    sizes = {"g": rng.choice([6, 8]), "a": rng.integers(2, 5), "b": rng.integers(2, 4), "c": 2}
    data = pd.DataFrame(itertools.product(*map(range, sizes.values())), columns=list(sizes))
    data = data.assign(arm=data["g"] % 2).astype("category")
    data["y"] = rng.normal(size=len(data))
    for group in groups:  # Coarser groups vary far more, which keeps every variance from the boundary.
        codes = data.groupby(group.split(":"), observed=True).ngroup().to_numpy()
        data["y"] += rng.normal(size=len(data))[codes] * 3.0 ** (3 - group.count(":"))

    fit = lmpy.lmer(f"y ~ {fixed} + " + " + ".join(f"(1 | {group})" for group in groups), data)
    assert not fit.is_singular
    strata = lmpy.aov(f"y ~ {fixed} + Error({errors})", data).summary().table
    for type in (2, 3):
        tests = fit.anova(type=type).table
        assert len(tests) == strata["F value"].count()
        for (stratum, term), row in strata.dropna(subset="F value").iterrows():
            want = [row["Df"], strata.loc[(stratum, "Residuals"), "Df"], row["F value"]]
            assert_allclose(tests.loc[term, ["NumDF", "DenDF", "F value"]].astype(float), want, rtol=1e-7)


RANDOM_TERMS = ["(1 | g)", "(x | g)", "(x || g)", "(1 | g/s)", "(1 | g) + (1 | h)", "(x | g) + (1 | h)"]


@pytest.fixture(scope="module", params=range(len(RANDOM_TERMS) + 3))
def fit(request):
    """An unbalanced, weighted model. The last few are by maximum likelihood, and have variances near zero."""
    is_faint, kind = divmod(request.param, len(RANDOM_TERMS))
    rng = np.random.default_rng(request.param)
    g, s, h, a = (rng.integers(0, levels, 80) for levels in (9, 3, 6, 3))
    x, w = rng.normal(size=80), rng.uniform(0.5, 2, 80)
    effects = rng.normal(0, 0.1 if is_faint else 1, (4, 27))
    y = x + a / 2 + effects[0, g] + effects[1, g] * x + effects[2, 3 * g + s] + effects[3, h] + rng.normal(size=80)
    data = pd.DataFrame({"y": y, "x": x, "w": w, "g": g, "s": s, "h": h, "a": np.array(["p", "q", "r"])[a]})
    return lmpy.lmer(f"y ~ a + x + {RANDOM_TERMS[kind]}", data, weights="w", reml=not is_faint), data


def assert_same_tests(one, other, unit=1):
    """The fits have the same tests, and the same fitted values once the other's are divided by the unit."""
    assert one.is_singular == other.is_singular
    columns = ["NumDF", "DenDF", "F value"]
    assert_allclose(other.anova().table[columns], one.anova().table[columns], rtol=1e-6)
    columns = ["df", "t value"]
    assert_allclose(other.summary().coefficients[columns], one.summary().coefficients[columns], rtol=1e-6)
    assert_allclose(other.fitted.sort_index() / unit, one.fitted, atol=1e-6)


def test_shuffling_the_rows_changes_nothing(fit):
    fit, data = fit
    other = fit.update(data=data.sample(frac=1, random_state=0))
    assert_same_tests(fit, other)
    assert other.loglik == pytest.approx(fit.loglik, abs=1e-9)


def test_relabelling_the_groups_changes_nothing(fit):
    fit, data = fit
    other = fit.update(data=data.assign(g=[f"no. {g * 4 % 9}" for g in data["g"]], s=-data["s"], h=data["h"] * 5 % 7))
    assert_same_tests(fit, other)
    assert other.loglik == pytest.approx(fit.loglik, abs=1e-9)


def test_rescaling_changes_nothing(fit):
    fit, data = fit
    other = fit.update(data=data.assign(y=data["y"] * 1e-7, x=data["x"] * 86400, w=data["w"] * 1e6))
    assert_same_tests(fit, other, unit=1e-7)
    assert other.sigma == pytest.approx(fit.sigma * 1e-4, rel=1e-6)
