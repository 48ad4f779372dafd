"""Times are drawn on the scale of the axes."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.dates import date2num
from numpy.testing import assert_allclose

from lmpy import lm, local_lm

from ..support import simulated

DATA = simulated()


def points(ax):
    return np.asarray(ax.collections[0].get_offsets()).T


@pytest.mark.parametrize("kind", ["dates", "datetimes", "zoned"])
def test_times_are_drawn_where_matplotlib_puts_them(kind):
    times = pd.Series(pd.date_range("2020-01-01", periods=80, tz="Asia/Tokyo" if kind == "zoned" else None))
    data = DATA.assign(t=times.dt.date if kind == "dates" else times)
    fit = lm("y ~ t", data)
    for draw in (fit.plot_fit, fit.plot_terms, local_lm("y ~ t", data, bandwidth=0.5 * 80 * 86400).plot):
        own, shared = draw().axes[0], plt.subplots()[1]
        shared.plot(data["t"], data["y"])
        before = shared.get_xlim()
        draw(ax=shared)
        assert shared.get_xlim() == pytest.approx(before, abs=1e-6)
        assert_allclose(points(own)[0], date2num(data["t"]), rtol=1e-12)
        own.figure.canvas.draw()
        assert "Feb" in [label.get_text() for label in own.get_xticklabels()]


@pytest.mark.parametrize(("step", "zone"), [("MS", None), ("10min", "Asia/Tokyo")])
def test_a_fit_can_be_drawn_on_a_time_series_that_pandas_drew(step, zone):
    data = DATA.assign(t=pd.date_range("2020-01-01", periods=80, freq=step, tz=zone))
    ax = data.plot(x="t", y="y")
    lm("y ~ t", data).plot_fit(ax=ax)
    assert_allclose(points(ax)[0], ax.lines[0].get_xydata()[:, 0], rtol=1e-12)
