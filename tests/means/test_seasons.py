"""A season that the formula makes has the marginal means that it would have as a column."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from lmpy import LmpyError, biglm, lm, tukey_hsd

TIMES = pd.date_range("2021-03-01", periods=70, freq="11D")
DATA = pd.DataFrame({"t": TIMES, "y": np.sin(np.arange(70.0)) + np.arange(70) / 30, "g": list("aabab") * 14})
DATA["q"] = "Q" + TIMES.quarter.astype(str)
COLUMNS = lm("y ~ t * g + q * g", DATA)
FORMULA = "y ~ t * g + quarter(t) * g"


@pytest.mark.parametrize("fit", [lm(FORMULA, DATA), biglm(FORMULA, [DATA[:9], DATA[9:]])])
@pytest.mark.parametrize("specs", ["quarter(t)", "g", "~ quarter(t) | g"])
@pytest.mark.parametrize("weights", ["equal", "proportional"])
def test_means(fit, specs, weights):
    expected = COLUMNS.emmeans(specs.replace("quarter(t)", "q"), weights=weights).table
    table = fit.emmeans(specs, weights=weights).table.rename(columns={"quarter(t)": "q"})
    pd.testing.assert_frame_equal(table, expected, rtol=1e-7)


def test_a_date_brings_its_own_season():
    fit, day = lm(FORMULA, DATA), pd.Timestamp("2024-08-01")
    assert_allclose(fit.emmeans("g", at={"t": day}).table["emmean"], fit.predict({"t": [day] * 2, "g": ["a", "b"]}))
    expected = COLUMNS.emmeans("q", at={"t": day}).table["emmean"]
    assert_allclose(fit.emmeans("quarter(t)", at={"t": day}).table["emmean"], expected)


def test_a_trend_by_the_year():
    fit = lm("y ~ year(t) + g", DATA)
    assert_allclose(fit.emtrends("g", "year(t)").table["year(t).trend"], fit.coef["year(t)"])
    with pytest.raises(LmpyError, match="changes in steps"):
        fit.emtrends("g", "t")


def test_trends_and_tukey():
    fit, expected = lm("y ~ t * quarter(t)", DATA), lm("y ~ t * q", DATA)
    assert_allclose(fit.emtrends("quarter(t)", "t").table["t.trend"], expected.emtrends("q", "t").table["t.trend"])
    assert_allclose(tukey_hsd(lm("y ~ quarter(t)", DATA)).table, tukey_hsd(lm("y ~ q", DATA)).table)
