"""An option that is given as an array never takes the place of a column."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lmpy
from lmpy import LmpyError, lm
from lmpy.design.specification import ARRAY_OPTIONS

DATA = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (12, 3)), columns=["y", "x", "w"])


@pytest.mark.parametrize("name", ARRAY_OPTIONS)
def test_a_column_with_the_name_of_an_option(name):
    data, ones = DATA.rename(columns={"w": name}), np.ones(12)
    for formula in (f"`{name}` ~ x", "y ~ .", f"y ~ x | `{name}`"):
        with pytest.raises(LmpyError, match="Rename that column"):
            lm(formula, data, weights=ones)
    with pytest.raises(LmpyError, match="Rename that column"):
        lm("y ~ x", data, weights=ones, subset=f"`{name}` > 1.5")
    with pytest.raises(LmpyError, match="Rename that column"):
        lm("y ~ x", data, weights=ones).update(f". ~ . + `{name}`", data)
    bare = lmpy.lm_fit(data[["x", name]], data.y, weights=ones, cluster=np.arange(12) % 4)
    assert_allclose(bare.coef, lm("y ~ 0 + x + w", DATA).coef)


def test_a_model_frame_can_be_fitted_again():
    fit = lm("y ~ x", DATA, weights="w")
    for weights in (DATA.w, "`(weights)`"):
        again = lm("y ~ . - `(weights)`", fit.model_frame(), weights=weights)
        assert_allclose(again.coef, fit.coef)
        assert_allclose(again.update(". ~ 1").coef, fit.update(". ~ 1").coef)
