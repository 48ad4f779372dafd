"""Pairs of means, where there are many, and where their variances nearly cancel."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from lmpy import LmpyError, lm

from ..support import peak_mb, simulated


def test_editing_the_means_changes_no_comparison():
    means = lm("y ~ a * l", simulated()).emmeans("a", by="l")
    before = str(means), str(means.pairs())
    table = means.table
    table.iloc[:] = table.iloc[::-1].to_numpy()
    assert (str(means), str(means.pairs())) == before


def test_memory_follows_the_result():
    data = simulated(rows=900).assign(g=[f"l{i}" for i in range(300)] * 3)
    fit = lm("y ~ g", data)
    means = fit.emmeans("g")
    assert peak_mb(lambda: means.pairs("none")) < 40
    table = means.pairs().table
    assert_allclose(table["SE"], fit.sigma * (2 / 3) ** 0.5)
    extreme = table.nlargest(2, "t.ratio")
    assert_allclose(extreme["p.value"], stats.studentized_range.sf(2**0.5 * extreme["t.ratio"], 300, 600), rtol=1e-6)
    with pytest.raises(LmpyError, match="1,000,000 comparisons"):
        lm("y ~ x", data).emmeans("x", at={"x": np.arange(2000)}).pairs()


def test_a_difference_keeps_its_digits_where_the_means_are_far_less_certain():
    fit = lm("y ~ a + x", simulated())
    assert_allclose(fit.emmeans("a", at={"x": 1e9}).pairs().table["SE"], fit.emmeans("a").pairs().table["SE"])


def test_a_difference_can_be_estimable_where_the_means_are_not():
    fit = lm("y ~ a + x + twice", simulated().eval("twice = 2 * x"))
    means = fit.emmeans("a", at={"x": 1, "twice": 0})
    assert means.table["emmean"].isna().all()
    assert_allclose(means.pairs().table["estimate"][0], -fit.coef["as"])
