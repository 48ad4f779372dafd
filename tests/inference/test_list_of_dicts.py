"""New rows that are given as a list of dicts."""

from functools import partial

import numpy as np
import pytest

from lmpy import datasets, glm, lm, lmer


@pytest.mark.parametrize(
    ("model", "rest"), [(lm, "+ factor(cyl)"), (lm, "| cyl"), (partial(glm, family="Gamma"), ""), (lmer, "+ (1 | cyl)")]
)
def test_they_predict_as_columns_do_and_an_absent_key_is_missing(model, rest):
    fit = model(f"mpg ~ wt {rest}", datasets.load("mtcars"))
    predicted = fit.predict([{"wt": 3, "cyl": 4}, {"cyl": 8, "wt": 4.5}, {"cyl": 6}])
    np.testing.assert_allclose(predicted, [*fit.predict({"wt": [3, 4.5], "cyl": [4, 8]}), np.nan])
