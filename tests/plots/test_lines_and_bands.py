"""Fitted lines and their bands are the predictions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from lmpy import LmpyError, LmpyWarning, lm

from ..support import simulated

DATA = simulated()


def test_fitted_lines_are_the_predictions_of_each_group(whiteside):
    fit = lm("Gas ~ Insul * Temp", whiteside)
    ax = fit.plot_fit().axes[0]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["Before", "After"]
    for line, band, level in zip(ax.lines, ax.collections[1::2], ["Before", "After"], strict=True):
        want = fit.predict({"Temp": line.get_xdata(), "Insul": [level] * 100}, "confidence")
        assert_allclose(line.get_ydata(), want["fit"])
        assert_allclose(band.get_paths()[0].vertices[:, 1].max(), want["upr"].max())


def prediction_band(fit, x, by=None, weights=None):
    return fit.plot_fit(x, by, interval="prediction", weights=weights).axes[0]


@pytest.mark.filterwarnings("error::lmpy.LmpyWarning")
@pytest.mark.parametrize(
    ("fitted", "given", "new"),
    [
        ("1000 / z", None, "1000 / z"),
        ("z / mean(z)", None, f"z / {DATA['z'].mean()}"),
        (np.where(DATA["l"], 9.0, 2.0), None, "ifelse(l, 9, 2)"),
        ("k", 3, 3),
        ("k", "z^2 + l", "z^2 + l"),
    ],
)
def test_a_prediction_band_allows_for_the_weights(fitted, given, new):
    fit = lm("y ~ z + l", DATA, weights=fitted)
    ax = prediction_band(fit, "z", "l", given)
    for line, band, group in zip(ax.lines, ax.collections[1::2], [False, True], strict=True):
        want = fit.predict({"z": line.get_xdata(), "l": [group] * 100}, "prediction", weights=new)
        assert_allclose(np.unique(band.get_paths()[0].vertices[:, 1]), np.unique(want[["lwr", "upr"]]))


def test_the_whiskers_of_a_level_use_its_weight():
    fit = lm("y ~ l", DATA, weights=np.where(DATA["l"], 9.0, 2.0))
    want = fit.predict({"l": [False, True]}, "prediction", weights=[2, 9])
    assert_allclose(np.array(prediction_band(fit, "l").collections[1].get_segments())[:, :, 1], want[["lwr", "upr"]])


def test_a_band_whose_weights_are_unknown_says_so():
    for weights in ("k", DATA["z"].to_numpy(), "1:80"):
        with pytest.warns(LmpyWarning, match="weight of 1"):
            prediction_band(lm("y ~ x", DATA, weights=weights), "x")
    for weights in ("k", -1, [1, 2], "x - 100"):
        with pytest.raises(LmpyError, match="weights"):
            prediction_band(lm("y ~ x", DATA, weights="k"), "x", weights=weights)
