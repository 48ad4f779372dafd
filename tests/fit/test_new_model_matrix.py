"""`fit.model_matrix(newdata)`: the fit's own columns on other rows."""

import numpy as np
import pandas as pd
import pytest

import lmpy

CARS = lmpy.datasets.load("mtcars")


@pytest.mark.parametrize("fitter", [lmpy.lm, lambda formula, data: lmpy.biglm(formula, [data[:9], data[9:]])])
def test_rows_times_coefficients_are_the_predictions(fitter):
    fit, new = fitter("mpg ~ poly(wt, 2) * factor(am)", CARS), CARS.iloc[[7, 3, 20]].copy()
    new.iloc[1, new.columns.get_loc("wt")] = np.nan
    x = fit.model_matrix(new)
    assert x.index.equals(new.index)
    assert x.isna().all(axis=1).tolist() == [False, True, False]
    np.testing.assert_allclose(x @ fit.coef, fit.predict(new))


def test_a_bare_matrix_keeps_its_order():
    x = pd.DataFrame({"wt": CARS.wt, "one": 1.0, "hp": CARS.hp * 1.0})
    pd.testing.assert_frame_equal(lmpy.lm_fit(x, CARS.mpg).model_matrix(x[:3]), x[:3], check_column_type=False)
