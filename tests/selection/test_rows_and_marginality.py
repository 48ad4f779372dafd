"""Selection compares like with like."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from lmpy import LmpyWarning, biglm, lm

from ..support import simulated

DATA = simulated(rows=120)
GAPPY = DATA.assign(x=DATA["x"].mask(DATA.index % 10 == 0), firm=DATA.index // 8)


def test_selection_compares_on_the_same_rows():
    complete = GAPPY.dropna()
    assert lm("y ~ x + u", GAPPY).step(k=1e3).nobs == len(complete)
    with pytest.warns(LmpyWarning, match="108 of 120 rows"):
        table = lm("y ~ z", GAPPY).add1(["x", "u"]).table
    assert_allclose(table["RSS"], [lm(f"y ~ z{more}", complete).deviance for more in ("", " + x", " + u")])


def test_selection_respects_marginality():
    assert list(lm("y ~ x * a + z", DATA).drop1().table.index) == ["<none>", "z", "x:a"]
    assert list(lm("y ~ x", DATA).add1("~ x * a * z").table.index) == ["<none>", "a", "z"]
    chosen = lm("y ~ 1", DATA).step("~ (x + z + a + u)^2", k=np.log(120))
    assert (sorted(chosen.term_labels), len(chosen.path)) == (["a", "x", "z"], 4)
    assert_allclose(np.diff(chosen.path["AIC"].iloc[[0, -1]]), chosen.bic - lm("y ~ 1", DATA).bic)


def test_rows_of_zero_weight_are_like_deleted_rows():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 7)), columns=list("yabcdef"))
    data["w"] = 1.0 * (data.index < 50)
    formula = "y ~ a + b + c + d + e + f"
    deleted = lm(formula, data[:50])
    for weighted in lm(formula, data, weights="w"), biglm(formula, [data], weights="w"):
        assert weighted.step().term_labels == deleted.step().term_labels
        assert_allclose(weighted.step().path["AIC"], deleted.step().path["AIC"])
        assert_allclose(weighted.drop1().table, deleted.drop1().table)
    assert_allclose(lm(formula, data, weights="w").add1("a:b").table, deleted.add1("a:b").table)


@pytest.mark.parametrize(("formula", "scope"), [("y ~ 1", "y ~ ."), ("y ~ 1", None), ("y ~ x", "~ .")])
def test_a_search_that_cannot_add_says_so(formula, scope):
    with pytest.warns(LmpyWarning, match="no term to add"):
        lm(formula, DATA).step(scope)
    assert "x" in lm(formula, DATA).step("~ . + x + z", direction="forward").term_labels
