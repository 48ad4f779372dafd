"""The parts of the language that R cannot be asked about: Python's spellings, and `env`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from lmpy import FormulaError, lm, model_matrix

from ..support import simulated

DATA = simulated()


@pytest.mark.parametrize(
    ("python", "r"),
    [
        ("I(x**2)", "I(x^2)"),
        ("(x + z + a)**2", "(x + z + a)^2"),
        ("np.log(z) + np.sqrt(z)", "log(z) + sqrt(z)"),
        ("poly(x, 2, raw=True)", "poly(x, 2, raw = TRUE)"),
        ("C(k)", "factor(k)"),
        ("np.where(l, x, 0)", "ifelse(l, x, 0)"),
        ("bs(x, knots=[-0.5, 0.5])", "splines::bs(x, knots = c(-0.5, 0.5))"),
        ("I(x - np.mean(x))", "I(x - mean(x))"),
    ],
)
def test_pythons_spelling_gives_the_same_columns(python, r):
    assert_allclose(model_matrix(f"~ {python}", DATA), model_matrix(f"~ {r}", DATA))


def test_text_levels_are_in_dictionary_order():
    assert lm("y ~ s", DATA).xlevels == {"s": ["apple", "Fig", "pear"]}


def test_env_gives_constants_and_functions_but_never_hides_a_column():
    env = {"knot": 0.5, "hinge": lambda x, at: np.maximum(x - at, 0), "x": 99}
    fit = lm("y ~ x + hinge(x, at = knot)", DATA, env=env)
    want = lm("y ~ x + pmax(x - 0.5, 0)", DATA)
    assert_allclose(fit.coef, want.coef)
    env["knot"] = 2
    assert_allclose(fit.predict({"x": [3.0], "knot": [7]}), want.predict({"x": [3.0]}))


def test_a_function_cannot_alter_the_data():
    def doubled(x):
        x *= 2
        return x

    data = DATA.copy()
    assert_allclose(
        lm("y ~ doubled(x) + I(x^2)", data, env={"doubled": doubled}).fitted, lm("y ~ poly(x, 2)", DATA).fitted
    )
    pd.testing.assert_frame_equal(data, DATA)


def test_a_function_of_the_whole_column_fits_but_does_not_predict():
    fit = lm("y ~ centred(x)", DATA, env={"centred": lambda x: x - x.mean()})
    assert_allclose(fit.coef["(Intercept)"], DATA["y"].mean())
    with pytest.raises(FormulaError, match="depends on the others"):
        fit.predict(DATA[:3])


def test_a_vector_from_outside_the_data_does_not_predict():
    fit = lm("y ~ x + v", DATA, env={"v": DATA["z"].to_numpy()})
    assert_allclose(fit.coef, lm("y ~ x + z", DATA).coef)
    with pytest.raises(FormulaError, match="Compute it as a column"):
        fit.predict(DATA[::-1])


def test_the_same_formula_on_other_data_learns_afresh():
    for data in (DATA, simulated(1)):
        assert_allclose(
            model_matrix("~ scale(x) - 1", data).iloc[:, 0], (data["x"] - data["x"].mean()) / data["x"].std()
        )


def test_polynomial_contrasts_stay_orthonormal_at_many_levels():
    x = model_matrix("~ ordered(g)", {"g": np.arange(90)}).to_numpy()[:, 1:]
    assert_allclose(x.T @ x, np.eye(89), atol=1e-13)
    assert_allclose(np.diff(x[:, 2], 4), 0, atol=1e-14)


def test_a_labelled_contrast_matrix_goes_by_its_labels():
    contrast = pd.DataFrame({"first": [-1, 1, 0], "last": [0, -1, 1]}, index=["s", "u", "v"])
    x = model_matrix("~ a", DATA, contrasts={"a": contrast})
    assert list(x) == ["(Intercept)", "afirst", "alast"]
    assert_allclose(x.iloc[:, 1:], contrast.loc[DATA["a"]])
