"""The plots of a local regression draw its own numbers."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from lmpy import local_lm

from ..support import simulated

DATA = simulated()


def test_local_plots():
    fit = local_lm("y ~ x + l", DATA, bandwidth=0.7)
    x, y = fit.plot().axes[0].lines[1].get_data()
    assert_allclose(y, fit.predict({"x": x, "l": [True] * len(x)}))
    fit = local_lm("y ~ x + u", DATA, bandwidth=0.7)
    assert_allclose([ax.collections[0].get_array() for ax in fit.plot().axes[:2]], [fit.fitted, fit.resid])


@pytest.mark.parametrize(("formula", "side"), [("y ~ t + u", "xaxis"), ("y ~ u + t", "yaxis")])
def test_a_map_over_time_is_labelled_with_dates(formula, side):
    figure = local_lm(formula, DATA.assign(t=pd.date_range("2020-01-01", periods=80))).plot()
    figure.canvas.draw()
    assert "2020" in getattr(figure.axes[0], side).get_offset_text().get_text()
