"""Where the dispersion is known the df are infinite, so t is a z and F a χ²."""

import numpy as np
import pytest
from scipy import stats

from lmpy.inference.distributions import LargestT, f_p_value, range_p_value, range_quantile, t_multiplier, t_p_value


def test_t_is_normal():
    z = np.array([0.0, -1.5, 3.0, 20.0])
    assert t_p_value(z, np.full(4, np.inf)) == pytest.approx(2 * stats.norm.sf(abs(z)), rel=1e-12, abs=0)
    assert t_multiplier(0.9, np.array([np.inf, 7])) == pytest.approx([stats.norm.ppf(0.95), stats.t.ppf(0.95, 7)])


def test_f_is_chi_squared_over_its_df():
    found = f_p_value([2.5, 2.5, 2.5], [3, 3, 0], [np.inf, 9, np.inf])
    assert found == pytest.approx([stats.chi2.sf(7.5, 3), stats.f.sf(2.5, 3, 9), np.nan], nan_ok=True)


def test_studentized_range():
    q = np.array([0.5, 3.0, 6.0])
    assert range_p_value(q, 5, np.inf) == pytest.approx(stats.studentized_range.sf(q, 5, np.inf))
    assert range_quantile(0.95, 5, np.inf) == pytest.approx(stats.studentized_range.ppf(0.95, 5, np.inf))


def test_multivariate_t_is_multivariate_normal():
    correlation = np.array([[1, 0.5], [0.5, 1]])
    inside = stats.multivariate_normal(cov=correlation).cdf([2, 2], lower_limit=[-2, -2])
    assert LargestT(correlation).p_value(2, np.inf) == pytest.approx(1 - inside, abs=1e-5)
    assert LargestT(np.eye(2)).quantile(0.95, np.inf) == pytest.approx(stats.norm.ppf((1 + 0.95**0.5) / 2))
