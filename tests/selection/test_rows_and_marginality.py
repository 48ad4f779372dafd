"""Selection compares like with like."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from lmpy import LmpyWarning, lm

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
