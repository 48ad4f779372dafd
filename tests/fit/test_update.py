"""A refit keeps what it was not asked to change."""

from lmpy import lm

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
