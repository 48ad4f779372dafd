"""A refit keeps what it was not asked to change."""

import pytest
from numpy.testing import assert_allclose

from lmpy import DataError, lm

from ..support import assert_same_fit, simulated

DATA = simulated(rows=120)
GAPPY = DATA.assign(x=DATA["x"].mask(DATA.index % 10 == 0), firm=DATA.index // 8)


def test_update_keeps_every_option():
    options = {"subset": "k > 1", "weights": GAPPY["w"], "offset": "u / c", "contrasts": {"a": "sum", "s": "SAS"}}
    options |= {"na_action": "exclude", "method": "qr", "env": {"c": 3, "twice": lambda x: 2 * x}}
    fit = lm("y ~ x + a + s", GAPPY, **options).update("log(. + 99) ~ . - s + twice(z)")
    want = lm("log(y + 99) ~ x + a + twice(z)", GAPPY, **options)
    assert_same_fit(fit, want)
    assert (fit.call, list(fit.resid.index)) == (want.call, list(want.resid.index))


def test_update_brings_back_the_rows_of_a_dropped_variable():
    assert_same_fit(lm("y ~ x + z", GAPPY).update(". ~ . - x"), lm("y ~ z", GAPPY))


def test_update_takes_new_weights_when_the_table_is_gone():
    fit = lm("y ~ x", DATA.to_dict("list"))
    assert_same_fit(fit.update(weights=DATA["w"]), lm("y ~ x", DATA, weights="w"))


@pytest.mark.parametrize("index", [GAPPY.index, GAPPY.index[::-1] // 2])
@pytest.mark.parametrize("options", [{}, {"na_action": "exclude"}, {"subset": "k > 1"}])
def test_update_takes_the_fits_own_results_though_rows_were_dropped(index, options):
    data = GAPPY.assign(w=GAPPY["w"] * (GAPPY.index % 7 > 0)).set_axis(index)
    rows = data.dropna(subset="x").query(options.get("subset", "k == k"))
    fit, clean = lm("y ~ x", data, weights="w", **options), lm("y ~ x", rows, weights="w")
    near = (clean.cooks_distance() < 0.02).to_numpy()
    expected = lm("y ~ x", rows[rows["w"] > 0][near], weights="w")
    assert_allclose(fit.update(subset=fit.cooks_distance() < 0.02).coef, expected.coef)
    expected = lm("y ~ x + z", rows, weights=1 / clean.fitted**2)
    assert_allclose(fit.update(". ~ . + z", data, weights=1 / fit.fitted**2).coef, expected.coef)


def test_results_of_other_rows_are_not_taken_for_the_fits_own():
    fit = lm("y ~ x", GAPPY)
    with pytest.raises(DataError):
        fit.update(weights=fit.fitted.abs().sort_values())
    with pytest.raises(DataError):
        fit.update(data=GAPPY[::-1], weights=fit.fitted.abs())
