"""The route that `auto` takes never shows in the answer.

The sizes at which it switches are moved, so that small tables take every route.
"""

from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from lmpy import lm
from lmpy.linalg import matrix, reduce, refine

from ..strategies import formulas, options, seeds, tables
from ..support import assert_same_fit, simulated

# A generated formula may repeat a variable.
pytestmark = pytest.mark.filterwarnings("ignore:.*crossed with itself")

CROSS_PRODUCTS = [(reduce, "SMALL_WORK", 0), (refine, "CHEAP_TO_REFINE", 0)]
WEAK_COLUMNS = [*CROSS_PRODUCTS, (reduce, "MODERATE_WORK", 0)]
ROUTES = {
    "Householder, refined": [],
    "cross-products": CROSS_PRODUCTS,
    "cross-products with weak columns": WEAK_COLUMNS,
    "cross-tabulations": [*WEAK_COLUMNS, (matrix, "TABULATE_FROM", 0)],
}


def by_route(route, *arguments, **options):
    with ExitStack() as stack:
        for change in ROUTES[route]:
            stack.enter_context(patch.object(*change))
        fit = lm(*arguments, **options)
        return fit, fit.resid, fit.hatvalues()


@pytest.mark.parametrize("route", ROUTES)
@given(formula=formulas(), data=tables(100, 300), options=options)
def test_every_route_equals_qr(route, formula, data, options):
    (fit, residuals, leverage), want = (
        by_route(route, formula, data, **options),
        lm(formula, data, method="qr", **options),
    )
    assert_same_fit(fit, want, 1e-8)
    assert_allclose(residuals, want.resid, atol=1e-8)
    assert_allclose(leverage, want.hatvalues(), atol=1e-8)


@pytest.mark.parametrize("route", ROUTES)
@given(seed=seeds, closeness=st.floats(0, 4), noise=st.floats(0, 4), origin=st.sampled_from([0, 3, 1e4]))
def test_on_both_sides_of_the_condition_at_which_auto_switches(route, seed, closeness, noise, origin):
    data = simulated(seed, 200)
    data["twin"] = origin + data["x"] + data["u"] * 10**-closeness
    data["y"] = data["twin"] + data["y"] * 10**-noise
    formula = "y ~ x + a * b + twin + z"
    assert_same_fit(by_route(route, formula, data)[0], lm(formula, data, method="qr"), 1e-8)


@pytest.mark.parametrize(
    "formula", ["y ~ x + a * b + g", "y ~ g * x + h", "y ~ 0 + g + g:z + a", "y ~ g + year + I(year^2)"]
)
def test_large_factors_at_their_real_size(formula):
    data = simulated(rows=30_000)
    group = np.random.default_rng(1).integers(60, size=len(data))
    data = data.assign(g=group, h=group // 10, year=2000 + 10 * data["u"]).astype({"g": "category", "h": "category"})
    fit = lm(formula, data, weights="w")
    assert_same_fit(fit, fit.update(method="qr"), 1e-8)
    assert_allclose(fit.hatvalues().sum(), fit.rank)
