"""Identities that hold for every table and formula."""

import contextlib

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from lmpy import LmpyError, lm
from lmpy.formula.functions import FUNCTIONS
from lmpy.formula.parser import parse

from .strategies import BY_ROW, FACTORS, contrasts, formulas, hierarchical_formulas, options, right_sides, seeds, tables
from .support import assert_same_fit, simulated

# A generated formula may repeat a variable.
pytestmark = pytest.mark.filterwarnings("ignore:.*crossed with itself")


def _root_weights(fit):
    return np.sqrt(fit.model_frame().get("(weights)", 1.0))


@given(formulas(), tables(), options)
def test_residuals_are_orthogonal_to_x(formula, data, options):
    fit = lm(formula, data, **options)
    x, residuals = fit.model_matrix().mul(_root_weights(fit), axis=0), fit.resid * _root_weights(fit)
    assert np.all(np.abs(residuals @ x) <= 1e-7 * np.linalg.norm(x, axis=0) * np.linalg.norm(fit.effects))


@given(formulas(), tables(), options)
def test_sums_of_squares_add_up(formula, data, options):
    fit = lm(formula, data, **options)
    frame = fit.model_frame()
    y, weights = frame["y"] - frame.get("offset(u)", 0), _root_weights(fit) ** 2 * np.ones(len(frame))
    centre = np.average(y, weights=weights) if "(Intercept)" in fit.coef else 0
    table = fit.anova().table
    assert_allclose(table["Sum Sq"].sum(), np.sum(weights * (y - centre) ** 2), rtol=1e-9)
    assert table["Df"].sum() == fit.nobs - ("(Intercept)" in fit.coef)


@given(hierarchical_formulas(), tables(), contrasts)
def test_contrasts_do_not_change_a_hierarchical_fit(formula, data, contrast):
    assert_allclose(lm(formula, data, contrasts=(contrast, contrast)).fitted, lm(formula, data).fitted, atol=1e-7)


@given(formulas(), tables(), options, seeds)
def test_row_order_does_not_matter(formula, data, options, seed):
    assert_same_fit(lm(formula, data.sample(frac=1, random_state=seed), **options), lm(formula, data, **options), 1e-7)


@given(formulas(["x", "u", "I(x^2)", "scale(z)", *FACTORS]), tables(), st.integers(-40, 40), st.integers(-40, 40))
def test_units_do_not_matter(formula, data, x_power, w_power):
    rescaled = data.assign(x=data["x"] * 10.0**x_power, z=data["z"] * 1.8 + 32, w=data["w"] * 10.0**w_power)
    got, want = (lm(formula, each, weights="w").summary().coefficients["t value"] for each in (rescaled, data))
    assert_allclose(got, want, rtol=1e-7, atol=1e-7)


@given(formulas(BY_ROW), tables(), seeds)
def test_a_zero_weight_is_a_deleted_row(formula, data, seed):
    kept = np.random.default_rng(seed).random(len(data)) > 0.15
    zeroed, deleted = lm(formula, data, weights=data["w"] * kept), lm(formula, data[kept], weights="w")
    assume(zeroed.xlevels == deleted.xlevels)
    assert_same_fit(zeroed, deleted, 1e-7)
    assert_allclose(zeroed.hatvalues(), deleted.hatvalues(), atol=1e-8)


@given(formulas(), tables(), options)
def test_predicting_the_fitted_rows_gives_the_fitted_values(formula, data, options):
    fit = lm(formula, data, **options)
    assert_allclose(fit.predict(data.loc[fit.fitted.index[::3]]), fit.fitted[::3], atol=1e-8)


@given(formulas(["x", "z", "a", "b", "s"]), tables(), options)
def test_dummy_coefficients_rebuild_the_fit(formula, data, options):
    fit = lm(formula, data, **options)
    frame = fit.model_frame()
    total = frame.get("offset(u)", 0.0)
    for term, coef in fit.dummy_coef().items():
        factors = [name for name in term.split(":") if name in fit.xlevels]
        cells = frame[factors].astype(str).agg(":".join, axis=1) if factors else [term] * len(frame)
        numbers = frame[[name for name in term.split(":") if name in ("x", "z")]].prod(axis=1)
        total = total + coef.fillna(0)[cells].to_numpy() * numbers
    assert_allclose(total, fit.fitted, atol=1e-7)


@given(right_sides(BY_ROW), right_sides(BY_ROW), tables(100, 200))
def test_a_product_is_both_sides_and_their_interaction(a, b, data):
    assume(a.count(" ") + b.count(" ") <= 8)
    assert_same_fit(lm(f"y ~ {a} * {b}", data), lm(f"y ~ {a} + {b} + {a}:{b}", data))


@given(hierarchical_formulas(BY_ROW), tables(), st.booleans())
def test_influence_is_that_of_leaving_the_row_out(formula, data, weighted):
    fit = lm(formula, data, weights="w" if weighted else None)
    row = fit.hatvalues().idxmin()
    assume(fit.df_residual > 2 and fit.hatvalues()[row] < 0.9)
    without = fit.update(data=data.drop(row))
    assume(without.coef.isna().equals(fit.coef.isna()))
    errors = np.sqrt(np.diag(fit.vcov())) * without.sigma / fit.sigma
    assert_allclose(fit.dfbetas().loc[row], ((fit.coef - without.coef) / errors).dropna(), atol=1e-7)


SMALL = simulated(rows=12).assign(day=np.arange(12).astype("M8[D]"))
SMALL.loc[0, ["x", "s"]] = None
ATOMS = [*SMALL, ".", "0", "1", "2", "-1", "0.5", "1e300", "Inf", "NA", "NULL", "TRUE", "'u'", "''", "c()", "1:3"]
SIGNS = [*"+-*/:^~<>&|!=,()[]`'\"\\%$# ", "%in%", "%%", "%*%", "==", "**"]
CALLS = [name for name in FUNCTIONS if name[0].isalpha()]


def _compound(parts):
    call = st.builds(
        "{}({})".format,
        st.integers(0, len(CALLS) - 1).map(CALLS.__getitem__),
        st.lists(parts, max_size=3).map(", ".join),
    )
    operation = st.builds("I({} {} {})".format, parts, st.sampled_from([*"+-*/:^<&", "==", "%in%", "%%", "%*%"]), parts)
    return call | operation | st.builds("{}[{}]".format, parts, parts)


@pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")
@settings(max_examples=10 * settings().max_examples)
@given(
    st.text()
    | st.lists(st.sampled_from([*ATOMS, *SIGNS, *SIGNS]), max_size=10).map("".join).map("y ~ {}".format)
    | st.recursive(st.sampled_from(ATOMS), _compound, max_leaves=6).map("y ~ {}".format)
)
def test_any_text_fits_or_gets_lmpys_own_error(formula):
    with contextlib.suppress(LmpyError):
        fit = lm(formula, SMALL)
        assert parse(fit.formula).text == fit.formula
        assert "Residual standard error" in str(fit.summary())
        assert len(fit.predict(SMALL[:2])) == 2
