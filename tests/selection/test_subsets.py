"""best_subsets, against leaps and against fitting every subset."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from lmpy import LmpyError, best_subsets, biglm, datasets, glm, lm, lm_fit, load

rng = np.random.default_rng(3)
D = pd.DataFrame(rng.normal(size=(60, 3)), columns=["x", "z", "u"]).assign(
    a=rng.choice(list("pqr"), 60), g=list("ABCDE") * 12, w=np.append(0, rng.uniform(1, 3, 59)), one=0.1
)
D["t"] = 1.7e9 + 100 * D.u
D["level"] = D.g.map(dict(zip("ABCDE", rng.normal(size=5))))
D["y"] = D.x * D.u + D.z + (D.a == "q") + D.level + rng.normal(size=60)


def test_agrees_with_leaps():
    subsets = best_subsets(lm("mpg ~ .", datasets.load("mtcars")), max_size=3)
    expected = [
        [278.3219375433, 11.62699261084, 0.7445938867802],
        [191.171966256, 1.218731520383, 0.818518937697],
        [169.2859295377, 0.1026357394606, 0.8335560802576],
    ]
    assert_allclose(subsets.table[["RSS", "Cp", "adj_r_squared"]], expected, rtol=1e-9)
    assert "wt + qsec + am" in str(subsets)
    assert [panel.collections[0].get_offsets()[0, 0] for panel in subsets.plot().axes] == [3] * 4


@pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")
@pytest.mark.parametrize(
    ("terms", "rest"),
    [
        ("x a z x:a", "+ offset(u)"),
        ("x z a", "- 1"),
        ("one x z I(x+z) a", ""),
        ("x t z x:t", ""),
        ("level x a z", "| g"),
    ],
)
def test_agrees_with_fitting_every_subset(terms, rest):
    def fit(some):
        return lm(f"y ~ {' + '.join(some)} {rest}", D, weights="w")

    terms = terms.split()
    subsets = best_subsets(fit(terms))
    for size, row in subsets.table.iterrows():
        allowed = [some for some in combinations(terms, size) if set(":".join(some).split(":")) <= set(some)]
        assert_allclose(row.RSS, min(fit(some).deviance for some in allowed), rtol=1e-8)
    assert_allclose(subsets.best("AIC").aic, subsets.table.AIC.min())
    assert_allclose(subsets.best("BIC").bic, subsets.table.BIC.min())
    assert_allclose(subsets.best("adj_r_squared").summary().adj_r_squared, subsets.table.adj_r_squared.max())


@pytest.mark.parametrize("formula", ["y ~ a * x + z + u", "y ~ a + x + z | g"])
def test_needs_no_rows(formula, tmp_path):
    fit = lm(formula, D)
    fit.save(tmp_path / "fit.json")
    expected = best_subsets(fit)
    for other in (load(tmp_path / "fit.json"), biglm(formula, [D[:30], D[30:]])):
        pd.testing.assert_frame_equal(best_subsets(other).table, expected.table)
    assert_allclose(best_subsets(other).best().coef, expected.best().coef)


def test_the_best_fit_keeps_the_rows_of_the_whole():
    assert best_subsets(lm("y ~ z + u", D.assign(u=D.u.mask(D.index < 3))), 1).best().nobs == 57


def test_refusals():
    for fit, reason in [
        (lm_fit(rng.normal(size=(60, 23)), D.y), "too many subsets"),
        (lm("y ~ 0 + a + g", D), "columns of g depend"),
        (lm("y ~ 1", D), "no terms"),
        (lm("cbind(y, u) ~ x", D), "response"),
        (glm("y ~ x", D, family="gaussian"), "least squares"),
    ]:
        with pytest.raises(LmpyError, match=reason):
            best_subsets(fit)
