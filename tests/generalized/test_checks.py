"""The warnings of overdispersion, and of the bias from absorbing small levels."""

import warnings

import numpy as np
import pandas as pd
import pytest

import lmpy

looms = lmpy.datasets.load("warpbreaks")


def said(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call()
    return [str(warning.message) for warning in caught]


def overdispersed(*arguments, **options):
    return any("overdispersed" in text for text in said(lambda: lmpy.glm(*arguments, **options)))


def test_overdispersion_is_named_once_with_three_mends():
    (text,) = said(lambda: lmpy.glm("breaks ~ wool + tension", looms, "poisson").drop1())
    assert all(words in text for words in ["4.3 times", "quasipoisson", "negative.binomial", "vcov="])


@pytest.mark.parametrize(
    ("family", "options"),
    [("quasipoisson", {}), ("negative.binomial", {}), ("poisson", {"vcov": "HC1"}), ("poisson", {"cluster": "breaks"})],
)
def test_each_mend_ends_the_warning(family, options):
    assert not overdispersed("breaks ~ wool + tension", looms, family, **options)


def test_grouped_trials_can_be_overdispersed():
    d = {"s": [1, 18, 3, 15, 2, 19, 10, 5]}
    assert overdispersed("cbind(s, 20 - s) ~ 1", d, "binomial")
    assert overdispersed("I(s / 20) ~ 1", d, "binomial", weights=[20] * 8)


def test_a_response_of_0_and_1_is_never_overdispersed():
    assert not overdispersed("breaks > 25 ~ wool", looms, "binomial", weights="breaks")


def test_frequencies_are_not_taken_for_overdispersion():
    assert not overdispersed("y ~ 1", {"y": range(6), "n": [368, 368, 184, 61, 15, 4]}, "poisson", weights="n")
    assert overdispersed("y ~ 1", {"y": range(6), "n": [700, 100, 50, 50, 50, 50]}, "poisson", weights="n")


def test_one_unlikely_event_is_not_overdispersion():
    d = {"y": [1] + [0, 1, 2, 1] * 5, "t": [1e-4] + [1] * 20}
    assert not overdispersed("y ~ offset(log(t))", d, "poisson")


def test_rows_that_are_fitted_exactly_do_not_hide_overdispersion():
    zeros = pd.DataFrame({"breaks": [0] * 500, "tension": "none"})
    assert overdispersed("breaks ~ tension", pd.concat([looms, zeros], ignore_index=True), "poisson")


@pytest.mark.parametrize("mean", [0.1, 1, 30])
def test_poisson_counts_get_no_warning(mean):
    rng = np.random.default_rng(1)
    x = rng.normal(size=30)
    samples = rng.poisson(mean * np.exp(x), (30, 30))
    assert not any(overdispersed("y ~ x", {"x": x, "y": y}, "poisson") for y in samples)


@pytest.mark.parametrize(("rows", "trials", "biased"), [(2, 1, True), (8, 1, True), (40, 1, False), (2, 50, False)])
def test_few_trials_for_each_absorbed_level_bias_a_logit(rows, trials, biased):
    rng = np.random.default_rng(1)
    x = rng.normal(size=50 * rows)
    d = {"id": np.repeat(range(50), rows), "x": x, "s": rng.binomial(trials, 1 / (1 + np.exp(-x)))}
    texts = said(lambda: lmpy.glm(f"cbind(s, {trials} - s) ~ x | id", d, "binomial"))
    assert sum("bias" in text for text in texts) == biased
    assert not said(lambda: lmpy.glm("s ~ x | id", d, "poisson"))
